/* The models, each of which has a file with its data and its work, and what those files share. */
#ifndef KILN_BENCH_REAL_MODELS_H
#define KILN_BENCH_REAL_MODELS_H

#include "bench/real/real.h"
#include "bench/workloads/draws.h"

extern const bench_real_model bench_scvi, bench_cell2loc, bench_bpmf, bench_pyrocov, bench_svgp,
    bench_dmm, bench_cnn, bench_gp, bench_hmm, bench_transformer, bench_irt, bench_deep_gamma,
    bench_mmm, bench_flow, bench_crossed;

static inline const int64_t *sizes_of(const void *context) {
    return ((const bench_real *)context)->sizes;
}

/* The values of the case's array, by the order in which it was added. */
static inline void *array_of(const void *context, int index) {
    return ((const bench_real *)context)->arrays.each[index].values;
}

/* Draws the first rows of the case's first array and repeats them, as drawing all would be slow. */
void bench_draw_and_repeat(bench_real *c, int64_t distinct, void (*draw)(void *c, int64_t row));

#endif
