/* The example's own sampler recovers the posterior of the eight schools. */
#include "tests/support/files.h"
#include "tests/support/testing.h"

#include <math.h>
#include <string.h>

#define PROGRAM KILN_TEST_BINARY_DIR "/examples/own_sampler"

/* Given tau the model is normal, so one quadrature gives the means of mu and tau. */
static void exact_means(double *mu, double *tau) {
    const double y[] = {28, 8, -3, 7, -1, 1, 18, 12}, sigma[] = {15, 10, 16, 11, 9, 11, 10, 18};
    double mass = *mu = *tau = 0;
    for (int k = 0; k < 20000; k++) {
        double t = (k + 0.5) / 100, precision = 1.0 / 25, shift = 0, log_weight = 0;
        for (int i = 0; i < 8; i++) {
            double variance = t * t + sigma[i] * sigma[i];
            precision += 1 / variance;
            shift += y[i] / variance;
            log_weight -= (log(variance) + y[i] * y[i] / variance) / 2;
        }
        double weight =
            exp(log_weight + shift * shift / precision / 2) / sqrt(precision) / (25 + t * t);
        mass += weight;
        *mu += weight * shift / precision;
        *tau += weight * t;
    }
    *mu /= mass;
    *tau /= mass;
}

static void assert_mean(const char *name, double exact) {
    double error = files_summary("fit/summary.csv", name, "mcse_mean");
    assert_true(error < 0.15);
    assert_close(files_summary("fit/summary.csv", name, "mean"), exact, 4 * error, 0);
}

static void it_recovers_the_posterior(void **state) {
    (void)state;
    if (!files_exist(PROGRAM)) skip(); /* the build left the examples out */
    assert_exits(files_run(PROGRAM, KILN_TEST_SOURCE_DIR "/examples/data/eight_schools.json fit"),
                 0);
    double mu, tau;
    exact_means(&mu, &tau);
    assert_mean("mu", mu);
    assert_mean("tau", tau);
    const char *report = files_read("fit/report.html");
    assert_true(strstr(report, "own sampler") && !strstr(report, "No-U-Turn") &&
                !strstr(report, "tree depth"));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_recovers_the_posterior)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
