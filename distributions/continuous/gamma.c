/* The gamma distribution, by concentration (shape) and rate. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    value = kiln_kept_within(value, 0, INFINITY);
    kiln_tensor log_value = kiln_log(value), scaled = kiln_mul(rate, value);
    kiln_tensor term = kiln_gamma_term(concentration, scaled, kiln_add(kiln_log(rate), log_value));
    kiln_tensor inside = kiln_sub(kiln_sub(term, log_value), kiln_stirling(concentration));
    if (kiln_is_exp(value)) return inside;
    return kiln_with_edge(inside, log_value, concentration, kiln_sub(kiln_log(rate), scaled));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    return kiln_keep_positive(
        kiln_exp(kiln_sub(kiln_log_gamma_noise(at, 0, concentration), kiln_log(rate))));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    return kiln_div(concentration, rate);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor rate = arguments[1];
    return kiln_div(mean(arguments), rate);
}

static kiln_tensor cdf_logit(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    return kiln_gamma_logit(concentration, kiln_add(kiln_wide_log(rate), kiln_wide_log(value)));
}

KILN_TAILS(cdf_logit, log_cdf, log_survival)

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    kiln_tensor log_scaled = kiln_gamma_log_quantile(concentration, kiln_wide_logit(probability));
    return kiln_as_wide_as(probability, kiln_div(kiln_exp(log_scaled), rate));
}

static const kiln_family family = {
    .name = "Gamma",
    .arguments = {{"concentration", KILN_RULE_POSITIVE, .self_checking = true},
                  {"rate", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_gamma)(kiln_tensor concentration, kiln_tensor rate) {
    return KILN_DISTRIBUTION(&family, concentration, rate);
}
