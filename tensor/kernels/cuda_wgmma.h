/* Hopper's tensor cores, after cuda_loops.h. Four warps multiply 64 rows, which they hold in
 * registers, by columns in shared memory. The cores take TF32, which has 11 bits. */
#ifndef KILN_KERNELS_CUDA_WGMMA_H
#define KILN_KERNELS_CUDA_WGMMA_H

/* clang-format off */
/* The cores ignore the last 13 bits of `low`. An infinity leaves a NaN there. */
K_INLINE void k_halve(f32 x, f32 &high, f32 &low) {
    high = k_as_f32((k_as_u32(x) + 0x1000) & 0xffffe000);
    low = x - high;
}

/* Of packs: 4 of the depth for each column in turn, and then the next 4. Adding 1 skips a pack. */
template <int columns> K_INLINE u64 k_descriptor(const f32 *shared) {
    return (u32)__cvta_generic_to_shared(shared) % 0x40000 / 16 | (u64)columns << 16 | 8ull << 32;
}

/* Starts c += a b, or without `adds` c = a b, for 64 by `width` by 8. `b` is a descriptor. */
template <int width, bool adds> K_INLINE void k_start_product(f32 *c, const f32 (&a)[4], u64 b) {
    constexpr int first = width >= 128 ? 128 : width >= 64 ? 64 : width;
#define K_C4(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
#define K_C8(i) K_C4(i), K_C4(i + 4)
#define K_TEN(t) "%" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9"
#define K_WGMMA(n, operands, ...) \
    if constexpr (first == n) \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k8.f32.tf32.tf32 {" operands ", 1, 1;" : __VA_ARGS__ \
                     : "r"(k_as_u32(a[0])), "r"(k_as_u32(a[1])), "r"(k_as_u32(a[2])), "r"(k_as_u32(a[3])), "l"(b), "n"((int)adds));
    K_WGMMA(8, "%0, %1, %2, %3}, {%4, %5, %6, %7}, %8, %9", K_C4(0))
    K_WGMMA(16, "%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12, %13", K_C8(0))
    K_WGMMA(24, K_TEN() ", %10, %11}, {%12, %13, %14, %15}, %16, %17", K_C8(0), K_C4(8))
    K_WGMMA(32, K_TEN() ", %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19}, %20, %21", K_C8(0), K_C8(8))
    K_WGMMA(40, K_TEN() ", " K_TEN(1) "}, {%20, %21, %22, %23}, %24, %25", K_C8(0), K_C8(8), K_C4(16))
    K_WGMMA(48, K_TEN() ", " K_TEN(1) ", %20, %21, %22, %23}, {%24, %25, %26, %27}, %28, %29", K_C8(0), K_C8(8), K_C8(16))
    K_WGMMA(56, K_TEN() ", " K_TEN(1) ", %20, %21, %22, %23, %24, %25, %26, %27}, {%28, %29, %30, %31}, %32, %33",
            K_C8(0), K_C8(8), K_C8(16), K_C4(24))
    K_WGMMA(64, K_TEN() ", " K_TEN(1) ", " K_TEN(2) ", %30, %31}, {%32, %33, %34, %35}, %36, %37", K_C8(0), K_C8(8), K_C8(16), K_C8(24))
    K_WGMMA(128, K_TEN() ", " K_TEN(1) ", " K_TEN(2) ", " K_TEN(3) ", " K_TEN(4) ", " K_TEN(5) ", %60, %61, %62, %63}, {%64, %65, %66, %67}, %68, %69",
            K_C8(0), K_C8(8), K_C8(16), K_C8(24), K_C8(32), K_C8(40), K_C8(48), K_C8(56))
    if constexpr (width > first) k_start_product<width - first, adds>(c + first / 2, a, b + first);
}
/* clang-format on */

#endif
