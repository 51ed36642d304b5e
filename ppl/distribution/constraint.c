/* What is done alike for all constraints, and the proofs that spare a check. */
#include "ppl/distribution/constraint.h"

#include "base/number.h"

#include <inttypes.h>
#include <math.h>

bool kiln_always_within(kiln_tensor t, double low, double high) {
    double least = -INFINITY, most = INFINITY;
    kiln_bounds(t, &least, &most);
    return !kiln_failed() && least >= low && most <= high;
}

bool kiln_always_equals(kiln_tensor t, double number) {
    return kiln_always_within(t, number, number);
}

bool kiln_always_at_most(kiln_tensor a, kiln_tensor b) {
    double least = -INFINITY, most = INFINITY;
    kiln_bounds(b, &least, &most);
    return kiln_always_within(a, -INFINITY, least);
}

kiln_tensor kiln_truth(void) { return kiln_cast(kiln_integer(1), KILN_BOOL); }

kiln_tensor kiln_at_most(kiln_tensor a, kiln_tensor b) {
    return kiln_always_at_most(a, b) ? kiln_truth() : kiln_le(a, b);
}

kiln_tensor kiln_both(kiln_tensor a, kiln_tensor b) {
    if (kiln_same(a, kiln_truth())) return b;
    return kiln_same(b, kiln_truth()) ? a : kiln_and(a, b);
}

bool kiln_constraint_is_discrete(kiln_constraint constraint) {
    return constraint.type && constraint.type->discrete;
}

int kiln_constraint_event_rank(kiln_constraint constraint) {
    return constraint.type ? constraint.type->event_rank : 0;
}

static bool has_bijection(kiln_constraint constraint) {
    if (!constraint.type->discrete) return true;
    KILN_SCOPED_TEXT rule = {0};
    kiln_constraint_describe(constraint, &rule);
    kiln_fail("a value that must be %s is discrete, and has no unconstrained form",
              kiln_text_string(&rule));
    return false;
}

kiln_tensor kiln_constrain(kiln_constraint constraint, kiln_tensor raw) {
    if (!constraint.type) return raw;
    return has_bijection(constraint) ? constraint.type->forward(constraint, raw) : (kiln_tensor){0};
}

kiln_tensor kiln_unconstrain(kiln_constraint constraint, kiln_tensor value) {
    if (!constraint.type) return value;
    if (!has_bijection(constraint)) return (kiln_tensor){0};
    return constraint.type->inverse(constraint, value);
}

kiln_tensor kiln_constrain_log_det(kiln_constraint constraint, kiln_tensor raw) {
    if (constraint.type && !has_bijection(constraint)) return (kiln_tensor){0};
    kiln_tensor log_det =
        constraint.type ? constraint.type->log_det(constraint, raw) : kiln_scalar(0);
    kiln_shape events = kiln_shape_of(raw);
    if (kiln_constraint_event_rank(constraint) > 0 && events.rank > 0) events.rank--;
    return kiln_expand(log_det, events);
}

kiln_shape kiln_unconstrained_shape(kiln_constraint constraint, kiln_shape shape) {
    int rank = kiln_constraint_event_rank(constraint);
    if (rank == 0 || shape.rank < rank || !constraint.type->free_size) return shape;
    shape.rank -= rank - 1;
    shape.sizes[shape.rank - 1] = constraint.type->free_size(constraint.size);
    return shape;
}

kiln_tensor kiln_within_bounds(kiln_constraint constraint, kiln_tensor value) {
    kiln_tensor inside = kiln_truth();
    if (kiln_given(constraint.low)) inside = kiln_at_most(constraint.low, value);
    if (kiln_given(constraint.high))
        inside = kiln_both(inside, kiln_at_most(value, constraint.high));
    return inside;
}

kiln_tensor kiln_constraint_contains(kiln_constraint constraint, kiln_tensor value) {
    return constraint.type ? constraint.type->contains(constraint, value) : kiln_truth();
}

