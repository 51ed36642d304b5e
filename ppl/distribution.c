/* What is done alike for all distributions: shapes, events, and checks of arguments and support. */
#include "ppl/distribution.h"

#include "io/number.h"

#include <inttypes.h>
#include <math.h>

/* ---- Rules for arguments ---- */

const char *kiln_rule_text(kiln_rule rule) {
    static const char *const texts[] = {[KILN_RULE_NUMBER] = "a number",
                                        [KILN_RULE_LOGARITHM] = "finite or -inf",
                                        [KILN_RULE_FINITE] = "finite",
                                        [KILN_RULE_POSITIVE] = "positive and finite",
                                        [KILN_RULE_NONNEGATIVE] = "finite and not negative",
                                        [KILN_RULE_PROBABILITY] = "between 0 and 1",
                                        [KILN_RULE_ABOVE_PREVIOUS] =
                                            "finite and greater than the argument before it"};
    return texts[rule];
}

bool kiln_rule_holds(kiln_rule rule, double value, double previous) {
    switch (rule) {
    case KILN_RULE_LOGARITHM: return value < INFINITY;
    case KILN_RULE_FINITE: return isfinite(value);
    case KILN_RULE_POSITIVE: return isfinite(value) && value > 0;
    case KILN_RULE_NONNEGATIVE: return isfinite(value) && value >= 0;
    case KILN_RULE_PROBABILITY: return value >= 0 && value <= 1;
    case KILN_RULE_ABOVE_PREVIOUS: return isfinite(value) && value > previous;
    default: return !isnan(value);
    }
}

/* Whether an argument is within the closed range of its rule. */
static kiln_tensor rule_test(const kiln_density *density, int index) {
    kiln_tensor argument = density->arguments[index];
    switch (density->family->arguments[index].rule) {
    case KILN_RULE_POSITIVE:
    case KILN_RULE_NONNEGATIVE: return kiln_at_most(kiln_scalar(0), argument);
    case KILN_RULE_PROBABILITY:
        return kiln_both(kiln_at_most(kiln_scalar(0), argument),
                         kiln_at_most(argument, kiln_scalar(1)));
    case KILN_RULE_ABOVE_PREVIOUS: return kiln_at_most(density->arguments[index - 1], argument);
    default: return kiln_truth();
    }
}

static double constant_value(kiln_tensor t) {
    double low = -INFINITY, high = INFINITY;
    kiln_bounds(t, &low, &high);
    return low == high && kiln_is_data(t) ? low : NAN;
}

/* A wrong constant is refused at once; computed values wait for a density that is not finite. */
static void refuse_wrong_constants(const kiln_density *density) {
    double previous = NAN;
    for (int i = 0; i < density->argument_count; i++) {
        const kiln_argument *argument = &density->family->arguments[i];
        double value = constant_value(density->arguments[i]);
        bool known =
            !isnan(value) && !(argument->rule == KILN_RULE_ABOVE_PREVIOUS && isnan(previous));
        if (known && !kiln_rule_holds(argument->rule, value, previous))
            kiln_fail("%s's %s is %s, but must be %s", density->family->name, argument->name,
                      kiln_number_exact(value).chars, kiln_rule_text(argument->rule));
        previous = value;
    }
}

/* ---- Making and reshaping ---- */

static kiln_distribution keep(const kiln_density *density) {
    kiln_density *kept = kiln_failed() ? NULL : kiln_graph_alloc(sizeof *kept);
    if (!kept) return (kiln_distribution){0};
    *kept = *density;
    /* Any tensor of the graph tells a live handle from a stale one before its pointer is read. */
    return (kiln_distribution){kept, kiln_scalar(0)};
}

const kiln_density *kiln_density_of(kiln_distribution distribution) {
    if (distribution.density && kiln_valid(distribution.anchor)) return distribution.density;
    kiln_fail("a distribution is unset, or kept from another trace");
    return NULL;
}

static kiln_tensor as_real(kiln_tensor t) {
    return kiln_kind_of(t) < KILN_REAL ? kiln_cast(t, KILN_REAL) : t;
}

