/* Adam (Kingma and Ba, 2015), and what the default adds to it. */
#include "inference/adam.h"

#include "inference/autoguide.h"

#include <math.h>

static const double first_decay = 0.9, second_decay = 0.999, epsilon = 1e-8;

/* A row of a minibatch is visited seldom, so its memory cannot follow the rate. */
static const double row_second_decay = 0.99;

/* A boost's logarithm changes by this, times the steadiness less a half, up to its limit. */
static const double boost_rate = 0.1, most_log_boost = 12;
enum { MOST_BOOSTED = 1024 };

/* Near the optimum a whitened gradient is about 1, or sqrt(size / batch) under minibatches. One of
 * 1e40 from a bad start would fill the second moment, and stall its element for thousands of steps.
 */
static const double most_whitened_gradient = 1e4;

typedef struct adam {
    kiln_plan *plan;
    double first_rate;
    bool plain;
} adam;

/* A variable of zeros like the parameter's. `now` gets the part of it that this step updates. */
static kiln_tensor state_of(kiln_plan *plan, const kiln_parameter *parameter, const char *kind,
                            kiln_tensor *now) {
    kiln_tensor zeros = kiln_expand(kiln_scalar(0), kiln_shape_of(parameter->variable));
    for (int axis = 0; axis < KILN_MAX_RANK; axis++)
        if (parameter->axes[axis]) zeros = kiln_label(zeros, axis, parameter->axes[axis]->id);
    kiln_tensor variable =
        kiln_plan_add_memory(plan, kiln_graph_format("adam.%s.%s", kind, parameter->name), zeros);
    *now = variable;
    for (int axis = 0; axis < KILN_MAX_RANK; axis++)
        if (parameter->axes[axis]) *now = kiln_label(*now, axis, parameter->axes[axis]->id);
    if (parameter->batch_plate != KILN_NO_PLATE)
        *now = kiln_take(*now, kiln_plate_rows(parameter->batch_plate), parameter->batch_axis);
    return variable;
}

/* How many updates the parameter has had, this one included: a scalar, or one for each row. */
static kiln_tensor updates_of(const kiln_parameter *parameter) {
    if (parameter->batch_plate == KILN_NO_PLATE) return kiln_add(kiln_step(), 1);
    kiln_tensor visits = kiln_plate_visits(parameter->batch_plate);
    for (int axis = parameter->batch_axis + 1; axis < kiln_rank(parameter->leaf); axis++)
        visits = kiln_unsqueeze(visits, -1);
    return visits;
}

/* 1 - decay^count, without the cancellation that float32 would suffer. */
static kiln_tensor filled_share(double decay, kiln_tensor count) {
    return kiln_neg(kiln_expm1(kiln_mul(log(decay), count)));
}

static bool is_boosted(const adam *optimizer, const kiln_trained *trained) {
    const kiln_parameter *parameter = &trained->parameter;
    return !optimizer->plain && trained->role != KILN_GUIDE_SPREAD &&
           !kiln_has_rows(optimizer->plan->tracer, parameter->axes) &&
           kiln_shape_count(kiln_shape_of(parameter->variable)) <= MOST_BOOSTED;
}

/* Infinity and NaN pass through, so that the step is refused. */
static kiln_tensor gradient_of(const adam *optimizer, const kiln_trained *trained) {
    const kiln_parameter *parameter = &trained->parameter;
    kiln_tensor gradient = kiln_grad(optimizer->plan->loss, parameter->leaf);
    if (optimizer->plain || trained->role == KILN_DECLARED ||
        kiln_has_rows(optimizer->plan->tracer, parameter->axes))
        return gradient;
    kiln_tensor clipped =
        kiln_minimum(kiln_maximum(gradient, -most_whitened_gradient), most_whitened_gradient);
    return kiln_add(clipped, kiln_poison(gradient));
}

/* A factor that grows while an element keeps moving one way, and is 1 once it only jitters. With
 * it the time to reach a distant optimum goes with the logarithm of the distance. `direction` is
 * near 1 in size for a steady gradient, and near 0.2 for noise. */
