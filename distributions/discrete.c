/* The supports of discrete distributions over numbers. */
#include "distributions/common.h"
#include "tensor/choices.h"

static kiln_tensor contains(kiln_constraint self, kiln_tensor value) {
    return kiln_both(kiln_within_bounds(self, value), kiln_is_whole(value));
}

static kiln_tensor is_binary(kiln_constraint self, kiln_tensor value) {
    (void)self;
    if (kiln_kind_of(value) <= KILN_INT && kiln_always_within(value, 0, 1)) return kiln_truth();
    return kiln_or(kiln_eq(value, 0), kiln_eq(value, 1));
}

static double largest(kiln_tensor data) {
    data = kiln_where(kiln_isnan(data), -INFINITY, data); /* a masked row's may be missing */
    while (kiln_rank(data) > 0) data = kiln_max(data, -1);
    return kiln_item(data);
}

/* The greatest element, or for a sign of -1 the least, that any minibatch or step can hold. */
static double extreme(kiln_tensor t, int sign) {
    double low = -INFINITY, high = INFINITY;
    t = kiln_source_of_elements(t);
    kiln_bounds(t, &low, &high);
    if (low != high && kiln_is_data(t)) return sign * largest(kiln_mul(sign, t));
    return sign > 0 ? high : low;
}

static int64_t count(kiln_constraint self) {
    if (!kiln_given(self.low) || !kiln_given(self.high)) return 0;
    kiln_tensor width = kiln_sub(self.high, self.low);
    double least = 0, most = INFINITY;
    kiln_bounds(width, &least, &most);
    if (least != most)
        most = kiln_is_data(width) ? fmax(largest(width), 0)
                                   : fmin(most, extreme(self.high, 1) - extreme(self.low, -1));
    return most >= 0 && most < INT32_MAX ? (int64_t)most + 1 : 0;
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
