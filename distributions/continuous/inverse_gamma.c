/* The inverse gamma distribution: the reciprocal of a gamma with that concentration and rate. */
#include "distributions/common/formulas.h"

/* At 0 and below the last addend decides, since the others would make the sum NaN. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    kiln_tensor outside = kiln_is_exp(value) ? kiln_not(kiln_truth()) : kiln_le(value, 0);
    value = kiln_where(outside, 1.0, value);
    kiln_tensor term = kiln_gamma_term(concentration, kiln_div(rate, value),
                                       kiln_sub(kiln_log(rate), kiln_log(value)));
    return kiln_add(term, kiln_neg(kiln_log(value)), kiln_neg(kiln_stirling(concentration)),
                    kiln_where(outside, -INFINITY, 0.0));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    return kiln_keep_positive(
        kiln_exp(kiln_sub(kiln_log(rate), kiln_log_gamma_noise(at, 0, concentration))));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    return kiln_where(kiln_gt(concentration, 1), kiln_div(rate, kiln_sub(concentration, 1)),
                      INFINITY);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor concentration = arguments[0];
    return kiln_where(kiln_gt(concentration, 2),
                      kiln_div(kiln_square(mean(arguments)), kiln_sub(concentration, 2)), INFINITY);
}

static kiln_tensor cdf_logit(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    return kiln_neg(
        kiln_gamma_logit(concentration, kiln_sub(kiln_wide_log(rate), kiln_wide_log(value))));
}

KILN_TAILS(cdf_logit, log_cdf, log_survival)

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    kiln_tensor log_scaled =
        kiln_gamma_log_quantile(concentration, kiln_neg(kiln_wide_logit(probability)));
    return kiln_as_wide_as(probability, kiln_mul(rate, kiln_exp(kiln_neg(log_scaled))));
}

static const kiln_family family = {
    .name = "InverseGamma",
    .arguments = {{"concentration", KILN_RULE_POSITIVE, .self_checking = true},
                  {"rate", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_inverse_gamma)(kiln_tensor concentration, kiln_tensor rate) {
    return KILN_DISTRIBUTION(&family, concentration, rate);
}
