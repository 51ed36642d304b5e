/* The Bernoulli distribution, by probability or by logits. Its distribution functions are asked
 * only about 0. */
#include "distributions/common/formulas.h"

static kiln_tensor toss(kiln_tensor probs, const kiln_noise_address *at) {
    return kiln_where(kiln_isnan(probs), NAN, kiln_lt(kiln_uniform_noise(at, 0), probs));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor probs = arguments[0];
    return kiln_where(kiln_eq(value, 0), kiln_log1p(kiln_neg(probs)), kiln_log(probs));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return toss(arguments[0], at);
}

static kiln_tensor mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor probs = arguments[0];
    return kiln_mul(probs, kiln_sub(1, probs));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    (void)value;
    return kiln_log1p(kiln_neg(arguments[0]));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    (void)value;
    return kiln_log(arguments[0]);
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor probs = arguments[0];
    return kiln_cast(kiln_gt(probability, kiln_sub(1, probs)), KILN_REAL);
}

/* Flipping the sign takes one softplus and, unlike x*l - softplus(l), never cancels. */
static kiln_tensor log_prob_of_logits(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor logits = arguments[0];
    return kiln_neg(kiln_softplus(kiln_mul(kiln_sub(1, kiln_mul(2, value)), logits)));
}

static kiln_tensor draw_of_logits(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return toss(kiln_sigmoid(arguments[0]), at);
}

static kiln_tensor mean_of_logits(const kiln_tensor *arguments) {
    return kiln_sigmoid(arguments[0]);
}

static kiln_tensor variance_of_logits(const kiln_tensor *arguments) {
    kiln_tensor logits = arguments[0];
    return kiln_mul(kiln_sigmoid(logits), kiln_sigmoid(kiln_neg(logits)));
}

static kiln_tensor cdf_logit_of_logits(const kiln_tensor *arguments, kiln_tensor value) {
    (void)value;
    return kiln_neg(arguments[0]);
}

KILN_TAILS(cdf_logit_of_logits, log_cdf_of_logits, log_survival_of_logits)

static kiln_tensor icdf_of_logits(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor logits = arguments[0];
    return kiln_cast(kiln_gt(probability, kiln_sigmoid(kiln_neg(logits))), KILN_REAL);
}

static const kiln_family by_probs = {
    .name = "Bernoulli",
    .arguments = {{"probs", KILN_RULE_PROBABILITY, .self_checking = false}},
    .support = kiln_binary,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_bernoulli)(kiln_tensor probs) { return KILN_DISTRIBUTION(&by_probs, probs); }

static const kiln_family by_logits = {
    .name = "Bernoulli",
    .arguments = {{"logits", KILN_RULE_NUMBER, .self_checking = true}},
    .support = kiln_binary,
    .log_prob = log_prob_of_logits,
    .draw = draw_of_logits,
    .mean = mean_of_logits,
    .variance = variance_of_logits,
    .log_cdf = log_cdf_of_logits,
    .log_survival = log_survival_of_logits,
    .icdf = icdf_of_logits,
};

kiln_distribution(kiln_bernoulli_logits)(kiln_tensor logits) {
    return KILN_DISTRIBUTION(&by_logits, logits);
}
