/* What is done alike for all distributions: shapes, events, and checks of arguments and support. */
#include "ppl/distribution/distribution.h"

#include "base/number.h"

#include <inttypes.h>
#include <math.h>

/* ---- Handles ---- */

kiln_distribution kiln_distribution_keep(const kiln_dist *density) {
    kiln_dist *kept = kiln_failed() ? NULL : kiln_graph_alloc(sizeof *kept);
    if (!kept) return (kiln_distribution){0};
    *kept = *density;
    /* Any tensor of the graph tells a live handle from a stale one before its pointer is read. */
    return (kiln_distribution){kept, kiln_scalar(0)};
}

const kiln_dist *kiln_dist_of(kiln_distribution distribution) {
    if (distribution.density && kiln_valid(distribution.anchor)) return distribution.density;
    kiln_fail("a distribution is unset, or kept from another trace");
    return NULL;
}

const kiln_dist *kiln_dist_holding(const kiln_tensor *arguments) {
    return (const kiln_dist *)(const void *)arguments;
}

const void *kiln_formula_state(const kiln_tensor *arguments) {
    return kiln_dist_holding(arguments)->family->state;
}

/* ---- Making ---- */

static kiln_tensor as_real(kiln_tensor t) {
    return kiln_kind_of(t) < KILN_REAL ? kiln_cast(t, KILN_REAL) : t;
}

/* Broadcasts all but the last `inner` axes of `own` into the density's shape. */
static void widen(kiln_dist *density, const char *name, kiln_shape own, int inner) {
    kiln_shape outer = own, both;
    outer.rank -= inner;
    if (outer.rank < 0)
        kiln_fail("%s's %s has shape %s, but needs at least %d %s", density->family->name, name,
                  kiln_shape_format(own).chars, inner, inner == 1 ? "axis" : "axes");
    else if (kiln_shape_broadcast(density->shape, outer, &both))
        density->shape = both;
    else
        kiln_fail("%s's %s has %sshape %s, which does not broadcast with %s of the arguments "
                  "before it",
                  density->family->name, name, inner ? "batch " : "",
                  kiln_shape_format(outer).chars, kiln_shape_format(density->shape).chars);
}

static void take_arguments(kiln_dist *density, const kiln_tensor *arguments) {
    const kiln_family *family = density->family;
    for (int i = 0; i < KILN_MAX_ARGUMENTS && family->arguments[i].name; i++) {
        const kiln_argument *argument = &family->arguments[i];
        if (!kiln_valid(arguments[i]) && kiln_graph_current())
            kiln_fail("%s's %s is unset, or kept from another trace", family->name, argument->name);
        density->arguments[density->argument_count++] = as_real(arguments[i]);
        widen(density, argument->name, kiln_shape_of(arguments[i]), argument->event_rank);
    }
}

static void take_children(kiln_dist *density, const kiln_distribution *children, int count) {
    kiln_distribution *kept = count > 0 ? kiln_graph_alloc((size_t)count * sizeof *kept) : NULL;
    density->children = kept;
    for (int i = 0; kept && i < count; i++) {
        const kiln_dist *child = kiln_dist_of(children[i]);
        if (!child) return;
        kept[density->child_count++] = children[i];
        density->reparameterized &= child->reparameterized;
        density->has_atoms |= child->has_atoms;
        widen(density, child->family->name, child->shape, child->event_rank + density->child_axes);
    }
}

/* All the events' axes have one size: the support's, or else the first argument's. */
static kiln_shape usual_core(const kiln_dist *density) {
    const kiln_family *family = density->family;
    int support_rank = kiln_constraint_event_rank(density->support);
    kiln_shape core = {.rank = family->event_rank ? family->event_rank : support_rank};
    int64_t size = support_rank ? density->support.size : -1;
    for (int i = 0; i < density->argument_count && core.rank > 0; i++) {
        kiln_shape own = kiln_shape_of(density->arguments[i]);
        for (int axis = own.rank - family->arguments[i].event_rank; axis < own.rank; axis++) {
            if (size < 0) size = own.sizes[axis];
            if (own.sizes[axis] != size)
                kiln_fail("%s's %s has shape %s, but the event has size %" PRId64, family->name,
                          family->arguments[i].name, kiln_shape_format(own).chars, size);
        }
    }
    if (core.rank > 0 && size < 0)
        kiln_fail("%s has event rank %d, but neither its support nor an argument gives the "
                  "event's size",
                  family->name, core.rank);
    for (int axis = 0; axis < core.rank; axis++) core.sizes[axis] = size;
    return core;
}

static void add_core(kiln_dist *density, kiln_shape core) {
    if (density->shape.rank + core.rank > KILN_MAX_RANK) {
        kiln_fail("%s would have more than %d axes", density->family->name, KILN_MAX_RANK);
        return;
    }
    for (int axis = 0; axis < core.rank; axis++)
        density->shape.sizes[density->shape.rank++] = core.sizes[axis];
    density->event_rank = density->core_rank = core.rank;
}

