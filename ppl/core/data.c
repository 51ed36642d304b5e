/* The data calls of a model. They borrow the data set's arrays, and do no work for each row. */
#include "ppl/core/levels.h"
#include "ppl/core/run.h"

#include <inttypes.h>
#include <kiln/tables.h>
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

/* See `pretended_rows`. */
static kiln_tensor at_pretended_sizes(const kiln_tracer *tracer, const char *name,
                                      kiln_column_use use, kiln_tensor t) {
    int64_t rows = 0;
    if (!tracer->pretended_rows || kiln_data_rows(tracer->spec.data, &rows) != KILN_OK) return t;
    const kiln_fitted_column *fitted = kiln_tracer_fitted(tracer, name, use);
    if (fitted && use == KILN_AS_CODES) t = kiln_mod(t, kiln_integer(fitted->seen));
    if (kiln_rank(t) == 0) /* the data may state its own length, as Stan's does */
        return fitted && fitted->changed ? kiln_where(kiln_eq(t, rows), tracer->pretended_rows, t)
                                         : t;
    if (kiln_size(t, 0) != rows) return t;
    return kiln_take(t, kiln_mod(kiln_arange(tracer->pretended_rows), kiln_integer(rows)), 0);
}

/* Passes on what the reader had to decide. Returns whether there was anything. */
static bool warn_of(kiln_tracer *tracer, const kiln_data_array *array,
                    void (*doubt)(const kiln_data_array *, kiln_text *)) {
    KILN_SCOPED_TEXT warning = {0};
    if (array) doubt(array, &warning);
    bool any = warning.length > 0;
    if (any) kiln_tracer_warn(tracer, "%s", kiln_text_string(&warning));
    return any;
}

static const kiln_data_array *find(kiln_tracer *tracer, const char *name) {
    const kiln_data_array *array = kiln_data_find(tracer->spec.data, name);
    warn_of(tracer, array, kiln_data_doubt_rows);
    return array;
}

static kiln_tensor add_read(kiln_tracer *tracer, const char *name, kiln_column_use use,
                            kiln_tensor t) {
    kiln_column_read *read = kiln_failed() ? NULL : kiln_graph_alloc(sizeof *read);
    if (!read) return (kiln_tensor){0};
    *read = (kiln_column_read){tracer->reads, kiln_graph_string(name), use, .tensor = t};
    tracer->reads = read;
    return t;
}

static kiln_tensor note_read(kiln_tracer *tracer, const char *name, kiln_column_use use,
                             kiln_tensor t) {
    return add_read(tracer, name, use,
                    kiln_failed() ? t : at_pretended_sizes(tracer, name, use, t));
}

static int by_use_and_name(const void *left, const void *right) {
    const kiln_column_read *a = *(const kiln_column_read *const *)left;
    const kiln_column_read *b = *(const kiln_column_read *const *)right;
    return a->use != b->use ? (int)b->use - (int)a->use : strcmp(a->name, b->name);
}

const kiln_column_read **kiln_tracer_columns(const kiln_tracer *tracer) {
    size_t count = 0, kept = 0;
    for (const kiln_column_read *read = tracer->reads; read; read = read->next) count++;
    const kiln_column_read **list = (const kiln_column_read **)calloc(count + 1, sizeof(void *));
    if (!list) return kiln_fail_memory(), NULL;
    count = 0;
    for (const kiln_column_read *read = tracer->reads; read; read = read->next)
        list[count++] = read;
    qsort((void *)list, count, sizeof(void *), by_use_and_name);
    for (size_t i = 0; i < count; i++)
        if (!kept || by_use_and_name((void *)&list[kept - 1], (void *)&list[i]))
            list[kept++] = list[i];
    list[kept] = NULL;
    return list;
}

static int is_read(const void *read, const void *column) {
    const kiln_fitted_column *fitted = *(const kiln_fitted_column *const *)column;
    const kiln_column_read *other = &(kiln_column_read){.name = fitted->name, .use = fitted->use};
    return by_use_and_name((const void *)&read, (const void *)&other);
}

