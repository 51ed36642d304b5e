/* Recognising angles, and mapping the plane or the line onto them. */
#include "inference/model/angles.h"

#include "inference/model/latents.h"

#include <math.h>
#include <string.h>

/* The standard deviation of the log distance. A thinner ring needs shorter steps, and a wider one
 * has more of a funnel at its centre. */
static const double ring_width = 0.2;
static const double written_pi_error = 0.005; /* as in 3.14 */

typedef struct circle {
    double middle, turn; /* `turn` is 0 if the site is no angle */
} circle;

/* A support whose bounds are constants that lie a full turn apart, in radians or degrees. */
static circle circle_between(kiln_constraint support) {
    if (kiln_constraint_event_rank(support) > 0 || !kiln_given(support.low) ||
        !kiln_given(support.high))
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

static circle circle_of(const kiln_site *site) {
    return site->rank < KILN_MAX_RANK - 1 ? circle_between(site->support) : (circle){0};
}

static kiln_tensor from_radians(kiln_constraint support, kiln_tensor radians) {
    circle own = circle_between(support);
    return kiln_clamp(kiln_add(own.middle, kiln_mul(own.turn / (2 * M_PI), radians)), support.low,
                      support.high);
}

static kiln_tensor to_radians(kiln_constraint support, kiln_tensor value) {
    circle own = circle_between(support);
    return kiln_mul(2 * M_PI / own.turn, kiln_sub(value, own.middle));
}

/* ---- The plane ---- */

/* The origin lies on the ring, at the middle of the interval. */
static kiln_tensor across(kiln_tensor free) { return kiln_add(kiln_take(free, 0, -1), 1); }
static kiln_tensor up(kiln_tensor free) { return kiln_take(free, 1, -1); }

kiln_shape kiln_coordinates_shape(const kiln_site *site) {
    kiln_shape shape = kiln_latent_shape(site);
    if (circle_of(site).turn > 0) shape.sizes[shape.rank++] = 2;
    return shape;
}

kiln_tensor kiln_from_coordinates(const kiln_site *site, kiln_tensor free) {
    if (circle_of(site).turn == 0) return kiln_constrain(site->support, free);
    return from_radians(site->support, kiln_atan2(up(free), across(free)));
}

kiln_tensor kiln_to_coordinates(const kiln_site *site, kiln_tensor value) {
    if (circle_of(site).turn == 0) return kiln_unconstrain(site->support, value);
    kiln_tensor angle = to_radians(site->support, value);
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

/* ---- The wrapped line ---- */

static kiln_tensor wrap(kiln_constraint self, kiln_tensor raw) {
    kiln_tensor turns = kiln_round(kiln_div(raw, 2 * M_PI));
    return from_radians(self, kiln_sub(raw, kiln_mul(2 * M_PI, turns)));
}

/* The share is a difference of sigmoids, which sums to 1 over numbers that are whole turns apart.
 * Its edges are as soft as the shares of a normal that is nearly uniform once it is wrapped. */
static kiln_tensor log_share(kiln_constraint self, kiln_tensor raw) {
    const double edge = 0.5;
    double constant = log(circle_between(self).turn / (2 * M_PI)) + log1p(-exp(-2 * M_PI / edge));
    return kiln_sub(constant, kiln_add(kiln_softplus(kiln_div(kiln_sub(raw, M_PI), edge)),
                                       kiln_softplus(kiln_div(kiln_sub(-M_PI, raw), edge))));
}

static const kiln_constraint_type wrapped = {
    .contains = kiln_within_bounds, .forward = wrap, .inverse = to_radians, .log_det = log_share};

bool kiln_constraint_wraps(kiln_constraint constraint) { return constraint.type == &wrapped; }

static bool is_surveyed(const kiln_site *site) {
    return kiln_site_is_latent(site) && kiln_given(site->init);
}

/* With the angle's elements at those free numbers in turn, and the other latents off their origin,
 * where one such as an amplitude would hide the angle. */
static double log_density_at(const kiln_trace *survey, const kiln_site *angle, double even,
                             double odd) {
    kiln_tensor *from = kiln_graph_alloc(2 * (size_t)survey->count * sizeof *from);
    if (!from) return NAN;
    kiln_tensor *to = from + survey->count;
    int count = 0;
    for (int i = 0; i < survey->count; i++) {
        const kiln_site *site = survey->sites[i];
        if (!is_surveyed(site)) continue;
        kiln_shape shape = kiln_latent_shape(site);
        kiln_tensor is_odd = kiln_mod(kiln_arange(kiln_shape_count(shape)), kiln_integer(2));
        is_odd = kiln_reshape_of(is_odd, shape.rank, shape.sizes);
        from[count] = kiln_surveyed_variable(site);
        to[count++] = site == angle ? kiln_where(is_odd, odd, even)
                                    : kiln_add(site->init, kiln_where(is_odd, 0.11, 0.17));
    }
    return kiln_item(kiln_rewrite(kiln_trace_log_joint(survey), count, from, to));
}

/* A gradient cannot see a jump, so a length or a date that happens to span 360 is not wrapped. */
static bool ends_meet(const kiln_trace *survey, const kiln_site *angle) {
    const double far = 40, rounding = 1e-10; /* the interval's bijection is at its end by `far` */
    double turn = circle_of(angle).turn, gap = turn == 360 ? 0 : fabs(turn - 2 * M_PI);
    double low = log_density_at(survey, angle, -far, -far);
    double jump = fabs(log_density_at(survey, angle, far, far) - low) +
                  fabs(log_density_at(survey, angle, -far, far) - low);
    double change = fabs(log_density_at(survey, angle, -1, -1) - low) +
                    fabs(log_density_at(survey, angle, 0.5, 0.5) - low);
    return isfinite(change) && jump < change && jump <= rounding * fabs(low) + 4 * gap * change;
}

const kiln_constraint *kiln_wrap_angles(const kiln_trace *survey, const kiln_constraint *bounds) {
    size_t bytes = ((size_t)survey->count + 1) * sizeof *bounds;
    kiln_constraint *all = kiln_graph_alloc(bytes);
    if (all && bounds) memcpy(all, bounds, bytes);
    for (int i = 0; all && i < survey->count; i++) {
        const kiln_site *site = survey->sites[i];
        if (all[i].type || !is_surveyed(site) || !circle_of(site).turn || !ends_meet(survey, site))
            continue;
        all[i].type = &wrapped;
        bounds = all;
    }
    return bounds;
}
