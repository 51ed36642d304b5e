/* Single cells' HDF5 files: AnnData's .h5ad, and 10x Genomics' .h5, whose parts get AnnData's
 * names. Opening one only lists its arrays. Each is read when it is first used, since a file often
 * holds several large matrices. */
#include "io/data/array.h"
#include "io/sparse/hdf5.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Paths ---- */

typedef struct path {
    char chars[2048];
} path;

static path joined(const char *group, const char *member) {
    path p;
    snprintf(p.chars, sizeof p.chars, "%.1000s%s%.1000s", group, *group && *member ? "/" : "",
             member);
    return p;
}

static kiln_hdf5_kind look(const kiln_hdf5 *file, const char *group, const char *member,
                           kiln_shape *shape) {
    return kiln_hdf5_look(file, (kiln_hdf5_name){joined(group, member).chars, NULL}, shape);
}

static bool has_attribute(const kiln_hdf5 *file, const char *object, const char *attribute) {
    return kiln_hdf5_look(file, (kiln_hdf5_name){object, attribute}, NULL) != KILN_HDF5_ABSENT;
}

static bool read_member(const kiln_hdf5 *file, const char *group, const char *member,
                        kiln_hdf5_values *values) {
    return kiln_hdf5_read(file, (kiln_hdf5_name){joined(group, member).chars, NULL}, values) ==
           KILN_OK;
}

static bool read_numbers(const kiln_data_array *array, const char *member, kiln_list *list) {
    kiln_hdf5_values values = {0};
    bool ok = read_member(array->file->deferred.handle, array->part, member, &values);
    if (ok && values.texts)
        ok = kiln_fail("%s has no numbers in '%s'", kiln_data_locate(array, -1).chars, member) ==
             KILN_OK;
    *list = values.numbers;
    values.numbers = (kiln_list){0};
    kiln_hdf5_values_free(&values);
    return ok;
}

/* ---- Sparse matrices ---- */

/* Where a group states its matrix's shape and layout; anndata before 0.7 had other names. */
static const struct attributes {
    const char *shape, *layout;
} now = {"shape", "encoding-type"}, formerly = {"h5sparse_shape", "h5sparse_format"};

static bool is_matrix(const kiln_hdf5 *file, const char *group) {
    return has_attribute(file, group, now.shape) || has_attribute(file, group, formerly.shape) ||
           look(file, group, "indptr", NULL);
}

/* 10x's matrix is genes by cells and compressed by columns, which is cells by genes by rows. */
static bool read_head(const kiln_data_array *array, kiln_sparse_lists *l) {
    const kiln_hdf5 *file = array->file->deferred.handle;
    kiln_data_place place = kiln_data_locate(array, -1);
    struct attributes names = has_attribute(file, array->part, formerly.shape) ? formerly : now;
    kiln_hdf5_values shape = {0}, layout = {0};
    bool is_10x = look(file, array->part, "shape", NULL);
    bool ok = is_10x ? read_member(file, array->part, "shape", &shape)
                     : kiln_hdf5_read(file, (kiln_hdf5_name){array->part, names.shape}, &shape) ==
                               KILN_OK &&
                           kiln_hdf5_read(file, (kiln_hdf5_name){array->part, names.layout},
                                          &layout) == KILN_OK;
    ok = ok && kiln_sparse_read_sides(place.chars, &shape.numbers, &l->matrix) == KILN_OK;
    const char *name = layout.texts && layout.texts[0] ? layout.texts[0] : "";
    if (is_10x)
        l->matrix = (kiln_sparse){.rows = l->matrix.columns, .columns = l->matrix.rows};
    else if (strncmp(name, "csc", 3) == 0)
        l->format = KILN_BY_COLUMNS;
    else if (strncmp(name, "csr", 3) != 0)
        ok = kiln_fail("%s is stored as '%s', not as csr_matrix or csc_matrix", place.chars,
                       kiln_string_excerpt(name).chars) == KILN_OK;
    kiln_hdf5_values_free(&shape);
    kiln_hdf5_values_free(&layout);
    return ok;
}

