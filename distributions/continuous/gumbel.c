/* The Gumbel distribution, of maxima. */
#include "distributions/common/formulas.h"

static const double euler_gamma = 0.57721566490153286061;

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[1];
    kiln_tensor fall = kiln_neg(kiln_z_score(arguments, value));
    return kiln_sub(kiln_sub(fall, kiln_exp(fall)), kiln_log(scale));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_from_z_score(arguments, kiln_scalar(euler_gamma));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor scale = arguments[1];
    return kiln_mul(kiln_square(scale), M_PI * M_PI / 6);
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_neg(kiln_exp(kiln_neg(kiln_z_score(arguments, value))));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_cdf_of_hazard(kiln_neg(kiln_z_score(arguments, value)));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    return kiln_from_z_score(arguments, kiln_neg(kiln_log(kiln_neg(kiln_log(probability)))));
}

static const kiln_family family = {
    .name = "Gumbel",
    KILN_LOCATION_SCALE,
    KILN_DENSITY_AND_MOMENTS,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_gumbel)(kiln_tensor loc, kiln_tensor scale) {
    return KILN_DISTRIBUTION(&family, loc, scale);
}
