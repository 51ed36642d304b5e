/* Scalar random draws. Each is a function of its address, and its float32 version is its float64
 * version up to rounding, so that precision, device and workers do not change a fit's noise. */
#ifndef KILN_KERNELS_DRAWS_H
#define KILN_KERNELS_DRAWS_H

/* Every rejection sampler here accepts more than 7 proposals in 10. */
#define K_ATTEMPTS 64

/* 62 random bits. */
K_INLINE i64 k_bits(i64 index, i32 particle, i64 step, i64 key) {
    k_words words = k_random_words(index, particle, step, key, 0);
    return (i64)(((u64)words.x << 32 | words.y) >> 2);
}

/* A uniform is the middle of one of 2^52 cells of (0, 1), chosen by all of one word and 20 bits of
 * another: the ones that lie at the top of a float32's fraction. */
#define K_FINE_BITS 0x007ffff8u
#define K_TWO_TO_MINUS_32 2.3283064365386963e-10

K_INLINE f64 k_unit_f64(u32 coarse, u32 fine) {
    return ((f64)coarse + (f64)((fine & K_FINE_BITS) | 4u) / 8388608) * K_TWO_TO_MINUS_32;
}

/* That uniform u if it is below 1/2, and otherwise u - 1, which keeps both tails in float32. */
K_INLINE f32 k_wrapped_unit_f32(u32 coarse, u32 fine) {
    const f32 scale = (f32)K_TWO_TO_MINUS_32;
    return (f32)(i32)coarse * scale + (k_as_f32((fine & K_FINE_BITS) | 0x2f800004u) - scale);
}

K_INLINE f64 k_uniform_f64(i64 index, i32 particle, i64 step, i64 key) {
    k_words words = k_random_words(index, particle, step, key, 0);
    return k_unit_f64(words.x, words.y);
}

K_INLINE f32 k_uniform_f32(i64 index, i32 particle, i64 step, i64 key) {
    k_words words = k_random_words(index, particle, step, key, 0);
    f32 wrapped = k_wrapped_unit_f32(words.x, words.y), u = wrapped < 0 ? wrapped + 1 : wrapped;
    return u < K_BELOW_ONE_F32 ? u : K_BELOW_ONE_F32;
}

/* Box and Muller's transform. One output needs only half a turn, on which the sine is a short
 * polynomial: the angle is pi times `half_turns`, in (-1/2, 1/2). */
K_INLINE f64 k_box_muller(k_words words) {
    f64 half_turns = k_unit_f64(words.z ^ 0x80000000u, words.w) - 0.5;
    f64 square = half_turns * half_turns, log_u = k_log_f64(k_unit_f64(words.x, words.y));
    return k_sqrt_f64(-2 * log_u) * (half_turns * K_SIN_PI_F64(square));
}

K_INLINE f64 k_normal_f64(i64 index, i32 particle, i64 step, i64 key) {
    return k_box_muller(k_random_words(index, particle, step, key, 0));
}

K_INLINE f32 k_normal_f32(i64 index, i32 particle, i64 step, i64 key) {
    k_words words = k_random_words(index, particle, step, key, 0);
    f32 wrapped = k_wrapped_unit_f32(words.x, words.y);
    f32 near = k_log1p_near_zero(wrapped), far = k_log_far_from_one(k_abs_f32(wrapped));
    f32 half_turns = ((f32)(i32)words.z + 0.5f) * (f32)K_TWO_TO_MINUS_32;
    f32 square = half_turns * half_turns;
    return k_sqrt_f32(-2 * (wrapped < 0 ? near : far)) * (half_turns * K_SIN_PI_F32(square));
}

/* The log of a Gamma(a, 1) draw, by Marsaglia and Tsang (2000). Below 1 it is a draw of shape a + 1
 * times u^(1/a), a product that underflows unless it is taken in logs. */
