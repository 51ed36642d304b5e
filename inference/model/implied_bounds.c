/* Solving the supports of observations for the latents in them. */
#include "inference/model/implied_bounds.h"

#include "inference/results/results.h"
#include "tensor/domain.h"

#include <float.h>
#include <kiln/distributions.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A bound with less of the prior beyond it is no obstacle, and would only distort the latent. */
static const double negligible_mass = 1e-4;

enum { LOW, HIGH, SIDES };

typedef struct limits {
    double *of[SIDES]; /* each element's, or NULL for none yet */
} limits;

/* Every program of a fit must find the same bounds, whether or not it takes minibatches. */
static bool is_whole(const kiln_trace *trace, const kiln_site *site) {
    for (int i = 0; i < site->plate_count; i++) {
        const kiln_plate *plate = site->plates[i];
        if (kiln_tracer_plate(trace->tracer, plate->name)->wanted_batch < plate->size) return false;
    }
    return true;
}

static bool always_counts(const kiln_trace *trace, const kiln_site *site) {
    return site->kind == KILN_SITE_SAMPLE && site->observed && kiln_is_data(site->value) &&
           is_whole(trace, site) && kiln_constraint_event_rank(site->support) == 0 &&
           (!kiln_given(site->mask) || (kiln_is_data(site->mask) && !site->event_rank)) &&
           (!kiln_given(site->scale) || kiln_always_within(site->scale, DBL_MIN, INFINITY));
}

static bool can_narrow(const kiln_trace *trace, const kiln_site *site) {
    return kiln_site_is_latent(site) && !kiln_constraint_is_discrete(site->support) &&
           kiln_constraint_event_rank(site->support) == 0 && !kiln_given(site->mask) &&
           is_whole(trace, site);
}

static void tighten(limits *own, int64_t size, int side, int64_t element, double limit) {
    if (!own->of[side]) {
        own->of[side] = kiln_graph_alloc((size_t)size * sizeof(double));
        if (!own->of[side]) return;
        for (int64_t i = 0; i < size; i++) own->of[side][i] = side == LOW ? -INFINITY : INFINITY;
    }
    double *known = own->of[side] + element;
    *known = side == LOW ? fmax(*known, limit) : fmin(*known, limit);
}

/* Each element of `room`, which must not be negative, is a line in one element of the latent. Its
 * values at 0 and at 1 give the line, and that at the elements' own numbers tells which. */
static void solve(kiln_tensor room, const kiln_site *latent, limits *own) {
    kiln_shape shape = kiln_site_shape(latent);
    int64_t size = kiln_shape_count(shape), count = kiln_shape_count(kiln_shape_of(room));
    kiln_tensor at[] = {kiln_expand(kiln_scalar(0), shape), kiln_expand(kiln_scalar(1), shape),
                        kiln_reshape_of(kiln_arange(size), shape.rank, shape.sizes)};
    for (int i = 0; i < 3; i++) at[i] = kiln_rewrite(room, 1, &latent->value, &at[i]);
    KILN_SCOPED double *zero = kiln_doubles(3 * count);
    if (!zero) return;
    double *one = zero + count, *numbered = one + count;
    kiln_evaluate(3, at, (double *[]){zero, one, numbered}, (kiln_point){0});
    for (int64_t i = 0; i < count && !kiln_failed(); i++) {
        double slope = one[i] - zero[i], element = round((numbered[i] - zero[i]) / slope);
        /* Missing and masked rows are NaN. Rounding must not have eaten the slope. */
        if (fabs(slope) > 1e-9 * fabs(zero[i]) && element >= 0 && element < (double)size)
            tighten(own, size, slope > 0 ? LOW : HIGH, (int64_t)element, -zero[i] / slope);
    }
}

