/* Keeping a multilevel guide's Newton steps safe. Far from the optimum they can overshoot, as where
 * a logistic curve is flat, or where several groupings correct the same error before they have
 * learned of each other. A step that finds the loss much higher goes back most of the way. */
#include "inference/svi/guides/multilevel/multilevel.h"
#include "inference/svi/optimizers/state.h"

#include <math.h>

enum { USUAL_STEPS = 100 }; /* of a fit by Newton's method */

/* The locations take this share of their steps at first. It doubles after each good step. */
static const double first_trust = 0.125, least_trust = 1.0 / 32, retreat = 0.25;
/* A rise of the loss is let pass up to so many standard errors, and nats, and parts of itself. */
static const double allowed_errors = 6, allowed_nats = 3, allowed_share = 1e-6;

static kiln_tensor scalar_state(kiln_computation *plan, const char *name, double initial) {
    return kiln_computation_add_input(plan, name, kiln_cast(kiln_scalar(initial), KILN_WIDE));
}

static void set(kiln_computation *plan, kiln_tensor variable, kiln_tensor value) {
    kiln_computation_add_update(plan, &(kiln_parameter){.batch_plate = KILN_NO_PLATE}, variable,
                                value);
}

/* Only a warm start begins with all trust. Its new levels are still as wide as their prior, which
 * would mislead the globals, so those wait for a step. */
static void hold_globals_when_warm(const kiln_computation *plan, kiln_tensor trust) {
    const kiln_block *globals = kiln_multilevel_of(plan)->globals;
    kiln_trained *const held[] = {globals->loc, globals->scale, globals->mixing};
    kiln_tensor waits = kiln_and(kiln_eq(kiln_step(), 0), kiln_eq(trust, 1.0));
    for (size_t i = 0; i < sizeof held / sizeof(kiln_trained *); i++)
        held[i]->moved = kiln_where(waits, held[i]->parameter.value, held[i]->moved);
}

/* Minibatches' losses cannot be compared, but their steps are short. */
void kiln_backtracking_propose(kiln_computation *plan) {
    plan->has_bold_steps = true;
    if (kiln_computation_epoch(plan) > 1) return kiln_multilevel_propose(plan, kiln_scalar(1));
    plan->few_steps = USUAL_STEPS;
    kiln_tensor trust = scalar_state(plan, KILN_TRUST, first_trust);
    kiln_tensor limit = scalar_state(plan, "newton.limit", INFINITY);
    kiln_tensor allowance = scalar_state(plan, "newton.allowance", 0);
    kiln_multilevel_propose(plan, kiln_cast(trust, KILN_REAL));
    hold_globals_when_warm(plan, trust);

    /* The allowance doubles, so that neither a lucky loss nor annealing holds the fit for long. */
    kiln_tensor good = kiln_le(plan->loss, limit);
    kiln_tensor fresh = kiln_add(kiln_mul(allowed_errors, kiln_multilevel_of(plan)->loss_error),
                                 kiln_mul(allowed_share, kiln_abs(plan->loss)), allowed_nats);
    set(plan, limit, kiln_where(good, kiln_add(plan->loss, fresh), kiln_add(limit, allowance)));
    set(plan, allowance, kiln_where(good, fresh, kiln_mul(2.0, allowance)));
    set(plan, trust,
        kiln_where(good, kiln_minimum(kiln_mul(2.0, trust), 1.0),
                   kiln_maximum(kiln_mul(retreat, trust), least_trust)));
    for (int i = 0; i < plan->parameter_count && !kiln_failed(); i++) {
        kiln_trained *trained = plan->parameters[i];
        kiln_tensor now = trained->parameter.value;
        kiln_optimizer_state safe =
            kiln_optimizer_state_declare(plan, &trained->parameter, "newton.safe.", kiln_scalar(0));
        kiln_optimizer_state_set(safe, kiln_where(good, now, safe.now));
        trained->moved = kiln_where(good, trained->moved,
                                    kiln_add(safe.now, kiln_mul(retreat, kiln_sub(now, safe.now))));
    }
}
