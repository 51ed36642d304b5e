/* Elementwise calls: broadcasting, conversion between kinds, and folding of constants. */
#include "tensor/graph/node.h"

#include <assert.h>
#include <math.h>

static kiln_kind later(kiln_kind a, kiln_kind b) { return a > b ? a : b; }

kiln_tensor kiln_cast(kiln_tensor t, kiln_kind kind) {
    const kiln_node *in = kiln_node_of(t);
    if (!in) return KILN_INVALID;
    if (in->kind == kind) return t;
    if (kind == KILN_BOOL) return kiln_ne(t, 0);
    if (in->op == KILN_OP_CONSTANT)
        return kiln_intern((kiln_node){.op = in->op, .kind = kind, .value = in->value});
    return kiln_intern(
        (kiln_node){.op = KILN_OP_CAST, .kind = kind, .shape = in->shape, .arity = 1, .in = {in}});
}

/* The kind in which an op works, given the latest among its operands. */
static kiln_kind working_kind(kiln_op op, kiln_kind latest) {
    switch (kiln_ops[op].typing) {
    case KILN_TYPING_REAL: return later(latest, KILN_REAL);
    case KILN_TYPING_NUMBER:
    case KILN_TYPING_COMPARE: return later(latest, KILN_INT);
    case KILN_TYPING_LOGIC: return KILN_BOOL;
    default: return latest;
    }
}

static kiln_tensor apply_as(kiln_node node, kiln_kind kind, const kiln_tensor *operands) {
    double values[KILN_MAX_OPERANDS];
    bool constant = node.op != KILN_OP_HOLD;
    for (int i = 0; i < node.arity; i++) {
        bool condition = node.op == KILN_OP_WHERE && i == 0;
        node.in[i] = kiln_node_of(kiln_cast(operands[i], condition ? KILN_BOOL : kind));
        if (!node.in[i]) return KILN_INVALID;
        constant &= node.in[i]->op == KILN_OP_CONSTANT;
        values[i] = node.in[i]->value;
    }
    node.kind = kiln_ops[node.op].typing == KILN_TYPING_COMPARE ? KILN_BOOL : kind;
    if (!constant) return kiln_intern(node);
    return kiln_intern((kiln_node){
        .op = KILN_OP_CONSTANT, .kind = node.kind, .value = kiln_ops[node.op].value(values)});
}

kiln_tensor kiln_elementwise(kiln_op op, const kiln_tensor *operands) {
    kiln_node node = {.op = op, .arity = kiln_ops[op].arity};
    assert(node.arity <= 3); /* draws are built elsewhere */
    kiln_kind latest = KILN_BOOL;
    for (int i = 0; i < node.arity; i++) {
        const kiln_node *in = kiln_node_of(operands[i]);
        if (!in) return KILN_INVALID;
        if (!kiln_shape_broadcast(node.shape, in->shape, &node.shape))
            return kiln_fail_tensor("kiln_%s: the shapes %s and %s do not broadcast",
                                    kiln_ops[op].name, kiln_shape_format(node.shape).chars,
                                    kiln_shape_format(in->shape).chars);
        if (op != KILN_OP_WHERE || i > 0) latest = later(latest, in->kind);
    }
    kiln_tensor result = apply_as(node, working_kind(op, latest), operands);
    const kiln_node *made = kiln_node_of(result);
    bool multiplies = op == KILN_OP_MUL || op == KILN_OP_SQUARE;
    if (made && multiplies && made->kind == KILN_INT && fmax(-made->low, made->high) > 0x1p62)
        return apply_as(node, KILN_REAL, operands); /* it could overflow */
    return result;
}

