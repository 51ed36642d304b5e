/* cuSOLVER, loaded at run time, and only by a program that has a large Cholesky factor. Its header
 * would bring in cuSPARSE's, so the few routines are declared here. */
#ifndef KILN_TENSOR_TOOLCHAIN_CUSOLVER_H
#define KILN_TENSOR_TOOLCHAIN_CUSOLVER_H

#include "tensor/toolchain/cublas.h"

#ifdef KILN_WITH_CUDA

/* Each returns 0 for success. `size` is that of the workspace, in elements. */
typedef struct kiln_cusolver_api {
    int (*Create)(void **handle);
    int (*Destroy)(void *handle);
    int (*SetStream)(void *handle, void *stream);
    int (*Spotrf_bufferSize)(void *handle, cublasFillMode_t part, int n, void *a, int lda,
                             int *size);
    int (*Dpotrf_bufferSize)(void *handle, cublasFillMode_t part, int n, void *a, int lda,
                             int *size);
    int (*Spotrf)(void *handle, cublasFillMode_t part, int n, void *a, int lda, void *work,
                  int size, int *status);
    int (*Dpotrf)(void *handle, cublasFillMode_t part, int n, void *a, int lda, void *work,
                  int size, int *status);
} kiln_cusolver_api;

/* The library; or NULL, with an error that names the cause. */
const kiln_cusolver_api *kiln_cusolver(void);

/* Records an error unless the status is success. */
kiln_status kiln_cusolver_check(int status);

#endif
#endif
