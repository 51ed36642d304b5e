/* Another mode matters if a valley parts it from the best, and it would widen some global latent
 * noticeably. A mode of little mass does that if it lies far enough off. */
#include "inference/svi/init/modes.h"

#include "inference/svi/guides/block.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double near = 0.5; /* in deviations */
/* A normal's ELBO can fall some nats short of a mode's mass. So if chains have to jump anyway, they
 * get modes that seem too light to matter. */
static const double kept_mass = KILN_NEGLIGIBLE_MASS + 4, kept_share = 0.003;
enum { VALLEY_POINTS = 13 };

void kiln_candidate_free(kiln_candidate *candidate) {
    free(candidate->point);
    kiln_scaling_free(&candidate->scaling);
    *candidate = (kiln_candidate){.value = INFINITY, .loss = INFINITY};
}

void kiln_modes_free(kiln_modes *modes) {
    for (int i = 0; i < modes->count; i++) kiln_candidate_free(&modes->items[i]);
    free(modes->items);
    *modes = (kiln_modes){0};
}

/* ---- Two optima ---- */

typedef struct pair {
    kiln_surface *surface;
    const kiln_candidate *one, *other;
    const double *deviations; /* of the first */
} pair;

/* The caller frees them. */
static double *deviations_of(const kiln_candidate *candidate) {
    double *deviations = kiln_doubles(candidate->scaling.size);
    if (deviations) kiln_scaling_deviations(&candidate->scaling, deviations);
    return deviations;
}

/* An angle's is within half a turn. */
static double reduced(const pair *p, int64_t i, double x) {
    return i < p->surface->probe->size && p->surface->wraps[i] ? remainder(x, 2 * M_PI) : x;
}

/* From the first's coordinate i to the other's j, in deviations; 0 unless both are global. */
static double distance(const pair *p, int64_t i, int64_t j) {
    if (!p->surface->global[i] || !p->surface->global[j]) return 0;
    return fabs(reduced(p, i, p->other->point[j] - p->one->point[i])) / p->deviations[i];
}

static int64_t furthest(const pair *p) {
    int64_t found = 0;
    for (int64_t i = 1; i < p->surface->probe->size; i++)
        if (distance(p, i, i) > distance(p, found, found)) found = i;
    return found;
}

static double gap(const pair *p) {
    int64_t i = furthest(p);
    return distance(p, i, i);
}

/* Descents may also stop at two places on one flat ridge. The points go by the golden ratio, since
 * even ones could all lie on the crests of a periodic density. */
static bool has_valley(const pair *p) {
    int64_t size = p->surface->size;
    KILN_SCOPED double *point = kiln_doubles(2 * size);
    for (int k = 1; point && k < VALLEY_POINTS; k++) {
        double share = fmod(k * (1 + sqrt(5)) / 2, 1);
        for (int64_t i = 0; i < size; i++) {
            double way = reduced(p, i, p->other->point[i] - p->one->point[i]);
            point[i] = reduced(p, i, p->one->point[i] + way * share);
        }
        if (kiln_surface_at(p->surface, point, point + size) >
            fmax(p->one->value, p->other->value) + KILN_LEAST_VALLEY)
            return true;
    }
    return false;
}

/* ---- Relabellings ---- */

static bool has_mixture(const kiln_trace *model) {
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        if (site->enumerated || (site->kind == KILN_SITE_SAMPLE &&
                                 !strcmp(site->distribution.density->family->name, "Mixture")))
            return true;
    }
    return false;
}

/* Only signs have changed. */
static bool is_mirrored(const pair *p) {
    for (int64_t i = 0; i < p->surface->probe->size; i++)
        if (distance(p, i, i) > near &&
            fabs(p->other->point[i] + p->one->point[i]) > near * p->deviations[i])
            return false;
    return true;
}

/* A copy is as high, and has one coordinate's value in another's place, and the reverse. Weights on
 * a simplex do not just change places, so not all coordinates are asked to. Smoothing treats each
 * coordinate in its own way, which blurs the heights. Without a mixture, only the elements of one
 * latent are labels: the factors of a product are not. Returns that coordinate, or -1. */
static int64_t swapped(const pair *p) {
    const kiln_probe *probe = p->surface->probe;
    const double same_height = p->surface->smoothed_count ? 0.5 : 0.05;
    bool mixes = has_mixture(probe->job.first.model);
    if (fabs(p->other->value - p->one->value) >
            same_height + probe->rounding * fabs(p->one->value) ||
        (!mixes && is_mirrored(p)))
        return -1;
    double far = fmax(gap(p) / 4, 2 * near);
    for (int64_t i = 0; i < probe->size; i++) {
        bool left = false, came = false;
        for (int64_t j = 0; distance(p, i, i) > far && j < probe->size; j++) {
            if (distance(p, j, j) <= near ||
                (!mixes && kiln_probe_owner(probe, i) != kiln_probe_owner(probe, j)))
                continue;
            left |= distance(p, i, j) < near;
            came |= distance(p, j, i) < near;
        }
        if (left && came) return i;
    }
    return -1;
}

