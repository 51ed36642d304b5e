/* Scanning the tokens of JSON, with the NaN and Infinity that Stan and Python write. */
#include "io/json/scan.h"

#include "base/error.h"
#include "base/unicode.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

char kiln_json_peek(kiln_json_scanner *scanner) {
    for (;;) {
        char c = *scanner->at;
        if (c == ' ' || c == '\t') {
            scanner->at++;
        } else if (c == '\n' || c == '\r') {
            scanner->line_start = scanner->at = (char *)kiln_past_line_end(scanner->at);
            scanner->line++;
        } else {
            return c;
        }
    }
}

bool kiln_json_take(kiln_json_scanner *scanner, char wanted) {
    bool found = kiln_json_peek(scanner) == wanted;
    scanner->at += found;
    return found;
}

kiln_status kiln_json_fail(const kiln_json_scanner *scanner, const char *cause) {
    char c = *scanner->at;
    if (!c && strncmp(cause, "expected one", strlen("expected one")) != 0)
        cause = "the file ends too early";
    if (c == '#' || (c == '/' && strchr("/*", scanner->at[1]))) cause = "JSON has no comments";
    if (c == '\'') cause = "JSON has only double quotes; from Python, write it with json.dump";
    kiln_fail("%s line %" PRId64 ", column %td is not valid JSON data: %s", scanner->path,
              scanner->line, scanner->at - scanner->line_start + 1, cause);
    return KILN_FAILED;
}

/* ---- Strings ---- */

/* The unit of a \uXXXX, or -1. */
static int32_t unit_at(const char *at) {
    char digits[5] = "";
    if (at[0] != '\\' || at[1] != 'u' || strnlen(at + 2, 4) < 4) return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

/* Returns the end of what it wrote, or NULL. A NUL is replaced, since it would end a label. */
static char *unescape(kiln_json_scanner *scanner, char *out) {
    enum { UNIT_BYTES = sizeof "\\u0000" - 1 };
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = scanner->at[1] ? strchr(letters, scanner->at[1]) : NULL;
    if (letter) {
        scanner->at += 2;
        *out = meanings[letter - letters];
        return out + 1;
    }
    int32_t unit = unit_at(scanner->at);
    if (unit < 0) return NULL;
    scanner->at += UNIT_BYTES;
    uint32_t pair = kiln_utf16_pair((uint32_t)unit, (uint32_t)unit_at(scanner->at));
    if (pair) scanner->at += UNIT_BYTES;
    return kiln_utf8_put(out, pair ? pair : unit ? (uint32_t)unit : KILN_REPLACEMENT_CHARACTER);
}

static kiln_status scan_string(kiln_json_scanner *scanner, kiln_cell *leaf) {
    char *start = ++scanner->at, *out = start;
    while (*scanner->at != '"') {
        if (!*scanner->at || *scanner->at == '\n' || *scanner->at == '\r')
            return kiln_json_fail(scanner, "a string is not closed on its line");
        if (*scanner->at != '\\') {
            *out++ = *scanner->at++;
        } else if (!(out = unescape(scanner, out))) {
            return kiln_json_fail(scanner, "this is no escape; write a backslash as two");
        }
    }
    scanner->at++;
    *leaf = (kiln_cell){.chars = start, .length = (size_t)(out - start), .quoted = true};
    return KILN_OK;
}

/* ---- Numbers and words ---- */

static const char *past_digits(const char *at) {
    const char *start = at;
    while (*at >= '0' && *at <= '9') at++;
    return at > start ? at : NULL;
}

/* A leading zero is refused: in [1,05] it is all that shows a decimal comma. */
static const char *past_number(const char *at) {
    const char *first = at + (*at == '-');
    at = past_digits(first);
    if (!at || (*first == '0' && at > first + 1)) return NULL;
    if (*at == '.') at = past_digits(at + 1);
    if (at && (*at | 0x20) == 'e') at = past_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const char *past_word(const char *at) {
    static const char *const words[] = {"null",     "true",      "false", "NaN",
                                        "Infinity", "-Infinity", "Inf",   "-Inf"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strncmp(at, words[i], strlen(words[i])) == 0) return at + strlen(words[i]);
    return NULL;
}

kiln_status kiln_json_scan_leaf(kiln_json_scanner *scanner, kiln_cell *leaf) {
    char c = kiln_json_peek(scanner);
    if (c == '"') return scan_string(scanner, leaf);
    const char *start = scanner->at, *end = past_number(start);
    if (!end) end = past_word(start);
    if (!end)
        return kiln_json_fail(scanner, c == ']' || c == '}' || c == ','
                                           ? "a value is missing; remove the comma, or write null"
                                           : "expected a number such as -0.5, a string in double "
                                             "quotes, true, false or null");
    scanner->at += end - start;
    *leaf = (kiln_cell){.chars = start, .length = c == 'n' ? 0 : (size_t)(end - start)};
    return KILN_OK;
}
