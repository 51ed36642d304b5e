/* Reverse-mode differentiation of terms. A gradient is more terms.
 *
 * Each adjoint carries a guard, the condition under which the term affects the result at all. The
 * guard is applied last, where the adjoint is summed, so that 0 * NaN from a branch that was not
 * taken, or a row that was masked, never forms. Nor does it form where a zero in the data meets an
 * infinite slope, as under a root: such an element is constant, and its slope counts as 0. */
#include "tensor/graph/cells.h"
#include "tensor/terms/accuracy.h"
#include "tensor/terms/ordered.h"

#include <math.h>

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

/* How far a guard is taken apart. Its parts are shared, so the work may double at each level. */
enum { DEEPEST_GUARD = 10, DEEPEST_WEIGHT = 16 };

typedef struct adjoint {
    kiln_term *guard, *value; /* the value is NULL where nothing flows */
} adjoint;

typedef enum completeness { UNEXAMINED, COMPLETE, INCOMPLETE } completeness;
typedef enum weighting { UNWEIGHED, UNWEIGHTED, WEIGHTED } weighting;

struct kiln_gradients {
    adjoint *of;
    completeness *data_of;
    weighting *weights_of;
    kiln_extremes *extremes;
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
        bool missing = x->op == KILN_OP_ARRAY && x->node->kind != KILN_INT &&
                       kiln_array_contents(x->node) & KILN_HOLDS_NOT_FINITE;
        for (int i = 0; i < x->arity && !missing; i++)
            missing = reads_missing_data(gradients, x->in[i]);
        gradients->data_of[x->id] = missing ? INCOMPLETE : COMPLETE;
    }
    return gradients->data_of[x->id] == INCOMPLETE;
}

bool kiln_term_has_choice(const kiln_terms *terms, const kiln_term *x) {
    for (int i = 0; i < x->axes.count; i++)
        if (terms->axes[x->axes.ids[i]].label <= KILN_CHOICE_LABEL) return true;
    return false;
}

static adjoint guarded_by_value(kiln_terms *terms, kiln_term *value) {
    return (adjoint){F(NOT, F(EQ, value, kiln_term_constant(terms, 0, value->type))), value};
}

/* An adjoint that was summed or scattered has spent its guard, and is 0 for the elements of x that
 * nothing used. Guarding by that costs a comparison, which a term that cannot be NaN is spared. */
static adjoint guarded_anew(kiln_terms *terms, kiln_gradients *gradients, const kiln_term *x,
                            kiln_term *value) {
    bool needed = reads_missing_data(gradients, x) || kiln_term_has_choice(terms, x) ||
                  kiln_may_be_undefined(gradients->extremes, x);
    return needed ? guarded_by_value(terms, value) : unguarded(terms, value);
}

/* A condition without those axes that holds wherever the guard does, such as a row's mask. */
static kiln_term *outliving(kiln_terms *terms, kiln_term *guard, kiln_axes summed, int depth) {
    if (!kiln_axes_common(guard->axes, summed).count) return guard;
    kiln_term *always = kiln_term_constant(terms, 1, KILN_TYPE_BOOL);
    if (!depth || (guard->op != KILN_OP_AND && guard->op != KILN_OP_OR)) return always;
    return KILN_APPLY(terms, guard->op, outliving(terms, guard->in[0], summed, depth - 1),
                      outliving(terms, guard->in[1], summed, depth - 1));
}

