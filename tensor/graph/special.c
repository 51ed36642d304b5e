/* The calls of tensor/special.h. */
#include "tensor/special.h"

#include "tensor/graph/node.h"

#include <math.h>

#define OP(op, ...) KILN_ELEMENTWISE(KILN_OP_##op, __VA_ARGS__)

static bool only_moves(const kiln_node *node) {
    return node->op == KILN_OP_LABEL || node->op == KILN_OP_VIEW || node->op == KILN_OP_RESHAPE;
}

kiln_tensor kiln_with_slope(kiln_tensor value, kiln_tensor x, kiln_tensor slope) {
    return kiln_is_data(x) ? value : OP(SLOPED, value, x, slope);
}

static bool is_result_of(kiln_tensor t, kiln_op op) {
    const kiln_node *node = kiln_node_of(t);
    while (node && (only_moves(node) || node->op == KILN_OP_KEEP_POSITIVE)) node = node->in[0];
    return node && node->op == op;
}

bool kiln_is_exp(kiln_tensor t) { return is_result_of(t, KILN_OP_EXP); }
bool kiln_is_softplus(kiln_tensor t) { return is_result_of(t, KILN_OP_SOFTPLUS); }

static bool has_tail(const kiln_node *node, int depth) {
    kiln_op op = node->op;
    if (op == KILN_OP_EXP || op == KILN_OP_SOFTPLUS || op == KILN_OP_SIGMOID || op == KILN_OP_ERFC)
        return true;
    bool scales = op == KILN_OP_MUL || op == KILN_OP_DIV || op == KILN_OP_WHERE ||
                  op == KILN_OP_SQUARE || op == KILN_OP_SQRT || op == KILN_OP_POW;
    for (int i = 0; depth && i < node->arity; i++)
        if ((scales || (!i && only_moves(node))) && has_tail(node->in[i], depth - 1)) return true;
    return false;
}

bool kiln_may_underflow(kiln_tensor t) {
    enum { DEEPEST = 12 }; /* operands are shared, so a walk through them as a tree needs a limit */
    const kiln_node *node = kiln_node_of(t);
    return node && has_tail(node, DEEPEST);
}

kiln_tensor kiln_keep_positive(kiln_tensor x) { return OP(KEEP_POSITIVE, x); }
kiln_tensor kiln_keep_below_one(kiln_tensor x) { return OP(KEEP_BELOW_ONE, x); }

/* ---- The parts of Stirling's formula ---- */

kiln_tensor kiln_stirling_from_one(kiln_tensor a) { return OP(STIRLING, a); }
kiln_tensor kiln_stirling_slope_from_one(kiln_tensor a) { return OP(STIRLING_SLOPE, a); }

static kiln_tensor raised(kiln_tensor a) { return kiln_where(kiln_lt(a, 1), kiln_add(a, 1), a); }
static kiln_tensor log_rise(kiln_tensor a) { return kiln_sub(kiln_log(raised(a)), kiln_log(a)); }

kiln_tensor kiln_stirling_slope(kiln_tensor a) {
    kiln_tensor shift = kiln_sub(log_rise(a), kiln_div(1, a));
    return kiln_add(OP(STIRLING_SLOPE, raised(a)), kiln_where(kiln_lt(a, 1), shift, 0.0));
}

kiln_tensor kiln_stirling(kiln_tensor a) {
    kiln_tensor shift = kiln_sub(kiln_mul(raised(a), log_rise(a)), 1);
    kiln_tensor value = kiln_add(OP(STIRLING, raised(a)), kiln_where(kiln_lt(a, 1), shift, 0.0));
    return kiln_with_slope(kiln_detach(value), a, kiln_stirling_slope(a));
}

kiln_tensor kiln_log_ratio(kiln_tensor ratio, kiln_tensor excess) {
    return OP(LOG_RATIO, ratio, excess);
}

kiln_tensor kiln_deviance(kiln_tensor count, kiln_tensor excess, kiln_tensor log_ratio) {
    return OP(DEVIANCE, count, excess, log_ratio);
}

kiln_tensor kiln_poisson_deviance(kiln_tensor count, kiln_tensor log_mean) {
    return kiln_detach(OP(POISSON_DEVIANCE, count, log_mean));
}

kiln_tensor kiln_dispersed_deviance(kiln_tensor count, kiln_tensor mean, kiln_tensor shape) {
    return kiln_detach(OP(DISPERSED_DEVIANCE, count, mean, shape));
}

/* ---- In float64 ---- */

kiln_tensor kiln_wide(kiln_tensor t) { return kiln_cast(t, KILN_WIDE); }

kiln_tensor kiln_as_wide_as(kiln_tensor x, kiln_tensor result) {
    return kiln_kind_of(x) == KILN_WIDE ? result : kiln_cast(result, KILN_REAL);
}

kiln_tensor kiln_gamma_logit(kiln_tensor a, kiln_tensor log_x) {
    return OP(GAMMA_LOGIT, kiln_wide(a), log_x);
}

kiln_tensor kiln_gamma_log_quantile(kiln_tensor a, kiln_tensor logit) {
    return OP(GAMMA_QUANTILE, kiln_wide(a), logit);
}

kiln_tensor kiln_beta_logit(kiln_tensor a, kiln_tensor b, kiln_tensor logit_x) {
    return OP(BETA_LOGIT, kiln_wide(a), b, logit_x);
}

kiln_tensor kiln_beta_logit_quantile(kiln_tensor a, kiln_tensor b, kiln_tensor logit) {
    return OP(BETA_QUANTILE, kiln_wide(a), b, logit);
}

/* An end is replaced before the logarithm too, whose gradient there would otherwise be 0 / 0 once
 * it had been summed over a plate. */
kiln_tensor kiln_wide_log(kiln_tensor x) {
    if (kiln_is_exp(x)) return kiln_wide(kiln_log(x));
    kiln_tensor zero = kiln_eq(x, 0);
    return kiln_where(zero, -INFINITY, kiln_log(kiln_wide(kiln_where(zero, 1, x))));
}

kiln_tensor kiln_wide_logit(kiln_tensor p) {
    return kiln_sub(kiln_wide_log(p), kiln_wide_log(kiln_sub(1, kiln_wide(p))));
}

kiln_tensor kiln_scaled_bessel(int order, kiln_tensor x) {
    return KILN_ELEMENTWISE(order ? KILN_OP_I1E : KILN_OP_I0E, kiln_wide(x));
}
