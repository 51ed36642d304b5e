/* A model as the sampler sees it: a log density over unconstrained numbers, and the sites that it
 * records. A plan's memories are the continuous latents, in order of name. The whole position is
 * their row-major elements, one latent after another. */
#ifndef KILN_INFERENCE_MODEL_DENSITY_H
#define KILN_INFERENCE_MODEL_DENSITY_H

#include "inference/model/init/proposals.h"
#include "inference/runtime/job.h"

/* These are the `build` of a job whose request is NULL, or a data set that holds values for the
 * model's parameters. The outputs of the first are the log density and then its gradient for each
 * latent; those of the second are the latent and deterministic sites. */
kiln_status kiln_nuts_build_density(kiln_computation *plan, const kiln_job *job);
kiln_status kiln_nuts_build_record(kiln_computation *plan, const kiln_job *job);

/* The elements of the first few latents: where the next one begins in the whole position. */
int64_t kiln_nuts_offset(const kiln_job *density, int latents);

kiln_status kiln_nuts_lay_out(const kiln_job *density, kiln_latent_layout *layout);

/* Writes the whole position at which the latents have their values in `init`, which may be NULL,
 * or else their .init. Those that have neither get NaN. */
kiln_status kiln_nuts_find_start(const kiln_job *density, const kiln_data *init, double *position);
/* Fails with the reason why the density or its gradient is not finite at a whole position. */
kiln_status kiln_nuts_explain(const kiln_job *density, const double *position);

#endif
