/* Parameters: their unconstrained variables, and their rows inside plates. */
#include "ppl/core/run.h"

#include <inttypes.h>
#include <string.h>

/* Finds each open plate's axis, on which the initial value must have the plate's full size. */
static bool place_axes(const kiln_run *run, const kiln_site *site, kiln_shape shape,
                       kiln_parameter *parameter) {
    int batch_rank = shape.rank - parameter->event_rank;
    for (int i = 0; i < site->plate_count; i++) {
        const kiln_plate *plate = site->plates[i];
        int axis = batch_rank + plate->dim;
        if (axis < 0 || shape.sizes[axis] != plate->size)
            return kiln_site_shape_error(
                run, site,
                "the initial value has shape %s and event rank %d, but plate '%s' needs its full "
                "size, %" PRId64 ", at dim %d; declare a shared parameter outside the plate",
                kiln_shape_format(shape).chars, parameter->event_rank, plate->name, plate->size,
                plate->dim);
        parameter->axes[axis] = plate;
        if (plate->batch == plate->size) continue;
        if (parameter->batch_plate != KILN_NO_PLATE)
            return kiln_site_shape_error(run, site,
                                         "a parameter can be inside only one "
                                         "subsampled plate, but '%s' is a second",
                                         plate->name);
        parameter->batch_plate = plate->id;
        parameter->batch_axis = axis;
    }
    for (int axis = 0; axis < batch_rank && site->plate_count > 0; axis++)
        if (!parameter->axes[axis] && shape.sizes[axis] != 1)
            return kiln_site_shape_error(run, site,
                                         "the initial value has shape %s, but no plate "
                                         "declares dim %d; open a plate for it, or set .event_rank",
                                         kiln_shape_format(shape).chars, axis - batch_rank);
    return true;
}

kiln_tensor kiln_parameter_label(const kiln_parameter *parameter, kiln_tensor t) {
    for (int axis = 0; axis < KILN_MAX_RANK; axis++)
        if (parameter->axes[axis]) t = kiln_label(t, axis, parameter->axes[axis]->id);
    return t;
}

/* A bound with a row for each of the plate's follows the parameter into the minibatch. */
static kiln_tensor batch_of_bound(const kiln_parameter *parameter, int rank, kiln_tensor bound) {
    if (!kiln_given(bound)) return bound;
    int axis = parameter->batch_axis - rank + kiln_rank(bound);
    if (axis < 0 || kiln_size(bound, axis) == 1) return bound;
    return kiln_take(bound, kiln_plate_rows(parameter->batch_plate), axis);
}

static void build(kiln_parameter *parameter, kiln_tensor initial) {
    kiln_constraint constraint = parameter->constraint;
    int rank = kiln_rank(initial);
    kiln_tensor start = kiln_unconstrain(constraint, kiln_cast(initial, KILN_REAL));
    parameter->leaf = parameter->variable =
        kiln_variable(parameter->name, kiln_parameter_label(parameter, start));
    kiln_tensor raw = kiln_parameter_label(parameter, parameter->variable);
    parameter->value = parameter->constrained = kiln_constrain(constraint, raw);
    if (parameter->batch_plate == KILN_NO_PLATE) return;

    kiln_tensor rows = kiln_plate_rows(parameter->batch_plate);
    parameter->leaf = kiln_hold(kiln_take(raw, rows, parameter->batch_axis));
    constraint.low = batch_of_bound(parameter, rank, constraint.low);
    constraint.high = batch_of_bound(parameter, rank, constraint.high);
    parameter->value = kiln_constrain(constraint, parameter->leaf);
}

/* Only what costs nothing is checked here; the diagnosis of a failed step finds the rest. */
static void check_initial(kiln_constraint constraint, kiln_tensor initial) {
    bool outside = (kiln_given(constraint.low) && kiln_always_at_most(initial, constraint.low)) ||
                   (kiln_given(constraint.high) && kiln_always_at_most(constraint.high, initial));
    if (!outside || kiln_shape_count(kiln_shape_of(initial)) == 0) return;
    KILN_SCOPED_TEXT rule = {0};
    kiln_constraint_describe(constraint, &rule);
    kiln_fail("the initial value must be %s, and not on the boundary", kiln_text_string(&rule));
}

