/* Checking a public call and its keyword arguments. */
#include "inference/runtime/job.h"

#include "inference/svi/guides/autoguide.h"
#include "inference/svi/objectives/elbo.h"
#include "inference/svi/optimizers/optimizer.h"
#include "io/text/number.h"

#include <inttypes.h>

#include <string.h>

enum { MOST_PARTICLES = 1 << 20, MOST_RANK = 512 };

kiln_status kiln_begin_call(void) {
    if (kiln_inside_worker() || kiln_graph_current())
        return kiln_fail("inference cannot start inside a model or a worker of another fit");
    kiln_error_clear();
    return KILN_OK;
}

static kiln_status settle_guide(kiln_svi_options *options) {
    if (!options->auto_guide) options->auto_guide = "auto";
    if (options->guide && strcmp(options->auto_guide, "auto") != 0)
        return kiln_fail("both a handwritten guide and the automatic guide '%s' were given; "
                         "leave one out",
                         options->auto_guide);
    if (options->rank < 0 || options->rank > MOST_RANK)
        return kiln_fail("the rank is %d, but must be from 1 to %d", options->rank, MOST_RANK);
    return kiln_autoguide_check(options->auto_guide);
}

kiln_status kiln_options_validate(kiln_svi_options *options) {
    if (!options->precision) options->precision = 32;
    if (!options->particles) options->particles = 1;
    if (!options->model) return kiln_fail("there is no model; give one with .model");
    if (options->precision != 32 && options->precision != 64)
        return kiln_fail("the precision is %d, but must be 32 or 64", options->precision);
    if (options->workers < 0)
        return kiln_fail("the number of workers is %d, but must be positive", options->workers);
    if (options->particles < 0 || options->particles > MOST_PARTICLES)
        return kiln_fail("the number of particles is %d, but must be from 1 to %d",
                         options->particles, MOST_PARTICLES);
    if (kiln_optimizer_validate(options) != KILN_OK) return KILN_FAILED;
    if (options->max_steps < KILN_ZERO)
        return kiln_fail("max_steps is %" PRId64 ", but must be positive", options->max_steps);
    if (!(options->checkpoint_seconds >= 0))
        return kiln_fail("checkpoint_seconds is %s, but must be positive",
                         kiln_number_exact(options->checkpoint_seconds).chars);
    if (kiln_objective_validate(options) != KILN_OK) return KILN_FAILED;
    if (kiln_device_check(options->device) != KILN_OK) return KILN_FAILED;
    return settle_guide(options);
}
