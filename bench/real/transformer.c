/* A classifier of texts: embedded words, one block of attention and a perceptron, each after a
 * layer norm, and a Bayesian last layer on the mean over the positions. */
#include "bench/real/models.h"

enum { TEXTS, LENGTH, WORDS, BATCH, HEADS, HEAD_WIDTH, HIDDEN, CLASSES };

static void model(void *context) {
    const int64_t *n = sizes_of(context), width = n[HEADS] * n[HEAD_WIDTH];
    kiln_tensor positions = kiln_weights("positions", kiln_sizes(n[LENGTH], width));
    KILN_PLATE("texts", n[TEXTS], .batch = n[BATCH]) {
        kiln_tensor words = kiln_subsample(kiln_index("words", .size = n[WORDS]), 0);
        kiln_tensor h = kiln_add(kiln_embedding("embedding", words, n[WORDS], width), positions);
        h = kiln_add(h, kiln_attention("attention", kiln_layer_norm("norm1", h), n[HEADS]));
        kiln_tensor wide = kiln_gelu(kiln_linear("widen", kiln_layer_norm("norm2", h), n[HIDDEN]));
        h = kiln_add(h, kiln_linear("narrow", wide, width));
        kiln_tensor logits =
            kiln_linear("out", kiln_mean(h, 1), n[CLASSES], .prior = kiln_normal(0, 1));
        kiln_observe("label", kiln_categorical_logits(logits),
                     kiln_subsample(kiln_index("label", .size = n[CLASSES]), 0));
    }
}

static bench_work work(const int64_t *n) {
    double width = (double)n[HEADS] * n[HEAD_WIDTH], positions = (double)n[BATCH] * n[LENGTH];
    double weights = width * (4 * width + 2 * n[HIDDEN]);
    double activations = 9 * width + n[HIDDEN] + 2.0 * n[HEADS] * n[LENGTH];
    return (bench_work){positions * (weights + 2 * width * n[LENGTH]),
                        positions * activations + weights + width * (n[WORDS] + n[LENGTH])};
}

/* ---- Data: a few words are most of the text, and one in twenty depends on the class ---- */

static bool allocate(bench_real *c) {
    return bench_arrays_add(&c->arrays, "words", KILN_I32, c->sizes[TEXTS], c->sizes[LENGTH]) &&
           bench_arrays_add(&c->arrays, "label", KILN_I32, c->sizes[TEXTS]);
}

static void draw_text(void *c, int64_t text) {
    const int64_t *n = sizes_of(c);
    int32_t *words = (int32_t *)array_of(c, 0) + text * n[LENGTH];
    uint64_t state = stream(0, text);
    int32_t label = ((int32_t *)array_of(c, 1))[text] = skewed_index(&state, n[CLASSES], 1);
    for (int64_t i = 0; i < n[LENGTH]; i++) {
        int64_t shift = uniform(&state) < 0.05F ? label * n[WORDS] / n[CLASSES] : 0;
        words[i] = (int32_t)((skewed_index(&state, n[WORDS], 4) + shift) % n[WORDS]);
    }
}

static void generate(bench_real *c) { bench_parallel_for(c->sizes[TEXTS], draw_text, c); }

const bench_real_model bench_transformer = {
    .name = "transformer",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[TEXTS] = {"texts", 120000, 12, 256},
              [LENGTH] = {"length", 128, 5, 0},
              [WORDS] = {"words", 10000, 11, 0},
              [BATCH] = {"batch", 64, 4, 0},
              [HEADS] = {"heads", 4, 2, 0},
              [HEAD_WIDTH] = {"head_width", 32, 3, 0},
              [HIDDEN] = {"hidden", 512, 7, 0},
              [CLASSES] = {"classes", 4, 3, 0}},
};
