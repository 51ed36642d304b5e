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

typedef struct letter {
    kiln_call call; /* in an end marker, `root` says whether a report was sent */
    char payload[];
} letter;

typedef struct report {
    bool lost; /* a process has stopped answering, so nobody should wait for the markers */
    bool symptom;
    kiln_saved_error error;
} report;

typedef struct peer {
    letter *in, *out;
    kiln_transfer receiving, sending, ending, reporting, hearing;
    bool ended, reported;
    report report;
} peer;

struct kiln_process_group {
    kiln_alarm *alarm;
    int rank, size, tag;
    unsigned runs;
    size_t letter_bytes;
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
static int report_tag(const kiln_process_group *link) {
    return link->tag + 1 + (int)(link->runs % 2);
}

static void lose(kiln_process_group *link) {
    link->lost = true;
    kiln_mpi_abandon();
}

/* Takes in other processes' reports without waiting. */
static void watch(void *watcher) {
    kiln_process_group *link = watcher;
    if (link->lost) return;
    int sender = kiln_message_sender(report_tag(link));
    if (sender != KILN_ANY_PROCESS) {
        peer *from = &link->peers[sender];
        kiln_alarm_raise(link->alarm, KILN_ELSEWHERE);
        kiln_message_receive(&from->report, sizeof(report), sender, report_tag(link),
                             &from->hearing);
    }
    for (int i = 0; i < link->size; i++) {
        peer *from = &link->peers[i];
        if (!from->hearing || kiln_message_test(&from->hearing) != KILN_OK || from->hearing)
            continue;
        from->reported = true;
        if (from->report.lost) lose(link);
    }
}

kiln_process_group *kiln_process_group_create(kiln_alarm *alarm) {
    if (kiln_mpi_start(alarm->timeout) != KILN_OK) return NULL;
    int size = kiln_process_count(), tag = kiln_mpi_open_channel();
    size_t share = (KILN_CHUNK_BYTES / KILN_CACHE_LINE / (size_t)size + 1) * KILN_CACHE_LINE;
    size_t letter_bytes = sizeof(letter) + (share > KILN_SMALL_BYTES ? share : KILN_SMALL_BYTES);
    size_t head_bytes = sizeof(kiln_process_group) + (size_t)size * sizeof(peer);
    kiln_process_group *link = calloc(1, head_bytes + (2 * (size_t)size + 1) * letter_bytes);
    if (!link) {
        kiln_fail_memory();
        return NULL;
    }
    *link = (kiln_process_group){.alarm = alarm,
                                 .rank = kiln_process_rank(),
                                 .size = size,
                                 .tag = tag,
                                 .letter_bytes = letter_bytes,
                                 .total = (char *)link + head_bytes};
    for (size_t i = 0; i < (size_t)size; i++) {
        link->peers[i].in = (letter *)(link->total + (2 * i + 1) * letter_bytes);
        link->peers[i].out = (letter *)(link->total + (2 * i + 2) * letter_bytes);
    }
    alarm->watch = watch;
    alarm->watcher = link;
    return link;
}

void kiln_process_group_destroy(kiln_process_group *link) {
    if (link && !link->lost) free(link);
}

void kiln_process_group_begin(kiln_process_group *link) {
    link->runs++;
    for (int i = 0; i < link->size; i++) link->peers[i].ended = link->peers[i].reported = false;
    if (!link->lost && kiln_mpi_start(link->alarm->timeout) == KILN_OK) return;
    link->lost = link->closed = true;
    kiln_fail_as(KILN_ERROR_WORKER, "a process of this job was lost earlier; start the job again");
    kiln_alarm_raise(link->alarm, 0);
}

/* ---- Waiting ---- */

typedef struct vigil {
    kiln_backoff patience;
    double farewell_at;
} vigil;

/* One pause in a wait for that process. Fails if it will never answer. */
static kiln_status pause_for(kiln_process_group *link, int process, vigil *wait) {
    kiln_backoff_pause(&wait->patience);
    double waited = wait->patience.waited;
    if (waited < grace_seconds) return KILN_OK;
    watch(link);
    if (link->lost) return kiln_fail_stopped();
    const char *last_error = kiln_mpi_farewell(process);
    if (last_error && wait->farewell_at == 0) wait->farewell_at = waited;
    /* What it sent before its farewell may still be arriving. */
    if (last_error && waited > wait->farewell_at + 10 * grace_seconds)
        return kiln_fail_as(KILN_ERROR_WORKER,
                            "process %d exited while the others were still at work%s%s", process,
                            *last_error ? ": " : "", last_error);
    if (waited > link->alarm->timeout)
        return kiln_fail_late(link->alarm->timeout, "process %d did not answer", process);
    return KILN_OK;
}

/* An interrupted transfer stays under way, for kiln_process_group_settle to finish. */
static kiln_status await(kiln_process_group *link, int process, kiln_transfer *transfer,
                         bool interruptible) {
    vigil wait = {0};
    while (kiln_message_test(transfer) == KILN_OK) {
        if (!*transfer) return KILN_OK;
        if (pause_for(link, process, &wait) != KILN_OK) break;
        if (interruptible && wait.patience.waited >= grace_seconds &&
            kiln_alarm_raised(link->alarm))
            return kiln_fail_stopped();
    }
    lose(link);
    return KILN_FAILED;
}

/* ---- Reducing ---- */

static kiln_status expect_letter(kiln_process_group *link, int process) {
    peer *from = &link->peers[process];
    return kiln_message_receive(from->in, link->letter_bytes, process, link->tag, &from->receiving);
}

static kiln_status take_letter(kiln_process_group *link, int process, const kiln_call *call) {
    peer *from = &link->peers[process];
    if (await(link, process, &from->receiving, true) != KILN_OK) return KILN_FAILED;
    const kiln_call *theirs = &from->in->call;
    if (kiln_call_equal(call, theirs)) return KILN_OK;
    from->ended = theirs->kind == KILN_CALL_END;
    if (!from->ended || !theirs->root)
        return kiln_fail_mismatch("process", link->rank, call, process, theirs);
    kiln_alarm_raise(link->alarm, KILN_ELSEWHERE);
    return kiln_fail_stopped();
}

/* Sends every other process its share of `data`, or all of it, and takes a letter from each. */
static kiln_status swap(kiln_process_group *link, const kiln_call *call, kiln_piece piece,
                        const char *data, bool scatter) {
    for (int i = 0; i < link->size; i++) {
        if (i == link->rank) continue;
        peer *to = &link->peers[i];
        kiln_piece part = scatter ? kiln_piece_share(piece, i, link->size) : piece;
        to->out->call = *call;
        memcpy(to->out->payload, data + (part.begin - piece.begin), kiln_piece_bytes(part));
        if (kiln_message_send(to->out, sizeof(letter) + kiln_piece_bytes(part), i, link->tag,
                              &to->sending) != KILN_OK ||
            expect_letter(link, i) != KILN_OK) {
            lose(link);
            return KILN_FAILED;
        }
    }
    for (int i = 0; i < link->size; i++)
        if (i != link->rank && take_letter(link, i, call) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < link->size; i++)
        if (await(link, i, &link->peers[i].sending, true) != KILN_OK) return KILN_FAILED;
    return KILN_OK;
}

kiln_status kiln_process_group_reduce(kiln_process_group *link, const kiln_call *call,
                                      kiln_piece chunk, char *data) {
    bool scatter = kiln_piece_bytes(chunk) > KILN_SMALL_BYTES;
    if (swap(link, call, chunk, data, scatter) != KILN_OK) return KILN_FAILED;
    kiln_piece share = scatter ? kiln_piece_share(chunk, link->rank, link->size) : chunk;
    char *mine = data + (share.begin - chunk.begin);
    for (int i = 0; i < link->size; i++)
        kiln_call_fold(call, share, i == 0, link->total,
                       i == link->rank ? mine : link->peers[i].in->payload);
    memcpy(mine, link->total, kiln_piece_bytes(share));
    if (!scatter) return KILN_OK;

    if (swap(link, call, share, mine, false) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < link->size; i++) {
        kiln_piece part = kiln_piece_share(chunk, i, link->size);
        if (i != link->rank)
            memcpy(data + (part.begin - chunk.begin), link->peers[i].in->payload,
                   kiln_piece_bytes(part));
    }
    return KILN_OK;
}

/* ---- Ending a run ---- */

static kiln_status announce_end(kiln_process_group *link) {
    peer *self = &link->peers[link->rank];
    self->reported = kiln_alarm_raised(link->alarm) && link->alarm->source != KILN_ELSEWHERE;
    self->report.lost = link->lost;
    self->report.symptom = link->alarm->symptom;
    if (self->reported) self->report.error = link->alarm->error;
    size_t report_bytes = offsetof(report, error.message) + strlen(self->report.error.message) + 1;
    link->marker = (kiln_call){.kind = KILN_CALL_END, .root = self->reported};
    for (int i = 0; i < link->size; i++) {
        peer *to = &link->peers[i];
        if (i == link->rank) continue;
        if (self->reported && kiln_message_send(&self->report, report_bytes, i, report_tag(link),
                                                &to->reporting) != KILN_OK)
            return KILN_FAILED;
        if (kiln_message_send(&link->marker, sizeof link->marker, i, link->tag, &to->ending) !=
            KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status read_to_end(kiln_process_group *link, int process) {
    peer *from = &link->peers[process];
    while (!from->ended) {
        if (!from->receiving && expect_letter(link, process) != KILN_OK) return KILN_FAILED;
        if (await(link, process, &from->receiving, false) != KILN_OK) return KILN_FAILED;
        from->ended = from->in->call.kind == KILN_CALL_END;
    }
    for (vigil wait = {0}; from->in->call.root && !from->reported;) {
        watch(link);
        if (pause_for(link, process, &wait) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status drain(kiln_process_group *link) {
    for (int i = 0; i < link->size; i++)
        if (i != link->rank && read_to_end(link, i) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < link->size; i++) {
        peer *to = &link->peers[i];
        if (await(link, i, &to->sending, false) != KILN_OK ||
            await(link, i, &to->reporting, false) != KILN_OK ||
            await(link, i, &to->ending, false) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

/* A cause before a symptom, and then the lowest rank, so that all processes say the same. */
static const kiln_saved_error *chosen_error(const kiln_process_group *link) {
    const report *chosen = NULL;
    for (int i = 0; i < link->size; i++) {
        const peer *from = &link->peers[i];
        if (from->reported && (!chosen || (chosen->symptom && !from->report.symptom)))
            chosen = &from->report;
    }
    return chosen ? &chosen->error : NULL;
}

void kiln_process_group_settle(kiln_process_group *link) {
    kiln_alarm *alarm = link->alarm;
    if (link->closed) return;
    kiln_error_clear();
    if (announce_end(link) != KILN_OK || (!link->lost && drain(link) != KILN_OK)) lose(link);
    link->closed = link->lost;
    const kiln_saved_error *error = chosen_error(link);
    if (!error && !link->lost) return;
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

/* No link can exist. */
void kiln_process_group_destroy(kiln_process_group *link) { (void)link; }
void kiln_process_group_begin(kiln_process_group *link) { (void)link; }
void kiln_process_group_settle(kiln_process_group *link) { (void)link; }

/* NOLINTNEXTLINE(readability-non-const-parameter) */
kiln_status kiln_process_group_reduce(kiln_process_group *link, const kiln_call *call,
                                      kiln_piece chunk, char *data) {
    (void)link, (void)call, (void)chunk, (void)data;
    return KILN_FAILED;
}

#endif
