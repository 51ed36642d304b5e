/* Following each axis of a tensor through the ops that use it, and moving values along the result.
 */
#include "tensor/choices.h"
#include "tensor/graph/node.h"

typedef struct visit {
    bool needed, is_input;
    bool varies; /* with the source or any input */
    kiln_dependence reach;
} visit;

bool kiln_same_index(kiln_tensor a, kiln_tensor b) {
    if (!kiln_valid(a) || !kiln_valid(b)) return kiln_valid(a) == kiln_valid(b);
    return kiln_failed() ||
           kiln_node_unlabelled(kiln_node_of(a)) == kiln_node_unlabelled(kiln_node_of(b));
}

/* Labels follow some axes along which elements do meet, so an op must be known to keep them apart.
 */
static bool keeps_apart(const kiln_node *node, int operand, int axis) {
    switch (node->op) {
    case KILN_OP_VIEW:
    case KILN_OP_RESHAPE:
    case KILN_OP_TAKE:
    case KILN_OP_PICK:
    case KILN_OP_LABEL:
    case KILN_OP_SEGMENT_SUM:
    case KILN_OP_CARRY:
    case KILN_OP_STACK:
    case KILN_OP_HISTORY:
    case KILN_OP_CHOICE_SUM:
    case KILN_OP_CHOICE_MAX: return true;
    case KILN_OP_CHOLESKY:
    case KILN_OP_SOLVE: return axis < node->in[operand]->shape.rank - 2;
    default: return kiln_op_is_elementwise(node->op) || kiln_op_is_reduction(node->op);
    }
}

static kiln_axis_dependence mixed(const char *by) {
    return (kiln_axis_dependence){.axis = -1, .mixed_by = by};
}

/* The index must be a scan's step, or run along one axis. */
static kiln_axis_dependence follow_take(const kiln_node *take, kiln_axis_dependence thread) {
    const kiln_node *index = take->in[1];
    if (index->op == KILN_OP_TIME)
        return (kiln_axis_dependence){-1, thread.index, .at_step = true, .scan = index->plate};
    int64_t count = kiln_shape_count(index->shape);
    int along = 0;
    while (along < index->shape.rank && index->shape.sizes[along] != count) along++;
    if (along == index->shape.rank) return mixed(take->name);
    kiln_tensor flat = kiln_reshape_of(kiln_handle(index), 1, &count);
    return (kiln_axis_dependence){
        thread.axis + along,
        .index = kiln_valid(thread.index) ? kiln_take(thread.index, flat, 0) : flat};
}

static kiln_axis_dependence follow(const kiln_node *node, int operand, kiln_axis_dependence thread,
                                   const visit *at) {
    if (thread.at_step && node->op == KILN_OP_STACK && node->plate == thread.scan)
        return (kiln_axis_dependence){.axis = 0, .index = thread.index};
    if (thread.axis < 0) return thread;
    if (node->op == KILN_OP_TAKE && operand == 0 && thread.axis == node->axis)
        return at[node->in[1]->id].varies ? mixed(node->name) : follow_take(node, thread);
    bool apart = keeps_apart(node, operand, thread.axis);
    thread.axis = apart ? kiln_node_axis_from(node, operand, thread.axis) : -1;
    if (thread.axis >= 0) return thread;
    return mixed(kiln_op_is_reduction(node->op) ? "a sum, maximum or matrix product"
                                                : kiln_ops[node->op].name);
}

static kiln_axis_dependence join(kiln_axis_dependence a, kiln_axis_dependence b) {
    if (a.mixed_by || b.mixed_by) return a.mixed_by ? a : b;
    if (a.axis == b.axis && a.at_step == b.at_step && a.scan == b.scan &&
        kiln_same_index(a.index, b.index))
        return a;
    return mixed("arithmetic on different elements");
}

/* Returns whether that changed anything. */
static bool merge(kiln_dependence *into, const kiln_dependence *more, int rank) {
    bool changed = !into->used;
    for (int axis = 0; axis < rank; axis++) {
        kiln_axis_dependence *own = &into->along[axis];
        bool was_mixed = own->mixed_by;
        *own = into->used ? join(*own, more->along[axis]) : more->along[axis];
        changed |= own->mixed_by && !was_mixed;
    }
    into->used = true;
    return changed;
}

/* A carry comes before its next value, so returns whether the sweep must be repeated. */
static bool feed_back(const kiln_node *item, int rank, visit *at) {
    visit *carry = &at[item->in[0]->id];
    const visit *next = &at[item->in[1]->id];
    bool changed = next->varies && !carry->varies;
    carry->varies |= next->varies;
    if (!next->reach.used) return changed;
    kiln_dependence reach = next->reach;
    for (int axis = 0; axis < rank; axis++)
        if (reach.along[axis].at_step && reach.along[axis].scan == item->in[0]->plate)
            reach.along[axis] = mixed("a scan's carry that remembers more than the last step");
    return merge(&carry->reach, &reach, rank) || changed;
}

