/* The collectives that tasks call, on host memory. */
#include "parallel/team/member.h"

#include <string.h>

kiln_status kiln_member_stop(kiln_member *member) {
    kiln_fail("worker %d failed without saying why", member->worker.rank);
    kiln_alarm_raise(&member->team->alarm, member->worker.index);
    kiln_member_disconnect(member);
    return KILN_FAILED;
}

kiln_status kiln_member_reduce(kiln_member *member, const kiln_packet *packet) {
    if (!kiln_inside_worker()) return kiln_fail("a collective was called outside its team's run");
    if (kiln_thread_group_reduce(member->team->thread_group, member->worker.index, packet) ==
        KILN_OK)
        return KILN_OK;
    return kiln_member_stop(member);
}

static kiln_status reduce_array(kiln_worker *worker, kiln_call_kind kind, void *data,
                                int64_t bytes) {
    kiln_packet packet = {.call = {kind, 0, bytes, bytes}, .wide = data};
    return kiln_member_reduce(kiln_member_of(worker), &packet);
}

kiln_status kiln_worker_barrier(kiln_worker *worker) {
    return reduce_array(worker, KILN_CALL_BARRIER, NULL, 0);
}

kiln_status kiln_worker_sum(kiln_worker *worker, double *values, int64_t count) {
    return reduce_array(worker, KILN_CALL_SUM, values, count * (int64_t)sizeof *values);
}

kiln_status kiln_worker_broadcast_pair(kiln_worker *worker, void *a, int64_t a_bytes, void *b,
                                       int64_t b_bytes, int root) {
    if (root < 0 || root >= worker->count) {
        kiln_fail("cannot broadcast from worker %d of %d", root, worker->count);
        return kiln_member_stop(kiln_member_of(worker));
    }
    if (worker->rank != root && a_bytes > 0) memset(a, 0, (size_t)a_bytes);
    if (worker->rank != root && b_bytes > 0) memset(b, 0, (size_t)b_bytes);
    kiln_packet packet = {{KILN_CALL_BROADCAST, root, a_bytes, a_bytes + b_bytes}, a, b};
    return kiln_member_reduce(kiln_member_of(worker), &packet);
}

kiln_status kiln_worker_broadcast(kiln_worker *worker, void *data, int64_t bytes, int root) {
    return kiln_worker_broadcast_pair(worker, data, bytes, NULL, 0, root);
}

/* Appends the ranks that have the hash of rank `first`, as in "0-2,5". */
static void append_ranks(const uint64_t *hashes, int count, int first) {
    for (int begin = first; begin < count; begin++) {
        if (hashes[begin] != hashes[first]) continue;
        kiln_error_append("%s%d", begin == first ? "" : ",", begin);
        int last = begin;
        while (last + 1 < count && hashes[last + 1] == hashes[first]) last++;
        if (last > begin) kiln_error_append("-%d", last);
        begin = last;
    }
}

static kiln_status compare_hashes(const uint64_t *hashes, int count, const char *what) {
    int same = 1;
    while (same < count && hashes[same] == hashes[0]) same++;
    if (same == count) return KILN_OK;
    kiln_error_clear();
    kiln_fail("the workers have different %s: ", what);
    for (int rank = 0; rank < count; rank++) {
        int first = 0;
        while (hashes[first] != hashes[rank]) first++;
        if (first < rank) continue;
        if (rank > 0) kiln_error_append(" against ");
        append_ranks(hashes, count, rank);
    }
    return KILN_FAILED;
}

kiln_status kiln_worker_agree(kiln_worker *worker, kiln_status status, uint64_t hash,
                              const char *what) {
    if (status == KILN_FAILED) return kiln_member_stop(kiln_member_of(worker));
    KILN_SCOPED uint64_t *hashes = kiln_calloc((size_t)worker->count, sizeof *hashes);
    if (!hashes) return kiln_member_stop(kiln_member_of(worker));
    hashes[worker->rank] = hash;
    status = reduce_array(worker, KILN_CALL_GATHER, hashes, worker->count * (int64_t)sizeof hash);
    if (status == KILN_OK) status = compare_hashes(hashes, worker->count, what);
    return status == KILN_OK ? KILN_OK : kiln_member_stop(kiln_member_of(worker));
}

kiln_status kiln_worker_quiesce(kiln_worker *worker, kiln_status status) {
    if (status != KILN_FAILED && kiln_worker_barrier(worker) == KILN_OK) {
        kiln_member_rest(kiln_member_of(worker));
        return status;
    }
    kiln_team *team = kiln_member_of(worker)->team;
    kiln_member_stop(kiln_member_of(worker));
    /* Each of the others gives up its communicator when it hears the alarm, or its task ends. */
    for (kiln_backoff backoff = {0};
         atomic_load(&team->communicating) > 0 && backoff.waited < team->alarm.timeout;)
        kiln_backoff_pause(&backoff);
    return KILN_FAILED;
}
