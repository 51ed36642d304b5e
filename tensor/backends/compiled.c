/* What the cpu and cuda backends share. */
#include "tensor/backends/compiled.h"

#include "base/thread_pool.h"
#include "tensor/emit/emit.h"
#include "tensor/terms/sorting.h"
#include "tensor/toolchain/cpu_compiler.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

/* ---- Planning ---- */

kiln_machine kiln_host_machine(const kiln_program_spec *spec) {
    return kiln_cpu_machine(kiln_cpu_vector_bytes() / (spec->precision == 64 ? 8 : 4),
                            spec->threads > 1 ? spec->threads : 1);
}

typedef struct planning {
    kiln_compiled *compiled;
    kiln_program *program;
    kiln_machine machine;
    kiln_text graph, schedule;
} planning;

void kiln_compiled_make_arguments(kiln_compiled *compiled, kiln_arena *arena) {
    const kiln_plan *plan = &compiled->plan;
    compiled->arguments = KILN_NEW(arena, int64_t *, plan->launch_count);
    for (int l = 0; compiled->arguments && l < plan->launch_count; l++) {
        int64_t *room = KILN_NEW(arena, int64_t, plan->launches[l].argument_count + 1);
        compiled->arguments[l] = room ? room + 1 : NULL;
    }
}

static void build(void *context) {
    planning *p = context;
    kiln_compiled *compiled = p->compiled;
    kiln_plan *plan = &compiled->plan;
    kiln_step_graph *graph = &p->program->graph;
    kiln_arena *arena = &graph->terms.arena;
    kiln_plan_build(plan, graph, p->machine, kiln_seed_key(p->program->spec.seed));
    kiln_emit(plan, &compiled->prelude);
    kiln_compiled_make_arguments(compiled, arena);
    compiled->module_of = KILN_NEW(arena, int, plan->launch_count);
    for (int l = 0; l < plan->launch_count; l++) compiled->first_of_step += plan->launches[l].once;
    if (kiln_dump_wanted("graph"))
        kiln_terms_print(&graph->terms, graph->roots.items, graph->roots.count, &p->graph);
    if (kiln_dump_wanted("schedule")) kiln_plan_describe(plan, &p->schedule);
}

/* With `module` negative, that of every launch. */
static void add_source(const kiln_compiled *compiled, int module, kiln_text *source) {
    kiln_text_add(source, "%s", kiln_text_string(&compiled->prelude));
    for (int l = 0; l < compiled->plan.launch_count; l++)
        if (compiled->plan.launches[l].generated &&
            (module < 0 || compiled->module_of[l] == module))
            kiln_text_add(source, "%s", compiled->plan.launches[l].source);
}

void kiln_compiled_source(const kiln_compiled *compiled, kiln_text *source) {
    add_source(compiled, -1, source);
}

static kiln_status check_sides(const kiln_compiled *compiled) {
    for (int p = 0; p < compiled->plan.pass_count; p++) {
        const kiln_pass *pass = compiled->plan.passes[p];
        const kiln_term *call = pass->body.stores.items[0];
        for (int i = KILN_RESULT; kiln_pass_calls_library(pass) && i < call->arity; i++) {
            kiln_matrices m = kiln_matrices_of(compiled->plan.compiler.terms, call, i);
            if ((m.count | m.rows | m.columns | m.leading) > INT_MAX)
                return kiln_fail("a matrix product has a side of more than 2^31 on one worker; use "
                                 "more workers");
        }
    }
    return KILN_OK;
}

kiln_status kiln_compiled_plan(kiln_compiled *compiled, kiln_program *program,
                               kiln_machine machine) {
    planning p = {.compiled = compiled, .program = program, .machine = machine};
    kiln_status status = kiln_step_guard(&program->graph, build, &p);
    program->plan = &compiled->plan;
    KILN_SCOPED_TEXT source = {0};
    if (status == KILN_OK && kiln_dump_wanted("source")) kiln_compiled_source(compiled, &source);
    kiln_dump(program, "graph", &p.graph);
    kiln_dump(program, "schedule", &p.schedule);
    kiln_dump(program, "source", &source);
    kiln_text_free(&p.graph);
    kiln_text_free(&p.schedule);
    return status == KILN_OK ? check_sides(compiled) : status;
}

/* ---- Compiling ---- */

typedef struct compiling {
    const kiln_compiled *compiled;
    kiln_module_compiler *compile;
    void *context;
    int count;
    atomic_int next;
    kiln_saved_error errors[KILN_MOST_MODULES];
} compiling;

static void compile_modules(void *context, int thread) {
    compiling *c = context;
    for (int module;
         !c->errors[thread].kind && (module = atomic_fetch_add(&c->next, 1)) < c->count;) {
        KILN_SCOPED_TEXT source = {0};
        add_source(c->compiled, module, &source);
        if (source.failed || c->compile(c->context, module, source.chars) != KILN_OK)
            kiln_error_save(&c->errors[thread]);
    }
}

/* How long it takes to compile, in bytes of ordinary source. A product is one call of a template.
 */
static size_t effort_of(const kiln_launch *launch) {
    enum { OF_A_PRODUCT = 16 << 10 };
    size_t bytes = launch->generated ? strlen(launch->source) : 0;
    const kiln_pass *first = bytes && launch->pass_count ? launch->passes[0] : NULL;
    return first && (first->kind == KILN_PASS_PRODUCT || first->pairing) ? bytes + OF_A_PRODUCT
                                                                         : bytes;
}

/* Each function goes to the module with the least so far, whatever the number of cores; so the
 * kernel cache serves any. Returns how many there are. */