bool kiln_constraint_fits(kiln_constraint constraint, kiln_shape shape) {
    int rank = kiln_constraint_event_rank(constraint);
    for (int i = 1; i <= rank; i++)
        if (i > shape.rank || shape.sizes[shape.rank - i] != constraint.size)
            kiln_fail("the constraint is on %s of %" PRId64 "%s, but the value has shape %s",
                      rank == 1 ? "vectors" : "square matrices", constraint.size,
                      rank == 1 ? "" : " rows", kiln_shape_format(shape).chars);
    const kiln_tensor bounds[] = {constraint.low, constraint.high};
    for (int i = 0; i < 2; i++) {
        if (!kiln_given(bounds[i])) continue;
        kiln_shape own = kiln_shape_of(bounds[i]);
        if (!kiln_shape_expands(own, shape))
            kiln_fail("the constraint has a bound shaped %s, but the value has shape %s",
                      kiln_shape_format(own).chars, kiln_shape_format(shape).chars);
    }
    return !kiln_failed();
}

kiln_tensor kiln_tighter(kiln_tensor a, kiln_tensor b, bool lower_bound) {
    if (!kiln_given(a)) return b;
    if (!kiln_given(b) || kiln_same(a, b)) return a;
    if (kiln_always_at_most(a, b)) return lower_bound ? b : a;
    if (kiln_always_at_most(b, a)) return lower_bound ? a : b;
    return lower_bound ? kiln_maximum(a, b) : kiln_minimum(a, b);
}

static bool same_along_vector(kiln_tensor bound) {
    return !kiln_given(bound) || kiln_rank(bound) == 0 || kiln_size(bound, -1) == 1;
}

kiln_constraint kiln_constraint_narrow(kiln_constraint support, kiln_constraint constraint) {
    if (!constraint.type) return support;
    bool keep_support =
        kiln_constraint_event_rank(support) > 0 && kiln_constraint_event_rank(constraint) == 0;
    kiln_constraint both = keep_support ? support : constraint;
    kiln_tensor low = kiln_tighter(support.low, constraint.low, true);
    kiln_tensor high = kiln_tighter(support.high, constraint.high, false);
    if (kiln_given(low) && kiln_given(high) && kiln_always_at_most(high, low))
        kiln_fail("its .constraint leaves nothing of the distribution's support");
    /* Any other set of vectors keeps its bijection; the density still checks the bounds. */
    if (both.type->event_rank == 0 ||
        (both.type->ordered && same_along_vector(low) && same_along_vector(high))) {
        both.low = low;
        both.high = high;
    }
    return both;
}

static void add_bound(double bound, kiln_text *text) {
    kiln_text_add(text, "%s", isnan(bound) ? "its bound" : kiln_number_exact(bound).chars);
}

void kiln_constraint_describe_at(kiln_constraint constraint, double low, double high,
                                 kiln_text *text) {
    bool has_low = kiln_given(constraint.low), has_high = kiln_given(constraint.high);
    const kiln_constraint_type *type = constraint.type;
    if (type && type->rule) {
        kiln_text_add(text, "%s", type->rule);
        if (!type->ordered) return;
    } else if (type && type->discrete) {
        kiln_text_add(text, "a whole number");
    } else if (!has_low && !has_high) {
        kiln_text_add(text, "a finite number");
    }
    if (!has_low && !has_high) return;
    if (type && (type->ordered || type->discrete))
        kiln_text_add(text, type->ordered ? ", each " : has_low && has_high ? " " : ", ");
    kiln_text_add(text, !has_low ? "at most " : has_high ? "between " : "at least ");
    add_bound(has_low ? low : high, text);
    if (!has_low || !has_high) return;
    kiln_text_add(text, " and ");
    add_bound(high, text);
}

static double constant_bound(kiln_tensor bound) {
    double least = -INFINITY, most = INFINITY;
    if (kiln_valid(bound)) kiln_bounds(bound, &least, &most);
    return least == most ? least : NAN;
}

void kiln_constraint_describe(kiln_constraint constraint, kiln_text *text) {
    kiln_constraint_describe_at(constraint, constant_bound(constraint.low),
                                constant_bound(constraint.high), text);
}
