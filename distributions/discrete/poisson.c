/* The Poisson distribution, by rate or by its logarithm. */
#include "distributions/common/formulas.h"

/* The textbook formula is the cheaper, so small counts keep it. */
static kiln_tensor log_mass_of_log(kiln_tensor rate, kiln_tensor log_rate, kiln_tensor count) {
    kiln_tensor term = kiln_sub(kiln_weighted_log(count, log_rate), rate);
    kiln_tensor large = kiln_ge(count, KILN_LARGE_COUNT);
    term = kiln_detach(kiln_where(large, kiln_neg(kiln_poisson_deviance(count, log_rate)), term));
    return kiln_sub(kiln_with_slope(term, log_rate, kiln_sub(count, rate)),
                    kiln_factorial_by_size(count));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor rate = arguments[0];
    if (kiln_is_exp(rate)) return log_mass_of_log(rate, kiln_log(rate), value);
    kiln_tensor count = kiln_kept_within(value, 0, INFINITY), excess = kiln_sub(rate, count);
    kiln_tensor term =
        kiln_detach(kiln_neg(kiln_deviance(count, excess, kiln_log(kiln_div(rate, count)))));
    return kiln_sub(kiln_with_mean_slope(term, rate, count, excess, kiln_scalar(1)),
                    kiln_factorial_term(count));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_poisson_noise(at, 0, arguments[0]);
}

static kiln_tensor mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor cdf_logit(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor rate = arguments[0];
    return kiln_neg(kiln_gamma_logit(kiln_add(kiln_wide(value), 1), kiln_wide_log(rate)));
}

KILN_TAILS(cdf_logit, log_cdf, log_survival)

static kiln_tensor log_prob_of_log(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor log_rate = arguments[0];
    return log_mass_of_log(kiln_exp(log_rate), log_rate, value);
}

static kiln_tensor draw_of_log(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_poisson_noise(at, 0, kiln_exp(arguments[0]));
}

static kiln_tensor mean_of_log(const kiln_tensor *arguments) { return kiln_exp(arguments[0]); }

static kiln_tensor cdf_logit_of_log(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor log_rate = arguments[0];
    return kiln_neg(kiln_gamma_logit(kiln_add(kiln_wide(value), 1), log_rate));
}

KILN_TAILS(cdf_logit_of_log, log_cdf_of_log, log_survival_of_log)

static const kiln_family by_rate = {
    .name = "Poisson",
    .arguments = {{"rate", KILN_RULE_NONNEGATIVE, .self_checking = false}},
    .support = kiln_counts,
    .log_prob = log_prob,
    .draw = draw,
    .mean = mean,
    .variance = mean,
    .log_cdf = log_cdf,
    .log_survival = log_survival,
    .icdf = kiln_searched_icdf,
};

kiln_distribution(kiln_poisson)(kiln_tensor rate) { return KILN_DISTRIBUTION(&by_rate, rate); }

static const kiln_family by_log_rate = {
    .name = "Poisson",
    .arguments = {{"log_rate", KILN_RULE_LOGARITHM, .self_checking = true}},
    .support = kiln_counts,
    .log_prob = log_prob_of_log,
    .draw = draw_of_log,
    .mean = mean_of_log,
    .variance = mean_of_log,
    .log_cdf = log_cdf_of_log,
    .log_survival = log_survival_of_log,
    .icdf = kiln_searched_icdf,
};

kiln_distribution(kiln_poisson_log)(kiln_tensor log_rate) {
    return KILN_DISTRIBUTION(&by_log_rate, log_rate);
}
