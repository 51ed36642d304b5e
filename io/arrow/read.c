/* Adding an Arrow table to a data set. Plain numbers are borrowed or copied. All else becomes
 * cells, so that labels, dates and long ids mean what they would in a file. */
#include "base/float_environment.h"
#include "io/arrow/cells.h"
#include "io/formats.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TABLE "the Arrow table"

/* It owns the schema and the batches. */
typedef struct table {
    struct ArrowSchema schema;
    struct ArrowArray *batches;
    int64_t count, rows;
    bool borrowed; /* from the only batch */
} table;

/* One column of it. A batch's offset applies to its columns on top of their own. */
typedef struct field {
    table *of;
    int64_t position;
    kiln_arrow_type type;   /* of the values */
    kiln_arrow_type stored; /* the same, or that of the indices into a dictionary of them */
    bool encoded;
    kiln_data_array *array;
} field;

static const struct ArrowArray *end_of(const table *t) {
    return t->count ? t->batches + t->count : t->batches;
}

static bool is_missing(const field *f, const struct ArrowArray *batch, int64_t row) {
    return f->stored.kind == KILN_ARROW_NULL || kiln_arrow_is_null(batch, row) ||
           kiln_arrow_is_null(batch->children[f->position], batch->offset + row);
}

static kiln_status fail_damaged(const field *f) {
    return kiln_fail("%s is damaged: it breaks the rules of its type",
                     kiln_data_locate(f->array, -1).chars);
}

static bool is_sound(const field *f) {
    for (const struct ArrowArray *batch = f->of->batches; batch != end_of(f->of); batch++) {
        const struct ArrowArray *own = batch->children[f->position];
        if (own->length < batch->offset + batch->length ||
            !kiln_arrow_has_buffers(&f->stored, own) ||
            (f->encoded &&
             (!own->dictionary || !kiln_arrow_has_buffers(&f->type, own->dictionary))))
            return false;
    }
    return !f->encoded || (f->stored.kind == KILN_ARROW_NUMBER && f->stored.element.kind != 'f');
}

/* ---- Numbers ---- */

static bool has_nulls(const field *f) {
    for (const struct ArrowArray *batch = f->of->batches; batch != end_of(f->of); batch++) {
        bool may = batch->null_count != 0 || batch->children[f->position]->null_count != 0;
        for (int64_t row = 0; may && row < batch->length; row++)
            if (is_missing(f, batch, row)) return true;
    }
    return false;
}

static kiln_stored part_of(const field *f, const struct ArrowArray *batch) {
    kiln_element element = f->type.element;
    return (kiln_stored){.dtype = kiln_element_dtype(element),
                         .shape = {1, {batch->length}},
                         .values =
                             kiln_arrow_bytes(element, batch->children[f->position], batch->offset),
                         .element = element};
}

static bool borrow_numbers(const field *f) {
    if (f->of->count != 1) return false;
    kiln_stored part = part_of(f, f->of->batches);
    if (!part.dtype || (uintptr_t)part.values % (size_t)part.element.bytes) return false;
    f->array->source = (kiln_source){.values = part.values, .dtype = part.dtype};
    return f->of->borrowed = true;
}

/* False if a number is too large for Kiln's types. Only floats may have nulls. */
static bool copy_numbers(const field *f, bool nulls) {
    kiln_dtype dtype = kiln_element_holder(f->type.element);
    char *to = kiln_array_allocate(f->array, dtype, f->of->rows);
    if (!to) return true;
    for (const struct ArrowArray *batch = f->of->batches; batch != end_of(f->of); batch++) {
        kiln_stored part = part_of(f, batch);
        if (!kiln_stored_convert(&part, to)) return false;
        for (int64_t row = 0; nulls && row < batch->length; row++) {
            if (!is_missing(f, batch, row)) continue;
            if (dtype == KILN_F64) ((double *)to)[row] = NAN;
            if (dtype == KILN_F32) ((float *)to)[row] = NAN;
        }
        to += (size_t)batch->length * kiln_dtype_bytes(dtype);
    }
    return true;
}

/* False if they have to be cells. As doubles, integers with nulls would not all stay distinct. */
static bool add_numbers(const field *f) {
    if (f->encoded || f->type.kind != KILN_ARROW_NUMBER) return false;
    if (!has_nulls(f)) return borrow_numbers(f) || copy_numbers(f, false);
    return f->type.element.kind == 'f' && f->type.element.bytes >= 4 && copy_numbers(f, true);
}

