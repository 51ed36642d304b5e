/* A regression with many particles multiplies its tall matrix by their weights, works on each
 * result, and multiplies by the matrix again for the gradient. Apart, those passes move six times
 * the matrix's bytes, so a GPU makes them one; see kernels/cuda_paired.h. */
#ifndef KILN_TENSOR_SCHEDULE_PAIRED_H
#define KILN_TENSOR_SCHEDULE_PAIRED_H

#include "tensor/schedule/plan.h"

enum { KILN_PAIRED_BLOCKS = 3 }; /* on a multiprocessor */

/* The pass's kernel has no statements. Its first sum is the second product. */
typedef struct kiln_pairing {
    const kiln_term *matrix, *weights;
    const kiln_term *first, *middle; /* the first product, and the second's operand */
    int rows, depth, columns;        /* axes */
    int teams;                       /* in a block */
} kiln_pairing;

void kiln_pair_products(kiln_plan *plan);

#endif
