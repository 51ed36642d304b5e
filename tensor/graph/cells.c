/* The calls of cells.h. */
#include "tensor/graph/cells.h"

#include "base/thread_pool.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

enum { DEEPEST_PRODUCT = 12 };
enum { RUNS = 16, SAMPLED_CELLS = 1 << 14 };

static kiln_cells all_cells(const kiln_node *array) {
    kiln_shape shape = array->shape;
    int64_t columns = shape.rank > 1 || array->source.columns ? shape.sizes[shape.rank - 1] : 1;
    int64_t rows = columns ? kiln_shape_count(shape) / columns : 0;
    return (kiln_cells){array->source, rows, columns, rows};
}

kiln_cells kiln_sampled_cells(const kiln_node *array) {
    kiln_cells cells = all_cells(array);
    if (!cells.rows) return cells;
    int64_t taken = RUNS * (SAMPLED_CELLS / RUNS / cells.columns + 1);
    if (taken < cells.rows) cells.taken = taken;
    return cells;
}

double kiln_cells_at(const kiln_cells *cells, int64_t taken_row, int64_t column) {
    int64_t row = taken_row;
    if (cells->taken < cells->rows) {
        int64_t length = cells->taken / RUNS;
        row = taken_row / length * (cells->rows - length) / (RUNS - 1) + taken_row % length;
    }
    return cells->source.columns ? kiln_source_at(cells->source.columns[column], row)
                                 : kiln_source_at(cells->source, row * cells->columns + column);
}

/* On numbers a comparison gives 1, and on vectors all ones; so `WHEN` tells them apart. */
#define KIND_OF(x, WHEN)                                                                           \
    (WHEN((x) == -INFINITY, KILN_HOLDS_MINUS_INFINITY) |                                           \
     WHEN(((x) < 0) & ((x) != -1) & ((x) != -INFINITY), KILN_HOLDS_NEGATIVE) |                     \
     WHEN((x) == -1, KILN_HOLDS_MINUS_ONE) | WHEN((x) == 0, KILN_HOLDS_ZERO) |                     \
     WHEN((x) == 1, KILN_HOLDS_ONE) |                                                              \
     WHEN(((x) > 0) & ((x) != 1) & ((x) != INFINITY), KILN_HOLDS_POSITIVE) |                       \
     WHEN((x) == INFINITY, KILN_HOLDS_PLUS_INFINITY) | WHEN((x) != (x), KILN_HOLDS_NAN))
#define IF_TRUE(truth, kind) ((truth) * (kind))
#define WHERE_TRUE(mask, kind) ((mask) & (kind))
#define IS_LARGE(x)                                                                                \
    ((((x) > KILN_LARGE_NUMBER) & ((x) != INFINITY)) |                                             \
     (((x) < -KILN_LARGE_NUMBER) & ((x) != -INFINITY)))

unsigned kiln_kind_of_number(double x) { return (unsigned)KIND_OF(x, IF_TRUE); }

enum { BLOCK = 256, LANES = 4 };
typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int masks __attribute__((vector_size(4 * LANES)));

enum { NOT_NARROW = KILN_HOLDS_NO_U8 | KILN_HOLDS_NO_U16 };