static void widen(kiln_density *density, const char *name, kiln_tensor t) {
    kiln_shape own = kiln_shape_of(t), both;
    if (kiln_shape_broadcast(density->shape, own, &both))
        density->shape = both;
    else
        kiln_fail(
            "%s's %s has shape %s, which does not broadcast with %s of the arguments before it",
            density->family->name, name, kiln_shape_format(own).chars,
            kiln_shape_format(density->shape).chars);
}

kiln_distribution kiln_distribution_make(const kiln_family *family, const kiln_tensor *arguments,
                                         kiln_constraint support) {
    kiln_density density = {.family = family};
    for (int i = 0; i < KILN_MAX_ARGUMENTS && family->arguments[i].name; i++) {
        const char *name = family->arguments[i].name;
        if (!kiln_valid(arguments[i]) && kiln_graph_current())
            kiln_fail("%s's %s is unset, or kept from another trace", family->name, name);
        density.arguments[density.argument_count++] = as_real(arguments[i]);
        widen(&density, name, arguments[i]);
    }
    density.support = family->support ? family->support() : support;
    if (kiln_given(density.support.low)) widen(&density, "lower bound", density.support.low);
    if (kiln_given(density.support.high)) widen(&density, "upper bound", density.support.high);
    if (kiln_constraint_event_rank(density.support) > 0) {
        density.shape.sizes[density.shape.rank++] = density.support.size;
        density.event_rank = 1;
    }
    if (!kiln_failed()) refuse_wrong_constants(&density);
    return keep(&density);
}

kiln_distribution kiln_distribution_expand(kiln_distribution distribution, kiln_shape shape) {
    const kiln_density *base = kiln_density_of(distribution);
    if (!base) return (kiln_distribution){0};
    kiln_density density = *base;
    density.shape = shape;
    return keep(&density);
}

static kiln_shape batch_shape(const kiln_density *density) {
    kiln_shape batch = density->shape;
    batch.rank -= density->event_rank;
    return batch;
}

kiln_distribution kiln_to_event(kiln_distribution distribution, int rank) {
    const kiln_density *base = kiln_density_of(distribution);
    if (!base) return (kiln_distribution){0};
    kiln_density density = *base;
    if (rank < 0 || rank > batch_shape(base).rank)
        kiln_fail("kiln_to_event: %s has batch shape %s, so %d axes cannot join its event; "
                  "kiln_iid adds axes",
                  base->family->name, kiln_shape_format(batch_shape(base)).chars, rank);
    else
        density.event_rank += rank;
    return keep(&density);
}

kiln_distribution kiln_iid_of(kiln_distribution distribution, int rank, const int64_t *sizes) {
    const kiln_density *base = kiln_density_of(distribution);
    if (!base) return (kiln_distribution){0};
    if (rank < 0 || (rank > 0 && !sizes) || rank > KILN_MAX_RANK - base->event_rank) {
        kiln_fail("kiln_iid needs a list of sizes, and a value has at most %d axes", KILN_MAX_RANK);
        return (kiln_distribution){0};
    }
    kiln_shape wanted = {.rank = rank}, batch = batch_shape(base);
    for (int i = 0; i < rank; i++) wanted.sizes[i] = sizes[i];
    kiln_density density = *base;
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
    return keep(&density);
}

/* ---- Densities ---- */

/* A check is one more addend, so that one of data alone is computed once. */
static kiln_tensor require(kiln_tensor sum, kiln_tensor truth, double otherwise) {
    if (kiln_same(truth, kiln_truth())) return sum;
    return kiln_add(sum, kiln_where(truth, 0.0, otherwise));
}

static kiln_tensor any_in_vector(kiln_tensor truths) { return kiln_gt(kiln_sum(truths, -1), 0); }

