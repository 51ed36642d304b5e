/* The Kumaraswamy distribution: P(X > x) = (1 - x^a)^b, for the two concentrations a and b. */
#include "distributions/common/formulas.h"

/* log(1 - x^a) */
static kiln_tensor log_rest(kiln_tensor a, kiln_tensor value) {
    return kiln_log1mexp(kiln_mul(a, kiln_log(value)));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor a = arguments[0], b = arguments[1];
    value = kiln_kept_within(value, 0, 1);
    kiln_tensor log_p = kiln_log(value), log_q = kiln_log1p(kiln_neg(value));
    kiln_tensor rise = kiln_add(kiln_log(a), kiln_mul(kiln_sub(a, 1), log_p));
    kiln_tensor inside = kiln_add(rise, kiln_mul(kiln_sub(b, 1), log_rest(a, value)), kiln_log(b));
    inside =
        kiln_with_edge(inside, log_p, a, kiln_add(kiln_log(b), kiln_mul(kiln_sub(b, 1), log_q)));
    return kiln_with_edge(inside, log_q, b, rise);
}

static kiln_tensor log_moment(const kiln_tensor *arguments, int order) {
    kiln_tensor a = kiln_wide(arguments[0]), b = kiln_wide(arguments[1]);
    return kiln_add(kiln_log(b), kiln_lbeta(kiln_add(1, kiln_div(order, a)), b));
}

static kiln_tensor mean(const kiln_tensor *arguments) { return kiln_exp(log_moment(arguments, 1)); }

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor gap = kiln_sub(log_moment(arguments, 2), kiln_mul(2, log_moment(arguments, 1)));
    return kiln_mul(kiln_square(mean(arguments)), kiln_expm1(gap));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_mul(arguments[1], log_rest(arguments[0], value));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor a = arguments[0], b = arguments[1];
    kiln_tensor power = kiln_mul(a, kiln_log(value));
    kiln_tensor log_fall =
        kiln_where(kiln_lt(power, -40), power, kiln_log(kiln_neg(log_rest(a, value))));
    return kiln_log_cdf_of_hazard(kiln_add(kiln_log(b), log_fall));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor a = arguments[0], b = arguments[1];
    return kiln_exp(kiln_div(kiln_log1mexp(kiln_div(kiln_log1p(kiln_neg(probability)), b)), a));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_keep_below_one(kiln_keep_positive(icdf(arguments, kiln_uniform_noise(at, 0))));
}

static const kiln_family family = {
    .name = "Kumaraswamy",
    .arguments = {{"concentration1", KILN_RULE_POSITIVE, .self_checking = true},
                  {"concentration0", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_unit_interval,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_kumaraswamy)(kiln_tensor concentration1, kiln_tensor concentration0) {
    return KILN_DISTRIBUTION(&family, concentration1, concentration0);
}
