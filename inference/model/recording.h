/* Turning the positions of a density's chains into draws of its sites, with their diagnostics. */
#ifndef KILN_INFERENCE_MODEL_RECORDING_H
#define KILN_INFERENCE_MODEL_RECORDING_H

#include "inference/model/density.h"
#include "inference/results/chains.h"
#include "inference/results/split_moments.h"

typedef struct kiln_recording {
    kiln_density *density;
    kiln_draws *draws;    /* with room for all */
    kiln_halves **halves; /* by site; NULL for one that keeps enough draws */
    int site_count;
    int64_t *lengths; /* of each chain, as far as all processes have its draws */
} kiln_recording;

/* The density's sites are started. The draws of huge sites are thinned to `budget` numbers. Free it
 * even on failure. */
kiln_status kiln_recording_init(kiln_recording *recording, kiln_density *density,
                                kiln_chain_settings settings, double budget);
void kiln_recording_free(kiln_recording *recording);

/* In a task: stores this worker's part of a chain's next draw, from those coordinates of the whole
 * position that its sites need. One worker in each process `leads`, and stores what all have. */
kiln_status kiln_recording_add(kiln_recording *recording, const kiln_worker *worker, bool leads,
                               int chain, int64_t draw, const double *position);
/* Between tasks: gives every process the chain's new draws, up to that length. */
kiln_status kiln_recording_assemble(kiln_recording *recording, int chain, int64_t end);
/* As kiln_chains_review, for the recording's draws or a selection, in the light of the model and of
 * the draws that were not kept. */
kiln_status kiln_recording_review(kiln_recording *recording, kiln_draws *draws);

#endif
