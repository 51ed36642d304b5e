/* Measuring the violation of the conditions under which a graph is finite. */
#include "tensor/domain.h"

#include "tensor/addends.h"
#include "tensor/graph/node.h"

#include <math.h>

bool kiln_op_keeps_finite(kiln_op op) {
    static const kiln_op tame[] = {
        KILN_OP_ARRAY,  KILN_OP_VARIABLE, KILN_OP_SIZE,    KILN_OP_NORMAL,  KILN_OP_UNIFORM,
        KILN_OP_ADD,    KILN_OP_SUB,      KILN_OP_MUL,     KILN_OP_NEG,     KILN_OP_ABS,
        KILN_OP_SQUARE, KILN_OP_MINIMUM,  KILN_OP_MAXIMUM, KILN_OP_SIGMOID, KILN_OP_SOFTPLUS,
        KILN_OP_TANH,   KILN_OP_SIN,      KILN_OP_COS,     KILN_OP_WHERE,   KILN_OP_CAST,
        KILN_OP_DETACH, KILN_OP_HOLD,     KILN_OP_COPY,    KILN_OP_GATHER,  KILN_OP_SUM,
        KILN_OP_VIEW,   KILN_OP_RESHAPE,  KILN_OP_TAKE,    KILN_OP_LABEL};
    for (size_t i = 0; i < sizeof tame / sizeof *tame; i++)
        if (op == tame[i]) return true;
    return false;
}

static kiln_tensor nothing(void) { return kiln_total(kiln_scalar(0)); }

/* A NaN counts as none: it is missing data, or follows from a violation that is counted. */
static kiln_tensor total_above_zero(kiln_tensor gap) {
    return kiln_total(kiln_where(kiln_gt(gap, 0), gap, 0.0));
}

static const kiln_node *unwrapped(const kiln_node *node) {
    while (node->op == KILN_OP_VIEW || node->op == KILN_OP_CAST || node->op == KILN_OP_LABEL)
        node = node->in[0];
    return node;
}

static bool is_poison(const kiln_node *node) {
    node = unwrapped(node);
    return node->op == KILN_OP_CONSTANT && !isfinite(node->value);
}

/* How far a truth is from being as `wanted`. */
static kiln_tensor distance_to(const kiln_node *truth, bool wanted) {
    truth = unwrapped(truth);
    if (truth->is_data) return nothing();
    switch (truth->op) {
    case KILN_OP_NOT: return distance_to(truth->in[0], !wanted);
    case KILN_OP_LT:
    case KILN_OP_LE:
        return total_above_zero(
            kiln_sub(kiln_handle(truth->in[!wanted]), kiln_handle(truth->in[wanted])));
    case KILN_OP_AND:
    case KILN_OP_OR: {
        kiln_tensor a = distance_to(truth->in[0], wanted), b = distance_to(truth->in[1], wanted);
        return (truth->op == KILN_OP_AND) == wanted ? kiln_add(a, b) : kiln_minimum(a, b);
    }
    default: return nothing();
    }
}

static void add_violation(const kiln_node *node, kiln_addends *sum) {
    if (node->op == KILN_OP_WHERE && is_poison(node->in[1]) != is_poison(node->in[2]))
        kiln_addends_add(sum, distance_to(node->in[0], is_poison(node->in[2])));
    if (node->op != KILN_OP_LOG && node->op != KILN_OP_LOG1P && node->op != KILN_OP_SQRT) return;
    double least = node->op == KILN_OP_LOG1P ? -1 : 0;
    if (node->in[0]->low < least)
        kiln_addends_add(sum, total_above_zero(kiln_sub(least, kiln_handle(node->in[0]))));
}

kiln_tensor kiln_domain_violation(kiln_tensor t) {
    const kiln_node *root = kiln_node_of(t);
    if (!root) return KILN_INVALID;
    const kiln_graph *graph = kiln_graph_current();
    KILN_SCOPED struct { bool reached, chosen; } *marks = kiln_calloc(root->id + 1, sizeof *marks);
    if (!marks) return KILN_INVALID;
    for (uint32_t id = 0; id <= root->id; id++) {
        const kiln_node *node = graph->nodes[id];
        marks[id].chosen = node->op == KILN_OP_CHOICE;
        for (int i = 0; i < node->arity; i++) marks[id].chosen |= marks[node->in[i]->id].chosen;
    }
    marks[root->id].reached = true;
    kiln_addends sum = kiln_addends_from(nothing());
    for (uint32_t id = root->id + 1; id-- > 0;) {
        const kiln_node *node = graph->nodes[id];
        if (!marks[id].reached || node->is_data) continue;
        for (int i = 0; i < node->arity; i++) marks[node->in[i]->id].reached = true;
        if (!node->open.count && !marks[id].chosen) add_violation(node, &sum);
    }
    return kiln_addends_sum(&sum);
}

/* The one operand that is not data, if the node is a line in it. */
static const kiln_node *affine_operand(const kiln_node *node) {
    switch (node->op) {
    case KILN_OP_ADD:
    case KILN_OP_SUB:
    case KILN_OP_MUL:
        return node->in[0]->is_data ? node->in[1] : node->in[1]->is_data ? node->in[0] : NULL;
    case KILN_OP_DIV:
    case KILN_OP_TAKE: return node->in[1]->is_data ? node->in[0] : NULL;
    case KILN_OP_CAST: return node->kind >= KILN_REAL ? node->in[0] : NULL;
    case KILN_OP_NEG:
    case KILN_OP_VIEW:
    case KILN_OP_RESHAPE:
    case KILN_OP_LABEL: return node->in[0];
    default: return NULL;
    }
}

int kiln_affine_source(kiln_tensor t, int count, const kiln_tensor *sources) {
    const kiln_node *node = kiln_node_of(t);
    for (; node && !node->is_data && !node->open.count; node = affine_operand(node))
        for (int i = 0; i < count; i++)
            if (sources[i].generation && sources[i].id == node->id) return i;
    return -1;
}
