/* A float32 matrix product on Hopper's tensor cores, after cuda_loops.h. Each number is split in
 * two, and the three products that matter are added up. The cores round their sums towards zero, so
 * those are kept short (Ootomo and Yokota, 2022).
 *
 * A tile of the result has 64 rows for each group of four warps. The rows' operand stays in
 * registers, and the columns' goes through shared memory. Of each 16 along the depth a thread takes
 * 4 neighbours: the instruction wants others, but any order that both operands share will do. */
#ifndef KILN_KERNELS_CUDA_SPLIT_PRODUCT_H
#define KILN_KERNELS_CUDA_SPLIT_PRODUCT_H

#include "tensor/kernels/cuda_wgmma.h"

/* clang-format off */
/* A stage is `runs` times 16 of the depth. An operand is `along` if the depth is contiguous in it,
 * and the result is `turned` if its columns are. A `ragged` depth is no multiple of 4. With one of
 * the two `parts`, the product is in TF32. */
template <int parts, bool a_along, bool b_along, bool turned, bool ragged, int threads, int columns, int runs>
struct k_split_product {
    static constexpr int rows = threads / 2, deep = 16 * runs;
    static constexpr int half = deep * columns, b_packs = (half / 4 + threads - 1) / threads;

    /* A piece of work: one tile of one matrix, over one slice of the depth. */
    struct piece { int matrix, row, column, slice, k, end; };
    struct stage { k_pack<f32> a[runs][2], b[b_packs]; };

    k_matrices<f32> a, b;
    int matrices, depth, slice;
    int leading; /* these three: the result's strides */
    i64 matrices_apart, slices_apart;

    /* Neighbouring pieces share their part of the larger operand. Past the last, one is empty. */
    __device__ __forceinline__ piece piece_at(u32 number) const {
        const u32 down = (a.count + rows - 1) / rows, across = (b.count + columns - 1) / columns;
        const u32 tile = number % (down * across), rest = number / (down * across), s = rest / matrices;
        const u32 fewer = min(down, across), quick = tile % fewer, slow = tile / fewer;
        const int k = min((i64)s * slice, (i64)depth);
        return {(int)(rest % matrices), (int)(rows * (down > across ? slow : quick)),
                (int)(columns * (down > across ? quick : slow)), (int)s, k, k + min(slice, depth - k)};
    }

    /* The first of a thread's two rows in a tile. */
    K_INLINE int own_row() { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 * 2; }
    /* The column of a thread's pack in a stage, and the first of its 4 along the depth. Those are
     * neighbours if `b_along`, and else every fourth of a run. */
    K_INLINE bool has_pack(int i) { return (i + 1) * threads <= half / 4 || i * threads + threadIdx.x < half / 4; }
    K_INLINE int column_of(int i) { return (i * threads + threadIdx.x) / (b_along ? 4 : 1) % columns; }
    K_INLINE int depth_of(int i) {
        const u32 pack = i * threads + threadIdx.x;
        return pack / (4 * columns) * 16 + (b_along ? pack % 4 * 4 : pack / columns % 4);
    }
    template <bool along> K_INLINE const f32 *element(k_matrices<f32> m, int matrix, i64 row, i64 k) {
        return m.at + matrix * m.apart + (along ? row * m.leading + k : k * m.leading + row);
    }

    /* Where a thread fetches its next stage, and how much of the piece's depth is left there. Rows
     * and columns past the end repeat the last. */
    struct cursor {
        const f32 *a, *b;
        int a_at[2], b_at[b_packs], left;
    };

    __device__ __forceinline__ cursor cursor_at(u32 number) const {
        const piece p = piece_at(number);
        const int k = threadIdx.x % 4 * 4, last_row = a.count - 1 - p.row;
        cursor at = {element<a_along>(a, p.matrix, p.row, p.k), element<b_along>(b, p.matrix, p.column, p.k)};
        at.left = p.end - p.k;
#pragma unroll
        for (int i = 0; i < 2; i++)
            at.a_at[i] = a_along ? min(own_row() + i, last_row) * a.leading + k : k * a.leading + min(own_row(), last_row & -2);
#pragma unroll
        for (int i = 0; i < b_packs; i++) {
            const int column = min(column_of(i), b.count - 1 - p.column);
            at.b_at[i] = b_along ? column * b.leading + depth_of(i) : depth_of(i) * b.leading + column;
        }
        return at;
    }

