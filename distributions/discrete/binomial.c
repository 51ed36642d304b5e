/* The binomial distribution, by probability or by logits. */
#include "distributions/common/formulas.h"

/* With at most this many trials, the textbook formula is accurate in float32. */
enum { MANY_TRIALS = 32 };

typedef struct chance {
    kiln_tensor p, q, log_p, log_q;
} chance;

static chance of_probs(kiln_tensor probs) {
    return (chance){probs, kiln_sub(1, probs), kiln_log(probs), kiln_log1p(kiln_neg(probs))};
}

static chance of_logits(kiln_tensor logits) {
    kiln_tensor opposite = kiln_neg(logits);
    return (chance){kiln_sigmoid(logits), kiln_sigmoid(opposite), kiln_log_sigmoid(logits),
                    kiln_log_sigmoid(opposite)};
}

static kiln_constraint support_of(const kiln_tensor *arguments) {
    return kiln_integer_interval(0, arguments[0]);
}

static kiln_tensor log_mass(kiln_tensor trials, chance of, kiln_tensor value) {
    kiln_tensor hits = kiln_where(kiln_or(kiln_lt(value, 0), kiln_gt(value, trials)), 0.0, value);
    kiln_tensor misses = kiln_sub(trials, hits);
    if (kiln_always_within(trials, 0, MANY_TRIALS))
        return kiln_add(kiln_weighted_log(hits, of.log_p), kiln_weighted_log(misses, of.log_q),
                        kiln_lgamma(kiln_add(trials, 1)), kiln_neg(kiln_lgamma(kiln_add(hits, 1))),
                        kiln_neg(kiln_lgamma(kiln_add(misses, 1))));
    kiln_tensor excess = kiln_sub(kiln_mul(misses, of.p), kiln_mul(hits, of.q));
    kiln_tensor term = kiln_binomial_term_of(hits, misses, excess, of.log_p, of.log_q).value;
    /* A logarithm that has no count takes no part, since it may be infinite. */
    kiln_tensor none = kiln_eq(hits, 0), all = kiln_eq(misses, 0);
    term = kiln_with_slope(term, kiln_where(none, 0.0, of.log_p),
                           kiln_where(all, hits, kiln_neg(excess)));
    term = kiln_with_slope(term, kiln_where(all, 0.0, of.log_q), kiln_where(none, misses, excess));
    return kiln_add(term, kiln_factorial_term(trials), kiln_neg(kiln_factorial_term(hits)),
                    kiln_neg(kiln_factorial_term(misses)));
}

/* The rarer outcome is drawn, since its probability is the one that is known well. */
static kiln_tensor successes(kiln_tensor trials, chance of, const kiln_noise_address *at) {
    kiln_tensor rare =
        kiln_binomial_noise(at, kiln_detach(trials), kiln_detach(kiln_minimum(of.p, of.q)));
    return kiln_where(kiln_le(of.p, of.q), rare, kiln_sub(kiln_detach(trials), rare));
}

static kiln_tensor logit_up_to(kiln_tensor trials, kiln_tensor logits, kiln_tensor value) {
    return kiln_beta_logit(kiln_sub(kiln_wide(trials), value), kiln_add(kiln_wide(value), 1),
                           kiln_neg(logits));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor total_count = arguments[0], probs = arguments[1];
    return log_mass(total_count, of_probs(probs), value);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor total_count = arguments[0], probs = arguments[1];
    return successes(total_count, of_probs(probs), at);
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor total_count = arguments[0], probs = arguments[1];
    return kiln_mul(total_count, probs);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor total_count = arguments[0], probs = arguments[1];
    return kiln_mul(total_count, probs, kiln_sub(1, probs));
}

static kiln_tensor cdf_logit(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor total_count = arguments[0], probs = arguments[1];
    return logit_up_to(total_count, kiln_wide_logit(probs), value);
}

KILN_TAILS(cdf_logit, log_cdf, log_survival)

static kiln_tensor log_prob_of_logits(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor total_count = arguments[0], logits = arguments[1];
    return kiln_add(log_mass(total_count, of_logits(logits), value),
                    kiln_where(kiln_isnan(logits), NAN, 0.0));
}

static kiln_tensor draw_of_logits(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor total_count = arguments[0], logits = arguments[1];
    return successes(total_count, of_logits(logits), at);
}

static kiln_tensor mean_of_logits(const kiln_tensor *arguments) {
    kiln_tensor total_count = arguments[0], logits = arguments[1];
    return kiln_mul(total_count, kiln_sigmoid(logits));
}

static kiln_tensor variance_of_logits(const kiln_tensor *arguments) {
    kiln_tensor total_count = arguments[0], logits = arguments[1];
    return kiln_mul(total_count, kiln_sigmoid(logits), kiln_sigmoid(kiln_neg(logits)));
}

static kiln_tensor cdf_logit_of_logits(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor total_count = arguments[0], logits = arguments[1];
    return logit_up_to(total_count, logits, value);
}

KILN_TAILS(cdf_logit_of_logits, log_cdf_of_logits, log_survival_of_logits)

static const kiln_family by_probs = {
    .name = "Binomial",
    .arguments = {{"total_count", KILN_RULE_COUNT, .self_checking = false},
                  {"probs", KILN_RULE_PROBABILITY, .self_checking = false}},
    .support_of = support_of,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = kiln_searched_icdf,
};

kiln_distribution(kiln_binomial)(kiln_tensor total_count, kiln_tensor probs) {
    return KILN_DISTRIBUTION(&by_probs, total_count, probs);
}

static const kiln_family by_logits = {
    .name = "Binomial",
    .arguments = {{"total_count", KILN_RULE_COUNT, .self_checking = false},
                  {"logits", KILN_RULE_NUMBER, .self_checking = true}},
    .support_of = support_of,
    .log_prob = log_prob_of_logits,
    .draw = draw_of_logits,
    .mean = mean_of_logits,
    .variance = variance_of_logits,
    .log_cdf = log_cdf_of_logits,
    .log_survival = log_survival_of_logits,
    .icdf = kiln_searched_icdf,
};

kiln_distribution(kiln_binomial_logits)(kiln_tensor total_count, kiln_tensor logits) {
    return KILN_DISTRIBUTION(&by_logits, total_count, logits);
}
