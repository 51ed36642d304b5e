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
/* Split R-hat (Gelman and others, 2013) of each element, after `drawn` draws of each chain. It is 0
 * for an element that is constant or was never added. */
void kiln_halves_r_hats(const kiln_halves *halves, const int64_t *drawn, double *r_hats);

#endif
