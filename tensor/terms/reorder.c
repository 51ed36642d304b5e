/* Giving a worker an axis's rows in another order, or only some of them. */
#include "tensor/terms/sorting.h"
#include "tensor/terms/step.h"

typedef struct reordering {
    const int64_t *from;       /* for each position, its row; or else */
    const uint32_t *positions; /* for each row, its position */
    kiln_term *iota, *rows, *known, *replacement;
} reordering;

static const int64_t *permuted(kiln_terms *terms, const int64_t *values, const reordering *r) {
    int64_t count = terms->axes[r->iota->axis].local;
    int64_t *moved = KILN_NEW(&terms->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        moved[r->positions ? r->positions[i] : i] = values[r->from ? r->from[i] : i];
    return moved;
}

kiln_term *kiln_term_rows(kiln_terms *terms, kiln_term *table, int from) {
    return KILN_APPLY(terms, KILN_OP_ADD, table,
                      kiln_term_constant(terms, (double)terms->axes[from].offset, table->type));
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
    return kiln_term_table(terms, axis, permuted(terms, old->table, r), old->type);
}

void kiln_step_reorder(kiln_step_graph *step, int axis, const int64_t *from) {
    kiln_terms *terms = &step->terms;
    reordering r = {.from = from, .iota = kiln_term_iota(terms, axis)};
    const int64_t *order = terms->axes[axis].order;
    terms->axes[axis].order = order = order ? permuted(terms, order, &r) : from;
    r.rows = kiln_term_rows(terms, kiln_term_table(terms, axis, order, r.iota->type), axis);
    kiln_step_rewrite(step, reorder_rule, &r);
}

void kiln_step_sort(kiln_step_graph *step, int axis, const kiln_sorting *sorting, kiln_term *key,
                    kiln_term *sorted) {
    kiln_terms *terms = &step->terms;
    reordering r = {NULL, sorting->positions, kiln_term_iota(terms, axis), NULL, key, sorted};
    terms->axes[axis].sorting = sorting;
    r.rows = kiln_term_rows(terms, kiln_sorted_rows(terms, axis, r.iota->type), axis);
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
