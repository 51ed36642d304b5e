/* Writing JSON values. */
#include "io/number.h"
#include "io/unicode.h"
#include "io/writers.h"

#include <json.h>
#include <math.h>
#include <string.h>

/* json-c passes on the controls above ASCII's, and bytes that are no UTF-8, which no JSON may hold.
 * Those are taken for Latin-1. */
static void add_printably(kiln_text *text, const char *quoted) {
    for (const char *end = quoted + strlen(quoted); quoted < end;) {
        const char *start = quoted;
        int32_t character = kiln_utf8_next(&quoted, end);
        if (kiln_is_printable(character))
            kiln_text_add(text, "%.*s", (int)(quoted - start), start);
        else
            kiln_text_add(text, "\\u%04x", (unsigned)(character < 0 ? -character : character));
    }
}

void kiln_json_add_string(kiln_text *text, const char *string) {
    json_object *object = json_object_new_string(string);
    const char *quoted =
        object ? json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    if (quoted) {
        add_printably(text, quoted);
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
