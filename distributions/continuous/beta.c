/* The beta distribution. Its two concentrations are a and b here. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor a = arguments[0], b = arguments[1];
    value = kiln_kept_within(value, 0, 1);
    kiln_tensor log_p = kiln_log(value), log_q = kiln_log1p(kiln_neg(value));
    kiln_tensor excess = kiln_sub(kiln_mul(b, value), kiln_mul(a, kiln_sub(1, value)));
    kiln_binomial_term split = kiln_binomial_term_of(a, b, excess, log_p, log_q);
    kiln_tensor term = kiln_with_slope(split.value, kiln_sub(log_q, log_p), excess);
    term = kiln_with_slope(kiln_with_slope(term, a, split.slope_a), b, split.slope_b);
    kiln_tensor normaliser =
        kiln_sub(kiln_stirling(kiln_add(a, b)), kiln_add(kiln_stirling(a), kiln_stirling(b)));
    kiln_tensor inside = kiln_add(kiln_sub(term, kiln_add(log_p, log_q)), normaliser);
    inside =
        kiln_with_edge(inside, log_p, a, kiln_add(kiln_log(b), kiln_mul(kiln_sub(b, 1), log_q)));
    return kiln_with_edge(inside, log_q, b, kiln_add(kiln_log(a), kiln_mul(kiln_sub(a, 1), log_p)));
}

/* X / (X + Y) for gamma draws X and Y, from their logarithms, since both may underflow. */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor a = arguments[0], b = arguments[1];
    kiln_tensor logit = kiln_sub(kiln_log_gamma_noise(at, 0, a), kiln_log_gamma_noise(at, 1, b));
    return kiln_keep_below_one(kiln_keep_positive(kiln_sigmoid(logit)));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor a = arguments[0], b = arguments[1];
    return kiln_div(a, kiln_add(a, b));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor a = arguments[0], b = arguments[1];
    kiln_tensor total = kiln_add(a, b);
    return kiln_div(kiln_mul(kiln_div(a, total), kiln_div(b, total)), kiln_add(total, 1));
}

static kiln_tensor cdf_logit(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_beta_logit(arguments[0], arguments[1], kiln_wide_logit(value));
}

KILN_TAILS(cdf_logit, log_cdf, log_survival)

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor logit =
        kiln_beta_logit_quantile(arguments[0], arguments[1], kiln_wide_logit(probability));
    return kiln_as_wide_as(probability, kiln_sigmoid(logit));
}

static const kiln_family family = {
    .name = "Beta",
    .arguments = {{"concentration1", KILN_RULE_POSITIVE, .self_checking = true},
                  {"concentration0", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_unit_interval,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_beta)(kiln_tensor concentration1, kiln_tensor concentration0) {
    return KILN_DISTRIBUTION(&family, concentration1, concentration0);
}