K_FUNCTION f64 k_log_gamma_f64(i64 index, i32 particle, i64 step, i64 key, f64 a) {
    if (!(a > 0 && a < K_INF)) return K_NAN;
    f64 boost = a < 1 ? k_log_f64(k_uniform_f64(index, particle, step, key)) / a : 0;
    f64 d = (a < 1 ? a + 1 : a) - 1.0 / 3, c = 1 / (3 * k_sqrt_f64(d));
    for (u32 attempt = 1; attempt <= K_ATTEMPTS; attempt++) {
        k_words words = k_random_words(index, particle, step, key, attempt);
        f64 u = k_unit_f64(words.w, 0);
        words.w = 0;
        f64 z = k_box_muller(words), y = c * z, square = z * z;
        if (y <= -1) continue;
        f64 log_v = 3 * k_log1p_f64(y), v_less_one = y * (3 + y * (3 + y));
        if (u < 1 - 0.0331 * square * square ||
            k_log_f64(u) < square / 2 + d * (log_v - v_less_one))
            return k_log_f64(d) + log_v + boost;
    }
    return K_NAN;
}

/* The textbook form loses all its digits at a large rate; this one subtracts only terms of the size
 * of count - rate. */
K_FUNCTION f64 k_poisson_log_mass(f64 count, f64 rate) {
    if (count < 8) {
        f64 factorial = 1;
        for (int i = 2; i <= (int)count; i++) factorial *= i;
        return count * k_log_f64(rate) - rate - k_log_f64(factorial);
    }
    f64 excess = count - rate, r = 1 / count, square = r * r;
    return (excess - count * k_log1p_f64(excess / rate)) - 0.5 * k_log_f64(count) - K_HALF_LOG_2PI -
           r * K_LGAMMA_F64(square);
}

K_FUNCTION f64 k_poisson_by_inversion(f64 u, f64 rate) {
    f64 mass = k_exp_f64(-rate);
    int count = 0;
    /* Rounding may leave a sliver of u that no mass covers, hence the second test. */
    while (u > mass && mass > 1e-17) {
        u -= mass;
        mass *= rate / ++count;
    }
    return count;
}

/* From a rate of 10, Hormann's transformed rejection with a squeeze (1993). */
K_FUNCTION f64 k_poisson_f64(i64 index, i32 particle, i64 step, i64 key, f64 rate) {
    if (!(rate >= 0 && rate < K_INF)) return K_NAN;
    if (rate < 10) return k_poisson_by_inversion(k_uniform_f64(index, particle, step, key), rate);
    f64 b = 0.931 + 2.53 * k_sqrt_f64(rate), a = -0.059 + 0.02483 * b;
    f64 hat_scale = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
    f64 whole = k_floor_f64(rate);
    for (u32 attempt = 0; attempt < K_ATTEMPTS; attempt++) {
        k_words words = k_random_words(index, particle, step, key, attempt);
        f64 u = k_unit_f64(words.x, words.y) - 0.5, v = k_unit_f64(words.z, words.w);
        f64 margin = 0.5 - k_abs_f64(u);
        f64 count = whole + k_floor_f64((2 * a / margin + b) * u + (rate - whole) + 0.43);
        if (margin >= 0.07 && v <= squeeze) return count;
        if (count < 0 || (margin < 0.013 && v > margin)) continue;
        f64 height = v * hat_scale / (a / (margin * margin) + b);
        if (k_log_f64(height) <= k_poisson_log_mass(count, rate)) return count;
    }
    return K_NAN;
}

/* In float32 a comparison would now and then go the other way, and give an unrelated draw. */
K_INLINE f32 k_log_gamma_f32(i64 index, i32 particle, i64 step, i64 key, f32 a) {
    return (f32)k_log_gamma_f64(index, particle, step, key, a);
}

K_INLINE f32 k_poisson_f32(i64 index, i32 particle, i64 step, i64 key, f32 rate) {
    return (f32)k_poisson_f64(index, particle, step, key, rate);
}

#endif
