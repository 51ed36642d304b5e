/* Collectives in memory, among the threads of one process.
 *
 * Threads meet by posting a turn number in a slot of their own and reading everybody else's. Slots
 * alternate: nobody can post turn t + 2 before all have posted t + 1, and so have read t. A small
 * packet rides in the slot, and costs that one meeting. */
#include "parallel/transport/thread_group.h"

#include <sched.h>
#include <stdalign.h>
#include <stdlib.h>

typedef struct slot {
    alignas(KILN_CACHE_LINE) _Atomic uint64_t turn;
    kiln_call call;
    char payload[KILN_SMALL_BYTES]; /* its first 32 bytes share the turn's cache line */
} slot;

typedef struct seat {
    slot slots[2];
    alignas(KILN_CACHE_LINE) uint64_t turn;   /* the owner's private copy */
    alignas(KILN_CACHE_LINE) atomic_int core; /* where the owner last posted from */
    alignas(KILN_CACHE_LINE) char chunk[KILN_CHUNK_BYTES];
} seat;

struct kiln_thread_group {
    int threads, first_rank;
    double spin_seconds;
    kiln_alarm *alarm;
    kiln_process_group *link;
    atomic_int sleepers;
    alignas(KILN_CACHE_LINE) char total[KILN_CHUNK_BYTES];
    seat seats[];
};

/* Waking a sleeper takes tens of microseconds, as long as a whole step, so sleep comes last. */
static const double spin_seconds = 20e-6, yield_seconds = 1e-3;

kiln_thread_group *kiln_thread_group_create(int threads, bool crowded, kiln_alarm *alarm,
                                            kiln_process_group *link) {
    kiln_thread_group *hub =
        aligned_alloc(KILN_CACHE_LINE, sizeof *hub + (size_t)threads * sizeof(seat));
    if (!hub) {
        kiln_fail_memory();
        return NULL;
    }
    hub->threads = threads;
    hub->spin_seconds = crowded ? 0 : spin_seconds;
    hub->alarm = alarm;
    hub->link = link;
    atomic_init(&hub->sleepers, 0);
    kiln_thread_group_reset(hub, 0);
    return hub;
}

void kiln_thread_group_destroy(kiln_thread_group *hub) { free(hub); }

void kiln_thread_group_reset(kiln_thread_group *hub, int first_rank) {
    hub->first_rank = first_rank;
    for (int i = 0; i < hub->threads; i++) {
        hub->seats[i].turn = 0;
        atomic_store(&hub->seats[i].core, -1);
        atomic_store(&hub->seats[i].slots[0].turn, 0);
        atomic_store(&hub->seats[i].slots[1].turn, 0);
    }
}

/* ---- Meeting ---- */

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static slot *slot_of(kiln_thread_group *hub, int index, uint64_t turn) {
    return &hub->seats[index].slots[turn % 2];
}

/* Advances *absent to the first thread that has not posted this turn. */
static bool all_present(kiln_thread_group *hub, uint64_t turn, int *absent) {
    while (*absent < hub->threads && atomic_load(&slot_of(hub, *absent, turn)->turn) == turn)
        ++*absent;
    return *absent == hub->threads;
}

static int core_of(kiln_thread_group *hub, int index) {
    return atomic_load_explicit(&hub->seats[index].core, memory_order_relaxed);
}

static uint64_t post(kiln_thread_group *hub, int index, const kiln_call *call) {
    int core = sched_getcpu();
    if (core != core_of(hub, index)) atomic_store(&hub->seats[index].core, core);
    uint64_t turn = ++hub->seats[index].turn;
    slot *mine = slot_of(hub, index, turn);
    mine->call = *call;
    atomic_store(&mine->turn, turn);
    /* Sequential consistency makes the last to post see both the sleepers and a full house. */
    int absent = 0;
    if (atomic_load(&hub->sleepers) > 0 && all_present(hub, turn, &absent))
        kiln_condition_wake(&hub->alarm->bell, &hub->alarm->lock);
    return turn;
}

static void doze(kiln_thread_group *hub, uint64_t turn, int *absent) {
    pthread_mutex_lock(&hub->alarm->lock);
    atomic_fetch_add(&hub->sleepers, 1);
    if (!all_present(hub, turn, absent) && !kiln_alarm_raised(hub->alarm))
        kiln_condition_wait_briefly(&hub->alarm->bell, &hub->alarm->lock);
    atomic_fetch_sub(&hub->sleepers, 1);
    pthread_mutex_unlock(&hub->alarm->lock);
}

static kiln_status await_all(kiln_thread_group *hub, int index, uint64_t turn, double timeout) {
    int absent = 0;
    if (all_present(hub, turn, &absent)) return KILN_OK;
    for (double start = kiln_clock_seconds();;) {
        double waited = kiln_clock_seconds() - start;
        /* The alarm is read first: a meeting that one thread passed, before failing, is whole. */
        bool stopped = waited < yield_seconds ? kiln_alarm_raised(hub->alarm)
                                              : kiln_alarm_poll(hub->alarm, index);
        if (all_present(hub, turn, &absent)) return KILN_OK;
        if (stopped) return kiln_fail_stopped();
        if (waited > timeout)
            return kiln_fail_late(timeout, "worker %d did not reach a collective",
                                  hub->first_rank + absent);
        /* On a busy machine the awaited thread may need this very core. */
        if (waited < hub->spin_seconds && core_of(hub, absent) != core_of(hub, index)) {
            for (int i = 0; i < 32 && !all_present(hub, turn, &absent); i++) relax();
        } else if (waited < yield_seconds) {
            sched_yield();
        } else {
            doze(hub, turn, &absent);
        }
        if (all_present(hub, turn, &absent)) return KILN_OK;
    }
}

