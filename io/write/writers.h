/* The formats that Kiln writes. An error of the stream is left for the caller to find there.
 * No other thread may use the stream meanwhile. */
#ifndef KILN_IO_WRITE_WRITERS_H
#define KILN_IO_WRITE_WRITERS_H

#include "tensor/graph.h"

#include <stdio.h>

/* A named array of doubles, all of it borrowed. */
typedef struct kiln_named_array {
    const char *name;
    kiln_shape shape;     /* of one draw */
    int64_t draws;        /* how many there are */
    const double *values; /* draw after draw, each row-major */
} kiln_named_array;

/* As fwrite, but faster for a block of many megabytes. */
void kiln_write_bulk(FILE *stream, const void *bytes, size_t count);

/* Text followed by `suffix` as one cell, in quotes if a reader could mistake it. What a spreadsheet
 * would take for a formula gets an apostrophe before it, which io/text/cells.h takes off again. */
void kiln_csv_write_cell(FILE *stream, const char *text, const char *suffix);

/* Stan's format: a row for each draw that all blocks have, and a column for each element, named
 * w.2.1 from 1, with the first index running fastest. */
void kiln_stan_csv_write(FILE *stream, const kiln_named_array *blocks, int count);
/* One row of that file; row -1 is the header. */
void kiln_stan_csv_write_row(FILE *stream, const kiln_named_array *blocks, int count, int64_t row);
/* An estimate of that file's size, from a sample of its numbers. */
double kiln_stan_csv_bytes(const kiln_named_array *blocks, int count);

/* One float64 tensor for each block, with the draws along a new first axis. */
kiln_status kiln_safetensors_write(FILE *stream, const kiln_named_array *blocks, int count);

#endif
