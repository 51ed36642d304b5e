/* The Laplace, or double exponential, distribution. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[1];
    return kiln_add(kiln_neg(kiln_abs(kiln_z_score(arguments, value))), kiln_neg(kiln_log(scale)),
                    -M_LN2);
}

static kiln_tensor mean(const kiln_tensor *arguments) { return arguments[0]; }

static kiln_tensor variance(const kiln_tensor *arguments) {
    return kiln_mul(2, kiln_square(arguments[1]));
}

static kiln_tensor log_below(kiln_tensor z) {
    return kiln_where(kiln_lt(z, 0), kiln_sub(z, M_LN2),
                      kiln_log1p(kiln_mul(-0.5, kiln_exp(kiln_neg(z)))));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return log_below(kiln_z_score(arguments, value));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return log_below(kiln_neg(kiln_z_score(arguments, value)));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor lower = kiln_lt(probability, 0.5);
    kiln_tensor log_tails =
        kiln_log(kiln_mul(2, kiln_where(lower, probability, kiln_sub(1, probability))));
    return kiln_from_z_score(arguments, kiln_where(lower, log_tails, kiln_neg(log_tails)));
}

static const kiln_family family = {
    .name = "Laplace",
    KILN_LOCATION_SCALE,
    KILN_DENSITY_AND_MOMENTS,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_laplace)(kiln_tensor loc, kiln_tensor scale) {
    return KILN_DISTRIBUTION(&family, loc, scale);
}
