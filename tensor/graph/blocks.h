/* Making tensors that were traced on one block of rows and draws serve any block: the rows' arrays
 * become variables, and so do the positions that the block has in the whole. */
#ifndef KILN_TENSOR_GRAPH_BLOCKS_H
#define KILN_TENSOR_GRAPH_BLOCKS_H

#include "tensor/graph/node.h"
#include "tensor/index_faults.h"

/* The number of the particle, as an integer scalar. */
static inline kiln_tensor kiln_particle(void) {
    return kiln_intern((kiln_node){.op = KILN_OP_PARTICLE, .kind = KILN_INT});
}

/* An axis that shows some positions of a longer one. It is known by its size, which no other has.
 */
typedef struct kiln_block_axis {
    int64_t size;
    kiln_tensor positions; /* a vector of integers: where each lies on the longer axis */
    kiln_tensor length;    /* of that */
    bool is_sparse;        /* few are ever indexed, so only those are computed */
} kiln_block_axis;

typedef struct kiln_row_block {
    int axis_count;
    const kiln_block_axis *axes;
    kiln_tensor seed; /* an integer in place of the program's (see kiln_seed_key); or {0} */
    kiln_tensor draw; /* the number of each particle's draws, which then do not read the step */
    /* Optional: what replaces an array, which is KILN_WIDE unless that is of integers; or {0} to
     * have it copied, so that the results borrow nothing. */
    kiln_tensor (*input)(void *context, const kiln_node *array);
    void *context;
} kiln_row_block;

/* Rewrites the tensors in place. Draws get the addresses that they have in the whole, and work on
 * the inputs alone stays in float64. Indices that follow from the inputs were checked only for the
 * traced block, so they join `checks`. */
kiln_status kiln_row_block_rewrite(const kiln_row_block *block, int count, kiln_tensor *tensors,
                                   kiln_index_check **checks);

#endif