const kiln_fitted_column *kiln_tracer_fitted(const kiln_tracer *tracer, const char *name,
                                             kiln_column_use use) {
    const kiln_fitted_column *all = tracer->fitted;
    const kiln_column_read wanted = {.name = name, .use = use};
    const void *found =
        all ? bsearch(&wanted, (const void *)all->sorted, all->count, sizeof(void *), is_read)
            : NULL;
    return found ? *(const kiln_fitted_column *const *)found : NULL;
}

/* ---- Columns that prediction does without ---- */

/* A leaf, not a constant, so that nothing folds it away and its uses can be found. */
static kiln_tensor marker_named(const char *prefix, const char *name, bool integer) {
    static const double missing = NAN;
    static const int32_t first = 0;
    const char *label = kiln_graph_format("%s %s", prefix, name);
    const kiln_shape scalar = {0};
    return integer ? kiln_index_array(label, (kiln_source){&first, KILN_I32, NULL}, scalar, 2)
                   : kiln_array(label, (kiln_source){&missing, KILN_F64, NULL}, scalar);
}

/* The shape that a fit remembers, else a row for each of the table's, or no axis without a table.
 */
static kiln_shape stand_in_shape(const kiln_tracer *tracer, const char *name, kiln_column_use use) {
    const kiln_fitted_column *fitted = kiln_tracer_fitted(tracer, name, use);
    if (fitted) return fitted->stand_in;
    kiln_shape shape = {.rank = 1};
    if (kiln_data_rows(tracer->spec.data, &shape.sizes[0]) == KILN_OK) return shape;
    kiln_error_clear(); /* nothing was held before, and having no table is no mistake */
    return (kiln_shape){0};
}

/* Follows a failure to read a column. It may be the outcome, left out or blank, so prediction goes
 * on with a stand-in, and keeps the error until something turns out to need the column. */
static kiln_tensor do_without(kiln_tracer *tracer, const char *name, kiln_column_use use) {
    bool goes_on = tracer->spec.predict || tracer->ignores_blanks;
    kiln_absent_column *column = goes_on ? kiln_graph_alloc(sizeof *column) : NULL;
    if (!column || !(column->reason = kiln_graph_string(kiln_error()))) return (kiln_tensor){0};
    kiln_error_clear();
    bool integer = use != KILN_AS_NUMBERS;
    column->name = kiln_graph_string(name);
    column->marker = marker_named(integer ? "absent index" : "absent", name, integer);
    if (kiln_failed()) return (kiln_tensor){0};
    column->next = tracer->absent;
    if (!tracer->ignores_blanks) tracer->absent = column;
    return note_read(tracer, name, use,
                     kiln_expand(column->marker, stand_in_shape(tracer, name, use)));
}

void kiln_fail_absent(const kiln_tracer *tracer, const char *name) {
    for (const kiln_absent_column *column = tracer->absent; column; column = column->next)
        if (strcmp(column->name, name) == 0) kiln_fail("%s", column->reason);
}

