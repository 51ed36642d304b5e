/* Dropping the rows of a data set in which an array that was looked up has a missing value. */
#include "io/data/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Finding the rows ---- */

static int64_t width_of(const kiln_data_array *array) {
    return kiln_shape_count(array->shape) / array->shape.sizes[0];
}

static bool is_nan_at(kiln_source source, int64_t at) {
    return kiln_dtype_is_real(source.dtype) && isnan(kiln_source_at(source, at));
}

static bool mark_sparse_blanks(const kiln_sparse *sparse, bool *dropped) {
    bool any = false;
    for (int64_t row = 0; row < sparse->rows; row++)
        for (int64_t entry = sparse->starts[row]; entry < sparse->starts[row + 1]; entry++)
            if (is_nan_at(sparse->entries, entry)) any = dropped[row] = true;
    return any;
}

/* Returns whether the array has any. */
static bool mark_blanks(const kiln_data_array *array, bool *dropped) {
    if (array->sparse) return mark_sparse_blanks(&array->sparse->matrix, dropped);
    const double *days = array->derived->days;
    kiln_source numbers = days ? (kiln_source){.values = days, .dtype = KILN_F64} : array->source;
    bool is_text = !days && kiln_array_is_text(array);
    kiln_spellings spelled = is_text ? kiln_array_spellings(array) : (kiln_spellings){0};
    bool any = false;
    for (int64_t row = 0, at = 0, width = width_of(array); row < array->shape.sizes[0]; row++)
        for (int64_t end = at + width; at < end; at++)
            if (is_text ? !kiln_spelling_text(&spelled, kiln_spelling_at(&spelled, at)).length
                        : is_nan_at(numbers, at))
                any = dropped[row] = true;
    return any;
}

static bool has_the_rows(const kiln_data *data, const kiln_data_array *array, int64_t rows) {
    if (array->shape.rank == 0 || array->shape.sizes[0] != rows || array->fault ||
        array->has_other_rows)
        return false;
    return !array->file || !array->file->name || array->file == kiln_data_main_table(data);
}

static void consider(const kiln_data *data, const kiln_data_array *array, int64_t rows,
                     bool *dropped, kiln_text *names) {
    if (array->derived->wanted && !array->is_group && has_the_rows(data, array, rows) &&
        kiln_array_load(array) == KILN_OK && mark_blanks(array, dropped))
        kiln_text_add(names, "%s'%s'", names->length ? ", " : "",
                      kiln_string_excerpt(array->name).chars);
}

/* ---- Taking them out ---- */

/* With a new dictionary, since a label whose rows have all gone is no level. */
static kiln_status keep_text(kiln_data_array *array, const bool *dropped, int64_t kept) {
    kiln_spellings old = kiln_array_spellings(array);
    int64_t width = width_of(array), count = 0;
    int32_t *entries = kiln_calloc((size_t)(kept * width) + 1, sizeof *entries);
    KILN_SCOPED int32_t *ordinals =
        kiln_calloc((size_t)old.count, sizeof *ordinals); /* from 1; 0 until used */
    kiln_dictionary words = {0};
    kiln_status status = entries && ordinals ? KILN_OK : KILN_FAILED;
    for (int64_t at = 0; status == KILN_OK && count < kept * width; at++) {
        if (dropped[at / width]) continue;
        int32_t spelling = kiln_spelling_at(&old, at), *ordinal = &ordinals[spelling];
        if (!*ordinal) {
            kiln_cell text = kiln_spelling_text(&old, spelling);
            status = kiln_dictionary_add(&words, &text, 1, ordinal);
            ++*ordinal;
        }
        entries[count++] = *ordinal - 1;
    }
    kiln_column *column = array->column;
    free(column->entries);
    kiln_dictionary_free(&column->words);
    column->entries = entries;
    column->words = words;
    column->count = column->capacity = count;
    column->first_bare_word = 0; /* missing labels are empty now */
    return status;
}

static kiln_status keep_values(kiln_data_array *array, const bool *dropped, int64_t kept) {
    size_t bytes = (size_t)width_of(array) * kiln_dtype_bytes(array->source.dtype);
    char *values = malloc((size_t)kept * bytes + 1), *end = values;
    if (!values) return kiln_fail_memory();
    for (int64_t row = 0; row < array->shape.sizes[0]; row++)
        if (!dropped[row])
            end = mempcpy(end, (const char *)array->source.values + (size_t)row * bytes, bytes);
    free(array->owned);
    array->source.values = array->owned = values;
    return KILN_OK;
}

static void keep_rows(kiln_data_array *array, const bool *dropped, int64_t kept) {
    if (kiln_array_load(array) != KILN_OK) return;
    kiln_column *column = array->column;
    if (column && column->refused && !array->refused_place &&
        !(array->refused_place = strdup(kiln_data_locate(array, column->refused - 1).chars)))
        kiln_fail_memory();
    if (array->sparse)
        kiln_sparse_drop_rows(array->name, array->sparse, dropped);
    else if (!column)
        keep_values(array, dropped, kept);
    else if (column->is_text)
        keep_text(array, dropped, kept);
    else
        kiln_column_drop(column, dropped, width_of(array));
    array->shape.sizes[0] = kept;
    kiln_array_forget_derived(array);
}

/* Messages go on naming the lines of the file. */
static void keep_lines(kiln_data_file *file, const bool *dropped) {
    kiln_row_run *runs = file->runs, *run = runs, *last = runs + file->run_count - 1;
    int64_t rows = file->rows;
    file->runs = NULL;
    file->rows = file->run_count = 0;
    for (int64_t row = 0; row < rows && !kiln_failed(); row++) {
        if (run < last && run[1].row == row) run++;
        if (!dropped[row]) kiln_file_add_row(file, kiln_run_line(run, row));
    }
    free(runs);
}

static void drop(kiln_data *data, const bool *dropped, int64_t rows, int64_t kept) {
    kiln_data_forget_computed(data);
    for (int64_t i = 0; i < data->count && !kiln_failed(); i++)
        if (has_the_rows(data, data->arrays[i], rows)) keep_rows(data->arrays[i], dropped, kept);
    for (kiln_data_file *file = data->files; file && !kiln_failed(); file = file->next)
        if (file->columns && (!file->name || file == kiln_data_main_table(data)))
            keep_lines(file, dropped);
}

void kiln_data_want(const kiln_data_array *array, bool wanted) { array->derived->wanted = wanted; }

void kiln_data_want_none(kiln_data *data) {
    kiln_data_forget_computed(data);
    for (int64_t i = 0; i < data->count; i++) kiln_data_want(data->arrays[i], false);
}

int64_t kiln_data_drop_blanks(kiln_data *data, kiln_text *names) {
    int64_t rows = 0, kept = 0;
    if (kiln_data_rows(data, &rows) != KILN_OK) return -1;
    if (rows == 0) return 0;
    KILN_SCOPED bool *dropped = kiln_calloc((size_t)rows, sizeof *dropped);
    if (!dropped) return -1;
    for (int64_t i = 0; i < data->count; i++) consider(data, data->arrays[i], rows, dropped, names);
    for (const kiln_data_array *each = data->computed->first; each; each = each->next_in_bucket)
        consider(data, each, rows, dropped, names);
    for (int64_t row = 0; row < rows; row++) kept += !dropped[row];
    if (kept == 0)
        kiln_fail("no row would be left: each lacks a value in %s", kiln_text_string(names));
    if (kept < rows && !kiln_failed()) drop(data, dropped, rows, kept);
    return kiln_failed() ? -1 : rows - kept;
}
