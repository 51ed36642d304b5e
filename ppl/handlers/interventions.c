/* The handlers that give a site a value, or take one away: condition, substitute, do, uncondition.
 */
#include "ppl/core/scan.h"
#include "ppl/handlers/handler.h"

typedef struct assignment {
    kiln_target target;
    kiln_tensor value;
} assignment;

static int push_assignment(const char *handler, kiln_hook hook, const char *site,
                           kiln_tensor value) {
    assignment given = {{kiln_run_naming(handler, site), handler, site, false}, value};
    if (given.target.run && !kiln_valid(value))
        kiln_fail("%s: the value for '%s' is unset, or kept from another trace", handler, site);
    return kiln_target_push(hook, &given.target, sizeof given);
}

static void condition(kiln_site *site, void *context) {
    assignment *given = context;
    if (!kiln_target_meets(&given->target, site)) return;
    if (site->kind != KILN_SITE_SAMPLE) {
        kiln_fail("site '%s' is not a sample, so KILN_CONDITION cannot observe it", site->name);
        if (site->kind == KILN_SITE_DETERMINISTIC)
            kiln_error_append("; if KILN_REPARAM made it so, leave that out");
        return;
    }
    site->value = given->value;
    site->observed = true;
    site->predicted = false;
}

int kiln_condition_enter(const char *site, kiln_tensor value) {
    return push_assignment("KILN_CONDITION", condition, site, value);
}

/* The value in the site's shape. Like a parameter's, its full-size axes follow a minibatch. */
static kiln_tensor fitted_value(const assignment *given, const kiln_site *site) {
    if (site->kind == KILN_SITE_FACTOR)
        return kiln_fail_tensor("site '%s' is a factor, which has no value for %s to replace",
                                site->name, given->target.handler);
    kiln_tensor value = kiln_at_step(given->target.run, given->value, site->rank);
    int missing_axes = site->rank - kiln_rank(value);
    for (int axis = missing_axes; axis >= 0 && axis < site->rank; axis++) {
        const kiln_plate *plate = site->axes[axis];
        int own = axis - missing_axes;
        if (plate && plate->batch < plate->size && kiln_size(value, own) == plate->size)
            value = kiln_take(kiln_label(value, own, plate->id), kiln_plate_rows(plate->id), own);
    }
    value = kiln_site_label(site, kiln_expand(value, kiln_site_shape(site)));
    kiln_error_prepend("site '%s': the value of %s does not fit: ", site->name,
                       given->target.handler);
    return value;
}

static void substitute(kiln_site *site, void *context) {
    assignment *given = context;
    if (kiln_target_meets(&given->target, site)) site->value = fitted_value(given, site);
}

int kiln_substitute_enter(const char *site, kiln_tensor value) {
    return push_assignment("KILN_SUBSTITUTE", substitute, site, value);
}

static void intervene(kiln_site *site, void *context) {
    assignment *given = context;
    if (kiln_target_meets(&given->target, site) && !kiln_given(site->intervention))
        site->intervention = fitted_value(given, site);
}

int kiln_do_enter(const char *site, kiln_tensor value) {
    return push_assignment("KILN_DO", intervene, site, value);
}

static void uncondition(kiln_site *site, void *context) {
    const kiln_target *target = context;
    if (site->observed) kiln_site_unobserve(target->run, site, true);
}

int kiln_uncondition_enter(void) {
    kiln_target target = {.run = kiln_run_current("KILN_UNCONDITION")};
    return kiln_target_push(uncondition, &target, sizeof target);
}
