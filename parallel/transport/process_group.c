/* A team's collectives between processes.
 *
 * They are made of point-to-point messages, since MPI's own collectives can neither be given up
 * when a process fails nor promise every rank the same bits. Between two processes a run is a
 * sequence of data messages closed by an end marker, so after a failure each side reads up to the
 * marker and the next run starts clean. A failed process also sends a report, under a tag that
 * the others can watch while they wait for a GPU. */
#include "parallel/transport/process_group.h"

#include "base/launcher.h"
#include "parallel/transport/mpi.h"

#ifdef KILN_WITH_MPI

#include <stdlib.h>
#include <string.h>

typedef struct message {
    kiln_call call; /* in an end marker, `root` says whether a report was sent */
    char payload[];
} message;

typedef struct report {
    bool lost; /* a process has stopped answering, so nobody should wait for the markers */
    bool symptom;
    kiln_saved_error error;
} report;

typedef struct peer {
    message *in, *out;
    kiln_transfer receiving, sending, ending, reporting, receiving_report;
    bool ended, reported;
    report report;
} peer;

struct kiln_process_group {
    kiln_alarm *alarm;
    int rank, size, tag;
    unsigned runs;
    size_t message_bytes;
    bool lost;   /* for good; transfers may never end, so their buffers are never freed */
    bool closed; /* lost, and the others have been told */
    kiln_call marker;
    char *total; /* scratch for one piece */
    peer peers[];
};

/* Waits shorter than this ignore failures, so that an exchange which one process completed
 * before it failed is completed by the others too. */
static const double grace_seconds = 0.05;

/* A peer may be one run ahead, so reports of odd and even runs have different tags. */
static int report_tag(const kiln_process_group *group) {
    return group->tag + 1 + (int)(group->runs % 2);
}

static void lose(kiln_process_group *group) {
    group->lost = true;
    kiln_mpi_abandon();
}

/* Takes in other processes' reports without waiting. */
static void watch(void *watcher) {
    kiln_process_group *group = watcher;
    if (group->lost) return;
    int sender = kiln_message_sender(report_tag(group));
    if (sender != KILN_ANY_PROCESS) {
        peer *from = &group->peers[sender];
        kiln_alarm_raise(group->alarm, KILN_ELSEWHERE);
        kiln_message_receive(&from->report, sizeof(report), sender, report_tag(group),
                             &from->receiving_report);
    }
    for (int i = 0; i < group->size; i++) {
        peer *from = &group->peers[i];
        if (!from->receiving_report || kiln_message_test(&from->receiving_report) != KILN_OK ||
            from->receiving_report)
            continue;
        from->reported = true;
        if (from->report.lost) lose(group);
    }
}

kiln_process_group *kiln_process_group_create(kiln_alarm *alarm) {
    if (kiln_mpi_start(alarm->timeout) != KILN_OK) return NULL;
    int size = kiln_process_count(), tag = kiln_mpi_open_channel();
    size_t share = (KILN_CHUNK_BYTES / KILN_CACHE_LINE / (size_t)size + 1) * KILN_CACHE_LINE;
    size_t message_bytes = sizeof(message) + (share > KILN_SMALL_BYTES ? share : KILN_SMALL_BYTES);
    size_t head_bytes = sizeof(kiln_process_group) + (size_t)size * sizeof(peer);
    kiln_process_group *group = calloc(1, head_bytes + (2 * (size_t)size + 1) * message_bytes);
    if (!group) return kiln_fail_memory(), NULL;
    *group = (kiln_process_group){.alarm = alarm,
                                  .rank = kiln_process_rank(),
                                  .size = size,
                                  .tag = tag,
                                  .message_bytes = message_bytes,
                                  .total = (char *)group + head_bytes};
    for (size_t i = 0; i < (size_t)size; i++) {
        group->peers[i].in = (message *)(group->total + (2 * i + 1) * message_bytes);
        group->peers[i].out = (message *)(group->total + (2 * i + 2) * message_bytes);
    }
    alarm->watch = watch;
    alarm->watcher = group;
    return group;
}

void kiln_process_group_destroy(kiln_process_group *group) {
    if (group && !group->lost) free(group);
}

void kiln_process_group_begin(kiln_process_group *group) {
    group->runs++;
    for (int i = 0; i < group->size; i++) group->peers[i].ended = group->peers[i].reported = false;
    if (!group->lost && kiln_mpi_start(group->alarm->timeout) == KILN_OK) return;
    group->lost = group->closed = true;
    kiln_fail_as(KILN_ERROR_WORKER, "a process of this job was lost earlier; start the job again");
    kiln_alarm_raise(group->alarm, 0);
}

