/* Elementary functions of vectors, without branches, and reductions across lanes. */
#ifndef KILN_KERNELS_VECTOR_ELEMENTARY_H
#define KILN_KERNELS_VECTOR_ELEMENTARY_H

K_INLINE vbool k_is_nan_v(vreal x) { return x != x; } /* NOLINT(misc-redundant-expression) */

/* A NaN in either argument wins. */
K_INLINE vreal k_minimum_v(vreal a, vreal b) {
    return k_select_v(k_is_nan_v(a), a, k_smaller_v(a, b));
}
K_INLINE vreal k_maximum_v(vreal a, vreal b) {
    return k_select_v(k_is_nan_v(a), a, k_larger_v(a, b));
}

K_INLINE vreal k_keep_positive_v(vreal x) {
    vreal largest = k_splat_v(K_BY_PRECISION(K_LARGEST_F32, K_LARGEST_F64));
    return k_smaller_v(largest, k_larger_v(k_splat_v(K_LEAST_NORMAL), x));
}
K_INLINE vreal k_keep_below_one_v(vreal x) {
    return k_smaller_v(k_splat_v(K_BY_PRECISION(K_BELOW_ONE_F32, K_BELOW_ONE_F64)), x);
}

K_INLINE k_real k_sum_lanes_v(vreal x) {
    if (K_LANES > 8) x += K_EXCHANGE(x, 8);
    if (K_LANES > 4) x += K_EXCHANGE(x, 4);
    if (K_LANES > 2) x += K_EXCHANGE(x, 2);
    return (x + K_EXCHANGE(x, 1))[0];
}

K_INLINE k_real k_max_lanes_v(vreal x) {
    if (K_LANES > 8) x = k_maximum_v(x, K_EXCHANGE(x, 8));
    if (K_LANES > 4) x = k_maximum_v(x, K_EXCHANGE(x, 4));
    if (K_LANES > 2) x = k_maximum_v(x, K_EXCHANGE(x, 2));
    return k_maximum_v(x, K_EXCHANGE(x, 1))[0];
}

K_INLINE vreal k_floor_v(vreal x) {
    vreal size = k_abs_v(x);
    vreal nearest = (vreal)((k_vbits)((size + K_INTEGRAL) - K_INTEGRAL) | k_sign_bits_v(x));
    return k_select_v(size < K_INTEGRAL, k_select_v(nearest > x, nearest - 1, nearest), x);
}

/* Past these, exp is zero and infinity. */
#define K_EXP_LOW K_BY_PRECISION(-105, -746)
#define K_EXP_HIGH K_BY_PRECISION(89, 710)

/* x = n log 2 + rest. The first part of log 2 is short enough for an exact product with n. */
typedef struct k_octaves {
    vreal n, rest;
} k_octaves;

K_INLINE k_octaves k_octaves_v(vreal x) {
    vreal n = k_round_small_v(x * (k_real)(1 / K_LN2));
    vreal rest = x - n * K_BY_PRECISION(0x1.62e4p-1f, 0x1.62e42fee00000p-1);
    return (k_octaves){n, rest - n * K_BY_PRECISION(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33)};
}

/* expm1(rest) / rest */
K_INLINE vreal k_growth_v(vreal rest) {
    return 1 + rest * K_BY_PRECISION(K_EXP_F32, K_EXP_F64)(rest);
}

K_INLINE vreal k_exp_v(vreal x) {
    k_octaves parts =
        k_octaves_v(k_smaller_v(k_splat_v(K_EXP_HIGH), k_larger_v(k_splat_v(K_EXP_LOW), x)));
    return k_scale_v(1 + parts.rest * k_growth_v(parts.rest), parts.n);
}

K_INLINE vreal k_exp_minus_abs_v(vreal x) {
    k_octaves parts = k_octaves_v(k_larger_v(k_splat_v(K_EXP_LOW), k_minus_abs_v(x)));
    return k_scale_down_v(1 + parts.rest * k_growth_v(parts.rest), parts.n);
}

/* 2^n (expm1(rest) + 1 - 2^-n). Below -40 the result rounds to -1, and 2^-64 is lost beside 1. */
K_INLINE vreal k_expm1_v(vreal x) {
    k_octaves parts =
        k_octaves_v(k_smaller_v(k_splat_v(K_EXP_HIGH), k_larger_v(k_splat_v(-40), x)));
    vreal offset = 1 - k_power_of_two_v(k_larger_v(k_splat_v(-64), -parts.n));
    return k_scale_v(offset + parts.rest * k_growth_v(parts.rest), parts.n);
}

