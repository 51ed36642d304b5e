/* Looking into finished scans for carries that only remember the previous step. */
#include "tensor/choices.h"
#include "tensor/graph/node.h"

#include <assert.h>

static bool closes(const kiln_node *node, int plate) {
    return (node->op == KILN_OP_STACK || node->op == KILN_OP_HISTORY) && node->plate == plate;
}

static const kiln_node *next_of(const kiln_node *history) {
    const kiln_node *item = history->in[1];
    while (item && item->in[0] != history->in[0]) item = item->in[2];
    assert(item);
    return item->in[1];
}

kiln_tensor kiln_one_step(kiln_tensor t, int *depth) {
    *depth = 0;
    for (const kiln_node *node = kiln_node_of(t); node;) {
        while (node->op == KILN_OP_LABEL) node = node->in[0];
        if (!closes(node, node->plate)) break;
        node = node->op == KILN_OP_STACK ? node->in[0] : next_of(node);
        t = kiln_handle(node);
        ++*depth;
    }
    return t;
}

static bool uses(const kiln_node *node, kiln_tensor source) {
    bool used = false;
    kiln_find_uses(kiln_handle(node), 1, &source, &used);
    return used;
}

/* The nodes that close the scan and that the targets use, operands first. `room` more fit after. */
static kiln_tensor *find_closings(int plate, kiln_tensor_list targets, int *count, int *room) {
    const kiln_graph *graph = kiln_graph_current();
    *count = *room = 0;
    for (uint32_t id = 0; id < graph->node_count; id++)
        *room += closes(graph->nodes[id], plate) || graph->nodes[id]->op == KILN_OP_CARRY;
    kiln_tensor *found = kiln_graph_alloc((2 * (size_t)*room + 1) * sizeof *found);
    bool *used = kiln_graph_alloc(((size_t)*room + 1) * sizeof *used);
    if (!found || !used) return NULL;
    int all = 0;
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (closes(graph->nodes[id], plate)) found[all++] = kiln_handle(graph->nodes[id]);
    for (int i = 0; i < targets.count; i++) kiln_find_uses(targets.items[i], all, found, used);
    for (int i = 0; i < all; i++)
        if (used[i]) found[(*count)++] = found[i];
    return kiln_failed() ? NULL : found;
}

bool kiln_is_carried(kiln_tensor source, int plate, kiln_tensor_list targets) {
    if (!kiln_graph_current()->plates[plate].is_scanned) return false;
    int count = 0, room = 0;
    const kiln_tensor *closings = find_closings(plate, targets, &count, &room);
    for (int i = 0; closings && i < count; i++) {
        const kiln_node *closing = kiln_node_of(closings[i]);
        for (const kiln_node *item = closing ? closing->in[1] : NULL; item; item = item->in[2])
            if (uses(item->in[1], source)) return true;
    }
    return false;
}

/* t at every step of the scan that `closing` belongs to. */
static kiln_tensor stacked(const kiln_node *closing, kiln_tensor t) {
    kiln_node stack = *closing;
    stack.op = KILN_OP_STACK;
    stack.in[0] = kiln_node_of(t);
    if (!stack.in[0]) return KILN_INVALID;
    stack.kind = stack.in[0]->kind;
    stack.shape = kiln_shape_of(kiln_unsqueeze(t, 0));
    stack.shape.sizes[0] = closing->shape.sizes[0];
    return kiln_label(kiln_intern(stack), 0, closing->plate);
}

static kiln_tensor lagged_carry(const kiln_node *closing, const kiln_node *item, kiln_lag lag) {
    kiln_tensor step = kiln_intern((kiln_node){.op = KILN_OP_TIME,
                                               .kind = KILN_INT,
                                               .plate = lag.plate,
                                               .value = (double)closing->shape.sizes[0]});
    kiln_tensor all = stacked(closing, kiln_handle(item->in[1]));
    all = kiln_take(kiln_rewrite(all, 1, &lag.source, &lag.twin), lag.earlier_steps, 0);
    return kiln_where(kiln_eq(step, 0), kiln_handle(item->in[0]->in[0]),
                      kiln_at(kiln_label(all, 0, lag.plate), step));
}

/* Two scans of one name can share a carry's node, so each closing is rewritten by its own list,
 * while the closings within it stay as they have been rewritten already. */
void kiln_lag_carries(kiln_lag lag, int count, kiln_tensor *targets) {
    int closing_count = 0, room = 0;
    kiln_tensor *from =
        find_closings(lag.plate, (kiln_tensor_list){count, targets}, &closing_count, &room);
    if (!from) return;
    kiln_tensor *to = from + room;
    kiln_tensor *old = kiln_graph_alloc(((size_t)room + 1) * sizeof *old);
    for (int i = 0; old && i < closing_count && !kiln_failed(); i++) {
        const kiln_node *closing = kiln_node_of(from[i]);
        int replaced = i;
        for (const kiln_node *item = closing->in[1]; item; item = item->in[2]) {
            if (!uses(item->in[1], lag.source)) continue;
            old[replaced] = kiln_handle(item->in[0]);
            to[replaced++] = lagged_carry(closing, item, lag);
        }
        const kiln_node *inside = closing->op == KILN_OP_STACK ? closing->in[0] : next_of(closing);
        kiln_tensor rewritten = kiln_rewrite(kiln_handle(inside), replaced, old, to);
        bool stays = rewritten.id == inside->id &&
                     (closing->op == KILN_OP_STACK || !uses(inside, lag.source));
        old[i] = from[i];
        to[i] = stays ? from[i] : stacked(closing, rewritten);
    }
    for (int i = 0; i < count; i++) targets[i] = kiln_rewrite(targets[i], closing_count, from, to);
}
