/* The insides of a data set, shared by the files that fill it and derive from it. */
#ifndef KILN_IO_DATA_ARRAY_H
#define KILN_IO_DATA_ARRAY_H

#include "io/binary/mapping.h"
#include "io/data/column.h"
#include "io/data/data.h"
#include "io/data/sparse.h"
#include "io/text/buffer.h"

#include <pthread.h>
#include <stdatomic.h>

enum { KILN_MOST_ARRAYS = 1 << 20 }; /* in one file */

/* From `row` on, rows start `step` lines apart. */
typedef struct kiln_row_run {
    int64_t row, line, step;
} kiln_row_run;

/* A file that stays open, and whose arrays are read when they are first used. */
typedef struct kiln_deferred {
    void *handle;
    kiln_status (*load)(kiln_data_array *array);
    void (*close)(void *handle);
} kiln_deferred;

typedef struct kiln_data_file {
    char *path;
    char *name; /* which comes before those of its arrays; or NULL */
    kiln_date_order date_order;
    kiln_column *columns; /* NULL unless this is a table */
    int64_t rows, column_count, header_line;
    int64_t gap_line, total_line; /* of rows that were left out: empty cells, and totals; or 0 */
    kiln_row_run *runs;
    int64_t run_count;
    kiln_mapping mapping; /* of a binary file */
    char *unpacked;       /* the same, if it could not be mapped */
    bool in_memory;       /* a program's table, whose "lines" are its rows from 0 */
    void *lender;         /* of some of that one's values; or NULL */
    void (*release_lender)(void *lender);
    kiln_deferred deferred;
    struct kiln_data_file *next;
} kiln_data_file;

/* Indices made 0-based from one base. */
typedef struct kiln_shifted {
    int64_t base;
    kiln_source source;
    struct kiln_shifted *next;
} kiln_shifted;

/* Codes after a recoding, which comes first in `values`. */
typedef struct kiln_recoded {
    struct kiln_recoded *next;
    const void *from;
    int32_t values[];
} kiln_recoded;

/* What is computed on first use, under the lock. */
typedef struct kiln_derived {
    pthread_mutex_t lock;
    bool loaded; /* if its file defers that */
    bool searched, measured, coded[2];
    int64_t first_missing;
    int64_t first_unfit; /* the first element that no index could be, or -1 */
    int64_t low, high;   /* of the elements, if there is no such one */
    kiln_shifted *shifted;
    kiln_recoded *recoded;
    kiln_coding codings[2]; /* the second reads numbers as text */
    double *days;           /* of text that is dates */
    atomic_bool wanted;     /* it has been looked up; see kiln_data_drop_blanks */
} kiln_derived;

struct kiln_data_array {
    char *name;
    kiln_shape shape;
    kiln_source source;
    void *owned;                /* the source's values, unless they are borrowed or a column's */
    const kiln_data_file *file; /* NULL if a program added it */
    kiln_column *column;        /* if the elements came as text; a table owns its own */
    char *fault;                /* why the array cannot be used at all, or NULL */
    char *refused_place;        /* of its column's refused cell, once rows have been dropped */
    kiln_sparse_lists *sparse;  /* what the source points into, if it is sparse */
    char *part;                 /* where it lies in a file that defers it, or NULL */
    const char *short_name;     /* the end of its name, if that finds it too; or NULL */
    const kiln_data_array *column_names; /* or NULL */
    bool has_other_rows; /* than its file's main ones, as a column about genes has */
    bool owns_column;
    bool lacks_local_clock; /* its times are spelled in UTC, but belong to another zone */
    bool is_group;          /* of several columns: it has a coding, and no values */
    kiln_derived *derived;
    struct kiln_data_array *next_in_bucket; /* an earlier one */
};

/* The arrays of computed.c, which lookups add while the set is shared. */
typedef struct kiln_computed {
    pthread_mutex_t lock;
    kiln_data_array *first;
} kiln_computed;

struct kiln_data {
    kiln_data_array **arrays;
    int64_t count, capacity;
    kiln_data_array **buckets; /* as many as the capacity, by the name in small letters */
    kiln_data_file *files;     /* the latest first */
    kiln_computed *computed;
    const kiln_data *behind; /* borrowed: lookups fall back on its arrays, but not on its rows */
    bool dates_as_text;
};

/* ---- data.c ---- */

/* A scalar with no values, named PREFIX.NAME unless that is NULL; NULL on failure. */
kiln_data_array *kiln_array_create(const char *prefix, kiln_cell name, const kiln_data_file *file);
void kiln_array_destroy(kiln_data_array *array);
void kiln_array_forget_derived(kiln_data_array *array);
/* Adds such an array to the set. */
kiln_data_array *kiln_data_append(kiln_data *data, kiln_cell name, const kiln_data_file *file);
/* Destroys the arrays after the first `count`, and returns KILN_FAILED. */
kiln_status kiln_data_take_back(kiln_data *data, int64_t count);
/* For a set with a capacity. */
kiln_data_array **kiln_data_bucket(const kiln_data *data, const char *name);
void kiln_file_destroy(kiln_data_file *file);
void kiln_coding_free(kiln_coding *coding);

/* ---- lookup.c ---- */