    template <bool whole> __device__ __forceinline__ void fetch(stage &s, const cursor &at) const {
        const int a_left = at.left - threadIdx.x % 4 * 4;
        if (!whole) s = {};
#pragma unroll
        for (int i = 0; i < 4 * b_packs; i += b_along ? 4 : 1) {
            if (!has_pack(i / 4) || (!whole && depth_of(i / 4) + i % 4 * 4 >= at.left)) continue;
            if (b_along) s.b[i / 4] = k_load_pack(at.b + at.b_at[i / 4]);
            else s.b[i / 4].at[i % 4] = k_load(at.b + (at.b_at[i / 4] + i % 4 * 4 * b.leading));
        }
#pragma unroll
        for (int i = 0; i < 4 * runs; i += a_along ? 2 : 1) {
            const int k = i / 4 * 16 + (a_along ? 0 : i % 4);
            if (!whole && k >= a_left) continue;
            if constexpr (a_along) {
                s.a[i / 4][i % 4 / 2] = k_load_pack(at.a + at.a_at[i % 4 / 2] + k);
            } else {
                const float2 pair = __ldg((const float2 *)(at.a + (at.a_at[0] + k * a.leading)));
                s.a[i / 4][0].at[i % 4] = pair.x, s.a[i / 4][1].at[i % 4] = pair.y;
            }
        }
    }

    /* The instruction reads 4 of the depth for each column in turn, and then the next 4. */
    K_INLINE void share_b(const stage &s, f32 *to, int left) {
#pragma unroll
        for (int i = 0; i < b_packs; i++) {
            const u32 pack = i * threads + threadIdx.x;
            if (!has_pack(i)) break;
            k_pack<f32> high, low;
#pragma unroll
            for (int j = 0; j < 4; j++) {
                k_halve(ragged && b_along && depth_of(i) + j >= left ? 0 : s.b[i].at[j], high.at[j], low.at[j]);
                f32 *at = to + (pack / (4 * columns) * 4 + j) * 4 * columns + pack % (4 * columns);
                if (b_along) at[0] = high.at[j];
                if (b_along && parts > 1) at[half] = low.at[j];
            }
            if (!b_along) ((k_pack<f32> *)to)[pack] = high;
            if (!b_along && parts > 1) ((k_pack<f32> *)(to + half))[pack] = low;
        }
    }

    K_INLINE void halve_a(const stage &s, f32 (&high)[2 * runs][4], f32 (&low)[2 * runs][4], int left) {
#pragma unroll
        for (int i = 0; i < 8 * runs; i++) {
            const int run = i / 8, j = i % 8 / 2;
            const bool is_past = ragged && a_along && (int)(16 * run + threadIdx.x % 4 * 4 + j) >= left;
            k_halve(is_past ? 0 : s.a[run][i % 2].at[j], high[i / 4][i % 4], low[i / 4][i % 4]);
            asm volatile("" : "+f"(high[i / 4][i % 4]));
            if (parts > 1) asm volatile("" : "+f"(low[i / 4][i % 4]));
        }
    }

    /* The small products go first, while the sums that get rounded are small too. */
    K_INLINE void start(f32 *sums, const f32 (&high)[2 * runs][4], const f32 (&low)[2 * runs][4], const f32 *shared) {
        const u64 b = k_descriptor<columns>(shared);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        k_start_product<columns, false>(sums, parts > 1 ? low[0] : high[0], b);
#pragma unroll
        for (int i = 1; i < (parts > 1 ? 6 : 2) * runs; i++) {
            const int step = i % (2 * runs), kind = parts > 1 ? i / (2 * runs) : 2;
            k_start_product<columns, true>(sums, kind ? high[step] : low[step], b + 2 * step * columns + (kind == 1) * half / 4);
        }
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    }

    /* The epilogue of a batch of pairs comes before their stores, so that its loads go out together.
     * Where a sum is not finite, plain arithmetic takes it again, to tell an infinity from a NaN. */
    template <int count, class F>
    __device__ __forceinline__ void store(const f32 (&totals)[columns / 2], const piece &p, const k_outputs<count, F> &c) const {
        const int row = p.row + own_row(), column = p.column + threadIdx.x % 4 * 2, batch = columns % 32 ? 4 : 8;
        const i64 down = turned ? 1 : leading, across = turned ? leading : 1;
        const i64 first = p.slice * slices_apart + p.matrix * matrices_apart + row * down + column * across;
        const auto finish = [&](int m, int n, f32 total, f32 *results) {
            m = min(row + m, a.count - 1), n = min(column + n, b.count - 1);
            c.epilogue(p.matrix, turned ? n : m, turned ? m : n, total, results);
        };
        const bool in_pairs = (first | leading) % 2 == 0 && (turned ? a.count : b.count) % 2 == 0;
        f32 check = 0;
#pragma unroll
        for (int done = 0; done < columns / 4; done += batch) {
            f32 results[2 * batch][count];
#pragma unroll
            for (int i = 0; i < 2 * batch; i++) {
                check += totals[2 * done + i];
                finish(i / 2 % 2, 4 * done + i / 4 * 8 + i % 2, totals[2 * done + i], results[i]);
            }
            const auto store_all = [&](bool paired) {
#pragma unroll
                for (int each = 0; each < batch * count; each++) {
                    const int i = each % batch, output = each / batch;
                    const int m = turned ? 0 : i % 2, n = i / 2 * 8 + (turned ? i % 2 : 0), at = i / 2 * 4 + 2 * m + n % 8;
                    const int rows_left = a.count - row - m, columns_left = b.count - column - 4 * done - n;
                    const float2 pair = {results[at][output], results[at + (turned ? 2 : 1)][output]};
                    f32 *place = c.at[output] + first + m * down + (4 * done + n) * across;
                    if (rows_left <= 0 || columns_left <= 0) continue;
                    if (paired) *(float2 *)place = pair;
                    if (!paired) place[0] = pair.x;
                    if (!paired && (turned ? rows_left : columns_left) > 1) place[1] = pair.y;
                }
            };
            in_pairs ? store_all(true) : store_all(false);
        }
        if (isfinite(check)) return;
        u64 failed = 0;
#pragma unroll
        for (int i = 0; i < columns / 2; i++) failed |= (u64)!isfinite(totals[i]) << i;
#pragma unroll 1
        for (int i = 0; i < columns / 2; i++) {
            const int m = i / 2 % 2, n = i / 4 * 8 + i % 2;
            if (row + m >= a.count || column + n >= b.count || !(failed >> i & 1)) continue;
            f32 sum = 0, results[count];
#pragma unroll 1
            for (int k = p.k; k < p.end && sum == sum; k++)
                sum += *element<a_along>(a, p.matrix, row + m, k) * *element<b_along>(b, p.matrix, column + n, k);
            finish(m, n, sum, results);
#pragma unroll
            for (int output = 0; output < count; output++) c.at[output][first + m * down + n * across] = results[output];
        }
    }

