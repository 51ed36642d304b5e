/* The uniform distribution on an interval. */
#include "distributions/common.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor low = arguments[0], high = arguments[1];
    (void)value;
    return kiln_neg(kiln_log(kiln_sub(high, low)));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor low = arguments[0], high = arguments[1];
    kiln_tensor value = kiln_add(low, kiln_mul(kiln_sub(high, low), kiln_uniform_noise(at, 0)));
    return kiln_minimum(value, high); /* which rounding may pass */
}

static const kiln_family family = {
    .name = "Uniform",
    .arguments = {{"low", KILN_RULE_FINITE, .self_checking = true},
                  {"high", KILN_RULE_ABOVE_PREVIOUS, .self_checking = true}},
    .reparameterized = true,
    .log_prob = log_prob,
    .draw = draw,
};

kiln_distribution(kiln_uniform)(kiln_tensor low, kiln_tensor high) {
    return kiln_distribution_make(&family, (const kiln_tensor[]){low, high},
                                  kiln_between(low, high));
}
