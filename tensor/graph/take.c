/* Indexing, with its checks, and the calls that are indexing in disguise. */
#include "tensor/graph/node.h"
#include "tensor/graph/order.h"
#include "tensor/index_faults.h"

#include <inttypes.h>
#include <math.h>

static _Thread_local kiln_index_hook hook;

kiln_index_hook kiln_index_hook_set(kiln_index_hook next) {
    kiln_index_hook previous = hook;
    hook = next;
    return previous;
}

static void check_known_index(const char *call, const kiln_node *index, int64_t size) {
    int64_t count = kiln_shape_count(index->shape);
    KILN_SCOPED double *values = kiln_elements_of(kiln_handle(index), (kiln_point){0});
    for (int64_t i = 0; values && i < count && !kiln_failed(); i++) {
        if (values[i] >= 0 && values[i] < (double)size && values[i] == floor(values[i])) continue;
        kiln_fail("%s: the index %.15g", call, values[i]);
        if (index->shape.rank) kiln_error_append(" (element %" PRId64 ")", i);
        if (index->op == KILN_OP_ARRAY) kiln_error_append(" of \"%s\"", index->name);
        kiln_error_append(" is not a whole number from 0 to %" PRId64
                          "; for ids that start at 1, use kiln_index(name, .base = 1)",
                          size - 1);
    }
}

kiln_tensor kiln_as_index(kiln_tensor t, int64_t size) {
    const kiln_node *in = kiln_node_of(t);
    if (!in) return KILN_INVALID;
    return kiln_intern((kiln_node){.op = KILN_OP_CAST,
                                   .kind = KILN_INT,
                                   .shape = in->shape,
                                   .arity = 1,
                                   .in = {in},
                                   .value = (double)size});
}

static const kiln_node *as_index(kiln_tensor t, int64_t size) {
    return kiln_node_of(kiln_as_index(t, size));
}

static kiln_tensor take_valid(const char *call, const kiln_node *in, const kiln_node *index,
                              int axis) {
    if (!index) return KILN_INVALID;
    kiln_node node = {.op = KILN_OP_TAKE,
                      .kind = in->kind,
                      .arity = 2,
                      .in = {in, index},
                      .axis = axis,
                      .name = call};
    node.shape.rank = in->shape.rank - 1 + index->shape.rank;
    if (node.shape.rank > KILN_MAX_RANK) return kiln_shape_check(call, node.shape), KILN_INVALID;
    for (int own = 0; own < node.shape.rank; own++) {
        int inside = own - axis;
        node.shape.sizes[own] = inside < 0 ? in->shape.sizes[own]
                                : inside < index->shape.rank
                                    ? index->shape.sizes[inside]
                                    : in->shape.sizes[own + 1 - index->shape.rank];
    }
    return kiln_intern(node);
}

kiln_tensor kiln_is_index(kiln_tensor index, int64_t size) {
    return kiln_and(kiln_and(kiln_ge(index, 0), kiln_lt(index, size)),
                    kiln_eq(kiln_floor(index), index));
}

/* An index that is known only while running gives NaN where it is invalid, which fails the step. */
static kiln_tensor take_unknown(const char *call, const kiln_node *in, kiln_tensor index,
                                int axis) {
    int64_t size = in->shape.sizes[axis];
    kiln_tensor valid = kiln_is_index(index, size);
    kiln_tensor taken = take_valid(call, in, as_index(kiln_where(valid, index, 0), size), axis);
    return kiln_where(kiln_append_axes(valid, in->shape.rank - axis - 1), taken, NAN);
}

static kiln_tensor take(const char *call, kiln_tensor t, kiln_tensor index, int axis) {
    const kiln_node *in = kiln_node_of(t), *at = kiln_node_of(index);
    if (!in || !at) return KILN_INVALID;
    axis = kiln_axis_within(call, axis, in->shape.rank, in->shape);
    if (axis < 0) return KILN_INVALID;
    int64_t size = in->shape.sizes[axis];
    if (kiln_minibatch_on(t, axis))
        return kiln_fail_tensor(
            "%s: axis %d holds only this step's minibatch of plate \"%s\", so it cannot be "
            "indexed by row ids; index a full-size tensor, or do not subsample that plate",
            call, axis, kiln_minibatch_on(t, axis));
    if (hook.call && !at->is_constant) {
        index = hook.call(hook.context, index, in->is_constant ? KILN_INVALID : t, axis, size);
        if (!(at = kiln_node_of(index))) return KILN_INVALID;
    }
    if (at->kind == KILN_INT && at->low >= 0 && at->high < (double)size)
        return take_valid(call, in, at, axis);
    if (!at->is_data) return take_unknown(call, in, index, axis);
    check_known_index(call, at, size);
    if (hook.defers && kiln_last_error_kind() == KILN_ERROR_OTHER)
        return kiln_error_clear(), take_unknown(call, in, index, axis);
    return take_valid(call, in, as_index(index, size), axis);
}

