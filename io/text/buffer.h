/* A window that slides over a stream's text, which arrives as valid UTF-8. */
#ifndef KILN_IO_TEXT_BUFFER_H
#define KILN_IO_TEXT_BUFFER_H

#include "io/text/stream.h"

#include <iconv.h>

/* So many NULs follow the text, so that it can be read in blocks. */
enum { KILN_WINDOW_PADDING = 64 };

typedef struct kiln_text_buffer {
    kiln_stream *stream;
    const char *encoding;
    struct kiln_decoder *decoder; /* NULL if the bytes are UTF-8 already */
    iconv_t checker;              /* NULL until it is needed */
    char *chars;
    size_t length, capacity;
    size_t checked; /* the bytes after these may be the start of a character */
    int64_t line;   /* of the first byte, from 1; whoever drops text moves it on */
    bool ended;     /* no more text will come */
} kiln_text_buffer;

/* Reads the first text. `encoding` is a name that iconv knows, or NULL for UTF-8. Close the window
 * even on failure. */
kiln_status kiln_text_buffer_open(kiln_text_buffer *window, kiln_stream *stream,
                                  const char *encoding);
void kiln_text_buffer_close(kiln_text_buffer *window);

/* Drops the first bytes and reads on, growing if need be. A NUL in the text is an error. */
kiln_status kiln_text_buffer_advance(kiln_text_buffer *window, size_t dropped);

#endif