/* The check of a .constraint, brought to the event rank of the family's own terms. */
static kiln_tensor narrowed_test(kiln_constraint narrowed, int own_rank, kiln_tensor value) {
    kiln_tensor inside = kiln_constraint_contains(narrowed, value);
    int rank = kiln_constraint_event_rank(narrowed);
    if (kiln_same(inside, kiln_truth()) || rank == own_rank) return inside;
    return rank > own_rank ? kiln_unsqueeze(inside, -1) : kiln_not(any_in_vector(kiln_not(inside)));
}

/* The shape of the density's terms before any event axis is summed; false with an error. */
static bool joint_shape(const kiln_density *density, kiln_tensor value, kiln_shape *joint) {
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

kiln_tensor kiln_density_log_prob(const kiln_density *density, kiln_tensor value,
                                  kiln_constraint narrowed, bool skip_missing) {
    kiln_shape joint;
    if (!joint_shape(density, value, &joint)) return (kiln_tensor){0};
    int own_rank = kiln_constraint_event_rank(density->support);
    if (own_rank > 0) value = kiln_expand(value, joint);

    kiln_tensor sum = density->family->log_prob(density->arguments, as_real(value));
    for (int i = 0; i < density->argument_count; i++)
        if (!density->family->arguments[i].self_checking)
            sum = require(sum, rule_test(density, i), NAN);
    sum = require(sum, kiln_constraint_contains(density->support, value), -INFINITY);
    sum = require(sum, narrowed_test(narrowed, own_rank, value), -INFINITY);
    if (skip_missing) {
        kiln_tensor missing = kiln_isnan(value);
        sum = kiln_where(own_rank > 0 ? any_in_vector(missing) : missing, 0.0, sum);
    }
    joint.rank -= own_rank;
    sum = kiln_expand(sum, joint);
    for (int i = own_rank; i < density->event_rank; i++) sum = kiln_sum(sum, -1);
    return sum;
}

kiln_tensor(kiln_log_prob)(kiln_distribution distribution, kiln_tensor value) {
    const kiln_density *density = kiln_density_of(distribution);
    if (!density) return (kiln_tensor){0};
    return kiln_density_log_prob(density, value, (kiln_constraint){0}, false);
}

/* ---- Draws ---- */

kiln_tensor kiln_density_draw(const kiln_density *density, const kiln_noise_address *at) {
    kiln_tensor draw = density->family->draw(density->arguments, at);
    for (int i = 0; i < density->argument_count; i++)
        draw = require(draw, rule_test(density, i), NAN);
    return draw;
}

/* With half the mass inside, 5e-20 of the draws find no candidate; with a tenth, one in 850. */
enum { CANDIDATES = 64 };

kiln_tensor kiln_density_draw_within(const kiln_density *density, const kiln_noise_address *at,
                                     kiln_constraint narrowed) {
    kiln_tensor draw = kiln_density_draw(density, at);
    if (kiln_same(kiln_constraint_contains(narrowed, draw), kiln_truth())) return draw;
    if (at->shape.rank == KILN_MAX_RANK) {
        kiln_fail("a value with a .constraint can have at most %d axes", KILN_MAX_RANK - 1);
        return (kiln_tensor){0};
    }
    kiln_noise_address many = *at;
    many.shape.rank++;
    many.shape.sizes[0] = CANDIDATES;
    many.plates[0] = KILN_NO_PLATE;
    kiln_tensor order = kiln_arange(CANDIDATES);
    for (int axis = 0; axis < at->shape.rank; axis++) {
        many.shape.sizes[axis + 1] = at->shape.sizes[axis];
        many.plates[axis + 1] = at->plates[axis];
        order = kiln_unsqueeze(order, -1);
    }
    kiln_tensor candidates = kiln_density_draw(density, &many);
    kiln_tensor inside = kiln_constraint_contains(narrowed, candidates);
    kiln_tensor first = kiln_min(kiln_where(inside, order, CANDIDATES), 0);
    kiln_tensor chosen = kiln_sum(kiln_where(kiln_eq(order, first), candidates, 0.0), 0);
    return kiln_where(kiln_lt(first, CANDIDATES), chosen, NAN);
}
