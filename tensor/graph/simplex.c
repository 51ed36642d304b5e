/* Knowing vectors of shares, and finding the table that vectors were taken from. */
#include "tensor/simplex.h"

#include "tensor/graph/node.h"

#include <math.h>

kiln_tensor kiln_mark_simplex(kiln_tensor t) {
    kiln_node *node = (kiln_node *)kiln_node_of(t);
    if (node) node->is_simplex = true;
    return t;
}

bool kiln_is_marked_simplex(kiln_tensor t) {
    const kiln_node *node = kiln_node_of(t);
    return node && node->is_simplex;
}

/* What kiln_take makes of an index that it can check only while running. */
static bool is_checked_take(const kiln_node *node) {
    if (node->op != KILN_OP_WHERE || node->in[2]->op != KILN_OP_CONSTANT) return false;
    kiln_shape valid = node->in[0]->shape;
    return isnan(node->in[2]->value) && kiln_shape_equal(node->in[1]->shape, node->shape) &&
           (!valid.rank || valid.sizes[valid.rank - 1] == 1);
}

/* The operand whose vectors the node passes on whole, or NULL. */
static const kiln_node *source_of(const kiln_node *node) {
    if (node->is_simplex) return NULL;
    if (is_checked_take(node)) return node->in[1];
    bool moves = node->op == KILN_OP_TAKE || node->op == KILN_OP_LABEL;
    return moves && node->axis < node->in[0]->shape.rank - 1 ? node->in[0] : NULL;
}

kiln_tensor kiln_for_each_vector(kiln_tensor t, kiln_tensor (*each)(kiln_tensor)) {
    const kiln_node *node = kiln_node_of(t), *source = node ? source_of(node) : NULL;
    if (!source) return node ? each(t) : KILN_INVALID;
    kiln_tensor result = kiln_for_each_vector(kiln_handle(source), each);
    if (kiln_rank(result) == 0) return result;
    if (result.id == source->id) return t;
    if (node->op == KILN_OP_LABEL) return kiln_label(result, node->axis, node->plate);
    if (node->op == KILN_OP_TAKE) return kiln_take(result, kiln_handle(node->in[1]), node->axis);
    return kiln_where(kiln_handle(node->in[0]), result, NAN);
}
