/* The reducer that programs call: NCCL between GPUs, and otherwise through the host. */
#include "parallel/team/member.h"

/* A launch blocks, with no deadline, once the driver's queue is full behind a stuck collective.
 * Draining after this many sums keeps it far from that. */
enum { SUMS_BETWEEN_WAITS = 64 };

/* Waits shorter than this ignore the alarm, so that a sum which one worker completed before it
 * failed is completed by the others too. */
static const double grace_seconds = 0.05;

static kiln_member *owner(kiln_reducer *reducer) {
    return (kiln_member *)((char *)reducer - offsetof(kiln_member, reducer));
}

void kiln_member_disconnect(kiln_member *member) {
    if (member->communicator) {
        kiln_communicator_abort(member->team->nccl, member->communicator);
        member->communicator = NULL;
        atomic_fetch_sub(&member->team->communicators, 1);
    }
    kiln_member_rest(member);
}

void kiln_member_rest(kiln_member *member) {
    if (member->sums > 0) atomic_fetch_sub(&member->team->communicating, 1);
    member->sums = 0;
}

/* ---- Waiting ---- */

static kiln_status pause_or_give_up(kiln_member *member, kiln_backoff *backoff, const char *late) {
    kiln_alarm *alarm = &member->team->alarm;
    kiln_backoff_pause(backoff);
    if (backoff->waited > alarm->timeout)
        return kiln_fail_late(alarm->timeout, "worker %d %s", member->worker.rank, late);
    /* Without a communicator, the stream depends on nobody and will drain by itself. */
    if (member->communicator && backoff->waited > grace_seconds &&
        kiln_alarm_poll(alarm, member->worker.index))
        return kiln_fail_stopped();
    return KILN_OK;
}

/* A process that fails aborts its communicator, which the others may see as a network error. */
static kiln_status fail_in_nccl(kiln_member *member) {
    return kiln_alarm_raise_symptom(&member->team->alarm, member->worker.index);
}

static kiln_status await_communicator(kiln_member *member) {
    for (kiln_backoff backoff = {0};;) {
        bool ready = false;
        if (kiln_communicator_ready(member->team->nccl, member->communicator, &ready) != KILN_OK)
            return fail_in_nccl(member);
        if (ready) return KILN_OK;
        if (pause_or_give_up(member, &backoff, "did not reach the other GPUs") != KILN_OK)
            return KILN_FAILED;
    }
}

/* Polls, since synchronising would never return if another rank has failed. */
static kiln_status await_stream(kiln_member *member, void *stream) {
    for (kiln_backoff backoff = {0};;) {
        bool idle = false, ready = false;
        if (member->team->gpu->query(stream, &idle) != KILN_OK) return KILN_FAILED;
        if (member->communicator &&
            kiln_communicator_ready(member->team->nccl, member->communicator, &ready) != KILN_OK)
            return fail_in_nccl(member);
        if (idle) member->queued = 0;
        if (idle) return KILN_OK;
        if (pause_or_give_up(member, &backoff, "did not finish its steps and sums on the GPU") !=
            KILN_OK)
            return KILN_FAILED;
    }
}

/* ---- NCCL ---- */

/* The id goes by broadcast, so threads and processes differ in nothing else. */
static kiln_status join(kiln_member *member) {
    kiln_worker *worker = &member->worker;
    kiln_team *team = member->team;
    kiln_nccl_id id = {{0}};
    if (worker->rank == 0 && kiln_nccl_make_id(team->nccl, &id) != KILN_OK) return KILN_FAILED;
    if (kiln_worker_broadcast(worker, &id, sizeof id, 0) != KILN_OK) return KILN_FAILED;
    kiln_status status = kiln_communicator_start(team->nccl, &id, worker->rank, worker->count,
                                                 &member->communicator);
    if (member->communicator) atomic_fetch_add(&team->communicators, 1);
    return status == KILN_OK ? await_communicator(member) : status;
}

/* Any call to the driver may block until queued work is done, while it holds a lock that another
 * thread needs to launch its half of that very work. So the threads of a process meet before and
 * after they launch a sum, and none makes another call while a sum is launched only in part. The
 * GPUs are busy with earlier steps meanwhile. */
static kiln_status launch_together(kiln_member *member, const kiln_exchange *exchange) {
    kiln_team *team = member->team;
    if (kiln_thread_group_meet_threads(team->thread_group, member->worker.index) != KILN_OK)
        return KILN_FAILED;
    if (kiln_communicator_sum(team->nccl, member->communicator, exchange) != KILN_OK)
        return fail_in_nccl(member);
    if (await_communicator(member) != KILN_OK) return KILN_FAILED;
    member->queued++;
    return kiln_thread_group_meet_threads(team->thread_group, member->worker.index);
}

