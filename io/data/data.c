/* A data set: making it, adding a program's arrays to it, and freeing it. */
#include "io/data/array.h"

#include "base/float_environment.h"
#include "base/table.h"
#include "base/unicode.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

kiln_data *kiln_data_create(void) {
    kiln_error_clear();
    kiln_data *data = calloc(1, sizeof *data);
    kiln_computed *computed = calloc(1, sizeof *computed);
    if (data && computed && pthread_mutex_init(&computed->lock, NULL) == 0) {
        data->computed = computed;
        return data;
    }
    free(data);
    free(computed);
    return kiln_fail_memory(), NULL;
}

void kiln_array_forget_derived(kiln_data_array *array) {
    kiln_derived *derived = array->derived;
    while (derived->shifted) {
        kiln_shifted *shifted = derived->shifted;
        derived->shifted = shifted->next;
        free((void *)shifted->source.values);
        free(shifted);
    }
    for (kiln_recoded *each = derived->recoded, *next = NULL; each; each = next) {
        next = each->next;
        free(each);
    }
    kiln_coding_free(&derived->codings[0]);
    kiln_coding_free(&derived->codings[1]);
    free(derived->days);
    derived->days = NULL;
    derived->recoded = NULL;
    derived->searched = derived->measured = derived->coded[0] = derived->coded[1] = false;
}

void kiln_array_destroy(kiln_data_array *array) {
    kiln_array_forget_derived(array);
    pthread_mutex_destroy(&array->derived->lock);
    free(array->derived);
    free(array->refused_place);
    free(array->name);
    free(array->owned);
    free(array->part);
    if (array->sparse) kiln_sparse_free(array->sparse);
    free(array->sparse);
    if (array->owns_column) {
        kiln_column_free(array->column);
        free(array->column);
    }
    free(array->fault);
    free(array);
}

void kiln_file_destroy(kiln_data_file *file) {
    kiln_mapping_close(&file->mapping);
    if (file->deferred.handle) file->deferred.close(file->deferred.handle);
    if (file->lender) file->release_lender(file->lender);
    free(file->path);
    free(file->name);
    for (int64_t i = 0; i < file->column_count; i++) kiln_column_free(&file->columns[i]);
    free(file->columns);
    free(file->runs);
    free(file->unpacked);
    free(file);
}

kiln_data_array **kiln_data_bucket(const kiln_data *data, const char *name) {
    uint64_t hash = 0;
    for (const char *end = name + strlen(name); name < end;)
        hash = kiln_hash_word(hash, (uint32_t)kiln_lower_case(kiln_utf8_next(&name, end)));
    return &data->buckets[hash % (uint64_t)data->capacity];
}

static void put_in_bucket(kiln_data *data, kiln_data_array *array) {
    kiln_data_array **bucket = kiln_data_bucket(data, array->name);
    array->next_in_bucket = *bucket;
    *bucket = array;
}

kiln_status kiln_data_take_back(kiln_data *data, int64_t count) {
    while (data->count > count) {
        kiln_data_array *array = data->arrays[--data->count];
        *kiln_data_bucket(data, array->name) = array->next_in_bucket;
        kiln_array_destroy(array);
    }
    return KILN_FAILED;
}

void kiln_data_destroy(kiln_data *data) {
    if (!data) return;
    kiln_data_forget_computed(data);
    pthread_mutex_destroy(&data->computed->lock);
    free(data->computed);
    kiln_data_take_back(data, 0);
    while (data->files) {
        kiln_data_file *file = data->files;
        data->files = file->next;
        kiln_file_destroy(file);
    }
    free((void *)data->arrays);
    free((void *)data->buckets);
    free(data);
}

kiln_data *kiln_data_view_dates_as_text(const kiln_data *data) {
    kiln_data *view = malloc(sizeof *view);
    if (!view) return kiln_fail_memory(), NULL;
    *view = *data;
    view->dates_as_text = true;
    return view;
}

bool kiln_data_sorts_dates_as_text(const kiln_data *data) { return data->dates_as_text; }

static bool make_room(kiln_data *data) {
    if (data->count < data->capacity) return true;
    int64_t capacity = 2 * data->capacity + 16;
    void *arrays = realloc((void *)data->arrays, (size_t)capacity * sizeof(kiln_data_array *));
    if (!arrays) return false;
    data->arrays = (kiln_data_array **)arrays;
    void *buckets = calloc((size_t)capacity, sizeof(kiln_data_array *));
    if (!buckets) return false;
    free((void *)data->buckets);
    data->buckets = (kiln_data_array **)buckets;
    data->capacity = capacity;
    for (int64_t i = 0; i < data->count; i++) put_in_bucket(data, data->arrays[i]);
    return true;
}

static char *full_name(const char *prefix, kiln_cell name) {
    char *own = kiln_cell_copy(name), *full = NULL;
    if (!own || !prefix) return own;
    if (asprintf(&full, "%s.%s", prefix, own) < 0) full = NULL;
    free(own);
    return full;
}

kiln_data_array *kiln_array_create(const char *prefix, kiln_cell name, const kiln_data_file *file) {
    kiln_data_array *array = malloc(sizeof *array);
    kiln_derived *derived = calloc(1, sizeof *derived);
    char *copy = full_name(prefix, name);
    if (!array || !derived || !copy || pthread_mutex_init(&derived->lock, NULL) != 0) {
        free(array);
        free(derived);
        free(copy);
        kiln_fail_memory();
        return NULL;
    }
    *array = (kiln_data_array){.name = copy, .file = file, .derived = derived};
    return array;
}

