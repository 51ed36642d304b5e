/* A growing string. */
#ifndef KILN_BASE_TEXT_H
#define KILN_BASE_TEXT_H

#include "base/scoped.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts as {0}. Running out of memory records the error and sets `failed`; check once, last. */
typedef struct kiln_text {
    char *chars;
    size_t length, capacity;
    bool failed;
} kiln_text;

void kiln_text_add(kiln_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void kiln_text_vadd(kiln_text *text, const char *format, va_list arguments);
const char *kiln_text_string(const kiln_text *text); /* borrowed; never NULL */
void kiln_text_free(kiln_text *text);
#define KILN_SCOPED_TEXT KILN_SCOPED_BY(kiln_text_free) kiln_text

/* In a function whose last named parameter is `format`: calls one such as vsnprintf with the
 * arguments given here, then the format and what follows it. */
#define KILN_PASS_FORMAT(function, ...)                                                            \
    do {                                                                                           \
        va_list rest;                                                                              \
        va_start(rest, format);                                                                    \
        function(__VA_ARGS__, format, rest);                                                       \
        va_end(rest);                                                                              \
    } while (0)

#endif
