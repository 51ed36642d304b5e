/* One array of a data set: its values, its text, and where each element came from. */
#include "io/data/array.h"

#include "base/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *kiln_data_name(const kiln_data_array *array) { return array->name; }
kiln_shape kiln_data_shape(const kiln_data_array *array) { return array->shape; }

const kiln_data_array *kiln_data_column_names(const kiln_data_array *array) {
    return array->column_names;
}

void *kiln_array_allocate(kiln_data_array *array, kiln_dtype dtype, int64_t count) {
    array->owned = malloc((size_t)count * kiln_dtype_bytes(dtype) + 1);
    array->source = (kiln_source){.values = array->owned, .dtype = dtype};
    if (!array->owned) kiln_fail_memory();
    return array->owned;
}

kiln_status kiln_array_take_sparse(kiln_data_array *array, const char *place,
                                   kiln_sparse_lists *lists) {
    if (kiln_sparse_finish(place, lists) != KILN_OK) return KILN_FAILED;
    if (!(array->sparse = malloc(sizeof *lists))) return kiln_fail_memory();
    *array->sparse = *lists;
    array->source = (kiln_source){.values = &array->sparse->matrix, .dtype = KILN_CSR};
    if (!array->part) array->shape = (kiln_shape){2, {lists->matrix.rows, lists->matrix.columns}};
    *lists = (kiln_sparse_lists){0};
    return KILN_OK;
}

kiln_status kiln_array_load(const kiln_data_array *array) {
    if (array->fault) return kiln_fail("%s", array->fault);
    if (!array->part) return KILN_OK;
    kiln_derived *derived = array->derived;
    pthread_mutex_lock(&derived->lock);
    bool loaded = derived->loaded =
        derived->loaded || array->file->deferred.load((kiln_data_array *)array) == KILN_OK;
    pthread_mutex_unlock(&derived->lock);
    return loaded ? KILN_OK : KILN_FAILED;
}

kiln_status kiln_array_start_column(kiln_data_array *array) {
    if (array->column) /* of a load that failed */
        kiln_column_free(array->column);
    else
        array->column = malloc(sizeof *array->column);
    if (!array->column) return kiln_fail_memory();
    *array->column = KILN_COLUMN_START;
    array->owns_column = true;
    return KILN_OK;
}

void kiln_array_finish_column(kiln_data_array *array) {
    kiln_resolve_decimal_marks(array->column, 1, KILN_ONLY_POINTS);
    kiln_array_use_column(array, array->column);
}

void kiln_array_use_column(kiln_data_array *array, kiln_column *column) {
    static const double nothing = 0;
    array->column = column;
    array->source = (kiln_source){column->values ? column->values : &nothing, KILN_F64, NULL};
}

kiln_status kiln_array_set_fault(kiln_data_array *array, const char *format, ...) {
    kiln_text fault = {0};
    KILN_PASS_FORMAT(kiln_text_vadd, &fault);
    array->fault = fault.chars;
    return fault.failed ? KILN_FAILED : KILN_OK;
}

/* Coding a column of text takes its entries and its dictionary, so then the levels serve. */
kiln_spellings kiln_array_spellings(const kiln_data_array *array) {
    const kiln_column *column = array->column;
    const kiln_coding *coding = &array->derived->codings[0];
    if (array->derived->coded[0])
        return (kiln_spellings){NULL, coding->labels, coding->levels + 1, coding->codes.values,
                                coding->gaps.values};
    return (kiln_spellings){column, NULL, column->words.count + 1, column->entries,
                            coding->gaps.values};
}

kiln_cell kiln_spelling_text(const void *list, int64_t position) {
    const kiln_spellings *spelled = list;
    if (position == spelled->count - 1) return (kiln_cell){.chars = ""};
    if (spelled->labels) {
        const char *label = spelled->labels[position];
        return (kiln_cell){.chars = label, .length = strlen(label)};
    }
    const kiln_dictionary *words = &spelled->column->words;
    double value = 0;
    if (spelled->column->first_bare_word &&
        kiln_cell_word(kiln_dictionary_entry(words, (int32_t)position), &value) ==
            KILN_WORD_MISSING)
        return (kiln_cell){.chars = ""};
    return kiln_dictionary_entry(words, (int32_t)position);
}

/* ---- Places ---- */

