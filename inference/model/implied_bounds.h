/* Bounds that the data puts on a latent. Under y ~ Uniform(0, top) the density is zero until `top`
 * passes the largest y, and highest just there. No normal guide has a finite loss beside such a
 * cliff, and trajectories end at it, so guides and chains work within the narrower support. */
#ifndef KILN_INFERENCE_MODEL_IMPLIED_BOUNDS_H
#define KILN_INFERENCE_MODEL_IMPLIED_BOUNDS_H

#include "ppl/core/trace.h"

/* For each of the trace's sites, an interval outside which the density is surely zero, or {0}; NULL
 * if no site has one. It finds those where an end of an observation's support is one latent,
 * scaled, shifted or indexed by data, and where neither is in a scan or a minibatch. */
const kiln_constraint *kiln_implied_bounds(const kiln_trace *trace);

/* The site's support within the bounds that kiln_implied_bounds gave for an earlier run. */
kiln_constraint kiln_implied_support(const kiln_site *site, const kiln_trace *earlier,
                                     const kiln_constraint *bounds);

/* A start that is unconstrained, with the origin where it was on or beyond an implied bound. */
kiln_tensor kiln_finite_start(kiln_tensor free);

#endif
