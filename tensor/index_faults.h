/* Indices that leave their range as a program runs. Such a read is NaN, which a comparison would
 * turn into an ordinary false, so its uses are followed to see whether anything leaves it out. */
#ifndef KILN_TENSOR_INDEX_FAULTS_H
#define KILN_TENSOR_INDEX_FAULTS_H

#include "tensor/graph.h"

/* Those that a scan's step and the data fix, or any others that only a run can know. */
typedef enum kiln_index_kind { KILN_FIXED_INDICES, KILN_RUNNING_INDICES } kiln_index_kind;

/* The first of the tensors to use such a read, or -1. Adds the call and the index to `why`. */
int kiln_find_index_fault(kiln_index_kind kind, int count, const kiln_tensor *tensors,
                          kiln_point point, kiln_text *why);

/* Whether a comparison on the way to t could hide the NaN of a running index. */
bool kiln_hides_index_fault(kiln_tensor t);
/* NaN where t uses a running index that is out of range, and else 0; {0} if it has none. */
kiln_tensor kiln_index_poison(kiln_tensor t);

/* ---- For programs that draw, which have no loss for a NaN to spoil ---- */

typedef struct kiln_index_check {
    struct kiln_index_check *next;
    kiln_tensor fault; /* a scalar: an index that is out of range, or else minus infinity */
    const char *rule;  /* names the call, and the range */
} kiln_index_check;

/* `faults` has any shape. The list lives in the graph's memory. */
void kiln_index_check_add(kiln_index_check **checks, kiln_tensor faults, const char *call,
                          int64_t size);
/* Adds one for each read that t uses at an index from a latent or a carry, in a scan or not. */
void kiln_check_drawn_indices(kiln_index_check **checks, kiln_tensor t);
/* Fails if any of the values that a check took is a fault. */
kiln_status kiln_index_check_judge(const char *rule, const double *faults, int64_t count);

/* From take.c: whether each is a whole number from 0 to size - 1; and numbers that are, as such. */
kiln_tensor kiln_is_index(kiln_tensor index, int64_t size);
kiln_tensor kiln_as_index(kiln_tensor t, int64_t size);

#endif
