/* Linear recurrences, whose time a GPU shares out. */
#include "tensor/scan.h"
#include "tests/support/large_programs.h"
#include "tests/tensor/expectations.h"

#include <kiln/linear_algebra.h>

enum { OUTPUTS = 5 };
typedef enum recurrence { RUNNING_SUM, AUTOREGRESSION, RESTARTING, SQUASHED } recurrence;

typedef struct series {
    recurrence of;
    int steps, count;
} series;

static kiln_tensor next_state(recurrence of, kiln_tensor state, kiln_tensor decay,
                              kiln_tensor shock) {
    kiln_tensor next = kiln_sub(kiln_mul(decay, state), shock);
    if (of == RESTARTING) return kiln_where(kiln_gt(shock, 0.98), 1.0, kiln_div(next, 1.01));
    return of == SQUASHED ? kiln_tanh(next) : next;
}

/* The loss uses each state before and after its step. Returns how many outputs there are. */
static int build(series s, kiln_tensor *outputs) {
    kiln_tensor at =
        kiln_cast(kiln_reshape(kiln_arange(s.steps * s.count), s.steps, s.count), KILN_WIDE);
    kiln_tensor shocks = kiln_variable(
        "shocks", kiln_cast(kiln_div(kiln_floor(kiln_mul(64, kiln_sin(at))), 64), KILN_REAL));
    if (s.of == RUNNING_SUM) {
        outputs[0] = kiln_cumsum(kiln_add(shocks, 0.25), 0);
        outputs[1] = kiln_grad(kiln_total(kiln_square(outputs[0])), shocks);
        return 2;
    }
    kiln_tensor start = kiln_variable("start", kiln_cos(kiln_arange(s.count)));
    kiln_tensor decay =
        kiln_variable("decay", kiln_sub(0.96875, kiln_div(kiln_arange(s.count), 512)));
    kiln_scan *scan = kiln_scan_begin(s.steps);
    kiln_tensor state = kiln_scan_carry(scan, start);
    kiln_tensor next = next_state(s.of, state, decay, kiln_at(shocks, kiln_scan_step(scan)));
    kiln_scan_next(scan, state, next);
    kiln_scan_end(scan);
    kiln_tensor before = outputs[0] = kiln_scan_history(scan, state);
    kiln_tensor after = outputs[1] = kiln_scan_history(scan, next);
    kiln_tensor loss = kiln_total(kiln_add(kiln_square(before), kiln_exp(kiln_mul(0.1, after))));
    outputs[2] = kiln_grad(loss, shocks);
    outputs[3] = kiln_grad(loss, decay);
    outputs[4] = kiln_grad(loss, start);
    return OUTPUTS;
}

static void check(const kiln_test_device *on, series s) {
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor outputs[OUTPUTS];
    kiln_program_spec spec = {graph, outputs, build(s, outputs), .precision = 32};
    if (on)
        kiln_test_matches_float64(spec, on, 2e-5);
    else
        kiln_test_gpu_plan(spec, s.steps > 10000 ? "compose the spans" : "linear recurrence",
                           s.of == RESTARTING);
    kiln_graph_destroy(graph);
}

/* Of a squashed one, only the gradient is linear. */
static const series cases[] = {{RUNNING_SUM, 300, 1},      {RUNNING_SUM, 600001, 1},
                               {AUTOREGRESSION, 2501, 37}, {AUTOREGRESSION, 20011, 3},
                               {RESTARTING, 257, 300},     {RESTARTING, 30001, 20},
                               {SQUASHED, 1000, 2}};

static void few_long_series_share_out_their_time(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) check(NULL, cases[i]);
}

static void they_have_the_accuracy_of_float32(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) check(on, cases[i]);
}

/* The last value that was seen, from a missing one; or slow smoothing in its error form. */
static kiln_tensor filtered(bool smooths) {
    enum { STEPS = 8000 };
    kiln_tensor values = varying(scattered(SHAPE(STEPS), 1, 2));
    kiln_tensor rate = varying(kiln_scalar(0x1p-12 + 0x1p-25));
    kiln_scan *scan = kiln_scan_begin(STEPS);
    kiln_tensor level = kiln_scan_carry(scan, kiln_scalar(smooths ? 1 : NAN));
    kiln_tensor step = kiln_scan_step(scan), y = kiln_at(values, step);
    kiln_tensor next = smooths ? kiln_add(level, kiln_mul(rate, kiln_sub(y, level)))
                               : kiln_where(kiln_gt(y, kiln_minimum(step, 1.5)), y, level);
    kiln_scan_next(scan, level, next);
    kiln_scan_end(scan);
    return kiln_scan_history(scan, next);
}

static void a_missing_start_and_a_small_rate_survive_composing(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    expect_as_reference("the last seen", filtered(false));
    expect_as_reference("smoothed", filtered(true));
    kiln_test_gpu_plan(spec_of_expectations(on->device, 32), "linear recurrence", true);
    check_expectations(on);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_long_series_share_out_their_time),
        KILN_TEST_ON_COMPILED_DEVICES(they_have_the_accuracy_of_float32),
        KILN_TEST_ON_COMPILED_DEVICES(a_missing_start_and_a_small_rate_survive_composing)};
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
