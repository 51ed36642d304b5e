/* Finding the values that are computed across the rows of some tensors, such as a column's mean,
 * and the numbers that a model has computed from how many rows there are. */
#ifndef KILN_TENSOR_GRAPH_STATISTICS_H
#define KILN_TENSOR_GRAPH_STATISTICS_H

#include "tensor/choices.h"

typedef struct kiln_row_axis {
    kiln_tensor tensor;
    int axis;
} kiln_row_axis;

typedef enum kiln_crossing_kind {
    KILN_REDUCTION,   /* a sum, mean or maximum along the rows */
    KILN_ONE_ROW,     /* as in x - x[0]; not one that only starts a carry, or pads a lag */
    KILN_RUNNING_SUM, /* kiln_cumsum */
    KILN_NEIGHBOURS   /* a lag, a gather, a carry or a triangular solve */
} kiln_crossing_kind;

/* How the rows have come to an axis; the last applies if several do. */
typedef enum kiln_row_order {
    KILN_IN_PLACE,
    KILN_REARRANGED, /* by a slice, a flip or a reshape */
    KILN_GATHERED    /* by an index that is data, so that the axis is really the index's */
} kiln_row_order;

/* A place where one row's value reaches other rows. */
typedef struct kiln_crossing {
    struct kiln_crossing *next; /* those that use this one come later */
    kiln_crossing_kind kind;
    kiln_tensor result;
    int source;
    int user;       /* the first that is computed from it, or -1 if kiln_item read it instead */
    int64_t length; /* of the axis that holds the rows there */
    bool is_mean;
    kiln_row_order order;
    double row; /* which one, for KILN_ONE_ROW */
} kiln_crossing;

/* The crossings of the sources' rows behind `users` or a kiln_item, in the graph's memory. */
kiln_crossing *kiln_find_crossings(const kiln_row_axis *sources, int source_count,
                                   kiln_tensor_list users);
/* The same, without those that reach the users only through one of `leaves`. */
kiln_crossing *kiln_find_crossings_above(const kiln_row_axis *sources, int source_count,
                                         kiln_tensor_list users, kiln_tensor_list leaves);
/* A reduction along one axis, over only its first `count` positions. */
kiln_tensor kiln_reduce_first(kiln_tensor reduction, int64_t count);

/* The numbers in the formulas behind some tensors, other than those that only index. */
typedef struct kiln_literals kiln_literals;

/* In the current graph's memory; NULL on failure. */
kiln_literals *kiln_literals_of(kiln_tensor_list users);

typedef struct kiln_literal_change {
    double now;
    int user;
} kiln_literal_change;

/* For two traces of one model: whether a number of one has another in its place in the other.
 * If they must be `alike` in structure, a number that only `now` has counts too: two formulas that
 * came out equal `before` were one node there. */
bool kiln_literals_differ(const kiln_literals *before, const kiln_literals *now, bool alike,
                          kiln_literal_change *change);

#endif
