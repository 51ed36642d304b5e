/* The calls of hmc: options, interruptions, large sites, nested R-hat and refining a fit. */
#include "inference/results/convergence.h"
#include "tests/inference/lockstep.h"

#include <gsl/gsl_sf_psi.h>

enum { WIDE = 257 };

static void normals(void *context) {
    (void)context;
    kiln_sample("m", kiln_normal(1, 2));
    KILN_PLATE("wide", WIDE) {
        kiln_sample("u", kiln_normal(kiln_div(kiln_arange(WIDE), 50), 0.5));
    }
}

static kiln_svi *fit_of_normals(const char *device) {
    kiln_svi *fit = unfitted_guide(normals, device);
    assert_ok(kiln_svi_run(fit, 400));
    return fit;
}

static void bad_options_are_refused(void **state) {
    (void)state;
    assert_null(kiln_hmc_create(.chains = 4));
    assert_error_contains("there is no model");
    kiln_svi *fit = unfitted_guide(normals, "reference");
    assert_null(kiln_hmc_create(.fit = fit, .chains = 1));
    assert_error_contains("the number of chains is 1, but must be from 2");
    assert_null(kiln_hmc_create(.fit = fit, .draws = -5));
    assert_error_contains("the number of draws is -5");
    assert_null(kiln_hmc_create(.fit = fit, .target_accept = 1));
    assert_error_contains("the target acceptance is 1");
    assert_null(kiln_svi_refine(fit, .when = "often"));
    assert_error_contains("must be auto, never or always, not 'often'");
    kiln_hmc *sampler = MUST(kiln_hmc_create(.fit = fit));
    assert_null(kiln_hmc_draws(sampler));
    assert_error_contains("there are no draws yet");
    kiln_hmc_destroy(sampler);
    kiln_svi_destroy(fit);

    fit = MUST(kiln_svi_create(.model = normals, .device = "reference", .auto_guide = "map",
                               .plain_start = true));
    assert_null(kiln_hmc_create(.fit = fit));
    assert_error_contains("this fit's is a point");
    kiln_svi_destroy(fit);
}

static void an_interruption_keeps_the_draws_and_changes_none(void **state) {
    kiln_svi *fit = fit_of_normals(kiln_test_device_of(state)->name);
    kiln_hmc_options options = KILN_OPTIONS_(kiln_hmc_options, .fit = fit, .chains = 4,
                                             .warmup = 30, .draws = 20, .thin = 2);
    kiln_draws *whole = finish_hmc(kiln_hmc_create_with(&options));
    char *folder = kiln_temp_dir_create();
    options.progress = always_cancel;
    options.stream = folder;
    kiln_hmc *sampler = MUST(kiln_hmc_create_with(&options));
    while (kiln_hmc_facts_of(sampler)->progress->draws < 4 * 7)
        assert_int_equal(kiln_hmc_run(sampler), KILN_CANCELLED);
    assert_error_contains("interrupted after 28 draws, which are in");
    kiln_draws *early = MUST(kiln_hmc_draws(sampler));
    assert_int_equal(kiln_draws_count(early), 28);
    assert_memory_equal(draws_of(early, "m") + 7, draws_of(whole, "m") + 20, 7 * sizeof(double));
    kiln_draws *read = MUST(kiln_predict(.model = normals, .fit = folder, .device = "reference"));
    assert_memory_equal(draws_of(read, "m"), draws_of(early, "m"), 28 * sizeof(double));
    sampler->options.progress = NULL;
    assert_same_chains(finish_hmc(sampler), whole, 0);
    kiln_draws_destroy(read);
    kiln_draws_destroy(early);
    kiln_draws_destroy(whole);
    kiln_temp_dir_destroy(folder);
    kiln_svi_destroy(fit);
}

static void a_large_site_has_the_moments_of_all_its_draws(void **state) {
    kiln_svi *fit = fit_of_normals(kiln_test_device_of(state)->name);
    kiln_hmc_options options = KILN_OPTIONS_(kiln_hmc_options, .fit = fit, .chains = 4,
                                             .warmup = 30, .draws = 21, .thin = 2);
    kiln_draws *whole = finish_hmc(kiln_hmc_create_with(&options));
    kiln_hmc *sampler = MUST(kiln_hmc_create_with(&options));
    sampler->room = 4 * 10 * WIDE;
    kiln_draws *thinned = finish_hmc(sampler);
    const kiln_drawn_site *few = kiln_draws_find(thinned, "u"), *all = kiln_draws_find(whole, "u");
    assert_int_equal(few->draw_count, 4 * 7);
    assert_true(warns(thinned, "only one in 3 of its draws is kept"));
    for (int i = 0; i < WIDE; i++) {
        assert_close(summary_of(thinned, "u", i).mean, summary_of(whole, "u", i).mean, 1e-7, 0);
        assert_close(summary_of(thinned, "u", i).sd, summary_of(whole, "u", i).sd, 1e-7, 0);
        assert_close(kiln_drawn_diagnostics(few, i)->r_hat_nested,
                     kiln_drawn_diagnostics(all, i)->r_hat_nested, 1e-7, 0);
    }
    kiln_draws_destroy(thinned);
    kiln_draws_destroy(whole);
    kiln_svi_destroy(fit);
}

