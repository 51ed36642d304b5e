/* The recurrence h = factor h + addend, from 0, for stretches of time side by side; after
 * cuda_loops.h. A thread composes a short run of steps, its block finds where each run starts from,
 * and the thread then takes its steps. All is in float64, and in a fixed order. */
#ifndef KILN_KERNELS_CUDA_PREFIX_H
#define KILN_KERNELS_CUDA_PREFIX_H

#include "tensor/kernels/prefix_sizes.h"

/* clang-format off */
struct k_linear {
    f64 factor, addend;
};

/* A long product of factors may overflow, and a factor of 0 may stand for a mask. */
K_INLINE k_linear k_compose(k_linear first, k_linear second) {
    if (second.factor == 0) return second;
    return {first.factor == 0 ? 0 : first.factor * second.factor,
            first.addend == 0 ? second.addend : first.addend * second.factor + second.addend};
}

/* Returns the composition of the runs before the thread's own, and sets that of them all. */
template <int across> K_INLINE k_linear k_compose_runs(k_linear own, k_linear &all) {
    __shared__ k_linear runs[2][K_PREFIX_THREADS];
    int side = 0;
    __syncthreads();
#pragma unroll
    for (int gap = across;; gap *= 2, side ^= 1) {
        runs[side][threadIdx.x] = own;
        __syncthreads();
        if (gap == K_PREFIX_THREADS) break;
        if (threadIdx.x >= gap) own = k_compose(runs[side][threadIdx.x - gap], own);
    }
    all = runs[side][K_PREFIX_THREADS - across + threadIdx.x % across];
    return threadIdx.x < across ? k_linear{1, 0} : runs[side][threadIdx.x - across];
}

/* A block takes `across` series over one `span` of time. If there are several spans, a first launch
 * only `composes` each. `step(series, t)` gives a step, and `keep(series, t, h)` takes its result. */
template <int across, bool composes, class S, class K>
K_INLINE void k_prefix(int count, i64 length, i64 span, k_linear *spans, S step, K keep) {
    const int series = blockIdx.x * across + threadIdx.x % across, run = threadIdx.x / across;
    const i64 end = min(length, (blockIdx.y + 1) * span);
    const k_linear none = {1, 0};
    k_linear past = none;
    if (!composes && blockIdx.y)
        k_compose_runs<across>(series < count && run < blockIdx.y ? spans[run * count + series] : none, past);
#pragma unroll 1
    for (i64 top = blockIdx.y * span; top < end; top += K_PREFIX_THREADS / across * K_PREFIX_RUN) {
        const i64 first = top + run * K_PREFIX_RUN;
        k_linear steps[K_PREFIX_RUN], own = none, all;
#pragma unroll
        for (int i = 0; i < K_PREFIX_RUN; i++) steps[i] = step(k_clamp(series, count), min(first + i, end - 1));
#pragma unroll
        for (int i = 0; i < K_PREFIX_RUN; i++) own = k_compose(own, steps[i]);
        f64 h = k_compose(past, k_compose_runs<across>(own, all)).addend;
        past = k_compose(past, all);
        if (composes) continue;
        /* The results change hands, so that neighbouring threads store neighbours. */
        __shared__ f64 results[K_PREFIX_THREADS * (K_PREFIX_RUN + 1)];
#pragma unroll
        for (int i = 0; i < K_PREFIX_RUN; i++) {
            h = steps[i].factor == 0 ? steps[i].addend : steps[i].factor * h + steps[i].addend;
            results[threadIdx.x * (K_PREFIX_RUN + 1) + i] = h;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < K_PREFIX_RUN; i++) {
            const int t = i * (K_PREFIX_THREADS / across) + run, owner = t / K_PREFIX_RUN * across + threadIdx.x % across;
            if (series < count && top + t < end) keep(series, top + t, results[owner * (K_PREFIX_RUN + 1) + t % K_PREFIX_RUN]);
        }
    }
    if (composes && run == 0 && series < count) spans[blockIdx.y * count + series] = past;
}
/* clang-format on */

#endif
