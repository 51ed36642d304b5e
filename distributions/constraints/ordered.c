/* Increasing vectors, made from the gaps between their elements. They keep within the bounds of the
 * support that they narrow, which are the same all along a vector. */
#include "distributions/common/vectors.h"

static kiln_tensor contains(kiln_constraint self, kiln_tensor value) {
    return kiln_both(kiln_is_ordered(value), kiln_all(kiln_within_bounds(self, value), 1));
}

static kiln_tensor is_first(kiln_constraint self) { return kiln_eq(kiln_arange(self.size), 0); }

/* An upper bound alone is a lower bound on the vector reversed and negated. */
static bool is_mirrored(kiln_constraint self) {
    return kiln_given(self.high) && !kiln_given(self.low);
}

static kiln_tensor mirror(kiln_tensor t) { return kiln_neg(kiln_flip(t, -1)); }

/* Between two bounds the K + 1 gaps, as shares of the width, are the softmax of the K free numbers
 * and a 0. This is the logarithm of the last share. */
static kiln_tensor log_last_share(kiln_tensor raw) {
    return kiln_neg(kiln_softplus(kiln_unsqueeze(kiln_logsumexp(raw, -1), -1)));
}

static kiln_tensor forward(kiln_constraint self, kiln_tensor raw) {
    if (is_mirrored(self)) return kiln_add(self.high, mirror(kiln_cumsum(kiln_exp(raw), -1)));
    if (!kiln_given(self.low))
        return kiln_cumsum(kiln_where(is_first(self), raw, kiln_exp(raw)), -1);
    if (!kiln_given(self.high)) return kiln_add(self.low, kiln_cumsum(kiln_exp(raw), -1));
    kiln_tensor shares = kiln_cumsum(kiln_exp(kiln_add(raw, log_last_share(raw))), -1);
    kiln_tensor value = kiln_add(self.low, kiln_mul(kiln_sub(self.high, self.low), shares));
    return kiln_minimum(value, self.high); /* which rounding may pass */
}

static kiln_tensor inverse(kiln_constraint self, kiln_tensor value) {
    kiln_tensor rising = is_mirrored(self)      ? mirror(kiln_sub(value, self.high))
                         : kiln_given(self.low) ? kiln_sub(value, self.low)
                                                : value;
    kiln_tensor log_gaps = kiln_log(kiln_sub(rising, kiln_shift_right(rising)));
    if (!kiln_given(self.low) && !kiln_given(self.high))
        return kiln_where(is_first(self), value, log_gaps);
    if (!kiln_given(self.low) || !kiln_given(self.high)) return log_gaps;
    kiln_tensor last = kiln_slice(value, self.size - 1, self.size, -1);
    return kiln_sub(log_gaps, kiln_log(kiln_sub(self.high, last)));
}

static kiln_tensor log_det(kiln_constraint self, kiln_tensor raw) {
    if (!kiln_given(self.low) && !kiln_given(self.high))
        return kiln_sum(kiln_where(is_first(self), 0.0, raw), -1);
    if (!kiln_given(self.low) || !kiln_given(self.high)) return kiln_sum(raw, -1);
    kiln_tensor last = log_last_share(raw);
    kiln_tensor log_gaps = kiln_add(raw, last, kiln_log(kiln_sub(self.high, self.low)));
    return kiln_add(kiln_sum(log_gaps, -1), kiln_sum(last, -1));
}

static const kiln_constraint_type ordered = {.name = "ordered",
                                             .event_rank = 1,
                                             .ordered = true,
                                             .rule = "part of an increasing vector",
                                             .contains = contains,
                                             .forward = forward,
                                             .inverse = inverse,
                                             .log_det = log_det};

kiln_constraint kiln_ordered(int64_t size) {
    return kiln_sized_set("kiln_ordered", &ordered, size);
}

kiln_constraint kiln_positive_ordered(int64_t size) {
    kiln_constraint set = kiln_sized_set("kiln_positive_ordered", &ordered, size);
    set.low = kiln_scalar(0);
    return set;
}
