/* A pass between a shallow product x w and the products of its gradients, g w' and x' g, as one
 * kernel; after cuda_loops.h. A block keeps to `width` columns, and takes 64 rows at a time. Their
 * tile of x w goes to shared memory, the pass turns it into g, and neither is ever stored. */
#ifndef KILN_KERNELS_CUDA_PAIRED_H
#define KILN_KERNELS_CUDA_PAIRED_H

#include "tensor/kernels/cuda_wgmma.h"

/* clang-format off */
K_INLINE k_pack<f32> k_load_tile_pack(const f32 *from) {
    k_pack<f32> x;
    asm("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(x.at[0]), "=f"(x.at[1]), "=f"(x.at[2]), "=f"(x.at[3])
        : "r"((u32)__cvta_generic_to_shared(from)));
    return x;
}

/* A prefetch reaches only the shared cache. To come `near`, memory must be loaded, and used later. */
K_INLINE u32 k_expect(const void *from, bool near) {
    if (near) return k_load((const i32 *)((u64)from & -4));
    k_prefetch(from);
    return 0;
}

/* Two neighbours, which the cache keeps and the compiler does not. */
K_INLINE float2 k_load_again(const f32 *from) {
    float2 x;
    asm volatile("ld.global.L1::evict_last.v2.f32 {%0, %1}, [%2];" : "=f"(x.x), "=f"(x.y) : "l"(from));
    return x;
}

/* With one `part` the products are in TF32; with two, each number is split as for float32. A tile's
 * rows are `stride` apart, and the pass takes `teams` of them at once; if it `is_light`, it would
 * wait for its loads. x is `packed` if its rows load as packs, and w's columns may load `in_pairs`. */
template <int parts, int width, int stride, int teams, int depth, bool packed, bool in_pairs, bool is_light, bool by_rows, bool by_columns>
struct k_paired_products {
    static constexpr int height = 64, threads = 2 * width, deep = (depth + 7) / 8 * 8;

    /* Puts an operand where the cores read it. `fetch(column, quad)` gives 4 along its `length`;
     * `across` neighbouring lanes take neighbouring columns, and `down` of those groups its quads. If
     * they are `shuffled`, a thread's two neighbouring results are 4 columns apart. */
    template <int columns, int length, int across, int down, bool shuffled, bool after_barrier, class F>
    K_INLINE void share(f32 *to, F fetch) {
        constexpr int quads = length / 4, sweep = columns * down;
        constexpr int turns = ((quads + down - 1) / down * sweep + threads - 1) / threads;
        const auto column_of = [](u32 item) -> int { return (down == quads ? item : item % sweep) / (across * down) * across + item % across; };
        const auto quad_of = [](u32 item) -> int { return item / across % down + (down == quads ? 0 : item / sweep * down); };
        const int own_column = column_of(threadIdx.x % threads), own_quad = quad_of(threadIdx.x % threads);
        k_pack<f32> fetched[turns], *own = (k_pack<f32> *)to + own_quad * columns +
                                           (shuffled ? (own_column & -8) + own_column % 4 * 2 + own_column % 8 / 4 : own_column);
#pragma unroll
        for (int i = 0; i < 2 * turns; i++) {
            const int column = column_of(i % turns * threads), quad = quad_of(i % turns * threads);
            const bool exists = own_column + column < columns && own_quad + quad < quads;
            if (i < turns && exists) fetched[i] = fetch(own_column + column, own_quad + quad);
            if (i == turns && after_barrier) __syncthreads();
            if (i < turns || !exists) continue;
            k_pack<f32> halves[2];
#pragma unroll
            for (int j = 0; j < 4; j++) k_halve(fetched[i % turns].at[j], halves[0].at[j], halves[1].at[j]);
#pragma unroll
            for (int part = 0; part < parts; part++) own[(part * quads + quad) * columns + column] = halves[part];
        }
    }

    K_INLINE void publish() {
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
    }

