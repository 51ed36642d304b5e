/* Which devices a process uses, and with how many workers. */
#ifndef KILN_PARALLEL_PLACEMENT_PLACEMENT_H
#define KILN_PARALLEL_PLACEMENT_PLACEMENT_H

#include "base/cores.h"
#include "base/launcher.h"
#include "tensor/program.h"

enum { KILN_MAX_GPUS = 64 }; /* in one process */

typedef struct kiln_placement {
    kiln_backend_kind backend;
    int workers; /* in this process */
    int threads; /* that share each CPU worker's passes; 0 is one */
    int gpus[KILN_MAX_GPUS];
    int gpu_count; /* 0 off the GPU; worker i of this process takes gpus[i % gpu_count] */
    /* The GPUs that this process could use, before it leaves its neighbours their shares. */
    int offered[KILN_MAX_GPUS], offered_count;
    bool one_per_gpu;  /* the number of workers is to follow the share */
    char warning[512]; /* why `auto` passed over a GPU, or "" */
    bool alone;        /* the caller may set this to leave the other processes out of the team */
} kiln_placement;

/* `workers` counts those of this process, and 0 asks for the default: one for each GPU, or on the
 * CPU as many cores as `work` can use (one if it is NULL). The call is cheap and talks to nobody,
 * so resolve once to learn the backend, and again when the work is known. It supposes that the
 * processes on a machine see the same GPUs; a team finds out. */
kiln_status kiln_placement_resolve(const char *device, int workers, const kiln_work *work,
                                   kiln_placement *placement);

/* The device of this process's worker number `index`. */
kiln_device kiln_placement_device(const kiln_placement *placement, int index);

/* Adds, for instance, "cpu, 4 workers" or "cuda:0,2, 2 workers in each of 3 processes". */
void kiln_placement_describe(const kiln_placement *placement, kiln_text *text);

/* "reference", "cpu" or "cuda". */
const char *kiln_backend_name(kiln_backend_kind backend);

/* ---- On a machine that is described, not probed ---- */

typedef struct kiln_gpu_survey {
    int visible;
    uint64_t unusable; /* a bit for each of the first KILN_MAX_GPUS */
    char why[400];     /* of the first of those, or of a driver that cannot be used; else "" */
} kiln_gpu_survey;

/* kiln_placement_resolve, for a process that sees those GPUs. */
kiln_status kiln_placement_among(const kiln_gpu_survey *gpus, const char *device, int workers,
                                 const kiln_work *work, kiln_placement *placement);

/* The identities of the GPUs that one process is offered, in their order, and then zeros. */
typedef struct kiln_gpu_view {
    uint64_t gpus[KILN_MAX_GPUS];
} kiln_gpu_view;

/* Keeps the share of process `own`. GPUs are divided among the processes that see them. */
void kiln_placement_divide(kiln_placement *placement, const kiln_gpu_view *views, int processes,
                           int own);

#endif
