/* Interval arithmetic on nodes. It sizes integers, proves indices valid, and lets distributions
 * leave out checks that cannot fail. */
#include "tensor/graph/node.h"

#include <math.h>

typedef struct range {
    double low, high;
} range;

static const range anything = {-INFINITY, INFINITY};

static range of(const kiln_node *node) { return (range){node->low, node->high}; }
static range hull(range a, range b) { return (range){fmin(a.low, b.low), fmax(a.high, b.high)}; }
static double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

static range product(range a, range b) {
    double w = times(a.low, b.low), x = times(a.low, b.high);
    double y = times(a.high, b.low), z = times(a.high, b.high);
    return (range){fmin(fmin(w, x), fmin(y, z)), fmax(fmax(w, x), fmax(y, z))};
}

static range reciprocal(range a) {
    if (a.low < 0 && a.high >= 0) return anything;
    return (range){1 / fabs(a.high) * (a.low < 0 ? -1 : 1), a.low == 0 ? INFINITY : 1 / a.low};
}

static range magnitude(range a) {
    double least = a.low > 0 ? a.low : a.high < 0 ? -a.high : 0;
    return (range){least, fmax(fabs(a.low), fabs(a.high))};
}

static range increasing(kiln_op op, range a, double domain_start) {
    a.low = fmax(a.low, domain_start);
    return (range){kiln_ops[op].value(&a.low), kiln_ops[op].value(&a.high)};
}

static range of_sum(const kiln_node *node, range a) {
    if (node->mean) return a;
    kiln_shape shape = node->in[0]->shape;
    double count = (double)(node->all ? kiln_shape_count(shape) : shape.sizes[node->axis]);
    return product(a, (range){count, count});
}

static range of_leaf(const kiln_node *node) {
    switch (node->op) {
    case KILN_OP_CONSTANT:
    case KILN_OP_SIZE: return (range){node->value, node->value};
    case KILN_OP_STEP:
    case KILN_OP_SEED: return (range){0, 0x1p52};
    case KILN_OP_TIME: return (range){0, node->value - 1};
    case KILN_OP_PARTICLE: return (range){0, node->value ? node->value - 1 : INT32_MAX};
    case KILN_OP_IOTA: return (range){0, (double)node->shape.sizes[0] - 1};
    case KILN_OP_CHOICE: return (range){0, node->value - 1};
    case KILN_OP_ARRAY: return of(node); /* set by its builder */
    default: return anything;
    }
}

static range of_op(const kiln_node *node) {
    range a = of(node->in[0]), b = node->arity > 1 ? of(node->in[1]) : anything;
    switch (node->op) {
    case KILN_OP_NEG: return (range){-a.high, -a.low};
    case KILN_OP_ABS: return magnitude(a);
    case KILN_OP_SQUARE: return product(magnitude(a), magnitude(a));
    case KILN_OP_RECIPROCAL: return reciprocal(a);
    case KILN_OP_SQRT:
    case KILN_OP_LOG: return increasing(node->op, a, 0);
    case KILN_OP_LOG1P: return increasing(node->op, a, -1);
    case KILN_OP_EXP:
    case KILN_OP_EXPM1:
    case KILN_OP_SIGMOID:
    case KILN_OP_SOFTPLUS:
    case KILN_OP_TANH:
    case KILN_OP_ERF:
    case KILN_OP_SINH:
    case KILN_OP_ASINH:
    case KILN_OP_NORMAL_LOG_CDF:
    case KILN_OP_KEEP_POSITIVE:
    case KILN_OP_KEEP_BELOW_ONE:
    case KILN_OP_FLOOR: return increasing(node->op, a, -INFINITY);
    case KILN_OP_SIN:
    case KILN_OP_COS: return (range){-1, 1};
    case KILN_OP_ERFC: return (range){0, 2};
    case KILN_OP_COSH: return (range){1, INFINITY};
    case KILN_OP_ACOS: return (range){0, M_PI};
    case KILN_OP_ASIN:
    case KILN_OP_ATAN2:
    case KILN_OP_VON_MISES: return (range){-M_PI, M_PI};
    case KILN_OP_ADD: return (range){a.low + b.low, a.high + b.high};
    case KILN_OP_SUB: return (range){a.low - b.high, a.high - b.low};
    case KILN_OP_MUL: return product(a, b);
    case KILN_OP_DIV: return product(a, reciprocal(b));
    case KILN_OP_POW: return a.low >= 0 ? (range){0, INFINITY} : anything;
    case KILN_OP_MINIMUM: return (range){fmin(a.low, b.low), fmin(a.high, b.high)};
    case KILN_OP_MAXIMUM: return (range){fmax(a.low, b.low), fmax(a.high, b.high)};
    case KILN_OP_FLOOR_DIV: return (range){0, floor(a.high / fmax(b.low, 1))};
    case KILN_OP_MOD: return (range){0, fmin(a.high, b.high - 1)};
    case KILN_OP_WHERE: return hull(b, of(node->in[2]));
    case KILN_OP_CAST:
    case KILN_OP_LOCAL_ROW: return node->value > 0 ? (range){0, node->value - 1} : a;
    case KILN_OP_UNIFORM: return (range){0, 1};
    case KILN_OP_ERFCX:
    case KILN_OP_BINOMIAL:
    case KILN_OP_POISSON: return (range){0, INFINITY};
    case KILN_OP_BITS: return (range){0, 0x1p52};
    case KILN_OP_SUM: return of_sum(node, a);
    case KILN_OP_SLOPED:
    case KILN_OP_DETACH:
    case KILN_OP_HOLD:
    case KILN_OP_MAX:
    case KILN_OP_VIEW:
    case KILN_OP_RESHAPE:
    case KILN_OP_TAKE:
    case KILN_OP_PICK:
    case KILN_OP_CHOICE_MAX:
    case KILN_OP_LABEL:
    case KILN_OP_STACK:
    case KILN_OP_PARTICLES: return a;
    default: return anything;
    }
}

void kiln_node_find_bounds(kiln_node *node) {
    range found = node->kind == KILN_BOOL ? (range){0, 1}
                  : node->arity           ? of_op(node)
                                          : of_leaf(node);
    node->low = isnan(found.low) ? -INFINITY : found.low;
    node->high = isnan(found.high) ? INFINITY : found.high;
}
