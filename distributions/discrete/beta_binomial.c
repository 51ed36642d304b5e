/* The beta-binomial distribution. Its two concentrations are a and b here. */
#include "distributions/common/formulas.h"

static kiln_constraint support_of(const kiln_tensor *arguments) {
    return kiln_integer_interval(0, arguments[2]);
}

static kiln_tensor rise(kiln_tensor shape, kiln_tensor count) {
    kiln_tensor gain =
        kiln_sub(kiln_stirling_from_one(kiln_add(shape, count)), kiln_stirling(shape));
    return kiln_where(kiln_eq(count, 0), kiln_poison(kiln_log(kiln_detach(shape))), gain);
}

/* Likelihood times prior over posterior, all at the posterior's mean p, where no term is large. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor a = arguments[0], b = arguments[1], trials = arguments[2];
    kiln_tensor hits = kiln_where(kiln_or(kiln_lt(value, 0), kiln_gt(value, trials)), 0.0, value);
    kiln_tensor misses = kiln_sub(trials, hits), after_a = kiln_add(a, hits),
                after_b = kiln_add(b, misses);
    kiln_tensor total = kiln_add(kiln_add(a, b), trials);
    kiln_tensor log_p = kiln_sub(kiln_log(after_a), kiln_log(total)),
                log_q = kiln_sub(kiln_log(after_b), kiln_log(total));
    kiln_tensor excess = kiln_div(kiln_sub(kiln_mul(b, hits), kiln_mul(a, misses)), total);
    kiln_binomial_term prior = kiln_binomial_term_of(a, b, excess, log_p, log_q);
    kiln_tensor term = kiln_add(
        prior.value, kiln_binomial_term_of(hits, misses, kiln_neg(excess), log_p, log_q).value);
    term = kiln_with_slope(kiln_with_slope(term, a, prior.slope_a), b, prior.slope_b);
    return kiln_add(term, rise(a, hits), rise(b, misses), kiln_neg(rise(kiln_add(a, b), trials)),
                    kiln_factorial_term(trials), kiln_neg(kiln_factorial_term(hits)),
                    kiln_neg(kiln_factorial_term(misses)));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor total_count = arguments[2];
    kiln_tensor logits = kiln_sub(kiln_log_gamma_noise(at, 1, arguments[0]),
                                  kiln_log_gamma_noise(at, 2, arguments[1]));
    return kiln_draw(at, 0, kiln_binomial_logits(total_count, logits));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor a = arguments[0], b = arguments[1];
    return kiln_mul(arguments[2], kiln_div(a, kiln_add(a, b)));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor a = arguments[0], b = arguments[1];
    kiln_tensor total = kiln_add(a, b);
    return kiln_mul(mean(arguments), kiln_div(b, total),
                    kiln_div(kiln_add(total, arguments[2]), kiln_add(total, 1)));
}

/* The mass on one side of the value, summed over as many counts as any element has. */
static kiln_tensor log_tail(const kiln_tensor *arguments, kiln_tensor value, bool upper) {
    enum { MOST_SUMMED = 1 << 20 };
    kiln_constraint support = support_of(arguments);
    int64_t count = kiln_failed() ? 0 : support.type->count(support);
    if (count < 1 || count > MOST_SUMMED)
        kiln_fail("BetaBinomial's distribution function is a sum, so it needs a total_count that "
                  "the data fixes, below %d",
                  MOST_SUMMED);
    kiln_tensor each[3], hits = kiln_arange(count), last = kiln_unsqueeze(value, -1);
    for (int i = 0; i < 3; i++) each[i] = kiln_unsqueeze(kiln_wide(arguments[i]), -1);
    kiln_tensor counted =
        upper ? kiln_and(kiln_gt(hits, last), kiln_le(hits, each[2])) : kiln_le(hits, last);
    kiln_tensor terms = kiln_where(counted, log_prob(each, kiln_wide(hits)), -INFINITY);
    kiln_tensor sum = kiln_minimum(kiln_logsumexp(terms, -1), 0);
    return kiln_as_wide_as(value, kiln_where(kiln_isnan(value), NAN, sum));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return log_tail(arguments, value, false);
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return log_tail(arguments, value, true);
}

static const kiln_family family = {
    .name = "BetaBinomial",
    .arguments = {{"concentration1", KILN_RULE_POSITIVE, .self_checking = true},
                  {"concentration0", KILN_RULE_POSITIVE, .self_checking = true},
                  {"total_count", KILN_RULE_COUNT, .self_checking = false}},
    .support_of = support_of,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = kiln_searched_icdf,
};

kiln_distribution(kiln_beta_binomial)(kiln_tensor concentration1, kiln_tensor concentration0,
                                      kiln_tensor total_count) {
    return KILN_DISTRIBUTION(&family, concentration1, concentration0, total_count);
}
