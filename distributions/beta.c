/* The beta distribution. */
#include "distributions/common.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor concentration1 = arguments[0], concentration0 = arguments[1];
    value = kiln_kept_within(value, 0, 1);
    return kiln_add(kiln_weighted_log(kiln_sub(concentration1, 1), kiln_log(value)),
                    kiln_weighted_log(kiln_sub(concentration0, 1), kiln_log1p(kiln_neg(value))),
                    kiln_lgamma(kiln_add(concentration1, concentration0)),
                    kiln_neg(kiln_lgamma(concentration1)), kiln_neg(kiln_lgamma(concentration0)));
}

/* X / (X + Y) for gamma draws X and Y, from their logarithms, since both may underflow. */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor concentration1 = arguments[0], concentration0 = arguments[1];
    return kiln_sigmoid(kiln_sub(kiln_log_gamma_noise(at, 0, concentration1),
                                 kiln_log_gamma_noise(at, 1, concentration0)));
}

static const kiln_family family = {
    .name = "Beta",
    .arguments = {{"concentration1", KILN_RULE_POSITIVE, .self_checking = false},
                  {"concentration0", KILN_RULE_POSITIVE, .self_checking = false}},
    .reparameterized = true,
    .support = kiln_unit_interval,
    .log_prob = log_prob,
    .draw = draw,
};

kiln_distribution(kiln_beta)(kiln_tensor concentration1, kiln_tensor concentration0) {
    return KILN_DISTRIBUTION(&family, concentration1, concentration0);
}
