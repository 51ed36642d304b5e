/* The distribution with all its mass at one point. */
#include "distributions/common/vectors.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor point = arguments[0];
    return kiln_add(kiln_where(kiln_eq(value, point), 0.0, -INFINITY),
                    kiln_poison(kiln_detach(point)));
}

static kiln_tensor mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor variance(const kiln_tensor *arguments) {
    return kiln_poison(kiln_detach(arguments[0]));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    (void)at;
    return arguments[0];
}

static kiln_tensor cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor point = arguments[0];
    return kiln_where(kiln_ge(value, point), 1.0, kiln_where(kiln_lt(value, point), 0.0, NAN));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    (void)probability;
    return arguments[0];
}

static const kiln_family family = {
    .name = "Delta",
    .arguments = {{"point", KILN_RULE_FINITE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_real,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    .cdf = cdf,
    .icdf = icdf,
};

kiln_distribution(kiln_delta)(kiln_tensor point) { return KILN_DISTRIBUTION(&family, point); }
