/* Collectives in memory, among the threads of one process.
 *
 * Threads pass a barrier by posting a turn number in a slot of their own and reading everybody
 * else's. Slots alternate: nobody can post turn t + 2 before all have posted t + 1, and so have
 * read t. A small packet rides in the slot, and costs that one barrier. */
#include "parallel/transport/thread_group.h"

#include <sched.h>
#include <stdalign.h>
#include <stdlib.h>

typedef struct slot {
    alignas(KILN_CACHE_LINE) _Atomic uint64_t turn;
    kiln_call call;
    char payload[KILN_SMALL_BYTES]; /* its first 32 bytes share the turn's cache line */
} slot;

typedef struct inbox {
    slot slots[2];
    alignas(KILN_CACHE_LINE) uint64_t turn;   /* the owner's private copy */
    alignas(KILN_CACHE_LINE) atomic_int core; /* where the owner last posted from */
    alignas(KILN_CACHE_LINE) char chunk[KILN_CHUNK_BYTES];
} inbox;

struct kiln_thread_group {
    int threads, first_rank;
    double spin_seconds;
    kiln_alarm *alarm;
    kiln_process_group *processes;
    atomic_int sleepers;
    alignas(KILN_CACHE_LINE) char total[KILN_CHUNK_BYTES];
    inbox inboxes[];
};

/* Waking a sleeper takes tens of microseconds, as long as a whole step, so sleep comes last. */
static const double spin_seconds = 20e-6, yield_seconds = 1e-3;

kiln_thread_group *kiln_thread_group_create(int threads, bool crowded, kiln_alarm *alarm,
                                            kiln_process_group *processes) {
    kiln_thread_group *group =
        aligned_alloc(KILN_CACHE_LINE, sizeof *group + (size_t)threads * sizeof(inbox));
    if (!group) return kiln_fail_memory(), NULL;
    group->threads = threads;
    group->spin_seconds = crowded ? 0 : spin_seconds;
    group->alarm = alarm;
    group->processes = processes;
    atomic_init(&group->sleepers, 0);
    kiln_thread_group_reset(group, 0);
    return group;
}

void kiln_thread_group_destroy(kiln_thread_group *group) { free(group); }

void kiln_thread_group_reset(kiln_thread_group *group, int first_rank) {
    group->first_rank = first_rank;
    for (int i = 0; i < group->threads; i++) {
        group->inboxes[i].turn = 0;
        atomic_store(&group->inboxes[i].core, -1);
        atomic_store(&group->inboxes[i].slots[0].turn, 0);
        atomic_store(&group->inboxes[i].slots[1].turn, 0);
    }
}

/* ---- Barriers ---- */

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static slot *slot_of(kiln_thread_group *group, int index, uint64_t turn) {
    return &group->inboxes[index].slots[turn % 2];
}

/* Advances *absent to the first thread that has not posted this turn. */
static bool all_present(kiln_thread_group *group, uint64_t turn, int *absent) {
    while (*absent < group->threads && atomic_load(&slot_of(group, *absent, turn)->turn) == turn)
        ++*absent;
    return *absent == group->threads;
}

static int core_of(kiln_thread_group *group, int index) {
    return atomic_load_explicit(&group->inboxes[index].core, memory_order_relaxed);
}

static uint64_t post(kiln_thread_group *group, int index, const kiln_call *call) {
    int core = sched_getcpu();
    if (core != core_of(group, index)) atomic_store(&group->inboxes[index].core, core);
    uint64_t turn = ++group->inboxes[index].turn;
    slot *mine = slot_of(group, index, turn);
    mine->call = *call;
    atomic_store(&mine->turn, turn);
    /* Sequential consistency makes the last to post see both the sleepers and all others present.
     */
    int absent = 0;
    if (atomic_load(&group->sleepers) > 0 && all_present(group, turn, &absent))
        kiln_condition_wake(&group->alarm->wakeup, &group->alarm->lock);
    return turn;
}

static void sleep_briefly(kiln_thread_group *group, uint64_t turn, int *absent) {
    pthread_mutex_lock(&group->alarm->lock);
    atomic_fetch_add(&group->sleepers, 1);
    if (!all_present(group, turn, absent) && !kiln_alarm_raised(group->alarm))
        kiln_condition_wait_briefly(&group->alarm->wakeup, &group->alarm->lock);
    atomic_fetch_sub(&group->sleepers, 1);
    pthread_mutex_unlock(&group->alarm->lock);
}

static kiln_status await_all(kiln_thread_group *group, int index, uint64_t turn, double timeout) {
    int absent = 0;
    if (all_present(group, turn, &absent)) return KILN_OK;
    for (double start = kiln_clock_seconds();;) {
        double waited = kiln_clock_seconds() - start;
        /* The alarm is read first: a barrier that one thread passed, before failing, is whole. */
        bool stopped = waited < yield_seconds ? kiln_alarm_raised(group->alarm)
                                              : kiln_alarm_poll(group->alarm, index);
        if (all_present(group, turn, &absent)) return KILN_OK;
        if (stopped) return kiln_fail_stopped();
        if (waited > timeout)
            return kiln_fail_late(timeout, "worker %d did not reach a collective",
                                  group->first_rank + absent);
        /* On a busy machine the awaited thread may need this very core. */
        if (waited < group->spin_seconds && core_of(group, absent) != core_of(group, index)) {
            for (int i = 0; i < 32 && !all_present(group, turn, &absent); i++) relax();
        } else if (waited < yield_seconds) {
            sched_yield();
        } else {
            sleep_briefly(group, turn, &absent);
        }
        if (all_present(group, turn, &absent)) return KILN_OK;
    }
}

