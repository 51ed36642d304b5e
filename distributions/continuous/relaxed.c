/* The relaxed Bernoulli and one-hot distributions: the sigmoid or softmax of noisy logits over a
 * temperature (Maddison, Mnih and Teh's Concrete distribution). */
#include "distributions/common/vectors.h"

#define TEMPERATURE                                                                                \
    { "temperature", KILN_RULE_POSITIVE, .self_checking = true }

/* ---- One number ---- */

static kiln_tensor logits_in(const kiln_tensor *arguments) {
    kiln_tensor given = arguments[1];
    if (kiln_dist_holding(arguments)->family->arguments[1].rule == KILN_RULE_FINITE) return given;
    return kiln_logit(given);
}

/* In the logarithms of y and 1 - y, which are exact for a draw even where it rounds to 0 or 1. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor temperature = arguments[0], logits = logits_in(arguments);
    value = kiln_kept_within(value, 0, 1);
    kiln_tensor log_value = kiln_log(value), log_rest = kiln_log1p(kiln_neg(value));
    kiln_tensor log_total = kiln_logaddexp(kiln_add(logits, kiln_mul(temperature, log_rest)),
                                           kiln_mul(temperature, log_value));
    return kiln_add(kiln_log(temperature), logits, kiln_mul(-2, log_total),
                    kiln_weighted_log(kiln_sub(temperature, 1), kiln_add(log_value, log_rest)));
}

static kiln_tensor logit_of_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_sub(kiln_mul(arguments[0], kiln_logit(value)), logits_in(arguments));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_neg(kiln_softplus(kiln_neg(logit_of_cdf(arguments, value))));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_neg(kiln_softplus(logit_of_cdf(arguments, value)));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    return kiln_sigmoid(
        kiln_div(kiln_add(logits_in(arguments), kiln_logit(probability)), arguments[0]));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_keep_below_one(kiln_keep_positive(icdf(arguments, kiln_uniform_noise(at, 0))));
}

/* By its logit, which is finite for a sigmoid that rounds to 0 or 1. */
static kiln_tensor is_uncertain(const kiln_tensor *arguments) {
    return kiln_isfinite(logits_in(arguments));
}

#define RELAXED_BERNOULLI(...)                                                                     \
    {                                                                                              \
        .name = "RelaxedBernoulli", .arguments = {TEMPERATURE, {__VA_ARGS__}},                     \
        .reparameterized = true, .support = kiln_unit_interval, .log_prob = log_prob,              \
        .draw = draw, .log_cdf = log_cdf, .log_survival = log_survival, .icdf = icdf               \
    }
static const kiln_family by_probs =
    RELAXED_BERNOULLI("probs", KILN_RULE_PROBABILITY, .self_checking = true, .test = is_uncertain,
                      .must_be = "strictly between 0 and 1");
static const kiln_family by_logits =
    RELAXED_BERNOULLI("logits", KILN_RULE_FINITE, .self_checking = true);

kiln_distribution(kiln_relaxed_bernoulli)(kiln_tensor temperature, kiln_tensor probs) {
    return KILN_DISTRIBUTION(&by_probs, temperature, probs);
}

kiln_distribution(kiln_relaxed_bernoulli_logits)(kiln_tensor temperature, kiln_tensor logits) {
    return KILN_DISTRIBUTION(&by_logits, temperature, logits);
}

/* ---- A vector ---- */

static kiln_tensor log_prob_of_vector(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor temperature = arguments[0];
    kiln_tensor logits = kiln_is_logits(arguments, 1) ? arguments[1] : kiln_log(arguments[1]);
    double size = (double)kiln_size(value, -1);
    kiln_tensor log_value = kiln_log(kiln_kept_within(value, 0, INFINITY));
    kiln_tensor scores = kiln_sub(logits, kiln_mul(kiln_unsqueeze(temperature, -1), log_value));
    return kiln_add(kiln_sum(kiln_sub(kiln_log_softmax(scores, -1), log_value), -1),
                    kiln_mul(size - 1, kiln_log(temperature)), kiln_lgamma(size));
}

static kiln_tensor draw_vector(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor gumbel = kiln_neg(kiln_log(kiln_neg(kiln_log(kiln_uniform_noise(at, 0)))));
    kiln_tensor scores = kiln_div(kiln_add(kiln_log_probs_in(arguments, 1), gumbel),
                                  kiln_unsqueeze(arguments[0], -1));
    return kiln_positive_shares(scores);
}

#define RELAXED_ONE_HOT(argument)                                                                  \
    {                                                                                              \
        .name = "RelaxedOneHotCategorical", .arguments = {TEMPERATURE, argument},                  \
        .reparameterized = true, .log_prob = log_prob_of_vector, .draw = draw_vector               \
    }
static const kiln_family hot_by_probs = RELAXED_ONE_HOT(KILN_PROBS);
static const kiln_family hot_by_logits = RELAXED_ONE_HOT(KILN_LOGITS);

static kiln_distribution relaxed(const kiln_family *family, kiln_tensor temperature,
                                 kiln_tensor given) {
    const kiln_tensor arguments[] = {temperature, given};
    return kiln_distribution_make(family, arguments,
                                  kiln_simplex(kiln_event_size(family, arguments, 1)));
}

kiln_distribution(kiln_relaxed_one_hot_categorical)(kiln_tensor temperature, kiln_tensor probs) {
    return relaxed(&hot_by_probs, temperature, kiln_rescaled(probs));
}

kiln_distribution(kiln_relaxed_one_hot_categorical_logits)(kiln_tensor temperature,
                                                           kiln_tensor logits) {
    return relaxed(&hot_by_logits, temperature, logits);
}
