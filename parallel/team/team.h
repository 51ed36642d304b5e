/* Workers: the threads that carry them, and what they can do together.
 *
 * Under mpirun or srun a team spans all processes. Each of them then creates, runs and destroys
 * its teams in the same order, and a run fails in all of them or in none. */
#ifndef KILN_PARALLEL_TEAM_TEAM_H
#define KILN_PARALLEL_TEAM_TEAM_H

#include "parallel/placement/placement.h"
#include "parallel/transport/gpu.h"

/* ---- Teams ---- */

typedef struct kiln_team kiln_team;

/* Owned by the team, and the same object on the same thread in every run; worker 0 of a process
 * runs on whichever thread calls kiln_team_run. */
typedef struct kiln_worker {
    int rank, count;       /* among all workers of all processes; a process's ranks are adjacent */
    int index;             /* in this process: 0 to placement.workers - 1 */
    kiln_device device;    /* a GPU's primary context is current during a run */
    kiln_reducer *reducer; /* for kiln_shard; lives as long as the team, and works during runs */
} kiln_worker;

typedef kiln_status (*kiln_task)(kiln_worker *worker, void *context);

/* Starts the threads and meets the other processes; NULL on failure, and inside a worker. Several
 * teams may exist and run at once, each used by one thread at a time. */
kiln_team *kiln_team_create(const kiln_placement *placement);

/* kiln_team_create, with these GPUs if the placement's backend is KILN_CUDA. */
kiln_team *kiln_team_create_on(const kiln_placement *placement, const kiln_gpu_api *gpu);

/* Destroy the team's programs first, in a run. Accepts NULL, and leaves kiln_error() alone. */
void kiln_team_destroy(kiln_team *team);

/* Runs the task on every worker of this process, each starting with no error held, and returns
 * when all have. A task that returns KILN_FAILED makes the collectives of all other workers fail;
 * the run then fails with that first worker's message as kiln_error(). Otherwise the result is
 * that of this process's worker 0, which may be KILN_CANCELLED or KILN_NOT_CONVERGED.
 *
 * A team can run again after a failure. If a process is lost, later runs still call the task, so
 * that it can free things, but fail. An error that the caller already holds is kept, so a run may
 * clean up after a failed one.
 *
 * In a forked child, a team of CPU threads starts them again. Any other fails, without a task. */
kiln_status kiln_team_run(kiln_team *team, kiln_task task, void *context);

/* As it was given, but with this process's true share of the GPUs. */
const kiln_placement *kiln_team_placement(const kiln_team *team);
const char *kiln_team_warning(const kiln_team *team); /* or NULL */

int kiln_team_size(const kiln_team *team); /* workers of all processes */

/* Whether this thread is running a task. */
bool kiln_inside_worker(void);

/* ---- Collectives, on host memory ----
 * All workers of all processes make the same calls in the same order, with the same sizes; a
 * difference is an error. Each call fails once any worker has, or after KILN_TIMEOUT seconds. The
 * task should then return KILN_FAILED; the arrays' contents are unspecified. */

kiln_status kiln_worker_barrier(kiln_worker *worker);

/* Succeeds if no worker's status is KILN_FAILED and all hashes are equal. `what` is the plural
 * thing that was hashed, as in "the workers have different <what>: 0-2 against 3". */
kiln_status kiln_worker_agree(kiln_worker *worker, kiln_status status, uint64_t hash,
                              const char *what);

/* In place and in a fixed order; all get the same bits. */
kiln_status kiln_worker_sum(kiln_worker *worker, double *values, int64_t count);

/* From the worker whose rank is `root`. Every worker passes memory of its own. */
kiln_status kiln_worker_broadcast(kiln_worker *worker, void *data, int64_t bytes, int root);
/* Two arrays at the price of one. */
kiln_status kiln_worker_broadcast_pair(kiln_worker *worker, void *a, int64_t a_bytes, void *b,
                                       int64_t b_bytes, int root);

/* Call this before destroying a program, with the task's status so far, which it returns unless
 * it fails itself. Freeing GPU memory while another worker is inside an NCCL collective can
 * deadlock the process; this returns once none is, on success and on failure. It is a collective,
 * and is not needed in a run that does nothing but destroy. */
kiln_status kiln_worker_quiesce(kiln_worker *worker, kiln_status status);

/* Outside a run: sums one array from each process, in place. To assemble a split tensor, zero one
 * array, let this process's workers read their parts into it, and call this. */
kiln_status kiln_team_sum_processes(kiln_team *team, double *values, int64_t count);
/* Outside a run: gives every process the bytes of process 0. */
kiln_status kiln_team_broadcast_processes(kiln_team *team, void *data, int64_t bytes);

#endif
