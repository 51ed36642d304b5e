/* Sites that use an index that leaves its range as the model runs. */
#ifndef KILN_PPL_CORE_INDEX_FAULTS_H
#define KILN_PPL_CORE_INDEX_FAULTS_H

#include "ppl/core/trace.h"
#include "tensor/index_faults.h"

/* Fails if the step and the data alone put an index out of range where a site uses it. */
void kiln_refuse_index_faults(const kiln_trace *trace);
/* The site's masked log density, made NaN where a comparison or KILN_SKIP would hide an index that
 * a latent or a carry has put out of range. */
kiln_tensor kiln_site_show_index_faults(const kiln_site *site, kiln_tensor log_prob);
/* Its value for a fit's results, which is NaN in the same way. */
kiln_tensor kiln_site_recorded_value(const kiln_tracer *tracer, const kiln_site *site);
/* Whether the site uses such an index at that point; if so, `why` gets it. */
bool kiln_site_blame_index(const kiln_site *site, kiln_point point, kiln_text *why);

/* The checks of the indices, from latents and carries, that these draws of the sites use. */
kiln_index_check *kiln_site_index_checks(int count, const kiln_site *const *sites,
                                         const kiln_tensor *values);

#endif
