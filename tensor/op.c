/* The op table: each op's reference value (libm, GSL, or the kernels' own float64 form where
 * those lack the function or fail in its tails), derivative and C spelling. */
#include "tensor/op.h"

#include "tensor/kernels/scalar.h"
#include "tensor/special.h"
#include "tensor/terms/term.h"

#include "tensor/kernels/bessel.h"
#include "tensor/kernels/incomplete.h"
#include "tensor/kernels/rejection.h"

#include <gsl/gsl_sf_psi.h>
#include <math.h>

_Static_assert(KILN_LARGE_COUNT == K_LARGE_COUNT, "the graph and the kernels switch together");

static double log_gamma(double x) {
    int sign;
    return lgamma_r(x, &sign);
}

/* GSL gets no argument at which it reports an error: its handler belongs to the host program, and
 * by default aborts. */
static double polygamma(int order, double x) {
    if (isnan(x) || x == -INFINITY) return NAN;
    if (x == INFINITY) return order ? 0 : x;
    if (x == 0) return order ? INFINITY : -INFINITY;
    if (x < 0 && x == floor(x)) return order ? INFINITY : NAN; /* a pole, of even order or odd */
    if (order && x > 1e100) return 1 / x;
    if (order && fabs(x) < 1e-100) return 1 / x / x;
    return order ? gsl_sf_psi_1(x) : gsl_sf_psi(x);
}

#define VALUE(name, expression)                                                                    \
    static double name##_value(const double *x) { return expression; }
#define ADDRESS (i64) x[0], (i32)x[1], (i64)x[2], (i64)x[3]

