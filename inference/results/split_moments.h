/* Running means and variances of a site's elements in each half of each chain. They give an R-hat
 * from all the draws of a site that is thinned to too few for one. */
#ifndef KILN_INFERENCE_RESULTS_SPLIT_MOMENTS_H
#define KILN_INFERENCE_RESULTS_SPLIT_MOMENTS_H

#include <stdint.h>

typedef struct kiln_halves kiln_halves;

/* NULL on failure. */
kiln_halves *kiln_halves_create(int chains, int64_t length, int64_t elements);
void kiln_halves_destroy(kiln_halves *halves);

/* Adds `count` elements of a chain's next draw. Threads may add other chains or elements at once.
 */
void kiln_halves_add(kiln_halves *halves, int chain, int64_t draw, int64_t count,
                     const int64_t *places, const double *values);
/* In place of that call: sets the half that holds this draw, which is the latest, in every chain.
 * `squares` are the sums of squared deviations. Both arrays are by chain and element. */
void kiln_halves_set(kiln_halves *halves, int64_t draw, const double *means, const double *squares);
/* Split R-hat (Gelman and others, 2013) of each element, after `drawn` draws of each chain. It is 0
 * for an element that is constant or was never added. */
void kiln_halves_r_hats(const kiln_halves *halves, const int64_t *drawn, double *r_hats);
/* For chains that have all made `drawn` draws: each element's mean and sd, and its nested R-hat. */
void kiln_halves_summarise(const kiln_halves *halves, int64_t drawn, int superchains, double *pairs,
                           double *nested_r_hats);

#endif
