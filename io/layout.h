/* How a table is laid out, judged from its first rows. */
#ifndef KILN_IO_LAYOUT_H
#define KILN_IO_LAYOUT_H

#include <kiln/base.h>

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { KILN_SAMPLED_ROWS = 8 }; /* so that short inputs go beyond the sample */
#else
enum { KILN_SAMPLED_ROWS = 200 };
#endif

typedef struct kiln_layout {
    char delimiter;
    const char *header; /* in the text, below any title; NULL if there is no row at all */
    int64_t width;      /* the cells of a row, which a trailing delimiter can set apart */
    bool row_names;     /* the header lacks a cell for the first column, as R writes it */
} kiln_layout;

/* `text` is whole lines from the start of the file. */
kiln_status kiln_layout_find(const char *path, const char *text, kiln_layout *layout);

#endif
