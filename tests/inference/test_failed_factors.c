/* A covariance that stops being positive definite refuses the step and names its site, whether
 * loops or a library factor it. */
#include "tests/inference/fitting.h"

#include <kiln/multivariate.h>

enum { GOOD_STEPS = 3 };

/* Only the last pivot turns negative, so a library that stops there leaves finite numbers. */
static void model(void *context) {
    int64_t size = *(const int64_t *)context;
    kiln_tensor each = kiln_arange(size), diagonal = kiln_eq(kiln_unsqueeze(each, 1), each);
    kiln_tensor spoilt = kiln_and(kiln_ge(kiln_step(), GOOD_STEPS), kiln_eq(each, size - 1));
    kiln_tensor variances = kiln_where(spoilt, 0.001, kiln_exp(kiln_param("log_variance", 0.0)));
    kiln_tensor covariance = kiln_where(diagonal, variances, 0.2);
    kiln_observe("heights", kiln_multivariate_normal(kiln_full(0.0, size), covariance),
                 kiln_sin(each));
}

static void a_failed_factor_refuses_the_step(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (int64_t size = 12; size <= 72; size += 60) {
        kiln_svi_options options =
            KILN_SVI_OPTIONS_(.model = model, .context = &size, .device = on->name, .rate = 0.01);
        kiln_description *plan = MUST(kiln_describe_with(&options));
        assert_int_equal(strstr(plan->text, "Cholesky factor of") != NULL, size == 72);
        kiln_description_destroy(plan);

        kiln_svi *fit = MUST(kiln_svi_create_with(&options));
        assert_ok(kiln_svi_run(fit, GOOD_STEPS));
        kiln_values *before = MUST(kiln_svi_parameters(fit));
        assert_int_equal(kiln_svi_run(fit, 2), KILN_FAILED);
        assert_error_contains("site 'heights'");
        assert_error_contains("positive definite");
        kiln_error_clear();
        assert_int_equal(kiln_svi_steps(fit), GOOD_STEPS);
        kiln_values *after = MUST(kiln_svi_parameters(fit));
        assert_close(*elements_of(after, "log_variance"), *elements_of(before, "log_variance"), 0,
                     0);
        kiln_values_destroy(before);
        kiln_values_destroy(after);
        kiln_svi_destroy(fit);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_EACH_DEVICE(a_failed_factor_refuses_the_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
