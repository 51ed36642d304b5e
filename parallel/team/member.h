/* The inside of a team and of its workers. */
#ifndef KILN_PARALLEL_TEAM_MEMBER_H
#define KILN_PARALLEL_TEAM_MEMBER_H

#include "base/thread_pool.h"
#include "parallel/team/team.h"
#include "parallel/transport/nccl.h"
#include "parallel/transport/thread_group.h"

typedef struct kiln_member {
    kiln_worker worker; /* first, so that a worker is its member */
    kiln_reducer reducer;
    kiln_team *team;
    kiln_status status;              /* of its latest task */
    kiln_communicator *communicator; /* made by the first sum that needs it, and after a failure */
    int64_t sums;                    /* given to NCCL since it last rested */
    int queued;                      /* of those, since its stream was last idle */
    void *pinned;
    size_t pinned_bytes;
} kiln_member;

struct kiln_team {
    kiln_placement placement;
    int first_rank, size;
    kiln_alarm alarm;
    kiln_thread_pool *threads;
    kiln_thread_group *thread_group;
    kiln_process_group *process_group; /* NULL in one process */
    const kiln_gpu_api *gpu;           /* NULL on the CPU */
    kiln_nccl *nccl;                   /* NULL if exchanges pass through the host */
    bool lacks_nccl;                   /* which it would have used */
    unsigned fork_depth;               /* of the process that has its threads */
    atomic_int communicators;          /* that exist */
    atomic_int communicating;          /* workers that may have sums under way */
    kiln_task task;
    void *context;
    kiln_member members[];
};

static inline kiln_member *kiln_member_of(kiln_worker *worker) { return (kiln_member *)worker; }

/* Leaves the placement with this process's share of the GPUs that others see too. */
kiln_status kiln_team_divide_gpus(kiln_team *team);
/* Ranks the workers of all processes and chooses how they exchange; the process group's run is
 * open. */
kiln_status kiln_team_setup(kiln_team *team);

/* Combines an array of each process in place, in the same way; does nothing in one process. */
kiln_status kiln_team_combine(kiln_team *team, kiln_call_kind kind, void *data, int64_t bytes);

/* A collective on host memory. A failure has gone through kiln_member_stop. */
kiln_status kiln_member_reduce(kiln_member *member, const kiln_packet *packet);

/* Raises the alarm with this thread's error, aborts its GPU's collectives, and fails. */
kiln_status kiln_member_stop(kiln_member *member);

void kiln_member_disconnect(kiln_member *member);

/* Notes that the worker has no sums under way. Its next one first waits for all the others. */
void kiln_member_rest(kiln_member *member);

kiln_reducer kiln_member_reducer(void);

#endif
