/* Distributions over categories, vectors and matrices: their densities, gradients and moments
 * against NumPyro's, from make_multivariate_cases.py, and their edges against exact values. */
#include "io/data/data.h"
#include "tests/ppl/tracing.h"

#include <kiln/multivariate.h>
#include <stdio.h>

enum { ROWS = 3, MOST_INPUTS = 4, MOST_CHECKS = 200, MOST_ELEMENTS = 64 };

/* clang-format off */
#define FAMILIES(X) \
    X(categorical, x[0]) \
    X(categorical_logits, x[0]) \
    X(ordered_logistic, x[0], x[1]) \
    X(one_hot_categorical, x[0]) \
    X(one_hot_categorical_logits, x[0]) \
    X(multinomial, x[0], x[1]) \
    X(multinomial_logits, x[0], x[1]) \
    X(dirichlet_multinomial, x[0], x[1]) \
    X(dirichlet, x[0]) \
    X(relaxed_bernoulli, x[0], x[1]) \
    X(relaxed_bernoulli_logits, x[0], x[1]) \
    X(relaxed_one_hot_categorical, x[0], x[1]) \
    X(relaxed_one_hot_categorical_logits, x[0], x[1]) \
    X(multivariate_normal, x[0], x[1]) \
    X(multivariate_normal_cholesky, x[0], x[1]) \
    X(low_rank_multivariate_normal, x[0], x[1], x[2]) \
    X(multivariate_student_t, x[0], x[1], x[2]) \
    X(gaussian_random_walk, x[0], 3) \
    X(zero_sum_normal, x[0], 4) \
    X(lkj_cholesky, 3, x[0]) \
    X(wishart, x[0], x[1]) \
    X(wishart_cholesky, x[0], x[1]) \
    X(discrete_hmm, x[0], x[1], kiln_normal(x[2], 1), 4)
/* clang-format on */

