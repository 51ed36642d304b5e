/* The calls of cells.h. */
#include "tensor/graph/cells.h"

#include <math.h>

enum { DEEPEST_PRODUCT = 12 };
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

double kiln_cell(const kiln_cells *cells, int64_t taken_row, int64_t column) {
    int64_t row = taken_row;
    if (cells->taken < cells->rows) {
        int64_t length = cells->taken / RUNS;
        row = taken_row / length * (cells->rows - length) / (RUNS - 1) + taken_row % length;
    }
    return cells->source.columns ? kiln_source_at(cells->source.columns[column], row)
                                 : kiln_source_at(cells->source, row * cells->columns + column);
}

/* Without branches, and in blocks of a fixed length, so that the compiler uses vectors. */
#define KIND_OF(x)                                                                                 \
    (((x) == -INFINITY) * KILN_HOLDS_MINUS_INFINITY |                                              \
     (((x) < 0) & ((x) != -1) & ((x) != -INFINITY)) * KILN_HOLDS_NEGATIVE |                        \
     ((x) == -1) * KILN_HOLDS_MINUS_ONE | ((x) == 0) * KILN_HOLDS_ZERO |                           \
     ((x) == 1) * KILN_HOLDS_ONE |                                                                 \
     (((x) > 0) & ((x) != 1) & ((x) != INFINITY)) * KILN_HOLDS_POSITIVE |                          \
     ((x) == INFINITY) * KILN_HOLDS_PLUS_INFINITY | ((x) != (x)) * KILN_HOLDS_NAN)
#define IS_LARGE(size) (((size) > KILN_LARGE_NUMBER) & ((size) != INFINITY))

unsigned kiln_kind_of_number(double x) { return (unsigned)KIND_OF(x); }

static unsigned kinds_in(kiln_source source, int64_t count) {
    enum { BLOCK = 256, COUNTS = KILN_HOLDS_ZERO | KILN_HOLDS_ONE | KILN_HOLDS_POSITIVE };
    const kiln_sparse *sparse = kiln_sparse_of(source);
    int kinds = sparse && sparse->starts[sparse->rows] < count ? KILN_HOLDS_ZERO : 0;
    if (sparse) source = sparse->entries, count = sparse->starts[sparse->rows];
    bool are_counts = source.dtype == KILN_U8 || source.dtype == KILN_U16;
    int64_t at = 0;
    for (; source.dtype == KILN_F32 && at + BLOCK <= count; at += BLOCK)
        for (int i = 0; i < BLOCK; i++) {
            float x = ((const float *)source.values)[at + i];
            kinds |= KIND_OF(x) | IS_LARGE(fabsf(x)) * KILN_HOLDS_LARGE;
        }
    for (; at < count && !(are_counts && kinds == COUNTS); at++) {
        double x = kiln_source_at(source, at);
        kinds |= KIND_OF(x) | IS_LARGE(fabs(x)) * KILN_HOLDS_LARGE |
                 (islessgreater(x, (float)x) != 0) * KILN_HOLDS_INEXACT;
    }
    return (unsigned)kinds;
}

unsigned kiln_array_contents(const kiln_node *array) {
    if (array->contents) return array->contents;
    kiln_cells cells = kiln_all_cells(array);
    unsigned kinds = cells.source.columns ? 0 : kinds_in(cells.source, cells.rows * cells.columns);
    for (int64_t column = 0; cells.source.columns && column < cells.columns; column++)
        kinds |= kinds_in(cells.source.columns[column], cells.rows);
    return ((kiln_node *)array)->contents = kinds;
}

/* 0, or NaN where a test fails. */
static bool is_check(const kiln_node *node) {
    return node->op == KILN_OP_WHERE && node->in[1]->low == 0 && node->in[1]->high == 0 &&
           node->in[2]->op == KILN_OP_CONSTANT && isnan(node->in[2]->value);
}

static bool is_never_zero(const kiln_node *node, int depth) {
    if (node->low > 0 || node->high < 0) return true;
    if (depth-- == 0) return false;
    switch (node->op) {
    case KILN_OP_ARRAY: return !(kiln_array_contents(node) & KILN_HOLDS_ZERO);
    case KILN_OP_ADD: return is_check(node->in[1]) && is_never_zero(node->in[0], depth);
    case KILN_OP_MUL: return is_never_zero(node->in[0], depth) && is_never_zero(node->in[1], depth);
    case KILN_OP_CAST: return node->kind > KILN_INT && is_never_zero(node->in[0], depth);
    case KILN_OP_RECIPROCAL: return true;
    case KILN_OP_DIV:
    case KILN_OP_SQRT:
    case KILN_OP_VIEW:
    case KILN_OP_RESHAPE:
    case KILN_OP_TAKE:
    case KILN_OP_LABEL: return is_never_zero(node->in[0], depth);
    default: return false;
    }
}

bool kiln_is_never_zero(kiln_tensor t) {
    const kiln_node *node = kiln_node_of(t);
    return node && is_never_zero(node, DEEPEST_PRODUCT);
}
