/* The calls of sparse.h. */
#include "io/data/sparse.h"

#include "base/arena.h"
#include "io/text/stream.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RUN = 1024 }; /* elements that are converted at once */

/* ---- Lists ---- */

kiln_status kiln_list_allocate(const char *place, kiln_list *list, kiln_dtype dtype,
                               int64_t count) {
    size_t bytes = kiln_dtype_bytes(dtype);
    if (kiln_check_room(place, (double)count * (double)bytes) != KILN_OK) return KILN_FAILED;
    *list = (kiln_list){.values = calloc((size_t)count + 1, bytes), .dtype = dtype, .count = count};
    if (!list->values) return kiln_fail_memory(), KILN_FAILED;
    kiln_prefer_huge_pages(list->values, (size_t)count * bytes);
    return KILN_OK;
}

kiln_status kiln_list_convert(const char *place, kiln_list *list, const kiln_stored *stored) {
    kiln_dtype holder = kiln_element_holder(stored->element);
    if (!holder) return kiln_fail("%s holds text in place of numbers", place), KILN_FAILED;
    if (kiln_list_allocate(place, list, holder, kiln_shape_count(stored->shape)) != KILN_OK)
        return KILN_FAILED;
    list->is_truths = stored->element.is_truth;
    return kiln_stored_convert(stored, list->values)
               ? KILN_OK
               : kiln_fail("%s holds a number of 2^63 or more", place);
}

void kiln_list_free(kiln_list *list) {
    if (!list->is_borrowed) free(list->values);
    *list = (kiln_list){0};
}

static void replace(kiln_list *list, kiln_list next) {
    next.is_truths = list->is_truths;
    kiln_list_free(list);
    *list = next;
}

static int64_t read_run(const kiln_list *list, int64_t first, double *run) {
    int64_t length = list->count - first < RUN ? list->count - first : RUN;
    kiln_source_read((kiln_source){.values = list->values, .dtype = list->dtype}, first, length,
                     run);
    return length;
}

#define WRITE_AS(type)                                                                             \
    for (int64_t i = 0; i < count; i++) ((type *)list->values)[first + i] = (type)numbers[i];      \
    break

/* Each number fits the list's type, which is no float of 16 bits. */
static void write_run(const kiln_list *list, int64_t first, int64_t count, const double *numbers) {
    switch (list->dtype) {
    case KILN_U8: WRITE_AS(uint8_t);
    case KILN_I8: WRITE_AS(int8_t);
    case KILN_U16: WRITE_AS(uint16_t);
    case KILN_I16: WRITE_AS(int16_t);
    case KILN_I32: WRITE_AS(int32_t);
    case KILN_I64: WRITE_AS(int64_t);
    case KILN_F32: WRITE_AS(float);
    default: WRITE_AS(double);
    }
}

/* Makes it a list of its own, of that type. */
static kiln_status own(const char *place, kiln_list *list, kiln_dtype dtype) {
    kiln_list copy;
    if (list->dtype == dtype && !list->is_borrowed) return KILN_OK;
    if (kiln_list_allocate(place, &copy, dtype, list->count) != KILN_OK) return KILN_FAILED;
    double run[RUN];
    for (int64_t first = 0; first < list->count; first += RUN)
        write_run(&copy, first, read_run(list, first, run), run);
    replace(list, copy);
    return KILN_OK;
}

/* ---- Types ---- */

/* An int64 is read as a double, and its sums are kept to where that is exact. */
static const struct range {
    kiln_dtype dtype;
    double low, high;
} ranges[] = {{KILN_U8, 0, UINT8_MAX},          {KILN_I8, INT8_MIN, INT8_MAX},
              {KILN_U16, 0, UINT16_MAX},        {KILN_I16, INT16_MIN, INT16_MAX},
              {KILN_I32, INT32_MIN, INT32_MAX}, {KILN_I64, -0x1p53, 0x1p53}};

static bool overflows(kiln_dtype dtype, double number) {
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        if (ranges[i].dtype == dtype) return number < ranges[i].low || number > ranges[i].high;
    return false;
}

