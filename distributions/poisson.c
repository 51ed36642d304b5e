/* The Poisson distribution, by rate or by its logarithm. */
#include "distributions/common.h"

static kiln_tensor log_mass(kiln_tensor rate, kiln_tensor log_rate, kiln_tensor count) {
    return kiln_add(kiln_weighted_log(count, log_rate), kiln_neg(rate),
                    kiln_neg(kiln_lgamma(kiln_add(count, 1))));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor rate = arguments[0];
    return log_mass(rate, kiln_log(rate), value);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor rate = arguments[0];
    return kiln_poisson_noise(at, 0, rate);
}

static kiln_tensor log_prob_of_log(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor log_rate = arguments[0];
    return log_mass(kiln_exp(log_rate), log_rate, value);
}

static kiln_tensor draw_of_log(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor log_rate = arguments[0];
    return kiln_poisson_noise(at, 0, kiln_exp(log_rate));
}

static const kiln_family by_rate = {
    .name = "Poisson",
    .arguments = {{"rate", KILN_RULE_NONNEGATIVE, .self_checking = false}},
    .support = kiln_counts,
    .log_prob = log_prob,
    .draw = draw,
};

static const kiln_family by_log_rate = {
    .name = "Poisson",
    .arguments = {{"log_rate", KILN_RULE_LOGARITHM, .self_checking = true}},
    .support = kiln_counts,
    .log_prob = log_prob_of_log,
    .draw = draw_of_log,
};

kiln_distribution(kiln_poisson)(kiln_tensor rate) { return KILN_DISTRIBUTION(&by_rate, rate); }

kiln_distribution(kiln_poisson_log)(kiln_tensor log_rate) {
    return KILN_DISTRIBUTION(&by_log_rate, log_rate);
}
