/* The examples, run as a user runs them. */
#include "io/data/data.h"
#include "tests/support/devices.h"
#include "tests/support/files.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EXAMPLE(name) KILN_TEST_BINARY_DIR "/examples/" name

/* NumPyro 0.21's NUTS on the same model, in float64: 4 chains of 1,500 draws. */
#define REFERENCE KILN_TEST_SOURCE_DIR "/tests/examples/randhie_reference.csv"

static int set_up(void **state) {
    return files_enter_folder(state) || symlink(KILN_TEST_SOURCE_DIR "/examples/data", "data");
}

static void fit(const char *program, const char *flags, const kiln_test_device *on) {
    if (!files_exist(program)) skip(); /* the build left the examples out */
    char arguments[256];
    snprintf(arguments, sizeof arguments, "svi --device %s --out fit %s", on->name, flags);
    assert_exits(files_run(program, arguments), 0);
}

static double fitted(const char *name, const char *column) {
    return files_summary("fit/summary.csv", name, column);
}

static void assert_recovers(const char *name, double truth, double largest_sd) {
    assert_true(fitted(name, "sd") < largest_sd);
    assert_close(fitted(name, "mean"), truth, 4 * fitted(name, "sd"), 0);
}

static void doctor_visits_matches_the_reference(void **state) {
    fit(EXAMPLE("doctor_visits"), "--data data/randhie.csv", kiln_test_device_of(state));
    kiln_data *reference = kiln_data_read(REFERENCE);
    kiln_coding names;
    assert_ok(kiln_data_codes(kiln_data_find(reference, "name"), &names));
    assert_int_equal(names.levels, 14);
    for (int64_t i = 0; i < names.levels; i++) {
        const char *name = names.labels[i];
        double sd = files_summary(REFERENCE, name, "sd");
        assert_close(fitted(name, "mean"), files_summary(REFERENCE, name, "mean"), 0.2 * sd, 0);
        assert_close(fitted(name, "sd"), sd, 0, 0.15);
    }
    kiln_data_destroy(reference);
}

static void radon_recovers_its_values(void **state) {
    fit(EXAMPLE("radon"), "--data data/radon.csv", kiln_test_device_of(state));
    assert_recovers("mu", 1, 0.3);
    assert_recovers("slope", 0.7, 0.1);
    assert_recovers("sigma", 0.6, 0.05);
    assert_true(fitted("level[Birch]", "sd") > fitted("level[Maple]", "sd")); /* 10 homes and 60 */
}

static void logistic_recovers_its_values(void **state) {
    fit(EXAMPLE("logistic"), "", kiln_test_device_of(state));
    assert_recovers("w[0]", 1, 0.05);
    assert_recovers("w[1]", -2, 0.05);
    assert_recovers("w[2]", 0.5, 0.05);
    assert_recovers("w[3]", 0, 0.05);
    assert_recovers("b", -0.5, 0.05);
}

/* With 200 groups, a mean of theirs has a standard error of tau / 14, and tau one of tau / 20. */
static void multilevel_recovers_its_values(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    assert_exits(files_run(EXAMPLE("multilevel"), "generate rows.safetensors 200000"), 0);
    fit(EXAMPLE("multilevel"), "--data rows.safetensors --guide normal", on);
    assert_close(fitted("mu[0]", "mean"), 0.5, 4 * 0.4 / 14, 0);
    assert_close(fitted("mu[1]", "mean"), -0.2, 4 * 0.2 / 14, 0);
    assert_close(fitted("tau[0]", "mean"), 0.4, 4 * 0.4 / 20, 0);
    assert_close(fitted("tau[1]", "mean"), 0.2, 4 * 0.2 / 20, 0);
}

/* Given tau the model is normal, so one integral gives the posterior of mu. */
static void eight_schools_finds_the_mean_effect(void **state) {
    fit(EXAMPLE("eight_schools"), "--data data/eight_schools.json", kiln_test_device_of(state));
    kiln_data *data = kiln_data_read("data/eight_schools.json");
    const double *y = files_numbers(data, "y"), *sigma = files_numbers(data, "sigma");
    double mass = 0, first = 0, second = 0;
    for (int point = 0; point < 10000; point++) {
        double tau = 0.01 * (point + 0.5), precision = 1 / 25.0, pull = 0, deviance = 0;
        for (int i = 0; i < 8; i++) {
            double variance = sigma[i] * sigma[i] + tau * tau;
            precision += 1 / variance;
            pull += y[i] / variance;
            deviance += log(variance) + y[i] * y[i] / variance;
        }
        double mean = pull / precision;
        double density = exp((pull * mean - deviance - log(precision)) / 2) / (25 + tau * tau);
        mass += density;
        first += density * mean;
        second += density * (mean * mean + 1 / precision);
    }
    kiln_data_destroy(data);
    double mean = first / mass, sd = sqrt(second / mass - mean * mean);
    assert_close(fitted("mu", "mean"), mean, 0.2 * sd, 0);
    assert_close(fitted("mu", "sd"), sd, 0, 0.15);
    assert_true(fitted("theta[0]", "mean") > fitted("theta[4]", "mean"));
}

static double number_after(const char *text, const char *line, const char *word) {
    const char *at = strstr(text, line);
    assert_true(at && (at = strstr(at, word)));
    return strtod(at + strlen(word), NULL);
}

static void the_handwritten_guide_reaches_the_exact_posterior(void **state) {
    (void)state;
    if (!files_exist(EXAMPLE("handwritten_guide"))) skip();
    const files_outcome *ran = files_run(EXAMPLE("handwritten_guide"), "");
    assert_exits(ran, 0);
    assert_string_equal(ran->err, "");
    double mean = number_after(ran->out, "exact", "mean"),
           sd = number_after(ran->out, "exact", "sd");
    assert_close(mean, 241.6 / 24.25, 1e-4, 0);
    assert_close(number_after(ran->out, "fitted", "mean"), mean, 0.2 * sd, 0);
    assert_close(number_after(ran->out, "fitted", "sd"), sd, 0, 0.15);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(doctor_visits_matches_the_reference),
        KILN_TEST_ON_COMPILED_DEVICES(radon_recovers_its_values),
        KILN_TEST_ON_COMPILED_DEVICES(logistic_recovers_its_values),
        KILN_TEST_ON_COMPILED_DEVICES(eight_schools_finds_the_mean_effect),
        KILN_TEST_ON_COMPILED_DEVICES(multilevel_recovers_its_values),
        cmocka_unit_test(the_handwritten_guide_reaches_the_exact_posterior),
    };
    return cmocka_run_group_tests(tests, set_up, files_leave_folder);
}
