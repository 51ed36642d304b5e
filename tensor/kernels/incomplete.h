/* The regularised incomplete gamma and beta functions and their inverses, computed in float64.
 *
 * A probability P goes in and out as its logit, log(P / (1 - P)), which keeps both tails however
 * small. Likewise the gamma's argument is t = log x, and the beta's t = logit x. In t both
 * densities are log-concave, and so are their tails, on which Newton's method therefore cannot
 * fail. */
#ifndef KILN_KERNELS_INCOMPLETE_H
#define KILN_KERNELS_INCOMPLETE_H

#include "tensor/kernels/error.h"
#include "tensor/kernels/saddle.h"

/* Bounds on the loops. The beta's fraction takes about 2,000 terms at shapes of 1e7. */
#define K_GAMMA_TERMS 2000
#define K_BETA_TERMS 1000000
#define K_NEWTON_STEPS 200

K_INLINE int k_is_shape(f64 a) { return a > 0 && a < K_INF; }

K_APART f64 k_logit_of_log(f64 log_p) {
    if (log_p >= 0) return K_INF;
    return log_p -
           (log_p < -K_LN2 ? k_log1p_f64(-k_exp_f64(log_p)) : k_log_f64(-k_expm1_f64(log_p)));
}

/* lgamma(a) - a log a + a */
K_APART f64 k_stirling_anywhere(f64 a) {
    return a < 1 ? k_lgamma_f64(a) - a * k_log_f64(a) + a : k_stirling_f64(a);
}

/* ---- Gamma ---- */

K_APART f64 k_gamma_deviance(f64 a, f64 t) {
    return k_deviance_f64(a, k_exp_f64(t) - a, t - k_log_f64(a));
}

/* The log of x^a exp(-x) / Gamma(a), the density of t. */
K_APART f64 k_log_gamma_density(f64 a, f64 t) {
    return -k_gamma_deviance(a, t) - k_stirling_anywhere(a);
}

/* Temme's expansion, for a >= 1000 and |eta| <= 0.1, where the two methods below are slow. */
K_APART f64 k_gamma_logit_near_mean(f64 a, f64 deviance, f64 side) {
    f64 eta = side * k_sqrt_f64(2 * deviance / a);
    f64 last = 1.0 / 864 + eta * (1.0 / 2835 + eta * (-139.0 / 777600 + eta / 25515));
    f64 c0 = -1.0 / 3 + eta * (1.0 / 12 + eta * (-2.0 / 135 + eta * last));
    f64 c1 =
        -1.0 / 540 + eta * (-1.0 / 288 + eta * (1.0 / 378 + eta * (-77.0 / 77760 + eta / 4860)));
    f64 c2 = 25.0 / 6048 + eta * (-139.0 / 51840 + eta / 1296);
    f64 rest = (c0 + (c1 + c2 / a) / a) / k_sqrt_f64(2 * K_PI * a);
    f64 scaled_tail = 0.5 * k_erfcx_f64(k_sqrt_f64(deviance)) + side * rest;
    return -side * k_logit_of_log(k_log_f64(scaled_tail) - deviance);
}

/* The log of a P over the density of t. */
K_APART f64 k_gamma_series(f64 a, f64 x) {
    f64 term = 1, sum = 0;
    for (int n = 1; n < K_GAMMA_TERMS && term > 1e-17 * sum; n++) {
        term *= x / (a + n);
        sum += term;
    }
    return k_log1p_f64(sum);
}

/* The density of t over 1 - P: Legendre's continued fraction, by Lentz's method. */
K_APART f64 k_gamma_fraction(f64 a, f64 x) {
    f64 b = x + 1 - a, f = b, c = b, d = 0;
    for (int n = 1; n < K_GAMMA_TERMS; n++) {
        b += 2;
        d = 1 / (b + n * (a - n) * d);
        c = b + n * (a - n) / c;
        f *= c * d;
        if (k_abs_f64(c * d - 1) < 3e-16) break;
    }
    return f;
}