/* ---- Waiting ---- */

typedef struct peer_wait {
    kiln_backoff backoff;
    double exited_at;
} peer_wait;

/* One pause in a wait for that process. Fails if it will never answer. */
static kiln_status pause_for(kiln_process_group *group, int process, peer_wait *wait) {
    kiln_backoff_pause(&wait->backoff);
    double waited = wait->backoff.waited;
    if (waited < grace_seconds) return KILN_OK;
    watch(group);
    if (group->lost) return kiln_fail_stopped();
    const char *last_error = kiln_mpi_exit_notice(process);
    if (last_error && wait->exited_at == 0) wait->exited_at = waited;
    /* What it sent before its exit notice may still be arriving. */
    if (last_error && waited > wait->exited_at + 10 * grace_seconds)
        return kiln_fail_as(KILN_ERROR_WORKER,
                            "process %d exited while the others were still at work%s%s", process,
                            *last_error ? ": " : "", last_error);
    if (waited > group->alarm->timeout)
        return kiln_fail_late(group->alarm->timeout, "process %d did not answer", process);
    return KILN_OK;
}

/* An interrupted transfer stays under way, for kiln_process_group_end to finish. */
static kiln_status await(kiln_process_group *group, int process, kiln_transfer *transfer,
                         bool interruptible) {
    peer_wait wait = {0};
    while (kiln_message_test(transfer) == KILN_OK) {
        if (!*transfer) return KILN_OK;
        if (pause_for(group, process, &wait) != KILN_OK) break;
        if (interruptible && wait.backoff.waited >= grace_seconds &&
            kiln_alarm_raised(group->alarm))
            return kiln_fail_stopped();
    }
    lose(group);
    return KILN_FAILED;
}

/* ---- Reducing ---- */

static kiln_status expect_message(kiln_process_group *group, int process) {
    peer *from = &group->peers[process];
    return kiln_message_receive(from->in, group->message_bytes, process, group->tag,
                                &from->receiving);
}

static kiln_status take_message(kiln_process_group *group, int process, const kiln_call *call) {
    peer *from = &group->peers[process];
    if (await(group, process, &from->receiving, true) != KILN_OK) return KILN_FAILED;
    const kiln_call *theirs = &from->in->call;
    if (kiln_call_equal(call, theirs)) return KILN_OK;
    from->ended = theirs->kind == KILN_CALL_END;
    if (!from->ended || !theirs->root)
        return kiln_fail_mismatch("process", group->rank, call, process, theirs);
    kiln_alarm_raise(group->alarm, KILN_ELSEWHERE);
    return kiln_fail_stopped();
}

/* Sends every other process its share of `data`, or all of it, and takes a message from each. */
static kiln_status swap(kiln_process_group *group, const kiln_call *call, kiln_byte_range piece,
                        const char *data, bool scatter) {
    for (int i = 0; i < group->size; i++) {
        if (i == group->rank) continue;
        peer *to = &group->peers[i];
        kiln_byte_range part = scatter ? kiln_byte_range_share(piece, i, group->size) : piece;
        to->out->call = *call;
        memcpy(to->out->payload, data + (part.begin - piece.begin), kiln_byte_range_size(part));
        if (kiln_message_send(to->out, sizeof(message) + kiln_byte_range_size(part), i, group->tag,
                              &to->sending) != KILN_OK ||
            expect_message(group, i) != KILN_OK) {
            lose(group);
            return KILN_FAILED;
        }
    }
    for (int i = 0; i < group->size; i++)
        if (i != group->rank && take_message(group, i, call) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < group->size; i++)
        if (await(group, i, &group->peers[i].sending, true) != KILN_OK) return KILN_FAILED;
    return KILN_OK;
}

kiln_status kiln_process_group_reduce(kiln_process_group *group, const kiln_call *call,
                                      kiln_byte_range chunk, char *data) {
    bool scatter = kiln_byte_range_size(chunk) > KILN_SMALL_BYTES;
    if (swap(group, call, chunk, data, scatter) != KILN_OK) return KILN_FAILED;
    kiln_byte_range share =
        scatter ? kiln_byte_range_share(chunk, group->rank, group->size) : chunk;
    char *mine = data + (share.begin - chunk.begin);
    for (int i = 0; i < group->size; i++)
        kiln_call_fold(call, share, i == 0, group->total,
                       i == group->rank ? mine : group->peers[i].in->payload);
    memcpy(mine, group->total, kiln_byte_range_size(share));
    if (!scatter) return KILN_OK;

    if (swap(group, call, share, mine, false) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < group->size; i++) {
        kiln_byte_range part = kiln_byte_range_share(chunk, i, group->size);
        if (i != group->rank)
            memcpy(data + (part.begin - chunk.begin), group->peers[i].in->payload,
                   kiln_byte_range_size(part));
    }
    return KILN_OK;
}

