/* cuSOLVER, loaded at run time. */
#include "tensor/toolchain/cusolver.h"

#ifdef KILN_WITH_CUDA
#include "base/error.h"
#include "tensor/toolchain/cuda_toolkit.h"
#include "tensor/toolchain/library.h"

#include <pthread.h>
#include <stdio.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static kiln_library library;
static kiln_cusolver_api api;

static void load(void) {
#define SYMBOL(name)                                                                               \
    { "cusolverDn" #name, offsetof(kiln_cusolver_api, name) }
    static const kiln_symbol symbols[] = {SYMBOL(Create),
                                          SYMBOL(Destroy),
                                          SYMBOL(SetStream),
                                          SYMBOL(Spotrf_bufferSize),
                                          SYMBOL(Dpotrf_bufferSize),
                                          SYMBOL(Spotrf),
                                          SYMBOL(Dpotrf)};
    char name[32], path[PATH_MAX];
    snprintf(name, sizeof name, "libcusolver.so.%d", CUBLAS_VER_MAJOR - 1); /* it is one behind */
    kiln_library_load(&library, kiln_toolkit_library(name, path) ? path : name, symbols,
                      sizeof symbols / sizeof *symbols, &api);
}

const kiln_cusolver_api *kiln_cusolver(void) {
    pthread_once(&once, load);
    if (library.handle) return &api;
    kiln_fail(
        "cuSOLVER did not load (%s): install it, or set CUDA_HOME to the CUDA toolkit's folder",
        library.problem);
    return NULL;
}

kiln_status kiln_cusolver_check(int status) {
    return status ? kiln_fail("cuSOLVER failed in a Cholesky factor, with status %d", status)
                  : KILN_OK;
}

#endif
