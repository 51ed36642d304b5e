/* The state that optimizers keep for each parameter, and the parts of a step that they share. */
#ifndef KILN_INFERENCE_SVI_OPTIMIZERS_STATE_H
#define KILN_INFERENCE_SVI_OPTIMIZERS_STATE_H

#include "inference/svi/optimizers/optimizer.h"

typedef struct kiln_optimizer_state {
    kiln_computation *plan;
    const kiln_parameter *parameter;
    kiln_tensor variable; /* in the shape of the parameter's */
    kiln_tensor now;      /* the part of it that this step updates */
} kiln_optimizer_state;

/* Its name is `kind` followed by the parameter's, and `initial` is broadcast. */
kiln_optimizer_state kiln_optimizer_state_declare(kiln_computation *plan,
                                                  const kiln_parameter *parameter, const char *kind,
                                                  kiln_tensor initial);
/* The same for a variable that the caller has made. */
kiln_optimizer_state kiln_optimizer_state_of(kiln_computation *plan,
                                             const kiln_parameter *parameter, kiln_tensor variable);
/* Returns `next`. */
kiln_tensor kiln_optimizer_state_set(kiln_optimizer_state state, kiln_tensor next);

typedef struct kiln_adam_decays {
    double first, second;
    kiln_tensor forgetting; /* 1 - second, or a share that later departs from that */
    kiln_tensor epsilon;
} kiln_adam_decays;

#define KILN_ADAM_EPSILON 1e-8

/* Adam's direction (Kingma and Ba, 2015) is correction * ratio. Dense elements share the first. */
typedef struct kiln_adam_step {
    kiln_tensor correction, ratio, second;
} kiln_adam_step;

kiln_adam_step kiln_adam(kiln_computation *plan, const kiln_parameter *parameter,
                         kiln_tensor gradient, kiln_adam_decays decays);

/* Each sets `moved` and `guard` in every trained parameter. */
void kiln_whitened_adam_propose(kiln_computation *plan);
void kiln_backtracking_propose(kiln_computation *plan); /* for a multilevel guide */
void kiln_standard_propose(kiln_computation *plan, const kiln_svi_options *options);

/* From average.c: makes each trained parameter's result the running mean of its `moved`. */
void kiln_average_iterates(kiln_computation *plan);

#endif
