/* The cuda backend's state, shared by its files. */
#ifndef KILN_TENSOR_BACKENDS_CUDA_GPU_H
#define KILN_TENSOR_BACKENDS_CUDA_GPU_H

#include "tensor/backends/compiled.h"
#include "tensor/toolchain/cublas.h"
#include "tensor/toolchain/cuda_driver.h"

#ifdef KILN_WITH_CUDA

enum { KILN_STREAMS = 4, KILN_GRAPH_STEPS = 16 };

/* The launches between two all-reduces, or of a whole step. cuBLAS is given a variable's address,
 * which alternates, so there is a graph for each parity of the step. */
typedef struct kiln_stretch {
    int first, last;
    CUgraphExec graphs[2];
} kiln_stretch;

typedef struct kiln_gpu {
    kiln_compiled compiled;
    kiln_program *program;
    const kiln_cuda_api *cu;
    const kiln_cublas_api *blas; /* NULL unless a product needs it */
    CUdevice device;
    CUcontext context;
    CUmodule modules[KILN_MOST_MODULES];
    CUfunction *functions; /* by launch */
    CUevent *events;       /* likewise; NULL if the graphs have no branches */
    /* The first stream runs everything; the others exist to give captured graphs branches. */
    CUstream streams[KILN_STREAMS];
    cublasHandle_t handles[KILN_STREAMS];
    CUdeviceptr workspace;
    kiln_stretch *stretches;
    int stretch_count, first_of_step;
    CUgraphExec many_steps; /* from an even step; NULL if there are all-reduces */
    int64_t *control;       /* a pinned copy of the device's */
    bool broken;            /* after an aborted all-reduce, the state cannot be trusted */
} kiln_gpu;

#define KILN_DID(call, what) (kiln_cuda_check(call, what) == KILN_OK)

/* ---- cuda.c ---- */

/* Make the GPU's context current, and restore the thread's own. */
bool kiln_gpu_enter(kiln_gpu *gpu);
kiln_status kiln_gpu_leave(kiln_gpu *gpu, bool ok);

/* ---- kernels.c ---- */

/* Compiles and loads the plan's source, and fits each grid to what is resident. */
bool kiln_gpu_load_kernels(kiln_gpu *gpu, int architecture);

/* ---- launch.c ---- */

kiln_status kiln_gpu_run_once(kiln_gpu *gpu);
kiln_status kiln_gpu_capture(kiln_gpu *gpu);
/* Queues the steps, supposing that all commit. */
kiln_status kiln_gpu_queue(kiln_gpu *gpu, int64_t steps);
kiln_status kiln_gpu_wait(kiln_gpu *gpu);
/* Captures what `work` issues to the first stream. */
bool kiln_gpu_record(kiln_gpu *gpu, bool (*work)(kiln_gpu *gpu, const void *context),
                     const void *context, CUgraphExec *replay);
/* Issues the launches of an even step that has no all-reduce. */
bool kiln_gpu_issue_step(kiln_gpu *gpu);

/* ---- port.c ---- */

kiln_status kiln_gpu_open_port(kiln_port *port);
kiln_status kiln_gpu_call_port(kiln_port *port);
void kiln_gpu_close_port(kiln_port *port);

#endif
#endif
