/* A worker's rows, sorted by a column of keys. Fresh memory is most of what binding costs, so a
 * sort keeps four bytes a row, and its tables are written only where they are stored. */
#ifndef KILN_TENSOR_TERMS_SORTING_H
#define KILN_TENSOR_TERMS_SORTING_H

#include "tensor/terms/term.h"

typedef struct kiln_sorting {
    const uint32_t *positions; /* of each row; NULL if they were in order */
    const int64_t *ends;       /* of each key's positions */
} kiln_sorting;

/* Past the last row's position, so many more can be read. */
enum { KILN_POSITIONS_AHEAD = 96 };

static inline const uint32_t *kiln_positions_of(const kiln_axis *axis) {
    return axis->sorting ? axis->sorting->positions : NULL;
}
static inline int64_t kiln_position_of(const kiln_axis *axis, int64_t row) {
    return kiln_positions_of(axis) ? axis->sorting->positions[row] : row;
}

/* A stable sort by keys from 0 to before `keys`, which are those of an array if `values` is NULL.
 */
const kiln_sorting *kiln_sort_rows(kiln_terms *terms, const kiln_term *key, const double *values,
                                   int64_t keys);

/* Tables along an axis that has the sorting: each position's key, and its row in the share. */
kiln_term *kiln_sorted_keys(kiln_terms *terms, int axis, const kiln_sorting *sorting,
                            kiln_type type);
kiln_term *kiln_sorted_rows(kiln_terms *terms, int axis, kiln_type type);

/* The elements of any table, those two included. */
void kiln_table_write(const kiln_terms *terms, const kiln_term *table, kiln_type type, void *to);

#endif
