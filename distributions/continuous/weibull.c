/* The Weibull distribution, whose cumulative hazard is (x / scale)^concentration. */
#include "distributions/common/formulas.h"

static kiln_tensor log_hazard(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0], concentration = arguments[1];
    return kiln_mul(concentration, kiln_log_quotient(value, scale));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0], concentration = arguments[1];
    value = kiln_kept_within(value, 0, INFINITY);
    kiln_tensor power = log_hazard(arguments, value);
    kiln_tensor inside = kiln_add(power, kiln_neg(kiln_exp(power)), kiln_neg(kiln_log(value)),
                                  kiln_log(concentration));
    if (kiln_is_exp(value)) return inside;
    return kiln_with_edge(inside, kiln_log(value), concentration,
                          kiln_neg(kiln_add(kiln_log(scale), kiln_div(value, scale))));
}

/* The logarithm of the moment of that order, for a scale of 1. */
static kiln_tensor log_moment(kiln_tensor concentration, int order) {
    return kiln_lgamma(kiln_add(1, kiln_div(order, kiln_wide(concentration))));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor scale = arguments[0], concentration = arguments[1];
    return kiln_mul(scale, kiln_exp(log_moment(concentration, 1)));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor concentration = arguments[1];
    kiln_tensor gap =
        kiln_sub(log_moment(concentration, 2), kiln_mul(2, log_moment(concentration, 1)));
    return kiln_mul(kiln_square(mean(arguments)), kiln_expm1(gap));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_cdf_of_hazard(log_hazard(arguments, value));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_neg(kiln_exp(log_hazard(arguments, value)));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor scale = arguments[0], concentration = arguments[1];
    kiln_tensor hazard = kiln_neg(kiln_log1p(kiln_neg(probability)));
    return kiln_mul(scale, kiln_exp(kiln_div(kiln_log(hazard), concentration)));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor scale = arguments[0], concentration = arguments[1];
    kiln_tensor hazard = kiln_neg(kiln_log(kiln_uniform_noise(at, 0)));
    return kiln_keep_positive(
        kiln_exp(kiln_add(kiln_log(scale), kiln_div(kiln_log(hazard), concentration))));
}

static const kiln_family family = {
    .name = "Weibull",
    .arguments = {{"scale", KILN_RULE_POSITIVE, .self_checking = true},
                  {"concentration", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_weibull)(kiln_tensor scale, kiln_tensor concentration) {
    return KILN_DISTRIBUTION(&family, scale, concentration);
}