#define MAKER(name, ...)                                                                           \
    static kiln_distribution name(const kiln_tensor *x) { return (kiln_##name)(__VA_ARGS__); }
FAMILIES(MAKER)

#define ROW(name, ...) {#name, name},
static const struct family {
    const char *name;
    kiln_distribution (*make)(const kiln_tensor *inputs);
} families[] = {FAMILIES(ROW)};

typedef struct checks {
    const kiln_data *cases;
    int count;
    char names[MOST_CHECKS][64];
    kiln_tensor got[MOST_CHECKS], wanted[MOST_CHECKS];
    bool is_gradient[MOST_CHECKS];
} checks;

/* The array "family/what", with the digit after it unless that is negative; {0} if there is none.
 * Its name is left as that of the next check. */
static kiln_tensor fixture(checks *all, const char *family, const char *what, int digit) {
    char *name = all->names[all->count];
    snprintf(name, sizeof *all->names, digit < 0 ? "%s/%s" : "%s/%s%d", family, what, digit);
    if (!kiln_data_has(all->cases, name)) return (kiln_tensor){0};
    const kiln_data_array *array = kiln_data_find(all->cases, name);
    kiln_source source;
    assert_ok(kiln_data_numbers(array, &source));
    return kiln_array(name, source, kiln_data_shape(array));
}

static void expect(checks *all, kiln_tensor got, kiln_tensor wanted, bool is_gradient) {
    require_no_error();
    assert_true(kiln_shape_equal(kiln_shape_of(got), kiln_shape_of(wanted)));
    all->got[all->count] = got;
    all->wanted[all->count] = wanted;
    all->is_gradient[all->count++] = is_gradient;
}

static void add_family(checks *all, const struct family *of, bool moments) {
    kiln_tensor inputs[MOST_INPUTS + 1] = {0}, wanted;
    int count = 0;
    while (kiln_given(wanted = fixture(all, of->name, "input", count)))
        inputs[count++] = kiln_variable(all->names[all->count], wanted);
    assert_true(count >= 2);
    kiln_distribution distribution = of->make(inputs);
    kiln_tensor log_prob = kiln_log_prob(distribution, inputs[count - 1]);
    expect(all, log_prob, fixture(all, of->name, "log_prob", -1), false);
    for (int i = 0; i < count; i++)
        if (kiln_given(wanted = fixture(all, of->name, "gradient", i)))
            expect(all, kiln_grad(kiln_total(log_prob), inputs[i]), wanted, true);
    if (!moments || !kiln_given(wanted = fixture(all, of->name, "mean", -1))) return;
    expect(all, kiln_distribution_mean(distribution), wanted, false);
    expect(all, kiln_distribution_variance(distribution), fixture(all, of->name, "variance", -1),
           false);
}

/* The error is relative to the largest wanted number of the row, or to 1. The hard row is known to
 * about 1e-7 only, since NumPyro's formulas cancel there in float64 too. */
static int count_misses(const checks *all, int i, const double *got, int precision) {
    static const double limits[2][2][2] = {{{1e-12, 1e-10}, {1e-6, 1e-6}}, /* float64 */
                                           {{1e-5, 1e-4}, {1e-4, 1e-3}}};
    double wanted[MOST_ELEMENTS];
    evaluate(all->wanted[i], (kiln_point){0}, wanted);
    int width = (int)kiln_shape_count(kiln_shape_of(all->wanted[i])) / ROWS, misses = 0;
    for (int row = 0; row < ROWS; row++) {
        double scale = 1, limit = limits[precision == 32][row == ROWS - 1][all->is_gradient[i]];
        for (int k = row * width; k < (row + 1) * width; k++) scale = fmax(scale, fabs(wanted[k]));
        for (int k = row * width; k < (row + 1) * width; k++) {
            if (fabs(got[k] - wanted[k]) <= limit * scale) continue;
            print_error("%s, row %d: %.12g should be %.12g\n", all->names[i], row, got[k],
                        wanted[k]);
            misses++;
        }
    }
    return misses;
}

static void compare(const kiln_test_device *on, int precision) {
    kiln_data *cases =
        kiln_data_read(KILN_TEST_SOURCE_DIR "/tests/distributions/multivariate_cases.json");
    assert_non_null(cases);
    open_graph();
    static checks all;
    all = (checks){.cases = cases};
    for (int i = 0; i < COUNT(families); i++) add_family(&all, &families[i], precision == 64);
    kiln_program *program = run_once(on, precision, all.count, all.got);
    int misses = 0;
    for (int i = 0; i < all.count; i++) {
        double got[MOST_ELEMENTS];
        assert_ok(kiln_program_read(program, all.got[i], got));
        misses += count_misses(&all, i, got, precision);
    }
    kiln_program_destroy(program);
    close_graph();
    kiln_data_destroy(cases);
    assert_int_equal(misses, 0);
}

TEST(numpyro_agrees_in_float64) { compare(kiln_test_device_of(state), 64); }
TEST(numpyro_agrees_in_float32) { compare(kiln_test_device_of(state), 32); }

/* ---- Edges ---- */

static kiln_tensor matrix(double a, double b, double c, double d) {
    return kiln_reshape(kiln_vector(a, b, c, d), 2, 2);
}

static double log_prob_of(kiln_distribution distribution, kiln_tensor value) {
    return number_of(kiln_log_prob(distribution, value));
}

TEST(a_dirichlet_has_a_density_on_its_boundary) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    kiln_tensor concentration = kiln_variable("concentration", kiln_vector(1, 2, 3));
    kiln_tensor value = kiln_variable("value", kiln_vector(0, 0.5, 0.5));
    const kiln_tensor outputs[] = {kiln_log_prob(kiln_dirichlet(concentration), value),
                                   kiln_log_prob(kiln_dirichlet(kiln_vector(1, 2, 3)), value)};
    kiln_program *program = run_once(on, 32, COUNT(outputs), outputs);
    for (int i = 0; i < COUNT(outputs); i++) {
        double got = 0;
        assert_ok(kiln_program_read(program, outputs[i], &got));
        assert_close(got, 2.014903020542, 0, on == &kiln_test_reference ? 1e-12 : 1e-6);
    }
    kiln_program_destroy(program);
    close_graph();
}

TEST(values_outside_the_support_are_impossible) {
    open_graph();
    kiln_tensor half = kiln_vector(0.5, 0.5), unit = matrix(1, 0, 0, 1);
    const struct {
        kiln_distribution distribution;
        kiln_tensor value;
    } outside[] = {
        {kiln_categorical(half), kiln_scalar(2)},
        {kiln_categorical_logits(half), kiln_scalar(0.5)},
        {kiln_categorical(kiln_vector(1, 0)), kiln_scalar(1)},
        {kiln_ordered_logistic(0, kiln_vector(0, 1)), kiln_scalar(-1)},
        {kiln_one_hot_categorical(half), kiln_vector(1, 1)},
        {kiln_one_hot_categorical(half), kiln_vector(0, 0)},
        {kiln_multinomial(3, half), kiln_vector(1, 1)},
        {kiln_multinomial(3, half), kiln_vector(4, -1)},
        {kiln_multinomial(3, kiln_vector(1, 0)), kiln_vector(2, 1)},
        {kiln_dirichlet_multinomial(half, 3), kiln_vector(1.5, 1.5)},
        {kiln_dirichlet(half), kiln_vector(1.5, -0.5)},
        {kiln_dirichlet(half), kiln_vector(0.5, 0.6)},
        {kiln_relaxed_bernoulli(1, 0.5), kiln_scalar(1.5)},
        {kiln_relaxed_one_hot_categorical(1, half), kiln_vector(1.5, -0.5)},
        {kiln_zero_sum_normal(1, 2), half},
        {kiln_lkj_cholesky(2, 1), matrix(1, 0, 0.5, 0.5)},
        {kiln_lkj_cholesky(2, 2), matrix(1, 0, 0.6, -0.8)},
        {kiln_wishart(3, unit), matrix(1, 2, 2, 1)},
        {kiln_wishart(3, unit), matrix(1, 0.5, 0, 1)},
        {kiln_delta(2), kiln_scalar(3)},
        {kiln_discrete_hmm(half, unit, kiln_bernoulli(half), 2), kiln_vector(0, 2)},
    };
    for (int i = 0; i < COUNT(outside); i++)
        if (log_prob_of(outside[i].distribution, outside[i].value) != -INFINITY)
            fail_msg("case %d gives %g", i, log_prob_of(outside[i].distribution, outside[i].value));
    close_graph();
}

TEST(what_cannot_happen_leaves_gradients_finite) {
    open_graph();
    kiln_tensor probs = kiln_variable("probs", kiln_vector(0.25, 0, 0.75));
    kiln_tensor logits = kiln_variable("logits", kiln_vector(0, -INFINITY, log(3)));
    kiln_tensor moves = kiln_variable("moves", matrix(0, 0, -INFINITY, 0));
    /* The chain starts in the state that it cannot leave. */
    kiln_distribution stuck = kiln_discrete_hmm(kiln_vector(-INFINITY, 0), moves,
                                                kiln_bernoulli(kiln_vector(0, 0.75)), 2);
    const kiln_tensor log_probs[] = {
        kiln_log_prob(kiln_categorical(probs), 2),
        kiln_log_prob(kiln_categorical_logits(logits), 2),
        kiln_log_prob(kiln_one_hot_categorical(probs), kiln_vector(0, 0, 1)),
        kiln_log_prob(kiln_one_hot_categorical_logits(logits), kiln_vector(0, 0, 1)),
        kiln_log_prob(kiln_multinomial(1, probs), kiln_vector(0, 0, 1)),
        kiln_log_prob(kiln_multinomial_logits(1, logits), kiln_vector(0, 0, 1)),
        kiln_mul(0.5, kiln_log_prob(stuck, kiln_vector(1, 1)))};
    const kiln_tensor variables[] = {probs, logits, moves};
    for (int i = 0; i < COUNT(log_probs); i++) {
        assert_close(number_of(log_probs[i]), log(0.75), 1e-14, 0);
        for (int k = 0; k < COUNT(variables); k++)
            if (!isfinite(number_of(kiln_total(kiln_grad(log_probs[i], variables[k])))))
                fail_msg("case %d, variable %d", i, k);
    }
    close_graph();
}

TEST(the_smallest_sizes_work) {
    open_graph();
    kiln_tensor one = kiln_vector(1), cell = kiln_full(1.0, 1, 1);
    assert_close(log_prob_of(kiln_categorical(one), kiln_scalar(0)), 0, 0, 0);
    assert_close(log_prob_of(kiln_ordered_logistic(1, one), kiln_scalar(1)), log(0.5), 1e-15, 0);
    assert_close(log_prob_of(kiln_multinomial(7, one), kiln_vector(7)), 0, 1e-14, 0);
    assert_close(log_prob_of(kiln_dirichlet(kiln_vector(3)), one), 0, 1e-14, 0);
    assert_close(log_prob_of(kiln_multivariate_normal(1, cell), one), LOG_PHI_0, 1e-15, 0);
    assert_close(log_prob_of(kiln_gaussian_random_walk(1, 1), one), LOG_PHI_0 - 0.5, 1e-15, 0);
    assert_close(log_prob_of(kiln_zero_sum_normal(2, 1), kiln_vector(0)), 0, 0, 0);
    assert_close(log_prob_of(kiln_lkj_cholesky(1, 2), cell), 0, 1e-15, 0);
    assert_close(log_prob_of(kiln_wishart(2, cell), cell), log(0.5) - 0.5, 1e-14, 0);
    assert_close(log_prob_of(kiln_discrete_hmm(one, cell, kiln_normal(one, 1), 1), one), LOG_PHI_0,
                 1e-15, 0);
    assert_close(log_prob_of(kiln_delta(2), kiln_scalar(2)), 0, 0, 0);
    close_graph();
}

TEST(missing_elements_are_summed_out) {
    open_graph();
    kiln_tensor lower = matrix(2, 0, 3, 4), value = kiln_vector(NAN, 1.5);
    kiln_tensor half = kiln_vector(0.5, 0.5), factor = kiln_unsqueeze(kiln_vector(1, 3), -1);
    kiln_distribution chain =
        kiln_discrete_hmm(half, matrix(0, 1, 2, 0), kiln_poisson(kiln_vector(1, 2)), 2);
    const struct {
        kiln_distribution whole;
        kiln_tensor value, expected;
    } parts[] = {
        {kiln_multivariate_normal_cholesky(1, lower), value, kiln_log_prob(kiln_normal(1, 5), 1.5)},
        {kiln_multivariate_normal(1, matrix(4, 6, 6, 25)), value,
         kiln_log_prob(kiln_normal(1, 5), 1.5)},
        {kiln_low_rank_multivariate_normal(1, factor, 16), value,
         kiln_log_prob(kiln_normal(1, 5), 1.5)},
        {kiln_multivariate_student_t(3, 1, lower), value,
         kiln_log_prob(kiln_student_t(3, 1, 5), 1.5)},
        {kiln_dirichlet(half), kiln_vector(NAN, NAN), kiln_scalar(0)},
        {chain, kiln_vector(NAN, 3),
         kiln_logsumexp(kiln_log_prob(chain, kiln_stack(kiln_arange(40), kiln_full(3, 40), 1)), 0)},
    };
    for (int i = 0; i < COUNT(parts); i++) {
        kiln_tensor got =
            kiln_dist_log_prob(parts[i].whole.density, parts[i].value, (kiln_constraint){0}, true);
        assert_close(number_of(got), number_of(parts[i].expected), 1e-13, 0);
    }
    close_graph();
}

TEST(a_chain_keeps_a_state_that_underflows) {
    open_graph();
    /* Neither state is ever left, and the second falls 1,800 behind before it wins. */
    kiln_distribution emitted = kiln_to_event(kiln_normal(matrix(0, 0, 60, 0), 1), 1);
    kiln_distribution chain =
        kiln_discrete_hmm(kiln_vector(0, 0), kiln_log(matrix(1, 0, 0, 1)), emitted, 3);
    kiln_tensor series = kiln_reshape(kiln_vector(0, 1, 60, 0, 60, 0), 3, 2);
    assert_close(log_prob_of(chain, series), 6 * LOG_PHI_0 - 1800.5 - M_LN2, 0, 1e-14);
    assert_close(number_of(kiln_total(kiln_distribution_variance(chain))), 6 + 3 * 900, 0, 1e-14);
    close_graph();
}

TEST(distribution_functions_add_up_the_masses) {
    open_graph();
    kiln_tensor probs = kiln_vector(0.5, 0, 0.125, 0.375);
    const kiln_distribution all[] = {kiln_categorical(probs),
                                     kiln_categorical_logits(kiln_log(probs)),
                                     kiln_ordered_logistic(0.3, kiln_vector(-1, 0, 2))};
    for (int i = 0; i < COUNT(all); i++) {
        double sum = 0;
        for (int k = -1; k <= 4; k++) {
            double mass = exp(log_prob_of(all[i], kiln_scalar(k)));
            if (mass > 0) assert_close(number_of(kiln_icdf(all[i], sum + mass / 2)), k, 0, 0);
            sum += mass;
            assert_close(number_of(kiln_cdf(all[i], k + 0.5)), sum, 1e-15, 0);
            assert_close(exp(number_of(kiln_log_survival(all[i], k))), 1 - sum, 1e-15, 0);
        }
    }
    kiln_distribution relaxed = kiln_relaxed_bernoulli(0.5, 0.3);
    kiln_tensor y = kiln_variable("y", kiln_scalar(0.8)), share = kiln_cdf(relaxed, y);
    assert_close(number_of(kiln_grad(share, y)), exp(log_prob_of(relaxed, y)), 1e-14, 0);
    assert_close(number_of(kiln_icdf(relaxed, share)), 0.8, 1e-14, 0);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON(numpyro_agrees_in_float64, reference),
        KILN_TEST_ON(numpyro_agrees_in_float64, cuda),
        KILN_TEST_ON_COMPILED_DEVICES(numpyro_agrees_in_float32),
        KILN_TEST_ON_EACH_DEVICE(a_dirichlet_has_a_density_on_its_boundary),
        cmocka_unit_test(values_outside_the_support_are_impossible),
        cmocka_unit_test(what_cannot_happen_leaves_gradients_finite),
        cmocka_unit_test(the_smallest_sizes_work),
        cmocka_unit_test(missing_elements_are_summed_out),
        cmocka_unit_test(a_chain_keeps_a_state_that_underflows),
        cmocka_unit_test(distribution_functions_add_up_the_masses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