/* clang-format off */
VALUE(same, x[0])
VALUE(neg, -x[0])
VALUE(abs, fabs(x[0]))
VALUE(square, x[0] * x[0])
VALUE(reciprocal, 1 / x[0])
VALUE(sqrt, sqrt(x[0]))
VALUE(exp, exp(x[0]))
VALUE(expm1, expm1(x[0]))
VALUE(log, log(x[0]))
VALUE(log1p, log1p(x[0]))
VALUE(sigmoid, x[0] < 0 ? exp(x[0]) / (1 + exp(x[0])) : 1 / (1 + exp(-x[0])))
VALUE(softplus, (x[0] > 0 ? x[0] : 0) + log1p(exp(-fabs(x[0]))))
VALUE(tanh, tanh(x[0]))
VALUE(sin, sin(x[0]))
VALUE(cos, cos(x[0]))
VALUE(erf, erf(x[0]))
VALUE(floor, floor(x[0]))
VALUE(lgamma, log_gamma(x[0]))
VALUE(digamma, polygamma(0, x[0]))
VALUE(trigamma, polygamma(1, x[0]))
VALUE(poison, isfinite(x[0]) ? 0 : NAN)
VALUE(add, x[0] + x[1])
VALUE(sub, x[0] - x[1])
VALUE(mul, x[0] * x[1])
VALUE(div, x[0] / x[1])
VALUE(pow, pow(x[0], x[1]))
VALUE(minimum, x[0] < x[1] || isnan(x[0]) ? x[0] : x[1])
VALUE(maximum, x[0] > x[1] || isnan(x[0]) ? x[0] : x[1])
VALUE(slope, k_log_gamma_slope_f64(x[0], x[1]))
VALUE(tan, tan(x[0]))
VALUE(asin, asin(x[0]))
VALUE(acos, acos(x[0]))
VALUE(atan2, atan2(x[0], x[1]))
VALUE(sinh, sinh(x[0]))
VALUE(cosh, cosh(x[0]))
VALUE(asinh, asinh(x[0]))
VALUE(acosh, acosh(x[0]))
VALUE(atanh, atanh(x[0]))
VALUE(erfc, erfc(x[0]))
VALUE(erfcx, k_erfcx_f64(x[0]))
VALUE(erfinv, k_erfinv_f64(x[0]))
VALUE(normal_log_cdf, k_normal_log_cdf_f64(x[0]))
VALUE(normal_icdf, k_normal_icdf_f64(x[0]))
VALUE(i0e, k_i0e_f64(x[0]))
VALUE(i1e, k_i1e_f64(x[0]))
VALUE(gamma_logit, k_gamma_logit_f64(x[0], x[1]))
VALUE(gamma_quantile, k_gamma_quantile_f64(x[0], x[1]))
VALUE(beta_logit, k_beta_logit_f64(x[0], x[1], x[2]))
VALUE(beta_logit_slope, k_beta_logit_slope_f64(x[0], x[1], x[2]))
VALUE(beta_quantile, k_beta_quantile_f64(x[0], x[1], x[2]))
VALUE(stirling, k_stirling_f64(x[0]))
VALUE(stirling_slope, k_stirling_slope_f64(x[0]))
VALUE(log_ratio, k_log_ratio_f64(x[0], x[1]))
VALUE(deviance, k_deviance_f64(x[0], x[1], x[2]))
VALUE(poisson_deviance, k_poisson_deviance_f64(x[0], x[1]))
VALUE(dispersed_deviance, k_dispersed_deviance_f64(x[0], x[1], x[2]))
VALUE(keep_positive, k_keep_positive_f64(x[0]))
VALUE(keep_below_one, k_keep_below_one_f64(x[0]))
VALUE(floor_div, x[1] > 0 ? (x[0] - fmod(x[0], x[1])) / x[1] : 0)
VALUE(mod, x[1] > 0 ? fmod(x[0], x[1]) : 0)
VALUE(eq, x[0] == x[1])
VALUE(lt, x[0] < x[1])
VALUE(le, x[0] <= x[1])
VALUE(isnan, isnan(x[0]) != 0)
VALUE(both, x[0] != 0 && x[1] != 0)
VALUE(either, x[0] != 0 || x[1] != 0)
VALUE(opposite, x[0] == 0)
VALUE(where, x[0] != 0 ? x[1] : x[2])
VALUE(uniform, k_uniform_f64(ADDRESS))
VALUE(normal, k_normal_f64(ADDRESS))
VALUE(log_gamma, k_log_gamma_f64(ADDRESS, x[4]))
VALUE(poisson, k_poisson_f64(ADDRESS, x[4]))
VALUE(binomial, k_binomial_f64(ADDRESS, x[4], x[5]))
VALUE(von_mises, k_von_mises_f64(ADDRESS, x[4]))
VALUE(bits, (double)(k_bits(ADDRESS) >> 10))

/* In a derivative, Y is the op's result, A, B and C its operands, and G the result's gradient. */
#define DERIVATIVE(name, expression)                                                               \
    static kiln_term *name##_derivative(kiln_terms *t, kiln_term *Y, kiln_term *G, int operand) {  \
        (void)t, (void)Y, (void)operand;                                                           \
        return expression;                                                                         \
    }
#define A (Y->in[0])
#define B (Y->in[1])
#define C (Y->in[2])
#define K(value) kiln_term_constant(t, value, Y->type)
#define F(op, ...) KILN_APPLY(t, KILN_OP_##op, __VA_ARGS__)
#define TIMES(x) F(MUL, G, x)
#define IF(condition, x) F(WHERE, condition, x, K(0))
#define IF_FINITE(x) IF(F(LT, F(ABS, Y), K(INFINITY)), x)
#define SIGNED(x) F(WHERE, F(LT, A, K(0)), F(NEG, x), x)
#define ONE_LESS_SQUARE F(MUL, F(SUB, K(1), A), F(ADD, K(1), A))

/* The derivative of a probability's logit, from the log of the density at that point. */
static kiln_term *logit_rate(kiln_terms *t, kiln_term *log_density, kiln_term *logit) {
    return F(EXP, F(ADD, log_density, F(ADD, F(SOFTPLUS, logit), F(SOFTPLUS, F(NEG, logit)))));
}

