/* The uniform distribution on an interval. */
#include "distributions/common/formulas.h"

static kiln_constraint support_of(const kiln_tensor *arguments) {
    return kiln_between(arguments[0], arguments[1]);
}

/* Which cannot overflow, as the whole may. */
static kiln_tensor half_gap(kiln_tensor from, kiln_tensor to) {
    return kiln_sub(kiln_mul(0.5, to), kiln_mul(0.5, from));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor low = arguments[0], high = arguments[1];
    (void)value;
    return kiln_sub(-M_LN2, kiln_log(half_gap(low, high)));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor low = arguments[0], high = arguments[1];
    return kiln_add(low, half_gap(low, high));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor low = arguments[0], high = arguments[1];
    return kiln_div(kiln_square(half_gap(low, high)), 3);
}

static kiln_tensor cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor low = arguments[0], high = arguments[1];
    return kiln_div(half_gap(low, value), half_gap(low, high));
}

static kiln_tensor survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor low = arguments[0], high = arguments[1];
    return kiln_div(half_gap(value, high), half_gap(low, high));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_smaller(cdf(arguments, value), survival(arguments, value));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_smaller(survival(arguments, value), cdf(arguments, value));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor low = arguments[0], high = arguments[1];
    kiln_tensor half = kiln_mul(half_gap(low, high), probability);
    return kiln_minimum(kiln_add(low, half, half), high); /* which rounding may pass */
}

static const kiln_family family = {
    .name = "Uniform",
    .arguments = {{"low", KILN_RULE_FINITE, .self_checking = true},
                  {"high", KILN_RULE_ABOVE_PREVIOUS, .self_checking = true}},
    .reparameterized = true,
    .support_of = support_of,
    KILN_DENSITY_AND_MOMENTS,
    .cdf = cdf,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_uniform)(kiln_tensor low, kiln_tensor high) {
    return KILN_DISTRIBUTION(&family, low, high);
}
