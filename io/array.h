/* The insides of a data set, shared by the files that fill it and derive from it. */
#ifndef KILN_IO_ARRAY_H
#define KILN_IO_ARRAY_H

#include "io/cells.h"
#include "io/data.h"
#include "io/mapping.h"

#include <pthread.h>

/* A table keeps its text, so that labels can be spelled and lines named when they are wanted. */
typedef struct kiln_data_file {
    char *path;
    char *bytes;      /* ends in a NUL; NULL unless this is a table */
    const char *body; /* the first byte after the header */
    char delimiter;
    int64_t rows, columns;
    kiln_mapping mapping; /* of a binary file */
    struct kiln_data_file *next;
} kiln_data_file;

/* Indices made 0-based from one base. */
typedef struct kiln_shifted {
    int64_t base;
    kiln_source source;
    struct kiln_shifted *next;
} kiln_shifted;

/* What is computed on first use, under the lock. */
typedef struct kiln_derived {
    pthread_mutex_t lock;
    bool searched, measured, coded;
    int64_t first_missing;
    int64_t first_unfit; /* the first element that no index could be, or -1 */
    int64_t low, high;   /* of the elements, if there is no such one */
    kiln_shifted *shifted;
    kiln_coding coding;
} kiln_derived;

struct kiln_data_array {
    char *name;
    kiln_shape shape;
    kiln_source source;
    void *owned;                /* the source's values, unless they are borrowed */
    const kiln_data_file *file; /* NULL if a program added it */
    int64_t column;             /* in a table */
    char *spellings;            /* outside a table: each element's text and a NUL; may be NULL */
    char mark;                  /* the decimal mark of its text */
    int64_t first_text;         /* the first element that is not a number, or -1 */
    const char *text_reason;    /* why not, if that is not plain to see; static */
    char *fault;                /* why the array cannot be used at all, or NULL */
    kiln_derived *derived;
};

struct kiln_data {
    kiln_data_array **arrays;
    int64_t count, capacity;
    kiln_data_file *files; /* the latest first */
};

/* Appends a scalar with no values; NULL on failure. */
kiln_data_array *kiln_data_append(kiln_data *data, kiln_cell name, const kiln_data_file *file);
/* Room for the array's values, as its source; NULL on failure. */
void *kiln_array_allocate(kiln_data_array *array, kiln_dtype dtype, int64_t count);
/* Takes over `spellings`, and reads the numbers from them. */
kiln_status kiln_array_adopt_spellings(kiln_data_array *array, kiln_text *spellings);
void kiln_coding_free(kiln_coding *coding);

/* Visits the text of each element in turn; for an array that has none, the bytes of its value. */
typedef struct kiln_cursor {
    const kiln_data_array *array;
    kiln_scanner scanner;
} kiln_cursor;
bool kiln_array_has_text(const kiln_data_array *array);
kiln_cursor kiln_cursor_start(const kiln_data_array *array);
kiln_cell kiln_cursor_next(kiln_cursor *cursor);
/* An element as its file spells it, or else in its shortest exact form. */
kiln_excerpt kiln_array_excerpt(const kiln_data_array *array, int64_t position);

/* The readers append a file's arrays. `text` lies in file->bytes, past any byte-order mark. */
kiln_status kiln_csv_read(kiln_data *data, kiln_data_file *file, const char *text);
kiln_status kiln_json_read(kiln_data *data, const kiln_data_file *file, const char *text);
/* Whether the path names a .npy or .safetensors file, which the next call maps. */
bool kiln_binary_is_named(const char *path);
kiln_status kiln_binary_read(kiln_data *data, kiln_data_file *file);

#endif
