/* Reading the rows' indices, and voting for each level's parent. */
#include "inference/svi/guides/multilevel/nesting.h"

#include "base/scoped.h"
#include "inference/results/results.h"
#include "ppl/distribution/constraint.h"
#include "tensor/graph/node.h"

/* After so many rows of levels that were seen before, most must have agreed with their parents. */
enum { ENOUGH_VOTES = 10000 };

kiln_tensor kiln_whole_key(kiln_tensor key) {
    const kiln_node *node = kiln_node_of(key);
    if (!node) return (kiln_tensor){0};
    bool takes = node->op == KILN_OP_TAKE;
    if (node->op == KILN_OP_LABEL || node->op == KILN_OP_CAST ||
        (takes && node->in[1]->op == KILN_OP_LOCAL_ROW))
        return kiln_whole_key(kiln_handle(node->in[0]));
    if (node->op == KILN_OP_LOCAL_ROW) return kiln_arange((int64_t)node->value);
    if (!takes && (!kiln_op_is_elementwise(node->op) || kiln_op_is_draw(node->op)))
        return node->is_data ? key : (kiln_tensor){0};
    if (node->is_data) return key;
    kiln_tensor operands[KILN_MAX_OPERANDS] = {0};
    for (int i = 0; i < node->arity; i++)
        if (!kiln_given(operands[i] = kiln_whole_key(kiln_handle(node->in[i])))) return operands[i];
    return takes ? kiln_take(operands[0], operands[1], node->axis)
                 : kiln_elementwise(node->op, operands);
}

/* A column is read where it lies. Anything else is computed into `room`, which the caller frees. */
static kiln_source source_of(kiln_tensor key, double **room) {
    const kiln_node *node = kiln_node_of(key);
    if (node && node->op == KILN_OP_ARRAY && !node->source.columns) return node->source;
    *room = kiln_doubles(kiln_shape_count(kiln_shape_of(key)));
    if (*room) kiln_evaluate(1, &key, room, (kiln_point){0});
    return (kiln_source){*room, KILN_F64, NULL};
}

/* By Boyer and Moore's vote, which finds a majority in one pass. */
kiln_tensor kiln_majority_parents(kiln_tensor inner, kiln_tensor outer, int64_t levels,
                                  bool *exact) {
    KILN_SCOPED double *inner_room = NULL;
    KILN_SCOPED double *outer_room = NULL;
    KILN_SCOPED double *parents = kiln_doubles(levels);
    KILN_SCOPED int64_t *leads = kiln_calloc(levels, sizeof *leads); /* 1 more, once it is seen */
    kiln_source children = source_of(inner, &inner_room), votes = source_of(outer, &outer_room);
    if (kiln_failed()) return (kiln_tensor){0};
    int64_t rows = kiln_shape_count(kiln_shape_of(inner)), agreed = 0, differed = 0;
    for (int64_t row = 0; row < rows && (differed < ENOUGH_VOTES || differed < agreed); row++) {
        double code = kiln_source_at(children, row), vote = kiln_source_at(votes, row);
        if (!(code >= 0 && code < (double)levels)) continue;
        int64_t child = (int64_t)code;
        if (leads[child]) ++*(parents[child] == vote ? &agreed : &differed);
        if (leads[child] <= 1) parents[child] = vote, leads[child] = 1;
        leads[child] += parents[child] == vote ? 1 : -1;
    }
    *exact = differed == 0;
    if (differed > 0 && differed >= agreed) return (kiln_tensor){0};
    return kiln_cast(kiln_cast(kiln_vector_of(levels, parents), KILN_WIDE), KILN_INT);
}
