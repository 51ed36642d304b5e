/* scVI (Lopez et al., 2018): an autoencoder of single cells' counts, which are zero-inflated
 * negative binomial. The decoder knows each cell's sample, and the KL term is warmed up. */
#include "bench/real/models.h"

enum { CELLS, GENES, BATCH, HIDDEN, LATENT, SAMPLES };
enum { WARM_UP_STEPS = 2000 };

static kiln_tensor warm_up(void) {
    return kiln_minimum(1, kiln_div(kiln_add(kiln_step(), 1), WARM_UP_STEPS));
}

static void model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor dispersion = kiln_exp(kiln_param("log_dispersion", kiln_full(0.0, n[GENES])));
    KILN_PLATE("cells", n[CELLS], .batch = n[BATCH]) {
        kiln_tensor counts = kiln_subsample(kiln_input("counts"), 0), z = {0};
        KILN_SCALE(warm_up()) {
            z = kiln_sample("z", kiln_iid(kiln_normal(0, 1), n[LATENT]));
        }
        kiln_tensor sample = kiln_subsample(kiln_index("sample", .size = n[SAMPLES]), 0);
        kiln_tensor one_hot =
            kiln_mul(1.0, kiln_eq(kiln_unsqueeze(sample, -1), kiln_arange(n[SAMPLES])));
        kiln_tensor h = kiln_linear("decoder", kiln_concatenate(z, one_hot, -1), n[HIDDEN]);
        h = kiln_relu(kiln_batch_norm("decoder.norm", h));
        kiln_tensor log_total = kiln_unsqueeze(kiln_log(kiln_sum(counts, -1)), -1);
        kiln_tensor log_share = kiln_log_softmax(kiln_linear("share", h, n[GENES]), -1);
        kiln_distribution each = kiln_zero_inflated_logits(
            kiln_negative_binomial2(kiln_exp(kiln_add(log_total, log_share)), dispersion),
            kiln_linear("gate", h, n[GENES]));
        kiln_observe("counts", kiln_to_event(each, 1), counts);
    }
}

static void guide(void *context) {
    const bench_real *c = context;
    const int64_t *n = c->sizes;
    KILN_PLATE("cells", n[CELLS], .batch = n[BATCH]) {
        kiln_tensor counts = kiln_subsample(kiln_input("counts"), 0);
        kiln_tensor h = kiln_linear("encoder", kiln_log1p(counts), n[HIDDEN]);
        h = kiln_relu(kiln_batch_norm("encoder.norm", h));
        if (!c->no_dropout) h = kiln_dropout("encoder.dropout", h, 0.1);
        kiln_tensor loc = kiln_linear("loc", h, n[LATENT]);
        kiln_tensor scale = kiln_add(kiln_softplus(kiln_linear("scale", h, n[LATENT])), 1e-4);
        KILN_SCALE(warm_up()) {
            kiln_sample("z", kiln_to_event(kiln_normal(loc, scale), 1));
        }
    }
}

static bench_work work(const int64_t *n) {
    double weights = (double)n[HIDDEN] * (3 * n[GENES] + 3 * n[LATENT] + n[SAMPLES]);
    double activations = 4 * n[GENES] + 4 * n[HIDDEN] + 3 * n[LATENT];
    return (bench_work){n[BATCH] * weights, n[BATCH] * activations + weights};
}

/* ---- Data: ten factors behind counts that are mostly 0 ---- */

enum { CELL, LOADING, BASELINE, SAMPLE, FACTORS = 10 };

static bool allocate(bench_real *c) {
    return bench_arrays_add(&c->arrays, "counts", KILN_F32, c->sizes[CELLS], c->sizes[GENES]) &&
           bench_arrays_add(&c->arrays, "sample", KILN_I32, c->sizes[CELLS]);
}

static void draw_cell(void *c, int64_t cell) {
    int64_t genes = sizes_of(c)[GENES];
    float *counts = (float *)array_of(c, 0) + cell * genes, z[FACTORS];
    uint64_t state = stream(CELL, cell);
    for (int k = 0; k < FACTORS; k++) z[k] = 0.25F * normal(&state);
    for (int64_t gene = 0; gene < genes; gene++) {
        uint64_t loadings = stream(LOADING, gene);
        float log_mean = truth(BASELINE, gene) - 1.5F;
        for (int k = 0; k < FACTORS; k++) log_mean += z[k] * normal(&loadings);
        float mean = expf(log_mean) * unit_gamma(&state, 2);
        counts[gene] = poisson(&state, mean);
    }
    counts[cell % genes]++; /* the model takes the logarithm of a cell's total */
}

static void generate(bench_real *c) {
    bench_draw_and_repeat(c, 8192, draw_cell);
    int32_t *sample = array_of(c, 1);
    uint64_t state = stream(SAMPLE, 0);
    for (int64_t i = 0; i < c->sizes[CELLS]; i++) {
        sample[i] = skewed_index(&state, c->sizes[SAMPLES], 1);
    }
}

const bench_real_model bench_scvi = {
    .name = "scvi",
    .model = model,
    .guide = guide,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[CELLS] = {"cells", 100000, 21, 2048},
              [GENES] = {"genes", 2000, 19, 0},
              [BATCH] = {"batch", 1024, 7, 0},
              [HIDDEN] = {"hidden", 128, 6, 0},
              [LATENT] = {"latent", 10, 2, 0},
              [SAMPLES] = {"samples", 8, 3, 0}},
};
