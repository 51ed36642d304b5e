/* Lowering a graph's nodes to terms. */
#ifndef KILN_TENSOR_TERMS_LOWER_H
#define KILN_TENSOR_TERMS_LOWER_H

#include "tensor/terms/term.h"

/* For each node and dimension, the label that its axis should have where nothing else decides. */
typedef struct kiln_labels {
    int (*of)[KILN_MAX_RANK];
} kiln_labels;

/* Spreads the labels of sites to the tensors that the roots use, in both directions. */
kiln_labels kiln_spread_labels(kiln_terms *terms, const kiln_node *const *roots, int count);

typedef struct kiln_lowering {
    kiln_terms *terms;
    kiln_labels labels;
    kiln_table lowered;
    const struct kiln_place **products; /* by node id: where a large one was first lowered */
    struct kiln_sweep *sweeps;
    struct kiln_closed_scan *closed;
    int sweep_count, closed_count;
} kiln_lowering;

/* The node's own axes: those under which it is stored, if it is. */
kiln_dims kiln_own_dims(kiln_lowering *lowering, const kiln_node *node);
kiln_term *kiln_lower(kiln_lowering *lowering, const kiln_node *node, kiln_dims dims);

/* ---- lower_ordered.c ---- */

/* A scan's node or a triangular one, whole. It changes the *dims that it cannot keep. */
kiln_term *kiln_lower_ordered(kiln_lowering *lowering, const kiln_node *node, kiln_dims *dims);
int kiln_time_axis(kiln_terms *terms, int plate);
_Noreturn void kiln_refuse_open(kiln_terms *terms, int plate);

#endif