/* Counts are usually saved as float32 or int64. */
static kiln_dtype narrowest(const kiln_list *list) {
    double low = 0, high = 0, run[RUN];
    bool whole = true, single = true;
    for (int64_t first = 0; first < list->count && single; first += RUN)
        for (int64_t i = read_run(list, first, run); i-- > 0;) {
            low = run[i] < low ? run[i] : low;
            high = run[i] > high ? run[i] : high;
            whole = whole && fabs(run[i]) <= UINT16_MAX && run[i] == (int32_t)run[i];
            single = single && !islessgreater(run[i], (float)run[i]);
        }
    for (const struct range *r = ranges; whole && single && r->dtype != KILN_I32; r++)
        if (low >= r->low && high <= r->high) return r->dtype;
    return single && kiln_dtype_bytes(list->dtype) == 8 ? KILN_F32 : list->dtype;
}

/* ---- Checks ---- */

kiln_status kiln_sparse_set_sides(const char *place, double rows, double columns,
                                  kiln_sparse *matrix) {
    if (!(rows >= 0 && columns >= 0))
        return kiln_fail("%s has the shape (%.0f, %.0f), with a negative size", place, rows,
                         columns);
    if (fmax(rows, columns) > KILN_LONGEST_SIDE || rows * columns >= 0x1p60)
        return kiln_fail("%s has the shape (%.0f, %.0f), but a sparse matrix has under 2^31 rows, "
                         "2^31 columns and 2^60 elements",
                         place, rows, columns);
    *matrix = (kiln_sparse){.rows = (int64_t)rows, .columns = (int64_t)columns};
    return KILN_OK;
}

kiln_status kiln_sparse_read_sides(const char *place, const kiln_list *shape, kiln_sparse *matrix) {
    if (shape->count != 2 || kiln_dtype_is_real(shape->dtype))
        return kiln_fail("%s is no matrix: its shape is not two whole numbers", place);
    return kiln_sparse_set_sides(place, kiln_list_at(shape, 0), kiln_list_at(shape, 1), matrix);
}

static kiln_status check_starts(const char *place, kiln_sparse_lists *l) {
    bool by_rows = l->format == KILN_BY_ROWS;
    const char *side = by_rows ? "row" : "column";
    int64_t count = by_rows ? l->matrix.rows : l->matrix.columns;
    if (l->starts.count != count + 1)
        return kiln_fail("%s has %" PRId64 " %ss, and so needs %" PRId64 " offsets in indptr, but "
                         "has %" PRId64,
                         place, count, side, count + 1, l->starts.count);
    double last = kiln_list_at(&l->starts, 0);
    if (last != 0) return kiln_fail("%s: the offsets in indptr start at %.0f, not 0", place, last);
    for (int64_t i = 1; i <= count; i++) {
        double next = kiln_list_at(&l->starts, i);
        if (next < last)
            return kiln_fail("%s: the offsets in indptr fall from %.0f to %.0f at %s %" PRId64,
                             place, last, next, side, i - 1);
        last = next;
    }
    if (last > (double)l->entries.count)
        return kiln_fail("%s: the offsets in indptr end at %.0f, but there are only %" PRId64
                         " entries",
                         place, last, l->entries.count);
    l->indices.count = l->entries.count = (int64_t)last; /* SciPy ignores the rest */
    return l->starts.dtype == KILN_I64 ? KILN_OK : own(place, &l->starts, KILN_I64);
}

static kiln_status check_indices(const char *place, kiln_list *list, const char *side,
                                 int64_t size) {
    double run[RUN];
    for (int64_t first = 0; first < list->count; first += RUN)
        for (int64_t i = 0, length = read_run(list, first, run); i < length; i++)
            if (run[i] < 0 || run[i] >= (double)size)
                return kiln_fail("%s: entry %" PRId64 " has the %s index %.0f, which is out of "
                                 "range for %" PRId64 " %ss",
                                 place, first + i, side, run[i], size, side);
    return list->dtype == KILN_I32 ? KILN_OK : own(place, list, KILN_I32);
}

kiln_status kiln_sparse_check(const char *place, kiln_sparse_lists *l) {
    bool by_entries = l->format == KILN_BY_ENTRIES;
    if (kiln_dtype_is_real(l->starts.dtype) || kiln_dtype_is_real(l->indices.dtype))
        return kiln_fail("%s has indices or offsets that are not integers", place);
    const kiln_list *odd =
        by_entries && l->starts.count != l->entries.count ? &l->starts : &l->indices;
    if (odd->count != l->entries.count)
        return kiln_fail("%s has %" PRId64 " values, but %" PRId64 " indices", place,
                         l->entries.count, odd->count);
    if ((by_entries ? check_indices(place, &l->starts, "row", l->matrix.rows)
                    : check_starts(place, l)) != KILN_OK)
        return KILN_FAILED;
    return l->format == KILN_BY_COLUMNS
               ? check_indices(place, &l->indices, "row", l->matrix.rows)
               : check_indices(place, &l->indices, "column", l->matrix.columns);
}

