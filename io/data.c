/* A data set: making it, adding arrays and files to it, and freeing it. */
#include "io/array.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

kiln_data *kiln_data_create(void) {
    kiln_error_clear();
    kiln_data *data = calloc(1, sizeof *data);
    if (!data) kiln_fail_memory();
    return data;
}

static void destroy_array(kiln_data_array *array) {
    kiln_derived *derived = array->derived;
    while (derived->shifted) {
        kiln_shifted *shifted = derived->shifted;
        derived->shifted = shifted->next;
        free((void *)shifted->source.values);
        free(shifted);
    }
    kiln_coding_free(&derived->coding);
    pthread_mutex_destroy(&derived->lock);
    free(derived);
    free(array->name);
    free(array->owned);
    free(array->spellings);
    free(array->fault);
    free(array);
}

static void destroy_file(kiln_data_file *file) {
    kiln_mapping_close(&file->mapping);
    free(file->path);
    free(file->bytes);
    free(file);
}

static kiln_status truncate_to(kiln_data *data, int64_t count) {
    while (data->count > count) destroy_array(data->arrays[--data->count]);
    return KILN_FAILED;
}

void kiln_data_destroy(kiln_data *data) {
    if (!data) return;
    truncate_to(data, 0);
    while (data->files) {
        kiln_data_file *file = data->files;
        data->files = file->next;
        destroy_file(file);
    }
    free((void *)data->arrays);
    free(data);
}

static bool make_room(kiln_data *data) {
    if (data->count < data->capacity) return true;
    int64_t capacity = 2 * data->capacity + 16;
    void *arrays = realloc((void *)data->arrays, (size_t)capacity * sizeof(kiln_data_array *));
    if (!arrays) return false;
    data->arrays = (kiln_data_array **)arrays;
    data->capacity = capacity;
    return true;
}

kiln_data_array *kiln_data_append(kiln_data *data, kiln_cell name, const kiln_data_file *file) {
    kiln_data_array *array = malloc(sizeof *array);
    kiln_derived *derived = calloc(1, sizeof *derived);
    char *copy = kiln_cell_copy(name);
    if (!array || !derived || !copy || !make_room(data) ||
        pthread_mutex_init(&derived->lock, NULL) != 0) {
        free(array);
        free(derived);
        free(copy);
        kiln_fail_memory();
        return NULL;
    }
    *array = (kiln_data_array){
        .name = copy, .file = file, .mark = '.', .first_text = -1, .derived = derived};
    data->arrays[data->count++] = array;
    return array;
}

/* ---- Arrays from a program ---- */

static kiln_status check_shape(const char *name, int rank, const int64_t *sizes) {
    if (rank < 0 || rank > KILN_MAX_RANK) {
        return kiln_fail("data '%s' has %d axes, but an array has 0 to %d", name, rank,
                         KILN_MAX_RANK);
    }
    if (rank > 0 && !sizes) return kiln_fail("data '%s': the sizes are NULL", name);
    int64_t bytes = sizeof(double);
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] < 0) {
            return kiln_fail("data '%s': axis %d has the negative size %" PRId64, name, axis,
                             sizes[axis]);
        }
        if (sizes[axis] > 0 && __builtin_mul_overflow(bytes, sizes[axis], &bytes)) {
            return kiln_fail("data '%s' has more elements than memory can hold", name);
        }
    }
    return KILN_OK;
}

static kiln_data_array *start_array(kiln_data *data, const char *name, const void *values, int rank,
                                    const int64_t *sizes) {
    kiln_error_clear();
    if (!data || !name || !*name) {
        kiln_fail(data ? "a data array needs a name" : "the data set is NULL");
        return NULL;
    }
    if (kiln_data_has(data, name)) {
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
        kiln_fail("data '%s': %d is not an element type; use KILN_F64, KILN_F32, KILN_I64, "
                  "KILN_I32 or KILN_U8",
                  name, (int)dtype);
        return truncate_to(data, data->count - 1);
    }
    array->source = (kiln_source){.values = values ? values : &nothing, .dtype = dtype};
    return KILN_OK;
}

kiln_status kiln_data_add_of(kiln_data *data, const char *name, kiln_dtype dtype,
                             const void *values, int rank, const int64_t *sizes) {
    if (kiln_data_borrow_of(data, name, dtype, values, rank, sizes) != KILN_OK) return KILN_FAILED;
    kiln_data_array *array = data->arrays[data->count - 1];
    int64_t count = kiln_shape_count(array->shape);
    if (!kiln_array_allocate(array, dtype, count)) return truncate_to(data, data->count - 1);
    if (values) memcpy(array->owned, values, (size_t)count * kiln_dtype_bytes(dtype));
    return KILN_OK;
}

