/* The chains' diagnostics against ArviZ's on the same draws, and the warnings that follow. */
#include "inference/results/chain_warnings.h"
#include "tests/inference/sampling.h"

typedef struct chain_case {
    const char *name;
    int chains, length;
    double memory, shift, growth;
    enum { PLAIN, WHOLE, INVERSE } shape;
    kiln_diagnostics expected;
    double e_bfmi; /* of the first chain, taken as energies */
} chain_case;

#include "tests/inference/chain_values.h"

/* The site "x" and the energies both get the case's draws. */
static kiln_draws *make(const chain_case *c) {
    kiln_draws *draws = MUST(kiln_chains_create((kiln_chain_settings){
        .count = c->chains, .length = c->length, .max_depth = 10, .target_accept = 0.8}));
    double *to =
        MUST(kiln_draws_add(draws, "x", (kiln_shape){0}, (int64_t)c->chains * c->length))->draws;
    double *energies = draws->chains->sampler->sites[KILN_ENERGY].draws;
    uint64_t state = 1;
    for (int chain = 0; chain < c->chains; chain++) {
        double x = 0;
        for (int i = 0; i < c->length; i++) {
            state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
            x = c->memory * x + ((double)(state >> 11) * 0x1p-53 - 0.5);
            double draw = (1 + c->growth * chain) * x + c->shift * chain;
            *to++ = *energies++ = c->shape == WHOLE     ? floor(4 * draw)
                                  : c->shape == INVERSE ? 1 / draw
                                                        : draw;
        }
    }
    return draws;
}

static const kiln_diagnostics *diagnosed(kiln_draws *draws) {
    assert_int_not_equal(kiln_chains_review(draws, NULL), KILN_FAILED);
    return MUST(kiln_drawn_diagnostics(kiln_draws_find(draws, "x"), 0));
}

static void match_arviz(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof chain_cases / sizeof *chain_cases; i++) {
        kiln_draws *draws = make(&chain_cases[i]);
        const kiln_diagnostics *got = diagnosed(draws), *want = &chain_cases[i].expected;
        assert_close(got->r_hat, want->r_hat, 0, 1e-9);
        assert_close(got->ess_bulk, want->ess_bulk, 0, 1e-9);
        assert_close(got->ess_tail, want->ess_tail, 0, 1e-9);
        assert_close(got->mcse_mean, want->mcse_mean, 0, 1e-9);
        assert_close(got->mcse_sd, want->mcse_sd, 0, 1e-9);
        assert_close(kiln_draws_chain(draws, 0)->e_bfmi, chain_cases[i].e_bfmi, 0, 1e-9);
        kiln_draws_destroy(draws);
    }
}

static void good_chains_get_no_warning(void **state) {
    (void)state;
    kiln_draws *draws = make(&chain_cases[0]);
    assert_int_equal(kiln_chains_review(draws, NULL), KILN_OK);
    assert_null(kiln_draws_warning(draws, 0));
    assert_null(kiln_draws_chain(draws, 4));
    assert_null(kiln_drawn_diagnostics(kiln_draws_find(draws, "x"), 1));
    kiln_draws_destroy(draws);
}

static void each_trouble_has_its_warning(void **state) {
    (void)state;
    kiln_draws *draws = make(&(chain_case){.chains = 4, .length = 500, .memory = 0.97, .shift = 1});
    kiln_drawn *columns = draws->chains->sampler->sites;
    columns[KILN_DIVERGENT].draws[7] = columns[KILN_DIVERGENT].draws[1999] = 1;
    columns[KILN_TREE_DEPTH].draws[3] = 10;
    assert_int_equal(kiln_chains_review(draws, NULL), KILN_NOT_CONVERGED);
    const char *const expected[] = {"2 of 2000 transitions were divergent",
                                    "1 of 2000 transitions reached the maximum tree depth of 10",
                                    "E-BFMI is 0.0",
                                    "for x, above 1.01: the chains do not agree",
                                    "the bulk ESS is",
                                    "the tail ESS is",
                                    "the MCSE over the sd is"};
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)
        if (!warns(draws, expected[i])) fail_msg("no warning has \"%s\"", expected[i]);
    assert_int_equal(kiln_draws_chain(draws, 3)->divergences, 1);
    kiln_draws_destroy(draws);
}

/* Twelve far draws in a row, or spread over the chain. */
static void a_long_trip_into_a_tail_gets_a_warning(void **state) {
    (void)state;
    for (int apart = 1; apart <= 40; apart += 39) {
        kiln_draws *draws = make(&(chain_case){.chains = 8, .length = 500});
        draws->chains->settings.sampler = KILN_BY_HMC;
        for (int i = 0; i < 12; i++) draws->sites[0].draws[10 + i * apart] = -5;
        diagnosed(draws);
        assert_int_equal(kiln_chains_made_excursions(draws), apart == 1);
        assert_int_equal(warns(draws, "long trips"), apart == 1);
        kiln_draws_destroy(draws);
    }
}

static void constants_nans_and_stubs_are_not_faults(void **state) {
    (void)state;
    kiln_draws *draws = make(&chain_cases[0]);
    for (int i = 0; i < 4000; i++) draws->sites[0].draws[i] = 0.1;
    const kiln_diagnostics *got = diagnosed(draws);
    assert_true(isnan(got->r_hat) && got->ess_bulk == 4000 && got->ess_tail == 4000);
    assert_true(got->mcse_mean == 0 && got->mcse_sd == 0);
    assert_null(kiln_draws_warning(draws, 0));
    kiln_draws_destroy(draws);

    draws = make(&chain_cases[0]);
    draws->sites[0].draws[5] = NAN;
    assert_true(isnan(diagnosed(draws)->ess_bulk));
    assert_true(warns(draws, "site 'x' are NaN"));
    kiln_draws_destroy(draws);
    draws = make(&(chain_case){.chains = 2, .length = 3});
    assert_true(isnan(diagnosed(draws)->r_hat));
    assert_true(warns(draws, "too short"));
    kiln_draws_destroy(draws);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(match_arviz),
                                       cmocka_unit_test(good_chains_get_no_warning),
                                       cmocka_unit_test(each_trouble_has_its_warning),
                                       cmocka_unit_test(a_long_trip_into_a_tail_gets_a_warning),
                                       cmocka_unit_test(constants_nans_and_stubs_are_not_faults)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
