/* The bytes of a file or a pipe, in order, and unpacked if they are gzipped. */
#ifndef KILN_IO_TEXT_STREAM_H
#define KILN_IO_TEXT_STREAM_H

#include <kiln/base.h>

enum { KILN_HEAD_BYTES = 16 };

typedef struct kiln_stream {
    const char *path; /* borrowed */
    int descriptor;
    int64_t size; /* of a named, regular file that is not gzipped; else 0 */
    /* The first bytes, which tell the format. Reading still starts with them. */
    unsigned char head[KILN_HEAD_BYTES];
    size_t head_length, head_used;
    struct kiln_unpacker *unpacker;
} kiln_stream;

#define KILN_STANDARD_INPUT "standard input"

/* No path is standard input. Close it even on failure. */
kiln_status kiln_stream_open(kiln_stream *stream, const char *path);
void kiln_stream_close(kiln_stream *stream);

/* Returns how many bytes came, which is fewer than `wanted` only at the end; -1 on failure. */
int64_t kiln_stream_read(kiln_stream *stream, void *bytes, size_t wanted);
bool kiln_stream_starts_with(const kiln_stream *stream, const char *magic);

/* Fails if a file's contents would need more bytes than the machine has. An allocation does not
 * show that: it succeeds, and the process is killed later. */
kiln_status kiln_check_room(const char *path, double bytes);

#endif
