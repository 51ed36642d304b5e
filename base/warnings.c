/* A list of warnings. */
#include "base/warnings.h"

#include "base/error.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

kiln_status kiln_warn(kiln_warnings *warnings, const char *format, ...) {
    kiln_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    kiln_text_vadd(&text, format, arguments);
    va_end(arguments);
    bool known = false;
    for (int i = 0; i < warnings->count; i++)
        known |= strcmp(warnings->texts[i], kiln_text_string(&text)) == 0;
    char **texts = NULL;
    if (!known && !text.failed)
        texts = realloc(warnings->texts, (warnings->count + 2) * sizeof *texts);
    if (!texts) {
        kiln_text_free(&text);
        return known ? KILN_OK : kiln_fail_memory();
    }
    warnings->texts = texts;
    texts[warnings->count++] = text.chars;
    texts[warnings->count] = NULL;
    return KILN_OK;
}

const char *kiln_warnings_at(const kiln_warnings *warnings, int index) {
    return index >= 0 && index < warnings->count ? warnings->texts[index] : NULL;
}

void kiln_warnings_free(kiln_warnings *warnings) {
    for (int i = 0; i < warnings->count; i++) free(warnings->texts[i]);
    free(warnings->texts);
    *warnings = (kiln_warnings){0};
}
