/* Combinators over vectors and batches, inside models, and what they refuse. */
#include "tests/ppl/tracing.h"

#include <kiln/kiln.h>
#include <string.h>

static double normal(double x, double loc) { return LOG_PHI_0 - 0.5 * (x - loc) * (x - loc); }

static kiln_distribution halves(void) { return kiln_categorical(kiln_vector(0.5, 0.5)); }

static kiln_distribution corners(double apart) {
    kiln_tensor centres = kiln_reshape(kiln_vector(0, 0, 0, apart, apart, apart), 2, 3);
    return kiln_mixture(halves(), kiln_to_event(kiln_normal(centres, 1), 1));
}

MODEL(clusters) {
    KILN_PLATE("rows", 2) {
        kiln_tensor y = kiln_reshape(kiln_vector(1, 2, 3, NAN, 2, NAN), 2, 3);
        kiln_observe("y", corners(1), y, .missing = KILN_SKIP);
    }
    KILN_PLATE("draws", 400) kiln_sample("z", corners(100));
}

TEST(a_mixture_of_vectors_chooses_once_for_each) {
    kiln_trace *trace = traced(clusters, NULL);
    double log_probs[2], z[400][3];
    assert_ok(kiln_trace_log_probs(trace, "y", log_probs, 2));
    assert_close(log_probs[0], 3 * LOG_PHI_0 + log(0.5 * exp(-7) + 0.5 * exp(-2.5)), 1e-13, 0);
    assert_close(log_probs[1], log(0.5 * exp(normal(2, 0)) + 0.5 * exp(normal(2, 1))), 1e-13, 0);
    assert_ok(kiln_trace_values(trace, "z", *z, 1200));
    int far = 0;
    for (int i = 0; i < 400; i++) {
        far += z[i][0] > 50;
        assert_true(z[i][0] != z[i][1] && fabs(z[i][0] - z[i][2]) < 10);
    }
    assert_close(far, 200, 4 * 10, 0);
    kiln_trace_destroy(trace);

    open_graph();
    assert_close(number_of(kiln_at(kiln_distribution_variance(corners(4)), 2)), 5, 1e-14, 0);
    kiln_distribution dirichlets = kiln_mixture(halves(), kiln_dirichlet(kiln_vector(1, 1)),
                                                kiln_dirichlet(kiln_vector(2, 1)));
    assert_close(number_of(kiln_log_prob(dirichlets, kiln_vector(0.25, 0.75))), log(0.75), 1e-14,
                 0);
    kiln_distribution pair =
        kiln_multivariate_normal(kiln_reshape(kiln_vector(0, 0, 1, 1), 2, 2),
                                 kiln_reshape(kiln_vector(1, 0.5, 0.5, 1), 2, 2));
    assert_close(number_of(kiln_dist_log_prob(kiln_mixture(halves(), pair).density,
                                              kiln_vector(NAN, 2), (kiln_constraint){0}, true)),
                 log_probs[1], 1e-13, 0);
    close_graph();
}

TEST(each_row_has_its_own_weights_and_bounds) {
    open_graph();
    double got[2];
    kiln_tensor weights = kiln_reshape(kiln_vector(1, 0, 0, 1), 2, 2);
    kiln_distribution d =
        kiln_mixture(kiln_categorical(weights), kiln_normal(kiln_vector(0, 5), 1));
    evaluate(kiln_log_prob(d, 1), (kiln_point){0}, got);
    assert_close(got[0], normal(1, 0), 1e-14, 0);
    assert_close(got[1], normal(1, 5), 1e-14, 0);

    /* Survival times, of which only the second is censored. */
    kiln_tensor rate = kiln_variable("rate", kiln_scalar(2));
    d = kiln_censored(kiln_exponential(rate), -INFINITY, kiln_vector(INFINITY, 3));
    kiln_tensor total = kiln_total(kiln_log_prob(d, 3));
    assert_close(number_of(total), M_LN2 - 12, 1e-14, 0);
    assert_close(number_of(kiln_grad(total, rate)), 0.5 - 6, 1e-14, 0);
    d = kiln_truncated(kiln_exponential(rate), kiln_vector(-INFINITY, 1),
                       kiln_vector(INFINITY, INFINITY));
    total = kiln_total(kiln_log_prob(d, 3));
    assert_close(number_of(total), 2 * M_LN2 - 10, 1e-14, 0);
    assert_close(number_of(kiln_grad(total, rate)), 1 - 5, 1e-14, 0);
    close_graph();
}

