/* A small matrix product on the tensor cores, in TF32, after cuda_loops.h. With few tiles, time
 * goes to latency, not arithmetic: a block takes one 32 by 32 tile of the result, its warps share
 * out the summed axis, and each loads all its operands straight into registers at once. */
#ifndef KILN_KERNELS_CUDA_PRODUCT_H
#define KILN_KERNELS_CUDA_PRODUCT_H

/* clang-format off */
/* A thread's 4 by 4 part of a 32 by 16 piece. The instruction wants other rows and positions in
 * each lane, but any assignment that both operands share gives the same sums. */
struct k_fragment {
    k_pack<f32> packs[4];
};

template <bool along_sum> K_INLINE k_fragment k_fetch(k_matrices<f32> m, int row, int k, int depth) {
    k_fragment x;
#pragma unroll
    for (int i = 0; i < 4; i++)
        x.packs[i] = k_load_pack(along_sum ? m.at + k_clamp(row + i, m.count) * m.leading + k_clamp(k, depth)
                                           : m.at + k_clamp(k + i, depth) * m.leading + k_clamp(row, m.count));
    return x;
}

template <bool along_sum> K_INLINE u32 k_operand(const k_fragment &x, int row, int k, int left) {
    u32 rounded;
    const f32 value = along_sum ? x.packs[row].at[k] : x.packs[k].at[row];
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(k < left ? value : 0.0f));
    return rounded;
}

template <bool a_along, bool b_along>
K_INLINE void k_multiply(f32 (&sums)[2][4][4], const k_fragment &a, const k_fragment &b, int left) {
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const int k = i / 8 * 2, m = i / 4 % 2 * 2, n = i % 4;
        f32(&c)[4] = sums[m / 2][n];
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
            "{%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(k_operand<a_along>(a, m, k, left)), "r"(k_operand<a_along>(a, m + 1, k, left)),
              "r"(k_operand<a_along>(a, m, k + 1, left)), "r"(k_operand<a_along>(a, m + 1, k + 1, left)),
              "r"(k_operand<b_along>(b, n, k, left)), "r"(k_operand<b_along>(b, n, k + 1, left)));
    }
}

/* c[m * stride + n] = the sum over k of a[m, k] * b[k, n]. The grid is tiles of n by tiles of m. */
template <bool a_along, bool b_along, int at_once, int count, class F>
K_INLINE void k_product(k_matrices<f32> a, k_matrices<f32> b, int depth, int stride, const k_outputs<count, F> &c) {
    __shared__ f32 stage[8][32][33];
    const int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    f32 sums[2][4][4] = {};
#pragma unroll 1
    for (int first = 16 * warp; first < depth; first += 128 * at_once) {
        const int k = first + 4 * member;
        k_fragment x[at_once], y[at_once];
#pragma unroll
        for (int i = 0; i < at_once; i++) {
            x[i] = k_fetch<a_along>(a, 32 * blockIdx.y + 4 * group, k + 128 * i, depth);
            y[i] = k_fetch<b_along>(b, 32 * blockIdx.x + 4 * group, k + 128 * i, depth);
        }
#pragma unroll
        for (int i = 0; i < at_once; i++) k_multiply<a_along, b_along>(sums, x[i], y[i], depth - k - 128 * i);
    }
#pragma unroll
    for (int i = 0; i < 32; i++)
        stage[warp][4 * group + i / 16 * 2 + i / 2 % 2][8 * member + i % 2 * 4 + i / 4 % 4] = sums[i / 16][i / 4 % 4][i % 4];
    __syncthreads();
    const int column = threadIdx.x % 32, m = 32 * blockIdx.y + warp, n = 32 * blockIdx.x + column;
    f32 results[4][count];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        f32 total = 0;
#pragma unroll
        for (int w = 0; w < 8; w++) total += stage[w][warp + 8 * i][column];
        c.epilogue(0, k_clamp(m + 8 * i, a.count), k_clamp(n, b.count), total, results[i]);
    }
#pragma unroll
    for (int i = 0; i < 4 * count; i++)
        if (m + i % 4 * 8 < a.count && n < b.count) c.at[i / 4][(m + i % 4 * 8) * stride + n] = results[i % 4][i / 4];
}
/* clang-format on */

#endif
