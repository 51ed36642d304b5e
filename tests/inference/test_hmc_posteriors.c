/* Chains in lockstep find known posteriors, whatever their guide. */
#include "tests/inference/lockstep.h"

#include <gsl/gsl_sf_psi.h>

/* A skewed scale, a heavy tail, a close pair and a discrete latent. */
static void assorted(void *context) {
    (void)context;
    kiln_deterministic("log_rate", kiln_log(kiln_sample("rate", kiln_gamma(0.7, 2))));
    kiln_sample("heavy", kiln_student_t(10, 3, 1));
    kiln_sample("second", kiln_normal(kiln_sample("first", kiln_normal(0, 2)), 0.5));
    kiln_tensor z = kiln_sample("z", kiln_bernoulli(0.5));
    kiln_observe("y", kiln_normal(kiln_add(z, kiln_sample("shift", kiln_normal(0, 1))), 1), 2.0);
}

static void a_guide_that_is_far_too_narrow_gives_exact_draws(void **state) {
    kiln_svi *fit = unfitted_guide(assorted, kiln_test_device_of(state)->name);
    kiln_draws *draws = finish_hmc(kiln_hmc_create(.fit = fit));
    assert_moments(draws, "log_rate", 0, gsl_sf_psi(0.7) - log(2), sqrt(gsl_sf_psi_1(0.7)));
    assert_moments(draws, "heavy", 0, 3, sqrt(1.25));
    assert_moments(draws, "second", 0, 0, sqrt(4.25));
    double p = 1 / (1 + exp(-0.75));
    assert_moments(draws, "z", 0, p, sqrt(p * (1 - p)));
    assert_moments(draws, "shift", 0, 1 - p / 2, sqrt(0.5 + p * (1 - p) / 4));
    assert_false(warns(draws, "R-hat") || warns(draws, "ESS"));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

/* Each is within a hundredth of the one before, far from the origin. */
static void close_chain(void *context) {
    (void)context;
    kiln_tensor a = kiln_sample("a", kiln_normal(5, 2));
    kiln_sample("c", kiln_normal(kiln_sample("b", kiln_normal(a, 0.01)), 0.01));
}

/* With a diagonal metric a transition takes hundreds of leapfrogs. */
static void a_poor_full_rank_guide_is_fitted_to_the_chains(void **state) {
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = close_chain, .auto_guide = "full-rank", .plain_start = true,
                             .device = kiln_test_device_of(state)->name));
    kiln_hmc *sampler = MUST(kiln_hmc_create(.fit = fit, .draws = 500));
    assert_ok(kiln_hmc_run(sampler));
    assert_true(kiln_mean_leapfrogs(&sampler->tuning) < 8);
    kiln_draws *draws = finish_hmc(sampler);
    assert_moments(draws, "c", 0, 5, 2);
    assert_null(kiln_draws_warning(draws, 0));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

static void funnel(void *context) {
    (void)context;
    kiln_tensor v = kiln_sample("v", kiln_normal(0, 1));
    kiln_sample("x", kiln_iid(kiln_normal(0, kiln_exp(v)), 3));
}

