/* Reading a file's bytes, through zlib if need be. */
#include "io/text/stream.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* Tables unpack to 3 to 20 times their size, and sparse counts to 100. Deflate allows 1,032. */
enum { FREE_MEBIBYTES = 64, MOST_RATIO = 200 };
enum { PACKED_BYTES = 1 << 16, LONGEST_INFLATE = 1 << 22, GZIP_ONLY = MAX_WBITS + 16 };

typedef struct kiln_unpacker {
    z_stream zlib;
    bool between_members;
    uint64_t taken, given;
    unsigned char packed[PACKED_BYTES];
} kiln_unpacker;

static int64_t read_raw(kiln_stream *stream, unsigned char *bytes, size_t wanted) {
    size_t done = 0;
    while (done < wanted) {
        ssize_t count = read(stream->descriptor, bytes + done, wanted - done);
        if (count == 0) break;
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) return kiln_fail("cannot read %s: %s", stream->path, strerror(errno)), -1;
        done += (size_t)count;
    }
    return (int64_t)done;
}

static kiln_status inflate_some(kiln_stream *stream) {
    kiln_unpacker *unpacker = stream->unpacker;
    z_stream *zlib = &unpacker->zlib;
    if (unpacker->between_members && *zlib->next_in == 0) { /* padding, as on a tape */
        zlib->next_in++;
        zlib->avail_in--;
        return KILN_OK;
    }
    if (unpacker->between_members) inflateReset(zlib);
    uInt input = zlib->avail_in, room = zlib->avail_out;
    int outcome = inflate(zlib, Z_NO_FLUSH);
    unpacker->taken += input - zlib->avail_in;
    unpacker->given += room - zlib->avail_out;
    unpacker->between_members = outcome == Z_STREAM_END;
    if (outcome == Z_MEM_ERROR) return kiln_fail_memory();
    if (outcome == Z_BUF_ERROR)
        return kiln_fail("%s is cut short: its gzip data ends too early", stream->path);
    if (outcome != Z_OK && outcome != Z_STREAM_END)
        return kiln_fail("%s is damaged: its gzip data cannot be unpacked (%s)", stream->path,
                         zlib->msg ? zlib->msg : "no cause is known");
    if (unpacker->given <= ((uint64_t)FREE_MEBIBYTES << 20) + MOST_RATIO * unpacker->taken)
        return KILN_OK;
    return kiln_fail("%s unpacks to more than %d MiB plus %d times its size, which is the limit; "
                     "if you trust it, unpack it with gunzip",
                     stream->path, FREE_MEBIBYTES, MOST_RATIO);
}

static int64_t read_packed(kiln_stream *stream, unsigned char *bytes, size_t wanted) {
    kiln_unpacker *unpacker = stream->unpacker;
    z_stream *zlib = &unpacker->zlib;
    for (zlib->next_out = bytes; zlib->next_out < bytes + wanted;) {
        if (zlib->avail_in == 0) {
            int64_t count = read_raw(stream, unpacker->packed, PACKED_BYTES);
            if (count < 0) return -1;
            if (count == 0 && unpacker->between_members) break;
            zlib->next_in = unpacker->packed;
            zlib->avail_in = (uInt)count;
        }
        size_t left = (size_t)(bytes + wanted - zlib->next_out);
        zlib->avail_out = left < LONGEST_INFLATE ? (uInt)left : LONGEST_INFLATE;
        if (inflate_some(stream) != KILN_OK) return -1;
    }
    return zlib->next_out - bytes;
}

int64_t kiln_stream_read(kiln_stream *stream, void *bytes, size_t wanted) {
    size_t held = stream->head_length - stream->head_used;
    if (held > wanted) held = wanted;
    unsigned char *rest = mempcpy(bytes, stream->head + stream->head_used, held);
    stream->head_used += held;
    int64_t count = (stream->unpacker ? read_packed : read_raw)(stream, rest, wanted - held);
    return count < 0 ? -1 : count + (int64_t)held;
}

static kiln_status read_head(kiln_stream *stream) {
    unsigned char head[KILN_HEAD_BYTES] = {0};
    stream->head_length = 0;
    int64_t count = kiln_stream_read(stream, head, sizeof head);
    if (count < 0) return KILN_FAILED;
    memcpy(stream->head, head, sizeof head);
    stream->head_length = (size_t)count;
    return KILN_OK;
}

static kiln_status start_unpacking(kiln_stream *stream) {
    kiln_unpacker *unpacker = calloc(1, sizeof *unpacker);
    if (!unpacker || inflateInit2(&unpacker->zlib, GZIP_ONLY) != Z_OK) {
        free(unpacker);
        return kiln_fail_memory();
    }
    unpacker->zlib.next_in = memcpy(unpacker->packed, stream->head, stream->head_length);
    unpacker->zlib.avail_in = (uInt)stream->head_length;
    stream->unpacker = unpacker;
    return read_head(stream);
}

kiln_status kiln_stream_open(kiln_stream *stream, const char *path) {
    bool piped = !path;
    int descriptor =
        piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (piped) path = KILN_STANDARD_INPUT;
    *stream = (kiln_stream){.path = path, .descriptor = descriptor};
    if (stream->descriptor < 0) return kiln_fail("cannot open %s: %s", path, strerror(errno));
    if (read_head(stream) != KILN_OK) return KILN_FAILED;
    if (kiln_stream_starts_with(stream, "\x1f\x8b")) return start_unpacking(stream);
    struct stat facts;
    if (!piped && fstat(stream->descriptor, &facts) == 0 && S_ISREG(facts.st_mode))
        stream->size = facts.st_size;
    return KILN_OK;
}

void kiln_stream_close(kiln_stream *stream) {
    if (stream->descriptor >= 0) close(stream->descriptor);
    if (stream->unpacker) inflateEnd(&stream->unpacker->zlib);
    free(stream->unpacker);
}

bool kiln_stream_starts_with(const kiln_stream *stream, const char *magic) {
    return stream->head_length >= strlen(magic) && memcmp(stream->head, magic, strlen(magic)) == 0;
}

kiln_status kiln_check_room(const char *path, double bytes) {
    const double always_fits = 1 << 26;
    if (bytes <= always_fits) return KILN_OK;
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (memory <= 0 || bytes <= memory) return KILN_OK;
    return kiln_fail_as(
        KILN_ERROR_MEMORY,
        "%s needs more than the %.0f GB of memory that this machine has; a plain .npy "
        "or .safetensors file is mapped, and has no such limit",
        path, memory / 1e9);
}
