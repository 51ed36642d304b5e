/* Kullback-Leibler divergences in closed form. */
#ifndef KILN_DISTRIBUTIONS_DIVERGENCES_H
#define KILN_DISTRIBUTIONS_DIVERGENCES_H

#include "ppl/distribution/distribution.h"

/* The mean of log q - log p under q, for each element of their batch; {0}, and no error, if no
 * formula is known. Their events must have one shape, and their batches must broadcast. */
kiln_tensor kiln_divergence(const kiln_dist *q, const kiln_dist *p);

#endif
