/* Sums by keys that change at each step, after cuda_loops.h. The keys are sorted in tiles, which
 * are merged. A thread then adds up the runs of equal keys within a short chunk, and a run that
 * crosses chunks has its pieces carried to its start. No order depends on the threads' timing. */
#ifndef KILN_KERNELS_CUDA_KEYS_H
#define KILN_KERNELS_CUDA_KEYS_H

#include "tensor/kernels/key_sizes.h"

/* clang-format off */
#define K_LAST_ENTRY 0x7fffffffffffffffll
#define K_FOR_ITEMS(item, count) \
    for (i64 item = (i64)blockIdx.x * blockDim.x + threadIdx.x; item < (count); item += (i64)gridDim.x * blockDim.x)

/* An entry is a key, with its position in the low `bits`; so no two are equal. */
struct k_keys {
    i64 count;
    int bits;
};

/* The first of the entries from `low` to `high` that is not less than `entry`. */
K_INLINE i64 k_lower_bound(const i64 *entries, i64 low, i64 high, i64 entry) {
    while (low < high) {
        const i64 middle = (low + high) / 2;
        if (entries[middle] < entry) low = middle + 1; else high = middle;
    }
    return low;
}

/* A bitonic sort. A key that names no target becomes the largest that fits. */
K_INLINE void k_sort_tiles(k_keys keys, const i64 *from, i64 *to) {
    __shared__ i64 tile[K_SORTED_TILE];
    const i64 first = (i64)blockIdx.x * K_SORTED_TILE;
    const u64 largest = (K_LAST_ENTRY >> keys.bits) - 1;
    for (int i = threadIdx.x; i < K_SORTED_TILE; i += blockDim.x) {
        const u64 key = first + i < keys.count ? from[first + i] : 0;
        tile[i] = first + i < keys.count ? (i64)(key < largest ? key : largest) << keys.bits | (first + i) : K_LAST_ENTRY;
    }
    __syncthreads();
#pragma unroll 1
    for (int run = 2; run <= K_SORTED_TILE; run *= 2)
        for (int gap = run / 2; gap; gap /= 2) {
            const int low = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
            const i64 a = tile[low], b = tile[low + gap];
            if ((a > b) == !(low & run)) tile[low] = b, tile[low + gap] = a;
            /* Short gaps stay within a warp's 64 entries. */
            if (gap > 32 || (gap == 1 && run > 32)) __syncthreads(); else __syncwarp();
        }
    for (int i = threadIdx.x; i < K_SORTED_TILE && first + i < keys.count; i += blockDim.x) to[first + i] = tile[i];
}

/* An entry's place is the number of smaller ones in all the runs, each searched by one lane. */
K_INLINE void k_merge(k_keys keys, i64 span, const i64 *from, i64 *to) {
    K_FOR_ITEMS(item, keys.count * K_MERGED_RUNS) {
        const i64 own = item / K_MERGED_RUNS, entry = from[own];
        const i64 first = own - own % (span * K_MERGED_RUNS), low = first + item % K_MERGED_RUNS * span;
        const i64 smaller = k_lower_bound(from, low, low + span < keys.count ? low + span : keys.count, entry) - low;
        const i64 place = first + k_across<false, 1, K_MERGED_RUNS>(smaller, k_team_mask<K_MERGED_RUNS>());
        if (item % K_MERGED_RUNS == 0) to[place] = entry;
    }
}

template <class T> K_INLINE void k_run_starts(k_keys keys, const i64 *entries, i64 targets, T *starts) {
    K_FOR_ITEMS(key, targets) {
        const i64 at = k_lower_bound(entries, 0, keys.count, key << keys.bits);
        starts[key] = at < keys.count && entries[at] >> keys.bits == key ? at : -1;
    }
}

/* For each position, not each key. Most runs are of one entry, and need no search. */
template <class T> K_INLINE void k_own_run_starts(k_keys keys, const i64 *entries, T *starts) {
    K_FOR_ITEMS(at, keys.count) {
        const i64 entry = entries[at], least = entry >> keys.bits << keys.bits;
        i64 reach = 1;
        while (reach <= at && entries[at - reach] >= least) reach *= 4;
        starts[entry - least] = k_lower_bound(entries, reach <= at ? at - reach + 1 : 0, at, least);
    }
}

template <i64 width, class V, class T>
K_INLINE void k_run_sums(k_keys keys, const i64 *entries, const V *values, T *sums) {
    K_FOR_ITEMS(item, (keys.count + K_RUN_CHUNK - 1) / K_RUN_CHUNK * width) {
        const i64 first = item / width * K_RUN_CHUNK, column = item % width;
        i64 own[K_RUN_CHUNK];
        V addends[K_RUN_CHUNK];
#pragma unroll
        for (int i = 0; i < K_RUN_CHUNK; i++) own[i] = k_load(entries + (first + i < keys.count ? first + i : first));
#pragma unroll
        for (int i = 0; i < K_RUN_CHUNK; i++) addends[i] = k_load(values + (own[i] & ((1ll << keys.bits) - 1)) * width + column);
        T total = 0;
#pragma unroll
        for (int i = K_RUN_CHUNK - 1; i >= 0; i--) {
            if (first + i >= keys.count) continue;
            total += addends[i];
            if (i > 0 && (own[i] ^ own[i > 0 ? i - 1 : 0]) >> keys.bits == 0) continue;
            sums[(first + i) * width + column] = total;
            total = 0;
        }
    }
}

/* Pieces start at runs' starts and at multiples of `span`. Within each K_CARRIED_PIECES spans, a
 * run's pieces are added to its first, by the thread of its second. */
template <i64 width, class T> K_INLINE void k_run_carry(k_keys keys, i64 span, const i64 *entries, T *sums) {
    const i64 group = span * K_CARRIED_PIECES;
    K_FOR_ITEMS(item, (keys.count - 1) / span * width) {
        const i64 second = (item / width + 1) * span, before = second - span, column = item % width;
        const i64 least = entries[second] >> keys.bits << keys.bits;
        if (second % group == 0 || entries[second - 1] < least || (before % group && entries[before - 1] >= least)) continue;
        const i64 head = k_lower_bound(entries, before, second, least), limit = second - second % group + group;
        i64 end = second + span;
        if (end < keys.count && end < limit && entries[end] >> keys.bits == least >> keys.bits)
            end = k_lower_bound(entries, end, limit < keys.count ? limit : keys.count, least + (1ll << keys.bits));
        f64 total = sums[head * width + column];
#pragma unroll 8
        for (i64 at = second; at < end; at += span) total += sums[at * width + column];
        sums[head * width + column] = (T)total;
    }
}
/* clang-format on */

#endif
