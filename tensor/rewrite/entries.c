/* Sums over all of a very sparse matrix, whose addends are 0 wherever it is. They go over its
 * entries alone, as if the data had been a table of rows, columns and values: a product with the
 * matrix is then a gather and a scatter. */
#include "tensor/rewrite/rewrite.h"

#include <string.h>

enum { ELEMENTS_FOR_AN_ENTRY = 32 }; /* which take about as long as its gathers and scatters */

/* This worker's entries of one matrix, along an axis of their own. */
typedef struct table {
    const kiln_term *matrix;
    int axis;
    kiln_term *places[2], *values; /* the first: rows and columns */
    bool *vanishes;                /* by id: the term is 0 wherever the matrix is */
    kiln_term **rewritten, **at_entries;
} table;

static bool is_worth_listing(const kiln_terms *terms, const kiln_term *x) {
    const kiln_sparse *sparse = x->op == KILN_OP_ARRAY ? kiln_sparse_of(x->node->source) : NULL;
    if (!sparse || x->axes.count != 2 || terms->axes[x->dims.axes[1]].sharded) return false;
    int64_t elements = sparse->rows * sparse->columns, entries = sparse->starts[sparse->rows];
    return elements > KILN_FREELY_EXPANDED && entries > 1 &&
           entries < elements / ELEMENTS_FOR_AN_ENTRY;
}

static kiln_term *list_of(kiln_terms *terms, const table *t, kiln_source source, kiln_type type) {
    kiln_node *node = KILN_NEW(&terms->arena, kiln_node, 1);
    *node = *t->matrix->node;
    node->source = source;
    node->contents = 0;
    node->shape = (kiln_shape){1, {terms->axes[t->axis].local}};
    return kiln_term_intern(terms, (kiln_term){.op = KILN_OP_ARRAY,
                                               .type = type,
                                               .axes = kiln_axes_of(t->axis),
                                               .node = node,
                                               .dims = {1, {t->axis}}});
}

static int64_t row_at(const kiln_axis *rows, int64_t position) {
    return rows->offset + (rows->order ? rows->order[position] : position);
}

/* Workers have unlike numbers of entries, and so all decide by the total. */
static void list_entries(kiln_terms *terms, table *t) {
    const kiln_sparse *sparse = kiln_sparse_of(t->matrix->node->source);
    const int64_t *starts = sparse->starts, total = starts[sparse->rows];
    kiln_axis rows = terms->axes[t->matrix->dims.axes[0]];
    int64_t count = 0, bytes = (int64_t)kiln_dtype_bytes(sparse->entries.dtype);
    for (int64_t position = 0; position < rows.local; position++)
        count += starts[row_at(&rows, position) + 1] - starts[row_at(&rows, position)];
    int32_t *row_of = KILN_NEW(&terms->arena, int32_t, count + 1),
            *column_of = KILN_NEW(&terms->arena, int32_t, count + 1);
    char *values = KILN_NEW(&terms->arena, char, (count + 1) * bytes);
    for (int64_t position = 0, at = 0; position < rows.local; position++)
        for (int64_t row = row_at(&rows, position), entry = starts[row]; entry < starts[row + 1];
             entry++, at++) {
            row_of[at] = (int32_t)(rows.offset + position);
            column_of[at] = sparse->indices[entry];
            memcpy(values + at * bytes, (const char *)sparse->entries.values + entry * bytes,
                   (size_t)bytes);
        }
    t->axis = kiln_axis_add(terms, (kiln_axis){.size = total,
                                               .local = count,
                                               .nominal = total,
                                               .label = KILN_NO_PLATE,
                                               .ordinal = -1,
                                               .sharded = rows.sharded});
    t->places[0] = list_of(terms, t, (kiln_source){row_of, KILN_I32, NULL}, KILN_TYPE_I32);
    t->places[1] = list_of(terms, t, (kiln_source){column_of, KILN_I32, NULL}, KILN_TYPE_I32);
    t->values =
        list_of(terms, t, (kiln_source){values, sparse->entries.dtype, NULL}, t->matrix->type);
}

static bool vanishes(const table *t, const kiln_term *x) {
    if (!x->arity || !kiln_op_is_elementwise(x->op) || x->op == KILN_OP_COPY ||
        x->op == KILN_OP_NEXT)
        return x == t->matrix || kiln_term_is(x, 0);
    bool zero[KILN_MAX_OPERANDS] = {0}, known = !kiln_op_is_draw(x->op);
    double values[KILN_MAX_OPERANDS] = {0};
    for (int i = 0; i < x->arity; i++) {
        zero[i] = t->vanishes[x->in[i]->id];
        values[i] = zero[i] ? 0 : x->in[i]->value;
        known &= zero[i] || x->in[i]->op == KILN_OP_CONSTANT;
    }
    if (known) return kiln_ops[x->op].value(values) == 0;
    switch (x->op) {
    case KILN_OP_MUL:
    case KILN_OP_AND: return zero[0] || zero[1];
    case KILN_OP_DIV: return zero[0];
    case KILN_OP_WHERE: return zero[2] && (zero[0] || zero[1]);
    default: return false;
    }
}

