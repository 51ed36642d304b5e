/* Building elementwise terms, with the algebra that makes them cheaper. A rule may change rounding
 * and may avoid an overflow, but never turns a value outside an op's domain into a number. */
#include "tensor/terms/accuracy.h"

#include <assert.h>
#include <math.h>

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

kiln_term *kiln_term_plain(kiln_terms *terms, kiln_op op, kiln_type type, kiln_term *const *in) {
    kiln_term term = {.op = op, .type = type, .arity = kiln_ops[op].arity};
    for (int i = 0; i < term.arity; i++) {
        assert(in[i]);
        term.in[i] = in[i];
        term.axes = kiln_axes_union(terms, term.axes, in[i]->axes);
    }
    return kiln_term_intern(terms, term);
}

kiln_term *kiln_term_cast(kiln_terms *terms, kiln_term *x, kiln_type type) {
    if (x->type == type) return x;
    if (x->op == KILN_OP_CONSTANT) return kiln_term_constant(terms, x->value, type);
    if (x->op == KILN_OP_CAST && x->type == KILN_TYPE_F64) /* which lost nothing */
        return kiln_term_cast(terms, x->in[0], type);
    bool narrows_data = x->op == KILN_OP_ARRAY && kiln_type_is_real(x->type) && type < x->type;
    if (!narrows_data && x->op != KILN_OP_SIZE)
        return kiln_term_plain(terms, KILN_OP_CAST, type, (kiln_term *[KILN_MAX_OPERANDS]){x});
    kiln_term converted = *x; /* when it is bound */
    converted.type = type;
    return kiln_term_intern(terms, converted);
}

static bool is(const kiln_term *term, kiln_op op) { return term->op == op; }

/* The operand of `term` that is not `known`, if `term` is that op on it. */
static kiln_term *other_of(const kiln_term *term, kiln_op op, const kiln_term *known) {
    if (!is(term, op)) return NULL;
    return term->in[0] == known ? term->in[1] : term->in[1] == known ? term->in[0] : NULL;
}

/* The a of 1 + exp(a), or NULL. */
static kiln_term *log_odds_in(const kiln_term *x) {
    for (int i = 0; i < 2 && is(x, KILN_OP_ADD); i++)
        if (kiln_term_is(x->in[i], 1) && is(x->in[!i], KILN_OP_EXP)) return x->in[!i]->in[0];
    return NULL;
}

/* Whether they are x mod n and n floor(x / n), as where one reshape undoes another. */
static bool are_digits(const kiln_term *low, const kiln_term *high) {
    if (!is(low, KILN_OP_MOD) || kiln_type_is_real(low->type) ||
        !is(low->in[1], KILN_OP_CONSTANT) || low->in[1]->value <= 0)
        return false;
    const kiln_term *quotient = other_of(high, KILN_OP_MUL, low->in[1]);
    return quotient && is(quotient, KILN_OP_FLOOR_DIV) && quotient->in[0] == low->in[0] &&
           quotient->in[1] == low->in[1];
}

static kiln_term *simplify_add(kiln_terms *terms, kiln_term *a, kiln_term *b) {
    if (kiln_term_is(a, 0) || kiln_term_is(b, 0)) return kiln_term_is(a, 0) ? b : a;
    if (are_digits(a, b) || are_digits(b, a)) return (is(a, KILN_OP_MOD) ? a : b)->in[0];
    if (is(b, KILN_OP_NEG)) return F(SUB, a, b->in[0]);
    return is(a, KILN_OP_NEG) ? F(SUB, b, a->in[0]) : NULL;
}

static kiln_term *simplify_sub(kiln_terms *terms, kiln_term *a, kiln_term *b) {
    if (kiln_term_is(b, 0)) return a;
    if (kiln_term_is(a, 0)) return F(NEG, b);
    if (is(b, KILN_OP_NEG)) return F(ADD, a, b->in[0]);
    if (is(a, KILN_OP_NEG)) return F(NEG, F(ADD, a->in[0], b));
    /* A guide scores its own draw: (loc + noise) - loc would cancel badly. */
    return b->is_static ? NULL : other_of(a, KILN_OP_ADD, b);
}

