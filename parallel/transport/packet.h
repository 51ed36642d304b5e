/* What a collective carries: up to two arrays, addressed as one run of bytes so that they can be
 * cut into pieces and travel together. */
#ifndef KILN_PARALLEL_TRANSPORT_PACKET_H
#define KILN_PARALLEL_TRANSPORT_PACKET_H

#include <kiln/base.h>

typedef enum kiln_call_kind {
    KILN_CALL_END, /* of a run */
    KILN_CALL_BARRIER,
    KILN_CALL_LAUNCH, /* a barrier of one process's threads */
    KILN_CALL_SUM,
    KILN_CALL_MAXIMUM,
    /* These two merge raw bytes by bitwise or; a worker has zeros where it has nothing to say. */
    KILN_CALL_BROADCAST,
    KILN_CALL_GATHER
} kiln_call_kind;

/* The same on all workers, who compare it. It has no padding. */
typedef struct kiln_call {
    int32_t kind, root;
    int64_t wide_bytes; /* float64 or raw, followed by float32 */
    int64_t bytes;      /* in all */
} kiln_call;

typedef struct kiln_packet {
    kiln_call call;
    void *wide, *narrow;
} kiln_packet;

/* Bytes [begin, end) of a packet. A piece begins on a cache line, and so between elements. */
typedef struct kiln_byte_range {
    int64_t begin, end;
} kiln_byte_range;

enum {
    KILN_CACHE_LINE = 64,
    KILN_SMALL_BYTES = 4096,   /* up to here, everybody adds everything, which saves a round */
    KILN_CHUNK_BYTES = 1 << 18 /* large packets pass through buffers that stay in the cache */
};

static inline size_t kiln_byte_range_size(kiln_byte_range piece) {
    return (size_t)(piece.end - piece.begin);
}

/* Share number `index` of `count`; it may be empty. */
kiln_byte_range kiln_byte_range_share(kiln_byte_range whole, int index, int count);

/* Every buffer holds the piece alone, from its first byte. */
void kiln_packet_pack(const kiln_packet *packet, kiln_byte_range piece, char *buffer);
void kiln_packet_unpack(const kiln_packet *packet, kiln_byte_range piece, const char *buffer);

/* Copies the term if it is the first, and otherwise combines it into the total. */
void kiln_call_fold(const kiln_call *call, kiln_byte_range piece, bool first, char *total,
                    const char *term);

bool kiln_call_equal(const kiln_call *a, const kiln_call *b);

/* The error for two different calls; `party` is "worker" or "process". */
kiln_status kiln_fail_mismatch(const char *party, int rank_a, const kiln_call *a, int rank_b,
                               const kiln_call *b);

#endif