static kiln_term *at_entries(kiln_terms *terms, const table *t, kiln_term *x) {
    kiln_term **known = &t->at_entries[x->id], *in[1 + KILN_MAX_AXES] = {0};
    if (x == t->matrix || *known) return x == t->matrix ? t->values : *known;
    bool is_computed =
        kiln_op_is_reduction(x->op) || (kiln_op_is_elementwise(x->op) && x->op != KILN_OP_COPY);
    if (is_computed && kiln_axes_within(t->matrix->axes, x->axes)) {
        for (int i = 0; i < x->arity; i++) in[i] = at_entries(terms, t, x->in[i]);
        return *known = kiln_term_rebuild(terms, x, in);
    }
    kiln_indices at = {0};
    for (int dim = 0; dim < 2; dim++)
        kiln_indices_set(terms, &at, t->matrix->dims.axes[dim], t->places[dim]);
    return *known = kiln_term_gather(terms, t->rewritten[x->id], at, NULL);
}

/* A scatter's target is whole, so a worker's rows are counted from its first, on another axis. */
static kiln_term *sum_by_rows(kiln_terms *terms, const table *t, kiln_term *x) {
    int rows = t->matrix->dims.axes[0];
    kiln_axis share = terms->axes[rows];
    kiln_term *first = kiln_term_constant(terms, (double)share.offset, KILN_TYPE_I32);
    int64_t size = share.local > share.nominal ? share.local : share.nominal;
    int own = !share.sharded ? rows
                             : kiln_axis_add(terms, (kiln_axis){.size = size,
                                                                .local = size,
                                                                .nominal = share.nominal,
                                                                .label = KILN_NO_PLATE,
                                                                .ordinal = -1,
                                                                .sharded = true});
    kiln_indices to = {0}, from = {0};
    kiln_indices_set(terms, &to, own, KILN_APPLY(terms, KILN_OP_SUB, t->places[0], first));
    kiln_indices_set(terms, &from, own,
                     KILN_APPLY(terms, KILN_OP_SUB, kiln_term_iota(terms, rows), first));
    return kiln_term_gather(terms, kiln_term_scatter(terms, x, to, NULL), from, NULL);
}

static kiln_term *sum_entries(kiln_terms *terms, table *t, const kiln_term *sum) {
    if (!t->values) list_entries(terms, t);
    kiln_term *x = at_entries(terms, t, sum->in[0]);
    kiln_axes others = kiln_axes_minus(sum->over, t->matrix->axes);
    if (kiln_axes_within(t->matrix->axes, sum->over))
        return kiln_term_sum(terms, x, kiln_axes_union(terms, others, kiln_axes_of(t->axis)),
                             sum->type);
    x = others.count ? kiln_term_sum(terms, x, others, sum->type)
                     : kiln_term_cast(terms, x, sum->type);
    int columns = t->matrix->dims.axes[1];
    if (kiln_axes_has(sum->over, columns)) return sum_by_rows(terms, t, x);
    kiln_indices to = {0};
    kiln_indices_set(terms, &to, columns, t->places[1]);
    return kiln_term_scatter(terms, x, to, NULL);
}

static kiln_term *entries_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    table *t = context;
    t->vanishes[old->id] = vanishes(t, old);
    bool is_sparse = old->op == KILN_OP_SUM && !old->open.count && t->vanishes[old->in[0]->id] &&
                     kiln_axes_within(t->matrix->axes, old->in[0]->axes) &&
                     kiln_axes_common(old->over, t->matrix->axes).count;
    return t->rewritten[old->id] =
               is_sparse ? sum_entries(terms, t, old) : kiln_term_rebuild(terms, old, in);
}

void kiln_sum_entries(kiln_compiler *compiler) {
    kiln_terms *terms = compiler->terms;
    kiln_term_list list = kiln_step_terms(compiler->graph);
    for (int k = 0; k < list.count; k++) {
        if (!is_worth_listing(terms, list.items[k])) continue;
        table t = {.matrix = list.items[k],
                   .vanishes = KILN_NEW(&terms->arena, bool, terms->count),
                   .rewritten = KILN_NEW(&terms->arena, kiln_term *, terms->count),
                   .at_entries = KILN_NEW(&terms->arena, kiln_term *, terms->count)};
        kiln_step_rewrite(compiler->graph, entries_rule, &t);
    }
}
