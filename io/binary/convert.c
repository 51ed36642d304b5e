/* Arrays as binary files hold them: their size, and their conversion to Kiln's types. */
#include "io/binary/mapping.h"

#include <string.h>

kiln_dtype kiln_element_holder(kiln_element element) {
    static const kiln_dtype reals[] = {0, KILN_F16, KILN_F32, KILN_F64},
                            signeds[] = {KILN_I8, KILN_I16, KILN_I32, KILN_I64},
                            unsigneds[] = {KILN_U8, KILN_U16, KILN_I64, KILN_I64};
    if (element.kind == 'B') return KILN_BF16;
    const kiln_dtype *by_size = element.kind == 'f'   ? reals
                                : element.kind == 'i' ? signeds
                                : element.kind == 'u' ? unsigneds
                                                      : NULL;
    return by_size ? by_size[__builtin_ctz((unsigned)element.bytes) & 3] : 0;
}

kiln_dtype kiln_element_dtype(kiln_element element) {
    bool is_swapped = element.big_endian && element.bytes > 1;
    return is_swapped || (element.kind == 'u' && element.bytes > 2) ? 0
                                                                    : kiln_element_holder(element);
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

/* The element in its holder's form, in the low bytes. */
static uint64_t bits_of(kiln_element element, const unsigned char *bytes) {
    uint64_t bits = 0;
    for (int i = 0; i < element.bytes; i++)
        bits = bits << 8 | bytes[element.big_endian ? i : element.bytes - 1 - i];
    return bits;
}

bool kiln_stored_convert(const kiln_stored *array, void *out) {
    size_t width = kiln_dtype_bytes(kiln_element_holder(array->element));
    int64_t count = kiln_shape_count(array->shape);
    if (array->dtype) return memcpy(out, array->values, (size_t)count * width), true;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = bits_of(array->element, kiln_stored_at(array, i));
        if (array->element.kind == 'u' && bits > INT64_MAX) return false;
        memcpy((char *)out + (size_t)i * width, &bits, width);
    }
    return true;
}
