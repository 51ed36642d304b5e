/* cuSOLVER, loaded at run time. */
#include "tensor/toolchain/cusolver.h"

#ifdef KILN_WITH_CUDA
#include "base/error.h"
#include "tensor/toolchain/cuda_toolkit.h"

#include <stdio.h>

static kiln_library library;
static kiln_cusolver_api api;

const kiln_cusolver_api *kiln_cusolver(void) {
#define SYMBOL(name)                                                                               \
    { "cusolverDn" #name, offsetof(kiln_cusolver_api, name) }
    static const kiln_symbol symbols[] = {SYMBOL(Create),
                                          SYMBOL(Destroy),
                                          SYMBOL(SetStream),
                                          SYMBOL(Spotrf_bufferSize),
                                          SYMBOL(Dpotrf_bufferSize),
                                          SYMBOL(Spotrf),
                                          SYMBOL(Dpotrf)};
    char name[32];
    snprintf(name, sizeof name, "libcusolver.so.%d", CUBLAS_VER_MAJOR - 1); /* it is one behind */
    return kiln_toolkit_load(&library, "cuSOLVER", name, symbols, sizeof symbols / sizeof *symbols,
                             &api);
}

kiln_status kiln_cusolver_check(int status) {
    return status ? kiln_fail("cuSOLVER failed in a Cholesky factor, with status %d", status)
                  : KILN_OK;
}

#endif
