/* The evidence lower bound of a model and a guide. */
#ifndef KILN_INFERENCE_SVI_OBJECTIVES_ELBO_H
#define KILN_INFERENCE_SVI_OBJECTIVES_ELBO_H

#include "inference/runtime/job.h"
#include "inference/svi/step.h"

/* The objective that samples all of a handwritten guide, as checkpoints that name none did. */
#define KILN_SAMPLED_ELBO "sampled-elbo"

/* Checks the objective and its samples, and fills in their defaults. */
kiln_status kiln_objective_validate(kiln_svi_options *options);

typedef struct kiln_elbo_spec {
    bool subsample; /* as a fit's step does; only then do the options choose the objective */
    bool whitened;  /* as in kiln_autoguide_trace */
    int particles;
} kiln_elbo_spec;

/* Traces the guide and the model, checks that they match, adds all their parameters to the plan,
 * and returns an estimate of the negative objective; {0} on failure. Without `subsample` that is
 * just log q - log p, in which the model's enumerated sites are summed out. */
kiln_tensor kiln_elbo_loss(kiln_computation *plan, const kiln_job *job, kiln_elbo_spec spec);

#endif
