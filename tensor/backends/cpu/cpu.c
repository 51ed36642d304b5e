/* The cpu backend: the worker calls the generated passes, the others and the reducer in turn, and
 * shares the large ones with its pool if it has one. */
#include "tensor/backends/cpu/calls.h"

#include "base/clock.h"
#include "tensor/backends/feed.h"
#include "tensor/toolchain/cpu_compiler.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef void kernel(const int64_t *arguments, int64_t step, int64_t thread);

typedef struct cpu {
    kiln_compiled compiled;
    kiln_cpu_module *modules[KILN_MOST_MODULES];
    kiln_cpu_products products;
    kiln_thread_pool *pool;
    kernel **kernels; /* by launch; NULL for a library call */
    int first_put;
    bool compiles_quickly;
    kiln_feed *feed;  /* NULL unless it streams */
    kiln_arena arena; /* of a clone's arguments */
} cpu;

static void *host(const cpu *c, const kiln_buffer *buffer, int64_t step) {
    return (void *)kiln_compiled_address(&c->compiled, buffer, (kiln_moment){.step = step});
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

static void finish_sum(const cpu *c, const kiln_split_sum *sum) {
    const kiln_buffer *result = sum->term->buffer;
    const double *partials = host(c, sum->partials, 0);
    void *to = host(c, result, 0);
    for (int64_t k = 0, count = result->layout.count; k < count; k++) {
        double total = partials[k];
        for (int part = 1; part < sum->kernel->blocks; part++) {
            double next = partials[part * count + k];
            total = sum->term->op != KILN_OP_MAX   ? total + next
                    : total > next || isnan(total) ? total
                                                   : next;
        }
        switch (result->layout.type) {
        case KILN_TYPE_F64: ((double *)to)[k] = total; break;
        case KILN_TYPE_F32: ((float *)to)[k] = (float)total; break;
        case KILN_TYPE_I64: ((int64_t *)to)[k] = (int64_t)total; break;
        default: ((int32_t *)to)[k] = (int32_t)total;
        }
    }
}

/* If not, its results' memory may be the other side's. */
static bool holds(const cpu *c, kiln_condition condition) {
    return !condition.test ||
           (*(const int32_t *)host(c, condition.test->buffer, 0) != 0) == condition.value;
}

static kiln_status run_launch(kiln_program *program, int l, int64_t turn) {
    cpu *c = program->state;
    const kiln_launch *launch = &c->compiled.plan.launches[l];
    const kiln_pass *pass = launch->passes[0];
    if (!holds(c, pass->body.condition)) return KILN_OK;
    if (launch->scan) kiln_compiled_bind(&c->compiled, l, turn);
    if (pass->kernel && pass->kernel->blocks == 1) {
        c->kernels[l](c->compiled.arguments[l], program->step, 0);
    } else if (pass->kernel) {
        kiln_thread_pool_run(
            c->pool, run_part,
            &(shared_pass){c->kernels[l], c->compiled.arguments[l], program->step});
        for (int i = 0; i < pass->kernel->sum_count; i++) finish_sum(c, pass->kernel->sums[i]);
    } else if (pass->kind == KILN_PASS_EXCHANGE) {
        kiln_exchange exchange = kiln_compiled_exchange(&c->compiled, pass);
        return program->spec.shard.reducer->all_reduce(program->spec.shard.reducer, &exchange);
    } else {
        char *workspace =
            (char *)c->compiled.regions[KILN_KEPT] + c->compiled.plan.region_bytes[KILN_KEPT];
        kiln_cpu_call(&c->compiled, &c->products, workspace, c->pool, launch,
                      (kiln_moment){program->step, turn});
    }
    return KILN_OK;
}

static kiln_status run_launches(kiln_program *program, int first, int last) {
    const kiln_plan *plan = &((cpu *)program->state)->compiled.plan;
    for (int end = first + 1; first < last; first = end++) {
        int64_t turns = 1;
        if (plan->launches[first].scan) end = kiln_scan_launches(plan, first, &turns);
        for (int64_t turn = 0; turn < turns; turn++)
            for (int l = first; l < end; l++)
                if (run_launch(program, l, turn) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}

static double time_launch(void *program, int launch, int times) {
    double start = kiln_clock_seconds();
    for (int i = 0; i < times; i++) run_launch(program, launch, 0);
    return kiln_clock_seconds() - start;
}

static kiln_status compile(void *context, int module, const char *source) {
    cpu *c = context;
    c->modules[module] = kiln_cpu_compile(source, c->compiles_quickly);
    return c->modules[module] ? KILN_OK : KILN_FAILED;
}

/* Whether all its steps together would take far less time than optimising their code. */
static bool is_brief(const kiln_plan *plan, int steps) {
    double time = 0;
    for (int l = 0; l < plan->launch_count; l++) {
        const kiln_kernel *k = plan->launches[l].passes[0]->kernel;
        int64_t turns;
        kiln_scan_launches(plan, l, &turns);
        if (k) time += (double)turns * k->time * k->blocks * (k->body.once ? 1 : steps);
    }
    return steps && time < KILN_BRIEF_TIME;
}

static kiln_status load_kernels(cpu *c, const kiln_program_spec *spec) {
    enum { MODULE_BYTES = 24 << 10 };
    const kiln_plan *plan = &c->compiled.plan;
    c->kernels = calloc((size_t)plan->launch_count + 1, sizeof *c->kernels);
    if (!c->kernels) return kiln_fail_memory();
    c->compiles_quickly = is_brief(plan, spec->few_steps);
    if (kiln_compiled_modules(&c->compiled, MODULE_BYTES, compile, c) != KILN_OK ||
        kiln_cpu_products_load(&c->products, plan) != KILN_OK)
        return KILN_FAILED;
    for (int l = 0; l < plan->launch_count; l++) {
        c->first_put += !plan->launches[l].passes[0]->puts;
        if (!plan->launches[l].generated) continue;
        int function = plan->launches[l].function;
        char name[32];
        snprintf(name, sizeof name, "kernel_%d", function);
        c->kernels[l] =
            (kernel *)kiln_cpu_symbol(c->modules[c->compiled.module_of[function]], name);
        if (!c->kernels[l]) return KILN_FAILED;
    }
    return KILN_OK;
}

/* The products' workspace follows the kept buffers. */
static size_t mapped_bytes(const cpu *c, kiln_region region) {
    const kiln_plan *plan = &c->compiled.plan;
    bool packs = region == KILN_KEPT && (c->products.modules[0] || c->products.modules[1]);
    return (size_t)plan->region_bytes[region] +
           (packs ? (size_t)plan->compiler.machine.cores * K_WORKSPACE_BYTES : 0);
}

/* Mapped memory starts as zeros, and can have huge pages, which a long pass needs. */
static kiln_status map_region(cpu *c, kiln_region region) {
    size_t bytes = mapped_bytes(c, region);
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return kiln_fail_as(KILN_ERROR_MEMORY, "out of host memory: a worker needs %zu MB more",
                            (bytes >> 20) + 1);
    kiln_prefer_huge_pages(start, bytes);
    c->compiled.regions[region] = (uintptr_t)start;
    return KILN_OK;
}

static void unmap_region(cpu *c, kiln_region region) {
    if (c->compiled.regions[region])
        munmap((void *)c->compiled.regions[region], mapped_bytes(c, region));
    c->compiled.regions[region] = 0;
}

static kiln_status start_feed(cpu *c) {
    c->feed = kiln_feed_create(&c->compiled.plan, 1);
    for (int i = 0; c->feed && i < c->feed->array_count; i++)
        c->feed->arrays[i].host = host(c, c->feed->arrays[i].buffer, 0);
    return c->feed ? KILN_OK : KILN_FAILED;
}

static kiln_status create(kiln_program *program) {
    cpu *c = program->state = calloc(1, sizeof *c);
    if (!c) return kiln_fail_memory();
    const kiln_plan *plan = &c->compiled.plan;
    if (kiln_compiled_plan(&c->compiled, program, kiln_host_machine(&program->spec)) != KILN_OK)
        return KILN_FAILED;
    kiln_dump_time(program, "schedule");
    if (load_kernels(c, &program->spec) != KILN_OK) return KILN_FAILED;
    kiln_dump_time(program, "compile");
    if (plan->compiler.machine.cores > 1)
        c->pool = kiln_thread_pool_create(plan->compiler.machine.cores);
    if (kiln_failed()) return KILN_FAILED;
    if (map_region(c, KILN_KEPT) != KILN_OK || map_region(c, KILN_BINDING) != KILN_OK)
        return KILN_FAILED;
    for (int l = 0; l < plan->launch_count; l++) kiln_compiled_bind(&c->compiled, l, 0);
    if (program->graph.stream.steps && start_feed(c) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < plan->compiler.buffer_count; i++)
        if (kiln_buffer_has_contents(plan->compiler.buffers[i]))
            kiln_buffer_fill(plan->compiler.terms, plan->compiler.buffers[i],
                             host(c, plan->compiler.buffers[i], 0));
    kiln_status status = run_launches(program, 0, c->compiled.first_of_step);
    unmap_region(c, KILN_BINDING);
    return status;
}

/* The constants' places in its own memory stay untouched, and so cost nothing. */
static kiln_status clone_program(kiln_program *program) {
    const cpu *original = program->state;
    cpu *c = program->state = malloc(sizeof *c);
    if (!c) return kiln_fail_memory();
    *c = *original;
    c->compiled.shared = original->compiled.regions[KILN_KEPT];
    c->compiled.regions[KILN_KEPT] = 0;
    kiln_compiled_make_arguments(&c->compiled, &c->arena);
    if (kiln_failed() || map_region(c, KILN_KEPT) != KILN_OK) return KILN_FAILED;
    for (int l = 0; l < c->compiled.plan.launch_count; l++) kiln_compiled_bind(&c->compiled, l, 0);
    return KILN_OK;
}

static void destroy(kiln_program *program) {
    cpu *c = program->state;
    if (!c) return;
    if (!program->original) {
        kiln_dump_launches(&c->compiled, c->feed, program, time_launch, program);
        kiln_thread_pool_destroy(c->pool);
        for (int i = 0; i < KILN_MOST_MODULES; i++) kiln_cpu_module_destroy(c->modules[i]);
        kiln_cpu_products_free(&c->products);
        kiln_text_free(&c->compiled.prelude);
        free(c->kernels);
        kiln_feed_destroy(c->feed);
    }
    unmap_region(c, KILN_KEPT);
    unmap_region(c, KILN_BINDING);
    kiln_arena_free(&c->arena);
    free(c);
}

/* All of a step but its puts. */
static kiln_status compute(kiln_program *program) {
    cpu *c = program->state;
    if (c->feed) kiln_feed_fill(c->feed, kiln_feed_window(c->feed, program->step));
    return run_launches(program, c->compiled.first_of_step, c->first_put);
}

static kiln_status run(kiln_program *program, int64_t steps, double *losses) {
    cpu *c = program->state;
    const kiln_plan *plan = &c->compiled.plan;
    kiln_term **roots = program->graph.roots.items;
    const double *loss = host(c, roots[program->graph.loss]->buffer, 0);
    const double *check = host(c, roots[program->graph.check]->buffer, 0);
    for (int64_t taken = 0; taken < steps; taken++, program->step++) {
        if (compute(program) != KILN_OK) return KILN_FAILED;
        if (!isfinite(*check)) break;
        run_launches(program, c->first_put, plan->launch_count);
        if (losses) losses[taken] = *loss;
    }
    return KILN_OK;
}

static kiln_status set_step(kiln_program *program, int64_t step) {
    cpu *c = program->state;
    for (int i = 0; i < c->compiled.plan.compiler.buffer_count && (step ^ program->step) & 1; i++) {
        const kiln_buffer *buffer = c->compiled.plan.compiler.buffers[i];
        if (buffer->half && !buffer->by_turn)
            memcpy(host(c, buffer, step), host(c, buffer, program->step),
                   (size_t)kiln_buffer_bytes(buffer));
    }
    program->step = step;
    return KILN_OK;
}

static kiln_status write_variable(kiln_program *program, const kiln_term *variable,
                                  const double *values) {
    cpu *c = program->state;
    const kiln_buffer *buffer = variable->buffer;
    kiln_pack(&program->graph.terms, variable->dims, (kiln_source){values, KILN_F64, NULL},
              &buffer->layout, host(c, buffer, program->step));
    return KILN_OK;
}

static kiln_status read_term(kiln_program *program, const kiln_term *term, kiln_dims dims,
                             double *values) {
    cpu *c = program->state;
    const kiln_buffer *buffer = term->buffer;
    kiln_unpack(&program->graph.terms, dims, &buffer->layout, host(c, buffer, program->step),
                values);
    return KILN_OK;
}

static kiln_status open_port(kiln_port *port) {
    const cpu *c = port->program->state;
    for (kiln_port_buffer *each = port->windows; each < port->windows + port->window_count;
         each++) {
        const kiln_buffer *buffer = each->term->buffer;
        each->layout = buffer->layout;
        each->memory = host(c, buffer, 0);
    }
    return KILN_OK;
}

static kiln_status call_port(kiln_port *port) { return compute(port->program); }

const kiln_backend kiln_cpu_backend = {create,    destroy,   run,       set_step, write_variable,
                                       read_term, open_port, call_port, NULL,     clone_program};
