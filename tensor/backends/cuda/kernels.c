/* Compiling and loading a plan's kernels. NVRTC takes a tenth of a second or more for each, so
 * they are dealt into modules that compile side by side. */
#include "tensor/backends/cuda/gpu.h"
#include "tensor/toolchain/cuda_compiler.h"

#ifdef KILN_WITH_CUDA
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct part {
    kiln_text source;
    int architecture;
    kiln_blob cubin;
    char error[KILN_ERROR_BYTES];
    pthread_t thread;
    bool started;
} part;

static void *compile_part(void *context) {
    part *p = context;
    if (p->source.failed ||
        kiln_cuda_compile(kiln_text_string(&p->source), p->architecture, &p->cubin) != KILN_OK)
        snprintf(p->error, sizeof p->error, "%s", kiln_error());
    return NULL;
}

static int part_count(const kiln_plan *plan) {
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    if (count > KILN_MOST_MODULES) count = KILN_MOST_MODULES;
    return count < plan->launch_count ? count : plan->launch_count;
}

static bool load_modules(kiln_gpu *gpu, int architecture, int count) {
    part *parts = calloc((size_t)count, sizeof *parts);
    if (!parts) return kiln_fail_memory(), false;
    for (int i = count; i-- > 0;) {
        part *p = &parts[i];
        p->architecture = architecture;
        kiln_text_add(&p->source, "#define K_PARTS %d\n#define K_PART %d\n%s", count, i,
                      kiln_text_string(&gpu->compiled.source));
        p->started =
            i > 0 && !p->source.failed && pthread_create(&p->thread, NULL, compile_part, p) == 0;
        if (!p->started) compile_part(p);
    }
    for (int i = 0; i < count; i++) {
        part *p = &parts[i];
        if (p->started) pthread_join(p->thread, NULL);
        if (p->error[0]) kiln_fail("%s", p->error);
        if (!kiln_failed())
            kiln_cuda_check(gpu->cu->ModuleLoadData(&gpu->modules[i], p->cubin.bytes),
                            "loading the kernels");
        kiln_blob_free(&p->cubin);
        kiln_text_free(&p->source);
    }
    free(parts);
    return !kiln_failed();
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
    int parts = part_count(plan);
    bool ok = load_modules(gpu, architecture, parts);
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