/* ---- Cells ---- */

/* The array that holds a row's value, and its place there; NULL for a missing one. A place outside
 * a dictionary is -1. */
static const struct ArrowArray *value_at(const field *f, const struct ArrowArray *batch,
                                         int64_t row, int64_t *at) {
    if (is_missing(f, batch, row)) return NULL;
    const struct ArrowArray *own = batch->children[f->position];
    *at = batch->offset + row;
    if (!f->encoded) return own;
    *at = kiln_arrow_integer(f->stored.element, own, *at);
    if (*at < 0 || *at >= own->dictionary->length) *at = -1;
    return *at >= 0 && kiln_arrow_is_null(own->dictionary, *at) ? NULL : own->dictionary;
}

/* pandas keeps dates as times at midnight. */
static bool needs_clock(const field *f) {
    for (const struct ArrowArray *batch = f->of->batches; batch != end_of(f->of); batch++)
        for (int64_t row = 0, at = 0; row < batch->length; row++) {
            const struct ArrowArray *values = value_at(f, batch, row, &at);
            if (values && at >= 0 &&
                kiln_arrow_integer(f->type.element, values, at) % f->type.ticks_a_day)
                return true;
        }
    return *f->type.zone != '\0';
}

static kiln_status add_batch(const field *f, const struct ArrowArray *batch) {
    enum { REVIEW_ROWS = 1 << 16 };
    kiln_data_array *array = f->array;
    kiln_column *column = array->column;
    for (int64_t row = 0, at = 0; row < batch->length; row++) {
        const struct ArrowArray *values = value_at(f, batch, row, &at);
        kiln_excerpt room;
        kiln_cell cell = {.chars = values ? NULL : ""};
        if (values && at >= 0) cell = kiln_arrow_cell(&f->type, values, at, &room);
        if (!cell.chars) return fail_damaged(f);
        if (!array->fault && !kiln_utf8_is_valid(cell.chars, cell.length) &&
            kiln_array_set_fault(array, "%s is not text in UTF-8, or holds a NUL",
                                 kiln_data_locate(array, column->count).chars) != KILN_OK)
            return KILN_FAILED;
        if (kiln_column_add(column, array->fault ? (kiln_cell){.chars = ""} : cell) != KILN_OK)
            return KILN_FAILED;
        if (column->count % REVIEW_ROWS == 0) kiln_column_review_words(column);
    }
    return KILN_OK;
}

static bool is_utc(const char *zone) {
    return !strcmp(zone, "UTC") || !strcmp(zone, "Etc/UTC") || !strcmp(zone, "+00:00");
}

static kiln_status add_cells(field *f) {
    f->type.has_clock = f->type.kind == KILN_ARROW_DATE && needs_clock(f);
    f->array->lacks_local_clock = *f->type.zone && !is_utc(f->type.zone);
    if (kiln_array_start_column(f->array) != KILN_OK) return KILN_FAILED;
    f->array->column->expected = f->of->rows;
    for (const struct ArrowArray *batch = f->of->batches; batch != end_of(f->of); batch++)
        if (add_batch(f, batch) != KILN_OK) return KILN_FAILED;
    kiln_array_finish_column(f->array);
    return KILN_OK;
}

/* ---- The table ---- */

static kiln_status add_field(kiln_data *data, const kiln_data_file *file, table *t,
                             int64_t position) {
    const struct ArrowSchema *own = t->schema.children[position];
    const char *name = own->name ? own->name : "";
    const char *format = own->dictionary ? own->dictionary->format : own->format;
    field f = {t,
               position,
               kiln_arrow_type_of(format),
               kiln_arrow_type_of(own->format),
               own->dictionary != NULL,
               kiln_data_append(data, (kiln_cell){.chars = name, .length = strlen(name)}, file)};
    if (!f.array) return KILN_FAILED;
    f.array->shape = (kiln_shape){1, {t->rows}};
    if (f.type.kind == KILN_ARROW_UNREADABLE || (f.encoded && own->dictionary->dictionary))
        return kiln_array_set_fault(
            f.array, "%s has Arrow's type '%s'; cast it to numbers, text, dates or timestamps",
            kiln_data_locate(f.array, -1).chars, kiln_string_excerpt(format).chars);
    if (!is_sound(&f)) return fail_damaged(&f);
    return add_numbers(&f) ? kiln_status_now() : add_cells(&f);
}

