/* The gamma distribution, by concentration (shape) and rate. */
#include "distributions/common.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    kiln_tensor log_value = kiln_log(kiln_kept_within(value, 0, INFINITY));
    return kiln_add(kiln_weighted_log(kiln_sub(concentration, 1), log_value),
                    kiln_neg(kiln_mul(rate, value)), kiln_mul(concentration, kiln_log(rate)),
                    kiln_neg(kiln_lgamma(concentration)));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor concentration = arguments[0], rate = arguments[1];
    return kiln_exp(kiln_sub(kiln_log_gamma_noise(at, 0, concentration), kiln_log(rate)));
}

static const kiln_family family = {
    .name = "Gamma",
    .arguments = {{"concentration", KILN_RULE_POSITIVE, .self_checking = false},
                  {"rate", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    .log_prob = log_prob,
    .draw = draw,
};

kiln_distribution(kiln_gamma)(kiln_tensor concentration, kiln_tensor rate) {
    return KILN_DISTRIBUTION(&family, concentration, rate);
}
