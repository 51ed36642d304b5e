/* Models that people bring to a GPU, written as they would write them, with synthetic data.
 * A case is a model with settings, written scvi, scvi:batch=257:tf32 or dmm:tiny. Each call that
 * returns false has printed the reason to standard error.
 *
 *     bench_real c;
 *     if (bench_real_parse("dmm:batch=257", &c) && bench_real_blank(&c)) {
 *         kiln_svi_options options = bench_real_options(&c, "cpu");
 *         ...
 *     }
 *     bench_real_destroy(&c);
 */
#ifndef KILN_BENCH_REAL_H
#define KILN_BENCH_REAL_H

#include "bench/workloads/arrays.h"
#include "bench/workloads/measure.h"

enum { BENCH_MAX_SIZES = 10 };

typedef struct bench_size {
    const char *name;
    int64_t full;
    /* Small enough for the reference backend. A tiny batch divides its rows, so that Kiln weights
     * them all alike, as a peer does. */
    int64_t tiny;
    int64_t least; /* if not 0, the scale multiplies the size, down to this */
} bench_size;

/* What a step's forward pass must compute, however it is compiled. */
typedef struct bench_work {
    double products; /* multiply-adds of matrix products, factors and solves */
    double elements; /* activations, densities, draws and parameters */
} bench_work;

typedef struct bench_real bench_real;

typedef struct bench_real_model {
    const char *name;
    kiln_model model, guide;         /* their context is a bench_real */
    bool (*allocate)(bench_real *c); /* adds the arrays */
    void (*generate)(bench_real *c); /* fills them */
    bench_work (*work)(const int64_t *sizes);
    bench_size sizes[BENCH_MAX_SIZES + 1]; /* up to one with no name */
} bench_real_model;

/* It must not move while a fit uses it. */
struct bench_real {
    const bench_real_model *of;
    int64_t sizes[BENCH_MAX_SIZES]; /* in the order of the model's */
    int workers, precision;
    bool tf32, sparse_updates;
    bool automatic;  /* with Kiln's own guide and optimizer */
    bool no_dropout; /* no peer can be handed its draws */
    bench_arrays arrays;
};

const bench_real_model *bench_real_model_at(int index); /* NULL past the last */

/* The settings are tiny, scale=X, SIZE=N, workers=N, precision=64, tf32, sparse and auto. A size
 * that is set is not scaled. The case has no data yet. */
bool bench_real_parse(const char *text, bench_real *c);
/* Gives the case its data, which is the same for any number of threads. */
bool bench_real_generate(bench_real *c);
/* Gives it zeros of the same shapes at almost no cost, for describing a fit and not for steps. */
bool bench_real_blank(bench_real *c);
void bench_real_destroy(bench_real *c);

/* Plain Adam at 0.001 with one particle, and a mean-field guide unless the model has its own. */
kiln_svi_options bench_real_options(bench_real *c, const char *device);

/* A step's work as one number of multiply-adds. */
double bench_real_work(const bench_real *c);

/* Times a case that has no data yet, and then with each size moved up by one, doubled and halved,
 * for about `seconds` each. Prints a line for each. It fails only if one could not be timed. */
bool bench_real_sweep(const char *name, const bench_real *base, const char *device, double seconds);

/* One step of a fit in float64 and without dropout. The gradient's array BENCH_DRAWN "SITE" is that
 * latent's value in the step, and BENCH_DRAWN "rows" its minibatch; no other parameter has such a
 * name. */
#define BENCH_DRAWN "drawn."
typedef struct bench_snapshot {
    int64_t step;
    double loss;
    kiln_values *parameters, *gradient;
} bench_snapshot;

/* Destroy the snapshot even on failure. */
bool bench_real_snapshot(bench_real *c, const char *device, bench_snapshot *snapshot);
void bench_snapshot_destroy(bench_snapshot *snapshot);

#endif
