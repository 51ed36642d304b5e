/* Reading a plain number whose end is known, 16 digits at a time, which is faster than
 * scanning for the end. The bytes are loaded so that the last digit has a fixed place. */
#ifndef KILN_IO_TEXT_FAST_NUMBER_SIMD_H
#define KILN_IO_TEXT_FAST_NUMBER_SIMD_H

#include "io/text/fast_number.h"

/* So many bytes before a cell's end must be readable, and 8 after it. */
enum { KILN_PLAIN_LOOKBACK = 37 };

#if defined(__SSE2__) && defined(__x86_64__)
#include <emmintrin.h>

static inline __m128i kiln_load_before(const char *end) {
    return _mm_loadu_si128((const __m128i *)(end - sizeof(__m128i)));
}

/* A mask of a vector's last `count` bytes, for a count from -16 to 32. */
static inline __m128i kiln_last_bytes(int64_t count) {
    static const int64_t edge[] = {0, 0, 0, 0, -1, -1, -1, -1};
    return kiln_load_before((const char *)(edge + 4) + count);
}

/* The value of the `count` digits before `end`, of which all but the last `after_mark` lie a byte
 * further back. Only the last 16 are taken. False if one is no digit. */
static inline bool kiln_sixteen_digits(const char *end, int64_t count, int64_t after_mark,
                                       uint64_t *value) {
    __m128i near = kiln_last_bytes(after_mark);
    __m128i v = (kiln_load_before(end) & near) | (kiln_load_before(end - 1) & ~near);
    v = (v ^ _mm_set1_epi8('0')) & kiln_last_bytes(count);
    if (_mm_movemask_epi8(_mm_adds_epu8(v, _mm_set1_epi8(0x80 - 10)))) return false;
    v = _mm_srli_epi16(_mm_mullo_epi16(v, _mm_set1_epi16(10 << 8 | 1)), 8);
    v = _mm_madd_epi16(v, _mm_set1_epi32(1 << 16 | 100));
    v = _mm_madd_epi16(_mm_packs_epi32(v, v), _mm_set1_epi32(1 << 16 | 10000));
    uint64_t halves = (uint64_t)_mm_cvtsi128_si64(v);
    *value = (halves & UINT32_MAX) * 100000000 + (halves >> 32);
    return true;
}

/* False leaves the cell to kiln_plain_scan. */
static inline __attribute__((always_inline)) bool
kiln_plain_read(const char *start, const char *end, char mark, kiln_plain *plain) {
    bool negative = *start == '-';
    const char *first = start + negative;
    const char *cell_end = end;
    if (*first > '9') return false;
    if (end[-4] == 'e') end -= sizeof "e+00" - 1;
    int64_t length = end - first;
    if (length < 1 || length >= KILN_NOTE_DECIMALS) return false;
    __m128i wanted = _mm_set1_epi8((char)(mark == KILN_NO_MARK ? '\n' : mark));
    uint32_t marks = (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(kiln_load_before(end), wanted))
                     << 16;
    if (length > 16)
        marks |= (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(kiln_load_before(end - 16), wanted));
    marks >>= 32 - length;

    int64_t whole = length, count = length, decimals = 0, after_mark = length;
    if (marks) {
        whole = __builtin_ctz(marks);
        after_mark = decimals = --count - whole;
        if (whole == 0 || decimals == 0) return false;
    }
    uint64_t digits = 0, high = 0;
    if (((whole > 1) & (*first == '0')) || !kiln_sixteen_digits(end, count, after_mark, &digits))
        return false;
    if (count > DBL_DIG) { /* not 16, which full precision lies either side of at random */
        if (!kiln_sixteen_digits(end - 16, count - 16, after_mark - 16, &high) || high >= 1000)
            return false;
        digits += high * UINT64_C(10000000000000000);
    }
    kiln_plain_start(plain, digits, count, decimals, mark);
    if (end != cell_end && kiln_plain_exponent(end, plain) != cell_end) return false;
    kiln_plain_finish(plain, negative);
    return true;
}
#else
static inline bool kiln_plain_read(const char *start, const char *end, char mark,
                                   kiln_plain *plain) {
    (void)start, (void)end, (void)mark, (void)plain;
    return false;
}
#endif

#endif
