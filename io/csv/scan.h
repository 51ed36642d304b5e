/* Finding where the cells of a row start, without looking into them. */
#ifndef KILN_IO_CSV_SCAN_H
#define KILN_IO_CSV_SCAN_H

#include "io/text/cells.h"

/* Starts with only the first two members set. */
typedef struct kiln_row_scan {
    uint32_t *starts; /* gets the first `most` + 1; the last cell's end counts as a delimiter */
    int64_t most;
    int64_t cells, lines; /* all of its cells, and the line ends within them */
    const char *cell;     /* the start of the first that is not yet counted */
} kiln_row_scan;

/* Moves the scanner past a row, unless a quote leaves it with a fault. Starts count from `chars`,
 * which are padded as a window's are. */
void kiln_row_scan_row(kiln_scanner *scanner, const char *chars, kiln_row_scan *split);

#endif
