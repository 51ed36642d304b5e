/* The logistic distribution. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[1];
    kiln_tensor fall = kiln_neg(kiln_folded(kiln_z_score(arguments, value)));
    return kiln_add(fall, kiln_mul(-2, kiln_softplus(fall)), kiln_neg(kiln_log(scale)));
}

static kiln_tensor mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor scale = arguments[1];
    return kiln_mul(kiln_square(scale), M_PI * M_PI / 3);
}

static kiln_tensor cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_sigmoid(kiln_z_score(arguments, value));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_sigmoid(kiln_z_score(arguments, value));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_log_sigmoid(kiln_neg(kiln_z_score(arguments, value)));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    return kiln_from_z_score(arguments, kiln_logit(probability));
}

static const kiln_family family = {
    .name = "Logistic",
    KILN_LOCATION_SCALE,
    KILN_DENSITY_AND_MOMENTS,
    .cdf = cdf,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_logistic)(kiln_tensor loc, kiln_tensor scale) {
    return KILN_DISTRIBUTION(&family, loc, scale);
}
