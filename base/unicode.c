/* UTF-8 and letter case, alike in every locale. */
#include "base/unicode.h"

#include <string.h>

static bool is_character(uint32_t c) { return c < 0xd800 || (c > 0xdfff && c <= 0x10ffff); }
static int bytes_of(uint32_t c) { return 1 + (c >= 0x80) + (c >= 0x800) + (c >= 0x10000); }

char *kiln_utf8_put(char *out, uint32_t character) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    if (!is_character(character)) character = KILN_REPLACEMENT_CHARACTER;
    int more = bytes_of(character) - 1;
    *out++ = (char)(leads[more] | character >> 6 * more);
    while (more-- > 0) *out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return out;
}

uint32_t kiln_utf16_pair(uint32_t high, uint32_t low) {
    if (high >> 10 != 0xd800 >> 10 || low >> 10 != 0xdc00 >> 10) return 0;
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

int32_t kiln_utf8_next(const char **at, const char *end) {
    const uint8_t *bytes = (const uint8_t *)(*at)++;
    if (bytes[0] < 0x80) return bytes[0];
    int count = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || end - (const char *)bytes < count) return -bytes[0];
    uint32_t character = bytes[0] & (0x7f >> count);
    for (int i = 1; i < count; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return -bytes[0];
        character = character << 6 | (bytes[i] & 0x3f);
    }
    if (!is_character(character) || bytes_of(character) != count) return -bytes[0];
    *at += count - 1;
    return (int32_t)character;
}

int kiln_utf8_length(const char *text, int most) {
    int count = 0;
    for (const char *end = text + strlen(text); text < end && count < most; count++)
        kiln_utf8_next(&text, end);
    return count;
}

bool kiln_is_printable(int32_t c) {
    bool steers = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return c >= ' ' && (c < 0x7f || c >= 0xa0) && !steers && c != 0xfffe && c != 0xffff;
}

void kiln_utf8_sanitize(char *text, bool keep_lines) {
    char *out = text;
    for (const char *at = text, *end = text + strlen(text); at < end;) {
        const char *start = at;
        int32_t character = kiln_utf8_next(&at, end);
        if (kiln_is_printable(character) || (keep_lines && character == '\n'))
            while (start < at) *out++ = *start++;
        else
            *out++ = '?';
    }
    *out = '\0';
}

kiln_excerpt kiln_excerpt_of(const char *text, size_t length) {
    kiln_excerpt excerpt = {{0}};
    if (length >= sizeof excerpt.chars) {
        length = sizeof excerpt.chars - sizeof "...";
        for (int i = 0; i < 3 && (text[length] & 0xc0) == 0x80; i++) length--;
        memcpy(excerpt.chars + length, "...", sizeof "...");
    }
    for (size_t i = 0; i < length; i++) excerpt.chars[i] = (char)(text[i] ? text[i] : '?');
    kiln_utf8_sanitize(excerpt.chars, false);
    return excerpt;
}

kiln_excerpt kiln_string_excerpt(const char *string) {
    return kiln_excerpt_of(string, strlen(string));
}

bool kiln_utf8_is_valid(const char *chars, size_t length) {
    for (const char *end = chars + length; chars < end;)
        if (kiln_utf8_next(&chars, end) <= 0) return false;
    return true;
}

int32_t kiln_lower_case(int32_t c) {
    /* Capitals lie `step` apart from `first` to `last`, and `offset` before their small letters. */
    static const struct {
        int32_t first, last, step, offset;
    } capitals[] = {{'A', 'Z', 1, 32},    {0xc0, 0xd6, 1, 32},   {0xd8, 0xde, 1, 32},
                    {0x100, 0x136, 2, 1}, {0x139, 0x147, 2, 1},  {0x14a, 0x176, 2, 1},
                    {0x179, 0x17d, 2, 1}, {0x391, 0x3ab, 1, 32}, {0x400, 0x40f, 1, 80},
                    {0x410, 0x42f, 1, 32}};
    for (size_t i = 0; i < sizeof capitals / sizeof *capitals && c >= capitals[i].first; i++) {
        if (c <= capitals[i].last && (c - capitals[i].first) % capitals[i].step == 0)
            return c + capitals[i].offset;
    }
    return c;
}

bool kiln_utf8_same_letters(const char *a, const char *b) {
    const char *a_end = a + strlen(a), *b_end = b + strlen(b);
    while (a < a_end && b < b_end) {
        if (kiln_lower_case(kiln_utf8_next(&a, a_end)) !=
            kiln_lower_case(kiln_utf8_next(&b, b_end)))
            return false;
    }
    return a == a_end && b == b_end;
}
