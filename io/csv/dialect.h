/* How a table is laid out, judged from its first rows. */
#ifndef KILN_IO_CSV_DIALECT_H
#define KILN_IO_CSV_DIALECT_H

#include "io/text/cells.h"

typedef struct kiln_dialect {
    char delimiter;
    const char *header; /* in the text, below any title; NULL if there is no row at all */
    int64_t width;      /* the cells of a row, which a trailing delimiter can set apart */
    bool row_names;     /* the header lacks a cell for the first column, as R writes it */
} kiln_dialect;

/* What splits nothing, for a table of one column: ASCII's own unit separator. */
enum { KILN_NO_DELIMITER = 0x1f };

/* Past the lines at the start of the text that are empty or begin with #. */
const char *kiln_past_comments(const char *text);
/* Whether a line below the header is a comment, should it not fit the table. #1 is a label. */
static inline bool kiln_may_be_comment(const char *line) {
    return line[0] == '#' && (line[1] == '#' || (unsigned char)line[1] <= ' ');
}

/* `text` is whole lines from the start of the file. */
kiln_status kiln_dialect_find(const char *path, const char *text, kiln_dialect *dialect);

#endif
