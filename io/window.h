/* A window that slides over a stream's text. UTF-16 arrives as UTF-8, and no byte-order mark. */
#ifndef KILN_IO_WINDOW_H
#define KILN_IO_WINDOW_H

#include "io/stream.h"

/* So many NULs follow the text, so that it can be read in blocks. */
enum { KILN_WINDOW_PADDING = 64 };

/* Starts with only `stream` set. */
typedef struct kiln_window {
    kiln_stream *stream;
    char *chars; /* the caller frees them */
    size_t length, capacity;
    int64_t line; /* of the first byte, from 1; whoever drops text moves it on */
    bool ended;   /* no more text will come */
    enum { KILN_BYTES, KILN_UTF16_LITTLE, KILN_UTF16_BIG } encoding;
    uint32_t surrogate; /* the first half of a pair, until the second comes */
} kiln_window;

/* Drops the first bytes and reads on, growing if need be. A NUL in the text is an error. */
kiln_status kiln_window_advance(kiln_window *window, size_t dropped);

#endif
