/* Splitting a row a block of bytes at a time. Only unusual quotes go to the scanner. */
#include "io/csv/scan.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { BLOCK_BYTES = 32 };

/* A bit for each byte of a block: for the delimiters, and for quotes, line ends and NULs. */
static inline void classify(const char *block, char delimiter, uint32_t *delimiters,
                            uint32_t *stops) {
    *delimiters = *stops = 0;
#ifdef __SSE2__
    for (int at = 0; at < BLOCK_BYTES; at += sizeof(__m128i)) {
        typedef char bytes __attribute__((vector_size(sizeof(__m128i))));
        bytes b;
        memcpy(&b, block + at, sizeof b);
        __m128i stop = (__m128i)((b == '"') | (b == '\n') | (b == '\r') | (b == 0));
        *delimiters |= (uint32_t)_mm_movemask_epi8((__m128i)(b == delimiter)) << at;
        *stops |= (uint32_t)_mm_movemask_epi8(stop) << at;
    }
#else
    for (int at = 0; at < BLOCK_BYTES; at++) {
        char c = block[at];
        *delimiters |= (uint32_t)(c == delimiter) << at;
        *stops |= (uint32_t)(c == '"' || c == '\n' || c == '\r' || c == 0) << at;
    }
#endif
}

static inline void count_cell(kiln_row_scan *s, const char *chars, const char *next) {
    s->cells++;
    if (s->cells <= s->most) s->starts[s->cells] = (uint32_t)(next - chars);
    s->cell = next;
}

/* Counts the cells before the next quote or line end, and returns that. */
static inline const char *split_bare_cells(kiln_row_scan *s, const char *chars, char delimiter) {
    for (const char *block = s->cell;; block += BLOCK_BYTES) {
        uint32_t delimiters = 0, stops = 0;
        classify(block, delimiter, &delimiters, &stops);
        for (delimiters &= (stops & -stops) - 1; delimiters; delimiters &= delimiters - 1)
            count_cell(s, chars, block + __builtin_ctz(delimiters) + 1);
        if (stops) return block + __builtin_ctz(stops);
    }
}

static inline const char *next_stop(const char *block) {
    for (;; block += BLOCK_BYTES) {
        uint32_t delimiters = 0, stops = 0;
        classify(block, ',', &delimiters, &stops);
        if (stops) return block + __builtin_ctz(stops);
    }
}

static inline void split_row(kiln_scanner *scanner, const char *chars, kiln_row_scan *s) {
    s->cell = scanner->at;
    s->starts[0] = (uint32_t)(s->cell - chars);
    for (;;) {
        const char *stop = split_bare_cells(s, chars, scanner->delimiter);
        if (*stop == '"' && stop == s->cell) {
            const char *closing = next_stop(stop + 1);
            if (*closing == '"' && closing[1] == scanner->delimiter) {
                count_cell(s, chars, closing + 2);
                continue;
            }
            if (*closing == '"' && (closing[1] == '\n' || closing[1] == '\r')) stop = closing + 1;
        }
        if (*stop != '"') {
            count_cell(s, chars, stop + 1);
            scanner->at = kiln_past_line_end(stop);
            return;
        }
        kiln_cell cell;
        scanner->at = s->cell;
        bool more = kiln_scan_cell(scanner, &cell);
        if (scanner->fault) return;
        bool ended = !more && (scanner->at[-1] == '\n' || scanner->at[-1] == '\r');
        s->lines += kiln_line_of(s->cell, scanner->at) - 1 - ended;
        count_cell(s, chars, scanner->at + (!more && !ended));
        if (!more) return;
    }
}

/* A copy stays in registers, which the caller's cannot. */
void kiln_row_scan_row(kiln_scanner *scanner, const char *chars, kiln_row_scan *split) {
    kiln_row_scan own = *split;
    split_row(scanner, chars, &own);
    *split = own;
}