kiln_tensor(kiln_take)(kiln_tensor t, kiln_tensor index, int axis) {
    return take("kiln_take", t, index, axis);
}

kiln_tensor(kiln_at)(kiln_tensor t, kiln_tensor index) { return take("kiln_at", t, index, 0); }

kiln_tensor kiln_pick(kiln_tensor t, kiln_tensor index) {
    const kiln_node *in = kiln_node_of(t), *at = kiln_node_of(index);
    if (!in || !at || kiln_axis_within("kiln_pick", -1, in->shape.rank, in->shape) < 0)
        return KILN_INVALID;
    kiln_node node = {.op = KILN_OP_PICK,
                      .kind = in->kind,
                      .shape = in->shape,
                      .arity = 2,
                      .in = {in, at},
                      .axis = in->shape.rank - 1,
                      .name = "kiln_pick"};
    int64_t size = in->shape.sizes[--node.shape.rank];
    if (!kiln_shape_broadcast(node.shape, at->shape, &node.shape))
        return kiln_fail_tensor("indices of shape %s do not broadcast with vectors of shape %s",
                                kiln_shape_format(at->shape).chars,
                                kiln_shape_format(in->shape).chars);
    /* A whole number that was made real on its way here is still a plain index. */
    while (at->op == KILN_OP_CAST && at->kind > KILN_INT) node.in[1] = at = at->in[0];
    if (at->kind == KILN_INT && at->low >= 0 && at->high < (double)size) return kiln_intern(node);
    kiln_tensor valid = kiln_is_index(index, size);
    node.in[1] = as_index(kiln_where(valid, index, 0), size);
    return node.in[1] ? kiln_intern(node) : KILN_INVALID;
}

kiln_tensor kiln_slice(kiln_tensor t, int64_t start, int64_t stop, int axis) {
    const kiln_node *in = kiln_node_of(t);
    if (!in) return KILN_INVALID;
    axis = kiln_axis_within("kiln_slice", axis, in->shape.rank, in->shape);
    if (axis < 0) return KILN_INVALID;
    if (start < 0 || stop < start || stop > in->shape.sizes[axis])
        return kiln_fail_tensor("kiln_slice: %" PRId64 " to %" PRId64
                                " is not within axis %d of shape %s",
                                start, stop, axis, kiln_shape_format(in->shape).chars);
    if (stop - start == in->shape.sizes[axis]) return t;
    return take("kiln_slice", t, kiln_add(kiln_arange(stop - start), start), axis);
}

kiln_tensor(kiln_concatenate)(kiln_tensor a, kiln_tensor b, int axis) {
    const char *call = "kiln_concatenate";
    const kiln_node *left = kiln_node_of(a), *right = kiln_node_of(b);
    if (!left || !right) return KILN_INVALID;
    axis = kiln_axis_within(call, axis, left->shape.rank, left->shape);
    if (axis < 0) return KILN_INVALID;
    kiln_shape others = right->shape;
    int64_t first = left->shape.sizes[axis], second = others.sizes[axis];
    others.sizes[axis] = first;
    if (!kiln_shape_equal(left->shape, others))
        return kiln_fail_tensor("%s: the shapes %s and %s differ outside axis %d", call,
                                kiln_shape_format(left->shape).chars,
                                kiln_shape_format(right->shape).chars, axis);
    if (!first || !second) return first ? a : b;
    kiln_tensor at = kiln_arange(first + second), early = kiln_lt(at, first);
    kiln_tensor from_a = take_valid(call, left, as_index(kiln_where(early, at, 0), first), axis);
    kiln_tensor late = kiln_where(early, 0, kiln_sub(at, first));
    kiln_tensor from_b = take_valid(call, right, as_index(late, second), axis);
    return kiln_where(kiln_append_axes(early, others.rank - axis - 1), from_a, from_b);
}
