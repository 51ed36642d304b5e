/* The Bernoulli distribution, by probability or by logits. */
#include "distributions/common.h"

static kiln_tensor toss(kiln_tensor probs, const kiln_noise_address *at) {
    return kiln_where(kiln_isnan(probs), NAN, kiln_lt(kiln_uniform_noise(at, 0), probs));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor probs = arguments[0];
    return kiln_where(kiln_eq(value, 0), kiln_log1p(kiln_neg(probs)), kiln_log(probs));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor probs = arguments[0];
    return toss(probs, at);
}

/* Flipping the sign takes one softplus and, unlike x*l - softplus(l), never cancels. */
static kiln_tensor log_prob_of_logits(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor logits = arguments[0];
    return kiln_neg(kiln_softplus(kiln_mul(kiln_sub(1, kiln_mul(2, value)), logits)));
}

static kiln_tensor draw_of_logits(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor logits = arguments[0];
    return toss(kiln_sigmoid(logits), at);
}

static const kiln_family by_probs = {
    .name = "Bernoulli",
    .arguments = {{"probs", KILN_RULE_PROBABILITY, .self_checking = false}},
    .support = kiln_binary,
    .log_prob = log_prob,
    .draw = draw,
};

static const kiln_family by_logits = {
    .name = "Bernoulli",
    .arguments = {{"logits", KILN_RULE_NUMBER, .self_checking = true}},
    .support = kiln_binary,
    .log_prob = log_prob_of_logits,
    .draw = draw_of_logits,
};

kiln_distribution(kiln_bernoulli)(kiln_tensor probs) { return KILN_DISTRIBUTION(&by_probs, probs); }

kiln_distribution(kiln_bernoulli_logits)(kiln_tensor logits) {
    return KILN_DISTRIBUTION(&by_logits, logits);
}
