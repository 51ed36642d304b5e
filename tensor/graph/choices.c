/* Choices, which have a hidden axis, and the reductions that remove it. Lowering gives a choice the
 * iota of an axis of its own, and terms inherit their operands' axes, so no op needs a rule. */
#include "tensor/choices.h"

#include "tensor/graph/node.h"

#include <math.h>

kiln_tensor kiln_choice(const char *name, int64_t count) {
    return kiln_intern((kiln_node){.op = KILN_OP_CHOICE,
                                   .kind = KILN_INT,
                                   .name = kiln_graph_string(name),
                                   .value = (double)count});
}

static kiln_tensor reduce(kiln_op op, kiln_tensor t, kiln_tensor choice) {
    const kiln_node *in = kiln_node_of(kiln_kind_of(t) <= KILN_INT ? kiln_cast(t, KILN_REAL) : t);
    const kiln_node *over = kiln_node_of(choice);
    if (!in || !over) return KILN_INVALID;
    return kiln_intern(
        (kiln_node){.op = op, .kind = in->kind, .shape = in->shape, .arity = 2, .in = {in, over}});
}

kiln_tensor kiln_choice_sum(kiln_tensor t, kiln_tensor choice) {
    return reduce(KILN_OP_CHOICE_SUM, t, choice);
}

kiln_tensor kiln_choice_max(kiln_tensor t, kiln_tensor choice) {
    return reduce(KILN_OP_CHOICE_MAX, t, choice);
}

kiln_tensor kiln_choice_logsumexp(kiln_tensor t, kiln_tensor choice) {
    kiln_tensor top = kiln_choice_max(kiln_detach(t), choice);
    kiln_tensor shift = kiln_where(kiln_lt(kiln_abs(top), INFINITY), top, 0);
    return kiln_add(kiln_log(kiln_choice_sum(kiln_exp(kiln_sub(t, shift)), choice)), shift);
}

kiln_tensor kiln_choice_at(kiln_tensor t, kiln_tensor choice, kiln_tensor value) {
    return kiln_choice_sum(kiln_where(kiln_eq(choice, value), t, 0.0), choice);
}

kiln_tensor kiln_best_choice(kiln_tensor t, kiln_tensor choice) {
    t = kiln_where(kiln_isnan(t), INFINITY, t);
    return kiln_choice_max(kiln_where(kiln_eq(t, kiln_choice_max(t, choice)), choice, 0), choice);
}

/* ---- How many values ---- */

static double largest(kiln_tensor data) {
    data = kiln_where(kiln_isnan(data), -INFINITY, data); /* a masked row's may be missing */
    while (kiln_rank(data) > 0) data = kiln_max(data, -1);
    return kiln_item(data);
}

static bool is_bounded(const kiln_node *node) { return isfinite(node->high - node->low); }

/* The node, or a copy in `copies` with narrower bounds. */
static const kiln_node *narrowed(const kiln_node *node, kiln_node *copies) {
    kiln_node *copy = &copies[node->id];
    if (node->low == node->high || (is_bounded(node) && !node->is_data)) return node;
    if (copy->hash == node->hash) return copy;
    *copy = *node;
    if (node->is_data) {
        copy->low = -largest(kiln_neg(kiln_handle(node)));
        copy->high = largest(kiln_handle(node));
        return copy;
    }
    for (int i = 0; i < node->arity; i++) copy->in[i] = narrowed(node->in[i], copies);
    kiln_node_find_bounds(copy);
    return copy;
}

void kiln_bounds_given_data(kiln_tensor t, double *low, double *high) {
    const kiln_node *node = kiln_node_of(t);
    KILN_SCOPED kiln_node *copies = node ? kiln_calloc(node->id + 1, sizeof *copies) : NULL;
    if (copies) node = narrowed(node, copies);
    *low = node ? node->low : -INFINITY;
    *high = node ? node->high : INFINITY;
}
