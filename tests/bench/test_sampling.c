/* The sampler passes a short calibration, and matches posteriordb's references if they are here. */
#include "bench/sampling/accuracy.h"
#include "bench/sampling/calibration.h"
#include "tests/support/testing.h"

/* A right sampler falls below this, in one of the six quantities, for one seed in a thousand. */
static const double least_p_value = 0.001 / CALIBRATION_QUANTITIES;

static double calibrate(int replications, bool miscalibrated) {
    calibration found;
    calibration_settings settings = {replications, 100, 1, "cpu", .miscalibrated = miscalibrated};
    assert_ok(calibration_run(settings, &found) ? KILN_OK : KILN_FAILED);
    return found.least_p_value;
}

static void ranks_are_uniform(void **state) {
    (void)state;
    assert_true(calibrate(100, false) > least_p_value);
}

static void a_wrong_posterior_is_caught(void **state) {
    (void)state;
    assert_true(calibrate(50, true) < least_p_value);
}

static void matches_the_reference_posteriors(void **state) {
    (void)state;
    if (!posterior_folder()) skip();
    for (int i = 0; posterior_at(i); i++) {
        const posterior *of = posterior_at(i);
        kiln_data *data = posterior_data(of);
        kiln_nuts *sampler = kiln_nuts_create(.model = of->model, .data = data, .device = "cpu");
        assert_ok(kiln_nuts_run(sampler));
        kiln_draws *draws = kiln_nuts_draws(sampler);
        accuracy found;
        assert_true(accuracy_measure(of, draws, &found));
        if (!found.passes)
            fail_msg("%s: a mean is off by %.1f errors, an sd by %.2f, and R-hat is %.3f", of->name,
                     found.mean_error, found.sd_error, found.r_hat);
        kiln_draws_destroy(draws);
        kiln_nuts_destroy(sampler);
        kiln_data_destroy(data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ranks_are_uniform),
                                       cmocka_unit_test(a_wrong_posterior_is_caught),
                                       cmocka_unit_test(matches_the_reference_posteriors)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
