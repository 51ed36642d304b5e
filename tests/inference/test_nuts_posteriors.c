/* The sampler on posteriors that are known exactly, and on some that are hard. */
#include "tests/inference/sampling.h"

static int64_t total_of(const kiln_draws *draws, const char *column) {
    double sum = 0;
    for (int64_t i = 0; i < kiln_draws_count(draws); i++)
        sum += draws_of(kiln_draws_sampler(draws), column)[i];
    return (int64_t)sum;
}

/* Independent parts, so that one program tests them all. */
static void known_parts(void *context) {
    mean_model(context);
    kiln_tensor rate = kiln_sample("rate", kiln_gamma(2, 1));
    kiln_observe("count", kiln_poisson(rate), kiln_scalar(4));
    kiln_deterministic("twice", kiln_mul(2, rate));
    kiln_sample("shares", kiln_dirichlet(kiln_vector(2, 3, 5)));
    kiln_sample("below", kiln_uniform(0, kiln_sample("bound", kiln_uniform(1, 3))));
    KILN_SCALE(4) {
        kiln_sample("tempered", kiln_exponential(1)); /* its Jacobian is not scaled */
    }
    kiln_tensor coin = kiln_sample("coin", kiln_bernoulli(0.25));
    kiln_observe("hint", kiln_normal(kiln_add(coin, kiln_sample("bias", kiln_normal(0, 1))), 1),
                 kiln_scalar(0.5));
    kiln_tensor walk = kiln_scalar(0);
    KILN_SCAN("time", 3, &walk) {
        walk = kiln_sample("walk", kiln_normal(walk, 1));
    }
}

static void check_known_parts(const char *device, int precision) {
    kiln_data *data = one_to_five();
    kiln_nuts *sampler = MUST(kiln_nuts_create(.model = known_parts, .data = data, .device = device,
                                               .precision = precision, .chains = 2, .warmup = 300));
    assert_int_equal(kiln_nuts_facts_of(sampler)->dimension, 11);
    assert_ok(kiln_nuts_run(sampler));
    kiln_draws *draws = finish(sampler);
    assert_moments(draws, "m", 0, 2.5, sqrt(1.0 / 6));
    assert_moments(draws, "rate", 0, 3, sqrt(6) / 2);
    assert_moments(draws, "twice", 0, 6, sqrt(6));
    assert_moments(draws, "shares", 2, 0.5, sqrt(0.25 / 11));
    assert_moments(draws, "bound", 0, 2, sqrt(1.0 / 3));
    assert_moments(draws, "below", 0, 1, 2.0 / 3);
    assert_moments(draws, "tempered", 0, 0.25, 0.25);
    /* The hint is equally likely under both faces, and the bias is N((0.5 - coin) / 2, 1 / 2). */
    assert_moments(draws, "coin", 0, 0.25, sqrt(3) / 4);
    assert_moments(draws, "bias", 0, 0.125, sqrt(0.5 + 3.0 / 64));
    assert_moments(draws, "walk", 2, 0, sqrt(3));
    kiln_draws_destroy(draws);
    kiln_data_destroy(data);
}

static void finds_known_posteriors(void **state) {
    check_known_parts(kiln_test_device_of(state)->name, 64);
}
static void finds_them_in_float32(void **state) {
    check_known_parts(kiln_test_device_of(state)->name, 32);
}

/* A skewed density with a long step, where an error in the weights or the U-turns shows most. */
static void skewed(void *context) {
    (void)context;
    kiln_deterministic("log", kiln_log(kiln_sample("x", kiln_gamma(2, 1))));
}

static void a_long_run_has_no_bias(void **state) {
    (void)state;
    kiln_draws *draws = finish(kiln_nuts_create(.model = skewed, .device = "cpu", .draws = 50000));
    assert_moments(draws, "x", 0, 2, sqrt(2));
    assert_moments(draws, "log", 0, 0.42278433509846714, sqrt(M_PI * M_PI / 6 - 1));
    kiln_draws_destroy(draws);
}

/* Unit normals in disguise: their scales span twelve decades, and their sum is pinned. */
static void needle(void *size) {
    int64_t count = *(const int *)size;
    kiln_tensor scales =
        kiln_pow(10, kiln_sub(kiln_mul(12.0 / (double)(count - 1), kiln_arange(count)), 6));
    kiln_tensor x = kiln_sample("x", kiln_to_event(kiln_normal(0, scales), 1));
    kiln_observe("sum", kiln_normal(kiln_sum(kiln_div(x, scales), 0), 0.01), kiln_scalar(0));
}

