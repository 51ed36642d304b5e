/* Observations beside what the model predicts for them, within a bounded amount of work. */
#ifndef KILN_REPORT_REPLICATES_H
#define KILN_REPORT_REPLICATES_H

#include "report/report.h"

enum { KILN_MOST_COMPARED = 1000, KILN_MOST_REPLICATES = 200 };

typedef struct kiln_replicates {
    int count;
    int size;           /* how many observations are compared; none is missing or masked */
    int64_t population; /* the site's elements */
    bool sampled;       /* only some of those were looked at */
    double *observed;   /* then the `count` replicates, each of `size`; the caller frees this */
} kiln_replicates;

static inline double *kiln_replicate(const kiln_replicates *made, int number) {
    return made->observed + (ptrdiff_t)(number + 1) * made->size;
}

/* For an observed site of the subject's trace. The error says why there are none. `budget` is
 * about how many elements may be computed, and is lessened by as many as were. */
kiln_status kiln_replicates_make(const kiln_subject *subject, const kiln_site *site, double *budget,
                                 kiln_replicates *made);

#endif
