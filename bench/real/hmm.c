/* A hidden Markov model of many series, with normal emissions and its states summed out. Every step
 * reads all the series. */
#include "bench/real/models.h"

enum { SERIES, STEPS, STATES };

static void model(void *context) {
    const int64_t *n = sizes_of(context), states = n[STATES];
    kiln_tensor moves =
        kiln_sample("moves", kiln_iid(kiln_dirichlet(kiln_full(1.0, states)), states));
    kiln_tensor loc = kiln_sample("loc", kiln_iid(kiln_normal(0, 5), states));
    kiln_tensor scale = kiln_sample("scale", kiln_iid(kiln_log_normal(0, 1), states));
    KILN_PLATE("series", n[SERIES]) {
        kiln_distribution chain = kiln_discrete_hmm(kiln_full(0.0, states), kiln_log(moves),
                                                    kiln_normal(loc, scale), n[STEPS]);
        kiln_observe("y", chain, kiln_input("y"));
    }
}

static bench_work work(const int64_t *n) {
    double cells = (double)n[SERIES] * n[STEPS] * n[STATES];
    return (bench_work){cells * n[STATES], 2 * cells};
}

/* ---- Data: a chain that leaves its state once in ten steps ---- */

enum { PATH, LEVEL };

static bool allocate(bench_real *c) {
    return bench_arrays_add(&c->arrays, "y", KILN_F32, c->sizes[SERIES], c->sizes[STEPS]);
}

static void draw_series(void *c, int64_t series) {
    const int64_t *n = sizes_of(c);
    float *y = (float *)array_of(c, 0) + series * n[STEPS], level = 0;
    uint64_t state = stream(PATH, series);
    for (int64_t t = 0; t < n[STEPS]; t++) {
        if (t == 0 || uniform(&state) < 0.1F) {
            level = 3 * truth(LEVEL, skewed_index(&state, n[STATES], 1));
        }
        y[t] = level + 0.5F * normal(&state);
    }
}

static void generate(bench_real *c) { bench_parallel_for(c->sizes[SERIES], draw_series, c); }

const bench_real_model bench_hmm = {
    .name = "hmm",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[SERIES] = {"series", 4000, 5, 64},
              [STEPS] = {"steps", 200, 7, 0},
              [STATES] = {"states", 32, 3, 0}},
};
