/* Shapes, and how each op carries its operands' axes. */
#include "tensor/graph/node.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

kiln_shape kiln_shape_of_sizes(int rank, const int64_t *sizes) {
    kiln_shape shape = {.rank = rank > 0 ? rank : 0};
    memcpy(shape.sizes, sizes, (size_t)shape.rank * sizeof *sizes);
    return shape;
}

int64_t kiln_shape_count(kiln_shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) count *= shape.sizes[axis];
    return count;
}

bool kiln_shape_equal(kiln_shape a, kiln_shape b) {
    for (int axis = 0; axis < a.rank && a.rank == b.rank; axis++)
        if (a.sizes[axis] != b.sizes[axis]) return false;
    return a.rank == b.rank;
}

bool kiln_shape_broadcast(kiln_shape a, kiln_shape b, kiln_shape *both) {
    kiln_shape result = {.rank = a.rank > b.rank ? a.rank : b.rank};
    for (int back = 1; back <= result.rank; back++) {
        int64_t x = back <= a.rank ? a.sizes[a.rank - back] : 1;
        int64_t y = back <= b.rank ? b.sizes[b.rank - back] : 1;
        if (x != y && x != 1 && y != 1) return false;
        result.sizes[result.rank - back] = x == 1 ? y : x;
    }
    *both = result;
    return true;
}

bool kiln_shape_expands(kiln_shape own, kiln_shape to) {
    return kiln_shape_broadcast(own, to, &own) && kiln_shape_equal(own, to);
}

kiln_shape_text kiln_shape_format(kiln_shape shape) {
    kiln_shape_text text = {"("};
    size_t used = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        used += (size_t)snprintf(text.chars + used, sizeof text.chars - used, "%s%" PRId64,
                                 axis ? ", " : "", shape.sizes[axis]);
    text.chars[used] = ')';
    return text;
}

int kiln_axis_within(const char *call, int axis, int rank, kiln_shape shape) {
    if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
    kiln_fail("%s: there is no axis %d in a tensor of shape %s", call, axis,
              kiln_shape_format(shape).chars);
    return -1;
}

bool kiln_shape_check(const char *call, kiln_shape shape) {
    if (shape.rank < 0 || shape.rank > KILN_MAX_RANK) {
        kiln_fail("%s: a tensor can have at most %d axes, not %d", call, KILN_MAX_RANK, shape.rank);
        return false;
    }
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.sizes[axis] < 0) {
            kiln_fail("%s: the shape %s has a negative size", call, kiln_shape_format(shape).chars);
            return false;
        }
        if (shape.sizes[axis]) count *= (double)shape.sizes[axis];
    }
    if (count <= 0x1p48) return true; /* a draw's address has 48 bits for the element */
    kiln_fail("%s: the shape %s has more than 2^48 elements", call, kiln_shape_format(shape).chars);
    return false;
}

bool kiln_shape_from(const char *call, int rank, const int64_t *sizes, kiln_shape *shape) {
    *shape = (kiln_shape){.rank = rank};
    if (rank < 0 || rank > KILN_MAX_RANK) return kiln_shape_check(call, *shape);
    for (int axis = 0; axis < rank; axis++) shape->sizes[axis] = sizes[axis];
    return true;
}

/* A reshape carries an axis whose size, and the count of the axes before it, are unchanged. */
static int reshaped_axis(kiln_shape from, kiln_shape to, int axis) {
    int64_t before = 1, count = 1;
    for (int i = 0; i < axis; i++) before *= from.sizes[i];
    for (int own = 0; own < to.rank; count *= to.sizes[own++])
        if (count == before && to.sizes[own] == from.sizes[axis]) return own;
    return -1;
}

static int carried_axis(const kiln_node *node, int operand, int axis) {
    const kiln_node *in = node->in[operand];
    switch (node->op) {
    case KILN_OP_SUM:
    case KILN_OP_MAX: return node->all || axis == node->axis ? -1 : axis - (axis > node->axis);
    case KILN_OP_VIEW:
        for (int own = 0; own < node->shape.rank; own++)
            if (node->map[own] == axis) return own;
        return -1;
    case KILN_OP_RESHAPE: return reshaped_axis(in->shape, node->shape, axis);
    case KILN_OP_TAKE:
        if (operand == 1) return node->axis + axis;
        if (axis == node->axis) return -1;
        return axis < node->axis ? axis : axis - 1 + node->in[1]->shape.rank;
    case KILN_OP_PICK:
        if (operand == 0 && axis == node->axis) return -1;
        return axis + node->shape.rank - in->shape.rank + (operand == 0);
    case KILN_OP_SEGMENT_SUM: return operand == 0 && axis != node->axis ? axis : -1;
    case KILN_OP_RECUR: return operand < 2 ? axis : -1;
    case KILN_OP_HISTORY:
    case KILN_OP_STACK: return operand == 0 ? axis + 1 : -1;
    case KILN_OP_SOLVE:
        if (operand == 0 && axis >= in->shape.rank - 2) return -1;
        return axis + node->shape.rank - in->shape.rank;
    case KILN_OP_GRAD: return operand == 1 ? axis : -1;
    default: return axis + node->shape.rank - in->shape.rank;
    }
}

int kiln_node_axis_from(const kiln_node *node, int operand, int axis) {
    int own = carried_axis(node, operand, axis);
    return own >= 0 && node->shape.sizes[own] == node->in[operand]->shape.sizes[axis] ? own : -1;
}

void kiln_text_add_position(kiln_text *text, kiln_shape shape, int64_t position) {
    int64_t stride = kiln_shape_count(shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        stride /= shape.sizes[axis];
        kiln_text_add(text, "%c%" PRId64, axis ? ',' : '[', position / stride % shape.sizes[axis]);
    }
    if (shape.rank) kiln_text_add(text, "]");
}

kiln_tensor kiln_append_axes(kiln_tensor t, int count) {
    for (int i = 0; i < count; i++) t = kiln_unsqueeze(t, -1);
    return t;
}
