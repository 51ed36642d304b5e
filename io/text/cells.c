/* Splitting delimited text into rows and cells, with the quoting of RFC 4180. */
#include "io/text/cells.h"

#include <stdlib.h>
#include <string.h>

static bool is_space(char c) { return c == ' ' || c == '\t'; }
static bool ends_line(char c) { return c == '\n' || c == '\r' || c == '\0'; }

static const char *past_spaces(const char *at, char delimiter) {
    while (is_space(*at) && *at != delimiter) at++;
    return at;
}

/* ---- Trimming ----
 * C2 A0 is a no-break space, as pasted from a web page. */

static size_t leading_space(const char *chars, size_t length) {
    if (length > 1 && chars[0] == '\xc2' && chars[1] == '\xa0') return 2;
    return length > 0 && is_space(chars[0]);
}

static size_t trailing_space(const char *chars, size_t length) {
    if (length > 1 && chars[length - 2] == '\xc2' && chars[length - 1] == '\xa0') return 2;
    return length > 0 && is_space(chars[length - 1]);
}

/* `start` is that of the cell with all its spaces. */
static void trim(kiln_cell *cell, const char *start) {
    for (size_t n; (n = leading_space(cell->chars, cell->length)); cell->length -= n)
        cell->chars += n;
    size_t padded = cell->length;
    for (size_t n; (n = trailing_space(cell->chars, cell->length));) cell->length -= n;
    if (cell->length == 1 && *cell->chars == '-' && cell->chars > start && cell->chars[-1] == ' ')
        cell->padding = padded > UINT8_MAX ? UINT8_MAX : (uint8_t)(padded - 1);
}

bool kiln_cell_needs_guard(const char *chars, size_t length, bool continued) {
    for (; length > 0 && *chars == '\''; length--) chars++;
    return length > 0 && (strchr("=+-@\r\n", *chars) || leading_space(chars, length) ||
                          (!continued && trailing_space(chars, length)));
}

/* ---- Cells ---- */

static const char *end_of_bare_cell(const char *at, char delimiter) {
    while (*at != delimiter && ((unsigned char)*at > '\r' || !ends_line(*at))) at++;
    return at;
}

/* From just inside an opening quote to its closing one; NULL if there is none. */
static const char *closing_quote(const char *at, bool *escaped) {
    while ((at = strchr(at, '"')) && at[1] == '"') {
        *escaped = true;
        at += 2;
    }
    return at;
}

/* Returns what ends the cell, or NULL after a fault. */
static const char *scan_quoted(kiln_scanner *scanner, kiln_cell *cell) {
    const char *opening = cell->chars, *closing = closing_quote(opening + 1, &cell->escaped);
    if (!closing) return scanner->fault = KILN_OPEN_QUOTE, NULL;
    const char *at = past_spaces(closing + 1, scanner->delimiter);
    if (*at == scanner->delimiter || ends_line(*at)) {
        cell->chars++;
        cell->length = (size_t)(closing - cell->chars);
        cell->quoted = true;
        return at;
    }
    /* Over several lines, this is more likely a lone quote that has swallowed rows. */
    if (!scanner->lenient || kiln_line_of(opening, closing) > 1)
        return scanner->fault = KILN_TEXT_AFTER_QUOTE, NULL;
    at = end_of_bare_cell(at, scanner->delimiter);
    *cell = (kiln_cell){.chars = opening, .length = (size_t)(at - opening), .broken = true};
    return at;
}

bool kiln_scan_cell(kiln_scanner *scanner, kiln_cell *cell) {
    char delimiter = scanner->delimiter;
    const char *at = past_spaces(scanner->at, delimiter);
    *cell = (kiln_cell){.chars = at};
    if (*at == '"') {
        if (!(at = scan_quoted(scanner, cell))) return false;
    } else {
        at = end_of_bare_cell(at, delimiter);
        cell->length = (size_t)(at - cell->chars);
    }
    if (cell->quoted && *cell->chars == '\'' &&
        kiln_cell_needs_guard(cell->chars, cell->length, false)) {
        cell->chars++;
        cell->length--;
    } else {
        trim(cell, scanner->at);
    }
    scanner->at = *at == delimiter ? at + 1 : kiln_past_line_end(at);
    return *at == delimiter;
}

/* ---- Lines ---- */

bool kiln_scan_blank_line(kiln_scanner *scanner) {
    const char *at = scanner->at;
    bool split = false, quoted = false;
    for (;; at++) {
        if (at[0] == '"' && at[1] == '"' && at[2] != '"') {
            quoted = true;
            at++;
        } else if (*at == scanner->delimiter) {
            split = true;
        } else if (!is_space(*at)) {
            break;
        }
    }
    /* A lone "" is how a table of one column says that a row is there. */
    if (!ends_line(*at) || !*scanner->at || (quoted && !split)) return false;
    scanner->at = kiln_past_line_end(at);
    return true;
}

bool kiln_scan_past_blanks(kiln_scanner *scanner) {
    while (kiln_scan_blank_line(scanner)) continue;
    return *scanner->at != '\0';
}

int64_t kiln_line_of(const char *text, const char *at) {
    int64_t line = 1;
    for (const char *c = text; (c = memchr(c, '\n', (size_t)(at - c))); c++) line++;
    for (const char *c = text; (c = memchr(c, '\r', (size_t)(at - c))); c++)
        line += kiln_past_line_end(c) == c + 1;
    return line;
}

/* ---- Copies ---- */

size_t kiln_cell_unescape(kiln_cell cell, char *out) {
    size_t length = 0;
    for (size_t i = 0; i < cell.length; i++) {
        char c = out[length++] = cell.chars[i];
        i += cell.escaped && c == '"';
    }
    return length;
}

char *kiln_cell_copy(kiln_cell cell) {
    char *copy = malloc(cell.length + 1);
    if (copy) copy[kiln_cell_unescape(cell, copy)] = '\0';
    return copy;
}

kiln_excerpt kiln_cell_excerpt(kiln_cell cell) { return kiln_excerpt_of(cell.chars, cell.length); }
