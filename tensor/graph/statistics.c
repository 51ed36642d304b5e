/* Following row axes forward through the graph, and uses backward, to the crossings between. */
#include "tensor/graph/statistics.h"

#include "tensor/graph/node.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Rows within one axis, which a reshape may have merged with others. */
typedef struct rows {
    int source;  /* one more than its number, or 0 for none */
    double span; /* how many positions of the axis one pass over the rows covers */
    bool single;
    kiln_row_order order;
} rows;

typedef struct mark {
    rows along[KILN_MAX_RANK];
    int stepped;       /* within a scan: one more than the source whose rows are its steps */
    bool used, spread; /* the second: to many rows, and not just as their first or last */
    bool is_leaf;
    int user;
} mark;

/* ---- Uses ---- */

bool kiln_node_concatenates(const kiln_node *node) {
    return node->op == KILN_OP_TAKE && strcmp(node->name, "kiln_concatenate") == 0;
}

static bool is_edge(const kiln_node *node) {
    return node->op == KILN_OP_CARRY || kiln_node_concatenates(node);
}

static void pass_use(const kiln_node *node, const kiln_node *in, mark *marks) {
    const mark *own = &marks[node->id];
    mark *operand = &marks[in->id];
    if (!operand->used || own->user < operand->user) operand->user = own->user;
    operand->used = true;
    bool broadcast = kiln_shape_count(in->shape) < kiln_shape_count(node->shape);
    operand->spread |= !is_edge(node) && (own->spread || broadcast);
}

static void mark_uses(const kiln_graph *graph, kiln_tensor_list users, kiln_tensor_list leaves,
                      mark *marks) {
    const mark root = {.used = true, .spread = true, .user = -1};
    for (int i = users.count; i-- > 0;) {
        const kiln_node *node = kiln_node_of(users.items[i]);
        if (!node) continue;
        marks[node->id] = root;
        marks[node->id].user = i;
    }
    for (int i = 0; i < leaves.count; i++) marks[leaves.items[i].id].is_leaf = true;
    for (uint32_t id = graph->node_count; id-- > 0;) {
        const kiln_node *node = graph->nodes[id];
        if (!marks[id].used && node->was_item) marks[id] = root;
        if (!marks[id].used || marks[id].is_leaf) continue;
        if (node->summands) pass_use(node, node->summands, marks);
        for (int i = 0; !node->summands && i < node->arity; i++) pass_use(node, node->in[i], marks);
    }
}

/* ---- Rows ---- */

typedef struct search {
    mark *marks;
    kiln_crossing **end;
} search;

static double position_in(const kiln_node *index) {
    double position = NAN, *into = &position;
    kiln_tensor handle = kiln_handle(index);
    kiln_evaluate(1, &handle, &into, (kiln_point){0});
    return position;
}

static void add(search *s, kiln_crossing_kind kind, const kiln_node *node, rows held,
                int64_t length) {
    kiln_crossing *found = kiln_graph_alloc(sizeof *found);
    if (!found) return;
    *found = (kiln_crossing){.kind = kind,
                             .result = kiln_handle(node),
                             .source = held.source - 1,
                             .order = held.order,
                             .user = s->marks[node->id].user,
                             .length = length,
                             .is_mean = node->mean,
                             .row = kind == KILN_ONE_ROW ? position_in(node->in[1]) : 0};
    *s->end = found;
    s->end = &found->next;
}

static double count_after(kiln_shape shape, int axis) {
    double count = 1;
    while (++axis < shape.rank) count *= (double)shape.sizes[axis];
    return count;
}

/* Rows that are cut into blocks go on as the blocks, so what stays within one is no crossing. A
 * single row takes the outermost axis that it could have. */
static void follow_reshape(const kiln_node *node, int axis, rows held, mark *own) {
    double span = held.span * count_after(node->in[0]->shape, axis);
    int to = node->shape.rank - 1;
    while (to > 0 && count_after(node->shape, to - 1) < span + held.single) to--;
    if (to < 0) return;
    if (kiln_node_axis_from(node, 0, axis) != to && !held.order) held.order = KILN_REARRANGED;
    held.span = span / count_after(node->shape, to);
    own->along[to] = held;
}

