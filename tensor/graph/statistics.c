/* Following row axes forward through the graph, and uses backward, to the reductions between. */
#include "tensor/graph/statistics.h"

#include "tensor/graph/node.h"

#include <stdlib.h>

typedef struct mark {
    int source[KILN_MAX_RANK]; /* one more than the source whose rows run along each axis, or 0 */
    bool used;
    int user;
} mark;

static void mark_uses(const kiln_graph *graph, const kiln_tensor *users, int count, mark *marks) {
    for (int i = count; i-- > 0;) {
        const kiln_node *node = kiln_node_of(users[i]);
        if (node) marks[node->id] = (mark){.used = true, .user = i};
    }
    for (uint32_t id = graph->node_count; id-- > 0;) {
        const kiln_node *node = graph->nodes[id];
        if (!marks[id].used && node->was_item) marks[id] = (mark){.used = true, .user = -1};
        for (int i = 0; marks[id].used && i < node->arity; i++) {
            mark *operand = &marks[node->in[i]->id];
            if (!operand->used || marks[id].user < operand->user) *operand = marks[id];
        }
    }
}

/* Passes the operands' rows on. Returns one more than the source whose rows end here, or 0. */
static int carry_rows(const kiln_node *node, mark *marks) {
    int reduced = 0;
    for (int i = 0; i < node->arity; i++) {
        for (int axis = 0; axis < node->in[i]->shape.rank; axis++) {
            int source = marks[node->in[i]->id].source[axis];
            if (!source) continue;
            int own = kiln_node_axis_from(node, i, axis);
            /* A slice of the rows is rows still. */
            if (own < 0 && node->op == KILN_OP_TAKE && node->in[1]->shape.rank == 1) own = axis;
            if (own >= 0) marks[node->id].source[own] = source;
            if (own < 0 && kiln_op_is_reduction(node->op)) reduced = source;
        }
    }
    return reduced;
}

bool kiln_find_statistic(const kiln_tensor *sources, int source_count, const kiln_tensor *users,
                         int user_count, kiln_statistic *found) {
    const kiln_graph *graph = kiln_graph_current();
    mark *marks = calloc((size_t)graph->node_count + 1, sizeof *marks);
    if (!marks) return kiln_fail_memory(), false;
    mark_uses(graph, users, user_count, marks);
    for (int i = 0; i < source_count; i++) {
        const kiln_node *node = kiln_node_of(sources[i]);
        if (node) marks[node->id].source[0] = i + 1;
    }
    bool any = false;
    for (uint32_t id = 0; id < graph->node_count && !any; id++) {
        const kiln_node *node = graph->nodes[id];
        int source = carry_rows(node, marks);
        any = source && marks[id].used && (node->is_data || !found->of_data);
        if (any) *found = (kiln_statistic){source - 1, node->is_data, marks[id].user};
    }
    free(marks);
    return any;
}
