/* Arrays as binary files hold them: their size, and their conversion to Kiln's types. */
#include "io/binary/mapping.h"

#include <math.h>
#include <string.h>

kiln_dtype kiln_element_holder(kiln_element element) {
    if (element.kind == 'f' || element.kind == 'B') return element.bytes == 8 ? KILN_F64 : KILN_F32;
    if (element.kind == 'i') return element.bytes == 8 ? KILN_I64 : KILN_I32;
    if (element.kind != 'u') return 0;
    return element.bytes == 1 ? KILN_U8 : element.bytes == 2 ? KILN_I32 : KILN_I64;
}

kiln_dtype kiln_element_dtype(kiln_element element) {
    kiln_dtype holder = kiln_element_holder(element);
    bool same = kiln_dtype_bytes(holder) == (size_t)element.bytes;
    return holder == KILN_U8 || (same && !element.big_endian && element.kind != 'u') ? holder : 0;
}

kiln_status kiln_stored_claim(const char *path, kiln_mapping mapping, size_t start,
                              kiln_stored *array) {
    size_t held = mapping.size - start, needed = 0;
    if (!kiln_shape_fits(array->shape) ||
        __builtin_mul_overflow(kiln_shape_count(array->shape), array->element.bytes, &needed))
        return kiln_fail("%s is damaged: its shape is vast", path);
    if (held != needed)
        return kiln_fail("%s %s: its shape %s needs %zu bytes, but it has %zu", path,
                         held < needed ? "is cut short" : "holds more than one array",
                         kiln_shape_format(array->shape).chars, needed, held);
    array->values = mapping.bytes + start;
    array->dtype = array->column_major ? 0 : kiln_element_dtype(array->element);
    return KILN_OK;
}

const unsigned char *kiln_stored_at(const kiln_stored *array, int64_t position) {
    int64_t place = array->column_major ? 0 : position;
    for (int axis = array->shape.rank - 1; array->column_major && axis >= 0; axis--) {
        place = place * array->shape.sizes[axis] + position % array->shape.sizes[axis];
        position /= array->shape.sizes[axis];
    }
    return (const unsigned char *)array->values + place * array->element.bytes;
}

static uint32_t float_bits_of_half(uint64_t half) {
    int exponent = (int)(half >> 10 & 31), fraction = (int)(half & 1023);
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                 : exponent     ? ldexpf((float)(1024 + fraction), exponent - 25)
                                : ldexpf((float)fraction, -24);
    uint32_t bits = 0;
    memcpy(&bits, &size, sizeof bits);
    return bits | (uint32_t)(half >> 15) << 31;
}

/* The element in its holder's form, in the low bytes. */
static uint64_t widen(kiln_element element, const unsigned char *bytes) {
    uint64_t bits = 0;
    for (int i = 0; i < element.bytes; i++)
        bits = bits << 8 | bytes[element.big_endian ? i : element.bytes - 1 - i];
    if (element.kind == 'B') return bits << 16;
    if (element.kind == 'f' && element.bytes == 2) return float_bits_of_half(bits);
    if (element.kind != 'i') return bits;
    uint64_t sign = UINT64_C(1) << ((8 * element.bytes - 1) & 63);
    return (bits ^ sign) - sign;
}

bool kiln_stored_convert(const kiln_stored *array, void *out) {
    size_t width = kiln_dtype_bytes(kiln_element_holder(array->element));
    int64_t count = kiln_shape_count(array->shape);
    if (array->dtype) return memcpy(out, array->values, (size_t)count * width), true;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = widen(array->element, kiln_stored_at(array, i));
        if (array->element.kind == 'u' && bits > INT64_MAX) return false;
        memcpy((char *)out + (size_t)i * width, &bits, width);
    }
    return true;
}
