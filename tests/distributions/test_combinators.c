/* Combinators over single numbers. Each case's distribution function is written with GSL; its
 * density, quantiles and draws must all agree with that. */
#include "tests/ppl/tracing.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_sf_erf.h>
#include <gsl/gsl_sort.h>
#include <kiln/kiln.h>

#define PHI gsl_cdf_ugaussian_P

static double poisson(double x, double rate) {
    return x < 0 ? 0 : gsl_cdf_poisson_P((unsigned)fmin(x, 1e9), rate);
}

static double gamma_cdf(double x, double shape) {
    return x <= 0 ? 0 : gsl_cdf_gamma_P(x, shape, 1);
}
static double unit(double p) { return fmin(1, fmax(0, p)); }
static double cut(double p, double below, double upto) {
    return unit((p - below) / (upto - below));
}
static double logit(double x) { return log(unit(x)) - log1p(-unit(x)); }

static double normal_tail(double x, double low) {
    return x < low ? 0 : -expm1(gsl_sf_log_erfc(x / M_SQRT2) - gsl_sf_log_erfc(low / M_SQRT2));
}

static kiln_tensor cube(const kiln_tensor *a, kiln_tensor x) {
    return kiln_div(a[0], kiln_pow(x, 3));
}
static kiln_tensor root(const kiln_tensor *a, kiln_tensor y) {
    return kiln_pow(kiln_div(a[0], y), 1.0 / 3);
}
static kiln_tensor cube_log_det(const kiln_tensor *a, kiln_tensor x) {
    return kiln_sub(kiln_log(kiln_mul(3, a[0])), kiln_mul(4, kiln_log(x)));
}
static const kiln_bijection inverse_cube = {
    .name = "InverseCube",
    .arguments = {{.name = "top", .rule = KILN_RULE_POSITIVE}},
    .decreasing = true,
    .range = kiln_positive,
    .forward = cube,
    .inverse = root,
    .log_det = cube_log_det};

static kiln_distribution two_normals(kiln_tensor t) {
    return kiln_mixture(kiln_categorical(kiln_vector(0.25, 0.75)),
                        kiln_normal(kiln_mul(t, kiln_vector(-2, 2)), kiln_vector(0.5, 1)));
}

static double two_normals_cdf(double x) { return 0.25 * PHI((x + 2) / 0.5) + 0.75 * PHI(x - 2); }

