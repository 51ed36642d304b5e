/* The forms of kiln_cholesky and kiln_solve_triangular for many small matrices. */
#ifndef KILN_TENSOR_GRAPH_SMALL_MATRICES_H
#define KILN_TENSOR_GRAPH_SMALL_MATRICES_H

#include "tensor/graph.h"

/* Whether the calls below suit square matrices of that shape, whose fit the caller has checked. */
bool kiln_matrices_are_small(kiln_shape shape);
kiln_tensor kiln_small_cholesky(kiln_tensor a);
kiln_tensor kiln_small_solve(kiln_tensor lower, kiln_tensor b, bool transposed);

#endif
