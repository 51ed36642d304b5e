/* OpenBLAS on the host. */
#ifndef KILN_TENSOR_BLAS_H
#define KILN_TENSOR_BLAS_H

/* Call this before a product. Workers are the parallelism; OpenBLAS's own threads would fight them
 * and reorder the sums. */
void kiln_blas_keep_serial(void);

#endif
