/* Defining a distribution through the public headers, and what is done alike for all families. */
#include "tests/ppl/tracing.h"

#include <kiln/kiln.h>

/* ---- A user's families ---- */

static kiln_constraint above_scale(const kiln_tensor *x) { return kiln_greater_than(x[0]); }

static kiln_tensor power_log_prob(const kiln_tensor *x, kiln_tensor value) {
    return kiln_add(kiln_log(x[1]), kiln_mul(x[1], kiln_log(x[0])),
                    kiln_neg(kiln_mul(kiln_add(x[1], 1), kiln_log(value))));
}

static kiln_tensor power_log_survival(const kiln_tensor *x, kiln_tensor value) {
    return kiln_mul(x[1], kiln_log(kiln_div(x[0], value)));
}

static kiln_tensor power_icdf(const kiln_tensor *x, kiln_tensor p) {
    return kiln_mul(x[0], kiln_pow(kiln_sub(1, p), kiln_div(-1, x[1])));
}

static kiln_tensor is_steep(const kiln_tensor *x) { return kiln_gt(x[1], 1); }

static const kiln_family power_law = {
    .name = "PowerLaw",
    .arguments =
        {{.name = "scale", .rule = KILN_RULE_POSITIVE},
         {.name = "power", .rule = KILN_RULE_FINITE, .test = is_steep, .must_be = "above 1"}},
    .reparameterized = true,
    .location_scale = true,
    .support_of = above_scale,
    .log_prob = power_log_prob,
    .log_survival = power_log_survival,
    .icdf = power_icdf,
};

/* Normals that share one more; its density is beside the point here. */
static kiln_tensor shared_log_prob(const kiln_tensor *x, kiln_tensor value) {
    return kiln_sum(kiln_log_prob(kiln_normal(x[0], 1), value), -1);
}

static kiln_tensor shared_draw(const kiln_tensor *x, const kiln_noise_address *at) {
    kiln_tensor common = kiln_draw(kiln_noise_axes(at, 1, 0), 0, kiln_normal(0, 2));
    return kiln_add(x[0], kiln_unsqueeze(common, -1), kiln_normal_noise(at, 0));
}

static const kiln_family shared = {
    .name = "Shared",
    .arguments = {{.name = "loc", .rule = KILN_RULE_FINITE, .event_rank = 1}},
    .event_rank = 1,
    .support = kiln_real,
    .log_prob = shared_log_prob,
    .draw = shared_draw,
};

TEST(one_formula_gives_the_others) {
    open_graph();
    kiln_tensor scale = kiln_variable("scale", kiln_scalar(2));
    kiln_distribution law = kiln_distribution_of(&power_law, scale, 3);
    assert_close(number_of(kiln_log_prob(law, 4)), log(3.0 / 32), 1e-15, 0);
    assert_close(number_of(kiln_log_prob(law, 1)), -INFINITY, 0, 0);
    assert_close(number_of(kiln_cdf(law, 4)), 0.875, 1e-15, 0);
    assert_close(number_of(kiln_log_cdf(law, 2e6)), -1e-18, 0, 1e-12);
    assert_close(number_of(kiln_icdf(law, 0.875)), 4, 1e-14, 0);
    assert_true(isnan(number_of(kiln_icdf(law, -1))));
    kiln_tensor ends = kiln_cdf(law, kiln_vector(-INFINITY, -1, INFINITY));
    assert_close(number_of(kiln_total(ends)), 1, 0, 0);
    assert_close(number_of(kiln_grad(kiln_total(ends), scale)), 0, 0, 0);
    assert_true(
        isnan(number_of(kiln_cdf(kiln_distribution_of(&power_law, 2, kiln_div(1, scale)), 4))));
    close_graph();
}

enum { DRAWS = 4000 };

MODEL(own_families) {
    KILN_PLATE("rows", DRAWS) {
        kiln_sample("x", kiln_distribution_of(&power_law, 2, 5));
        kiln_sample("pair", kiln_distribution_of(&shared, kiln_vector(0, 0)));
    }
}

