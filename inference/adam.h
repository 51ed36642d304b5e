/* The optimizer, written in tensor ops. */
#ifndef KILN_INFERENCE_ADAM_H
#define KILN_INFERENCE_ADAM_H

#include "inference/plan.h"

/* The default's rates are in a guide's standard deviations. A declared parameter has no such unit,
 * and gets this share of the rate in its own. */
#define KILN_DECLARED_SHARE 0.2

/* Adds the updates and the check that minimise plan->loss, and makes the rate the plan's dial.
 * With `plain` this is Adam as published. Otherwise it is the default of docs/inference.md, for a
 * plan whose automatic guide, if it has one, was traced with whitened gradients. */
void kiln_adam_minimise(kiln_plan *plan, double rate, bool plain);

#endif
