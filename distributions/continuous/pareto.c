/* The Pareto distribution, on the numbers from its scale up. */
#include "distributions/common/formulas.h"

static kiln_constraint support_of(const kiln_tensor *arguments) {
    return kiln_greater_than(arguments[0]);
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0], alpha = arguments[1];
    return kiln_neg(kiln_mul(alpha, kiln_log_quotient(value, scale)));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0], alpha = arguments[1];
    value = kiln_where(kiln_lt(value, scale), scale, value);
    return kiln_add(log_survival(arguments, value), kiln_neg(kiln_log(value)), kiln_log(alpha));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor scale = arguments[0], alpha = arguments[1];
    return kiln_where(kiln_gt(alpha, 1), kiln_div(kiln_mul(alpha, scale), kiln_sub(alpha, 1)),
                      INFINITY);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor alpha = arguments[1];
    kiln_tensor finite =
        kiln_div(kiln_square(mean(arguments)), kiln_mul(alpha, kiln_sub(alpha, 2)));
    return kiln_where(kiln_gt(alpha, 2), finite, INFINITY);
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor scale = arguments[0], alpha = arguments[1];
    return kiln_mul(scale, kiln_exp(kiln_neg(kiln_div(kiln_log1p(kiln_neg(probability)), alpha))));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_keep_positive(icdf(arguments, kiln_uniform_noise(at, 0)));
}

static const kiln_family family = {
    .name = "Pareto",
    .arguments = {{"scale", KILN_RULE_POSITIVE, .self_checking = true},
                  {"alpha", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support_of = support_of,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    .log_survival = log_survival,
    .icdf = icdf,
};

kiln_distribution(kiln_pareto)(kiln_tensor scale, kiln_tensor alpha) {
    return KILN_DISTRIBUTION(&family, scale, alpha);
}
