/* Automatic guides: a normal distribution over the unconstrained latents. The guide is a handler
 * that supplies each latent's value while the model runs, so a support's bounds may be latent. */
#ifndef KILN_INFERENCE_AUTOGUIDE_H
#define KILN_INFERENCE_AUTOGUIDE_H

#include "inference/plan.h"

/* Traces the model under a new guide; sets plan->model and plan->automatic, and adds the guide's
 * parameters. The guide's family depends on the model alone, not on workers or subsampling.
 *
 * With `whitened`, the same parameters give the same values, but a parameter's gradient is taken in
 * the frame in which the guide is a standard normal, and without the score term of the guide's
 * density, whose mean is zero ("sticking the landing"). kiln_autoguide_steer must then finish the
 * step. */
kiln_status kiln_autoguide_trace(kiln_plan *plan, const kiln_svi_options *options, bool whitened);

/* At the values that the model was given: a KILN_WIDE scalar. */
kiln_tensor kiln_autoguide_log_density(const struct kiln_autoguide *guide);
bool kiln_autoguide_is_full_rank(const struct kiln_autoguide *guide);
/* Where the named latent starts in the full-rank part, or -1 if it is not there. */
int64_t kiln_autoguide_offset(const struct kiln_autoguide *guide, const char *name);

/* Maps the `move` of each of the guide's parameters out of the whitened frame, into `moved`. */
void kiln_autoguide_steer(const struct kiln_autoguide *guide, kiln_tensor rate);

/* Whether one of a tensor's plates is large, subsampled or marked for sharding, in any run. */
bool kiln_has_rows(const kiln_tracer *tracer, const kiln_plate *const axes[KILN_MAX_RANK]);

#endif