/* Adds to x's adjoint a contribution that is a function of `axes`. */
static void contribute(kiln_terms *terms, kiln_gradients *gradients, kiln_term *x, adjoint part,
                       kiln_axes axes) {
    kiln_axes extra = kiln_axes_minus(axes, x->axes);
    if (kiln_axes_common(part.guard->axes, extra).count) {
        kiln_term *rest = outliving(terms, part.guard, extra, DEEPEST_GUARD);
        part = guarded_anew(terms, gradients, x,
                            kiln_term_sum(terms, guarded(terms, part), extra, x->type));
        part.guard = F(AND, rest, part.guard);
    } else if (extra.count) {
        part.value = kiln_term_sum(terms, part.value, extra, x->type);
    }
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

/* Elements of a matrix mix, so the guard that goes on is that of any of them. */
static adjoint through_triangular(kiln_terms *terms, kiln_gradients *gradients, kiln_term *y,
                                  int operand, kiln_axes *axes) {
    adjoint g = gradients->of[y->id];
    kiln_axes mixed = kiln_axes_common(g.guard->axes, kiln_axes_of_dims(terms, y->dims));
    kiln_term *used = g.guard;
    if (mixed.count) {
        kiln_term *uses =
            kiln_term_sum(terms, kiln_term_cast(terms, used, y->type), mixed, y->type);
        used = guarded_by_value(terms, uses).guard;
    }
    kiln_term *value = kiln_triangular_derivative(terms, y, guarded(terms, g), used, operand, axes);
    return kiln_axes_within(used->axes, *axes)
               ? (adjoint){used, value}
               : guarded_anew(terms, gradients, y->in[operand], value);
}

/* ---- Zeros ---- */

/* The operand at which a logarithm is minus infinity. */
static double root_of(const kiln_term *logarithm) { return logarithm->op == KILN_OP_LOG ? 0 : -1; }

/* Whether x is the logarithm of a weight that the variables can bring to exactly 0. */
static bool is_log_weight(kiln_gradients *gradients, const kiln_term *x) {
    return (x->op == KILN_OP_LOG || x->op == KILN_OP_LOG1P) &&
           kiln_may_cross(gradients->extremes, x->in[0], root_of(x));
}

/* The product stays one of two operands, so that a sum of it is still a matrix product. */
static kiln_term *through_elementwise(kiln_terms *terms, kiln_gradients *gradients, kiln_term *y,
                                      kiln_term *g, int operand) {
    kiln_term *zero = kiln_term_constant(terms, 0, y->type);
    kiln_term *one = kiln_term_constant(terms, 1, y->type);
    kiln_term *slope = kiln_ops[y->op].derivative(terms, y, one, operand);
    if (!slope) return NULL;
    if (kiln_may_be_infinite(gradients->extremes, slope)) {
        kiln_term *finite = F(LT, F(ABS, slope), kiln_term_constant(terms, INFINITY, y->type));
        return F(MUL, g, F(WHERE, finite, slope, zero));
    }
    kiln_term *value = kiln_ops[y->op].derivative(terms, y, g, operand);
    return !g->is_static && is_log_weight(gradients, y) ? F(WHERE, F(EQ, g, zero), zero, value)
                                                        : value;
}

static bool is_addend(const kiln_term *x, int operand) {
    if (x->op == KILN_OP_ADD || x->op == KILN_OP_WHERE) return x->in[operand]->is_active;
    return !operand && (x->op == KILN_OP_SUB || x->op == KILN_OP_GATHER || kiln_term_picked_at(x));
}

static bool adds_log_weight(kiln_gradients *gradients, const kiln_term *x) {
    if (gradients->weights_of[x->id] == UNWEIGHED) {
        bool found = is_log_weight(gradients, x);
        for (int i = 0; i < x->arity && !found; i++)
            found = is_addend(x, i) && adds_log_weight(gradients, x->in[i]);
        gradients->weights_of[x->id] = found ? WEIGHTED : UNWEIGHTED;
    }
    return gradients->weights_of[x->id] == WEIGHTED;
}

static bool tests_for(const kiln_term *test, const kiln_term *bound) {
    while (test->op == KILN_OP_OR) /* of a chain of tests, one link is a test itself */
        test = test->in[test->in[0]->op == KILN_OP_OR];
    return (test->op == KILN_OP_EQ || test->op == KILN_OP_LT) && test->in[1] == bound;
}

/* Whether x only restates or floors its last operand where that is minus infinity. */
static bool is_floor(const kiln_term *x) {
    return x->in[1]->op == KILN_OP_CONSTANT && x->in[1]->value <= -1e30 &&
           tests_for(x->in[0], x->in[1]);
}

/* A term exp(x + others) of a mixture, whose adjoint is `g` over `axes`. */
typedef struct component {
    adjoint g;
    kiln_term *others;
    kiln_axes axes;
} component;

/* It stays finite, since a mask may yet multiply it by 0, and an impossible value's density may be
 * anything. */
static adjoint slope_in_weight(kiln_terms *terms, component c) {
    kiln_type type = c.others->type;
    kiln_term *most = kiln_term_constant(terms, type == KILN_TYPE_F32 ? 60 : 600, type);
    kiln_term *exponent = F(WHERE, F(ISNAN, c.others), kiln_term_constant(terms, -INFINITY, type),
                            F(MINIMUM, c.others, most));
    return (adjoint){c.g.guard, F(MUL, c.g.value, F(EXP, exponent))};
}

/* exp(log w + others) has the slope exp(others) in w, which at w = 0 the chain rule loses. */
static void through_zero_weights(kiln_terms *terms, kiln_gradients *gradients, kiln_term *x,
                                 component c, int depth) {
    if (!depth || !adds_log_weight(gradients, x)) return;
    if (is_log_weight(gradients, x)) {
        kiln_term *is_zero = F(EQ, x->in[0], kiln_term_constant(terms, root_of(x), x->type));
        c.g.guard = F(AND, c.g.guard, is_zero);
        contribute(terms, gradients, x->in[0], slope_in_weight(terms, c), c.axes);
        return;
    }
    for (int i = 0; i < x->arity; i++) {
        if (!is_addend(x, i) || !adds_log_weight(gradients, x->in[i])) continue;
        component inner = c;
        if (x->op == KILN_OP_ADD || x->op == KILN_OP_SUB) {
            inner.others = KILN_APPLY(terms, x->op, c.others, x->in[!i]);
        } else if (x->op == KILN_OP_WHERE && !is_floor(x)) {
            inner.g.guard = F(AND, c.g.guard, choice(terms, x, i));
        } else if (x->op == KILN_OP_SUM) {
            inner.axes = kiln_axes_union(terms, c.axes, x->over);
            if (kiln_axes_common(c.axes, x->over).count) continue;
        } else if (x->op == KILN_OP_GATHER) {
            kiln_term *sum = kiln_term_sum(terms, guarded(terms, slope_in_weight(terms, c)),
                                           kiln_axes_minus(c.axes, x->axes), x->type);
            sum = kiln_term_scatter(terms, sum, kiln_indices_of(x), x->origin);
            inner = (component){unguarded(terms, sum), kiln_term_constant(terms, 0, x->type),
                                x->in[0]->axes};
        }
        through_zero_weights(terms, gradients, x->in[i], inner, depth - 1);
    }
}

/* ---- The sweep ---- */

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
    } else if (kiln_op_is_triangular(y->op)) {
        g = through_triangular(terms, gradients, y, operand, &axes);
    } else if (y->op == KILN_OP_HISTORY) {
        gradients->of[x->id] = g; /* only a mark: the scan reads its histories' own */
        return;
    } else if (chosen) {
        g.guard = F(AND, g.guard, chosen);
        axes = y->axes;
    } else if (kiln_ops[y->op].derivative) {
        /* Towards minus infinity, all three are the exponential. */
        if (y->op == KILN_OP_EXP || y->op == KILN_OP_SOFTPLUS || y->op == KILN_OP_SIGMOID)
            through_zero_weights(terms, gradients, x,
                                 (component){g, kiln_term_constant(terms, 0, y->type), y->axes},
                                 DEEPEST_WEIGHT);
        g.value = through_elementwise(terms, gradients, y, g.value, operand);
        if (!g.value) return;
        axes = y->axes;
    } else {
        return;
    }
    contribute(terms, gradients, x, g, axes);
}

