/* The pieces of log densities that stay accurate at large counts and shapes, in every form. */
#ifndef KILN_KERNELS_SADDLE_H
#define KILN_KERNELS_SADDLE_H

/* Below this count, the textbook formulas lose no more than 1e-5 of a log mass in float32. */
#define K_LARGE_COUNT 64

/* For positive normal numbers. The logarithm's error near 1 is small only in absolute terms. */
K_INLINE f32 k_rough_log_f32(f32 x) {
#ifdef __CUDACC__
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
    return x * (f32)K_LN2;
#else
    return k_log_far_from_one(x);
#endif
}
K_INLINE f64 k_rough_log_f64(f64 x) { return k_log_f64(x); }
K_INLINE f32 k_rough_reciprocal_f32(f32 x) { return k_quick_reciprocal(x); }
K_INLINE f64 k_rough_reciprocal_f64(f64 x) { return 1 / x; }

/* log(ratio), given also excess = ratio - 1 without the ratio's rounding. */
K_INLINE f32 k_log_ratio_f32(f32 ratio, f32 excess) {
    f32 near = k_log1p_near_zero(excess), far = k_log_far_from_one(ratio);
    return k_abs_f32(excess - 0.25f) < 0.75f ? near : far;
}

K_INLINE f64 k_log_ratio_f64(f64 ratio, f64 excess) {
    return k_abs_f64(excess) < 0.5 ? k_log1p_f64(excess) : k_log_f64(ratio);
}

#ifdef K_LANES
K_INLINE vreal k_rough_log_v(vreal x) { return k_log_of_normal_v(x); }
K_INLINE vreal k_rough_reciprocal_v(vreal x) { return 1 / x; }

K_INLINE vreal k_log_ratio_v(vreal ratio, vreal excess) {
    k_split split = k_split_v(ratio);
    return k_log_of_parts_v(split.exponent,
                            k_select_v(split.exponent == 0, excess, split.mantissa - 1));
}
#endif

/* clang-format off */
/* NOLINTBEGIN(readability-duplicate-include) */
#define K_FORM 32
#include "tensor/kernels/form.h"
#include "tensor/kernels/saddle_forms.h"
#define K_FORM 64
#include "tensor/kernels/form.h"
#include "tensor/kernels/saddle_forms.h"
#ifdef K_LANES
#define K_FORM 0
#include "tensor/kernels/form.h"
#include "tensor/kernels/saddle_forms.h"
#endif
/* NOLINTEND(readability-duplicate-include) */
/* clang-format on */

#endif
