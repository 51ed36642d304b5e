/* Splitting delimited text into rows and cells, with the quoting of RFC 4180. */
#include "io/cells.h"

#include "io/number.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_space(char c) { return c == ' ' || c == '\t'; }
static bool ends_line(char c) { return c == '\n' || c == '\r' || c == '\0'; }

static const char *past_spaces(const char *at, char delimiter) {
    while (is_space(*at) && *at != delimiter) at++;
    return at;
}

static const char *past_line_end(const char *at) {
    if (*at == '\r') at++;
    return at + (*at == '\n');
}

/* From just inside an opening quote to its closing one; NULL if there is none. */
static const char *closing_quote(const char *at, bool *escaped) {
    while ((at = strchr(at, '"')) && at[1] == '"') {
        *escaped = true;
        at += 2;
    }
    return at;
}

bool kiln_scan_cell(kiln_scanner *scanner, kiln_cell *cell) {
    char delimiter = scanner->delimiter;
    const char *first = past_spaces(scanner->at, delimiter), *at = first, *end = NULL;
    *cell = (kiln_cell){.chars = first};
    if (*first == '"') {
        end = closing_quote(first + 1, &cell->escaped);
        at = end ? past_spaces(end + 1, delimiter) : NULL;
        if (!at || (*at != delimiter && !ends_line(*at))) {
            scanner->fault = at ? KILN_SCAN_TEXT_AFTER_QUOTE : KILN_SCAN_OPEN_QUOTE;
            return false;
        }
        first = past_spaces(first + 1, '\0');
    } else {
        while (*at != delimiter && ((unsigned char)*at > '\r' || !ends_line(*at))) at++;
        end = at;
    }
    while (end > first && is_space(end[-1])) end--;
    cell->chars = first;
    cell->length = (size_t)(end - first);
    scanner->at = *at == delimiter ? at + 1 : past_line_end(at);
    return *at == delimiter;
}

bool kiln_scan_past_blanks(kiln_scanner *scanner) {
    for (;;) {
        const char *at = scanner->at;
        while (is_space(*at) || *at == scanner->delimiter) at++;
        if (!ends_line(*at)) return true;
        scanner->at = past_line_end(at);
        if (*at == '\0') return false;
    }
}

int64_t kiln_line_of(const char *text, const char *at) {
    int64_t line = 1;
    for (const char *c = text; (c = memchr(c, '\n', (size_t)(at - c))); c++) line++;
    for (const char *c = text; (c = memchr(c, '\r', (size_t)(at - c))); c++) line += c[1] != '\n';
    return line;
}

static bool spelled(kiln_cell cell, const char *word) {
    return cell.length == strlen(word) && memcmp(cell.chars, word, cell.length) == 0;
}

bool kiln_cell_is_missing(kiln_cell cell) {
    return cell.length == 0 || spelled(cell, "NA") || spelled(cell, "NaN") || spelled(cell, "nan");
}

bool kiln_cell_number(kiln_cell cell, char mark, double *value) {
    if (kiln_number_read(cell.chars, cell.length, mark, value)) return true;
    if (kiln_cell_is_missing(cell)) {
        *value = NAN;
    } else if (spelled(cell, "true") || spelled(cell, "True") || spelled(cell, "TRUE")) {
        *value = 1;
    } else if (spelled(cell, "false") || spelled(cell, "False") || spelled(cell, "FALSE")) {
        *value = 0;
    } else {
        return false;
    }
    return true;
}

char *kiln_cell_copy(kiln_cell cell) {
    char *copy = malloc(cell.length + 1);
    if (!copy) return NULL;
    size_t length = 0;
    for (size_t i = 0; i < cell.length; i++) {
        copy[length++] = cell.chars[i];
        i += cell.escaped && cell.chars[i] == '"';
    }
    copy[length] = '\0';
    return copy;
}

kiln_excerpt kiln_cell_excerpt(kiln_cell cell) {
    kiln_excerpt excerpt = {{0}};
    size_t length = cell.length;
    if (length >= sizeof excerpt.chars) {
        length = sizeof excerpt.chars - sizeof "...";
        while (length > 0 && (cell.chars[length] & 0xc0) == 0x80) length--; /* whole UTF-8 */
        memcpy(excerpt.chars + length, "...", sizeof "...");
    }
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)cell.chars[i];
        excerpt.chars[i] = (char)(c < ' ' || c == 0x7f ? '?' : c);
    }
    return excerpt;
}

kiln_excerpt kiln_string_excerpt(const char *string) {
    return kiln_cell_excerpt((kiln_cell){.chars = string, .length = strlen(string)});
}
