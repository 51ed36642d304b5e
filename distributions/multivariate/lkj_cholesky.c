/* The LKJ distribution of a correlation matrix's Cholesky factor. The rows are independent: row i
 * is a unit vector whose last element has the square Beta(b, i/2), with b = concentration +
 * (n-1-i)/2, and whose other i elements point anywhere. */
#include "distributions/common/matrices.h"

static int64_t size_of(const kiln_tensor *arguments) {
    return kiln_dist_holding(arguments)->support.size;
}

static kiln_tensor half_row(const kiln_tensor *arguments) {
    return kiln_mul(0.5, kiln_arange(size_of(arguments)));
}

/* The b of each row. */
static kiln_tensor shapes(const kiln_tensor *arguments, kiln_kind kind) {
    kiln_tensor above = kiln_sub(0.5 * (double)(size_of(arguments) - 1), half_row(arguments));
    return kiln_add(kiln_unsqueeze(kiln_cast(arguments[0], kind), -1), above);
}

/* log(Gamma(b + step) / Gamma(b)), for a b in float64, since the two nearly cancel. */
static kiln_tensor log_rise(kiln_tensor b, kiln_tensor step) {
    return kiln_sub(kiln_lgamma(kiln_add(b, step)), kiln_lgamma(b));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    double size = (double)size_of(arguments);
    kiln_tensor powers = kiln_mul(2, kiln_sub(shapes(arguments, KILN_REAL), 1));
    kiln_tensor logs = kiln_log(kiln_kept_within(kiln_diagonal_of(value), 0, INFINITY));
    kiln_tensor terms =
        kiln_where(kiln_eq(half_row(arguments), 0), 0.0, kiln_weighted_log(powers, logs));
    kiln_tensor normaliser =
        kiln_sub(kiln_sum(log_rise(shapes(arguments, KILN_WIDE), half_row(arguments)), -1),
                 size * (size - 1) / 4 * KILN_LOG_PI);
    return kiln_add(kiln_sum(terms, -1), kiln_cast(normaliser, KILN_REAL));
}

/* i normals and the root of a chi-square with 2b degrees of freedom, scaled to length 1. */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor log_gamma =
        kiln_log_gamma_noise(kiln_noise_axes(at, 1, 0), 1, shapes(arguments, KILN_REAL));
    kiln_tensor last = kiln_where(kiln_eq(half_row(arguments), 0), 1.0,
                                  kiln_exp(kiln_mul(0.5, kiln_add(log_gamma, M_LN2))));
    kiln_tensor rows = kiln_triangle_of(last, kiln_normal_noise(at, 0));
    return kiln_div(rows, kiln_sqrt(kiln_row_sum(kiln_square(rows))));
}

static kiln_tensor mean_diagonal(const kiln_tensor *arguments) {
    kiln_tensor b = shapes(arguments, KILN_WIDE), half = kiln_scalar(0.5);
    return kiln_exp(kiln_sub(log_rise(b, half), log_rise(kiln_add(b, half_row(arguments)), half)));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_triangle_of(mean_diagonal(arguments), kiln_scalar(0));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor b = shapes(arguments, KILN_WIDE), sum = kiln_add(b, half_row(arguments));
    return kiln_triangle_of(kiln_sub(kiln_div(b, sum), kiln_square(mean_diagonal(arguments))),
                            kiln_unsqueeze(kiln_div(0.5, sum), -1));
}

static const kiln_family family = {
    .name = "LKJCholesky",
    .arguments = {{"concentration", KILN_RULE_POSITIVE, .self_checking = false}},
    .reparameterized = true,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
};

kiln_distribution(kiln_lkj_cholesky)(int64_t size, kiln_tensor concentration) {
    return kiln_distribution_make(&family, &concentration, kiln_corr_cholesky(size));
}
