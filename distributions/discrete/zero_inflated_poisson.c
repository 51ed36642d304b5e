/* A count that is 0 with probability `gate`, and otherwise Poisson. */
#include "distributions/common/formulas.h"

/* The slopes are stated, since by way of the logarithms they are 0 / 0 at a gate of 0 or 1. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor gate = arguments[0], rate = arguments[1];
    kiln_tensor log_open = kiln_log1p(kiln_neg(gate)), by_chance = kiln_sub(log_open, rate);
    kiln_tensor exact = kiln_logaddexp(kiln_log(gate), by_chance);
    kiln_tensor zero =
        kiln_with_slope(kiln_detach(exact), rate, kiln_neg(kiln_exp(kiln_sub(by_chance, exact))));
    zero = kiln_with_slope(
        zero, gate, kiln_neg(kiln_mul(kiln_expm1(kiln_neg(rate)), kiln_exp(kiln_neg(exact)))));
    zero = kiln_add(zero, kiln_poison(kiln_detach(rate)));
    return kiln_where(kiln_eq(value, 0), zero,
                      kiln_add(log_open, kiln_log_prob(kiln_poisson(rate), value)));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor gate = arguments[0], rate = arguments[1];
    return kiln_mul(kiln_ge(kiln_uniform_noise(at, 1), gate), kiln_poisson_noise(at, 0, rate));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor gate = arguments[0], rate = arguments[1];
    return kiln_mul(kiln_sub(1, gate), rate);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor gate = arguments[0], rate = arguments[1];
    return kiln_mul(mean(arguments), kiln_add(1, kiln_mul(gate, rate)));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor gate = arguments[0], rate = arguments[1];
    kiln_tensor rest =
        kiln_add(kiln_log1p(kiln_neg(gate)), kiln_log_cdf(kiln_poisson(rate), value));
    kiln_tensor above =
        kiln_mul(kiln_sub(1, gate), kiln_exp(kiln_log_survival(kiln_poisson(rate), value)));
    return kiln_where(kiln_lt(above, 0.5), kiln_log1p(kiln_neg(above)),
                      kiln_logaddexp(kiln_log(gate), rest));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor gate = arguments[0], rate = arguments[1];
    return kiln_add(kiln_log1p(kiln_neg(gate)), kiln_log_survival(kiln_poisson(rate), value));
}

static const kiln_family family = {
    .name = "ZeroInflatedPoisson",
    .arguments = {{"gate", KILN_RULE_PROBABILITY, .self_checking = false},
                  {"rate", KILN_RULE_NONNEGATIVE, .self_checking = false}},
    .support = kiln_counts,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = kiln_searched_icdf,
};

kiln_distribution(kiln_zero_inflated_poisson)(kiln_tensor gate, kiln_tensor rate) {
    return KILN_DISTRIBUTION(&family, gate, rate);
}
