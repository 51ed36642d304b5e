/* The data calls of a model. They borrow the data set's arrays, and do no work for each row. */
#include "io/data.h"
#include "ppl/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Where a tensor came from ---- */

const kiln_data_array *kiln_origin_of(const kiln_tracer *tracer, kiln_tensor t) {
    const kiln_origin *origin = tracer->origins;
    while (origin && !kiln_same(origin->tensor, t)) origin = origin->next;
    return origin ? origin->array : NULL;
}

static kiln_tensor note_origin(kiln_tracer *tracer, const kiln_data_array *array, kiln_tensor t) {
    if (!array || kiln_failed() || kiln_origin_of(tracer, t)) return t;
    kiln_origin *origin = kiln_graph_alloc(sizeof *origin);
    if (!origin) return (kiln_tensor){0};
    *origin = (kiln_origin){.next = tracer->origins, .tensor = t, .array = array};
    tracer->origins = origin;
    return t;
}

kiln_tensor kiln_origin_pass(kiln_tracer *tracer, kiln_tensor t, kiln_tensor view) {
    return note_origin(tracer, kiln_origin_of(tracer, t), view);
}

/* ---- Columns that prediction does without ---- */

/* A leaf, not a constant, so that nothing folds it away and its uses can be found. */
static kiln_tensor marker_named(const char *prefix, const char *name, bool integer) {
    static const double missing = NAN;
    static const int32_t first = 0;
    kiln_text text = {0};
    kiln_text_add(&text, "%s %s", prefix, name);
    const char *label = kiln_text_string(&text);
    const kiln_shape scalar = {0};
    kiln_tensor marker =
        integer ? kiln_index_array(label, (kiln_source){&first, KILN_I32, NULL}, scalar, 2)
                : kiln_array(label, (kiln_source){&missing, KILN_F64, NULL}, scalar);
    kiln_text_free(&text);
    return marker;
}

static bool may_be_absent(const kiln_tracer *tracer, const char *name) {
    return tracer->spec.predict && !kiln_data_has(tracer->spec.data, name);
}

/* The stand-in has a row for each of the table's, or no axis if there is no table. */
static kiln_tensor absent_column(kiln_tracer *tracer, const char *name, bool integer) {
    kiln_absent_column *column = kiln_graph_alloc(sizeof *column);
    if (!column) return (kiln_tensor){0};
    column->name = kiln_graph_string(name);
    column->marker = marker_named(integer ? "absent index" : "absent", name, integer);
    if (kiln_failed()) return (kiln_tensor){0};
    column->next = tracer->absent;
    tracer->absent = column;

    kiln_shape shape = {.rank = 1};
    if (kiln_data_rows(tracer->spec.data, &shape.sizes[0]) == KILN_OK)
        return kiln_expand(column->marker, shape);
    kiln_error_clear(); /* nothing was held before, and having no table is no mistake */
    return column->marker;
}

const char *kiln_absent_in(const kiln_tracer *tracer, kiln_tensor t) {
    for (const kiln_absent_column *column = tracer->absent; column; column = column->next) {
        if (kiln_failed() || !kiln_valid(t)) break;
        bool integer = kiln_kind_of(column->marker) == KILN_INT;
        kiln_tensor twin = marker_named(integer ? "twin index" : "twin", column->name, integer);
        if (!kiln_same(kiln_rewrite(t, 1, &column->marker, &twin), t)) return column->name;
    }
    return NULL;
}

/* ---- The calls ---- */

kiln_tensor kiln_input(const char *name) {
    kiln_run *run = kiln_run_naming("kiln_input", name);
    if (!run) return (kiln_tensor){0};
    if (may_be_absent(run->tracer, name)) return absent_column(run->tracer, name, false);
    const kiln_data_array *array = kiln_data_find(run->tracer->spec.data, name);
    kiln_source source;
    if (!array || kiln_data_numbers(array, &source) != KILN_OK) return (kiln_tensor){0};
    return note_origin(run->tracer, array, kiln_array(name, source, kiln_data_shape(array)));
}

/* Finds one column of a matrix. `rows` is -1 until the first has set it. */
static kiln_status find_column(const kiln_data *data, const char *name, const char *first_name,
                               int64_t *rows, kiln_source *source) {
    const kiln_data_array *array = kiln_data_find(data, name);
    if (!array) return KILN_FAILED;
    kiln_shape shape = kiln_data_shape(array);
    if (shape.rank != 1)
        return kiln_fail("kiln_columns: '%s' has shape %s, but a column has one axis; read it "
                         "with kiln_input",
                         name, kiln_shape_format(shape).chars);
    if (*rows >= 0 && shape.sizes[0] != *rows)
        return kiln_fail("kiln_columns: '%s' has %" PRId64 " rows, but '%s' has %" PRId64, name,
                         shape.sizes[0], first_name, *rows);
    *rows = shape.sizes[0];
    return kiln_data_numbers(array, source);
}

