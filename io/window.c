/* Sliding a window over text, and converting UTF-16 on the way. */
#include "io/window.h"

#include "io/cells.h"
#include "io/unicode.h"
#include "tensor/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { FIRST_CAPACITY = 32 }; /* so that short inputs cross the window's edge */
#else
enum { FIRST_CAPACITY = 1 << 19 }; /* stays in a core's own cache */
#endif
enum { UTF16_BATCH = 4096, MOST_BYTES_A_UNIT = 3 };

/* Without a mark, UTF-16 shows in the zero halves of the first two characters. */
static void find_encoding(kiln_window *window) {
    const kiln_stream *stream = window->stream;
    const unsigned char *head = stream->head;
    bool two = stream->head_length >= 4;
    if (kiln_stream_starts_with(stream, "\xff\xfe") ||
        (two && head[0] && !head[1] && head[2] && !head[3]))
        window->encoding = KILN_UTF16_LITTLE;
    if (kiln_stream_starts_with(stream, "\xfe\xff") ||
        (two && !head[0] && head[1] && !head[2] && head[3]))
        window->encoding = KILN_UTF16_BIG;
}

static char *put_unit(kiln_window *window, char *out, uint32_t unit) {
    uint32_t high = window->surrogate, pair = kiln_utf16_pair(high, unit);
    window->surrogate = kiln_utf16_pair(unit, 0xdc00) ? unit : 0;
    if (pair) return kiln_utf8_put(out, pair);
    if (high) out = kiln_utf8_put(out, KILN_REPLACEMENT_CHARACTER);
    return window->surrogate ? out : kiln_utf8_put(out, unit);
}

static kiln_status read_utf16(kiln_window *window) {
    int high = window->encoding == KILN_UTF16_LITTLE;
    for (size_t room;
         !window->ended && (room = (window->capacity - window->length) / MOST_BYTES_A_UNIT) > 1;) {
        unsigned char units[UTF16_BATCH][2];
        size_t wanted = 2 * (room - 1 < UTF16_BATCH ? room - 1 : UTF16_BATCH);
        int64_t count = kiln_stream_read(window->stream, units, wanted);
        if (count < 0) return KILN_FAILED;
        window->ended = (size_t)count < wanted;
        char *out = window->chars + window->length;
        for (int64_t i = 0; i < count / 2; i++)
            out = put_unit(window, out, (uint32_t)units[i][high] << 8 | units[i][!high]);
        window->length = (size_t)(out - window->chars);
        if (count % 2 || (window->ended && window->surrogate))
            return kiln_fail("%s is cut short: it ends within a character of UTF-16",
                             window->stream->path);
    }
    return KILN_OK;
}

static kiln_status read_bytes(kiln_window *window) {
    size_t wanted = window->capacity - window->length;
    int64_t count = kiln_stream_read(window->stream, window->chars + window->length, wanted);
    if (count < 0) return KILN_FAILED;
    window->ended = (size_t)count < wanted;
    window->length += (size_t)count;
    return KILN_OK;
}

static void drop(kiln_window *window, size_t count) {
    window->length -= count;
    if (count) memmove(window->chars, window->chars + count, window->length);
}

static kiln_status make_room(kiln_window *window) {
    if (window->chars && 2 * window->length < window->capacity) return KILN_OK;
    size_t capacity = window->capacity ? 2 * window->capacity : FIRST_CAPACITY;
    if (kiln_check_room(window->stream->path, (double)capacity) != KILN_OK) return KILN_FAILED;
    char *chars = realloc(window->chars, capacity + KILN_WINDOW_PADDING);
    if (!chars) return kiln_fail_memory(), KILN_FAILED;
    window->chars = chars;
    window->capacity = capacity;
    return KILN_OK;
}

kiln_status kiln_window_advance(kiln_window *window, size_t dropped) {
    bool first = !window->chars;
    if (first) {
        window->line = 1;
        find_encoding(window);
    } else {
        drop(window, dropped);
    }
    size_t kept = window->length, marks = 0;
    if (make_room(window) != KILN_OK) return KILN_FAILED;
    if ((window->encoding == KILN_BYTES ? read_bytes : read_utf16)(window) != KILN_OK)
        return KILN_FAILED;
    while (first && marks + 3 <= window->length &&
           !memcmp(window->chars + marks, "\xef\xbb\xbf", 3))
        marks += 3;
    drop(window, marks);
    memset(window->chars + window->length, 0, KILN_WINDOW_PADDING);
    const char *end = window->chars + kept + strlen(window->chars + kept);
    if (end == window->chars + window->length) return KILN_OK;
    return kiln_fail("%s line %" PRId64 " holds a NUL byte, so the file is binary, damaged or in "
                     "UTF-32; save it as CSV or JSON in UTF-8",
                     window->stream->path, window->line - 1 + kiln_line_of(window->chars, end));
}
