/* The Wishart distribution, by Bartlett's decomposition: the matrix is L A A' L' for the scale's
 * factor L, where A has standard normals below its diagonal and on it the roots of chi-squares
 * with df, df - 1, ... degrees of freedom. */
#include "distributions/common/matrices.h"

static kiln_distribution chi_squares(const kiln_tensor *arguments) {
    kiln_tensor df =
        kiln_sub(kiln_unsqueeze(arguments[0], -1), kiln_arange(kiln_size(arguments[1], -1)));
    return kiln_gamma(kiln_mul(0.5, df), 0.5);
}

/* The density of A, in which nothing large cancels, over the determinants of the maps from there:
 * prod A[i,i]^(n-1-i) to A A', and det(L)^(n+1) to the matrix. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    int64_t size = kiln_size(value, -1);
    kiln_tensor lower = kiln_scale_tril_in(arguments, 1), factor = kiln_cholesky(value);
    kiln_tensor a = kiln_solve_triangular(lower, factor);
    kiln_tensor roots = kiln_div(kiln_diagonal_of(factor), kiln_diagonal_of(lower));
    kiln_tensor normals =
        kiln_where(kiln_below_diagonal(size), kiln_log_prob(kiln_normal(0, 1), a), 0.0);
    kiln_tensor rows =
        kiln_add(kiln_log_prob(chi_squares(arguments), kiln_square(roots)), kiln_sum(normals, -1),
                 kiln_mul(kiln_sub(kiln_arange(size), size - 1), kiln_log(roots)));
    /* Outside the support the factor is NaN, where the density is 0. */
    kiln_tensor inside = kiln_where(kiln_is_positive_definite(value), kiln_sum(rows, -1), 0.0);
    return kiln_sub(inside, kiln_mul(size + 1, kiln_log_det_of_triangle(lower)));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor roots = kiln_sqrt(kiln_draw(kiln_noise_axes(at, 1, 0), 1, chi_squares(arguments)));
    kiln_tensor a = kiln_triangle_of(roots, kiln_normal_noise(at, 0));
    return kiln_times_transpose(kiln_matmul(kiln_scale_tril_in(arguments, 1), a));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_mul(kiln_trailing_axes(arguments[0], 2), kiln_covariance_in(arguments, 1));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor covariance = kiln_covariance_in(arguments, 1), own = kiln_diagonal_of(covariance);
    kiln_tensor products = kiln_mul(kiln_unsqueeze(own, -1), kiln_unsqueeze(own, -2));
    return kiln_mul(kiln_trailing_axes(arguments[0], 2),
                    kiln_add(kiln_square(covariance), products));
}

static kiln_tensor has_enough_degrees(const kiln_tensor *arguments) {
    return kiln_gt(arguments[0], kiln_size(arguments[1], -1) - 1);
}

#define WISHART(argument)                                                                          \
    {                                                                                              \
        .name = "Wishart",                                                                         \
        .arguments = {{"df", KILN_RULE_POSITIVE, .self_checking = true,                            \
                       .test = has_enough_degrees,                                                 \
                       .must_be = "greater than the matrix's number of rows less 1"},              \
                      argument},                                                                   \
        .reparameterized = true, .log_prob = log_prob, .draw = draw, .mean = mean,                 \
        .variance = variance                                                                       \
    }
static const kiln_family by_covariance = WISHART(KILN_COVARIANCE);
static const kiln_family by_factor = WISHART(KILN_SCALE_TRIL);

static kiln_distribution make(const kiln_family *family, kiln_tensor df, kiln_tensor given) {
    const kiln_tensor arguments[] = {df, given};
    return kiln_distribution_make(family, arguments,
                                  kiln_positive_definite(kiln_event_size(family, arguments, 1)));
}

kiln_distribution(kiln_wishart)(kiln_tensor df, kiln_tensor covariance) {
    return make(&by_covariance, df, covariance);
}

kiln_distribution(kiln_wishart_cholesky)(kiln_tensor df, kiln_tensor scale_tril) {
    return make(&by_factor, df, scale_tril);
}
