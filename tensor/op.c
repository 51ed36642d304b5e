/* The op table: each op's reference value (libm and GSL), derivative and C spelling. */
#include "tensor/op.h"

#include "tensor/kernels/scalar.h"
#include "tensor/terms/term.h"

#include <gsl/gsl_errno.h>
#include <gsl/gsl_sf_psi.h>
#include <math.h>
#include <pthread.h>

static void silence_gsl(void) {
    gsl_error_handler_t *chosen = gsl_set_error_handler_off();
    if (chosen) gsl_set_error_handler(chosen); /* the program has its own */
}

void kiln_ops_prepare(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_gsl);
}

static double log_gamma(double x) {
    int sign;
    return lgamma_r(x, &sign);
}

static double polygamma(int order, double x) {
    if (isnan(x) || x == -INFINITY) return NAN;
    if (x == INFINITY) return order ? 0 : x;
    if (x == 0) return order ? INFINITY : -INFINITY;
    if (order && x < 0 && x == floor(x)) return INFINITY; /* a pole of even order */
    gsl_sf_result result;
    int status = order ? gsl_sf_psi_1_e(x, &result) : gsl_sf_psi_e(x, &result);
    return status == GSL_EDOM ? NAN : result.val;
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
VALUE(bits, (double)(k_bits(ADDRESS) >> 10))

/* In a derivative, Y is the op's result, A and B its operands, and G the result's gradient. */
#define DERIVATIVE(name, expression)                                                               \
    static kiln_term *name##_derivative(kiln_terms *t, kiln_term *Y, kiln_term *G, int operand) {  \
        (void)t, (void)Y, (void)operand;                                                           \
        return expression;                                                                         \
    }
#define A (Y->in[0])
#define B (Y->in[1])
#define K(value) kiln_term_constant(t, value, Y->type)
#define F(op, ...) KILN_APPLY(t, KILN_OP_##op, __VA_ARGS__)
#define TIMES(x) F(MUL, G, x)
#define IF(condition, x) F(WHERE, condition, x, K(0))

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
DERIVATIVE(cast, kiln_term_cast(t, G, A->type))
DERIVATIVE(log_gamma, TIMES(F(LOG_GAMMA_SLOPE, Y->in[KILN_DRAW_ADDRESS], Y)))
/* Only gradients hold these two ops; a second derivative through them must not pass for zero. */
DERIVATIVE(unknown, TIMES(K(NAN)))

#define OWN KILN_TYPING_OWN
#define REAL KILN_TYPING_REAL
#define NUMBER KILN_TYPING_NUMBER
#define COMPARE KILN_TYPING_COMPARE
#define LOGIC KILN_TYPING_LOGIC

