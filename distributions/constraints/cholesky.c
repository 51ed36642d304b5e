/* Cholesky factors, and the positive definite matrices that they make. The free numbers are those
 * of a lower triangle, row by row. */
#include "distributions/common/matrices.h"

/* ---- Packing a triangle. `skip` is 1 if it lacks the diagonal, and else 0. ---- */

static int64_t triangle_size(int64_t size, int skip) {
    return (size - skip) * (size + 1 - skip) / 2;
}

/* Elements outside the triangle get any of the numbers. */
static kiln_tensor unpack(kiln_tensor raw, int64_t size, int skip) {
    int64_t count = triangle_size(size, skip);
    if (count == 0) return kiln_unsqueeze(kiln_row_sum(raw), -1);
    kiln_tensor row = kiln_maximum(kiln_sub(kiln_unsqueeze(kiln_arange(size), -1), skip), 0);
    kiln_tensor start = kiln_floor_div(kiln_mul(row, kiln_add(row, 1)), kiln_integer(2));
    return kiln_take(raw, kiln_add(start, kiln_minimum(kiln_arange(size), row)), -1);
}

static kiln_tensor pack(kiln_constraint self, kiln_tensor matrix, int skip, kiln_tensor value) {
    int64_t size = self.size, count = 0;
    double *places = kiln_graph_alloc((size_t)(triangle_size(size, skip) + 1) * sizeof *places);
    kiln_shape flat = kiln_shape_of(matrix);
    if (!places || flat.rank < 2) return (kiln_tensor){0};
    for (int64_t row = skip; row < size; row++)
        for (int64_t column = 0; column <= row - skip; column++)
            places[count++] = (double)(row * size + column);
    flat.sizes[--flat.rank - 1] = size * size;
    kiln_tensor raw = kiln_take(kiln_reshape_of(matrix, flat.rank, flat.sizes),
                                kiln_vector_of(count, places), -1);
    /* Packing would quietly drop what is wrong with a matrix outside the set. */
    return kiln_where(kiln_unsqueeze(kiln_constraint_contains(self, value), -1), raw, NAN);
}

/* ---- Factors of covariance matrices: the diagonal is exponentiated ---- */

static int64_t with_diagonal(int64_t size) { return triangle_size(size, 0); }

static kiln_tensor is_factor(kiln_constraint self, kiln_tensor value) {
    (void)self;
    return kiln_is_lower_cholesky(value);
}

static kiln_tensor log_diagonal(kiln_constraint self, kiln_tensor raw) {
    kiln_tensor row = kiln_arange(self.size);
    return kiln_take(raw, kiln_floor_div(kiln_mul(row, kiln_add(row, 3)), kiln_integer(2)), -1);
}

static kiln_tensor factor(kiln_constraint self, kiln_tensor raw) {
    return kiln_triangle_of(kiln_exp(log_diagonal(self, raw)), unpack(raw, self.size, 0));
}

static kiln_tensor pack_factor(kiln_constraint self, kiln_tensor lower, kiln_tensor value) {
    return pack(self, kiln_triangle_of(kiln_log(kiln_diagonal_of(lower)), lower), 0, value);
}

static kiln_tensor factor_inverse(kiln_constraint self, kiln_tensor value) {
    return pack_factor(self, value, value);
}

static kiln_tensor factor_log_det(kiln_constraint self, kiln_tensor raw) {
    return kiln_sum(log_diagonal(self, raw), -1);
}

static const kiln_constraint_type lower_cholesky = {
    .name = "lower-cholesky",
    .event_rank = 2,
    .rule = "part of a lower triangular matrix with a positive diagonal",
    .contains = is_factor,
    .free_size = with_diagonal,
    .forward = factor,
    .inverse = factor_inverse,
    .log_det = factor_log_det};

kiln_constraint kiln_lower_cholesky(int64_t size) {
    return kiln_sized_set("kiln_lower_cholesky", &lower_cholesky, size);
}

/* ---- Positive definite matrices: such a factor times its transpose ---- */

static kiln_tensor is_definite(kiln_constraint self, kiln_tensor value) {
    (void)self;
    return kiln_is_positive_definite(value);
}

static kiln_tensor definite(kiln_constraint self, kiln_tensor raw) {
    return kiln_times_transpose(factor(self, raw));
}

static kiln_tensor definite_inverse(kiln_constraint self, kiln_tensor value) {
    return pack_factor(self, kiln_cholesky(value), value);
}

