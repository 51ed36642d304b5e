/* A data set as the layers above io/ see it. Any number of threads may make these calls at once.
 * Whatever they return is computed once and lives as long as the set. They never clear the
 * thread's error, and their messages name the file, line and column where there are any. */
#ifndef KILN_IO_DATA_DATA_H
#define KILN_IO_DATA_DATA_H

#include "io/text/dates.h"
#include "tensor/graph.h"

#include <kiln/data.h>

typedef struct kiln_data_array kiln_data_array;

#define KILN_BLANK_ADVICE "fill it in, or leave such rows out with --drop-missing"

/* A NULL set is an empty one in the next five calls. */
bool kiln_data_has(const kiln_data *data, const char *name); /* records no error */
/* NULL, with an error that suggests the nearest name, if there is none. A name that no array has
 * exactly finds a table's column in another letter case, or else computes a group such as
 * a:b or a part of a date such as hour(t). */
const kiln_data_array *kiln_data_find(const kiln_data *data, const char *name);
/* The arrays in the order they came, for callers that refuse names they do not know. */
int64_t kiln_data_count(const kiln_data *data);
const kiln_data_array *kiln_data_at(const kiln_data *data, int64_t position);
/* The rows of the tables that have no name, or else of the first that has one; with no table, the
 * first size that all arrays but the scalars share. An error if they disagree or there are none. */
kiln_status kiln_data_rows(const kiln_data *data, int64_t *rows);
kiln_status kiln_data_table_rows(const kiln_data *data, const char *table, int64_t *rows);

const char *kiln_data_name(const kiln_data_array *array);
kiln_shape kiln_data_shape(const kiln_data_array *array);
/* The array that names a matrix's columns, as var_names does its genes; or NULL. */
const kiln_data_array *kiln_data_column_names(const kiln_data_array *array);

/* The values and their type; a missing one is NaN. Dates are days since 1970, and other text is an
 * error. */
kiln_status kiln_data_numbers(const kiln_data_array *array, kiln_source *values);
/* As the user has stated it for the array's file. The array may be NULL. */
kiln_date_order kiln_data_date_order(const kiln_data_array *array);
/* The row-major position of the first missing number, or -1. */
int64_t kiln_data_first_missing(const kiln_data_array *array);

/* The values less `base`, checked to be whole numbers in 0 .. *size-1, in a type of integer.
 * If *size is 0 it is set to the largest of them plus one. */
kiln_status kiln_data_indices(const kiln_data_array *array, int64_t base, int64_t *size,
                              kiln_source *indices);
/* The values as they are, of which all but the missing ones pass the same check. */
kiln_status kiln_data_indices_with_gaps(const kiln_data_array *array, int64_t base, int64_t size,
                                        kiln_source *numbers);

/* Levels sort by value if all are numbers, by time if all are dates, else by bytes. */
typedef struct kiln_coding {
    kiln_source codes; /* KILN_I32 in 0 .. levels-1, in the array's shape */
    int64_t levels;
    const char *const *labels; /* one for each level, spelled as in the file */
    bool by_time;
    kiln_source gaps;      /* KILN_U8: 1 for a missing label, whose code is 0; or no values */
    const char *first_gap; /* a message that names it; or NULL */
    const char *doubt;     /* a warning about labels that were merged or look alike; or NULL */
} kiln_coding;
/* With `as_text`, labels that are numbers are told apart by their spelling too. */
kiln_status kiln_data_labels(const kiln_data_array *array, bool as_text, kiln_coding *coding);
/* The same with numbers as numbers, and an error if an element is missing. */
kiln_status kiln_data_codes(const kiln_data_array *array, kiln_coding *coding);

/* Replaces the coding's codes by their entries in `recoding`, which has one for each level. */
kiln_status kiln_data_recode(const kiln_data_array *array, const int32_t *recoding,
                             kiln_coding *coding);

/* Kiln 0.1.0 sorted dates by their bytes, and a fit from one of its checkpoints has to as well. The
 * view shows the set's arrays, with that request; free() ends it. NULL on failure. */
kiln_data *kiln_data_view_dates_as_text(const kiln_data *data);
bool kiln_data_sorts_dates_as_text(const kiln_data *data);

/* Add a warning about how the array's rows, or its numbers, were read, if there is one. */
void kiln_data_doubt_rows(const kiln_data_array *array, kiln_text *warning);
void kiln_data_doubt_numbers(const kiln_data_array *array, kiln_text *warning);
/* Whether a line of empty cells was skipped between the rows of its table. */
bool kiln_data_has_gap(const kiln_data_array *array);
bool kiln_data_any_gap(const kiln_data *data);
/* Fails, for such an array, with the line and with what to do if the order of the rows matters. */
kiln_status kiln_data_fail_gap(const kiln_data_array *array);

/* ---- For one thread, while no other uses the set ---- */

/* An array becomes wanted when kiln_data_find gives it. */
void kiln_data_want(const kiln_data_array *array, bool wanted);
void kiln_data_want_none(kiln_data *data);
/* Takes out those of the kiln_data_rows in which a wanted array has a missing value, and adds the
 * names of such arrays to the list. Returns how many rows, or -1. */
int64_t kiln_data_drop_blanks(kiln_data *data, kiln_text *names);

/* ---- Places ---- */

/* Where the element at a row-major position came from, for a message.
 *     radon.csv line 14, column 'y'      point.json, 'w'[2,1]      data 'y'[12] */
typedef struct kiln_data_place {
    char chars[512];
} kiln_data_place;
kiln_data_place kiln_data_locate(const kiln_data_array *array, int64_t position);

#endif
