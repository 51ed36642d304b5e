/* The log-normal distribution: its logarithm is normal with the given loc and scale. */
#include "distributions/common/formulas.h"

/* At 0 and below the last addend decides, since the others would make the sum NaN. An exp has an
 * exact logarithm even where it underflows. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[1];
    kiln_tensor outside = kiln_is_exp(value) ? kiln_not(kiln_truth()) : kiln_le(value, 0);
    kiln_tensor log_value = kiln_where(outside, 0.0, kiln_log(value));
    return kiln_add(kiln_mul(-0.5, kiln_square(kiln_z_score(arguments, log_value))),
                    kiln_neg(log_value), kiln_neg(kiln_log(scale)), -KILN_LOG_SQRT_2PI,
                    kiln_where(outside, -INFINITY, 0.0));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_keep_positive(kiln_exp(kiln_from_z_score(arguments, kiln_normal_noise(at, 0))));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor loc = arguments[0], scale = arguments[1];
    return kiln_exp(kiln_add(loc, kiln_mul(0.5, kiln_square(scale))));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor scale = arguments[1];
    return kiln_mul(kiln_expm1(kiln_square(scale)), kiln_square(mean(arguments)));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_normal_log_cdf(kiln_z_score(arguments, kiln_log(value)));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_normal_log_cdf(kiln_neg(kiln_z_score(arguments, kiln_log(value))));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    return kiln_exp(kiln_from_z_score(arguments, kiln_normal_icdf(probability)));
}

static const kiln_family family = {
    .name = "LogNormal",
    .arguments = {{"loc", KILN_RULE_FINITE, .self_checking = true},
                  {"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_log_normal)(kiln_tensor loc, kiln_tensor scale) {
    return KILN_DISTRIBUTION(&family, loc, scale);
}