/* (x * j) * k becomes x * (j * k) if the second product leaves a loop or is a constant. */
static kiln_term *regroup(kiln_terms *terms, kiln_term *product, kiln_term *k) {
    for (int i = 0; i < 2 && is(product, KILN_OP_MUL); i++) {
        kiln_term *x = product->in[i], *j = product->in[1 - i];
        kiln_axes both = kiln_axes_union(terms, j->axes, k->axes);
        bool leaves = both.count < x->axes.count && kiln_axes_within(both, x->axes);
        if (leaves || (is(j, KILN_OP_CONSTANT) && is(k, KILN_OP_CONSTANT)))
            return F(MUL, x, F(MUL, j, k));
    }
    return NULL;
}

static kiln_term *simplify_mul(kiln_terms *terms, kiln_term *a, kiln_term *b) {
    if (a == b) return F(SQUARE, a);
    for (int turn = 0; turn < 2; turn++) {
        kiln_term *x = turn ? b : a, *k = turn ? a : b, *found;
        if (kiln_term_is(k, 1)) return x;
        if (kiln_term_is(k, -1)) return F(NEG, x);
        if (kiln_term_is(k, 0) && !kiln_type_is_real(k->type)) return k;
        if (is(k, KILN_OP_NEG)) return F(NEG, F(MUL, x, k->in[0]));
        if ((found = regroup(terms, x, k))) return found;
    }
    return NULL;
}

static kiln_term *simplify_div(kiln_terms *terms, kiln_term *a, kiln_term *b) {
    if (kiln_term_is(b, 1)) return a;
    if (kiln_term_is(a, 1)) return F(RECIPROCAL, b);
    if (is(a, KILN_OP_EXP) && log_odds_in(b) == a->in[0]) return F(SIGMOID, a->in[0]);
    if (a->is_static && b->is_static) return NULL; /* data stays exact: 49 / 49 is 1 */
    if (is(a, KILN_OP_NEG)) return F(NEG, F(DIV, a->in[0], b));
    kiln_term *rest = b->is_static ? NULL : other_of(a, KILN_OP_MUL, b);
    if (rest) return rest;
    bool leaves =
        is(b, KILN_OP_CONSTANT) || is(a, KILN_OP_CONSTANT) || !kiln_axes_within(a->axes, b->axes);
    return leaves ? F(MUL, a, F(RECIPROCAL, b)) : NULL;
}

kiln_term *kiln_term_unrounded(kiln_term *x) {
    kiln_term *inner = x;
    while (is(inner, KILN_OP_KEEP_POSITIVE) || is(inner, KILN_OP_KEEP_BELOW_ONE))
        inner = inner->in[0];
    return is(inner, KILN_OP_EXP) || is(inner, KILN_OP_SIGMOID) ? inner : x;
}

bool kiln_term_is_check(const kiln_term *x) {
    return is(x, KILN_OP_WHERE) && kiln_term_is(x->in[1], 0) && is(x->in[2], KILN_OP_CONSTANT) &&
           isnan(x->in[2]->value);
}

int kiln_term_find_check(const kiln_term *x) {
    for (int i = 0; i < 2 && is(x, KILN_OP_ADD); i++)
        if (kiln_term_is_check(x->in[i])) return i;
    return -1;
}

kiln_term *kiln_term_picked_at(const kiln_term *x) {
    if (!is(x, KILN_OP_SUM) || x->over.count != 1) return NULL;
    const kiln_term *choice = x->in[0];
    if (!is(choice, KILN_OP_WHERE) || !is(choice->in[0], KILN_OP_EQ) ||
        !kiln_term_is(choice->in[2], 0))
        return NULL;
    for (int i = 0; i < 2; i++) {
        kiln_term *positions = choice->in[0]->in[i], *at = choice->in[0]->in[!i];
        if (is(positions, KILN_OP_IOTA) && positions->axis == x->over.ids[0] &&
            !kiln_axes_has(at->axes, positions->axis))
            return at;
    }
    return NULL;
}

/* A check moves outside a logarithm, which can then meet the draw behind it. */
static kiln_term *past_check(kiln_terms *terms, kiln_op op, kiln_term *x) {
    bool negated = is(x, KILN_OP_NEG);
    kiln_term *sum = negated ? x->in[0] : x;
    int at = kiln_term_find_check(sum);
    if (at < 0) return NULL;
    kiln_term *check = sum->in[at], *rest = sum->in[!at];
    return F(ADD, KILN_APPLY(terms, op, negated ? F(NEG, rest) : rest), check);
}

