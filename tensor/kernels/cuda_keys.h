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

/* A bitonic sort, in which a thread holds two entries, a warp apart. Only gaps wider than that need
 * shared memory. A key that names no target becomes the largest that fits. */
K_INLINE void k_sort_tiles(k_keys keys, const i64 *from, i64 *to) {
    __shared__ i64 tiles[2][K_SORTED_TILE];
    const i64 first = (i64)blockIdx.x * K_SORTED_TILE;
    const u64 largest = (K_LAST_ENTRY >> keys.bits) - 1;
    const int places[2] = {(int)(threadIdx.x + (threadIdx.x & -32)), (int)(threadIdx.x + (threadIdx.x & -32)) + 32};
    i64 own[2], others[2];
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const i64 at = first + places[i];
        const u64 key = at < keys.count ? from[at] : 0;
        own[i] = at < keys.count ? (i64)(key < largest ? key : largest) << keys.bits | at : K_LAST_ENTRY;
    }
    int side = 0;
#pragma unroll 1
    for (int run = 2; run <= K_SORTED_TILE; run *= 2)
#pragma unroll
        for (int gap = K_SORTED_TILE / 2; gap; gap /= 2) {
            if (gap >= run) continue;
            if (gap > 32) {
                side ^= 1;
                tiles[side][places[0]] = own[0], tiles[side][places[1]] = own[1];
                __syncthreads();
            }
#pragma unroll
            for (int i = 0; i < 2; i++)
                others[i] = gap > 32 ? tiles[side][places[i] ^ gap] : gap == 32 ? own[!i] : __shfl_xor_sync(~0u, own[i], gap);
#pragma unroll
            for (int i = 0; i < 2; i++)
                if ((others[i] < own[i]) == (!(places[i] & gap) == !(places[i] & run))) own[i] = others[i];
        }
#pragma unroll
    for (int i = 0; i < 2; i++)
        if (first + places[i] < keys.count) to[first + places[i]] = own[i];
}

/* An entry's place is the number of smaller ones in all the runs. A few lanes each search some of
 * those side by side, so that a warp's neighbouring entries read the same lines. */
K_INLINE void k_merge(k_keys keys, i64 span, const i64 *from, i64 *to) {
    const int lanes = K_MERGE_LANES, each = K_MERGED_RUNS / lanes;
    K_FOR_ITEMS(item, keys.count * lanes) {
        const i64 own = item / lanes, entry = from[own], first = own & -(span * K_MERGED_RUNS);
        const i64 *runs[each];
        u32 lengths[each], smaller[each] = {};
#pragma unroll
        for (int run = 0; run < each; run++) {
            const i64 start = min(first + (item % lanes * each + run) * span, keys.count);
            runs[run] = from + start - 1, lengths[run] = min(span, keys.count - start);
        }
#pragma unroll 1
        for (u32 reach = span; reach; reach /= 2)
#pragma unroll
            for (int run = 0; run < each; run++) {
                const u32 more = min(smaller[run] + reach, lengths[run]);
                if (k_load(runs[run] + more) < entry) smaller[run] = more;
            }
        i64 all = 0;
#pragma unroll
        for (int run = 0; run < each; run++) all += smaller[run];
        all = k_across<false, 1, lanes>(all, k_team_mask<lanes>());
        if (item % lanes == 0) to[first + all] = entry;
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
    const int at_once = 24;
    const i64 group = span * K_CARRIED_PIECES;
    K_FOR_ITEMS(item, (keys.count - 1) / span * width) {
        const i64 second = (item / width + 1) * span, before = second - span, column = item % width;
        const i64 least = entries[second] >> keys.bits << keys.bits;
        if (second % group == 0 || entries[second - 1] < least || (before % group && entries[before - 1] >= least)) continue;
        const i64 head = k_lower_bound(entries, before, second, least), next = least + (1ll << keys.bits);
        const i64 limit = second - second % group + group < keys.count ? second - second % group + group : keys.count;
        f64 total = sums[head * width + column];
        for (i64 from = second, more = 1; more; from += at_once * span)
#pragma unroll
            for (int i = 0; i < at_once; i++) { /* the loads do not wait for the tests */
                const i64 at = from + i * span < limit ? from + i * span : second;
                const T piece = sums[at * width + column];
                more = (from + i * span < limit) & (k_load(entries + at) < next);
                total += more ? piece : 0;
            }
        sums[head * width + column] = (T)total;
    }
}
/* clang-format on */

#endif
