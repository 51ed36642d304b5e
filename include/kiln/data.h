/* Data sets: the named arrays that a model reads with kiln_input, kiln_codes and their kin.
 * Fill a set on one thread. After that, any number of threads and fits may share it, and it must
 * outlive them. A call that fails leaves the set as it was, and kiln_error() has the cause. */
#ifndef KILN_DATA_H
#define KILN_DATA_H

#include <kiln/keywords.h>

typedef struct kiln_data kiln_data;

KILN_API kiln_data *kiln_data_create(void); /* empty; NULL on failure */
KILN_API void kiln_data_destroy(kiln_data *data);

/* Reads a table with a header line (CSV or TSV), a JSON object of numbers and nested arrays, or a
 * .npy, .npz, .safetensors, IDX or Matrix Market file, gzipped or not, or an .h5ad or 10x file.
 * Each column or member becomes an array; a missing value is NaN. NULL on failure. A binary file
 * that is not gzipped is mapped, and must not be rewritten in place while the set exists. The path
 * "-" is standard input. */
KILN_API kiln_data *kiln_data_read(const char *path);
/* Adds the arrays of a further file. A name that two files hold is an error once it is used. */
KILN_API kiln_status kiln_data_read_into(kiln_data *data, const char *path);

typedef struct kiln_data_read_into_options {
    size_t struct_size;
    const char *encoding; /* of text with no byte-order mark, as iconv names it; by default UTF-8 */
    const char *name;     /* as for kiln_data_read_as */
    const char *dates;    /* "dmy", "mdy" or "ymd", for dates such as 01/02/2024 */
} kiln_data_read_into_options;

/* kiln_data_read_into(data, path, .encoding = , .name = , .dates = ) is the usual spelling. */
KILN_API kiln_status kiln_data_read_into_with(kiln_data *data, const char *path,
                                              const kiln_data_read_into_options *options);
#define kiln_data_read_into(data, ...)                                                             \
    KILN_CALL_(kiln_data_read_into_with, kiln_data_read_into_options,                              \
               (data, KILN_FIRST_(__VA_ARGS__), ), __VA_ARGS__)
/* The same under a name. The one array of a .npy or IDX file gets it in place of the file's, and
 * the arrays of any other are called NAME.COLUMN. */
KILN_API kiln_status kiln_data_read_as(kiln_data *data, const char *name, const char *path);

/* Adds a row-major array under a new name. kiln_data_add(data, name, dtype, values, size, ...) is
 * the usual spelling, with one size for each axis and none for a scalar. The values are copied. */
KILN_API kiln_status kiln_data_add_of(kiln_data *data, const char *name, kiln_dtype dtype,
                                      const void *values, int rank, const int64_t *sizes);
/* The same, spelled kiln_data_borrow(...), but the values stay the caller's: they must outlive the
 * set and must not change. */
KILN_API kiln_status kiln_data_borrow_of(kiln_data *data, const char *name, kiln_dtype dtype,
                                         const void *values, int rank, const int64_t *sizes);

/* A sparse matrix as compressed rows, with SciPy's names. A row's indices may come in any order,
 * and the values at one that repeats are added. */
typedef struct kiln_csr {
    int64_t rows, columns;
    const int64_t *indptr;  /* rows + 1 offsets into the other two, from 0 */
    const int32_t *indices; /* each value's column, from 0 */
    const void *values;
    kiln_dtype dtype;
} kiln_csr;

/* Adds one, which a model reads as any other matrix. The second borrows its three arrays, unless
 * their indices have to be sorted. */
KILN_API kiln_status kiln_data_add_csr(kiln_data *data, const char *name, const kiln_csr *matrix);
KILN_API kiln_status kiln_data_borrow_csr(kiln_data *data, const char *name,
                                          const kiln_csr *matrix);

/* Adds a column of labels for kiln_codes; NULL is a missing one. The strings are copied. */
KILN_API kiln_status kiln_data_add_text(kiln_data *data, const char *name,
                                        const char *const *labels, int64_t rows);

/* Add a table from Arrow's C data interface: a stream of batches, or one batch. `name` is NULL, or
 * as for kiln_data_read_as. They take over what they are given and release it, even on failure.
 * The numbers of a single batch may be borrowed until the set is destroyed, and must not change. */
struct ArrowArray;
struct ArrowArrayStream;
struct ArrowSchema;
KILN_API kiln_status kiln_data_add_arrow_stream(kiln_data *data, const char *name,
                                                struct ArrowArrayStream *stream);
KILN_API kiln_status kiln_data_add_arrow(kiln_data *data, const char *name,
                                         struct ArrowSchema *schema, struct ArrowArray *array);

/* An array's size along an axis, where a negative axis counts from the end; -1 on failure. */
KILN_API int64_t kiln_data_size(const kiln_data *data, const char *name, int axis);
/* What kiln_rows() gives a model on this data; -1 on failure. */
KILN_API int64_t kiln_data_row_count(const kiln_data *data);

/* The 0 appended to the sizes keeps their list from being empty, and is not counted. */
#define KILN_DATA_ARRAY_(f, data, name, dtype, values, ...)                                        \
    f(data, name, dtype, values, 0 - (size_t)1 + KILN_LIST(int64_t, __VA_ARGS__))
#define kiln_data_add(...) KILN_DATA_ARRAY_(kiln_data_add_of, __VA_ARGS__, 0)
#define kiln_data_borrow(...) KILN_DATA_ARRAY_(kiln_data_borrow_of, __VA_ARGS__, 0)

#endif
