/* Calls that join tensors, or rearrange one axis. */
#include "tensor/graph/node.h"

/* The axis, counted from 0; -1, with an error that names `call`, if t has none such. */
static int axis_of(const char *call, kiln_tensor t, int axis) {
    const kiln_node *in = kiln_node_of(t);
    return in ? kiln_axis_within(call, axis, in->shape.rank, in->shape) : -1;
}

static bool check_list(const char *call, int count, const kiln_tensor *tensors) {
    if (count < 1 || !tensors) kiln_fail("%s needs at least one tensor", call);
    for (int i = 0; tensors && i < count; i++)
        if (!kiln_node_of(tensors[i])) return false;
    return !kiln_failed();
}

/* Halving keeps the graph shallow, however long the list. */
kiln_tensor kiln_concatenate_of(int count, const kiln_tensor *tensors, int axis) {
    if (!check_list("kiln_concatenate", count, tensors)) return KILN_INVALID;
    if (count == 1) return tensors[0];
    int half = count / 2;
    kiln_tensor early = kiln_concatenate_of(half, tensors, axis);
    return (kiln_concatenate)(early, kiln_concatenate_of(count - half, tensors + half, axis), axis);
}

/* A choice by position needs no gather, and so no scatter for its gradient. */
static kiln_tensor choose(const kiln_tensor *tensors, int first, int count, kiln_tensor position,
                          kiln_shape shape, int axis) {
    if (count == 1) return kiln_unsqueeze(kiln_expand(tensors[first], shape), axis);
    int half = count / 2;
    kiln_tensor early = choose(tensors, first, half, position, shape, axis);
    kiln_tensor late = choose(tensors, first + half, count - half, position, shape, axis);
    return kiln_where(kiln_lt(position, first + half), early, late);
}

kiln_tensor kiln_stack_of(int count, const kiln_tensor *tensors, int axis) {
    if (!check_list("kiln_stack", count, tensors)) return KILN_INVALID;
    kiln_shape shape = {0};
    for (int i = 0; i < count; i++) {
        kiln_shape own = kiln_shape_of(tensors[i]), both;
        if (!kiln_shape_broadcast(shape, own, &both))
            return kiln_fail_tensor(
                "kiln_stack: tensor %d has shape %s, which does not broadcast with %s of "
                "those before it",
                i, kiln_shape_format(own).chars, kiln_shape_format(shape).chars);
        shape = both;
    }
    axis = kiln_axis_within("kiln_stack", axis, shape.rank + 1, shape);
    if (axis < 0) return KILN_INVALID;
    kiln_tensor position = kiln_append_axes(kiln_arange(count), shape.rank - axis);
    return choose(tensors, 0, count, position, shape, axis);
}

kiln_tensor kiln_flip(kiln_tensor t, int axis) {
    axis = axis_of("kiln_flip", t, axis);
    if (axis < 0) return KILN_INVALID;
    int64_t size = kiln_size(t, axis);
    return size < 2 ? t : kiln_take(t, kiln_sub(size - 1, kiln_arange(size)), axis);
}

kiln_tensor kiln_squeeze(kiln_tensor t, int axis) {
    axis = axis_of("kiln_squeeze", t, axis);
    if (axis < 0) return KILN_INVALID;
    if (kiln_size(t, axis) == 1) return kiln_take(t, 0, axis);
    return kiln_fail_tensor("kiln_squeeze: axis %d of shape %s does not have size 1", axis,
                            kiln_shape_format(kiln_shape_of(t)).chars);
}