kiln_data_array *kiln_data_append(kiln_data *data, kiln_cell name, const kiln_data_file *file) {
    if (!make_room(data)) return kiln_fail_memory(), NULL;
    kiln_data_array *array = kiln_array_create(file ? file->name : NULL, name, file);
    if (!array) return NULL;
    data->arrays[data->count++] = array;
    put_in_bucket(data, array);
    return array;
}

/* ---- Arrays from a program ---- */

static kiln_status check_shape(const char *name, int rank, const int64_t *sizes) {
    if (rank < 0 || rank > KILN_MAX_RANK) {
        return kiln_fail("data '%s' has %d axes, but an array has 0 to %d", name, rank,
                         KILN_MAX_RANK);
    }
    if (rank > 0 && !sizes) return kiln_fail("data '%s': the sizes are NULL", name);
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] < 0) {
            return kiln_fail("data '%s': axis %d has the negative size %" PRId64, name, axis,
                             sizes[axis]);
        }
    }
    if (rank == 0 || kiln_shape_fits(kiln_shape_of_sizes(rank, sizes))) return KILN_OK;
    return kiln_fail("data '%s' has more elements than memory can hold", name);
}

static kiln_data_array *start_array(kiln_data *data, const char *name, const void *values, int rank,
                                    const int64_t *sizes) {
    kiln_error_clear();
    if (!data || !name || !*name) {
        kiln_fail(data ? "a data array needs a name" : "the data set is NULL");
        return NULL;
    }
    const kiln_data_array *other = data->count ? *kiln_data_bucket(data, name) : NULL;
    for (; other; other = other->next_in_bucket) {
        if (strcmp(other->name, name) != 0) continue;
        kiln_fail("the data set already has '%s'; give each array its own name", name);
        return NULL;
    }
    if (check_shape(name, rank, sizes) != KILN_OK) return NULL;
    kiln_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) shape.sizes[axis] = sizes[axis];
    if (!values && kiln_shape_count(shape) > 0) {
        kiln_fail("data '%s': the values are NULL", name);
        return NULL;
    }
    kiln_cell cell = {.chars = name, .length = strlen(name)};
    kiln_data_array *array = kiln_data_append(data, cell, NULL);
    if (array) array->shape = shape;
    return array;
}

kiln_status kiln_data_borrow_of(kiln_data *data, const char *name, kiln_dtype dtype,
                                const void *values, int rank, const int64_t *sizes) {
    static const double nothing = 0;
    kiln_data_array *array = start_array(data, name, values, rank, sizes);
    if (!array) return KILN_FAILED;
    if (kiln_dtype_bytes(dtype) == 0) {
        kiln_fail("data '%s': %d is not an element type; use a kiln_dtype, such as KILN_F64", name,
                  (int)dtype);
        return kiln_data_take_back(data, data->count - 1);
    }
    array->source = (kiln_source){.values = values ? values : &nothing, .dtype = dtype};
    return KILN_OK;
}

kiln_status kiln_data_add_of(kiln_data *data, const char *name, kiln_dtype dtype,
                             const void *values, int rank, const int64_t *sizes) {
    if (kiln_data_borrow_of(data, name, dtype, values, rank, sizes) != KILN_OK) return KILN_FAILED;
    kiln_data_array *array = data->arrays[data->count - 1];
    int64_t count = kiln_shape_count(array->shape);
    if (!kiln_array_allocate(array, dtype, count))
        return kiln_data_take_back(data, data->count - 1);
    if (values) memcpy(array->owned, values, (size_t)count * kiln_dtype_bytes(dtype));
    return KILN_OK;
}

static kiln_status add_csr(kiln_data *data, const char *name, const kiln_csr *csr, bool copied) {
    KILN_DEFAULT_FENV;
    kiln_data_array *array = start_array(data, name, csr, 0, NULL);
    if (!array) return KILN_FAILED;
    kiln_data_place place = kiln_data_locate(array, -1);
    kiln_sparse_lists lists = {0};
    if (kiln_sparse_borrow(place.chars, csr, &lists) != KILN_OK ||
        kiln_array_take_sparse(array, place.chars, &lists) != KILN_OK ||
        (copied && kiln_sparse_own(place.chars, array->sparse) != KILN_OK))
        kiln_data_take_back(data, data->count - 1);
    kiln_sparse_free(&lists);
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}

kiln_status kiln_data_add_csr(kiln_data *data, const char *name, const kiln_csr *matrix) {
    return add_csr(data, name, matrix, true);
}

kiln_status kiln_data_borrow_csr(kiln_data *data, const char *name, const kiln_csr *matrix) {
    return add_csr(data, name, matrix, false);
}

kiln_status kiln_data_add_text(kiln_data *data, const char *name, const char *const *labels,
                               int64_t rows) {
    KILN_DEFAULT_FENV;
    kiln_data_array *array = start_array(data, name, (const void *)labels, 1, &rows);
    if (!array) return KILN_FAILED;
    kiln_status status = kiln_array_start_column(array);
    for (int64_t row = 0; row < rows && status == KILN_OK; row++) {
        const char *label = labels[row] ? labels[row] : "";
        kiln_cell cell = {label, strlen(label), .quoted = true};
        status = kiln_utf8_is_valid(label, cell.length)
                     ? kiln_column_add(array->column, cell)
                     : kiln_fail("data '%s'[%" PRId64 "] is not text in UTF-8", name, row);
    }
    if (status != KILN_OK) return kiln_data_take_back(data, data->count - 1);
    kiln_array_finish_column(array);
    return KILN_OK;
}
