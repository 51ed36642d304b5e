/* Writing JSON values. */
#include "base/json.h"

#include "base/number.h"
#include "base/unicode.h"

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

const double *kiln_json_add_array(kiln_text *text, int rank, const int64_t *sizes,
                                  const double *values) {
    if (rank == 0) {
        if (isfinite(*values)) {
            kiln_text_add(text, "%s", kiln_number_exact(*values).chars);
        } else {
            kiln_text_add(text, isnan(*values) ? "NaN" : *values < 0 ? "-Infinity" : "Infinity");
        }
        return values + 1;
    }
    kiln_text_add(text, "[");
    for (int64_t i = 0; i < sizes[0]; i++) {
        if (i > 0) kiln_text_add(text, ", ");
        values = kiln_json_add_array(text, rank - 1, sizes + 1, values);
    }
    kiln_text_add(text, "]");
    return values;
}
