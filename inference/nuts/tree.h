/* One transition of the No-U-Turn sampler, and the single leapfrog that it is built from. */
#ifndef KILN_INFERENCE_NUTS_TREE_H
#define KILN_INFERENCE_NUTS_TREE_H

#include "inference/nuts/metric.h"

enum { KILN_MOST_DEPTH = 20 };

typedef struct kiln_transition {
    double step, accept, energy;
    int depth;
    int64_t leapfrogs;
    bool divergent, moved;
} kiln_transition;

/* Working memory. It borrows its arguments; NULL on failure. */
typedef struct kiln_tree kiln_tree;
kiln_tree *kiln_tree_create(kiln_space *space, const kiln_metric *metric, kiln_rng *rng,
                            int max_depth);
void kiln_tree_destroy(kiln_tree *tree);

/* Replaces the point by the chain's next. A trajectory of less than 2^min_depth points cannot turn.
 */
kiln_transition kiln_tree_transition(kiln_tree *tree, double *point, double step, int min_depth,
                                     int max_depth);
/* The log of the acceptance ratio of one leapfrog from the point, with a fresh momentum. */
double kiln_tree_probe(kiln_tree *tree, const double *point, double step);

#endif
