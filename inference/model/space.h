/* The unconstrained space that a chain moves in, as one worker sees it. Its vectors hold the
 * coordinates that all workers have, and then those of this worker's rows. Workers that share a
 * chain make the same calls, and base every decision on sums, in which all get the same bits. */
#ifndef KILN_INFERENCE_MODEL_SPACE_H
#define KILN_INFERENCE_MODEL_SPACE_H

#include "inference/model/density.h"

typedef struct kiln_space {
    int64_t size;      /* of this worker's vectors */
    int64_t shared;    /* how many of their coordinates all workers have */
    int64_t counted;   /* the first that this worker adds to sums: only one counts those shared */
    int64_t dimension; /* over all workers */
    const int64_t *places; /* of each coordinate among all of them */
    kiln_port *port;       /* from a position to the log density and its gradient */
    kiln_worker *worker;   /* NULL if it has the chain to itself */
    int64_t evaluations;
    bool unlike; /* the workers have been seen to round differently */
    bool failed; /* a device or worker has; from then on sums and densities are NaN */
} kiln_space;

/* In a task, on a worker that has the density's program. The space borrows from the density. */
kiln_status kiln_space_open(kiln_space *space, kiln_density *density, kiln_worker *worker);

/* A point is one array: the position, the log density there, and its gradient. */
static inline int64_t kiln_point_size(const kiln_space *space) { return 2 * space->size + 1; }
static inline double kiln_log_density(const kiln_space *space, const double *point) {
    return point[space->size];
}
static inline const double *kiln_gradient(const kiln_space *space, const double *point) {
    return point + space->size + 1;
}

/* Fills in a point from its position. */
void kiln_space_evaluate(kiln_space *space, double *point);
/* Gives all workers the first one's copy of two arrays, which rounding could set apart. */
void kiln_space_broadcast(kiln_space *space, double *a, int64_t a_count, double *b,
                          int64_t b_count);
/* The same for all that they share of a point. */
void kiln_space_align(kiln_space *space, double *point);
/* Adds up the workers' parts, in place. */
void kiln_space_sum(kiln_space *space, double *parts, int64_t count);
/* Returns the sum of the workers' parts. If they are unlike, the first one's copy of the vector's
 * shared coordinates rides along and replaces theirs. Each works out the gradient of their prior by
 * itself, and a copy that strays feels only that force, which may drive it further at every
 * leapfrog. `scratch` is one longer than a vector. */
double kiln_space_sum_aligning(kiln_space *space, double part, double *vector, double *scratch);
/* A worker's part of a sum that is to be the first worker's value. */
static inline double kiln_space_once(const kiln_space *space, double value) {
    return space->worker && space->worker->rank ? 0 : value;
}

/* This worker's part of a dot product. */
double kiln_space_dot(const kiln_space *space, const double *a, const double *b);

/* ---- Randomness, addressed so that the workers do not change it ---- */

typedef struct kiln_rng {
    uint64_t key;
    int chain;
    int64_t vectors; /* drawn so far */
    int64_t scalars; /* drawn since the latest vector */
} kiln_rng;

void kiln_rng_normals(kiln_rng *rng, const kiln_space *space, double *vector);
void kiln_rng_uniforms(kiln_rng *rng, const kiln_space *space, double *vector);
double kiln_rng_uniform(kiln_rng *rng);

#endif
