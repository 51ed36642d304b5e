/* Reading NumPy's .npy format: a magic string, a version, a Python dictionary, and the values. */
#include "io/binary/mapping.h"

#include "io/text/cells.h"

#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = 6, MOST_HEADER_BYTES = 1 << 20, MOST_DIGITS = 18, MOST_CHARACTERS = 1 << 16 };

static const char *past_spaces(const char *at) { return at + strspn(at, " "); }
static bool is_quote(char c) { return c == '\'' || c == '"'; }

/* The text from the key's value on; "" if there is no such key. */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at || !is_quote(at[strlen(key)])) return "";
    at = past_spaces(at + strlen(key) + 1);
    return *at == ':' ? past_spaces(at + 1) : "";
}

static kiln_status read_shape(const char *path, const char *at, kiln_shape *shape) {
    if (*at != '(') return kiln_fail("%s is damaged: its header has no shape", path);
    for (at = past_spaces(at + 1); *at != ')'; at = past_spaces(at + (*at == ','))) {
        size_t digits = strspn(at, "0123456789");
        if (digits == 0 || digits > MOST_DIGITS)
            return kiln_fail("%s is damaged: its shape is not a list of sizes", path);
        if (shape->rank == KILN_MAX_RANK)
            return kiln_fail("%s has more than %d axes; reshape it", path, KILN_MAX_RANK);
        shape->sizes[shape->rank++] = strtoll(at, NULL, 10);
        at += digits + (at[digits] == 'L'); /* as Python 2 wrote them */
    }
    return kiln_shape_fits(*shape) ? KILN_OK : kiln_fail("%s is damaged: its shape is vast", path);
}

static bool is_readable(char kind, long size) {
    bool whole_word = size == 1 || size == 2 || size == 4 || size == 8;
    switch (kind) {
    case 'f': return whole_word && size > 1;
    case 'i':
    case 'u': return whole_word;
    case 'b': return size == 1;
    case 'S':
    case 'U': return size > 0 && size <= MOST_CHARACTERS;
    default: return false;
    }
}

/* Such as '<f8': the order of bytes, the kind, and the size. */
static kiln_status read_type(const char *path, const char *at, kiln_element *element) {
    if (*at == '[') return kiln_fail("%s holds records; save each field as its own array", path);
    if (!is_quote(*at)) return kiln_fail("%s is damaged: its header has no descr", path);
    at++;
    kiln_cell type = {.chars = at, .length = strcspn(at, "'\"")};
    char *end = NULL;
    long size = type.length > 2 && strchr("<>|=", at[0]) ? strtol(at + 2, &end, 10) : 0;
    if (end != at + type.length || !is_readable(at[1], size))
        return kiln_fail("%s has the type '%s'; convert it with astype to float64, int64 or str",
                         path, kiln_cell_excerpt(type).chars);
    *element = (kiln_element){.kind = (char)(at[1] == 'b' ? 'u' : at[1]),
                              .bytes = (int)size * (at[1] == 'U' ? 4 : 1),
                              .big_endian = at[0] == '>',
                              .is_truth = at[1] == 'b'};
    return KILN_OK;
}

static kiln_status read_header(const char *path, const char *header, kiln_stored *array) {
    if (read_type(path, value_of(header, "descr"), &array->element) != KILN_OK ||
        read_shape(path, value_of(header, "shape"), &array->shape) != KILN_OK)
        return KILN_FAILED;
    const char *order = value_of(header, "fortran_order");
    if (strncmp(order, "False", 5) == 0) return KILN_OK;
    if (strncmp(order, "True", 4) != 0)
        return kiln_fail("%s is damaged: its header has no fortran_order", path);
    array->column_major = array->shape.rank > 1;
    return KILN_OK;
}

kiln_status kiln_npy_parse(const char *path, kiln_mapping mapping, kiln_stored *array) {
    *array = (kiln_stored){0};
    if (mapping.size < MAGIC_BYTES + 2 || memcmp(mapping.bytes, "\x93NUMPY", MAGIC_BYTES) != 0)
        return kiln_fail("%s is not a .npy file; write it with numpy.save", path);
    int version = (unsigned char)mapping.bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return kiln_fail("%s has version %d of the .npy format, but Kiln reads 1 to 3", path,
                         version);
    size_t length = 0, length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes;
    if (mapping.size >= start) memcpy(&length, mapping.bytes + MAGIC_BYTES + 2, length_bytes);
    if (length > MOST_HEADER_BYTES) return kiln_fail("%s is damaged: its header is vast", path);
    if (mapping.size < start + length) return kiln_fail("%s is cut short in its header", path);

    char *header = strndup(mapping.bytes + start, length);
    kiln_status status = header ? read_header(path, header, array) : kiln_fail_memory();
    free(header);
    return status == KILN_OK ? kiln_stored_claim(path, mapping, start + length, array) : status;
}
