/* Reading .npz files: a sparse matrix as scipy.sparse.save_npz writes it, or numpy.savez's arrays.
 */
#include "io/data/array.h"
#include "io/sparse/zip.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Members ---- */

typedef struct member {
    kiln_mapping bytes; /* to be freed */
    kiln_stored stored;
    kiln_data_place place;
} member;

/* Its name without .npy; no characters if it is another kind of file. */
static kiln_cell name_of(const kiln_zip *zip, int64_t number) {
    const char *name = kiln_zip_name(zip, number), *dot = strrchr(name, '.');
    return (kiln_cell){.chars = name,
                       .length = dot && strcmp(dot, ".npy") == 0 ? (size_t)(dot - name) : 0};
}

static int64_t find(const kiln_zip *zip, const char *name) {
    for (int64_t number = 0; number < zip->count; number++) {
        kiln_cell own = name_of(zip, number);
        if (own.length == strlen(name) && memcmp(own.chars, name, own.length) == 0) return number;
    }
    return -1;
}

static kiln_status read_member(const kiln_zip *zip, int64_t number, member *m) {
    snprintf(m->place.chars, sizeof m->place.chars, "%.256s, '%s'", zip->path,
             kiln_cell_excerpt(name_of(zip, number)).chars);
    if (kiln_zip_read(zip, number, &m->bytes) != KILN_OK) return KILN_FAILED;
    return kiln_npy_parse(m->place.chars, m->bytes, &m->stored);
}

/* `shape` may be NULL. */
static bool read_list(const kiln_zip *zip, const char *name, int rank, kiln_list *list,
                      kiln_shape *shape) {
    member m = {0};
    int64_t number = find(zip, name);
    if (number < 0)
        return kiln_fail("%s is damaged: its sparse matrix lacks '%s'", zip->path, name), false;
    bool ok = read_member(zip, number, &m) == KILN_OK;
    if (ok && m.stored.shape.rank != rank)
        ok = kiln_fail("%s has %d axes, but needs %d", m.place.chars, m.stored.shape.rank, rank) ==
             KILN_OK;
    ok = ok && kiln_list_convert(m.place.chars, list, &m.stored) == KILN_OK;
    if (shape) *shape = m.stored.shape;
    free((void *)m.bytes.bytes);
    return ok;
}

/* ---- Layouts ---- */

static bool read_compressed(const kiln_zip *zip, kiln_sparse_lists *l) {
    return read_list(zip, "indptr", 1, &l->starts, NULL) &&
           read_list(zip, "indices", 1, &l->indices, NULL) &&
           read_list(zip, "data", 1, &l->entries, NULL);
}

static bool read_coordinates(const kiln_zip *zip, kiln_sparse_lists *l) {
    return read_list(zip, "row", 1, &l->starts, NULL) &&
           read_list(zip, "col", 1, &l->indices, NULL) &&
           read_list(zip, "data", 1, &l->entries, NULL);
}

static bool allocate_coordinates(const kiln_zip *zip, kiln_sparse_lists *l) {
    return kiln_list_allocate(zip->path, &l->starts, KILN_I32, l->entries.count) == KILN_OK &&
           kiln_list_allocate(zip->path, &l->indices, KILN_I32, l->entries.count) == KILN_OK;
}

/* Makes the value at `from` the next entry. */
static void keep(const kiln_sparse_lists *l, int64_t *count, int64_t from, int64_t row,
                 int64_t column) {
    size_t bytes = kiln_dtype_bytes(l->entries.dtype);
    char *values = l->entries.values;
    memmove(values + (size_t)*count * bytes, values + (size_t)from * bytes, bytes);
    ((int32_t *)l->starts.values)[*count] = (int32_t)row;
    ((int32_t *)l->indices.values)[(*count)++] = (int32_t)column;
}

/* data[k, j] lies at (j - offsets[k], j), if that is within the matrix. */
static bool read_diagonals(const kiln_zip *zip, kiln_sparse_lists *l) {
    kiln_list offsets = {0};
    kiln_shape shape = {0};
    bool ok = read_list(zip, "data", 2, &l->entries, &shape) &&
              read_list(zip, "offsets", 1, &offsets, NULL) && allocate_coordinates(zip, l);
    if (ok && (offsets.count != shape.sizes[0] || kiln_dtype_is_real(offsets.dtype)))
        ok = kiln_fail("%s does not have a whole offset for each diagonal", zip->path) == KILN_OK;
    int64_t count = 0;
    for (int64_t at = 0; ok && at < l->entries.count; at++) {
        int64_t column = at % shape.sizes[1];
        double row = (double)column - kiln_list_at(&offsets, at / shape.sizes[1]);
        if (row >= 0 && row < (double)l->matrix.rows && column < l->matrix.columns)
            keep(l, &count, at, (int64_t)row, column);
    }
    l->starts.count = l->indices.count = l->entries.count = count;
    kiln_list_free(&offsets);
    return ok;
}