static kiln_term *gamma_rate(kiln_terms *t, kiln_term *a, kiln_term *at, kiln_term *logit) {
    return logit_rate(t, F(SUB, F(SUB, F(MUL, a, at), F(EXP, at)), F(LGAMMA, a)), logit);
}

static kiln_term *beta_rate(kiln_terms *t, kiln_term *a, kiln_term *b, kiln_term *at, kiln_term *logit) {
    kiln_term *norm = F(SUB, F(LGAMMA, F(ADD, a, b)), F(ADD, F(LGAMMA, a), F(LGAMMA, b)));
    kiln_term *fall = F(ADD, F(MUL, a, F(SOFTPLUS, F(NEG, at))), F(MUL, b, F(SOFTPLUS, at)));
    return logit_rate(t, F(SUB, norm, fall), logit);
}

static kiln_term *beta_slope(kiln_terms *t, kiln_term *a, kiln_term *b, kiln_term *at, bool in_b) {
    return in_b ? F(NEG, F(BETA_LOGIT_SLOPE, b, a, F(NEG, at))) : F(BETA_LOGIT_SLOPE, a, b, at);
}

DERIVATIVE(same, G)
DERIVATIVE(neg, F(NEG, G))
DERIVATIVE(abs, F(WHERE, F(LT, A, K(0)), F(NEG, G), IF(F(LT, K(0), A), G)))
DERIVATIVE(square, F(MUL, TIMES(K(2)), A))
DERIVATIVE(reciprocal, F(NEG, F(MUL, TIMES(Y), Y)))
DERIVATIVE(sqrt, F(DIV, TIMES(K(0.5)), Y))
DERIVATIVE(exp, TIMES(Y))
DERIVATIVE(expm1, TIMES(F(EXP, A)))
DERIVATIVE(log, F(DIV, G, A))
DERIVATIVE(log1p, F(DIV, G, F(ADD, A, K(1))))
DERIVATIVE(sigmoid, TIMES(F(MUL, Y, F(SIGMOID, F(NEG, A)))))
DERIVATIVE(softplus, TIMES(F(SIGMOID, A)))
DERIVATIVE(tanh, TIMES(F(SUB, K(1), F(SQUARE, Y))))
DERIVATIVE(sin, TIMES(F(COS, A)))
DERIVATIVE(cos, F(NEG, TIMES(F(SIN, A))))
DERIVATIVE(erf, F(MUL, TIMES(K(M_2_SQRTPI)), F(EXP, F(NEG, F(SQUARE, A)))))
DERIVATIVE(lgamma, TIMES(F(DIGAMMA, A)))
DERIVATIVE(digamma, TIMES(F(TRIGAMMA, A)))
DERIVATIVE(sub, operand ? F(NEG, G) : G)
DERIVATIVE(mul, TIMES(operand ? A : B))
DERIVATIVE(div, operand ? F(NEG, F(MUL, F(DIV, G, B), Y)) : F(DIV, G, B))
DERIVATIVE(pow, operand ? TIMES(IF(F(NOT, F(EQ, Y, K(0))), F(MUL, Y, F(LOG, A))))
                        : TIMES(IF(F(NOT, F(EQ, B, K(0))), F(MUL, B, F(POW, A, F(SUB, B, K(1)))))))