    /* While the cores multiply one stage, the next is fetched, which may be the next piece's. Each
     * slice's sums go to a stack of matrices of its own. */
    template <class O> __device__ __forceinline__ void run(const O &outputs) const {
        extern __shared__ k_pack<f32> k_dynamic[];
        f32 *now = (f32 *)k_dynamic, *next = now + parts * half, high[2 * runs][4], low[2 * runs][4], sums[columns / 2] = {};
        u32 number = blockIdx.x;
        cursor ahead = cursor_at(number);
        stage s;
        const auto fetch_next = [&] {
            if (ahead.left >= deep) fetch<true>(s, ahead);
            else fetch<false>(s, ahead);
        };
        const auto advance = [&] {
            ahead.a += a_along ? deep : deep * a.leading, ahead.b += b_along ? deep : deep * b.leading;
            if ((ahead.left -= deep) <= 0) ahead = cursor_at(number += gridDim.x);
        };
        fetch_next();
        share_b(s, now, ahead.left);
        for (u32 own = blockIdx.x;; own += gridDim.x) {
            const piece p = piece_at(own);
            if (p.k == p.end) return;
            f32 totals[columns / 2] = {};
#pragma unroll 1
            for (int left = p.end - p.k; left > 0; left -= deep) {
                halve_a(s, high, low, left);
                asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
                advance(), fetch_next();
                __syncthreads();
                start(sums, high, low, now);
                if (ahead.left > 0) share_b(s, next, ahead.left);
                asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
                for (int i = 0; i < columns / 2; i++) {
                    asm volatile("" : "+f"(sums[i]));
                    totals[i] += sums[i];
                }
                f32 *const used = now;
                now = next, next = used;
            }
            store(totals, p, outputs);
        }
    }
};

/* Adds up the slices' results in order; `lanes` threads share each pack of them. An epilogue that
 * needs its place has one matrix. */
template <int lanes, int outputs, class F>
K_INLINE void k_join_slices(const f32 *parts, int slices, i64 apart, i64 count, u32 leading, int columns, const k_outputs<outputs, F> &c) {
    const int batch = 8, lane = threadIdx.x % 32 / (32 / lanes);
    const i64 first = ((blockIdx.x * blockDim.x + threadIdx.x) / 32 * (32 / lanes) + threadIdx.x % (32 / lanes)) * 4;
    k_pack<f32> total = {};
#pragma unroll 1
    for (int slice = lane; slice < slices && first < count; slice += batch * lanes) {
        k_pack<f32> loaded[batch] = {};
#pragma unroll
        for (int i = 0; i < batch; i++)
            if (slice + i * lanes < slices) loaded[i] = k_load_pack(parts + (slice + i * lanes) * apart + first);
#pragma unroll
        for (int i = 0; i < 4 * batch; i++) total.at[i % 4] += loaded[i / 4].at[i % 4];
    }
#pragma unroll
    for (int i = 0; i < 4; i++) total.at[i] = k_across<false, 32 / lanes, 32>(total.at[i], K_ALL_LANES);
    if (lane != 0) return;
    k_pack<f32> packs[outputs];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const u32 at = k_clamp(first + i, count);
        f32 results[outputs];
        c.epilogue(0, at / leading, k_clamp((int)(at % leading), columns), total.at[i], results);
#pragma unroll
        for (int output = 0; output < outputs; output++) packs[output].at[i] = results[output];
    }
#pragma unroll
    for (int output = 0; output < outputs; output++) k_store_pack(c.at[output] + first, packs[output], 0, count - first);
}
/* clang-format on */

#endif
