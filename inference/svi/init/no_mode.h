/* Finding poles, and refusing a guide of points where the density has no mode. */
#ifndef KILN_INFERENCE_SVI_INIT_NO_MODE_H
#define KILN_INFERENCE_SVI_INIT_NO_MODE_H

#include "inference/svi/init/multistart.h"

/* A coordinate in which the density grows without bound where that descent ended, or -1. */
int64_t kiln_find_pole(kiln_surface *surface, const kiln_candidate *end);

/* `best` is where a descent ended. Fails, naming a site, if the density grows without bound there,
 * or only approaches its highest value as a latent goes to infinity. */
kiln_status kiln_require_mode(const kiln_job *fit, kiln_surface *surface,
                              const kiln_candidate *best);

#endif
