/* Batched vectors and matrices, and whether they lie in the sets of constraints and rules. */
#include "ppl/distribution/constraint.h"

#include <kiln/linear_algebra.h>

kiln_tensor kiln_trailing_axes(kiln_tensor t, int count) {
    return count > 0 && kiln_rank(t) > 0 ? kiln_append_axes(t, count) : t;
}

/* Counted in reals, since integers are summed in float64. */
kiln_tensor kiln_all(kiln_tensor truths, int count) {
    if (count <= 0 || kiln_rank(truths) == 0) return truths;
    kiln_tensor failures = kiln_where(truths, 0.0, 1.0);
    for (int i = 0; i < count && kiln_rank(failures) > 0; i++) failures = kiln_sum(failures, -1);
    return kiln_eq(failures, 0);
}

kiln_tensor kiln_on_diagonal(int64_t size) {
    return kiln_eq(kiln_arange(size), kiln_unsqueeze(kiln_arange(size), -1));
}

kiln_tensor kiln_below_diagonal(int64_t size) {
    return kiln_lt(kiln_arange(size), kiln_unsqueeze(kiln_arange(size), -1));
}

kiln_tensor kiln_diagonal_of(kiln_tensor matrix) {
    return kiln_sum(kiln_where(kiln_on_diagonal(kiln_size(matrix, -1)), matrix, 0.0), -1);
}

kiln_tensor kiln_times_vector(kiln_tensor matrix, kiln_tensor vector) {
    return kiln_sum(kiln_mul(matrix, kiln_unsqueeze(vector, -2)), -1);
}

kiln_tensor kiln_solve_vector(kiln_tensor lower, kiln_tensor vector) {
    return kiln_sum(kiln_solve_triangular(lower, kiln_unsqueeze(vector, -1)), -1);
}

kiln_tensor kiln_is_whole(kiln_tensor t) {
    return kiln_kind_of(t) <= KILN_INT ? kiln_truth() : kiln_eq(t, kiln_floor(t));
}

kiln_tensor kiln_is_near(kiln_tensor a, kiln_tensor b, kiln_tensor scale) {
    return kiln_le(kiln_abs(kiln_sub(a, b)), kiln_mul(KILN_SET_TOLERANCE, scale));
}

/* The roundings of a longer sum in float32 could add up to the tolerance. */
enum { LONGEST_NARROW_SUM = 1000 };

kiln_tensor kiln_is_simplex(kiln_tensor t) {
    kiln_tensor sum =
        kiln_sum(kiln_size(t, -1) > LONGEST_NARROW_SUM ? kiln_cast(t, KILN_WIDE) : t, -1);
    return kiln_both(kiln_is_near(sum, kiln_scalar(1), kiln_scalar(1)),
                     kiln_all(kiln_at_most(kiln_scalar(0), t), 1));
}

kiln_tensor kiln_is_ordered(kiln_tensor t) {
    int64_t size = kiln_size(t, -1);
    if (size < 2) return kiln_truth();
    return kiln_all(kiln_le(kiln_slice(t, 0, size - 1, -1), kiln_slice(t, 1, size, -1)), 1);
}

kiln_tensor kiln_is_lower_cholesky(kiln_tensor t) {
    int64_t size = kiln_size(t, -1);
    kiln_tensor fits = kiln_where(kiln_on_diagonal(size), kiln_ge(t, 0), kiln_eq(t, 0));
    return kiln_all(kiln_or(kiln_below_diagonal(size), fits), 2);
}

kiln_tensor kiln_is_positive_definite(kiln_tensor t) {
    kiln_tensor root = kiln_sqrt(kiln_diagonal_of(t));
    kiln_tensor scale = kiln_mul(kiln_unsqueeze(root, -1), kiln_unsqueeze(root, -2));
    return kiln_both(kiln_all(kiln_is_near(t, kiln_transpose(t, -1, -2), scale), 2),
                     kiln_all(kiln_gt(kiln_diagonal_of(kiln_cholesky(t)), 0), 1));
}
