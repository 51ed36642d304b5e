/* CRC-32, by zlib. */
#include "io/binary/crc32.h"

#include <zlib.h>

uint32_t kiln_crc32(uint32_t crc, const void *bytes, size_t count) {
    return count ? (uint32_t)crc32_z(crc, bytes, count) : crc;
}
