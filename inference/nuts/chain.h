/* A chain on one worker: where it starts, how it warms up, and its transitions. */
#ifndef KILN_INFERENCE_NUTS_CHAIN_H
#define KILN_INFERENCE_NUTS_CHAIN_H

#include "inference/model/step_size.h"
#include "inference/nuts/init_region.h"
#include "inference/nuts/min_length.h"
#include "inference/results/chains.h"

enum { KILN_START_ATTEMPTS = 100 };

/* One of these serves a worker's chains in turn. */
typedef struct kiln_chain {
    kiln_chain_settings settings;
    kiln_space *space;
    const kiln_init_region *region;
    kiln_metric metric;
    kiln_points points;
    kiln_min_length reach;
    kiln_rng rng;
    kiln_tree *tree;
    double *point, *spare; /* the second has room for two */
    double step;
    kiln_averaging averaging;
    int64_t transitions;
    int64_t origin;     /* the transition after which it last started */
    int64_t window_end; /* the transition after which the metric is next estimated */
    int64_t climbed;    /* the latest transition that raised the density by more than chance */
    bool rough;         /* since the last window began, a usual step has diverged */
    int windows;        /* that have ended */
} kiln_chain;

/* It borrows the space and the region. NULL on failure. */
kiln_chain *kiln_chain_create(kiln_space *space, const kiln_init_region *region,
                              kiln_chain_settings settings, kiln_metric_kind kind);
void kiln_chain_destroy(kiln_chain *chain);

/* The log density at the region's centre. */
double kiln_chain_try_centre(kiln_chain *chain);
/* Begins that chain, as if after some transitions. `start` has all the coordinates, with NaN for
 * those left to chance. False if the density or its gradient was not finite at any attempt; the
 * last is at the region's centre. */
bool kiln_chain_begin(kiln_chain *chain, int number, int64_t transitions, const double *start);
/* The same, but its random numbers go on. */
bool kiln_chain_restart(kiln_chain *chain, const double *start);
/* Restarts it at what may be another mode, if a sweep from its point finds one. */
bool kiln_chain_leap_to_bump(kiln_chain *chain);
/* Takes a transition, and learns from it if it is of the warm-up. */
kiln_status kiln_chain_advance(kiln_chain *chain, kiln_transition *made);

#endif
