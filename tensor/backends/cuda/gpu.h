/* The cuda backend's state, shared by its files. */
#ifndef KILN_TENSOR_BACKENDS_CUDA_GPU_H
#define KILN_TENSOR_BACKENDS_CUDA_GPU_H

#include "tensor/backends/compiled.h"
#include "tensor/backends/feed.h"
#include "tensor/toolchain/cuda_driver.h"
#include "tensor/toolchain/cusolver.h"

#ifdef KILN_WITH_CUDA

/* The launches between two all-reduces, or of a whole step. cuBLAS is given a variable's address,
 * which alternates, so there is a graph for each parity of the step. */
typedef struct kiln_launch_range {
    int first, last;
    CUgraphExec graphs[2];
} kiln_launch_range;

typedef struct kiln_gpu {
    kiln_compiled compiled;
    kiln_program *program;
    const kiln_cuda_api *cu;
    const kiln_cublas_api *blas; /* NULL unless a product needs it */
    CUdevice device;
    CUcontext context;
    CUmodule modules[KILN_MOST_MODULES];
    CUfunction *functions;       /* by launch */
    CUevent *events;             /* likewise, and one more */
    CUdeviceptr *long_arguments; /* likewise; 0 unless there are too many to pass */
    /* The first stream runs everything; the others exist to give captured graphs branches. */
    CUstream streams[KILN_STREAMS];
    cublasHandle_t handles[KILN_STREAMS];
    CUdeviceptr ones;                /* which add up the slices of a product */
    const kiln_cusolver_api *solver; /* NULL unless a factor needs it */
    void *solver_handle;
    CUdeviceptr solver_workspace;
    int solver_elements;
    kiln_launch_range *stretches;
    int stretch_count, graph_steps;
    CUgraphExec many_steps; /* `graph_steps` from an even one; NULL if there are all-reduces */
    int64_t *control;       /* a pinned copy of the device's */
    void *pinned;           /* for reads; or NULL */
    size_t pinned_bytes;
    bool starts_early; /* a kernel may start before those that it needs have ended */
    bool broken;       /* after an aborted all-reduce, the state cannot be trusted */
    kiln_feed *feed;   /* NULL unless it streams */
    CUstream feed_stream;
} kiln_gpu;

#define KILN_DID(call, what) (kiln_cuda_check(call, what) == KILN_OK)

/* ---- cuda.c ---- */

/* Make the GPU's context current, and restore the thread's own. */
bool kiln_gpu_enter(kiln_gpu *gpu);
kiln_status kiln_gpu_leave(kiln_gpu *gpu, bool ok);

/* ---- kernels.c ---- */

/* Compiles and loads the plan's source, and fits each grid to what is resident. */
bool kiln_gpu_load_kernels(kiln_gpu *gpu, int architecture);
/* Fills each launch's arguments, and copies to the GPU those that are too many to pass. */
bool kiln_gpu_bind_kernels(kiln_gpu *gpu);

/* ---- calls.c ---- */

bool kiln_gpu_start_libraries(kiln_gpu *gpu);
void kiln_gpu_stop_libraries(kiln_gpu *gpu);
bool kiln_gpu_call(kiln_gpu *gpu, const kiln_launch *launch, int stream, kiln_moment at);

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
kiln_launch_timer kiln_gpu_time_launch;

/* ---- feed.c. None does anything for a plan that streams nothing. ---- */

bool kiln_gpu_start_feed(kiln_gpu *gpu);
void kiln_gpu_stop_feed(kiln_gpu *gpu);
/* While no step is queued: returns once the GPU has the window of the program's step. */
bool kiln_gpu_feed_now(kiln_gpu *gpu);
/* While steps of that window run: prepares the next two. */
bool kiln_gpu_feed_ahead(kiln_gpu *gpu);

/* ---- port.c ---- */

kiln_status kiln_gpu_open_port(kiln_port *port);
kiln_status kiln_gpu_call_port(kiln_port *port);
void kiln_gpu_close_port(kiln_port *port);

#endif
#endif
