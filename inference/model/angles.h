/* A latent's coordinates in a density. They are its support's unconstrained form, except for an
 * angle: an interval's bijection puts its two ends infinitely far apart, so that no chain crosses
 * from one to the other. An angle is instead the direction of a point in a plane, near the unit
 * circle, which leaves its distribution as it is whether or not the density is periodic. */
#ifndef KILN_INFERENCE_MODEL_ANGLES_H
#define KILN_INFERENCE_MODEL_ANGLES_H

#include "ppl/core/trace.h"

/* As their namesakes in ppl/distribution/constraint.h. An angle's free numbers have one more axis,
 * of 2. */
kiln_shape kiln_coordinates_shape(const kiln_site *site);
kiln_tensor kiln_from_coordinates(const kiln_site *site, kiln_tensor free);
kiln_tensor kiln_to_coordinates(const kiln_site *site, kiln_tensor value);
/* For an angle, the log density of the point's distance takes the Jacobian's place. */
kiln_tensor kiln_coordinates_log_det(const kiln_site *site, kiln_tensor free);

/* ---- For a guide, which cannot follow a ring: the line, wrapped around the circle ---- */

/* Adds to the survey's implied bounds, or NULL, a wrapping constraint for each angle whose density
 * is the same at both ends. Its log_det shares each angle among all the numbers that wrap to it,
 * nearly all to the one that is nearest 0; so a guide gives it the distance from its own centre. */
const kiln_constraint *kiln_wrap_angles(const kiln_trace *survey, const kiln_constraint *bounds);
bool kiln_constraint_wraps(kiln_constraint constraint);

#endif
