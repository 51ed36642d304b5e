/* Another mode matters if the best's normal does not reach it, a valley parts the two, and it would
 * widen some global latent noticeably. A mode of little mass does that if it lies far enough off.
 */
#include "inference/svi/init/modes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In nats. A mode that is lighter by the first would hold none of a run's draws. */
static const double negligible_mass = 9, least_valley = 1;
static const double reach = 4;              /* in the best's deviations */
static const double noticed_variance = 0.3; /* which is 14% of a deviation */
enum { VALLEY_POINTS = 8 };

kiln_status kiln_modes_add(kiln_modes *modes, const kiln_surface *surface,
                           const kiln_candidate *optimum, const kiln_candidate *best) {
    if (!(optimum->loss < best->loss + negligible_mass)) return KILN_OK;
    kiln_candidate *items = realloc(modes->items, (modes->count + 1) * sizeof *items);
    if (!items) return kiln_fail_memory();
    modes->items = items;
    double *point = kiln_doubles(surface->size);
    if (!point) return KILN_FAILED;
    memcpy(point, optimum->point, surface->size * sizeof *point);
    items[modes->count++] = (kiln_candidate){point, .value = optimum->value, .loss = optimum->loss};
    return KILN_OK;
}

void kiln_modes_free(kiln_modes *modes) {
    for (int i = 0; i < modes->count; i++) free(modes->items[i].point);
    free(modes->items);
}

typedef struct pair {
    kiln_surface *surface;
    const kiln_candidate *best, *other;
    const double *deviations; /* of the best */
} pair;

/* An angle's is within half a turn. */
static double reduced(const pair *p, int64_t i, double x) {
    return i < p->surface->probe->size && p->surface->wraps[i] ? remainder(x, 2 * M_PI) : x;
}

/* From the best's coordinate i to the other's j, in deviations. */
static double distance(const pair *p, int64_t i, int64_t j) {
    return fabs(reduced(p, i, p->other->point[j] - p->best->point[i])) / p->deviations[i];
}

/* The global coordinate in which they lie furthest apart, or -1 if all are within reach. */
static int64_t furthest(const pair *p) {
    int64_t found = -1;
    for (int64_t i = 0; i < p->surface->probe->size; i++)
        if (p->surface->global[i] &&
            distance(p, i, i) > (found < 0 ? reach : distance(p, found, found)))
            found = i;
    return found;
}

/* Descents may also stop at two places on one flat ridge. */
static bool has_valley(const pair *p) {
    int64_t size = p->surface->size;
    KILN_SCOPED double *point = kiln_doubles(2 * size);
    for (int k = 1; point && k < VALLEY_POINTS; k++) {
        for (int64_t i = 0; i < size; i++) {
            double gap = reduced(p, i, p->other->point[i] - p->best->point[i]);
            point[i] = reduced(p, i, p->best->point[i] + gap * k / VALLEY_POINTS);
        }
        if (kiln_surface_at(p->surface, point, point + size) >
            fmax(p->best->value, p->other->value) + least_valley)
            return true;
    }
    return false;
}

/* A copy is as high, and has one coordinate's value in another's place, and the reverse. Weights on
 * a simplex do not just change places, so not all coordinates are asked to. Smoothing treats each
 * coordinate in its own way, which blurs the heights. Returns that coordinate, or -1. */
static int64_t swapped(const pair *p) {
    const kiln_surface *surface = p->surface;
    const double same_height = surface->smoothed_count ? 0.5 : 0.05;
    if (fabs(p->other->value - p->best->value) >
        same_height + surface->probe->rounding * fabs(p->best->value))
        return -1;
    int64_t i = furthest(p);
    bool left = false, came = false;
    for (int64_t j = 0; j < surface->probe->size; j++) {
        left |= surface->global[j] && distance(p, i, j) < 0.5;
        came |= surface->global[j] && distance(p, j, i) < 0.5;
    }
    return left && came ? i : -1;
}

kiln_rivals kiln_find_rivals(const kiln_modes *modes, kiln_surface *surface,
                             const kiln_candidate *best) {
    kiln_rivals found = {.swapped = -1, .apart = -1};
    KILN_SCOPED double *deviations = best->converged ? kiln_doubles(surface->size) : NULL;
    if (deviations) kiln_scaling_deviations(&best->scaling, deviations);
    for (int m = 0; deviations && m < modes->count && !kiln_failed(); m++) {
        const pair p = {surface, best, &modes->items[m], deviations};
        double mass = exp(best->loss - p.other->loss);
        int64_t far = furthest(&p), twin = far < 0 ? -1 : swapped(&p);
        if (twin >= 0)
            found.swapped = twin;
        else if (far >= 0 && mass > fmax(found.mass, exp(-negligible_mass)) &&
                 mass * pow(distance(&p, far, far), 2) > noticed_variance && has_valley(&p))
            found.apart = far, found.mass = mass;
    }
    return found;
}
