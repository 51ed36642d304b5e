/* The half-Cauchy distribution: the absolute value of a Cauchy with loc 0. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0];
    return kiln_add(kiln_neg(kiln_log1p_square(kiln_div(value, scale), kiln_scalar(1))),
                    kiln_neg(kiln_log(scale)), M_LN2 - KILN_LOG_PI);
}

static kiln_tensor cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0];
    return kiln_mul(kiln_atan(kiln_div(value, scale)), M_2_PI);
}

static kiln_tensor survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0];
    return kiln_mul(kiln_atan2(1, kiln_div(value, scale)), M_2_PI);
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_smaller(cdf(arguments, value), survival(arguments, value));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_smaller(survival(arguments, value), cdf(arguments, value));
}

/* tan(pi p / 2) as a ratio of sines, which stays accurate and positive as p nears 1. */
static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor scale = arguments[0];
    return kiln_mul(scale, kiln_div(kiln_sin(kiln_mul(M_PI_2, probability)),
                                    kiln_sin(kiln_mul(M_PI_2, kiln_sub(1, probability)))));
}

static const kiln_family family = {
    .name = "HalfCauchy",
    .arguments = {{"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .location_scale = true,
    .support = kiln_positive,
    .log_prob = log_prob,
    .cdf = cdf,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_half_cauchy)(kiln_tensor scale) { return KILN_DISTRIBUTION(&family, scale); }
