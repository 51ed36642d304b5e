/* The cuda backend: its streams, memory and transfers. Each call makes the GPU's primary context
 * current for its own duration, so the calling thread's choice of device is left alone. */
#include "tensor/backends/cuda/gpu.h"

#ifdef KILN_WITH_CUDA
#include <stdlib.h>
#include <string.h>

bool kiln_gpu_enter(kiln_gpu *gpu) {
    if (gpu->broken)
        kiln_fail("the fit cannot go on after its workers lost contact; start it again");
    return !gpu->broken && KILN_DID(gpu->cu->CtxPushCurrent(gpu->context), "selecting the GPU");
}

kiln_status kiln_gpu_leave(kiln_gpu *gpu, bool ok) {
    CUcontext popped;
    gpu->cu->CtxPopCurrent(&popped);
    return ok ? KILN_OK : KILN_FAILED;
}

static int attribute(const kiln_gpu *gpu, CUdevice_attribute which) {
    int value = 0;
    kiln_cuda_check(gpu->cu->DeviceGetAttribute(&value, which, gpu->device),
                    "asking about the GPU");
    return value;
}

static bool create_streams(kiln_gpu *gpu) {
    const kiln_plan *plan = &gpu->compiled.plan;
    gpu->events = calloc((size_t)plan->launch_count + 1, sizeof(CUevent));
    if (!gpu->events) return kiln_fail_memory(), false;
    bool ok = true;
    for (int l = 0; ok && l <= plan->launch_count; l++) {
        CUstream *stream = &gpu->streams[l < plan->launch_count ? plan->launches[l].stream : 0];
        ok = (*stream || KILN_DID(gpu->cu->StreamCreate(stream, CU_STREAM_NON_BLOCKING),
                                  "creating a stream")) &&
             KILN_DID(gpu->cu->EventCreate(&gpu->events[l], CU_EVENT_DISABLE_TIMING),
                      "creating an event");
    }
    return ok;
}

/* A fit that streams also has work over all rows at once, such as their mean, or its draws. That
 * gets managed memory, which the driver pages in from the host. */
static CUresult allocate_region(const kiln_gpu *gpu, kiln_region region, CUdeviceptr *start) {
    const int64_t *bytes = gpu->compiled.plan.region_bytes, most = gpu->program->spec.memory;
    bool spills = most && bytes[KILN_KEPT] + bytes[KILN_BINDING] > most &&
                  (region == KILN_BINDING || !gpu->program->graph.stream.steps);
    return spills ? gpu->cu->MemAllocManaged(start, (size_t)bytes[region], CU_MEM_ATTACH_GLOBAL)
                  : gpu->cu->MemAlloc(start, (size_t)bytes[region]);
}

static bool allocate(kiln_gpu *gpu) {
    const int64_t *bytes = gpu->compiled.plan.region_bytes;
    size_t available = 0, total = 0;
    for (int region = KILN_KEPT; region <= KILN_BINDING; region++) {
        CUdeviceptr start = 0;
        CUresult result = allocate_region(gpu, region, &start);
        gpu->compiled.regions[region] = (uintptr_t)start;
        if (result == CUDA_ERROR_OUT_OF_MEMORY &&
            gpu->cu->MemGetInfo(&available, &total) == CUDA_SUCCESS)
            kiln_fail_as(KILN_ERROR_MEMORY,
                         "GPU %d has %zu MB free, and this worker needs %zu MB; use more GPUs, "
                         "float32, minibatches or fewer rows",
                         gpu->program->spec.device.ordinal,
                         (available + (size_t)(region ? bytes[KILN_KEPT] : 0)) >> 20,
                         ((size_t)(bytes[KILN_KEPT] + bytes[KILN_BINDING]) >> 20) + 1);
        if (!KILN_DID(result, "allocating") ||
            !KILN_DID(gpu->cu->MemsetD8Async(start, 0, (size_t)bytes[region], gpu->streams[0]),
                      "clearing memory"))
            return false;
    }
    return KILN_DID(gpu->cu->MemAllocHost((void **)&gpu->control,
                                          (size_t)kiln_buffer_bytes(gpu->compiled.plan.control)),
                    "allocating pinned memory");
}

