/* Draws against distribution functions, which test_tables.c holds to exact values, or else against
 * sums of the density; moments against draws; and pathwise gradients against exact ones.
 * KILN_TEST_DRAWS asks for more draws. */
#include "tests/distributions/catalogue.h"

#include <float.h>
#include <gsl/gsl_sort.h>
#include <gsl/gsl_statistics_double.h>
#include <stdlib.h>

enum { MOST_DRAWS = 1000000, MARKS = 32, GRID = 1 << 16 };

static double draws[MOST_DRAWS * SETS];
static size_t draw_count = 10000;

static kiln_noise_address address(const char *name, int64_t columns) {
    const kiln_site site = {.name = name};
    return kiln_site_address(&site, (kiln_shape){2, {(int64_t)draw_count, columns}});
}

static kiln_tensor draw(const char *name, kiln_distribution distribution, int64_t columns) {
    kiln_noise_address at = address(name, columns);
    assert_non_null(distribution.density);
    return kiln_dist_draw(distribution.density, &at);
}

/* P(X <= x) at each mark. Without a formula it sums the masses, or the density of an angle. */
static void cdf_at(kiln_distribution distribution, double *marks, int count) {
    if (kiln_dist_has_cdf(distribution.density)) {
        evaluate(kiln_cdf(distribution, kiln_vector_of(count, marks)), (kiln_point){0}, marks);
        return;
    }
    static double sums[GRID];
    bool discrete = is_discrete(distribution);
    double step = discrete ? 1 : 2 * M_PI / GRID, first = discrete ? 0 : step / 2 - M_PI;
    int points = discrete ? (int)number_of(distribution.density->support.high) + 1 : GRID;
    kiln_tensor grid = kiln_add(first, kiln_mul(step, kiln_arange(points)));
    evaluate(kiln_mul(step, kiln_exp(kiln_log_prob(distribution, grid))), (kiln_point){0}, sums);
    for (int i = 1; i < points; i++) sums[i] += sums[i - 1];
    for (int i = 0; i < count; i++) {
        int last = (int)fmin(floor((marks[i] - first) / step), points - 1);
        marks[i] = last < 0 ? 0 : sums[last];
    }
}

/* By the Dvoretzky-Kiefer-Wolfowitz inequality a right sampler, discrete or not, strays further
 * than `limit` from its distribution function with probability under 1e-6. A draw stands for all
 * that rounds to it, and the least and largest numbers for all beyond them. */
static void assert_fits(const char *name, kiln_distribution distribution, double *column,
                        size_t stride, bool narrow) {
    double n = (double)draw_count, limit = sqrt(log(2 / 1e-6) / (2 * n)), distance = 0;
    double marks[2 * MARKS], shares[2 * MARKS] = {0}, largest = narrow ? FLT_MAX : DBL_MAX;
    gsl_sort(column, stride, draw_count);
    for (size_t i = 0; i < MARKS; i++) {
        double x = column[(draw_count - 1) * i / (MARKS - 1) * stride];
        double slack =
            narrow ? 2 * FLT_EPSILON * fabs(x) + FLT_MIN : 2 * DBL_EPSILON * fabs(x) + DBL_MIN;
        if (is_discrete(distribution)) slack = fmax(slack, 0.5);
        marks[2 * i] = x == -largest ? -INFINITY : x - slack;
        marks[2 * i + 1] = x == largest ? INFINITY : x + slack;
        for (size_t k = 0; k < draw_count; k++) {
            shares[2 * i] += column[k * stride] < x;
            shares[2 * i + 1] += column[k * stride] <= x;
        }
    }
    cdf_at(distribution, marks, 2 * MARKS);
    for (int i = 0; i < 2 * MARKS; i++) {
        assert_true(marks[i] >= 0);
        distance = fmax(distance, (i % 2 ? 1 : -1) * (shares[i] / n - marks[i]));
    }
    if (distance > limit) fail_msg("%s is off by %g", name, distance);
}

/* The draws are sorted, so the ends speak for all. The density is infinite or zero at an end of
 * some supports, so a finite one shows that no draw has rounded to such an end. */
static void assert_inside(const char *name, kiln_distribution distribution, const double *column) {
    for (size_t i = 0; i < draw_count; i++) {
        double x = column[i * SETS];
        if (!isfinite(x) || (is_discrete(distribution) && x != floor(x)))
            fail_msg("%s drew %g", name, x);
    }
    for (size_t end = 0; end < 2; end++) {
        double x = column[end * (draw_count - 1) * SETS];
        if (!isfinite(number_of(kiln_log_prob(distribution, x)))) fail_msg("%s drew %g", name, x);
    }
}

static void assert_moments(const char *name, kiln_distribution distribution, const double *column) {
    if (!distribution.density->family->mean) return;
    bool circular = distribution.density->family == kiln_von_mises(0, 1).density->family;
    double mean = number_of(kiln_distribution_mean(distribution));
    double wanted[] = {0, number_of(kiln_distribution_variance(distribution))};
    static double terms[MOST_DRAWS];
    for (int order = 0; order < 2; order++) {
        for (size_t i = 0; i < draw_count; i++) {
            double d = column[i * SETS] - mean;
            terms[i] = circular ? (order ? 1 - cos(d) : sin(d)) : order ? d * d : d;
        }
        double got = gsl_stats_mean(terms, 1, draw_count);
        if (!(fabs(got - wanted[order]) <=
              5 * gsl_stats_sd(terms, 1, draw_count) / sqrt((double)draw_count)))
            fail_msg("%s: central moment %d is %g, not %g", name, order + 1, got, wanted[order]);
    }
}

