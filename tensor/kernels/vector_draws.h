/* The uniform and normal draws of draws.h, a lane each. Indices are not negative. */
#ifndef KILN_KERNELS_VECTOR_DRAWS_H
#define KILN_KERNELS_VECTOR_DRAWS_H

/* Each word sits in the low half of a 64-bit lane, where the multiplier wants it. The high halves
 * hold rubbish, which nothing reads. */
typedef struct k_wide_words {
    k_vwide x, y, z, w;
} k_wide_words;

K_INLINE k_wide_words k_philox_v(k_vwide index, k_vwide upper, k_vwide particle, i64 step,
                                 i64 key) {
    k_wide_words words = {index, upper, particle, (k_vwide){0} + (u64)step};
    u64 low = (u64)key, high = (u64)key >> 32;
#pragma GCC unroll 10
    for (int i = 0; i < 10; i++) {
        k_vwide first = k_multiply_low_v(words.x, K_PHILOX_MULTIPLIER_0);
        k_vwide second = k_multiply_low_v(words.z, K_PHILOX_MULTIPLIER_1);
        words = (k_wide_words){(second >> 32) ^ words.y ^ low, second,
                               (first >> 32) ^ words.w ^ high, first};
        low += K_PHILOX_INCREMENT_0;
        high += K_PHILOX_INCREMENT_1;
    }
    return words;
}

#if K_REAL_BITS == 32
typedef struct k_lane_words {
    vu32 x, y, z;
} k_lane_words;

K_INLINE vu32 k_interleave_v(k_vwide even, k_vwide odd) {
    return (vu32)((even & 0xffffffffu) | odd << 32);
}

K_INLINE k_lane_words k_random_words_v(vi32 index, vi32 upper, vi32 particle, i64 step, i64 key) {
    k_wide_words even = k_philox_v((k_vwide)index, (k_vwide)upper, (k_vwide)particle, step, key);
    k_wide_words odd =
        k_philox_v((k_vwide)index >> 32, (k_vwide)upper >> 32, (k_vwide)particle >> 32, step, key);
    return (k_lane_words){k_interleave_v(even.x, odd.x), k_interleave_v(even.y, odd.y),
                          k_interleave_v(even.z, odd.z)};
}

K_INLINE vreal k_wrapped_unit_v(vu32 coarse, vu32 fine) {
    return __builtin_convertvector((vi32)coarse, vreal) * 0x1p-32f +
           ((vreal)((fine & K_FINE_BITS) | 0x2f800004u) - 0x1p-32f);
}

K_INLINE vreal k_uniform_of_v(k_lane_words words) {
    vreal wrapped = k_wrapped_unit_v(words.x, words.y);
    return k_smaller_v(k_select_v(wrapped < 0, wrapped + 1, wrapped), k_splat_v(K_BELOW_ONE_F32));
}

K_INLINE vreal k_normal_of_v(k_lane_words words) {
    vreal wrapped = k_wrapped_unit_v(words.x, words.y);
    vreal turn = k_select_v(wrapped < 0, k_splat_v(1), k_splat_v(0)), u = wrapped + turn;
    /* What u lost to rounding matters only near 1, where the logarithm's slope is 1. */
    vreal log_u = k_log_of_normal_v(u) + (wrapped - (u - turn));
    vreal half_turns = __builtin_convertvector((vi32)words.z, vreal) * 0x1p-32f + 0x1p-33f;
    vreal square = half_turns * half_turns;
    return k_sqrt_v(-2 * log_u) * (half_turns * K_SIN_PI_F32(square));
}
#else
K_INLINE k_wide_words k_random_words_v(vi32 index, vi32 upper, vi32 particle, i64 step, i64 key) {
    return k_philox_v(__builtin_convertvector((vu32)index, k_vwide),
                      __builtin_convertvector((vu32)upper, k_vwide),
                      __builtin_convertvector((vu32)particle, k_vwide), step, key);
}

/* The 52 bits become the fraction of a real in [1, 2). */
K_INLINE vreal k_unit_v(k_vwide coarse, k_vwide fine) {
    k_vwide fraction = (coarse & 0xffffffffu) << 20 | (fine & K_FINE_BITS) >> 3;
    return (vreal)(fraction | (k_vwide)k_splat_v(1)) - (1 - 0x1p-53);
}

K_INLINE vreal k_uniform_of_v(k_wide_words words) { return k_unit_v(words.x, words.y); }

K_INLINE vreal k_normal_of_v(k_wide_words words) {
    vreal half_turns = k_unit_v(words.z ^ 0x80000000u, words.w) - 0.5;
    vreal square = half_turns * half_turns, log_u = k_log_of_normal_v(k_unit_v(words.x, words.y));
    return k_sqrt_v(-2 * log_u) * (half_turns * K_SIN_PI_F64(square));
}
#endif

/* k_NAME_v takes 32-bit indices, and k_NAME_long_v those of 64. */
#define K_VECTOR_DRAW(name)                                                                        \
    K_INLINE vreal k_##name##_v(vi32 index, vi32 particle, i64 step, i64 key) {                    \
        return k_##name##_of_v(k_random_words_v(index, (vi32){0}, particle, step, key));           \
    }                                                                                              \
    K_INLINE vreal k_##name##_long_v(vi64 index, vi32 particle, i64 step, i64 key) {               \
        vi32 upper = __builtin_convertvector(index >> 32, vi32) & 0xffff;                          \
        return k_##name##_of_v(                                                                    \
            k_random_words_v(__builtin_convertvector(index, vi32), upper, particle, step, key));   \
    }
K_VECTOR_DRAW(uniform)
K_VECTOR_DRAW(normal)

#endif