static void check_needle(int size, const char *metric) {
    kiln_nuts *sampler =
        MUST(kiln_nuts_create(.model = needle, .context = &size, .device = "cpu", .chains = 1));
    assert_string_equal(kiln_nuts_facts_of(sampler)->metric, metric);
    assert_int_not_equal(kiln_nuts_run(sampler), KILN_FAILED);
    const kiln_nuts_progress all = *kiln_nuts_facts_of(sampler)->progress;
    kiln_draws *draws = finish(sampler);
    assert_moments(draws, "x", 0, 0, 1e-6 * sqrt(1 - 1.0 / size));
    assert_moments(draws, "x", size - 1, 0, 1e6 * sqrt(1 - 1.0 / size));
    /* A diagonal metric would take hundreds. */
    assert_in_range(total_of(draws, "n_leapfrog__") / all.draws, 3, 64);
    assert_in_range(all.leapfrogs / all.transitions, 3, 64);
    kiln_draws_destroy(draws);
}

static void the_metric_undoes_scales_and_correlation(void **state) {
    (void)state;
    check_needle(6, "dense");
    check_needle(210, "low-rank");
}

static void funnel(void *context) {
    (void)context;
    kiln_tensor v = kiln_sample("v", kiln_normal(0, 3));
    kiln_sample("x", kiln_iid(kiln_normal(0, kiln_exp(kiln_mul(0.5, v))), 9));
}

static void a_centred_funnel_reports_its_divergences(void **state) {
    (void)state;
    kiln_draws *draws = finish(kiln_nuts_create(.model = funnel, .device = "cpu"));
    int64_t divergences = 0;
    for (int c = 0; c < 4; c++) divergences += kiln_draws_chain(draws, c)->divergences;
    assert_true(divergences > 0);
    assert_int_equal(divergences, total_of(draws, "divergent__"));
    const double *steps = draws_of(kiln_draws_sampler(draws), "stepsize__");
    int varied = 0;
    for (int64_t c = 0; c < 4; c++) varied += steps[1000 * c] != steps[1000 * c + 1];
    assert_true(varied > 0);
    assert_true(warns(draws, "transitions were divergent") && warns(draws, "E-BFMI"));
    kiln_draws_destroy(draws);
}

/* Narrow modes at -3 and 3. The data gives the log of their masses' ratio. */
static void two_modes(void *context) {
    (void)context;
    kiln_tensor x = kiln_sample("x", kiln_flat(kiln_real()));
    kiln_factor("modes", kiln_logaddexp(
                             kiln_log_prob(kiln_normal(-3, 0.1), x),
                             kiln_add(kiln_input("odds"), kiln_log_prob(kiln_normal(3, 0.1), x))));
}

static void chains_leave_only_the_modes_that_do_not_matter(void **state) {
    (void)state;
    for (int equal = 0; equal < 2; equal++) {
        kiln_data *data = with_number(NULL, "odds", equal ? 0 : 40);
        kiln_nuts *sampler =
            MUST(kiln_nuts_create(.model = two_modes, .data = data, .device = "reference",
                                  .chains = 12, .warmup = 300, .draws = 300));
        assert_int_equal(kiln_nuts_run(sampler), equal ? KILN_NOT_CONVERGED : KILN_OK);
        kiln_draws *draws = finish(sampler);
        if (equal)
            assert_true(warns(draws, "R-hat"));
        else
            assert_moments(draws, "x", 0, 3, 0.1);
        kiln_draws_destroy(draws);
        kiln_data_destroy(data);
    }
}

static void only_a_die(void *context) {
    (void)context;
    kiln_tensor face = kiln_sample("face", kiln_categorical(kiln_vector(0.5, 0.25, 0.25)));
    kiln_factor("evidence", kiln_log(kiln_add(face, 1)));
}

static void padded(void *context) {
    (void)context;
    KILN_PLATE("cells", 2) {
        KILN_MASK(kiln_lt(kiln_arange(2), 1)) {
            kiln_sample("x", kiln_exponential(2));
        }
    }
}

static void odd_latents_are_still_sampled(void **state) {
    (void)state;
    kiln_draws *draws =
        finish(kiln_nuts_create(.model = only_a_die, .device = "reference", .warmup = 50));
    assert_moments(draws, "face", 0, 8.0 / 7, sqrt(34) / 7);
    kiln_draws_destroy(draws);
    kiln_nuts *sampler =
        MUST(kiln_nuts_create(.model = padded, .device = "reference", .warmup = 200));
    assert_non_null(strstr(MUST(kiln_nuts_warning(sampler, 0)), "site 'x' is masked"));
    assert_ok(kiln_nuts_run(sampler));
    draws = finish(sampler);
    assert_moments(draws, "x", 0, 0.5, 0.5);
    kiln_draws_destroy(draws);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(finds_known_posteriors),
        KILN_TEST_ON_COMPILED_DEVICES(finds_them_in_float32),
        cmocka_unit_test(a_long_run_has_no_bias),
        cmocka_unit_test(the_metric_undoes_scales_and_correlation),
        cmocka_unit_test(a_centred_funnel_reports_its_divergences),
        cmocka_unit_test(chains_leave_only_the_modes_that_do_not_matter),
        cmocka_unit_test(odd_latents_are_still_sampled)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
