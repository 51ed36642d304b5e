/* A stand-in for NVIDIA's driver that lists GPUs and runs nothing. It lacks what came after CUDA
 * 12.0. DOUBLE_GPUS has two digits of compute capability and a letter on the bus for each GPU, as
 * in "90a61b"; DOUBLE_VERSION, if set, is the driver's. */
#ifdef KILN_WITH_CUDA
#include "tensor/toolchain/cuda_driver.h"
#include "tensor/toolchain/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *gpus(void) {
    const char *list = getenv("DOUBLE_GPUS");
    return list ? list : "";
}

static CUresult succeed(void) { return CUDA_SUCCESS; }
static CUresult refuse(void) { return CUDA_ERROR_NOT_SUPPORTED; }
static CUresult start(void) { return *gpus() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }

static CUresult get_version(int *version) {
    const char *given = getenv("DOUBLE_VERSION");
    *version = given ? (int)strtol(given, NULL, 10) : CUDA_VERSION / 1000 * 1000;
    return CUDA_SUCCESS;
}

static CUresult get_count(int *count) {
    *count = (int)strlen(gpus()) / 3;
    return CUDA_SUCCESS;
}

static CUresult get_device(CUdevice *device, int ordinal) {
    *device = ordinal;
    return CUDA_SUCCESS;
}

static CUresult get_attribute(int *value, CUdevice_attribute which, CUdevice device) {
    *value = gpus()[3 * device + (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)] - '0';
    return CUDA_SUCCESS;
}

static CUresult get_bus_id(char *id, int capacity, CUdevice device) {
    snprintf(id, (size_t)capacity, "%c", gpus()[3 * device + 2]);
    return CUDA_SUCCESS;
}

static void *find(const char *symbol) {
    const struct {
        const char *symbol;
        void *function;
    } known[] = {{"cuInit", start},
                 {"cuDriverGetVersion", get_version},
                 {"cuDeviceGetCount", get_count},
                 {"cuDeviceGet", get_device},
                 {"cuDeviceGetAttribute", get_attribute},
                 {"cuDeviceGetPCIBusId", get_bus_id},
                 {"cuCtxGetCurrent", succeed},
                 {"cuCtxSetCurrent", succeed},
                 {"cuDevicePrimaryCtxRetain", succeed},
                 {"cuEventElapsedTime_v2", NULL},
                 {"cuCtxGetDevice_v2", NULL},
                 {"cuCtxSynchronize_v2", NULL}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(known[i].symbol, symbol) == 0) return known[i].function;
    return refuse;
}

/* The loader calls a resolver when its symbol is looked up. */
#define EXPORT(name)                                                                               \
    __attribute__((used)) static __typeof__(cu##name) *find_##name(void) {                         \
        return find(KILN_QUOTE(cu##name));                                                         \
    }                                                                                              \
    __typeof__(cu##name) cu##name __attribute__((ifunc("find_" #name)));
KILN_CUDA_FUNCTIONS(EXPORT)
#endif