/* ---- Order ---- */

/* A counting sort, which keeps the order within each row. */
static void sort_into_rows(const kiln_sparse_lists *from, const kiln_sparse_lists *to) {
    bool by_columns = from->format == KILN_BY_COLUMNS;
    const int32_t *rows = by_columns ? from->indices.values : from->starts.values;
    int64_t *starts = to->starts.values, count = from->entries.count, column = from->matrix.columns;
    size_t bytes = kiln_dtype_bytes(from->entries.dtype);
    for (int64_t entry = 0; entry < count; entry++) starts[rows[entry]]++;
    for (int64_t row = 0; row < from->matrix.rows; row++) starts[row + 1] += starts[row];
    for (int64_t entry = count; entry-- > 0;) {
        while (by_columns && ((const int64_t *)from->starts.values)[column] > entry) column--;
        int64_t at = --starts[rows[entry]];
        ((int32_t *)to->indices.values)[at] =
            by_columns ? (int32_t)column : ((const int32_t *)from->indices.values)[entry];
        memcpy((char *)to->entries.values + (size_t)at * bytes,
               (const char *)from->entries.values + (size_t)entry * bytes, bytes);
    }
}

static kiln_status group_by_rows(const char *place, kiln_sparse_lists *l) {
    kiln_sparse_lists by_rows = {.matrix = l->matrix};
    if (kiln_list_allocate(place, &by_rows.starts, KILN_I64, l->matrix.rows + 1) != KILN_OK ||
        kiln_list_allocate(place, &by_rows.indices, KILN_I32, l->entries.count) != KILN_OK ||
        kiln_list_allocate(place, &by_rows.entries, l->entries.dtype, l->entries.count) != KILN_OK)
        return kiln_sparse_free(&by_rows), KILN_FAILED;
    sort_into_rows(l, &by_rows);
    by_rows.entries.is_truths = l->entries.is_truths;
    kiln_sparse_free(l);
    *l = by_rows;
    return KILN_OK;
}

static bool is_canonical(const kiln_sparse_lists *l) {
    const int64_t *starts = l->starts.values;
    const int32_t *indices = l->indices.values;
    bool rises = true;
    for (int64_t row = 0; rises && row < l->matrix.rows; row++)
        for (int64_t at = starts[row] + 1; at < starts[row + 1]; at++)
            rises &= indices[at - 1] < indices[at];
    return rises;
}

static kiln_status own_all(const char *place, kiln_sparse_lists *l) {
    bool halves = l->entries.dtype == KILN_F16 || l->entries.dtype == KILN_BF16;
    if (own(place, &l->starts, KILN_I64) != KILN_OK || own(place, &l->indices, KILN_I32) != KILN_OK)
        return KILN_FAILED;
    return own(place, &l->entries, halves ? KILN_F32 : l->entries.dtype);
}

typedef struct entry {
    int64_t column, order;
    double value;
} entry;

static int by_column(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return (a->column != b->column ? a->column < b->column : a->order < b->order) ? -1 : 1;
}

/* Sorts a row and appends it to the first `*count` entries. As in SciPy, a sum has the type of its
 * addends; but SciPy's wraps around where this fails. */
static kiln_status merge_row(const char *place, kiln_sparse_lists *l, int64_t row, entry *given,
                             int64_t length, int64_t *count) {
    int32_t *indices = l->indices.values;
    qsort(given, (size_t)length, sizeof *given, by_column);
    for (int64_t i = 0; i < length; i++) {
        double sum = given[i].value;
        if (i && given[i].column == given[i - 1].column) sum += kiln_list_at(&l->entries, --*count);
        if (l->entries.is_truths) sum = sum != 0;
        if (overflows(l->entries.dtype, sum))
            return kiln_fail("%s: the entries at [%" PRId64 ",%" PRId64 "] add up to %.0f, which "
                             "their type cannot hold; save them in a wider one",
                             place, row, given[i].column, sum);
        write_run(&l->entries, *count, 1, &sum);
        indices[(*count)++] = (int32_t)given[i].column;
    }
    return KILN_OK;
}

