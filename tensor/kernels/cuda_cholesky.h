/* Cholesky factors and their inverses in one launch, after cuda_loops.h.
 *
 * With L the factor of A, both L and the transpose of its inverse solve X L' = B, for B = A and
 * B = I. One is lower triangular and the other upper, so together they fill a square of tiles. A
 * block makes one tile from those to its left, as soon as they are ready. It also factors its
 * column's diagonal tile for itself, which is quicker than waiting to be told. */
#ifndef KILN_KERNELS_CUDA_CHOLESKY_H
#define KILN_KERNELS_CUDA_CHOLESKY_H

/* clang-format off */
/* Lane r has row r of the diagonal tile, which becomes its factor, and of a tile that is solved by
 * that. A pivot that is not positive gives NaN, which spreads to all later columns. */
template <class T> K_INLINE void k_factor_panel(T (&diagonal)[32], T (&tile)[32]) {
    T pivot = diagonal[0];
#pragma unroll
    for (int c = 0; c < 32; c++) {
        const T scale = rsqrt(__shfl_sync(K_ALL_LANES, pivot, c));
        diagonal[c] *= scale, tile[c] *= scale;
        if (c < 31) pivot = diagonal[c + 1] - diagonal[c] * diagonal[c];
#pragma unroll
        for (int later = c + 1; later < 32; later++) {
            const T factor = __shfl_sync(K_ALL_LANES, diagonal[c], later);
            diagonal[later] -= diagonal[c] * factor, tile[later] -= tile[c] * factor;
        }
    }
}

/* The results lie by columns, and `inverse` may be null. `state` is a count of the blocks that ever started, which hands out the
 * tiles in an order that cannot deadlock, and then for each tile the last launch that made it. */
template <class T> K_INLINE void k_cholesky(k_matrices<T> a, k_matrices<T> lower, k_matrices<T> inverse, u64 *state) {
    __shared__ k_pack<T> packed[2][32][8 * sizeof(T) / 4];
    __shared__ u64 ticket;
    __shared__ int newly_made;
    T(&panels)[2][32][32] = (T(&)[2][32][32])packed; /* each by columns */
    if (threadIdx.x == 0) ticket = atomicAdd(state, 1);
    __syncthreads();
    const int size = a.count, tiles = (size + 31) / 32, matrices = gridDim.x / (tiles * tiles), task = ticket % gridDim.x;
    const int i = task % tiles, matrix = task / tiles % matrices, j = task / tiles / matrices;
    const int lane = threadIdx.x % 32, first = threadIdx.x / 32 * 4, own_row = 32 * i + lane, pivot_row = 32 * j + lane;
    const u64 launch = ticket / gridDim.x + 1;
    volatile u64 *made = state + 1 + matrix * tiles * tiles;
    const bool has_tile = i > j || inverse.at;
    a.at += matrix * a.apart, lower.at += matrix * lower.apart, inverse.at += matrix * inverse.apart;
    const k_matrices<T> own = i > j ? lower : inverse, other = i > j ? inverse : lower;

    const auto symmetric = [&](int row, int column) {
        return row < size && column < size ? (a.at[row + column * a.leading] + a.at[column + row * a.leading]) / 2
                                           : (T)(row == column);
    };
    T diagonal[4], tile[4];
#pragma unroll
    for (int c = 0; c < 4; c++) {
        const int column = 32 * j + first + c;
        diagonal[c] = symmetric(pivot_row, column);
        tile[c] = i > j ? symmetric(own_row, column) : (T)(own_row == column);
        if (i != j && (i < j || inverse.at) && own_row < size && column < size) other.at[own_row + column * other.leading] = 0;
    }
    if (!has_tile && i < j) return;
    const auto has_left = [&](int k) { return i > j || (has_tile && k >= i); };
    T fetched[2][4];
    const auto fetch = [&](int k) {
#pragma unroll
        for (int c = 0; c < 4; c++) {
            fetched[0][c] = pivot_row < size ? __ldcg(lower.at + pivot_row + (32 * k + first + c) * lower.leading) : 0;
            fetched[1][c] = has_left(k) && own_row < size ? __ldcg(own.at + own_row + (32 * k + first + c) * own.leading) : 0;
        }
    };
    /* A block that starts late finds many columns made, and fetches each while it uses the last. */
    for (int k = 0, ready = 0; k < j; k++) {
        if (k == ready && !first) {
            const int at = min(k + lane, j - 1);
            u32 missing = 1;
            while (missing & 1)
                missing = __ballot_sync(K_ALL_LANES, (made[at * tiles + j] != launch) | (made[at * tiles + (has_left(at) ? i : j)] != launch));
            __threadfence();
            if (lane == 0) newly_made = missing ? __ffs(missing) - 1 : 32;
        }
        __syncthreads();
        if (k == ready) ready = min(k + newly_made, j), fetch(k);
#pragma unroll
        for (int c = 0; c < 4; c++) panels[0][first + c][lane] = fetched[0][c], panels[1][first + c][lane] = fetched[1][c];
        if (k + 1 < ready) fetch(k + 1);
        __syncthreads();
#pragma unroll
        for (int d = 0; d < 32; d++)
#pragma unroll
            for (int c = 0; c < 4; c++) {
                const T factor = packed[0][d][(first + c) * sizeof(T) / 16].at[c % (16 / sizeof(T))];
                diagonal[c] -= panels[0][d][lane] * factor, tile[c] -= panels[1][d][lane] * factor;
            }
    }
    __syncthreads();
#pragma unroll
    for (int c = 0; c < 4; c++) panels[0][first + c][lane] = diagonal[c], panels[1][first + c][lane] = tile[c];
    __syncthreads();
    if (first) return;
    T rows[2][32];
#pragma unroll
    for (int c = 0; c < 64; c++) rows[c / 32][c % 32] = panels[c / 32][c % 32][lane];
    k_factor_panel(rows[0], rows[1]);
    const int columns = own_row < size ? size - 32 * j : 0;
#pragma unroll
    for (int c = 0; c < 32; c++)
        if (has_tile && c < columns) own.at[own_row + (32 * j + c) * own.leading] = rows[1][c];
    __threadfence();
    __syncwarp();
    if (lane == 0) made[j * tiles + i] = launch;
#pragma unroll
    for (int c = 0; c < 32; c++)
        if (i == j && c < columns) lower.at[own_row + (32 * j + c) * lower.leading] = c <= lane ? rows[0][c] : 0;
}
/* clang-format on */

#endif
