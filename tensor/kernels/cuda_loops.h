/* What the loops of generated CUDA use, after scalar.h. Every sum has a fixed order. */
#ifndef KILN_KERNELS_CUDA_LOOPS_H
#define KILN_KERNELS_CUDA_LOOPS_H

/* clang-format off */
#define K_ALL_LANES 0xffffffffu

template <int count> struct k_arguments { i64 steps, at[count]; };
template <class T> struct alignas(16) k_pack { T at[16 / sizeof(T)]; };
template <class T> struct k_matrices {
    T *at;
    int leading, count; /* the stride of the axis that is not contiguous; the size of the one not summed */
    i64 apart;          /* from one matrix to the next */
};
/* A product's results go to `count` arrays of one layout, as `epilogue(matrix, row, column, product,
 * results)` gives them. The place must exist. */
template <int count, class F> struct k_outputs {
    f32 *at[count];
    F epilogue;
};

/* Arguments are integers; this tells the compiler which memory an address is in. Told by a
 * conversion, NVRTC 13.0 would never finish compiling a split product. */
template <class T> K_INLINE T *k_global(i64 address) {
    __builtin_assume(__isGlobal((T *)address));
    return (T *)address;
}

/* On Hopper a kernel starts as those that it needs are ending, and waits for them here. Started any
 * sooner, its blocks would crowd onto the multiprocessors that happen to be idle. */
K_INLINE void k_await_earlier() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Any position that is not within the axis becomes its first. */
K_INLINE i32 k_clamp(i32 position, i32 size) { return (u32)position < (u32)size ? position : 0; }
K_INLINE i64 k_clamp(i64 position, i64 size) { return (u64)position < (u64)size ? position : 0; }

/* Loads of memory that this kernel does not write. As plain asm they have no side effects, so the
 * compiler merges equal ones, which turns four reads of a pack into one, and hoists them. */
#define K_DEFINE_LOAD(T, suffix, letter) \
    K_INLINE T k_load(const T *from) { \
        T x; \
        asm("ld.global.nc." suffix " %0, [%1];" : "=" letter(x) : "l"(from)); \
        return x; \
    }
#define K_DEFINE_LOAD_4(T, suffix, letter) K_DEFINE_LOAD(T, suffix, letter) \
    K_INLINE k_pack<T> k_load_pack(const T *from) { \
        k_pack<T> x; \
        asm("ld.global.nc.v4." suffix " {%0, %1, %2, %3}, [%4];" \
            : "=" letter(x.at[0]), "=" letter(x.at[1]), "=" letter(x.at[2]), "=" letter(x.at[3]) \
            : "l"(from)); \
        return x; \
    }
#define K_DEFINE_LOAD_2(T, suffix, letter) K_DEFINE_LOAD(T, suffix, letter) \
    K_INLINE k_pack<T> k_load_pack(const T *from) { \
        k_pack<T> x; \
        asm("ld.global.nc.v2." suffix " {%0, %1}, [%2];" \
            : "=" letter(x.at[0]), "=" letter(x.at[1]) : "l"(from)); \
        return x; \
    }
K_DEFINE_LOAD_4(f32, "f32", "f")
K_DEFINE_LOAD_4(i32, "s32", "r")
K_DEFINE_LOAD_2(f64, "f64", "d")
K_DEFINE_LOAD_2(i64, "s64", "l")

/* The address need not be valid. */
K_INLINE void k_prefetch(const void *from) { asm volatile("prefetch.global.L2 [%0];" :: "l"(from)); }

template <class T> K_INLINE void k_store_pack(T *to, k_pack<T> x, i64 low, i64 high) {
    const int count = 16 / sizeof(T);
    if (low <= 0 && high >= count) {
        *(k_pack<T> *)to = x;
        return;
    }
#pragma unroll
    for (int i = 0; i < count; i++)
        if (i >= low && i < high) to[i] = x.at[i];
}

template <bool maximum, class T> K_INLINE T k_combine(T a, T b) {
    if constexpr (maximum && sizeof(T) == 4 && (T)0.5 != 0) return k_maximum_f32(a, b);
    return !maximum ? a + b : a > b || a != a ? a : b;
}