static kiln_gradients *new_gradients(kiln_terms *terms, int count, kiln_extremes *extremes) {
    kiln_gradients *gradients = KILN_NEW(&terms->arena, kiln_gradients, 1);
    gradients->count = count;
    gradients->of = KILN_NEW(&terms->arena, adjoint, count);
    gradients->data_of = KILN_NEW(&terms->arena, completeness, count);
    gradients->weights_of = KILN_NEW(&terms->arena, weighting, count);
    gradients->extremes = extremes;
    return gradients;
}

static void through_scan(kiln_terms *terms, kiln_gradients *gradients, kiln_term *scan);

/* Passes on the adjoints of the terms from `lowest` up, but for the holds that have this tag. */
static void sweep(kiln_terms *terms, kiln_gradients *gradients, int lowest, int tag) {
    for (int id = gradients->count - 1; id >= lowest; id--) {
        kiln_term *y = terms->all[id];
        if (!gradients->of[id].value || (y->op == KILN_OP_HOLD && y->value == tag)) continue;
        if (y->op == KILN_OP_SCAN) through_scan(terms, gradients, y);
        for (int i = 0; y->op != KILN_OP_SCAN && i < y->arity; i++)
            if (y->in[i]->is_active) propagate(terms, gradients, y, i);
    }
}

/* ---- Scans ---- */

/* A scan's body for all its steps at once, as a function of the carries that it found. */
typedef struct unrolled {
    kiln_term *scan, **found, **nexts;
    kiln_extremes *extremes;
    int count, tag;
    bool masked; /* some steps may count for nothing, and compute anything from their padding */
} unrolled;

static unrolled unroll(kiln_terms *terms, kiln_term *scan, kiln_extremes *extremes) {
    int count = scan->parts->count;
    unrolled body = {scan,
                     KILN_NEW(&terms->arena, kiln_term *, count),
                     KILN_NEW(&terms->arena, kiln_term *, count),
                     extremes,
                     count,
                     scan->id + 1,
                     false};
    kiln_replacement *held = KILN_NEW(&terms->arena, kiln_replacement, count);
    for (int k = 0; k < count; k++) {
        kiln_term *before = kiln_term_history(terms, scan, k, false);
        body.found[k] = kiln_term_spread(terms, KILN_OP_HOLD, before, before->axes, body.tag);
        body.nexts[k] = scan->parts->carries[k].next;
        held[k] = (kiln_replacement){scan->parts->carries[k].carry, body.found[k]};
    }
    kiln_terms_replace(terms, body.nexts, count, scan->axis, held, count);
    return body;
}