DERIVATIVE(tan, TIMES(F(ADD, K(1), F(SQUARE, Y))))
DERIVATIVE(asin, F(DIV, G, F(SQRT, ONE_LESS_SQUARE)))
DERIVATIVE(acos, F(NEG, F(DIV, G, F(SQRT, ONE_LESS_SQUARE))))
DERIVATIVE(atan2, F(DIV, TIMES(operand ? F(NEG, A) : B), F(ADD, F(SQUARE, A), F(SQUARE, B))))
DERIVATIVE(sinh, TIMES(F(COSH, A)))
DERIVATIVE(cosh, TIMES(F(SINH, A)))
DERIVATIVE(asinh, F(DIV, G, F(COSH, Y)))
DERIVATIVE(acosh, F(DIV, G, F(SINH, Y)))
DERIVATIVE(atanh, F(DIV, G, ONE_LESS_SQUARE))
DERIVATIVE(erfc, F(NEG, erf_derivative(t, Y, G, operand)))
DERIVATIVE(erfcx, TIMES(F(SUB, F(MUL, F(MUL, K(2), A), Y), K(M_2_SQRTPI))))
DERIVATIVE(erfinv, F(MUL, TIMES(K(1 / M_2_SQRTPI)), F(EXP, F(SQUARE, Y))))
DERIVATIVE(normal_log_cdf, F(DIV, TIMES(K(M_2_SQRTPI * M_SQRT1_2)), F(ERFCX, F(MUL, K(-M_SQRT1_2), A))))
DERIVATIVE(normal_icdf, TIMES(F(EXP, F(ADD, F(MUL, K(0.5), F(SQUARE, Y)), K(K_HALF_LOG_2PI)))))
DERIVATIVE(i0e, TIMES(F(SUB, F(I1E, A), SIGNED(Y))))
DERIVATIVE(i1e, TIMES(F(WHERE, F(EQ, A, K(0)), K(0.5), F(SUB, F(SUB, F(I0E, A), SIGNED(Y)), F(DIV, Y, A)))))
DERIVATIVE(gamma_logit, TIMES(IF_FINITE(operand ? gamma_rate(t, A, B, Y)
                       : F(NEG, F(MUL, gamma_rate(t, A, B, Y), F(LOG_GAMMA_SLOPE, A, B))))))
DERIVATIVE(gamma_quantile, TIMES(IF_FINITE(operand ? F(RECIPROCAL, gamma_rate(t, A, Y, B)) : F(LOG_GAMMA_SLOPE, A, Y))))
DERIVATIVE(beta_logit, TIMES(IF_FINITE(operand == 2 ? beta_rate(t, A, B, C, Y) : beta_slope(t, A, B, C, operand))))
DERIVATIVE(beta_quantile, TIMES(IF_FINITE(F(DIV, operand == 2 ? K(1) : F(NEG, beta_slope(t, A, B, Y, operand)),
                       beta_rate(t, A, B, Y, C)))))
DERIVATIVE(stirling, TIMES(F(STIRLING_SLOPE, A)))
DERIVATIVE(stirling_slope, TIMES(F(SUB, F(TRIGAMMA, A), F(RECIPROCAL, A))))
/* The last operand of these two repeats the others, and is there only for accuracy. */
DERIVATIVE(log_ratio, operand ? NULL : F(DIV, G, A))
DERIVATIVE(deviance, operand == 2 ? NULL : TIMES(operand ? F(DIV, B, F(ADD, A, B)) : F(SUB, F(DIV, B, F(ADD, A, B)), C)))
DERIVATIVE(sloped, operand == 2 ? NULL : operand ? TIMES(C) : G)
DERIVATIVE(cast, kiln_term_cast(t, G, A->type))
DERIVATIVE(log_gamma, TIMES(F(LOG_GAMMA_SLOPE, Y->in[KILN_DRAW_ADDRESS], Y)))
/* For ops that only gradients and detached values hold: a derivative must not pass for zero. */
DERIVATIVE(unknown, TIMES(K(NAN)))

#define OWN KILN_TYPING_OWN
#define REAL KILN_TYPING_REAL
#define NUMBER KILN_TYPING_NUMBER
#define COMPARE KILN_TYPING_COMPARE
#define LOGIC KILN_TYPING_LOGIC
#define BESSEL "bessel.h"
#define CIRCULAR "circular.h"
#define ERROR "error.h"
#define INCOMPLETE "incomplete.h"
#define REJECTION "rejection.h"
#define SADDLE "saddle.h"

