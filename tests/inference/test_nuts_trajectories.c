/* Lengthened trajectories: when the warm-up keeps them, and that they leave the posterior alone. */
#include "inference/nuts/sampler.h"
#include "inference/results/convergence.h"
#include "tests/inference/sampling.h"

enum { WINDOW = 400 };

/* The least time after a window of made-up transitions. One coordinate mixes at once, and the other
 * has the first autocorrelation at the usual length and the second when that is lengthened. */
static double least_time_after(double usual, double lengthened) {
    kiln_space space = {.size = 2, .shared = 2, .dimension = 2};
    kiln_points points;
    kiln_min_length reach;
    double point[5] = {0};
    assert_ok(kiln_points_init(&points, KILN_DIAGONAL, &space, WINDOW));
    assert_ok(kiln_min_length_init(&reach, &space));
    kiln_points_restart(&points, &space, WINDOW);
    kiln_min_length_restart(&reach, &space, point, WINDOW);
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int i = 0; i < WINDOW; i++) {
        double memory = reach.least_time > 0 ? lengthened : usual;
        point[0] = gsl_ran_ugaussian(random);
        point[1] = memory * point[1] + sqrt(1 - memory * memory) * gsl_ran_ugaussian(random);
        kiln_points_add(&points, &space, point);
        kiln_min_length_learn(&reach, &space, &points, point, fmax(reach.least_time, 3));
    }
    double time = reach.least_time;
    gsl_rng_free(random);
    kiln_min_length_free(&reach);
    kiln_points_free(&points);
    return time;
}

static void they_are_kept_only_if_they_pay(void **state) {
    (void)state;
    assert_close(least_time_after(0.85, 0.2), 12, 1e-12, 0);
    assert_close(least_time_after(0.85, 0.85), 0, 0, 0);
    assert_close(least_time_after(0.1, 0), 0, 0, 0);
    assert_int_equal(kiln_min_length_depth(&(kiln_min_length){.least_time = 12}, 0.2, 10), 6);
    assert_int_equal(kiln_min_length_depth(&(kiln_min_length){.least_time = 12}, 1e-9, 10), 8);
}

static void skewed(void *context) {
    (void)context;
    kiln_sample("x", kiln_gamma(2, 1));
}

/* The chain's position is the log of x. */
static void they_have_no_bias(void **state) {
    (void)state;
    enum { LENGTH = 100000 };
    kiln_nuts *sampler =
        MUST(kiln_nuts_create(.model = skewed, .device = "cpu", .chains = 1, .warmup = KILN_ZERO));
    kiln_chain *chain = sampler->runners[0]->chain;
    assert_true(kiln_chain_begin(chain, 0, 0, (const double[]){0.5}));
    static double x[LENGTH];
    double mean = 0, square = 0;
    for (int i = 0; i < LENGTH; i++) {
        kiln_transition made = kiln_tree_transition(chain->tree, chain->point, 0.55, 3, 4);
        assert_true(made.divergent || made.depth >= 3);
        x[i] = exp(chain->point[0]);
        mean += x[i] / LENGTH;
        square += x[i] * x[i] / LENGTH;
    }
    kiln_convergence *mixing = MUST(kiln_convergence_create(1, LENGTH));
    kiln_diagnostics errors = kiln_convergence_diagnose(mixing, x, 1);
    assert_true(errors.mcse_mean < 0.01);
    assert_close(mean, 2, 4 * errors.mcse_mean, 0);
    assert_close(sqrt(square - mean * mean), sqrt(2), 4 * errors.mcse_sd, 0);
    kiln_convergence_destroy(mixing);
    kiln_nuts_destroy(sampler);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(they_are_kept_only_if_they_pay),
                                       cmocka_unit_test(they_have_no_bias)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
