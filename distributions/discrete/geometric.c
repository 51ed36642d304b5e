/* The geometric distribution of the number of failures before the first success. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor probs = arguments[0];
    return kiln_add(
        kiln_weighted_log(kiln_kept_within(value, 0, INFINITY), kiln_log1p(kiln_neg(probs))),
        kiln_log(probs));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor probs = arguments[0];
    return kiln_abs(
        kiln_floor(kiln_div(kiln_log(kiln_uniform_noise(at, 0)), kiln_log1p(kiln_neg(probs)))));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor probs = arguments[0];
    return kiln_div(kiln_sub(1, probs), probs);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor probs = arguments[0];
    return kiln_div(mean(arguments), probs);
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor probs = arguments[0];
    return kiln_mul(kiln_add(value, 1), kiln_log1p(kiln_neg(probs)));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor probs = arguments[0];
    kiln_tensor trials = kiln_div(kiln_log1p(kiln_neg(kiln_wide(probability))),
                                  kiln_log1p(kiln_neg(kiln_wide(probs))));
    return kiln_as_wide_as(
        probability,
        kiln_where(kiln_eq(probs, 1), 0.0, kiln_maximum(kiln_sub(kiln_ceil(trials), 1), 0)));
}

static const kiln_family family = {
    .name = "Geometric",
    .arguments = {{"probs", KILN_RULE_PROBABILITY, .self_checking = false}},
    .support = kiln_counts,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    .log_survival = log_survival,
    .icdf = icdf,
};

kiln_distribution(kiln_geometric)(kiln_tensor probs) { return KILN_DISTRIBUTION(&family, probs); }
