/* L-BFGS (Liu and Nocedal, 1989), preconditioned by a scaling. GSL has only the variant that keeps
 * one pair, and its line search stops at a value that is not finite. */
#ifndef KILN_INFERENCE_SVI_INIT_LBFGS_H
#define KILN_INFERENCE_SVI_INIT_LBFGS_H

#include "inference/svi/init/curvature.h"

/* Moves `point` downhill until it stops gaining, or the probe has made `last_evaluation`
 * evaluations. Returns the surface there, which is infinite only if it was at the start. */
double kiln_descend(kiln_surface *surface, const kiln_scaling *scaling, double *point,
                    int64_t last_evaluation);

#endif
