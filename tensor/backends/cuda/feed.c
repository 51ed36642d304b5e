/* Streaming to a GPU. While it takes one window's steps, the next window crosses the bus on a
 * stream of its own, and the host fills pinned memory with the one after. The host waits at the end
 * of each window, so no rows are overwritten under a step that has failed and is tried again. */
#include "tensor/backends/cuda/gpu.h"

#ifdef KILN_WITH_CUDA
#include "base/cores.h"

/* Enough to keep up with the bus. */
enum { MOST_THREADS = 12 };

bool kiln_gpu_start_feed(kiln_gpu *gpu) {
    if (!gpu->program->graph.stream.steps) return true;
    int cores = gpu->program->spec.host_threads;
    kiln_feed *feed = gpu->feed =
        kiln_feed_create(&gpu->compiled.plan, cores < 1              ? 1
                                              : cores < MOST_THREADS ? cores
                                                                     : MOST_THREADS);
    bool ok = feed && KILN_DID(gpu->cu->StreamCreate(&gpu->feed_stream, CU_STREAM_NON_BLOCKING),
                               "creating a stream");
    for (int i = 0; ok && i < feed->array_count; i++)
        ok = KILN_DID(gpu->cu->MemAllocHost((void **)&feed->arrays[i].host,
                                            2 * (size_t)feed->arrays[i].half_bytes),
                      "allocating pinned memory");
    return ok;
}

void kiln_gpu_stop_feed(kiln_gpu *gpu) {
    if (gpu->feed_stream) {
        gpu->cu->StreamSynchronize(gpu->feed_stream);
        gpu->cu->StreamDestroy(gpu->feed_stream);
    }
    for (int i = 0; gpu->feed && i < gpu->feed->array_count; i++)
        if (gpu->feed->arrays[i].host) gpu->cu->MemFreeHost(gpu->feed->arrays[i].host);
    kiln_feed_destroy(gpu->feed);
}

static bool wait_for_copies(const kiln_gpu *gpu) {
    return KILN_DID(gpu->cu->StreamSynchronize(gpu->feed_stream), "streaming rows to the GPU");
}

static bool send(kiln_gpu *gpu, int64_t window) {
    kiln_feed *feed = gpu->feed;
    if (feed->sent[window % 2] == window) return true;
    bool ok = wait_for_copies(gpu);
    if (ok) kiln_feed_fill(feed, window);
    for (const kiln_fed_array *a = feed->arrays; ok && a < feed->arrays + feed->array_count; a++) {
        int64_t half = window % 2 * a->half_bytes;
        CUdeviceptr start = kiln_compiled_address(&gpu->compiled, a->buffer, (kiln_moment){0});
        ok = KILN_DID(gpu->cu->MemcpyHtoDAsync(start + (size_t)half, a->host + half,
                                               (size_t)a->half_bytes, gpu->feed_stream),
                      "streaming rows to the GPU");
    }
    feed->sent[window % 2] = ok ? window : -1;
    feed->sending = window;
    return ok;
}

bool kiln_gpu_feed_now(kiln_gpu *gpu) {
    if (!gpu->feed) return true;
    int64_t window = kiln_feed_window(gpu->feed, gpu->program->step);
    return send(gpu, window) && (gpu->feed->sending != window || wait_for_copies(gpu));
}

bool kiln_gpu_feed_ahead(kiln_gpu *gpu) {
    if (!gpu->feed) return true;
    int64_t window = kiln_feed_window(gpu->feed, gpu->program->step);
    if (!send(gpu, window + 1)) return false;
    kiln_feed_fill(gpu->feed, window + 2);
    return true;
}
#endif
