/* Averaged iterates (Polyak and Juditsky, 1992). The steps go on from the iterate, while results
 * and checkpoints show the average. Until the host starts it, the two are equal. */
#include "inference/svi/guides/block.h"
#include "inference/svi/optimizers/state.h"
#include "tensor/lookups.h"

#include <math.h>

/* Late in a long average, each iterate's share is below float32's resolution of a narrow latent. */
enum { MOST_WIDE = 1 << 16 };

typedef struct averaging {
    kiln_computation *plan;
    kiln_tensor steps; /* in the average, with this one; 1 or less before it starts */
} averaging;

static kiln_optimizer_state average_of(const averaging *all, kiln_trained *trained) {
    const kiln_parameter *parameter = &trained->parameter;
    kiln_tensor initial = parameter->variable;
    if (!kiln_has_rows(all->plan->tracer, parameter->axes) &&
        kiln_shape_count(kiln_shape_of(initial)) <= MOST_WIDE)
        initial = kiln_cast(initial, KILN_WIDE);
    trained->average =
        kiln_variable(kiln_graph_format("adam.average.%s", parameter->name), initial);
    kiln_computation_list_input(all->plan, kiln_graph_format(KILN_ITERATE "%s", parameter->name),
                                parameter->variable);
    return kiln_optimizer_state_of(all->plan, parameter, trained->average);
}

/* Of the newest iterate. A row of a minibatch has one in each epoch, and a row of a table at
 * each visit. */
static kiln_tensor share_of(const averaging *all, kiln_optimizer_state average) {
    const kiln_parameter *parameter = average.parameter;
    const kiln_plate *plate =
        parameter->batch_plate == KILN_NO_PLATE ? NULL : parameter->axes[parameter->batch_axis];
    double epoch = plate ? (double)plate->size / (double)plate->batch : 1;
    kiln_tensor earlier = kiln_div(kiln_sub(all->steps, 1), epoch);
    kiln_tensor chances = kiln_visit_chances(all->plan->lookups, parameter->variable);
    if (kiln_given(chances)) earlier = kiln_mul(kiln_maximum(earlier, 0.0), chances);
    kiln_tensor visits = kiln_maximum(kiln_add(earlier, 1), 1.0);
    if (plate) visits = kiln_floor(visits);
    return kiln_cast(kiln_div(1.0, visits), kiln_kind_of(average.variable));
}

/* Exact when the share is 1, so that a parameter is its iterate until the average starts. */
static kiln_tensor blend(kiln_tensor old, kiln_tensor share, kiln_tensor new) {
    return kiln_where(kiln_lt(share, 1.0), kiln_add(old, kiln_mul(share, kiln_sub(new, old))), new);
}

static void average(const averaging *all, kiln_trained *trained) {
    kiln_optimizer_state mean = average_of(all, trained);
    kiln_optimizer_state_set(mean, blend(mean.now, share_of(all, mean), trained->moved));
}

/* Averages the covariance's factor itself, diag(scale) (I + mixing). The product of separate
 * averages is off by the square of the jitter, which is enough to miss a narrow ridge. */
static void average_factor(const averaging *all, const kiln_block *block) {
    kiln_optimizer_state scales = average_of(all, block->scale),
                         mixings = average_of(all, block->mixing);
    kiln_tensor share = share_of(all, scales), averaged = kiln_lt(share, 1.0);
    kiln_tensor newest =
        kiln_softplus(kiln_cast(block->scale->moved, kiln_kind_of(scales.variable)));
    kiln_tensor scale = blend(kiln_softplus(scales.now), share, newest);
    kiln_tensor variable = kiln_add(scale, kiln_log(kiln_neg(kiln_expm1(kiln_neg(scale)))));
    kiln_optimizer_state_set(scales, kiln_where(averaged, variable, block->scale->moved));
    kiln_tensor weight = kiln_where(averaged, kiln_mul(share, kiln_div(newest, scale)), 1.0);
    weight = kiln_cast(kiln_unsqueeze(weight, 1), kiln_kind_of(mixings.variable));
    kiln_optimizer_state_set(mixings, blend(mixings.now, weight, block->mixing->moved));
}

void kiln_average_iterates(kiln_computation *plan) {
    kiln_tensor from = kiln_computation_add_input(plan, KILN_AVERAGE_FROM,
                                                  kiln_cast(kiln_scalar(INFINITY), KILN_WIDE));
    const averaging all = {plan, kiln_add(kiln_sub(kiln_step(), from), 1)};
    for (int i = 0; plan->svi->automatic && i < plan->svi->automatic->block_count; i++) {
        const kiln_block *block = &plan->svi->automatic->blocks[i];
        if (block->mixing && block->mixing->parameter.trained) average_factor(&all, block);
    }
    for (int i = 0; i < plan->parameter_count; i++) {
        kiln_trained *trained = plan->parameters[i];
        if (trained->parameter.trained && !kiln_given(trained->average)) average(&all, trained);
    }
}
