/* Building reductions, and moving out of them all that need not be in their loop. */
#include "tensor/terms/term.h"

#include <math.h>

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

/* Operands are shared, so a walk through them as a tree needs a limit. */
enum { MAX_ADDENDS = 64, MAX_DEPTH = 10 };

static bool varies(const kiln_term *x, kiln_axes over) {
    return kiln_axes_common(x->axes, over).count > 0;
}

/* Returns x without the factors that lack the axes, and multiplies those into *factor. */
static kiln_term *strip_factors(kiln_terms *terms, kiln_term *x, kiln_axes over, kiln_term **factor,
                                int depth) {
    if (depth > MAX_DEPTH) return x;
    if (x->op == KILN_OP_NEG) {
        *factor = F(NEG, *factor);
        return strip_factors(terms, x->in[0], over, factor, depth + 1);
    }
    if (x->op != KILN_OP_MUL) return x;
    for (int i = 0; i < 2; i++) {
        if (varies(x->in[i], over)) continue;
        *factor = F(MUL, *factor, x->in[i]);
        return strip_factors(terms, x->in[1 - i], over, factor, depth + 1);
    }
    kiln_term *left = strip_factors(terms, x->in[0], over, factor, depth + 1);
    return F(MUL, left, strip_factors(terms, x->in[1], over, factor, depth + 1));
}

static kiln_term *reduction(kiln_terms *terms, kiln_op op, kiln_term *x, kiln_axes over,
                            kiln_type type) {
    return kiln_term_intern(terms, (kiln_term){.op = op,
                                               .type = type,
                                               .arity = 1,
                                               .in = {x},
                                               .axes = kiln_axes_minus(x->axes, over),
                                               .over = over});
}

static bool is_empty(const kiln_terms *terms, kiln_axes over) {
    for (int i = 0; i < over.count; i++)
        if (terms->axes[over.ids[i]].size == 0) return true;
    return false;
}

/* A row-wise product is wanted for itself, so a sum of it does not repeat it. */
static bool merges(const kiln_term *x) {
    return x->op == KILN_OP_SUM && x->in[0]->op != KILN_OP_MUL;
}

kiln_term *kiln_term_sum(kiln_terms *terms, kiln_term *x, kiln_axes over, kiln_type type) {
    if (is_empty(terms, over) || kiln_term_is(x, 0)) return kiln_term_constant(terms, 0, type);
    kiln_term *factor = kiln_term_constant(terms, 1, x->type);
    if (varies(x, over)) x = strip_factors(terms, x, over, &factor, 0);
    kiln_axes absent = kiln_axes_minus(over, x->axes);
    over = kiln_axes_minus(over, absent);
    factor = kiln_term_cast(terms, factor, type);
    for (int i = 0; i < absent.count; i++)
        factor = F(MUL, factor, kiln_term_size(terms, absent.ids[i], type));
    if (over.count && merges(x))
        x = kiln_term_sum(terms, x->in[0], kiln_axes_union(terms, over, x->over), type);
    else if (over.count)
        x = reduction(terms, KILN_OP_SUM, x, over, type);
    return F(MUL, factor, kiln_term_cast(terms, x, type));
}

kiln_term *kiln_term_max(kiln_terms *terms, kiln_term *x, kiln_axes over) {
    if (is_empty(terms, over)) return kiln_term_constant(terms, -INFINITY, x->type);
    over = kiln_axes_common(over, x->axes);
    return over.count ? reduction(terms, KILN_OP_MAX, x, over, x->type) : x;
}

/* ---- Summing addends apart ---- */

typedef struct addends {
    kiln_term *items[MAX_ADDENDS];
    int count, promised;
} addends;

/* Whether scaling each addend of a sum by k keeps the data-only ones out of the step's loop. */
static bool distributes(const kiln_term *k, kiln_axes over) {
    return !varies(k, over) && k->is_static;
}

