/* UTF-8, and the little that Kiln knows of letter case. */
#ifndef KILN_BASE_UNICODE_H
#define KILN_BASE_UNICODE_H

#include <kiln/base.h>

enum { KILN_REPLACEMENT_CHARACTER = 0xfffd };

/* Writes at most 4 bytes, and returns their end. What is no character is replaced. */
char *kiln_utf8_put(char *out, uint32_t character);
/* The character of a UTF-16 surrogate pair, or 0 if the units are not one. */
uint32_t kiln_utf16_pair(uint32_t high, uint32_t low);

/* Steps past one character. Where there is none, steps past one byte and returns its negative. */
int32_t kiln_utf8_next(const char **at, const char *end);
int kiln_utf8_length(const char *text, int most); /* in such steps, up to `most` */
/* False for such a byte, a control character, and one that breaks lines or reverses their text. */
bool kiln_is_printable(int32_t character);
/* Replaces each of those by a question mark, so that a terminal only shows the text. */
void kiln_utf8_sanitize(char *text, bool keep_lines);

/* For a message: shortened, and with control characters and stray bytes replaced. */
typedef struct kiln_excerpt {
    char chars[64];
} kiln_excerpt;
kiln_excerpt kiln_excerpt_of(const char *text, size_t length);
kiln_excerpt kiln_string_excerpt(const char *string);

/* Whether a name or a label is all characters, and has no NUL. */
bool kiln_utf8_is_valid(const char *chars, size_t length);

int32_t kiln_lower_case(int32_t character);
/* Whether two strings differ only in the case of Latin, Greek or Cyrillic letters. */
bool kiln_utf8_same_letters(const char *a, const char *b);

#endif
