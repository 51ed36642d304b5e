/* The function that the start minimises: a probe's loss, smoothed over the latents whose mode would
 * mislead.
 *
 * A centred hierarchy's density grows without bound as its scale goes to zero, and a non-centred
 * one's peaks at far too large a scale. So each such latent gets a spread, whose logarithm is one
 * more coordinate, and the surface is the negative ELBO of independent normals for those latents
 * and points for the rest. Four fixed points stand for the normals, exactly up to third moments:
 * each latent lies at sqrt(2) cos(angle + k pi / 2) spreads from its mean, for an angle of its own.
 */
#ifndef KILN_INFERENCE_SVI_INIT_SMOOTHED_H
#define KILN_INFERENCE_SVI_INIT_SMOOTHED_H

#include "inference/svi/init/objective.h"

#include <gsl/gsl_rng.h>

typedef struct kiln_surface {
    kiln_probe *probe;
    gsl_rng *random;
    int64_t size; /* the probe's coordinates, and then the spreads */
    int64_t smoothed_count;
    int64_t *smoothed; /* each spread's coordinate */
    double *angles;    /* their cosines and sines in turn, times sqrt(2) */

    /* Of each of the probe's coordinates: */
    double *origin;
    bool *movable; /* nobody gave it a start, and the loss depends on it */
    bool *global;  /* it lies in no plate of rows */
    bool *wraps;   /* it is an angle in radians, which whole turns do not change */

    bool has_hierarchy_of_points; /* which no spread keeps from collapsing */

    double *point, *slope; /* scratch */
} kiln_surface;

/* NULL, with no error, where kiln_probe_create gives that. `step` is the probe's. */
kiln_surface *kiln_surface_create(kiln_job *fit, int64_t step);
void kiln_surface_destroy(kiln_surface *surface);

/* The probe's point number `k` of the four that stand for the surface's `point`. */
void kiln_surface_spread(const kiln_surface *surface, const double *point, int k, double *spread);
/* As kiln_probe_at. */
double kiln_surface_at(kiln_surface *surface, const double *point, double *gradient);
/* How many of the probe's evaluations that takes. */
int kiln_surface_cost(const kiln_surface *surface);

#endif
