/* Normalising exponentials along an axis. */
#include "tensor/graph/node.h"
#include "tensor/simplex.h"

/* Subtracting the largest first keeps the differences exact, however large t is. */
static kiln_tensor below_top(const char *call, kiln_tensor t, int axis) {
    const kiln_node *in = kiln_node_of(t);
    if (!in || kiln_axis_within(call, axis, in->shape.rank, in->shape) < 0) return KILN_INVALID;
    if (kiln_kind_of(t) <= KILN_INT) t = kiln_cast(t, KILN_REAL);
    return kiln_sub(t, kiln_unsqueeze(kiln_max(kiln_detach(t), axis), axis));
}

static kiln_tensor sum_in_place(kiln_tensor t, int axis) {
    return kiln_unsqueeze(kiln_sum(t, axis), axis);
}

kiln_tensor kiln_softmax(kiln_tensor t, int axis) {
    kiln_tensor weights = kiln_exp(below_top("kiln_softmax", t, axis));
    kiln_tensor shares = kiln_div(weights, sum_in_place(weights, axis));
    return axis == -1 || axis == kiln_rank(t) - 1 ? kiln_mark_simplex(shares) : shares;
}

kiln_tensor kiln_log_softmax(kiln_tensor t, int axis) {
    kiln_tensor shifted = below_top("kiln_log_softmax", t, axis);
    return kiln_sub(shifted, kiln_log(sum_in_place(kiln_exp(shifted), axis)));
}