static bool propagate(const kiln_node *node, int rank, visit *at) {
    if (node->op == KILN_OP_RECUR) return feed_back(node, rank, at);
    visit *own = &at[node->id];
    for (int i = 0; i < node->arity; i++) {
        const visit *in = &at[node->in[i]->id];
        own->varies |= in->varies;
        if (!in->reach.used) continue;
        kiln_dependence reach = {.used = true};
        for (int axis = 0; axis < rank; axis++)
            reach.along[axis] = follow(node, i, in->reach.along[axis], at);
        merge(&own->reach, &reach, rank);
    }
    return false;
}

void kiln_find_dependence(kiln_tensor source, kiln_tensor_list inputs, kiln_tensor_list targets,
                          kiln_dependence *reach) {
    const kiln_node *start = kiln_node_of(source);
    for (int i = 0; i < targets.count; i++) reach[i] = (kiln_dependence){0};
    for (int i = 0; i < targets.count; i++) kiln_node_of(targets.items[i]);
    for (int i = 0; i < inputs.count; i++) kiln_node_of(inputs.items[i]);
    if (!start || kiln_failed()) return;
    const kiln_graph *graph = kiln_graph_current();
    uint32_t count = graph->node_count;
    KILN_SCOPED visit *at = kiln_calloc(count, sizeof *at);
    if (!at) return (void)kiln_fail_memory();

    for (int i = 0; i < targets.count; i++) at[targets.items[i].id].needed = true;
    for (int i = 0; i < inputs.count; i++)
        at[inputs.items[i].id].is_input = at[inputs.items[i].id].varies = true;
    at[start->id].is_input = at[start->id].varies = at[start->id].reach.used = true;
    for (int axis = 0; axis < start->shape.rank; axis++)
        at[start->id].reach.along[axis].axis = start->shape.sizes[axis] == 1 ? -1 : axis;
    for (uint32_t id = count; id-- > 0;)
        for (int i = 0; at[id].needed && !at[id].is_input && i < graph->nodes[id]->arity; i++)
            at[graph->nodes[id]->in[i]->id].needed = true;
    for (bool again = true; again;) {
        again = false;
        for (uint32_t id = 0; id < count; id++)
            if (at[id].needed && !at[id].is_input)
                again |= propagate(graph->nodes[id], start->shape.rank, at);
    }
    for (int i = 0; i < targets.count; i++) reach[i] = at[targets.items[i].id].reach;
}

/* ---- Moving values between the source's axes and a target's ---- */

/* Axis i of the result is axis map[i] of t, or has size 1 for -1. Axes left out have size 1. */
static kiln_tensor arrange(kiln_tensor t, int rank, const int *map) {
    const kiln_node *in = kiln_node_of(t);
    if (!in) return KILN_INVALID;
    kiln_node view = {
        .op = KILN_OP_VIEW, .kind = in->kind, .shape = {.rank = rank}, .arity = 1, .in = {in}};
    for (int axis = 0; axis < rank; axis++) {
        view.map[axis] = map[axis];
        view.shape.sizes[axis] = map[axis] < 0 ? 1 : in->shape.sizes[map[axis]];
    }
    return kiln_intern(view);
}

/* Adds position i of the axis into position index[i] of a new one. */
static kiln_tensor segment_sum(kiln_tensor t, kiln_tensor index, int axis, int64_t size) {
    const kiln_node *in = kiln_node_of(t), *at = kiln_node_of(index);
    if (!in || !at) return KILN_INVALID;
    kiln_node node = {.op = KILN_OP_SEGMENT_SUM,
                      .kind = in->kind,
                      .shape = in->shape,
                      .arity = 2,
                      .in = {in, at},
                      .axis = axis};
    node.shape.sizes[axis] = size;
    return kiln_intern(node);
}

kiln_tensor kiln_dependence_collect(kiln_tensor t, const kiln_dependence *reach, kiln_shape shape) {
    int map[KILN_MAX_RANK] = {0}, kept_count = 0;
    bool kept[KILN_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        map[axis] = shape.sizes[axis] == 1 ? -1 : reach->along[axis].axis;
        if (map[axis] < 0) continue;
        kept[map[axis]] = true;
        kept_count++;
    }
    if (!kept_count) return arrange(kiln_total(t), shape.rank, map);
    for (int axis = 0; axis < kiln_rank(t); axis++)
        if (!kept[axis] && kiln_size(t, axis) != 1) t = kiln_unsqueeze(kiln_sum(t, axis), axis);
    for (int axis = 0; axis < shape.rank; axis++)
        if (map[axis] >= 0 && kiln_valid(reach->along[axis].index))
            t = segment_sum(t, reach->along[axis].index, map[axis], shape.sizes[axis]);
    return arrange(t, shape.rank, map);
}

kiln_tensor kiln_dependence_spread(kiln_tensor t, const kiln_dependence *reach, int rank) {
    int map[KILN_MAX_RANK];
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) map[axis] = -1;
    kiln_shape shape = kiln_shape_of(t);
    for (int axis = 0; axis < shape.rank; axis++) {
        const kiln_axis_dependence *thread = &reach->along[axis];
        if (shape.sizes[axis] == 1) continue;
        if (kiln_valid(thread->index)) t = kiln_take(t, thread->index, axis);
        map[thread->axis] = axis;
    }
    return arrange(t, rank, map);
}
