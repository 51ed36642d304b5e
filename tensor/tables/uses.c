/* Whether a step can do with the rows of a table that its keys name. */
#include "tensor/tables/sparse.h"

#include "tensor/terms/ordered.h"

/* What a term that changes from step to step follows from. */
enum { BATCH = 1, TABLE = 2, TABLE_SUM = 4 };

/* Data can be read at any row, and needs no visit. */
static kiln_term *key_of(const kiln_term *term, int axis) {
    bool reads_data = term->op == KILN_OP_GATHER && term->in[0]->is_static;
    return reads_data ? NULL : kiln_index_along(term, axis);
}

static unsigned *find_sources(kiln_terms *terms, kiln_term_list list, int axis) {
    unsigned *sources = KILN_NEW(&terms->arena, unsigned, terms->count);
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        if (term->is_static) continue;
        unsigned *own = &sources[term->id];
        *own = (term->op == KILN_OP_LOCAL_ROW || key_of(term, axis) ? BATCH : 0) |
               (kiln_axes_has(term->axes, axis) ? TABLE : 0) |
               (kiln_term_reduces(term, axis) ? TABLE_SUM : 0);
        for (int i = 0; i < term->arity; i++) *own |= sources[term->in[i]->id];
    }
    return sources;
}

static bool has_batch_axis(const kiln_terms *terms, kiln_axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (terms->axes[axes.ids[i]].is_batch) return true;
    return false;
}

/* For a term that loops over the table: whether a sample of the rows will do. */
static bool works_by_row(kiln_terms *terms, const kiln_term *term, int axis) {
    if (term->open.count || term->op == KILN_OP_SCAN || term->op == KILN_OP_HISTORY ||
        term->op == KILN_OP_PUT || kiln_axes_has(kiln_ordered_axes(terms, term), axis) ||
        has_batch_axis(terms, kiln_term_domain(terms, term)))
        return false;
    return !kiln_term_reduces(term, axis) ||
           (term->op != KILN_OP_MAX && kiln_type_is_real(term->type));
}

static void add_key(kiln_terms *terms, kiln_table_use *use, kiln_term *key) {
    for (int i = 0; i < use->keys.count; i++)
        if (use->keys.items[i] == key) return;
    kiln_term_list_add(terms, &use->keys, key);
    use->key_count += (int64_t)kiln_axes_volume(terms, key->axes);
}

static bool find_keys(kiln_terms *terms, kiln_term_list list, kiln_table_use *use) {
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        if (term->is_static) continue;
        bool loops = kiln_axes_has(kiln_term_domain(terms, term), use->axis);
        if (loops && !works_by_row(terms, term, use->axis)) return false;
        kiln_term *key = key_of(term, use->axis);
        if (!key) continue;
        if (loops || key->is_static || key->open.count || term->op == KILN_OP_PUT ||
            use->sources[key->id] & TABLE)
            return false;
        add_key(terms, use, key);
    }
    return true;
}

/* An estimate stays unbiased only through sums, and through factors that the minibatch does not
 * move. */
static bool passes_estimate(const kiln_term *term, int operand, const unsigned *sources) {
    bool scales = term->op == KILN_OP_MUL || (term->op == KILN_OP_DIV && operand == 0);
    if (scales || term->op == KILN_OP_WHERE)
        return !(sources[term->in[scales && operand == 0]->id] & (BATCH | TABLE_SUM));
    return term->op == KILN_OP_ADD || term->op == KILN_OP_SUB || term->op == KILN_OP_NEG ||
           term->op == KILN_OP_SUM || term->op == KILN_OP_COPY ||
           (term->op == KILN_OP_CAST && kiln_type_is_real(term->type));
}

bool kiln_is_by_row(const kiln_table_use *use, const kiln_term *term) {
    return !(use->sources[term->id] & (BATCH | TABLE_SUM));
}

static bool stays_unbiased(kiln_terms *terms, kiln_term *loss, const kiln_table_use *use) {
    kiln_term_list list = kiln_terms_reachable(terms, &loss, 1);
    const unsigned *sources = use->sources;
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        if (kiln_axes_has(term->axes, use->axis) && !kiln_is_by_row(use, term)) return false;
        for (int i = 0; i < term->arity; i++)
            if (sources[term->in[i]->id] & TABLE_SUM && !passes_estimate(term, i, sources))
                return false;
    }
    return true;
}

kiln_table_use kiln_table_use_of(kiln_step_graph *step, int axis) {
    kiln_terms *terms = &step->terms;
    kiln_term_list list = kiln_step_terms(step);
    const unsigned *sources = find_sources(terms, list, axis);
    kiln_term *loss = step->roots.items[step->loss];
    kiln_table_use use = {
        .axis = axis, .is_summed = sources[loss->id] & TABLE_SUM, .sources = sources};
    bool can = find_keys(terms, list, &use) && stays_unbiased(terms, loss, &use);
    return can ? use : (kiln_table_use){.axis = axis};
}
