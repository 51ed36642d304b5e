/* Writing a large block past the page cache. Results are synced anyway, and on a virtual machine
 * finding fresh pages for them takes several times as long as the disk does. */
#include "io/write/writers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ALIGNMENT = 4096, PIECE_BYTES = 8 << 20, LEAST_PIECES = 4 };

/* Returns how many bytes it wrote. It stops at any failure, since not every file system can. */
static size_t write_directly(int descriptor, off_t position, const char *bytes, size_t count) {
    int flags = fcntl(descriptor, F_GETFL);
    if (flags < 0 || fcntl(descriptor, F_SETFL, flags | O_DIRECT) != 0) return 0;
    char *piece = aligned_alloc(ALIGNMENT, PIECE_BYTES);
    size_t done = 0;
    for (; piece && count - done >= PIECE_BYTES; done += PIECE_BYTES)
        if (pwrite(descriptor, memcpy(piece, bytes + done, PIECE_BYTES), PIECE_BYTES,
                   position + (off_t)done) != PIECE_BYTES)
            break;
    free(piece);
    fcntl(descriptor, F_SETFL, flags);
    return done;
}

void kiln_write_bulk(FILE *stream, const void *bytes, size_t count) {
    off_t position = count / PIECE_BYTES >= LEAST_PIECES ? ftello(stream) : -1;
    size_t done = 0;
    if (position >= 0) {
        done = fwrite(bytes, 1, (size_t)-position % ALIGNMENT, stream);
        if (fflush(stream) != 0 || ferror(stream)) return;
        size_t direct = write_directly(fileno(stream), position + (off_t)done,
                                       (const char *)bytes + done, count - done);
        if (fseeko(stream, position + (off_t)(done + direct), SEEK_SET) == 0) done += direct;
    }
    if (count > done) fwrite((const char *)bytes + done, 1, count - done, stream);
}