static kiln_status merge_rows(const char *place, kiln_sparse_lists *l) {
    int64_t longest = 0, count = 0, first = 0, *starts = l->starts.values;
    for (int64_t row = 0; row < l->matrix.rows; row++)
        if (starts[row + 1] - starts[row] > longest) longest = starts[row + 1] - starts[row];
    entry *given = calloc((size_t)longest + 1, sizeof *given);
    if (!given) return kiln_fail_memory();
    kiln_status status = KILN_OK;
    for (int64_t row = 0; row < l->matrix.rows && status == KILN_OK; row++) {
        int64_t length = starts[row + 1] - first;
        for (int64_t i = 0; i < length; i++, first++)
            given[i] = (entry){((const int32_t *)l->indices.values)[first], i,
                               kiln_list_at(&l->entries, first)};
        status = merge_row(place, l, row, given, length, &count);
        starts[row + 1] = count;
    }
    free(given);
    l->indices.count = l->entries.count = count;
    return status;
}

/* ---- The calls ---- */

kiln_status kiln_sparse_borrow(const char *place, const kiln_csr *csr, kiln_sparse_lists *l) {
    if (kiln_sparse_set_sides(place, (double)csr->rows, (double)csr->columns, &l->matrix) !=
        KILN_OK)
        return KILN_FAILED;
    int64_t count = csr->indptr ? csr->indptr[csr->rows] : 0;
    if (!csr->indptr || (count > 0 && (!csr->indices || !csr->values)))
        return kiln_fail("%s: .indptr, .indices or .values is NULL", place);
    if (!kiln_dtype_bytes(csr->dtype))
        return kiln_fail(
            "%s: %d is not an element type; set .dtype to a kiln_dtype, such as KILN_F32", place,
            (int)csr->dtype);
    l->starts = (kiln_list){(void *)csr->indptr, KILN_I64, csr->rows + 1, .is_borrowed = true};
    l->indices = (kiln_list){(void *)csr->indices, KILN_I32, count, .is_borrowed = true};
    l->entries = (kiln_list){(void *)csr->values, csr->dtype, count, .is_borrowed = true};
    return KILN_OK;
}

/* A failure leaves each list as it was or as its copy, so the matrix is whole either way. */
static kiln_status settle(const char *place, kiln_sparse_lists *l, kiln_status status) {
    if (status == KILN_OK && !l->entries.is_borrowed)
        status = own(place, &l->entries, narrowest(&l->entries));
    l->matrix.starts = l->starts.values;
    l->matrix.indices = l->indices.values;
    l->matrix.entries = (kiln_source){.values = l->entries.values, .dtype = l->entries.dtype};
    return status;
}

kiln_status kiln_sparse_finish(const char *place, kiln_sparse_lists *l) {
    if (kiln_sparse_check(place, l) != KILN_OK ||
        (l->format != KILN_BY_ROWS && group_by_rows(place, l) != KILN_OK))
        return KILN_FAILED;
    if (!is_canonical(l) && (own_all(place, l) != KILN_OK || merge_rows(place, l) != KILN_OK))
        return KILN_FAILED;
    return settle(place, l, KILN_OK);
}

kiln_status kiln_sparse_own(const char *place, kiln_sparse_lists *l) {
    return settle(place, l, own_all(place, l));
}

kiln_status kiln_sparse_drop_rows(const char *place, kiln_sparse_lists *l, const bool *dropped) {
    if (kiln_sparse_own(place, l) != KILN_OK) return KILN_FAILED;
    int64_t *starts = l->starts.values, kept = 0, first = 0;
    for (int64_t row = 0; row < l->matrix.rows; row++) {
        int64_t length = starts[row + 1] - first;
        for (int i = 0; i < 2 && !dropped[row]; i++) {
            const kiln_list *list = i ? &l->entries : &l->indices;
            int64_t bytes = (int64_t)kiln_dtype_bytes(list->dtype);
            memmove((char *)list->values + starts[kept] * bytes,
                    (char *)list->values + first * bytes, (size_t)(length * bytes));
        }
        first += length;
        if (!dropped[row]) starts[kept + 1] = starts[kept] + length;
        kept += !dropped[row];
    }
    l->matrix.rows = kept;
    l->starts.count = kept + 1;
    l->indices.count = l->entries.count = starts[kept];
    return KILN_OK;
}

void kiln_sparse_free(kiln_sparse_lists *lists) {
    kiln_list_free(&lists->starts);
    kiln_list_free(&lists->indices);
    kiln_list_free(&lists->entries);
}