/* The named table that kiln_rows() counts: the first, if all tables have names; else NULL. */
const kiln_data_file *kiln_data_main_table(const kiln_data *data);

/* ---- computed.c ---- */

bool kiln_data_can_compute(const kiln_data *data, const char *name);
/* NULL on failure, and with no error if the name is not that of a group or a part of a date. */
const kiln_data_array *kiln_data_compute(const kiln_data *data, const char *name);
void kiln_data_forget_computed(kiln_data *data);

/* ---- times.c: both give NULL on failure, and with no error if the array holds no dates ---- */

/* A number for each element, which the caller frees. As for kiln_array_spellings. With
 * `clocks_do`, a time of day needs no date. */
double *kiln_array_measure_dates(const kiln_data_array *array, double (*measure)(kiln_timestamp),
                                 bool clocks_do);
/* Of an array of text: the days since 1970. */
const double *kiln_array_days(const kiln_data_array *array);

/* ---- array.c ---- */

static inline bool kiln_array_is_text(const kiln_data_array *array) {
    return array->column && array->column->is_text;
}

/* An array's texts without most of their repeats. A missing one is empty. */
typedef struct kiln_spellings {
    const kiln_column *column;
    const char *const *labels; /* if it has been coded, in place of the column's words */
    int64_t count;
    const int32_t *entries;
    const uint8_t *gaps; /* or NULL; these elements have the last text */
} kiln_spellings;
/* For an array that is text or has been coded. They last while the caller holds its lock. */
kiln_spellings kiln_array_spellings(const kiln_data_array *array);
kiln_text_at kiln_spelling_text; /* of a kiln_spellings */
static inline int32_t kiln_spelling_at(const kiln_spellings *spelled, int64_t position) {
    return spelled->gaps && spelled->gaps[position] ? (int32_t)spelled->count - 1
                                                    : spelled->entries[position];
}

static inline int64_t kiln_run_line(const kiln_row_run *run, int64_t row) {
    return run->line + (row - run->row) * run->step;
}

static inline bool kiln_array_in_table(const kiln_data_array *array) {
    return array->file && array->file->columns;
}
/* Room for the array's values, as its source; NULL on failure. */
void *kiln_array_allocate(kiln_data_array *array, kiln_dtype dtype, int64_t count);
/* Finishes the lists and makes them the array's source, and theirs its shape unless it is deferred.
 * The caller still frees them. */
kiln_status kiln_array_take_sparse(kiln_data_array *array, const char *place,
                                   kiln_sparse_lists *lists);
/* Reads it if it was deferred; fails with its fault, if it has one. */
kiln_status kiln_array_load(const kiln_data_array *array);
/* Outside a table, text goes into the array's own column between these two calls. */
kiln_status kiln_array_start_column(kiln_data_array *array);
void kiln_array_finish_column(kiln_data_array *array);
void kiln_array_use_column(kiln_data_array *array, kiln_column *column);
/* The message waits until the array is used. Fails only without memory. */
kiln_status kiln_array_set_fault(kiln_data_array *array, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
kiln_status kiln_file_add_row(kiln_data_file *file, int64_t line);
int64_t kiln_file_line(const kiln_data_file *file, int64_t row);

/* One value, which need not be aligned, in its shortest exact form. */
kiln_excerpt kiln_value_excerpt(kiln_dtype dtype, const void *value);
/* An element of an array of numbers, as its file spells it if that is text. */
kiln_excerpt kiln_array_excerpt(const kiln_data_array *array, int64_t position);

/* ---- The readers, which append a file's arrays. A window has just been opened. ---- */

kiln_status kiln_csv_read(kiln_data *data, kiln_data_file *file, kiln_text_buffer *window);
kiln_status kiln_json_read(kiln_data *data, const kiln_data_file *file, kiln_text_buffer *window);

typedef enum kiln_format {
    KILN_TEXT,
    KILN_NPY,
    KILN_IDX,
    KILN_SAFETENSORS,
    KILN_MARKET,
    KILN_NPZ,
    KILN_H5AD
} kiln_format;
/* `name` is for the array of a format that names none. */
kiln_status kiln_binary_read(kiln_data *data, kiln_data_file *file, kiln_stream *stream,
                             kiln_format format, kiln_cell name);
kiln_status kiln_market_read(kiln_data *data, const kiln_data_file *file, kiln_text_buffer *window,
                             kiln_cell name);
/* `prefix` is the name that the user gave the file, or NULL. */
kiln_status kiln_npz_read(kiln_data *data, kiln_data_file *file, kiln_stream *stream,
                          kiln_cell name, const char *prefix);
kiln_status kiln_h5ad_read(kiln_data *data, kiln_data_file *file, const kiln_stream *stream,
                           const char *prefix);

/* ---- from_binary.c ---- */

/* All of the file, mapped if it can be, for as long as it lasts. */
kiln_status kiln_file_bytes(kiln_data_file *file, kiln_stream *stream, kiln_mapping *bytes);
/* Unless it is copied, the array may go on pointing at the stored values. */
kiln_status kiln_data_add_stored(kiln_data *data, const kiln_data_file *file, kiln_cell name,
                                 const kiln_stored *stored, bool copied);

#endif
