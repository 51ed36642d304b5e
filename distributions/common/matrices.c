/* What the distributions and constraints that involve square matrices share. */
#include "distributions/common/matrices.h"

kiln_tensor kiln_times_transpose(kiln_tensor matrix) {
    return kiln_matmul(matrix, kiln_transpose(matrix, -1, -2));
}

kiln_tensor kiln_log_det_of_triangle(kiln_tensor lower) {
    return kiln_sum(kiln_log(kiln_diagonal_of(lower)), -1);
}

kiln_tensor kiln_triangle_of(kiln_tensor diagonal, kiln_tensor below) {
    int64_t size = kiln_size(diagonal, -1);
    return kiln_where(kiln_on_diagonal(size), kiln_unsqueeze(diagonal, -1),
                      kiln_where(kiln_below_diagonal(size), below, 0.0));
}

static bool is_factor(const kiln_tensor *arguments, int index) {
    return kiln_dist_holding(arguments)->family->arguments[index].rule == KILN_RULE_LOWER_CHOLESKY;
}

kiln_tensor kiln_covariance_in(const kiln_tensor *arguments, int index) {
    kiln_tensor given = arguments[index];
    return is_factor(arguments, index) ? kiln_times_transpose(given) : given;
}

kiln_tensor kiln_scale_tril_in(const kiln_tensor *arguments, int index) {
    return is_factor(arguments, index) ? arguments[index] : kiln_cholesky(arguments[index]);
}
