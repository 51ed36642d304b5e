/* Placement on a machine that is described, not probed. */
#ifndef KILN_PARALLEL_PLACEMENT_PLACEMENT_H
#define KILN_PARALLEL_PLACEMENT_PLACEMENT_H

#include "parallel/team/team.h"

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