kiln_status kiln_file_add_row(kiln_data_file *file, int64_t line) {
    int64_t row = file->rows++, count = file->run_count;
    if (count > 0) {
        kiln_row_run *last = &file->runs[count - 1];
        if (row == last->row + 1) last->step = line - last->line;
        if (line == kiln_run_line(last, row)) return KILN_OK;
    }
    if ((count & (count - 1)) == 0) { /* the room doubles at each power of two */
        kiln_row_run *runs = realloc(file->runs, (size_t)(2 * count + 1) * sizeof *runs);
        if (!runs) return kiln_fail_memory();
        file->runs = runs;
    }
    file->runs[file->run_count++] = (kiln_row_run){.row = row, .line = line};
    return KILN_OK;
}

int64_t kiln_file_line(const kiln_data_file *file, int64_t row) {
    const kiln_row_run *run = &file->runs[file->run_count - 1];
    while (run->row > row) run--;
    return kiln_run_line(run, row);
}

static kiln_number_text spell_float(float value) {
    for (int digits = 6;; digits++) {
        kiln_number_text text = kiln_number_rounded(value, digits);
        double back = 0;
        kiln_number_read(text.chars, strlen(text.chars), '.', &back);
        if ((float)back == value || digits == 9) return text;
    }
}

kiln_excerpt kiln_value_excerpt(kiln_dtype dtype, const void *value) {
    union {
        double f64;
        int64_t i64;
    } aligned = {0};
    memcpy(&aligned, value, kiln_dtype_bytes(dtype));
    double number = kiln_source_at((kiln_source){.values = &aligned, .dtype = dtype}, 0);
    if (kiln_dtype_is_real(dtype)) {
        bool plain = dtype == KILN_F64 || (number == floor(number) && fabs(number) < 1e15);
        return kiln_string_excerpt(
            (plain ? kiln_number_exact(number) : spell_float((float)number)).chars);
    }
    kiln_excerpt excerpt;
    snprintf(excerpt.chars, sizeof excerpt.chars, "%" PRId64,
             dtype == KILN_I64 ? aligned.i64 : (int64_t)number);
    return excerpt;
}

kiln_excerpt kiln_array_excerpt(const kiln_data_array *array, int64_t position) {
    if (kiln_array_is_text(array))
        return kiln_value_excerpt(KILN_F64, &array->derived->days[position]);
    if (array->column) return kiln_column_excerpt(array->column, position);
    if (kiln_sparse_of(array->source))
        return kiln_value_excerpt(KILN_F64, &(double){kiln_source_at(array->source, position)});
    kiln_dtype dtype = array->source.dtype;
    const char *values = array->source.values;
    return kiln_value_excerpt(dtype, values + (size_t)position * kiln_dtype_bytes(dtype));
}

kiln_data_place kiln_data_locate(const kiln_data_array *array, int64_t position) {
    kiln_data_place place;
    kiln_excerpt name = kiln_string_excerpt(array->name);
    bool exists = position >= 0 && position < kiln_shape_count(array->shape);
    if (exists && kiln_array_in_table(array)) {
        int64_t line = kiln_file_line(array->file, position);
        snprintf(place.chars, sizeof place.chars, "%.256s %s %" PRId64 ", column '%s'",
                 array->file->path, array->file->in_memory ? "row" : "line", line, name.chars);
        return place;
    }
    int length =
        snprintf(place.chars, sizeof place.chars, "%.256s%s '%s'",
                 array->file ? array->file->path : "data", array->file ? "," : "", name.chars);
    int64_t stride = kiln_shape_count(array->shape);
    for (int axis = 0; exists && axis < array->shape.rank; axis++) {
        stride /= array->shape.sizes[axis];
        length +=
            snprintf(place.chars + length, sizeof place.chars - (size_t)length, "%c%" PRId64 "%s",
                     axis ? ',' : '[', position / stride, axis == array->shape.rank - 1 ? "]" : "");
        position %= stride;
    }
    return place;
}

/* ---- What the reader had to decide ---- */

void kiln_data_doubt_rows(const kiln_data_array *array, kiln_text *warning) {
    if (array->file && array->file->total_line)
        kiln_text_add(warning, "%s line %" PRId64 " totals the rows above it, and is left out",
                      array->file->path, array->file->total_line);
}

