/* The half-normal distribution: the absolute value of a normal with loc 0. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0];
    return kiln_add(kiln_mul(-0.5, kiln_square(kiln_div(value, scale))), kiln_neg(kiln_log(scale)),
                    M_LN2 - KILN_LOG_SQRT_2PI);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor scale = arguments[0];
    return kiln_mul(scale, kiln_abs(kiln_normal_noise(at, 0)));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor scale = arguments[0];
    return kiln_mul(scale, M_2_SQRTPI * M_SQRT1_2);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor scale = arguments[0];
    return kiln_mul(kiln_square(scale), 1 - M_2_PI);
}

static kiln_tensor cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0];
    return kiln_erf(kiln_mul(kiln_div(value, scale), M_SQRT1_2));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0];
    return kiln_log_smaller(cdf(arguments, value),
                            kiln_erfc(kiln_mul(kiln_div(value, scale), M_SQRT1_2)));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0];
    kiln_tensor z = kiln_div(value, scale);
    return kiln_where(kiln_lt(z, 1), kiln_log1p(kiln_neg(cdf(arguments, value))),
                      kiln_add(kiln_normal_log_cdf(kiln_neg(z)), M_LN2));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor scale = arguments[0];
    return kiln_mul(scale, M_SQRT2, kiln_erfinv(probability));
}

static const kiln_family family = {
    .name = "HalfNormal",
    .arguments = {{"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .location_scale = true,
    .support = kiln_positive,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    .cdf = cdf,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_half_normal)(kiln_tensor scale) { return KILN_DISTRIBUTION(&family, scale); }
