/* A table with the columns that a fit read, and any number of rows, on which to trace its model. */
#include "inference/predict/prepared/predictive.h"

#include "inference/results/fingerprint.h"
#include "io/data/array.h"

#include <stdlib.h>
#include <string.h>

const kiln_data_array *kiln_stand_in_array(const kiln_data *table, const char *name) {
    for (int64_t i = 0; i < kiln_data_count(table); i++)
        if (strcmp(kiln_data_name(kiln_data_at(table, i)), name) == 0)
            return kiln_data_at(table, i);
    return NULL;
}

static bool is_array(const kiln_value *entry) {
    for (kiln_column_use use = 0; use <= KILN_AS_CODES; use++)
        if (kiln_value_name_in(entry, kiln_column_kinds[use])) return true;
    return false;
}

/* Arrays of several lengths are no one table, and then the longest count as the rows. */
static int64_t fitted_rows(const kiln_training *training) {
    int64_t rows = (int64_t)kiln_training_fact(training, "rows"), longest = 0;
    for (int i = 0; i < training->arrays->count; i++)
        if (is_array(&training->arrays->items[i])) {
            int64_t length = kiln_training_shape(&training->arrays->items[i]).sizes[0];
            if (length > longest) longest = length;
        }
    return rows ? rows : longest;
}

static void add_numbers(kiln_data *table, const char *name, kiln_shape shape, double value) {
    double *values = kiln_doubles(kiln_shape_count(shape));
    for (int64_t i = 0; values && i < kiln_shape_count(shape); i++) values[i] = value;
    if (values) kiln_data_add_of(table, name, KILN_F64, values, shape.rank, shape.sizes);
    free(values);
}

static void add_labels(kiln_data *table, const kiln_kept_levels *levels, kiln_shape shape) {
    const char *label = kiln_text_string(&levels->labels);
    if (shape.rank > 1) return add_numbers(table, levels->column, shape, strtod(label, NULL));
    const char **labels = (const char **)calloc((size_t)shape.sizes[0], sizeof *labels);
    if (!labels) return (void)kiln_fail_memory();
    for (int64_t i = 0; i < shape.sizes[0]; i++) labels[i] = label;
    kiln_data_add_text(table, levels->column, labels, shape.sizes[0]);
    free((void *)labels);
}

/* The data may state its own length, as Stan's does. */
static bool states_length(const kiln_value *entry, kiln_column_use use, int64_t rows) {
    kiln_data *length = kiln_data_create();
    double print = -1;
    if (length) add_numbers(length, "length", (kiln_shape){0}, (double)rows);
    if (!kiln_failed()) kiln_fingerprint(kiln_data_at(length, 0), use, (kiln_reading){0}, &print);
    kiln_data_destroy(length);
    return print == entry->elements[0];
}

static void add_column(kiln_data *table, const kiln_posterior *fit, const kiln_value *entry,
                       kiln_column_use use, int64_t fitted, int64_t rows) {
    const char *name = kiln_value_name_in(entry, kiln_column_kinds[use]);
    if (!name || kiln_stand_in_array(table, name)) return;
    kiln_shape shape = kiln_training_shape(entry);
    if (shape.rank == 0 && use == KILN_AS_NUMBERS && states_length(entry, use, fitted))
        add_numbers(table, name, shape, (double)rows);
    if (shape.rank == 0 || shape.sizes[0] != fitted) return;
    shape.sizes[0] = rows;
    const kiln_kept_levels *levels = kiln_training_levels(fit->training, name);
    if (levels)
        add_labels(table, levels, shape);
    else
        add_numbers(table, name, shape, 1);
}

kiln_data *kiln_stand_in_table(const kiln_posterior *fit, int64_t rows) {
    const kiln_values *arrays = fit->training->arrays;
    int64_t fitted = fitted_rows(fit->training);
    kiln_data *table = kiln_data_create();
    for (int i = 0; i < arrays->count; i++)
        for (kiln_column_use use = 0; use <= KILN_AS_CODES && !kiln_failed(); use++)
            add_column(table, fit, &arrays->items[i], use, fitted, rows);
    if (kiln_failed()) return kiln_data_destroy(table), NULL;
    static const kiln_data nothing;
    table->behind = fit->options.data ? fit->options.data : &nothing;
    return table;
}
