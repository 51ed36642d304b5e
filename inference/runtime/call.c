/* Checking a public call and its keyword arguments. */
#include "inference/runtime/job.h"

kiln_status kiln_begin_call(void) {
    if (kiln_inside_worker() || kiln_graph_current())
        return kiln_fail("inference cannot start inside a model or a worker of another fit");
    kiln_error_clear();
    return KILN_OK;
}

kiln_status kiln_run_options_validate(kiln_run_options *options, int default_precision) {
    if (!options->precision) options->precision = default_precision;
    if (!options->model) return kiln_fail("there is no model; give one with .model");
    if (options->precision != 32 && options->precision != 64)
        return kiln_fail("the precision is %d, but must be 32 or 64", options->precision);
    if (options->workers < 0)
        return kiln_fail("the number of workers is %d, but must be positive", options->workers);
    return kiln_device_check(options->device);
}
