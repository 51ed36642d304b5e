/* Reading draws in Stan's CSV format. */
#ifndef KILN_IO_CSV_STAN_H
#define KILN_IO_CSV_STAN_H

#include "tensor/graph.h"

/* The caller sets the name and the shape, since dots in a name make a header ambiguous. */
typedef struct kiln_draw_column {
    const char *name;
    kiln_shape shape;
    int64_t draws, capacity;
    double *values; /* draw after draw, each row-major; the caller frees them */
} kiln_draw_column;

/* Of the `total` draws in several files, draw i * total / wanted for each i: all of them if
 * `wanted` is 0 or too many. The last two fields start as 0, and count on from file to file. */
typedef struct kiln_draw_choice {
    int64_t wanted, total, seen, taken;
} kiln_draw_choice;

/* Appends the chosen draws to each of the sites that it has. Other columns, lines that begin with
 * #, and rows of warm-up or ADVI's mean are skipped. A site of which it has only a part is an
 * error. */
kiln_status kiln_stan_csv_read_some(const char *path, kiln_draw_column *sites, int count,
                                    kiln_draw_choice *choice);

#endif