/* With respect to the lower triangle. L to L L' has the determinant 2^n prod L[i,i]^(n-i). */
static kiln_tensor definite_log_det(kiln_constraint self, kiln_tensor raw) {
    kiln_tensor powers = kiln_sub(self.size + 1, kiln_arange(self.size));
    return kiln_add(kiln_sum(kiln_mul(powers, log_diagonal(self, raw)), -1),
                    (double)self.size * M_LN2);
}

static const kiln_constraint_type positive_definite = {
    .name = "positive-definite",
    .event_rank = 2,
    .rule = "part of a symmetric, positive definite matrix",
    .contains = is_definite,
    .free_size = with_diagonal,
    .forward = definite,
    .inverse = definite_inverse,
    .log_det = definite_log_det};

kiln_constraint kiln_positive_definite(int64_t size) {
    return kiln_sized_set("kiln_positive_definite", &positive_definite, size);
}

/* ---- Factors of correlation matrices ----
 * Each row has length 1. An element is the tanh of its free number times the length that the
 * elements before it have left, of which it leaves the sech; the diagonal takes the rest. */

static int64_t without_diagonal(int64_t size) { return triangle_size(size, 1); }

static kiln_tensor is_correlation(kiln_constraint self, kiln_tensor value) {
    (void)self;
    kiln_tensor one = kiln_scalar(1), lengths = kiln_sum(kiln_square(value), -1);
    return kiln_both(kiln_is_lower_cholesky(value), kiln_all(kiln_is_near(lengths, one, one), 1));
}

/* Below the diagonal, and 0 elsewhere. log cosh x is log1p(2 sinh^2(x/2)), which is exact near 0,
 * where a concentrated prior multiplies it by a large number. */
static kiln_tensor log_sech(kiln_constraint self, kiln_tensor free) {
    kiln_tensor size = kiln_abs(free), grown = kiln_expm1(free);
    kiln_tensor near = kiln_log1p(kiln_div(kiln_square(grown), kiln_mul(2, kiln_add(grown, 1))));
    kiln_tensor far = kiln_add(size, kiln_softplus(kiln_mul(-2, size)), -M_LN2);
    kiln_tensor log_cosh = kiln_where(kiln_lt(size, 1), near, far);
    return kiln_where(kiln_below_diagonal(self.size), kiln_neg(log_cosh), 0.0);
}

static kiln_tensor correlation(kiln_constraint self, kiln_tensor raw) {
    kiln_tensor free = unpack(raw, self.size, 1), shrinks = log_sech(self, free);
    kiln_tensor left = kiln_exp(kiln_sub(kiln_cumsum(shrinks, -1), shrinks));
    return kiln_triangle_of(kiln_exp(kiln_sum(shrinks, -1)), kiln_mul(kiln_tanh(free), left));
}

/* The free number is asinh(element / the length of the elements after it). */
static kiln_tensor correlation_inverse(kiln_constraint self, kiln_tensor value) {
    kiln_tensor squares = kiln_square(value);
    kiln_tensor after = kiln_matmul(squares, kiln_cast(kiln_below_diagonal(self.size), KILN_REAL));
    kiln_tensor size = kiln_log(
        kiln_div(kiln_add(kiln_abs(value), kiln_sqrt(kiln_add(after, squares))), kiln_sqrt(after)));
    return pack(self, kiln_where(kiln_lt(value, 0), kiln_neg(size), size), 1, value);
}

/* With respect to the elements below the diagonal. A sech counts twice for its own element, and
 * once for each later one in the row. */
static kiln_tensor correlation_log_det(kiln_constraint self, kiln_tensor raw) {
    kiln_tensor places = kiln_arange(self.size);
    kiln_tensor powers = kiln_sub(kiln_unsqueeze(kiln_add(places, 1), -1), places);
    kiln_tensor terms = kiln_mul(powers, log_sech(self, unpack(raw, self.size, 1)));
    return kiln_sum(kiln_sum(terms, -1), -1);
}

static const kiln_constraint_type corr_cholesky = {
    .name = "corr-cholesky",
    .event_rank = 2,
    .rule = "part of a lower triangular matrix with a positive diagonal and rows of length 1",
    .contains = is_correlation,
    .free_size = without_diagonal,
    .forward = correlation,
    .inverse = correlation_inverse,
    .log_det = correlation_log_det};

kiln_constraint kiln_corr_cholesky(int64_t size) {
    return kiln_sized_set("kiln_corr_cholesky", &corr_cholesky, size);
}
