/* Adding the arrays of a binary file to a data set. Their values stay in the file, unread, if they
 * are of one of Kiln's own types and it can be mapped. */
#include "base/unicode.h"
#include "io/binary/safetensors.h"
#include "io/data/array.h"

#include <stdlib.h>

/* A string of NumPy's is padded with NULs. `room` holds as many bytes as the element. */
static kiln_cell label_at(const kiln_stored *stored, int64_t position, char *room) {
    const unsigned char *bytes = kiln_stored_at(stored, position);
    size_t size = (size_t)stored->element.bytes;
    const char *chars = (const char *)bytes;
    if (stored->element.kind == 'U') {
        char *out = room;
        for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
            uint32_t unit = 0;
            memcpy(&unit, bytes + at, sizeof unit);
            out = kiln_utf8_put(out, stored->element.big_endian ? __builtin_bswap32(unit) : unit);
        }
        chars = room;
        size = (size_t)(out - room);
    }
    size = strnlen(chars, size);
    /* NumPy turns a missing value into the string nan. */
    return (kiln_cell){chars, size, .quoted = size != 3 || memcmp(chars, "nan", size) != 0};
}

static kiln_status add_labels(kiln_data_array *array, const kiln_stored *stored) {
    KILN_SCOPED char *room = kiln_calloc(1, (size_t)stored->element.bytes);
    if (!room) return KILN_FAILED;
    kiln_status status = kiln_array_start_column(array);
    for (int64_t i = 0, count = kiln_shape_count(array->shape); i < count && status == KILN_OK;
         i++) {
        kiln_cell label = label_at(stored, i, room);
        if (!array->fault && !kiln_utf8_is_valid(label.chars, label.length))
            status = kiln_array_set_fault(array,
                                          "%s is not text in UTF-8; save the array after "
                                          "numpy.char.decode(array, ENCODING)",
                                          kiln_data_locate(array, i).chars);
        if (status == KILN_OK) status = kiln_column_add(array->column, label);
    }
    if (status == KILN_OK) kiln_array_finish_column(array);
    return status;
}

kiln_status kiln_data_add_stored(kiln_data *data, const kiln_data_file *file, kiln_cell name,
                                 const kiln_stored *stored, bool copied) {
    kiln_data_array *array = kiln_data_append(data, name, file);
    if (!array) return KILN_FAILED;
    array->shape = stored->shape;
    if (stored->element.kind == 'S' || stored->element.kind == 'U')
        return add_labels(array, stored);
    kiln_dtype dtype = kiln_element_holder(stored->element);
    if (!dtype && !stored->type)
        return kiln_array_set_fault(array, "%s has more than %d axes; reshape it",
                                    kiln_data_locate(array, -1).chars, KILN_MAX_RANK);
    if (!dtype)
        return kiln_array_set_fault(
            array, "%s has the type %s; save it as floats of 16 to 64 bits, or as integers",
            kiln_data_locate(array, -1).chars, kiln_string_excerpt(stored->type).chars);
    array->source = (kiln_source){.values = stored->values, .dtype = dtype};
    if (!copied && stored->dtype && (uintptr_t)stored->values % kiln_dtype_bytes(dtype) == 0)
        return KILN_OK;
    int64_t count = kiln_shape_count(array->shape);
    if (kiln_check_room(file->path, (double)count * (double)kiln_dtype_bytes(dtype)) != KILN_OK ||
        !kiln_array_allocate(array, dtype, count))
        return KILN_FAILED;
    if (kiln_stored_convert(stored, array->owned)) return KILN_OK;
    return kiln_array_set_fault(array,
                                "%s holds a number of 2^63 or more; save ids as int64 or as "
                                "text, and other numbers as float64",
                                kiln_data_locate(array, -1).chars);
}

static kiln_status add_safetensors(kiln_data *data, const kiln_data_file *file,
                                   kiln_mapping bytes) {
    kiln_safetensors parsed = {0};
    kiln_status status = kiln_safetensors_parse(file->path, bytes, &parsed);
    for (int i = 0; i < parsed.count && status == KILN_OK; i++) {
        const kiln_stored *stored = &parsed.arrays[i];
        kiln_cell name = {.chars = stored->name, .length = strlen(stored->name)};
        status = kiln_data_add_stored(data, file, name, stored, false);
    }
    kiln_safetensors_free(&parsed);
    return status;
}

static kiln_status read_whole(kiln_data_file *file, kiln_stream *stream, kiln_mapping *bytes) {
    for (size_t capacity = 1 << 16;; capacity += capacity / 2) {
        if (kiln_check_room(file->path, (double)capacity) != KILN_OK) return KILN_FAILED;
        char *grown = realloc(file->unpacked, capacity);
        if (!grown) return kiln_fail_memory();
        bytes->bytes = file->unpacked = grown;
        int64_t count = kiln_stream_read(stream, grown + bytes->size, capacity - bytes->size);
        if (count < 0) return KILN_FAILED;
        bytes->size += (size_t)count;
        if (bytes->size < capacity) return KILN_OK;
    }
}

kiln_status kiln_file_bytes(kiln_data_file *file, kiln_stream *stream, kiln_mapping *bytes) {
    *bytes = (kiln_mapping){0};
    if (stream->head_length == 0) return kiln_fail("%s is empty", file->path);
    if (!stream->size) return read_whole(file, stream, bytes);
    kiln_status status = kiln_mapping_open(file->path, &file->mapping);
    *bytes = file->mapping;
    return status;
}

kiln_status kiln_binary_read(kiln_data *data, kiln_data_file *file, kiln_stream *stream,
                             kiln_format format, kiln_cell name) {
    kiln_mapping bytes;
    if (kiln_file_bytes(file, stream, &bytes) != KILN_OK) return KILN_FAILED;
    if (format == KILN_SAFETENSORS) return add_safetensors(data, file, bytes);
    kiln_stored stored;
    if ((format == KILN_NPY ? kiln_npy_parse : kiln_idx_parse)(file->path, bytes, &stored) !=
        KILN_OK)
        return KILN_FAILED;
    return kiln_data_add_stored(data, file, name, &stored, false);
}