/* The adjoints of what the body reads, given those of its next values. All that it reads but its
 * carries is older than the scan. */
static kiln_gradients *through_body(kiln_terms *terms, const unrolled *body, kiln_term **seeds) {
    kiln_gradients *inner = new_gradients(terms, terms->count, body->extremes);
    for (int k = 0; k < body->count; k++) {
        if (!body->nexts[k]->is_active) continue;
        adjoint seed = body->masked ? guarded_by_value(terms, seeds[k])
                                    : guarded_anew(terms, inner, body->nexts[k], seeds[k]);
        contribute(terms, inner, body->nexts[k], seed, body->found[k]->axes);
    }
    sweep(terms, inner, body->scan->id + 1, body->tag);
    return inner;
}

static kiln_term *of_history(kiln_terms *terms, const kiln_gradients *gradients, kiln_term *scan,
                             int carry, bool after) {
    return kiln_gradient_of(terms, gradients, kiln_term_history(terms, scan, carry, after));
}

static bool is_masked(kiln_terms *terms, const kiln_gradients *gradients, kiln_term *scan) {
    for (int i = 0; i < 2 * scan->parts->count; i++) {
        int id = kiln_term_history(terms, scan, i / 2, i % 2)->id;
        const adjoint *g = id < gradients->count ? &gradients->of[id] : NULL;
        if (g && g->value && !kiln_term_is(g->guard, 1)) return true;
    }
    return false;
}

/* A scan in the other direction carries the adjoints, and is linear in them. The gradients of all
 * else then follow from its histories, for all steps at once. */
static void through_scan(kiln_terms *terms, kiln_gradients *gradients, kiln_term *scan) {
    int64_t length = terms->axes[scan->axis].size;
    if (!length) return;
    unrolled body = unroll(terms, scan, gradients->extremes);
    body.masked = is_masked(terms, gradients, scan);
    kiln_carry *carries = KILN_NEW(&terms->arena, kiln_carry, body.count);
    kiln_term **seeds = KILN_NEW(&terms->arena, kiln_term *, body.count);
    for (int k = 0; k < body.count; k++) {
        const kiln_term *like = scan->parts->carries[k].carry;
        carries[k].carry =
            kiln_term_carry(terms, like->node, body.tag, scan->axis, like->axes, like->type);
        carries[k].initial = kiln_term_constant(terms, 0, like->type);
        seeds[k] = F(ADD, carries[k].carry, of_history(terms, gradients, scan, k, true));
    }
    kiln_gradients *inner = through_body(terms, &body, seeds);
    for (int k = 0; k < body.count; k++)
        carries[k].next = F(ADD, kiln_gradient_of(terms, inner, body.found[k]),
                            of_history(terms, gradients, scan, k, false));
    kiln_term *back = kiln_term_scan(terms, carries, body.count, scan->value == 0);

    kiln_indices first = {0};
    kiln_indices_set(terms, &first, scan->axis,
                     kiln_term_constant(terms, scan->value ? (double)length - 1 : 0,
                                        kiln_term_iota(terms, scan->axis)->type));
    for (int k = 0; k < body.count; k++) {
        seeds[k] = F(ADD, kiln_term_history(terms, back, k, false),
                     of_history(terms, gradients, scan, k, true));
        kiln_term *initial = scan->parts->carries[k].initial;
        kiln_term *g =
            kiln_term_gather(terms, kiln_term_history(terms, back, k, true), first, scan->origin);
        if (initial->is_active)
            contribute(terms, gradients, initial, guarded_anew(terms, gradients, initial, g),
                       g->axes);
    }
    inner = through_body(terms, &body, seeds);
    for (int id = 0; id < scan->id; id++)
        if (inner->of[id].value)
            contribute(terms, gradients, terms->all[id], inner->of[id], terms->all[id]->axes);
}

kiln_gradients *kiln_differentiate(kiln_terms *terms, kiln_term *scalar) {
    kiln_gradients *gradients = new_gradients(terms, scalar->id + 1, kiln_extremes_create(terms));
    if (scalar->is_active)
        gradients->of[scalar->id] = unguarded(terms, kiln_term_constant(terms, 1, scalar->type));
    sweep(terms, gradients, 0, -1);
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