/* The name; the distribution, at t = 1; its distribution function; its mean and variance. */
/* clang-format off */
#define CASES(X) \
    X(mixture, two_normals(t), two_normals_cdf(x), 1, 3.8125) \
    X(mixture_of_families, \
      kiln_mixture(kiln_categorical_logits(kiln_stack(t, 1, 0)), kiln_normal(-1, t), kiln_log_normal(0, t)), \
      0.5 * PHI(x + 1) + (x > 0 ? 0.5 * PHI(log(x)) : 0), (exp(0.5) - 1) / 2, \
      1 + exp(2) / 2 - pow(exp(0.5) - 1, 2) / 4) \
    X(mixture_of_uniforms, \
      kiln_mixture(kiln_categorical(kiln_vector(0.5, 0.5)), kiln_uniform(kiln_vector(0, 3), kiln_add(t, kiln_vector(0, 4)))), \
      0.5 * unit(x) + 0.5 * unit((x - 3) / 2), 2.25, 5.0 / 24 + 1.75 * 1.75) \
    X(truncated_both, kiln_truncated(kiln_normal(0, t), -1, kiln_add(t, 1)), cut(PHI(x), PHI(-1), PHI(2)), NAN, NAN) \
    X(truncated_far_above, kiln_truncated(kiln_normal(0, t), 12, INFINITY), normal_tail(x, 12), NAN, NAN) \
    X(truncated_far_below, kiln_truncated(kiln_normal(0, t), -INFINITY, -40), 1 - normal_tail(-x, 40), NAN, NAN) \
    X(truncated_in_the_tail, kiln_truncated(kiln_normal(0, t), 9, 9.2), cut(normal_tail(x, 9), 0, normal_tail(9.2, 9)), NAN, NAN) \
    X(truncated_gamma, kiln_truncated(kiln_gamma(kiln_mul(t, 0.5), 1), -1, 2), cut(gamma_cdf(x, 0.5), 0, gamma_cdf(2, 0.5)), NAN, NAN) \
    X(truncated_mixture, kiln_truncated(two_normals(t), -2, INFINITY), cut(two_normals_cdf(x), two_normals_cdf(-2), 1), NAN, NAN) \
    X(truncated_counts, kiln_truncated(kiln_poisson(kiln_mul(t, 5)), 2.5, 7), cut(poisson(x, 5), poisson(2, 5), poisson(7, 5)), NAN, NAN) \
    X(censored, kiln_censored(kiln_normal(t, 1), 0, 1.5), x < 0 ? 0 : x >= 1.5 ? 1 : PHI(x - 1), NAN, NAN) \
    X(censored_counts, kiln_censored(kiln_poisson(kiln_mul(t, 3)), -INFINITY, 4), x >= 4 ? 1 : poisson(x, 3), NAN, NAN) \
    X(inflated_counts, kiln_zero_inflated(kiln_poisson(kiln_mul(t, 2)), kiln_mul(t, 0.25)), \
      x < 0 ? 0 : 0.25 + 0.75 * poisson(x, 2), 1.5, 2.25) \
    X(inflated_normal, kiln_zero_inflated_logits(kiln_normal(t, 1), kiln_sub(t, 1)), 0.5 * (x >= 0) + 0.5 * PHI(x - 1), 0.5, 0.75) \
    X(hurdle_of_rare_counts, kiln_hurdle(kiln_poisson(kiln_mul(t, 0.05)), 0.5), \
      x < 0 ? 0 : 0.5 + 0.5 * cut(poisson(x, 0.05), exp(-0.05), 1), -0.025 / expm1(-0.05), \
      -0.02625 / expm1(-0.05) - pow(0.025 / expm1(-0.05), 2)) \
    X(hurdle_gamma, kiln_hurdle_logits(kiln_gamma(2, t), 0), x < 0 ? 0 : 0.5 + 0.5 * gamma_cdf(x, 2), 1, 2) \
    X(shifted, kiln_transformed(kiln_exponential(1), kiln_affine_transform(t, kiln_mul(t, 2))), gamma_cdf((x - 1) / 2, 1), 3, 4) \
    X(reflected, kiln_transformed(kiln_exponential(t), kiln_affine_transform(1, -2)), 1 - gamma_cdf((1 - x) / 2, 1), -1, 4) \
    X(log_uniform, kiln_transformed(kiln_uniform(-3, t), kiln_exp_transform()), x <= 0 ? 0 : unit((log(x) + 3) / 4), NAN, NAN) \
    X(logit_normal, kiln_transformed(kiln_normal(t, 1), kiln_sigmoid_transform(), kiln_affine_transform(0, 10)), PHI(logit(x / 10) - 1), NAN, NAN) \
    X(capped, kiln_transformed(kiln_normal(0, 1), kiln_biject_to(kiln_less_than(t))), x >= 1 ? 1 : 1 - PHI(log(1 - x)), NAN, NAN) \
    X(users_own, kiln_transformed(kiln_uniform(1, 2), kiln_transform_of(&inverse_cube, t)), x <= 0 ? 0 : unit(2 - pow(x, -1.0 / 3)), NAN, NAN)
/* clang-format on */

#define DEFINE(name, distribution, cdf, mean, variance)                                            \
    static kiln_distribution name##_make(kiln_tensor t) { return distribution; }                   \
    static double name##_cdf(double x) { return cdf; }                                             \
    static double name##_moment(int order) { return order == 1 ? (mean) : (variance); }
CASES(DEFINE)

typedef struct test_case {
    const char *name;
    kiln_distribution (*make)(kiln_tensor t);
    double (*cdf)(double x);
    double (*moment)(int order);
} test_case;

#define ROW(name, ...) {#name, name##_make, name##_cdf, name##_moment},
static const test_case cases[] = {CASES(ROW)};

static void check(const test_case *c, const char *what, double at, double got, double want,
                  double tolerance) {
    if (got != want && !(fabs(got - want) <= tolerance * fmax(1, fabs(want))))
        fail_msg("%s: the %s at %.10g is %.12g, not %.12g", c->name, what, at, got, want);
}

/* The mass at x, if it has any, and otherwise the density. */
static double probability(const test_case *c, double x) {
    double jump = c->cdf(x) - c->cdf(x - 1e-12);
    return jump > 1e-6 ? jump : (c->cdf(x + 1e-7) - c->cdf(x - 1e-7)) / 2e-7;
}

static double slope_at(kiln_tensor of, kiln_tensor t) {
    const double sides[] = {1 - 1e-6, 1 + 1e-6};
    double values[2];
    for (int i = 0; i < 2; i++)
        evaluate(of, (kiln_point){.bindings = &(kiln_binding){t, &sides[i]}, .binding_count = 1},
                 &values[i]);
    return (values[1] - values[0]) / 2e-6;
}

