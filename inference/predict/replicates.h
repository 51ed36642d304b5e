/* Observations beside what the model predicts for them, within a bounded amount of work. */
#ifndef KILN_INFERENCE_PREDICT_REPLICATES_H
#define KILN_INFERENCE_PREDICT_REPLICATES_H

#include "ppl/core/trace.h"

#include <assert.h>
#include <kiln/output.h>

enum { KILN_MOST_COMPARED = 1000, KILN_MOST_REPLICATES = 200 };

enum { KILN_MEAN, KILN_SD, KILN_LEAST, KILN_LARGEST, KILN_ZEROS, KILN_STATISTICS };

typedef struct kiln_statistics {
    int64_t count;
    double of[KILN_STATISTICS];
} kiln_statistics;

typedef struct kiln_replicates {
    int count;
    int size;              /* how many observations are compared; none is missing or masked */
    int64_t population;    /* the site's elements */
    bool sampled;          /* only some of those were looked at */
    kiln_statistics whole; /* then of all, unless they are too many, which leaves its count 0 */
    double *observed;      /* then the `count` replicates, each of `size`; the caller frees this */
} kiln_replicates;

static inline double *kiln_replicate(const kiln_replicates *made, int number) {
    return made->observed + (ptrdiff_t)(number + 1) * made->size;
}

/* For an observed site of a trace of the given model, whose graph is current. The error says why
 * there are none. `budget` is about how many elements may be computed, and is lessened by as many
 * as were. */
kiln_status kiln_replicates_make(const kiln_output_options *given, const kiln_site *site,
                                 double *budget, kiln_replicates *made);

/* A position below `size` that looks random, and is the same for the same arguments. */
static inline int kiln_hashed_position(uint64_t seed, int64_t turn, int64_t size) {
    assert(size > 0);
    return (int)((kiln_hash_bytes(seed, &turn, sizeof turn) >> 16) % (uint64_t)size);
}

/* censoring.c: `bounds` has one for each observation; `sign` is 1 for upper ones, -1 for lower. */
void kiln_replicates_censor(kiln_replicates *made, const double *bounds, double sign);

kiln_statistics kiln_statistics_of(const double *x, int64_t count); /* leaving out NaN */

#endif
