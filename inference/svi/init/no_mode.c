/* Telling a mode from a pole, and from a slope that levels off. */
#include "inference/svi/init/no_mode.h"

#include "inference/svi/guides/block.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MOST_SINGLY_TRIED = 256 };
/* Unconstrained, this is within 2e-9 of a bound. At a mode on the bound the slope is as small. */
static const double at_bound = 20, pole_slope = 0.01;
static const double far_factor = 8, far_shift = 10, level = 1e-6;

typedef struct mode_test {
    kiln_surface *surface;
    const kiln_candidate *best;
    double value, *slope, *trial, *scratch;
} mode_test;

static int bound_count(const kiln_site *site) {
    return kiln_given(site->support.low) + kiln_given(site->support.high);
}

static bool is_set(const kiln_site *site) { return kiln_constraint_event_rank(site->support) > 0; }

/* A descent into a pole ends only where float64 does: in the spread of a latent that collapses, or
 * in the size of a scale. */
static bool is_pole(const kiln_candidate *end, const double *slope, const kiln_site *site,
                    int64_t i) {
    double x = end->point[i];
    if (end->scaling.units[i] < 1e3 * DBL_EPSILON * fabs(x)) return true;
    bool logarithmic = bound_count(site) > 0 || (is_set(site) && !site->support.type->ordered);
    return logarithmic && fabs(x) > at_bound && slope[i] * copysign(1, x) < -pole_slope;
}

int64_t kiln_find_pole(kiln_surface *surface, const kiln_candidate *end) {
    const kiln_probe *probe = surface->probe;
    const kiln_autoguide *guide = probe->job.first.svi->automatic;
    KILN_SCOPED double *slope = kiln_doubles(surface->size);
    int64_t found = -1;
    if (slope) kiln_surface_at(surface, end->point, slope);
    for (const kiln_guide_latent *own = guide->latents;
         slope && own < guide->latents + guide->count; own++)
        for (int64_t i = 0, first = probe->offsets[own->block->loc->index]; i < own->count; i++)
            if (found < 0 && is_pole(end, slope, own->surveyed, first + i)) found = first + i;
    return found;
}

static void reset_trial(const mode_test *q) {
    memcpy(q->trial, q->best->point, (size_t)q->surface->size * sizeof *q->trial);
}

/* Returns whether that coordinate can go towards infinity. */
static bool push_out(const mode_test *q, const kiln_site *site, int64_t i) {
    double x = q->best->point[i];
    int bounds = bound_count(site);
    if (is_set(site) || bounds == 2 || (bounds == 1 && x < 0)) return false;
    q->trial[i] = bounds ? x + far_shift : x * far_factor;
    return true;
}

static double rise_at_trial(const mode_test *q) {
    return kiln_surface_at(q->surface, q->trial, q->scratch) - q->value;
}

/* Whether the trial is no worse than the point, and yet the way back is: a mode near zero does not
 * mind being multiplied. */
static bool levels_off(const mode_test *q) {
    double noise = level + q->surface->probe->rounding * fabs(q->value);
    if (!(rise_at_trial(q) <= noise)) return false;
    for (int64_t i = 0; i < q->surface->size; i++)
        if (q->trial[i] != q->best->point[i]) q->trial[i] = 0;
    return rise_at_trial(q) > 1e3 * noise;
}

static void refuse_pole(const kiln_guide_latent *own) {
    kiln_fail("the density has no mode for a %s guide to find: it grows without bound "
              "while '%s' collapses, as in a centred hierarchy; give that site a "
              "spread, with --guide %s,%s=normal",
              own->family->name, own->surveyed->name, own->family->name, own->surveyed->name);
}

static void refuse_slope(const kiln_guide_latent *own) {
    kiln_fail("the density has no mode for a %s guide to find: it never falls as '%s' goes to "
              "infinity, as when a predictor separates the outcomes; give that site a proper prior",
              own->family->name, own->surveyed->name);
}

static void try_singly(const mode_test *q, const kiln_autoguide *guide) {
    int tried = 0;
    for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count;
         own++) {
        if (!own->family->seeks_mode) continue;
        int64_t first = kiln_probe_latent_offset(q->surface->probe, own->surveyed->name);
        for (int64_t i = first; i < first + own->count && !kiln_failed(); i++) {
            if (is_pole(q->best, q->slope, own->surveyed, i)) refuse_pole(own);
            if (kiln_site_can_draw(own->surveyed) || tried++ >= MOST_SINGLY_TRIED) continue;
            reset_trial(q);
            if (push_out(q, own->surveyed, i) && levels_off(q)) refuse_slope(own);
        }
    }
}

/* An intercept and a slope may have to grow together. A proper prior holds its latent back. */
static void try_together(const mode_test *q, const kiln_autoguide *guide) {
    const kiln_guide_latent *named = NULL;
    reset_trial(q);
    for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count;
         own++) {
        if (!own->family->seeks_mode || kiln_site_can_draw(own->surveyed)) continue;
        int64_t first = kiln_probe_latent_offset(q->surface->probe, own->surveyed->name);
        for (int64_t i = first; !bound_count(own->surveyed) && i < first + own->count; i++)
            if (push_out(q, own->surveyed, i)) named = own;
    }
    if (named && levels_off(q)) refuse_slope(named);
}

kiln_status kiln_require_mode(const kiln_job *fit, kiln_surface *surface,
                              const kiln_candidate *best) {
    int64_t size = surface->size;
    KILN_SCOPED double *all = kiln_doubles(3 * size);
    if (!all) return KILN_FAILED;
    mode_test q = {surface, best,       kiln_surface_at(surface, best->point, all),
                   all,     all + size, all + 2 * size};
    KILN_IN_GRAPH(fit->first.graph);
    try_singly(&q, fit->first.svi->automatic);
    if (!kiln_failed()) try_together(&q, fit->first.svi->automatic);
    return kiln_status_now();
}