void kiln_excuse_absent(kiln_tracer *tracer, const char *name, const char *site) {
    if (!kiln_data_has(tracer->spec.data, name))
        return kiln_tracer_warn(tracer, "site '%s' means nothing, since the data lacks '%s'", site,
                                name);
    for (const kiln_fitted_column *each = tracer->fitted; each; each = each->next)
        if (!each->is_outcome && each->use != KILN_AS_NUMBERS && strcmp(each->name, name) == 0)
            return kiln_fail_absent(tracer, name);
    const kiln_absent_column *column = tracer->absent;
    while (strcmp(column->name, name) != 0) column = column->next;
    kiln_tracer_warn(tracer, "site '%s' means nothing, because of %s", site, column->reason);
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

/* Integers have no missing value, so an outcome whose blanks are to be drawn is read as reals. */
static bool may_have_gaps(const kiln_tracer *tracer, const char *name, kiln_column_use use) {
    const kiln_fitted_column *fitted = kiln_tracer_fitted(tracer, name, use);
    return tracer->keeps_observed && fitted && fitted->is_outcome;
}

/* In a fit such a column is read as reals too, and outcomes.c refuses any other use of it. */
static bool defers_blanks(const kiln_tracer *tracer) {
    return !tracer->spec.predict && !tracer->ignores_blanks;
}

static kiln_tensor note_blank(kiln_tracer *tracer, const char *why, kiln_tensor t) {
    if (why && !kiln_failed()) tracer->reads->blank = kiln_graph_string(why);
    return t;
}

/* Follows the failure to read it as an index, whose message it keeps. */
static kiln_tensor index_with_blanks(kiln_tracer *tracer, const kiln_data_array *array,
                                     const char *name, int64_t base, int64_t size) {
    kiln_saved_error why;
    kiln_error_save(&why);
    kiln_error_clear();
    kiln_source source;
    if (kiln_data_indices_with_gaps(array, base, size, &source) != KILN_OK) return (kiln_tensor){0};
    kiln_tensor numbers = kiln_sub(kiln_array(name, source, kiln_data_shape(array)), base);
    return note_blank(tracer, defers_blanks(tracer) ? why.message : NULL,
                      note_read(tracer, name, KILN_AS_INDEX, numbers));
}

/* ---- The calls ---- */

kiln_tensor kiln_input(const char *name) {
    kiln_run *run = kiln_run_naming("kiln_input", name);
    if (!run) return (kiln_tensor){0};
    const kiln_data_array *array = find(run->tracer, name);
    if (!array) return do_without(run->tracer, name, KILN_AS_NUMBERS);
    kiln_source source;
    if (kiln_data_numbers(array, &source) != KILN_OK) return (kiln_tensor){0};
    warn_of(run->tracer, array, kiln_data_doubt_numbers);
    kiln_tensor t =
        note_origin(run->tracer, array, kiln_array(name, source, kiln_data_shape(array)));
    return note_read(run->tracer, name, KILN_AS_NUMBERS, t);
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
    KILN_SCOPED kiln_source *columns = kiln_calloc((size_t)count, sizeof *columns);
    if (!columns) return (kiln_tensor){0};
    kiln_shape shape = {.rank = 2, .sizes = {-1, count}};
    KILN_SCOPED_TEXT label = {0};
    for (int i = 0; i < count && !kiln_failed(); i++) {
        find_column(data, names[i], names[0], &shape.sizes[0], &columns[i]);
        kiln_text_add(&label, "%s%s%s", i ? ", " : "(", names[i], i == count - 1 ? ")" : "");
    }
    kiln_source source = {.dtype = KILN_F64, .columns = columns};
    kiln_tensor matrix = {0};
    if (!kiln_failed()) matrix = kiln_array(kiln_text_string(&label), source, shape);
    return matrix;
}

kiln_tensor kiln_columns_of(int count, const char *const *names) {
    kiln_run *run = kiln_run_current("kiln_columns");
    if (!run || count <= 0 || !names)
        return kiln_fail_tensor("kiln_columns needs at least one name");
    bool warned = false;
    for (int i = 0; i < count; i++) {
        if (!kiln_run_naming("kiln_columns", names[i])) return (kiln_tensor){0};
        const kiln_data_array *array = find(run->tracer, names[i]);
        warned = warned || warn_of(run->tracer, array, kiln_data_doubt_numbers);
        if (array) continue;
        kiln_tensor column = do_without(run->tracer, names[i], KILN_AS_NUMBERS);
        return kiln_add(kiln_unsqueeze(column, -1), kiln_full(0.0, count));
    }
    kiln_tensor matrix = join_columns(run->tracer->spec.data, count, names);
    matrix = note_read(run->tracer, names[0], KILN_AS_NUMBERS, matrix);
    for (int i = 1; i < count; i++)
        matrix = add_read(run->tracer, names[i], KILN_AS_NUMBERS, matrix);
    return matrix;
}

kiln_tensor kiln_index_with(const char *name, const kiln_index_options *options) {
    kiln_run *run = kiln_run_naming("kiln_index", name);
    kiln_index_options given;
    if (!run || !KILN_READ_KEYWORDS("kiln_index", given, options)) return (kiln_tensor){0};
    if (given.size < 0)
        return kiln_fail_tensor("kiln_index: '%s' has the negative .size %" PRId64, name,
                                given.size);
    const kiln_data_array *array = find(run->tracer, name);
    kiln_source source;
    const kiln_fitted_column *fitted = kiln_tracer_fitted(run->tracer, name, KILN_AS_INDEX);
    int64_t base = fitted && fitted->made_up ? 1 : given.base, size = given.size;
    if (!array || kiln_data_indices(array, base, &size, &source) != KILN_OK) {
        bool blank = !array || kiln_data_first_missing(array) >= 0;
        if (array && blank &&
            (defers_blanks(run->tracer) || may_have_gaps(run->tracer, name, KILN_AS_INDEX)))
            return index_with_blanks(run->tracer, array, name, given.base, given.size);
        return blank ? do_without(run->tracer, name, KILN_AS_INDEX) : (kiln_tensor){0};
    }
    const char *label =
        kiln_graph_format("%s (index from %" PRId64 " of %" PRId64 ")", name, given.base, size);
    kiln_tensor index = kiln_index_array(label, source, kiln_data_shape(array), size);
    index = note_read(run->tracer, name, KILN_AS_INDEX, note_origin(run->tracer, array, index));
    if (!kiln_failed())
        run->tracer->reads->base = given.base, run->tracer->reads->size = given.size;
    return index;
}

kiln_tensor kiln_codes(const char *name) {
    kiln_run *run = kiln_run_naming("kiln_codes", name);
    if (!run) return (kiln_tensor){0};
    kiln_tracer *tracer = run->tracer;
    const kiln_fitted_column *fitted = kiln_tracer_fitted(tracer, name, KILN_AS_CODES);
    if (fitted) kiln_tracer_add_coded(tracer, name); /* an absent outcome keeps its labels */
    const kiln_data_array *array = find(tracer, name);
    if (fitted && fitted->unseen_outcome)
        kiln_fail("the outcome '%s' has the label '%.100s', which the fit never saw", name,
                  fitted->unseen_outcome);
    kiln_coded_column *column = kiln_failed() ? NULL : kiln_tracer_add_coded(tracer, name);
    kiln_tensor codes = {0};
    bool defers = defers_blanks(tracer);
    if (column)
        codes = kiln_code_array(tracer, column, "codes",
                                defers || may_have_gaps(tracer, name, KILN_AS_CODES));
    if (!column || kiln_failed()) return do_without(tracer, name, KILN_AS_CODES);
    column->codes = note_read(tracer, name, KILN_AS_CODES, note_origin(tracer, array, codes));
    return note_blank(tracer, defers ? column->blank : NULL, column->codes);
}

int64_t kiln_rows(void) {
    kiln_run *run = kiln_run_current("kiln_rows");
    if (run && run->tracer->pretended_rows) return run->tracer->pretended_rows;
    int64_t rows = 0;
    return run && kiln_data_rows(run->tracer->spec.data, &rows) == KILN_OK ? rows : 0;
}

int64_t kiln_table_rows(const char *table) {
    kiln_run *run = kiln_run_naming("kiln_table_rows", table);
    int64_t rows = 0, usual = 0;
    if (!run || kiln_data_table_rows(run->tracer->spec.data, table, &rows) != KILN_OK) return 0;
    bool pretends = run->tracer->pretended_rows &&
                    kiln_data_rows(run->tracer->spec.data, &usual) == KILN_OK && rows == usual;
    return pretends ? run->tracer->pretended_rows : rows;
}
