/* The evidence lower bound of a model and a guide. */
#ifndef KILN_INFERENCE_ELBO_H
#define KILN_INFERENCE_ELBO_H

#include "inference/plan.h"

typedef struct kiln_elbo_spec {
    bool subsample;
    bool whitened; /* as in kiln_autoguide_trace */
    int particles;
} kiln_elbo_spec;

/* Traces the guide and the model, checks that they match, adds all their parameters to the plan,
 * and returns the reparameterised estimate of the negative ELBO; {0} on failure. */
kiln_tensor kiln_elbo_loss(kiln_plan *plan, const kiln_svi_options *options, kiln_elbo_spec spec);

#endif
