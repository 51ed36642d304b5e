/* Two matrix products and the pass between them, as one kernel, after cuda_loops.h: x' f(x w), for
 * a tall x of few columns. A warp takes 16 columns of w and 8 rows of x at a time. The first
 * product leaves its results in just the registers from which the second takes them, so neither
 * they nor f's are ever stored. Each float32 goes to the tensor cores as a sum of two TF32 numbers.
 */
#ifndef KILN_KERNELS_CUDA_PAIRED_H
#define KILN_KERNELS_CUDA_PAIRED_H

/* clang-format off */
struct k_halves {
    u32 high, low;
};

K_INLINE k_halves k_split(f32 x) {
    const u32 high = k_as_u32(x) & 0xffffe000u;
    return {high, k_as_u32(x - k_as_f32(high))};
}

K_INLINE void k_mma(f32 (&c)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

/* The product of the two low halves is below float32's rounding. The sums may be one and the same. */
K_INLINE void k_split_mma(f32 (&large)[4], f32 (&small)[4], f32 (&other)[4], const k_halves (&a)[4],
                          f32 first, f32 second) {
    const k_halves b0 = k_split(first), b1 = k_split(second);
    k_mma(small, a[0].low, a[1].low, a[2].low, a[3].low, b0.high, b1.high);
    k_mma(other, a[0].high, a[1].high, a[2].high, a[3].high, b0.low, b1.low);
    k_mma(large, a[0].high, a[1].high, a[2].high, a[3].high, b0.high, b1.high);
}

/* Four neighbours of a row, which is followed by zeros. */
template <int depth> K_INLINE k_pack<f32> k_row_pack(const f32 *row, int at) {
    k_pack<f32> x = k_load_pack(row + (depth % 32 ? k_clamp(at, depth) : at));
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (depth % 32 && at + i >= depth) x.at[i] = 0;
    return x;
}

/* A block's four warps form `teams`, each of which goes over its own rows and leaves its own copy
 * of the results. `weight(k, column)` gives w. `middle(row, column, product, addends)` gives f,
 * and an addend of each of the column's `sums`. Those go to `keep_totals(copy, column, totals)`, and the
 * result to `keep(copy, k, column, value)`. `expect(row, column)` prefetches what `middle` loads. */
template <int depth, int width, int teams, int sums, class W, class E, class F, class T, class K>
K_INLINE void k_paired_products(const f32 *x, i64 stride, int rows, W weight, E expect, F middle, T keep_totals, K keep) {
    const int pieces = (depth + 31) / 32, warps = 4 / teams, ahead = 3;
    const int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    const int copy = blockIdx.x * teams + warp / warps;
    const int left = 16 * (blockIdx.y * warps + warp % warps);
    if (left >= width) return;
    const int columns[2] = {left + group, left + group + 8};

    k_halves w[4 * pieces][4];
#pragma unroll
    for (int i = 0; i < 16 * pieces; i++) {
        const int k = i / 8 * 16 + 4 * member + i % 8 / 2;
        w[i / 4][i % 4] = k_split(k < depth ? weight(k, k_clamp(columns[i % 2], width)) : 0.0f);
    }
    f32 result[4 * pieces][4] = {};
    f64 totals[2][sums + 1] = {};
    const int leap = 8 * teams * gridDim.x;
    u32 touched[pieces] = {}, mixed = 0;
#pragma unroll 1
    for (int top = 8 * copy; top < rows; top += leap) {
        /* Few warps are resident, so none may wait for memory. Later rows go to the shared cache, and
         * the next come to this core's, by loads that nothing waits for. */
        const int later = k_clamp(top + ahead * leap + group, rows);
        if (warp % warps == 0 && 32 * member < depth) k_prefetch(x + later * stride + 32 * member);
        expect(later, k_clamp(left + 4 * member, width));
#pragma unroll
        for (int j = 0; j < pieces; j++) {
            mixed |= touched[j];
            touched[j] = k_as_u32(k_load(x + k_clamp(top + leap + group, rows) * stride + k_clamp(32 * j + 8 * member, depth)));
        }
        const f32 *own = x + k_clamp(top + group, rows) * stride;
        f32 parts[3][4] = {};
#pragma unroll
        for (int j = 0; j < 2 * pieces; j++) {
            const k_pack<f32> pack = k_row_pack<depth>(own, 16 * j + 4 * member);
            k_split_mma(parts[0], parts[1], parts[2], w[2 * j], pack.at[0], pack.at[1]);
            k_split_mma(parts[0], parts[1], parts[2], w[2 * j + 1], pack.at[2], pack.at[3]);
        }
        const int pair[2] = {k_clamp(top + 2 * member, rows), k_clamp(top + 2 * member + 1, rows)};
        k_halves f[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const bool exists = top + 2 * member + i % 2 < rows;
            f64 addends[sums + 1];
            const f32 value = middle(pair[i % 2], k_clamp(columns[i / 2], width),
                                     parts[0][i] + (parts[1][i] + parts[2][i]), addends);
            f[i % 2 * 2 + i / 2] = k_split(exists ? value : 0.0f);
#pragma unroll
            for (int s = 0; s < sums; s++)
                if (exists) totals[i / 2][s] += addends[s];
        }
#pragma unroll
        for (int j = 0; j < pieces; j++) {
            const k_pack<f32> upper = k_row_pack<depth>(x + pair[0] * stride, 32 * j + 4 * group);
            const k_pack<f32> lower = k_row_pack<depth>(x + pair[1] * stride, 32 * j + 4 * group);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                f32 sum[4] = {}; /* the cores round towards zero, which a long sum would show */
                k_split_mma(sum, sum, sum, f, upper.at[i], lower.at[i]);
#pragma unroll
                for (int n = 0; n < 4; n++) result[4 * j + i][n] += sum[n];
            }
        }
    }
    if (mixed == K_ALL_LANES) k_prefetch(x); /* a use, without which those loads would be dropped */

#pragma unroll
    for (int i = 0; i < 16 * pieces; i++) {
        const int k = i / 16 * 32 + 4 * (2 * member + i % 2) + i / 4 % 4, column = columns[i / 2 % 2];
        if (k < depth && column < width) keep(copy, k, column, result[i / 4][i % 4]);
    }
#pragma unroll
    for (int i = 0; i < 2; i++) {
#pragma unroll
        for (int s = 0; s < sums; s++) totals[i][s] = k_across<false, 1, 4>(totals[i][s], K_ALL_LANES);
        if (member == 0 && columns[i] < width) keep_totals(copy, columns[i], totals[i]);
    }
}
/* clang-format on */

#endif
