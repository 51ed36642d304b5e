/* The exponential distribution. */
#include "distributions/common.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor rate = arguments[0];
    return kiln_sub(kiln_log(rate), kiln_mul(rate, value));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor rate = arguments[0];
    return kiln_div(kiln_neg(kiln_log(kiln_uniform_noise(at, 0))), rate);
}

static const kiln_family family = {
    .name = "Exponential",
    .arguments = {{"rate", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    .log_prob = log_prob,
    .draw = draw,
};

kiln_distribution(kiln_exponential)(kiln_tensor rate) { return KILN_DISTRIBUTION(&family, rate); }
