/* Looking far along each latent for a much higher density. Where a likelihood has saturated, as
 * exp(-rate * time) has at any large rate, the prior alone shapes the density, and neither a
 * descent nor a chain has a slope that leads off that plateau. */
#ifndef KILN_INFERENCE_MODEL_INIT_LINE_SCAN_H
#define KILN_INFERENCE_MODEL_INIT_LINE_SCAN_H

#include "inference/model/init/proposals.h"

typedef struct kiln_line_scan {
    const kiln_latent_layout *layout;
    const bool *movable; /* of each of the layout's coordinates */
    /* The caller's points hold `size` of those coordinates: these, or if NULL all in order. */
    const int64_t *places;
    int64_t size;
    double (*log_density)(void *context, const double *point);
    void *context;
    int first_span; /* of a model that has too many to sweep them all */
} kiln_line_scan;

/* Returns whether it moved the point. `trial` has room for one. Workers that share a point make the
 * same calls, and must get the same densities. */
bool kiln_line_scan_from(const kiln_line_scan *sweep, double *point, double *trial);
/* Moves the point to the highest bump on any line, however low that is. While the other latents
 * suit the plateau, as a large noise does, a mode may show as no more than that. */
bool kiln_line_scan_to_bump(const kiln_line_scan *sweep, double *point, double *trial);

#endif
