/* The workers' GPU table, on the CUDA driver. */
#include "parallel/transport/gpu.h"

#include "base/error.h"
#include "tensor/toolchain/cuda_driver.h"

#ifdef KILN_WITH_CUDA

static kiln_status find_device(int ordinal, CUdevice *device) {
    return kiln_cuda_check(kiln_cuda()->DeviceGet(device, ordinal), "finding a worker's GPU");
}

static kiln_status bus_id(int ordinal, char id[KILN_BUS_ID_BYTES]) {
    CUdevice device;
    if (find_device(ordinal, &device) != KILN_OK) return KILN_FAILED;
    return kiln_cuda_check(kiln_cuda()->DeviceGetPCIBusId(id, KILN_BUS_ID_BYTES, device),
                           "identifying a GPU");
}

/* The primary context is never released. As under the CUDA runtime it lasts for the process,
 * since making it again for each fit would take a good part of a second. */
static kiln_status enter(int ordinal, void **previous) {
    const kiln_cuda_api *cuda = kiln_cuda();
    CUdevice device;
    CUcontext before = NULL, context = NULL;
    if (find_device(ordinal, &device) != KILN_OK) return KILN_FAILED;
    CUresult result = cuda->CtxGetCurrent(&before);
    if (result == CUDA_SUCCESS) result = cuda->DevicePrimaryCtxRetain(&context, device);
    if (result == CUDA_SUCCESS) result = cuda->CtxSetCurrent(context);
    *previous = before;
    return kiln_cuda_check(result, "opening a worker's GPU");
}

static void leave(void *previous) { kiln_cuda()->CtxSetCurrent(previous); }

static kiln_status query(void *stream, bool *idle) {
    CUresult result = kiln_cuda()->StreamQuery(stream);
    *idle = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? KILN_OK : kiln_cuda_check(result, "a step");
}

static kiln_status pin(size_t bytes, void **memory) {
    return kiln_cuda_check(kiln_cuda()->MemHostAlloc(memory, bytes, 0),
                           "pinning host memory for an exchange");
}

static void unpin(void *memory) { kiln_cuda()->MemFreeHost(memory); }

static kiln_status download(void *host, const void *device, size_t bytes, void *stream) {
    return kiln_cuda_check(kiln_cuda()->MemcpyDtoHAsync(host, (uintptr_t)device, bytes, stream),
                           "copying an exchange from the GPU");
}

static kiln_status upload(void *device, const void *host, size_t bytes, void *stream) {
    return kiln_cuda_check(kiln_cuda()->MemcpyHtoDAsync((uintptr_t)device, host, bytes, stream),
                           "copying an exchange to the GPU");
}

const kiln_gpu_api *kiln_gpu_driver(void) {
    static const kiln_gpu_api driver = {bus_id, enter, leave, query, pin, unpin, download, upload};
    return kiln_cuda() ? &driver : NULL;
}

#else

const kiln_gpu_api *kiln_gpu_driver(void) {
    kiln_fail("the workers need a GPU, but %s", kiln_cuda_absence());
    return NULL;
}

#endif
