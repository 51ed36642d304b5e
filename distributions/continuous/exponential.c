/* The exponential distribution. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor rate = arguments[0];
    return kiln_sub(kiln_log(rate), kiln_mul(rate, value));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor rate = arguments[0];
    return kiln_div(kiln_neg(kiln_log(kiln_uniform_noise(at, 0))), rate);
}

static kiln_tensor mean(const kiln_tensor *arguments) { return kiln_div(1, arguments[0]); }

static kiln_tensor variance(const kiln_tensor *arguments) { return kiln_square(mean(arguments)); }

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor rate = arguments[0];
    return kiln_neg(kiln_mul(rate, value));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor rate = arguments[0];
    return kiln_div(kiln_neg(kiln_log1p(kiln_neg(probability))), rate);
}

static const kiln_family family = {
    .name = "Exponential",
    .arguments = {{"rate", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    .log_survival = log_survival,
    .icdf = icdf,
};

kiln_distribution(kiln_exponential)(kiln_tensor rate) { return KILN_DISTRIBUTION(&family, rate); }