/* The superchains' means are 2 and 6, with variance 8. Within them, the chains' means have
 * variances 1 and 4, and the chains' own average 2 and 3. */
static void nested_r_hat_follows_its_definition(void **state) {
    (void)state;
    const double means[] = {1, 2, 3, 4, 8, 6}, variances[] = {1, 2, 3, 3, 3, 3};
    kiln_nesting nesting = {.size = 3};
    for (int c = 0; c < 6; c++) kiln_nesting_add(&nesting, means[c], variances[c]);
    assert_close(kiln_nested_r_hat(&nesting), sqrt(1 + 8.0 / 5), 1e-14, 0);
}

/* ---- Refining ---- */

/* The context is the gamma's shape. A small one is far from normal on any scale. */
static void skewed(void *shape) {
    kiln_tensor rate = kiln_sample("rate", kiln_iid(kiln_gamma(*(double *)shape, 1), 10));
    kiln_deterministic("log_rate", kiln_log(rate));
}

static int chains_of(kiln_svi *fit, const char *when) {
    kiln_draws *draws = MUST(kiln_svi_refine(fit, .when = when, .draws = 100));
    int chains = kiln_draws_chain_count(draws);
    kiln_draws_destroy(draws);
    return chains;
}

static void only_a_default_guide_that_fails_is_refined(void **state) {
    (void)state;
    double shape = 0.3, large = 300;
    kiln_svi *fit = MUST(kiln_svi_create(.model = skewed, .context = &shape, .device = "cpu"));
    kiln_draws *draws = MUST(kiln_svi_refine(fit));
    assert_moments(draws, "log_rate", 0, gsl_sf_psi(shape), sqrt(gsl_sf_psi_1(shape)));
    assert_false(warns(draws, "guide"));
    kiln_draws_destroy(draws);
    draws = MUST(kiln_svi_refine(fit, .when = "never"));
    assert_true(kiln_draws_chain_count(draws) == 0 && warns(draws, "guide"));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);

    fit = MUST(kiln_svi_create(.model = skewed, .context = &shape, .device = "cpu",
                               .auto_guide = "full-rank"));
    assert_int_equal(chains_of(fit, "auto"), 0);
    kiln_svi_destroy(fit);
    fit = MUST(kiln_svi_create(.model = skewed, .context = &large, .device = "cpu"));
    assert_int_equal(chains_of(fit, "auto"), 0);
    assert_int_equal(chains_of(fit, "always"), 8);
    kiln_svi_destroy(fit);
}

static void costly(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1));
    KILN_PLATE("rows", 50000000, .batch = 16) {
        kiln_observe("y", kiln_normal(kiln_sin(kiln_mul(m, kiln_plate_index("rows"))), 1), 0.0);
    }
}

static void a_refinement_beyond_the_budget_says_what_would_do(void **state) {
    (void)state;
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = costly, .device = "reference", .plain_start = true));
    assert_ok(kiln_svi_run(fit, 2));
    kiln_draws *draws = MUST(kiln_svi_refine(fit, .when = "always", .draws = 10));
    assert_int_equal(kiln_draws_chain_count(draws), 0);
    assert_true(warns(draws, "these draws are the guide's") && warns(draws, "the command hmc"));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

static void breakable(void *context) {
    kiln_tensor x = kiln_sample("x", kiln_normal(0, 1));
    if (*(bool *)context) kiln_factor("broken", kiln_log(kiln_sub(-1, kiln_square(x))));
}

static void only_learned(void *context) {
    (void)context;
    kiln_observe("y", kiln_normal(kiln_param("m", kiln_scalar(0)), 1), 100.0);
}

static void chains_that_fail_leave_the_guide_its_draws(void **state) {
    (void)state;
    bool broken = false;
    kiln_svi *fit = MUST(kiln_svi_create(.model = breakable, .context = &broken,
                                         .device = "reference", .max_steps = 5));
    assert_int_equal(kiln_svi_converge(fit), KILN_NOT_CONVERGED);
    kiln_error_clear();
    kiln_values *check = MUST(kiln_svi_check(fit, 0));
    broken = true;
    kiln_draws *draws = MUST(kiln_svi_refine(fit, .draws = 10, .check = check));
    assert_true(kiln_draws_chain_count(draws) == 0 && warns(draws, "no chain can start"));
    kiln_draws_destroy(draws);
    assert_null(kiln_svi_refine(fit, .when = "always", .check = check));
    assert_error_contains("no chain can start");
    kiln_values_destroy(check);
    kiln_svi_destroy(fit);

    fit = MUST(kiln_svi_create(.model = only_learned, .device = "reference", .max_steps = 5));
    draws = MUST(kiln_svi_refine(fit, .draws = 10));
    assert_false(warns(draws, "chains"));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_options_are_refused),
        KILN_TEST_ON_COMPILED_DEVICES(an_interruption_keeps_the_draws_and_changes_none),
        KILN_TEST_ON_COMPILED_DEVICES(a_large_site_has_the_moments_of_all_its_draws),
        cmocka_unit_test(nested_r_hat_follows_its_definition),
        cmocka_unit_test(only_a_default_guide_that_fails_is_refined),
        cmocka_unit_test(a_refinement_beyond_the_budget_says_what_would_do),
        cmocka_unit_test(chains_that_fail_leave_the_guide_its_draws)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