static bool read_matrix(const kiln_data_array *array, kiln_sparse_lists *lists) {
    return read_head(array, lists) && read_numbers(array, "indptr", &lists->starts) &&
           read_numbers(array, "indices", &lists->indices) &&
           read_numbers(array, "data", &lists->entries);
}

static kiln_status load_matrix(kiln_data_array *array) {
    kiln_sparse_lists lists = {0};
    bool ok = read_matrix(array, &lists);
    kiln_status status =
        ok ? kiln_array_take_sparse(array, kiln_data_locate(array, -1).chars, &lists) : KILN_FAILED;
    kiln_sparse_free(&lists);
    return status;
}

/* ---- Columns and dense arrays ---- */

/* Each element is one of the values: the one at its code if there are codes, unless it is masked.
 */
typedef struct column {
    kiln_hdf5_values values;
    kiln_list codes, mask;
} column;

/* The member that has an element for each row; "" for the object itself. */
static const char *rows_of(const kiln_hdf5 *file, const char *object) {
    if (look(file, object, "", NULL) != KILN_HDF5_GROUP) return "";
    return look(file, object, "values", NULL) ? "values" : "codes";
}

/* Anndata 0.7 kept a frame's categories in a group of their own, and earlier ones in uns. */
static path categories_of(const kiln_hdf5 *file, const char *object) {
    if (look(file, object, "", NULL) == KILN_HDF5_GROUP) return joined(object, "categories");
    const char *slash = strrchr(object, '/');
    path p = {""};
    if (slash && has_attribute(file, "obs", "_index"))
        snprintf(p.chars, sizeof p.chars, "%.*s/__categories%s", (int)(slash - object), object,
                 slash);
    else if (slash)
        snprintf(p.chars, sizeof p.chars, "uns%s_categories", slash);
    return p;
}

static bool read_column(const kiln_data_array *array, column *c) {
    const kiln_hdf5 *file = array->file->deferred.handle;
    const char *rows = rows_of(file, array->part);
    path categories = categories_of(file, array->part);
    if (strcmp(rows, "codes") == 0 || look(file, categories.chars, "", NULL))
        return read_numbers(array, rows, &c->codes) &&
               read_member(file, categories.chars, rows_of(file, categories.chars), &c->values);
    return read_member(file, array->part, rows, &c->values) &&
           (!*rows || read_numbers(array, "mask", &c->mask));
}

static kiln_status check_column(const kiln_data_array *array, const column *c) {
    int64_t count = kiln_shape_count(array->shape), values = kiln_shape_count(c->values.shape);
    if ((c->codes.values ? c->codes.count : values) != count ||
        (c->mask.values && c->mask.count != count))
        return kiln_fail("%s has parts of different lengths", kiln_data_locate(array, -1).chars);
    for (int64_t at = 0; at < c->codes.count; at++) {
        double code = kiln_list_at(&c->codes, at);
        if (!(code >= -1 && code < (double)values))
            return kiln_fail("%s has the code %.0f, which is out of range for %" PRId64
                             " categories",
                             kiln_data_locate(array, at).chars, code, values);
    }
    return KILN_OK;
}

/* Which of the values an element is, or -1 if it is missing. */
static int64_t pick(const column *c, int64_t at) {
    if (c->mask.values && kiln_list_at(&c->mask, at) != 0) return -1;
    return c->codes.values ? (int64_t)kiln_list_at(&c->codes, at) : at;
}

static kiln_status take_texts(kiln_data_array *array, const column *c) {
    kiln_status status = kiln_array_start_column(array);
    for (int64_t at = 0, count = kiln_shape_count(array->shape); at < count && status == KILN_OK;
         at++) {
        const char *label = pick(c, at) < 0 ? "" : c->values.texts[pick(c, at)];
        kiln_cell cell = {label, strlen(label), .quoted = true};
        status = kiln_utf8_is_valid(label, cell.length)
                     ? kiln_column_add(array->column, cell)
                     : kiln_fail("%s is not text in UTF-8", kiln_data_locate(array, at).chars);
    }
    if (status == KILN_OK) kiln_array_finish_column(array);
    return status;
}

