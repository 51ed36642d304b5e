/* What the cpu and cuda backends share. */
#include "tensor/backends/compiled.h"

#include "tensor/backends/crew.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>

typedef struct planning {
    kiln_compiled *compiled;
    kiln_program *program;
    kiln_target target;
    kiln_text graph, schedule;
} planning;

static void build(void *context) {
    planning *p = context;
    kiln_plan *plan = &p->compiled->plan;
    kiln_step_graph *graph = &p->program->graph;
    kiln_plan_build(plan, graph, p->target, &p->compiled->source);
    p->compiled->arguments = KILN_NEW(&graph->terms.arena, int64_t *, plan->launch_count);
    for (int l = 0; l < plan->launch_count; l++)
        p->compiled->arguments[l] =
            KILN_NEW(&graph->terms.arena, int64_t, plan->launches[l].argument_count + 1);
    if (kiln_dump_wanted("graph"))
        kiln_terms_print(&graph->terms, graph->roots.items, graph->roots.count, &p->graph);
    if (kiln_dump_wanted("schedule")) kiln_plan_describe(plan, &p->schedule);
}

kiln_status kiln_compiled_plan(kiln_compiled *compiled, kiln_program *program, kiln_target target) {
    planning p = {.compiled = compiled, .program = program, .target = target};
    kiln_status status = kiln_step_guard(&program->graph, build, &p);
    kiln_dump(program, "graph", &p.graph);
    kiln_dump(program, "schedule", &p.schedule);
    kiln_dump(program, "source", &compiled->source);
    kiln_text_free(&p.graph);
    kiln_text_free(&p.schedule);
    return status;
}

typedef struct compiling {
    const kiln_compiled *compiled;
    kiln_module_compiler *compile;
    void *context;
    int count;
    char errors[KILN_MOST_MODULES][KILN_ERROR_BYTES];
} compiling;

static void compile_module(void *context, int module) {
    compiling *c = context;
    kiln_text source = {0};
    kiln_text_add(&source, "#define K_PARTS %d\n#define K_PART %d\n%s", c->count, module,
                  kiln_text_string(&c->compiled->source));
    if (source.failed || c->compile(c->context, module, source.chars) != KILN_OK)
        snprintf(c->errors[module], KILN_ERROR_BYTES, "%s", kiln_error());
    kiln_text_free(&source);
}

int kiln_compiled_modules(const kiln_compiled *compiled, int least_each,
                          kiln_module_compiler *compile, void *context) {
    cpu_set_t cores;
    int most = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    compiling c = {.compiled = compiled, .compile = compile, .context = context, .count = 1};
    while (c.count < most && c.count < KILN_MOST_MODULES &&
           (c.count + 1) * least_each <= compiled->plan.launch_count)
        c.count++;
    kiln_crew *crew = kiln_crew_create(c.count);
    if (crew) kiln_crew_run(crew, compile_module, &c);
    kiln_crew_destroy(crew);
    for (int i = 0; i < c.count; i++)
        if (c.errors[i][0]) kiln_fail("%s", c.errors[i]);
    return kiln_failed() ? 0 : c.count;
}

uintptr_t kiln_compiled_address(const kiln_compiled *compiled, const kiln_buffer *buffer,
                                int64_t step) {
    return compiled->regions[buffer->region] +
           (uintptr_t)(buffer->offset + (step & 1) * buffer->half);
}

void kiln_compiled_bind(kiln_compiled *compiled) {
    for (int l = 0; l < compiled->plan.launch_count; l++) {
        const kiln_launch *launch = &compiled->plan.launches[l];
        for (int i = 0; i < launch->argument_count; i++) {
            const kiln_argument *argument = &launch->arguments[i];
            int64_t value =
                argument->blocks ? argument->value * *argument->blocks : argument->value;
            if (argument->buffer)
                value += (int64_t)kiln_compiled_address(compiled, argument->buffer, 0);
            compiled->arguments[l][i] = value;
        }
    }
}

size_t kiln_buffer_bytes(const kiln_buffer *buffer) {
    return (size_t)buffer->layout.count * (size_t)kiln_type_bytes(buffer->layout.type);
}

