/* Moments and distribution functions that are sums or quadratures, against SciPy's. */
#include "tests/ppl/tracing.h"

#include <kiln/kiln.h>

TEST(bounded_distributions_have_moments) {
    open_graph();
    const struct {
        kiln_distribution of;
        double mean, variance, tolerance;
    } cases[] = {
        {kiln_truncated(kiln_normal(1, 2), 0, 3), 1.41326243612, 0.691093036346, 1e-9},
        {kiln_truncated(kiln_normal(0, 1), 8, INFINITY), 8.12136811224, 0.0143248834433, 1e-9},
        {kiln_truncated(kiln_gamma(0.5, 2), -INFINITY, 1), 0.193435325887, 0.0510945950019, 1e-9},
        {kiln_truncated(kiln_student_t(3, 0, 1), 0, INFINITY), 1.10265779084, 1.78414579629, 1e-6},
        {kiln_truncated(kiln_cauchy(0, 1), -1, 20), 1.14923495028, 6.78500498903, 1e-9},
        {kiln_truncated(kiln_laplace(0, 1), -1, 3), 0.339126114758, 0.715553306424, 1e-4},
        {kiln_truncated(kiln_log_normal(0, 2), 1, INFINITY), 14.4419081954, 5753.15844048, 1e-8},
        {kiln_censored(kiln_normal(1, 2), 0, INFINITY), 1.3955931148, 2.21376281781, 1e-9},
        {kiln_censored(kiln_weibull(2, 1.5), 0.5, 3), 1.67632159546, 0.780490621885, 1e-9},
        {kiln_truncated(kiln_poisson(2.5), 1, INFINITY), 2.72356372458, 2.11467367417, 1e-9},
        {kiln_truncated(kiln_poisson(2.5), 2, 6), 3.13484220593, 1.28146692601, 1e-9},
        {kiln_censored(kiln_poisson(2.5), 1, 4), 2.4113132558, 1.3015773855, 1e-9},
        {kiln_censored(kiln_poisson(2.5), 3, INFINITY), 3.41319560969, 0.763138793578, 1e-9},
        {kiln_truncated(kiln_pareto(1, 0.9), 2, INFINITY), INFINITY, INFINITY, 0},
        {kiln_censored(kiln_exponential(2), -1, INFINITY), 0.5, 0.25, 1e-9},
        {kiln_truncated(kiln_poisson(2), 0, INFINITY), 2, 2, 1e-9}};
    for (int i = 0; i < COUNT(cases); i++) {
        assert_close(number_of(kiln_distribution_mean(cases[i].of)), cases[i].mean, 0,
                     cases[i].tolerance);
        assert_close(number_of(kiln_distribution_variance(cases[i].of)), cases[i].variance, 0,
                     cases[i].tolerance);
    }
    kiln_distribution heavy = kiln_truncated(kiln_student_t(2.1, 0, 1), 0, INFINITY);
    assert_true(isnan(number_of(kiln_distribution_variance(heavy))));
    close_graph();
}

/* The derivative of a truncated normal's mean in loc is its variance over scale squared. */
TEST(moments_have_batches_and_gradients) {
    open_graph();
    kiln_tensor loc = kiln_variable("loc", kiln_vector(1, 0));
    kiln_distribution d = kiln_truncated(kiln_normal(loc, kiln_vector(2, 1)), kiln_vector(0, 8),
                                         kiln_vector(3, INFINITY));
    double got[2];
    evaluate(kiln_grad(kiln_total(kiln_distribution_mean(kiln_to_event(d, 1))), loc),
             (kiln_point){0}, got);
    assert_close(got[0], 0.691093036346 / 4, 0, 1e-8);
    assert_close(got[1], 0.0143248834433, 0, 1e-8);
    close_graph();
}

TEST(von_mises_has_a_distribution_function) {
    static const double cases[][4] = {{0, 2, 0.5, -0.3035510351521},  {2.5, 1, -2, -1.565606361746},
                                      {-9, 0.4, 1, -0.4214648849724}, {0, 400, -1, -187.6233475457},
                                      {1, 0, 0, -0.6931471805599},    {3, 50, -3, -1.995706162522}};
    open_graph();
    for (int i = 0; i < COUNT(cases); i++) {
        const double *c = cases[i];
        kiln_distribution d = kiln_von_mises(c[0], c[1]);
        assert_close(number_of(kiln_log_cdf(d, c[2])), c[3], 0, 1e-10);
        assert_close(number_of(kiln_log_survival(d, c[2])), log1p(-exp(c[3])), 1e-10, 0);
        assert_close(number_of(kiln_icdf(d, exp(c[3]))), c[2], 1e-8, 0);
    }
    kiln_tensor at = kiln_variable("at", kiln_vector(0, 2, 0.5));
    kiln_tensor value =
        kiln_log_cdf(kiln_von_mises(kiln_at(at, 0), kiln_at(at, 1)), kiln_at(at, 2));
    double gradient[3];
    evaluate(kiln_grad(value, at), (kiln_point){0}, gradient);
    for (int i = 0; i < 3; i++) {
        double ends[2];
        for (int side = 0; side < 2; side++) {
            double moved[] = {0, 2, 0.5};
            moved[i] += side ? 1e-6 : -1e-6;
            evaluate(value,
                     (kiln_point){.bindings = &(kiln_binding){at, moved}, .binding_count = 1},
                     &ends[side]);
        }
        assert_close(gradient[i], (ends[1] - ends[0]) / 2e-6, 1e-8, 0);
    }
    close_graph();
}

TEST(beta_binomial_has_a_distribution_function) {
    open_graph();
    kiln_tensor shape = kiln_variable("shape", kiln_scalar(2));
    kiln_distribution d = kiln_beta_binomial(shape, 3, kiln_vector(20, 1));
    double got[2];
    evaluate(kiln_log_cdf(d, kiln_vector(7, 0)), (kiln_point){0}, got);
    assert_close(got[0], -0.7212051333551017, 1e-13, 0);
    assert_close(got[1], log(0.6), 1e-13, 0);
    kiln_tensor upper = kiln_log_survival(d, kiln_vector(18, 0));
    assert_close(number_of(kiln_at(upper, 0)), -4.8766099523385495, 1e-12, 0);
    assert_close(number_of(kiln_grad(kiln_at(upper, 1), shape)), 0.5 - 0.2, 1e-12, 0);
    assert_close(number_of(kiln_at(kiln_icdf(d, 0.6), 0)), 9, 0, 0);
    assert_close(number_of(kiln_icdf(kiln_poisson(1e10), 0.5)), 1e10, 0, 0);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(bounded_distributions_have_moments),
                                       cmocka_unit_test(moments_have_batches_and_gradients),
                                       cmocka_unit_test(von_mises_has_a_distribution_function),
                                       cmocka_unit_test(beta_binomial_has_a_distribution_function)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
