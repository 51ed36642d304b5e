/* Random words by address: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). A GPU uses
 * cuRAND's, and the host a twin that gives the same bits. */
#ifndef KILN_KERNELS_PHILOX_H
#define KILN_KERNELS_PHILOX_H

#ifdef __CUDACC__
#include <curand_philox4x32_x.h>

typedef uint4 k_words;

K_INLINE k_words k_philox(k_words counter, u64 key) {
    uint2 halves = {(u32)key, (u32)(key >> 32)};
    return curand_Philox4x32_10(counter, halves);
}
#else
#define K_PHILOX_MULTIPLIER_0 0xD2511F53u
#define K_PHILOX_MULTIPLIER_1 0xCD9E8D57u
#define K_PHILOX_INCREMENT_0 0x9E3779B9u
#define K_PHILOX_INCREMENT_1 0xBB67AE85u

typedef struct k_words {
    u32 x, y, z, w;
} k_words;

K_INLINE k_words k_philox(k_words counter, u64 key) {
    u32 low = (u32)key, high = (u32)(key >> 32);
#pragma GCC unroll 10
    for (int i = 0; i < 10; i++) {
        u64 first = (u64)K_PHILOX_MULTIPLIER_0 * counter.x;
        u64 second = (u64)K_PHILOX_MULTIPLIER_1 * counter.z;
        counter = (k_words){(u32)(second >> 32) ^ counter.y ^ low, (u32)second,
                            (u32)(first >> 32) ^ counter.w ^ high, (u32)first};
        low += K_PHILOX_INCREMENT_0;
        high += K_PHILOX_INCREMENT_1;
    }
    return counter;
}
#endif

/* The words of one element. The index has 48 bits; `attempt` numbers a sampler's rejections. */
K_INLINE k_words k_random_words(i64 index, i32 particle, i64 step, i64 key, u32 attempt) {
    u32 high_index = (u32)((u64)index >> 32) & 0xffffu;
    k_words counter = {(u32)index, high_index | attempt << 16, (u32)particle, (u32)step};
    return k_philox(counter, (u64)key);
}

#endif