static kiln_status sum_with_nccl(kiln_member *member, const kiln_exchange *exchange) {
    kiln_team *team = member->team;
    if (kiln_alarm_raised(&team->alarm)) return kiln_fail_stopped();
    if (member->sums++ == 0) {
        atomic_fetch_add(&team->communicating, 1);
        /* Nobody enters NCCL while another is still allocating, freeing or failing to start. */
        kiln_status status =
            member->communicator ? kiln_worker_barrier(&member->worker) : join(member);
        if (status != KILN_OK) return status;
    }
    if (member->queued == SUMS_BETWEEN_WAITS && await_stream(member, exchange->stream) != KILN_OK)
        return KILN_FAILED;
    return launch_together(member, exchange);
}

/* ---- Through the host ---- */

static kiln_packet packet_of(const kiln_exchange *exchange) {
    int64_t wide_bytes = exchange->wide_count * (int64_t)sizeof(double);
    return (kiln_packet){
        .call = {.kind = exchange->maximum ? KILN_CALL_MAXIMUM : KILN_CALL_SUM,
                 .wide_bytes = wide_bytes,
                 .bytes = wide_bytes + exchange->narrow_count * (int64_t)sizeof(float)},
        .wide = exchange->wide,
        .narrow = exchange->narrow};
}

static kiln_status reserve_pinned(kiln_member *member, size_t bytes) {
    const kiln_gpu_api *gpu = member->team->gpu;
    if (bytes <= member->pinned_bytes) return KILN_OK;
    if (member->pinned) gpu->unpin(member->pinned);
    member->pinned = NULL;
    member->pinned_bytes = 0;
    void *pinned = NULL;
    if (gpu->pin(bytes, &pinned) != KILN_OK) return KILN_FAILED;
    member->pinned = pinned;
    member->pinned_bytes = bytes;
    return KILN_OK;
}

static kiln_status reduce_through_host(kiln_member *member, const kiln_exchange *exchange) {
    const kiln_gpu_api *gpu = member->team->gpu;
    void *stream = exchange->stream;
    kiln_packet packet = packet_of(exchange);
    size_t wide = (size_t)packet.call.wide_bytes, narrow = (size_t)packet.call.bytes - wide;
    /* Memory may be pinned or freed only while nobody is inside NCCL. */
    if (member->team->nccl && (await_stream(member, stream) != KILN_OK ||
                               kiln_worker_barrier(&member->worker) != KILN_OK))
        return KILN_FAILED;
    if (reserve_pinned(member, wide + narrow) != KILN_OK) return KILN_FAILED;
    packet.wide = member->pinned;
    packet.narrow = (char *)member->pinned + wide;
    bool done =
        (!wide || gpu->download(packet.wide, exchange->wide, wide, stream) == KILN_OK) &&
        (!narrow || gpu->download(packet.narrow, exchange->narrow, narrow, stream) == KILN_OK) &&
        await_stream(member, stream) == KILN_OK && kiln_member_reduce(member, &packet) == KILN_OK &&
        (!wide || gpu->upload(exchange->wide, packet.wide, wide, stream) == KILN_OK) &&
        (!narrow || gpu->upload(exchange->narrow, packet.narrow, narrow, stream) == KILN_OK);
    /* The next exchange may use the pinned memory from another stream. */
    return done ? await_stream(member, stream) : KILN_FAILED;
}

/* ---- The interface ---- */

static kiln_status check_device_call(const kiln_member *member) {
    if (member->team->gpu && kiln_inside_worker()) return KILN_OK;
    return kiln_fail("a program on a GPU needs a team on GPUs, and must run inside its task");
}

static kiln_status all_reduce(kiln_reducer *self, const kiln_exchange *exchange) {
    kiln_member *member = owner(self);
    if (member->worker.count == 1) return KILN_OK;
    if (!exchange->on_device || exchange->wide_count + exchange->narrow_count == 0) {
        kiln_packet packet = packet_of(exchange);
        return kiln_member_reduce(member, &packet);
    }
    if (check_device_call(member) != KILN_OK) return KILN_FAILED;
    /* NCCL's maximum drops a NaN, and maxima are rare enough to go through the host. */
    kiln_status status = member->team->nccl && !exchange->maximum
                             ? sum_with_nccl(member, exchange)
                             : reduce_through_host(member, exchange);
    return status == KILN_OK ? KILN_OK : kiln_member_stop(member);
}

static kiln_status wait_for_stream(kiln_reducer *self, void *stream) {
    kiln_member *member = owner(self);
    if (check_device_call(member) != KILN_OK) return KILN_FAILED;
    return await_stream(member, stream) == KILN_OK ? KILN_OK : kiln_member_stop(member);
}

static kiln_status quiesce(kiln_reducer *self, kiln_status status) {
    return kiln_worker_quiesce(&owner(self)->worker, status);
}

kiln_reducer kiln_member_reducer(void) {
    return (kiln_reducer){.all_reduce = all_reduce, .wait = wait_for_stream, .quiesce = quiesce};
}
