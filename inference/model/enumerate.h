/* Running a model with its finite discrete latents summed out. */
#ifndef KILN_INFERENCE_MODEL_ENUMERATE_H
#define KILN_INFERENCE_MODEL_ENUMERATE_H

#include "ppl/core/trace.h"

/* As kiln_tracer_run, but a finite discrete latent that has no value gets one, and is marked
 * `enumerated`, before the spec's handler sees it. That handler may set a value of its own instead.
 *
 * In the result, kiln_trace_log_joint is the log joint with those sites summed out, and the sites'
 * values and log probabilities are those at a draw from their exact conditional distribution. */
kiln_trace *kiln_run_enumerating(kiln_tracer *tracer, kiln_run_spec run);

/* How many values each element of a sample can take; 0 if they cannot be listed. */
int64_t kiln_site_value_count(const kiln_site *site);

/* One addend of a trace's log joint, with a site's batch axes, of which some may have size 1. */
typedef struct kiln_addend {
    const kiln_site *site;
    kiln_tensor log_prob;
    kiln_tensor weighted; /* scales and the minibatch's weights included */
    bool summed; /* it is what remains of several sites' densities, and not the site's own */
} kiln_addend;

/* For any trace. Writes at most one addend for each site, and returns how many. */
int kiln_trace_addends(const kiln_trace *trace, kiln_addend *addends);

/* An observed site's log_prob, each element given all other observations and latents, but with the
 * discrete latents of its own row summed out. */
kiln_tensor kiln_pointwise_log_prob(const kiln_trace *trace, const kiln_site *site);

#endif
