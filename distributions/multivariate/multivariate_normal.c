/* The multivariate normal and Student's t distributions, whose densities depend on a value through
 * its Mahalanobis distance. Part of such a vector has the same family, with part of the matrix. */
#include "distributions/common/matrices.h"

typedef struct ellipse {
    kiln_tensor distance; /* squared */
    kiln_tensor log_det;  /* of the scale's factor */
    kiln_tensor size;
} ellipse;

static ellipse measure(kiln_tensor lower, kiln_tensor offset, kiln_tensor size) {
    return (ellipse){kiln_sum(kiln_square(kiln_solve_vector(lower, offset)), -1),
                     kiln_log_det_of_triangle(lower), size};
}

/* `loc` is the index of that argument, which the matrix follows. */
static ellipse whole(const kiln_tensor *arguments, int loc, kiln_tensor value) {
    return measure(kiln_scale_tril_in(arguments, loc + 1), kiln_sub(value, arguments[loc]),
                   kiln_scalar((double)kiln_size(value, -1)));
}

/* A missing element becomes a 0 of variance 1, apart from the rest. */
static kiln_tensor factor_of_part(const kiln_tensor *arguments, int loc, kiln_tensor present) {
    kiln_tensor kept = kiln_and(kiln_unsqueeze(present, -1), kiln_unsqueeze(present, -2));
    return kiln_cholesky(kiln_where(kept, kiln_covariance_in(arguments, loc + 1),
                                    kiln_on_diagonal(kiln_size(present, -1))));
}

static ellipse part(const kiln_tensor *arguments, int loc, kiln_tensor value) {
    kiln_tensor present = kiln_not(kiln_isnan(value));
    return measure(factor_of_part(arguments, loc, present),
                   kiln_where(present, kiln_sub(value, arguments[loc]), 0.0),
                   kiln_sum(kiln_where(present, 1.0, 0.0), -1));
}

static kiln_tensor centred_draw(const kiln_tensor *arguments, int loc,
                                const kiln_noise_address *at) {
    return kiln_times_vector(kiln_scale_tril_in(arguments, loc + 1), kiln_normal_noise(at, 0));
}

/* Matheron's rule: a normal draw, plus the regression on how far it misses what is known. */
static kiln_tensor conditioned(const kiln_tensor *arguments, int loc, kiln_tensor draw,
                               kiln_tensor known) {
    kiln_tensor present = kiln_not(kiln_isnan(known));
    kiln_tensor lower = factor_of_part(arguments, loc, present);
    kiln_tensor half = kiln_solve_vector(lower, kiln_where(present, kiln_sub(known, draw), 0.0));
    kiln_tensor weights =
        kiln_solve_triangular(lower, kiln_unsqueeze(half, -1), .transposed = true);
    return kiln_add(
        draw, kiln_times_vector(kiln_covariance_in(arguments, loc + 1), kiln_squeeze(weights, -1)));
}

#define LOC                                                                                        \
    { "loc", KILN_RULE_FINITE, .self_checking = true, .event_rank = 1 }

static kiln_distribution make(const kiln_family *family, kiln_tensor *arguments, int loc,
                              kiln_tensor (*log_prob_of_part)(const kiln_tensor *, kiln_tensor),
                              kiln_conditional_draw *draw_given) {
    arguments[loc] =
        kiln_spread_to_vector(arguments[loc], kiln_event_size(family, arguments, loc + 1));
    return kiln_distribution_build((kiln_dist_spec){.family = family,
                                                    .arguments = arguments,
                                                    .log_prob_of_part = log_prob_of_part,
                                                    .draw_given = draw_given});
}

/* ---- Normal ---- */

static kiln_tensor normal_at(ellipse e) {
    return kiln_add(kiln_mul(-0.5, e.distance), kiln_neg(e.log_det),
                    kiln_mul(-KILN_LOG_SQRT_2PI, e.size));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    return normal_at(whole(arguments, 0, value));
}

static kiln_tensor log_prob_of_part(const kiln_tensor *arguments, kiln_tensor value) {
    return normal_at(part(arguments, 0, value));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_add(arguments[0], centred_draw(arguments, 0, at));
}

static kiln_tensor draw_given(const kiln_tensor *arguments, const kiln_noise_address *at,
                              kiln_tensor known) {
    return conditioned(arguments, 0, draw(arguments, at), known);
}

static kiln_tensor mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor variance(const kiln_tensor *arguments) {
    return kiln_diagonal_of(kiln_covariance_in(arguments, 1));
}

