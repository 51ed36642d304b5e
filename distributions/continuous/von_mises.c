/* The von Mises distribution of angles, between -pi and pi. Its moments are the circular ones. */
#include "distributions/common/formulas.h"

#include <gsl/gsl_integration.h>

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

/* ---- The distribution function, from -pi, by Gauss-Legendre quadrature ---- */

/* An arc is integrated until the density has fallen by the factor exp(-DEPTH). */
enum { NODES = 32, DEPTH = 40 };

/* The log mass between two distances from the mode, where 0 <= near <= far <= pi. */
static kiln_tensor log_arc(kiln_tensor concentration, kiln_tensor near, kiln_tensor far) {
    double places[NODES], weights[NODES];
    gsl_integration_glfixed_table *rule = gsl_integration_glfixed_table_alloc(NODES);
    if (!rule) return kiln_fail_memory(), (kiln_tensor){0};
    for (int i = 0; i < NODES; i++)
        gsl_integration_glfixed_point(0, 1, i, &places[i], &weights[i], rule);
    gsl_integration_glfixed_table_free(rule);

    kiln_tensor level = kiln_add(kiln_square(kiln_sin(kiln_mul(0.5, near))),
                                 kiln_div(DEPTH / 2, kiln_detach(concentration)));
    kiln_tensor end = kiln_mul(2, kiln_asin(kiln_sqrt(kiln_minimum(level, 1))));
    kiln_tensor width = kiln_maximum(kiln_sub(kiln_minimum(far, end), near), 0);
    kiln_tensor at = kiln_add(kiln_unsqueeze(near, -1),
                              kiln_mul(kiln_unsqueeze(width, -1), kiln_vector_of(NODES, places)));
    const kiln_tensor centred[] = {kiln_scalar(0), kiln_unsqueeze(concentration, -1)};
    kiln_tensor log_weights = kiln_log(kiln_wide(kiln_vector_of(NODES, weights)));
    return kiln_add(kiln_log(width),
                    kiln_logsumexp(kiln_add(log_weights, log_prob(centred, at)), -1));
}

/* Measured from the mode, the angles span at most four half turns, in each of which the density
 * only rises or only falls. */
static kiln_tensor log_mass(const kiln_tensor *arguments, kiln_tensor from, kiln_tensor to) {
    const kiln_tensor wide[] = {kiln_wide(arguments[0]), kiln_wide(arguments[1])};
    kiln_tensor mode = wrapped(kiln_detach(wide[0]));
    kiln_tensor peaks = kiln_mul(2 * M_PI, kiln_wide(kiln_vector(-1, 0, 0, 1))), ends[2];
    kiln_tensor sides = kiln_vector(1, -1, 1, -1);
    for (int i = 0; i < 2; i++) {
        kiln_tensor offset = kiln_unsqueeze(kiln_sub(kiln_detach(i ? to : from), mode), -1);
        ends[i] = kiln_clamp(kiln_mul(sides, kiln_sub(offset, peaks)), 0, M_PI);
    }
    kiln_tensor arcs = log_arc(kiln_unsqueeze(wide[1], -1), kiln_minimum(ends[0], ends[1]),
                               kiln_maximum(ends[0], ends[1]));
    kiln_tensor sum = kiln_logsumexp(arcs, -1);
    kiln_tensor first = kiln_detach(kiln_exp(kiln_sub(log_prob(wide, from), sum))),
                last = kiln_detach(kiln_exp(kiln_sub(log_prob(wide, to), sum)));
    sum = kiln_with_slope(kiln_with_slope(sum, from, kiln_neg(first)), to, last);
    return kiln_minimum(kiln_with_slope(sum, wide[0], kiln_sub(first, last)), 0);
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor start = kiln_wide(kiln_scalar(-M_PI));
    return kiln_as_wide_as(value, log_mass(arguments, start, kiln_wide(value)));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor end = kiln_wide(kiln_scalar(M_PI));
    return kiln_as_wide_as(value, log_mass(arguments, kiln_wide(value), end));
}

static const kiln_family family = {
    .name = "VonMises",
    .arguments = {{"loc", KILN_RULE_FINITE, .self_checking = true},
                  {"concentration", KILN_RULE_NONNEGATIVE, .self_checking = false}},
    .support_of = support_of,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
    KILN_LOG_TAILS,
    .icdf = kiln_searched_icdf,
};

kiln_distribution(kiln_von_mises)(kiln_tensor loc, kiln_tensor concentration) {
    return KILN_DISTRIBUTION(&family, loc, concentration);
}
