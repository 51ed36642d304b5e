/* Gzipped files of any format. An input that is not gzip already is packed first, since mutations
 * would never get its checksum right. A binary file is then read from the heap, where
 * AddressSanitizer sees more than in a mapping. */
#include "tests/fuzz/fuzzing.h"

#include <string.h>
#include <zlib.h>

/* A member of stored blocks, which needs no compressor. Returns its end. */
static uint8_t *put_member(uint8_t *out, const uint8_t *bytes, uint16_t count) {
    const uint8_t header[] = {0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 3, /* the last block: */ 1};
    const uint16_t lengths[] = {count, (uint16_t)~count};
    const uint32_t trailer[] = {(uint32_t)crc32(0, bytes, count), count};
    out = mempcpy(mempcpy(out, header, sizeof header), lengths, sizeof lengths);
    return mempcpy(mempcpy(out, bytes, count), trailer, sizeof trailer);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    static uint8_t packed[UINT16_MAX + 64];
    if (count > 0 && count <= UINT16_MAX && bytes[0] != 0x1f) {
        uint16_t half = (uint16_t)(count / 2);
        uint8_t *end = put_member(put_member(packed, bytes, half), bytes + half, count - half);
        bytes = packed;
        count = (size_t)(end - packed);
    }
    fuzz_read_data(fuzz_write("input.gz", bytes, count));
    return 0;
}
