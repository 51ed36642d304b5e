/* OpenBLAS on the host.
 *
 * The loader gives a name to the first library that has it, so a program linked with GSL's CBLAS or
 * the reference LAPACK ahead of Kiln would replace these routines by ones twenty times slower. Kiln
 * therefore has hidden definitions of those that it calls, which ask OpenBLAS itself for its own.
 */
#include "tensor/blas.h"

#include <assert.h>
#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

/* OpenBLAS exports these, but its headers declare only BLAS. */
void spotrf_(const char *triangle, const blasint *size, float *a, const blasint *stride,
             blasint *failed_at);
void dpotrf_(const char *triangle, const blasint *size, double *a, const blasint *stride,
             blasint *failed_at);

#define ROUTINES(X) X(cblas_dgemm) X(cblas_strsm) X(cblas_dtrsm) X(spotrf_) X(dpotrf_)

static struct {
#define X(name) __typeof__(name) *(name);
    ROUTINES(X)
#undef X
} openblas;

static void find_routines(void) {
    Dl_info library = {0};
    dladdr(dlsym(RTLD_DEFAULT, "openblas_get_config"), &library);
    void *handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    assert(handle); /* Kiln is linked with it */
#define X(name) *(void **)&openblas.name = dlsym(handle, #name);
    ROUTINES(X)
#undef X
}

/* In a build for OpenMP the number of threads belongs to the calling thread, and setting it
 * reallocates buffers that all threads share. */
void kiln_blas_keep_serial(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static _Thread_local bool is_serial;
    if (is_serial) return;
    pthread_mutex_lock(&lock);
    if (!openblas.cblas_dgemm) find_routines();
    openblas_set_num_threads(1);
    pthread_mutex_unlock(&lock);
    is_serial = true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `real` is a type. */
#define DEFINE_ROUTINES(real, trsm, potrf)                                                         \
    void trsm(enum CBLAS_ORDER order, enum CBLAS_SIDE side, enum CBLAS_UPLO triangle,              \
              enum CBLAS_TRANSPOSE form, enum CBLAS_DIAG diagonal, blasint m, blasint n,           \
              real alpha, const real *a, blasint lda, real *b, blasint ldb) {                      \
        kiln_blas_keep_serial();                                                                   \
        openblas.trsm(order, side, triangle, form, diagonal, m, n, alpha, a, lda, b, ldb);         \
    }                                                                                              \
    void potrf(const char *triangle, const blasint *size, real *a, const blasint *stride,          \
               blasint *failed_at) {                                                               \
        kiln_blas_keep_serial();                                                                   \
        openblas.potrf(triangle, size, a, stride, failed_at);                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the names are OpenBLAS's. */
void cblas_dgemm(enum CBLAS_ORDER order, enum CBLAS_TRANSPOSE form_a, enum CBLAS_TRANSPOSE form_b,
                 blasint m, blasint n, blasint k, double alpha, const double *a, blasint lda,
                 const double *b, blasint ldb, double beta, double *c, blasint ldc) {
    kiln_blas_keep_serial();
    openblas.cblas_dgemm(order, form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

DEFINE_ROUTINES(float, cblas_strsm, spotrf_)
DEFINE_ROUTINES(double, cblas_dtrsm, dpotrf_)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
