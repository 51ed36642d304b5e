/* The life of a team: creating it, running tasks, and turning failures into one error. */
#include "base/forks.h"
#include "parallel/team/member.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local bool inside_worker;

bool kiln_inside_worker(void) { return inside_worker; }
int kiln_team_size(const kiln_team *team) { return team->size; }

const kiln_placement *kiln_team_placement(const kiln_team *team) { return &team->placement; }

const char *kiln_team_warning(const kiln_team *team) {
    return team->lacks_nccl ? "NCCL was not found, so the GPUs add through the host, more slowly; "
                              "install it, or name it in KILN_NCCL_LIBRARY"
                            : NULL;
}

static kiln_status refuse_nesting(void) {
    if (!inside_worker) return KILN_OK;
    return kiln_fail("cannot start workers from inside a worker; start the nested fit outside the "
                     "model, the guide and their callbacks");
}

/* A child inherits its parent's memory, but not its threads, GPU contexts or MPI connections. */
static kiln_status survive_fork(kiln_team *team) {
    if (team->fork_depth == kiln_fork_depth()) return KILN_OK;
    if (team->gpu || team->process_group)
        return kiln_fail("this fit was created before a fork, and %s cannot be used in the child; "
                         "save it, and load it in a newly started program",
                         team->gpu ? "its GPU" : "its other processes");
    team->fork_depth = kiln_fork_depth();
    kiln_alarm_init(&team->alarm, team->alarm.timeout);
    if (kiln_thread_pool_start(team->threads) == KILN_OK) return KILN_OK;
    team->fork_depth--; /* the next call tries again */
    return KILN_FAILED;
}

/* ---- The frame of a run ---- */

/* The caller's error, set aside while its thread serves as worker 0. */
static void hold_error(kiln_saved_error *held) {
    kiln_error_save(held);
    kiln_error_clear();
}

static void restore_error(const kiln_saved_error *held) {
    kiln_error_clear();
    kiln_error_restore(held);
}

static void open_run(kiln_team *team, kiln_saved_error *held) {
    hold_error(held);
    atomic_store(&team->alarm.raised, false);
    if (team->process_group) kiln_process_group_begin(team->process_group);
}

/* Calls the job with the worker's GPU current. */
static kiln_status on_device(kiln_member *member, kiln_status (*job)(kiln_member *)) {
    const kiln_gpu_api *gpu = member->team->gpu;
    void *previous = NULL;
    if (gpu && gpu->enter(member->worker.device.ordinal, &previous) != KILN_OK) return KILN_FAILED;
    kiln_status status = job(member);
    if (gpu) gpu->leave(previous);
    return status;
}

static kiln_status release(kiln_member *member) {
    kiln_member_disconnect(member);
    if (member->pinned) member->team->gpu->unpin(member->pinned);
    member->pinned = NULL;
    member->pinned_bytes = 0;
    return KILN_OK;
}

static void release_job(void *context, int index) {
    kiln_member *member = &((kiln_team *)context)->members[index];
    if (member->communicator || member->pinned) on_device(member, release);
}

static kiln_status close_run(kiln_team *team, const kiln_saved_error *held) {
    if (team->process_group) kiln_process_group_end(team->process_group);
    bool failed = kiln_alarm_raised(&team->alarm);
    /* Workers that finished before the failure still hold their end of a broken communicator. */
    if (failed && atomic_load(&team->communicators) > 0)
        kiln_thread_pool_run(team->threads, release_job, team);
    restore_error(held);
    if (failed) kiln_error_restore(&team->alarm.error);
    return failed ? KILN_FAILED : KILN_OK;
}

/* ---- Running ---- */

static kiln_status perform(kiln_member *member) {
    inside_worker = true;
    kiln_status status = member->team->task(&member->worker, member->team->context);
    inside_worker = false;
    if (status == KILN_FAILED) return kiln_member_stop(member);
    kiln_member_rest(member);
    return status;
}

static void task_job(void *context, int index) {
    kiln_team *team = context;
    kiln_member *member = &team->members[index];
    kiln_error_clear();
    member->status = on_device(member, perform);
    if (member->status == KILN_FAILED)
        kiln_alarm_raise(&team->alarm, index);
    else
        kiln_thread_group_leave(team->thread_group, index);
}

kiln_status kiln_team_run(kiln_team *team, kiln_task task, void *context) {
    if (refuse_nesting() != KILN_OK || survive_fork(team) != KILN_OK) return KILN_FAILED;
    if (team->nccl) kiln_nccl_take_turn();
    kiln_saved_error held;
    open_run(team, &held);
    kiln_thread_group_reset(team->thread_group, team->first_rank);
    team->task = task;
    team->context = context;
    kiln_thread_pool_watch(team->threads, team->alarm.watch, team->alarm.watcher);
    kiln_thread_pool_run(team->threads, task_job, team);
    kiln_thread_pool_watch(team->threads, NULL, NULL);
    kiln_status status = close_run(team, &held);
    if (team->nccl) kiln_nccl_end_turn();
    return status == KILN_OK ? team->members[0].status : status;
}

