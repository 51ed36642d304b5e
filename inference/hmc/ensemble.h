/* The chains on their workers, as the host drives them. */
#ifndef KILN_INFERENCE_HMC_ENSEMBLE_H
#define KILN_INFERENCE_HMC_ENSEMBLE_H

#include "inference/hmc/jumps.h"
#include "inference/hmc/leapfrog.h"

#include <kiln/svi.h>

typedef struct kiln_ensemble {
    kiln_job job;
    kiln_leapfrog_spec spec;
    kiln_svi_options settings; /* the job's, if the chains jump */
    kiln_jumps jumps;
    int chains;
    int64_t dimension;
    int64_t leapfrogs;  /* that each chain has taken */
    double *step_sizes; /* of the next transition, which the caller sets */
    kiln_move *moves;   /* of the latest */
    /* The mean acceptance of steps so short that only rounding changes the energy; 0 if no chain
     * can start. */
    double best_accept;
} kiln_ensemble;

/* Counts those of one step, without compiling it; 0 on failure. */
double kiln_leapfrog_operations(kiln_svi *fit, kiln_leapfrog_spec spec);

/* Compiles the chains, and starts each superchain at a draw from the guide. A precision of 0 is 32
 * bits, unless their rounding shows. Finish the ensemble even on failure. */
kiln_status kiln_ensemble_start(kiln_ensemble *ensemble, kiln_svi *fit, kiln_leapfrog_spec spec,
                                int precision);
void kiln_ensemble_finish(kiln_ensemble *ensemble);

/* One transition of every chain. The control's steps are filled in. */
kiln_status kiln_ensemble_advance(kiln_ensemble *ensemble, int64_t leapfrogs, kiln_control control);
/* A transition that goes nowhere, and so only judges what the host has changed. If it is forced,
 * the chains get the density, gradient and sites of their positions wherever those are finite. */
kiln_status kiln_ensemble_stand(kiln_ensemble *ensemble, bool forced);
/* Puts each chain that has strayed where the next that has not is; there must be one. */
kiln_status kiln_ensemble_regroup(kiln_ensemble *ensemble, const bool *strayed);

/* Gives that part of the noise new positions, and forgets its metric. */
kiln_status kiln_ensemble_reset_part(kiln_ensemble *ensemble, int part, const double *positions);
/* The index of that part's variable of that kind, or -1 past the last part. */
int kiln_ensemble_input(const kiln_ensemble *ensemble, const char *kind, int part);
/* The `count` numbers of a variable, which the caller frees; NULL on failure. */
double *kiln_ensemble_read(kiln_ensemble *ensemble, int index, int64_t count);

/* Of a proposal: 0 if its energy is not finite. */
double kiln_accept_probability(const kiln_move *move);
bool kiln_is_divergent(const kiln_move *move);

/* Stores every chain's present values as that draw, in the recording. */
kiln_status kiln_ensemble_record(kiln_ensemble *ensemble, kiln_recording *recording, int64_t draw);
/* Brings the recording's running moments up to that draw, which is the latest. */
kiln_status kiln_ensemble_record_moments(kiln_ensemble *ensemble, kiln_recording *recording,
                                         int64_t draw);

#endif
