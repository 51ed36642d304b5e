/* Indices that leave their range inside a scan. Such a read is NaN, which a comparison would turn
 * into an ordinary false, so its uses are followed to see whether anything leaves it out. */
#ifndef KILN_TENSOR_INDEX_FAULTS_H
#define KILN_TENSOR_INDEX_FAULTS_H

#include "tensor/graph.h"

/* Those that the step and the data fix, or those that follow from a latent or a carry. */
typedef enum kiln_index_kind { KILN_FIXED_INDICES, KILN_RUNNING_INDICES } kiln_index_kind;

/* The first of the tensors to use such a read, or -1. Adds the call and the index to `why`. */
int kiln_find_index_fault(kiln_index_kind kind, int count, const kiln_tensor *tensors,
                          kiln_point point, kiln_text *why);

/* Whether a comparison on the way to t could hide the NaN of a running index. */
bool kiln_hides_index_fault(kiln_tensor t);
/* NaN where t uses a running index that is out of range, and else 0; {0} if it has none. */
kiln_tensor kiln_index_poison(kiln_tensor t);

#endif
