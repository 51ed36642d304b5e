/* The log-normal distribution: its logarithm is normal with the given loc and scale. */
#include "distributions/common.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor loc = arguments[0], scale = arguments[1];
    /* At 0 and below the last addend decides, since the others would make the sum NaN. An exp has
     * an exact logarithm even where it underflows. */
    bool is_exp =
        kiln_same(kiln_exp(kiln_log(value)), value) && kiln_always_within(value, 0, INFINITY);
    kiln_tensor outside = is_exp ? kiln_not(kiln_truth()) : kiln_le(value, 0);
    kiln_tensor log_value = kiln_where(outside, 0.0, kiln_log(value));
    kiln_tensor z = kiln_div(kiln_sub(log_value, loc), scale);
    return kiln_add(kiln_mul(-0.5, kiln_square(z)), kiln_neg(log_value), kiln_neg(kiln_log(scale)),
                    -KILN_LOG_SQRT_2PI, kiln_where(outside, -INFINITY, 0.0));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor loc = arguments[0], scale = arguments[1];
    return kiln_exp(kiln_add(loc, kiln_mul(scale, kiln_normal_noise(at, 0))));
}

static const kiln_family family = {
    .name = "LogNormal",
    .arguments = {{"loc", KILN_RULE_FINITE, .self_checking = true},
                  {"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_positive,
    .log_prob = log_prob,
    .draw = draw,
};

kiln_distribution(kiln_log_normal)(kiln_tensor loc, kiln_tensor scale) {
    return KILN_DISTRIBUTION(&family, loc, scale);
}
