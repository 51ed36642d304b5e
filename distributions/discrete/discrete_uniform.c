/* The uniform distribution on the whole numbers from low to high, both included. */
#include "distributions/common/formulas.h"

static kiln_constraint support_of(const kiln_tensor *arguments) {
    return kiln_integer_interval(arguments[0], arguments[1]);
}

static kiln_tensor is_ordered(const kiln_tensor *arguments) {
    return kiln_le(arguments[0], arguments[1]);
}

static kiln_tensor choices(const kiln_tensor *arguments) {
    kiln_tensor low = arguments[0], high = arguments[1];
    return kiln_add(kiln_sub(high, low), 1);
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    (void)value;
    return kiln_neg(kiln_log(choices(arguments)));
}

/* One float32 uniform has too few digits to reach every one of millions of values evenly. */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor low = arguments[0], high = arguments[1];
    kiln_tensor coarse = kiln_floor(kiln_mul(kiln_uniform_noise(at, 0), 0x1p12));
    kiln_tensor u = kiln_mul(kiln_add(kiln_wide(coarse), kiln_uniform_noise(at, 1)), 0x1p-12);
    return kiln_detach(kiln_minimum(
        kiln_cast(kiln_add(low, kiln_floor(kiln_mul(u, choices(arguments)))), KILN_REAL), high));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    kiln_tensor low = arguments[0], high = arguments[1];
    return kiln_mul(0.5, kiln_add(low, high));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    return kiln_div(kiln_sub(kiln_square(choices(arguments)), 1), 12);
}

static kiln_tensor cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor low = arguments[0];
    return kiln_div(kiln_add(kiln_sub(value, low), 1), choices(arguments));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor high = arguments[1];
    return kiln_log_smaller(kiln_div(kiln_sub(high, value), choices(arguments)),
                            cdf(arguments, value));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor low = arguments[0];
    return kiln_maximum(
        kiln_add(low, kiln_sub(kiln_ceil(kiln_mul(probability, choices(arguments))), 1)), low);
}

static const kiln_family family = {
    .name = "DiscreteUniform",
    .arguments = {{"low", KILN_RULE_INTEGER, .self_checking = false},
                  {"high", KILN_RULE_INTEGER, .self_checking = false, .test = is_ordered,
                   .must_be = "at least low"}},
    .support_of = support_of,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    .cdf = cdf,
    .log_survival = log_survival,
    .icdf = icdf,
};

kiln_distribution(kiln_discrete_uniform)(kiln_tensor low, kiln_tensor high) {
    return KILN_DISTRIBUTION(&family, low, high);
}
