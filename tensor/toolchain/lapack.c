/* OpenBLAS's triangular routines. */
#include "tensor/toolchain/lapack.h"

#include "tensor/blas.h"

#include <cblas.h>
#include <math.h>

/* OpenBLAS exports these, but its headers declare only BLAS. */
void spotrf_(const char *triangle, const blasint *size, float *a, const blasint *stride,
             blasint *failed_at);
void dpotrf_(const char *triangle, const blasint *size, double *a, const blasint *stride,
             blasint *failed_at);

void kiln_lapack_cholesky(int64_t wide, void *a, int64_t size) {
    kiln_blas_keep_serial();
    blasint n = (blasint)size, failed_at = 0;
    if (wide)
        dpotrf_("L", &n, a, &n, &failed_at);
    else
        spotrf_("L", &n, a, &n, &failed_at);
    for (int64_t i = failed_at - 1; failed_at > 0 && i < size; i++) {
        if (wide)
            ((double *)a)[i * (size + 1)] = NAN;
        else
            ((float *)a)[i * (size + 1)] = NAN;
    }
}

void kiln_lapack_solve(int64_t wide, void *lower, int64_t size, void *columns, int64_t count,
                       int64_t transposed) {
    kiln_blas_keep_serial();
    enum CBLAS_TRANSPOSE form = transposed ? CblasTrans : CblasNoTrans;
    blasint n = (blasint)size, sides = (blasint)count;
    if (wide)
        cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, form, CblasNonUnit, n, sides, 1, lower, n,
                    columns, n);
    else
        cblas_strsm(CblasColMajor, CblasLeft, CblasLower, form, CblasNonUnit, n, sides, 1, lower, n,
                    columns, n);
}
