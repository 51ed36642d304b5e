/* Writing JSON values. */
#include "io/text/number.h"
#include "io/text/unicode.h"
#include "io/write/writers.h"

#include <math.h>
#include <string.h>

/* Not by json-c, which passes on the controls above ASCII's, and drops text without a word when
 * memory runs out. A byte that is no UTF-8 stays, so that a name reads back as it was. */
void kiln_json_add_string(kiln_text *text, const char *string) {
    static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    const char *plain = string, *end = string + strlen(string);
    kiln_text_add(text, "\"");
    for (const char *at = string; at < end;) {
        const char *start = at, *known = strchr(special, *at);
        int32_t character = kiln_utf8_next(&at, end);
        if (!known && (character < 0 || kiln_is_printable(character))) continue;
        kiln_text_add(text, "%.*s\\", (int)(start - plain), plain);
        if (known)
            kiln_text_add(text, "%c", letters[known - special]);
        else
            kiln_text_add(text, "u%04x", (unsigned)character);
        plain = at;
    }
    kiln_text_add(text, "%s\"", plain);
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