static kiln_status take_numbers(kiln_data_array *array, column *c) {
    kiln_list *numbers = &c->values.numbers;
    if (!c->codes.values && !c->mask.values) {
        array->source =
            (kiln_source){.values = array->owned = numbers->values, .dtype = numbers->dtype};
        *numbers = (kiln_list){0};
        return KILN_OK;
    }
    int64_t count = kiln_shape_count(array->shape);
    double *values = kiln_array_allocate(array, KILN_F64, count);
    for (int64_t at = 0; values && at < count; at++)
        values[at] = pick(c, at) < 0 ? NAN : kiln_list_at(numbers, pick(c, at));
    return values ? KILN_OK : KILN_FAILED;
}

static void rehearse_load(void *context) {
    const kiln_data_array *array = context;
    if (is_matrix(array->file->deferred.handle, array->part))
        read_matrix(array, &(kiln_sparse_lists){0});
    else
        read_column(array, &(column){0});
}

static kiln_status load(kiln_data_array *array) {
    if (kiln_hdf5_rehearse(kiln_data_locate(array, -1).chars, array->file->deferred.handle,
                           rehearse_load, array) != KILN_OK)
        return KILN_FAILED;
    if (is_matrix(array->file->deferred.handle, array->part)) return load_matrix(array);
    column c = {0};
    kiln_status status = read_column(array, &c) ? check_column(array, &c) : KILN_FAILED;
    if (status == KILN_OK)
        status = c.values.texts ? take_texts(array, &c) : take_numbers(array, &c);
    kiln_hdf5_values_free(&c.values);
    kiln_list_free(&c.codes);
    kiln_list_free(&c.mask);
    return status;
}

/* ---- Listing the arrays ---- */

/* What an axis runs along. */
typedef enum side { ANY, CELLS, GENES, RAW_GENES, SIDES } side;

typedef struct lister {
    kiln_data *data;
    kiln_data_file *file;
    const kiln_hdf5 *hdf5;
    const char *prefix;
    kiln_data_array *firsts[SIDES]; /* the first array along each side, */
    int64_t sizes[SIDES];           /* and its size there */
    const kiln_data_array *names[SIDES];
} lister;

static kiln_status find_shape(const lister *l, kiln_data_array *array) {
    kiln_sparse_lists lists = {0};
    if (!is_matrix(l->hdf5, array->part))
        return look(l->hdf5, array->part, rows_of(l->hdf5, array->part), &array->shape) ==
                       KILN_HDF5_ARRAY
                   ? KILN_OK
                   : kiln_fail(
                         "%s is missing from the file, damaged, or neither an array, a sparse "
                         "matrix nor a column",
                         kiln_data_locate(array, -1).chars);
    if (!read_head(array, &lists)) return KILN_FAILED;
    array->shape = (kiln_shape){2, {lists.matrix.rows, lists.matrix.columns}};
    return KILN_OK;
}

static kiln_status check_side(lister *l, kiln_data_array *array, int axis, side along) {
    int64_t size = axis < array->shape.rank ? array->shape.sizes[axis] : -1;
    if (along == ANY || (l->firsts[along] && l->sizes[along] == size)) return KILN_OK;
    if (size < 0) return kiln_fail("%s has too few axes", kiln_data_locate(array, -1).chars);
    if (l->firsts[along])
        return kiln_fail(
            "%s has %" PRId64 " %s, but '%s' has %" PRId64, kiln_data_locate(array, -1).chars, size,
            along == CELLS ? "cells" : "genes", l->firsts[along]->name, l->sizes[along]);
    l->firsts[along] = array;
    l->sizes[along] = size;
    return KILN_OK;
}

