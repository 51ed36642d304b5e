/* Cutting, copying and combining the arrays of a collective. */
#include "parallel/transport/packet.h"

#include "base/error.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static int64_t clamp(int64_t value, kiln_byte_range range) {
    if (value < range.begin) return range.begin;
    return value > range.end ? range.end : value;
}

kiln_byte_range kiln_byte_range_share(kiln_byte_range whole, int index, int count) {
    int64_t lines = (whole.end - whole.begin + KILN_CACHE_LINE - 1) / KILN_CACHE_LINE;
    return (kiln_byte_range){
        clamp(whole.begin + lines * index / count * KILN_CACHE_LINE, whole),
        clamp(whole.begin + lines * (index + 1) / count * KILN_CACHE_LINE, whole)};
}

/* How much of the piece lies in the first array. */
static size_t wide_part(const kiln_call *call, kiln_byte_range piece) {
    return (size_t)(clamp(call->wide_bytes, piece) - piece.begin);
}

static char *narrow_start(const kiln_packet *packet, kiln_byte_range piece) {
    return (char *)packet->narrow +
           (clamp(packet->call.wide_bytes, piece) - packet->call.wide_bytes);
}

void kiln_packet_pack(const kiln_packet *packet, kiln_byte_range piece, char *buffer) {
    size_t wide = wide_part(&packet->call, piece), narrow = kiln_byte_range_size(piece) - wide;
    if (wide) memcpy(buffer, (char *)packet->wide + piece.begin, wide);
    if (narrow) memcpy(buffer + wide, narrow_start(packet, piece), narrow);
}

void kiln_packet_unpack(const kiln_packet *packet, kiln_byte_range piece, const char *buffer) {
    size_t wide = wide_part(&packet->call, piece), narrow = kiln_byte_range_size(piece) - wide;
    if (wide) memcpy((char *)packet->wide + piece.begin, buffer, wide);
    if (narrow) memcpy(narrow_start(packet, piece), buffer + wide, narrow);
}

/* An inner loop of constant length is one that compilers vectorise even at -O2. */
#define DEFINE_FOLD(name, type, combined)                                                          \
    static void name(void *restrict total_bytes, const void *restrict term_bytes, size_t bytes) {  \
        typedef type element;                                                                      \
        enum { LANES = KILN_CACHE_LINE / sizeof(element) };                                        \
        element *total = total_bytes;                                                              \
        const element *term = term_bytes;                                                          \
        size_t count = bytes / sizeof(element);                                                    \
        for (; count >= LANES; count -= LANES, total += LANES, term += LANES)                      \
            for (size_t i = 0; i < LANES; i++) total[i] = (combined);                              \
        for (size_t i = 0; i < count; i++) total[i] = (combined);                                  \
    }

DEFINE_FOLD(add_wide, double, total[i] + term[i])
DEFINE_FOLD(add_narrow, float, total[i] + term[i])
DEFINE_FOLD(maximum_wide, double, term[i] > total[i] || isnan(term[i]) ? term[i] : total[i])
DEFINE_FOLD(maximum_narrow, float, term[i] > total[i] || isnan(term[i]) ? term[i] : total[i])
DEFINE_FOLD(merge_bytes, unsigned char, total[i] | term[i])

void kiln_call_fold(const kiln_call *call, kiln_byte_range piece, bool first, char *total,
                    const char *term) {
    size_t bytes = kiln_byte_range_size(piece), wide = wide_part(call, piece);
    if (first) {
        memcpy(total, term, bytes);
    } else if (call->kind == KILN_CALL_SUM) {
        add_wide(total, term, wide);
        add_narrow(total + wide, term + wide, bytes - wide);
    } else if (call->kind == KILN_CALL_MAXIMUM) {
        maximum_wide(total, term, wide);
        maximum_narrow(total + wide, term + wide, bytes - wide);
    } else {
        merge_bytes(total, term, bytes);
    }
}

bool kiln_call_equal(const kiln_call *a, const kiln_call *b) {
    return a->kind == b->kind && a->root == b->root && a->wide_bytes == b->wide_bytes &&
           a->bytes == b->bytes;
}

static void describe(const kiln_call *call, char *text, size_t size) {
    switch (call->kind) {
    case KILN_CALL_END: snprintf(text, size, "has finished"); break;
    case KILN_CALL_BARRIER: snprintf(text, size, "is at a barrier"); break;
    case KILN_CALL_LAUNCH: snprintf(text, size, "is launching a sum on its GPU"); break;
    case KILN_CALL_GATHER: snprintf(text, size, "is comparing results"); break;
    case KILN_CALL_BROADCAST:
        snprintf(text, size, "is in a broadcast of %lld bytes from worker %d",
                 (long long)call->bytes, call->root);
        break;
    default:
        snprintf(text, size, "is in a %s of %lld float64 and %lld float32 values",
                 call->kind == KILN_CALL_SUM ? "sum" : "maximum", (long long)call->wide_bytes / 8,
                 (long long)(call->bytes - call->wide_bytes) / 4);
    }
}

kiln_status kiln_fail_mismatch(const char *party, int rank_a, const kiln_call *a, int rank_b,
                               const kiln_call *b) {
    char doing_a[128], doing_b[128];
    describe(a, doing_a, sizeof doing_a);
    describe(b, doing_b, sizeof doing_b);
    return kiln_fail("the workers are out of step: %s %d %s while %s %d %s; all need the same "
                     "model, data and settings",
                     party, rank_a, doing_a, party, rank_b, doing_b);
}
