/* Networks inside plates give the same fit on any number of workers, with no word about them. */
#include "io/data/data.h"
#include "tests/inference/fitting.h"

#include <gsl/gsl_statistics_float.h>
#include <kiln/layers.h>

enum { STEPS = 4 };

/* Adds an array of seeded numbers: normal ones, or whole ones below `levels`. */
static kiln_data *with_noise(kiln_data *data, const char *name, int levels, kiln_size_list sizes) {
    int64_t count = 1;
    for (int axis = 0; axis < sizes.count; axis++) count *= sizes.values[axis];
    float *values = MUST(calloc(count, sizeof *values));
    gsl_rng *random = gsl_rng_alloc(gsl_rng_taus2);
    gsl_rng_set(random, name[0]);
    for (int64_t i = 0; i < count; i++)
        values[i] = levels ? gsl_rng_uniform_int(random, levels) : gsl_ran_ugaussian(random);
    gsl_rng_free(random);
    if (!data) data = MUST(kiln_data_create());
    assert_ok(kiln_data_add_of(data, name, KILN_F32, values, sizes.count, sizes.values));
    free(values);
    return data;
}

static kiln_svi *fitted(kiln_model model, const kiln_data *data, const char *device, int workers) {
    kiln_svi *fit = MUST(kiln_svi_create(.model = model, .data = data, .device = device,
                                         .workers = workers, .precision = 64, .rate = 0.01));
    assert_string_equal(kiln_svi_facts_of(fit)->sharded_plate, "batch");
    assert_int_equal(kiln_svi_facts_of(fit)->workers, workers);
    assert_ok(kiln_svi_run(fit, STEPS));
    return fit;
}

/* A gradient that is zero but for rounding, as a key's bias has, moves its weight by about
 * rate * 1e-15 / Adam's epsilon in a step. */
static void assert_same_fit(kiln_svi *fit, kiln_svi *expected) {
    assert_same_losses(fit, expected, 1e-9);
    assert_same_values(MUST(kiln_svi_parameters(fit)), MUST(kiln_svi_parameters(expected)), 1e-6);
}

/* ---- Images with their rows first, and tokens with theirs last ---- */

enum { IMAGES = 128, TIME = 183, WORDS = 3 };

static void captions(void *context) {
    (void)context;
    KILN_PLATE("batch", IMAGES) {
        kiln_tensor seen = kiln_conv2d("eye", kiln_input("images"), 2, .kernel = 2, .stride = 20);
        kiln_tensor logits = kiln_linear("words", kiln_reshape(seen, IMAGES, -1), WORDS);
        KILN_PLATE("time", TIME, .dim = -2) {
            kiln_tensor said =
                kiln_eq(kiln_unsqueeze(kiln_input("tokens"), -1), kiln_arange(WORDS));
            kiln_observe("said", kiln_to_event(kiln_bernoulli_logits(logits), 1), said);
        }
    }
}

static void each_array_is_split_along_its_own_axis(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = with_noise(NULL, "images", 0, kiln_sizes(IMAGES, 3, 41, 266));
    with_noise(data, "tokens", WORDS, kiln_sizes(TIME, IMAGES));
    kiln_svi *oracle = fitted(captions, data, "reference", 1);
    kiln_svi *fit = fitted(captions, data, device, 2);
    assert_same_fit(fit, oracle);
    assert_int_equal(kiln_svi_facts_of(fit)->exchanges, 1);
    /* A GPU worker also holds partial sums and a ring of losses, which do not shrink. */
    kiln_svi *whole = fitted(captions, data, device, 1);
    assert_in_range(kiln_svi_facts_of(fit)->memory_bytes, 1,
                    0.7 * kiln_svi_facts_of(whole)->memory_bytes);
    kiln_svi_destroy(whole);
    kiln_svi_destroy(fit);
    kiln_svi_destroy(oracle);
    kiln_data_destroy(data);

    data = with_noise(NULL, "images", 0, kiln_sizes(IMAGES, 3, 2, 2));
    with_noise(data, "tokens", WORDS, kiln_sizes(IMAGES, TIME));
    assert_null(kiln_svi_create(.model = captions, .data = data, .device = device, .workers = 2));
    assert_error_contains("(128, 183, 3)");
    assert_error_contains("(183, 128, 3)");
    kiln_data_destroy(data);
}

/* ---- Masked convolutions ---- */

enum { TAPS = 9, OPEN_TAPS = 4 };