/* Its name is GROUP.MEMBER, or GROUP alone. What is wrong with it waits until it is used. */
static kiln_status add(lister *l, const char *group, const char *member, const char *part,
                       side rows, side columns) {
    kiln_text name = {0};
    bool is_main = strcmp(group, "X") == 0;
    if (l->prefix) kiln_text_add(&name, "%s%s", l->prefix, is_main ? "" : ".");
    if (!l->prefix || !is_main) kiln_text_add(&name, "%s%s%s", group, *member ? "." : "", member);
    kiln_data_array *array =
        name.failed
            ? NULL
            : kiln_data_append(l->data, (kiln_cell){.chars = name.chars, .length = name.length},
                               l->file);
    kiln_text_free(&name);
    if (!array || !(array->part = strdup(part))) return kiln_fail_memory();
    array->has_other_rows = rows != CELLS;
    if (strcmp(group, "obs") == 0 || strcmp(group, "layers") == 0)
        array->short_name = array->name + strlen(array->name) - strlen(member);
    if (find_shape(l, array) == KILN_OK && check_side(l, array, 0, rows) == KILN_OK &&
        check_side(l, array, 1, columns) == KILN_OK) {
        if (strstr(group, "var_names") && array->shape.rank == 1) l->names[rows] = array;
        if (rows == CELLS && columns == GENES) array->column_names = l->names[GENES];
        return KILN_OK;
    }
    if (kiln_last_error_kind() == KILN_ERROR_MEMORY || !(array->fault = strdup(kiln_error())))
        return KILN_FAILED;
    array->shape = (kiln_shape){0};
    kiln_error_clear();
    return KILN_OK;
}

static kiln_status add_members(lister *l, const char *name, const char *group, side rows,
                               side columns) {
    kiln_hdf5_values members = {0};
    if (look(l->hdf5, group, "", NULL) != KILN_HDF5_GROUP) return KILN_OK;
    bool ok = read_member(l->hdf5, group, "", &members);
    for (const char **each = members.texts; ok && *each; each++)
        if (strcmp(*each, "_index") != 0 && strcmp(*each, "__categories") != 0)
            ok = add(l, name, *each, joined(group, *each).chars, rows, columns) == KILN_OK;
    kiln_hdf5_values_free(&members);
    return ok ? KILN_OK : KILN_FAILED;
}

/* A data frame's columns, and its index as NAME_names. */
static kiln_status add_frame(lister *l, const char *name, const char *group, side rows) {
    char names[32];
    snprintf(names, sizeof names, "%s_names", name);
    kiln_hdf5_values index = {0};
    bool ok = !has_attribute(l->hdf5, group, "_index") ||
              kiln_hdf5_read(l->hdf5, (kiln_hdf5_name){group, "_index"}, &index) == KILN_OK;
    const char *member = index.texts && index.texts[0] ? index.texts[0] : "index";
    if (ok && look(l->hdf5, group, member, NULL))
        ok = add(l, names, "", joined(group, member).chars, rows, ANY) == KILN_OK;
    kiln_hdf5_values_free(&index);
    return ok ? add_members(l, name, group, rows, ANY) : KILN_FAILED;
}

static kiln_status list_anndata(lister *l) {
    static const struct {
        const char *group;
        side rows, columns;
    } mappings[] = {{"layers", CELLS, GENES},
                    {"obsm", CELLS, ANY},
                    {"obsp", CELLS, CELLS},
                    {"varm", GENES, ANY},
                    {"varp", GENES, GENES}};
    bool ok = (!look(l->hdf5, "X", "", NULL) || add(l, "X", "", "X", CELLS, GENES) == KILN_OK) &&
              add_frame(l, "obs", "obs", CELLS) == KILN_OK &&
              add_frame(l, "var", "var", GENES) == KILN_OK;
    for (size_t i = 0; ok && i < sizeof mappings / sizeof *mappings; i++)
        ok = add_members(l, mappings[i].group, mappings[i].group, mappings[i].rows,
                         mappings[i].columns) == KILN_OK;
    static const char *const raw[][2] = {{"raw/X", "raw/var"}, {"raw.X", "raw.var"}};
    for (int i = 0; i < 2; i++)
        if (ok && look(l->hdf5, raw[i][0], "", NULL))
            ok = add(l, "raw", "X", raw[i][0], CELLS, RAW_GENES) == KILN_OK &&
                 add_frame(l, "raw.var", raw[i][1], RAW_GENES) == KILN_OK;
    return ok ? KILN_OK : KILN_FAILED;
}