/* Where, minimum and maximum choose an operand, and autodiff.c routes their gradient. */
const kiln_op_row kiln_ops[KILN_OP_COUNT] = {
    [KILN_OP_NEG] =        {"neg",        1, NUMBER,   1, neg_value,        neg_derivative,        "-$0", true},
    [KILN_OP_ABS] =        {"abs",        1, REAL,     1, abs_value,        abs_derivative,        NULL, true},
    [KILN_OP_SQUARE] =     {"square",     1, NUMBER,   1, square_value,     square_derivative,     "$0 * $0", true},
    [KILN_OP_RECIPROCAL] = {"reciprocal", 1, REAL,     8, reciprocal_value, reciprocal_derivative, "1 / $0", true},
    [KILN_OP_SQRT] =       {"sqrt",       1, REAL,     8, sqrt_value,       sqrt_derivative,       NULL, true},
    [KILN_OP_EXP] =        {"exp",        1, REAL,    12, exp_value,        exp_derivative,        NULL, true},
    [KILN_OP_EXPM1] =      {"expm1",      1, REAL,    20, expm1_value,      expm1_derivative,      NULL, true},
    [KILN_OP_LOG] =        {"log",        1, REAL,    20, log_value,        log_derivative,        NULL, true},
    [KILN_OP_LOG1P] =      {"log1p",      1, REAL,    24, log1p_value,      log1p_derivative,      NULL, true},
    [KILN_OP_SIGMOID] =    {"sigmoid",    1, REAL,    20, sigmoid_value,    sigmoid_derivative,    NULL, true},
    [KILN_OP_SOFTPLUS] =   {"softplus",   1, REAL,    32, softplus_value,   softplus_derivative,   NULL, true},
    [KILN_OP_TANH] =       {"tanh",       1, REAL,    28, tanh_value,       tanh_derivative,       NULL, true},
    [KILN_OP_SIN] =        {"sin",        1, REAL,    40, sin_value,        sin_derivative,        NULL, false},
    [KILN_OP_COS] =        {"cos",        1, REAL,    40, cos_value,        cos_derivative,        NULL, false},
    [KILN_OP_ERF] =        {"erf",        1, REAL,    40, erf_value,        erf_derivative,        NULL, false},
    [KILN_OP_FLOOR] =      {"floor",      1, REAL,     2, floor_value,      NULL,                  NULL, true},
    [KILN_OP_LGAMMA] =     {"lgamma",     1, REAL,    60, lgamma_value,     lgamma_derivative,     NULL, true},
    [KILN_OP_DIGAMMA] =    {"digamma",    1, REAL,    50, digamma_value,    digamma_derivative,    NULL, true},
    [KILN_OP_TRIGAMMA] =   {"trigamma",   1, REAL,    60, trigamma_value,   unknown_derivative,    NULL, false},
    [KILN_OP_POISON] =     {"poison",     1, REAL,     1, poison_value,     NULL,                  "$0 * 0", true},
    [KILN_OP_ADD] =        {"add",        2, NUMBER,   1, add_value,        same_derivative,       "$0 + $1", true},
    [KILN_OP_SUB] =        {"sub",        2, NUMBER,   1, sub_value,        sub_derivative,        "$0 - $1", true},
    [KILN_OP_MUL] =        {"mul",        2, NUMBER,   1, mul_value,        mul_derivative,        "$0 * $1", true},
    [KILN_OP_DIV] =        {"div",        2, REAL,     8, div_value,        div_derivative,        "$0 / $1", true},
    [KILN_OP_POW] =        {"pow",        2, REAL,    80, pow_value,        pow_derivative,        NULL, false},
    [KILN_OP_MINIMUM] =    {"minimum",    2, REAL,     2, minimum_value,    NULL,                  NULL, true},
    [KILN_OP_MAXIMUM] =    {"maximum",    2, REAL,     2, maximum_value,    NULL,                  NULL, true},
    [KILN_OP_LOG_GAMMA_SLOPE] = {"log_gamma_slope", 2, REAL, 400, slope_value, unknown_derivative, NULL, false},
    [KILN_OP_FLOOR_DIV] =  {"floor_div",  2, NUMBER,  20, floor_div_value,  NULL, "$1 > 0 ? $0 / $1 : 0", false},
    [KILN_OP_MOD] =        {"mod",        2, NUMBER,  20, mod_value,        NULL, "$1 > 0 ? $0 % $1 : 0", false},
    [KILN_OP_EQ] =         {"eq",         2, COMPARE,  1, eq_value,         NULL,                  "$0 == $1", true},
    [KILN_OP_LT] =         {"lt",         2, COMPARE,  1, lt_value,         NULL,                  "$0 < $1", true},
    [KILN_OP_LE] =         {"le",         2, COMPARE,  1, le_value,         NULL,                  "$0 <= $1", true},
    [KILN_OP_ISNAN] =      {"isnan",      1, COMPARE,  1, isnan_value,      NULL,                  "$0 != $0", true},
    [KILN_OP_AND] =        {"and",        2, LOGIC,    1, both_value,       NULL,                  "$0 & $1", true},
    [KILN_OP_OR] =         {"or",         2, LOGIC,    1, either_value,     NULL,                  "$0 | $1", true},
    [KILN_OP_NOT] =        {"not",        1, LOGIC,    1, opposite_value,   NULL,                  "$0 == 0", true},
    [KILN_OP_WHERE] =      {"where",      3, OWN,      1, where_value,      NULL,                  "$0 ? $1 : $2", true},
    [KILN_OP_CAST] =       {"cast",       1, OWN,      1, same_value,       cast_derivative,       "$0", true},
    [KILN_OP_DETACH] =     {"detach",     1, OWN,      0, same_value,       NULL,                  "$0", true},
    [KILN_OP_HOLD] =       {"hold",       1, OWN,      0, same_value,       same_derivative,       "$0", true},
    [KILN_OP_COPY] =       {"copy",       1, OWN,      0, same_value,       same_derivative,       "$0", true},
    [KILN_OP_NEXT] =       {"next",       1, OWN,      0, same_value,       NULL,                  "$0", true},
    [KILN_OP_LOCAL_ROW] =  {"local_row",  1, OWN,      0, same_value,       NULL,                  "$0", true},
    [KILN_OP_UNIFORM] =    {"uniform",    4, OWN,     50, uniform_value,    NULL,                  NULL, true},
    [KILN_OP_NORMAL] =     {"normal",     4, OWN,     90, normal_value,     NULL,                  NULL, true},
    [KILN_OP_LOG_GAMMA] =  {"log_gamma",  5, OWN,    400, log_gamma_value,  log_gamma_derivative,  NULL, false},
    [KILN_OP_POISSON] =    {"poisson",    5, OWN,    400, poisson_value,    NULL,                  NULL, false},
    [KILN_OP_BITS] =       {"bits",       4, OWN,     50, bits_value,       NULL, "k_bits($0, $1, $2, $3) >> 10", false},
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
    [KILN_OP_SCATTER_KEYS] = {.name = "scatter_keys", .cost = 4},
    [KILN_OP_PUT] =        {.name = "put", .cost = 4},
    [KILN_OP_ALL_REDUCE] = {.name = "all_reduce"},
    [KILN_OP_CHOLESKY] =   {.name = "kiln_cholesky", .cost = 1},
    [KILN_OP_SOLVE] =      {.name = "kiln_solve_triangular", .cost = 1},
    [KILN_OP_CARRY] =      {.name = "carry"},
    [KILN_OP_RECUR] =      {.name = "recur"},
    [KILN_OP_SCAN] =       {.name = "scan"},
    [KILN_OP_HISTORY] =    {.name = "history"},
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
