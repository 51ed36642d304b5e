/* Writing JSON values, and safetensors files, whose header is JSON. */
#include "io/number.h"
#include "io/writers.h"

#include <inttypes.h>
#include <json.h>
#include <math.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

void kiln_json_add_string(kiln_text *text, const char *string) {
    json_object *object = json_object_new_string(string);
    const char *quoted =
        object ? json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    if (quoted) {
        kiln_text_add(text, "%s", quoted);
    } else {
        kiln_fail_memory();
        text->failed = true;
    }
    json_object_put(object);
}

/* Returns the first value that it did not use. */
static const double *add_axis(kiln_text *text, const kiln_shape *shape, int axis,
                              const double *values) {
    if (axis == shape->rank) {
        if (isfinite(*values)) {
            kiln_text_add(text, "%s", kiln_number_exact(*values).chars);
        } else {
            kiln_text_add(text, isnan(*values) ? "NaN" : *values < 0 ? "-Infinity" : "Infinity");
        }
        return values + 1;
    }
    kiln_text_add(text, "[");
    for (int64_t i = 0; i < shape->sizes[axis]; i++) {
        if (i > 0) kiln_text_add(text, ", ");
        values = add_axis(text, shape, axis + 1, values);
    }
    kiln_text_add(text, "]");
    return values;
}

void kiln_json_add_array(kiln_text *text, kiln_shape shape, const double *values) {
    add_axis(text, &shape, 0, values);
}

static size_t bytes_of(const kiln_block *block) {
    return (size_t)(block->draws * kiln_shape_count(block->shape)) * sizeof(double);
}

kiln_status kiln_safetensors_write(FILE *stream, const kiln_block *blocks, int count) {
    kiln_text header = {0};
    size_t offset = 0;
    kiln_text_add(&header, "{");
    for (const kiln_block *block = blocks; block < blocks + count; block++) {
        if (block > blocks) kiln_text_add(&header, ",");
        kiln_json_add_string(&header, block->name);
        kiln_text_add(&header, ":{\"dtype\":\"F64\",\"shape\":[%" PRId64, block->draws);
        for (int axis = 0; axis < block->shape.rank; axis++) {
            kiln_text_add(&header, ",%" PRId64, block->shape.sizes[axis]);
        }
        kiln_text_add(&header, "],\"data_offsets\":[%zu,%zu]}", offset, offset + bytes_of(block));
        offset += bytes_of(block);
    }
    /* Spaces align the values, for readers that map the file. */
    kiln_text_add(&header, "}%*s", (int)(7 - header.length % 8), "");
    bool failed = header.failed;
    if (!failed) {
        uint64_t length = header.length;
        fwrite(&length, sizeof length, 1, stream);
        fputs(header.chars, stream);
        for (int i = 0; i < count && !ferror(stream); i++) {
            if (bytes_of(&blocks[i])) fwrite(blocks[i].values, 1, bytes_of(&blocks[i]), stream);
        }
    }
    kiln_text_free(&header);
    return failed ? KILN_FAILED : KILN_OK;
}
