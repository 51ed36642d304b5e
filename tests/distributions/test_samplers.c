/* Draws against GSL's distribution functions, and their pathwise gradients against exact ones. */
#include "tests/distributions/families.h"

#include <gsl/gsl_sort.h>
#include <gsl/gsl_statistics_double.h>

enum { DRAWS = 10000 };

static double draws[DRAWS * POINTS];

static kiln_noise_address address(const char *name, int64_t columns) {
    const kiln_site site = {.name = name};
    return kiln_site_address(&site, (kiln_shape){2, {DRAWS, columns}});
}

static kiln_tensor draw(const char *name, kiln_distribution distribution, int64_t columns) {
    kiln_noise_address at = address(name, columns);
    assert_non_null(distribution.density);
    return kiln_density_draw(distribution.density, &at);
}

/* By the Dvoretzky-Kiefer-Wolfowitz inequality a right sampler, discrete or not, strays further
 * than this from its distribution function with probability under 1e-5. */
static void assert_fits(const family *of, const double *arguments, double *column, size_t stride) {
    double limit = sqrt(log(2 / 1e-5) / (2 * DRAWS)), distance = 0;
    for (size_t i = 0; i < DRAWS; i++) assert_true(isfinite(column[i * stride]));
    gsl_sort(column, stride, DRAWS);
    for (size_t first = 0, end = 0; first < DRAWS; first = end) {
        double x = column[first * stride];
        while (end < DRAWS && column[end * stride] == x) end++;
        assert_true(!of->discrete || x == floor(x));
        double at = of->cdf(x, arguments), below = of->discrete ? of->cdf(x - 1, arguments) : at;
        distance = fmax(distance, fmax((double)end / DRAWS - at, below - (double)first / DRAWS));
    }
    if (distance > limit) fail_msg("%s(%g, ...) is off by %g", of->name, arguments[0], distance);
}

static void compare(const kiln_test_device *on, int precision) {
    open_graph();
    kiln_tensor outputs[FAMILIES];
    for (int i = 0; i < FAMILIES; i++) {
        kiln_tensor arguments[MOST_ARGUMENTS];
        argument_variables(&families[i], arguments);
        outputs[i] = draw(families[i].name, families[i].make(arguments), POINTS);
    }
    kiln_program *program = run_once(on, precision, FAMILIES, outputs);
    for (int i = 0; i < FAMILIES; i++) {
        assert_ok(kiln_program_read(program, outputs[i], draws));
        for (int point = 0; point < POINTS; point++)
            assert_fits(&families[i], families[i].arguments[point], draws + point, POINTS);
    }
    kiln_program_destroy(program);
    close_graph();
}

TEST(draws_fit_in_float64) { compare(kiln_test_device_of(state), 64); }
TEST(draws_fit_in_float32) { compare(kiln_test_device_of(state), 32); }

static double truncated_cdf(double x, const double *bounds) {
    double below = gsl_cdf_ugaussian_P(bounds[0]);
    return (gsl_cdf_ugaussian_P(x) - below) / (gsl_cdf_ugaussian_P(bounds[1]) - below);
}

TEST(a_constraint_truncates_the_draws) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    const double bounds[] = {-0.25, 1.5};
    kiln_noise_address at = address("x", 1);
    kiln_distribution normal = kiln_normal(0, 1);
    kiln_tensor output =
        kiln_density_draw_within(normal.density, &at, kiln_interval(bounds[0], bounds[1]));
    kiln_program *program = run_once(on, 64, 1, &output);
    assert_ok(kiln_program_read(program, output, draws));
    assert_fits(&(family){.name = "truncated", .cdf = truncated_cdf}, bounds, draws, 1);
    assert_true(draws[0] >= bounds[0] && draws[DRAWS - 1] <= bounds[1]);
    kiln_program_destroy(program);
    close_graph();
}

TEST(pathwise_gradients_are_unbiased) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    /* Each draw has a copy of the argument, and so a gradient of its own. */
    kiln_tensor a = kiln_variable("a", kiln_full(0.7, DRAWS, 1));
    kiln_tensor df = kiln_variable("df", kiln_full(12.0, DRAWS, 1));
    const kiln_tensor outputs[] = {
        kiln_grad(kiln_total(draw("gamma", kiln_gamma(a, 2), 1)), a),
        kiln_grad(kiln_total(draw("beta", kiln_beta(a, 2), 1)), a),
        kiln_grad(kiln_total(kiln_square(draw("t", kiln_student_t(df, 0, 1), 1))), df),
    };
    /* The derivatives of a/2, a/(a+2) and df/(df-2). */
    const double exact[] = {0.5, 2 / (2.7 * 2.7), -0.02};
    kiln_program *program = run_once(on, 64, COUNT(outputs), outputs);
    for (int i = 0; i < COUNT(outputs); i++) {
        assert_ok(kiln_program_read(program, outputs[i], draws));
        double error = gsl_stats_sd(draws, 1, DRAWS) / sqrt(DRAWS);
        assert_close(gsl_stats_mean(draws, 1, DRAWS), exact[i], 4.5 * error, 0);
    }
    kiln_program_destroy(program);
    close_graph();
}

TEST(invalid_arguments_draw_nan) {
    open_graph();
    kiln_tensor bad = kiln_variable("bad", kiln_vector(-1, NAN));
    const kiln_distribution invalid[] = {kiln_normal(0, bad), kiln_bernoulli(bad),
                                         kiln_poisson(bad), kiln_uniform(0, bad),
                                         kiln_gamma(bad, 1)};
    for (int i = 0; i < COUNT(invalid); i++)
        assert_close(number_of(kiln_total(kiln_isnan(draw("x", invalid[i], 2)))), 2 * DRAWS, 0, 0);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(draws_fit_in_float64),
        KILN_TEST_ON_COMPILED_DEVICES(draws_fit_in_float32),
        KILN_TEST_ON_EACH_DEVICE(a_constraint_truncates_the_draws),
        KILN_TEST_ON_EACH_DEVICE(pathwise_gradients_are_unbiased),
        cmocka_unit_test(invalid_arguments_draw_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
