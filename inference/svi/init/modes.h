/* The optima that a search has found, and whether a fit of the best would miss much of another. */
#ifndef KILN_INFERENCE_SVI_INIT_MODES_H
#define KILN_INFERENCE_SVI_INIT_MODES_H

#include "inference/svi/init/curvature.h"

typedef struct kiln_candidate {
    double *point;
    kiln_scaling scaling;
    double value;   /* of the surface */
    double loss;    /* the negative ELBO of a normal there; infinite if there is no candidate */
    bool converged; /* the descent ended at an optimum */
} kiln_candidate;

/* Candidates without their scalings. It starts as {0}. */
typedef struct kiln_modes {
    kiln_candidate *items;
    int count;
} kiln_modes;

/* Copies an optimum, unless it has next to no mass beside the best so far. */
kiln_status kiln_modes_add(kiln_modes *modes, const kiln_surface *surface,
                           const kiln_candidate *optimum, const kiln_candidate *best);
void kiln_modes_free(kiln_modes *modes);

/* Each coordinate is -1 if there is no such mode. */
typedef struct kiln_rivals {
    int64_t swapped; /* in which a copy of the best has its labels swapped */
    int64_t apart;   /* in which the mode that matters most of the others lies furthest off */
    double mass;     /* of that one, roughly, as a share of the best's */
} kiln_rivals;

kiln_rivals kiln_find_rivals(const kiln_modes *modes, kiln_surface *surface,
                             const kiln_candidate *best);

#endif
