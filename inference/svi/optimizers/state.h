/* What optimizers remember of each parameter, and the parts of a step that they share. */
#ifndef KILN_INFERENCE_SVI_OPTIMIZERS_STATE_H
#define KILN_INFERENCE_SVI_OPTIMIZERS_STATE_H

#include "inference/svi/optimizers/optimizer.h"

typedef struct kiln_memory {
    kiln_computation *plan;
    const kiln_parameter *parameter;
    kiln_tensor variable; /* in the shape of the parameter's */
    kiln_tensor now;      /* the part of it that this step updates */
} kiln_memory;

/* Its name is `kind` followed by the parameter's, and `initial` is broadcast. */
kiln_memory kiln_memory_declare(kiln_computation *plan, const kiln_parameter *parameter,
                                const char *kind, kiln_tensor initial);
/* The same for a variable that the caller has made. */
kiln_memory kiln_memory_of(kiln_computation *plan, const kiln_parameter *parameter,
                           kiln_tensor variable);
/* Returns `next`. */
kiln_tensor kiln_memory_set(kiln_memory memory, kiln_tensor next);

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
void kiln_default_propose(kiln_computation *plan);
void kiln_plain_propose(kiln_computation *plan, const kiln_svi_options *options);

/* From average.c: makes each trained parameter's result the running mean of its `moved`. */
void kiln_average_iterates(kiln_computation *plan);

#endif
