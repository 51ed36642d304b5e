/* Draws of categories, vectors and matrices. A statistic of each is set against GSL's distribution
 * function for it, or the whole of a small discrete draw against its own density. */
#include "tests/ppl/tracing.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_sort.h>
#include <gsl/gsl_statistics_double.h>
#include <kiln/linear_algebra.h>
#include <kiln/multivariate.h>
#include <stdio.h>
#include <stdlib.h>

enum { DRAWS = 10000, MOST_CHECKS = 100, MOST_OUTCOMES = 1024 };

typedef struct check {
    int line;
    double (*cdf)(double x, double a, double b); /* NULL if `masses` or the mean `a` is given */
    double a, b;
    bool discrete;
    kiln_tensor masses;
} check;

static check checks[MOST_CHECKS];
static kiln_tensor statistics[MOST_CHECKS];
static int check_count;

static void add(kiln_tensor statistic, check wanted) {
    require_no_error();
    assert_int_equal(kiln_shape_count(kiln_shape_of(statistic)), DRAWS);
    statistics[check_count] = statistic;
    checks[check_count++] = wanted;
}
#define FOLLOWS(statistic, ...) add(statistic, (check){__LINE__, .cdf = __VA_ARGS__})
#define HAS_MEAN(statistic, mean) add(statistic, (check){__LINE__, .a = (mean)})

static kiln_tensor draw_within(kiln_distribution distribution, kiln_constraint narrowed) {
    require_no_error();
    char name[16];
    snprintf(name, sizeof name, "%d", check_count);
    kiln_shape own = distribution.density->shape, shape = {1, {DRAWS}};
    for (int axis = own.rank - distribution.density->event_rank; axis < own.rank; axis++)
        shape.sizes[shape.rank++] = own.sizes[axis];
    kiln_noise_address at = kiln_site_address(&(kiln_site){.name = name}, shape);
    assert_true(kiln_dist_can_draw(distribution.density, narrowed));
    return kiln_dist_draw_within(distribution.density, &at, narrowed);
}

/* The draws, spoilt by a NaN wherever one is outside the support. */
static kiln_tensor draw(kiln_distribution distribution) {
    kiln_tensor x = draw_within(distribution, (kiln_constraint){0});
    kiln_constraint support = distribution.density->support;
    kiln_tensor inside = kiln_constraint_contains(support, x);
    return kiln_where(kiln_trailing_axes(inside, kiln_constraint_event_rank(support)), x, NAN);
}

static kiln_tensor part(kiln_tensor x, int i) { return kiln_take(x, i, -1); }

static double normal(double x, double mean, double variance) {
    return gsl_cdf_gaussian_P(x - mean, sqrt(variance));
}

static double binomial(double x, double total, double p) {
    return x < 0 ? 0 : gsl_cdf_beta_Q(p, x + 1, fmax(total - x, 1e-300));
}

static double logistic(double x, double loc, double scale) {
    return gsl_cdf_logistic_P(x - loc, scale);
}

/* Where GSL's series do not converge, the normal limit is good to 1e-3. */
static double large_binomial(double x, double total, double p) {
    return normal(x + 0.5, total * p, total * p * (1 - p));
}

static double large_beta(double x, double a, double b) {
    return normal(x, a / (a + b), a * b / pow(a + b, 3));
}

/* ---- Discrete ---- */

/* Reads a draw as a number whose digits are its `size` elements. */
static void add_whole(int line, kiln_distribution distribution, int size, int base) {
    kiln_tensor weights = kiln_floor(kiln_add(kiln_pow(base, kiln_arange(size)), 0.5));
    kiln_tensor codes = kiln_unsqueeze(kiln_arange((int64_t)pow(base, size)), -1);
    kiln_tensor all =
        kiln_mod(kiln_floor_div(codes, kiln_cast(weights, KILN_INT)), kiln_integer(base));
    bool number = distribution.density->event_rank == 0;
    kiln_tensor x = draw(distribution), masses = kiln_exp(kiln_log_prob(distribution, all));
    add(number ? x : kiln_sum(kiln_mul(x, weights), -1),
        (check){line, .discrete = true, .masses = masses});
}
#define HAS_ITS_DENSITY(...) add_whole(__LINE__, __VA_ARGS__)

