/* Weighting a log density. A weight of 0 drops its row whatever that holds, which takes a mask
 * unless the row's density is finite anyway. */
#include "ppl/core/trace.h"
#include "tensor/domain.h"
#include "tensor/graph/cells.h"

#include <math.h>

enum { MOST_VISITS = 400 };

typedef struct search {
    int64_t rows;
    int visits;
} search;

static bool has_rows(const search *s, const kiln_node *node) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->shape.sizes[axis] == s->rows) return true;
    return false;
}

/* Whether no row's element is infinite or NaN, unless what all rows share is. Rows share whatever
 * lacks their axis, but not if they take parts of it. */
static bool stays_finite(search *s, const kiln_node *node, bool taken) {
    if (node->kind <= KILN_INT || (!taken && !has_rows(s, node))) return true;
    if (++s->visits > MOST_VISITS) return false;
    if (node->op == KILN_OP_CONSTANT) return isfinite(node->value);
    if (node->op == KILN_OP_ARRAY)
        return !(kiln_array_contents(node) & (KILN_HOLDS_NOT_FINITE | KILN_HOLDS_LARGE));
    if (node->op == KILN_OP_DIV)
        return !taken && !has_rows(s, node->in[1]) && stays_finite(s, node->in[0], false);
    if (!kiln_op_keeps_finite(node->op)) return false;
    taken |= node->op == KILN_OP_TAKE && !has_rows(s, node->in[0]);
    for (int i = 0; i < node->arity; i++)
        if (!stays_finite(s, node->in[i], taken)) return false;
    return true;
}

/* Masks only the addends that are data, such as checks, which costs a step nothing; or gives {0} if
 * another needs the mask. */
static kiln_tensor with_data_masked(search *s, const kiln_node *node, kiln_tensor dropped) {
    if (++s->visits > MOST_VISITS) return (kiln_tensor){0};
    if (!has_rows(s, node)) return kiln_handle(node);
    if (node->is_data) return kiln_where(dropped, 0.0, kiln_handle(node));
    if (node->op != KILN_OP_ADD && node->op != KILN_OP_SUB && node->op != KILN_OP_LABEL)
        return stays_finite(s, node, false) ? kiln_handle(node) : (kiln_tensor){0};
    kiln_tensor in[KILN_MAX_OPERANDS] = {{0}};
    for (int i = 0; i < node->arity; i++)
        if (!kiln_given(in[i] = with_data_masked(s, node->in[i], dropped))) return in[i];
    return node->op == KILN_OP_LABEL ? kiln_label(in[0], node->axis, node->plate)
                                     : kiln_elementwise(node->op, in);
}

static kiln_tensor masked(kiln_tensor scale, kiln_tensor t) {
    kiln_tensor dropped = kiln_eq(scale, 0), cheaper = {0};
    const kiln_node *node = kiln_node_of(t);
    if (node && node->shape.rank == 1 && node->shape.sizes[0] > 1 &&
        kiln_shape_equal(kiln_shape_of(scale), node->shape))
        cheaper = with_data_masked(&(search){.rows = node->shape.sizes[0]}, node, dropped);
    return kiln_given(cheaper) ? cheaper : kiln_where(dropped, 0.0, t);
}

kiln_tensor kiln_scaled(kiln_tensor scale, kiln_tensor t) {
    if (!kiln_given(scale) || kiln_same(scale, kiln_scalar(1))) return t;
    /* Most weights need no mask. Nor does one number that changes from step to step, as in
     * annealing: what it hides at 0 counts at other steps. */
    const kiln_node *node = kiln_node_of(scale);
    bool anneals = node && node->shape.rank == 0 && !node->is_data && node->open.count == 0;
    return kiln_mul(scale, anneals || kiln_is_never_zero(scale) ? t : masked(scale, t));
}
