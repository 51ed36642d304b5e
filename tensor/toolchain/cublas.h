/* cuBLAS, loaded at run time, and only by a program that has a large matrix product or solve. */
#ifndef KILN_TENSOR_TOOLCHAIN_CUBLAS_H
#define KILN_TENSOR_TOOLCHAIN_CUBLAS_H

#include <kiln/base.h>

#ifdef KILN_WITH_CUDA
#include <cublas_v2.h>

/* clang-format off */
#define KILN_CUBLAS_FUNCTIONS(X) \
    X(Create) X(Destroy) X(SetStream) X(SetWorkspace) X(SetMathMode) X(GetStatusString) \
    X(Sgemm) X(Dgemm) X(SgemmStridedBatched) X(DgemmStridedBatched) X(Sgemv) X(Dgemv) \
    X(Strsm) X(Dtrsm)
/* clang-format on */

typedef struct kiln_cublas_api {
#define KILN_MEMBER(name) __typeof__(cublas##name) *(name);
    KILN_CUBLAS_FUNCTIONS(KILN_MEMBER)
#undef KILN_MEMBER
} kiln_cublas_api;

/* The library; or NULL, with an error that names the cause. */
const kiln_cublas_api *kiln_cublas(void);

/* Records an error unless the status is success. `what` is a phrase such as "a matrix product". */
kiln_status kiln_cublas_check(cublasStatus_t status, const char *what);

#endif
#endif
