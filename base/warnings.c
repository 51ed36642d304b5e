/* A list of warnings. */
#include "base/warnings.h"

#include "base/error.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

kiln_status kiln_warn(kiln_warnings *warnings, const char *format, ...) {
    KILN_SCOPED_TEXT text = {0};
    KILN_PASS_FORMAT(kiln_text_vadd, &text);
    if (text.failed) return KILN_FAILED;
    for (int i = 0; i < warnings->count; i++)
        if (strcmp(warnings->texts[i], text.chars) == 0) return KILN_OK;
    char **texts = realloc(warnings->texts, (warnings->count + 2) * sizeof *texts);
    if (!texts) return kiln_fail_memory();
    warnings->texts = texts;
    texts[warnings->count++] = text.chars;
    texts[warnings->count] = text.chars = NULL;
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
