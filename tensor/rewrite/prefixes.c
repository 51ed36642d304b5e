/* Scans whose step is linear in their one carry: running sums, autoregressions, exponential
 * smoothing, and the gradient of any scan of one number. Such steps compose, so a GPU with few
 * series to keep it busy takes stretches of time side by side; see kernels/cuda_prefix.h. */
#include "tensor/rewrite/rewrite.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

enum { LARGEST_STEP = 16 }; /* terms */

/* factor * carry + addend; both are NULL for a term of another form. */
typedef struct linear {
    kiln_term *factor, *addend;
} linear;

static linear linear_in_carry(kiln_terms *terms, kiln_term *x) {
    kiln_term *zero = kiln_term_constant(terms, 0, x->type);
    if (!x->open.count) return (linear){zero, x};
    if (x->op == KILN_OP_CARRY) return (linear){kiln_term_constant(terms, 1, x->type), zero};
    int kept = -1; /* an operand that stays as it is */
    if (x->op == KILN_OP_MUL)
        kept = x->in[0]->open.count > 0;
    else if (x->op == KILN_OP_DIV)
        kept = 1;
    else if (x->op == KILN_OP_WHERE)
        kept = 0;
    else if (x->op != KILN_OP_ADD && x->op != KILN_OP_SUB && x->op != KILN_OP_NEG &&
             x->op != KILN_OP_CAST)
        return (linear){0};
    if (!kiln_type_is_real(x->type) || (kept >= 0 && x->in[kept]->open.count)) return (linear){0};
    kiln_term *factors[3] = {0}, *addends[3] = {0};
    for (int i = 0; i < x->arity; i++) {
        linear in = i == kept ? (linear){x->in[i], x->in[i]} : linear_in_carry(terms, x->in[i]);
        if (!in.factor) return in;
        factors[i] = in.factor;
        addends[i] = in.addend;
    }
    /* In h + rate (y - h), float32 would round most of a small rate out of 1 - rate. */
    if (kept < 0 && x->arity == 2 && x->in[0]->open.count && x->in[1]->open.count)
        factors[0] = kiln_term_cast(terms, factors[0], KILN_TYPE_F64);
    return (linear){kiln_term_rebuild(terms, x, factors), kiln_term_rebuild(terms, x, addends)};
}

/* The step of a scan that is linear, long and narrow. */
static linear step_of(kiln_terms *terms, const kiln_term *scan) {
    const kiln_axis *time = &terms->axes[scan->axis];
    const kiln_carry *c = scan->parts->carries;
    if (scan->open.count || scan->parts->count > 1 || scan->parts->body.count > LARGEST_STEP ||
        !kiln_type_is_real(c->carry->type) || time->is_stepwise ||
        time->size < KILN_FEWEST_PREFIX_STEPS ||
        kiln_axes_volume(terms, kiln_axes_without(c->carry->axes, scan->axis)) >
            KILN_MOST_PREFIX_SERIES)
        return (linear){0};
    return linear_in_carry(terms, c->next);
}

/* The kernel spells a constant, and loads anything else. */
static kiln_term *loadable(kiln_terms *terms, kiln_term *x) {
    bool is_ready = x->arity || x->op == KILN_OP_CONSTANT || kiln_term_is_loaded(x);
    return is_ready ? x : kiln_term_spread(terms, KILN_OP_COPY, x, x->axes, 0);
}

/* A factor of 0 may stand for a mask, which hides a value that is not finite. */
static kiln_term *taken_from(kiln_terms *terms, linear step, kiln_term *h) {
    kiln_term *is_masked = F(EQ, step.factor, kiln_term_constant(terms, 0, step.factor->type));
    kiln_term *next = F(ADD, F(MUL, step.factor, h), step.addend);
    return F(WHERE, is_masked, step.addend, kiln_term_cast(terms, next, step.addend->type));
}

static kiln_term *prefix_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)context;
    if (old->op != KILN_OP_HISTORY) return NULL;
    const kiln_term *scan = in[0];
    const kiln_carry *c = scan->parts->carries;
    linear step = step_of(terms, scan);
    if (!step.factor) return NULL;
    kiln_term *time = kiln_term_iota(terms, scan->axis);
    kiln_term *is_first =
        F(EQ, time, kiln_term_integer(terms, scan->value ? terms->axes[scan->axis].size - 1 : 0));
    if (!kiln_term_is(c->initial, 0))
        step.addend = F(WHERE, is_first, taken_from(terms, step, c->initial), step.addend);
    kiln_term *after = kiln_term_intern(
        terms, (kiln_term){.op = KILN_OP_PREFIX,
                           .type = old->type,
                           .axes = c->carry->axes,
                           .arity = 2,
                           .in = {loadable(terms, step.factor), loadable(terms, step.addend)},
                           .value = scan->value,
                           .axis = scan->axis});
    if (kiln_history_is_after(old)) return after;
    kiln_indices earlier = {0};
    kiln_indices_set(
        terms, &earlier, scan->axis,
        F(WHERE, is_first, time, F(ADD, time, kiln_term_integer(terms, scan->value ? 1 : -1))));
    return F(WHERE, is_first, c->initial, kiln_term_gather(terms, after, earlier, "a scan"));
}

/* The steps of such scans need not lie apart, on a CPU either, where a scalar takes them quickly.
 * They lie like the axis that the results are read along, so that nothing is transposed. */
static void follow_readers(kiln_terms *terms, kiln_term_list list) {
    bool *is_free = KILN_NEW(&terms->arena, bool, terms->axis_count);
    for (int k = 0; k < list.count; k++)
        if (list.items[k]->op == KILN_OP_SCAN) is_free[list.items[k]->axis] = true;
    for (int k = 0; k < list.count; k++)
        if (list.items[k]->op == KILN_OP_SCAN && !step_of(terms, list.items[k]).factor)
            is_free[list.items[k]->axis] = false;
    for (int k = 0; k < list.count; k++) {
        if (list.items[k]->op != KILN_OP_GATHER) continue;
        kiln_indices at = kiln_indices_of(list.items[k]);
        for (int i = 0; i < at.axes.count; i++)
            if (is_free[at.axes.ids[i]] && at.at[i]->op == KILN_OP_IOTA &&
                at.at[i]->axis != at.axes.ids[i])
                terms->axes[at.axes.ids[i]].laid_out_as = 1 + at.at[i]->axis;
    }
}

void kiln_take_prefixes(kiln_compiler *compiler) {
    follow_readers(compiler->terms, kiln_step_terms(compiler->graph));
    if (compiler->machine.gpu) kiln_step_rewrite(compiler->graph, prefix_rule, NULL);
}
