/* OpenBLAS on the host. Call the routines of <cblas.h> that blas.c lists, and add any other there.
 */
#ifndef KILN_TENSOR_BLAS_H
#define KILN_TENSOR_BLAS_H

/* Each of those routines begins with this. Workers are the parallelism; OpenBLAS's own threads
 * would fight them and reorder the sums. */
void kiln_blas_keep_serial(void);

#endif
