/* Judging a set of chains. */
#ifndef KILN_INFERENCE_RESULTS_CHAIN_WARNINGS_H
#define KILN_INFERENCE_RESULTS_CHAIN_WARNINGS_H

#include "inference/results/chains.h"

/* Which of a site's elements change in any chain that works. A Cholesky factor's zeros do not. */
typedef enum kiln_motion { KILN_MAY_REST, KILN_SOME_MOVE, KILN_ALL_MOVE } kiln_motion;

/* What the sampler knows of a site besides its kept draws. */
typedef struct kiln_site_evidence {
    kiln_motion motion;
    double *r_hats;        /* of each element over all its draws, with 0 for a constant; or NULL */
    double *nested_r_hats; /* likewise, but with NaN for a constant */
} kiln_site_evidence;

/* Whether the site is thinned to so few draws that some element would fail by chance. */
bool kiln_chains_keep_too_few(const kiln_draws *draws, const kiln_drawn_site *site);

/* Fills in the diagnostics and the chains' facts, and adds a warning for each kind of trouble.
 * Gives KILN_NOT_CONVERGED, without an error, if the chains plainly disagree or one never moved.
 * `evidence` has an entry for each site, or is NULL. */
kiln_status kiln_chains_review(kiln_draws *draws, const kiln_site_evidence *evidence);
/* Of reviewed draws: by what factor the chains would have to be longer for no element to get a
 * warning, if they mix at all. It is 1 if none has one. */
double kiln_chains_shortfall(const kiln_draws *draws);
/* Whether some sd is unsure, because of a few long trips into a tail. That is not in the above. */
bool kiln_chains_made_excursions(const kiln_draws *draws);

#endif
