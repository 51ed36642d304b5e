/* Student's t distribution. */
#include "distributions/common.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor df = arguments[0], loc = arguments[1], scale = arguments[2];
    kiln_tensor z = kiln_div(kiln_sub(value, loc), scale);
    kiln_tensor half = kiln_mul(0.5, df), power = kiln_add(half, 0.5);
    kiln_tensor normaliser = kiln_add(kiln_sub(kiln_lgamma(power), kiln_lgamma(half)),
                                      kiln_mul(-0.5, kiln_log(df)), -0.5 * KILN_LOG_PI);
    return kiln_add(kiln_neg(kiln_mul(power, kiln_log1p(kiln_div(kiln_square(z), df)))),
                    kiln_neg(kiln_log(scale)), normaliser);
}

/* A normal whose precision is Gamma(df/2, df/2). */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor df = arguments[0], loc = arguments[1], scale = arguments[2];
    kiln_tensor half = kiln_mul(0.5, df);
    kiln_tensor log_variance = kiln_sub(kiln_log(half), kiln_log_gamma_noise(at, 1, half));
    kiln_tensor standard =
        kiln_mul(kiln_normal_noise(at, 0), kiln_exp(kiln_mul(0.5, log_variance)));
    return kiln_add(loc, kiln_mul(scale, standard));
}

static const kiln_family family = {
    .name = "StudentT",
    .arguments = {{"df", KILN_RULE_POSITIVE, .self_checking = true},
                  {"loc", KILN_RULE_FINITE, .self_checking = true},
                  {"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .support = kiln_real,
    .log_prob = log_prob,
    .draw = draw,
};

kiln_distribution(kiln_student_t)(kiln_tensor df, kiln_tensor loc, kiln_tensor scale) {
    return KILN_DISTRIBUTION(&family, df, loc, scale);
}
