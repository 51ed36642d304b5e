/* A small matrix for each level of a grouping, held as one tensor for each entry. Entries that are
 * known to be zero cost nothing, so diagonal and triangular matrices need no calls of their own. */
#ifndef KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_MATRICES_H
#define KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_MATRICES_H

#include "tensor/graph.h"

/* The code for a level grows with the cube of this. */
enum { KILN_MOST_COMPONENTS = 8 };

typedef struct kiln_matrix {
    int rows, columns;
    kiln_tensor at[KILN_MOST_COMPONENTS][KILN_MOST_COMPONENTS];
} kiln_matrix;

kiln_matrix kiln_matrix_zeros(int rows, int columns);
kiln_matrix kiln_matrix_identity(int size);
kiln_matrix kiln_matrix_transposed(kiln_matrix a);
kiln_matrix kiln_matrix_times(kiln_matrix a, kiln_matrix b);
/* a + factor * b */
kiln_matrix kiln_matrix_plus(kiln_matrix a, kiln_tensor factor, kiln_matrix b);
/* b a b', for a symmetric a. */
kiln_matrix kiln_matrix_sandwich(kiln_matrix b, kiln_matrix a);
/* The Cholesky factor. Each squared pivot is raised to that entry of the diagonal of `least`, and
 * above rounding, so the factor is invertible even if `a` is not positive definite. */
kiln_matrix kiln_matrix_cholesky(kiln_matrix a, kiln_matrix least);
kiln_matrix kiln_matrix_inverse_of_lower(kiln_matrix lower);

#endif
