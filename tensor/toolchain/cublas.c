/* cuBLAS, loaded at run time. */
#include "tensor/toolchain/cublas.h"

#ifdef KILN_WITH_CUDA
#include "base/error.h"
#include "tensor/toolchain/cuda_toolkit.h"

static kiln_library library;
static kiln_cublas_api api;

const kiln_cublas_api *kiln_cublas(void) {
#define SYMBOL(name) {KILN_QUOTE(cublas##name), offsetof(kiln_cublas_api, name)},
    static const kiln_symbol symbols[] = {KILN_CUBLAS_FUNCTIONS(SYMBOL)};
    return kiln_toolkit_load(&library, "cuBLAS", "libcublas.so." KILN_QUOTE(CUBLAS_VER_MAJOR),
                             symbols, sizeof symbols / sizeof *symbols, &api);
}

kiln_status kiln_cublas_check(cublasStatus_t status, const char *what) {
    if (status == CUBLAS_STATUS_SUCCESS) return KILN_OK;
    if (!kiln_cublas()) return KILN_FAILED;
    return kiln_fail("cuBLAS failed in %s: %s (%d)", what, api.GetStatusString(status),
                     (int)status);
}

#endif
