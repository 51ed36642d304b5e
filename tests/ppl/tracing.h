/* What the tests of models and distributions share. */
#ifndef KILN_TESTS_PPL_TRACING_H
#define KILN_TESTS_PPL_TRACING_H

#include "ppl/core/trace.h"
#include "tests/support/devices.h"

#include <math.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* The log density of the standard normal at 0. */
#define LOG_PHI_0 (-0.91893853320467274178)

#define MODEL(name) static void name(void *context __attribute__((unused)))
#define TEST(name) static void name(void **state __attribute__((unused)))

static inline void require_no_error(void) { assert_ok(kiln_failed() ? KILN_FAILED : KILN_OK); }

static inline kiln_trace *traced(kiln_model model, void *context) {
    kiln_trace *trace = kiln_trace_create(.model = model, .context = context);
    require_no_error();
    assert_non_null(trace);
    return trace;
}

static inline const kiln_site *site_of(const kiln_trace *trace, const char *name) {
    const kiln_site *site = kiln_trace_find(trace, name);
    assert_non_null(site);
    return site;
}

static inline double total_of(const kiln_trace *trace) {
    double total = 0;
    assert_ok(kiln_trace_total(trace, &total));
    return total;
}

static inline double value_of(const kiln_trace *trace, const char *name) {
    double value = 0;
    assert_ok(kiln_trace_values(trace, name, &value, 1));
    return value;
}

static inline void assert_shape(const kiln_site *site, const char *shape) {
    kiln_shape_text own = kiln_shape_format(kiln_site_shape(site));
    assert_string_equal(own.chars, shape);
}

/* Makes a new graph current, until close_graph. */
static inline void open_graph(void) {
    kiln_error_clear();
    kiln_graph *graph = kiln_graph_create();
    assert_non_null(graph);
    kiln_graph_enter(graph);
}

static inline void close_graph(void) { kiln_graph_destroy(kiln_graph_enter(NULL)); }

/* Traces into the current graph. */
static inline kiln_trace *run_with(kiln_tracer_spec spec, kiln_model model) {
    return kiln_tracer_run(kiln_tracer_create(spec), (kiln_run_spec){.model = model});
}

static inline void five_zeros(void *context) {
    (void)context;
    KILN_PLATE("p", 5) kiln_observe("x", kiln_normal(0, 1), 0);
}

/* The model fails with the message, and the next one on this thread works. */
static inline void assert_refused_and_forgotten(kiln_model model, const char *message) {
    open_graph();
    assert_null(run_with((kiln_tracer_spec){.subsample = true}, model));
    assert_error_contains(message);
    close_graph();
    kiln_trace *trace = traced(five_zeros, NULL);
    assert_close(total_of(trace), 5 * LOG_PHI_0, 1e-14, 0);
    kiln_trace_destroy(trace);
}

static inline void evaluate(kiln_tensor t, kiln_point point, double *values) {
    require_no_error();
    assert_ok(kiln_evaluate(1, &t, &values, point));
}

static inline double number_of(kiln_tensor t) {
    double value = 0;
    assert_int_equal(kiln_shape_count(kiln_shape_of(t)), 1);
    evaluate(t, (kiln_point){0}, &value);
    return value;
}

/* Compiles the outputs of the current graph and takes one step. */
static inline kiln_program *run_once(const kiln_test_device *on, int precision, int count,
                                     const kiln_tensor *outputs) {
    require_no_error();
    kiln_program_spec spec = {.graph = kiln_graph_current(),
                              .outputs = outputs,
                              .output_count = count,
                              .device = on->device,
                              .precision = precision,
                              .seed = 7};
    kiln_program *program = kiln_program_create(&spec);
    require_no_error();
    int64_t taken = 0;
    assert_ok(kiln_program_run(program, 1, NULL, &taken));
    assert_int_equal(taken, 1);
    return program;
}

#endif
