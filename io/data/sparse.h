/* Sparse matrices in a data set: from the lists that a file or a program gives, to compressed rows.
 */
#ifndef KILN_IO_DATA_SPARSE_H
#define KILN_IO_DATA_SPARSE_H

#include "io/binary/mapping.h"

#include <kiln/data.h>

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { KILN_LONGEST_SIDE = 1 << 12 }; /* so that no short input asks for much memory */
#else
enum { KILN_LONGEST_SIDE = INT32_MAX };
#endif

typedef struct kiln_list {
    void *values; /* from malloc, unless they are borrowed */
    kiln_dtype dtype;
    int64_t count;
    bool is_borrowed;
    bool is_truths;
} kiln_list;

/* All three start from a list of {0}. */
kiln_status kiln_list_allocate(const char *place, kiln_list *list, kiln_dtype dtype, int64_t count);
/* A copy, row-major and in the elements' holder. */
kiln_status kiln_list_convert(const char *place, kiln_list *list, const kiln_stored *stored);
void kiln_list_free(kiln_list *list);

static inline double kiln_list_at(const kiln_list *list, int64_t at) {
    return kiln_source_at((kiln_source){.values = list->values, .dtype = list->dtype}, at);
}

/* SciPy's three usual layouts. */
typedef enum kiln_sparse_format {
    KILN_BY_ROWS,
    KILN_BY_COLUMNS,
    KILN_BY_ENTRIES
} kiln_sparse_format;

typedef struct kiln_sparse_lists {
    kiln_sparse_format format;
    /* SciPy's indptr, indices and data. By entries, the first two are the rows and the columns. */
    kiln_list starts, indices, entries;
    kiln_sparse matrix; /* its sides are given, and kiln_sparse_finish sets the rest */
} kiln_sparse_lists;

/* Reads a list of two sizes, or checks them. `place` starts every message. */
kiln_status kiln_sparse_read_sides(const char *place, const kiln_list *shape, kiln_sparse *matrix);
kiln_status kiln_sparse_set_sides(const char *place, double rows, double columns,
                                  kiln_sparse *matrix);
/* Points the lists at a program's matrix. */
kiln_status kiln_sparse_borrow(const char *place, const kiln_csr *csr, kiln_sparse_lists *lists);
/* That the lists agree and are in range. Offsets become int64, and indices int32. */
kiln_status kiln_sparse_check(const char *place, kiln_sparse_lists *lists);
/* Checks the lists, and makes them rows whose indices rise, with repeated entries added up. Entries
 * that are not borrowed get the narrowest type that holds them exactly. */
kiln_status kiln_sparse_finish(const char *place, kiln_sparse_lists *lists);
/* These two take a finished matrix. The first copies what it has borrowed. */
kiln_status kiln_sparse_own(const char *place, kiln_sparse_lists *lists);
kiln_status kiln_sparse_drop_rows(const char *place, kiln_sparse_lists *lists, const bool *dropped);
void kiln_sparse_free(kiln_sparse_lists *lists);

#endif
