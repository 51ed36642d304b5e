/* Scalar elementary functions. Most are the platform's; those that it makes long or branchy in
 * float32 are written out. */
#ifndef KILN_KERNELS_ELEMENTARY_H
#define KILN_KERNELS_ELEMENTARY_H

#define K_FROM_LIBM(name, function)                                                                \
    K_INLINE f32 k_##name##_f32(f32 x) { return K_LIBM(function##f)(x); }                          \
    K_INLINE f64 k_##name##_f64(f64 x) { return K_LIBM(function)(x); }

/* clang-format off */
K_FROM_LIBM(abs, fabs)
K_FROM_LIBM(sqrt, sqrt)
K_FROM_LIBM(exp, exp)
K_FROM_LIBM(expm1, expm1)
K_FROM_LIBM(tanh, tanh)
K_FROM_LIBM(floor, floor)
/* clang-format on */

K_INLINE f32 k_pow_f32(f32 a, f32 b) { return K_LIBM(powf)(a, b); }
K_INLINE f64 k_pow_f64(f64 a, f64 b) { return K_LIBM(pow)(a, b); }
K_INLINE f64 k_log_f64(f64 x) { return K_LIBM(log)(x); }
K_INLINE f64 k_log1p_f64(f64 x) { return K_LIBM(log1p)(x); }

/* A NaN in either argument wins. */
#if defined __CUDA_ARCH__ && __CUDA_ARCH__ >= 800
K_INLINE f32 k_minimum_f32(f32 a, f32 b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
K_INLINE f32 k_maximum_f32(f32 a, f32 b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#else
K_INLINE f32 k_minimum_f32(f32 a, f32 b) { return a < b || a != a ? a : b; }
K_INLINE f32 k_maximum_f32(f32 a, f32 b) { return a > b || a != a ? a : b; }
#endif
K_INLINE f64 k_minimum_f64(f64 a, f64 b) { return a < b || a != a ? a : b; }
K_INLINE f64 k_maximum_f64(f64 a, f64 b) { return a > b || a != a ? a : b; }

K_INLINE f32 k_choose_f32(int condition, f32 yes, f32 no) { return condition ? yes : no; }
K_INLINE f64 k_choose_f64(int condition, f64 yes, f64 no) { return condition ? yes : no; }

/* These undo the rounding of a draw to an end of its support. */
#define K_LARGEST_F32 3.40282347e38f
#define K_LARGEST_F64 1.7976931348623157e308
#define K_BELOW_ONE_F32 0.99999994f
#define K_BELOW_ONE_F64 0.9999999999999999

K_INLINE f32 k_keep_positive_f32(f32 x) {
    return k_minimum_f32(k_maximum_f32(x, 1.17549435e-38f), K_LARGEST_F32);
}
K_INLINE f64 k_keep_positive_f64(f64 x) {
    return k_minimum_f64(k_maximum_f64(x, 2.2250738585072014e-308), K_LARGEST_F64);
}
K_INLINE f32 k_keep_below_one_f32(f32 x) { return k_minimum_f32(x, K_BELOW_ONE_F32); }
K_INLINE f64 k_keep_below_one_f64(f64 x) { return k_minimum_f64(x, K_BELOW_ONE_F64); }

/* One instruction each on a GPU, which is accurate only for a reciprocal whose argument and result
 * are normal (1 ulp), and for a logarithm outside [1/2, 2] (3 ulp). */
#ifdef __CUDACC__
K_INLINE f32 k_quick_reciprocal(f32 x) {
    f32 reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
    return reciprocal;
}
K_INLINE f32 k_log_far_from_one(f32 x) { return __logf(x); }
#else
K_INLINE f32 k_quick_reciprocal(f32 x) { return 1 / x; }
K_INLINE f32 k_log_far_from_one(f32 x) { return __builtin_logf(x); }
#endif

/* log1p(x) = 2 atanh(s / 2) with s = x / (1 + x / 2), for x in [-1/2, 1]. Writing s as x less a
 * correction keeps most of the reciprocal's error out of it. */
K_INLINE f32 k_log1p_near_zero(f32 x) {
    f32 s = x - x * (x * k_quick_reciprocal(2 + x)), square = s * s;
    return s + s * (square * K_ATANH_WIDE_F32(square));
}

/* Here and below, computing both sides before choosing one spares a GPU the branch. */
K_INLINE f32 k_log1p_f32(f32 x) {
    f32 near = k_log1p_near_zero(x), far = k_log_far_from_one(1 + x);
    return k_abs_f32(x - 0.25f) < 0.75f ? near : far;
}

K_INLINE f32 k_log_f32(f32 x) {
#ifdef __CUDACC__
    f32 near = k_log1p_near_zero(x - 1), far = k_log_far_from_one(x);
    return k_abs_f32(x - 1.25f) < 0.75f ? near : far;
#else
    return __builtin_logf(x);
#endif
}

/* Within 1.5 ulp everywhere, without a call, but only for a positive normal number. It splits x
 * into 2^exponent (1 + f), with 1 + f in [3/4, 3/2). */
K_INLINE f32 k_log_of_normal(f32 x) {
    u32 exponent_bits = (k_as_u32(x) - 0x3f400000u) & 0xff800000u;
    f32 f = k_as_f32(k_as_u32(x) - exponent_bits) - 1;
    return (f32)(i32)exponent_bits * (f32)(K_LN2 / 8388608) + (f + f * (f * K_LOG_F32(f)));
}

/* These four start from exp(-|x|), which cannot overflow, and which a kernel that calls both a
 * function and its derivative computes once. */
K_INLINE f32 k_sigmoid_f32(f32 x) {
    f32 small = k_exp_f32(-k_abs_f32(x));
    return (x < 0 ? small : 1) * k_quick_reciprocal(1 + small);
}

K_INLINE f32 k_softplus_f32(f32 x) {
    f32 small = k_exp_f32(-k_abs_f32(x));
    return (x > 0 ? x : 0) + small * (1 + small * K_LOG_UNIT_F32(small));
}

K_INLINE f64 k_sigmoid_f64(f64 x) {
    f64 small = k_exp_f64(-k_abs_f64(x));
    return (x < 0 ? small : 1) / (1 + small);
}

K_INLINE f64 k_softplus_f64(f64 x) {
    return (x > 0 ? x : 0) + k_log1p_f64(k_exp_f64(-k_abs_f64(x)));
}

#endif
