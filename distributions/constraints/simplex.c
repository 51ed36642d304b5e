/* Vectors with a fixed sum. K-1 free numbers are reflected onto the plane where K numbers sum to
 * zero, and the simplex is the softmax of that. The reflection keeps lengths, so no component is
 * singled out, and it costs O(K). */
#include "tensor/simplex.h"
#include "distributions/common/vectors.h"

static int64_t free_size(int64_t size) { return size - 1; }

static kiln_tensor onto_plane(kiln_constraint self, kiln_tensor raw) {
    double root = sqrt((double)self.size);
    kiln_tensor sum = kiln_row_sum(raw);
    kiln_tensor first = kiln_sub(raw, kiln_mul(sum, 1 / (root + (double)self.size)));
    return kiln_concatenate(first, kiln_mul(sum, -1 / root), -1);
}

/* Centring would quietly mend a vector with another sum, so `value` must lie in the set. */
static kiln_tensor off_plane(kiln_constraint self, kiln_tensor point, kiln_tensor value) {
    point = kiln_sub(point, kiln_unsqueeze(kiln_mean(point, -1), -1));
    kiln_tensor last = kiln_slice(point, self.size - 1, self.size, -1);
    kiln_tensor raw = kiln_sub(kiln_slice(point, 0, self.size - 1, -1),
                               kiln_mul(last, 1 / (1 + sqrt((double)self.size))));
    return kiln_where(kiln_unsqueeze(kiln_constraint_contains(self, value), -1), raw, NAN);
}

/* ---- A sum of 0 ---- */

static kiln_tensor sums_to_zero(kiln_constraint self, kiln_tensor value) {
    (void)self;
    return kiln_is_near(kiln_sum(value, -1), kiln_scalar(0), kiln_sum(kiln_abs(value), -1));
}

static kiln_tensor zero_sum_inverse(kiln_constraint self, kiln_tensor value) {
    return off_plane(self, value, value);
}

/* Densities on the plane are with respect to its own area, as in NumPyro and Stan. */
static kiln_tensor zero_sum_log_det(kiln_constraint self, kiln_tensor raw) {
    (void)self;
    (void)raw;
    return kiln_scalar(0);
}

static const kiln_constraint_type zero_sum = {.name = "zero-sum",
                                              .event_rank = 1,
                                              .rule = "part of a vector that adds up to 0",
                                              .contains = sums_to_zero,
                                              .free_size = free_size,
                                              .forward = onto_plane,
                                              .inverse = zero_sum_inverse,
                                              .log_det = zero_sum_log_det};

kiln_constraint kiln_zero_sum(int64_t size) {
    return kiln_sized_set("kiln_zero_sum", &zero_sum, size);
}

/* ---- The simplex ---- */

static kiln_tensor contains(kiln_constraint self, kiln_tensor value) {
    (void)self;
    return kiln_is_simplex(value);
}

static kiln_tensor log_value(kiln_constraint self, kiln_tensor raw) {
    return kiln_log_softmax(onto_plane(self, raw), -1);
}

static kiln_tensor forward(kiln_constraint self, kiln_tensor raw) {
    return kiln_mark_simplex(kiln_exp(log_value(self, raw)));
}

static kiln_tensor inverse(kiln_constraint self, kiln_tensor value) {
    return off_plane(self, kiln_log(value), value);
}

/* With respect to the first K-1 components, as densities on the simplex are. */
static kiln_tensor log_det(kiln_constraint self, kiln_tensor raw) {
    return kiln_add(kiln_sum(log_value(self, raw), -1), 0.5 * log((double)self.size));
}

static const kiln_constraint_type simplex = {
    .event_rank = 1,
    .shares = true,
    .rule = "part of a vector of non-negative numbers that add up to 1",
    .contains = contains,
    .free_size = free_size,
    .forward = forward,
    .inverse = inverse,
    .log_det = log_det};

kiln_constraint kiln_simplex(int64_t size) {
    return kiln_sized_set("kiln_simplex", &simplex, size);
}