static void add_discrete(void) {
    kiln_tensor probs = kiln_vector(0.1, 0, 0.4, 0.2, 0.3),
                far = kiln_vector(900, 901, -INFINITY, 0);
    HAS_ITS_DENSITY(kiln_categorical(probs), 1, 5);
    HAS_ITS_DENSITY(kiln_categorical_logits(far), 1, 4);
    HAS_ITS_DENSITY(kiln_categorical_logits(kiln_sin(kiln_arange(100))), 1, 100);
    HAS_ITS_DENSITY(kiln_ordered_logistic(0.5, kiln_vector(-1, 0.4, 2)), 1, 4);
    HAS_ITS_DENSITY(kiln_ordered_logistic(200, kiln_vector(-300, 199, 500)), 1, 4);
    HAS_ITS_DENSITY(kiln_one_hot_categorical(probs), 5, 2);
    HAS_ITS_DENSITY(kiln_one_hot_categorical_logits(far), 4, 2);
    HAS_ITS_DENSITY(kiln_multinomial(3, probs), 5, 4);
    HAS_ITS_DENSITY(kiln_dirichlet_multinomial(kiln_vector(0.5, 2, 1), 7), 3, 8);
    HAS_ITS_DENSITY(kiln_dirichlet_multinomial(kiln_vector(0.001, 0.002), 7), 2, 8);
    kiln_tensor moves = kiln_reshape(kiln_vector(2, 0, -1, -INFINITY, 1, 0, 0, -2, 1), 3, 3);
    kiln_distribution emitted = kiln_bernoulli(kiln_vector(0, 0.9, 0.4));
    HAS_ITS_DENSITY(kiln_discrete_hmm(kiln_vector(3, 0, -1), moves, emitted, 5), 5, 2);
}

static void add_large_counts(void) {
    kiln_tensor counts = draw(kiln_multinomial_logits(1e7, kiln_vector(0, log(2e-7), 0)));
    FOLLOWS(part(counts, 0), large_binomial, 1e7, 0.5 - 5e-8, true);
    FOLLOWS(part(counts, 1), binomial, 1e7, 1e-7, true);
}

/* ---- Proportions ---- */

static kiln_tensor log_odds(kiln_tensor x) { return kiln_log(kiln_div(part(x, 0), part(x, 1))); }

static void add_proportions(void) {
    kiln_tensor x = draw(kiln_dirichlet(kiln_vector(0.5, 2, 3)));
    FOLLOWS(part(x, 0), gsl_cdf_beta_P, 0.5, 5);
    FOLLOWS(kiln_div(part(x, 1), kiln_add(part(x, 1), part(x, 2))), gsl_cdf_beta_P, 2, 3);
    x = draw(kiln_dirichlet(kiln_vector(0.001, 0.002)));
    HAS_MEAN(part(x, 0), 1.0 / 3);
    HAS_MEAN(kiln_lt(part(x, 0), 1e-30), gsl_cdf_beta_P(1e-30, 0.001, 0.002));
    FOLLOWS(part(draw(kiln_dirichlet(kiln_vector(1e6, 3e6))), 0), large_beta, 1e6, 3e6);

    x = draw(kiln_relaxed_bernoulli(2, 0.2));
    FOLLOWS(kiln_log(kiln_div(x, kiln_sub(1, x))), logistic, log(0.25) / 2, 0.5);
    HAS_MEAN(draw(kiln_relaxed_bernoulli_logits(0.001, log(3))), 0.75);
    x = draw(kiln_relaxed_one_hot_categorical(0.5, kiln_vector(0.6, 0.3, 0.1)));
    FOLLOWS(log_odds(x), logistic, 2 * log(2), 2);
    x = draw(kiln_relaxed_one_hot_categorical_logits(0.001, kiln_vector(50, 50 + log(3))));
    HAS_MEAN(part(x, 1), 0.75);
}

/* ---- Vectors and matrices ---- */

static kiln_tensor along(kiln_tensor x) { return kiln_matmul(x, kiln_vector(1, -2, 1)); }

static kiln_tensor distance(kiln_tensor x, kiln_tensor lower) {
    kiln_tensor z = kiln_solve_triangular(lower, kiln_transpose(x, 0, 1));
    return kiln_sum(kiln_square(z), 0);
}

