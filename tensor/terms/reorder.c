/* Giving a worker an axis's rows in another order, or only some of them. */
#include "tensor/terms/step.h"

typedef struct reordering {
    const int64_t *from;
    kiln_term *iota, *rows, *known, *replacement;
} reordering;

static const int64_t *permuted(kiln_terms *terms, const int64_t *values, const int64_t *from,
                               int64_t count) {
    int64_t *moved = KILN_NEW(&terms->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) moved[i] = values[from[i]];
    return moved;
}

kiln_term *kiln_term_rows(kiln_terms *terms, int axis, const int64_t *order, int from) {
    kiln_type type = kiln_term_iota(terms, from)->type;
    return KILN_APPLY(terms, KILN_OP_ADD, kiln_term_table(terms, axis, order, type),
                      kiln_term_constant(terms, (double)terms->axes[from].offset, type));
}

/* An iota that passes an axis through means a position; any other means the row that was there. */
static kiln_term *reorder_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    const reordering *r = context;
    int axis = r->iota->axis;
    if (old->op == KILN_OP_GATHER || old->op == KILN_OP_SCATTER || old->op == KILN_OP_PUT) {
        int at = kiln_axes_find(kiln_indices_of(old).axes, axis);
        if (at >= 0 && old->in[1 + at] == r->iota) in[1 + at] = r->iota;
    }
    if (old == r->known) return r->replacement;
    if (old->op != KILN_OP_TABLE || !kiln_axes_has(old->axes, axis))
        return old == r->iota ? r->rows : NULL;
    return kiln_term_table(
        terms, axis, permuted(terms, old->table, r->from, terms->axes[axis].local), old->type);
}

void kiln_step_reorder(kiln_step_graph *step, int axis, const int64_t *from, kiln_term *known,
                       kiln_term *replacement) {
    kiln_terms *terms = &step->terms;
    kiln_axis *own = &terms->axes[axis];
    own->order = own->order ? permuted(terms, own->order, from, own->local) : from;
    reordering r = {from, kiln_term_iota(terms, axis),
                    kiln_term_rows(terms, axis, own->order, axis), known, replacement};
    kiln_step_rewrite(step, reorder_rule, &r);
}

bool kiln_is_sparse_columns(const kiln_term *term, int axis) {
    return term->op == KILN_OP_ARRAY && kiln_sparse_of(term->node->source) &&
           term->dims.axes[1] == axis;
}

bool kiln_step_may_reorder(kiln_step_graph *step, int axis) {
    kiln_term_list list = kiln_step_terms(step);
    for (int k = 0; k < list.count; k++)
        if (kiln_is_sparse_columns(list.items[k], axis)) return false;
    return true;
}