/* -m / (2 + m), with m = expm1(-2 |x|). */
K_INLINE vreal k_tanh_v(vreal x) {
    k_octaves parts = k_octaves_v(k_larger_v(k_splat_v(-40), 2 * k_minus_abs_v(x)));
    vreal scale = k_power_of_two_v(parts.n);
    vreal m = scale * (parts.rest * k_growth_v(parts.rest)) + (scale - 1);
    return (vreal)((k_vbits)k_abs_v(m / (2 + m)) | k_sign_bits_v(x));
}

/* In float64 a division pays: as a series in s = f / (1 + f / 2), log1p(f) has a third of the
 * terms.
 */
K_INLINE vreal k_log_of_parts_v(vreal exponent, vreal f) {
#if K_REAL_BITS == 32
    vreal log_mantissa = f + f * (f * K_LOG_F32(f));
#else
    vreal s = f / (1 + 0.5 * f), square = s * s;
    vreal log_mantissa = f + s * (square * K_ATANH_F64(square) - 0.5 * f);
#endif
    return exponent * (k_real)K_LN2 + log_mantissa;
}

K_INLINE vreal k_log_of_split_v(k_split split) {
    return k_log_of_parts_v(split.exponent, split.mantissa - 1);
}

K_INLINE vreal k_log_v(vreal x) { return k_log_of_split_v(k_split_v(x)); }
K_INLINE vreal k_log_of_normal_v(vreal x) { return k_log_of_split_v(k_split_normal_v(x)); }

/* The correction restores what 1 + x rounded away. It is NaN only where the logarithm is not
 * finite, and is then replaced by a number. */
K_INLINE vreal k_log1p_v(vreal x) {
    vreal sum = 1 + x, correction = (x - (sum - 1)) / sum;
    return k_log_v(sum) + k_larger_v(correction, k_splat_v(-1));
}

/* exp(b log a) would lose as many digits as b log a has before its point, so float32 takes it in
 * float64, and whole powers stay exact. The C library has all other cases. */
K_INLINE vreal k_pow_v(vreal a, vreal b) {
#if K_REAL_BITS == 32
    k_split split = k_split_v(a);
    vf64 f = __builtin_convertvector(split.mantissa - 1, vf64), s = f / (1 + 0.5 * f),
         square = s * s;
    vf64 logarithm = __builtin_convertvector(split.exponent, vf64) * K_LN2 +
                     (f + s * (square * K_ATANH_F64(square) - 0.5 * f));
    vf64 exponent = __builtin_convertvector(b, vf64) * logarithm;
    vreal rounded = __builtin_convertvector(exponent, vreal);
    vreal n = k_round_small_v(rounded * (k_real)(1 / K_LN2));
    vf64 rest = exponent - __builtin_convertvector(n, vf64) * K_LN2;
    vreal near_one = __builtin_convertvector(1 + rest * (1 + rest * K_EXP_F64(rest)), vreal);
    vbool vanishes = ((vbool)a == 0) & (b > 0);
    vbool done = vanishes | ((a > 0) & (k_abs_v(rounded) < -K_EXP_LOW));
    vreal power = k_select_v(vanishes, a, k_scale_v(near_one, n));
    if (!k_any_nonpositive_v(k_select_v(done, k_splat_v(1), k_splat_v(0)))) return power;
    for (int l = 0; l < K_LANES; l++) power[l] = done[l] ? power[l] : k_pow_f32(a[l], b[l]);
    return power;
#else
    for (int l = 0; l < K_LANES; l++) a[l] = k_pow_f64(a[l], b[l]);
    return a;
#endif
}

/* Both start from exp(-|x|), which a kernel that calls both computes once. */
K_INLINE vreal k_sigmoid_v(vreal x) {
    vreal small = k_exp_minus_abs_v(x);
    return k_select_v(x < 0, small, k_splat_v(1)) / (1 + small);
}

K_INLINE vreal k_softplus_v(vreal x) {
    vreal small = k_exp_minus_abs_v(x), ramp = k_larger_v(x, k_splat_v(0));
#if K_REAL_BITS == 32
    return ramp + small * (1 + small * K_LOG_UNIT_F32(small));
#else
    vreal s = small / (1 + 0.5 * small), square = s * s;
    return ramp + s * (1 + square * K_ATANH_WIDE_F64(square));
#endif
}

#endif
