/* Chains cross the place where an angle's interval is cut. */
#include "tests/inference/sampling.h"

static void near_the_cut(void *context) {
    (void)context;
    kiln_deterministic("negative", kiln_lt(kiln_sample("m", kiln_von_mises(3.1, 20)), 0));
}

static void assert_share(const kiln_draws *draws, const char *name, int64_t element, double share) {
    const kiln_diagnostics *errors =
        MUST(kiln_drawn_diagnostics(kiln_draws_find(draws, name), element));
    assert_true(errors->mcse_mean < 0.03);
    assert_close(summary_of(draws, name, element).mean, share, 4 * errors->mcse_mean, 0);
}

static void one_chain_visits_both_sides(void **state) {
    kiln_draws *draws = finish(kiln_nuts_create(.model = near_the_cut, .chains = 1, .warmup = 300,
                                                .device = kiln_test_device_of(state)->name));
    assert_share(draws, "negative", 0, 0.426691);
    kiln_draws_destroy(draws);
}

/* Headings about north, in degrees, from a sharp one to one that the data leaves uniform. */
static void headings(void *context) {
    (void)context;
    KILN_PLATE("birds", 3) {
        kiln_tensor heading = kiln_sample("heading", kiln_uniform(0, 360), .init = 100.0);
        kiln_observe("seen", kiln_von_mises(kiln_mul(M_PI / 180, heading), kiln_vector(400, 1, 0)),
                     kiln_full(0.0, 3));
        kiln_deterministic("east", kiln_lt(heading, 180));
    }
}

static void a_uniform_prior_over_a_turn_is_an_angle(void **state) {
    (void)state;
    kiln_draws *draws =
        finish(kiln_nuts_create(.model = headings, .device = "cpu", .chains = 1, .draws = 2000));
    for (int i = 0; i < 3; i++) assert_share(draws, "east", i, 0.5);
    assert_moments(draws, "heading", 2, 180, 360 / sqrt(12));
    assert_false(warns(draws, "tree depth"));
    kiln_draws_destroy(draws);
}

int main(void) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_COMPILED_DEVICES(one_chain_visits_both_sides),
                                       cmocka_unit_test(a_uniform_prior_over_a_turn_is_an_angle)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
