/* Choosing the step size and the length of trajectories, which all chains share, from the moves
 * of the warm-up. The length follows SNAPER (Sountsov and Hoffman, 2021). */
#ifndef KILN_INFERENCE_HMC_TUNING_H
#define KILN_INFERENCE_HMC_TUNING_H

#include "inference/hmc/frame.h"
#include "inference/model/step_size.h"

enum { KILN_HMC_DEPTH = 10 }; /* a trajectory has at most 2 to this power of leapfrogs */

/* It holds no pointer, so that processes can share it. */
typedef struct kiln_tuning {
    uint64_t key;
    int64_t transitions; /* so far, in the warm-up or not */
    int64_t learned;     /* from so many of those */
    int64_t framed;      /* what `learned` was when the frame last changed */
    int64_t began, end;  /* the values of `learned` between which this warm-up lies */
    /* In a transition, on average: as many as cost next to nothing, and the limit. */
    double spare_leapfrogs, most_leapfrogs;
    double target, step;
    kiln_averaging averaging;
    /* The mean length is a quarter of the slowest direction's period, times a stretch. */
    double variance, log_stretch, mean_log_stretch, least_log_stretch, squared_slope;
    int64_t leapfrogs; /* of the next transition */
} kiln_tuning;

kiln_tuning kiln_tuning_make(const kiln_ensemble *ensemble, double spare_leapfrogs,
                             double most_leapfrogs);
/* Begins a warm-up of so many transitions, from what earlier ones have learned. */
void kiln_tuning_begin(kiln_tuning *tuning, int64_t length);
/* For chains that have mixed too slowly. Returns the factor by which trajectories grow. */
double kiln_tuning_lengthen(kiln_tuning *tuning);
static inline bool kiln_is_warming_up(const kiln_tuning *tuning) {
    return tuning->learned < tuning->end;
}
double kiln_mean_leapfrogs(const kiln_tuning *tuning);

/* Takes a transition, and learns from it if it is of the warm-up. `rejections` counts how many
 * proposals in a row each chain has refused. `share` is as in kiln_control. */
kiln_status kiln_tuned_transition(kiln_tuning *tuning, kiln_ensemble *ensemble, int *rejections,
                                  double share);
/* Follows each transition of a warm-up. If the chains are slow, it fits their frame to them. */
kiln_status kiln_tune_frame(kiln_tuning *tuning, kiln_ensemble *ensemble, kiln_hmc_frame *frame);

#endif