/* The lanes of this thread's aligned group of `size`. */
template <int size> K_INLINE u32 k_team_mask() {
    return K_ALL_LANES >> (32 - size) << (threadIdx.x & 31 & -size);
}

/* Combines the lanes that differ only in the bits from `from` up to `to`; all get the result. */
template <bool maximum, int from, int to, class T> K_INLINE T k_across(T x, u32 mask) {
#pragma unroll
    for (int bit = from; bit < to; bit *= 2) x = k_combine<maximum>(x, __shfl_xor_sync(mask, x, bit));
    return x;
}

/* The parts of one element that a team's warps have left. */
template <bool maximum, int parts, int stride, class T> K_INLINE T k_collect(const T *first) {
    T total = first[0];
#pragma unroll
    for (int part = 1; part < parts; part++) total = k_combine<maximum>(total, first[part * stride]);
    return total;
}

/* Adds up the `count` elements that each of a block's warps has staged. If the block has only a
 * `tile` of an axis, that has this `size` and stride (`inner`) in the result. */
template <bool maximum, int warps, int count, int tile, int inner, i64 size, class S, class T>
K_INLINE void k_unstage(const S *stage, int first_thread, T *to, i64 stride) {
    for (int e = (threadIdx.x + 32 * warps - first_thread) % (32 * warps); e < count; e += 32 * warps) {
        i64 place = e;
        if constexpr (tile > 0) {
            const i64 position = (i64)blockIdx.y * tile + e / inner % tile;
            if (position >= size) continue;
            place = (e / inner / tile * size + position) * inner + e % inner;
        }
        f64 total = stage[e];
#pragma unroll
        for (int warp = 1; warp < warps; warp++) total = k_combine<maximum>(total, (f64)stage[warp * count + e]);
        to[place * stride] = (T)total;
    }
}

/* Loads go out in batches, since waiting for them is nearly all of the time. */
template <bool maximum, int lanes, class T> K_INLINE f64 k_total(const T *items, i64 count, i64 stride) {
    const int batch = 16;
    const T none = maximum ? -K_INF : 0;
    f64 total = none;
#pragma unroll 1
    for (int left = count - threadIdx.x % lanes; left > 0; left -= batch * lanes) {
        const T *first = items + (count - left) * stride;
        T loaded[batch];
#pragma unroll
        for (int i = 0; i < batch; i++) loaded[i] = i * lanes < left ? first[i * lanes * stride] : none;
#pragma unroll
        for (int i = 0; i < batch; i++) total = k_combine<maximum>(total, (f64)loaded[i]);
    }
    return k_across<maximum, 1, lanes>(total, k_team_mask<lanes>());
}

/* The first element for this thread, when earlier work occupies the grid's first `busy` threads. */
template <int lanes> K_INLINE i64 k_first_element(i64 busy) {
    u32 threads = gridDim.x * blockDim.x;
    return (blockIdx.x * blockDim.x + threadIdx.x + threads - (u32)busy % threads) % threads / lanes;
}

/* Each element has `copies` partial results: side by side, or each in a whole copy of the sum. */
template <bool maximum, int lanes, bool by_element, class P, class T>
K_INLINE void k_finish(const P *partials, i64 copies, i64 count, T *to, i64 busy) {
    for (i64 e = k_first_element<lanes>(busy); e < count; e += gridDim.x * blockDim.x / lanes) {
        f64 total = k_total<maximum, lanes>(partials + (by_element ? e * copies : e), copies, by_element ? 1 : count);
        if (threadIdx.x % lanes == 0) to[e] = (T)total;
    }
}

/* Each chunk has `width` sums, and a group's chunks follow one another. */
template <int lanes, int width, class P, class I, class T>
K_INLINE void k_finish_chunks(const P *partials, const I *firsts, i64 count, T *to, i64 busy) {
    for (i64 e = k_first_element<lanes>(busy); e < count; e += gridDim.x * blockDim.x / lanes) {
        i64 first = firsts[e / width], last = firsts[e / width + 1];
        f64 total = k_total<false, lanes>(partials + first * width + e % width, last - first, width);
        if (threadIdx.x % lanes == 0) to[e] = (T)total;
    }
}
/* clang-format on */

#endif