/* Where, minimum and maximum choose an operand, and autodiff.c routes their gradient. */
const kiln_op_row kiln_ops[KILN_OP_COUNT] = {
    [KILN_OP_NEG] =        {"neg",        1, NUMBER,   1, neg_value,        neg_derivative,        "-$0", true, NULL},
    [KILN_OP_ABS] =        {"abs",        1, REAL,     1, abs_value,        abs_derivative,        NULL, true, NULL},
    [KILN_OP_SQUARE] =     {"square",     1, NUMBER,   1, square_value,     square_derivative,     "$0 * $0", true, NULL},
    [KILN_OP_RECIPROCAL] = {"reciprocal", 1, REAL,     8, reciprocal_value, reciprocal_derivative, "1 / $0", true, NULL},
    [KILN_OP_SQRT] =       {"sqrt",       1, REAL,     8, sqrt_value,       sqrt_derivative,       NULL, true, NULL},
    [KILN_OP_EXP] =        {"exp",        1, REAL,    12, exp_value,        exp_derivative,        NULL, true, NULL},
    [KILN_OP_EXPM1] =      {"expm1",      1, REAL,    20, expm1_value,      expm1_derivative,      NULL, true, NULL},
    [KILN_OP_LOG] =        {"log",        1, REAL,    20, log_value,        log_derivative,        NULL, true, NULL},
    [KILN_OP_LOG1P] =      {"log1p",      1, REAL,    24, log1p_value,      log1p_derivative,      NULL, true, NULL},
    [KILN_OP_SIGMOID] =    {"sigmoid",    1, REAL,    20, sigmoid_value,    sigmoid_derivative,    NULL, true, NULL},
    [KILN_OP_SOFTPLUS] =   {"softplus",   1, REAL,    32, softplus_value,   softplus_derivative,   NULL, true, NULL},
    [KILN_OP_TANH] =       {"tanh",       1, REAL,    28, tanh_value,       tanh_derivative,       NULL, true, NULL},
    [KILN_OP_SIN] =        {"sin",        1, REAL,    40, sin_value,        sin_derivative,        NULL, true, CIRCULAR},
    [KILN_OP_COS] =        {"cos",        1, REAL,    40, cos_value,        cos_derivative,        NULL, true, CIRCULAR},
    [KILN_OP_ERF] =        {"erf",        1, REAL,    40, erf_value,        erf_derivative,        NULL, true, ERROR},
    [KILN_OP_FLOOR] =      {"floor",      1, REAL,     2, floor_value,      NULL,                  NULL, true, NULL},
    [KILN_OP_LGAMMA] =     {"lgamma",     1, REAL,    60, lgamma_value,     lgamma_derivative,     NULL, true, NULL},
    [KILN_OP_DIGAMMA] =    {"digamma",    1, REAL,    50, digamma_value,    digamma_derivative,    NULL, true, NULL},
    [KILN_OP_TRIGAMMA] =   {"trigamma",   1, REAL,    60, trigamma_value,   unknown_derivative,    NULL, false, NULL},
    [KILN_OP_POISON] =     {"poison",     1, REAL,     1, poison_value,     NULL,                  "$0 * 0", true, NULL},
    [KILN_OP_ADD] =        {"add",        2, NUMBER,   1, add_value,        same_derivative,       "$0 + $1", true, NULL},
    [KILN_OP_SUB] =        {"sub",        2, NUMBER,   1, sub_value,        sub_derivative,        "$0 - $1", true, NULL},
    [KILN_OP_MUL] =        {"mul",        2, NUMBER,   1, mul_value,        mul_derivative,        "$0 * $1", true, NULL},
    [KILN_OP_DIV] =        {"div",        2, REAL,     8, div_value,        div_derivative,        "$0 / $1", true, NULL},
    [KILN_OP_POW] =        {"pow",        2, REAL,    80, pow_value,        pow_derivative,        NULL, true, NULL},
    [KILN_OP_MINIMUM] =    {"minimum",    2, REAL,     2, minimum_value,    NULL,                  NULL, true, NULL},
    [KILN_OP_MAXIMUM] =    {"maximum",    2, REAL,     2, maximum_value,    NULL,                  NULL, true, NULL},
    [KILN_OP_LOG_GAMMA_SLOPE] = {"log_gamma_slope", 2, REAL, 400, slope_value, unknown_derivative, NULL, false, NULL},
    [KILN_OP_TAN] =        {"tan",        1, REAL,    50, tan_value,        tan_derivative,        NULL, true, CIRCULAR},
    [KILN_OP_ASIN] =       {"asin",       1, REAL,    50, asin_value,       asin_derivative,       NULL, true, CIRCULAR},
    [KILN_OP_ACOS] =       {"acos",       1, REAL,    50, acos_value,       acos_derivative,       NULL, true, CIRCULAR},
    [KILN_OP_ATAN2] =      {"atan2",      2, REAL,    40, atan2_value,      atan2_derivative,      NULL, true, CIRCULAR},
    [KILN_OP_SINH] =       {"sinh",       1, REAL,    40, sinh_value,       sinh_derivative,       NULL, true, CIRCULAR},
    [KILN_OP_COSH] =       {"cosh",       1, REAL,    24, cosh_value,       cosh_derivative,       NULL, true, CIRCULAR},
    [KILN_OP_ASINH] =      {"asinh",      1, REAL,    50, asinh_value,      asinh_derivative,      NULL, true, CIRCULAR},
    [KILN_OP_ACOSH] =      {"acosh",      1, REAL,    50, acosh_value,      acosh_derivative,      NULL, true, CIRCULAR},
    [KILN_OP_ATANH] =      {"atanh",      1, REAL,    36, atanh_value,      atanh_derivative,      NULL, true, CIRCULAR},
    [KILN_OP_ERFC] =       {"erfc",       1, REAL,    50, erfc_value,       erfc_derivative,       NULL, true, ERROR},
    [KILN_OP_ERFCX] =      {"erfcx",      1, REAL,    44, erfcx_value,      erfcx_derivative,      NULL, true, ERROR},
    [KILN_OP_ERFINV] =     {"erfinv",     1, REAL,   200, erfinv_value,     erfinv_derivative,     NULL, true, ERROR},
    [KILN_OP_NORMAL_LOG_CDF] = {"normal_log_cdf", 1, REAL,    90, normal_log_cdf_value, normal_log_cdf_derivative, NULL, true, ERROR},
    [KILN_OP_NORMAL_ICDF] = {"normal_icdf", 1, REAL,   200, normal_icdf_value, normal_icdf_derivative, NULL, true, ERROR},
    [KILN_OP_I0E] =        {"i0e",        1, REAL,   300, i0e_value,        i0e_derivative,        NULL, false, BESSEL},
    [KILN_OP_I1E] =        {"i1e",        1, REAL,   300, i1e_value,        i1e_derivative,        NULL, false, BESSEL},
    [KILN_OP_GAMMA_LOGIT] = {"gamma_logit", 2, REAL,   600, gamma_logit_value, gamma_logit_derivative, NULL, false, INCOMPLETE},
    [KILN_OP_GAMMA_QUANTILE] = {"gamma_quantile", 2, REAL,  4000, gamma_quantile_value, gamma_quantile_derivative, NULL, false, INCOMPLETE},
    [KILN_OP_BETA_LOGIT] = {"beta_logit", 3, REAL,  2000, beta_logit_value, beta_logit_derivative, NULL, false, INCOMPLETE},
    [KILN_OP_BETA_LOGIT_SLOPE] = {"beta_logit_slope", 3, REAL,  2000, beta_logit_slope_value, unknown_derivative,    NULL, false, INCOMPLETE},
    [KILN_OP_BETA_QUANTILE] = {"beta_quantile", 3, REAL, 12000, beta_quantile_value, beta_quantile_derivative, NULL, false, INCOMPLETE},
    [KILN_OP_STIRLING] =   {"stirling",   1, REAL,    30, stirling_value,   stirling_derivative,   NULL, true, SADDLE},
    [KILN_OP_STIRLING_SLOPE] = {"stirling_slope", 1, REAL,    16, stirling_slope_value, stirling_slope_derivative, NULL, true, SADDLE},
    [KILN_OP_LOG_RATIO] =  {"log_ratio",  2, REAL,    22, log_ratio_value,  log_ratio_derivative,  NULL, true, SADDLE},
    [KILN_OP_DEVIANCE] =   {"deviance",   3, REAL,    24, deviance_value,   deviance_derivative,   NULL, true, SADDLE},
    [KILN_OP_POISSON_DEVIANCE] = {"poisson_deviance", 2, REAL,     8, poisson_deviance_value, unknown_derivative,    NULL, true, SADDLE},
    [KILN_OP_DISPERSED_DEVIANCE] = {"dispersed_deviance", 3, REAL,     8, dispersed_deviance_value, unknown_derivative,    NULL, true, SADDLE},
    [KILN_OP_KEEP_POSITIVE] = {"keep_positive", 1, REAL,     2, keep_positive_value, same_derivative,       NULL, true, NULL},
    [KILN_OP_KEEP_BELOW_ONE] = {"keep_below_one", 1, REAL,     1, keep_below_one_value, same_derivative,       NULL, true, NULL},
    [KILN_OP_SLOPED] =     {"sloped",     3, REAL,     0, same_value,       sloped_derivative,     "$0", true, NULL},
    [KILN_OP_FLOOR_DIV] =  {"floor_div",  2, NUMBER,  20, floor_div_value,  NULL, "$1 > 0 ? $0 / $1 : 0", false, NULL},
    [KILN_OP_MOD] =        {"mod",        2, NUMBER,  20, mod_value,        NULL, "$1 > 0 ? $0 % $1 : 0", false, NULL},
    [KILN_OP_EQ] =         {"eq",         2, COMPARE,  1, eq_value,         NULL,                  "$0 == $1", true, NULL},
    [KILN_OP_LT] =         {"lt",         2, COMPARE,  1, lt_value,         NULL,                  "$0 < $1", true, NULL},
    [KILN_OP_LE] =         {"le",         2, COMPARE,  1, le_value,         NULL,                  "$0 <= $1", true, NULL},
    [KILN_OP_ISNAN] =      {"isnan",      1, COMPARE,  1, isnan_value,      NULL,                  "$0 != $0", true, NULL},
    [KILN_OP_AND] =        {"and",        2, LOGIC,    1, both_value,       NULL,                  "$0 & $1", true, NULL},
    [KILN_OP_OR] =         {"or",         2, LOGIC,    1, either_value,     NULL,                  "$0 | $1", true, NULL},
    [KILN_OP_NOT] =        {"not",        1, LOGIC,    1, opposite_value,   NULL,                  "$0 == 0", true, NULL},
    [KILN_OP_WHERE] =      {"where",      3, OWN,      1, where_value,      NULL,                  "$0 ? $1 : $2", true, NULL},
    [KILN_OP_CAST] =       {"cast",       1, OWN,      1, same_value,       cast_derivative,       "$0", true, NULL},
    [KILN_OP_DETACH] =     {"detach",     1, OWN,      0, same_value,       NULL,                  "$0", true, NULL},
    [KILN_OP_HOLD] =       {"hold",       1, OWN,      0, same_value,       same_derivative,       "$0", true, NULL},
    [KILN_OP_COPY] =       {"copy",       1, OWN,      0, same_value,       same_derivative,       "$0", true, NULL},
    [KILN_OP_NEXT] =       {"next",       1, OWN,      0, same_value,       NULL,                  "$0", true, NULL},
    [KILN_OP_LOCAL_ROW] =  {"local_row",  1, OWN,      0, same_value,       NULL,                  "$0", true, NULL},
    [KILN_OP_UNIFORM] =    {"uniform",    4, OWN,     50, uniform_value,    NULL,                  NULL, true, NULL},
    [KILN_OP_NORMAL] =     {"normal",     4, OWN,     90, normal_value,     NULL,                  NULL, true, NULL},
    [KILN_OP_LOG_GAMMA] =  {"log_gamma",  5, OWN,    400, log_gamma_value,  log_gamma_derivative,  NULL, false, NULL},
    [KILN_OP_POISSON] =    {"poisson",    5, OWN,    400, poisson_value,    NULL,                  NULL, false, NULL},
    [KILN_OP_BINOMIAL] =   {"binomial",   6, OWN,    400, binomial_value,   NULL,                  NULL, false, REJECTION},
    [KILN_OP_VON_MISES] =  {"von_mises",  5, OWN,    400, von_mises_value,  NULL,                  NULL, false, REJECTION},
    [KILN_OP_BITS] =       {"bits",       4, OWN,     50, bits_value,       NULL, "k_bits($0, $1, $2, $3) >> 10", false, NULL},
    [KILN_OP_CONSTANT] =   {.name = "constant"},
    [KILN_OP_STEP] =       {.name = "step"},
    [KILN_OP_SEED] =       {.name = "seed"},
    [KILN_OP_PARTICLE] =   {.name = "particle"},
    [KILN_OP_IOTA] =       {.name = "iota"},
    [KILN_OP_SIZE] =       {.name = "size"},
    [KILN_OP_ARRAY] =      {.name = "array"},
    [KILN_OP_VARIABLE] =   {.name = "variable"},
    [KILN_OP_TABLE] =      {.name = "table"},
    [KILN_OP_SUM] =        {.name = "sum", .cost = 1},
    [KILN_OP_MAX] =        {.name = "max", .cost = 1},
    [KILN_OP_GATHER] =     {.name = "gather", .cost = 4},
    [KILN_OP_SCATTER] =    {.name = "scatter", .cost = 4},
    [KILN_OP_UNUSED] =     {.name = "unused"},
    [KILN_OP_PUT] =        {.name = "put", .cost = 4},
    [KILN_OP_ALL_REDUCE] = {.name = "all_reduce"},
    [KILN_OP_CHOLESKY] =   {.name = "kiln_cholesky", .cost = 1},
    [KILN_OP_SOLVE] =      {.name = "kiln_solve_triangular", .cost = 1},
    [KILN_OP_CARRY] =      {.name = "carry"},
    [KILN_OP_RECUR] =      {.name = "recur"},
    [KILN_OP_SCAN] =       {.name = "scan"},
    [KILN_OP_HISTORY] =    {.name = "history"},
    [KILN_OP_CONTRACT] =   {.name = "contract"},
    [KILN_OP_FACTOR] =     {.name = "factor"},
    [KILN_OP_FACTOR_STATUS] = {.name = "factor_status"},
    [KILN_OP_FACTOR_INVERSE] = {.name = "factor_inverse"},
    [KILN_OP_SUBSTITUTE] = {.name = "substitute"},
    [KILN_OP_SORT] =       {.name = "sort"},
    [KILN_OP_RUN_STARTS] = {.name = "run_starts"},
    [KILN_OP_RUN_SUMS] =   {.name = "run_sums"},
    [KILN_OP_PREFIX] =     {.name = "prefix"},
    [KILN_OP_FIRST] =      {.name = "first", .cost = 20},
    [KILN_OP_VIEW] =       {.name = "view"},
    [KILN_OP_RESHAPE] =    {.name = "kiln_reshape"},
    [KILN_OP_TAKE] =       {.name = "kiln_take"},
    [KILN_OP_PICK] =       {.name = "pick"},
    [KILN_OP_SEGMENT_SUM] = {.name = "segment_sum"},
    [KILN_OP_CHOICE] =     {.name = "choice"},
    [KILN_OP_CHOICE_SUM] = {.name = "choice_sum"},
    [KILN_OP_CHOICE_MAX] = {.name = "choice_max"},
    [KILN_OP_LABEL] =      {.name = "label"},
    [KILN_OP_GRAD] =       {.name = "grad"},
    [KILN_OP_PARTICLES] =  {.name = "particles"},
    [KILN_OP_TIME] =       {.name = "time"},
    [KILN_OP_STACK] =      {.name = "stack"},
};
/* clang-format on */
