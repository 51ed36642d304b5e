/* Moving chains between a posterior's modes, under the target that warp.h describes. A *jump*
 * proposes another frame for the same position, and so lands at the like place in another mode. A
 * *handover* draws the frame given the latents, so that a chain can also walk from mode to mode. */
#ifndef KILN_INFERENCE_HMC_JUMPS_H
#define KILN_INFERENCE_HMC_JUMPS_H

#include "inference/svi/fit.h"

struct kiln_ensemble;

typedef struct kiln_jumps {
    kiln_atlas atlas; /* the fit's, in units of the guide's noise; it has no frames if they stay */
    double *heights;  /* as in warp.h */
    int64_t *visits;  /* to each frame: runs of a chain's draws that lie in it */
    double *drawn;    /* each chain's frame at the latest draw */
} kiln_jumps;

/* For a started job that has inherited nothing: writes its parameters and frames. Free the jumps
 * even on failure. */
kiln_status kiln_jumps_start(struct kiln_ensemble *ensemble, kiln_svi *fit);
void kiln_jumps_free(kiln_jumps *jumps);
/* Gives the frames a chain each, in turn, so that R-hat can tell if the chains stay in them. */
kiln_status kiln_jumps_scatter(struct kiln_ensemble *ensemble);

/* Takes a handover and some jumps, each of which costs a leapfrog. */
kiln_status kiln_jumps_take(struct kiln_ensemble *ensemble);
int kiln_jumps_cost(const kiln_jumps *jumps);

/* Follows a change of the joint positions x to R^-1 (x - mean). `root` has R' in its upper
 * triangle.
 */
kiln_status kiln_jumps_reframe(struct kiln_ensemble *ensemble, const double *mean,
                               const double *root);

/* Counts the visits that begin at this draw, which may be a run's first. */
kiln_status kiln_count_visits(struct kiln_ensemble *ensemble, bool first);
/* Whether a mode has had too few of them for the sds to be known. */
bool kiln_lacks_visits(const kiln_jumps *jumps);
/* Its rough share of the mass; 1 if there are no jumps. */
double kiln_lightest_mode(const kiln_jumps *jumps);

#endif