/* ---- Ending a run ---- */

static kiln_status announce_end(kiln_process_group *group) {
    peer *self = &group->peers[group->rank];
    self->reported = kiln_alarm_raised(group->alarm) && group->alarm->source != KILN_ELSEWHERE;
    self->report.lost = group->lost;
    self->report.symptom = group->alarm->symptom;
    if (self->reported) self->report.error = group->alarm->error;
    size_t report_bytes = offsetof(report, error.message) + strlen(self->report.error.message) + 1;
    group->marker = (kiln_call){.kind = KILN_CALL_END, .root = self->reported};
    for (int i = 0; i < group->size; i++) {
        peer *to = &group->peers[i];
        if (i == group->rank) continue;
        if (self->reported && kiln_message_send(&self->report, report_bytes, i, report_tag(group),
                                                &to->reporting) != KILN_OK)
            return KILN_FAILED;
        if (kiln_message_send(&group->marker, sizeof group->marker, i, group->tag, &to->ending) !=
            KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status read_to_end(kiln_process_group *group, int process) {
    peer *from = &group->peers[process];
    while (!from->ended) {
        if (!from->receiving && expect_message(group, process) != KILN_OK) return KILN_FAILED;
        if (await(group, process, &from->receiving, false) != KILN_OK) return KILN_FAILED;
        from->ended = from->in->call.kind == KILN_CALL_END;
    }
    for (peer_wait wait = {0}; from->in->call.root && !from->reported;) {
        watch(group);
        if (pause_for(group, process, &wait) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status drain(kiln_process_group *group) {
    for (int i = 0; i < group->size; i++)
        if (i != group->rank && read_to_end(group, i) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < group->size; i++) {
        peer *to = &group->peers[i];
        if (await(group, i, &to->sending, false) != KILN_OK ||
            await(group, i, &to->reporting, false) != KILN_OK ||
            await(group, i, &to->ending, false) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

/* A cause before a symptom, and then the lowest rank, so that all processes say the same. */
static const kiln_saved_error *chosen_error(const kiln_process_group *group) {
    const report *chosen = NULL;
    for (int i = 0; i < group->size; i++) {
        const peer *from = &group->peers[i];
        if (from->reported && (!chosen || (chosen->symptom && !from->report.symptom)))
            chosen = &from->report;
    }
    return chosen ? &chosen->error : NULL;
}

void kiln_process_group_end(kiln_process_group *group) {
    kiln_alarm *alarm = group->alarm;
    if (group->closed) return;
    kiln_error_clear();
    if (announce_end(group) != KILN_OK || (!group->lost && drain(group) != KILN_OK)) lose(group);
    group->closed = group->lost;
    const kiln_saved_error *error = chosen_error(group);
    if (!error && !group->lost) return;
    if (!error) kiln_fail_as(KILN_ERROR_WORKER, "another process failed, and its message was lost");
    kiln_alarm_raise(alarm, KILN_ELSEWHERE);
    kiln_error_save(&alarm->error);
    if (error) alarm->error = *error;
}

#else

kiln_process_group *kiln_process_group_create(kiln_alarm *alarm) {
    (void)alarm;
    kiln_fail("this job has %d processes, but Kiln was built without MPI; "
              "install Open MPI and build again, " KILN_OR_INDEPENDENT,
              kiln_process_count());
    return NULL;
}

/* No group can exist. */
void kiln_process_group_destroy(kiln_process_group *group) { (void)group; }
void kiln_process_group_begin(kiln_process_group *group) { (void)group; }
void kiln_process_group_end(kiln_process_group *group) { (void)group; }

/* NOLINTNEXTLINE(readability-non-const-parameter) */
kiln_status kiln_process_group_reduce(kiln_process_group *group, const kiln_call *call,
                                      kiln_byte_range chunk, char *data) {
    (void)group, (void)call, (void)chunk, (void)data;
    return KILN_FAILED;
}

#endif
