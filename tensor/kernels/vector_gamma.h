/* lgamma and digamma of vectors, by the formulas of gamma.h. The two share their logarithm and
 * reciprocal. Lanes that are not positive are put right afterwards, one at a time. */
#ifndef KILN_KERNELS_VECTOR_GAMMA_H
#define KILN_KERNELS_VECTOR_GAMMA_H

#if K_REAL_BITS == 32
K_INLINE vreal k_lgamma_positive_v(vreal x) {
    vreal log_x = k_log_v(x), r = 1 / x;
    vreal small = (x * x - x) * K_LGAMMA_UNIT_F32(x) - log_x;
    return k_select_v(x <= 1, small, (x - 0.5f) * (log_x - 1) + K_LGAMMA_F32(r));
}

K_INLINE vreal k_digamma_positive_v(vreal x) {
    vreal log_x = k_log_v(x), r = 1 / x;
    return k_select_v(x <= 1, K_DIGAMMA_UNIT_F32(x) - r, log_x + r * K_DIGAMMA_F32(r));
}
#else
/* Below 2: z = x + 2, and the product x (x + 1) with its derivative. */
typedef struct k_shifted {
    vreal z, log_z, r, product, derivative;
} k_shifted;

K_INLINE k_shifted k_shift_v(vreal x) {
    vbool small = x < 2;
    vreal z = k_select_v(small, x + 2, x);
    return (k_shifted){z, k_log_v(z), 1 / z, k_select_v(small, x * x + x, k_splat_v(1)),
                       k_select_v(small, 2 * x + 1, k_splat_v(0))};
}

K_INLINE vreal k_lgamma_positive_v(vreal x) {
    k_shifted at = k_shift_v(x);
    vreal square = at.r * at.r, rest = (K_HALF_LOG_2PI - 0.5) + at.r * K_LGAMMA_F64(square);
    return ((at.z - 0.5) * (at.log_z - 1) - k_log_v(at.product)) + rest;
}

K_INLINE vreal k_digamma_positive_v(vreal x) {
    k_shifted at = k_shift_v(x);
    vreal square = at.r * at.r;
    return (at.log_z - at.derivative / at.product) + (square * K_DIGAMMA_F64(square) - 0.5 * at.r);
}
#endif

K_RARE vreal k_lgamma_rare_v(vreal x, vreal result) {
    for (int lane = 0; lane < K_LANES; lane++)
        if (x[lane] <= 0) result[lane] = (k_real)k_lgamma_f64(x[lane]);
    return result;
}

K_RARE vreal k_digamma_rare_v(vreal x, vreal result) {
    for (int lane = 0; lane < K_LANES; lane++)
        if (x[lane] <= 0) result[lane] = (k_real)k_digamma_f64(x[lane]);
    return result;
}

K_INLINE vreal k_lgamma_v(vreal x) {
    vreal result = k_lgamma_positive_v(x);
    return k_any_nonpositive_v(x) ? k_lgamma_rare_v(x, result) : result;
}

K_INLINE vreal k_digamma_v(vreal x) {
    vreal result = k_digamma_positive_v(x);
    return k_any_nonpositive_v(x) ? k_digamma_rare_v(x, result) : result;
}

#endif
