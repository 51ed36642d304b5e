/* The chi-squared distribution: a gamma with concentration df / 2 and rate 1/2. */
#include "distributions/common/formulas.h"

static kiln_distribution as_gamma(const kiln_tensor *arguments) {
    return kiln_gamma(kiln_mul(0.5, arguments[0]), 0.5);
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_prob(as_gamma(arguments), value);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_draw(at, 0, as_gamma(arguments));
}

static kiln_tensor mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor variance(const kiln_tensor *arguments) { return kiln_mul(2, arguments[0]); }

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_cdf(as_gamma(arguments), value);
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_survival(as_gamma(arguments), value);
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    return kiln_icdf(as_gamma(arguments), probability);
}

static const kiln_family family = {
    .name = "Chi2",
    .arguments = {{"df", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_chi2)(kiln_tensor df) { return KILN_DISTRIBUTION(&family, df); }
