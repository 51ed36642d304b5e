/* Each formula for a divergence against the mean of log q - log p over draws from q. */
#include "distributions/divergences.h"
#include "tests/ppl/tracing.h"

#include <gsl/gsl_statistics_double.h>
#include <kiln/kiln.h>

enum { DRAWS = 20000 };

static void assert_divergence(kiln_distribution q, kiln_distribution p) {
    static double ratios[DRAWS];
    require_no_error();
    kiln_noise_address at = {.shape = q.density->shape};
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) at.plates[axis] = KILN_NO_PLATE;
    kiln_tensor draw = kiln_dist_draw(q.density, &at);
    kiln_tensor ratio = kiln_sub(kiln_log_prob(q, draw), kiln_log_prob(p, draw));
    evaluate(kiln_particles(ratio, DRAWS), (kiln_point){0}, ratios);
    double error = gsl_stats_sd(ratios, 1, DRAWS) / sqrt(DRAWS);
    double exact = number_of(kiln_divergence(q.density, p.density));
    assert_true(exact > 20 * error);
    assert_close(exact, gsl_stats_mean(ratios, 1, DRAWS), 4 * error, 0);
}

TEST(formulas_match_sampling) {
    open_graph();
    assert_divergence(kiln_normal(0.5, 2), kiln_normal(-1, 1.3));
    assert_divergence(kiln_iid(kiln_normal(0.5, 2), 3),
                      kiln_to_event(kiln_normal(kiln_vector(0, 1, 3), 4), 1));
    assert_divergence(kiln_log_normal(0.5, 0.4), kiln_log_normal(-1, 1.3));
    assert_divergence(kiln_log_normal(0.5, 0.4), kiln_gamma(3, 0.7));
    assert_divergence(kiln_log_normal(0.5, 0.4), kiln_exponential(2));
    assert_divergence(kiln_half_normal(0.6), kiln_half_normal(2));
    assert_divergence(kiln_gamma(2.5, 3), kiln_gamma(4, 1.5));
    assert_divergence(kiln_gamma(2.5, 3), kiln_exponential(0.4));
    assert_divergence(kiln_exponential(0.4), kiln_gamma(2.5, 3));
    assert_divergence(kiln_exponential(0.4), kiln_exponential(2));
    assert_divergence(kiln_beta(2, 5), kiln_beta(3, 0.8));
    assert_divergence(kiln_dirichlet(kiln_vector(2, 5, 1)), kiln_dirichlet(kiln_vector(3, 0.8, 4)));
    kiln_tensor lower = kiln_reshape(kiln_vector(1.5, 0, -0.7, 0.4), 2, 2),
                loc = kiln_vector(1, -1);
    kiln_distribution by_factor = kiln_multivariate_normal_cholesky(loc, lower);
    kiln_distribution by_covariance =
        kiln_multivariate_normal(0, kiln_reshape(kiln_vector(2, 0.5, 0.5, 1), 2, 2));
    assert_divergence(by_factor, by_covariance);
    assert_divergence(by_covariance, by_factor);
    assert_divergence(by_factor, kiln_iid(kiln_normal(0.3, kiln_vector(2, 0.5)), 2));
    assert_divergence(kiln_one_hot_categorical(kiln_vector(0.3, 0.1, 0.6)),
                      kiln_one_hot_categorical_logits(kiln_vector(1, 2, -1)));
    assert_divergence(kiln_laplace(0.5, 2), kiln_laplace(-1, 0.7));
    assert_divergence(kiln_binomial(6, 0.2), kiln_discrete_uniform(0, 9));
    assert_divergence(kiln_poisson(3), kiln_poisson(6.5));
    assert_divergence(kiln_bernoulli(0.2), kiln_bernoulli_logits(1));
    assert_divergence(kiln_iid(kiln_bernoulli(0.2), 4), kiln_iid(kiln_poisson(2), 4));
    assert_divergence(kiln_categorical(kiln_vector(0.3, 0, 0.7)),
                      kiln_categorical_logits(kiln_vector(1, 2, -1)));
    close_graph();
}

TEST(other_pairs_have_none) {
    open_graph();
    assert_false(
        kiln_given(kiln_divergence(kiln_normal(0, 1).density, kiln_student_t(3, 0, 1).density)));
    assert_false(
        kiln_given(kiln_divergence(kiln_log_normal(0, 1).density, kiln_normal(0, 1).density)));
    require_no_error();
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(formulas_match_sampling),
                                       cmocka_unit_test(other_pairs_have_none)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
