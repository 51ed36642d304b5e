/* The real line and its intervals: one constraint, whose bounds are each optional. */
#include "ppl/distribution/constraint.h"

#include <kiln/constraints.h>
#include <math.h>

/* The shortcuts below leave a bare exp or sigmoid, whose logarithm the graph can simplify. */
static bool is_constant(kiln_tensor bound, double number) {
    return kiln_same(bound, kiln_scalar(number));
}

static bool is_unit(kiln_constraint self) {
    return is_constant(self.low, 0) && is_constant(self.high, 1);
}

static kiln_tensor above_low(kiln_constraint self, kiln_tensor value) {
    return is_constant(self.low, 0) ? value : kiln_sub(value, self.low);
}

static kiln_tensor forward(kiln_constraint self, kiln_tensor raw) {
    if (!kiln_given(self.low))
        return kiln_given(self.high) ? kiln_sub(self.high, kiln_exp(raw)) : raw;
    if (!kiln_given(self.high))
        return is_constant(self.low, 0) ? kiln_exp(raw) : kiln_add(self.low, kiln_exp(raw));
    if (is_unit(self)) return kiln_sigmoid(raw);
    /* Measuring from the nearer bound keeps rounding from carrying the value past it. */
    kiln_tensor negative = kiln_lt(raw, 0), width = kiln_sub(self.high, self.low);
    kiln_tensor gap = kiln_mul(width, kiln_sigmoid(kiln_where(negative, raw, kiln_neg(raw))));
    return kiln_where(negative, kiln_add(self.low, gap), kiln_sub(self.high, gap));
}

static kiln_tensor inverse(kiln_constraint self, kiln_tensor value) {
    if (!kiln_given(self.high))
        return kiln_given(self.low) ? kiln_log(above_low(self, value)) : value;
    kiln_tensor log_room = kiln_log(kiln_sub(self.high, value));
    return kiln_given(self.low) ? kiln_sub(kiln_log(above_low(self, value)), log_room) : log_room;
}

static kiln_tensor log_det(kiln_constraint self, kiln_tensor raw) {
    if (!kiln_given(self.low) && !kiln_given(self.high)) return kiln_scalar(0);
    if (!kiln_given(self.low) || !kiln_given(self.high)) return raw;
    kiln_tensor log_slope = kiln_neg(kiln_add(kiln_softplus(raw), kiln_softplus(kiln_neg(raw))));
    return kiln_add(kiln_log(kiln_sub(self.high, self.low)), log_slope);
}

static const kiln_constraint_type interval = {
    .contains = kiln_within_bounds, .forward = forward, .inverse = inverse, .log_det = log_det};

/* An infinite constant is no bound at all. */
static kiln_tensor bound_of(kiln_tensor bound, double none) {
    if (kiln_kind_of(bound) < KILN_REAL) bound = kiln_cast(bound, KILN_REAL);
    return is_constant(bound, none) ? (kiln_tensor){0} : bound;
}

kiln_constraint kiln_between(kiln_tensor low, kiln_tensor high) {
    return (kiln_constraint){
        .type = &interval, .low = bound_of(low, -INFINITY), .high = bound_of(high, INFINITY)};
}

kiln_constraint(kiln_interval)(kiln_tensor low, kiln_tensor high) {
    kiln_shape below = kiln_shape_of(low), above = kiln_shape_of(high), both;
    if (!kiln_shape_broadcast(below, above, &both))
        kiln_fail("kiln_interval: bounds shaped %s and %s do not broadcast",
                  kiln_shape_format(below).chars, kiln_shape_format(above).chars);
    else if (kiln_shape_count(both) > 0 && kiln_always_at_most(high, low))
        kiln_fail("kiln_interval: the lower bound must be less than the upper");
    return kiln_between(low, high);
}

kiln_constraint kiln_real(void) { return (kiln_constraint){.type = &interval}; }
kiln_constraint kiln_positive(void) { return kiln_greater_than(0.0); }
kiln_constraint kiln_unit_interval(void) { return kiln_interval(0.0, 1.0); }
kiln_constraint(kiln_greater_than)(kiln_tensor low) { return kiln_interval(low, INFINITY); }
kiln_constraint(kiln_less_than)(kiln_tensor high) { return kiln_interval(-INFINITY, high); }