static void check_quantile(const test_case *c, kiln_distribution d, kiln_tensor t, double p) {
    kiln_tensor quantile = kiln_icdf(d, p);
    double x = number_of(quantile);
    if (!(c->cdf(x) >= p - 1e-9 && c->cdf(x - 1e-10) <= p + 1e-9))
        fail_msg("%s: %.12g is not the quantile at %g", c->name, x, p);
    check(c, "cdf", x, number_of(kiln_cdf(d, x)), c->cdf(x), 1e-9);
    check(c, "survival", x, exp(number_of(kiln_log_survival(d, x))), 1 - c->cdf(x), 1e-9);
    kiln_tensor log_prob = kiln_log_prob(d, x);
    check(c, "log density", x, number_of(log_prob), log(probability(c, x)), 1e-4);
    check(c, "gradient", x, number_of(kiln_grad(log_prob, t)), slope_at(log_prob, t), 1e-6);
    if (d.density->reparameterized)
        check(c, "quantile's gradient", p, number_of(kiln_grad(quantile, t)), slope_at(quantile, t),
              1e-6);
}

TEST(formulas_agree_with_gsl) {
    for (const test_case *c = cases; c < cases + COUNT(cases); c++) {
        open_graph();
        kiln_tensor t = kiln_variable("t", kiln_scalar(1));
        kiln_distribution d = c->make(t);
        const double probabilities[] = {0.013, 0.37, 0.71, 0.993};
        for (int i = 0; i < COUNT(probabilities); i++) check_quantile(c, d, t, probabilities[i]);
        for (int side = -1; side <= 1; side += 2) {
            double x = 1000.0 * side;
            check(c, "cdf", x, number_of(kiln_cdf(d, x)), x > 0, 1e-9);
            if (!kiln_always_equals(kiln_constraint_contains(d.density->support, kiln_scalar(x)),
                                    1))
                assert_true(number_of(kiln_log_prob(d, x)) < -20);
        }
        if (!isnan(c->moment(1))) {
            check(c, "mean", 0, number_of(kiln_distribution_mean(d)), c->moment(1), 1e-12);
            check(c, "variance", 0, number_of(kiln_distribution_variance(d)), c->moment(2), 1e-12);
        }
        close_graph();
    }
}

/* Kolmogorov's distance. A float32 draw stands for the numbers that round to it. */
static double distance(const test_case *c, double *draws, int count) {
    gsl_sort(draws, 1, (size_t)count);
    double most = 0;
    for (int i = 0; i < count; i++) {
        assert_true(isfinite(draws[i]));
        double rounding = 2e-7 * fabs(draws[i]) + 1e-30;
        most = fmax(most, (i + 1.0) / count - c->cdf(draws[i] + rounding));
        most = fmax(most, c->cdf(draws[i] - rounding) - (double)i / count);
    }
    return most;
}

static void draws_fit_their_distribution(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    enum { MOST_DRAWS = 20000 };
    const int count = MOST_DRAWS;
    open_graph();
    kiln_tensor draws[COUNT(cases)], t = kiln_variable("t", kiln_scalar(1));
    kiln_noise_address at = {.shape = {1, {count}}, .plates = {KILN_NO_PLATE}};
    for (int i = 0; i < COUNT(cases); i++) draws[i] = kiln_draw(&at, i, cases[i].make(t));
    kiln_program *program = run_once(on, 32, COUNT(cases), draws);
    static double values[MOST_DRAWS];
    for (int i = 0; i < COUNT(cases); i++) {
        assert_ok(kiln_program_read(program, draws[i], values));
        /* A true sampler exceeds this with a probability below 2 exp(-2 * 2.3^2) = 5e-5. */
        double found = distance(&cases[i], values, count);
        if (found > 2.3 / sqrt(count)) fail_msg("%s: its draws are %g off", cases[i].name, found);
    }
    kiln_program_destroy(program);
    close_graph();
}

static void compiled_densities_match_the_reference(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    kiln_tensor outputs[2 * COUNT(cases)], t = kiln_variable("t", kiln_scalar(1));
    for (size_t i = 0; i < COUNT(cases); i++) {
        kiln_distribution d = cases[i].make(t);
        double x[3];
        evaluate(kiln_icdf(d, kiln_vector(0.013, 0.71, 0.993)), (kiln_point){0}, x);
        outputs[2 * i] =
            kiln_total(kiln_log_prob(d, kiln_vector((float)x[0], (float)x[1], (float)x[2])));
        outputs[2 * i + 1] = kiln_grad(outputs[2 * i], t);
    }
    kiln_program *program = run_once(on, 32, COUNT(outputs), outputs);
    for (int i = 0; i < COUNT(outputs); i++) {
        double got = NAN;
        assert_ok(kiln_program_read(program, outputs[i], &got));
        /* Forty deviations out, the density is a difference of two logarithms near -800. */
        check(&cases[i / 2], i % 2 ? "gradient" : "density", 0, got, number_of(outputs[i]), 1e-3);
    }
    kiln_program_destroy(program);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formulas_agree_with_gsl),
        KILN_TEST_ON_COMPILED_DEVICES(draws_fit_their_distribution),
        KILN_TEST_ON_COMPILED_DEVICES(compiled_densities_match_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