static kiln_status barrier(kiln_thread_group *group, int index, const kiln_call *call,
                           double timeout) {
    uint64_t turn = post(group, index, call);
    if (await_all(group, index, turn, timeout) != KILN_OK) return KILN_FAILED;
    const kiln_call *first = &slot_of(group, 0, turn)->call;
    for (int i = 1; i < group->threads; i++) {
        const kiln_call *other = &slot_of(group, i, turn)->call;
        if (!kiln_call_equal(first, other))
            return kiln_fail_mismatch("worker", group->first_rank, first, group->first_rank + i,
                                      other);
    }
    return KILN_OK;
}

kiln_status kiln_thread_group_meet_threads(kiln_thread_group *group, int index) {
    if (kiln_alarm_raised(group->alarm)) return kiln_fail_stopped();
    kiln_call call = {.kind = KILN_CALL_LAUNCH};
    return barrier(group, index, &call, group->alarm->timeout) == KILN_OK
               ? KILN_OK
               : kiln_alarm_raise(group->alarm, index);
}

void kiln_thread_group_leave(kiln_thread_group *group, int index) {
    /* After a broken barrier the next slot may still have readers. */
    if (!kiln_alarm_raised(group->alarm)) post(group, index, &(kiln_call){.kind = KILN_CALL_END});
}

/* ---- Reducing ---- */

static kiln_status reduce_small(kiln_thread_group *group, int index, const kiln_packet *packet) {
    kiln_byte_range whole = {0, packet->call.bytes};
    inbox *mine = &group->inboxes[index];
    uint64_t turn = mine->turn + 1;
    kiln_packet_pack(packet, whole, slot_of(group, index, turn)->payload);
    if (barrier(group, index, &packet->call, group->alarm->timeout) != KILN_OK) return KILN_FAILED;
    alignas(KILN_CACHE_LINE) char total[KILN_SMALL_BYTES];
    for (int i = 0; i < group->threads; i++)
        kiln_call_fold(&packet->call, whole, i == 0, total, slot_of(group, i, turn)->payload);
    kiln_packet_unpack(packet, whole, total);
    return KILN_OK;
}

/* A reduce-scatter: each thread adds its share of everybody's chunk into group->total. */
static kiln_status add_shares(kiln_thread_group *group, int index, const kiln_packet *packet,
                              kiln_byte_range chunk) {
    if (group->threads == 1) {
        kiln_packet_pack(packet, chunk, group->total);
        return KILN_OK;
    }
    kiln_packet_pack(packet, chunk, group->inboxes[index].chunk);
    if (barrier(group, index, &packet->call, group->alarm->timeout) != KILN_OK) return KILN_FAILED;
    kiln_byte_range share = kiln_byte_range_share(chunk, index, group->threads);
    int64_t offset = share.begin - chunk.begin;
    for (int i = 0; i < group->threads; i++)
        kiln_call_fold(&packet->call, share, i == 0, group->total + offset,
                       group->inboxes[i].chunk + offset);
    return barrier(group, index, &packet->call, group->alarm->timeout);
}

static kiln_status reduce_chunk(kiln_thread_group *group, int index, const kiln_packet *packet,
                                kiln_byte_range chunk) {
    if (add_shares(group, index, packet, chunk) != KILN_OK) return KILN_FAILED;
    if (group->processes) {
        if (index == 0 && kiln_process_group_reduce(group->processes, &packet->call, chunk,
                                                    group->total) != KILN_OK)
            return KILN_FAILED;
        /* Outlast worker 0's own deadline, since it knows which process is late. */
        if (barrier(group, index, &packet->call, 3 * group->alarm->timeout) != KILN_OK)
            return KILN_FAILED;
    }
    kiln_packet_unpack(packet, chunk, group->total);
    return KILN_OK;
}

static kiln_status reduce(kiln_thread_group *group, int index, const kiln_packet *packet) {
    int64_t bytes = packet->call.bytes;
    if (kiln_alarm_raised(group->alarm)) return kiln_fail_stopped();
    if (!group->processes && group->threads == 1) return KILN_OK;
    if (!group->processes && bytes <= KILN_SMALL_BYTES) return reduce_small(group, index, packet);
    kiln_byte_range chunk = {0, 0};
    do {
        chunk.begin = chunk.end;
        chunk.end = bytes - chunk.begin > KILN_CHUNK_BYTES ? chunk.begin + KILN_CHUNK_BYTES : bytes;
        if (reduce_chunk(group, index, packet, chunk) != KILN_OK) return KILN_FAILED;
    } while (chunk.end < bytes);
    return KILN_OK;
}

kiln_status kiln_thread_group_reduce(kiln_thread_group *group, int index,
                                     const kiln_packet *packet) {
    return reduce(group, index, packet) == KILN_OK ? KILN_OK
                                                   : kiln_alarm_raise(group->alarm, index);
}
