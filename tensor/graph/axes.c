/* Calls that move, add or reduce axes. */
#include "tensor/graph/node.h"

#include <math.h>

static kiln_node over(kiln_op op, const kiln_node *in) {
    return (kiln_node){.op = op, .kind = in->kind, .shape = in->shape, .arity = 1, .in = {in}};
}

static kiln_shape without(kiln_shape shape, int axis) {
    for (shape.rank--; axis < shape.rank; axis++) shape.sizes[axis] = shape.sizes[axis + 1];
    return shape;
}

kiln_tensor kiln_expand(kiln_tensor t, kiln_shape shape) {
    const kiln_node *in = kiln_node_of(t);
    if (!in) return KILN_INVALID;
    if (kiln_shape_equal(in->shape, shape)) return t;
    kiln_node view = over(KILN_OP_VIEW, in);
    if (!kiln_shape_broadcast(in->shape, shape, &view.shape) ||
        !kiln_shape_equal(view.shape, shape))
        return kiln_fail_tensor("a tensor of shape %s does not broadcast to shape %s",
                                kiln_shape_format(in->shape).chars, kiln_shape_format(shape).chars);
    int added = shape.rank - in->shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) view.map[axis] = axis < added ? -1 : axis - added;
    return kiln_intern(view);
}

kiln_tensor(kiln_unsqueeze)(kiln_tensor t, int axis) {
    const kiln_node *in = kiln_node_of(t);
    if (!in) return KILN_INVALID;
    kiln_node view = over(KILN_OP_VIEW, in);
    if (++view.shape.rank > KILN_MAX_RANK)
        return kiln_shape_check("kiln_unsqueeze", view.shape), KILN_INVALID;
    axis = kiln_axis_within("kiln_unsqueeze", axis, view.shape.rank, in->shape);
    if (axis < 0) return KILN_INVALID;
    for (int own = 0; own < view.shape.rank; own++) {
        view.map[own] = own == axis ? -1 : own - (own > axis);
        view.shape.sizes[own] = own == axis ? 1 : in->shape.sizes[view.map[own]];
    }
    return kiln_intern(view);
}

kiln_tensor kiln_transpose(kiln_tensor t, int axis_a, int axis_b) {
    const kiln_node *in = kiln_node_of(t);
    if (!in) return KILN_INVALID;
    int a = kiln_axis_within("kiln_transpose", axis_a, in->shape.rank, in->shape);
    int b = kiln_axis_within("kiln_transpose", axis_b, in->shape.rank, in->shape);
    if (a < 0 || b < 0) return KILN_INVALID;
    kiln_node view = over(KILN_OP_VIEW, in);
    for (int own = 0; own < view.shape.rank; own++) {
        view.map[own] = own == a ? b : own == b ? a : own;
        view.shape.sizes[own] = in->shape.sizes[view.map[own]];
    }
    return kiln_intern(view);
}

kiln_tensor kiln_reshape_of(kiln_tensor t, int rank, const int64_t *sizes) {
    const kiln_node *in = kiln_node_of(t);
    kiln_shape asked;
    if (!in || !kiln_shape_from("kiln_reshape", rank, sizes, &asked)) return KILN_INVALID;
    kiln_node node = over(KILN_OP_RESHAPE, in);
    node.shape = asked;
    int64_t count = kiln_shape_count(in->shape);
    int open = 0;
    while (open < rank && sizes[open] != -1) open++;
    if (open < rank) node.shape.sizes[open] = 1;
    if (!kiln_shape_check("kiln_reshape", node.shape)) return KILN_INVALID;
    if (open < rank && kiln_shape_count(node.shape))
        node.shape.sizes[open] = count / kiln_shape_count(node.shape);
    if (kiln_shape_count(node.shape) != count)
        return kiln_fail_tensor(
            "kiln_reshape: shape %s has another number of elements than shape %s",
            kiln_shape_format(asked).chars, kiln_shape_format(in->shape).chars);
    return kiln_shape_equal(node.shape, in->shape) ? t : kiln_intern(node);
}

kiln_tensor kiln_particles(kiln_tensor t, int64_t count) {
    const kiln_node *in = kiln_node_of(t), *wider = kiln_node_of(kiln_unsqueeze(t, 0));
    if (!in || !wider) return KILN_INVALID;
    kiln_node node = over(KILN_OP_PARTICLES, in);
    node.shape = wider->shape;
    node.shape.sizes[0] = count;
    return kiln_intern(node);
}

