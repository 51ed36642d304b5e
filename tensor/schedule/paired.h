/* A factor model, or a regression with many particles, takes a shallow product x w, works on each
 * result, and multiplies the adjoints by w and by x for the gradients. Apart, those passes move
 * the results four or five times, so a GPU makes them one; see kernels/cuda_paired.h. */
#ifndef KILN_TENSOR_SCHEDULE_PAIRED_H
#define KILN_TENSOR_SCHEDULE_PAIRED_H

#include "tensor/schedule/plan.h"

typedef struct kiln_pairing {
    const kiln_term *x, *w;             /* along the rows, and along the columns */
    const kiln_term *product, *adjoint; /* which share a tile, and are never stored */
    int rows, depth, columns;           /* axes */
    kiln_buffer tile;
    kiln_split_sum *by_rows, *by_columns; /* the adjoint times w, and times x; either may be NULL */
    int shared_bytes, resident;           /* as of a launch */
} kiln_pairing;

/* Whether the body could work within the product's tiles, and they would fill the GPU; and how. */
bool kiln_spread_after(kiln_compiler *compiler, const kiln_term *product, const kiln_body *body,
                       kiln_spread *spread);
void kiln_pair_products(kiln_plan *plan);

#endif