/* The blocks lie as the entries of compressed rows do. */
static bool read_blocks(const kiln_zip *zip, kiln_sparse_lists *l) {
    kiln_shape shape = {0};
    if (!read_list(zip, "data", 3, &l->entries, &shape) || !allocate_coordinates(zip, l))
        return false;
    int64_t height = shape.sizes[1], width = shape.sizes[2], count = 0;
    if (!height || !width || l->matrix.rows % height || l->matrix.columns % width)
        return kiln_fail("%s has blocks that do not divide its shape", zip->path), false;
    kiln_sparse_lists grid = {
        .entries.count = shape.sizes[0],
        .matrix = {.rows = l->matrix.rows / height, .columns = l->matrix.columns / width}};
    bool ok = read_list(zip, "indptr", 1, &grid.starts, NULL) &&
              read_list(zip, "indices", 1, &grid.indices, NULL) &&
              kiln_sparse_check(zip->path, &grid) == KILN_OK;
    const int64_t *starts = grid.starts.values;
    for (int64_t row = 0; ok && row < grid.matrix.rows; row++)
        for (int64_t block = starts[row]; block < starts[row + 1]; block++)
            for (int64_t i = 0; i < height * width; i++)
                keep(l, &count, count, row * height + i / width,
                     ((const int32_t *)grid.indices.values)[block] * width + i % width);
    l->starts.count = l->indices.count = l->entries.count = count;
    kiln_sparse_free(&grid);
    return ok;
}

static const struct layout {
    const char *name;
    kiln_sparse_format format;
    bool (*read)(const kiln_zip *zip, kiln_sparse_lists *lists);
} layouts[] = {{"csr", KILN_BY_ROWS, read_compressed},
               {"csc", KILN_BY_COLUMNS, read_compressed},
               {"coo", KILN_BY_ENTRIES, read_coordinates},
               {"dia", KILN_BY_ENTRIES, read_diagonals},
               {"bsr", KILN_BY_ENTRIES, read_blocks}};

/* ---- The file ---- */

static const struct layout *read_layout(const kiln_zip *zip) {
    member m = {0};
    const struct layout *found = NULL;
    char name[4] = "";
    if (read_member(zip, find(zip, "format"), &m) == KILN_OK &&
        kiln_shape_count(m.stored.shape) == 1) {
        size_t width = m.stored.element.kind == 'U' ? 4 : 1;
        for (size_t i = 0; (size_t)m.stored.element.bytes == 3 * width && i < 3; i++)
            name[i] = ((const char *)m.stored.values)[i * width];
    }
    free((void *)m.bytes.bytes);
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (strcmp(name, layouts[i].name) == 0) found = &layouts[i];
    if (!found)
        kiln_fail("%s has a sparse format other than csr, csc, coo, dia and bsr", zip->path);
    return found;
}

static kiln_status add_matrix(kiln_data *data, const kiln_data_file *file, const kiln_zip *zip,
                              kiln_cell name) {
    const struct layout *layout = read_layout(zip);
    if (!layout) return KILN_FAILED;
    kiln_sparse_lists lists = {.format = layout->format};
    kiln_list shape = {0};
    bool ok = read_list(zip, "shape", 1, &shape, NULL) &&
              kiln_sparse_read_sides(zip->path, &shape, &lists.matrix) == KILN_OK &&
              layout->read(zip, &lists);
    kiln_data_array *array = ok ? kiln_data_append(data, name, file) : NULL;
    kiln_status status = array ? kiln_array_take_sparse(array, zip->path, &lists) : KILN_FAILED;
    kiln_list_free(&shape);
    kiln_sparse_free(&lists);
    return status;
}

static kiln_status add_arrays(kiln_data *data, const kiln_data_file *file, const kiln_zip *zip) {
    int64_t before = data->count;
    kiln_status status = KILN_OK;
    for (int64_t number = 0; number < zip->count && status == KILN_OK; number++) {
        member m = {0};
        if (!name_of(zip, number).length) continue;
        status = read_member(zip, number, &m);
        if (status == KILN_OK)
            status = kiln_data_add_stored(data, file, name_of(zip, number), &m.stored, true);
        free((void *)m.bytes.bytes);
    }
    return data->count > before ? status : kiln_fail("%s holds no .npy arrays", zip->path);
}

kiln_status kiln_npz_read(kiln_data *data, kiln_data_file *file, kiln_stream *stream,
                          kiln_cell name, const char *prefix) {
    kiln_mapping bytes;
    kiln_zip zip;
    if (kiln_file_bytes(file, stream, &bytes) != KILN_OK ||
        kiln_zip_open(file->path, bytes, &zip) != KILN_OK)
        return KILN_FAILED;
    bool is_sparse =
        find(&zip, "format") >= 0 && (find(&zip, "shape") >= 0 || find(&zip, "data") >= 0);
    kiln_status status = is_sparse ? add_matrix(data, file, &zip, name)
                         : prefix && !(file->name = strdup(prefix)) ? kiln_fail_memory()
                                                                    : add_arrays(data, file, &zip);
    kiln_zip_close(&zip);
    kiln_mapping_close(&file->mapping);
    return status;
}
