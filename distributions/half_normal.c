/* The half-normal distribution: the absolute value of a normal with loc 0. */
#include "distributions/common.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0];
    return kiln_add(kiln_mul(-0.5, kiln_square(kiln_div(value, scale))), kiln_neg(kiln_log(scale)),
                    M_LN2 - KILN_LOG_SQRT_2PI);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor scale = arguments[0];
    return kiln_mul(scale, kiln_abs(kiln_normal_noise(at, 0)));
}

static const kiln_family family = {
    .name = "HalfNormal",
    .arguments = {{"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    .log_prob = log_prob,
    .draw = draw,
};

kiln_distribution(kiln_half_normal)(kiln_tensor scale) { return KILN_DISTRIBUTION(&family, scale); }
