/* Drawing the sites of a model by running it forward, many particles at a time. */
#ifndef KILN_INFERENCE_PREDICT_SIMULATE_H
#define KILN_INFERENCE_PREDICT_SIMULATE_H

#include "inference/runtime/particles.h"

#include <kiln/svi.h>

/* With a `fit`, draws the latent and deterministic sites from its guide; with none, every site from
 * the prior. Sites that are too large for `budget` keep fewer. NULL on failure. */
kiln_draws *kiln_forward_draws(const kiln_run_options *options, kiln_svi *fit, int64_t count,
                               int64_t budget);

/* The same from a stored posterior, whose warnings the result takes over. */
struct kiln_posterior;
kiln_draws *kiln_replayed_draws(struct kiln_posterior *posterior, int64_t count, int64_t budget);

bool kiln_site_is_drawn(const kiln_site *site); /* or recorded */
/* How many of a forward program's outputs, which are the first, hold sites. */
int kiln_site_output_count(const kiln_computation *plan);
/* The shape of one draw of a forward program's output. */
kiln_shape kiln_output_shape(const kiln_job *job, int output);

#endif
