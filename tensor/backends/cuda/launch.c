/* Launching a plan on a GPU. A step's kernels are captured as CUDA graphs, in which launches that
 * share no data run side by side; all-reduces go between the graphs. */
#include "tensor/backends/cuda/gpu.h"

#ifdef KILN_WITH_CUDA
#include <stdlib.h>

typedef struct product_call {
    kiln_gpu *gpu;
    int stream;
} product_call;

/* cuBLAS is column-major, so it is asked for the transpose: b' * a'. */
static kiln_status multiply(void *context, const kiln_gemm *g) {
    const product_call *call = context;
    const kiln_cublas_api *blas = call->gpu->blas;
    cublasHandle_t handle = call->gpu->handles[call->stream];
    cublasOperation_t a = g->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                      b = g->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasStatus_t status =
        g->type == KILN_TYPE_F32
            ? blas->Sgemm(handle, b, a, g->n, g->m, g->k, &(float){1}, (float *)g->b, g->ldb,
                          (float *)g->a, g->lda, &(float){g->adds}, (float *)g->c, g->ldc)
            : blas->Dgemm(handle, b, a, g->n, g->m, g->k, &(double){1}, (double *)g->b, g->ldb,
                          (double *)g->a, g->lda, &(double){g->adds}, (double *)g->c, g->ldc);
    return kiln_cublas_check(status, "a matrix product");
}

static bool is_exchange(const kiln_launch *launch) {
    return launch->pass_count && launch->passes[0]->kind == KILN_PASS_EXCHANGE;
}

static kiln_status issue(kiln_gpu *gpu, int l, int stream, int64_t step) {
    const kiln_launch *launch = &gpu->compiled.plan.launches[l];
    if (is_exchange(launch)) {
        kiln_exchange exchange = kiln_compiled_exchange(&gpu->compiled, launch->passes[0]);
        kiln_reducer *reducer = gpu->program->spec.shard.reducer;
        exchange.on_device = true;
        exchange.stream = gpu->streams[0];
        gpu->broken |= reducer->all_reduce(reducer, &exchange) != KILN_OK;
        return gpu->broken ? KILN_FAILED : KILN_OK;
    }
    if (!kiln_launch_is_generated(launch))
        return kiln_compiled_multiply(&gpu->compiled, launch->passes[0], step, multiply,
                                      &(product_call){gpu, stream});
    unsigned blocks = launch->one_block ? 1 : (unsigned)launch->passes[0]->blocks;
    unsigned tiles = launch->one_block ? 1 : (unsigned)launch->passes[0]->tiles;
    void *parameters[] = {gpu->compiled.arguments[l]};
    return kiln_cuda_check(gpu->cu->LaunchKernel(gpu->functions[l], blocks, tiles, 1, KILN_BLOCK, 1,
                                                 1, 0, gpu->streams[stream], parameters, NULL),
                           "launching a kernel");
}

kiln_status kiln_gpu_wait(kiln_gpu *gpu) {
    const kiln_shard *shard = &gpu->program->spec.shard;
    bool talks = shard->workers > 1 && shard->plate != KILN_NO_PLATE;
    if (!talks)
        return kiln_cuda_check(gpu->cu->StreamSynchronize(gpu->streams[0]), "running kernels");
    kiln_status status = shard->reducer->wait(shard->reducer, gpu->streams[0]);
    gpu->broken |= status != KILN_OK;
    return status;
}

kiln_status kiln_gpu_run_once(kiln_gpu *gpu) {
    for (int l = 0; l < gpu->first_of_step; l++)
        if (issue(gpu, l, 0, 0) != KILN_OK) return KILN_FAILED;
    return kiln_gpu_wait(gpu);
}

/* ---- Capture ---- */

static bool writes_for(const kiln_launch *earlier, const kiln_launch *later) {
    if (later->commits || later->passes[0]->puts) return true;
    for (int p = 0; p < earlier->pass_count; p++)
        for (int q = 0; q < later->pass_count; q++)
            for (int i = 0; i < earlier->passes[p]->roots.count; i++)
                for (int j = 0; j < later->passes[q]->reads.count; j++)
                    if (earlier->passes[p]->roots.items[i] == later->passes[q]->reads.items[j])
                        return true;
    return false;
}

/* A launch continues the stream of its latest source if it can, else takes the longest idle. */
static int choose_stream(const kiln_gpu *gpu, const int *tails, int l) {
    const kiln_launch *launches = gpu->compiled.plan.launches;
    int best = -1, idlest = 0;
    for (int s = 0; s < KILN_STREAMS; s++) {
        if (tails[s] < tails[idlest]) idlest = s;
        if (tails[s] >= 0 && writes_for(&launches[tails[s]], &launches[l]) &&
            (best < 0 || tails[s] > tails[best]))
            best = s;
    }
    return launches[l].commits || !gpu->events ? 0 : best >= 0 ? best : idlest;
}

static bool follow(kiln_gpu *gpu, int stream, int l) {
    return KILN_DID(gpu->cu->StreamWaitEvent(gpu->streams[stream], gpu->events[l], 0),
                    "ordering kernels");
}

static bool record(kiln_gpu *gpu, int stream, int l) {
    return !gpu->events ||
           KILN_DID(gpu->cu->EventRecord(gpu->events[l], gpu->streams[stream]), "ordering kernels");
}

