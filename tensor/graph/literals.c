/* Listing the numbers in a model's formulas, and comparing those of two traces. The traces need not
 * have the same structure, so a number is known only by the op and operand that it is. */
#include "tensor/graph/node.h"
#include "tensor/graph/statistics.h"

#include <math.h>
#include <stdlib.h>

typedef struct literal {
    int place;
    double value;
    int user;
} literal;

struct kiln_literals {
    int count;
    literal *items; /* by place and value */
};

enum { WHOLE_TENSOR = -1 };

static int by_place_and_value(const void *left, const void *right) {
    const literal *a = left, *b = right;
    if (a->place != b->place) return a->place < b->place ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

/* Positions, and the tests that the library makes of them, follow a tensor's size by right. */
static bool only_indexes(const kiln_node *node, int operand) {
    if (node->op == KILN_OP_TAKE || node->op == KILN_OP_PICK) return operand == 1;
    if (kiln_op_is_draw(node->op)) return operand < KILN_DRAW_ADDRESS;
    if (node->op != KILN_OP_WHERE || operand != 0) return false;
    const kiln_node *chosen = node->in[1];
    while (chosen->op == KILN_OP_CAST) chosen = chosen->in[0];
    bool checks = node->in[2]->op == KILN_OP_CONSTANT && isnan(node->in[2]->value);
    return checks || kiln_node_concatenates(chosen);
}

static void add(kiln_literals *list, int place, double value, int user) {
    if (!isfinite(value)) return;
    if (list->items) list->items[list->count] = (literal){place, value, user};
    list->count++;
}

/* `user_of` has one more than each node's user, or 0. Counts the literals if there is no room. */
static void gather(kiln_literals *list, kiln_tensor_list users, int *user_of) {
    const kiln_graph *graph = kiln_graph_current();
    for (int i = 0; i < users.count; i++) {
        const kiln_node *node = graph->nodes[users.items[i].id];
        user_of[node->id] = i + 1;
        if (node->op == KILN_OP_CONSTANT) add(list, WHOLE_TENSOR, node->value, i);
    }
    for (uint32_t id = graph->node_count; id-- > 0;) {
        const kiln_node *node = graph->nodes[id];
        int user = user_of[id] - 1, place = (int)node->op * KILN_MAX_OPERANDS;
        if (user < 0) continue;
        if (node->summands) user_of[node->summands->id] = user + 1;
        for (int i = 0; !node->summands && i < node->arity; i++) {
            const kiln_node *in = node->in[i];
            if (only_indexes(node, i)) continue;
            user_of[in->id] = user + 1;
            if (in->op == KILN_OP_CONSTANT) add(list, place + i, in->value, user);
            /* The mean of kiln_arange(n) is as much a number made from n. */
            if (kiln_op_is_reduction(node->op) && in->is_constant && in->kind != KILN_BOOL)
                add(list, place + 1, (double)kiln_shape_count(in->shape), user);
        }
    }
}

kiln_literals *kiln_literals_of(kiln_tensor_list users) {
    for (int i = 0; i < users.count; i++) kiln_node_of(users.items[i]);
    kiln_literals *list = kiln_failed() ? NULL : kiln_graph_alloc(sizeof *list);
    if (!list) return NULL;
    KILN_SCOPED int *user_of =
        kiln_calloc((size_t)kiln_graph_current()->node_count + 1, sizeof *user_of);
    if (!user_of) return NULL;
    gather(list, users, user_of);
    *list = (kiln_literals){.items = kiln_graph_alloc(((size_t)list->count + 1) * sizeof(literal))};
    if (list->items) {
        gather(list, users, user_of);
        qsort(list->items, (size_t)list->count, sizeof(literal), by_place_and_value);
    }
    return list->items ? list : NULL;
}

bool kiln_literals_differ(const kiln_literals *before, const kiln_literals *now, bool alike,
                          kiln_literal_change *change) {
    int lost = -1, gained = -1;
    for (int a = 0, b = 0; a < before->count || b < now->count;) {
        int order = a == before->count ? 1
                    : b == now->count  ? -1
                                       : by_place_and_value(&before->items[a], &now->items[b]);
        if (order < 0) lost = a;
        if (order > 0) gained = b;
        a += order <= 0;
        b += order >= 0;
        if (gained < 0) continue;
        literal own = now->items[gained];
        if (!alike && (lost < 0 || before->items[lost].place != own.place)) continue;
        *change = (kiln_literal_change){own.value, own.user};
        return true;
    }
    return false;
}
