/* Reverse-mode differentiation of terms. A gradient is more terms.
 *
 * Each adjoint carries a guard, the condition under which the term affects the result at all. The
 * guard is applied last, where the adjoint is summed, so that 0 * NaN from a branch that was not
 * taken, or a row that was masked, never forms. */
#include "tensor/terms/term.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

typedef struct adjoint {
    kiln_term *guard, *value; /* the value is NULL where nothing flows */
} adjoint;

typedef enum completeness { UNEXAMINED, COMPLETE, INCOMPLETE } completeness;

struct kiln_gradients {
    adjoint *of;
    completeness *data_of;
    int count;
};

static kiln_term *guarded(kiln_terms *terms, adjoint a) {
    return F(WHERE, a.guard, a.value, kiln_term_constant(terms, 0, a.value->type));
}

static adjoint unguarded(kiln_terms *terms, kiln_term *value) {
    return (adjoint){kiln_term_constant(terms, 1, KILN_TYPE_BOOL), value};
}

static bool reads_missing_data(kiln_gradients *gradients, const kiln_term *x) {
    if (gradients->data_of[x->id] == UNEXAMINED) {
        bool missing = x->op == KILN_OP_ARRAY && !kiln_array_is_finite(x->node);
        for (int i = 0; i < x->arity && !missing; i++)
            missing = reads_missing_data(gradients, x->in[i]);
        gradients->data_of[x->id] = missing ? INCOMPLETE : COMPLETE;
    }
    return gradients->data_of[x->id] == INCOMPLETE;
}

/* Some of a choice's values may be impossible, and what is computed from those may be anything. */
static bool has_choice(const kiln_terms *terms, const kiln_term *x) {
    for (int i = 0; i < x->axes.count; i++)
        if (terms->axes[x->axes.ids[i]].label <= KILN_CHOICE_LABEL) return true;
    return false;
}

/* An adjoint that was summed or scattered has spent its guard, and is 0 for the elements of x that
 * nothing used. Guarding by that costs a comparison, which complete data is spared. */
static adjoint guarded_anew(kiln_terms *terms, kiln_gradients *gradients, const kiln_term *x,
                            kiln_term *value) {
    if (!reads_missing_data(gradients, x) && !has_choice(terms, x)) return unguarded(terms, value);
    return (adjoint){F(NOT, F(EQ, value, kiln_term_constant(terms, 0, value->type))), value};
}

/* Adds to x's adjoint a contribution that is a function of `axes`. */
static void contribute(kiln_terms *terms, kiln_gradients *gradients, kiln_term *x, adjoint part,
                       kiln_axes axes) {
    kiln_axes extra = kiln_axes_minus(axes, x->axes);
    if (kiln_axes_common(part.guard->axes, extra).count)
        part = guarded_anew(terms, gradients, x,
                            kiln_term_sum(terms, guarded(terms, part), extra, x->type));
    else if (extra.count)
        part.value = kiln_term_sum(terms, part.value, extra, x->type);
    adjoint *total = &gradients->of[x->id];
    if (!total->value)
        *total = part;
    else if (total->guard == part.guard)
        total->value = F(ADD, total->value, part.value);
    else
        *total = (adjoint){F(OR, total->guard, part.guard),
                           F(ADD, guarded(terms, *total), guarded(terms, part))};
}

/* The condition under which an op that chooses between operands takes this one, or NULL. */
static kiln_term *choice(kiln_terms *terms, kiln_term *y, int operand) {
    switch (y->op) {
    case KILN_OP_WHERE: return operand == 1 ? y->in[0] : F(NOT, y->in[0]);
    case KILN_OP_MINIMUM:
    case KILN_OP_MAXIMUM: {
        /* Not by equality with y, which may be stored while its operands are rounded anew. */
        int larger = y->op == KILN_OP_MINIMUM;
        kiln_term *first = F(LE, y->in[1 - larger], y->in[larger]);
        return operand == 0 ? first : F(NOT, first);
    }
    default: return NULL;
    }
}

/* Tied maxima share the gradient. */
static adjoint through_max(kiln_terms *terms, kiln_term *y, adjoint g) {
    kiln_term *hit = F(EQ, y->in[0], y);
    kiln_term *ties = kiln_term_sum(terms, kiln_term_cast(terms, hit, y->type), y->over, y->type);
    return (adjoint){F(AND, g.guard, hit), F(DIV, g.value, ties)};
}

static void propagate(kiln_terms *terms, kiln_gradients *gradients, kiln_term *y, int operand) {
    adjoint g = gradients->of[y->id];
    kiln_term *x = y->in[operand], *chosen = choice(terms, y, operand);
    kiln_axes axes = x->axes;
    if (y->op == KILN_OP_SUM) {
        g.value = kiln_term_cast(terms, g.value, x->type);
    } else if (y->op == KILN_OP_MAX) {
        g = through_max(terms, y, g);
    } else if (y->op == KILN_OP_GATHER) {
        g = guarded_anew(
            terms, gradients, x,
            kiln_term_scatter(terms, guarded(terms, g), kiln_indices_of(y), y->origin));
    } else if (y->op == KILN_OP_SCATTER) {
        g = unguarded(terms,
                      kiln_term_gather(terms, guarded(terms, g), kiln_indices_of(y), y->origin));
        axes = y->over;
    } else if (chosen) {
        g.guard = F(AND, g.guard, chosen);
        axes = y->axes;
    } else if (kiln_ops[y->op].derivative) {
        g.value = kiln_ops[y->op].derivative(terms, y, g.value, operand);
        axes = y->axes;
    } else {
        return;
    }
    contribute(terms, gradients, x, g, axes);
}

kiln_gradients *kiln_differentiate(kiln_terms *terms, kiln_term *scalar) {
    kiln_gradients *gradients = KILN_NEW(&terms->arena, kiln_gradients, 1);
    gradients->count = scalar->id + 1;
    gradients->of = KILN_NEW(&terms->arena, adjoint, gradients->count);
    gradients->data_of = KILN_NEW(&terms->arena, completeness, gradients->count);
    if (scalar->is_active)
        gradients->of[scalar->id] = unguarded(terms, kiln_term_constant(terms, 1, scalar->type));
    for (int id = scalar->id; id >= 0; id--) {
        kiln_term *y = terms->all[id];
        for (int i = 0; gradients->of[id].value && i < y->arity; i++)
            if (y->in[i]->is_active) propagate(terms, gradients, y, i);
    }
    return gradients;
}

kiln_term *kiln_gradient_of(kiln_terms *terms, const kiln_gradients *gradients, kiln_term *x) {
    if (x->id < gradients->count && gradients->of[x->id].value)
        return guarded(terms, gradients->of[x->id]);
    if (x->was_batched) {
        kiln_fail("a held tensor that depends on draws has a gradient only within one particle");
        kiln_arena_escape(&terms->arena);
    }
    return kiln_term_constant(terms, 0, x->type);
}
