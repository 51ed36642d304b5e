/* Where a new fit's parameters start, and the Laplace guide's spread. All processes call these. */
#ifndef KILN_INFERENCE_SVI_INIT_INIT_H
#define KILN_INFERENCE_SVI_INIT_INIT_H

#include "inference/svi/fit.h"

/* The default's preliminary optimisation, if the fit can have one. A large multilevel model does
 * without, if its loss at the origin is moderate. */
kiln_status kiln_start_search(kiln_svi *fit);
/* Searches again for the modes of a fit whose checkpoint says that it has several. */
kiln_status kiln_recover_atlas(kiln_svi *fit);
/* From the checkpoint at `path`, or from that in the folder of that name. */
kiln_status kiln_start_warm(kiln_svi *fit, const char *path);
kiln_status kiln_start_from_fit(kiln_svi *fit, kiln_svi *earlier);

/* If the guide is multilevel, makes its messages agree with its blocks' locations and scales. */
kiln_status kiln_start_messages(kiln_svi *fit);

/* If the guide has a Laplace block, gives it the curvature at the parameters' present values. */
kiln_status kiln_laplace_refresh(kiln_svi *fit);
/* Frees what that keeps for the next time. */
void kiln_laplace_finish(kiln_svi *fit);

#endif
