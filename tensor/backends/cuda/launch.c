/* Launching a plan on a GPU. A step's kernels are captured as CUDA graphs, in which launches that
 * share no data run side by side; all-reduces go between the graphs. */
#include "tensor/backends/cuda/gpu.h"

#include "base/clock.h"

#ifdef KILN_WITH_CUDA
#include <stdlib.h>

enum { MOST_GRAPH_STEPS = 16 };

static bool is_exchange(const kiln_launch *launch) {
    return launch->pass_count && launch->passes[0]->kind == KILN_PASS_EXCHANGE;
}

static bool exchange(kiln_gpu *gpu, const kiln_pass *pass) {
    kiln_exchange arrays = kiln_compiled_exchange(&gpu->compiled, pass);
    kiln_reducer *reducer = gpu->program->spec.shard.reducer;
    arrays.on_device = true;
    arrays.stream = gpu->streams[0];
    gpu->broken |= reducer->all_reduce(reducer, &arrays) != KILN_OK;
    return !gpu->broken;
}

static bool issue(kiln_gpu *gpu, int l, kiln_moment at) {
    const kiln_launch *launch = &gpu->compiled.plan.launches[l];
    if (is_exchange(launch)) return exchange(gpu, launch->passes[0]);
    if (!launch->generated) return kiln_gpu_call(gpu, launch, launch->stream, at);
    if (launch->scan) kiln_compiled_bind(&gpu->compiled, l, at.turn);
    int64_t *steps = gpu->compiled.arguments[l] - 1;
    int64_t by_address[] = {*steps,
                            (int64_t)gpu->long_arguments[l] + at.turn * launch->argument_count * 8};
    void *parameters[] = {gpu->long_arguments[l] ? by_address : steps};
    CUlaunchAttribute early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {(unsigned)*launch->blocks,
                             (unsigned)launch->tiles,
                             1,
                             (unsigned)launch->threads,
                             1,
                             1,
                             (unsigned)launch->shared_bytes,
                             gpu->streams[launch->stream],
                             &early,
                             gpu->starts_early && !launch->once};
    return KILN_DID(gpu->cu->LaunchKernelEx(&config, gpu->functions[l], parameters, NULL),
                    "launching a kernel");
}

/* Issues the launch at *next, or the whole of the stepwise scan that starts there. */
static bool issue_next(kiln_gpu *gpu, int *next, int64_t step) {
    int64_t turns;
    int first = *next;
    *next = kiln_scan_launches(&gpu->compiled.plan, first, &turns);
    bool ok = true;
    for (int64_t turn = 0; turn < turns; turn++)
        for (int l = first; ok && l < *next; l++) ok = issue(gpu, l, (kiln_moment){step, turn});
    return ok;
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
    for (int l = 0; l < gpu->compiled.first_of_step;)
        if (!issue_next(gpu, &l, 0)) return KILN_FAILED;
    return kiln_gpu_wait(gpu);
}

/* ---- Capture ---- */

static bool follow(kiln_gpu *gpu, int stream, int l) {
    return KILN_DID(gpu->cu->StreamWaitEvent(gpu->streams[stream], gpu->events[l], 0),
                    "ordering kernels");
}

static bool record(kiln_gpu *gpu, int stream, int l) {
    return KILN_DID(gpu->cu->EventRecord(gpu->events[l], gpu->streams[stream]), "ordering kernels");
}

/* Issues launches up to the next that joins the streams, and joins them. */
static bool issue_branches(kiln_gpu *gpu, int *next, int last, int64_t step) {
    const kiln_plan *plan = &gpu->compiled.plan;
    int tails[KILN_STREAMS], first = *next, origin = plan->launch_count;
    for (int s = 0; s < KILN_STREAMS; s++) tails[s] = -1;
    bool ok = record(gpu, 0, origin);
    for (; ok && *next < last && !kiln_launch_joins(&plan->launches[*next]); ++*next) {
        const kiln_launch *launch = &plan->launches[*next];
        if (launch->stream && tails[launch->stream] < 0) ok = follow(gpu, launch->stream, origin);
        for (int i = 0; ok && i < launch->after_count; i++)
            if (launch->after[i] >= first &&
                plan->launches[launch->after[i]].stream != launch->stream)
                ok = follow(gpu, launch->stream, launch->after[i]);
        ok = ok && issue(gpu, *next, (kiln_moment){.step = step}) &&
             record(gpu, launch->stream, *next);
        tails[launch->stream] = *next;
    }
    for (int s = 1; ok && s < KILN_STREAMS; s++)
        if (tails[s] >= 0) ok = follow(gpu, 0, tails[s]);
    return ok;
}

static bool issue_stretch(kiln_gpu *gpu, const kiln_launch_range *stretch, int64_t step) {
    bool ok = true;
    for (int l = stretch->first; ok && l < stretch->last;)
        ok = issue_branches(gpu, &l, stretch->last, step) &&
             (l == stretch->last || issue_next(gpu, &l, step));
    return ok;
}

/* A graph is uploaded at once: its first launch would otherwise do that, and could wait for a
 * collective that another thread has in flight. */
