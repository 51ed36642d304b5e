/* What the loops of generated C use, after vector.h. In a macro's argument, `l` is the lane. */
#ifndef KILN_KERNELS_CPU_LOOPS_H
#define KILN_KERNELS_CPU_LOOPS_H

typedef i64 ix;
typedef u64 ux;

#ifdef __clang__
#define K_UNOPTIMISED
#else
#define K_UNOPTIMISED __attribute__((optimize("O0")))
#endif

/* A function that is called, even if it is marked to be inlined. */
#define K_CALLED(function) ((__typeof__(&function) volatile){function})

/* Any position that is not within the axis becomes its first. */
K_INLINE ix k_clamp(ix position, ix size) { return (u64)position < (u64)size ? position : 0; }

K_INLINE vi32 k_clamp_v(vi32 positions, ix size) {
    return positions & ((vu32)positions < (u32)size);
}

/* Where a thread's rows start: at a whole number of those that go at once. */
K_INLINE ix k_share(ix thread, ix rows, ix threads, ix at_once) {
    return thread == threads ? rows : thread ? rows * thread / threads & -at_once : 0;
}

#define K_IOTA(type) ((type){K_PARTNERS(K_LANES, 0)})

K_INLINE vbool k_lanes_between(ix low, ix high) {
    high = high < K_LANES ? high : K_LANES;
    return (K_IOTA(vbool) >= (i32)low) & (K_IOTA(vbool) < (i32)high);
}

/* clang-format off */
#define K_FOR_LANES(low, high) for (int l = (low); l < (high) && l < K_LANES; l++)

#define K_EACH(type, expression) __extension__({ \
    type each; \
    for (int l = 0; l < K_LANES; l++) each[l] = (expression); \
    each; })

#if defined(__AVX512F__) && K_LANES == 16
#define K_GATHER(type, pointer, offsets) __extension__({ \
    const vi32 at = (offsets); \
    (type)__builtin_choose_expr(sizeof(type) == 64, \
        __builtin_ia32_gathersiv16sf((vf32){0}, pointer, at, -1, 4), K_EACH(type, (pointer)[at[l]])); })
#else
#define K_GATHER(type, pointer, offsets) __extension__({ \
    const vi32 at = (offsets); \
    K_EACH(type, (pointer)[at[l]]); })
#endif

/* Adds the lanes one by one, since two may name the same element. */
#define K_SCATTER(pointer, offsets, vector, low, high) do { \
    union { vi32 all; i32 of[K_LANES]; } at = {offsets}; \
    union { vf64 all; f64 of[K_LANES]; } addends = {__builtin_convertvector(vector, vf64)}; \
    __asm__("" : "+m"(at), "+m"(addends)); /* loading a lane beats extracting it */ \
    if ((low) <= 0 && (high) >= K_LANES) { \
        _Pragma("GCC unroll 16") for (int l = 0; l < K_LANES; l++) (pointer)[at.of[l]] += addends.of[l]; \
    } else { \
        K_FOR_LANES(low, high) (pointer)[at.of[l]] += addends.of[l]; \
    } \
    } while (0)

/* The expression combines `folded` and `item`. */
#define K_FOLD(type, vector, expression) __extension__({ \
    type folded = (vector)[0]; \
    for (int l = 1; l < K_LANES; l++) { type item = (vector)[l]; folded = (expression); } \
    folded; })

#define K_SELECT(type, bits, mask, yes, no) __extension__({ \
    bits chosen = __builtin_convertvector(mask, bits); \
    (type)((chosen & (bits)(yes)) | (~chosen & (bits)(no))); })

#define K_LOAD(type, pointer) __extension__({ \
    type loaded; \
    __builtin_memcpy(&loaded, pointer, sizeof loaded); \
    loaded; })

#define K_STORE(pointer, vector, low, high) do { \
    __auto_type whole = (vector); \
    if (__builtin_expect((low) <= 0 && (high) >= K_LANES, 1)) \
        __builtin_memcpy(pointer, &whole, sizeof whole); \
    else if (!k_stores_masked(pointer, &whole, sizeof whole, low, high)) \
        k_store_part(pointer, (__typeof__(whole)[]){whole}, sizeof whole[0], low, high); \
    } while (0)
/* clang-format on */

/* Whether the processor can store these lanes alone; if so, it has. A call would spill the rest. */
K_INLINE int k_stores_masked(void *to, const void *lanes, ix bytes, ix low, ix high) {
#ifdef __AVX512F__
    typedef int words __attribute__((vector_size(64)));
    enum { EACH = 16 / K_LANES };
    if (bytes != sizeof(words)) return 0;
    u32 below = high <= 0 ? 0 : high < K_LANES ? (1u << high * EACH) - 1 : ~0u;
    __builtin_ia32_storedqusi512_mask(to, K_LOAD(words, lanes), below & (~0u << low * EACH));
    return 1;
#else
    return 0;
#endif
}

K_RARE void k_store_part(void *to, const void *lanes, ix bytes, ix low, ix high) {
    if (high > K_LANES) high = K_LANES;
    if (high > low)
        __builtin_memcpy((char *)to + low * bytes, (const char *)lanes + low * bytes,
                         (high - low) * bytes);
}

#endif
