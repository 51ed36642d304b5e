/* The calls of cells.h. */
#include "tensor/graph/cells.h"

enum { RUNS = 16, SAMPLED_CELLS = 1 << 14 };

kiln_cells kiln_all_cells(const kiln_node *array) {
    kiln_shape shape = array->shape;
    int64_t columns = shape.rank > 1 || array->source.columns ? shape.sizes[shape.rank - 1] : 1;
    int64_t rows = columns ? kiln_shape_count(shape) / columns : 0;
    return (kiln_cells){array->source, rows, columns, rows};
}

kiln_cells kiln_sampled_cells(const kiln_node *array) {
    kiln_cells cells = kiln_all_cells(array);
    if (!cells.rows) return cells;
    int64_t taken = RUNS * (SAMPLED_CELLS / RUNS / cells.columns + 1);
    if (taken < cells.rows) cells.taken = taken;
    return cells;
}

static double element(kiln_source source, int64_t at) {
    switch (source.dtype) {
    case KILN_F64: return ((const double *)source.values)[at];
    case KILN_F32: return ((const float *)source.values)[at];
    case KILN_I64: return (double)((const int64_t *)source.values)[at];
    case KILN_I32: return ((const int32_t *)source.values)[at];
    default: return ((const uint8_t *)source.values)[at];
    }
}

double kiln_cell(const kiln_cells *cells, int64_t taken_row, int64_t column) {
    int64_t row = taken_row;
    if (cells->taken < cells->rows) {
        int64_t length = cells->taken / RUNS;
        row = taken_row / length * (cells->rows - length) / (RUNS - 1) + taken_row % length;
    }
    return cells->source.columns ? element(cells->source.columns[column], row)
                                 : element(cells->source, row * cells->columns + column);
}
