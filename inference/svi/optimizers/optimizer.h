/* The optimizers, written in tensor ops. */
#ifndef KILN_INFERENCE_SVI_OPTIMIZERS_OPTIMIZER_H
#define KILN_INFERENCE_SVI_OPTIMIZERS_OPTIMIZER_H

#include "inference/svi/step.h"

/* The default's first learning rate, in a guide's standard deviations. */
#define KILN_FIRST_RATE 0.1
/* A point or a declared parameter has no such unit. Unless the start measures one, it is this. */
#define KILN_DECLARED_SHARE 0.2

typedef enum kiln_optimizer_kind {
    KILN_WHITENED_ADAM,     /* the default, with its search for a start and its averaged iterates */
    KILN_STANDARD_OPTIMIZER /* Adam, SGD and the rest, which any option of theirs selects */
} kiln_optimizer_kind;

kiln_optimizer_kind kiln_optimizer_kind_of(const kiln_svi_options *options);
/* Checks the optimizer's options. A standard one then has its name and its learning rate. */
kiln_status kiln_optimizer_validate(kiln_svi_options *options);
double kiln_first_rate(const kiln_computation *plan, const kiln_svi_options *options);
/* Whether the host lowers the learning rate on plateaus. */
bool kiln_optimizer_drops(const kiln_svi_options *options);

/* Adds the updates and the check that minimise plan->loss, and makes the learning rate the host's
 * scalar. The default needs an automatic guide, if there is one, to be traced with whitened
 * gradients. */
void kiln_optimizer_minimise(kiln_computation *plan, const kiln_svi_options *options);

/* Names of the default's state. The first holds the step from which iterates are averaged. */
#define KILN_AVERAGE_FROM "adam.average_from"
#define KILN_ITERATE "adam.iterate."
#define KILN_UNIT "adam.unit."
#define KILN_TRUST "newton.trust"

/* The most elements of a parameter that gets a boost, or a unit unless it is a guide's. */
enum { KILN_SMALL_PARAMETER = 1024 };

#endif