kiln_status kiln_team_combine(kiln_team *team, kiln_call_kind kind, void *data, int64_t bytes) {
    kiln_call call = {.kind = kind, .wide_bytes = bytes, .bytes = bytes};
    for (int64_t begin = 0; team->process_group && begin < bytes; begin += KILN_CHUNK_BYTES) {
        kiln_byte_range chunk = {
            begin, bytes - begin < KILN_CHUNK_BYTES ? bytes : begin + KILN_CHUNK_BYTES};
        if (kiln_alarm_raised(&team->alarm)) return kiln_fail_stopped();
        if (kiln_process_group_reduce(team->process_group, &call, chunk, (char *)data + begin) !=
            KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status combine_between_runs(kiln_team *team, kiln_call_kind kind, void *data,
                                        int64_t bytes) {
    if (inside_worker) return kiln_fail("a sum over processes belongs between runs, not in one");
    if (!team->process_group) return KILN_OK;
    if (survive_fork(team) != KILN_OK) return KILN_FAILED;
    kiln_saved_error held;
    open_run(team, &held);
    if (kiln_team_combine(team, kind, data, bytes) != KILN_OK) kiln_alarm_raise(&team->alarm, 0);
    return close_run(team, &held);
}

kiln_status kiln_team_sum_processes(kiln_team *team, double *values, int64_t count) {
    return combine_between_runs(team, KILN_CALL_SUM, values, count * (int64_t)sizeof *values);
}

kiln_status kiln_team_broadcast_processes(kiln_team *team, void *data, int64_t bytes) {
    if (team->first_rank != 0 && bytes > 0) memset(data, 0, (size_t)bytes);
    return combine_between_runs(team, KILN_CALL_BROADCAST, data, bytes);
}

/* ---- Creating and destroying ---- */

/* What can fail here fails inside a run, so that the other processes hear of it. */
static kiln_status assemble(kiln_team *team, const kiln_gpu_api *gpu) {
    if (team->placement.backend == KILN_CUDA) {
        team->gpu = gpu ? gpu : kiln_gpu_driver();
        if (!team->gpu) return KILN_FAILED;
    }
    if (kiln_team_divide_gpus(team) != KILN_OK) return KILN_FAILED;
    int workers = team->placement.workers;
    bool crowded = workers > 1 && workers > kiln_usable_cores();
    team->thread_group =
        kiln_thread_group_create(workers, crowded, &team->alarm, team->process_group);
    team->threads = team->thread_group ? kiln_thread_pool_create(workers) : NULL;
    if (!team->threads || kiln_team_setup(team) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < workers; i++) {
        kiln_member *member = &team->members[i];
        member->team = team;
        member->reducer = kiln_member_reducer();
        member->worker = (kiln_worker){.rank = team->first_rank + i,
                                       .count = team->size,
                                       .index = i,
                                       .device = kiln_placement_device(&team->placement, i),
                                       .reducer = &member->reducer};
    }
    return KILN_OK;
}

static kiln_status start(kiln_team *team, const kiln_gpu_api *gpu) {
    if (!team->placement.alone && kiln_process_count() > 1) {
        team->process_group = kiln_process_group_create(&team->alarm);
        if (!team->process_group) return KILN_FAILED;
    }
    kiln_saved_error held;
    open_run(team, &held);
    if (assemble(team, gpu) != KILN_OK) kiln_alarm_raise(&team->alarm, 0);
    return close_run(team, &held);
}

kiln_team *kiln_team_create_on(const kiln_placement *placement, const kiln_gpu_api *gpu) {
    double timeout;
    if (refuse_nesting() != KILN_OK || kiln_timeout_read(&timeout) != KILN_OK) return NULL;
    if (placement->workers < 1 || placement->workers > KILN_MAX_WORKERS) {
        kiln_fail("a team takes 1 to %d workers, not %d", KILN_MAX_WORKERS, placement->workers);
        return NULL;
    }
    int most = placement->offered_count > placement->workers ? placement->offered_count
                                                             : placement->workers;
    kiln_team *team = calloc(1, sizeof *team + (size_t)most * sizeof(kiln_member));
    if (!team) return kiln_fail_memory(), NULL;
    team->placement = *placement;
    team->fork_depth = kiln_fork_depth();
    kiln_alarm_init(&team->alarm, timeout);
    if (start(team, gpu) == KILN_OK) return team;
    kiln_team_destroy(team);
    return NULL;
}

kiln_team *kiln_team_create(const kiln_placement *placement) {
    return kiln_team_create_on(placement, NULL);
}

void kiln_team_destroy(kiln_team *team) {
    if (!team || survive_fork(team) != KILN_OK) return; /* what it holds is the parent's */
    if (team->gpu && team->threads) {
        kiln_saved_error held;
        hold_error(&held);
        /* A worker's own team may hold the turn, and is waiting for that worker. */
        bool take_turn = team->nccl && !inside_worker;
        if (take_turn) kiln_nccl_take_turn();
        kiln_thread_pool_run(team->threads, release_job, team);
        if (take_turn) kiln_nccl_end_turn();
        restore_error(&held);
    }
    kiln_thread_pool_destroy(team->threads);
    kiln_thread_group_destroy(team->thread_group);
    kiln_process_group_destroy(team->process_group);
    kiln_nccl_destroy(team->nccl);
    kiln_alarm_free(&team->alarm);
    free(team);
}
