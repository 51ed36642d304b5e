/* Elementwise functions beyond those of <kiln/tensor.h>. All have gradients, and broadcast. */
#ifndef KILN_FUNCTIONS_H
#define KILN_FUNCTIONS_H

#include <kiln/tensor.h>

/* Rounding and signs. kiln_round takes halves to the even neighbour. */
KILN_API kiln_tensor kiln_ceil(kiln_tensor x);
KILN_API kiln_tensor kiln_round(kiln_tensor x);
KILN_API kiln_tensor kiln_sign(kiln_tensor x);
KILN_API kiln_tensor kiln_clamp(kiln_tensor x, kiln_tensor low, kiln_tensor high);
KILN_API kiln_tensor kiln_isinf(kiln_tensor x);
KILN_API kiln_tensor kiln_isfinite(kiln_tensor x);

/* Logarithms. kiln_log1mexp is log(1 - exp(x)), for x <= 0. kiln_xlogy is x log(y) and
 * kiln_xlog1py is x log1p(y), with 0 log 0 = 0. */
KILN_API kiln_tensor kiln_log2(kiln_tensor x);
KILN_API kiln_tensor kiln_log10(kiln_tensor x);
KILN_API kiln_tensor kiln_logit(kiln_tensor p);
KILN_API kiln_tensor kiln_log_sigmoid(kiln_tensor x);
KILN_API kiln_tensor kiln_log1mexp(kiln_tensor x);
KILN_API kiln_tensor kiln_xlogy(kiln_tensor x, kiln_tensor y);
KILN_API kiln_tensor kiln_xlog1py(kiln_tensor x, kiln_tensor y);

/* Trigonometric and hyperbolic functions. */
KILN_API kiln_tensor kiln_tan(kiln_tensor x);
KILN_API kiln_tensor kiln_asin(kiln_tensor x);
KILN_API kiln_tensor kiln_acos(kiln_tensor x);
KILN_API kiln_tensor kiln_atan(kiln_tensor x);
KILN_API kiln_tensor kiln_atan2(kiln_tensor y, kiln_tensor x);
KILN_API kiln_tensor kiln_hypot(kiln_tensor x, kiln_tensor y);
KILN_API kiln_tensor kiln_sinh(kiln_tensor x);
KILN_API kiln_tensor kiln_cosh(kiln_tensor x);
KILN_API kiln_tensor kiln_asinh(kiln_tensor x);
KILN_API kiln_tensor kiln_acosh(kiln_tensor x);
KILN_API kiln_tensor kiln_atanh(kiln_tensor x);

/* The error function, and the standard normal distribution. kiln_erfcx is exp(x^2) erfc(x). */
KILN_API kiln_tensor kiln_erfc(kiln_tensor x);
KILN_API kiln_tensor kiln_erfcx(kiln_tensor x);
KILN_API kiln_tensor kiln_erfinv(kiln_tensor y);
KILN_API kiln_tensor kiln_normal_cdf(kiln_tensor z);
KILN_API kiln_tensor kiln_normal_log_cdf(kiln_tensor z);
KILN_API kiln_tensor kiln_normal_icdf(kiln_tensor p);

/* The log of the beta function, and the regularised incomplete gamma (lower and upper) and beta
 * functions with their inverses in the last argument. */
KILN_API kiln_tensor kiln_lbeta(kiln_tensor a, kiln_tensor b);
KILN_API kiln_tensor kiln_gammainc(kiln_tensor a, kiln_tensor x);
KILN_API kiln_tensor kiln_gammaincc(kiln_tensor a, kiln_tensor x);
KILN_API kiln_tensor kiln_gammaincinv(kiln_tensor a, kiln_tensor p);
KILN_API kiln_tensor kiln_betainc(kiln_tensor a, kiln_tensor b, kiln_tensor x);
KILN_API kiln_tensor kiln_betaincinv(kiln_tensor a, kiln_tensor b, kiln_tensor p);

