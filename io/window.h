/* A window that slides over a stream's text, which arrives as valid UTF-8. */
#ifndef KILN_IO_WINDOW_H
#define KILN_IO_WINDOW_H

#include "io/stream.h"

/* So many NULs follow the text, so that it can be read in blocks. */
enum { KILN_WINDOW_PADDING = 64 };

typedef struct kiln_window {
    kiln_stream *stream;
    const char *encoding;
    struct kiln_decoder *decoder; /* NULL if the bytes are UTF-8 already */
    char *chars;
    size_t length, capacity;
    size_t checked; /* the bytes after these may be the start of a character */
    int64_t line;   /* of the first byte, from 1; whoever drops text moves it on */
    bool ended;     /* no more text will come */
} kiln_window;

/* Reads the first text. `encoding` is a name that iconv knows, or NULL for UTF-8. Close the window
 * even on failure. */
kiln_status kiln_window_open(kiln_window *window, kiln_stream *stream, const char *encoding);
void kiln_window_close(kiln_window *window);

/* Drops the first bytes and reads on, growing if need be. A NUL in the text is an error. */
kiln_status kiln_window_advance(kiln_window *window, size_t dropped);

#endif