static void follow_take(search *s, const kiln_node *node, rows held) {
    const kiln_node *index = kiln_node_unlabelled(node->in[1]);
    mark *own = &s->marks[node->id];
    int64_t length = node->in[0]->shape.sizes[node->axis];
    if (index->shape.rank == 0 && index->open.count) own->stepped = held.source;
    if (index->op == KILN_OP_TIME) return;
    bool whole = index->op == KILN_OP_IOTA && index->shape.sizes[0] == length;
    bool one = kiln_shape_count(index->shape) == 1 && !whole &&
               (index->shape.rank ? index->is_constant : index->is_data);
    if (!whole) add(s, one && own->spread ? KILN_ONE_ROW : KILN_NEIGHBOURS, node, held, length);
    /* A slice of the rows is rows still, and so are windows that begin at each. */
    if (index->shape.rank == 0) return;
    if (!whole && held.order != KILN_GATHERED)
        held.order = index->is_constant ? KILN_REARRANGED : KILN_GATHERED;
    held.span = (double)index->shape.sizes[0];
    own->along[node->axis] = held;
}

static void follow_axis(search *s, const kiln_node *node, int operand, int axis) {
    const kiln_node *in = node->in[operand];
    rows held = s->marks[in->id].along[axis];
    if (!held.source) return;
    mark *own = &s->marks[node->id];
    int to = kiln_node_axis_from(node, operand, axis);
    bool in_order = node->op == KILN_OP_SOLVE && axis >= in->shape.rank - 2;
    if (in_order && (operand == 0 || axis == in->shape.rank - 2))
        add(s, KILN_NEIGHBOURS, node, held, in->shape.sizes[axis]);
    if (node->op == KILN_OP_RESHAPE)
        follow_reshape(node, axis, held, own);
    else if (to >= 0)
        own->along[to] = held;
    else if (node->op == KILN_OP_TAKE)
        follow_take(s, node, held);
    else if (kiln_op_is_reduction(node->op))
        add(s, KILN_REDUCTION, node, held, in->shape.sizes[axis]);
}

static void follow(search *s, const kiln_node *node) {
    mark *own = &s->marks[node->id];
    if (node->summands) {
        const mark *summands = &s->marks[node->summands->id];
        memcpy(own->along, summands->along, sizeof own->along);
        own->stepped = summands->stepped;
        rows held = own->along[node->summed_axis];
        if (held.source) add(s, KILN_RUNNING_SUM, node, held, node->shape.sizes[node->summed_axis]);
        return;
    }
    for (int i = 0; i < node->arity; i++) {
        if (s->marks[node->in[i]->id].stepped) own->stepped = s->marks[node->in[i]->id].stepped;
        for (int axis = 0; axis < node->in[i]->shape.rank; axis++) follow_axis(s, node, i, axis);
    }
    if (!own->stepped) return;
    if (node->op == KILN_OP_RECUR) add(s, KILN_NEIGHBOURS, node, (rows){.source = own->stepped}, 0);
    if ((node->op == KILN_OP_STACK || node->op == KILN_OP_HISTORY) && !node->open.count) {
        own->along[0] = (rows){.source = own->stepped, .span = (double)node->shape.sizes[0]};
        own->stepped = 0;
    }
}

kiln_crossing *kiln_find_crossings(const kiln_row_axis *sources, int source_count,
                                   kiln_tensor_list users) {
    return kiln_find_crossings_above(sources, source_count, users, (kiln_tensor_list){0});
}

kiln_crossing *kiln_find_crossings_above(const kiln_row_axis *sources, int source_count,
                                         kiln_tensor_list users, kiln_tensor_list leaves) {
    if (source_count == 0 || kiln_failed()) return NULL;
    const kiln_graph *graph = kiln_graph_current();
    uint32_t count = graph->node_count;
    kiln_crossing *first = NULL;
    search s = {calloc((size_t)count + 1, sizeof *s.marks), &first};
    if (!s.marks) return kiln_fail_memory(), NULL;
    mark_uses(graph, users, leaves, s.marks);
    for (int i = 0; i < source_count; i++) {
        const kiln_node *node = kiln_node_of(sources[i].tensor);
        int axis = sources[i].axis;
        int64_t length = node ? node->shape.sizes[axis] : 0;
        if (node)
            s.marks[node->id].along[axis] =
                (rows){i + 1, (double)length, length == 1, KILN_IN_PLACE};
    }
    for (uint32_t id = 0; id < count; id++)
        if (s.marks[id].used) follow(&s, graph->nodes[id]);
    free(s.marks);
    return kiln_failed() ? NULL : first;
}

kiln_tensor kiln_reduce_first(kiln_tensor reduction, int64_t count) {
    const kiln_node *node = kiln_node_of(reduction);
    if (!node) return KILN_INVALID;
    kiln_node shorter = *node;
    shorter.in[0] = kiln_node_of(kiln_slice(kiln_handle(node->in[0]), 0, count, node->axis));
    return shorter.in[0] ? kiln_intern(shorter) : KILN_INVALID;
}
