/* Tracing a model outside any fit, and reading numbers from its sites. */
#include "ppl/core/run.h"

#include "base/float_environment.h"

#include <inttypes.h>
#include <math.h>

/* Inside a model an error that is held belongs to that model, and must reach its caller. */
static bool begin_call(void) {
    if (!kiln_run_active()) kiln_error_clear();
    return !kiln_failed();
}

kiln_trace *kiln_trace_create_with(const kiln_trace_options *options) {
    KILN_DEFAULT_FENV;
    kiln_trace_options given;
    if (!begin_call() || !KILN_READ_KEYWORDS("kiln_trace_create", given, options)) return NULL;
    kiln_graph *graph = kiln_graph_create();
    if (!graph) return NULL;
    KILN_IN_GRAPH(graph);
    kiln_tracer *tracer =
        kiln_tracer_create((kiln_tracer_spec){.data = given.data, .context = given.context});
    kiln_trace *trace = kiln_tracer_run(tracer, (kiln_run_spec){.model = given.model});
    if (!trace) {
        kiln_graph_destroy(graph);
        return NULL;
    }
    trace->owns_graph = true;
    trace->seed = given.seed;
    return trace;
}

void kiln_trace_destroy(kiln_trace *trace) {
    if (trace && trace->owns_graph) kiln_graph_destroy(trace->tracer->graph);
}

static bool can_compute(const char *call, const kiln_trace *trace, const void *destination) {
    if (!begin_call()) return false;
    if (!trace || !trace->owns_graph)
        kiln_fail("%s needs a trace from kiln_trace_create", call);
    else if (!destination)
        kiln_fail("%s needs somewhere to write, not NULL", call);
    else
        return true;
    return false;
}

static kiln_status read_site(const char *call, const kiln_trace *trace, const char *name,
                             bool log_probs, double *numbers, int64_t count) {
    if (!can_compute(call, trace, numbers)) return KILN_FAILED;
    const kiln_site *site = kiln_trace_find(trace, name);
    if (!site) return kiln_fail("%s: the trace has no site '%s'", call, name ? name : "");
    kiln_tensor wanted = log_probs ? site->log_prob : site->value;
    if (!kiln_given(wanted)) return kiln_fail("%s: site '%s' has no log probability", call, name);
    kiln_shape shape = log_probs ? kiln_site_batch_shape(site) : kiln_site_shape(site);
    if (count != kiln_shape_count(shape))
        return kiln_fail("%s: site '%s' gives %" PRId64 " numbers, shaped %s, not %" PRId64, call,
                         name, kiln_shape_count(shape), kiln_shape_format(shape).chars, count);
    KILN_IN_GRAPH(trace->tracer->graph);
    return kiln_evaluate(1, &wanted, &numbers, (kiln_point){.seed = trace->seed});
}

kiln_status kiln_trace_values(const kiln_trace *trace, const char *name, double *values,
                              int64_t count) {
    KILN_DEFAULT_FENV;
    return read_site("kiln_trace_values", trace, name, false, values, count);
}

kiln_status kiln_trace_log_probs(const kiln_trace *trace, const char *name, double *log_probs,
                                 int64_t count) {
    KILN_DEFAULT_FENV;
    return read_site("kiln_trace_log_probs", trace, name, true, log_probs, count);
}

kiln_status kiln_trace_total(const kiln_trace *trace, double *total) {
    KILN_DEFAULT_FENV;
    if (!can_compute("kiln_trace_total", trace, total)) return KILN_FAILED;
    kiln_point point = {.seed = trace->seed};
    KILN_IN_GRAPH(trace->tracer->graph);
    kiln_tensor log_joint = kiln_trace_log_joint(trace);
    kiln_status status = kiln_evaluate(1, &log_joint, &total, point);
    if (status != KILN_OK || isfinite(*total)) return status;

    KILN_SCOPED_TEXT why = {0};
    bool found = kiln_trace_diagnose(trace, point, 1, &why);
    return kiln_fail("%s",
                     found ? kiln_text_string(&why) : "the sum of the log densities overflows");
}