/* The logs of the modified Bessel functions of the first kind; the second for x >= 0. */
KILN_API kiln_tensor kiln_log_bessel_i0(kiln_tensor x);
KILN_API kiln_tensor kiln_log_bessel_i1(kiln_tensor x);

#define kiln_ceil(x) kiln_ceil(KILN_TENSOR(x))
#define kiln_round(x) kiln_round(KILN_TENSOR(x))
#define kiln_sign(x) kiln_sign(KILN_TENSOR(x))
#define kiln_clamp(x, low, high) kiln_clamp(KILN_TENSOR(x), KILN_TENSOR(low), KILN_TENSOR(high))
#define kiln_isinf(x) kiln_isinf(KILN_TENSOR(x))
#define kiln_isfinite(x) kiln_isfinite(KILN_TENSOR(x))
#define kiln_log2(x) kiln_log2(KILN_TENSOR(x))
#define kiln_log10(x) kiln_log10(KILN_TENSOR(x))
#define kiln_logit(p) kiln_logit(KILN_TENSOR(p))
#define kiln_log_sigmoid(x) kiln_log_sigmoid(KILN_TENSOR(x))
#define kiln_log1mexp(x) kiln_log1mexp(KILN_TENSOR(x))
#define kiln_xlogy(x, y) kiln_xlogy(KILN_TENSOR(x), KILN_TENSOR(y))
#define kiln_xlog1py(x, y) kiln_xlog1py(KILN_TENSOR(x), KILN_TENSOR(y))
#define kiln_tan(x) kiln_tan(KILN_TENSOR(x))
#define kiln_asin(x) kiln_asin(KILN_TENSOR(x))
#define kiln_acos(x) kiln_acos(KILN_TENSOR(x))
#define kiln_atan(x) kiln_atan(KILN_TENSOR(x))
#define kiln_atan2(y, x) kiln_atan2(KILN_TENSOR(y), KILN_TENSOR(x))
#define kiln_hypot(x, y) kiln_hypot(KILN_TENSOR(x), KILN_TENSOR(y))
#define kiln_sinh(x) kiln_sinh(KILN_TENSOR(x))
#define kiln_cosh(x) kiln_cosh(KILN_TENSOR(x))
#define kiln_asinh(x) kiln_asinh(KILN_TENSOR(x))
#define kiln_acosh(x) kiln_acosh(KILN_TENSOR(x))
#define kiln_atanh(x) kiln_atanh(KILN_TENSOR(x))
#define kiln_erfc(x) kiln_erfc(KILN_TENSOR(x))
#define kiln_erfcx(x) kiln_erfcx(KILN_TENSOR(x))
#define kiln_erfinv(y) kiln_erfinv(KILN_TENSOR(y))
#define kiln_normal_cdf(z) kiln_normal_cdf(KILN_TENSOR(z))
#define kiln_normal_log_cdf(z) kiln_normal_log_cdf(KILN_TENSOR(z))
#define kiln_normal_icdf(p) kiln_normal_icdf(KILN_TENSOR(p))
#define kiln_lbeta(a, b) kiln_lbeta(KILN_TENSOR(a), KILN_TENSOR(b))
#define kiln_gammainc(a, x) kiln_gammainc(KILN_TENSOR(a), KILN_TENSOR(x))
#define kiln_gammaincc(a, x) kiln_gammaincc(KILN_TENSOR(a), KILN_TENSOR(x))
#define kiln_gammaincinv(a, p) kiln_gammaincinv(KILN_TENSOR(a), KILN_TENSOR(p))
#define kiln_betainc(a, b, x) kiln_betainc(KILN_TENSOR(a), KILN_TENSOR(b), KILN_TENSOR(x))
#define kiln_betaincinv(a, b, p) kiln_betaincinv(KILN_TENSOR(a), KILN_TENSOR(b), KILN_TENSOR(p))
#define kiln_log_bessel_i0(x) kiln_log_bessel_i0(KILN_TENSOR(x))
#define kiln_log_bessel_i1(x) kiln_log_bessel_i1(KILN_TENSOR(x))

#endif
