/* Recognising angles, and mapping the plane onto them. */
#include "inference/model/angles.h"

#include "inference/model/latents.h"

#include <math.h>

/* The deviation of the log distance. A thinner ring needs shorter steps, and a wider one has more
 * of a funnel at its centre. */
static const double ring_width = 0.2;
static const double written_pi_error = 0.005; /* as in 3.14 */

typedef struct circle {
    double middle, turn; /* `turn` is 0 if the site is no angle */
} circle;

/* A site whose bounds are constants that lie a full turn apart, in radians or degrees. */
static circle circle_of(const kiln_site *site) {
    kiln_constraint support = site->support;
    if (kiln_constraint_event_rank(support) > 0 || site->rank >= KILN_MAX_RANK - 1 ||
        !kiln_given(support.low) || !kiln_given(support.high))
        return (circle){0};
    double low[2], high[2];
    kiln_bounds(support.low, &low[0], &low[1]);
    kiln_bounds(support.high, &high[0], &high[1]);
    double turn = high[0] - low[0];
    bool is_turn = fabs(turn / 2 - M_PI) < written_pi_error ||
                   (turn == 360 && (low[0] == 0 || low[0] == -180));
    if (low[0] != low[1] || high[0] != high[1] || !is_turn) return (circle){0};
    return (circle){low[0] + turn / 2, turn};
}

/* The origin lies on the ring, at the middle of the interval. */
static kiln_tensor across(kiln_tensor free) { return kiln_add(kiln_take(free, 0, -1), 1); }
static kiln_tensor up(kiln_tensor free) { return kiln_take(free, 1, -1); }

kiln_shape kiln_coordinates_shape(const kiln_site *site) {
    kiln_shape shape = kiln_latent_shape(site);
    if (circle_of(site).turn > 0) shape.sizes[shape.rank++] = 2;
    return shape;
}

kiln_tensor kiln_from_coordinates(const kiln_site *site, kiln_tensor free) {
    circle own = circle_of(site);
    if (own.turn == 0) return kiln_constrain(site->support, free);
    kiln_tensor angle = kiln_mul(own.turn / (2 * M_PI), kiln_atan2(up(free), across(free)));
    return kiln_clamp(kiln_add(own.middle, angle), site->support.low, site->support.high);
}

kiln_tensor kiln_to_coordinates(const kiln_site *site, kiln_tensor value) {
    circle own = circle_of(site);
    if (own.turn == 0) return kiln_unconstrain(site->support, value);
    kiln_tensor angle = kiln_mul(2 * M_PI / own.turn, kiln_sub(value, own.middle));
    const kiln_tensor sides[] = {kiln_sub(kiln_cos(angle), 1), kiln_sin(angle)};
    return kiln_stack_of(2, sides, -1);
}

kiln_tensor kiln_coordinates_log_det(const kiln_site *site, kiln_tensor free) {
    circle own = circle_of(site);
    if (own.turn == 0) return kiln_constrain_log_det(site->support, free);
    kiln_tensor log_distance =
        kiln_mul(0.5, kiln_log(kiln_add(kiln_square(across(free)), kiln_square(up(free)))));
    double variance = ring_width * ring_width;
    double log_mass = log(2 * M_PI * variance) / 2 + 2 * variance + log(2 * M_PI / own.turn);
    return kiln_sub(kiln_mul(-0.5 / variance, kiln_square(log_distance)), log_mass);
}