static double constant_value(kiln_tensor t) {
    double low = -INFINITY, high = INFINITY;
    kiln_bounds(t, &low, &high);
    return low == high && kiln_is_data(t) ? low : NAN;
}

/* A wrong constant is refused at once; computed values wait for a density that is not finite. */
static void refuse_wrong_constants(const kiln_dist *density) {
    double previous = NAN;
    for (int i = 0; i < density->argument_count; i++) {
        const kiln_argument *argument = &density->family->arguments[i];
        double value = constant_value(density->arguments[i]);
        const char *broken = NULL;
        bool known =
            !isnan(value) && !(argument->rule == KILN_RULE_ABOVE_PREVIOUS && isnan(previous));
        if (known && !kiln_rule_holds(argument->rule, value, previous))
            broken = kiln_rule_text(argument->rule);
        else if (known && argument->test &&
                 kiln_same(argument->test(density->arguments), kiln_not(kiln_truth())))
            broken = argument->must_be;
        if (broken)
            kiln_fail("%s's %s is %s, but must be %s", density->family->name, argument->name,
                      kiln_number_exact(value).chars, broken);
        previous = value;
    }
}

kiln_distribution kiln_distribution_build(kiln_dist_spec spec) {
    const kiln_family *family = spec.family;
    kiln_dist density = {.family = family,
                         .child_axes = spec.child_axes,
                         .details = spec.details,
                         .log_prob_of_part = spec.log_prob_of_part,
                         .draw_given = spec.draw_given,
                         .reparameterized = family->reparameterized};
    take_arguments(&density, spec.arguments);
    take_children(&density, spec.children, spec.child_count);
    if (kiln_failed()) return (kiln_distribution){0};
    density.support = family->support      ? family->support()
                      : family->support_of ? family->support_of(density.arguments)
                                           : spec.support;
    add_core(&density, spec.core.rank ? spec.core : usual_core(&density));
    kiln_constraint support = density.support;
    if (kiln_given(support.low)) widen(&density, "lower bound", kiln_shape_of(support.low), 0);
    if (kiln_given(support.high)) widen(&density, "upper bound", kiln_shape_of(support.high), 0);
    if (!kiln_failed()) refuse_wrong_constants(&density);
    return kiln_distribution_keep(&density);
}

kiln_distribution kiln_distribution_make(const kiln_family *family, const kiln_tensor *arguments,
                                         kiln_constraint support) {
    return kiln_distribution_build(
        (kiln_dist_spec){.family = family, .arguments = arguments, .support = support});
}

/* ---- Reshaping ---- */

kiln_distribution kiln_distribution_expand(kiln_distribution distribution, kiln_shape shape) {
    const kiln_dist *base = kiln_dist_of(distribution);
    if (!base) return (kiln_distribution){0};
    kiln_dist density = *base;
    density.shape = shape;
    return kiln_distribution_keep(&density);
}

static kiln_shape batch_shape(const kiln_dist *density) {
    kiln_shape batch = density->shape;
    batch.rank -= density->event_rank;
    return batch;
}

kiln_distribution kiln_to_event(kiln_distribution distribution, int rank) {
    const kiln_dist *base = kiln_dist_of(distribution);
    if (!base) return (kiln_distribution){0};
    kiln_dist density = *base;
    if (rank < 0 || rank > batch_shape(base).rank)
        kiln_fail("kiln_to_event: %s has batch shape %s, so %d axes cannot join its event; "
                  "kiln_iid adds axes",
                  base->family->name, kiln_shape_format(batch_shape(base)).chars, rank);
    else
        density.event_rank += rank;
    return kiln_distribution_keep(&density);
}

kiln_distribution kiln_iid_of(kiln_distribution distribution, int rank, const int64_t *sizes) {
    const kiln_dist *base = kiln_dist_of(distribution);
    if (!base) return (kiln_distribution){0};
    if (rank < 0 || (rank > 0 && !sizes) || rank > KILN_MAX_RANK - base->event_rank) {
        kiln_fail("kiln_iid needs a list of sizes, and a value has at most %d axes", KILN_MAX_RANK);
        return (kiln_distribution){0};
    }
    kiln_shape wanted = {.rank = rank}, batch = batch_shape(base);
    for (int i = 0; i < rank; i++) wanted.sizes[i] = sizes[i];
    kiln_dist density = *base;
    bool fits = kiln_shape_broadcast(batch, wanted, &density.shape);
    for (int i = 0; i < rank && fits; i++)
        fits = sizes[i] >= 0 && density.shape.sizes[density.shape.rank - rank + i] == sizes[i];
    if (!fits) {
        kiln_fail("kiln_iid: %s has batch shape %s, whose last axes do not broadcast to %s",
                  base->family->name, kiln_shape_format(batch).chars,
                  kiln_shape_format(wanted).chars);
        return (kiln_distribution){0};
    }
    for (int axis = batch.rank; axis < base->shape.rank; axis++)
        density.shape.sizes[density.shape.rank++] = base->shape.sizes[axis];
    density.event_rank += rank;
    return kiln_distribution_keep(&density);
}

