/* A first look at a model's latents, for an automatic guide: their shapes and where they start. */
#ifndef KILN_INFERENCE_MODEL_LATENTS_H
#define KILN_INFERENCE_MODEL_LATENTS_H

#include "inference/runtime/computation.h"

/* A site's unconstrained shape, over all the rows of its plates. */
kiln_shape kiln_latent_shape(const kiln_site *site);
/* The minibatch's part of a tensor of that shape, less the axis `skipped` (or -1). */
kiln_tensor kiln_latent_batch(const kiln_site *site, kiln_tensor whole, int skipped);

/* Runs the model with every latent at its start: its entry in `init`, else its .init, else the
 * image of zero. In the result a latent's `init` is that start, unconstrained and whole. */
kiln_trace *kiln_latents_survey(kiln_tracer *tracer, kiln_model model, const kiln_data *init);
/* The variable, at first that start, from which a latent of the survey has its value. */
kiln_tensor kiln_surveyed_variable(const kiln_site *site);

/* The unconstrained twin of a starting value; an error if it lies outside the constraint. */
kiln_tensor kiln_free_start(const char *name, kiln_constraint constraint, kiln_tensor value);

#endif
