/* The Gaussian random walk, which starts from 0. */
#include "distributions/vectors.h"

#include <inttypes.h>

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_distribution step = kiln_normal(0, kiln_unsqueeze(arguments[0], -1));
    return kiln_sum(kiln_log_prob(step, kiln_sub(value, kiln_shifted(value))), -1);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_mul(kiln_unsqueeze(arguments[0], -1), kiln_cumsum(kiln_normal_noise(at, 0), -1));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_unsqueeze(kiln_poison(kiln_detach(arguments[0])), -1);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_shape shape = kiln_density_holding(arguments)->shape;
    kiln_tensor steps = kiln_add(kiln_arange(shape.sizes[shape.rank - 1]), 1);
    return kiln_mul(kiln_unsqueeze(kiln_square(arguments[0]), -1), steps);
}

static const kiln_family family = {
    .name = "GaussianRandomWalk",
    .arguments = {{"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .location_scale = true,
    .support = kiln_real,
    .log_prob = log_prob,
    .draw = draw,
    .mean = mean,
    .variance = variance,
};

kiln_distribution(kiln_gaussian_random_walk)(kiln_tensor scale, int64_t steps) {
    if (steps < 1) kiln_fail("GaussianRandomWalk needs at least 1 step, not %" PRId64, steps);
    return kiln_distribution_build(
        (kiln_density_spec){.family = &family, .arguments = &scale, .core = {1, {steps}}});
}
