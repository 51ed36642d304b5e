/* The multivariate normal with covariance W W' + D, for a narrow W and a diagonal D: the sum of W
 * u, with standard normal factors u, and independent noise. */
#include "distributions/common/matrices.h"

#include <inttypes.h>

/* Of the factors on the elements that are present. */
typedef struct regression {
    kiln_tensor precision; /* of each element's noise, or 0 */
    kiln_tensor lower;     /* the Cholesky factor of the factors' precision */
    kiln_tensor gain;
} regression;

static regression regression_on(const kiln_tensor *arguments, kiln_tensor present) {
    kiln_tensor factor = arguments[1], diagonal = arguments[2];
    kiln_tensor precision = kiln_where(present, kiln_div(1, diagonal), 0.0);
    kiln_tensor weighted = kiln_transpose(kiln_mul(factor, kiln_unsqueeze(precision, -1)), -1, -2);
    kiln_tensor lower = kiln_cholesky(
        kiln_add(kiln_on_diagonal(kiln_size(factor, -1)), kiln_matmul(weighted, factor)));
    kiln_tensor gain =
        kiln_solve_triangular(lower, kiln_solve_triangular(lower, weighted), .transposed = true);
    return (regression){precision, lower, gain};
}

/* The squared distance is the least value of |u|^2 + |offset - W u|^2 / D. Woodbury's formula
 * would subtract two large numbers to get it, whereas an error in the best u is of second order
 * here. */
static kiln_tensor log_prob_where(const kiln_tensor *arguments, kiln_tensor value,
                                  kiln_tensor present) {
    kiln_tensor factor = arguments[1], diagonal = arguments[2];
    kiln_tensor offset = kiln_where(present, kiln_sub(value, arguments[0]), 0.0);
    regression of = regression_on(arguments, present);
    kiln_tensor best = kiln_times_vector(of.gain, offset);
    kiln_tensor rest = kiln_sub(offset, kiln_times_vector(factor, best));
    kiln_tensor distance = kiln_add(kiln_sum(kiln_square(best), -1),
                                    kiln_sum(kiln_mul(kiln_square(rest), of.precision), -1));
    kiln_tensor own = kiln_add(kiln_mul(0.5, kiln_log(diagonal)), KILN_LOG_SQRT_2PI);
    return kiln_neg(kiln_add(kiln_mul(0.5, distance), kiln_log_det_of_triangle(of.lower),
                             kiln_sum(kiln_where(present, own, 0.0), -1)));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    return log_prob_where(arguments, value, kiln_truth());
}

static kiln_tensor log_prob_of_part(const kiln_tensor *arguments, kiln_tensor value) {
    return log_prob_where(arguments, value, kiln_not(kiln_isnan(value)));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor factors = kiln_normal_noise(kiln_noise_axes(at, 1, kiln_size(arguments[1], -1)), 1);
    return kiln_add(arguments[0], kiln_times_vector(arguments[1], factors),
                    kiln_mul(kiln_sqrt(arguments[2]), kiln_normal_noise(at, 0)));
}

/* Matheron's rule: a draw, plus the regression on how far it misses what is known. */
static kiln_tensor draw_given(const kiln_tensor *arguments, const kiln_noise_address *at,
                              kiln_tensor known) {
    kiln_tensor present = kiln_not(kiln_isnan(known)), free = draw(arguments, at);
    kiln_tensor shift = kiln_times_vector(regression_on(arguments, present).gain,
                                          kiln_where(present, kiln_sub(known, free), 0.0));
    return kiln_add(free, kiln_times_vector(arguments[1], shift));
}

static kiln_tensor mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor variance(const kiln_tensor *arguments) {
    return kiln_add(kiln_sum(kiln_square(arguments[1]), -1), arguments[2]);
}

static const kiln_family family = {
    .name = "LowRankMultivariateNormal",
    .arguments = {{"loc", KILN_RULE_FINITE, .self_checking = true, .event_rank = 1},
                  {"cov_factor", KILN_RULE_FINITE, .self_checking = true, .event_rank = 2},
                  {"cov_diag", KILN_RULE_POSITIVE, .self_checking = true, .event_rank = 1}},
    .reparameterized = true,
    .support = kiln_real,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
};

kiln_distribution(kiln_low_rank_multivariate_normal)(kiln_tensor loc, kiln_tensor cov_factor,
                                                     kiln_tensor cov_diag) {
    kiln_tensor arguments[] = {loc, cov_factor, cov_diag};
    kiln_event_size(&family, arguments, 1);
    int64_t size = kiln_valid(cov_factor) ? kiln_size(cov_factor, -2) : 1;
    for (int i = 0; i <= 2; i += 2) {
        arguments[i] = kiln_spread_to_vector(arguments[i], size);
        if (kiln_valid(cov_factor) && kiln_valid(arguments[i]) &&
            kiln_size(arguments[i], -1) != size)
            kiln_fail("%s's %s has shape %s, but cov_factor has %" PRId64 " rows", family.name,
                      family.arguments[i].name,
                      kiln_shape_format(kiln_shape_of(arguments[i])).chars, size);
    }
    return kiln_distribution_build((kiln_dist_spec){.family = &family,
                                                    .arguments = arguments,
                                                    .core = {1, {size}},
                                                    .log_prob_of_part = log_prob_of_part,
                                                    .draw_given = draw_given});
}