/* Of two members for one name, a file has the one that its Cell Ranger wrote. The names are those
 * that scanpy gives. */
static kiln_status list_10x(lister *l, const char *group) {
    static const struct {
        const char *name, *member;
        side rows;
    } columns[] = {{"obs_names", "barcodes", CELLS},
                   {"var_names", "features/name", GENES},
                   {"var_names", "gene_names", GENES},
                   {"var.gene_ids", "features/id", GENES},
                   {"var.gene_ids", "genes", GENES},
                   {"var.feature_types", "features/feature_type", GENES},
                   {"var.genome", "features/genome", GENES}};
    kiln_status status = add(l, "X", "", group, CELLS, GENES);
    for (size_t i = 0; status == KILN_OK && i < sizeof columns / sizeof *columns; i++)
        if (look(l->hdf5, group, columns[i].member, NULL))
            status = add(l, columns[i].name, "", joined(group, columns[i].member).chars,
                         columns[i].rows, ANY);
    return status;
}

/* Before Cell Ranger 3, the matrix's group had the genome's name. */
static kiln_status list_arrays(lister *l) {
    if (look(l->hdf5, "obs", "", NULL) || look(l->hdf5, "X", "", NULL)) return list_anndata(l);
    if (look(l->hdf5, "matrix", "", NULL) == KILN_HDF5_GROUP) return list_10x(l, "matrix");
    kiln_hdf5_values top = {0};
    kiln_status status = KILN_FAILED;
    bool ok = read_member(l->hdf5, "/", "", &top) && top.texts && top.texts[0] &&
              look(l->hdf5, top.texts[0], "barcodes", NULL);
    if (ok && top.texts[1])
        kiln_fail("%s has matrices for several genomes; choose one with scanpy.read_10x_h5, and "
                  "write it as .h5ad",
                  l->file->path);
    else if (ok)
        status = list_10x(l, top.texts[0]);
    else
        kiln_fail("%s is an HDF5 file with neither AnnData's X and obs nor 10x's group 'matrix'; "
                  "save its arrays as .npy or .safetensors",
                  l->file->path);
    kiln_hdf5_values_free(&top);
    return status;
}

/* X and raw.X are listed before their genes are. */
static void name_columns(const lister *l) {
    for (side along = GENES; along <= RAW_GENES; along++)
        if (l->firsts[along] && l->firsts[along]->shape.rank == 2 &&
            !l->firsts[along]->has_other_rows)
            l->firsts[along]->column_names = l->names[along];
}

static void close_file(void *handle) { kiln_hdf5_close(handle); }

static void rehearse_listing(void *context) {
    lister *l = context;
    kiln_hdf5 *hdf5 = l->file->deferred.handle = kiln_hdf5_open(l->file->path);
    if ((l->hdf5 = hdf5)) list_arrays(l);
    kiln_hdf5_close(hdf5);
}

kiln_status kiln_h5ad_read(kiln_data *data, kiln_data_file *file, const kiln_stream *stream,
                           const char *prefix) {
    if (!stream->size)
        return kiln_fail("%s is an HDF5 file that is gzipped or piped; give the plain file",
                         file->path);
    lister l = {.data = data, .file = file, .prefix = prefix};
    if (kiln_hdf5_rehearse(file->path, NULL, rehearse_listing, &l) != KILN_OK) return KILN_FAILED;
    kiln_hdf5 *hdf5 = kiln_hdf5_open(file->path);
    if (!hdf5) return KILN_FAILED;
    file->deferred = (kiln_deferred){hdf5, load, close_file};
    l.hdf5 = hdf5;
    if (list_arrays(&l) != KILN_OK) return KILN_FAILED;
    name_columns(&l);
    return KILN_OK;
}
