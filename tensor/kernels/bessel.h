/* The modified Bessel functions I0 and I1, times exp(-|x|). They are computed in float64. */
#ifndef KILN_KERNELS_BESSEL_H
#define KILN_KERNELS_BESSEL_H

/* The power series, and from 20 the asymptotic one, whose least term is then below 1e-17. */
K_APART f64 k_scaled_bessel(int order, f64 x) {
    f64 term = 1, sum = 1;
    if (x < 20) {
        for (int k = 1; term > 1e-17 * sum; k++) {
            term *= 0.25 * x * x / (k * (k + order));
            sum += term;
        }
        return (order ? 0.5 * x : 1) * sum * k_exp_f64(-x);
    }
    for (int k = 1; k < 40 && k_abs_f64(term) > 1e-17; k++) {
        term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
        sum += term;
    }
    return sum / (k_sqrt_f64(2 * K_PI) * k_sqrt_f64(x));
}

K_INLINE f64 k_i0e_f64(f64 x) { return k_scaled_bessel(0, k_abs_f64(x)); }
K_INLINE f64 k_i1e_f64(f64 x) { return (x < 0 ? -1 : 1) * k_scaled_bessel(1, k_abs_f64(x)); }
K_INLINE f32 k_i0e_f32(f32 x) { return (f32)k_i0e_f64(x); }
K_INLINE f32 k_i1e_f32(f32 x) { return (f32)k_i1e_f64(x); }

#endif
