/* Reading Stan's JSON format: one object whose members are numbers or rectangular nested arrays.
 * A member of any other form is an error only if a model uses it. */
#include "io/data/array.h"
#include "io/json/scan.h"

#include <inttypes.h>

enum { MOST_DEPTH = 128 };

typedef struct member {
    kiln_json_scanner *scanner;
    kiln_data_array *array;
    kiln_shape shape; /* a size is -1 until an array at that depth has ended */
    bool ranked;      /* a leaf or an empty array has fixed the rank */
    const char *flaw; /* the first; after it, the text is only checked */
    int64_t flaw_line;
} member;

static kiln_status read_value(member *m, int depth);

static void note_flaw(member *m, const char *flaw) {
    if (m->flaw) return;
    m->flaw = flaw;
    m->flaw_line = m->scanner->line;
}

static void note_ragged(member *m) {
    note_flaw(m, "is ragged; give the arrays at each depth one length");
}

static kiln_status read_leaf(member *m, int depth) {
    if (depth != m->shape.rank) note_ragged(m);
    m->ranked = true;
    kiln_json_scanner *scanner = m->scanner;
    kiln_column *column = m->array->column;
    kiln_plain plain;
    const char *end = m->flaw || column->is_text ? NULL : kiln_plain_scan(scanner->at, '.', &plain);
    if (end && (*end == ',' || *end == ']' || *end == '\n')) {
        scanner->at += end - scanner->at;
        return kiln_column_add_plain(column, &plain);
    }
    kiln_cell leaf;
    if (kiln_json_scan_leaf(scanner, &leaf) != KILN_OK) return KILN_FAILED;
    return m->flaw ? KILN_OK : kiln_column_add(column, leaf);
}

static kiln_status read_array(member *m, int depth) {
    if (depth >= KILN_MAX_RANK) note_flaw(m, "has more than 8 axes");
    if (m->ranked && depth >= m->shape.rank) note_ragged(m);
    if (!m->flaw && !m->ranked) m->shape.sizes[m->shape.rank++] = -1;
    int64_t length = 0;
    if (!kiln_json_take(m->scanner, ']')) {
        do {
            if (read_value(m, depth + 1) != KILN_OK) return KILN_FAILED;
            length++;
        } while (kiln_json_take(m->scanner, ','));
        if (!kiln_json_take(m->scanner, ']'))
            return kiln_json_fail(m->scanner, "expected ',' or ']'");
    }
    m->ranked = true;
    if (m->flaw) return KILN_OK;
    if (m->shape.sizes[depth] >= 0 && m->shape.sizes[depth] != length) note_ragged(m);
    m->shape.sizes[depth] = length;
    return KILN_OK;
}

/* Steps to an object's next value, from just inside its brace or from the value before. At the
 * closing brace, *name has no text. */
static kiln_status next_name(kiln_json_scanner *scanner, bool first, kiln_cell *name) {
    *name = (kiln_cell){0};
    if (kiln_json_take(scanner, '}')) return KILN_OK;
    if (!first && !kiln_json_take(scanner, ','))
        return kiln_json_fail(scanner, "expected ',' or '}'");
    char c = kiln_json_peek(scanner);
    if (c != '"')
        return kiln_json_fail(scanner, c == '}' ? "a member is missing; remove the comma"
                                                : "expected a name in double quotes");
    if (kiln_json_scan_leaf(scanner, name) != KILN_OK) return KILN_FAILED;
    if (kiln_json_take(scanner, ':')) return KILN_OK;
    return kiln_json_fail(scanner, "expected ':' after the name");
}

static kiln_status skip_object(member *m, int depth) {
    note_flaw(m,
              "holds an object; give numbers or nested arrays of them, one member a column (from "
              "pandas, json.dump of to_dict('list'))");
    for (bool first = true;; first = false) {
        kiln_cell name;
        if (next_name(m->scanner, first, &name) != KILN_OK) return KILN_FAILED;
        if (!name.chars) return KILN_OK;
        if (read_value(m, depth + 1) != KILN_OK) return KILN_FAILED;
    }
}

static kiln_status read_value(member *m, int depth) {
    char c = kiln_json_peek(m->scanner);
    if (c != '[' && c != '{') return read_leaf(m, depth);
    if (depth == MOST_DEPTH)
        return kiln_json_fail(m->scanner, "it is nested more than 128 deep, which is the limit");
    m->scanner->at++;
    return c == '[' ? read_array(m, depth) : skip_object(m, depth);
}

static kiln_status read_member(kiln_json_scanner *scanner, kiln_data_array *array) {
    member m = {.scanner = scanner, .array = array};
    if (kiln_array_start_column(array) != KILN_OK || read_value(&m, 0) != KILN_OK)
        return KILN_FAILED;
    if (m.flaw)
        return kiln_array_set_fault(array, "%s line %" PRId64 ": '%s' %s", scanner->path,
                                    m.flaw_line, kiln_string_excerpt(array->name).chars, m.flaw);
    array->shape = m.shape;
    kiln_array_finish_column(array);
    return KILN_OK;
}

static kiln_status read_object(kiln_data *data, const kiln_data_file *file,
                               kiln_json_scanner *scanner) {
    if (!kiln_json_take(scanner, '{'))
        return kiln_json_fail(scanner, "expected one object with a member for each column, such as "
                                       "{\"y\": [1, 2, 3]}; save a list of rows as CSV");
    for (int count = 0;; count++) {
        kiln_cell name;
        if (next_name(scanner, count == 0, &name) != KILN_OK) return KILN_FAILED;
        if (!name.chars) break;
        if (count == KILN_MOST_ARRAYS)
            return kiln_fail("%s has more than %d members, which is the limit", file->path, count);
        kiln_data_array *array = kiln_data_append(data, name, file);
        if (!array || read_member(scanner, array) != KILN_OK) return KILN_FAILED;
    }
    if (!kiln_json_peek(scanner)) return KILN_OK;
    return kiln_json_fail(scanner, "text follows the object; save lines of JSON as CSV");
}

kiln_status kiln_json_read(kiln_data *data, const kiln_data_file *file, kiln_text_buffer *window) {
    while (!window->ended)
        if (kiln_text_buffer_advance(window, 0) != KILN_OK) return KILN_FAILED;
    kiln_json_scanner scanner = {file->path, window->chars, .line = 1, .line_start = window->chars};
    return read_object(data, file, &scanner);
}
