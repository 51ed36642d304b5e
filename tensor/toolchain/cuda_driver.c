/* The CUDA driver, loaded at run time. */
#include "tensor/toolchain/cuda_driver.h"

#include "base/error.h"

#ifdef KILN_WITH_CUDA
#include "tensor/toolchain/library.h"

#include <pthread.h>
#include <stdio.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static kiln_cuda_api api;
static int device_count;
static bool faulty;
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
    /* Every driver has these, and can say with them why the others are missing. */
    static const kiln_symbol oldest[] = {SYMBOL(Init) SYMBOL(DriverGetVersion) SYMBOL(GetErrorName)
                                             SYMBOL(GetErrorString) SYMBOL(DeviceGetCount)};
    const char *file = "libcuda.so.1";
    kiln_library driver = {0};
    if (!kiln_library_load(&driver, file, oldest, sizeof oldest / sizeof *oldest, &api)) {
        api = (kiln_cuda_api){0};
        snprintf(absence, sizeof absence, "NVIDIA's driver did not load (%s)", driver.problem);
        return;
    }
    int count = 0, version = 0;
    CUresult result = api.Init(0);
    if (result == CUDA_SUCCESS) result = api.DeviceGetCount(&count);
    if (result == CUDA_SUCCESS) result = api.DriverGetVersion(&version);
    if (result != CUDA_SUCCESS)
        snprintf(absence, sizeof absence, "NVIDIA's driver did not start: %s (%s)",
                 error_text(result), error_name(result));
    else if (count == 0)
        snprintf(absence, sizeof absence, "NVIDIA's driver sees no GPU");
    else if (version / 1000 < CUDA_VERSION / 1000)
        snprintf(absence, sizeof absence,
                 "NVIDIA's driver supports CUDA %d.%d, and Kiln was built with CUDA %d; update the "
                 "driver, or build Kiln with an older toolkit",
                 version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
    else if (!kiln_library_load(&driver, file, symbols, sizeof symbols / sizeof *symbols, &api))
        snprintf(absence, sizeof absence, "NVIDIA's driver did not load (%s)", driver.problem);
    else
        device_count = count;
    faulty = result == CUDA_SUCCESS
                 ? device_count < count
                 : result != CUDA_ERROR_NO_DEVICE && result != CUDA_ERROR_STUB_LIBRARY;
}

int kiln_cuda_device_count(void) {
    pthread_once(&once, load);
    return device_count;
}

const char *kiln_cuda_absence(void) {
    pthread_once(&once, load);
    return absence;
}

bool kiln_cuda_driver_is_faulty(void) {
    pthread_once(&once, load);
    return faulty;
}

int kiln_cuda_architecture(int ordinal) {
    if (!kiln_cuda()) return 0;
    CUdevice device = 0;
    int major = 0, minor = 0;
    CUresult result = api.DeviceGet(&device, ordinal);
    if (result == CUDA_SUCCESS)
        result =
            api.DeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    if (result == CUDA_SUCCESS)
        result =
            api.DeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    return kiln_cuda_check(result, "asking about a GPU") == KILN_OK ? 10 * major + minor : 0;
}

int64_t kiln_cuda_free_memory(int ordinal) {
    if (!kiln_cuda()) return 0;
    CUdevice device = 0;
    CUcontext context = NULL;
    size_t available = 0, total = 0;
    CUresult result = api.DeviceGet(&device, ordinal);
    if (result == CUDA_SUCCESS) result = api.DevicePrimaryCtxRetain(&context, device);
    if (result == CUDA_SUCCESS) result = api.CtxPushCurrent(context);
    if (result == CUDA_SUCCESS) {
        result = api.MemGetInfo(&available, &total);
        api.CtxPopCurrent(&context);
    }
    return kiln_cuda_check(result, "asking about a GPU") == KILN_OK ? (int64_t)available : 0;
}

const kiln_cuda_api *kiln_cuda(void) {
    if (kiln_cuda_device_count() > 0) return &api;
    kiln_fail("no GPU can be used: %s", absence);
    return NULL;
}

kiln_status kiln_cuda_check(CUresult result, const char *what) {
    if (result == CUDA_SUCCESS) return KILN_OK;
    pthread_once(&once, load);
    return kiln_fail_as(result == CUDA_ERROR_OUT_OF_MEMORY ? KILN_ERROR_MEMORY : KILN_ERROR_OTHER,
                        "CUDA failed in %s: %s (%s, %d)", what, error_text(result),
                        error_name(result), (int)result);
}

#else

int kiln_cuda_device_count(void) { return 0; }

const char *kiln_cuda_absence(void) { return "this build of Kiln has no CUDA support"; }

bool kiln_cuda_driver_is_faulty(void) { return false; }

int kiln_cuda_architecture(int ordinal) {
    kiln_fail("there is no GPU %d: %s", ordinal, kiln_cuda_absence());
    return 0;
}

int64_t kiln_cuda_free_memory(int ordinal) { return kiln_cuda_architecture(ordinal); }
#endif
