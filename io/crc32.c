/* CRC-32, eight bytes at a time. */
#include "io/crc32.h"

#include <pthread.h>
#include <string.h>

/* The remainder of a byte that has 0 to 7 bytes after it. */
static uint32_t remainders[8][256];

static void fill_remainders(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int after = 0; after < 8; after++) {
            for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
            remainders[after][byte] = crc;
        }
    }
}

uint32_t kiln_crc32(uint32_t crc, const void *bytes, size_t count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_remainders);
    const uint8_t *at = bytes;
    crc = ~crc;
    for (; count >= 8; count -= 8, at += 8) {
        uint64_t word = 0;
        memcpy(&word, at, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) crc ^= remainders[7 - i][(word >> 8 * i) & 255];
    }
    for (; count > 0; count--) crc = (crc >> 8) ^ remainders[0][(crc ^ *at++) & 255];
    return ~crc;
}
