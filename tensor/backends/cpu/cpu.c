/* The cpu backend: one thread calls the generated passes, OpenBLAS and the reducer in turn. */
#include "tensor/backends/compiled.h"
#include "tensor/toolchain/cpu_compiler.h"

#include <cblas.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef void kernel(const int64_t *arguments, int64_t step);

typedef struct cpu {
    kiln_compiled compiled;
    kiln_cpu_module *module;
    kernel **kernels; /* by launch; NULL for a library call */
    int first_of_step, first_put;
} cpu;

kiln_target kiln_cpu_target(const kiln_program_spec *spec) {
    return (kiln_target){.lanes = kiln_cpu_vector_bytes() / (spec->precision == 64 ? 8 : 4),
                         .seed_key = kiln_seed_key(spec->seed)};
}

static void *host(const cpu *c, const kiln_buffer *buffer, int64_t step) {
    return (void *)kiln_compiled_address(&c->compiled, buffer, step);
}

static kiln_status multiply(void *context, const kiln_gemm *g) {
    (void)context;
    enum CBLAS_TRANSPOSE a = g->transpose_a ? CblasTrans : CblasNoTrans;
    enum CBLAS_TRANSPOSE b = g->transpose_b ? CblasTrans : CblasNoTrans;
    if (g->type == KILN_TYPE_F32)
        cblas_sgemm(CblasRowMajor, a, b, g->m, g->n, g->k, 1, (float *)g->a, g->lda, (float *)g->b,
                    g->ldb, g->adds, (float *)g->c, g->ldc);
    else
        cblas_dgemm(CblasRowMajor, a, b, g->m, g->n, g->k, 1, (double *)g->a, g->lda,
                    (double *)g->b, g->ldb, g->adds, (double *)g->c, g->ldc);
    return KILN_OK;
}

/* Workers are the parallelism; OpenBLAS's own threads would fight them and reorder the sums. */
static void keep_blas_serial(void) { openblas_set_num_threads(1); }

