/* Fitting models that hold scans. */
#include "tests/inference/fitting.h"

#include <kiln/scan.h>

enum { STEPS = 12, SERIES = 10 };

static kiln_data *panel(void) {
    double y[STEPS * SERIES];
    for (int i = 0; i < STEPS * SERIES; i++) y[i] = sin(0.7 * i) + 0.01 * i;
    kiln_data *data = MUST(kiln_data_create());
    assert_ok(kiln_data_add(data, "y", KILN_F64, y, STEPS, SERIES));
    return data;
}

/* Each series has a smoothed level and a hidden walk. The context points to a batch size. */
static void smoothed_series(void *batch) {
    kiln_tensor rate = kiln_sample("rate", kiln_beta(2, 2));
    KILN_PLATE("series", SERIES, .batch = *(const int *)batch, .shard = KILN_ALWAYS) {
        kiln_tensor y = kiln_subsample(kiln_input("y"), 1);
        kiln_tensor level = kiln_sample("start", kiln_normal(0, 1)), walk = level;
        KILN_SCAN("time", STEPS, &level, &walk) {
            walk = kiln_sample("walk", kiln_normal(walk, 0.2));
            kiln_tensor now = kiln_observe("y", kiln_normal(kiln_add(level, walk), 0.5), y);
            level = kiln_add(level, kiln_mul(rate, kiln_sub(now, level)));
        }
    }
}

static void workers_split_the_rows_of_a_scan(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = panel();
    for (int batch = 0; batch <= 2; batch += 2) { /* the second leaves a worker with no rows */
        kiln_svi *fits[2];
        for (int i = 0; i < 2; i++) {
            fits[i] = MUST(kiln_svi_create(.model = smoothed_series, .context = &batch,
                                           .data = data, .device = i ? device : "reference",
                                           .workers = 1 + 2 * i, .precision = 64, .rate = 0.02));
            assert_ok(kiln_svi_run(fits[i], 20));
        }
        assert_string_equal(kiln_svi_facts_of(fits[1])->sharded_plate, "series");
        assert_same_losses(fits[1], fits[0], 1e-10);
        for (int i = 0; i < 2; i++) kiln_svi_destroy(fits[i]);
    }
    kiln_data_destroy(data);
}

static void two_steps(void *context) {
    (void)context;
    kiln_tensor z = kiln_scalar(0);
    KILN_SCAN("time", 2, &z) {
        z = kiln_sample("z", kiln_normal(z, 1));
        kiln_observe("y", kiln_normal(z, 1), kiln_vector(1, 3));
    }
}

/* The precision is (3, -1; -1, 2), so the means are 1 and 2 and the variances 2/5 and 3/5. */
static void a_guide_finds_the_latents_of_a_scan(void **state) {
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = two_steps, .device = kiln_test_device_of(state)->name));
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 4000));
    for (int t = 0; t < 2; t++) {
        double sd = sqrt((2 + t) / 5.0), error = sd / sqrt(4000);
        assert_close(summary_of(draws, "z", t).mean, 1 + t, 5 * error, 0);
        assert_close(summary_of(draws, "z", t).sd, sd, 5 * error, 0);
    }
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

static void coupled_rows(void *context) {
    (void)context;
    kiln_tensor level = {0};
    KILN_PLATE("series", SERIES, .shard = KILN_ALWAYS)
        level = kiln_sample("start", kiln_normal(0, 1));
    KILN_SCAN("time", STEPS, &level) level = kiln_sub(kiln_sin(level), kiln_mean(level, 0));
    kiln_factor("end", kiln_sum(level, 0));
}

static void moving_bounds(void *context) {
    (void)context;
    kiln_tensor z = kiln_scalar(0);
    KILN_SCAN("time", 3, &z) z = kiln_sample("z", kiln_uniform(z, kiln_add(z, 1)));
}

static void what_cannot_be_fitted_is_named(void **state) {
    (void)state;
    assert_null(kiln_svi_create(.model = coupled_rows, .device = "reference", .workers = 2));
    assert_error_contains("a sum within a scan reads across its rows");
    assert_null(kiln_svi_create(.model = moving_bounds, .device = "reference"));
    assert_error_contains("site 'z': its bounds follow from a carry of scan 'time'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(workers_split_the_rows_of_a_scan),
        KILN_TEST_ON_COMPILED_DEVICES(a_guide_finds_the_latents_of_a_scan),
        cmocka_unit_test(what_cannot_be_fitted_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
