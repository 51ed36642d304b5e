/* Finding a data set's arrays by name, and its number of rows. */
#include "io/data/array.h"

#include "base/unicode.h"

#include <inttypes.h>
#include <string.h>

enum { COMPARED_BYTES = 64, LISTED_NAMES = 12 };

int64_t kiln_data_count(const kiln_data *data) { return data ? data->count : 0; }

const kiln_data_array *kiln_data_at(const kiln_data *data, int64_t position) {
    return position >= 0 && position < kiln_data_count(data) ? data->arrays[position] : NULL;
}

static const kiln_data_array *search_short_names(const kiln_data *data, const char *name,
                                                 const kiln_data_array **twin) {
    const kiln_data_file *file = data->files;
    while (file && !file->deferred.handle) file = file->next;
    const kiln_data_array *first = NULL;
    for (int64_t i = file ? data->count : 0; i-- > 0;) {
        if (!data->arrays[i]->short_name || strcmp(data->arrays[i]->short_name, name) != 0)
            continue;
        *twin = first;
        first = data->arrays[i];
    }
    return first;
}

/* The first array of that name, or NULL; *twin gets the second. Only a table's names may differ in
 * case: in Stan's JSON, N and n are often two things. */
static const kiln_data_array *search(const kiln_data *data, const char *name,
                                     const kiln_data_array **twin) {
    const kiln_data_array *first = *twin = NULL;
    for (int any_case = 0; name && kiln_data_count(data) && !first && any_case < 2; any_case++) {
        const kiln_data_array *array = *kiln_data_bucket(data, name);
        for (; array; array = array->next_in_bucket) {
            if (any_case ? !kiln_array_in_table(array) || !kiln_utf8_same_letters(array->name, name)
                         : strcmp(array->name, name) != 0)
                continue;
            *twin = first;
            first = array;
        }
    }
    return first || !name || !data ? first : search_short_names(data, name, twin);
}

bool kiln_data_has(const kiln_data *data, const char *name) {
    const kiln_data_array *twin = NULL;
    return search(data, name, &twin) || (name && data && kiln_data_can_compute(data, name)) ||
           (data && kiln_data_has(data->behind, name));
}

static int fold_case(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }
static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Levenshtein's distance, with letter case ignored. */
static size_t distance(const char *a, const char *b) {
    size_t row[COMPARED_BYTES + 1], width = strnlen(b, COMPARED_BYTES);
    for (size_t j = 0; j <= width; j++) row[j] = j;
    for (size_t i = 0; a[i] && i < COMPARED_BYTES; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < width; j++) {
            size_t replaced = diagonal + (fold_case(a[i]) != fold_case(b[j]));
            diagonal = row[j + 1];
            row[j + 1] = smaller(replaced, smaller(row[j], row[j + 1]) + 1);
        }
    }
    return row[width];
}

static const char *origin(const kiln_data_array *array) {
    return array->file ? array->file->path : "the arrays that the program added";
}

/* Causes that lie in the table's form, and not in the name. */
static void add_table_advice(const kiln_data *data, const kiln_data_file *file, const char *name) {
    const char *last = data->arrays[data->count - 1]->name;
    double value = 0;
    if (kiln_number_read(last, strlen(last), '.', &value)) {
        kiln_error_append("; if line %" PRId64 " is data, put a line of names above it",
                          file->header_line);
    } else if (data->count == 1 && strchr(last, ' ') && strstr(last, name)) {
        kiln_error_append("; spaces do not split cells, so save the table with commas or tabs");
    } else if (data->count == 1 && file->rows > KILN_SAMPLED_ROWS) {
        kiln_error_append("; a header must be among the first %d lines that do not begin with #, "
                          "which is the limit",
                          KILN_SAMPLED_ROWS);
    } else if (file->header_line > 1) {
        kiln_error_append(", in the header on line %" PRId64, file->header_line);
    }
}

static void fail_unknown(const kiln_data *data, const char *name) {
    if (kiln_failed()) return; /* nothing may be appended to an earlier error */
    if (kiln_data_count(data) == 0) {
        kiln_fail("the model reads '%s', but there is no data; give --data FILE, or .data from a "
                  "program",
                  name);
        return;
    }
    const kiln_data_array *nearest = NULL;
    size_t least = smaller(strlen(name), strlen(name) / 3 + 2);
    for (int64_t i = 0; i < data->count; i++) {
        size_t edits = distance(name, data->arrays[i]->name);
        if (edits >= least) continue;
        least = edits;
        nearest = data->arrays[i];
    }
    const kiln_data_file *file = data->arrays[0]->file;
    bool one_file = file && file == data->arrays[data->count - 1]->file;
    kiln_fail("%s has no %s '%s'; ", one_file ? file->path : "the data",
              one_file && file->columns ? "column" : "array", name);
    if (nearest) kiln_error_append("did you mean '%s'? ", kiln_string_excerpt(nearest->name).chars);
    kiln_error_append(nearest ? "It has" : "it has");
    for (int64_t i = 0; i < data->count && i < LISTED_NAMES; i++) {
        kiln_error_append("%s '%s'", i ? "," : "",
                          kiln_string_excerpt(data->arrays[i]->name).chars);
    }
    if (data->count > LISTED_NAMES) {
        kiln_error_append(" and %" PRId64 " more", data->count - LISTED_NAMES);
    }
    if (one_file && file->columns) add_table_advice(data, file, name);
}

