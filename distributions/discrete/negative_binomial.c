/* The negative binomial distribution, by total count c and logits, or by mean m and concentration
 * c. The logits are log(m / c), and the variance is m + m^2 / c. */
#include "distributions/common/formulas.h"

/* Adds what lgamma(c + count) - lgamma(c) has beyond the saddle point, and the slope in c. */
static kiln_tensor with_shape(kiln_tensor term, kiln_tensor slope, kiln_tensor c,
                              kiln_tensor count) {
    kiln_tensor total = kiln_add(c, count), none = kiln_eq(count, 0);
    kiln_tensor rise =
        kiln_where(none, 0.0, kiln_sub(kiln_stirling_from_one(total), kiln_stirling(c)));
    kiln_tensor rate = kiln_where(
        none, 0.0, kiln_sub(kiln_stirling_slope_from_one(total), kiln_stirling_slope(c)));
    return kiln_with_slope(kiln_add(term, kiln_detach(rise)), c, kiln_add(slope, rate));
}

/* A Poisson whose rate is the odds times a Gamma(c, 1) draw. */
static kiln_tensor mixed_poisson(kiln_tensor c, kiln_tensor odds, const kiln_noise_address *at) {
    return kiln_poisson_noise(at, 0, kiln_mul(odds, kiln_exp(kiln_log_gamma_noise(at, 1, c))));
}

static kiln_tensor logit_up_to(kiln_tensor c, kiln_tensor logits, kiln_tensor value) {
    return kiln_beta_logit(c, kiln_add(kiln_wide(value), 1), kiln_neg(logits));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor logits = arguments[1];
    kiln_tensor c = arguments[0], count = kiln_kept_within(value, 0, INFINITY),
                opposite = kiln_neg(logits);
    kiln_tensor excess =
        kiln_sub(kiln_mul(c, kiln_sigmoid(logits)), kiln_mul(count, kiln_sigmoid(opposite)));
    kiln_binomial_term split = kiln_binomial_term_of(count, c, excess, kiln_log_sigmoid(logits),
                                                     kiln_log_sigmoid(opposite));
    kiln_tensor term = kiln_with_slope(split.value, opposite, excess);
    kiln_tensor zero = kiln_where(kiln_eq(c, 0), NAN, 0.0);
    return kiln_add(with_shape(term, split.slope_b, c, count), kiln_neg(kiln_factorial_term(count)),
                    zero);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor total_count = arguments[0], logits = arguments[1];
    return mixed_poisson(total_count, kiln_exp(logits), at);
}

static kiln_tensor expected(const kiln_tensor *arguments) {
    kiln_tensor total_count = arguments[0], logits = arguments[1];
    return kiln_mul(total_count, kiln_exp(logits));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor logits = arguments[1];
    return kiln_mul(expected(arguments), kiln_add(1, kiln_exp(logits)));
}

static kiln_tensor cdf_logit(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor total_count = arguments[0], logits = arguments[1];
    return logit_up_to(total_count, logits, value);
}

KILN_TAILS(cdf_logit, log_cdf, log_survival)

/* ---- By the mean ---- */

/* Past this logarithm of the mean, either way, the log mass falls in a straight line. */
static const double farthest_log_mean = 60;

/* Small counts need one logarithm, of (c + count) / (c + m), which is accurate however large c is;
 * only large ones pay for their deviance. A log link's mean is not formed where it would overflow.
 */