/* Adding 2^23 leaves a whole number in the low bits, and taking it away changes any other. */
static unsigned width_of_floats(const float *block) {
    const floats shift = (floats){0} + 0x1p23F;
    masks bits = {0}, changed = {0};
    for (int i = 0; i < BLOCK; i += LANES) {
        floats x = *(const floats *)(block + i), shifted = x + shift;
        bits |= (masks)shifted ^ (masks)shift;
        changed |= (masks)(shifted - shift) ^ (masks)x;
    }
    bits |= changed != 0;
    unsigned all = (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
    return all > UINT16_MAX ? NOT_NARROW : all > UINT8_MAX ? KILN_HOLDS_NO_U8 : 0;
}

static unsigned kinds_of_floats(const float *block, unsigned known) {
    masks kinds = {0};
    for (int i = 0; i < BLOCK; i += LANES) {
        floats x = *(const floats *)(block + i);
        kinds |= KIND_OF(x, WHERE_TRUE) | WHERE_TRUE(IS_LARGE(x), KILN_HOLDS_LARGE);
    }
    return (unsigned)(kinds[0] | kinds[1] | kinds[2] | kinds[3]) |
           (known & KILN_HOLDS_NO_U16 ? 0 : width_of_floats(block));
}

/* Rounding to odd keeps a number off 0, 1 and every other bound, so it keeps its kind. */
static unsigned kinds_of_doubles(const double *block, unsigned known) {
    float rounded[BLOCK];
    int inexact = 0;
    for (int i = 0; i < BLOCK; i++) {
        float nearest = (float)block[i];
        int differs = (nearest != block[i]) & (block[i] == block[i]);
        int32_t bits;
        memcpy(&bits, &nearest, sizeof bits);
        bits = (bits - (fabsf(nearest) > fabs(block[i]))) | differs;
        memcpy(&rounded[i], &bits, sizeof bits);
        inexact |= differs;
    }
    return kinds_of_floats(rounded, known) | (inexact ? KILN_HOLDS_INEXACT : 0);
}

typedef struct survey {
    kiln_source source;
    int64_t count;
    int parts;
    atomic_uint kinds;
} survey;

static void survey_part(void *context, int part) {
    enum { COUNTS = KILN_HOLDS_ZERO | KILN_HOLDS_ONE | KILN_HOLDS_POSITIVE };
    survey *s = context;
    unsigned possible = s->source.dtype == KILN_U8    ? COUNTS
                        : s->source.dtype == KILN_U16 ? COUNTS | KILN_HOLDS_NO_U8
                                                      : ~0U;
    unsigned kinds = 0;
    for (int64_t at = s->count * part / s->parts, end = s->count * (part + 1) / s->parts;
         at < end && kinds != possible; at += BLOCK) {
        int64_t length = end - at < BLOCK ? end - at : BLOCK;
        if (s->source.dtype == KILN_F32 && length == BLOCK) {
            kinds |= kinds_of_floats((const float *)s->source.values + at, kinds);
            continue;
        }
        double block[BLOCK];
        kiln_source_read(s->source, at, length, block);
        while (length < BLOCK) block[length++] = block[0];
        kinds |= kinds_of_doubles(block, kinds);
    }
    s->kinds |= kinds;
}

static unsigned kinds_in(kiln_source source, int64_t count) {
    const kiln_sparse *sparse = kiln_sparse_of(source);
    unsigned implied = sparse && sparse->starts[sparse->rows] < count ? KILN_HOLDS_ZERO : 0;
    if (sparse) source = sparse->entries, count = sparse->starts[sparse->rows];
    survey s = {source, count, kiln_parts_for(count), implied};
    kiln_run_parts(s.parts, survey_part, &s);
    return s.kinds;
}

unsigned kiln_array_contents(const kiln_node *array) {
    if (array->contents) return array->contents;
    kiln_cells cells = all_cells(array);
    unsigned kinds = cells.source.columns ? 0 : kinds_in(cells.source, cells.rows * cells.columns);
    for (int64_t column = 0; cells.source.columns && column < cells.columns; column++)
        kinds |= kinds_in(cells.source.columns[column], cells.rows);
    return ((kiln_node *)array)->contents = kinds;
}

/* Measurements show in a sample, so that they need not be read whole. */
static bool looks_whole(const kiln_node *array) {
    kiln_cells cells = kiln_sampled_cells(array);
    for (int64_t i = 0; i < cells.taken * cells.columns; i++) {
        double x = kiln_cells_at(&cells, i / cells.columns, i % cells.columns);
        if (x != floor(x) || x < 0 || x > UINT16_MAX) return false;
    }
    return true;
}

kiln_dtype kiln_narrow_dtype(const kiln_node *array) {
    unsigned kinds = NOT_NARROW;
    if (array->kind == KILN_INT)
        kinds = array->high > UINT16_MAX  ? NOT_NARROW
                : array->high > UINT8_MAX ? KILN_HOLDS_NO_U8
                                          : 0;
    else if (looks_whole(array))
        kinds = kiln_array_contents(array);
    return kinds & KILN_HOLDS_NO_U16 ? 0 : kinds & KILN_HOLDS_NO_U8 ? KILN_U16 : KILN_U8;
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