static void check_set(const entry *of, int set, bool narrow) {
    kiln_tensor arguments[LONGEST_SET];
    for (int k = 0; k < of->argument_count; k++)
        arguments[k] = kiln_scalar(narrow ? (float)of->sets[set][k] : of->sets[set][k]);
    kiln_distribution distribution = of->make(arguments);
    kiln_text name = {0};
    kiln_text_add(&name, "%s, set %d,", of->name, set);
    assert_fits(kiln_text_string(&name), distribution, draws + set, SETS, narrow);
    assert_inside(kiln_text_string(&name), distribution, draws + set);
    if (set < ORDINARY_SETS) assert_moments(kiln_text_string(&name), distribution, draws + set);
    kiln_text_free(&name);
}

static void compare(const kiln_test_device *on, int precision) {
    open_graph();
    kiln_tensor outputs[ENTRIES];
    for (int i = 0; i < ENTRIES; i++) {
        const entry *of = &catalogue[i];
        kiln_tensor arguments[LONGEST_SET];
        for (int k = 0; k < of->argument_count; k++) {
            double column[SETS];
            for (int set = 0; set < SETS; set++) column[set] = of->sets[set][k];
            arguments[k] = variable_of(of->name, k, SETS, column);
        }
        outputs[i] = draw(of->name, of->make(arguments), SETS);
    }
    kiln_program *program = run_once(on, precision, ENTRIES, outputs);
    for (int i = 0; i < ENTRIES; i++) {
        assert_ok(kiln_program_read(program, outputs[i], draws));
        for (int set = 0; set < SETS; set++) check_set(&catalogue[i], set, precision == 32);
    }
    kiln_program_destroy(program);
    close_graph();
}

TEST(draws_fit_in_float64) { compare(kiln_test_device_of(state), 64); }
TEST(draws_fit_in_float32) { compare(kiln_test_device_of(state), 32); }

TEST(a_constraint_truncates_the_draws) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    const double bounds[] = {-0.25, 1.5};
    kiln_noise_address at = address("x", 1);
    kiln_distribution normal = kiln_normal(0, 1);
    kiln_tensor output =
        kiln_dist_draw_within(normal.density, &at, kiln_interval(bounds[0], bounds[1]));
    kiln_program *program = run_once(on, 64, 1, &output);
    assert_ok(kiln_program_read(program, output, draws));
    assert_fits("truncated", kiln_truncated_normal(0, 1, bounds[0], bounds[1]), draws, 1, false);
    assert_true(draws[0] >= bounds[0] && draws[draw_count - 1] <= bounds[1]);
    kiln_program_destroy(program);
    close_graph();
}

/* Each draw has a copy of the argument, and so a gradient of its own. */
static kiln_tensor copies(const char *name, double value) {
    return kiln_variable(name, kiln_full(value, (int64_t)draw_count, 1));
}

TEST(pathwise_gradients_are_unbiased) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    kiln_tensor a = copies("a", 0.7), df = copies("df", 12), tiny = copies("tiny", 0.001);
    const kiln_tensor outputs[] = {
        kiln_grad(kiln_total(draw("gamma", kiln_gamma(a, 2), 1)), a),
        kiln_grad(kiln_total(draw("beta", kiln_beta(a, 2), 1)), a),
        kiln_grad(kiln_total(draw("beta", kiln_beta(2, a), 1)), a),
        kiln_grad(kiln_total(kiln_square(draw("t", kiln_student_t(df, 0, 1), 1))), df),
        kiln_grad(kiln_total(draw("inverse", kiln_inverse_gamma(df, 2), 1)), df),
        kiln_grad(kiln_total(draw("cut", kiln_truncated_normal(0, a, 0, INFINITY), 1)), a),
        /* Most of these draws are below the least number, and yet keep their logarithms. */
        kiln_grad(kiln_total(kiln_log(draw("tiny", kiln_gamma(tiny, 1), 1))), tiny),
    };
    /* The derivatives of a/2, a/(a+2), 2/(a+2), df/(df-2), 2/(df-1), a sqrt(2/pi) and digamma. */
    const double exact[] = {0.5,        2 / (2.7 * 2.7), -2 / (2.7 * 2.7), -0.02,
                            -2.0 / 121, sqrt(2 / M_PI),  1000001.6425};
    kiln_program *program = run_once(on, 32, COUNT(outputs), outputs);
    for (int i = 0; i < COUNT(outputs); i++) {
        assert_ok(kiln_program_read(program, outputs[i], draws));
        double error = gsl_stats_sd(draws, 1, draw_count) / sqrt((double)draw_count);
        assert_close(gsl_stats_mean(draws, 1, draw_count), exact[i], 4.5 * error, 0);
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
        assert_close(number_of(kiln_total(kiln_isnan(draw("x", invalid[i], 2)))),
                     2 * (double)draw_count, 0, 0);
    close_graph();
}

int main(int argc, char **argv) {
    const char *asked = getenv("KILN_TEST_DRAWS");
    if (asked) draw_count = (size_t)fmin(fmax(strtod(asked, NULL), 1000), MOST_DRAWS);
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(draws_fit_in_float64),
        KILN_TEST_ON_COMPILED_DEVICES(draws_fit_in_float32),
        KILN_TEST_ON_EACH_DEVICE(a_constraint_truncates_the_draws),
        KILN_TEST_ON_EACH_DEVICE(pathwise_gradients_are_unbiased),
        cmocka_unit_test(invalid_arguments_draw_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
