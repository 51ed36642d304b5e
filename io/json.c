/* Reading Stan's JSON format: one object whose members are numbers or rectangular nested arrays.
 * json-c parses one member at a time, which shows repeated names and bounds its memory. */
#include "io/array.h"

#include <inttypes.h>
#include <json.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 20 };

typedef struct reader {
    const kiln_data_file *file;
    const char *at, *end;
    json_tokener *tokener;
} reader;

static kiln_status fail_syntax(const reader *r, const char *cause) {
    const char *line = r->at;
    while (line > r->file->bytes && line[-1] != '\n' && line[-1] != '\r') line--;
    return kiln_fail("%s line %" PRId64 ", column %td is not valid JSON data: %s", r->file->path,
                     kiln_line_of(r->file->bytes, r->at), r->at - line + 1, cause);
}

static char peek(reader *r) {
    r->at += strspn(r->at, " \t\r\n");
    return *r->at;
}

static bool take(reader *r, char wanted) {
    bool found = peek(r) == wanted;
    r->at += found;
    return found;
}

/* *value is NULL for a JSON null. */
static kiln_status parse_value(reader *r, json_object **value) {
    json_tokener_reset(r->tokener);
    enum json_tokener_error error = json_tokener_continue;
    while (error == json_tokener_continue && r->at < r->end) {
        int length = r->end - r->at < CHUNK_BYTES ? (int)(r->end - r->at) : CHUNK_BYTES;
        /* A number must not span two chunks: json-c then misjudges the sign that follows. */
        length += (int)strspn(r->at + length, "0123456789+-.eE");
        *value = json_tokener_parse_ex(r->tokener, r->at, length);
        error = json_tokener_get_error(r->tokener);
        r->at += json_tokener_get_parse_end(r->tokener);
    }
    if (error == json_tokener_success) return KILN_OK;
    return fail_syntax(r, error == json_tokener_continue ? "the file ends too early"
                                                         : json_tokener_error_desc(error));
}

static const char *spell_leaf(json_object *leaf, kiln_text *spellings) {
    if (json_object_is_type(leaf, json_type_object)) {
        return "holds an object; give numbers or nested arrays of them, one member a column";
    }
    if (json_object_is_type(leaf, json_type_int) &&
        (json_object_get_uint64(leaf) == UINT64_MAX || json_object_get_int64(leaf) == INT64_MIN)) {
        return "holds an integer beyond 64 bits; write it in quotes"; /* json-c has clamped it */
    }
    const char *text = leaf ? json_object_get_string(leaf) : "";
    if (!text) return "does not fit in memory";
    if (json_object_is_type(leaf, json_type_string) &&
        strlen(text) != (size_t)json_object_get_string_len(leaf)) {
        return "holds a string with a NUL character; remove that";
    }
    kiln_text_add(spellings, "%s%c", text, '\0');
    return NULL;
}

/* Appends the leaves in row-major order; returns what is wrong with the value, or NULL. */
static const char *flatten(json_object *value, const kiln_shape *shape, int axis,
                           kiln_text *spellings) {
    bool nested = json_object_is_type(value, json_type_array);
    if (!nested && axis == shape->rank) return spell_leaf(value, spellings);
    if (axis == KILN_MAX_RANK) return "has more than 8 axes";
    if (!nested || axis == shape->rank ||
        (int64_t)json_object_array_length(value) != shape->sizes[axis]) {
        return "is ragged; give the arrays at each depth one length";
    }
    const char *fault = NULL;
    for (size_t i = 0; !fault && i < (size_t)shape->sizes[axis]; i++) {
        fault = flatten(json_object_array_get_idx(value, i), shape, axis + 1, spellings);
    }
    return fault;
}

static kiln_status fill(kiln_data_array *array, json_object *value, const char *start) {
    kiln_shape shape = {0};
    for (json_object *inner = value;
         json_object_is_type(inner, json_type_array) && shape.rank < KILN_MAX_RANK;
         inner = json_object_array_get_idx(inner, 0)) {
        shape.sizes[shape.rank++] = (int64_t)json_object_array_length(inner);
    }
    kiln_text text = {0};
    const char *fault = flatten(value, &shape, 0, &text);
    if (!fault) {
        array->shape = shape;
        return kiln_array_adopt_spellings(array, &text);
    }
    kiln_text_free(&text);
    kiln_text_add(&text, "%s line %" PRId64 ": '%s' %s", array->file->path,
                  kiln_line_of(array->file->bytes, start), kiln_string_excerpt(array->name).chars,
                  fault);
    array->fault = text.chars;
    return text.failed ? KILN_FAILED : KILN_OK;
}

static kiln_status read_member(kiln_data *data, reader *r) {
    if (peek(r) != '"') return fail_syntax(r, "expected a name in double quotes");
    const char *start = r->at;
    json_object *value = NULL;
    if (parse_value(r, &value) != KILN_OK) return KILN_FAILED;
    if (!value) return kiln_fail_memory();
    const char *name = json_object_get_string(value);
    kiln_data_array *array =
        kiln_data_append(data, (kiln_cell){.chars = name, .length = strlen(name)}, r->file);
    json_object_put(value);
    if (!array) return KILN_FAILED;
    if (!take(r, ':')) return fail_syntax(r, "expected ':' after the name");
    value = NULL;
    kiln_status status = parse_value(r, &value);
    if (status == KILN_OK) status = fill(array, value, start);
    json_object_put(value);
    return status;
}

static kiln_status read_object(kiln_data *data, reader *r) {
    if (!take(r, '{')) return fail_syntax(r, "expected one object, such as {\"y\": [1, 2, 3]}");
    if (!take(r, '}')) {
        do {
            if (read_member(data, r) != KILN_OK) return KILN_FAILED;
        } while (take(r, ','));
        if (!take(r, '}')) return fail_syntax(r, "expected ',' or '}'");
    }
    return peek(r) ? fail_syntax(r, "text follows the object") : KILN_OK;
}

kiln_status kiln_json_read(kiln_data *data, const kiln_data_file *file, const char *text) {
    reader r = {.file = file, .at = text, .end = text + strlen(text)};
    r.tokener = json_tokener_new();
    if (!r.tokener) return kiln_fail_memory();
    json_tokener_set_flags(r.tokener, JSON_TOKENER_STRICT | JSON_TOKENER_ALLOW_TRAILING_CHARS);
    kiln_status status = read_object(data, &r);
    json_tokener_free(r.tokener);
    return status;
}
