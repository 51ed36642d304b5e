/* CRC-32, by zlib. */
#include "io/crc32.h"

#include <math.h>
#include <zlib.h>

uint32_t kiln_crc32(uint32_t crc, const void *bytes, size_t count) {
    return count ? (uint32_t)crc32_z(crc, bytes, count) : crc;
}

static double number_at(kiln_source source, int64_t at) {
    double value = 0;
    switch (source.dtype) {
    case KILN_F64: value = ((const double *)source.values)[at]; break;
    case KILN_F32: value = ((const float *)source.values)[at]; break;
    case KILN_I64: value = (double)((const int64_t *)source.values)[at]; break;
    case KILN_I32: value = ((const int32_t *)source.values)[at]; break;
    case KILN_U8: value = ((const uint8_t *)source.values)[at]; break;
    }
    return isnan(value) ? NAN : value;
}

uint32_t kiln_crc32_numbers(uint32_t crc, kiln_source source, int64_t first, int64_t count) {
    enum { BLOCK = 2048 };
    double numbers[BLOCK];
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t length = count - done < BLOCK ? count - done : BLOCK;
        for (int64_t i = 0; i < length; i++) numbers[i] = number_at(source, first + done + i);
        crc = kiln_crc32(crc, numbers, (size_t)length * sizeof *numbers);
    }
    return crc;
}
