/* The Cauchy distribution, which has no mean. */
#include "distributions/common/formulas.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor scale = arguments[1];
    return kiln_add(kiln_neg(kiln_log1p_square(kiln_z_score(arguments, value), kiln_scalar(1))),
                    kiln_neg(kiln_log(scale)), -KILN_LOG_PI);
}

static kiln_tensor below(kiln_tensor z) { return kiln_mul(kiln_atan2(1, kiln_neg(z)), M_1_PI); }

static kiln_tensor cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return below(kiln_z_score(arguments, value));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor z = kiln_z_score(arguments, value);
    return kiln_log_smaller(below(z), below(kiln_neg(z)));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor z = kiln_z_score(arguments, value);
    return kiln_log_smaller(below(kiln_neg(z)), below(z));
}

/* tan(pi (p - 1/2)) as a ratio of sines, which stays accurate in both tails. */
static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor tail = kiln_minimum(probability, kiln_sub(1, probability));
    return kiln_from_z_score(arguments,
                             kiln_div(kiln_sin(kiln_mul(M_PI, kiln_sub(probability, 0.5))),
                                      kiln_sin(kiln_mul(M_PI, tail))));
}

static const kiln_family family = {
    .name = "Cauchy",
    KILN_LOCATION_SCALE,
    .log_prob = log_prob,
    .cdf = cdf,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_cauchy)(kiln_tensor loc, kiln_tensor scale) {
    return KILN_DISTRIBUTION(&family, loc, scale);
}