TEST(a_users_family_has_draws) {
    static double x[DRAWS], pairs[2 * DRAWS];
    kiln_trace *trace = traced(own_families, NULL);
    assert_ok(kiln_trace_values(trace, "x", x, DRAWS));
    assert_ok(kiln_trace_values(trace, "pair", pairs, 2 * DRAWS));
    double mean = 0, covariance = 0;
    for (int i = 0; i < DRAWS; i++) {
        mean += x[i] / DRAWS;
        covariance += pairs[2 * i] * pairs[2 * i + 1] / DRAWS;
    }
    assert_close(mean, 2.5, 4.5 * sqrt(5.0 / 12 / DRAWS), 0);
    assert_close(covariance, 4, 4.5 * sqrt(41.0 / DRAWS), 0);
    kiln_trace_destroy(trace);
}

/* ---- Mistakes ---- */

typedef struct mistake {
    kiln_model model;
    const char *message;
} mistake;

#define HALVES kiln_vector(0.5, 0.5)
#define MATRIX(...) kiln_reshape(kiln_vector(__VA_ARGS__), 2, 2)
#define UNIT MATRIX(1, 0, 0, 1)

static void changed(void (*change)(kiln_family *)) {
    static kiln_family family;
    family = shared;
    change(&family);
    kiln_sample("x", kiln_distribution_of(&family, HALVES));
}
#define CHANGED(name, statement)                                                                   \
    static void name##_change(kiln_family *family) { statement; }                                  \
    MODEL(name) { changed(name##_change); }

CHANGED(no_support, family->support = NULL)
CHANGED(no_size, family->arguments[0].event_rank = 0)
CHANGED(rule_of_matrices, family->arguments[0].rule = KILN_RULE_POSITIVE_DEFINITE)
CHANGED(test_without_words, family->arguments[0].test = is_steep)
static kiln_tensor not_summed(const kiln_tensor *x, kiln_tensor value) {
    return kiln_sub(value, x[0]);
}
CHANGED(unsummed, family->log_prob = not_summed)
MODEL(too_few) { kiln_distribution_of(&power_law, 1); }
MODEL(too_flat) { kiln_distribution_of(&power_law, 1, 0.5); }
MODEL(no_mean) { kiln_distribution_mean(kiln_distribution_of(&power_law, 1, 2)); }
MODEL(no_cdf) { kiln_cdf(kiln_flat(kiln_real()), 0); }
MODEL(cdf_of_vector) { kiln_cdf(kiln_dirichlet(HALVES), HALVES); }
MODEL(scalar_probs) { kiln_categorical(kiln_scalar(1)); }
MODEL(other_size) { kiln_multivariate_normal(kiln_vector(0, 0, 0), UNIT); }
MODEL(other_rows) { kiln_low_rank_multivariate_normal(kiln_vector(0, 0, 0), UNIT, 1); }
MODEL(other_batch) { kiln_multinomial(kiln_vector(1, 2, 3), UNIT); }
MODEL(few_degrees) { kiln_wishart(1, UNIT); }
MODEL(fractional_total) { kiln_multinomial(2.5, HALVES); }
MODEL(other_states) { kiln_discrete_hmm(HALVES, UNIT, kiln_normal(kiln_vector(1, 2, 3), 1), 5); }
MODEL(other_steps) { kiln_discrete_hmm(HALVES, kiln_full(0, 4, 2, 2), kiln_normal(HALVES, 1), 5); }
MODEL(no_rows) { kiln_lkj_cholesky(0, 1); }
MODEL(matrix_of_vector) {
    kiln_sample("x", kiln_dirichlet(HALVES), .constraint = kiln_lower_cholesky(2));
}
MODEL(discrete_constraint) { kiln_sample("x", kiln_normal(0, 1), .constraint = kiln_counts()); }

TEST(a_wrong_definition_or_shape_is_refused) {
    const mistake mistakes[] = {
        {no_support, "a family needs a .name, a .log_prob, and one of .support and .support_of"},
        {no_size, "Shared has event rank 1, but neither its support nor an argument gives"},
        {rule_of_matrices, "Shared's loc needs an .event_rank of"},
        {test_without_words, "Shared's loc has a .test, and so needs .must_be"},
        {unsummed, "Shared's log_prob gave shape (2), which does not broadcast to ()"},
        {too_few, "PowerLaw takes 2 arguments, but was given 1"},
        {too_flat, "PowerLaw's power is 0.5, but must be above 1"},
        {no_mean, "kiln_distribution_mean: PowerLaw has no mean"},
        {no_cdf, "kiln_cdf: flat has no distribution function"},
        {cdf_of_vector, "kiln_cdf needs a distribution of single numbers"},
        {scalar_probs, "Categorical's probs has shape (), but must be a vector"},
        {other_size, "MultivariateNormal's covariance has shape (2, 2), but the event has size 3"},
        {other_rows, "loc has shape (3), but cov_factor has 2 rows"},
        {other_batch, "Multinomial's probs has batch shape (2), which does not broadcast with (3)"},
        {few_degrees, "Wishart's df is 1, but must be greater than the matrix's number of rows"},
        {fractional_total, "Multinomial's total_count is 2.5, but must be a whole number"},
        {other_states, "DiscreteHMM's observation has batch shape (3), but needs"},
        {other_steps, "DiscreteHMM's transition_logits has shape (4, 2, 2), but needs"},
        {no_rows, "needs a size of at least 1, not 0"},
        {matrix_of_vector,
         "its .constraint is on matrices, but the distribution's event is a vector"},
        {discrete_constraint, "Normal is continuous, so its .constraint cannot be discrete"},
    };
    for (int i = 0; i < COUNT(mistakes); i++)
        assert_refused_and_forgotten(mistakes[i].model, mistakes[i].message);
}

TEST(probs_are_divided_by_their_sum) {
    open_graph();
    kiln_tensor table = kiln_variable("table", MATRIX(1, 3, 2, 2)), row = kiln_at(table, 0);
    kiln_tensor second = kiln_vector(0, 1);
    const kiln_tensor log_probs[] = {
        kiln_log_prob(kiln_categorical(row), 1),
        kiln_log_prob(kiln_categorical(kiln_exp(kiln_log(row))), 1),
        kiln_log_prob(kiln_one_hot_categorical(row), second),
        kiln_log_prob(kiln_multinomial(1, row), second),
        kiln_log_prob(kiln_mixture(kiln_categorical(row), kiln_bernoulli(second)), 1)};
    for (int i = 0; i < COUNT(log_probs); i++) {
        double gradient[4];
        assert_close(number_of(log_probs[i]), log(0.75), 1e-14, 0);
        evaluate(kiln_grad(log_probs[i], table), (kiln_point){0}, gradient);
        assert_close(gradient[0], -0.25, 1e-14, 0);
        assert_close(gradient[1], 1.0 / 3 - 0.25, 1e-14, 0);
    }
    close_graph();
}

MODEL(flat_row) { kiln_observe("y", kiln_distribution_of(&power_law, 1, kiln_vector(2, 1)), 3); }
MODEL(short_sum) {
    KILN_PLATE("rows", 2) kiln_observe("y", kiln_categorical(MATRIX(0.5, 0.5, 0, 0)), 0);
}
MODEL(logarithms) { kiln_observe("y", kiln_categorical(kiln_vector(-1, -2)), 0); }
MODEL(negative_share) {
    kiln_observe("y", kiln_one_hot_categorical(kiln_vector(1.5, -0.5)), kiln_vector(1, 0));
}
MODEL(negative_shape) {
    kiln_observe("y", kiln_to_event(kiln_dirichlet(MATRIX(1, 1, -3, 1)), 1), kiln_full(0.5, 2, 2));
}
MODEL(disorder) { kiln_observe("y", kiln_ordered_logistic(0, kiln_vector(0, 2, 1)), 0); }
MODEL(indefinite) { kiln_observe("y", kiln_multivariate_normal(0, MATRIX(1, 2, 2, 3)), HALVES); }
MODEL(lopsided) { kiln_observe("y", kiln_multivariate_normal(0, MATRIX(1, 0, 0.5, 1)), HALVES); }
MODEL(not_a_factor) {
    kiln_observe("y", kiln_multivariate_student_t(3, 0, MATRIX(1, 0.5, 0.5, 1)), HALVES);
}
MODEL(bad_emission) {
    kiln_observe("y", kiln_discrete_hmm(HALVES, UNIT, kiln_normal(0, kiln_vector(1, -1)), 2),
                 HALVES);
}
MODEL(certain) { kiln_observe("y", kiln_relaxed_bernoulli(1, kiln_vector(0.5, 1)), 0.5); }
/* Its argument, broadcast over the rows, would take 160 GB. */
MODEL(wide_table) {
    kiln_tensor last = kiln_eq(kiln_arange(100000), 99999);
    KILN_PLATE("rows", 100000)
        kiln_observe("y", kiln_categorical_logits(kiln_full(0, 200000)), kiln_where(last, -1, 0));
}
MODEL(one_based) { kiln_observe("y", kiln_categorical(HALVES), kiln_vector(1, 2)); }
MODEL(wrong_total) { kiln_observe("y", kiln_multinomial(3, HALVES), kiln_vector(1, 1)); }
MODEL(long_row) { kiln_observe("y", kiln_lkj_cholesky(2, 1), MATRIX(1, 0, 1, 1)); }
MODEL(gap_in_walk) {
    kiln_observe("y", kiln_gaussian_random_walk(1, 2), kiln_vector(1, NAN), .missing = KILN_SKIP);
}

TEST(a_broken_rule_is_named_with_its_index_and_value) {
    const mistake mistakes[] = {
        {flat_row, "site 'y' at [1]: PowerLaw's power is 1, but must be above 1"},
        {short_sum,
         "at [1] (row 1 of plate 'rows'): Categorical's probs[0] is 0, but must be part of a "
         "vector of non-negative numbers that add up to 1; they add up to 0"},
        {logarithms, "Categorical's probs[0] is -1"},
        {negative_share, "site 'y': OneHotCategorical's probs[1] is -0.5"},
        {negative_shape,
         "site 'y' at [1]: Dirichlet's concentration[0] is -3, but must be positive"},
        {disorder, "cutpoints[2] is 1, but must be part of an increasing vector"},
        {indefinite, "covariance[1,1] is 3, but must be part of a finite, symmetric, positive "
                     "definite matrix; the block"},
        {lopsided, "; the element across the diagonal is 0.5"},
        {not_a_factor, "scale_tril[0,1] is 0.5, but must be part of a finite lower triangular"},
        {bad_emission, "site 'y': Normal's scale[0,1] is -1"},
        {certain, "at [1]: RelaxedBernoulli's probs is 1, but must be strictly between 0 and 1"},
        {wide_table, "(row 99999 of plate 'rows'): the observed value is -1"},
        {one_based, "the observed value is 2, but under Categorical it must be a whole number "
                    "between 0 and 1"},
        {wrong_total, "counts that add up to total_count"},
        {long_row, "rows of length 1"},
        {gap_in_walk, "site 'y' at [1]: the observed value is missing, and GaussianRandomWalk "
                      "cannot score the rest"},
    };
    for (int i = 0; i < COUNT(mistakes); i++) {
        kiln_trace *trace = traced(mistakes[i].model, NULL);
        double total = 0;
        assert_int_equal(kiln_trace_total(trace, &total), KILN_FAILED);
        assert_error_contains(mistakes[i].message);
        kiln_trace_destroy(trace);
    }
}

/* ---- What inference needs ---- */

TEST(finite_supports_are_listed) {
    open_graph();
    kiln_tensor thirds = kiln_vector(0.25, 0.25, 0.5);
    const kiln_distribution finite[] = {kiln_bernoulli(0.3), kiln_categorical(thirds),
                                        kiln_one_hot_categorical(thirds)};
    for (int i = 0; i < COUNT(finite); i++) {
        kiln_tensor all = kiln_arange(kiln_dist_value_count(finite[i].density));
        kiln_tensor log_probs = kiln_log_prob(finite[i], kiln_dist_value(finite[i].density, all));
        assert_close(number_of(kiln_logsumexp(log_probs, 0)), 0, 1e-15, 0);
    }
    assert_int_equal(
        kiln_dist_value_count(kiln_flat(kiln_integer_interval(2, kiln_vector(4, 9))).density), 8);
    assert_int_equal(kiln_dist_value_count(kiln_poisson(1).density), 0);
    assert_int_equal(kiln_dist_value_count(kiln_iid(kiln_bernoulli(0.5), 2).density), 0);
    close_graph();
}

static kiln_tensor once_and_twice(kiln_tensor t, void *context) {
    (void)context;
    return kiln_is_data(t) ? t : kiln_stack(t, kiln_mul(2, t), 0);
}

static kiln_distribution bounded_chain(kiln_tensor high) {
    kiln_tensor highs = kiln_mul(high, kiln_vector(1, 3));
    return kiln_discrete_hmm(kiln_mul(high, MATRIX(0, 1, 1, 0)), UNIT, kiln_uniform(0, highs), 3);
}

TEST(a_map_reaches_children_and_bounds) {
    open_graph();
    kiln_tensor high = kiln_variable("high", kiln_scalar(1)), value = kiln_vector(0.5, 5, 1.5);
    kiln_distribution both =
        kiln_distribution_map(bounded_chain(high), (kiln_shape){1, {2}}, once_and_twice, NULL);
    double got[4], twice[2];
    evaluate(kiln_log_prob(both, value), (kiln_point){0}, got);
    evaluate(kiln_log_prob(bounded_chain(kiln_scalar(2)), value), (kiln_point){0}, twice);
    for (int i = 0; i < 2; i++) {
        assert_close(got[i], -INFINITY, 0, 0);
        assert_true(isfinite(twice[i]));
        assert_close(got[2 + i], twice[i], 1e-14, 0);
    }
    close_graph();
}

TEST(a_standard_form_differs_by_the_scale_alone) {
    open_graph();
    const struct {
        kiln_distribution distribution;
        double determinant;
    } all[] = {{kiln_iid(kiln_distribution_of(&power_law, 0.5, 3), 2), 0.25},
               {kiln_multivariate_normal(HALVES, MATRIX(4, 2, 2, 10)), 6},
               {kiln_multivariate_student_t(3, 1, MATRIX(2, 0, 1, 3)), 6},
               {kiln_gaussian_random_walk(3, 2), 9}};
    kiln_tensor value = kiln_vector(1, 2);
    for (int i = 0; i < COUNT(all); i++) {
        const kiln_dist *density = all[i].distribution.density;
        kiln_tensor z = kiln_dist_to_standard(density, value);
        assert_close(number_of(kiln_log_prob(kiln_dist_standard(density), z)),
                     number_of(kiln_log_prob(all[i].distribution, value)) + log(all[i].determinant),
                     1e-14, 0);
        kiln_tensor back = kiln_dist_from_standard(density, z);
        assert_close(number_of(kiln_total(kiln_abs(kiln_sub(back, value)))), 0, 1e-15, 0);
    }
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_formula_gives_the_others),
        cmocka_unit_test(a_users_family_has_draws),
        cmocka_unit_test(a_wrong_definition_or_shape_is_refused),
        cmocka_unit_test(probs_are_divided_by_their_sum),
        cmocka_unit_test(a_broken_rule_is_named_with_its_index_and_value),
        cmocka_unit_test(finite_supports_are_listed),
        cmocka_unit_test(a_map_reaches_children_and_bounds),
        cmocka_unit_test(a_standard_form_differs_by_the_scale_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
