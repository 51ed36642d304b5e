/* The CUDA driver, loaded at run time. */
#include "tensor/toolchain/cuda_driver.h"

#ifdef KILN_WITH_CUDA
#include "tensor/error.h"
#include "tensor/toolchain/library.h"

#include <pthread.h>
#include <stdio.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static kiln_cuda_api api;
static int device_count;
static char absence[640];

static const char *error_name(CUresult result) {
    const char *name = NULL;
    return api.GetErrorName && api.GetErrorName(result, &name) == CUDA_SUCCESS ? name : "unknown";
}

static const char *error_text(CUresult result) {
    const char *text = NULL;
    return api.GetErrorString && api.GetErrorString(result, &text) == CUDA_SUCCESS ? text : "error";
}

static void load(void) {
#define SYMBOL(name) {KILN_QUOTE(cu##name), offsetof(kiln_cuda_api, name)},
    static const kiln_symbol symbols[] = {KILN_CUDA_FUNCTIONS(SYMBOL)};
    kiln_library driver = {0};
    if (!kiln_library_load(&driver, "libcuda.so.1", symbols, sizeof symbols / sizeof *symbols,
                           &api)) {
        api = (kiln_cuda_api){0};
        snprintf(absence, sizeof absence, "NVIDIA's driver for CUDA %d or later did not load (%s)",
                 CUDA_VERSION / 1000, driver.problem);
        return;
    }
    int count = 0;
    CUresult result = api.Init(0);
    if (result == CUDA_SUCCESS) result = api.DeviceGetCount(&count);
    if (result != CUDA_SUCCESS)
        snprintf(absence, sizeof absence, "NVIDIA's driver did not start: %s (%s)",
                 error_text(result), error_name(result));
    else if (count == 0)
        snprintf(absence, sizeof absence, "NVIDIA's driver sees no GPU");
    else
        device_count = count;
}

int kiln_cuda_device_count(void) {
    pthread_once(&once, load);
    return device_count;
}

const char *kiln_cuda_absence(void) {
    pthread_once(&once, load);
    return absence;
}

const kiln_cuda_api *kiln_cuda(void) {
    if (kiln_cuda_device_count() > 0) return &api;
    kiln_fail("no GPU can be used: %s", absence);
    return NULL;
}

kiln_status kiln_cuda_check(CUresult result, const char *what) {
    if (result == CUDA_SUCCESS) return KILN_OK;
    pthread_once(&once, load);
    return kiln_fail("CUDA failed in %s: %s (%s, %d)", what, error_text(result), error_name(result),
                     (int)result);
}

#else

int kiln_cuda_device_count(void) { return 0; }

const char *kiln_cuda_absence(void) { return "this build of Kiln has no CUDA support"; }

#endif