/* (a, b) goes to (a, b exp(k a)). */
static kiln_tensor stretch(kiln_tensor k, kiln_tensor t) {
    kiln_tensor a = kiln_take(t, 0, -1);
    return kiln_stack(a, kiln_mul(kiln_take(t, 1, -1), kiln_exp(kiln_mul(k, a))), -1);
}
static kiln_tensor funnel_forward(const kiln_tensor *k, kiln_tensor x) { return stretch(*k, x); }
static kiln_tensor funnel_inverse(const kiln_tensor *k, kiln_tensor y) {
    return stretch(kiln_neg(*k), y);
}
static kiln_tensor funnel_log_det(const kiln_tensor *k, kiln_tensor x) {
    return kiln_mul(*k, kiln_take(x, 0, -1));
}
static const kiln_bijection funnel = {.name = "Funnel",
                                      .arguments = {{.name = "slope"}},
                                      .event_rank = 1,
                                      .forward = funnel_forward,
                                      .inverse = funnel_inverse,
                                      .log_det = funnel_log_det};

static kiln_distribution normals(int64_t count) { return kiln_iid(kiln_normal(0, 1), count); }

TEST(transforms_of_vectors_count_their_jacobian_once) {
    open_graph();
    kiln_distribution d = kiln_transformed(normals(2), kiln_transform_of(&funnel, 2));
    assert_close(number_of(kiln_log_prob(d, kiln_vector(1, 3))),
                 normal(1, 0) + normal(3 * exp(-2), 0) - 2, 1e-14, 0);
    d = kiln_transformed(normals(2), kiln_affine_transform(kiln_vector(1, 2), 3),
                         kiln_exp_transform());
    kiln_tensor y = kiln_vector(0.5, 4);
    assert_close(number_of(kiln_log_prob(d, y)),
                 number_of(kiln_total(kiln_log_prob(kiln_log_normal(kiln_vector(1, 2), 3), y))),
                 1e-14, 0);
    assert_close(number_of(kiln_log_prob(d, kiln_vector(1, -1))), -INFINITY, 0, 0);

    /* On a simplex of two, the density of the first element adds up to 1. */
    d = kiln_transformed(normals(1), kiln_biject_to(kiln_simplex(2)));
    kiln_tensor first = kiln_div(kiln_add(kiln_arange(2000), 0.5), 2000);
    kiln_tensor density = kiln_exp(kiln_log_prob(d, kiln_stack(first, kiln_sub(1, first), -1)));
    assert_close(number_of(kiln_mean(density, 0)), 1, 1e-5, 0);
    kiln_noise_address at = {.shape = {2, {5, 2}}, .plates = {KILN_NO_PLATE, KILN_NO_PLATE}};
    assert_close(number_of(kiln_total(kiln_draw(&at, 0, d))), 5, 1e-14, 0);
    close_graph();
}

#define assert_refused(distribution, message)                                                      \
    (open_graph(), (void)(distribution), assert_error_contains(message), close_graph())

TEST(what_has_no_meaning_is_refused) {
#define NORMAL kiln_normal(0, 1)
    assert_refused(kiln_mixture(NORMAL, NORMAL, NORMAL), "by a Categorical, not by Normal");
    assert_refused(kiln_mixture(halves(), NORMAL), "they must lie along the last batch axis");
    assert_refused(kiln_mixture(halves(), NORMAL, NORMAL, NORMAL), "2 weights, but 3 components");
    assert_refused(kiln_mixture(halves(), NORMAL, normals(2)), "have shapes () and (2)");
    assert_refused(kiln_mixture(halves(), NORMAL, kiln_poisson(1)),
                   "cannot mix Normal and Poisson");
    assert_refused(kiln_mixture(halves(), NORMAL, kiln_hurdle(NORMAL, 0.5)), "cannot mix");
    assert_refused(kiln_truncated(normals(2), 0, 1), "apply kiln_iid or kiln_to_event afterwards");
    assert_refused(kiln_truncated(kiln_flat(kiln_real()), 0, 1), "needs a distribution function");
    assert_refused(kiln_truncated(NORMAL, 2, 1), "Truncated's high is 1, but must be greater");
    assert_refused(kiln_truncated(kiln_exponential(1), -2, 0), "leave nothing of the support");
    assert_refused(kiln_truncated(kiln_censored(NORMAL, 0, 2), 0, 1), "point masses");
    assert_refused(kiln_censored((kiln_distribution){0}, 0, 1), "kiln_censored: a distribution is");
    assert_refused(kiln_distribution_mean(kiln_truncated(kiln_cauchy(0, 1), 0, INFINITY)),
                   "Cauchy has no mean");
    assert_refused(kiln_zero_inflated(NORMAL, 2), "gate is 2, but must be between 0 and 1");
    assert_refused(kiln_transformed(kiln_poisson(1), kiln_exp_transform()), "unlike Poisson");
    assert_refused(kiln_transformed(NORMAL, (kiln_transform){0}), "a transform is unset");
    assert_refused(kiln_transformed(NORMAL, kiln_biject_to(kiln_simplex(2))), "takes vectors");
    assert_refused(kiln_transformed(normals(3), kiln_biject_to(kiln_simplex(3))),
                   "takes an event of shape (2), but that of this Normal is (3)");
    assert_refused(kiln_transformed(kiln_exponential(1), kiln_biject_to(kiln_positive())),
                   "takes unbounded numbers");
    assert_refused(kiln_transformed(normals(2), kiln_affine_transform(kiln_vector(1, 2, 3), 1)),
                   "Affine's loc has shape (3), which does not fit an event of shape (2)");
    assert_refused(kiln_transform_of(&funnel), "Funnel takes 1 arguments, but was given 0");
    assert_refused(kiln_biject_to(kiln_counts()), "whose set is continuous");
}