bool kiln_gpu_record(kiln_gpu *gpu, bool (*work)(kiln_gpu *gpu, const void *context),
                     const void *context, CUgraphExec *replay) {
    const kiln_cuda_api *cu = gpu->cu;
    if (!KILN_DID(cu->StreamBeginCapture(gpu->streams[0], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                  "capturing a step"))
        return false;
    bool ok = work(gpu, context);
    CUgraph graph = NULL;
    ok &= KILN_DID(cu->StreamEndCapture(gpu->streams[0], &graph), "capturing a step");
    ok = ok &&
         KILN_DID(cu->GraphInstantiateWithFlags(replay, graph, 0), "preparing a step's graph") &&
         KILN_DID(cu->GraphUpload(*replay, gpu->streams[0]), "preparing a step's graph");
    if (graph) cu->GraphDestroy(graph);
    return ok;
}

typedef struct repetition {
    const kiln_launch_range *stretch;
    int first_step, steps;
} repetition;

static bool issue_steps(kiln_gpu *gpu, const void *context) {
    const repetition *r = context;
    bool ok = true;
    for (int step = r->first_step; ok && step < r->first_step + r->steps; step++)
        ok = issue_stretch(gpu, r->stretch, step);
    return ok;
}

static bool capture(kiln_gpu *gpu, const kiln_launch_range *stretch, int first_step, int steps,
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
    for (int l = gpu->compiled.first_of_step; l < plan->launch_count; l++) {
        kiln_launch_range *stretch = &gpu->stretches[gpu->stretch_count++];
        stretch->first = l;
        while (l < plan->launch_count && !is_exchange(&plan->launches[l])) l++;
        stretch->last = l;
        for (int parity = 0; parity < 2 && stretch->first < l; parity++)
            if (!capture(gpu, stretch, parity, 1, &stretch->graphs[parity])) return KILN_FAILED;
    }
    gpu->graph_steps = KILN_GRAPH_LAUNCHES / kiln_launches_in_step(plan) & -2;
    if (gpu->graph_steps > MOST_GRAPH_STEPS) gpu->graph_steps = MOST_GRAPH_STEPS;
    if (gpu->stretch_count > 1 || !gpu->graph_steps) return KILN_OK;
    return capture(gpu, gpu->stretches, 0, gpu->graph_steps, &gpu->many_steps) ? KILN_OK
                                                                               : KILN_FAILED;
}

static bool replay(kiln_gpu *gpu, CUgraphExec graph) {
    return !graph || KILN_DID(gpu->cu->GraphLaunch(graph, gpu->streams[0]), "launching a step");
}

kiln_status kiln_gpu_queue(kiln_gpu *gpu, int64_t steps) {
    const kiln_plan *plan = &gpu->compiled.plan;
    int last = plan->launch_count - 1;
    if (!gpu->stretches) { /* its one kernel repeats */
        gpu->compiled.arguments[last][-1] = steps;
        return issue(gpu, last, (kiln_moment){0}) ? KILN_OK : KILN_FAILED;
    }
    for (int64_t step = gpu->program->step, end = step + steps; step < end;) {
        if (gpu->many_steps && step % 2 == 0 && end - step >= gpu->graph_steps) {
            if (!replay(gpu, gpu->many_steps)) return KILN_FAILED;
            step += gpu->graph_steps;
            continue;
        }
        for (int i = 0; i < gpu->stretch_count; i++) {
            const kiln_launch_range *stretch = &gpu->stretches[i];
            if (!replay(gpu, stretch->graphs[step & 1])) return KILN_FAILED;
            if (stretch->last <= last && !issue(gpu, stretch->last, (kiln_moment){.step = step}))
                return KILN_FAILED;
        }
        step++;
    }
    return KILN_OK;
}

/* ---- Timing ---- */

typedef struct timing {
    int launch, times;
} timing;

static bool issue_again(kiln_gpu *gpu, const void *context) {
    const timing *t = context;
    kiln_launch *launch = &gpu->compiled.plan.launches[t->launch];
    int origin = gpu->compiled.plan.launch_count;
    gpu->compiled.arguments[t->launch][-1] = 1;
    bool ok = record(gpu, 0, origin) && follow(gpu, launch->stream, origin);
    for (int i = 0; ok && i < t->times; i++) ok = issue(gpu, t->launch, (kiln_moment){0});
    return ok && record(gpu, launch->stream, t->launch) && follow(gpu, 0, t->launch);
}

double kiln_gpu_time_launch(void *context, int launch, int times) {
    kiln_gpu *gpu = context;
    CUgraphExec graph = NULL;
    double seconds = -1;
    bool ok = kiln_gpu_record(gpu, issue_again, &(timing){launch, times}, &graph);
    for (int trial = 0; ok && trial < 3; trial++) {
        double start = kiln_clock_seconds();
        ok = replay(gpu, graph) &&
             KILN_DID(gpu->cu->StreamSynchronize(gpu->streams[0]), "timing a launch");
        if (seconds < 0 || kiln_clock_seconds() - start < seconds)
            seconds = kiln_clock_seconds() - start;
    }
    if (graph) gpu->cu->GraphExecDestroy(graph);
    return seconds;
}
#endif