    /* `fetch(step)` gives the thread's part of 8 along the length. It is called a few steps ahead. */
    template <int columns, int length, class F>
    K_INLINE void multiply(f32 (&sums)[columns / 2], const f32 *shared, F fetch) {
        constexpr int steps = length / 8, run = by_columns && deep > 32 ? 4 / parts : 4;
        const u64 b = k_descriptor<columns>(shared);
        k_pack<f32> ahead[run];
#pragma unroll
        for (int first = -run; first < steps; first += run) {
            f32 high[run][4], low[run][4];
#pragma unroll
            for (int i = 0; i < 4 * run && first >= 0 && first + i / 4 < steps; i++) {
                k_halve(ahead[i / 4].at[i % 4], high[i / 4][i % 4], low[i / 4][i % 4]);
                asm volatile("" : "+f"(high[i / 4][i % 4]));
                if (parts > 1) asm volatile("" : "+f"(low[i / 4][i % 4]));
            }
#pragma unroll
            for (int i = 0; i < run && first + run + i < steps; i++) ahead[i] = fetch(first + run + i);
            if (first < 0) continue;
            asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
            for (int i = 0; i < run && first + i < steps; i++) {
                const u64 at = b + 2 * (first + i) * columns;
                if (first + i == 0) k_start_product<columns, false>(sums, high[i], at);
                else k_start_product<columns, true>(sums, high[i], at);
                if (parts > 1) k_start_product<columns, true>(sums, low[i], at);
                if (parts > 1) k_start_product<columns, true>(sums, high[i], at + length / 4 * columns);
            }
            asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
        }
#pragma unroll
        for (int i = 0; i < columns / 2; i++) asm volatile("" : "+f"(sums[i]));
    }

