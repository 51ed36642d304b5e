/* Automatic guides, over the unconstrained latents. The guide is a handler that supplies each
 * latent's value while the model runs, so a support's bounds may be latent. */
#ifndef KILN_INFERENCE_SVI_GUIDES_AUTOGUIDE_H
#define KILN_INFERENCE_SVI_GUIDES_AUTOGUIDE_H

#include "inference/svi/step.h"
#include "tensor/choices.h"

typedef struct kiln_autoguide kiln_autoguide;

/* The choice that `auto` falls back on, and that it meant in checkpoints without this key. */
#define KILN_UNSTRUCTURED "unstructured"
#define KILN_MULTILEVEL_KEY "multilevel"

/* Refuses an `auto_guide` option that is misspelled, whatever the model. */
kiln_status kiln_autoguide_check(const char *choice);

/* Traces the model under a new guide; sets plan->model and plan->svi->automatic, and adds the
 * guide's parameters. The guide's family depends on the model alone, not on workers or subsampling.
 *
 * With `whitened`, the same parameters give the same values, but a parameter's gradient is taken in
 * the frame in which the guide is a standard normal, and without the score term of the guide's
 * density, whose mean is zero ("sticking the landing"). kiln_autoguide_unwhiten must then finish
 * the step. */
kiln_status kiln_autoguide_trace(kiln_computation *plan, const kiln_svi_options *options,
                                 bool whitened);

/* At the values that the model was given: a KILN_WIDE scalar. */
kiln_tensor kiln_autoguide_log_density(const kiln_autoguide *guide);
/* A zero that, added to that, puts the score term back into a whitened gradient. */
kiln_tensor kiln_autoguide_score(const kiln_autoguide *guide);
/* All the standard normal draws that the guide maps to latents. The list is the graph's. */
kiln_tensor_list kiln_autoguide_noises(const kiln_autoguide *guide);
/* t with the sign of all the guide's noise reversed. */
kiln_tensor kiln_autoguide_mirror(const kiln_autoguide *guide, kiln_tensor t);

/* That of its richest family, or "mixed" if sites were named. It outlives the guide. */
const char *kiln_autoguide_name(const kiln_autoguide *guide);
/* Whether a latent is drawn as a single point, so that the guide has no density. */
bool kiln_autoguide_has_points(const kiln_autoguide *guide);

/* Maps the `move` of each of the guide's parameters out of the whitened frame, into `moved`. */
void kiln_autoguide_unwhiten(const kiln_autoguide *guide, kiln_tensor rate);

/* Whether one of a tensor's plates is large, subsampled or marked for sharding, in any run.
 * A scan does not count. */
bool kiln_has_rows(const kiln_tracer *tracer, const kiln_plate *const axes[KILN_MAX_RANK]);

#endif