/* The low-rank guide has more noise than the model has latents. */
static void a_funnel_raises_the_target_and_is_crossed(void **state) {
    kiln_svi *fit = MUST(kiln_svi_create(.model = funnel, .auto_guide = "low-rank", .rank = 1,
                                         .device = kiln_test_device_of(state)->name));
    assert_ok(kiln_svi_run(fit, 1000));
    kiln_draws *draws = finish_hmc(kiln_hmc_create(.fit = fit));
    assert_true(draws->chains->settings.target_accept > 0.9);
    assert_moments(draws, "v", 0, 0, 1);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

static void walled(void *context) {
    (void)context;
    kiln_tensor x = kiln_sample("x", kiln_normal(0, 1), .init = kiln_scalar(1));
    kiln_factor("wall", kiln_where(kiln_lt(x, 0), -INFINITY, 0.0));
}

/* No normal guide has a finite loss here, so its fit fails. */
static void a_wall_does_not_shrink_the_step(void **state) {
    kiln_draws *draws =
        finish_hmc(kiln_hmc_create(.model = walled, .device = kiln_test_device_of(state)->name));
    assert_moments(draws, "x", 0, sqrt(2 / M_PI), sqrt(1 - 2 / M_PI));
    assert_true(kiln_draws_chain(draws, 0)->step_size > 0.05);
    kiln_draws_destroy(draws);
}

/* The spike has no mass to speak of, but its density is far above the rest's. */
static void spiked(void *context) {
    (void)context;
    kiln_tensor x = kiln_sample("x", kiln_flat(kiln_real()));
    kiln_factor("both", kiln_logaddexp(kiln_log_prob(kiln_normal(0, 1), x),
                                       kiln_add(-20, kiln_log_prob(kiln_normal(0, 1e-30), x))));
}

static bool until_chains_start(const kiln_hmc_progress *progress, void *context) {
    (void)context;
    return progress->total == 0;
}

static void a_stuck_chain_is_moved_to_another(void **state) {
    kiln_svi *fit = unfitted_guide(spiked, kiln_test_device_of(state)->name);
    kiln_hmc *sampler = MUST(
        kiln_hmc_create(.fit = fit, .chains = 8, .draws = 500, .progress = until_chains_start));
    assert_int_equal(kiln_hmc_run(sampler), KILN_CANCELLED);
    kiln_error_clear();
    kiln_ensemble *chains = &sampler->ensemble;
    int position = kiln_computation_find_input(&chains->job.first, KILN_HMC_POSITION, "0");
    assert_ok(kiln_job_write_variable(&chains->job, position, (double[]){0, 1, 2, 3, 4, 5, 6, 7}));
    assert_ok(kiln_ensemble_regroup(chains, (bool[8]){0}));
    assert_true(chains->moves[0].log_density > chains->moves[1].log_density + 40);
    sampler->options.progress = NULL;
    kiln_draws *draws = finish_hmc(sampler);
    assert_moments(draws, "x", 0, 0, 1);
    assert_null(kiln_draws_warning(draws, 0));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

static void far_from_zero(void *context) {
    (void)context;
    kiln_sample("x", kiln_iid(kiln_normal(1e6, 0.1), 10), .init = kiln_scalar(1e6));
}

static void float32_gives_way_if_its_rounding_shows(void **state) {
    const kiln_model models[] = {funnel, far_from_zero};
    for (int i = 0; i < 2; i++) {
        kiln_svi *fit =
            MUST(kiln_svi_create(.model = models[i], .auto_guide = "normal", .precision = 64,
                                 .plain_start = true, .device = kiln_test_device_of(state)->name));
        assert_ok(kiln_svi_run(fit, 300));
        kiln_ensemble chains;
        assert_ok(
            kiln_ensemble_start(&chains, fit, (kiln_leapfrog_spec){{.count = 64}, .room = 1}, 0));
        assert_int_equal(chains.job.options.precision, i ? 64 : 32);
        kiln_ensemble_finish(&chains);
        kiln_svi_destroy(fit);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(a_guide_that_is_far_too_narrow_gives_exact_draws),
        KILN_TEST_ON_COMPILED_DEVICES(a_poor_full_rank_guide_is_fitted_to_the_chains),
        KILN_TEST_ON_COMPILED_DEVICES(a_funnel_raises_the_target_and_is_crossed),
        KILN_TEST_ON_COMPILED_DEVICES(a_wall_does_not_shrink_the_step),
        KILN_TEST_ON_COMPILED_DEVICES(a_stuck_chain_is_moved_to_another),
        KILN_TEST_ON_COMPILED_DEVICES(float32_gives_way_if_its_rounding_shows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
