/* Splitting delimited text into rows and cells. */
#ifndef KILN_IO_TEXT_CELLS_H
#define KILN_IO_TEXT_CELLS_H

#include "base/unicode.h"

#include <kiln/base.h>

/* How many of a table's first rows decide its dialect. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { KILN_SAMPLED_ROWS = 8 }; /* so that short inputs go beyond the sample */
#else
enum { KILN_SAMPLED_ROWS = 200 };
#endif

/* Borrowed text, without its quotes, its outer spaces and any guard. */
typedef struct kiln_cell {
    const char *chars;
    size_t length;
    bool escaped; /* each quote in it is doubled */
    bool quoted;
    bool broken;     /* text follows its closing quote, so all is kept as it stands */
    uint8_t padding; /* of a lone dash that follows a space: the spaces after it */
} kiln_cell;

typedef enum kiln_quote_fault {
    KILN_QUOTES_OK,
    KILN_OPEN_QUOTE,
    KILN_TEXT_AFTER_QUOTE
} kiln_quote_fault;

/* A cursor over text that ends at its first NUL. */
typedef struct kiln_scanner {
    const char *at;
    char delimiter;
    bool lenient;           /* text after a quote, within one line, breaks only the cell */
    kiln_quote_fault fault; /* once set, `at` stays at the start of the bad cell */
} kiln_scanner;

/* Reads one cell and steps past what ends it. True if its row has a further cell. */
bool kiln_scan_cell(kiln_scanner *scanner, kiln_cell *cell);
/* Steps past a line if it has nothing but empty cells. False if not, or at the end of the text. */
bool kiln_scan_blank_line(kiln_scanner *scanner);
/* Steps past all such lines. False at the end of the text. */
bool kiln_scan_past_blanks(kiln_scanner *scanner);

/* Lines end in LF, CRLF or CR, or in CR CR LF where Windows has translated a CRLF once more. */
static inline const char *kiln_past_line_end(const char *at) {
    if (*at != '\r') return at + (*at == '\n');
    return at + (at[1] == '\n' ? 2 : at[1] == '\r' && at[2] == '\n' ? 3 : 1);
}
/* The number, from 1, of the line that holds `at`. */
int64_t kiln_line_of(const char *text, const char *at);

/* Whether text must be written in quotes and after an apostrophe, its guard: a spreadsheet would
 * take it for a formula, or a reader would trim it. The scanner takes the guard off again.
 * `continued` says that the cell goes on, with something that is not a space. */
bool kiln_cell_needs_guard(const char *chars, size_t length, bool continued);

/* Writes the text with single quotes for doubled ones, and returns its length. `out` may be the
 * cell's own place. */
size_t kiln_cell_unescape(kiln_cell cell, char *out);
/* Unescaped. The caller frees it; NULL without memory. */
char *kiln_cell_copy(kiln_cell cell);

kiln_excerpt kiln_cell_excerpt(kiln_cell cell);

/* ---- words.c: what a cell's text stands for ---- */

typedef enum kiln_word {
    KILN_WORD_OTHER,
    KILN_WORD_MISSING,
    KILN_WORD_MISSING_NUMBER, /* such as "None" or "-", which among labels is a label */
    KILN_WORD_TRUTH,
    KILN_WORD_ANSWER /* such as "T" or "no", which among measurements may mean something else */
} kiln_word;

/* *value becomes NaN, 0 or 1, unless the word is another. */
kiln_word kiln_cell_word(kiln_cell cell, double *value);
/* A cell that is negative by a typeset minus or an accountant's parentheses, spelled with a hyphen
 * in `room`; any other as it is. */
enum { KILN_SIGNED_BYTES = 48 };
kiln_cell kiln_cell_with_hyphen(kiln_cell cell, char room[KILN_SIGNED_BYTES]);
/* For a message, after the text: why it is no number, and what to do. */
const char *kiln_why_no_number(const char *text);

#endif
