/* Sliding a window over text, and decoding it on the way. */
#include "io/text/buffer.h"

#include "base/error.h"
#include "io/text/cells.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { FIRST_CAPACITY = 32 }; /* so that short inputs cross the window's edge */
#else
enum { FIRST_CAPACITY = 1 << 19 }; /* stays in a core's own cache */
#endif
enum { UNDECODED_BYTES = 1 << 15, LONGEST_CHARACTER = 4, BLOCK = 256 };

typedef struct kiln_decoder {
    iconv_t converter;
    size_t count;
    bool drained; /* the stream has no more */
    char bytes[UNDECODED_BYTES];
} kiln_decoder;

static int64_t line_at(const kiln_text_buffer *window, size_t offset) {
    return window->line - 1 + kiln_line_of(window->chars, window->chars + offset);
}

static kiln_status fail_decoding(const kiln_text_buffer *window, size_t offset) {
    return kiln_fail("%s line %" PRId64 " is not text in %s; give the file's encoding, as in "
                     "--encoding cp1252 (or .encoding of kiln_data_read_into), or save it as UTF-8",
                     window->stream->path, line_at(window, offset), window->encoding);
}

/* Stops before bytes that do not decode, and then sets *stuck. */
static kiln_status decode(kiln_text_buffer *window, bool *stuck) {
    kiln_decoder *d = window->decoder;
    for (bool full = false; !full && !*stuck && !window->ended;) {
        size_t wanted = d->drained ? 0 : sizeof d->bytes - d->count;
        int64_t count = kiln_stream_read(window->stream, d->bytes + d->count, wanted);
        if (count < 0) return KILN_FAILED;
        d->drained |= (size_t)count < wanted;
        d->count += (size_t)count;
        /* With no input, a converter gives up the letter that it held for a possible accent. */
        bool last = d->count == 0;
        char *in = last ? NULL : d->bytes, *out = window->chars + window->length;
        size_t room = window->capacity - window->length;
        int cause = iconv(d->converter, &in, &d->count, &out, &room) == (size_t)-1 ? errno : 0;
        if (in) memmove(d->bytes, in, d->count);
        window->length = window->capacity - room;
        full = cause == E2BIG;
        *stuck = cause == EILSEQ || (cause == EINVAL && d->drained);
        window->ended = last && !cause;
    }
    return KILN_OK;
}

static kiln_status read_bytes(kiln_text_buffer *window) {
    size_t wanted = window->capacity - window->length;
    int64_t count = kiln_stream_read(window->stream, window->chars + window->length, wanted);
    if (count < 0) return KILN_FAILED;
    window->ended = (size_t)count < wanted;
    window->length += (size_t)count;
    return KILN_OK;
}

static kiln_status open_converter(const char *to, const char *from, iconv_t *converter) {
    /* After a slash, iconv takes options that drop or replace what it cannot decode. */
    iconv_t opened = iconv_open(to, *from && !strchr(from, '/') ? from : "none");
    if ((intptr_t)opened != -1) return *converter = opened, KILN_OK;
    if (errno == ENOMEM) return kiln_fail_memory();
    return kiln_fail("'%s' is not an encoding that this system knows; iconv -l lists those",
                     kiln_string_excerpt(from).chars);
}

/* It has no branch, so that it vectorises. */
static bool is_ascii(const char block[BLOCK]) {
    uint8_t bits = 0;
    for (int i = 0; i < BLOCK; i++) bits |= (uint8_t)block[i];
    return bits < 0x80;
}

/* glibc also decodes numbers beyond Unicode's last, so it may have to stop after fewer. */
static char *past_characters(iconv_t converter, char *start, size_t bytes, size_t most) {
    enum { LAST_CHARACTER = 0x10ffff };
    wchar_t wide[BLOCK] = {0}, beyond = 0;
    char *at = start, *out = (char *)wide;
    iconv(converter, &at, &(size_t){bytes}, &out, &(size_t){most * sizeof *wide});
    for (int i = 0; i < BLOCK; i++) beyond |= wide[i] > LAST_CHARACTER;
    return beyond ? past_characters(converter, start, bytes, most - 1) : at;
}

