/* The calls of <kiln/functions.h>: ops, and formulas of them. */
#include "tensor/graph/node.h"
#include "tensor/special.h"

#include <math.h>

#define UNARY(name, op)                                                                            \
    kiln_tensor(kiln_##name)(kiln_tensor x) { return KILN_ELEMENTWISE(KILN_OP_##op, x); }

UNARY(tan, TAN)
UNARY(asin, ASIN)
UNARY(acos, ACOS)
UNARY(sinh, SINH)
UNARY(cosh, COSH)
UNARY(asinh, ASINH)
UNARY(acosh, ACOSH)
UNARY(atanh, ATANH)
UNARY(erfc, ERFC)
UNARY(erfcx, ERFCX)
UNARY(erfinv, ERFINV)
UNARY(normal_log_cdf, NORMAL_LOG_CDF)
UNARY(normal_icdf, NORMAL_ICDF)

kiln_tensor(kiln_ceil)(kiln_tensor x) { return kiln_neg(kiln_floor(kiln_neg(x))); }

kiln_tensor(kiln_round)(kiln_tensor x) {
    if (kiln_kind_of(x) <= KILN_INT) return x;
    kiln_tensor below = kiln_floor(x), rest = kiln_sub(x, below), half = kiln_mul(0.5, below);
    kiln_tensor tie_goes_up = kiln_and(kiln_eq(rest, 0.5), kiln_ne(half, kiln_floor(half)));
    return kiln_add(below, kiln_or(kiln_gt(rest, 0.5), tie_goes_up));
}

kiln_tensor(kiln_sign)(kiln_tensor x) {
    return kiln_where(kiln_isnan(x), x, kiln_sub(kiln_gt(x, 0), kiln_lt(x, 0)));
}

kiln_tensor(kiln_clamp)(kiln_tensor x, kiln_tensor low, kiln_tensor high) {
    return kiln_minimum(kiln_maximum(x, low), high);
}

kiln_tensor(kiln_isinf)(kiln_tensor x) { return kiln_eq(kiln_abs(x), INFINITY); }
kiln_tensor(kiln_isfinite)(kiln_tensor x) { return kiln_lt(kiln_abs(x), INFINITY); }

kiln_tensor(kiln_log2)(kiln_tensor x) { return kiln_mul(kiln_log(x), M_LOG2E); }
kiln_tensor(kiln_log10)(kiln_tensor x) { return kiln_mul(kiln_log(x), M_LOG10E); }
kiln_tensor(kiln_logit)(kiln_tensor p) { return kiln_sub(kiln_log(p), kiln_log1p(kiln_neg(p))); }
kiln_tensor(kiln_log_sigmoid)(kiln_tensor x) { return kiln_neg(kiln_softplus(kiln_neg(x))); }

kiln_tensor(kiln_log1mexp)(kiln_tensor x) {
    return kiln_where(kiln_lt(x, -M_LN2), kiln_log1p(kiln_neg(kiln_exp(x))),
                      kiln_log(kiln_neg(kiln_expm1(x))));
}

static kiln_tensor times_log(kiln_tensor x, kiln_tensor logarithm) {
    kiln_tensor corner = kiln_and(kiln_eq(x, 0), kiln_isinf(logarithm));
    return kiln_where(corner, 0.0, kiln_mul(x, logarithm));
}

kiln_tensor(kiln_xlogy)(kiln_tensor x, kiln_tensor y) { return times_log(x, kiln_log(y)); }
kiln_tensor(kiln_xlog1py)(kiln_tensor x, kiln_tensor y) { return times_log(x, kiln_log1p(y)); }

kiln_tensor(kiln_atan2)(kiln_tensor y, kiln_tensor x) {
    return KILN_ELEMENTWISE(KILN_OP_ATAN2, y, x);
}

kiln_tensor(kiln_atan)(kiln_tensor x) { return kiln_atan2(x, 1); }

kiln_tensor(kiln_hypot)(kiln_tensor x, kiln_tensor y) {
    kiln_tensor larger = kiln_maximum(kiln_abs(x), kiln_abs(y));
    kiln_tensor ratio = kiln_div(kiln_minimum(kiln_abs(x), kiln_abs(y)), larger);
    return kiln_where(kiln_isnan(ratio), larger,
                      kiln_mul(larger, kiln_sqrt(kiln_add(1, kiln_square(ratio)))));
}

kiln_tensor(kiln_normal_cdf)(kiln_tensor z) {
    return kiln_mul(0.5, kiln_erfc(kiln_mul(-M_SQRT1_2, z)));
}

/* The sum of three lgammas would cancel when either argument is large. */
kiln_tensor(kiln_lbeta)(kiln_tensor a, kiln_tensor b) {
    kiln_tensor entropy =
        kiln_add(kiln_mul(a, kiln_log1p(kiln_div(b, a))), kiln_mul(b, kiln_log1p(kiln_div(a, b))));
    kiln_tensor rest = kiln_add(kiln_stirling(a), kiln_stirling(b));
    return kiln_sub(kiln_sub(rest, kiln_stirling(kiln_add(a, b))), entropy);
}

kiln_tensor(kiln_gammainc)(kiln_tensor a, kiln_tensor x) {
    return kiln_as_wide_as(x, kiln_sigmoid(kiln_gamma_logit(a, kiln_wide_log(x))));
}

kiln_tensor(kiln_gammaincc)(kiln_tensor a, kiln_tensor x) {
    return kiln_as_wide_as(x, kiln_sigmoid(kiln_neg(kiln_gamma_logit(a, kiln_wide_log(x)))));
}

kiln_tensor(kiln_gammaincinv)(kiln_tensor a, kiln_tensor p) {
    return kiln_as_wide_as(p, kiln_exp(kiln_gamma_log_quantile(a, kiln_wide_logit(p))));
}

kiln_tensor(kiln_betainc)(kiln_tensor a, kiln_tensor b, kiln_tensor x) {
    return kiln_as_wide_as(x, kiln_sigmoid(kiln_beta_logit(a, b, kiln_wide_logit(x))));
}

kiln_tensor(kiln_betaincinv)(kiln_tensor a, kiln_tensor b, kiln_tensor p) {
    return kiln_as_wide_as(p, kiln_sigmoid(kiln_beta_logit_quantile(a, b, kiln_wide_logit(p))));
}

static kiln_tensor log_bessel(int order, kiln_tensor x) {
    kiln_tensor finite = kiln_add(kiln_log(kiln_scaled_bessel(order, x)), kiln_abs(x));
    return kiln_as_wide_as(x, kiln_where(kiln_eq(x, INFINITY), INFINITY, finite));
}

kiln_tensor(kiln_log_bessel_i0)(kiln_tensor x) { return log_bessel(0, kiln_abs(x)); }
kiln_tensor(kiln_log_bessel_i1)(kiln_tensor x) { return log_bessel(1, x); }
