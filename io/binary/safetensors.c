/* Reading and writing safetensors files. */
#include "io/binary/safetensors.h"

#include "base/json.h"
#include "io/binary/crc32.h"
#include "io/text/cells.h"
#include "io/write/writers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

enum { LENGTH_BYTES = 8, MOST_HEADER_BYTES = 100000000 };
static const char metadata_key[] = "__metadata__";
static const char *const type_names[] = {[KILN_F64] = "F64",
                                         [KILN_F32] = "F32",
                                         [KILN_I64] = "I64",
                                         [KILN_I32] = "I32",
                                         [KILN_U8] = "U8"};

static size_t bytes_of(const kiln_stored *array) {
    size_t width = array->dtype ? kiln_dtype_bytes(array->dtype) : (size_t)array->element.bytes;
    return (size_t)kiln_shape_count(array->shape) * width;
}

/* ---- Reading ---- */

static kiln_element element_named(const char *name) {
    static const struct {
        const char *name;
        char kind;
        int bytes;
    } types[] = {{"F64", 'f', 8}, {"F32", 'f', 4}, {"F16", 'f', 2}, {"BF16", 'B', 2},
                 {"I64", 'i', 8}, {"I32", 'i', 4}, {"I16", 'i', 2}, {"I8", 'i', 1},
                 {"U64", 'u', 8}, {"U32", 'u', 4}, {"U16", 'u', 2}, {"U8", 'u', 1},
                 {"BOOL", 'u', 1}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (strcmp(name, types[i].name) == 0)
            return (kiln_element){.kind = types[i].kind, .bytes = types[i].bytes};
    return (kiln_element){0};
}

/* The length of a list of at most `most` whole numbers that are not negative; else -1. */
static int read_sizes(const json_object *list, int64_t *sizes, size_t most) {
    if (!json_object_is_type(list, json_type_array) || json_object_array_length(list) > most)
        return -1;
    int count = (int)json_object_array_length(list);
    for (int i = 0; i < count; i++) {
        const json_object *size = json_object_array_get_idx(list, i);
        sizes[i] = json_object_get_int64(size);
        if (!json_object_is_type(size, json_type_int) || sizes[i] < 0) return -1;
    }
    return count;
}

/* Returns what is wrong with the entry, or NULL. */
static const char *read_entry(const json_object *entry, kiln_stored *array, int64_t span[2]) {
    array->type = kiln_metadata_get(entry, "dtype");
    if (!array->type) return "has no dtype";
    array->element = element_named(array->type);
    array->dtype = kiln_element_dtype(array->element);
    const json_object *sizes = json_object_object_get(entry, "shape");
    if (json_object_is_type(sizes, json_type_array) &&
        json_object_array_length(sizes) > KILN_MAX_RANK) {
        *array = (kiln_stored){.name = array->name}; /* no harm unless it is used */
    } else {
        array->shape.rank = read_sizes(sizes, array->shape.sizes, KILN_MAX_RANK);
        if (array->shape.rank < 0 || !kiln_shape_fits(array->shape)) return "has a bad shape";
    }
    if (read_sizes(json_object_object_get(entry, "data_offsets"), span, 2) != 2 ||
        span[0] > span[1])
        return "has bad data_offsets";
    if (array->element.kind && bytes_of(array) != (size_t)(span[1] - span[0]))
        return "has data_offsets that do not fit its shape and dtype";
    return NULL;
}

static int by_place(const void *first, const void *second) {
    const kiln_stored *a = first, *b = second;
    if (a->values != b->values) return (const char *)a->values < (const char *)b->values ? -1 : 1;
    return strcmp(a->name, b->name);
}

static kiln_status check_layout(const char *path, kiln_safetensors *file, size_t unclaimed) {
    qsort(file->arrays, file->count, sizeof *file->arrays, by_place);
    const char *end = NULL;
    for (const kiln_stored *array = file->arrays; array < file->arrays + file->count; array++) {
        if (bytes_of(array) == 0) continue;
        if (end && (const char *)array->values < end)
            return kiln_fail("%s is damaged: '%s' overlaps another array", path,
                             kiln_string_excerpt(array->name).chars);
        end = (const char *)array->values + bytes_of(array);
    }
    return unclaimed ? kiln_fail("%s is damaged: its arrays do not add up to its size", path)
                     : KILN_OK;
}

static kiln_status read_entries(const char *path, kiln_mapping body, kiln_safetensors *file) {
    file->arrays = calloc(json_object_object_length(file->header) + 1, sizeof *file->arrays);
    if (!file->arrays) return kiln_fail_memory();
    size_t unclaimed = body.size;
    json_object_iter each;
    json_object_object_foreachC(file->header, each) {
        if (strcmp(each.key, metadata_key) == 0) {
            if (json_object_is_type(each.val, json_type_object)) file->metadata = each.val;
            continue;
        }
        kiln_stored *array = &file->arrays[file->count++];
        array->name = each.key;
        int64_t span[2] = {0};
        const char *fault = read_entry(each.val, array, span);
        kiln_excerpt name = kiln_string_excerpt(each.key);
        if (fault) return kiln_fail("%s is damaged: '%s' %s", path, name.chars, fault);
        if ((size_t)span[1] > body.size)
            return kiln_fail("%s is cut short: '%s' ends %zu bytes after the file does", path,
                             name.chars, (size_t)span[1] - body.size);
        array->values = body.bytes + span[0];
        unclaimed -= (size_t)(span[1] - span[0]);
    }
    return check_layout(path, file, unclaimed);
}

/* The length of the header leaves the upper half of its 8 bytes zero, and JSON follows. */
bool kiln_safetensors_has_magic(const char *bytes, size_t count) {
    return count > LENGTH_BYTES && memcmp(bytes + LENGTH_BYTES / 2, "\0\0\0", 4) == 0 &&
           bytes[LENGTH_BYTES] && strchr("{ \t\r\n", bytes[LENGTH_BYTES]);
}

kiln_status kiln_safetensors_parse(const char *path, kiln_mapping mapping, kiln_safetensors *file) {
    uint64_t length = 0;
    if (mapping.size <= LENGTH_BYTES) return kiln_fail("%s is cut short in its header", path);
    memcpy(&length, mapping.bytes, sizeof length);
    const char *header = mapping.bytes + LENGTH_BYTES;
    if (!kiln_safetensors_has_magic(mapping.bytes, mapping.size))
        return kiln_fail("%s is damaged, or not a safetensors file", path);
    if (length > MOST_HEADER_BYTES)
        return kiln_fail("%s has a header of %" PRIu64 " bytes, but the limit is %d; save its "
                         "arrays in several files",
                         path, length, MOST_HEADER_BYTES);
    size_t rest = mapping.size - LENGTH_BYTES;
    if (length > rest) return kiln_fail("%s is cut short in its header", path);

    json_tokener *tokener = json_tokener_new();
    if (!tokener) return kiln_fail_memory();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    file->header = json_tokener_parse_ex(tokener, header, (int)length);
    json_tokener_free(tokener);
    if (!json_object_is_type(file->header, json_type_object))
        return kiln_fail("%s is damaged: its header is not valid JSON", path);
    return read_entries(path, (kiln_mapping){header + length, rest - length}, file);
}

void kiln_safetensors_free(kiln_safetensors *file) {
    json_object_put(file->header);
    free(file->arrays);
    *file = (kiln_safetensors){0};
}

const kiln_stored *kiln_safetensors_find(const kiln_safetensors *file, const char *name) {
    for (int i = 0; i < file->count; i++)
        if (strcmp(file->arrays[i].name, name) == 0) return &file->arrays[i];
    return NULL;
}

const char *kiln_metadata_get(const json_object *metadata, const char *key) {
    json_object *value = json_object_object_get(metadata, key);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

bool kiln_safetensors_is_intact(kiln_mapping mapping, uint32_t *checksum) {
    if (mapping.size < sizeof *checksum) return false;
    size_t covered = mapping.size - sizeof *checksum;
    memcpy(checksum, mapping.bytes + covered, sizeof *checksum);
    return *checksum == kiln_crc32(0, mapping.bytes, covered);
}

/* ---- Writing ---- */

/* json-c leaks its own copy of a key if its table cannot grow, so the value owns the key. */
kiln_status kiln_metadata_put(json_object *metadata, const char *key, const char *text) {
    json_object *string = metadata ? json_object_new_string(text) : NULL;
    char *copy = string ? strdup(key) : NULL;
    if (copy) {
        json_object_set_userdata(string, copy, json_object_free_userdata);
        json_object_object_del(metadata, key);
        if (json_object_object_add_ex(metadata, copy, string, JSON_C_OBJECT_KEY_IS_CONSTANT) == 0)
            return KILN_OK;
    }
    json_object_put(string);
    return kiln_fail_memory();
}

static void add_key(kiln_text *header, const char *key) {
    if (header->length > 1) kiln_text_add(header, ",");
    kiln_json_add_string(header, key);
}

static void add_entry(kiln_text *header, const kiln_stored *array, size_t *offset) {
    add_key(header, array->name);
    kiln_text_add(header, ":{\"dtype\":\"%s\",\"shape\":[", type_names[array->dtype]);
    for (int axis = 0; axis < array->shape.rank; axis++)
        kiln_text_add(header, "%s%" PRId64, axis ? "," : "", array->shape.sizes[axis]);
    kiln_text_add(header, "],\"data_offsets\":[%zu,%zu]}", *offset, *offset + bytes_of(array));
    *offset += bytes_of(array);
}

static void add_metadata(kiln_text *header, json_object *metadata) {
    add_key(header, metadata_key);
    kiln_text_add(header, ":{");
    int count = 0;
    json_object_iter each;
    json_object_object_foreachC(metadata, each) {
        if (count++) kiln_text_add(header, ",");
        kiln_json_add_string(header, each.key);
        kiln_text_add(header, ":");
        kiln_json_add_string(header, json_object_get_string(each.val));
    }
    kiln_text_add(header, "}");
}

/* `checksum` is NULL if none is wanted. */
static void put_bytes(FILE *stream, const void *bytes, size_t count, uint32_t *checksum) {
    if (checksum) *checksum = kiln_crc32(*checksum, bytes, count);
    kiln_write_bulk(stream, bytes, count);
}

kiln_status kiln_safetensors_put(FILE *stream, json_object *metadata, const kiln_stored *arrays,
                                 int count, bool sealed) {
    uint32_t checksum = 0, *running = sealed ? &checksum : NULL;
    const kiln_stored seal = {.name = "crc32", .dtype = KILN_U8, .shape = {1, {sizeof checksum}}};
    KILN_SCOPED_TEXT header = {0};
    size_t offset = 0;
    kiln_text_add(&header, "{");
    if (metadata) add_metadata(&header, metadata);
    for (int i = 0; i < count; i++) add_entry(&header, &arrays[i], &offset);
    if (sealed) add_entry(&header, &seal, &offset);
    /* Spaces align the values, for readers that map the file. */
    kiln_text_add(&header, "}%*s", (int)(7 - header.length % 8), "");
    if (header.failed) return KILN_FAILED;
    uint64_t length = header.length;
    put_bytes(stream, &length, sizeof length, running);
    put_bytes(stream, header.chars, header.length, running);
    for (int i = 0; i < count; i++)
        put_bytes(stream, arrays[i].values, bytes_of(&arrays[i]), running);
    if (sealed) put_bytes(stream, &checksum, sizeof checksum, NULL);
    return KILN_OK;
}

kiln_status kiln_safetensors_write(FILE *stream, const kiln_named_array *blocks, int count) {
    KILN_SCOPED kiln_stored *arrays = kiln_calloc((size_t)count + 1, sizeof *arrays);
    if (!arrays) return KILN_FAILED;
    kiln_status status = KILN_OK;
    for (int i = 0; i < count && status == KILN_OK; i++) {
        const kiln_named_array *block = &blocks[i];
        arrays[i] = (kiln_stored){.name = block->name,
                                  .dtype = KILN_F64,
                                  .shape = {block->shape.rank + 1, {block->draws}},
                                  .values = block->values};
        if (block->shape.rank == KILN_MAX_RANK)
            status = kiln_fail("'%s' has no axis to spare for its draws", block->name);
        else
            memcpy(arrays[i].shape.sizes + 1, block->shape.sizes,
                   block->shape.rank * sizeof(int64_t));
    }
    if (status == KILN_OK) status = kiln_safetensors_put(stream, NULL, arrays, count, false);
    return status;
}
