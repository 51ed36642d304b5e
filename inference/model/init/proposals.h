/* Random starts that know the model: its priors, or its supports. Uniform numbers about the origin
 * know neither, and put a rate between 0 and 10,000 at several thousand. */
#ifndef KILN_INFERENCE_MODEL_INIT_PROPOSALS_H
#define KILN_INFERENCE_MODEL_INIT_PROPOSALS_H

#include "inference/runtime/computation.h"

typedef enum kiln_proposal {
    KILN_PRIOR_DRAW,
    /* Only of priors that depend on no latent: the others' draws may lie deep in a funnel. */
    KILN_TOP_PRIOR_DRAW,
    /* Latents between two bounds are about 1 from zero or the nearer bound, as positive ones are.
     */
    KILN_NEAR_ONE,
    /* All are from 0.00001 to 10 from there, as suits coefficients of data in small units. */
    KILN_NEAR_ZERO,
    /* Hierarchies in the necks of their funnels: drawn from priors whose positive latents are tiny.
     */
    KILN_COLLAPSED
} kiln_proposal;

/* A variable that holds a latent or a parameter unconstrained, and its place in a point. */
typedef struct kiln_span {
    const char *site; /* NULL for a parameter */
    kiln_tensor variable;
    int64_t first, count;
} kiln_span;

/* A model's unconstrained space. All of it lives as long as the plan. */
typedef struct kiln_latent_layout {
    const kiln_computation *plan;
    const kiln_run_options *options;
    const kiln_span *spans;
    int count;
    int64_t size, step;
    kiln_tensor (*unconstrain)(const kiln_site *site, kiln_tensor value);
} kiln_latent_layout;

/* Overwrites parts of `count` points, one after another, by the proposals of that `number`. What
 * has no proposal is left as it is; so is all, without an error, if the model cannot run forward.
 */
void kiln_propose(const kiln_latent_layout *layout, kiln_proposal kind, int64_t number,
                  int64_t count, double *points);

#endif