static CUdeviceptr address(const kiln_gpu *gpu, const kiln_buffer *buffer) {
    return kiln_compiled_address(&gpu->compiled, buffer, (kiln_moment){.step = gpu->program->step});
}

/* A copy from pageable memory has read its source by the time that the call returns. */
static bool upload(kiln_gpu *gpu, const kiln_buffer *buffer, const void *from) {
    return KILN_DID(gpu->cu->MemcpyHtoDAsync(address(gpu, buffer), from,
                                             (size_t)kiln_buffer_bytes(buffer), gpu->streams[0]),
                    "copying to the GPU");
}

static void *staging_for(const kiln_buffer *buffer) {
    void *staging = calloc((size_t)kiln_buffer_bytes(buffer) + 1, 1);
    if (staging)
        kiln_prefer_huge_pages(staging, (size_t)kiln_buffer_bytes(buffer));
    else
        kiln_fail_memory();
    return staging;
}

static bool upload_contents(kiln_gpu *gpu, const kiln_buffer *buffer) {
    const kiln_plan *plan = &gpu->compiled.plan;
    if (!kiln_buffer_has_contents(buffer) || !buffer->layout.count) return true;
    const void *ready = buffer->table
                            ? NULL
                            : kiln_packed_already(plan->compiler.terms, buffer->term->dims,
                                                  buffer->term->node->source, &buffer->layout);
    if (ready) return upload(gpu, buffer, ready);
    void *staging = staging_for(buffer);
    if (staging) kiln_buffer_fill(plan->compiler.terms, buffer, staging);
    bool ok = staging && upload(gpu, buffer, staging);
    free(staging);
    return ok;
}

static void free_region(kiln_gpu *gpu, kiln_region region) {
    if (gpu->compiled.regions[region]) gpu->cu->MemFree(gpu->compiled.regions[region]);
    gpu->compiled.regions[region] = 0;
}

static bool start(kiln_gpu *gpu) {
    enum { FIRST_EARLY_DRIVER = 12030 }; /* whose graphs let kernels start early */
    kiln_program *program = gpu->program;
    const kiln_plan *plan = &gpu->compiled.plan;
    int architecture = kiln_cuda_architecture(program->spec.device.ordinal);
    kiln_machine machine = kiln_gpu_machine(
        attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), architecture, program->spec.tf32);
    int driver = 0;
    gpu->cu->DriverGetVersion(&driver);
    gpu->starts_early = architecture >= KILN_HOPPER && driver >= FIRST_EARLY_DRIVER;
    kiln_dump_time(program, "start CUDA");
    if (kiln_failed() || kiln_compiled_plan(&gpu->compiled, program, machine) != KILN_OK)
        return false;
    kiln_dump_time(program, "schedule");
    if (!kiln_gpu_load_kernels(gpu, architecture)) return false;
    kiln_dump_time(program, "compile");
    if (!create_streams(gpu) || !allocate(gpu) || !kiln_gpu_start_feed(gpu) ||
        !kiln_gpu_start_libraries(gpu) || !kiln_gpu_bind_kernels(gpu) ||
        kiln_gpu_capture(gpu) != KILN_OK)
        return false;
    kiln_dump_time(program, "allocate and capture");
    for (int i = 0; i < plan->compiler.buffer_count; i++)
        if (!upload_contents(gpu, plan->compiler.buffers[i])) return false;
    if (kiln_gpu_run_once(gpu) != KILN_OK) return false;
    free_region(gpu, KILN_BINDING);
    return true;
}

static kiln_status create(kiln_program *program) {
    kiln_gpu *gpu = program->state = calloc(1, sizeof *gpu);
    if (!gpu) return kiln_fail_memory();
    gpu->program = program;
    gpu->cu = kiln_cuda();
    if (!gpu->cu ||
        !KILN_DID(gpu->cu->DeviceGet(&gpu->device, program->spec.device.ordinal),
                  "finding the GPU") ||
        !KILN_DID(gpu->cu->DevicePrimaryCtxRetain(&gpu->context, gpu->device),
                  "starting the GPU") ||
        !kiln_gpu_enter(gpu))
        return KILN_FAILED;
    return kiln_gpu_leave(gpu, start(gpu));
}