static bool same_declaration(const kiln_parameter *a, const kiln_parameter *b, kiln_shape shape) {
    return kiln_shape_equal(kiln_shape_of(a->constrained), shape) && a->is_state == b->is_state &&
           a->constraint.type == b->constraint.type &&
           kiln_same(a->constraint.low, b->constraint.low) &&
           kiln_same(a->constraint.high, b->constraint.high) &&
           memcmp(a->axes, b->axes, sizeof a->axes) == 0;
}

/* The first declaration of a name makes the parameter; later ones must agree with it. */
static kiln_parameter *declare(kiln_tracer *tracer, kiln_parameter wanted, kiln_tensor initial) {
    kiln_parameter **place = &tracer->parameters;
    while (*place && strcmp((*place)->name, wanted.name) < 0) place = &(*place)->next;
    if (*place && strcmp((*place)->name, wanted.name) == 0) {
        if (same_declaration(*place, &wanted, kiln_shape_of(initial))) return *place;
        kiln_fail("a parameter of this name was declared with another shape, constraint or plates");
        return NULL;
    }
    if (!kiln_constraint_fits(wanted.constraint, kiln_shape_of(initial))) return NULL;
    check_initial(wanted.constraint, initial);
    build(&wanted, initial);
    kiln_parameter *parameter = kiln_graph_alloc(sizeof *parameter);
    if (!parameter || kiln_failed()) return NULL;
    *parameter = wanted;
    parameter->next = *place;
    *place = parameter;
    return parameter;
}

static kiln_tensor send(kiln_run *run, kiln_site *site, kiln_parameter *parameter) {
    kiln_shape shape = kiln_shape_of(parameter->value);
    site->rank = shape.rank;
    site->event_rank = parameter->event_rank;
    memcpy(site->sizes, shape.sizes, sizeof site->sizes);
    memcpy(site->axes, parameter->axes, sizeof site->axes);
    site->constraint = site->support = parameter->constraint;
    site->value = parameter->value;
    kiln_tensor value = kiln_run_send(run, site);
    parameter->trained |= !site->hidden && !parameter->is_state;
    return value;
}

kiln_tensor kiln_param_with(const char *name, kiln_tensor initial,
                            const kiln_param_options *options) {
    kiln_run *run = kiln_run_for_site("kiln_param", name);
    kiln_param_options given;
    if (!run || !KILN_READ_KEYWORDS("kiln_param", given, options)) return (kiln_tensor){0};
    kiln_site *site = kiln_run_site(run, KILN_SITE_PARAM, name);
    return site ? kiln_parameter_send(run, site, initial, given, false) : (kiln_tensor){0};
}

kiln_tensor kiln_parameter_send(kiln_run *run, kiln_site *site, kiln_tensor initial,
                                kiln_param_options given, bool is_state) {
    kiln_shape shape = kiln_shape_of(initial);
    if (given.event_rank < 0 || given.event_rank > shape.rank)
        kiln_fail(".event_rank is %d, but the initial value has shape %s", given.event_rank,
                  kiln_shape_format(shape).chars);
    int least_event_rank = kiln_constraint_event_rank(given.constraint);
    kiln_parameter wanted = {.name = kiln_scoped_name(run->top, site->name),
                             .constraint = given.constraint,
                             .event_rank = given.event_rank > least_event_rank ? given.event_rank
                                                                               : least_event_rank,
                             .batch_plate = KILN_NO_PLATE,
                             .is_state = is_state};
    if (!kiln_failed() && !place_axes(run, site, shape, &wanted)) return (kiln_tensor){0};
    kiln_tensor lifted = {0};
    given.event_rank = wanted.event_rank;
    if (!kiln_failed() && !is_state && kiln_parameter_lift(run, site, initial, given, &lifted))
        return lifted;
    kiln_parameter *parameter = kiln_failed() ? NULL : declare(run->tracer, wanted, initial);
    if (parameter) return send(run, site, parameter);
    kiln_error_prepend("site '%s': ", site->name);
    return (kiln_tensor){0};
}
