/* Runs whose kept draws would pass the usual diagnostics, and that must fail all the same. */
#include "tests/inference/sampling.h"

#include "inference/nuts/sampler.h"
#include "inference/results/split_moments.h"

static kiln_draws *ended(kiln_nuts *sampler, kiln_status status) {
    assert_int_equal(kiln_nuts_run(MUST(sampler)), status);
    kiln_draws *draws = MUST(kiln_nuts_draws(sampler));
    kiln_nuts_destroy(sampler);
    return draws;
}

static const kiln_diagnostics *diagnostics_of(const kiln_draws *draws, const char *name,
                                              int64_t at) {
    return MUST(kiln_drawn_diagnostics(kiln_draws_find(draws, name), at));
}

/* ---- Chains that never move ---- */

static void walled_in(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1), .init = 0.5);
    kiln_factor("wall", kiln_where(kiln_eq(m, 0.5), 0, -INFINITY));
}

/* Neighbouring float64s lie 16 deviations apart there. */
static void below_resolution(void *context) {
    (void)context;
    kiln_sample("m", kiln_normal(1e17, 1), .init = 1e17);
    kiln_sample("other", kiln_normal(0, 1));
}

static void a_latent_that_never_moves_fails_the_run(void **state) {
    (void)state;
    const kiln_model models[] = {walled_in, below_resolution};
    for (int i = 0; i < 2; i++) {
        kiln_draws *draws = ended(kiln_nuts_create(.model = models[i], .device = "cpu", .chains = 2,
                                                   .warmup = 400, .draws = 500, .max_depth = 2),
                                  KILN_NOT_CONVERGED);
        assert_true(warns(draws, "never moved in site 'm'"));
        assert_close(diagnostics_of(draws, "m", 0)->ess_bulk, 2, 0, 0);
        kiln_draws_destroy(draws);
    }
}

static void with_constants(void *context) {
    (void)context;
    kiln_sample("L", kiln_lkj_cholesky(2, 3));
    kiln_sample("sure", kiln_bernoulli_logits(50));
    kiln_deterministic("one", 1);
}

static void true_constants_do_not(void **state) {
    (void)state;
    kiln_draws *draws = ended(kiln_nuts_create(.model = with_constants, .device = "reference",
                                               .chains = 2, .warmup = 100, .draws = 400),
                              KILN_OK);
    assert_close(diagnostics_of(draws, "L", 1)->ess_bulk, 800, 0, 0);
    kiln_draws_destroy(draws);
}

/* ---- Thinned sites ---- */

enum { ELEMENTS = 200 };

/* The first ten elements have two modes, if there is a context. */
static void many_elements(void *bimodal) {
    KILN_PLATE("cells", ELEMENTS) {
        kiln_tensor z = kiln_sample("z", kiln_normal(0, 1));
        kiln_tensor wells = kiln_mul(-20, kiln_square(kiln_sub(kiln_square(z), 1)));
        kiln_factor("wells",
                    kiln_where(kiln_lt(kiln_arange(ELEMENTS), bimodal ? 10 : 0), wells, 0.0));
    }
}

static kiln_draws *thinned(void *bimodal, int kept, int workers, kiln_status status) {
    kiln_nuts *sampler = kiln_nuts_create_within(
        &KILN_OPTIONS_(kiln_nuts_options, .model = many_elements, .context = bimodal,
                       .device = "cpu", .workers = workers, .chains = 4, .warmup = 100,
                       .draws = 400, .metric = "diagonal"),
        (int64_t)4 * kept * ELEMENTS);
    kiln_draws *draws = ended(sampler, status);
    assert_int_equal(kiln_draws_find(draws, "z")->draw_count, 4 * kept);
    return draws;
}

static void disagreement_on_a_thinned_site_fails_the_run(void **state) {
    (void)state;
    for (int kept = 1; kept <= 100; kept *= 100) {
        kiln_draws *draws = thinned("", kept, kept == 1 ? 2 : 1, KILN_NOT_CONVERGED);
        assert_true(warns(draws, "the chains do not agree"));
        assert_close(diagnostics_of(draws, "z", ELEMENTS - 1)->r_hat, 1, 0.05, 0);
        kiln_draws_destroy(draws);
    }
}

static void few_kept_draws_fail_no_run_by_chance(void **state) {
    (void)state;
    kiln_draws_destroy(thinned(NULL, 4, 1, KILN_OK));
}

/* Halves (1, 3), (2, 6), (7, 9) and (8, 10): W is 3.5, and the means' variance is 32.75 / 3. */
static void running_moments_give_split_r_hat(void **state) {
    (void)state;
    const double draws[2][4] = {{1, 3, 2, 6}, {7, 9, 8, 10}};
    kiln_halves *halves = MUST(kiln_halves_create(2, 4, 2));
    for (int i = 0; i < 8; i++)
        kiln_halves_add(halves, i / 4, i % 4, 1, &(int64_t){1}, &draws[i / 4][i % 4]);
    double r_hats[2];
    kiln_halves_r_hats(halves, (const int64_t[]){4, 4}, r_hats);
    assert_close(r_hats[0], 0, 0, 0);
    assert_close(r_hats[1], sqrt(0.5 + 32.75 / 3 / 3.5), 1e-12, 0);
    kiln_halves_destroy(halves);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_latent_that_never_moves_fails_the_run),
        cmocka_unit_test(true_constants_do_not),
        cmocka_unit_test(disagreement_on_a_thinned_site_fails_the_run),
        cmocka_unit_test(few_kept_draws_fail_no_run_by_chance),
        cmocka_unit_test(running_moments_give_split_r_hat)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
