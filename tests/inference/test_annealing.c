/* Models that change with kiln_step(): a fit waits for the schedule's end, and logp is of that end.
 */
#include "tests/inference/fitting.h"

#include "tensor/annealing.h"

#include <kiln/kiln.h>

typedef enum ramp { LATE, EARLY, EXPONENTIAL, CYCLES, SWITCH, ENDLESS, NONE } ramp;

static kiln_tensor weight_of(ramp which) {
    kiln_tensor step = kiln_step();
    switch (which) {
    case LATE: return kiln_clamp(kiln_div(kiln_sub(step, 10000), 5000), 0.01, 1);
    case EARLY: return kiln_minimum(1, kiln_div(step, 2000));
    case EXPONENTIAL: return kiln_sub(1, kiln_mul(0.99, kiln_exp(kiln_div(step, -1000))));
    case CYCLES: {
        kiln_tensor rise = kiln_minimum(1, kiln_div(kiln_mod(step, kiln_integer(2000)), 1000));
        return kiln_where(kiln_lt(step, 8000), rise, 1.0);
    }
    case SWITCH: return kiln_where(kiln_lt(step, 7000), 0.1, 1.0);
    case ENDLESS: return kiln_mul(1e-3, step);
    default: return kiln_scalar(1);
    }
}

/* At full weight the posterior is normal, with mean 7 / 6 and precision 6. */
static void annealed(void *which) {
    kiln_tensor m = {0};
    KILN_SCALE(weight_of(*(const ramp *)which)) {
        m = kiln_sample("m", kiln_normal(0, 0.5));
    }
    KILN_PLATE("rows", 2) {
        kiln_observe("y", kiln_normal(m, 1), kiln_vector(3, 4));
    }
}

static void the_end_of_each_kind_of_schedule_is_found(void **state) {
    (void)state;
    const double ends[] = {
        [LATE] = 14995, [EARLY] = 1998, [EXPONENTIAL] = 6908, [CYCLES] = 7000, [SWITCH] = 7000,
        [ENDLESS] = 0,  [NONE] = 0};
    kiln_graph *graph = MUST(kiln_graph_create()), *outer = kiln_graph_enter(graph);
    int plate = kiln_graph_plate("rows", 100, 10);
    kiln_tensor batch = kiln_mul(kiln_variable("v", kiln_scalar(1)), kiln_plate_rows(plate));
    for (ramp which = LATE; which <= NONE; which++) {
        kiln_tensor weights = kiln_mul(weight_of(which), kiln_arange(10));
        double end = (double)kiln_annealing_end(kiln_total(kiln_mul(weights, batch)), 1 << 30);
        assert_close(end, 1.01 * ends[which], 0, 0.011);
    }
    kiln_graph_enter(outer);
    kiln_graph_destroy(graph);
}

static void assert_fits(ramp which, const char *guide, int64_t end, const char *device) {
    kiln_svi *fit = MUST(kiln_svi_create(.model = annealed, .context = &which, .device = device,
                                         .auto_guide = guide));
    assert_ok(kiln_svi_converge(fit));
    assert_true(kiln_svi_steps(fit) > end);
    assert_null(kiln_svi_warning(fit, 0));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 4000));
    double sd = 1 / sqrt(6);
    assert_close(summary_of(draws, "m", 0).mean, 7.0 / 6, 4 * sd / sqrt(4000), 0);
    assert_close(summary_of(draws, "m", 0).sd, sd, 4 * sd / sqrt(8000), 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

static void a_fit_outlasts_its_schedule(void **state) {
    assert_fits(LATE, "auto", 15000, kiln_test_device_of(state)->name);
}

static void a_ramp_that_raises_the_loss_is_no_divergence(void **state) {
    (void)state;
    assert_fits(SWITCH, "normal", 7000, "reference");
    assert_fits(EXPONENTIAL, "normal", 6900, "reference");
}

static void laplace_measures_the_final_curvature(void **state) {
    (void)state;
    assert_fits(EARLY, "laplace", 2000, "reference");
}

static void a_fit_that_is_stopped_before_the_end_has_not_converged(void **state) {
    (void)state;
    kiln_svi *fit = MUST(kiln_svi_create(.model = annealed, .context = &(ramp){LATE},
                                         .device = "reference", .max_steps = 6000));
    assert_int_equal(kiln_svi_converge(fit), KILN_NOT_CONVERGED);
    kiln_svi_destroy(fit);
}

static void logp_is_of_the_schedules_end(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *at = with_number(NULL, "m", 1);
    for (ramp which = LATE; which <= EARLY; which++) {
        double log_prob = 0;
        kiln_values *gradient = MUST(
            kiln_logp(&log_prob, .model = annealed, .context = &which, .at = at, .device = device));
        assert_close(log_prob, -1.5 * log(2 * M_PI) + log(2) - 2 - 2 - 4.5, 1e-9, 0);
        assert_close(elements_of(gradient, "m")[0], 1, 1e-9, 0);
        kiln_values_destroy(gradient);
    }
    kiln_data_destroy(at);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_end_of_each_kind_of_schedule_is_found),
        KILN_TEST_ON_COMPILED_DEVICES(a_fit_outlasts_its_schedule),
        cmocka_unit_test(a_ramp_that_raises_the_loss_is_no_divergence),
        cmocka_unit_test(laplace_measures_the_final_curvature),
        cmocka_unit_test(a_fit_that_is_stopped_before_the_end_has_not_converged),
        KILN_TEST_ON_COMPILED_DEVICES(logp_is_of_the_schedules_end)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