static void add_vectors(kiln_tensor lower, kiln_tensor covariance) {
    kiln_tensor loc = kiln_vector(1, 2, 5), x = draw(kiln_multivariate_normal(loc, covariance));
    FOLLOWS(along(x), normal, 2, 13.25);
    FOLLOWS(distance(kiln_sub(x, loc), lower), gsl_cdf_gamma_P, 1.5, 2);
    FOLLOWS(along(draw(kiln_multivariate_normal_cholesky(0, kiln_mul(1e-12, lower)))), normal, 0,
            13.25e-24);
    FOLLOWS(along(draw(kiln_low_rank_multivariate_normal(loc, kiln_slice(lower, 0, 2, 1), 0.5))),
            normal, 2, 16);
    const double degrees[] = {0.5, 4, 1e4};
    for (int i = 0; i < COUNT(degrees); i++) {
        x = draw(kiln_multivariate_student_t(degrees[i], 0, lower));
        FOLLOWS(kiln_div(distance(x, lower), 3), gsl_cdf_fdist_P, 3, degrees[i]);
    }
    FOLLOWS(along(draw(kiln_gaussian_random_walk(2, 3))), normal, 0, 8);
    FOLLOWS(part(draw(kiln_gaussian_random_walk(1e-6, 50)), 49), normal, 0, 50e-12);
    x = draw(kiln_zero_sum_normal(2, 3));
    FOLLOWS(along(x), normal, 0, 24);
    FOLLOWS(part(x, 2), normal, 0, 8.0 / 3);
    FOLLOWS(part(draw(kiln_zero_sum_normal(1e6, 2)), 0), normal, 0, 0.5e12);

    /* A chain that swaps its two states, and so is in the second at the third step. */
    kiln_tensor swaps = kiln_log(kiln_reshape(kiln_vector(0, 1, 1, 0), 2, 2));
    kiln_distribution emitted =
        kiln_multivariate_normal(kiln_stack(kiln_neg(loc), loc, 0), covariance);
    x = draw(kiln_discrete_hmm(kiln_vector(0, -INFINITY), swaps, emitted, 4));
    FOLLOWS(along(kiln_take(x, 2, 1)), normal, 2, 13.25);

    /* The fourth of five uniforms; and the smaller of two unlike normals that are in order. */
    x = draw_within(kiln_iid(kiln_uniform(-1, 1), 5), kiln_positive_ordered(5));
    FOLLOWS(part(x, 3), gsl_cdf_beta_P, 4, 2);
    x = draw_within(kiln_to_event(kiln_exponential(kiln_vector(2, 1)), 1), kiln_ordered(2));
    FOLLOWS(part(x, 0), gsl_cdf_gamma_P, 1, 1.0 / 3);
}

static void add_matrices(kiln_tensor lower, kiln_tensor covariance) {
    const double concentrations[] = {0.01, 2, 1e4};
    for (int i = 0; i < COUNT(concentrations); i++) {
        kiln_distribution lkj = kiln_lkj_cholesky(4, concentrations[i]);
        kiln_tensor x = draw(lkj), last = kiln_take(x, 3, 1);
        kiln_tensor correlation = kiln_sum(kiln_mul(kiln_take(x, i, 1), last), -1);
        FOLLOWS(kiln_mul(0.5, kiln_add(correlation, 1)), gsl_cdf_beta_P, concentrations[i] + 1,
                concentrations[i] + 1);
        if (i != 1) continue;
        kiln_tensor mean = kiln_at(kiln_distribution_mean(lkj), 3);
        kiln_tensor variance = kiln_at(kiln_distribution_variance(lkj), 3);
        for (int k = 2; k <= 3; k++)
            HAS_MEAN(kiln_square(kiln_sub(part(last, k), part(mean, k))),
                     number_of(part(variance, k)));
    }
    FOLLOWS(along(along(draw(kiln_wishart(6, covariance)))), gsl_cdf_gamma_P, 3, 2 * 13.25);
    FOLLOWS(along(along(draw(kiln_wishart_cholesky(1e4, lower)))), gsl_cdf_gamma_P, 5e3, 2 * 13.25);
    /* Nearly singular, so that float32 cannot tell that every draw is definite. */
    kiln_tensor x = draw_within(kiln_wishart_cholesky(2.01, lower), (kiln_constraint){0});
    FOLLOWS(along(along(x)), gsl_cdf_gamma_P, 1.005, 2 * 13.25);
}