#define NORMAL(matrix)                                                                             \
    {                                                                                              \
        .name = "MultivariateNormal", .arguments = {LOC, matrix}, .event_rank = 1,                 \
        .reparameterized = true, .location_scale = true, .support = kiln_real,                     \
        .log_prob = log_prob, .draw = draw, .mean = mean, .variance = variance                     \
    }
static const kiln_family by_covariance = NORMAL(KILN_COVARIANCE);
static const kiln_family by_factor = NORMAL(KILN_SCALE_TRIL);

kiln_distribution(kiln_multivariate_normal)(kiln_tensor loc, kiln_tensor covariance) {
    return make(&by_covariance, (kiln_tensor[]){loc, covariance}, 0, log_prob_of_part, draw_given);
}

kiln_distribution(kiln_multivariate_normal_cholesky)(kiln_tensor loc, kiln_tensor scale_tril) {
    return make(&by_factor, (kiln_tensor[]){loc, scale_tril}, 0, log_prob_of_part, draw_given);
}

/* ---- Student's t ---- */

/* The normaliser is in float64, since its terms nearly cancel for many degrees of freedom. */
static kiln_tensor t_at(kiln_tensor df, ellipse e) {
    kiln_tensor half = kiln_mul(0.5, kiln_cast(df, KILN_WIDE)), step = kiln_mul(0.5, e.size);
    kiln_tensor normaliser =
        kiln_sub(kiln_sub(kiln_lgamma(kiln_add(half, step)), kiln_lgamma(half)),
                 kiln_mul(step, kiln_add(kiln_log(half), 2 * KILN_LOG_SQRT_2PI)));
    return kiln_add(kiln_mul(-0.5, kiln_add(df, e.size), kiln_log1p(kiln_div(e.distance, df))),
                    kiln_neg(e.log_det), kiln_cast(normaliser, KILN_REAL));
}

static kiln_tensor t_log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    return t_at(arguments[0], whole(arguments, 1, value));
}

static kiln_tensor t_log_prob_of_part(const kiln_tensor *arguments, kiln_tensor value) {
    return t_at(arguments[0], part(arguments, 1, value));
}

/* A normal whose precision is scaled by one Gamma(shape, rate) draw. */
static kiln_tensor scale_mixture(const kiln_tensor *arguments, const kiln_noise_address *at,
                                 kiln_tensor shape, kiln_tensor rate) {
    kiln_tensor log_gamma = kiln_log_gamma_noise(kiln_noise_axes(at, 1, 0), 1, shape);
    kiln_tensor spread = kiln_exp(kiln_mul(0.5, kiln_sub(kiln_log(rate), log_gamma)));
    return kiln_add(arguments[1],
                    kiln_mul(kiln_unsqueeze(spread, -1), centred_draw(arguments, 1, at)));
}

static kiln_tensor t_draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor half = kiln_mul(0.5, arguments[0]);
    return scale_mixture(arguments, at, half, half);
}

/* The known elements also tell of the precision that all share. */
static kiln_tensor t_draw_given(const kiln_tensor *arguments, const kiln_noise_address *at,
                                kiln_tensor known) {
    ellipse e = part(arguments, 1, known);
    kiln_tensor shape = kiln_mul(0.5, kiln_add(arguments[0], e.size));
    kiln_tensor rate = kiln_mul(0.5, kiln_add(arguments[0], e.distance));
    return conditioned(arguments, 1, scale_mixture(arguments, at, shape, rate), known);
}

static kiln_tensor t_mean(const kiln_tensor *arguments) {
    return kiln_where(kiln_gt(kiln_unsqueeze(arguments[0], -1), 1), arguments[1], NAN);
}

static kiln_tensor t_variance(const kiln_tensor *arguments) {
    kiln_tensor df = kiln_unsqueeze(arguments[0], -1);
    kiln_tensor ratio = kiln_where(kiln_gt(df, 2), kiln_div(df, kiln_sub(df, 2)),
                                   kiln_where(kiln_gt(df, 1), INFINITY, NAN));
    return kiln_mul(ratio, kiln_sum(kiln_square(arguments[2]), -1));
}

static const kiln_family student_t = {
    .name = "MultivariateStudentT",
    .arguments = {{"df", KILN_RULE_POSITIVE, .self_checking = true}, LOC, KILN_SCALE_TRIL},
    .event_rank = 1,
    .reparameterized = true,
    .location_scale = true,
    .support = kiln_real,
    .log_prob = t_log_prob,
    .draw = t_draw,
    .mean = t_mean,
    .variance = t_variance,
};

kiln_distribution(kiln_multivariate_student_t)(kiln_tensor df, kiln_tensor loc,
                                               kiln_tensor scale_tril) {
    return make(&student_t, (kiln_tensor[]){df, loc, scale_tril}, 1, t_log_prob_of_part,
                t_draw_given);
}