/* Moves `checked` up to a NUL, or to bytes that do not decode. ASCII needs no decoding. */
static kiln_status check_utf8(kiln_text_buffer *window) {
    char *at = window->chars + window->checked, *end = at + strlen(at), *before = NULL;
    while (at < end && at != before) {
        before = at;
        size_t count = end - at < BLOCK ? (size_t)(end - at) : BLOCK;
        if (count == BLOCK && is_ascii(at)) {
            at += BLOCK;
            continue;
        }
        if (!window->checker && open_converter("WCHAR_T", "UTF-8", &window->checker) != KILN_OK)
            return KILN_FAILED;
        at = past_characters(window->checker, at, count, BLOCK);
    }
    window->checked = (size_t)(at - window->chars);
    return KILN_OK;
}

static void drop(kiln_text_buffer *window, size_t count) {
    window->length -= count;
    window->checked -= count;
    if (count) memmove(window->chars, window->chars + count, window->length);
}

static kiln_status make_room(kiln_text_buffer *window) {
    if (window->chars && 2 * window->length < window->capacity) return KILN_OK;
    size_t capacity = window->capacity ? 2 * window->capacity : FIRST_CAPACITY;
    if (kiln_check_room(window->stream->path, (double)capacity) != KILN_OK) return KILN_FAILED;
    char *chars = realloc(window->chars, capacity + KILN_WINDOW_PADDING);
    if (!chars) return kiln_fail_memory(), KILN_FAILED;
    window->chars = chars;
    window->capacity = capacity;
    return KILN_OK;
}

kiln_status kiln_text_buffer_advance(kiln_text_buffer *window, size_t dropped) {
    bool stuck = false;
    drop(window, dropped);
    if (make_room(window) != KILN_OK) return KILN_FAILED;
    if ((window->decoder ? decode(window, &stuck) : read_bytes(window)) != KILN_OK)
        return KILN_FAILED;
    memset(window->chars + window->length, 0, KILN_WINDOW_PADDING);
    if (check_utf8(window) != KILN_OK) return KILN_FAILED;
    size_t rest = window->length - window->checked;
    if (rest > 0 && !window->chars[window->checked])
        return kiln_fail("%s line %" PRId64 " holds a NUL byte, so the file is binary, damaged or "
                         "not in %s; for UTF-16 with no byte-order mark, give --encoding utf-16le",
                         window->stream->path, line_at(window, window->checked), window->encoding);
    bool unfinished = !window->ended && rest < LONGEST_CHARACTER &&
                      !strpbrk(window->chars + window->checked, "\r\n");
    return stuck || (rest > 0 && !unfinished) ? fail_decoding(window, window->checked) : KILN_OK;
}

static kiln_status start_decoding(kiln_text_buffer *window) {
    iconv_t converter = NULL;
    if (open_converter("UTF-8", window->encoding, &converter) != KILN_OK) return KILN_FAILED;
    if (!(window->decoder = calloc(1, sizeof *window->decoder)))
        return iconv_close(converter), kiln_fail_memory();
    window->decoder->converter = converter;
    return KILN_OK;
}

kiln_status kiln_text_buffer_open(kiln_text_buffer *window, kiln_stream *stream,
                                  const char *encoding) {
    static const char mark[] = "\xef\xbb\xbf";
    *window = (kiln_text_buffer){stream, encoding ? encoding : "UTF-8", .line = 1};
    if (strcasecmp(window->encoding, "UTF-8") != 0 && start_decoding(window) != KILN_OK)
        return KILN_FAILED;
    if (kiln_text_buffer_advance(window, 0) != KILN_OK) return KILN_FAILED;
    size_t marks = 0;
    while (strncmp(window->chars + marks, mark, strlen(mark)) == 0) marks += strlen(mark);
    drop(window, marks);
    memset(window->chars + window->length, 0, marks);
    return KILN_OK;
}

void kiln_text_buffer_close(kiln_text_buffer *window) {
    if (window->decoder) iconv_close(window->decoder->converter);
    if (window->checker) iconv_close(window->checker);
    free(window->decoder);
    free(window->chars);
}
