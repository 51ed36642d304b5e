/* The checksum of zlib, gzip and PNG. */
#ifndef KILN_IO_BINARY_CRC32_H
#define KILN_IO_BINARY_CRC32_H

#include <stddef.h>
#include <stdint.h>

/* Starts from 0, and goes on from an earlier result. */
uint32_t kiln_crc32(uint32_t crc, const void *bytes, size_t count);

#endif