/* Whether the prior has mass beyond the bound; true if that cannot be told. */
static bool is_obstacle(const kiln_site *latent, int side, kiln_tensor bound) {
    for (const kiln_dist_input *input = kiln_dist_inputs(latent->distribution.density); input;
         input = input->next)
        if (!kiln_is_data(input->tensor)) return true;
    if (kiln_failed()) return false;
    kiln_tensor beyond = side == LOW ? kiln_log_cdf(latent->distribution, bound)
                                     : kiln_log_survival(latent->distribution, bound);
    double mass = kiln_item(kiln_total(kiln_exp(beyond)));
    bool told = !kiln_failed();
    kiln_error_clear();
    return !told || !(mass < negligible_mass);
}

/* {0} if some element would have no bound on that side, or no room within its own other bound. */
static kiln_tensor bound_of(const kiln_site *latent, const limits *own, int side) {
    kiln_shape shape = kiln_site_shape(latent);
    kiln_tensor near = side == LOW ? latent->support.low : latent->support.high;
    kiln_tensor far = side == LOW ? latent->support.high : latent->support.low;
    double least = -INFINITY, most = INFINITY, sign = side == LOW ? 1 : -1;
    if (kiln_given(far)) kiln_bounds(far, &least, &most);
    for (int64_t i = 0; own->of[side] && i < kiln_shape_count(shape); i++) {
        double limit = own->of[side][i], other = side == LOW ? most : least;
        if ((isinf(limit) && !kiln_given(near)) || sign * limit >= sign * other ||
            (own->of[!side] && sign * limit >= sign * own->of[!side][i]))
            return (kiln_tensor){0};
    }
    kiln_tensor bound = own->of[side] ? kiln_constant(own->of[side], shape) : (kiln_tensor){0};
    return kiln_given(bound) && is_obstacle(latent, side, bound) ? bound : (kiln_tensor){0};
}

static void follow_ends(const kiln_trace *trace, const kiln_site *site, const kiln_tensor *values,
                        limits *all) {
    for (int side = LOW; side < SIDES; side++) {
        kiln_tensor end = side == LOW ? site->support.low : site->support.high;
        int at = kiln_given(end) ? kiln_affine_source(end, trace->count, values) : -1;
        if (at < 0) continue;
        kiln_tensor room = side == LOW ? kiln_sub(site->value, end) : kiln_sub(end, site->value);
        if (kiln_given(site->mask)) room = kiln_where(site->mask, room, NAN);
        solve(room, trace->sites[at], &all[at]);
    }
}

const kiln_constraint *kiln_implied_bounds(const kiln_trace *trace) {
    size_t count = (size_t)trace->count + 1;
    kiln_tensor *values = kiln_graph_alloc(count * sizeof *values);
    limits *all = kiln_graph_alloc(count * sizeof *all);
    kiln_constraint *bounds = kiln_graph_alloc(count * sizeof *bounds);
    if (!values || !all || !bounds) return NULL;
    for (int i = 0; i < trace->count; i++)
        if (can_narrow(trace, trace->sites[i])) values[i] = trace->sites[i]->value;
    for (int i = 0; i < trace->count && !kiln_failed(); i++)
        if (always_counts(trace, trace->sites[i])) follow_ends(trace, trace->sites[i], values, all);
    bool any = false;
    for (int i = 0; i < trace->count && !kiln_failed(); i++) {
        kiln_tensor low = bound_of(trace->sites[i], &all[i], LOW);
        kiln_tensor high = bound_of(trace->sites[i], &all[i], HIGH);
        if (!kiln_given(low) && !kiln_given(high)) continue;
        bounds[i] = kiln_real();
        bounds[i].low = low;
        bounds[i].high = high;
        any = true;
    }
    return any ? bounds : NULL;
}

kiln_constraint kiln_implied_support(const kiln_site *site, const kiln_trace *earlier,
                                     const kiln_constraint *bounds) {
    for (int i = 0; bounds && i < earlier->count; i++)
        if (bounds[i].type && strcmp(earlier->sites[i]->name, site->name) == 0)
            return kiln_constraint_narrow(site->support, bounds[i]);
    return site->support;
}

kiln_tensor kiln_finite_start(kiln_tensor free) {
    return kiln_where(kiln_isnan(kiln_poison(free)), 0.0, free);
}