MODEL(bad_base) {
    kiln_tensor scale = kiln_param("scale", -1.0);
    kiln_observe("y", kiln_hurdle(kiln_log_normal(0, scale), 0.5), kiln_vector(0, 1));
}

MODEL(beyond_the_bound) { kiln_observe("y", kiln_censored(kiln_normal(0, 1), 0, 2), 3); }

MODEL(fitted_atoms) {
    KILN_SUBSTITUTE("z", 1) kiln_sample("z", kiln_zero_inflated(kiln_normal(0, 1), 0.5));
}

TEST(a_bad_value_is_traced_to_its_cause) {
    const kiln_model models[] = {bad_base, beyond_the_bound};
    const char *const messages[] = {"LogNormal's scale is -1", "between 0 and 2"};
    for (int i = 0; i < 2; i++) {
        kiln_trace *trace = traced(models[i], NULL);
        double total = 0;
        assert_int_equal(kiln_trace_total(trace, &total), KILN_FAILED);
        assert_error_contains(messages[i]);
        kiln_trace_destroy(trace);
    }
    kiln_trace *trace = traced(fitted_atoms, NULL);
    assert_non_null(strstr(kiln_trace_warning(trace, 0), "site 'z' is a latent with point masses"));
    kiln_trace_destroy(trace);
}

MODEL(counts_in_time) {
    kiln_tensor rate = kiln_full(0.5, 7);
    KILN_SCAN("time", 4, &rate)
        KILN_PLATE("rows", 7, .shard = KILN_ALWAYS) {
            kiln_distribution quiet = kiln_hurdle(kiln_poisson(rate), 0.3);
            kiln_distribution busy = kiln_truncated(kiln_poisson(9), rate, INFINITY);
            rate = kiln_add(0.5, kiln_sample("n", kiln_mixture(halves(), quiet, busy)));
        }
}

TEST(searched_draws_in_a_scan_are_the_same_on_any_workers) {
    kiln_draws *draws[2];
    for (int i = 0; i < 2; i++) {
        draws[i] = kiln_predict(.model = counts_in_time, .device = "reference", .draws = 2,
                                .workers = i ? 3 : 1);
        require_no_error();
    }
    const double *one = kiln_draws_find(draws[0], "n")->draws;
    const double *three = kiln_draws_find(draws[1], "n")->draws;
    double sum = 0;
    for (int i = 0; i < 2 * 4 * 7; i++) {
        assert_close(three[i], one[i], 0, 0);
        sum += one[i];
    }
    assert_true(sum > 56);
    for (int i = 0; i < 2; i++) kiln_draws_destroy(draws[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mixture_of_vectors_chooses_once_for_each),
        cmocka_unit_test(each_row_has_its_own_weights_and_bounds),
        cmocka_unit_test(transforms_of_vectors_count_their_jacobian_once),
        cmocka_unit_test(searched_draws_in_a_scan_are_the_same_on_any_workers),
        cmocka_unit_test(what_has_no_meaning_is_refused),
        cmocka_unit_test(a_bad_value_is_traced_to_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
