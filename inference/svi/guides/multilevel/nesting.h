/* Finding from the rows' indices that one grouping lies within another. */
#ifndef KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_NESTING_H
#define KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_NESTING_H

#include "tensor/graph.h"

/* An index over all rows, whether or not the model took a minibatch of it; {0} unless it follows
 * from data. */
kiln_tensor kiln_whole_key(kiln_tensor key);

/* For each of the inner key's levels, the outer level that most of its rows have; {0} if the keys
 * are crossed. Both are whole, and of one shape. `exact` gets whether no row differs. */
kiln_tensor kiln_majority_parents(kiln_tensor inner, kiln_tensor outer, int64_t levels,
                                  bool *exact);

#endif