kiln_status kiln_data_add_text(kiln_data *data, const char *name, const char *const *labels,
                               int64_t rows) {
    kiln_data_array *array = start_array(data, name, (const void *)labels, 1, &rows);
    if (!array) return KILN_FAILED;
    kiln_text spellings = {0};
    for (int64_t row = 0; row < rows; row++) {
        kiln_text_add(&spellings, "%s%c", labels[row] ? labels[row] : "", '\0');
    }
    if (kiln_array_adopt_spellings(array, &spellings) == KILN_OK) return KILN_OK;
    return truncate_to(data, data->count - 1);
}

/* ---- Arrays from a file ---- */

/* Reads rather than maps, so that a pipe works and a later change to the file does no harm. */
static kiln_status read_all(int descriptor, kiln_data_file *file, size_t *length) {
    struct stat facts;
    size_t capacity = 0, wanted = 1 << 16;
    if (fstat(descriptor, &facts) == 0 && facts.st_size > 0) wanted += (size_t)facts.st_size;
    for (*length = 0;;) {
        if (*length == capacity) {
            char *bytes = realloc(file->bytes, wanted + 1);
            if (!bytes) {
                kiln_fail("%s does not fit in memory", file->path);
                return KILN_FAILED;
            }
            file->bytes = bytes;
            capacity = wanted;
            wanted *= 2;
        }
        char *next = file->bytes + *length;
        ssize_t count = read(descriptor, next, capacity - *length);
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) return kiln_fail("cannot read %s: %s", file->path, strerror(errno));
        *length += (size_t)count;
        file->bytes[*length] = '\0';
        if (count == 0 || memchr(next, '\0', (size_t)count)) return KILN_OK; /* end, or not text */
    }
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static kiln_status check_is_text(const kiln_data_file *file, size_t length) {
    const char *bytes = file->bytes, *end = bytes + strlen(bytes);
    if (starts_with(bytes, "\xff\xfe") || starts_with(bytes, "\xfe\xff")) {
        return kiln_fail("%s is in UTF-16; save it as UTF-8", file->path);
    }
    if (starts_with(bytes, "\x1f\x8b")) {
        return kiln_fail("%s is compressed; unpack it with gunzip", file->path);
    }
    if (starts_with(bytes, "PK\x03\x04")) {
        return kiln_fail("%s is a workbook or a zip archive; save it as CSV, or unzip a .npz",
                         file->path);
    }
    if (starts_with(bytes, "\x93NUMPY")) {
        return kiln_fail("%s is a NumPy array, so it must be a file named NAME.npy", file->path);
    }
    if (end == bytes + length) return KILN_OK;
    return kiln_fail("%s line %" PRId64 " holds a NUL byte, so the file is binary, damaged or in "
                     "UTF-16; save it as CSV or JSON in UTF-8",
                     file->path, kiln_line_of(bytes, end));
}

static kiln_status read_file(kiln_data *data, kiln_data_file *file) {
    if (kiln_binary_is_named(file->path)) return kiln_binary_read(data, file);
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return kiln_fail("cannot open %s: %s", file->path, strerror(errno));
    size_t length = 0;
    kiln_status status = read_all(descriptor, file, &length);
    close(descriptor);
    if (status != KILN_OK || check_is_text(file, length) != KILN_OK) return KILN_FAILED;

    const char *text = file->bytes, *extension = strrchr(file->path, '.');
    while (starts_with(text, "\xef\xbb\xbf")) text += 3;
    bool json = text[strspn(text, " \t\r\n")] == '{' || (extension && !strcmp(extension, ".json"));
    if (!json) return kiln_csv_read(data, file, text);
    status = kiln_json_read(data, file, text);
    free(file->bytes);
    file->bytes = NULL;
    return status;
}

kiln_status kiln_data_read_into(kiln_data *data, const char *path) {
    kiln_error_clear();
    if (!data || !path) return kiln_fail("the data %s is NULL", data ? "file's path" : "set");
    kiln_data_file *file = calloc(1, sizeof *file);
    if (!file) return kiln_fail_memory();
    file->path = strdup(path);
    int64_t count = data->count;
    if ((file->path ? read_file(data, file) : kiln_fail_memory()) != KILN_OK) {
        destroy_file(file);
        return truncate_to(data, count);
    }
    file->next = data->files;
    data->files = file;
    return KILN_OK;
}

kiln_data *kiln_data_read(const char *path) {
    kiln_data *data = kiln_data_create();
    if (!data || kiln_data_read_into(data, path) == KILN_OK) return data;
    kiln_data_destroy(data);
    return NULL;
}