static void collect(kiln_terms *terms, kiln_term *x, kiln_axes over, addends *list, int depth) {
    int start = list->count;
    bool adds = x->op == KILN_OP_ADD || x->op == KILN_OP_SUB, goes_on = depth < MAX_ADDENDS;
    if (goes_on && adds && list->promised < MAX_ADDENDS) {
        list->promised++;
        collect(terms, x->in[0], over, list, depth + 1);
        start = list->count;
        collect(terms, x->in[1], over, list, depth + 1);
    } else if (goes_on && x->op == KILN_OP_NEG) {
        collect(terms, x->in[0], over, list, depth + 1);
    } else if (goes_on && x->op == KILN_OP_WHERE && x->in[0]->is_static && !x->is_static &&
               (kiln_term_is(x->in[1], 0) || kiln_term_is(x->in[2], 0))) { /* a mask */
        int kept = kiln_term_is(x->in[2], 0) ? 1 : 2; /* a negated one has swapped its branches */
        kiln_term *mask = kept == 1 ? x->in[0] : F(NOT, x->in[0]);
        collect(terms, x->in[kept], over, list, depth + 1);
        for (int i = start; i < list->count; i++)
            list->items[i] = F(WHERE, mask, list->items[i], x->in[3 - kept]);
    } else if (goes_on && x->op == KILN_OP_MUL &&
               (distributes(x->in[0], over) || distributes(x->in[1], over))) {
        int k = !distributes(x->in[0], over);
        collect(terms, x->in[1 - k], over, list, depth + 1);
        for (int i = start; i < list->count; i++) list->items[i] = F(MUL, x->in[k], list->items[i]);
    } else {
        list->items[list->count++] = x;
    }
    bool negates = x->op == KILN_OP_SUB || x->op == KILN_OP_NEG;
    if (negates && list->items[start] != x)
        for (int i = start; i < list->count; i++) list->items[i] = F(NEG, list->items[i]);
}

static bool is_logarithm(const kiln_term *x, int depth) {
    if (x->op == KILN_OP_LOG || x->op == KILN_OP_LOG1P || x->op == KILN_OP_LGAMMA) return true;
    if (x->op == KILN_OP_CONSTANT) return depth == 0;
    bool scales = x->op == KILN_OP_NEG || x->op == KILN_OP_MUL || x->op == KILN_OP_WHERE;
    for (int i = 0; scales && depth < 3 && i < x->arity; i++)
        if (is_logarithm(x->in[i], depth + 1)) return true;
    return false;
}

static bool alike(const kiln_term *a, const kiln_term *b) {
    return a->is_static == b->is_static && kiln_axes_equal(a->axes, b->axes);
}

kiln_term *kiln_term_sum_apart(kiln_terms *terms, kiln_term *x, kiln_axes over, kiln_type type) {
    if (!varies(x, over)) return kiln_term_sum(terms, x, over, type);
    kiln_term *factor = kiln_term_constant(terms, 1, x->type);
    addends list = {.promised = 1};
    collect(terms, strip_factors(terms, x, over, &factor, 0), over, &list, 0);
    /* The parts of a sum of residuals, x - mean, would cancel in float32. Totals are added in
     * float64, and a logarithm marks a log density. */
    bool differ = false, safe = type == KILN_TYPE_F64 && !kiln_axes_minus(x->axes, over).count;
    for (int i = 0; i < list.count; i++) {
        differ |= !alike(list.items[i], list.items[0]);
        safe |= !alike(list.items[i], x) && is_logarithm(list.items[i], 0);
    }
    if (!differ || !safe) return kiln_term_sum(terms, x, over, type);
    kiln_term *fixed = kiln_term_constant(terms, 0, type), *changing = fixed;
    kiln_axes result = kiln_axes_minus(x->axes, over);
    for (int i = 0; i < list.count; i++) {
        kiln_term *first = list.items[i], *group = first;
        for (int j = i + 1; first && j < list.count; j++) {
            if (!list.items[j] || !alike(first, list.items[j])) continue;
            group = F(ADD, group, list.items[j]);
            list.items[j] = NULL;
        }
        if (!first) continue;
        kiln_term *part = kiln_term_sum(terms, group, over, type);
        kiln_term **side = kiln_axes_equal(part->axes, result) ? &changing : &fixed;
        *side = F(ADD, *side, part);
    }
    return F(MUL, kiln_term_cast(terms, factor, type), F(ADD, changing, fixed));
}
