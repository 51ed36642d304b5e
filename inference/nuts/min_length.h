/* Lengthening trajectories that turn too soon.
 *
 * Along a curved ridge no metric fits, and the quick directions turn a trajectory while a slow one
 * has hardly moved. If some coordinates mix slowly, the warm-up tries a least length of several
 * times the usual, and keeps it if they then gain about as much as it costs. In a funnel they do
 * not, since there it is the energy that changes slowly. */
#ifndef KILN_INFERENCE_NUTS_MIN_LENGTH_H
#define KILN_INFERENCE_NUTS_MIN_LENGTH_H

#include "inference/nuts/tree.h"

typedef struct kiln_min_length {
    double least_time;         /* step size times leapfrogs; 0 for no limit */
    int64_t watched, baseline; /* transitions: so far, and before the trial. 0 if there is none */
    double time;               /* of those since the watch or the trial began */
    double usual_time, usual_worth;
    double *previous, *jumps, *weights; /* vectors; only slow coordinates have a weight */
} kiln_min_length;

/* Free it even on failure. */
kiln_status kiln_min_length_init(kiln_min_length *reach, const kiln_space *space);
void kiln_min_length_free(kiln_min_length *reach);

/* Forgets all, and watches a window of that length if it is long enough. */
void kiln_min_length_restart(kiln_min_length *reach, const kiln_space *space, const double *point,
                             int64_t length);
/* After each transition, once `points` has its point. */
void kiln_min_length_learn(kiln_min_length *reach, kiln_space *space, const kiln_points *points,
                           const double *point, double time);
/* The depth below which U-turns are to be ignored. */
int kiln_min_length_depth(const kiln_min_length *reach, double step, int max_depth);

#endif
