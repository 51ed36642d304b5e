/* Arrays in the host's memory, dense or sparse, and reading their elements. */
#ifndef KILN_TENSOR_SOURCE_H
#define KILN_TENSOR_SOURCE_H

#include <kiln/base.h>

/* Memory that a graph borrows: it outlives the graph and the programs made from it. */
typedef struct kiln_source {
    const void *values; /* row-major; or a kiln_sparse, if the type is KILN_CSR */
    kiln_dtype dtype;
    /* In place of `values`: one source for each position of the last axis. This list is copied. */
    const struct kiln_source *columns;
} kiln_source;

#define KILN_CSR ((kiln_dtype)15)

/* Compressed sparse rows. Within a row, the indices rise strictly. */
typedef struct kiln_sparse {
    int64_t rows, columns;
    const int64_t *starts; /* of each row's entries, and then their count */
    const int32_t *indices;
    kiln_source entries;
} kiln_sparse;

static inline const kiln_sparse *kiln_sparse_of(kiln_source source) {
    return source.dtype == KILN_CSR ? source.values : NULL;
}
/* The row's first entry that is not before the column. */
int64_t kiln_sparse_find(const kiln_sparse *sparse, int64_t row, int64_t column);

size_t kiln_dtype_bytes(kiln_dtype dtype); /* 0 for what is no type of element */
bool kiln_dtype_is_real(kiln_dtype dtype);

/* Both take row-major positions, and a source that is no list of columns. */
double kiln_source_at(kiln_source source, int64_t position);
void kiln_source_read(kiln_source source, int64_t first, int64_t count, double *values);

#endif
