/* The supports of discrete distributions. */
#include "distributions/common.h"

static kiln_tensor is_count(kiln_constraint self, kiln_tensor value) {
    (void)self;
    kiln_tensor inside = kiln_at_most(kiln_scalar(0), value);
    if (kiln_kind_of(value) <= KILN_INT) return inside;
    return kiln_both(inside, kiln_eq(value, kiln_floor(value)));
}

static kiln_tensor is_binary(kiln_constraint self, kiln_tensor value) {
    (void)self;
    if (kiln_kind_of(value) <= KILN_INT && kiln_always_within(value, 0, 1)) return kiln_truth();
    return kiln_or(kiln_eq(value, 0), kiln_eq(value, 1));
}

static const kiln_constraint_type counts = {
    .discrete = true, .rule = "a whole number that is not negative", .contains = is_count};
static const kiln_constraint_type binary = {
    .discrete = true, .rule = "0 or 1", .contains = is_binary};

kiln_constraint kiln_counts(void) { return (kiln_constraint){.type = &counts}; }
kiln_constraint kiln_binary(void) { return (kiln_constraint){.type = &binary}; }
