/* The pathwise derivative of a Gamma(a, 1) draw x, as g = d log x / d a. Holding the CDF P(a, x)
 * fixed gives g = -(dP/da) / (x p(x)), where p is the density. Each method below cancels the factor
 * x^a exp(-x) / Gamma(a) by hand, so none overflows, and x itself may underflow to zero. */
#ifndef KILN_KERNELS_GAMMA_SLOPE_H
#define KILN_KERNELS_GAMMA_SLOPE_H

/* Only a bound on the loops: both converge sooner wherever they are used. */
#define K_SLOPE_TERMS 200

/* P / (x p) is the sum of x^n / (a (a + 1) ... (a + n)); differentiating P multiplies each term by
 * log x - digamma(a + n + 1). */
K_FUNCTION f64 k_slope_by_series(f64 a, f64 log_x, f64 x) {
    f64 term = 1, sum = 1, harmonic = 0, weighted = 0;
    for (int n = 1; n < K_SLOPE_TERMS && term > 1e-17 * sum; n++) {
        f64 reciprocal = 1 / (a + n);
        term *= x * reciprocal;
        harmonic += reciprocal;
        sum += term;
        weighted += term * harmonic;
    }
    return (weighted + (k_digamma_positive_f64(a + 1) - log_x) * sum) / a;
}

/* (1 - P) / (x p) = 1 / f for Legendre's continued fraction f = b0 + a1 / (b1 + a2 / (b2 + ...)),
 * with b_n = x + 2n + 1 - a and a_n = n (a - n). Lentz's method makes f a product of factors c d,
 * and the names that end in _rate are derivatives of logarithms with respect to a. */
K_FUNCTION f64 k_slope_by_fraction(f64 a, f64 log_x, f64 x) {
    f64 b = x + 1 - a, f = b, f_rate = -1 / b;
    f64 c = b, c_rate = f_rate, d = 0, d_rate = 0;
    for (int n = 1; n < K_SLOPE_TERMS; n++) {
        f64 numerator = n * (a - n), over_c = 1 / c;
        b += 2;
        f64 next_d = 1 / (b + numerator * d);
        d_rate = (1 - d * (n + numerator * d_rate)) * next_d;
        d = next_d;
        c = b + numerator * over_c;
        c_rate = (over_c * (n - numerator * c_rate) - 1) / c;
        f *= c * d;
        f_rate += c_rate + d_rate;
        if (k_abs_f64(c * d - 1) + k_abs_f64(c_rate + d_rate) < 1e-15) break;
    }
    return (log_x - k_digamma_positive_f64(a) - f_rate) / f;
}

/* Near the mean both take about sqrt(a) terms. With t = log(x / a), conservation of probability is
 * g' - a expm1(t) g + t + log a - digamma(a) = 0. Let log a - digamma(a) be the sum of d_k / a^k,
 * and g that of g_k / a^(k + 1). Then g_0 = t / expm1(t), and g_k = (g_(k-1)' + d_k) / expm1(t). */
K_FUNCTION f64 k_slope_by_expansion(f64 a, f64 t) {
    f64 r = 1 / a, first = t == 0 ? 1 : t / k_expm1_f64(t);
    f64 rest = K_SLOPE_3_F64(t) + r * (K_SLOPE_4_F64(t) + r * K_SLOPE_5_F64(t));
    return r * (first + r * (K_SLOPE_1_F64(t) + r * (K_SLOPE_2_F64(t) + r * rest)));
}

K_FUNCTION f64 k_log_gamma_slope_f64(f64 a, f64 log_x) {
    if (!(a > 0 && a < K_INF) || log_x != log_x) return K_NAN;
    if (a >= 50) {
        f64 t = log_x - k_log_f64(a);
        if (k_abs_f64(t) <= 1) return k_slope_by_expansion(a, t);
    }
    f64 x = k_exp_f64(log_x);
    if (x == K_INF) return 0;
    return x < a + 2 ? k_slope_by_series(a, log_x, x) : k_slope_by_fraction(a, log_x, x);
}

K_INLINE f32 k_log_gamma_slope_f32(f32 a, f32 log_x) {
    return (f32)k_log_gamma_slope_f64(a, log_x);
}

#endif
