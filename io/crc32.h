/* The checksum of zlib, gzip and PNG. */
#ifndef KILN_IO_CRC32_H
#define KILN_IO_CRC32_H

#include "tensor/graph.h"

/* Starts from 0, and goes on from an earlier result. */
uint32_t kiln_crc32(uint32_t crc, const void *bytes, size_t count);
/* Of `count` elements from `first` on, as float64, so that neither their type nor the spelling of a
 * missing value matters. */
uint32_t kiln_crc32_numbers(uint32_t crc, kiln_source source, int64_t first, int64_t count);

#endif
