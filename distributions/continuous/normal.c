/* The normal distribution. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[1];
    return kiln_add(kiln_mul(-0.5, kiln_square(kiln_z_score(arguments, value))),
                    kiln_neg(kiln_log(scale)), -KILN_LOG_SQRT_2PI);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_from_z_score(arguments, kiln_normal_noise(at, 0));
}

static kiln_tensor mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor variance(const kiln_tensor *arguments) { return kiln_square(arguments[1]); }

static kiln_tensor cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_normal_cdf(kiln_z_score(arguments, value));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_normal_log_cdf(kiln_z_score(arguments, value));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_normal_log_cdf(kiln_neg(kiln_z_score(arguments, value)));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    return kiln_from_z_score(arguments, kiln_normal_icdf(probability));
}

static const kiln_family family = {
    .name = "Normal",
    KILN_LOCATION_SCALE,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    .cdf = cdf,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_normal)(kiln_tensor loc, kiln_tensor scale) {
    return KILN_DISTRIBUTION(&family, loc, scale);
}
