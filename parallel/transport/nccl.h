/* NCCL, loaded on demand, and its non-blocking communicators. Nothing here waits for another
 * rank: after a call, poll kiln_communicator_ready under a deadline. */
#ifndef KILN_PARALLEL_TRANSPORT_NCCL_H
#define KILN_PARALLEL_TRANSPORT_NCCL_H

#include "tensor/program.h"

typedef struct kiln_nccl kiln_nccl;
typedef struct ncclComm kiln_communicator;

typedef struct kiln_nccl_id {
    char bytes[128];
} kiln_nccl_id;

/* Whether none is named in KILN_NCCL_LIBRARY, and none loads. Records no error. */
bool kiln_nccl_is_absent(void);

/* Loads the library, which then stays, and sets its environment for such a job. */
kiln_nccl *kiln_nccl_create(bool one_process, bool shared_gpus);
void kiln_nccl_destroy(kiln_nccl *nccl);

/* Collectives of two communicators on the same GPUs can deadlock, so teams take turns to run. */
void kiln_nccl_take_turn(void);
void kiln_nccl_end_turn(void);

kiln_status kiln_nccl_make_id(const kiln_nccl *nccl, kiln_nccl_id *id);

/* For this thread's current GPU. If *communicator is set, abort it even after a failure. */
kiln_status kiln_communicator_start(const kiln_nccl *nccl, const kiln_nccl_id *id, int rank,
                                    int count, kiln_communicator **communicator);

/* Both arrays in one group. The sum is on the stream once the communicator is ready again. */
kiln_status kiln_communicator_sum(const kiln_nccl *nccl, kiln_communicator *communicator,
                                  const kiln_exchange *exchange);

/* Fails if NCCL has met an error. */
kiln_status kiln_communicator_ready(const kiln_nccl *nccl, kiln_communicator *communicator,
                                    bool *ready);

/* Ends its kernels and frees it. Unlike ncclCommDestroy, this needs nothing from other ranks. */
void kiln_communicator_abort(const kiln_nccl *nccl, kiln_communicator *communicator);

#endif