const kiln_data_array *kiln_data_find(const kiln_data *data, const char *name) {
    const kiln_data_array *twin = NULL, *array = search(data, name, &twin);
    if (!array && data && kiln_data_has(data->behind, name))
        return kiln_data_find(data->behind, name);
    if (!array && name && kiln_data_count(data)) array = kiln_data_compute(data, name);
    if (!array) {
        fail_unknown(data, name ? name : "");
        return NULL;
    }
    kiln_data_want(array, true);
    if (twin && twin->short_name && strcmp(array->name, name) != 0) {
        kiln_fail("'%s' could be '%s' or '%s'; spell it as one of them", name, array->name,
                  twin->name);
    } else if (twin && twin->file == array->file && strcmp(twin->name, array->name) != 0) {
        kiln_fail("%s line %" PRId64 " has both '%s' and '%s', and either could be '%s'; spell it "
                  "as one of them",
                  origin(array), array->file->header_line, array->name, twin->name, name);
    } else if (twin && twin->file == array->file) {
        kiln_fail("%s has '%s' twice; rename one", origin(array), name);
    } else if (twin) {
        kiln_fail("'%s' is in both %s and %s; rename one", name, origin(array), origin(twin));
    }
    return !twin && kiln_array_load(array) == KILN_OK ? array : NULL;
}

int64_t kiln_data_size(const kiln_data *data, const char *name, int axis) {
    kiln_error_clear();
    const kiln_data_array *array = kiln_data_find(data, name);
    if (!array) return -1;
    int rank = array->shape.rank;
    if (axis >= -rank && axis < rank) return array->shape.sizes[axis < 0 ? axis + rank : axis];
    kiln_fail("%s has the shape %s, and so no axis %d", kiln_data_locate(array, -1).chars,
              kiln_shape_format(array->shape).chars, axis);
    return -1;
}

const kiln_data_file *kiln_data_main_table(const kiln_data *data) {
    const kiln_data_file *earliest = NULL;
    for (const kiln_data_file *file = data ? data->files : NULL; file; file = file->next) {
        if (file->columns && !file->name) return NULL;
        if (file->columns) earliest = file;
    }
    return earliest;
}

int64_t kiln_data_row_count(const kiln_data *data) {
    kiln_error_clear();
    int64_t rows = 0;
    return kiln_data_rows(data, &rows) == KILN_OK ? rows : -1;
}

kiln_status kiln_data_table_rows(const kiln_data *data, const char *table, int64_t *rows) {
    for (const kiln_data_file *file = data ? data->files : NULL; file; file = file->next)
        if (file->columns && file->name && strcmp(file->name, table) == 0)
            return *rows = file->rows, KILN_OK;
    /* Arrays in front of a set stand for the table whose name they bear. */
    for (int64_t i = 0; data && data->behind && i < data->count; i++)
        if (data->arrays[i]->shape.rank &&
            strncmp(data->arrays[i]->name, table, strlen(table)) == 0 &&
            data->arrays[i]->name[strlen(table)] == '.')
            return kiln_data_rows(data, rows);
    if (data && data->behind) return kiln_data_table_rows(data->behind, table, rows);
    return kiln_fail(
        "there is no table named '%s'; give --data %s=FILE, or .name to kiln_data_read_into", table,
        table);
}

kiln_status kiln_data_rows(const kiln_data *data, int64_t *rows) {
    const kiln_data_file *named = kiln_data_main_table(data);
    if (named) return *rows = named->rows, KILN_OK;
    bool tables = false;
    for (const kiln_data_file *file = data ? data->files : NULL; file; file = file->next) {
        tables |= file->columns != NULL;
    }
    const kiln_data_array *first = NULL;
    for (int64_t i = 0; i < kiln_data_count(data); i++) {
        const kiln_data_array *array = data->arrays[i];
        if (array->shape.rank == 0 || array->has_other_rows ||
            (tables && !kiln_array_in_table(array)))
            continue;
        if (tables && array->file->name) continue;
        if (!first) first = array;
        if (array->shape.sizes[0] == first->shape.sizes[0]) continue;
        return kiln_fail("kiln_rows() needs one table, but %s has %" PRId64 " rows and %s has "
                         "%" PRId64 "; name the further table, as in --data NAME=FILE, or use "
                         "kiln_size(kiln_input(name), 0)",
                         kiln_data_locate(first, -1).chars, first->shape.sizes[0],
                         kiln_data_locate(array, -1).chars, array->shape.sizes[0]);
    }
    if (!first) {
        return kiln_fail("kiln_rows() needs a table, but there is no data with rows; give "
                         "--data FILE, or .data from a program");
    }
    *rows = first->shape.sizes[0];
    return KILN_OK;
}
