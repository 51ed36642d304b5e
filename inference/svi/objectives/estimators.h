/* The ways to estimate an objective and its gradient from a guide's trace and a model's. */
#ifndef KILN_INFERENCE_SVI_OBJECTIVES_ESTIMATORS_H
#define KILN_INFERENCE_SVI_OBJECTIVES_ESTIMATORS_H

#include "inference/svi/step.h"
#include "tensor/choices.h"

/* The negative ELBO of one draw, as a sum of the elements of several tensors. */
typedef struct kiln_costs {
    int count;
    kiln_tensor *values;     /* with their signs, scales and minibatch weights */
    const kiln_site **sites; /* whose batch axes each one has */
    bool *plain;             /* it is that site's own log density */
    /* The guide's draws that have no pathwise gradient, and still need one; as they ran. */
    int sampled_count;
    const kiln_site **sampled;
} kiln_costs;

/* ---- costs.c ---- */

/* Whether a guide's draw was made inside a scan. */
bool kiln_site_is_scanned(const kiln_site *site);
/* An `after` hook for a handwritten guide. It stops any gradient at a draw that has no pathwise
 * one, and makes a draw from a finite set of numbers usable as an index. */
void kiln_prepare_guide_draw(kiln_site *site, void *unused);
/* Those of the model, and of the guide if it is handwritten. The count is 0 on failure. */
kiln_costs kiln_costs_of(const kiln_computation *plan);
kiln_tensor kiln_costs_total(const kiln_costs *costs);
/* How each cost depends on a site's value, in the graph's memory; NULL on failure. */
kiln_dependence *kiln_costs_reach(const kiln_costs *costs, const kiln_site *site);

/* ---- expectations.c: each replaces costs by their exact means where it can ---- */

void kiln_use_analytic_kl(kiln_costs *costs, const kiln_computation *plan);
void kiln_enumerate_guide(kiln_costs *costs, kiln_computation *plan);

/* ---- score.c ---- */

/* A scalar whose value is 0, and whose gradient is what the costs' own lacks for the sampled sites.
 * Their baselines become inputs of the computation, with updates. */
kiln_tensor kiln_score_surrogate(kiln_costs *costs, kiln_computation *plan, int particles);

/* ---- importance.c ---- */

/* The mean of `particles` estimates of the negative bound, each from `samples` draws. */
kiln_tensor kiln_importance_loss(const kiln_computation *plan, int samples, int particles);

#endif