static int share_out(kiln_compiled *compiled, size_t least_bytes) {
    const kiln_plan *plan = &compiled->plan;
    size_t total = 0, bytes[KILN_MOST_MODULES] = {0};
    int used = 0;
    for (int l = 0; l < plan->launch_count; l++) total += effort_of(&plan->launches[l]);
    for (int l = 0; l < plan->launch_count; l++) {
        if (!plan->launches[l].generated) continue;
        int *module = &compiled->module_of[l];
        for (int other = 1; other < KILN_MOST_MODULES && (size_t)(other + 1) * least_bytes <= total;
             other++)
            if (bytes[other] < bytes[*module]) *module = other;
        bytes[*module] += effort_of(&plan->launches[l]);
        if (*module >= used) used = *module + 1;
    }
    return used;
}

kiln_status kiln_compiled_modules(kiln_compiled *compiled, size_t least_bytes,
                                  kiln_module_compiler *compile, void *context) {
    cpu_set_t cores;
    int threads = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    compiling c = {.compiled = compiled,
                   .compile = compile,
                   .context = context,
                   .count = share_out(compiled, least_bytes)};
    if (threads > c.count) threads = c.count ? c.count : 1;
    kiln_thread_pool *pool = kiln_thread_pool_create(threads);
    if (pool) kiln_thread_pool_run(pool, compile_modules, &c);
    kiln_thread_pool_destroy(pool);
    for (int i = 0; i < threads; i++) kiln_error_restore(&c.errors[i]);
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}

/* ---- Addresses ---- */

uintptr_t kiln_compiled_address(const kiln_compiled *compiled, const kiln_buffer *buffer,
                                kiln_moment at) {
    const kiln_buffer *base = buffer->base ? buffer->base : buffer;
    bool is_constant =
        base->table || (base->term && base->term->is_static && !base->term->open.count);
    int64_t start = base->bitmaps.levels ? 0 : buffer->start; /* a load adds it */
    return (compiled->shared && is_constant ? compiled->shared : compiled->regions[base->region]) +
           (uintptr_t)(base->offset + ((base->by_turn ? at.turn : at.step) & 1) * base->half +
                       start * kiln_element_bytes(&buffer->layout));
}

static int64_t time_at(const kiln_compiled *compiled, const kiln_term *scan, int64_t turn) {
    return scan->value ? compiled->plan.compiler.terms->axes[scan->axis].size - 1 - turn : turn;
}

void kiln_compiled_bind(kiln_compiled *compiled, int l, int64_t turn) {
    const kiln_launch *launch = &compiled->plan.launches[l];
    for (int i = 0; i < launch->argument_count; i++) {
        const kiln_kernel_argument *argument = &launch->arguments[i];
        kiln_moment at = {argument->second_half, turn + argument->second_half};
        compiled->arguments[l][i] =
            argument->buffer    ? (int64_t)kiln_compiled_address(compiled, argument->buffer, at)
            : argument->is_time ? time_at(compiled, launch->scan, turn)
            : argument->blocks  ? argument->value * *argument->blocks
                                : argument->value;
    }
}

uintptr_t kiln_matrix_address(const kiln_compiled *compiled, const kiln_launch *launch,
                              const kiln_matrices *matrices, kiln_moment at) {
    const kiln_layout *layout = &matrices->buffer->layout;
    int64_t start = launch->scan ? time_at(compiled, launch->scan, at.turn) *
                                       kiln_layout_stride(layout, launch->scan->axis)
                                 : 0;
    return kiln_compiled_address(compiled, matrices->buffer, at) +
           (uintptr_t)(start * kiln_type_bytes(layout->type));
}

int kiln_scan_launches(const kiln_plan *plan, int first, int64_t *turns) {
    const kiln_term *scan = plan->launches[first].scan;
    int last = first + 1;
    while (scan && last < plan->launch_count && plan->launches[last].scan == scan) last++;
    *turns = scan ? plan->compiler.terms->axes[scan->axis].size : 1;
    return last;
}

/* ---- Contents ---- */

bool kiln_buffer_has_contents(const kiln_buffer *buffer) {
    return buffer->is_used && !buffer->is_streamed && !buffer->is_twin &&
           (buffer->table || (buffer->term && buffer->term->op == KILN_OP_ARRAY));
}

void kiln_buffer_fill(const kiln_terms *terms, const kiln_buffer *buffer, void *to) {
    const kiln_term *term = buffer->term;
    if (buffer->bitmaps.levels) return kiln_fill_bitmaps(terms, buffer, to);
    if (!buffer->table)
        return kiln_pack(terms, term->dims, term->node->source, &buffer->layout, to);
    if (term) return kiln_table_write(terms, term, buffer->layout.type, to);
    for (int64_t i = 0; i < buffer->layout.count; i++) {
        if (buffer->layout.type == KILN_TYPE_I64)
            ((int64_t *)to)[i] = buffer->table[i];
        else
            ((int32_t *)to)[i] = (int32_t)buffer->table[i];
    }
}

kiln_exchange kiln_compiled_exchange(const kiln_compiled *compiled, const kiln_pass *pass) {
    return (kiln_exchange){
        .wide = (double *)kiln_compiled_address(compiled, &pass->wide, (kiln_moment){0}),
        .wide_count = pass->wide.layout.count,
        .narrow = (float *)kiln_compiled_address(compiled, &pass->narrow, (kiln_moment){0}),
        .narrow_count = pass->narrow.layout.count,
        .maximum = pass->body.stores.items[0]->value != 0};
}