static kiln_status meet(kiln_thread_group *hub, int index, const kiln_call *call, double timeout) {
    uint64_t turn = post(hub, index, call);
    if (await_all(hub, index, turn, timeout) != KILN_OK) return KILN_FAILED;
    const kiln_call *first = &slot_of(hub, 0, turn)->call;
    for (int i = 1; i < hub->threads; i++) {
        const kiln_call *other = &slot_of(hub, i, turn)->call;
        if (!kiln_call_equal(first, other))
            return kiln_fail_mismatch("worker", hub->first_rank, first, hub->first_rank + i, other);
    }
    return KILN_OK;
}

kiln_status kiln_thread_group_meet_threads(kiln_thread_group *hub, int index) {
    if (kiln_alarm_raised(hub->alarm)) return kiln_fail_stopped();
    kiln_call call = {.kind = KILN_CALL_LAUNCH};
    return meet(hub, index, &call, hub->alarm->timeout) == KILN_OK
               ? KILN_OK
               : kiln_alarm_raise(hub->alarm, index);
}

void kiln_thread_group_leave(kiln_thread_group *hub, int index) {
    /* After a broken meeting the next slot may still have readers. */
    if (!kiln_alarm_raised(hub->alarm)) post(hub, index, &(kiln_call){.kind = KILN_CALL_END});
}

/* ---- Reducing ---- */

static kiln_status reduce_small(kiln_thread_group *hub, int index, const kiln_packet *packet) {
    kiln_piece whole = {0, packet->call.bytes};
    seat *mine = &hub->seats[index];
    uint64_t turn = mine->turn + 1;
    kiln_packet_pack(packet, whole, slot_of(hub, index, turn)->payload);
    if (meet(hub, index, &packet->call, hub->alarm->timeout) != KILN_OK) return KILN_FAILED;
    alignas(KILN_CACHE_LINE) char total[KILN_SMALL_BYTES];
    for (int i = 0; i < hub->threads; i++)
        kiln_call_fold(&packet->call, whole, i == 0, total, slot_of(hub, i, turn)->payload);
    kiln_packet_unpack(packet, whole, total);
    return KILN_OK;
}

/* A reduce-scatter: each thread adds its share of everybody's chunk into hub->total. */
static kiln_status add_shares(kiln_thread_group *hub, int index, const kiln_packet *packet,
                              kiln_piece chunk) {
    if (hub->threads == 1) {
        kiln_packet_pack(packet, chunk, hub->total);
        return KILN_OK;
    }
    kiln_packet_pack(packet, chunk, hub->seats[index].chunk);
    if (meet(hub, index, &packet->call, hub->alarm->timeout) != KILN_OK) return KILN_FAILED;
    kiln_piece share = kiln_piece_share(chunk, index, hub->threads);
    int64_t offset = share.begin - chunk.begin;
    for (int i = 0; i < hub->threads; i++)
        kiln_call_fold(&packet->call, share, i == 0, hub->total + offset,
                       hub->seats[i].chunk + offset);
    return meet(hub, index, &packet->call, hub->alarm->timeout);
}

static kiln_status reduce_chunk(kiln_thread_group *hub, int index, const kiln_packet *packet,
                                kiln_piece chunk) {
    if (add_shares(hub, index, packet, chunk) != KILN_OK) return KILN_FAILED;
    if (hub->link) {
        if (index == 0 &&
            kiln_process_group_reduce(hub->link, &packet->call, chunk, hub->total) != KILN_OK)
            return KILN_FAILED;
        /* Outlast worker 0's own deadline, since it knows which process is late. */
        if (meet(hub, index, &packet->call, 3 * hub->alarm->timeout) != KILN_OK) return KILN_FAILED;
    }
    kiln_packet_unpack(packet, chunk, hub->total);
    return KILN_OK;
}

static kiln_status reduce(kiln_thread_group *hub, int index, const kiln_packet *packet) {
    int64_t bytes = packet->call.bytes;
    if (kiln_alarm_raised(hub->alarm)) return kiln_fail_stopped();
    if (!hub->link && hub->threads == 1) return KILN_OK;
    if (!hub->link && bytes <= KILN_SMALL_BYTES) return reduce_small(hub, index, packet);
    kiln_piece chunk = {0, 0};
    do {
        chunk.begin = chunk.end;
        chunk.end = bytes - chunk.begin > KILN_CHUNK_BYTES ? chunk.begin + KILN_CHUNK_BYTES : bytes;
        if (reduce_chunk(hub, index, packet, chunk) != KILN_OK) return KILN_FAILED;
    } while (chunk.end < bytes);
    return KILN_OK;
}

kiln_status kiln_thread_group_reduce(kiln_thread_group *hub, int index, const kiln_packet *packet) {
    return reduce(hub, index, packet) == KILN_OK ? KILN_OK : kiln_alarm_raise(hub->alarm, index);
}
