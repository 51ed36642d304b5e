/* The supports of discrete distributions over numbers. */
#include "distributions/common/common.h"
#include "tensor/choices.h"

static kiln_tensor contains(kiln_constraint self, kiln_tensor value) {
    return kiln_both(kiln_within_bounds(self, value), kiln_is_whole(value));
}

static kiln_tensor is_binary(kiln_constraint self, kiln_tensor value) {
    (void)self;
    if (kiln_kind_of(value) <= KILN_INT && kiln_always_within(value, 0, 1)) return kiln_truth();
    return kiln_or(kiln_eq(value, 0), kiln_eq(value, 1));
}

static int64_t count(kiln_constraint self) {
    if (!kiln_given(self.low) || !kiln_given(self.high) || kiln_always_equals(self.high, INFINITY))
        return 0;
    double least = 0, most = INFINITY;
    kiln_bounds_given_data(kiln_sub(self.high, self.low), &least, &most);
    most = fmax(most, 0); /* there may be no rows */
    return most < INT32_MAX ? (int64_t)most + 1 : 0;
}

static kiln_tensor value_numbered(kiln_constraint self, kiln_tensor k) {
    return kiln_always_equals(self.low, 0) ? k : kiln_add(self.low, k);
}

static const kiln_constraint_type integers = {
    .discrete = true, .contains = contains, .count = count, .value = value_numbered};
static const kiln_constraint_type counts = {
    .discrete = true, .rule = "a whole number that is not negative", .contains = contains};
static const kiln_constraint_type binary = {.discrete = true,
                                            .rule = "0 or 1",
                                            .contains = is_binary,
                                            .count = count,
                                            .value = value_numbered};

static kiln_constraint whole(const kiln_constraint_type *type, kiln_tensor low, kiln_tensor high) {
    kiln_constraint set = kiln_between(low, high);
    set.type = type;
    return set;
}

kiln_constraint kiln_counts(void) { return whole(&counts, kiln_scalar(0), kiln_scalar(INFINITY)); }
kiln_constraint kiln_binary(void) { return whole(&binary, kiln_scalar(0), kiln_scalar(1)); }

kiln_constraint(kiln_integer_interval)(kiln_tensor low, kiln_tensor high) {
    return whole(&integers, low, high);
}