void kiln_data_doubt_numbers(const kiln_data_array *array, kiln_text *warning) {
    int64_t position = array->column ? array->column->doubted - 1 : -1;
    if (position >= 0)
        kiln_text_add(warning,
                      "%s: '%s' is read as a decimal, though nothing in the file rules out that "
                      "its point separates thousands; one cell with a fourth decimal would",
                      kiln_data_locate(array, position).chars,
                      kiln_array_excerpt(array, position).chars);
}

bool kiln_data_has_gap(const kiln_data_array *array) {
    return array->file && array->file->gap_line;
}

bool kiln_data_any_gap(const kiln_data *data) {
    const kiln_data_file *file = data ? data->files : NULL;
    while (file && !file->gap_line) file = file->next;
    return file != NULL;
}

kiln_status kiln_data_fail_gap(const kiln_data_array *array) {
    return kiln_fail("%s line %" PRId64 " has only empty cells, so it may be a row of missing "
                     "values or no row, and the model uses the order of the rows of '%s'; write NA "
                     "in its cells, or remove it",
                     array->file->path, array->file->gap_line,
                     kiln_string_excerpt(array->name).chars);
}

/* ---- Numbers ---- */

static bool is_refused(const kiln_data_array *array) {
    return array->column && array->column->refused;
}

kiln_status kiln_data_numbers(const kiln_data_array *array, kiln_source *values) {
    if (kiln_array_load(array) != KILN_OK) return KILN_FAILED;
    if (array->is_group)
        return kiln_fail(
            "'%s' is a group of several columns, and has no numbers; read it with kiln_codes",
            array->name);
    const double *days = kiln_array_is_text(array) ? kiln_array_days(array) : NULL;
    if (days) return *values = (kiln_source){.values = days, .dtype = KILN_F64}, KILN_OK;
    if (is_refused(array)) {
        const kiln_column *column = array->column;
        const char *reason = column->reason;
        if (strcmp(column->refused_text.chars, array->name) == 0 && kiln_array_in_table(array))
            reason = "is not a number, but the header over again; remove that line";
        return kiln_fail("%s: '%s' %s",
                         array->refused_place ? array->refused_place
                                              : kiln_data_locate(array, column->refused - 1).chars,
                         column->refused_text.chars, reason);
    }
    *values = array->source;
    return KILN_OK;
}

/* Whole blocks are tested without a branch, which vectorises. */
#define DEFINE_FIND_NAN(function, type)                                                            \
    static int64_t function(const type *values, int64_t count) {                                   \
        enum { BLOCK = 256 };                                                                      \
        int64_t at = 0;                                                                            \
        for (; at + BLOCK <= count; at += BLOCK) {                                                 \
            int found = 0;                                                                         \
            for (int i = 0; i < BLOCK; i++) found |= isnan(values[at + i]);                        \
            if (found) break;                                                                      \
        }                                                                                          \
        while (at < count && !isnan(values[at])) at++;                                             \
        return at < count ? at : -1;                                                               \
    }
DEFINE_FIND_NAN(find_double_nan, double)
DEFINE_FIND_NAN(find_float_nan, float)

static int64_t find_nan(kiln_source source, int64_t count) {
    const kiln_sparse *sparse = kiln_sparse_of(source);
    if (sparse) {
        int64_t entry = find_nan(sparse->entries, sparse->starts[sparse->rows]), row = 0;
        while (entry >= 0 && sparse->starts[row + 1] <= entry) row++;
        return entry < 0 ? -1 : row * sparse->columns + sparse->indices[entry];
    }
    if (source.dtype == KILN_F64) return find_double_nan(source.values, count);
    if (source.dtype == KILN_F32) return find_float_nan(source.values, count);
    for (int64_t at = 0; kiln_dtype_is_real(source.dtype) && at < count; at++)
        if (isnan(kiln_source_at(source, at))) return at;
    return -1;
}

int64_t kiln_data_first_missing(const kiln_data_array *array) {
    if (array->fault) return -1;
    kiln_derived *derived = array->derived;
    pthread_mutex_lock(&derived->lock);
    bool has_numbers = derived->days || !is_refused(array);
    if (has_numbers && !derived->searched) {
        kiln_source source = derived->days
                                 ? (kiln_source){.values = derived->days, .dtype = KILN_F64}
                                 : array->source;
        derived->first_missing = find_nan(source, kiln_shape_count(array->shape));
        derived->searched = true;
    }
    pthread_mutex_unlock(&derived->lock);
    return has_numbers ? derived->first_missing : -1;
}
