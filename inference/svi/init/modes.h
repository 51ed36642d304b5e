/* The optima that a search has found, and which of them are modes that a posterior needs. */
#ifndef KILN_INFERENCE_SVI_INIT_MODES_H
#define KILN_INFERENCE_SVI_INIT_MODES_H

#include "inference/svi/init/curvature.h"

#define KILN_NOTICED_VARIANCE 0.1 /* as a share; it is 5% of a deviation */
/* In nats. A mode that is lighter by the first would hold none of a run's draws. */
#define KILN_NEGLIGIBLE_MASS 9.0
#define KILN_LEAST_VALLEY 1.0

typedef struct kiln_candidate {
    double *point;
    kiln_scaling scaling;
    double value;   /* of the surface */
    double loss;    /* the negative ELBO of a normal there; infinite if there is no candidate */
    bool converged; /* the descent ended at an optimum */
    double share;   /* of a rival: the most of a global coordinate's variance that is due to it */
} kiln_candidate;

void kiln_candidate_free(kiln_candidate *candidate);

/* It starts as {0}. */
typedef struct kiln_modes {
    kiln_candidate *items;
    int count;
} kiln_modes;

/* Copies an optimum, and returns true, unless it is known or has next to no mass beside the best so
 * far. */
bool kiln_modes_add(kiln_modes *modes, kiln_surface *surface, const kiln_candidate *optimum,
                    const kiln_candidate *best);
void kiln_modes_free(kiln_modes *modes);

/* Each coordinate is -1 if there is no such mode. */
typedef struct kiln_rivals {
    int64_t swapped; /* in which a copy of a mode has its labels swapped */
    int64_t apart;   /* in which the mode that matters most of the others lies furthest off */
    double mass;     /* of that one, roughly, as a share of the best's */
} kiln_rivals;

/* Leaves the best's rivals in `modes`, by their shares: those that valleys part from the best and
 * from each other, and that are no relabellings. If none of them matters, it leaves none. */
kiln_rivals kiln_keep_rivals(kiln_modes *modes, kiln_surface *surface, const kiln_candidate *best);

#endif
