/* Affine indices: a constant plus multiples of positions. Slices, flips, renamed axes and merged
 * axes have them, and so are read through strides. */
#ifndef KILN_TENSOR_TERMS_AFFINE_H
#define KILN_TENSOR_TERMS_AFFINE_H

#include "tensor/terms/term.h"

typedef struct kiln_affine {
    kiln_axes axes;
    int64_t factors[KILN_MAX_AXES]; /* for each of the axes */
    int64_t constant;
} kiln_affine;

/* Whether the integer term has that form; `form` may be NULL. */
bool kiln_affine_of(const kiln_term *index, kiln_affine *form);
/* Whether every index of the gather is affine, and within its axis at every position. */
bool kiln_gather_is_affine(const kiln_terms *terms, const kiln_term *gather);

#endif