static kiln_term *simplify_unary(kiln_terms *terms, kiln_op op, kiln_term *x) {
    kiln_term *moved = op == KILN_OP_LOG || op == KILN_OP_LOG1P ? past_check(terms, op, x) : NULL;
    if (moved) return moved;
    if (op == KILN_OP_LOG) x = kiln_term_unrounded(x);
    kiln_term *inner = x->in[0];
    switch (op) {
    case KILN_OP_NEG:
    case KILN_OP_NOT: return is(x, op) ? inner : NULL;
    case KILN_OP_SQUARE:
    case KILN_OP_ABS:
    case KILN_OP_POISON: return is(x, KILN_OP_NEG) ? KILN_APPLY(terms, op, inner) : NULL;
    case KILN_OP_RECIPROCAL: return log_odds_in(x) ? F(SIGMOID, F(NEG, log_odds_in(x))) : NULL;
    case KILN_OP_LOG:
        if (is(x, KILN_OP_EXP)) return inner;
        if (log_odds_in(x)) return F(SOFTPLUS, log_odds_in(x));
        return is(x, KILN_OP_SIGMOID) ? F(NEG, F(SOFTPLUS, F(NEG, inner))) : NULL;
    case KILN_OP_LOG1P:
        if (is(x, KILN_OP_EXP)) return F(SOFTPLUS, inner);
        if (!is(x, KILN_OP_NEG) || !is(kiln_term_unrounded(inner), KILN_OP_SIGMOID)) return NULL;
        return F(NEG, F(SOFTPLUS, kiln_term_unrounded(inner)->in[0]));
    case KILN_OP_ISNAN:
        return kiln_type_is_real(x->type) ? NULL : kiln_term_constant(terms, 0, KILN_TYPE_BOOL);
    case KILN_OP_DETACH: return x->is_active || x->open.count ? NULL : x;
    default: return NULL;
    }
}

static bool opposite(const kiln_term *a, const kiln_term *b) {
    return (is(a, KILN_OP_NOT) && a->in[0] == b) || (is(b, KILN_OP_NOT) && b->in[0] == a);
}

/* Gradients join the conditions of the branches they come from; these rules undo that. */
static kiln_term *simplify_logic(kiln_terms *terms, kiln_op op, kiln_term *a, kiln_term *b) {
    bool decisive = op == KILN_OP_OR;
    if (a == b || kiln_term_is(b, !decisive)) return a;
    if (kiln_term_is(a, !decisive)) return b;
    if (kiln_term_is(a, decisive) || kiln_term_is(b, decisive) || opposite(a, b))
        return kiln_term_constant(terms, decisive, KILN_TYPE_BOOL);
    if (op == KILN_OP_AND) return NULL;
    if (other_of(b, KILN_OP_AND, a)) return a;
    if (other_of(a, KILN_OP_AND, b)) return b;
    for (int i = 0; i < 2 && is(a, KILN_OP_AND); i++) {
        kiln_term *rest = other_of(b, KILN_OP_AND, a->in[i]);
        if (rest) return F(AND, a->in[i], F(OR, a->in[1 - i], rest));
    }
    return NULL;
}

/* A choice between two tails computes only one. */
static kiln_term *one_tail(kiln_terms *terms, kiln_term *condition, kiln_term *a, kiln_term *b) {
    if (a->op != b->op) return NULL;
    if (is(a, KILN_OP_NEG)) {
        kiln_term *tail = one_tail(terms, condition, a->in[0], b->in[0]);
        return tail ? F(NEG, tail) : NULL;
    }
    bool is_tail = is(a, KILN_OP_SOFTPLUS) || is(a, KILN_OP_NORMAL_LOG_CDF);
    if (!is_tail || !kiln_axes_within(condition->axes, a->axes) ||
        !kiln_axes_equal(a->axes, b->axes))
        return NULL;
    return KILN_APPLY(terms, a->op, F(WHERE, condition, a->in[0], b->in[0]));
}

