/* The von Mises distribution of angles, between -pi and pi. Its moments are the circular ones. */
#include "distributions/formulas.h"

static kiln_constraint support_of(const kiln_tensor *arguments) {
    (void)arguments;
    return kiln_interval(-M_PI, M_PI);
}

/* 1 - cos(d) is 2 sin(d / 2)^2, and the Bessel function is scaled to match. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor loc = arguments[0], concentration = arguments[1];
    kiln_tensor sine = kiln_sin(kiln_mul(0.5, kiln_sub(value, loc)));
    kiln_tensor log_mass =
        kiln_as_wide_as(concentration, kiln_log(kiln_scaled_bessel(0, concentration)));
    return kiln_add(kiln_mul(kiln_mul(-2, concentration), kiln_square(sine)), kiln_neg(log_mass),
                    -2 * KILN_LOG_SQRT_2PI);
}

static kiln_tensor wrapped(kiln_tensor angle) {
    kiln_tensor turns = kiln_round(kiln_div(angle, 2 * M_PI));
    return kiln_clamp(kiln_sub(angle, kiln_mul(turns, 2 * M_PI)), -M_PI, M_PI);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor loc = arguments[0], concentration = arguments[1];
    return kiln_detach(
        wrapped(kiln_add(wrapped(loc), kiln_noise(KILN_NOISE_VON_MISES, at, concentration))));
}

static kiln_tensor mean(const kiln_tensor *arguments) { return wrapped(arguments[0]); }

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor concentration = arguments[1];
    return kiln_sub(
        1, kiln_div(kiln_scaled_bessel(1, concentration), kiln_scaled_bessel(0, concentration)));
}

static const kiln_family family = {
    .name = "VonMises",
    .arguments = {{"loc", KILN_RULE_FINITE, .self_checking = true},
                  {"concentration", KILN_RULE_NONNEGATIVE, .self_checking = false}},
    .support_of = support_of,
    .log_prob = log_prob,
    .draw = draw,
    .mean = mean,
    .variance = variance,
};

kiln_distribution(kiln_von_mises)(kiln_tensor loc, kiln_tensor concentration) {
    return KILN_DISTRIBUTION(&family, loc, concentration);
}
