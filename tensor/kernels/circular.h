/* Trigonometric and hyperbolic functions and their inverses: the platform's for scalars, and
 * without branches for vectors. */
#ifndef KILN_KERNELS_CIRCULAR_H
#define KILN_KERNELS_CIRCULAR_H

/* clang-format off */
K_FROM_LIBM(sin, sin)
K_FROM_LIBM(cos, cos)
K_FROM_LIBM(tan, tan)
K_FROM_LIBM(asin, asin)
K_FROM_LIBM(acos, acos)
K_FROM_LIBM(sinh, sinh)
K_FROM_LIBM(cosh, cosh)
K_FROM_LIBM(asinh, asinh)
K_FROM_LIBM(acosh, acosh)
K_FROM_LIBM(atanh, atanh)
/* clang-format on */

K_INLINE f32 k_atan2_f32(f32 y, f32 x) { return K_LIBM(atan2f)(y, x); }
K_INLINE f64 k_atan2_f64(f64 y, f64 x) { return K_LIBM(atan2)(y, x); }

#ifdef K_LANES
K_INLINE vreal k_with_sign_v(vreal size, vreal of) {
    return (vreal)((k_vbits)size | k_sign_bits_v(of));
}

/* Up to here, multiples of the first three parts of pi are exact. */
#define K_LARGEST_ANGLE K_BY_PRECISION(6000.0f, 1e7)

/* sin(x - turns pi) (-1)^whole, where that angle is within a quarter turn of zero. */
K_INLINE vreal k_reduced_sine_v(vreal x, vreal turns, vreal whole) {
    vreal rest = x - turns * K_BY_PRECISION(0x1.92p1f, 0x1.921fb54p1);
    rest -= turns * K_BY_PRECISION(0x1.fb4p-11f, 0x1.10b46118p-29);
    rest -= turns * K_BY_PRECISION(0x1.444p-23f, 0x1.313198ap-60);
    rest -= turns * K_BY_PRECISION(0x1.68c234p-38f, 0x1.701b839a25205p-91);
    vreal square = rest * rest;
    vreal sine = rest + rest * (square * K_BY_PRECISION(K_SIN_F32, K_SIN_F64)(square));
    return (vreal)((k_vbits)sine ^ (k_vbits)(whole + K_ROUNDER) << (K_REAL_BITS - 1));
}

K_RARE vreal k_sine_rare_v(vreal x, vreal result, int cosine) {
    for (int lane = 0; lane < K_LANES; lane++)
        if (k_abs_f64(x[lane]) >= K_LARGEST_ANGLE)
            result[lane] = (k_real)(cosine ? k_cos_f64(x[lane]) : k_sin_f64(x[lane]));
    return result;
}

K_INLINE vreal k_sine_v(vreal x, int cosine) {
    k_real offset = cosine ? 0.5f : 0;
    vreal whole = k_round_small_v(x * (k_real)(1 / K_PI) + offset);
    vreal result = k_reduced_sine_v(x, whole - offset, whole);
    return k_any_nonpositive_v(K_LARGEST_ANGLE - k_abs_v(x)) ? k_sine_rare_v(x, result, cosine)
                                                             : result;
}

K_INLINE vreal k_sin_v(vreal x) { return k_sine_v(x, 0); }
K_INLINE vreal k_cos_v(vreal x) { return k_sine_v(x, 1); }
K_INLINE vreal k_tan_v(vreal x) { return k_sin_v(x) / k_cos_v(x); }

/* Folds the point into the first octant, and turns the upper half of that back by pi / 4. */
K_INLINE vreal k_atan2_v(vreal y, vreal x) {
    vreal across = k_abs_v(x), up = k_abs_v(y), zero = k_splat_v(0), one = k_splat_v(1);
    vbool steep = up > across;
    vreal t = k_select_v(steep, across, up) / k_select_v(steep, up, across);
    t = k_select_v(up == across, k_select_v(up == 0, zero, one), t);
    vbool turned = t > (k_real)0.4142;
    t = k_select_v(turned, (t - 1) / (t + 1), t);
    vreal square = t * t, angle = t + t * (square * K_BY_PRECISION(K_ATAN_F32, K_ATAN_F64)(square));
    angle += k_select_v(turned, k_splat_v((k_real)(K_PI / 4)), zero);
    angle = k_select_v(steep, (k_real)(K_PI / 2) - angle, angle);
    return k_with_sign_v(k_select_v((vbool)x < 0, (k_real)K_PI - angle, angle), y);
}

K_INLINE vreal k_asin_v(vreal x) { return k_atan2_v(x, k_sqrt_v((1 - x) * (1 + x))); }
K_INLINE vreal k_acos_v(vreal x) { return k_atan2_v(k_sqrt_v((1 - x) * (1 + x)), x); }

/* By way of half the argument, so that nothing overflows before the result does. */
K_INLINE vreal k_cosh_v(vreal x) {
    vreal root = k_exp_v(0.5f * k_abs_v(x)), half = 0.5f * root * root;
    return half + 0.25f / half;
}

K_INLINE vreal k_sinh_v(vreal x) {
    vreal m = k_expm1_v(0.5f * k_abs_v(x)), half = m * (1 + 0.5f * m); /* expm1(|x|) / 2 */
    vreal capped = k_smaller_v(k_splat_v(0x1p60f), half);
    return k_with_sign_v(half + capped / (1 + 2 * capped), x);
}

/* From here both inverses are log(2 x), and the square would overflow. */
#define K_FAR_HYPERBOLA 0x1p50f

K_INLINE vreal k_log_hyperbola_v(vreal x, vreal growth) {
    vbool far = x > K_FAR_HYPERBOLA;
    return k_log1p_v(k_select_v(far, x, growth)) +
           k_select_v(far, k_splat_v((k_real)K_LN2), k_splat_v(0));
}

K_INLINE vreal k_asinh_v(vreal x) {
    vreal size = k_abs_v(x), square = x * x;
    return k_with_sign_v(k_log_hyperbola_v(size, size + square / (1 + k_sqrt_v(1 + square))), x);
}

K_INLINE vreal k_acosh_v(vreal x) {
    return k_log_hyperbola_v(x, (x - 1) + k_sqrt_v(x - 1) * k_sqrt_v(x + 1));
}

K_INLINE vreal k_atanh_v(vreal x) {
    vreal size = k_abs_v(x);
    return k_with_sign_v(0.5f * k_log1p_v(2 * size / (1 - size)), x);
}
#endif

#endif
