/* Splitting delimited text into rows and cells, and what a cell's text stands for. */
#ifndef KILN_IO_CELLS_H
#define KILN_IO_CELLS_H

#include <kiln/base.h>

/* Borrowed text, without its quotes and outer spaces. */
typedef struct kiln_cell {
    const char *chars;
    size_t length;
    bool escaped; /* each quote in it is doubled */
} kiln_cell;

typedef enum kiln_scan_fault {
    KILN_SCAN_OK,
    KILN_SCAN_OPEN_QUOTE,
    KILN_SCAN_TEXT_AFTER_QUOTE
} kiln_scan_fault;

/* A cursor over text that ends at its first NUL. */
typedef struct kiln_scanner {
    const char *at;
    char delimiter;
    kiln_scan_fault fault; /* once set, `at` stays at the start of the bad cell */
} kiln_scanner;

/* Reads one cell and steps past what ends it. True if its row has a further cell. */
bool kiln_scan_cell(kiln_scanner *scanner, kiln_cell *cell);
/* Steps past lines of nothing but spaces and delimiters. False at the end of the text. */
bool kiln_scan_past_blanks(kiln_scanner *scanner);
/* The number, from 1, of the line that holds `at`. Lines end in LF, CRLF or CR. */
int64_t kiln_line_of(const char *text, const char *at);

bool kiln_cell_is_missing(kiln_cell cell);
/* A number, true (1), false (0) or missing (NaN). False for any other text. */
bool kiln_cell_number(kiln_cell cell, char mark, double *value);
char *kiln_cell_copy(kiln_cell cell); /* unescaped; the caller frees it; NULL without memory */

/* For a message: shortened, and with control characters replaced. */
typedef struct kiln_excerpt {
    char chars[64];
} kiln_excerpt;
kiln_excerpt kiln_cell_excerpt(kiln_cell cell);
kiln_excerpt kiln_string_excerpt(const char *string);

#endif