kiln_tensor kiln_own_particle(kiln_tensor t) {
    kiln_node particle = {.op = KILN_OP_PARTICLE, .kind = KILN_INT, .value = kiln_size(t, 0)};
    return kiln_take(t, kiln_intern(particle), 0);
}

/* Integers are reduced in float64, which holds them exactly. */
static kiln_tensor reduce(const char *call, kiln_op op, kiln_tensor t, int axis, bool mean) {
    bool whole = kiln_kind_of(t) <= KILN_INT;
    const kiln_node *in = kiln_node_of(whole ? kiln_cast(t, mean ? KILN_REAL : KILN_WIDE) : t);
    if (!in) return KILN_INVALID;
    kiln_node node = over(op, in);
    node.axis = kiln_axis_within(call, axis, in->shape.rank, in->shape);
    if (node.axis < 0) return KILN_INVALID;
    node.shape = without(in->shape, node.axis);
    node.mean = mean;
    return whole && !mean ? kiln_cast(kiln_intern(node), KILN_INT) : kiln_intern(node);
}

kiln_tensor(kiln_sum)(kiln_tensor t, int axis) {
    return reduce("kiln_sum", KILN_OP_SUM, t, axis, false);
}

kiln_tensor(kiln_mean)(kiln_tensor t, int axis) {
    return reduce("kiln_mean", KILN_OP_SUM, t, axis, true);
}

kiln_tensor(kiln_max)(kiln_tensor t, int axis) {
    return reduce("kiln_max", KILN_OP_MAX, t, axis, false);
}

kiln_tensor(kiln_min)(kiln_tensor t, int axis) {
    return kiln_neg(reduce("kiln_min", KILN_OP_MAX, kiln_neg(t), axis, false));
}

kiln_tensor(kiln_logsumexp)(kiln_tensor t, int axis) {
    if (kiln_kind_of(t) <= KILN_INT) t = kiln_cast(t, KILN_REAL);
    kiln_tensor top = reduce("kiln_logsumexp", KILN_OP_MAX, kiln_detach(t), axis, false);
    kiln_tensor shift = kiln_where(kiln_lt(kiln_abs(top), INFINITY), top, 0);
    kiln_tensor scaled = kiln_exp(kiln_sub(t, kiln_unsqueeze(shift, axis)));
    return kiln_add(kiln_log(kiln_sum(scaled, axis)), shift);
}

kiln_tensor kiln_total(kiln_tensor t) {
    const kiln_node *in = kiln_node_of(kiln_kind_of(t) <= KILN_INT ? kiln_cast(t, KILN_REAL) : t);
    if (!in) return KILN_INVALID;
    return kiln_intern(
        (kiln_node){.op = KILN_OP_SUM, .kind = KILN_WIDE, .arity = 1, .in = {in}, .all = true});
}

/* A product is a sum of products, so that a narrow one fuses into its plate's pass; the scheduler
 * finds the large ones again and hands them to a library. */
kiln_tensor(kiln_matmul)(kiln_tensor a, kiln_tensor b) {
    if (!kiln_node_of(a) || !kiln_node_of(b)) return KILN_INVALID;
    kiln_shape left = kiln_shape_of(a), right = kiln_shape_of(b), batch;
    bool fits = left.rank && right.rank &&
                left.sizes[left.rank - 1] == right.sizes[right.rank > 1 ? right.rank - 2 : 0];
    if (fits && left.rank > 2 && right.rank > 2) {
        kiln_shape x = left, y = right;
        x.rank -= 2;
        y.rank -= 2;
        fits = kiln_shape_broadcast(x, y, &batch);
    }
    if (!fits)
        return kiln_fail_tensor(
            "kiln_matmul: the shapes %s and %s do not fit; the last axis of the first must "
            "match the rows of the second",
            kiln_shape_format(left).chars, kiln_shape_format(right).chars);
    if (kiln_kind_of(a) <= KILN_INT) a = kiln_cast(a, KILN_REAL);
    if (right.rank == 1) return kiln_sum(kiln_mul(a, b), -1);
    if (left.rank > 1) b = kiln_unsqueeze(b, -3);
    return kiln_sum(kiln_mul(kiln_unsqueeze(a, -1), b), -2);
}
