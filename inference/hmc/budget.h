/* How much work the chains may do. It is counted in the operations that one core would get through
 * meanwhile, and never by the clock, so that a seed always gives the same draws. */
#ifndef KILN_INFERENCE_HMC_BUDGET_H
#define KILN_INFERENCE_HMC_BUDGET_H

#include "inference/svi/fit.h"

/* Of one step of a planned job. */
double kiln_step_operations(const kiln_job *job);
double kiln_cost_on(const kiln_placement *placement, double operations);
/* How many steps of so many operations nobody would notice. */
double kiln_spare_steps(double operations);
/* What refining a fit may cost. */
double kiln_refinement_budget(const kiln_svi *fit);

#endif
