/* The data that an observed site holds. The site's graph must be current. */
#ifndef KILN_INFERENCE_MODEL_OBSERVATIONS_H
#define KILN_INFERENCE_MODEL_OBSERVATIONS_H

#include "ppl/core/trace.h"

/* Its value, with NaN for the elements that a fit leaves out. */
kiln_tensor kiln_site_observations(const kiln_tracer *tracer, const kiln_site *site);
/* Those as numbers, which the caller frees. NULL on failure; and with no error if the site observes
 * nothing, its value depends on latents or parameters, or it has more than `most` elements. */
double *kiln_site_observed_numbers(const kiln_tracer *tracer, const kiln_site *site, int64_t most);

#endif
