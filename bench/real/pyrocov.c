/* After PyR0 (Obermeyer et al., 2022): viral lineages compete in each place by multinomial logistic
 * growth, at rates that are regressed on their mutations. */
#include "bench/real/models.h"

enum { PLACES, TIMES, LINEAGES, MUTATIONS };

static void model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor counts = kiln_input("counts");
    kiln_tensor time = kiln_unsqueeze(kiln_sub(kiln_div(kiln_arange(n[TIMES]), n[TIMES]), 0.5), -1);
    kiln_tensor effects = kiln_sample("effects", kiln_iid(kiln_laplace(0, 0.05), n[MUTATIONS]));
    kiln_tensor rate_sd = kiln_sample("rate_sd", kiln_log_normal(-2, 1));
    kiln_tensor level_sd = kiln_sample("level_sd", kiln_log_normal(0, 1));
    kiln_tensor mean_level = kiln_sample("mean_level", kiln_iid(kiln_normal(0, 2), n[LINEAGES]));
    kiln_tensor mean_rate = kiln_matmul(kiln_input("mutations"), effects);
    KILN_PLATE("places", n[PLACES]) {
        kiln_tensor rate = kiln_sample("rate", kiln_to_event(kiln_normal(mean_rate, rate_sd), 1));
        kiln_tensor level =
            kiln_sample("level", kiln_to_event(kiln_normal(mean_level, level_sd), 1));
        kiln_tensor logits =
            kiln_add(kiln_unsqueeze(level, 1), kiln_mul(kiln_unsqueeze(rate, 1), time));
        kiln_distribution each = kiln_multinomial_logits(kiln_sum(counts, -1), logits);
        kiln_observe("counts", kiln_to_event(each, 1), counts);
    }
}

static bench_work work(const int64_t *n) {
    double per_lineage = (double)n[PLACES] * (n[TIMES] + 2 * 3) + n[MUTATIONS];
    return (bench_work){.elements = n[LINEAGES] * per_lineage};
}

/* ---- Data: 80 genomes for each place and time, and lineages with 2% of the mutations ---- */

enum { PLACE, LEVEL, MUTATION };

static bool allocate(bench_real *c) {
    const int64_t *n = c->sizes;
    return bench_arrays_add(&c->arrays, "counts", KILN_F32, n[PLACES], n[TIMES], n[LINEAGES]) &&
           bench_arrays_add(&c->arrays, "mutations", KILN_F32, n[LINEAGES], n[MUTATIONS]);
}

static void draw_place(void *c, int64_t place) {
    const int64_t *n = sizes_of(c), lineages = n[LINEAGES];
    uint64_t state = stream(PLACE, place);
    for (int64_t t = 0; t < n[TIMES]; t++) {
        float *counts = (float *)array_of(c, 0) + (place * n[TIMES] + t) * lineages, total = 0;
        float time = (float)t / (float)n[TIMES] - 0.5F;
        for (int64_t i = 0; i < lineages; i++) {
            uint64_t lineage = stream(LEVEL, i);
            float level = 2 * normal(&lineage) + truth(LEVEL, (place + 1) * lineages + i);
            float rate = 1.8F * normal(&lineage); /* as of 40 mutations' effects, summed */
            total += counts[i] = expf(level + rate * time);
        }
        for (int64_t i = 0; i < lineages; i++) counts[i] = poisson(&state, 80 * counts[i] / total);
    }
}

static void generate(bench_real *c) {
    float *mutations = array_of(c, 1);
    uint64_t state = stream(MUTATION, 0);
    for (int64_t i = 0; i < c->sizes[LINEAGES] * c->sizes[MUTATIONS]; i++) {
        mutations[i] = uniform(&state) < 0.02F;
    }
    bench_draw_and_repeat(c, 100, draw_place);
}

const bench_real_model bench_pyrocov = {
    .name = "pyrocov",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[PLACES] = {"places", 1500, 3, 4},
              [TIMES] = {"times", 48, 5, 0},
              [LINEAGES] = {"lineages", 1500, 11, 0},
              [MUTATIONS] = {"mutations", 2000, 37, 0}},
};