K_APART f64 k_gamma_logit_f64(f64 a, f64 t) {
    if (!k_is_shape(a) || t != t) return K_NAN;
    f64 x = k_exp_f64(t), deviance = k_gamma_deviance(a, t);
    if (x == K_INF || t == -K_INF) return t * K_INF;
    if (a >= 1000 && deviance <= 0.005 * a)
        return k_gamma_logit_near_mean(a, deviance, x < a ? -1 : 1);
    f64 log_density = k_log_gamma_density(a, t);
    if (x >= a + 1) return -k_logit_of_log(log_density - k_log_f64(k_gamma_fraction(a, x)));
    /* A small shape leaves P so near 1 that log a must not be subtracted from its like. */
    f64 lead = a < 1 ? a * t - x - k_lgamma_f64(a + 1) : log_density - k_log_f64(a);
    return k_logit_of_log(lead + k_gamma_series(a, x));
}

/* ---- Beta ---- */

/* A number with its derivatives in the two shapes. */
typedef struct k_dual {
    f64 value, by_a, by_b;
} k_dual;

K_INLINE k_dual k_dual_of(f64 value, f64 by_a, f64 by_b) {
    k_dual x = {value, by_a, by_b};
    return x;
}
K_INLINE k_dual k_dual_add(k_dual x, k_dual y) {
    return k_dual_of(x.value + y.value, x.by_a + y.by_a, x.by_b + y.by_b);
}
K_INLINE k_dual k_dual_mul(k_dual x, k_dual y) {
    return k_dual_of(x.value * y.value, x.by_a * y.value + x.value * y.by_a,
                     x.by_b * y.value + x.value * y.by_b);
}
K_INLINE k_dual k_dual_div(k_dual x, k_dual y) {
    f64 r = 1 / y.value, q = x.value * r;
    return k_dual_of(q, (x.by_a - q * y.by_a) * r, (x.by_b - q * y.by_b) * r);
}

/* The log of x^a (1 - x)^b / B(a, b), the density of t. */
K_APART f64 k_log_beta_density(f64 a, f64 b, f64 t) {
    f64 excess = b * k_sigmoid_f64(t) - a * k_sigmoid_f64(-t);
    return k_stirling_anywhere(a + b) - k_stirling_anywhere(a) - k_stirling_anywhere(b) -
           k_deviance_f64(a, excess, k_log1p_f64(b / a) - k_softplus_f64(-t)) -
           k_deviance_f64(b, -excess, k_log1p_f64(a / b) - k_softplus_f64(t));
}

/* The log of the density of t over P, for x below (a + 1) / (a + b + 2). This is the continued
 * fraction of DiDonato and Morris (1992), which has no cancellation when one shape is huge. */
K_APART k_dual k_beta_fraction(f64 a, f64 b, f64 x, f64 y) {
    k_dual lead = k_dual_of(a * y - b * x + 1, y, -x), d = k_dual_of(0, 0, 0);
    k_dual c = k_dual_mul(lead, k_dual_of(a / (a + 1), 1 / ((a + 1) * (a + 1)), 0));
    k_dual f = k_dual_of(c.value, c.by_a / c.value, c.by_b / c.value); /* rates, not derivatives */
    for (int i = 1; i < K_BETA_TERMS; i++) {
        f64 m = i;
        k_dual width = k_dual_of(a + (2 * m - 1), 1, 0);
        k_dual share = k_dual_div(k_dual_of(m * (b - m) * x, 0, m * x), width);
        k_dual rise = k_dual_mul(k_dual_div(k_dual_of(a + (m - 1), 1, 0), width),
                                 k_dual_of((a + b + (m - 1)) * x, x, x));
        k_dual above = k_dual_mul(share, rise);
        k_dual below =
            k_dual_mul(k_dual_div(k_dual_of(a + m, 1, 0), k_dual_of(a + 2 * m + 1, 1, 0)),
                       k_dual_add(lead, k_dual_of(m * (1 + y), 0, 0)));
        below = k_dual_add(below, k_dual_add(share, k_dual_of(m, 0, 0)));
        d = k_dual_div(k_dual_of(1, 0, 0), k_dual_add(below, k_dual_mul(above, d)));
        c = k_dual_add(below, k_dual_div(above, c));
        k_dual factor = k_dual_mul(c, d);
        f = k_dual_of(f.value * factor.value, f.by_a + factor.by_a / factor.value,
                      f.by_b + factor.by_b / factor.value);
        f64 drift = k_abs_f64(factor.by_a) + k_abs_f64(factor.by_b);
        if (!(k_abs_f64(factor.value - 1) > 5e-16 ||
              drift > 1e-13 * (k_abs_f64(f.by_a) + k_abs_f64(f.by_b))))
            break;
    }
    return k_dual_of(k_log_f64(f.value), f.by_a, f.by_b);
}

