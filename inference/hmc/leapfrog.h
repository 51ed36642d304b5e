/* The program of chains in lockstep. One step is one leapfrog of every chain. A chain's position is
 * the noise of an automatic guide, and all that it has between two steps lies in variables. The
 * host sets the control and the step sizes, takes a trajectory's steps, and reads the moves. */
#ifndef KILN_INFERENCE_HMC_LEAPFROG_H
#define KILN_INFERENCE_HMC_LEAPFROG_H

#include "inference/model/recording.h"

/* The plan's inputs. */
#define KILN_HMC_CONTROL "hmc.control"  /* a kiln_control */
#define KILN_HMC_STEP_SIZES "hmc.steps" /* by chain */
#define KILN_HMC_MOVES "hmc.moves"      /* a kiln_move for each chain */
/* These are followed by the number of a part of the noise. Two begin with the axis of chains. */
#define KILN_HMC_POSITION "hmc.position."
#define KILN_HMC_GRADIENT "hmc.gradient."
#define KILN_HMC_SCALE "hmc.scale."
#define KILN_HMC_CENTRE "hmc.centre." /* the running mean of the positions, and their variance */
#define KILN_HMC_SPREAD "hmc.spread."
#define KILN_HMC_PULL "hmc.pull." /* the same of the gradients */
#define KILN_HMC_STIFFNESS "hmc.stiffness."
/* These are followed by a site's name, and begin with the axis of chains. */
#define KILN_HMC_SITE "hmc.site."
#define KILN_HMC_MEAN "hmc.mean."       /* only of a site that is thinned */
#define KILN_HMC_SQUARES "hmc.squares." /* likewise: the sum of squared deviations */

typedef struct kiln_control {
    double first, last; /* the trajectory's steps */
    double forced;      /* 1 accepts wherever the density and its gradient are finite */
    double rate;        /* the weight of the new positions in the metric and the slow direction */
    double share;       /* that of the new draw in the sites' moments; 1 starts those afresh */
} kiln_control;

typedef struct kiln_move {
    double accepted;
    double log_density, energy; /* where the chain now is */
    double energy_error;        /* of the proposal */
    double deepest_fall; /* of the log density on the way, where finite; infinite if it never was */
    /* Along the slowest direction, in the metric's units: where the trajectory began and ended, and
     * its last velocity. */
    double before, after, velocity;
} kiln_move;

typedef struct kiln_leapfrog_spec {
    kiln_chain_settings settings;
    double room; /* for the draws of huge sites, in numbers */
    int frames;  /* as in warp.h, or 0 */
} kiln_leapfrog_spec;

/* The `build` of a fit's child job, whose request is the spec. */
kiln_status kiln_leapfrog_build(kiln_computation *plan, const kiln_job *job);

/* The number of the part that is this noise of the guide's. */
int kiln_leapfrog_part_of(const kiln_computation *plan, kiln_tensor noise);
/* Whether the site's value follows from the chains' positions. */
bool kiln_leapfrog_moves(const kiln_computation *plan, const kiln_site *site);

#endif