static void release(kiln_gpu *gpu) {
    const kiln_cuda_api *cu = gpu->cu;
    if (gpu->many_steps) cu->GraphExecDestroy(gpu->many_steps);
    for (int i = 0; i < 2 * gpu->stretch_count; i++)
        if (gpu->stretches[i / 2].graphs[i % 2])
            cu->GraphExecDestroy(gpu->stretches[i / 2].graphs[i % 2]);
    for (int l = 0; gpu->events && l <= gpu->compiled.plan.launch_count; l++)
        if (gpu->events[l]) cu->EventDestroy(gpu->events[l]);
    for (int l = 0; gpu->long_arguments && l < gpu->compiled.plan.launch_count; l++)
        if (gpu->long_arguments[l]) cu->MemFree(gpu->long_arguments[l]);
    kiln_gpu_stop_libraries(gpu);
    kiln_gpu_stop_feed(gpu);
    for (int s = 0; s < KILN_STREAMS; s++)
        if (gpu->streams[s]) cu->StreamDestroy(gpu->streams[s]);
    free_region(gpu, KILN_KEPT);
    free_region(gpu, KILN_BINDING);
    if (gpu->control) cu->MemFreeHost(gpu->control);
    if (gpu->pinned) cu->MemFreeHost(gpu->pinned);
    for (int i = 0; i < KILN_MOST_MODULES; i++)
        if (gpu->modules[i]) cu->ModuleUnload(gpu->modules[i]);
}

/* The primary context stays retained: starting it again would cost the next fit half a second. */
static void destroy(kiln_program *program) {
    kiln_gpu *gpu = program->state;
    if (!gpu) return;
    if (gpu->context && gpu->cu->CtxPushCurrent(gpu->context) == CUDA_SUCCESS) {
        if (!gpu->broken)
            kiln_dump_launches(&gpu->compiled, gpu->feed, program, kiln_gpu_time_launch, gpu);
        release(gpu);
        kiln_gpu_leave(gpu, true);
    }
    kiln_text_free(&gpu->compiled.prelude);
    free(gpu->functions);
    free(gpu->events);
    free(gpu->long_arguments);
    free(gpu->stretches);
    free(gpu);
}

/* The step at which the host next has to wait for the GPU, unless the run ends before. */
static int64_t next_wait(const kiln_program *program, int64_t end) {
    int64_t window = program->graph.stream.steps, steps = end - program->step;
    if (steps > KILN_HISTORY) steps = KILN_HISTORY;
    if (window && steps > window - program->step % window) steps = window - program->step % window;
    return program->step + steps;
}

static kiln_status run(kiln_program *program, int64_t steps, double *losses) {
    kiln_gpu *gpu = program->state;
    const kiln_buffer *control = gpu->compiled.plan.control;
    if (!kiln_gpu_enter(gpu)) return KILN_FAILED;
    bool ok = true;
    for (int64_t end = program->step + steps, goal = program->step;
         ok && program->step == goal && goal < end;) {
        goal = next_wait(program, end);
        ok = kiln_gpu_feed_now(gpu) && kiln_gpu_queue(gpu, goal - program->step) == KILN_OK &&
             KILN_DID(gpu->cu->MemcpyDtoHAsync(gpu->control, address(gpu, control),
                                               (size_t)kiln_buffer_bytes(control), gpu->streams[0]),
                      "reading the losses") &&
             kiln_gpu_feed_ahead(gpu) && kiln_gpu_wait(gpu) == KILN_OK;
        for (; ok && program->step < gpu->control[0]; program->step++)
            if (losses)
                memcpy(losses++, &gpu->control[1 + program->step % KILN_HISTORY], sizeof *losses);
    }
    return kiln_gpu_leave(gpu, ok);
}