static kiln_status run_launches(kiln_program *program, int first, int last) {
    cpu *c = program->state;
    for (int l = first; l < last; l++) {
        if (c->kernels[l]) {
            c->kernels[l](c->compiled.arguments[l], program->step);
            continue;
        }
        const kiln_pass *pass = c->compiled.plan.launches[l].passes[0];
        if (pass->kind == KILN_PASS_PRODUCT) {
            static pthread_once_t once = PTHREAD_ONCE_INIT;
            pthread_once(&once, keep_blas_serial);
            if (kiln_compiled_multiply(&c->compiled, pass, program->step, multiply, NULL) !=
                KILN_OK)
                return KILN_FAILED;
            continue;
        }
        kiln_exchange exchange = kiln_compiled_exchange(&c->compiled, pass);
        kiln_reducer *reducer = program->spec.shard.reducer;
        if (reducer->all_reduce(reducer, &exchange) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status load_kernels(cpu *c) {
    const kiln_plan *plan = &c->compiled.plan;
    c->kernels = calloc((size_t)plan->launch_count + 1, sizeof *c->kernels);
    if (!c->kernels) return kiln_fail_memory();
    c->module = kiln_cpu_compile(kiln_text_string(&c->compiled.source));
    if (!c->module) return KILN_FAILED;
    for (int l = 0; l < plan->launch_count; l++) {
        c->first_of_step += plan->launches[l].once;
        c->first_put += !plan->launches[l].passes[0]->puts;
        if (!kiln_launch_is_generated(&plan->launches[l])) continue;
        char name[32];
        snprintf(name, sizeof name, "kernel_%d", l);
        c->kernels[l] = (kernel *)kiln_cpu_symbol(c->module, name);
        if (!c->kernels[l]) return KILN_FAILED;
    }
    return KILN_OK;
}

/* Mapped memory starts as zeros, and can have huge pages, which a long pass needs. */
static kiln_status map_region(cpu *c, kiln_region region) {
    size_t bytes = (size_t)c->compiled.plan.region_bytes[region];
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return kiln_fail("out of host memory: a worker needs %zu MB more", (bytes >> 20) + 1);
    madvise(start, bytes, MADV_HUGEPAGE);
    c->compiled.regions[region] = (uintptr_t)start;
    return KILN_OK;
}

static void unmap_region(cpu *c, kiln_region region) {
    if (c->compiled.regions[region])
        munmap((void *)c->compiled.regions[region], (size_t)c->compiled.plan.region_bytes[region]);
    c->compiled.regions[region] = 0;
}

static kiln_status create(kiln_program *program) {
    cpu *c = program->state = calloc(1, sizeof *c);
    if (!c) return kiln_fail_memory();
    const kiln_plan *plan = &c->compiled.plan;
    if (kiln_compiled_plan(&c->compiled, program, kiln_cpu_target(&program->spec)) != KILN_OK)
        return KILN_FAILED;
    kiln_dump_time(program, "schedule");
    if (load_kernels(c) != KILN_OK) return KILN_FAILED;
    kiln_dump_time(program, "compile");
    if (map_region(c, KILN_KEPT) != KILN_OK || map_region(c, KILN_BINDING) != KILN_OK)
        return KILN_FAILED;
    kiln_compiled_bind(&c->compiled);
    for (int i = 0; i < plan->buffer_count; i++)
        if (kiln_buffer_has_contents(plan->buffers[i]))
            kiln_buffer_fill(plan, plan->buffers[i], host(c, plan->buffers[i], 0));
    kiln_status status = run_launches(program, 0, c->first_of_step);
    unmap_region(c, KILN_BINDING);
    return status;
}

static void destroy(kiln_program *program) {
    cpu *c = program->state;
    if (!c) return;
    unmap_region(c, KILN_KEPT);
    unmap_region(c, KILN_BINDING);
    kiln_cpu_module_destroy(c->module);
    kiln_text_free(&c->compiled.source);
    free(c->kernels);
    free(c);
}

static kiln_status run(kiln_program *program, int64_t steps, double *losses) {
    cpu *c = program->state;
    const kiln_plan *plan = &c->compiled.plan;
    kiln_term **roots = program->graph.roots.items;
    const double *loss = host(c, plan->buffer_of[roots[program->graph.loss]->id], 0);
    const double *check = host(c, plan->buffer_of[roots[program->graph.check]->id], 0);
    for (int64_t taken = 0; taken < steps; taken++, program->step++) {
        if (run_launches(program, c->first_of_step, c->first_put) != KILN_OK) return KILN_FAILED;
        if (!isfinite(*check)) break;
        run_launches(program, c->first_put, plan->launch_count);
        if (losses) losses[taken] = *loss;
    }
    return KILN_OK;
}

static kiln_status set_step(kiln_program *program, int64_t step) {
    cpu *c = program->state;
    for (int i = 0; i < c->compiled.plan.buffer_count && (step ^ program->step) & 1; i++) {
        const kiln_buffer *buffer = c->compiled.plan.buffers[i];
        if (buffer->half)
            memcpy(host(c, buffer, step), host(c, buffer, program->step),
                   kiln_buffer_bytes(buffer));
    }
    program->step = step;
    return KILN_OK;
}

static kiln_status write_variable(kiln_program *program, const kiln_term *variable,
                                  const double *values) {
    cpu *c = program->state;
    const kiln_buffer *buffer = c->compiled.plan.buffer_of[variable->id];
    kiln_pack(&program->graph.terms, variable->dims, (kiln_source){values, KILN_F64, NULL},
              &buffer->layout, host(c, buffer, program->step));
    return KILN_OK;
}

static kiln_status read_term(kiln_program *program, const kiln_term *term, kiln_dims dims,
                             double *values) {
    cpu *c = program->state;
    const kiln_buffer *buffer = c->compiled.plan.buffer_of[term->id];
    kiln_unpack(&program->graph.terms, dims, &buffer->layout, host(c, buffer, program->step),
                values);
    return KILN_OK;
}

const kiln_backend kiln_cpu_backend = {create, destroy, run, set_step, write_variable, read_term};
