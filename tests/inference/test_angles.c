/* Chains and guides cross the place where an angle's interval is cut. */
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

/* A day of the year, which spans 360 and is no angle, against its lower bound. */
static void guided(void *context) {
    near_the_cut(context);
    headings(context);
    kiln_observe("day seen", kiln_normal(kiln_sample("day", kiln_uniform(0, 360)), 10), 0.0);
}

/* The tolerances are four standard errors of a share, and 0.03 for the guide's own error. */
static void a_guide_covers_both_sides(void **state) {
    (void)state;
    enum { DRAWS = 4000 };
    kiln_svi *fit = MUST(kiln_svi_create(.model = guided, .device = "cpu", .workers = 1));
    assert_null(kiln_svi_warning(fit, 0)); /* the two sides of a seam are one mode */
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, DRAWS));
    double tolerance = 2 / sqrt(DRAWS) + 0.03;
    assert_close(summary_of(draws, "negative", 0).mean, 0.426691, tolerance, 0);
    for (int i = 0; i < 2; i++) assert_close(summary_of(draws, "east", i).mean, 0.5, tolerance, 0);
    assert_close(summary_of(draws, "heading", 2).sd, 360 / sqrt(12), 0, 0.15);
    assert_close(summary_of(draws, "day", 0).mean, 10 * M_2_SQRTPI / M_SQRT2, 1, 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

int main(void) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_COMPILED_DEVICES(one_chain_visits_both_sides),
                                       cmocka_unit_test(a_uniform_prior_over_a_turn_is_an_angle),
                                       cmocka_unit_test(a_guide_covers_both_sides)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
