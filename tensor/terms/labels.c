/* Spreading plate labels through a graph. Any labelling gives the same values; a good one lets
 * an input, a parameter or a mean over the rows be split with the plate that uses it. */
#include "tensor/terms/lower.h"

#include <string.h>

static bool holds(const int *labels, int rank, int label) {
    for (int axis = 0; axis < rank; axis++)
        if (labels[axis] == label) return true;
    return false;
}

/* Constants are shared between unrelated tensors, so they relay nothing. */
static bool offer(kiln_labels labels, const kiln_node *node, int axis, int label) {
    int *own = labels.of[node->id];
    if (label < 0 || node->is_constant || own[axis] != KILN_NO_PLATE) return false;
    if (holds(own, node->shape.rank, label)) return false;
    own[axis] = label;
    return true;
}

static bool spread_at(kiln_labels labels, const kiln_node *node, bool backward) {
    bool changed = false;
    for (int i = 0; i < node->arity; i++) {
        const kiln_node *in = node->in[i];
        for (int axis = 0; axis < in->shape.rank; axis++) {
            int own = kiln_node_axis_from(node, i, axis);
            if (own < 0) continue;
            changed |= backward ? offer(labels, in, axis, labels.of[node->id][own])
                                : offer(labels, node, own, labels.of[in->id][axis]);
        }
    }
    return changed;
}

kiln_labels kiln_spread_labels(kiln_terms *terms, const kiln_node *const *roots, int count) {
    const kiln_graph *graph = terms->graph;
    kiln_labels labels = {kiln_arena_alloc(&terms->arena, graph->node_count * sizeof *labels.of)};
    bool *used = KILN_NEW(&terms->arena, bool, graph->node_count);
    for (int i = 0; i < count; i++) used[roots[i]->id] = true;
    for (uint32_t id = graph->node_count; id-- > 0;) {
        const kiln_node *node = graph->nodes[id];
        memcpy(labels.of[id], node->labels, sizeof node->labels);
        for (int i = 0; used[id] && i < node->arity; i++) used[node->in[i]->id] = true;
        if (used[id] && node->initial) used[node->initial->id] = true;
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t id = graph->node_count; id-- > 0;)
            if (used[id]) changed |= spread_at(labels, graph->nodes[id], true);
        for (uint32_t id = 0; id < graph->node_count; id++)
            if (used[id]) changed |= spread_at(labels, graph->nodes[id], false);
    }
    return labels;
}
