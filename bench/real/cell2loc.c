/* After cell2location (Kleshchevnikov et al., 2022): how much of each type of cell lies in each
 * spot of a tissue, from the types' known signatures. Every step reads all the counts. */
#include "bench/real/models.h"

enum { SPOTS, GENES, TYPES };

static void model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor sensitivity = kiln_sample("sensitivity", kiln_iid(kiln_gamma(4, 4), n[GENES]));
    kiln_tensor ambient = kiln_sample("ambient", kiln_iid(kiln_gamma(1, 10), n[GENES]));
    kiln_tensor spread = kiln_sample("spread", kiln_iid(kiln_exponential(3), n[GENES]));
    kiln_tensor level = kiln_sample("level", kiln_iid(kiln_gamma(2, 2), n[TYPES]));
    KILN_PLATE("spots", n[SPOTS]) {
        kiln_tensor abundance =
            kiln_sample("abundance", kiln_to_event(kiln_gamma(kiln_mul(5, level), 5), 1));
        kiln_tensor detection = kiln_sample("detection", kiln_gamma(20, 20));
        kiln_tensor expression = kiln_matmul(abundance, kiln_input("signatures"));
        kiln_tensor mean = kiln_mul(kiln_add(kiln_mul(expression, sensitivity), ambient),
                                    kiln_unsqueeze(detection, -1));
        kiln_distribution each = kiln_negative_binomial2(mean, kiln_div(1, kiln_square(spread)));
        kiln_observe("counts", kiln_to_event(each, 1), kiln_input("counts"));
    }
}

static bench_work work(const int64_t *n) {
    double counts = (double)n[SPOTS] * n[GENES];
    double latents = (double)n[SPOTS] * (n[TYPES] + 1) + 3 * n[GENES];
    return (bench_work){counts * n[TYPES], counts + 3 * latents};
}

/* ---- Data: sparse signatures, and counts with a mean of about 1 ---- */

enum { SPOT, SIGNATURE };

static bool allocate(bench_real *c) {
    const int64_t *n = c->sizes;
    return bench_arrays_add(&c->arrays, "counts", KILN_F32, n[SPOTS], n[GENES]) &&
           bench_arrays_add(&c->arrays, "signatures", KILN_F32, n[TYPES], n[GENES]);
}

/* Joehnk's method, for a shape below 1. */
static float small_gamma(uint64_t *state, float shape) {
    for (;;) {
        float x = powf(uniform(state), 1 / shape), y = powf(uniform(state), 1 / (1 - shape));
        if (x + y <= 1) return unit_gamma(state, 1) * x / (x + y);
    }
}

static void draw_spot(void *c, int64_t spot) {
    const int64_t *n = sizes_of(c), genes = n[GENES];
    float *counts = (float *)array_of(c, 0) + spot * genes;
    const float *signatures = array_of(c, 1);
    uint64_t state = stream(SPOT, spot);
    for (int64_t type = 0; type < n[TYPES]; type++) {
        float abundance = unit_gamma(&state, 2);
        for (int64_t i = 0; i < genes; i++) counts[i] += abundance * signatures[type * genes + i];
    }
    for (int64_t i = 0; i < genes; i++) {
        float mean = counts[i] * unit_gamma(&state, 5);
        counts[i] = poisson(&state, mean);
    }
}

static void generate(bench_real *c) {
    float *signatures = array_of(c, 1);
    uint64_t state = stream(SIGNATURE, 0);
    for (int64_t i = 0; i < c->sizes[TYPES] * c->sizes[GENES]; i++) {
        signatures[i] = 0.1F * small_gamma(&state, 0.3F);
    }
    bench_draw_and_repeat(c, 1000, draw_spot);
}

const bench_real_model bench_cell2loc = {
    .name = "cell2loc",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[SPOTS] = {"spots", 10000, 11, 64},
              [GENES] = {"genes", 10000, 19, 0},
              [TYPES] = {"types", 40, 5, 0}},
};
