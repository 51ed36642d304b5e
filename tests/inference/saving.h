/* What the tests of checkpoints share: a model with every kind of state, and comparing files. */
#ifndef KILN_TESTS_INFERENCE_SAVING_H
#define KILN_TESTS_INFERENCE_SAVING_H

#include "io/binary/safetensors.h"
#include "tests/inference/fitting.h"
#include "tests/support/files.h"

#include <kiln/layers.h>

/* Full-rank and per-row latents, minibatches, levels, frozen values, parameters, running state. */
static inline void stateful_model(void *context) {
    (void)context;
    kiln_tensor x = kiln_standardize("x", kiln_input("x")), level = {0};
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1));
    KILN_PLATE("group", kiln_levels("group")) {
        level = kiln_sample("level", kiln_normal(0, tau));
    }
    KILN_PLATE("rows", kiln_rows(), .batch = 17) {
        kiln_tensor shift = kiln_batch_norm("norm", kiln_unsqueeze(kiln_subsample(x, 0), -1));
        kiln_tensor mean = kiln_take(level, kiln_subsample(kiln_codes("group"), 0), 0);
        kiln_tensor z = kiln_sample("z", kiln_normal(kiln_add(mean, kiln_sum(shift, -1)), 0.5));
        kiln_observe("y", kiln_poisson_log(z), kiln_subsample(kiln_input("y"), 0));
    }
}

/* A float64 fit of that model, after `steps` more steps from the checkpoint `from`, or from the
 * start if that is NULL; it is saved as `to`. */
static inline void save_after(const char *from, int steps, const char *to, const char *device,
                              int workers) {
    kiln_data *data = count_data();
    kiln_svi_options options =
        KILN_SVI_OPTIONS_(.model = stateful_model, .data = data, .device = device,
                          .workers = workers, .plain_start = true);
    if (!from) options.seed = 7, options.precision = 64;
    kiln_svi *fit =
        MUST(from ? kiln_svi_load_with(from, &options) : kiln_svi_create_with(&options));
    assert_null(kiln_svi_warning(fit, 0));
    assert_ok(kiln_svi_run(fit, steps));
    assert_ok(kiln_svi_save(fit, to));
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static inline bool same_bytes(const char *path, const char *other) {
    kiln_mapping a = {0}, b = {0};
    assert_ok(kiln_mapping_open(path, &a));
    assert_ok(kiln_mapping_open(other, &b));
    bool same = a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
    kiln_mapping_close(&a);
    kiln_mapping_close(&b);
    return same;
}

/* The same header, byte for byte, and the same numbers up to rounding. */
static inline void assert_same_checkpoint(const char *path, const char *expected) {
    kiln_mapping a = {0}, b = {0};
    kiln_safetensors got = {0}, want = {0};
    assert_ok(kiln_mapping_open(path, &a));
    assert_ok(kiln_mapping_open(expected, &b));
    assert_ok(kiln_safetensors_parse(path, a, &got));
    assert_ok(kiln_safetensors_parse(expected, b, &want));
    assert_int_equal(a.size, b.size);
    assert_memory_equal(a.bytes, b.bytes, (const char *)got.arrays[0].values - a.bytes);
    for (int i = 0; i < want.count; i++) {
        const double *x = got.arrays[i].values, *y = want.arrays[i].values;
        int64_t count =
            want.arrays[i].dtype == KILN_F64 ? kiln_shape_count(want.arrays[i].shape) : 0;
        for (int64_t at = 0; at < count; at++) assert_close(x[at], y[at], 1e-7, 1e-7);
    }
    kiln_safetensors_free(&got);
    kiln_safetensors_free(&want);
    kiln_mapping_close(&a);
    kiln_mapping_close(&b);
}

#endif
