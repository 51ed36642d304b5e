/* Searching a surface from several starts for the optimum that holds the most mass. The effort
 * depends on counts of operations, never on the clock. */
#ifndef KILN_INFERENCE_SVI_INIT_MULTISTART_H
#define KILN_INFERENCE_SVI_INIT_MULTISTART_H

#include "inference/svi/init/modes.h"

typedef struct kiln_findings {
    kiln_candidate best;
    int64_t pole;     /* a coordinate in which another descent ended at a pole, or -1 */
    kiln_modes modes; /* the best's rivals */
    kiln_rivals rivals;
    bool ample; /* evaluations are cheap enough to be spent on polish */
} kiln_findings;

/* Free the findings even after a failure. */
kiln_status kiln_search(kiln_surface *surface, kiln_findings *found);
/* Goes on descending from a candidate that has not converged. */
kiln_status kiln_search_finish(kiln_surface *surface, kiln_candidate *candidate);
void kiln_findings_free(kiln_findings *found);

/* The negative ELBO of the normal that the scaling describes, after multiplying its deviations by
 * the power of a half that does best, which `shrinkage` gets. */
double kiln_search_score(kiln_surface *surface, const double *point, const kiln_scaling *scaling,
                         double *shrinkage);

#endif
