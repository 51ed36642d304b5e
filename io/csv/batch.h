/* A window's rows, split into cells, and then stored a column at a time. Within a column the cells
 * are alike and independent, so branches are foreseen and work overlaps, and threads can take
 * whole columns without anything to merge. */
#ifndef KILN_IO_CSV_BATCH_H
#define KILN_IO_CSV_BATCH_H

#include "base/thread_pool.h"
#include "io/data/array.h"

typedef struct kiln_csv_batch {
    kiln_data_file *file; /* whose last rows these are */
    kiln_data_array **arrays;
    char delimiter;
    const char *chars;
    /* For each row, where in `chars` each column's cell starts, and then where one more would. */
    uint32_t *starts;
    int64_t rows;
    size_t capacity;
    kiln_thread_pool *threads; /* NULL while one thread does all */
} kiln_csv_batch;

#define KILN_QUOTE_ADVICE "; inside a quoted cell, write a quote as two"

/* For a large file. Without threads to be had, the batch goes on alone. */
void kiln_csv_batch_use_threads(kiln_csv_batch *batch);
/* Adds the rows to the file's columns, and empties the batch. */
kiln_status kiln_csv_batch_store(kiln_csv_batch *batch);
void kiln_csv_batch_free(kiln_csv_batch *batch);
/* A row can be read until the next is split, even after it has been stored. */
kiln_cell kiln_csv_batch_cell(const kiln_csv_batch *batch, int64_t row, int64_t column);

/* ---- totals.c ---- */

bool kiln_csv_batch_row_says_total(const kiln_csv_batch *batch, int64_t row);
/* Whether a row that says so also sums a column of the file, which holds all rows above it. */
bool kiln_csv_batch_row_is_total(const kiln_csv_batch *batch, int64_t row);

#endif