static kiln_status set_step(kiln_program *program, int64_t step) {
    kiln_gpu *gpu = program->state;
    const kiln_plan *plan = &gpu->compiled.plan;
    if (!kiln_gpu_enter(gpu)) return KILN_FAILED;
    bool ok = KILN_DID(
        gpu->cu->MemcpyHtoDAsync(address(gpu, plan->control), &step, sizeof step, gpu->streams[0]),
        "setting the step");
    for (int i = 0; ok && i < plan->compiler.buffer_count && (step ^ program->step) & 1; i++)
        if (plan->compiler.buffers[i]->half && !plan->compiler.buffers[i]->by_turn)
            ok =
                KILN_DID(gpu->cu->MemcpyDtoDAsync(
                             kiln_compiled_address(&gpu->compiled, plan->compiler.buffers[i],
                                                   (kiln_moment){.step = step}),
                             address(gpu, plan->compiler.buffers[i]),
                             (size_t)kiln_buffer_bytes(plan->compiler.buffers[i]), gpu->streams[0]),
                         "setting the step");
    if (ok) program->step = step;
    return kiln_gpu_leave(gpu, ok);
}

static kiln_status write_variable(kiln_program *program, const kiln_term *variable,
                                  const double *values) {
    kiln_gpu *gpu = program->state;
    const kiln_buffer *buffer = variable->buffer;
    if (!kiln_gpu_enter(gpu)) return KILN_FAILED;
    void *staging = staging_for(buffer);
    if (staging)
        kiln_pack(&program->graph.terms, variable->dims, (kiln_source){values, KILN_F64, NULL},
                  &buffer->layout, staging);
    bool ok = staging && upload(gpu, buffer, staging);
    free(staging);
    return kiln_gpu_leave(gpu, ok);
}

/* Pinned memory fills several times as fast, which repays pinning for a prediction's many reads.
 * Not beside all-reduces, since pinning and freeing can wait for them. */
static void *staging_to_read(kiln_gpu *gpu, const kiln_buffer *buffer) {
    enum { LEAST_PINNED = 256 << 10, MOST_PINNED = 16 << 20 };
    size_t bytes = (size_t)kiln_buffer_bytes(buffer);
    if (bytes < LEAST_PINNED || bytes > MOST_PINNED || gpu->program->spec.shard.reducer)
        return staging_for(buffer);
    if (bytes <= gpu->pinned_bytes) return gpu->pinned;
    if (gpu->pinned) gpu->cu->MemFreeHost(gpu->pinned);
    bool ok = KILN_DID(gpu->cu->MemAllocHost(&gpu->pinned, bytes), "allocating pinned memory");
    gpu->pinned_bytes = ok ? bytes : 0;
    return gpu->pinned = ok ? gpu->pinned : NULL;
}

static kiln_status read_term(kiln_program *program, const kiln_term *term, kiln_dims dims,
                             double *values) {
    kiln_gpu *gpu = program->state;
    const kiln_buffer *buffer = term->buffer;
    if (!kiln_gpu_enter(gpu)) return KILN_FAILED;
    void *staging = staging_to_read(gpu, buffer);
    bool ok = staging &&
              KILN_DID(gpu->cu->MemcpyDtoHAsync(staging, address(gpu, buffer),
                                                (size_t)kiln_buffer_bytes(buffer), gpu->streams[0]),
                       "copying from the GPU") &&
              KILN_DID(gpu->cu->StreamSynchronize(gpu->streams[0]), "copying from the GPU");
    if (ok) kiln_unpack(&program->graph.terms, dims, &buffer->layout, staging, values);
    if (staging != gpu->pinned) free(staging);
    return kiln_gpu_leave(gpu, ok);
}

const kiln_backend kiln_cuda_backend = {create,
                                        destroy,
                                        run,
                                        set_step,
                                        write_variable,
                                        read_term,
                                        kiln_gpu_open_port,
                                        kiln_gpu_call_port,
                                        kiln_gpu_close_port,
                                        NULL};

#else

static kiln_status create(kiln_program *program) {
    (void)program;
    return kiln_fail("there is no GPU to run on: %s", kiln_cuda_absence());
}

static void destroy(kiln_program *program) { (void)program; }

const kiln_backend kiln_cuda_backend = {.create = create, .destroy = destroy};

#endif
