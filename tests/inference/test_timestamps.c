/* Fits and predictions in float32 from columns of timestamps. */
#include "tests/inference/fitting.h"

#include <kiln/kiln.h>

enum { ROWS = 240 };
static const double epoch = 1700000030;

/* y = 0.05 (start - its mean) + 0.5 (end - start), exactly. */
static kiln_data *visits(int rows) {
    double start[ROWS], end[ROWS], y[ROWS];
    for (int i = 0; i < rows; i++) {
        start[i] = epoch + i;
        end[i] = start[i] + i * 7 % 5;
        y[i] = 0.05 * (i - (ROWS - 1) / 2.0) + 0.5 * (end[i] - start[i]);
    }
    return with_column(with_column(with_column(NULL, "start", start, rows), "end", end, rows), "y",
                       y, rows);
}

static void model(void *context) {
    (void)context;
    kiln_tensor trend = kiln_sample("trend", kiln_normal(0, 1));
    kiln_tensor stay = kiln_sample("stay", kiln_normal(0, 1));
    kiln_tensor centre = kiln_frozen("centre", kiln_mean(kiln_input("start"), 0));
    kiln_deterministic("x", kiln_sub(kiln_input("start"), centre));
    KILN_PLATE("rows", kiln_rows(), .batch = 48) {
        kiln_tensor start = kiln_subsample(kiln_input("start"), 0);
        kiln_tensor length = kiln_sub(kiln_subsample(kiln_input("end"), 0), start);
        kiln_tensor mean =
            kiln_add(kiln_mul(trend, kiln_sub(start, centre)), kiln_mul(stay, length));
        kiln_observe("y", kiln_normal(mean, 0.1), kiln_subsample(kiln_input("y"), 0));
        kiln_deterministic("due", kiln_add(start, stay));
    }
}

/* The posterior's deviations are 9e-5 and 0.0026, and a mean of 400 predictions has 0.005. */
static void differences_survive_a_fit_and_its_predictions(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *data = visits(ROWS), *early = visits(3);
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = model, .data = data, .device = on->name,
                             .workers = on->device.backend == KILN_CUDA ? 1 : 2, .precision = 32));
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *posterior = MUST(kiln_svi_draws(fit, 400));
    assert_close(summary_of(posterior, "trend", 0).mean, 0.05, 3e-4, 0);
    assert_close(summary_of(posterior, "stay", 0).mean, 0.5, 0.008, 0);
    assert_close(summary_of(posterior, "x", 0).mean, -119.5, 1e-4, 0);

    kiln_draws *after = MUST(kiln_predict(.model = model, .data = early, .posterior = posterior,
                                          .device = on->name, .workers = 1, .precision = 32));
    assert_close(summary_of(after, "x", 2).mean, -117.5, 1e-4, 0);
    assert_close(summary_of(after, "y", 1).mean, 0.05 * -118.5 + 0.5 * 2, 0.05, 0);
    assert_close(summary_of(after, "due", 1).mean, epoch + 1.5, 0.01, 0);
    kiln_draws_destroy(after);
    kiln_draws_destroy(posterior);
    kiln_svi_destroy(fit);
    kiln_data_destroy(early);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(differences_survive_a_fit_and_its_predictions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