/* Each pixel is predicted from those above it and to its left. */
static void pixels(void *context) {
    (void)context;
    kiln_tensor mask = kiln_reshape(kiln_lt(kiln_arange(TAPS), OPEN_TAPS), 3, 3);
    KILN_PLATE("batch", 7) {
        kiln_tensor x = kiln_input("images");
        kiln_tensor h = kiln_conv2d("first", x, 2, .kernel = 3, .padding = 1, .mask = mask);
        h = kiln_relu(kiln_batch_norm("norm", h));
        h = kiln_conv2d("second", h, 1, .kernel = 3, .padding = 1, .mask = mask);
        kiln_observe("pixels", kiln_to_event(kiln_normal(h, 1), 3), x);
    }
}

static void masked_weights_stay_as_they_were(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = with_noise(NULL, "images", 0, kiln_sizes(7, 1, 4, 5));
    kiln_svi *oracle = fitted(pixels, data, "reference", 1);
    kiln_trace *start = MUST(kiln_trace_create(.model = pixels, .data = data));
    for (int workers = 1; workers <= 3; workers += 2) {
        kiln_svi *fit = fitted(pixels, data, device, workers);
        /* A forward pass alone, which must change nothing. */
        kiln_values *gradient = MUST(kiln_svi_gradient(workers == 3 ? fit : oracle, NULL));
        assert_same_fit(fit, oracle);
        kiln_values *after = MUST(kiln_svi_parameters(fit));
        for (int layer = 0; layer < 2; layer++) {
            const char *name = layer ? "second.weight" : "first.weight";
            double before[2 * TAPS];
            assert_ok(kiln_trace_values(start, name, before, 2 * TAPS));
            for (int i = 0; i < 2 * TAPS; i++) {
                bool masked = i % TAPS >= OPEN_TAPS;
                assert_true(before[i] != 0);
                assert_int_equal(elements_of(gradient, name)[i] == 0, masked);
                assert_int_equal(fabs(elements_of(after, name)[i] - before[i]) < 1e-15, masked);
            }
        }
        kiln_values_destroy(after);
        kiln_values_destroy(gradient);
        kiln_svi_destroy(fit);
    }
    kiln_trace_destroy(start);
    kiln_svi_destroy(oracle);
    kiln_data_destroy(data);
}

/* ---- A network of many layers, with few rows for its workers ---- */

enum { LENGTH = 6, FEATURES = 3 };

static void sequences(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("x");
    KILN_PLATE("batch", kiln_size(x, 0)) {
        kiln_tensor h = kiln_batch_norm("input", x, .channels_last = true, .momentum = 1);
        h = kiln_transpose(kiln_tanh(kiln_linear("in", h, 4)), 1, 2);
        h = kiln_conv1d("wave", h, 4, .kernel = 3, .dilation = 2, .padding = 2);
        h = kiln_transpose(kiln_batch_norm("norm", h), 1, 2);
        h = kiln_attention("look", h, 2, .dropout = 0.25);
        kiln_observe("y", kiln_normal(kiln_mean(kiln_sum(h, 2), 1), 1), kiln_input("y"));
    }
}

static void assert_whole_batch_statistics(kiln_svi *fit, const kiln_data *data, int rows) {
    kiln_source source;
    assert_ok(kiln_data_numbers(kiln_data_find(data, "x"), &source));
    const float *x = source.values;
    kiln_values *after = MUST(kiln_svi_parameters(fit));
    for (int feature = 0; feature < FEATURES; feature++) {
        assert_close(elements_of(after, "input.running_mean")[feature],
                     gsl_stats_float_mean(x + feature, FEATURES, rows * LENGTH), 1e-12, 0);
        assert_close(elements_of(after, "input.running_var")[feature],
                     gsl_stats_float_variance(x + feature, FEATURES, rows * LENGTH), 1e-12, 0);
    }
    kiln_values_destroy(after);
}

static void a_network_needs_no_placement(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    for (int rows = 5; rows >= 2; rows -= 3) {
        kiln_data *data = with_noise(NULL, "x", 0, kiln_sizes(rows, LENGTH, FEATURES));
        with_noise(data, "y", 0, kiln_sizes(rows));
        kiln_svi *oracle = fitted(sequences, data, "reference", 1);
        kiln_svi *fit = fitted(sequences, data, device, 4);
        assert_same_fit(fit, oracle);
        assert_whole_batch_statistics(fit, data, rows);
        kiln_svi_destroy(fit);
        kiln_svi_destroy(oracle);
        kiln_data_destroy(data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(each_array_is_split_along_its_own_axis),
        KILN_TEST_ON_EACH_DEVICE(masked_weights_stay_as_they_were),
        KILN_TEST_ON_EACH_DEVICE(a_network_needs_no_placement)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
