/* The two ways of judging a fitted guide. Each adds its arrays and any warning to `result`. */
#ifndef KILN_INFERENCE_SVI_CHECK_CHECK_H
#define KILN_INFERENCE_SVI_CHECK_CHECK_H

#include "inference/svi/fit.h"

/* The most latents whose importance ratios tell a good guide from a bad one. */
enum { KILN_MANY_LATENTS = 100 };

static inline bool kiln_is_continuous_latent(const kiln_site *site) {
    return kiln_site_is_latent(site) && !kiln_constraint_is_discrete(site->support);
}

/* Whether the fit chose both its guide and its optimizer. */
bool kiln_svi_made_own_choices(const kiln_svi_options *options);

/* From `count` draws, of a model with that many latent elements. */
kiln_status kiln_check_by_ratios(kiln_svi *fit, int64_t count, int64_t latents,
                                 kiln_values *result);

/* From about that many gradients over all rows, and at least the fewest. The guide is automatic. */
enum { KILN_FEWEST_GRADIENTS = 320 };
kiln_status kiln_check_by_chains(kiln_svi *fit, int64_t gradients, kiln_values *result);

#endif