static kiln_tensor log_prob_of_mean(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor m = arguments[0], c = arguments[1], log_mean = kiln_log(m);
    kiln_tensor count = kiln_kept_within(value, 0, INFINITY), above = kiln_scalar(0);
    bool is_log_link = kiln_is_exp(m);
    if (is_log_link) {
        m = kiln_exp(kiln_minimum(log_mean, farthest_log_mean));
        above = kiln_maximum(kiln_sub(log_mean, farthest_log_mean), 0);
    }
    kiln_tensor total = kiln_add(c, count), inverse = kiln_div(1, kiln_add(c, m));
    kiln_tensor u = kiln_mul(kiln_sub(count, m), inverse);
    kiln_tensor log_ratio = kiln_sub(kiln_log_ratio(kiln_mul(total, inverse), u), above);
    kiln_tensor term = kiln_add(kiln_mul(total, log_ratio), kiln_weighted_log(count, log_mean));

    kiln_tensor large = kiln_ge(count, KILN_LARGE_COUNT);
    kiln_tensor below = kiln_minimum(kiln_add(log_mean, farthest_log_mean), 0);
    kiln_tensor deviance =
        kiln_dispersed_deviance(count, kiln_maximum(m, exp(-farthest_log_mean)), c);
    if (is_log_link) deviance = kiln_add(deviance, kiln_mul(c, above));
    term = kiln_detach(kiln_where(large, kiln_sub(kiln_mul(count, below), deviance), term));
    kiln_tensor of_count = kiln_add(kiln_factorial_by_size(count), kiln_where(large, 0.0, count));

    /* This is c u. As a product, the compiler would move c out of some sums and store both. */
    kiln_tensor q = kiln_mul(c, inverse), slope = kiln_sub(kiln_mul(count, q), kiln_mul(m, q));
    term = is_log_link ? kiln_with_slope(term, log_mean, slope)
                       : kiln_with_mean_slope(term, m, count, kiln_neg(slope), q);
    kiln_tensor zero = kiln_where(kiln_eq(c, 0), NAN, 0.0);
    return kiln_add(kiln_sub(with_shape(term, kiln_sub(log_ratio, u), c, count), of_count), zero);
}

static kiln_tensor draw_of_mean(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return mixed_poisson(arguments[1], kiln_div(arguments[0], arguments[1]), at);
}

static kiln_tensor expected_of_mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor variance_of_mean(const kiln_tensor *arguments) {
    return kiln_mul(arguments[0], kiln_add(1, kiln_div(arguments[0], arguments[1])));
}

static kiln_tensor cdf_logit_of_mean(const kiln_tensor *arguments, kiln_tensor value) {
    return logit_up_to(arguments[1],
                       kiln_sub(kiln_wide_log(arguments[0]), kiln_wide_log(arguments[1])), value);
}

KILN_TAILS(cdf_logit_of_mean, log_cdf_of_mean, log_survival_of_mean)

static const kiln_family by_logits = {
    .name = "NegativeBinomial",
    .arguments = {{"total_count", KILN_RULE_POSITIVE, .self_checking = false},
                  {"logits", KILN_RULE_LOGARITHM, .self_checking = true}},
    .support = kiln_counts,
    .log_prob = log_prob,
    .draw = draw,
    .mean = expected,
    .variance = variance,
    .log_cdf = log_cdf,
    .log_survival = log_survival,
    .icdf = kiln_searched_icdf,
};

kiln_distribution(kiln_negative_binomial)(kiln_tensor total_count, kiln_tensor logits) {
    return KILN_DISTRIBUTION(&by_logits, total_count, logits);
}

static const kiln_family by_mean = {
    .name = "NegativeBinomial2",
    .arguments = {{"mean", KILN_RULE_NONNEGATIVE, .self_checking = false},
                  {"concentration", KILN_RULE_POSITIVE, .self_checking = false}},
    .support = kiln_counts,
    .log_prob = log_prob_of_mean,
    .draw = draw_of_mean,
    .mean = expected_of_mean,
    .variance = variance_of_mean,
    .log_cdf = log_cdf_of_mean,
    .log_survival = log_survival_of_mean,
    .icdf = kiln_searched_icdf,
};

kiln_distribution(kiln_negative_binomial2)(kiln_tensor mean, kiln_tensor concentration) {
    return KILN_DISTRIBUTION(&by_mean, mean, concentration);
}
