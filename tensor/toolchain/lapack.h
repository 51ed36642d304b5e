/* OpenBLAS's triangular routines, which generated C calls through their addresses. Matrices are
 * dense and column-major, of float64 if `wide` and else of float32. */
#ifndef KILN_TENSOR_TOOLCHAIN_LAPACK_H
#define KILN_TENSOR_TOOLCHAIN_LAPACK_H

#include <stdint.h>

/* Overwrites the lower triangle with its factor. The diagonal is NaN from where that fails. */
void kiln_lapack_cholesky(int64_t wide, void *a, int64_t size);
void kiln_lapack_solve(int64_t wide, void *lower, int64_t size, void *columns, int64_t count,
                       int64_t transposed);

#endif
