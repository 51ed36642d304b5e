/* The chains' frame: the location and Cholesky factor of a full-rank guide, in the chains' own
 * copy of its parameters. Fitting those again to the chains gives them a dense metric that costs a
 * leapfrog nothing. */
#ifndef KILN_INFERENCE_HMC_FRAME_H
#define KILN_INFERENCE_HMC_FRAME_H

#include "inference/hmc/ensemble.h"
#include "inference/nuts/metric.h"

typedef struct kiln_hmc_frame {
    const struct kiln_block *block; /* NULL if the guide has no frame that can be fitted */
    int part;                       /* of the chains' positions */
    kiln_space space;               /* of that part, on the host */
    kiln_metric metric;
    kiln_points points;
} kiln_hmc_frame;

/* Free it even on failure. */
kiln_status kiln_frame_init(kiln_hmc_frame *frame, const kiln_ensemble *ensemble);
void kiln_frame_free(kiln_hmc_frame *frame);

/* Keeps every chain's position and gradient. */
kiln_status kiln_frame_watch(kiln_hmc_frame *frame, kiln_ensemble *ensemble);
/* Fits the frame to those, and forgets them. The chains' latents stay as they are. */
kiln_status kiln_frame_fit(kiln_hmc_frame *frame, kiln_ensemble *ensemble);
void kiln_frame_forget(kiln_hmc_frame *frame);

#endif