static kiln_tensor join_columns(const kiln_data *data, int count, const char *const *names) {
    kiln_source *columns = calloc((size_t)count, sizeof *columns);
    if (!columns) {
        kiln_fail_memory();
        return (kiln_tensor){0};
    }
    kiln_shape shape = {.rank = 2, .sizes = {-1, count}};
    kiln_text label = {0};
    for (int i = 0; i < count && !kiln_failed(); i++) {
        find_column(data, names[i], names[0], &shape.sizes[0], &columns[i]);
        kiln_text_add(&label, "%s%s%s", i ? ", " : "(", names[i], i == count - 1 ? ")" : "");
    }
    kiln_source source = {.dtype = KILN_F64, .columns = columns};
    kiln_tensor matrix = {0};
    if (!kiln_failed()) matrix = kiln_array(kiln_text_string(&label), source, shape);
    kiln_text_free(&label);
    free(columns);
    return matrix;
}

kiln_tensor kiln_columns_of(int count, const char *const *names) {
    kiln_run *run = kiln_run_current("kiln_columns");
    if (!run || count <= 0 || !names) {
        kiln_fail("kiln_columns needs at least one name");
        return (kiln_tensor){0};
    }
    for (int i = 0; i < count; i++) {
        if (!kiln_run_naming("kiln_columns", names[i])) return (kiln_tensor){0};
        if (!may_be_absent(run->tracer, names[i])) continue;
        kiln_tensor column = kiln_unsqueeze(absent_column(run->tracer, names[i], false), -1);
        return kiln_add(column, kiln_full(0.0, count));
    }
    return join_columns(run->tracer->spec.data, count, names);
}

kiln_tensor kiln_index_with(const char *name, const kiln_index_options *options) {
    kiln_run *run = kiln_run_naming("kiln_index", name);
    kiln_index_options given;
    if (!run || !KILN_READ_KEYWORDS("kiln_index", given, options)) return (kiln_tensor){0};
    if (given.size < 0) {
        kiln_fail("kiln_index: '%s' has the negative .size %" PRId64, name, given.size);
        return (kiln_tensor){0};
    }
    if (may_be_absent(run->tracer, name)) return absent_column(run->tracer, name, true);
    const kiln_data_array *array = kiln_data_find(run->tracer->spec.data, name);
    kiln_source source;
    if (!array || kiln_data_indices(array, given.base, &given.size, &source) != KILN_OK)
        return (kiln_tensor){0};
    kiln_text label = {0};
    kiln_text_add(&label, "%s (index from %" PRId64 " of %" PRId64 ")", name, given.base,
                  given.size);
    kiln_tensor index =
        kiln_index_array(kiln_text_string(&label), source, kiln_data_shape(array), given.size);
    kiln_text_free(&label);
    return note_origin(run->tracer, array, index);
}

/* NULL on failure. */
static const kiln_data_array *find_coding(kiln_tracer *tracer, const char *name,
                                          kiln_coding *coding) {
    const kiln_data_array *array = kiln_data_find(tracer->spec.data, name);
    if (!array || kiln_data_codes(array, coding) != KILN_OK) return NULL;
    if (kiln_tracer_coded(tracer, name)) return array;
    kiln_coded_column *column = kiln_graph_alloc(sizeof *column);
    const char *copy = kiln_graph_string(name);
    if (!column || !copy) return NULL;
    *column = (kiln_coded_column){.next = tracer->coded, .name = copy};
    tracer->coded = column;
    return array;
}

kiln_tensor kiln_codes(const char *name) {
    kiln_run *run = kiln_run_naming("kiln_codes", name);
    if (!run) return (kiln_tensor){0};
    if (may_be_absent(run->tracer, name)) return absent_column(run->tracer, name, true);
    kiln_coding coding;
    const kiln_data_array *array = find_coding(run->tracer, name, &coding);
    if (!array) return (kiln_tensor){0};
    kiln_text label = {0};
    kiln_text_add(&label, "%s (codes)", name);
    kiln_tensor codes = kiln_index_array(kiln_text_string(&label), coding.codes,
                                         kiln_data_shape(array), coding.levels);
    kiln_text_free(&label);
    return note_origin(run->tracer, array, codes);
}

int64_t kiln_levels(const char *name) {
    kiln_run *run = kiln_run_naming("kiln_levels", name);
    kiln_coding coding;
    return run && find_coding(run->tracer, name, &coding) ? coding.levels : 0;
}

int64_t kiln_rows(void) {
    kiln_run *run = kiln_run_current("kiln_rows");
    int64_t rows = 0;
    return run && kiln_data_rows(run->tracer->spec.data, &rows) == KILN_OK ? rows : 0;
}
