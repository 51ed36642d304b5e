/* The tokens of JSON data. json-c 0.16 takes 104 bytes for each number, clamps long integers, and
 * turns some escaped characters, such as U+2D800, into U+FFFD, which would merge labels. */
#ifndef KILN_IO_JSON_SCAN_H
#define KILN_IO_JSON_SCAN_H

#include "io/text/cells.h"

typedef struct kiln_json_scanner {
    const char *path;
    char *at; /* in text that ends in a NUL; strings are decoded where they stand */
    int64_t line;
    const char *line_start;
} kiln_json_scanner;

/* Steps past white space, and returns the next byte. */
char kiln_json_peek(kiln_json_scanner *scanner);
bool kiln_json_take(kiln_json_scanner *scanner, char wanted);
/* Fails with the scanner's line and column. */
kiln_status kiln_json_fail(const kiln_json_scanner *scanner, const char *cause);

/* Reads a string, a number, true, false, null, NaN or Infinity as its text; null has none. */
kiln_status kiln_json_scan_leaf(kiln_json_scanner *scanner, kiln_cell *leaf);

#endif
