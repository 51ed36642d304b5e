/* Compiling and loading a plan's kernels, and giving them their arguments. */
#include "tensor/backends/cuda/gpu.h"
#include "tensor/toolchain/cuda_compiler.h"

#ifdef KILN_WITH_CUDA
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct binaries {
    int architecture;
    kiln_blob of[KILN_MOST_MODULES];
} binaries;

static kiln_status compile(void *context, int module, const char *source) {
    binaries *b = context;
    return kiln_cuda_compile(source, b->architecture, &b->of[module]);
}

static bool load_modules(kiln_gpu *gpu, int architecture) {
    enum { MODULE_BYTES = 6 << 10 };
    binaries b = {.architecture = architecture};
    bool ok = kiln_compiled_modules(&gpu->compiled, MODULE_BYTES, compile, &b) == KILN_OK;
    for (int i = 0; i < KILN_MOST_MODULES; i++) {
        ok = ok &&
             (!b.of[i].bytes || KILN_DID(gpu->cu->ModuleLoadData(&gpu->modules[i], b.of[i].bytes),
                                         "loading the kernels"));
        kiln_blob_free(&b.of[i]);
    }
    return ok;
}

/* A grid should fill its last wave of blocks, in as few waves as it can. */
static bool fit_grid(kiln_gpu *gpu, const kiln_launch *launch, CUfunction function) {
    int resident = 0;
    if (!KILN_DID(gpu->cu->OccupancyMaxActiveBlocksPerMultiprocessor(
                      &resident, function, launch->threads, (size_t)launch->shared_bytes),
                  "sizing a grid"))
        return false;
    int64_t wave = (int64_t)resident * gpu->compiled.plan.compiler.machine.cores, best = 1;
    if ((int64_t)*launch->blocks * launch->tiles <= wave) return true;
    double fullest = 0;
    for (int64_t waves = 1; wave && waves * wave / launch->tiles <= *launch->blocks; waves++) {
        int64_t blocks = waves * wave / launch->tiles;
        double fullness = (double)(blocks * launch->tiles) / (double)(waves * wave);
        if (fullness <= fullest + 0.03) continue;
        fullest = fullness;
        best = blocks;
    }
    /* If fewer blocks take no more turns, they leave room for the launches beside them. */
    double work = 0;
    for (int p = 0; p < launch->pass_count; p++)
        work = fmax(work, launch->passes[p]->kernel->block_turns);
    double even = ceil(work / ceil(work / (double)best));
    int cores = gpu->compiled.plan.compiler.machine.cores;
    *launch->blocks =
        (int)(launch->tiles == 1 && even >= 1 && even + cores <= (double)best ? even
                                                                              : (double)best);
    return true;
}

static void dump_kernels(const kiln_gpu *gpu) {
    const kiln_plan *plan = &gpu->compiled.plan;
    KILN_SCOPED_TEXT text = {0};
    for (int l = gpu->compiled.first_of_step; kiln_dump_wanted("kernels") && l < plan->launch_count;
         l++) {
        const kiln_launch *launch = &plan->launches[l];
        if (!gpu->functions[l]) continue;
        int registers = 0, local = 0;
        gpu->cu->FuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, gpu->functions[l]);
        gpu->cu->FuncGetAttribute(&local, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, gpu->functions[l]);
        kiln_text_add(&text,
                      "%4d  kernel_%d: %d blocks of %d, %d registers, %d bytes of local memory\n",
                      l + 1 - gpu->compiled.first_of_step, launch->function,
                      *launch->blocks * launch->tiles, launch->threads, registers, local);
    }
    kiln_dump(gpu->program, "kernels", &text);
}

bool kiln_gpu_load_kernels(kiln_gpu *gpu, int architecture) {
    const kiln_plan *plan = &gpu->compiled.plan;
    gpu->functions = calloc((size_t)plan->launch_count, sizeof(CUfunction));
    if (!gpu->functions) return kiln_fail_memory(), false;
    bool ok = load_modules(gpu, architecture);
    for (int l = 0; ok && l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        if (!launch->generated) continue;
        char name[32];
        snprintf(name, sizeof name, "kernel_%d", launch->function);
        ok = KILN_DID(
            gpu->cu->ModuleGetFunction(
                &gpu->functions[l], gpu->modules[gpu->compiled.module_of[launch->function]], name),
            "loading a kernel");
        if (ok && launch->shared_bytes)
            ok = KILN_DID(gpu->cu->FuncSetAttribute(gpu->functions[l],
                                                    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                                    launch->shared_bytes),
                          "loading a kernel");
        if (ok && !launch->one_block && launch->passes[0]->kernel)
            ok = fit_grid(gpu, launch, gpu->functions[l]);
    }
    if (ok) dump_kernels(gpu);
    return ok;
}

/* Within a stepwise scan, each turn has its own. */
static bool upload_arguments(kiln_gpu *gpu, int l) {
    size_t bytes = sizeof(int64_t) * (size_t)gpu->compiled.plan.launches[l].argument_count;
    int64_t turns;
    kiln_scan_launches(&gpu->compiled.plan, l, &turns);
    bool ok = KILN_DID(gpu->cu->MemAlloc(&gpu->long_arguments[l], bytes * (size_t)(turns + 1)),
                       "allocating");
    for (int64_t turn = 0; ok && turn < turns; turn++) {
        kiln_compiled_bind(&gpu->compiled, l, turn);
        ok = KILN_DID(gpu->cu->MemcpyHtoDAsync(gpu->long_arguments[l] + bytes * (size_t)turn,
                                               gpu->compiled.arguments[l], bytes, gpu->streams[0]),
                      "copying to the GPU");
    }
    return ok;
}

bool kiln_gpu_bind_kernels(kiln_gpu *gpu) {
    const kiln_plan *plan = &gpu->compiled.plan;
    gpu->long_arguments = calloc((size_t)plan->launch_count, sizeof(CUdeviceptr));
    if (!gpu->long_arguments) return kiln_fail_memory(), false;
    bool ok = true;
    for (int l = 0; ok && l < plan->launch_count; l++) {
        kiln_compiled_bind(&gpu->compiled, l, 0);
        if (plan->launches[l].argument_count > KILN_MOST_ARGUMENTS) ok = upload_arguments(gpu, l);
    }
    return ok;
}
#endif
