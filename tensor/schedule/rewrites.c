/* Rewrites that prepare a graph for scheduling: they drop what only gradients needed, uncover
 * masked matrix products, and set apart the work on data alone. */
#include "tensor/schedule/plan.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

/* A column derived by less than this is cheaper to compute again than to load. */
enum { WORTH_STORING = 8, SMALL = 4096 };

static kiln_term *slope_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)terms, (void)context;
    return old->op == KILN_OP_SLOPED && kiln_axes_equal(in[0]->axes, old->axes) ? in[0] : NULL;
}

void kiln_drop_slopes(kiln_plan *plan) { kiln_step_rewrite(plan->graph, slope_rule, NULL); }

/* A masked element of the factor must not carry a NaN or an infinity into the product. */
static kiln_term *masked_factor(kiln_terms *terms, kiln_term *x, kiln_term *mask) {
    kiln_term *zero = kiln_term_constant(terms, 0, x->type);
    if (kiln_axes_within(mask->axes, x->axes)) return F(WHERE, mask, x, zero);
    /* Were such an element unmasked, the loss would have met it already. */
    return F(WHERE, F(ISNAN, F(POISON, x)), zero, x);
}

static kiln_term *unmask_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)context;
    if (old->op != KILN_OP_SUM || in[0]->op != KILN_OP_WHERE) return NULL;
    bool swapped = kiln_term_is(in[0]->in[1], 0);
    if (!kiln_term_is(in[0]->in[2 - swapped], 0)) return NULL;
    kiln_term *mask = swapped ? F(NOT, in[0]->in[0]) : in[0]->in[0], *x = in[0]->in[1 + swapped];
    bool negated = x->op == KILN_OP_NEG;
    kiln_term bare = *old;
    bare.in[0] = negated ? x->in[0] : x;
    kiln_product p;
    if (!kiln_term_as_product(terms, &bare, &p) ||
        !(kiln_axes_within(mask->axes, p.a->axes) || kiln_axes_within(mask->axes, p.b->axes)))
        return NULL;
    x = F(MUL, masked_factor(terms, p.a, mask), masked_factor(terms, p.b, mask));
    return kiln_term_sum(terms, negated ? F(NEG, x) : x, old->over, old->type);
}

void kiln_unmask_products(kiln_plan *plan) { kiln_step_rewrite(plan->graph, unmask_rule, NULL); }

int kiln_term_weight(const kiln_term *term, const bool *stored, int cap) {
    if (!term->arity || (stored && stored[term->id])) return 0;
    if (!kiln_op_is_elementwise(term->op)) return cap;
    int weight = kiln_ops[term->op].cost ? kiln_ops[term->op].cost : 1;
    for (int i = 0; i < term->arity && weight < cap; i++)
        weight += kiln_term_weight(term->in[i], stored, cap - weight);
    return weight < cap ? weight : cap;
}

static bool is_worth_hoisting(const kiln_terms *terms, const kiln_term *x) {
    if (!x->is_static || !x->arity || x->op == KILN_OP_COPY || x->open.count) return false;
    /* An outer product of data would outgrow the data. */
    for (int i = 0; i < x->arity && kiln_op_is_elementwise(x->op); i++)
        if (kiln_axes_equal(x->in[i]->axes, x->axes))
            return kiln_axes_volume(terms, x->axes) <= SMALL ||
                   kiln_term_weight(x, NULL, WORTH_STORING) >= WORTH_STORING;
    return !kiln_op_is_elementwise(x->op) || kiln_axes_volume(terms, x->axes) <= SMALL;
}

static kiln_term *replace_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)terms;
    kiln_term **hoisted = context;
    for (int i = 0; !old->is_static && i < old->arity; i++)
        if (hoisted[old->in[i]->id]) in[i] = hoisted[old->in[i]->id];
    return NULL;
}

/* What depends on data alone is computed once, in float64, and stored in the step's precision. */
void kiln_hoist_statics(kiln_plan *plan) {
    kiln_terms *terms = plan->terms;
    kiln_term_list list = kiln_step_terms(plan->graph);
    int count = terms->count;
    kiln_term **hoisted = KILN_NEW(&terms->arena, kiln_term *, count);
    for (int k = 0; k < list.count; k++)
        for (int i = 0; !list.items[k]->is_static && i < list.items[k]->arity; i++)
            if (is_worth_hoisting(terms, list.items[k]->in[i]))
                hoisted[list.items[k]->in[i]->id] = list.items[k]->in[i];
    kiln_terms_widen(terms, hoisted, count);
    for (int id = 0; id < count; id++) {
        if (!hoisted[id]) continue;
        const kiln_term *old = terms->all[id];
        hoisted[id] = kiln_term_spread(
            terms, KILN_OP_COPY, kiln_term_cast(terms, hoisted[id], old->type), old->axes, -1);
    }
    kiln_step_rewrite(plan->graph, replace_rule, hoisted);
}
