/* The negative binomial distribution, by mean m and concentration c: its variance is m + m^2/c. */
#include "distributions/common.h"

/* In logits, log(m/c), so that a mean given as an exp is never formed. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor mean = arguments[0], concentration = arguments[1];
    value = kiln_kept_within(value, 0, INFINITY);
    kiln_tensor logits = kiln_sub(kiln_log(mean), kiln_log(concentration));
    kiln_tensor total = kiln_add(concentration, value);
    return kiln_add(kiln_weighted_log(value, logits),
                    kiln_neg(kiln_mul(total, kiln_softplus(logits))), kiln_lgamma(total),
                    kiln_neg(kiln_lgamma(concentration)),
                    kiln_neg(kiln_lgamma(kiln_add(value, 1))));
}

/* A Poisson whose rate is Gamma(c, c/m). */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor mean = arguments[0], concentration = arguments[1];
    kiln_tensor log_gamma = kiln_log_gamma_noise(at, 1, concentration);
    kiln_tensor rate = kiln_mul(mean, kiln_exp(kiln_sub(log_gamma, kiln_log(concentration))));
    return kiln_poisson_noise(at, 0, rate);
}

static const kiln_family family = {
    .name = "NegativeBinomial2",
    .arguments = {{"mean", KILN_RULE_NONNEGATIVE, .self_checking = true},
                  {"concentration", KILN_RULE_POSITIVE, .self_checking = true}},
    .support = kiln_counts,
    .log_prob = log_prob,
    .draw = draw,
};

kiln_distribution(kiln_negative_binomial2)(kiln_tensor mean, kiln_tensor concentration) {
    return KILN_DISTRIBUTION(&family, mean, concentration);
}