static kiln_tensor boost(const adam *optimizer, const kiln_parameter *parameter,
                         kiln_tensor direction) {
    kiln_tensor now, variable = state_of(optimizer->plan, parameter, "boost", &now);
    kiln_tensor change = kiln_mul(boost_rate, kiln_sub(kiln_abs(direction), 0.5));
    kiln_tensor next = kiln_minimum(kiln_maximum(kiln_add(now, change), 0.0), most_log_boost);
    kiln_plan_add_update(optimizer->plan, parameter, variable, next);
    return kiln_exp(next);
}

/* Sets the parameter's move, and returns its new second moment. */
static kiln_tensor propose(const adam *optimizer, kiln_trained *trained) {
    const kiln_parameter *parameter = &trained->parameter;
    kiln_tensor rate = optimizer->plan->dial, gradient = gradient_of(optimizer, trained);
    double decay = optimizer->plain ? second_decay : row_second_decay;
    kiln_tensor forgetting = kiln_scalar(1 - decay);
    if (!optimizer->plain && parameter->batch_plate == KILN_NO_PLATE) {
        /* A short memory soon forgets the huge gradients of the start, and a long one does not
         * bias the end. The correction below has died out before the rate first drops. */
        decay = 1 - optimizer->first_rate / 2;
        forgetting = kiln_mul(0.5, rate);
    }
    kiln_tensor first, first_variable = state_of(optimizer->plan, parameter, "first", &first);
    kiln_tensor second, second_variable = state_of(optimizer->plan, parameter, "second", &second);
    first = kiln_add(first, kiln_mul(1 - first_decay, kiln_sub(gradient, first)));
    second = kiln_add(second, kiln_mul(forgetting, kiln_sub(kiln_square(gradient), second)));
    kiln_plan_add_update(optimizer->plan, parameter, first_variable, first);
    kiln_plan_add_update(optimizer->plan, parameter, second_variable, second);

    /* Both bias corrections are folded into factors that dense elements share. */
    kiln_tensor count = updates_of(parameter), root = kiln_sqrt(filled_share(decay, count));
    kiln_tensor correction = kiln_div(root, filled_share(first_decay, count));
    kiln_tensor ratio = kiln_div(first, kiln_add(kiln_sqrt(second), kiln_mul(epsilon, root)));
    trained->move = kiln_mul(kiln_mul(rate, correction), ratio);
    if (is_boosted(optimizer, trained))
        trained->move =
            kiln_mul(trained->move, boost(optimizer, parameter, kiln_mul(correction, ratio)));
    return second;
}

void kiln_adam_minimise(kiln_plan *plan, double rate, bool plain) {
    const adam optimizer = {plan, rate, plain};
    kiln_tensor *seconds = kiln_graph_alloc((plan->parameter_count + 1) * sizeof *seconds);
    if (!seconds) return;
    plan->dial = kiln_variable("adam.rate", kiln_scalar(rate));
    for (int i = 0; i < plan->parameter_count; i++) {
        kiln_trained *trained = plan->parameters[i];
        if (!trained->parameter.trained) continue;
        seconds[i] = propose(&optimizer, trained);
        trained->moved =
            kiln_sub(trained->parameter.leaf,
                     plain ? trained->move : kiln_mul(KILN_DECLARED_SHARE, trained->move));
    }
    if (!plain && plan->automatic) kiln_autoguide_steer(plan->automatic, plan->dial);

    plan->check = kiln_total(kiln_scalar(0));
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_trained *trained = plan->parameters[i];
        if (!trained->parameter.trained) continue;
        kiln_plan_add_update(plan, &trained->parameter, trained->parameter.variable,
                             trained->moved);
        /* An infinite second moment would freeze its element for good, with a finite value. */
        kiln_tensor both = kiln_add(trained->moved, seconds[i]);
        plan->check = kiln_add(plan->check, kiln_total(kiln_poison(both)));
    }
}
