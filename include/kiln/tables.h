/* Work on tables that would otherwise need another program: labels by name, sums by group, several
 * tables, and rows with missing values. */
#ifndef KILN_TABLES_H
#define KILN_TABLES_H

#include <kiln/data.h>
#include <kiln/model.h>

/* ---- In a model ---- */

/* The code that kiln_codes(name) gives to the label; an error if the column has no such level. */
KILN_API int64_t kiln_code(const char *name, const char *label);
/* t has the column's rows along its first axis, and the result has the column's levels there. A
 * level with no rows has the sum 0 and the mean NaN. */
KILN_API kiln_tensor kiln_group_sum(kiln_tensor t, const char *name);
KILN_API kiln_tensor kiln_group_mean(kiln_tensor t, const char *name);
/* The rows of the table that was read under this name. */
KILN_API int64_t kiln_table_rows(const char *table);

/* ---- Before a fit or a prediction ---- */

typedef struct kiln_data_drop_missing_options {
    size_t struct_size;
    kiln_model model;
    void *context;
    bool keep_outcomes; /* for prediction: a blank in what the model observes drops no row */
    char *columns;      /* if given, gets a list of those that had blanks, as snprintf writes it */
    size_t capacity;
} kiln_data_drop_missing_options;

/* kiln_data_drop_missing(data, .model = , .context = , .keep_outcomes = ) takes out those of the
 * kiln_rows() rows that lack a value in a column that the model uses, and returns how many. Nothing
 * else may be using the set. -1 on failure; if memory ran out, the set can only be destroyed. */
KILN_API int64_t kiln_data_drop_missing_with(kiln_data *data,
                                             const kiln_data_drop_missing_options *options);
#define kiln_data_drop_missing(...)                                                                \
    KILN_CALL_(kiln_data_drop_missing_with, kiln_data_drop_missing_options,                        \
               (KILN_FIRST_(__VA_ARGS__), ), __VA_ARGS__)

#endif