/* Only steps with matrix products have enough small launches to gain from branches. */
static bool issue_stretch(kiln_gpu *gpu, const kiln_stretch *stretch, int64_t step) {
    const kiln_plan *plan = &gpu->compiled.plan;
    int tails[KILN_STREAMS], origin = plan->launch_count;
    for (int s = 0; s < KILN_STREAMS; s++) tails[s] = -1;
    bool ok = record(gpu, 0, origin);
    for (int l = stretch->first; ok && l < stretch->last; l++) {
        int stream = choose_stream(gpu, tails, l);
        if (stream && tails[stream] < 0) ok = follow(gpu, stream, origin);
        for (int earlier = stretch->first; ok && gpu->events && earlier < l; earlier++)
            if (writes_for(&plan->launches[earlier], &plan->launches[l]))
                ok = follow(gpu, stream, earlier);
        ok = ok && issue(gpu, l, stream, step) == KILN_OK && record(gpu, stream, l);
        tails[stream] = l;
    }
    for (int s = 1; ok && s < KILN_STREAMS; s++)
        if (tails[s] >= 0) ok = follow(gpu, 0, tails[s]);
    return ok;
}

bool kiln_gpu_record(kiln_gpu *gpu, bool (*work)(kiln_gpu *gpu, const void *context),
                     const void *context, CUgraphExec *replay) {
    const kiln_cuda_api *cu = gpu->cu;
    if (!KILN_DID(cu->StreamBeginCapture(gpu->streams[0], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                  "capturing a step"))
        return false;
    bool ok = work(gpu, context);
    CUgraph graph = NULL;
    ok &= KILN_DID(cu->StreamEndCapture(gpu->streams[0], &graph), "capturing a step");
    ok =
        ok && KILN_DID(cu->GraphInstantiateWithFlags(replay, graph, 0), "preparing a step's graph");
    if (graph) cu->GraphDestroy(graph);
    return ok;
}

typedef struct repetition {
    const kiln_stretch *stretch;
    int first_step, steps;
} repetition;

static bool issue_steps(kiln_gpu *gpu, const void *context) {
    const repetition *r = context;
    bool ok = true;
    for (int step = r->first_step; ok && step < r->first_step + r->steps; step++)
        ok = issue_stretch(gpu, r->stretch, step);
    return ok;
}

static bool capture(kiln_gpu *gpu, const kiln_stretch *stretch, int first_step, int steps,
                    CUgraphExec *replay) {
    return kiln_gpu_record(gpu, issue_steps, &(repetition){stretch, first_step, steps}, replay);
}

bool kiln_gpu_issue_step(kiln_gpu *gpu) {
    /* A step of one kernel has no stretches, and is queued without a graph. */
    return gpu->stretches ? issue_stretch(gpu, gpu->stretches, 0)
                          : kiln_gpu_queue(gpu, 1) == KILN_OK;
}

kiln_status kiln_gpu_capture(kiln_gpu *gpu) {
    const kiln_plan *plan = &gpu->compiled.plan;
    if (plan->launches[plan->launch_count - 1].repeats) return KILN_OK;
    gpu->stretches = calloc((size_t)plan->launch_count, sizeof *gpu->stretches);
    if (!gpu->stretches) return kiln_fail_memory();
    for (int l = gpu->first_of_step; l < plan->launch_count; l++) {
        kiln_stretch *stretch = &gpu->stretches[gpu->stretch_count++];
        stretch->first = l;
        while (l < plan->launch_count && !is_exchange(&plan->launches[l])) l++;
        stretch->last = l;
        for (int parity = 0; parity < 2 && stretch->first < l; parity++)
            if (!capture(gpu, stretch, parity, 1, &stretch->graphs[parity])) return KILN_FAILED;
    }
    if (gpu->stretch_count > 1) return KILN_OK;
    return capture(gpu, gpu->stretches, 0, KILN_GRAPH_STEPS, &gpu->many_steps) ? KILN_OK
                                                                               : KILN_FAILED;
}

static bool replay(kiln_gpu *gpu, CUgraphExec graph) {
    return !graph || KILN_DID(gpu->cu->GraphLaunch(graph, gpu->streams[0]), "launching a step");
}

kiln_status kiln_gpu_queue(kiln_gpu *gpu, int64_t steps) {
    const kiln_plan *plan = &gpu->compiled.plan;
    int last = plan->launch_count - 1;
    if (!gpu->stretches) { /* its one kernel repeats */
        gpu->compiled.arguments[last][plan->launches[last].argument_count] = steps;
        return issue(gpu, last, 0, 0);
    }
    for (int64_t step = gpu->program->step, end = step + steps; step < end;) {
        if (gpu->many_steps && step % 2 == 0 && end - step >= KILN_GRAPH_STEPS) {
            if (!replay(gpu, gpu->many_steps)) return KILN_FAILED;
            step += KILN_GRAPH_STEPS;
            continue;
        }
        for (int i = 0; i < gpu->stretch_count; i++) {
            const kiln_stretch *stretch = &gpu->stretches[i];
            if (!replay(gpu, stretch->graphs[step & 1])) return KILN_FAILED;
            if (stretch->last <= last && issue(gpu, stretch->last, 0, step) != KILN_OK)
                return KILN_FAILED;
        }
        step++;
    }
    return KILN_OK;
}
#endif