    /* `x(row, k)` and `w(column, k)` give addresses. `pass(row, top, tile)` works on a row of the tile
     * that starts at `top`, and `expect(row, near)` prefetches what that loads. The block's part of
     * g w' goes to `keep_row(row, k, value)`, and of x' g likewise to `keep_column`. Past the ends,
     * x and w are zero, and so the tile is. */
    template <class X, class W, class R, class C, class E, class P>
    K_INLINE void run(int rows, int columns, X x, W w, R keep_row, C keep_column, E expect, P pass) {
        extern __shared__ __align__(128) f32 k_tile[];
        f32 *const shared_x = k_tile + height * stride, *const shared_w = shared_x + parts * height * deep;
        constexpr int line = deep % 32 == 0 ? 32 : deep % 16 == 0 ? 16 : 8;
        const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4, left = blockIdx.y * width;
        const int own = threadIdx.x / 32 * 16 + 2 * group; /* the first of two columns */
        const auto x_at = [&](int row, int k) { return row < rows && (deep == depth || k < depth) ? *x(row, k) : 0.0f; };
        const auto w_at = [&](int column, int k) { return column < columns && (deep == depth || k < depth) ? *w(column, k) : 0.0f; };
        if constexpr (by_rows)
            share<deep, width, 8, width / 4, false, false>(shared_w, [&](int k, int quad) {
                const int column = left + quad / 2 * 8 + quad % 2;
                return k_pack<f32>{{w_at(column, k), w_at(column + 2, k), w_at(column + 4, k), w_at(column + 6, k)}};
            });
        f32 totals[deep / 2] = {};
        u32 used = 0;
#pragma unroll 1
        for (int top = blockIdx.x * height; top < rows; top += gridDim.x * height) {
            /* Shuffled, so that the product's stores meet no conflicts of banks. */
            share<height, deep, 8, 4, true, by_columns>(shared_x, [&](int place, int quad) {
                const int row = top + place;
                k_pack<f32> pack = {};
                if (packed && row < rows && 4 * quad < depth) pack = *(const k_pack<f32> *)x(row, 4 * quad);
                if (packed && quad % 2 == 0) k_prefetch(x(row, 4 * quad) + (x(gridDim.x * height, 0) - x(0, 0)));
#pragma unroll
                for (int j = 0; j < 4; j++)
                    pack.at[j] = !packed ? x_at(row, 4 * quad + j) : depth % 4 && 4 * quad + j >= depth ? 0 : pack.at[j];
                return pack;
            });
            publish();
            const int first = top + threadIdx.x / (threads / teams), end = min(top + height, rows);
            u32 touched = is_light ? expect(min(first, end - 1), true) : 0;
            f32 products[height / 2];
            multiply<height, deep>(products, shared_x, [&](int step) {
                k_pack<f32> pack = {};
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    const int k = 8 * step + i / 2 * 4;
                    const f32 *shared = shared_w + (own / 8 * 2 * deep + member) * 4 + group % 4 + (i % 2 * deep + k) * 4;
                    const f32 *stored = w(left + own, member) + (w(i % 2, k) - w(0, 0));
                    if (by_rows) pack.at[i] = parts > 1 ? shared[0] + shared[width * deep] : shared[0];
                    if (by_rows || left + own + i % 2 >= columns || k + member >= depth) continue;
                    if (!in_pairs) pack.at[i] = *stored;
                    if (in_pairs && i % 2 == 0) {
                        const float2 pair = k_load_again(stored);
                        pack.at[i] = pair.x, pack.at[i + 1] = pair.y;
                    }
                }
                return pack;
            });
#pragma unroll
            for (int i = 0; i < height / 4; i++)
                *(float2 *)(k_tile + (4 * i + member) * stride + own) = {products[i / 2 * 4 + i % 2], products[i / 2 * 4 + i % 2 + 2]};
            if (!by_columns) __syncthreads();
            if constexpr (by_columns)
                share<deep, height, line, height / 4, false, true>(shared_x, [&](int k, int quad) {
                    const int row = top + 4 * quad;
                    return k_pack<f32>{{x_at(row, k), x_at(row + 1, k), x_at(row + 2, k), x_at(row + 3, k)}};
                });
#pragma unroll 1
            for (int row = first; row < end; row += teams) {
                used |= touched;
                if (is_light) touched = expect(min(row + teams, end - 1), true);
                expect(row + gridDim.x * height, false);
                pass(row, top, k_tile);
            }
            publish();
            f32 sums[deep / 2];
            if constexpr (by_columns) {
                multiply<deep, height>(sums, shared_x, [&](int step) {
                    const f32 *at = k_tile + (8 * step + member) * stride + own;
                    const float2 upper = *(const float2 *)at, lower = *(const float2 *)(at + 4 * stride);
                    return k_pack<f32>{{upper.x, upper.y, lower.x, lower.y}};
                });
#pragma unroll
                for (int i = 0; i < deep / 2; i++) totals[i] += sums[i];
            }
            if (by_rows && __shfl_sync(K_ALL_LANES, threadIdx.x / 128, 0) == 0) {
                const int row = threadIdx.x / 32 * 16 + group;
                multiply<deep, width>(sums, shared_w, [&](int step) {
                    const f32 *at = k_tile + row * stride + 8 * step + 2 * member;
                    const float2 upper = *(const float2 *)at, lower = *(const float2 *)(at + 8 * stride);
                    return k_pack<f32>{{upper.x, lower.x, upper.y, lower.y}};
                });
#pragma unroll
                for (int i = 0; i < deep / 2; i++) {
                    const int at = top + row + i / 2 % 2 * 8, k = i / 4 * 8 + 2 * member + i % 2;
                    if (at < rows && k < depth) keep_row(at, k, sums[i]);
                }
            }
        }
        if (used == K_ALL_LANES) k_prefetch(x(0, 0)); /* without a use, those loads would be dropped */
#pragma unroll
        for (int i = 0; by_columns && i < deep / 2; i++) {
            const int at = left + own + i / 2 % 2, k = i / 4 * 8 + 2 * member + i % 2;
            if (at < columns && k < depth) keep_column(at, k, totals[i]);
        }
    }
};
/* clang-format on */

#endif