/* ---- The list ---- */

bool kiln_modes_add(kiln_modes *modes, kiln_surface *surface, const kiln_candidate *optimum,
                    const kiln_candidate *best) {
    if (!(optimum->loss < best->loss + kept_mass)) return false;
    KILN_SCOPED double *deviations = deviations_of(optimum);
    if (!deviations) return false;
    for (int i = 0; i < modes->count; i++)
        if (gap(&(pair){surface, optimum, &modes->items[i], deviations}) < near) return false;
    kiln_candidate *items = realloc(modes->items, (modes->count + 1) * sizeof *items);
    if (!items) return kiln_fail_memory(), false;
    modes->items = items;
    kiln_candidate *copy = &items[modes->count++];
    *copy = *optimum;
    copy->point = kiln_doubles(surface->size);
    if (kiln_scaling_copy(&copy->scaling, &optimum->scaling) != KILN_OK) return false;
    memcpy(copy->point, optimum->point, surface->size * sizeof *copy->point);
    return true;
}

static int by_share(const void *a, const void *b) {
    double x = ((const kiln_candidate *)a)->share, y = ((const kiln_candidate *)b)->share;
    return (x < y) - (x > y);
}

static int by_loss(const void *a, const void *b) {
    double x = ((const kiln_candidate *)a)->loss, y = ((const kiln_candidate *)b)->loss;
    return (x > y) - (x < y);
}

/* Whether the optimum is a mode apart from the known one, and no copy of it. */
static bool is_apart(kiln_surface *surface, const kiln_candidate *known, const kiln_candidate *own,
                     kiln_rivals *found) {
    KILN_SCOPED double *deviations = deviations_of(known);
    const pair p = {surface, known, own, deviations};
    if (!deviations || gap(&p) < near || !has_valley(&p)) return false;
    int64_t twin = swapped(&p);
    if (twin >= 0) found->swapped = twin;
    return twin < 0;
}

static double added_variance(pair p, int64_t i, const kiln_candidate *rival) {
    p.other = rival;
    return exp(p.one->loss - rival->loss) * pow(distance(&p, i, i), 2);
}

static void weigh_in(pair from_best, int64_t i, kiln_modes *rivals) {
    double total = 1;
    for (int k = 0; k < rivals->count; k++)
        total += added_variance(from_best, i, &rivals->items[k]);
    for (kiln_candidate *own = rivals->items; own < rivals->items + rivals->count; own++)
        own->share = fmax(own->share, added_variance(from_best, i, own) / total);
}

kiln_rivals kiln_keep_rivals(kiln_modes *modes, kiln_surface *surface, const kiln_candidate *best) {
    kiln_rivals found = {.swapped = -1, .apart = -1};
    KILN_SCOPED double *deviations = best->converged && modes->count ? deviations_of(best) : NULL;
    if (!deviations) return kiln_modes_free(modes), found;
    pair p = {surface, best, NULL, deviations};
    kiln_candidate *items = modes->items;
    qsort(items, modes->count, sizeof *items, by_loss);
    int count = 0;
    for (kiln_candidate *own = items; own < items + modes->count; own++) {
        bool kept = own->loss < best->loss + kept_mass && is_apart(surface, best, own, &found);
        for (int k = 0; kept && k < count; k++) kept = is_apart(surface, &items[k], own, &found);
        if (kept)
            items[count++] = *own;
        else
            kiln_candidate_free(own);
    }
    modes->count = count;
    for (int64_t i = 0; i < surface->probe->size; i++) weigh_in(p, i, modes);
    qsort(items, count, sizeof *items, by_share);
    double dropped = 0;
    while (modes->count && (dropped += items[modes->count - 1].share) < kept_share)
        kiln_candidate_free(&items[--modes->count]);
    for (p.other = items; p.other < items + modes->count; p.other++) {
        double mass = exp(best->loss - p.other->loss);
        if (mass > fmax(found.mass, exp(-KILN_NEGLIGIBLE_MASS)) &&
            added_variance(p, furthest(&p), p.other) > KILN_NOTICED_VARIANCE)
            found.apart = furthest(&p), found.mass = mass;
    }
    if (found.apart < 0) kiln_modes_free(modes);
    return found;
}
