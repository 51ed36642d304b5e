/* The simplex. Its bijection reflects K-1 numbers onto the plane where K numbers sum to zero, and
 * takes their softmax. The reflection keeps lengths, so no component is singled out, and it costs
 * O(K). */
#include "distributions/common.h"

#include <inttypes.h>

/* Wide enough for float32 sums, and for proportions written with five digits. */
static const double sum_tolerance = 1e-4;

static kiln_tensor sum_keeping_axis(kiln_tensor t) { return kiln_unsqueeze(kiln_sum(t, -1), -1); }

static kiln_tensor contains(kiln_constraint self, kiln_tensor value) {
    (void)self;
    kiln_tensor inside = kiln_le(kiln_abs(kiln_sub(kiln_sum(value, -1), 1)), sum_tolerance);
    if (kiln_always_within(value, 0, INFINITY)) return inside;
    return kiln_and(inside, kiln_ge(kiln_min(value, -1), 0));
}

static kiln_tensor log_value(kiln_constraint self, kiln_tensor raw) {
    double root = sqrt((double)self.size);
    kiln_tensor sum = sum_keeping_axis(raw);
    kiln_tensor first = kiln_sub(raw, kiln_mul(sum, 1 / (root + (double)self.size)));
    kiln_tensor logits = kiln_concatenate(first, kiln_mul(sum, -1 / root), -1);
    return kiln_sub(logits, kiln_unsqueeze(kiln_logsumexp(logits, -1), -1));
}

static kiln_tensor forward(kiln_constraint self, kiln_tensor raw) {
    return kiln_exp(log_value(self, raw));
}

static kiln_tensor inverse(kiln_constraint self, kiln_tensor value) {
    kiln_tensor logs = kiln_log(value);
    kiln_tensor logits = kiln_sub(logs, kiln_unsqueeze(kiln_mean(logs, -1), -1));
    kiln_tensor last = kiln_slice(logits, self.size - 1, self.size, -1);
    kiln_tensor raw = kiln_sub(kiln_slice(logits, 0, self.size - 1, -1),
                               kiln_mul(last, 1 / (1 + sqrt((double)self.size))));
    /* Centring would quietly rescale a vector that does not add up to 1. */
    return kiln_where(kiln_unsqueeze(contains(self, value), -1), raw, NAN);
}

/* With respect to the first K-1 components, as densities on the simplex are. */
static kiln_tensor log_det(kiln_constraint self, kiln_tensor raw) {
    return kiln_add(kiln_sum(log_value(self, raw), -1), 0.5 * log((double)self.size));
}

static const kiln_constraint_type simplex = {
    .event_rank = 1,
    .lost_size = 1,
    .rule = "part of a vector of non-negative numbers that add up to 1",
    .contains = contains,
    .forward = forward,
    .inverse = inverse,
    .log_det = log_det};

kiln_constraint kiln_simplex(int64_t size) {
    if (size < 1) kiln_fail("kiln_simplex needs a size of at least 1, not %" PRId64, size);
    return (kiln_constraint){.type = &simplex, .size = size < 1 ? 1 : size};
}
