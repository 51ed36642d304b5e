/* Finding a point at which the density is finite, when data or parameters put the origin outside
 * the posterior's support. It runs on the interpreter, since few models need it. */
#ifndef KILN_INFERENCE_MODEL_INIT_FEASIBLE_H
#define KILN_INFERENCE_MODEL_INIT_FEASIBLE_H

#include "inference/model/init/proposals.h"

/* Changes the movable coordinates of `point` so that `density`, a scalar of the layout's variables,
 * is finite. Leaves them, with no error, if it finds no way. */
void kiln_find_support(const kiln_latent_layout *layout, kiln_tensor density, const bool *movable,
                       double *point);

#endif
