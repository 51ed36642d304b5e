/* Turning a search's modes into a fit's atlas. */
#ifndef KILN_INFERENCE_SVI_INIT_MAKE_ATLAS_H
#define KILN_INFERENCE_SVI_INIT_MAKE_ATLAS_H

#include "inference/svi/fit.h"
#include "inference/svi/init/multistart.h"

/* From the findings of process 0. All processes call it. */
kiln_status kiln_atlas_make(kiln_svi *fit, kiln_surface *surface, const kiln_findings *found);

#endif