static kiln_term *simplify_where(kiln_terms *terms, kiln_term *const *in) {
    if (is(in[0], KILN_OP_CONSTANT)) return in[0]->value != 0 ? in[1] : in[2];
    if (in[1] == in[2]) return in[1];
    return is(in[0], KILN_OP_NOT) ? F(WHERE, in[0]->in[0], in[2], in[1])
                                  : one_tail(terms, in[0], in[1], in[2]);
}

/* A value that is computed twice may round differently, where only one of the loops fuses a
 * multiply-add, and then no element equals the maximum. So both sides read one stored copy. */
static kiln_term *find_extreme(kiln_terms *terms, kiln_term *x, kiln_term *extreme) {
    if (is(extreme, KILN_OP_NEG) && is(extreme->in[0], KILN_OP_MAX)) { /* a minimum */
        x = F(NEG, x);
        extreme = extreme->in[0];
    }
    if (!is(extreme, KILN_OP_MAX) || extreme->in[0] != x || !x->arity || is(x, KILN_OP_COPY))
        return NULL;
    kiln_term *copy = kiln_term_spread(terms, KILN_OP_COPY, x, x->axes, 0);
    return F(EQ, copy, kiln_term_max(terms, copy, extreme->over));
}

static kiln_term *simplify_eq(kiln_terms *terms, kiln_term *a, kiln_term *b) {
    if (!kiln_type_is_real(a->type)) return NULL;
    kiln_term *found = find_extreme(terms, a, b);
    return found ? found : find_extreme(terms, b, a);
}

static kiln_term *simplify(kiln_terms *terms, kiln_op op, kiln_term *const *in) {
    switch (op) {
    case KILN_OP_ADD: return simplify_add(terms, in[0], in[1]);
    case KILN_OP_SUB: return simplify_sub(terms, in[0], in[1]);
    case KILN_OP_MUL: return simplify_mul(terms, in[0], in[1]);
    case KILN_OP_DIV: return simplify_div(terms, in[0], in[1]);
    case KILN_OP_FLOOR_DIV: return kiln_term_is(in[1], 1) ? in[0] : NULL;
    case KILN_OP_POW:
        return kiln_term_is(in[1], 2) ? F(SQUARE, in[0]) : kiln_term_is(in[1], 1) ? in[0] : NULL;
    case KILN_OP_EQ: return simplify_eq(terms, in[0], in[1]);
    case KILN_OP_AND:
    case KILN_OP_OR: return simplify_logic(terms, op, in[0], in[1]);
    case KILN_OP_SLOPED: return in[1]->is_active ? NULL : in[0];
    case KILN_OP_WHERE: return simplify_where(terms, in);
    default: return kiln_ops[op].arity == 1 ? simplify_unary(terms, op, in[0]) : NULL;
    }
}

kiln_term *kiln_term_apply(kiln_terms *terms, kiln_op op, kiln_term *const *operands) {
    const kiln_op_row *row = &kiln_ops[op];
    int first = op == KILN_OP_WHERE;
    kiln_type type = KILN_TYPE_BOOL;
    assert(row->arity <= 3);
    for (int i = 0; i < row->arity; i++) {
        assert(operands[i]);
        if (i >= first && operands[i]->type > type) type = operands[i]->type;
    }
    kiln_term *in[KILN_MAX_OPERANDS] = {operands[0], operands[0], operands[0]};
    double values[3] = {0};
    bool constant = true;
    for (int i = 0; i < row->arity; i++) {
        in[i] = i < first ? operands[i] : kiln_term_cast(terms, operands[i], type);
        constant &= is(in[i], KILN_OP_CONSTANT);
        values[i] = in[i]->value;
    }
    if (row->typing == KILN_TYPING_COMPARE) type = KILN_TYPE_BOOL;
    if (constant) return kiln_term_constant(terms, row->value(values), type);
    kiln_term *simpler = simplify(terms, op, in);
    if (simpler) return simpler;
    bool commutes = op == KILN_OP_ADD || op == KILN_OP_MUL || op == KILN_OP_AND || op == KILN_OP_OR;
    if (commutes && in[0]->id > in[1]->id) {
        kiln_term *later = in[0];
        in[0] = in[1];
        in[1] = later;
    }
    return kiln_term_plain(terms, op, type, in);
}
