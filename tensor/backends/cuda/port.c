/* A port on a GPU. Its buffers have pinned twins on the host, and the copies to and from those are
 * captured in one graph with the kernels, unless all-reduces come between. */
#include "tensor/backends/cuda/gpu.h"

#ifdef KILN_WITH_CUDA
#include <stdlib.h>

/* A copy takes microseconds however small it is, so buffers this near each other share one. */
enum { WIDEST_GAP = 4096, TWIN_ALIGNMENT = 64 };

typedef struct range {
    CUdeviceptr start, end;
    size_t twin; /* its offset in the pinned memory */
    bool upward;
} range;

typedef struct gpu_port {
    char *pinned;
    int64_t *step; /* the twin of the counter; NULL if nothing reads that */
    CUgraphExec graph;
    int range_count;
    range ranges[];
} gpu_port;

static range range_of(const kiln_gpu *gpu, const kiln_buffer *buffer, bool upward) {
    CUdeviceptr start = kiln_compiled_address(&gpu->compiled, buffer, (kiln_moment){0});
    return (range){start, start + (size_t)kiln_buffer_bytes(buffer), .upward = upward};
}

static range window_range(const kiln_port *port, int index) {
    const kiln_gpu *gpu = port->program->state;
    return range_of(gpu, port->windows[index].term->buffer, index < port->input_count);
}

static int by_address(const void *left, const void *right) {
    const range *a = left, *b = right;
    if (a->upward != b->upward) return a->upward - b->upward;
    return (a->start > b->start) - (a->start < b->start);
}

/* Returns the bytes that the twins need. What lies in a gap is constant or is written before it is
 * read, so it does no harm to send back what was there at the start. */
static size_t merge_ranges(gpu_port *own) {
    qsort(own->ranges, (size_t)own->range_count, sizeof *own->ranges, by_address);
    int kept = 0;
    for (int i = 0; i < own->range_count; i++) {
        range next = own->ranges[i], *last = kept ? &own->ranges[kept - 1] : NULL;
        if (!last || last->upward != next.upward || next.start > last->end + WIDEST_GAP)
            own->ranges[kept++] = next;
        else if (next.end > last->end)
            last->end = next.end;
    }
    own->range_count = kept;
    size_t bytes = 0;
    for (range *each = own->ranges; each < own->ranges + kept; each++) {
        each->twin = bytes + each->start % TWIN_ALIGNMENT;
        bytes = (each->twin + (each->end - each->start)) / TWIN_ALIGNMENT * TWIN_ALIGNMENT +
                TWIN_ALIGNMENT;
    }
    return bytes + 1;
}

static void *twin_of(const gpu_port *own, range part) {
    const range *whole = own->ranges;
    while (whole->upward != part.upward || whole->end < part.end) whole++;
    return own->pinned + whole->twin + (part.start - whole->start);
}

static bool copy(kiln_gpu *gpu, const gpu_port *own, bool upward_ones, bool up) {
    bool ok = true;
    for (const range *each = own->ranges; ok && each < own->ranges + own->range_count; each++) {
        size_t bytes = each->end - each->start;
        char *twin = own->pinned + each->twin;
        if (each->upward != upward_ones || !bytes) continue;
        ok = KILN_DID(up ? gpu->cu->MemcpyHtoDAsync(each->start, twin, bytes, gpu->streams[0])
                         : gpu->cu->MemcpyDtoHAsync(twin, each->start, bytes, gpu->streams[0]),
                      "copying between the host and the GPU");
    }
    return ok;
}

static bool issue_call(kiln_gpu *gpu, const void *own) {
    return copy(gpu, own, true, true) && kiln_gpu_issue_step(gpu) && copy(gpu, own, false, false);
}

static bool reads_step(const kiln_plan *plan) {
    for (int p = 0; p < plan->pass_count; p++)
        for (int i = 0; i < plan->passes[p]->body.terms.count; i++) {
            const kiln_term *term = plan->passes[p]->body.terms.items[i];
            for (int j = -1; j < term->arity; j++)
                if ((j < 0 ? term : term->in[j])->op == KILN_OP_STEP) return true;
        }
    return false;
}

static bool prepare(kiln_gpu *gpu, kiln_port *port, gpu_port *own) {
    const kiln_plan *plan = &gpu->compiled.plan;
    range counter = range_of(gpu, plan->control, true);
    counter.end = counter.start + sizeof *own->step;
    bool counts = reads_step(plan);
    for (int i = 0; i < port->window_count; i++)
        own->ranges[own->range_count++] = window_range(port, i);
    if (counts) own->ranges[own->range_count++] = counter;
    if (!KILN_DID(gpu->cu->MemAllocHost((void **)&own->pinned, merge_ranges(own)),
                  "allocating pinned memory"))
        return false;
    for (int i = 0; i < port->window_count; i++) {
        kiln_port_buffer *window = &port->windows[i];
        window->layout = window->term->buffer->layout;
        window->memory = twin_of(own, window_range(port, i));
    }
    if (counts) own->step = twin_of(own, counter);
    return copy(gpu, own, true, false) && kiln_gpu_wait(gpu) == KILN_OK &&
           (gpu->stretch_count > 1 || kiln_gpu_record(gpu, issue_call, own, &own->graph));
}

kiln_status kiln_gpu_open_port(kiln_port *port) {
    kiln_gpu *gpu = port->program->state;
    gpu_port *own = calloc(1, sizeof *own + ((size_t)port->window_count + 1) * sizeof(range));
    if (!own) return kiln_fail_memory();
    port->state = own;
    return kiln_gpu_enter(gpu) ? kiln_gpu_leave(gpu, prepare(gpu, port, own)) : KILN_FAILED;
}

kiln_status kiln_gpu_call_port(kiln_port *port) {
    kiln_gpu *gpu = port->program->state;
    const gpu_port *own = port->state;
    if (!kiln_gpu_enter(gpu)) return KILN_FAILED;
    if (own->step) *own->step = port->program->step;
    if (!kiln_gpu_feed_now(gpu)) return kiln_gpu_leave(gpu, false);
    bool ok = own->graph
                  ? KILN_DID(gpu->cu->GraphLaunch(own->graph, gpu->streams[0]), "launching a step")
                  : copy(gpu, own, true, true) && kiln_gpu_queue(gpu, 1) == KILN_OK &&
                        copy(gpu, own, false, false);
    return kiln_gpu_leave(gpu, ok && kiln_gpu_wait(gpu) == KILN_OK);
}

void kiln_gpu_close_port(kiln_port *port) {
    kiln_gpu *gpu = port->program->state;
    gpu_port *own = port->state;
    if (gpu->cu->CtxPushCurrent(gpu->context) == CUDA_SUCCESS) {
        if (own->graph) gpu->cu->GraphExecDestroy(own->graph);
        if (own->pinned) gpu->cu->MemFreeHost(own->pinned);
        kiln_gpu_leave(gpu, true);
    }
    free(own);
}
#endif
