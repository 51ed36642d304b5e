/* How long a tensor keeps changing with kiln_step(), as under an annealed weight. */
#ifndef KILN_TENSOR_ANNEALING_H
#define KILN_TENSOR_ANNEALING_H

#include "tensor/graph.h"

/* A schedule that only approaches its limit has ended once it is this close, relatively. */
#define KILN_ANNEALING_TOLERANCE 1e-3

/* A step from which every function of kiln_step() and data in t stays at its value at `horizon`,
 * at most 2% past the first such step, or 0 if there are none. A function that is still changing
 * near the horizon does not count, nor do draws and minibatches. */
int64_t kiln_annealing_end(kiln_tensor t, int64_t horizon);

#endif
