/* The cpu backend: the worker calls the generated passes, OpenBLAS and the reducer in turn, and
 * shares the large ones with its crew if it has one. */
#include "tensor/backends/compiled.h"
#include "tensor/backends/crew.h"
#include "tensor/blas.h"
#include "tensor/toolchain/cpu_compiler.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef void kernel(const int64_t *arguments, int64_t step, int64_t thread);

typedef struct cpu {
    kiln_compiled compiled;
    kiln_cpu_module *modules[KILN_MOST_MODULES];
    kiln_crew *crew;
    kernel **kernels; /* by launch; NULL for a library call */
    int first_of_step, first_put;
} cpu;

kiln_target kiln_cpu_target(const kiln_program_spec *spec) {
    return (kiln_target){.lanes = kiln_cpu_vector_bytes() / (spec->precision == 64 ? 8 : 4),
                         .threads = spec->threads > 1 ? spec->threads : 1,
                         .seed_key = kiln_seed_key(spec->seed)};
}

static void *host(const cpu *c, const kiln_buffer *buffer, int64_t step) {
    return (void *)kiln_compiled_address(&c->compiled, buffer, step);
}

static void call_blas(const kiln_gemm *g) {
    enum CBLAS_TRANSPOSE a = g->transpose_a ? CblasTrans : CblasNoTrans;
    enum CBLAS_TRANSPOSE b = g->transpose_b ? CblasTrans : CblasNoTrans;
    if (g->type == KILN_TYPE_F32)
        cblas_sgemm(CblasRowMajor, a, b, g->m, g->n, g->k, 1, (float *)g->a, g->lda, (float *)g->b,
                    g->ldb, g->adds, (float *)g->c, g->ldc);
    else
        cblas_dgemm(CblasRowMajor, a, b, g->m, g->n, g->k, 1, (double *)g->a, g->lda,
                    (double *)g->b, g->ldb, g->adds, (double *)g->c, g->ldc);
}

typedef struct shared_product {
    const kiln_gemm *whole;
    int threads;
} shared_product;

/* Threads cut the result's longer side, since each packs all of the operand that lacks it. */
static void multiply_part(void *context, int part) {
    const shared_product *shared = context;
    kiln_gemm g = *shared->whole;
    int *side = g.m >= g.n ? &g.m : &g.n;
    int64_t bytes = kiln_type_bytes(g.type), first = (int64_t)*side * part / shared->threads & -8;
    int64_t last =
        part + 1 == shared->threads ? *side : (int64_t)*side * (part + 1) / shared->threads & -8;
    if (side == &g.m)
        g.a += (uintptr_t)(first * bytes * (g.transpose_a ? 1 : g.lda));
    else
        g.b += (uintptr_t)(first * bytes * (g.transpose_b ? g.ldb : 1));
    g.c += (uintptr_t)(first * bytes * (side == &g.m ? g.ldc : 1));
    *side = (int)(last - first);
    if (*side) call_blas(&g);
}

static kiln_status multiply(void *context, const kiln_gemm *g) {
    const cpu *c = context;
    if (c->crew)
        kiln_crew_run(c->crew, multiply_part,
                      &(shared_product){g, c->compiled.plan.target.threads});
    else
        call_blas(g);
    return KILN_OK;
}

typedef struct shared_pass {
    kernel *function;
    const int64_t *arguments;
    int64_t step;
} shared_pass;

static void run_part(void *context, int part) {
    const shared_pass *shared = context;
    shared->function(shared->arguments, shared->step, part);
}

static void finish_sum(const cpu *c, const kiln_accumulator *a) {
    const kiln_buffer *result = c->compiled.plan.buffer_of[a->term->id];
    const double *partials = host(c, a->partials, 0);
    kiln_op op = a->term->op == KILN_OP_MAX ? KILN_OP_MAXIMUM : KILN_OP_ADD;
    for (int64_t k = 0, count = result->layout.count; k < count; k++) {
        double total = partials[k];
        for (int part = 1; part < a->pass->blocks; part++)
            total = kiln_ops[op].value((double[]){total, partials[part * count + k]});
        if (result->layout.type == KILN_TYPE_F64)
            ((double *)host(c, result, 0))[k] = total;
        else
            ((float *)host(c, result, 0))[k] = (float)total;
    }
}

static void run_pass(const cpu *c, int l, const kiln_pass *pass, int64_t step) {
    if (pass->blocks == 1) return c->kernels[l](c->compiled.arguments[l], step, 0);
    kiln_crew_run(c->crew, run_part, &(shared_pass){c->kernels[l], c->compiled.arguments[l], step});
    for (int i = 0; i < pass->accumulator_count; i++) finish_sum(c, pass->accumulators[i]);
}

static kiln_status run_launches(kiln_program *program, int first, int last) {
    cpu *c = program->state;
    for (int l = first; l < last; l++) {
        const kiln_pass *pass = c->compiled.plan.launches[l].passes[0];
        if (pass->generated) {
            run_pass(c, l, pass, program->step);
            continue;
        }
        if (pass->kind == KILN_PASS_PRODUCT) {
            kiln_blas_keep_serial();
            if (kiln_compiled_multiply(&c->compiled, pass, program->step, multiply, c) != KILN_OK)
                return KILN_FAILED;
            continue;
        }
        kiln_exchange exchange = kiln_compiled_exchange(&c->compiled, pass);
        kiln_reducer *reducer = program->spec.shard.reducer;
        if (reducer->all_reduce(reducer, &exchange) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status compile(void *context, int module, const char *source) {
    cpu *c = context;
    c->modules[module] = kiln_cpu_compile(source);
    return c->modules[module] ? KILN_OK : KILN_FAILED;
}

static kiln_status load_kernels(cpu *c) {
    enum { LAUNCHES_IN_MODULE = 5 };
    const kiln_plan *plan = &c->compiled.plan;
    c->kernels = calloc((size_t)plan->launch_count + 1, sizeof *c->kernels);
    if (!c->kernels) return kiln_fail_memory();
    int parts = kiln_compiled_modules(&c->compiled, LAUNCHES_IN_MODULE, compile, c);
    if (!parts) return KILN_FAILED;
    for (int l = 0; l < plan->launch_count; l++) {
        c->first_of_step += plan->launches[l].once;
        c->first_put += !plan->launches[l].passes[0]->puts;
        if (!kiln_launch_is_generated(&plan->launches[l])) continue;
        char name[32];
        snprintf(name, sizeof name, "kernel_%d", l);
        c->kernels[l] = (kernel *)kiln_cpu_symbol(c->modules[l % parts], name);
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
    kiln_prefer_huge_pages(start, bytes);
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
    if (plan->target.threads > 1) c->crew = kiln_crew_create(plan->target.threads);
    if (kiln_failed()) return KILN_FAILED;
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
    kiln_crew_destroy(c->crew);
    for (int i = 0; i < KILN_MOST_MODULES; i++) kiln_cpu_module_destroy(c->modules[i]);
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

static kiln_status open_port(kiln_port *port) {
    const cpu *c = port->program->state;
    for (kiln_window *each = port->windows; each < port->windows + port->window_count; each++) {
        const kiln_buffer *buffer = c->compiled.plan.buffer_of[each->term->id];
        each->layout = buffer->layout;
        each->memory = host(c, buffer, 0);
    }
    return KILN_OK;
}

static kiln_status call_port(kiln_port *port) {
    const cpu *c = port->program->state;
    return run_launches(port->program, c->first_of_step, c->first_put);
}

const kiln_backend kiln_cpu_backend = {create,    destroy,   run,       set_step, write_variable,
                                       read_term, open_port, call_port, NULL};
