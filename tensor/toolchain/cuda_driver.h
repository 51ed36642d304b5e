/* The CUDA driver, loaded at run time so that a program starts on a machine without it. */
#ifndef KILN_TENSOR_TOOLCHAIN_CUDA_DRIVER_H
#define KILN_TENSOR_TOOLCHAIN_CUDA_DRIVER_H

#include <kiln/base.h>

/* 0 without a driver, or in a build without CUDA. Records no error. */
int kiln_cuda_device_count(void);

/* Why kiln_cuda_device_count() is 0, as a phrase for an error message; "" if it is not. */
const char *kiln_cuda_absence(void);

/* Whether that is for want of a working driver, on a machine that may well have a GPU. */
bool kiln_cuda_driver_is_faulty(void);

/* A GPU's compute capability, as in sm_90; 0, with an error, if the driver does not give it. */
int kiln_cuda_architecture(int ordinal);

/* The bytes that are free on a GPU, which this starts; 0, with an error, if it cannot. */
int64_t kiln_cuda_free_memory(int ordinal);

#ifdef KILN_WITH_CUDA
#include <cuda.h>

/* cuda.h maps a name to its current version (cuMemAlloc to cuMemAlloc_v2). Both the member's type
 * and the symbol that is loaded go through that mapping, so they always agree. A driver that lacks
 * one is not used, so list none that is newer than the first release of the major version. */
/* clang-format off */
#define KILN_CUDA_FUNCTIONS(X) \
    X(Init) X(DriverGetVersion) X(GetErrorName) X(GetErrorString) X(DeviceGetCount) X(DeviceGet) \
    X(DeviceGetAttribute) X(DeviceGetPCIBusId) X(DevicePrimaryCtxRetain) X(CtxGetCurrent) \
    X(CtxSetCurrent) X(CtxPushCurrent) X(CtxPopCurrent) X(ModuleLoadData) X(ModuleUnload) \
    X(ModuleGetFunction) X(FuncGetAttribute) X(FuncSetAttribute) \
    X(OccupancyMaxActiveBlocksPerMultiprocessor) \
    X(MemGetInfo) X(MemAlloc) X(MemFree) X(MemAllocHost) X(MemHostAlloc) X(MemFreeHost) \
    X(MemsetD8Async) X(MemcpyHtoD) X(MemcpyDtoH) X(MemcpyHtoDAsync) X(MemcpyDtoHAsync) \
    X(MemcpyDtoDAsync) X(StreamCreate) X(StreamDestroy) X(StreamQuery) X(StreamSynchronize) \
    X(StreamWaitEvent) X(EventCreate) X(EventDestroy) X(EventRecord) X(StreamBeginCapture) \
    X(StreamEndCapture) X(GraphInstantiateWithFlags) X(GraphUpload) X(GraphLaunch) \
    X(GraphExecDestroy) X(GraphDestroy) X(LaunchKernelEx) X(MemAllocManaged)
/* clang-format on */

typedef struct kiln_cuda_api {
#define KILN_MEMBER(name) __typeof__(cu##name) *(name);
    KILN_CUDA_FUNCTIONS(KILN_MEMBER)
#undef KILN_MEMBER
} kiln_cuda_api;

/* The driver, initialised; or NULL, with an error that names the cause. */
const kiln_cuda_api *kiln_cuda(void);

/* Records an error unless the result is success. `what` is a phrase such as "loading a kernel". */
kiln_status kiln_cuda_check(CUresult result, const char *what);

#endif
#endif
