/* Observations beside what the model predicts for them. */
#ifndef KILN_REPORT_REPLICATES_H
#define KILN_REPORT_REPLICATES_H

#include "base/table.h"

#include <assert.h>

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

/* A position below `size` that looks random, and is the same for the same arguments. */
static inline int kiln_hashed_position(uint64_t seed, int64_t turn, int64_t size) {
    assert(size > 0);
    return (int)((kiln_hash_bytes(seed, &turn, sizeof turn) >> 16) % (uint64_t)size);
}

kiln_statistics kiln_statistics_of(const double *x, int64_t count); /* leaving out NaN */

#endif
