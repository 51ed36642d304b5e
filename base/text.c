/* A growing string. */
#include "base/text.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>

void kiln_text_vadd(kiln_text *text, const char *format, va_list arguments) {
    if (text->failed) return;
    va_list again;
    va_copy(again, arguments);
    size_t added = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (text->length + added >= text->capacity) {
        size_t capacity = 2 * (text->length + added) + 64;
        char *grown = realloc(text->chars, capacity);
        if (!grown) {
            text->failed = true;
            kiln_fail_memory();
            return;
        }
        text->chars = grown;
        text->capacity = capacity;
    }
    vsnprintf(text->chars + text->length, added + 1, format, arguments);
    text->length += added;
}

void kiln_text_add(kiln_text *text, const char *format, ...) {
    KILN_PASS_FORMAT(kiln_text_vadd, text);
}

const char *kiln_text_string(const kiln_text *text) { return text->chars ? text->chars : ""; }

void kiln_text_free(kiln_text *text) {
    free(text->chars);
    *text = (kiln_text){0};
}