/* ---- Densities ---- */

/* A check is one more addend, so that one of data alone is computed once. */
static kiln_tensor require(kiln_tensor sum, kiln_tensor truth, double otherwise) {
    if (kiln_same(truth, kiln_truth())) return sum;
    return kiln_add(sum, kiln_where(truth, 0.0, otherwise));
}

kiln_tensor kiln_dist_checked(const kiln_dist *density, kiln_tensor t, int rank) {
    for (int i = 0; i < density->argument_count; i++) {
        kiln_tensor holds = kiln_argument_test(density->family, density->arguments, i, true);
        t = require(t, kiln_trailing_axes(holds, rank), NAN);
    }
    return t;
}

/* A truth for each outer element. */
static kiln_tensor lies_in(const kiln_dist *density, kiln_constraint set, kiln_tensor value) {
    kiln_tensor inside = kiln_constraint_contains(set, value);
    int extra = kiln_constraint_event_rank(set) - density->core_rank;
    return extra > 0 ? kiln_trailing_axes(inside, extra) : kiln_all(inside, -extra);
}

/* The shape of the density's terms before any event axis is summed; false with an error. */
static bool joint_shape(const kiln_dist *density, kiln_tensor value, kiln_shape *joint) {
    kiln_shape own = kiln_shape_of(value), full = density->shape;
    bool fits = kiln_shape_broadcast(own, full, joint);
    for (int i = 1; fits && own.rank > 0 && i <= density->event_rank; i++)
        fits = i <= own.rank && own.sizes[own.rank - i] == full.sizes[full.rank - i];
    if (!fits)
        kiln_fail("a value shaped %s does not fit %s, shaped %s with event rank %d",
                  kiln_shape_format(own).chars, density->family->name,
                  kiln_shape_format(full).chars, density->event_rank);
    return !kiln_failed();
}

static kiln_tensor checked_formula(const kiln_dist *density, kiln_tensor value,
                                   kiln_constraint narrowed, bool skip_missing) {
    const kiln_family *family = density->family;
    bool in_part = skip_missing && density->log_prob_of_part;
    kiln_tensor sum = (in_part ? density->log_prob_of_part : family->log_prob)(density->arguments,
                                                                               as_real(value));
    for (int i = 0; i < density->argument_count; i++)
        sum = require(sum, kiln_argument_test(family, density->arguments, i, false), NAN);
    if (in_part) return sum;
    sum = require(sum, lies_in(density, density->support, value), -INFINITY);
    sum = require(sum, lies_in(density, narrowed, value), -INFINITY);
    if (!skip_missing) return sum;
    return kiln_where(kiln_all(kiln_isnan(value), density->core_rank), 0.0, sum);
}

kiln_tensor kiln_dist_log_prob(const kiln_dist *density, kiln_tensor value,
                               kiln_constraint narrowed, bool skip_missing) {
    kiln_shape joint;
    if (!joint_shape(density, value, &joint)) return (kiln_tensor){0};
    if (kiln_rank(value) == 0 && density->event_rank > 0) value = kiln_expand(value, joint);
    kiln_tensor sum = checked_formula(density, value, narrowed, skip_missing);
    joint.rank -= density->core_rank;
    sum = kiln_dist_result(density, "log_prob", sum, joint);
    for (int i = density->core_rank; i < density->event_rank; i++) sum = kiln_sum(sum, -1);
    return sum;
}

kiln_tensor kiln_dist_result(const kiln_dist *density, const char *formula, kiln_tensor t,
                             kiln_shape shape) {
    kiln_shape own = kiln_shape_of(t);
    if (!kiln_shape_expands(own, shape))
        kiln_fail("%s's %s gave shape %s, which does not broadcast to %s", density->family->name,
                  formula, kiln_shape_format(own).chars, kiln_shape_format(shape).chars);
    return kiln_expand(t, shape);
}

kiln_tensor(kiln_log_prob)(kiln_distribution distribution, kiln_tensor value) {
    const kiln_dist *density = kiln_dist_of(distribution);
    if (!density) return (kiln_tensor){0};
    return kiln_dist_log_prob(density, value, (kiln_constraint){0}, false);
}

/* ---- Listing values ---- */

int64_t kiln_dist_value_count(const kiln_dist *density) {
    const kiln_constraint_type *type = density->support.type;
    bool listed = type && type->count && type->event_rank == density->event_rank;
    return listed ? type->count(density->support) : 0;
}

kiln_tensor kiln_dist_value(const kiln_dist *density, kiln_tensor k) {
    const kiln_constraint_type *type = density->support.type;
    if (type && type->value) return type->value(density->support, k);
    return kiln_fail_tensor("the values of %s cannot be listed", density->family->name);
}