#define UNARY(name, op)                                                                            \
    kiln_tensor(kiln_##name)(kiln_tensor x) { return KILN_ELEMENTWISE(KILN_OP_##op, x); }
#define BINARY(name, op)                                                                           \
    kiln_tensor(kiln_##name)(kiln_tensor a, kiln_tensor b) {                                       \
        return KILN_ELEMENTWISE(KILN_OP_##op, a, b);                                               \
    }

UNARY(neg, NEG)
UNARY(square, SQUARE)
UNARY(sqrt, SQRT)
UNARY(exp, EXP)
UNARY(expm1, EXPM1)
UNARY(log, LOG)
UNARY(log1p, LOG1P)
UNARY(sigmoid, SIGMOID)
UNARY(softplus, SOFTPLUS)
UNARY(tanh, TANH)
UNARY(sin, SIN)
UNARY(cos, COS)
UNARY(erf, ERF)
UNARY(lgamma, LGAMMA)
UNARY(digamma, DIGAMMA)
UNARY(poison, POISON)
UNARY(isnan, ISNAN)
UNARY(not, NOT)
UNARY(detach, DETACH)
BINARY(add, ADD)
BINARY(sub, SUB)
BINARY(mul, MUL)
BINARY(div, DIV)
BINARY(pow, POW)
BINARY(floor_div, FLOOR_DIV)
BINARY(mod, MOD)
BINARY(eq, EQ)
BINARY(lt, LT)
BINARY(le, LE)
BINARY(and, AND)
BINARY(or, OR)

kiln_tensor(kiln_ne)(kiln_tensor a, kiln_tensor b) { return kiln_not(kiln_eq(a, b)); }
kiln_tensor(kiln_gt)(kiln_tensor a, kiln_tensor b) { return kiln_lt(b, a); }
kiln_tensor(kiln_ge)(kiln_tensor a, kiln_tensor b) { return kiln_le(b, a); }

kiln_tensor(kiln_where)(kiln_tensor condition, kiln_tensor a, kiln_tensor b) {
    return KILN_ELEMENTWISE(KILN_OP_WHERE, condition, a, b);
}

static bool is_whole(kiln_tensor t) { return kiln_kind_of(t) <= KILN_INT; }

/* Integers pass through float64, which holds them exactly, so that they stay integers. */
static kiln_tensor keeping_integers(kiln_op op, kiln_tensor a, kiln_tensor b) {
    if (!is_whole(a) || !is_whole(b)) return KILN_ELEMENTWISE(op, a, b);
    return kiln_cast(KILN_ELEMENTWISE(op, kiln_cast(a, KILN_WIDE), b), KILN_INT);
}

kiln_tensor(kiln_abs)(kiln_tensor x) { return keeping_integers(KILN_OP_ABS, x, x); }
kiln_tensor(kiln_floor)(kiln_tensor x) { return keeping_integers(KILN_OP_FLOOR, x, x); }

kiln_tensor(kiln_minimum)(kiln_tensor a, kiln_tensor b) {
    return keeping_integers(KILN_OP_MINIMUM, a, b);
}

kiln_tensor(kiln_maximum)(kiln_tensor a, kiln_tensor b) {
    return keeping_integers(KILN_OP_MAXIMUM, a, b);
}

kiln_tensor(kiln_logaddexp)(kiln_tensor a, kiln_tensor b) {
    kiln_tensor first = kiln_lt(b, a);
    kiln_tensor high = kiln_where(first, a, b), low = kiln_where(first, b, a);
    /* Between equal infinities the gap would be NaN. */
    kiln_tensor infinite = kiln_and(kiln_eq(a, b), kiln_eq(kiln_abs(high), INFINITY));
    return kiln_add(high, kiln_softplus(kiln_where(infinite, 0, kiln_sub(low, high))));
}

kiln_tensor kiln_hold(kiln_tensor t) {
    return KILN_ELEMENTWISE(KILN_OP_HOLD, is_whole(t) ? kiln_cast(t, KILN_REAL) : t);
}

kiln_tensor kiln_grad(kiln_tensor scalar, kiln_tensor with_respect_to) {
    const kiln_node *y = kiln_node_of(scalar), *x = kiln_node_of(with_respect_to);
    if (!y || !x) return KILN_INVALID;
    while (x->op == KILN_OP_LABEL) x = x->in[0];
    if (y->shape.rank)
        kiln_fail("a gradient needs a scalar, not shape %s", kiln_shape_format(y->shape).chars);
    if (x->op != KILN_OP_VARIABLE && x->op != KILN_OP_HOLD)
        kiln_fail("a gradient can be taken only with respect to a variable or a held tensor");
    return kiln_intern((kiln_node){
        .op = KILN_OP_GRAD, .kind = x->kind, .shape = x->shape, .arity = 2, .in = {y, x}});
}
