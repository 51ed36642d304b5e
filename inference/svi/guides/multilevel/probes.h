/* A step's draws come in pairs that share their noise, but for a small shift either way along a
 * direction. The difference of their gradients is then the curvature along it, free of the noise
 * of all else. The directions are, in order:
 *  - one for each element of x, which moves that element;
 *  - one for each component of a grouping, which moves all its levels by random signs;
 *  - the common modes that are not in x. */
#ifndef KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_PROBES_H
#define KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_PROBES_H

#include "inference/svi/guides/multilevel/multilevel.h"

int64_t kiln_direction_count(const kiln_multilevel *model);
int64_t kiln_signs_direction(const kiln_multilevel *model, const kiln_grouping *g, int component);
int64_t kiln_common_direction(const kiln_multilevel *model, const kiln_grouping *g, int component);
kiln_tensor kiln_signs(const kiln_grouping *g, int component);

/* A vector of a step's draw, as a table with a row for each direction, which holds its slope along
 * it, and a last row with its mean. */
kiln_tensor kiln_probed(const kiln_multilevel *model, kiln_tensor t);

/* The draw without noise, and the same shifted along each direction in turn. */
typedef struct kiln_centre {
    kiln_multilevel_draw at, shifted;
} kiln_centre;
kiln_centre kiln_centre_of(const kiln_multilevel *model);
/* The same table for a vector of those two. */
kiln_tensor kiln_probed_at_centre(const kiln_multilevel *model, kiln_tensor at,
                                  kiln_tensor shifted);

#endif