static void release_batch(void *batch) {
    ((struct ArrowArray *)batch)->release(batch);
    free(batch);
}

static kiln_status add_fields(kiln_data *data, kiln_data_file *file, table *t) {
    const struct ArrowSchema *schema = &t->schema;
    if (strcmp(schema->format, "+s") != 0)
        return kiln_fail("the Arrow data is one column, of the type '%s'; put it in a table",
                         kiln_string_excerpt(schema->format).chars);
    if (schema->n_children > KILN_MOST_ARRAYS)
        return kiln_fail(TABLE " has more than %d columns, which is the limit", KILN_MOST_ARRAYS);
    for (const struct ArrowArray *batch = t->batches; batch != end_of(t); batch++)
        if (batch->n_children != schema->n_children || batch->length < 0 || batch->offset < 0)
            return kiln_fail(TABLE " is damaged: a batch does not fit its schema");
    file->in_memory = true;
    file->columns = calloc(1, sizeof *file->columns); /* its arrays own theirs */
    if (!file->columns) return kiln_fail_memory();
    kiln_file_add_row(file, 0);
    kiln_file_add_row(file, 1);
    file->rows = t->rows;
    for (int64_t i = 0; i < schema->n_children && !kiln_failed(); i++) add_field(data, file, t, i);
    if (!t->borrowed) return kiln_status_now();
    file->lender = t->batches;
    file->release_lender = release_batch;
    t->batches = NULL;
    t->count = 0;
    return kiln_status_now();
}

/* Takes over the batch. One without rows may lack its buffers, and is not kept. */
static void take_batch(table *t, struct ArrowArray *batch) {
    struct ArrowArray *batches = t->batches;
    if (batch->length != 0 && (t->count & (t->count - 1)) == 0 &&
        !(batches = realloc(batches, (size_t)(2 * t->count + 1) * sizeof *batches)))
        kiln_fail_memory();
    if (batch->length == 0 || !batches) return batch->release(batch);
    t->batches = batches;
    t->rows += batch->length;
    batches[t->count++] = *batch;
    batch->release = NULL;
}

/* Unless there is an error already. It releases what the set does not borrow. */
static kiln_status add_table(kiln_data *data, table *t, const char *name) {
    if (!data) kiln_fail("the data set is NULL");
    kiln_data_file *file = data && !kiln_failed() ? kiln_file_create(data, TABLE, name) : NULL;
    if (file) {
        int64_t before = data->count;
        bool named = !name || (file->name = strdup(name));
        kiln_data_add_file(data, file, before,
                           named ? add_fields(data, file, t) : kiln_fail_memory());
    }
    for (int64_t i = 0; i < t->count; i++) t->batches[i].release(&t->batches[i]);
    free(t->batches);
    if (t->schema.release) t->schema.release(&t->schema);
    return kiln_status_now();
}

static kiln_status fail_released(void) {
    return kiln_fail("the Arrow data is NULL or has been released; each export can be read once");
}

kiln_status kiln_data_add_arrow(kiln_data *data, const char *name, struct ArrowSchema *schema,
                                struct ArrowArray *array) {
    KILN_DEFAULT_FENV;
    kiln_error_clear();
    table t = {0};
    if (!schema || !schema->release || !array || !array->release) fail_released();
    if (schema) t.schema = *schema;
    if (schema) schema->release = NULL;
    if (array && array->release) take_batch(&t, array);
    return add_table(data, &t, name);
}

kiln_status kiln_data_add_arrow_stream(kiln_data *data, const char *name,
                                       struct ArrowArrayStream *stream) {
    KILN_DEFAULT_FENV;
    kiln_error_clear();
    if (!stream || !stream->release) return fail_released();
    table t = {0};
    int code = stream->get_schema(stream, &t.schema);
    for (struct ArrowArray batch = {0};
         !code && !kiln_failed() && !(code = stream->get_next(stream, &batch)) && batch.release;)
        take_batch(&t, &batch);
    const char *cause = code ? stream->get_last_error(stream) : NULL;
    if (code) kiln_fail("the Arrow stream failed: %s", cause ? cause : strerror(code));
    stream->release(stream);
    return add_table(data, &t, name);
}
