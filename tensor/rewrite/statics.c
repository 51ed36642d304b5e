/* Work on data alone is done once, in float64, and stored in the step's precision. */
#include "tensor/rewrite/rewrite.h"
#include "tensor/terms/affine.h"

#include <math.h>

/* A rough count of the instructions behind one element, back to what is loaded; at most `cap`. */
static int weight_of(const kiln_term *term, int cap) {
    if (!term->arity) return 0;
    if (!kiln_op_is_elementwise(term->op)) return cap;
    int weight = kiln_ops[term->op].cost ? kiln_ops[term->op].cost : 1;
    for (int i = 0; i < term->arity && weight < cap; i++)
        weight += weight_of(term->in[i], cap - weight);
    return weight < cap ? weight : cap;
}

/* A column that is derived in less time than it loads is computed again, and so is an outer
 * product, which would outgrow the data. Affine indices stay, to become strides. */
static bool is_worth_hoisting(const kiln_compiler *compiler, const kiln_term *x) {
    if (!x->is_static || !x->arity || x->op == KILN_OP_COPY || x->open.count ||
        kiln_is_vast(compiler, x) || (x->axes.count && kiln_affine_of(x, NULL)))
        return false;
    if (!kiln_op_is_elementwise(x->op) ||
        kiln_axes_volume(compiler->terms, x->axes) <= KILN_SMALL_TENSOR)
        return true;
    int loading = (int)kiln_bytes_as_instructions(&compiler->machine, kiln_type_bytes(x->type));
    for (int i = 0; i < x->arity; i++)
        if (kiln_axes_equal(x->in[i]->axes, x->axes)) return weight_of(x, loading) >= loading;
    return false;
}

/* Overlapping windows are read in place, where a copy would multiply the bytes of every step. */
static bool is_window(const kiln_terms *terms, const kiln_term *x) {
    return x->op == KILN_OP_GATHER && !x->in[0]->arity && kiln_gather_is_affine(terms, x) &&
           kiln_axes_volume(terms, x->axes) >
               fmax(2 * kiln_axes_volume(terms, x->in[0]->axes), KILN_SMALL_TENSOR);
}

static kiln_term *replace_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)terms;
    kiln_term **hoisted = context;
    for (int i = 0; !old->is_static && i < old->arity; i++)
        if (hoisted[old->in[i]->id]) in[i] = hoisted[old->in[i]->id];
    return NULL;
}

void kiln_hoist_statics(kiln_compiler *compiler) {
    kiln_terms *terms = compiler->terms;
    kiln_term_list list = kiln_step_terms(compiler->graph);
    int count = terms->count;
    kiln_term **hoisted = KILN_NEW(&terms->arena, kiln_term *, count);
    for (int k = 0; k < list.count; k++)
        for (int i = 0; !list.items[k]->is_static && i < list.items[k]->arity; i++)
            if (is_worth_hoisting(compiler, list.items[k]->in[i]) &&
                !(kiln_op_is_elementwise(list.items[k]->op) &&
                  is_window(terms, list.items[k]->in[i])))
                hoisted[list.items[k]->in[i]->id] = list.items[k]->in[i];
    kiln_terms_widen(terms, hoisted, count);
    for (int id = 0; id < count; id++) {
        if (!hoisted[id]) continue;
        const kiln_term *old = terms->all[id];
        hoisted[id] = kiln_term_spread(
            terms, KILN_OP_COPY, kiln_term_cast(terms, hoisted[id], old->type), old->axes, -1);
    }
    kiln_step_rewrite(compiler->graph, replace_rule, hoisted);
}
