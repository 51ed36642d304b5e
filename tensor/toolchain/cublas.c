/* cuBLAS, loaded at run time. */
#include "tensor/toolchain/cublas.h"

#ifdef KILN_WITH_CUDA
#include "base/error.h"
#include "tensor/toolchain/cuda_toolkit.h"
#include "tensor/toolchain/library.h"

#include <pthread.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static kiln_library library;
static kiln_cublas_api api;

static void load(void) {
#define SYMBOL(name) {KILN_QUOTE(cublas##name), offsetof(kiln_cublas_api, name)},
    static const kiln_symbol symbols[] = {KILN_CUBLAS_FUNCTIONS(SYMBOL)};
    const char *name = "libcublas.so." KILN_QUOTE(CUBLAS_VER_MAJOR);
    char path[PATH_MAX];
    kiln_library_load(&library, kiln_toolkit_library(name, path) ? path : name, symbols,
                      sizeof symbols / sizeof *symbols, &api);
}

const kiln_cublas_api *kiln_cublas(void) {
    pthread_once(&once, load);
    if (library.handle) return &api;
    kiln_fail("cuBLAS did not load (%s): install it, or set CUDA_HOME to the CUDA toolkit's folder",
              library.problem);
    return NULL;
}

kiln_status kiln_cublas_check(cublasStatus_t status, const char *what) {
    if (status == CUBLAS_STATUS_SUCCESS) return KILN_OK;
    if (!kiln_cublas()) return KILN_FAILED;
    return kiln_fail("cuBLAS failed in %s: %s (%d)", what, api.GetStatusString(status),
                     (int)status);
}

#endif
