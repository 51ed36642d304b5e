/* Posteriors with known draws, for the tests of prediction. They run in a temporary folder. */
#ifndef KILN_TESTS_INFERENCE_PREDICTING_H
#define KILN_TESTS_INFERENCE_PREDICTING_H

#include "tests/support/devices.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>
#include <math.h>

static inline kiln_data *data_of(const char *text) {
    kiln_data *data = files_read_data(text[0] == '{' ? "data.json" : "data.csv", text);
    if (!data) fail_msg("%s", kiln_error());
    return data;
}

/* Fits for `steps`, and leaves the results in the folder "fit". A NULL guide is the automatic one.
 */
static inline void train(kiln_model model, kiln_model guide, const char *text, int64_t steps) {
    kiln_data *data = data_of(text);
    kiln_svi *fit = kiln_svi_create(.model = model, .guide = guide, .data = data,
                                    .device = "reference", .rate = 0.1);
    kiln_draws *draws =
        fit && kiln_svi_run(fit, steps) == KILN_OK ? kiln_svi_draws(fit, 1000) : NULL;
    if (!draws) fail_msg("%s", kiln_error());
    assert_ok(kiln_output_write("fit", .draws = draws));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static inline kiln_draws *try_with(const char *text, kiln_predict_options options) {
    kiln_data *data = data_of(text);
    options.data = data;
    if (!options.fit) options.fit = "fit";
    if (!options.device) options.device = "reference";
    kiln_draws *draws = kiln_predict_with(&options);
    kiln_data_destroy(data);
    return draws;
}

static inline kiln_draws *succeeded(kiln_draws *draws) {
    if (!draws) fail_msg("%s", kiln_error());
    return draws;
}

#define predicted(text, ...) succeeded(try_with(text, KILN_PREDICT_OPTIONS_(__VA_ARGS__)))
#define assert_refused(fragment, text, ...)                                                        \
    do {                                                                                           \
        assert_null(try_with(text, KILN_PREDICT_OPTIONS_(__VA_ARGS__)));                           \
        assert_error_contains(fragment);                                                           \
    } while (0)

/* Within four standard errors for 1,000 normal draws; an sd of 0 asks for a constant. */
#define assert_drawn(draws, name, element, expected_mean, expected_sd)                             \
    do {                                                                                           \
        kiln_summary got_;                                                                         \
        assert_ok(kiln_drawn_summary(kiln_draws_find(draws, name), element, &got_));               \
        assert_close(got_.mean, expected_mean, 4 * (expected_sd) / sqrt(1000) + 1e-3, 0);          \
        assert_close(got_.sd, expected_sd, 4 * (expected_sd) / sqrt(2000) + 1e-3, 0);              \
    } while (0)

#define assert_warns(draws, fragment)                                                              \
    assert_contains(kiln_draws_warning(draws, 0) ? kiln_draws_warning(draws, 0) : "", fragment)

/* A guide's site that all but fixes its latent. */
#define pin(name, value) kiln_sample(name, kiln_normal(kiln_param(name " at", value), 1e-6))

#endif
