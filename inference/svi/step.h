/* What SVI adds to a computation. It lives in the computation's graph. */
#ifndef KILN_INFERENCE_SVI_STEP_H
#define KILN_INFERENCE_SVI_STEP_H

#include "inference/runtime/computation.h"

#include <kiln/svi.h>

typedef struct kiln_svi_step {
    bool probing;           /* every latent is a point */
    bool declared_supports; /* an automatic guide ignores the bounds that the data implies */
    bool default_steps;     /* its optimizer, objective and updates are not prescribed */
    kiln_trace *guide;      /* of a handwritten guide, or NULL */
    struct kiln_autoguide *automatic; /* or NULL */
    const char *why_sampled;          /* why the guide's discrete sites are not enumerated */
    bool trains;                      /* some update is an optimizer's */
} kiln_svi_step;

/* The computation's step, which the first call makes; NULL on failure. The first two fields are
 * set before tracing. */
static inline kiln_svi_step *kiln_svi_step_of(kiln_computation *plan) {
    if (!plan->svi) plan->svi = kiln_graph_alloc(sizeof *plan->svi);
    return plan->svi;
}

#endif
