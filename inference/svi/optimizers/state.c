/* Optimizers' variables, Adam's moments, and committing the moves. */
#include "inference/svi/optimizers/state.h"

#include "inference/svi/guides/multilevel/multilevel.h"
#include "tensor/addends.h"

#include <math.h>

kiln_optimizer_state kiln_optimizer_state_of(kiln_computation *plan,
                                             const kiln_parameter *parameter,
                                             kiln_tensor variable) {
    kiln_tensor now = kiln_parameter_label(parameter, variable);
    if (parameter->batch_plate != KILN_NO_PLATE)
        now = kiln_take(now, kiln_plate_rows(parameter->batch_plate), parameter->batch_axis);
    return (kiln_optimizer_state){plan, parameter, variable, now};
}

kiln_optimizer_state kiln_optimizer_state_declare(kiln_computation *plan,
                                                  const kiln_parameter *parameter, const char *kind,
                                                  kiln_tensor initial) {
    initial =
        kiln_parameter_label(parameter, kiln_expand(initial, kiln_shape_of(parameter->variable)));
    const char *name = kiln_graph_format("%s%s", kind, parameter->name);
    return kiln_optimizer_state_of(plan, parameter,
                                   kiln_computation_add_input(plan, name, initial));
}

kiln_tensor kiln_optimizer_state_set(kiln_optimizer_state state, kiln_tensor next) {
    kiln_computation_add_update(state.plan, state.parameter, state.variable, next);
    return next;
}

/* How many updates the parameter has had, this one included: a scalar, or one for each row. */
static kiln_tensor updates_of(const kiln_parameter *parameter) {
    if (parameter->batch_plate == KILN_NO_PLATE) return kiln_add(kiln_step(), 1);
    kiln_tensor visits = kiln_plate_visits(parameter->batch_plate);
    visits = kiln_append_axes(visits, kiln_rank(parameter->leaf) - parameter->batch_axis - 1);
    return visits;
}

/* 1 - decay^count, without the cancellation that float32 would suffer. */
static kiln_tensor filled_share(double decay, kiln_tensor count) {
    return decay > 0 ? kiln_neg(kiln_expm1(kiln_mul(log(decay), count))) : kiln_scalar(1);
}

static kiln_tensor follow(kiln_optimizer_state state, kiln_tensor share, kiln_tensor target) {
    return kiln_optimizer_state_set(
        state, kiln_add(state.now, kiln_mul(share, kiln_sub(target, state.now))));
}

kiln_adam_step kiln_adam(kiln_computation *plan, const kiln_parameter *parameter,
                         kiln_tensor gradient, kiln_adam_decays decays) {
    kiln_tensor zero = kiln_scalar(0);
    kiln_tensor first = follow(kiln_optimizer_state_declare(plan, parameter, "adam.first.", zero),
                               kiln_scalar(1 - decays.first), gradient);
    kiln_tensor second = follow(kiln_optimizer_state_declare(plan, parameter, "adam.second.", zero),
                                decays.forgetting, kiln_square(gradient));
    kiln_tensor count = updates_of(parameter), root = kiln_sqrt(filled_share(decays.second, count));
    return (kiln_adam_step){
        .correction = kiln_div(root, filled_share(decays.first, count)),
        .ratio = kiln_div(first, kiln_add(kiln_sqrt(second), kiln_mul(decays.epsilon, root))),
        .second = second};
}

double kiln_first_rate(const kiln_computation *plan, const kiln_svi_options *options) {
    /* Half of a Newton step leaves room for the groupings all to correct the same error. */
    const double newton_rate = 0.5;
    if (kiln_optimizer_kind_of(options) == KILN_STANDARD_OPTIMIZER) return options->rate;
    return kiln_multilevel_of(plan) ? newton_rate : KILN_FIRST_RATE;
}

void kiln_optimizer_minimise(kiln_computation *plan, const kiln_svi_options *options) {
    bool standard = kiln_optimizer_kind_of(options) == KILN_STANDARD_OPTIMIZER;
    plan->host_scalar = kiln_variable("adam.rate", kiln_scalar(kiln_first_rate(plan, options)));
    if (standard)
        kiln_standard_propose(plan, options);
    else if (kiln_multilevel_of(plan))
        kiln_backtracking_propose(plan);
    else
        kiln_whitened_adam_propose(plan);

    kiln_addends check = kiln_addends_from(kiln_total(kiln_scalar(0)));
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_trained *trained = plan->parameters[i];
        if (!trained->parameter.trained) continue;
        kiln_computation_add_update(plan, &trained->parameter, trained->parameter.variable,
                                    trained->moved);
        kiln_tensor both = kiln_add(trained->moved, trained->guard);
        kiln_addends_add(&check, kiln_total(kiln_poison(both)));
        plan->svi->trains = true;
    }
    plan->check = kiln_addends_sum(&check);
    if (!standard) kiln_average_iterates(plan);
}
