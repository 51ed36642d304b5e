/* Student's t distribution. */
#include "distributions/common/formulas.h"

/* The two lgammas of the normaliser are in Stirling's form, since they cancel when df is large. */
static kiln_tensor standard_log_prob(kiln_tensor df, kiln_tensor z) {
    kiln_tensor half = kiln_mul(0.5, df), power = kiln_add(half, 0.5);
    kiln_tensor normaliser =
        kiln_add(kiln_sub(kiln_stirling(power), kiln_stirling(half)),
                 kiln_mul(power, kiln_log1p(kiln_div(1, df))), -0.5 - KILN_LOG_SQRT_2PI);
    return kiln_sub(normaliser, kiln_mul(power, kiln_log1p_square(z, kiln_sqrt(df))));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor df = arguments[0], scale = arguments[2];
    return kiln_sub(standard_log_prob(df, kiln_z_score(arguments + 1, value)), kiln_log(scale));
}

/* A normal whose precision is Gamma(df/2, df/2). */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor df = arguments[0], loc = arguments[1], scale = arguments[2];
    kiln_tensor half = kiln_mul(0.5, df), normal = kiln_normal_noise(at, 0);
    kiln_tensor log_spread =
        kiln_mul(0.5, kiln_sub(kiln_log(half), kiln_log_gamma_noise(at, 1, half)));
    if (kiln_always_within(df, 1, INFINITY))
        return kiln_from_z_score(arguments + 1, kiln_mul(normal, kiln_exp(log_spread)));
    /* Below 1 the tails may reach past the largest number. */
    kiln_tensor size = kiln_keep_positive(
        kiln_exp(kiln_add(log_spread, kiln_log(kiln_abs(normal)), kiln_log(scale))));
    return kiln_add(loc, kiln_mul(kiln_sign(normal), size));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor df = arguments[0], loc = arguments[1];
    return kiln_where(kiln_gt(df, 1), loc, NAN);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor df = arguments[0], scale = arguments[2];
    kiln_tensor finite = kiln_div(kiln_mul(kiln_square(scale), df), kiln_sub(df, 2));
    return kiln_where(kiln_gt(df, 2), finite, kiln_where(kiln_gt(df, 1), INFINITY, NAN));
}

/* Both tails together are Beta(df/2, 1/2) below df / (df + z^2). That has no derivative in z at 0,
 * so the density supplies it. */
static kiln_tensor log_below(kiln_tensor df, kiln_tensor z) {
    kiln_tensor at =
        kiln_sub(kiln_wide_log(df), kiln_mul(2, kiln_wide_log(kiln_abs(kiln_detach(z)))));
    kiln_tensor log_tail =
        kiln_sub(kiln_log_sigmoid(kiln_beta_logit(kiln_mul(0.5, df), kiln_scalar(0.5), at)), M_LN2);
    kiln_tensor result =
        kiln_where(kiln_lt(z, 0), log_tail, kiln_log1p(kiln_neg(kiln_exp(log_tail))));
    result = kiln_as_wide_as(z, result);
    return kiln_with_slope(result, z, kiln_exp(kiln_sub(standard_log_prob(df, z), result)));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor df = arguments[0];
    return log_below(df, kiln_z_score(arguments + 1, value));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor df = arguments[0];
    return log_below(df, kiln_neg(kiln_z_score(arguments + 1, value)));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor df = arguments[0];
    kiln_tensor p = kiln_wide(kiln_detach(probability)),
                tails = kiln_mul(2, kiln_minimum(p, kiln_sub(1, p)));
    kiln_tensor at =
        kiln_beta_logit_quantile(kiln_mul(0.5, df), kiln_scalar(0.5), kiln_wide_logit(tails));
    kiln_tensor z =
        kiln_as_wide_as(probability, kiln_mul(kiln_sign(kiln_sub(p, 0.5)), kiln_sqrt(df),
                                              kiln_exp(kiln_mul(-0.5, at))));
    z = kiln_with_slope(z, probability, kiln_exp(kiln_neg(standard_log_prob(df, z))));
    return kiln_from_z_score(arguments + 1, z);
}

static const kiln_family family = {
    .name = "StudentT",
    .arguments = {{"df", KILN_RULE_POSITIVE, .self_checking = true},
                  {"loc", KILN_RULE_FINITE, .self_checking = true},
                  {"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .location_scale = true,
    .support = kiln_real,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_student_t)(kiln_tensor df, kiln_tensor loc, kiln_tensor scale) {
    return KILN_DISTRIBUTION(&family, df, loc, scale);
}