K_APART k_dual k_beta_lower_logit(f64 a, f64 b, f64 t) {
    k_dual f = k_beta_fraction(a, b, k_sigmoid_f64(t), k_sigmoid_f64(-t));
    f64 log_p = k_log_beta_density(a, b, t) - f.value, both = k_digamma_positive_f64(a + b);
    f64 rest = log_p < 0 ? -k_expm1_f64(log_p) : 0;
    return k_dual_of(k_logit_of_log(log_p),
                     (both - k_digamma_positive_f64(a) - k_softplus_f64(-t) - f.by_a) / rest,
                     (both - k_digamma_positive_f64(b) - k_softplus_f64(t) - f.by_b) / rest);
}

K_APART k_dual k_beta_logit(f64 a, f64 b, f64 t) {
    if (!k_is_shape(a) || !k_is_shape(b) || t != t) return k_dual_of(K_NAN, K_NAN, K_NAN);
    if (k_abs_f64(t) == K_INF) return k_dual_of(t, 0, 0);
    int swap = t > k_log_f64((a + 1) / (b + 1));
    k_dual found = k_beta_lower_logit(swap ? b : a, swap ? a : b, swap ? -t : t);
    return swap ? k_dual_of(-found.value, -found.by_b, -found.by_a) : found;
}

K_INLINE f64 k_beta_logit_f64(f64 a, f64 b, f64 t) { return k_beta_logit(a, b, t).value; }
/* The derivative in a. That in b follows from the symmetry of (a, t) and (b, -t). */
K_INLINE f64 k_beta_logit_slope_f64(f64 a, f64 b, f64 t) { return k_beta_logit(a, b, t).by_a; }

/* ---- Inverses ---- */

/* Newton's step in t on the log of the tail that holds the target. */
K_APART f64 k_quantile_step(f64 target, f64 reached, f64 log_density) {
    f64 side = target < 0 ? -1 : 1, log_tail = -k_softplus_f64(side * reached);
    return side * (log_tail + k_softplus_f64(side * target)) * k_exp_f64(log_tail - log_density);
}

/* After the first, all steps go one way, until rounding takes over. */
K_INLINE int k_has_converged(int steps, f64 target, f64 step, f64 t) {
    return !(k_abs_f64(step) > 1e-15 * k_abs_f64(t)) || (steps > 0 && (step < 0) == (target < 0));
}

K_APART f64 k_gamma_quantile_f64(f64 a, f64 target) {
    if (!k_is_shape(a)) return K_NAN;
    if (!(k_abs_f64(target) < K_INF)) return target;
    /* The upper tail falls so fast that the search must come from a bound beyond the root. */
    f64 depth = k_softplus_f64(target);
    f64 t = k_log_f64(target < 0 ? a : a + k_sqrt_f64(2 * a * depth) + depth);
    for (int i = 0; i < K_NEWTON_STEPS; i++) {
        f64 step = k_quantile_step(target, k_gamma_logit_f64(a, t), k_log_gamma_density(a, t));
        t += step;
        if (k_has_converged(i, target, step, t)) break;
    }
    return t;
}

K_APART f64 k_beta_quantile_f64(f64 a, f64 b, f64 target) {
    if (!k_is_shape(a) || !k_is_shape(b)) return K_NAN;
    if (!(k_abs_f64(target) < K_INF)) return target;
    f64 t = k_log_f64((a + 1) / (b + 1));
    for (int i = 0; i < K_NEWTON_STEPS; i++) {
        f64 step = k_quantile_step(target, k_beta_logit_f64(a, b, t), k_log_beta_density(a, b, t));
        t += step;
        if (k_has_converged(i, target, step, t)) break;
    }
    return t;
}

K_INLINE f32 k_gamma_logit_f32(f32 a, f32 t) { return (f32)k_gamma_logit_f64(a, t); }
K_INLINE f32 k_beta_logit_f32(f32 a, f32 b, f32 t) { return (f32)k_beta_logit_f64(a, b, t); }
K_INLINE f32 k_beta_logit_slope_f32(f32 a, f32 b, f32 t) {
    return (f32)k_beta_logit_slope_f64(a, b, t);
}
K_INLINE f32 k_gamma_quantile_f32(f32 a, f32 target) {
    return (f32)k_gamma_quantile_f64(a, target);
}
K_INLINE f32 k_beta_quantile_f32(f32 a, f32 b, f32 target) {
    return (f32)k_beta_quantile_f64(a, b, target);
}

#endif