bool kiln_buffer_has_contents(const kiln_buffer *buffer) {
    return buffer->table || (buffer->term && buffer->term->op == KILN_OP_ARRAY);
}

void kiln_buffer_fill(const kiln_plan *plan, const kiln_buffer *buffer, void *to) {
    const kiln_term *term = buffer->term;
    if (!buffer->table)
        return kiln_pack(plan->terms, term->dims, term->node->source, &buffer->layout, to);
    int64_t count = term ? plan->terms->axes[term->axes.ids[0]].local : buffer->layout.count;
    for (int64_t i = 0; i < count; i++) {
        if (buffer->layout.type == KILN_TYPE_I64)
            ((int64_t *)to)[i] = buffer->table[i];
        else
            ((int32_t *)to)[i] = (int32_t)buffer->table[i];
    }
}

kiln_exchange kiln_compiled_exchange(const kiln_compiled *compiled, const kiln_pass *pass) {
    return (kiln_exchange){.wide = (double *)kiln_compiled_address(compiled, &pass->wide, 0),
                           .wide_count = pass->wide.layout.count,
                           .narrow = (float *)kiln_compiled_address(compiled, &pass->narrow, 0),
                           .narrow_count = pass->narrow.layout.count,
                           .maximum = pass->roots.items[0]->value != 0};
}

/* ---- Matrix products ---- */

kiln_status kiln_compiled_multiply(const kiln_compiled *compiled, const kiln_pass *pass,
                                   int64_t step, kiln_gemm_function *function, void *context) {
    const kiln_plan *plan = &compiled->plan;
    const kiln_axis *axes = plan->terms->axes;
    const kiln_term *term = pass->roots.items[0];
    const kiln_buffer *c = plan->buffer_of[term->id];
    kiln_product p = kiln_oriented_product(plan, pass);
    kiln_gemm gemm = {.type = term->type};
    int64_t ldc = kiln_leading_dimension(plan, term, p.m, p.n, &(bool){0});
    const kiln_buffer *a = plan->buffer_of[p.a->id], *b = plan->buffer_of[p.b->id];
    int64_t sizes[] = {axes[p.m].local,
                       axes[p.n].local,
                       axes[p.k].local,
                       kiln_leading_dimension(plan, p.a, p.m, p.k, &gemm.transpose_a),
                       kiln_leading_dimension(plan, p.b, p.k, p.n, &gemm.transpose_b),
                       ldc};
    int *fields[] = {&gemm.m, &gemm.n, &gemm.k, &gemm.lda, &gemm.ldb, &gemm.ldc};
    for (int i = 0; i < 6; i++) {
        if (sizes[i] > INT_MAX)
            return kiln_fail(
                "a matrix product has a side of more than 2^31 on one worker; use more workers");
        *fields[i] = (int)sizes[i];
    }
    kiln_axes others =
        kiln_axes_without(kiln_axes_without(kiln_axes_without(term->in[0]->axes, p.m), p.n), p.k);
    int64_t repeats = kiln_layout_dense(plan->terms, others, term->type).count;
    for (int64_t repeat = 0; repeat < repeats && gemm.m && gemm.n; repeat++) {
        gemm.a = kiln_compiled_address(compiled, a, step);
        gemm.b = kiln_compiled_address(compiled, b, step);
        gemm.c = kiln_compiled_address(compiled, c, step);
        gemm.adds = false;
        for (int64_t i = 0, rest = repeat; i < others.count; rest /= axes[others.ids[i++]].local) {
            int axis = others.ids[i];
            int64_t bytes = rest % axes[axis].local * kiln_type_bytes(term->type);
            gemm.a += (uintptr_t)(bytes * kiln_layout_stride(&a->layout, axis));
            gemm.b += (uintptr_t)(bytes * kiln_layout_stride(&b->layout, axis));
            gemm.c += (uintptr_t)(bytes * kiln_layout_stride(&c->layout, axis));
            gemm.adds |= bytes && kiln_axes_has(term->over, axis);
        }
        if (function(context, &gemm) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}
