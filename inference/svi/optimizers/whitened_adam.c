/* The default optimizer: Adam in the guide's whitened frame, with clipping and a boost. */
#include "inference/svi/guides/autoguide.h"
#include "inference/svi/optimizers/state.h"
#include "tensor/lookups.h"

#include <math.h>

static const double first_decay = 0.9;

/* A row of a minibatch is visited seldom, so its decay cannot follow the learning rate. */
static const double row_second_decay = 0.99;

/* A boost's logarithm changes by this, times the steadiness less a half, up to its limit. */
static const double boost_rate = 0.1, most_log_boost = 12;

/* Near the optimum a whitened gradient is about 1, or sqrt(size / batch) under minibatches. One of
 * 1e40 from a bad start would fill the second moment, and stall its element for thousands of steps.
 */
static const double most_whitened_gradient = 1e4;

/* A faster step covers at most this share of the way to the minibatch's own optimum. */
static const double most_newton_share = 0.01;

/* Near an exact fit the gradient has no noise. Adam would scale what is left up to a full step, and
 * with it the rounding by which workers differ. With this it is gradient descent, and converges.
 */
static const double whitened_epsilon = 0.1;

static bool is_global(const kiln_computation *plan, const kiln_trained *trained) {
    return !kiln_has_rows(plan->tracer, trained->parameter.axes);
}

static bool is_small(const kiln_trained *trained) {
    return kiln_shape_count(kiln_shape_of(trained->parameter.variable)) <= KILN_SMALL_PARAMETER;
}

static bool is_whitened(const kiln_trained *trained) {
    return trained->role == KILN_GUIDE_LOCATION || trained->role == KILN_GUIDE_SPREAD;
}

/* Infinity and NaN pass through, so that the step is refused. */
static kiln_tensor gradient_of(const kiln_computation *plan, const kiln_trained *trained) {
    kiln_tensor gradient = kiln_grad(plan->loss, trained->parameter.leaf);
    if (!is_whitened(trained) || !is_global(plan, trained)) return gradient;
    kiln_tensor clipped =
        kiln_minimum(kiln_maximum(gradient, -most_whitened_gradient), most_whitened_gradient);
    return kiln_add(clipped, kiln_poison(gradient));
}

static kiln_adam_decays decays_of(const kiln_computation *plan, const kiln_parameter *parameter,
                                  kiln_tensor epsilon) {
    if (parameter->batch_plate != KILN_NO_PLATE)
        return (kiln_adam_decays){first_decay, row_second_decay, kiln_scalar(1 - row_second_decay),
                                  epsilon};
    /* A short memory soon forgets the huge gradients of the start, and a long one does not bias the
     * end. The correction for a constant decay has died out before the rate first drops. */
    return (kiln_adam_decays){first_decay, 1 - KILN_FIRST_RATE / 2,
                              kiln_mul(0.5, plan->host_scalar), epsilon};
}

/* Adam divides by the gradient's noise, which minibatches make sqrt(size / batch) times larger. At
 * a low rate a global location would then take that many times longer to forget an error, which no
 * average can remove, whereas it does remove the jitter of a high rate. */
static kiln_tensor rate_of(const kiln_computation *plan, const kiln_trained *trained,
                           kiln_tensor second) {
    /* A row that few steps visit then drifts and jitters as it would if all did. */
    kiln_tensor chances = kiln_visit_chances(plan->lookups, trained->parameter.variable);
    if (kiln_given(chances))
        return kiln_minimum(kiln_div(plan->host_scalar, kiln_sqrt(chances)), KILN_FIRST_RATE);
    double speedup = sqrt(kiln_computation_epoch(plan));
    bool located = trained->role == KILN_GUIDE_LOCATION || trained->role == KILN_GUIDE_POINT;
    if (speedup == 1 || !located || !is_global(plan, trained)) return plan->host_scalar;
    kiln_tensor most = kiln_scalar(KILN_FIRST_RATE);
    if (is_whitened(trained))
        most = kiln_maximum(most, kiln_mul(most_newton_share, kiln_sqrt(second)));
    return kiln_minimum(kiln_mul(speedup, plan->host_scalar), most);
}

/* A factor that grows while an element keeps moving one way, and is 1 once it only jitters. With
 * it the time to reach a distant optimum goes with the logarithm of the distance. `direction` is
 * near 1 in size for a steady gradient, and near 0.2 for noise. */
static kiln_tensor boost(kiln_computation *plan, const kiln_parameter *parameter,
                         kiln_tensor direction) {
    kiln_optimizer_state state =
        kiln_optimizer_state_declare(plan, parameter, "adam.boost.", kiln_scalar(0));
    kiln_tensor change = kiln_mul(boost_rate, kiln_sub(kiln_abs(direction), 0.5));
    return kiln_exp(kiln_optimizer_state_set(
        state, kiln_minimum(kiln_maximum(kiln_add(state.now, change), 0.0), most_log_boost)));
}

/* What a move of 1 is, for a parameter without a whitened frame; 0 unless the start measures it. */
static kiln_tensor unit_of(kiln_computation *plan, const kiln_trained *trained) {
    kiln_tensor none = kiln_scalar(0);
    bool measurable =
        trained->role == KILN_GUIDE_POINT || (plan->svi->automatic && is_small(trained));
    return measurable ? kiln_optimizer_state_declare(plan, &trained->parameter, KILN_UNIT, none).now
                      : none;
}

static void propose(kiln_computation *plan, kiln_trained *trained) {
    const kiln_parameter *parameter = &trained->parameter;
    kiln_tensor unit = is_whitened(trained) ? kiln_scalar(1) : unit_of(plan, trained);
    kiln_tensor measured = kiln_gt(unit, 0.0);
    unit = kiln_where(measured, unit, KILN_DECLARED_SHARE);
    kiln_tensor epsilon = kiln_where(measured, kiln_div(whitened_epsilon, unit), KILN_ADAM_EPSILON);
    kiln_adam_step step =
        kiln_adam(plan, parameter, gradient_of(plan, trained), decays_of(plan, parameter, epsilon));
    trained->guard = step.second;
    trained->move = kiln_mul(rate_of(plan, trained, step.second), step.correction, step.ratio);
    if (trained->role != KILN_GUIDE_SPREAD && is_global(plan, trained) && is_small(trained))
        trained->move =
            kiln_mul(trained->move, boost(plan, parameter, kiln_mul(step.correction, step.ratio)));
    if (!is_whitened(trained))
        trained->moved = kiln_sub(parameter->leaf, kiln_mul(unit, trained->move));
}

void kiln_whitened_adam_propose(kiln_computation *plan) {
    for (int i = 0; i < plan->parameter_count; i++)
        if (plan->parameters[i]->parameter.trained) propose(plan, plan->parameters[i]);
    if (plan->svi->automatic) kiln_autoguide_unwhiten(plan->svi->automatic, plan->host_scalar);
}
