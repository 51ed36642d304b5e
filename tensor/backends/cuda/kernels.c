/* Compiling and loading a plan's kernels. */
#include "tensor/backends/cuda/gpu.h"
#include "tensor/toolchain/cuda_compiler.h"

#ifdef KILN_WITH_CUDA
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

/* Returns how many modules there are, or 0 on failure. */
static int load_modules(kiln_gpu *gpu, int architecture) {
    binaries b = {.architecture = architecture};
    int count = kiln_compiled_modules(&gpu->compiled, 1, compile, &b);
    for (int i = 0; i < KILN_MOST_MODULES; i++) {
        if (i < count && !KILN_DID(gpu->cu->ModuleLoadData(&gpu->modules[i], b.of[i].bytes),
                                   "loading the kernels"))
            count = 0;
        kiln_blob_free(&b.of[i]);
    }
    return count;
}

/* A grid of more blocks than are resident would end in a wave that leaves the GPU part idle. */
static bool fit_grid(kiln_gpu *gpu, kiln_pass *pass, CUfunction function) {
    int resident = 0;
    if (!KILN_DID(
            gpu->cu->OccupancyMaxActiveBlocksPerMultiprocessor(&resident, function, KILN_BLOCK, 0),
            "sizing a grid"))
        return false;
    int most = resident * gpu->compiled.plan.target.multiprocessors / pass->tiles;
    if (pass->blocks > most) pass->blocks = most > 1 ? most : 1;
    return true;
}

static void dump_kernels(const kiln_gpu *gpu) {
    const kiln_plan *plan = &gpu->compiled.plan;
    kiln_text text = {0};
    for (int l = gpu->first_of_step; kiln_dump_wanted("kernels") && l < plan->launch_count; l++) {
        if (!gpu->functions[l]) continue;
        int registers = 0, local = 0;
        gpu->cu->FuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, gpu->functions[l]);
        gpu->cu->FuncGetAttribute(&local, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, gpu->functions[l]);
        kiln_text_add(&text, "%4d  kernel_%d: %d blocks, %d registers, %d bytes of local memory\n",
                      l + 1 - gpu->first_of_step, l,
                      plan->launches[l].one_block ? 1
                                                  : plan->launches[l].passes[0]->blocks *
                                                        plan->launches[l].passes[0]->tiles,
                      registers, local);
    }
    kiln_dump(gpu->program, "kernels", &text);
    kiln_text_free(&text);
}

bool kiln_gpu_load_kernels(kiln_gpu *gpu, int architecture) {
    const kiln_plan *plan = &gpu->compiled.plan;
    gpu->functions = calloc((size_t)plan->launch_count, sizeof(CUfunction));
    if (!gpu->functions) return kiln_fail_memory(), false;
    int parts = load_modules(gpu, architecture);
    bool ok = parts > 0;
    for (int l = 0; ok && l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        gpu->first_of_step += launch->once;
        if (!kiln_launch_is_generated(launch)) continue;
        char name[32];
        snprintf(name, sizeof name, "kernel_%d", l);
        ok = KILN_DID(gpu->cu->ModuleGetFunction(&gpu->functions[l], gpu->modules[l % parts], name),
                      "loading a kernel");
        if (ok && !launch->one_block && launch->passes[0]->kind == KILN_PASS_LOOP)
            ok = fit_grid(gpu, launch->passes[0], gpu->functions[l]);
    }
    if (ok) dump_kernels(gpu);
    return ok;
}
#endif
