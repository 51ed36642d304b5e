/* Traces and sites as inference sees them: what it needs beyond <kiln/trace.h>. Calls that return
 * a tensor need the trace's graph to be current. */
#ifndef KILN_PPL_CORE_TRACE_H
#define KILN_PPL_CORE_TRACE_H

#include "ppl/core/tracer.h"
#include "ppl/distribution/constraint.h"
#include "ppl/distribution/distribution.h"

struct kiln_trace {
    kiln_tracer *tracer;
    int count;
    kiln_site **sites;    /* by name */
    kiln_site **sequence; /* as they ran: a site depends only on earlier ones */
    bool owns_graph;      /* made by kiln_trace_create */
    uint64_t seed;
    const kiln_trace *replayed;              /* of a whole run: its guide's trace, or NULL */
    const struct kiln_state_change *changes; /* likewise; see ppl/core/state.h */
    /* If discrete latents were summed out: how, and the log joint; see inference/model/enumerate.h.
     */
    const struct kiln_enumeration *enumeration;
    kiln_tensor marginal;
};

/* The sum of the sites' totals, in order of name, or else the marginal: a KILN_WIDE scalar. */
kiln_tensor kiln_trace_log_joint(const kiln_trace *trace);
/* One line for each site, under a header, each ending in a newline. */
void kiln_trace_describe(const kiln_trace *trace, kiln_text *text);

/* The slow search for what makes a log density not finite, on the reference interpreter, in the
 * first `particles` sets of draws. Returns whether it found a cause, and adds to `why` a message
 * with the site, argument, element, value and rule. Ask the guide's trace before the model's. It
 * makes the trace's graph current by itself, and needs that no error is held. */
bool kiln_trace_diagnose(const kiln_trace *trace, kiln_point point, int64_t particles,
                         kiln_text *why);

bool kiln_site_is_latent(const kiln_site *site);
bool kiln_site_has_latent_prior(const kiln_site *site);
kiln_shape kiln_site_shape(const kiln_site *site);
kiln_shape kiln_site_whole_shape(const kiln_site *site); /* with all rows, not a minibatch */
kiln_shape kiln_site_batch_shape(const kiln_site *site);
/* Whether a value that no handler supplies is a true draw. A flat site has none: outside
 * prediction, where that is an error, it gets an arbitrary point of its support. */
bool kiln_site_can_draw(const kiln_site *site);

/* These take a tensor that begins with the site's batch axes, at full size or the batch's, and
 * has any event axes after them: the value, say, or its unconstrained twin. */
kiln_tensor kiln_site_label(const kiln_site *site, kiln_tensor t);
/* Times the minibatch's weights, but not the site's scale or mask. */
kiln_tensor kiln_site_weigh(const kiln_site *site, kiln_tensor t);
/* scale * t, where a weight of 0 gives 0 whatever t is. */
kiln_tensor kiln_scaled(kiln_tensor scale, kiln_tensor t);
/* Where the site's noise of that shape comes from: its name, seed and plates. */
kiln_noise_address kiln_site_address(const kiln_site *site, kiln_shape shape);

#endif