/* Each draw has a copy of the argument, and so a gradient of its own. */
static void add_gradients(kiln_tensor lower) {
    kiln_tensor a = kiln_variable("a", kiln_full(0.7, DRAWS));
    kiln_tensor x = part(draw(kiln_dirichlet(kiln_stack(a, kiln_full(2, DRAWS), 1))), 0);
    HAS_MEAN(kiln_grad(kiln_total(x), a), 2 / (2.7 * 2.7));
    x = part(kiln_take(draw(kiln_lkj_cholesky(2, a)), 1, 1), 0); /* of variance 1 / (2a + 1) */
    HAS_MEAN(kiln_grad(kiln_total(kiln_square(x)), a), -2 / (2.4 * 2.4));
    x = along(along(draw(kiln_wishart_cholesky(kiln_add(a, 5), lower))));
    HAS_MEAN(kiln_grad(kiln_total(x), a), 13.25);
}

/* ---- Judging ---- */

static double cdf_of(const check *wanted, const double *masses, double x) {
    if (wanted->cdf) return wanted->cdf(x, wanted->a, wanted->b);
    double sum = 0;
    for (int k = 0; k <= x && k < MOST_OUTCOMES; k++) sum += masses[k];
    return sum;
}

/* By the Dvoretzky-Kiefer-Wolfowitz inequality a right sampler, discrete or not, strays further
 * than the limit from its distribution function with probability under 1e-5. */
static bool fits(const check *wanted, double *draws) {
    for (int i = 0; i < DRAWS; i++)
        if (!isfinite(draws[i])) return false;
    if (!wanted->cdf && !wanted->discrete)
        return fabs(gsl_stats_mean(draws, 1, DRAWS) - wanted->a) <=
               4.5 * gsl_stats_sd(draws, 1, DRAWS) / sqrt(DRAWS);
    double masses[MOST_OUTCOMES] = {0}, limit = sqrt(log(2 / 1e-5) / (2 * DRAWS));
    if (!wanted->cdf) evaluate(wanted->masses, (kiln_point){0}, masses);
    gsl_sort(draws, 1, DRAWS);
    for (int first = 0, end = 0; first < DRAWS; first = end) {
        double x = draws[first];
        while (end < DRAWS && draws[end] == x) end++;
        double at = cdf_of(wanted, masses, x),
               below = wanted->discrete ? cdf_of(wanted, masses, x - 1) : at;
        if (wanted->discrete && at == below) return false;
        if (!(fabs((double)end / DRAWS - at) <= limit &&
              fabs(below - (double)first / DRAWS) <= limit))
            return false;
    }
    return true;
}

static void compare(const kiln_test_device *on, int precision) {
    open_graph();
    check_count = 0;
    /* (1, -2, 1) times this is (2, -3, 0.5), so along() has the variance 13.25. */
    kiln_tensor lower = kiln_reshape(kiln_vector(2, 0, 0, 1, 2, 0, 2, 1, 0.5), 3, 3);
    kiln_tensor covariance = kiln_matmul(lower, kiln_transpose(lower, 0, 1));
    add_large_counts();
    add_proportions();
    /* Unless asked for all, the C compiler gets only those that float32 strains. */
    if (on != &kiln_test_cpu || getenv("KILN_TEST_ALL")) {
        add_discrete();
        add_vectors(lower, covariance);
        add_matrices(lower, covariance);
        add_gradients(lower);
    }
    kiln_program *program = run_once(on, precision, check_count, statistics);
    int misses = 0;
    for (int i = 0; i < check_count; i++) {
        static double draws[DRAWS];
        assert_ok(kiln_program_read(program, statistics[i], draws));
        if (fits(&checks[i], draws)) continue;
        print_error("the draws of line %d do not fit\n", checks[i].line);
        misses++;
    }
    kiln_program_destroy(program);
    close_graph();
    assert_int_equal(misses, 0);
}

TEST(draws_fit_in_float64) { compare(kiln_test_device_of(state), 64); }
TEST(draws_fit_in_float32) { compare(kiln_test_device_of(state), 32); }

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON(draws_fit_in_float64, reference),
        KILN_TEST_ON(draws_fit_in_float64, cuda),
        KILN_TEST_ON_COMPILED_DEVICES(draws_fit_in_float32),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
