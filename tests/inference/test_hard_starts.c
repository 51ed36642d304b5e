/* Models whose origin lies outside the posterior's support, on a plateau far from its mass, or
 * among points that overflow. */
#include "tests/inference/sampling.h"

#define SAMPLE(...) finish(kiln_nuts_create(.device = "cpu", .threads = 1, __VA_ARGS__))

static kiln_summary fitted(kiln_model model, void *context, const char *site) {
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = model, .context = context, .device = "reference"));
    assert_ok(kiln_svi_run(fit, 200));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 1000));
    kiln_summary found = summary_of(draws, site, 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    return found;
}

/* ---- Outside the support ---- */

static void unknown_top(void *context) {
    (void)context;
    kiln_tensor top = kiln_sample("top", kiln_log_normal(4, 2));
    KILN_PLATE("rows", 5) {
        kiln_observe("y", kiln_uniform(0, top), kiln_vector(12, 48, 95, 230, 170));
    }
}

/* Only 499.9 to 500.2 is possible, which is one part in 10,000 of the prior. */
static void narrow_window(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1000));
    KILN_PLATE("rows", 3) {
        kiln_observe(
            "y", kiln_normal(0, 1e6),
            kiln_sqrt(kiln_sub(1, kiln_abs(kiln_sub(kiln_vector(499.2, 500.1, 500.9), m)))));
    }
}

static void far_root(void *context) {
    (void)context;
    kiln_tensor x = kiln_sample("x", kiln_flat(kiln_real()));
    kiln_observe("y", kiln_normal(kiln_sqrt(kiln_sub(x, 1e4)), 0.1), 10);
}

static void chains_find_the_support(void **state) {
    kiln_draws *draws = finish(kiln_nuts_create(.model = unknown_top, .draws = 2000,
                                                .device = kiln_test_device_of(state)->name));
    const kiln_diagnostics *errors = MUST(kiln_drawn_diagnostics(kiln_draws_find(draws, "top"), 0));
    assert_true(errors->mcse_mean < 4);
    assert_close(summary_of(draws, "top", 0).mean, 281.566, 4 * errors->mcse_mean, 0);
    kiln_draws_destroy(draws);
}

static void a_support_that_no_random_point_hits_is_found(void **state) {
    (void)state;
    kiln_draws *draws = SAMPLE(.model = narrow_window, .draws = 2000);
    assert_moments(draws, "m", 0, 500.05, 0.3 / sqrt(12));
    kiln_draws_destroy(draws);
    assert_close(fitted(far_root, NULL, "x").mean, 10100, 0.5, 0); /* a quarter of its sd */
}

/* ---- Plateaus ---- */

typedef struct decay {
    enum { UP_TO, EITHER_SIGN, EXPONENTIAL } prior;
    double bound, unit; /* of the rate, and of time */
} decay;

static void decaying(void *context) {
    const decay *d = context;
    kiln_tensor k = kiln_sample(
        "k", d->prior == EXPONENTIAL ? kiln_exponential(1)
                                     : kiln_uniform(d->prior == UP_TO ? 0 : -d->bound, d->bound));
    k = kiln_deterministic("rate", kiln_mul(k, d->unit));
    KILN_PLATE("rows", 8) {
        kiln_tensor mean = kiln_mul(10, kiln_exp(kiln_mul(k, kiln_sub(-1, kiln_arange(8)))));
        kiln_observe("y", kiln_normal(mean, 0.2),
                     kiln_vector(7.72, 5.75, 3.96, 2.54, 2.44, 1.46, 1.17, 0.63));
    }
}

static decay decays[] = {
    {UP_TO, 1e4, 1}, {UP_TO, 1e9, 1}, {EITHER_SIGN, 1e4, 1}, {EXPONENTIAL, 0, 1e7}};
static const double rate = 0.304945, rate_sd = 0.007;

static void chains_leave_a_plateau(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        int64_t warmup = i % 2 ? 140 : 1000; /* too short for pilots, or the default */
        kiln_draws *draws =
            finish(kiln_nuts_create(.model = decaying, .context = &decays[i], .device = "reference",
                                    .chains = 2, .warmup = warmup, .draws = 300));
        assert_moments(draws, "rate", 0, rate, rate_sd);
        kiln_draws_destroy(draws);
    }
}

static void a_fit_leaves_a_plateau(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++)
        assert_close(fitted(decaying, &decays[i], "rate").mean, rate, 0.25 * rate_sd, 0);
}

/* ---- Overflow ---- */

enum { SIDE = 40, PEOPLE = 60 };

static void large_correlations(void *context) {
    (void)context;
    kiln_tensor factor = kiln_sample("L", kiln_lkj_cholesky(SIDE, 2));
    KILN_PLATE("people", PEOPLE) {
        kiln_observe("y", kiln_multivariate_normal_cholesky(0, factor),
                     kiln_reshape(kiln_input("y"), PEOPLE, SIDE));
    }
}

/* In the bulk the log density is about -4,000; at most points within 2 of the origin, below -1e20.
 */
static void a_large_correlation_matrix_starts_near_its_bulk(void **state) {
    (void)state;
    static double y[PEOPLE * SIDE];
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int i = 0; i < PEOPLE * SIDE; i++) y[i] = gsl_ran_gaussian(random, 1);
    gsl_rng_free(random);
    kiln_data *data = with_column(NULL, "y", y, (int64_t)PEOPLE * SIDE);
    kiln_draws *draws = SAMPLE(.model = large_correlations, .data = data, .chains = 2, .warmup = 60,
                               .draws = 4, .max_depth = 5);
    for (int i = 0; i < 8; i++) assert_true(draws_of(kiln_draws_sampler(draws), "lp__")[i] > -5000);
    kiln_draws_destroy(draws);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(chains_find_the_support),
        cmocka_unit_test(a_support_that_no_random_point_hits_is_found),
        cmocka_unit_test(chains_leave_a_plateau), cmocka_unit_test(a_fit_leaves_a_plateau),
        cmocka_unit_test(a_large_correlation_matrix_starts_near_its_bulk)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
