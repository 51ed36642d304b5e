/* Reading an array's values while a program is built, as a table whose columns are its last axis.
 */
#ifndef KILN_TENSOR_GRAPH_CELLS_H
#define KILN_TENSOR_GRAPH_CELLS_H

#include "tensor/graph/node.h"

typedef struct kiln_cells {
    kiln_source source;
    int64_t rows, columns;
    int64_t taken; /* how many of the rows are read, in runs that are spread over all of them */
} kiln_cells;

/* Few enough that a worker touches little of a mapped file beyond its own share. */
kiln_cells kiln_sampled_cells(const kiln_node *array);
double kiln_cells_at(const kiln_cells *cells, int64_t taken_row, int64_t column);

/* Kinds of number. The two plain signs stand for any that has no kind of its own. */
enum {
    KILN_HOLDS_MINUS_INFINITY = 1,
    KILN_HOLDS_NEGATIVE = 2,
    KILN_HOLDS_MINUS_ONE = 4,
    KILN_HOLDS_ZERO = 8,
    KILN_HOLDS_ONE = 16,
    KILN_HOLDS_POSITIVE = 32,
    KILN_HOLDS_PLUS_INFINITY = 64,
    KILN_HOLDS_NAN = 128,
    KILN_HOLDS_NOT_FINITE = KILN_HOLDS_MINUS_INFINITY | KILN_HOLDS_PLUS_INFINITY | KILN_HOLDS_NAN,
    /* Only an array's contents have these, beside a sign. */
    KILN_HOLDS_LARGE = 256,   /* finite and beyond KILN_LARGE_NUMBER */
    KILN_HOLDS_INEXACT = 512, /* float32 rounds it */
    KILN_HOLDS_NO_U8 = 1024,  /* these two: that type does not hold it, or it is -0 */
    KILN_HOLDS_NO_U16 = 2048
};

/* Float32 errs by a sixteenth of a unit from here. */
#define KILN_LARGE_NUMBER 0x1p20F

unsigned kiln_kind_of_number(double x);
/* The kinds that the array holds. The first call for a node reads every element. */
unsigned kiln_array_contents(const kiln_node *array);
/* KILN_U8 or KILN_U16, if that holds every element; else 0. */
kiln_dtype kiln_narrow_dtype(const kiln_node *array);

/* Whether t's bounds, or the arrays that it is a product of, show that no element is 0. */
bool kiln_is_never_zero(kiln_tensor t);

#endif
