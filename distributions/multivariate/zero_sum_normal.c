/* Independent normals less their mean: a normal of one dimension fewer, on the zero-sum plane. */
#include "distributions/common/vectors.h"

static double size_of(const kiln_tensor *arguments) {
    return (double)kiln_dist_holding(arguments)->support.size;
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[0], z = kiln_div(value, kiln_unsqueeze(scale, -1));
    return kiln_add(kiln_mul(-0.5, kiln_sum(kiln_square(z), -1)),
                    kiln_mul(1 - size_of(arguments), kiln_add(kiln_log(scale), KILN_LOG_SQRT_2PI)));
}

/* Centring K draws would leave a sum that is not small beside them when they are nearly equal. */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_constraint plane = kiln_dist_holding(arguments)->support;
    kiln_noise_address free = *at;
    free.shape = kiln_unconstrained_shape(plane, at->shape);
    return kiln_mul(kiln_unsqueeze(arguments[0], -1),
                    kiln_constrain(plane, kiln_normal_noise(&free, 0)));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_unsqueeze(kiln_poison(kiln_detach(arguments[0])), -1);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    return kiln_mul(kiln_unsqueeze(kiln_square(arguments[0]), -1), 1 - 1 / size_of(arguments));
}

static const kiln_family family = {
    .name = "ZeroSumNormal",
    .arguments = {{"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .location_scale = true,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
};

kiln_distribution(kiln_zero_sum_normal)(kiln_tensor scale, int64_t size) {
    return kiln_distribution_make(&family, &scale, kiln_zero_sum(size));
}
