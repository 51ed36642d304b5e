/* The half-Cauchy distribution: the absolute value of a Cauchy with loc 0. */
#include "distributions/common.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0];
    return kiln_add(kiln_neg(kiln_log1p(kiln_square(kiln_div(value, scale)))),
                    kiln_neg(kiln_log(scale)), M_LN2 - KILN_LOG_PI);
}

/* tan(pi u / 2) as a ratio of sines, which stays accurate and positive as u nears 1. */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor scale = arguments[0];
    kiln_tensor u = kiln_uniform_noise(at, 0);
    kiln_tensor tangent =
        kiln_div(kiln_sin(kiln_mul(M_PI_2, u)), kiln_sin(kiln_mul(M_PI_2, kiln_sub(1, u))));
    return kiln_mul(scale, tangent);
}

static const kiln_family family = {
    .name = "HalfCauchy",
    .arguments = {{"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    .log_prob = log_prob,
    .draw = draw,
};

kiln_distribution(kiln_half_cauchy)(kiln_tensor scale) { return KILN_DISTRIBUTION(&family, scale); }
