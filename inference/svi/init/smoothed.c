/* Choosing the latents to smooth over, and evaluating the smoothed loss. */
#include "inference/svi/init/smoothed.h"

#include "base/gsl_objects.h"
#include "inference/model/angles.h"
#include "inference/model/implied_bounds.h"
#include "inference/runtime/particles.h"
#include "inference/svi/guides/block.h"
#include "io/data/data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { POINTS = 4 };
/* A longer vector may be the standardised effects of a non-centred hierarchy. */
enum { SHORT_VECTOR = 20 };

static bool is_smoothed(const kiln_guide_latent *own) {
    const kiln_site *site = own->surveyed;
    return !own->family->seeks_mode &&
           (site->plate_count > 0 || own->count > SHORT_VECTOR || own->is_hierarchical);
}

/* A masked latent has a gradient of zero everywhere, and its spread would grow for ever. */
static void find_live_coordinates(kiln_surface *surface) {
    const double nudge = 1e-4;
    int64_t size = surface->probe->size;
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t i = 0; i < size; i++)
            surface->point[i] =
                surface->origin[i] + nudge * (gsl_rng_uniform(surface->random) - 0.5);
        bool finite = isfinite(kiln_probe_at(surface->probe, surface->point, surface->slope));
        for (int64_t i = 0; i < size; i++) surface->movable[i] |= !finite || surface->slope[i] != 0;
    }
}

static void add_spread(kiln_surface *surface, int64_t coordinate) {
    double angle = 2 * M_PI * gsl_rng_uniform(surface->random);
    surface->angles[2 * surface->smoothed_count] = M_SQRT2 * cos(angle);
    surface->angles[2 * surface->smoothed_count + 1] = M_SQRT2 * sin(angle);
    surface->smoothed[surface->smoothed_count++] = coordinate;
}

static void classify(kiln_surface *surface, const kiln_job *fit) {
    const kiln_computation *plan = &fit->first;
    const kiln_autoguide *guide = plan->svi->automatic;
    KILN_IN_GRAPH(plan->graph);
    for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count;
         own++) {
        const char *name = own->surveyed->name;
        int64_t first = kiln_probe_latent_offset(surface->probe, name), end = first + own->count;
        bool given = kiln_data_has(surface->probe->options.init, name);
        surface->has_hierarchy_of_points |= own->is_hierarchical && own->family->seeks_mode;
        bool global = !kiln_has_rows(plan->tracer, own->surveyed->axes);
        bool wraps = kiln_constraint_wraps(
            kiln_implied_support(own->surveyed, guide->survey, guide->bounds));
        for (int64_t at = first; at < end; at++) given |= surface->origin[at] != 0;
        for (int64_t at = first; at < end; at++) {
            if (surface->movable[at] && is_smoothed(own)) add_spread(surface, at);
            surface->movable[at] &= !given;
            surface->global[at] = global;
            surface->wraps[at] = wraps;
        }
    }
    const kiln_computation *probed = &surface->probe->job.first;
    for (int i = 0; i < probed->parameter_count; i++) {
        const kiln_trained *trained = probed->parameters[i];
        if (trained->role != KILN_DECLARED) continue;
        for (int64_t at = surface->probe->offsets[i]; at < surface->probe->offsets[i + 1]; at++) {
            surface->movable[at] = false;
            surface->global[at] = !kiln_has_rows(probed->tracer, trained->parameter.axes);
        }
    }
    surface->size = surface->probe->size + surface->smoothed_count;
}

kiln_surface *kiln_surface_create(kiln_job *fit, int64_t step) {
    kiln_probe *probe = kiln_probe_create(fit);
    if (!probe) return NULL;
    probe->layout.step = step;
    kiln_surface *surface = calloc(1, sizeof *surface);
    if (!surface) return kiln_probe_destroy(probe), kiln_fail_memory(), NULL;
    size_t size = (size_t)probe->size + 1;
    *surface = (kiln_surface){.probe = probe,
                              .random = kiln_gsl_rng(gsl_rng_mt19937),
                              .smoothed = kiln_calloc(size, sizeof(int64_t)),
                              .angles = kiln_doubles(2 * probe->size),
                              .origin = kiln_doubles(probe->size),
                              .movable = kiln_calloc(size, sizeof(bool)),
                              .global = kiln_calloc(size, sizeof(bool)),
                              .wraps = kiln_calloc(size, sizeof(bool)),
                              .point = kiln_doubles(probe->size),
                              .slope = kiln_doubles(probe->size)};
    if (!kiln_failed() && kiln_probe_origin(probe, surface->origin) == KILN_OK) {
        gsl_rng_set(surface->random, kiln_seed_for(fit->options.seed, "surface"));
        find_live_coordinates(surface);
        classify(surface, fit);
    }
    if (!kiln_failed()) return surface;
    kiln_surface_destroy(surface);
    return NULL;
}

void kiln_surface_destroy(kiln_surface *surface) {
    if (!surface) return;
    kiln_probe_destroy(surface->probe);
    gsl_rng_free(surface->random);
    void *const arrays[] = {surface->smoothed, surface->angles, surface->origin, surface->movable,
                            surface->global,   surface->wraps,  surface->point,  surface->slope};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
    free(surface);
}

int kiln_surface_cost(const kiln_surface *surface) { return surface->smoothed_count ? POINTS : 1; }

void kiln_surface_spread(const kiln_surface *surface, const double *point, int k, double *spread) {
    int64_t size = surface->probe->size;
    memcpy(spread, point, (size_t)size * sizeof *point);
    for (int64_t i = 0; i < surface->smoothed_count; i++)
        spread[surface->smoothed[i]] +=
            (k < 2 ? 1 : -1) * surface->angles[2 * i + k % 2] * exp(point[size + i]);
}

double kiln_surface_at(kiln_surface *surface, const double *point, double *gradient) {
    kiln_probe *probe = surface->probe;
    if (surface->smoothed_count == 0) return kiln_probe_at(probe, point, gradient);
    const double *log_spreads = point + probe->size;
    double *spread_gradient = gradient + probe->size, total = 0;
    memset(gradient, 0, (size_t)probe->size * sizeof *gradient);
    for (int64_t i = 0; i < surface->smoothed_count; i++) {
        total -= log_spreads[i];
        spread_gradient[i] = -1;
    }
    for (int k = 0; k < POINTS && isfinite(total); k++) {
        kiln_surface_spread(surface, point, k, surface->point);
        total += kiln_probe_at(probe, surface->point, surface->slope) / POINTS;
        for (int64_t i = 0; i < probe->size; i++) gradient[i] += surface->slope[i] / POINTS;
        for (int64_t i = 0; i < surface->smoothed_count; i++) {
            int64_t at = surface->smoothed[i];
            spread_gradient[i] += surface->slope[at] * (surface->point[at] - point[at]) / POINTS;
        }
    }
    return isfinite(total) ? total : INFINITY;
}
