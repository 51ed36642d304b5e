/* Programs: what is the same on every backend. */
#include "tensor/backends/compiled.h"

#include "base/clock.h"
#include "tensor/interpreter/interpret.h"
#include "tensor/tables/shards.h"
#include "tensor/tables/sparse.h"
#include "tensor/toolchain/cpu_compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool kiln_dump_wanted(const char *stage) {
    const char *wanted = getenv("KILN_DUMP");
    return wanted && strstr(wanted, stage);
}

void kiln_dump(const kiln_program *program, const char *stage, const kiln_text *text) {
    if (program->spec.shard.rank == 0 && kiln_dump_wanted(stage))
        fprintf(stderr, "== %s ==\n%s", stage, kiln_text_string(text));
}

void kiln_dump_time(kiln_program *program, const char *finished) {
    double now = kiln_clock_seconds();
    if (finished && program->spec.shard.rank == 0 && program->backend != &kiln_reference_backend &&
        kiln_dump_wanted("timings"))
        fprintf(stderr, "%s: %lld us\n", finished, (long long)(1e6 * (now - program->clock)));
    program->clock = now;
}

static void lower(kiln_step_graph *graph, const kiln_program_spec *spec, kiln_type real) {
    kiln_step_lower(graph, spec, real);
    kiln_visit_lookups(graph, spec->lookups, spec->device.backend == KILN_CUDA);
}

static void lower_and_shard(void *context) {
    kiln_program *program = context;
    bool wide = program->spec.precision == 64 || program->backend == &kiln_reference_backend;
    lower(&program->graph, &program->spec, wide ? KILN_TYPE_F64 : KILN_TYPE_F32);
    kiln_shard_with_table(&program->graph, program->spec.shard);
    if (program->spec.memory && program->backend != &kiln_reference_backend)
        kiln_step_stream(&program->graph, program->spec.memory);
}

static const kiln_backend *backend_for(kiln_program *program) {
    kiln_backend_kind wanted = program->spec.device.backend;
    if (wanted == KILN_CUDA) return &kiln_cuda_backend;
    if (wanted == KILN_CPU && kiln_cpu_compiler_found()) return &kiln_cpu_backend;
    if (wanted == KILN_CPU)
        program->warning = "no C compiler was found, so the model is interpreted, which is very "
                           "slow; install gcc or clang, or name a compiler in KILN_CC";
    return &kiln_reference_backend;
}

/* The interpreter would hold a narrow or sparse array as doubles, and each step on it again. */
static void compile_if_vast(void *context) {
    enum { MOST_INTERPRETED = 1 << 24 };
    kiln_program *program = context;
    kiln_terms *terms = &program->graph.terms;
    kiln_term_list list = kiln_step_terms(&program->graph);
    for (int k = 0; k < list.count; k++) {
        const kiln_term *x = list.items[k];
        if (kiln_term_is_compact(x) && kiln_axes_volume(terms, x->axes) > MOST_INTERPRETED &&
            kiln_terms_stored(terms, list)[x->id] && kiln_cpu_compiler_found())
            program->backend = &kiln_cpu_backend;
    }
}

static kiln_program *create(const kiln_program_spec *spec, bool may_compile) {
    if (kiln_failed()) return NULL;
    kiln_program *program = calloc(1, sizeof *program);
    if (!program) return kiln_fail_memory(), NULL;
    program->spec = *spec;
    program->backend = backend_for(program);
    kiln_dump_time(program, NULL);
    kiln_status status = kiln_step_guard(&program->graph, lower_and_shard, program);
    if (status == KILN_OK && may_compile)
        status = kiln_step_guard(&program->graph, compile_if_vast, program);
    kiln_dump_time(program, "lower");
    if (status == KILN_OK) status = program->backend->create(program);
    kiln_dump_time(program, "bind");
    kiln_reducer *reducer = spec->shard.reducer;
    if (reducer) status = reducer->quiesce(reducer, status);
    if (status == KILN_OK) return program;
    kiln_program_destroy(program);
    return NULL;
}

kiln_program *kiln_program_create(const kiln_program_spec *spec) { return create(spec, false); }

kiln_program *kiln_program_clone(const kiln_program *original) {
    if (!original->backend->clone) return kiln_program_create(&original->spec);
    kiln_program *program = malloc(sizeof *program);
    if (!program) return kiln_fail_memory(), NULL;
    *program = *original;
    program->original = original;
    if (program->backend->clone(program) == KILN_OK) return program;
    kiln_program_destroy(program);
    return NULL;
}

void kiln_program_destroy(kiln_program *program) {
    if (!program) return;
    program->backend->destroy(program);
    if (!program->original) kiln_arena_free(&program->graph.terms.arena);
    free(program);
}

const char *kiln_program_warning(const kiln_program *program) { return program->warning; }
int64_t kiln_program_step(const kiln_program *program) { return program->step; }

kiln_status kiln_program_set_step(kiln_program *program, int64_t step) {
    return program->backend->set_step(program, step);
}

kiln_status kiln_program_run(kiln_program *program, int64_t steps, double *losses, int64_t *taken) {
    int64_t before = program->step;
    kiln_status status = program->backend->run(program, steps, losses);
    if (taken) *taken = program->step - before;
    return status;
}

static const kiln_slot *find_slot(const kiln_program *program, const kiln_node *node) {
    while (node->op == KILN_OP_LABEL) node = node->in[0];
    return kiln_step_slot(&program->graph, node);
}

const kiln_term *kiln_program_term(const kiln_program *program, kiln_tensor t, kiln_dims *dims) {
    const kiln_node *node = kiln_node_in(program->spec.graph, t);
    const kiln_slot *slot = node ? find_slot(program, node) : NULL;
    if (slot) return *dims = slot->variable->dims, slot->variable;
    const kiln_step_output *output = node ? kiln_step_output_of(&program->graph, node) : NULL;
    if (!output) return NULL;
    *dims = output->dims;
    return program->graph.roots.items[output->root];
}

kiln_status kiln_program_write(kiln_program *program, kiln_tensor variable, const double *values) {
    const kiln_node *node = kiln_node_in(program->spec.graph, variable);
    if (!node) return KILN_FAILED;
    const kiln_slot *slot = find_slot(program, node);
    return slot ? program->backend->write(program, slot->variable, values) : KILN_OK;
}

kiln_status kiln_program_read(kiln_program *program, kiln_tensor t, double *values) {
    kiln_dims dims;
    const kiln_term *term = kiln_program_term(program, t, &dims);
    if (!term) return kiln_fail("the tensor is neither a variable nor an output of the program");
    return program->backend->read(program, term, dims, values);
}

bool kiln_program_holds(const kiln_program *program, kiln_tensor t) {
    kiln_dims dims;
    return kiln_program_term(program, t, &dims) != NULL;
}

bool kiln_program_is_split(const kiln_program *program, kiln_tensor t) {
    kiln_dims dims = {0};
    kiln_program_term(program, t, &dims);
    for (int dim = 0; dim < dims.rank; dim++)
        if (dims.axes[dim] != KILN_NO_AXIS && program->graph.terms.axes[dims.axes[dim]].sharded)
            return true;
    return false;
}

kiln_status kiln_evaluate(int count, const kiln_tensor *tensors, double *const *values,
                          kiln_point point) {
    kiln_program_spec spec = {.graph = kiln_graph_current(),
                              .outputs = tensors,
                              .output_count = count,
                              .precision = 64,
                              .seed = point.seed};
    if (!spec.graph) return kiln_fail("tensors exist only while a model or guide is being traced");
    kiln_program *program = create(&spec, true);
    kiln_status status = program ? kiln_program_set_step(program, point.step) : KILN_FAILED;
    for (int i = 0; i < point.binding_count && status == KILN_OK; i++)
        status = kiln_program_write(program, point.bindings[i].variable, point.bindings[i].values);
    if (status == KILN_OK) status = kiln_program_run(program, 1, NULL, NULL);
    for (int i = 0; i < count && status == KILN_OK; i++)
        status = kiln_program_read(program, tensors[i], values[i]);
    kiln_program_destroy(program);
    return status;
}

/* ---- Questions that need no device ---- */

typedef struct question {
    kiln_step_graph graph;
    const kiln_program_spec *spec;
    int plate;
    const char *obstacle;
    kiln_work work;
} question;

static void answer(void *context) {
    question *q = context;
    lower(&q->graph, q->spec, KILN_TYPE_F64);
    if (q->plate != KILN_NO_PLATE) q->obstacle = kiln_step_obstacle(&q->graph, q->plate);
    q->work = kiln_step_work(&q->graph, q->plate, kiln_table_to_shard(&q->graph, q->plate).axis);
}

bool kiln_program_splits(const kiln_program_spec *spec, int plate, kiln_text *why) {
    question q = {.spec = spec, .plate = plate};
    bool splits = kiln_step_guard(&q.graph, answer, &q) == KILN_OK && !q.obstacle;
    if (why && q.obstacle) kiln_text_add(why, "%s", q.obstacle);
    kiln_arena_free(&q.graph.terms.arena);
    return splits;
}

kiln_status kiln_program_work(const kiln_program_spec *spec, int plate, kiln_work *work) {
    question q = {.spec = spec, .plate = plate};
    kiln_status status = kiln_step_guard(&q.graph, answer, &q);
    *work = q.work;
    kiln_arena_free(&q.graph.terms.arena);
    return status;
}

typedef struct array_walk {
    kiln_step_graph graph;
    const kiln_program_spec *spec;
    kiln_array_visitor *visit;
    void *context;
} array_walk;

static void visit_arrays(void *context) {
    array_walk *walk = context;
    kiln_step_lower(&walk->graph, walk->spec, KILN_TYPE_F64);
    /* With a table, any row may go to any worker. */
    if (!kiln_table_to_shard(&walk->graph, walk->spec->shard.plate).key)
        kiln_step_shard(&walk->graph, walk->spec->shard);
    kiln_terms *terms = &walk->graph.terms;
    kiln_term_list list = kiln_step_terms(&walk->graph);
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        if (term->op != KILN_OP_ARRAY) continue;
        kiln_array_use use = {term->node->name, term->node->source, term->node->shape, -1};
        for (int dim = 0; dim < term->dims.rank; dim++) {
            int axis = term->dims.axes[dim];
            if (axis != KILN_NO_AXIS && terms->axes[axis].sharded && !terms->axes[axis].is_batch)
                use.split_axis = dim;
        }
        if (walk->visit(walk->context, &use) != KILN_OK) kiln_arena_escape(&terms->arena);
    }
}

kiln_status kiln_program_arrays(const kiln_program_spec *spec, kiln_array_visitor *visit,
                                void *context) {
    array_walk walk = {.spec = spec, .visit = visit, .context = context};
    kiln_status status = kiln_step_guard(&walk.graph, visit_arrays, &walk);
    kiln_arena_free(&walk.graph.terms.arena);
    return status;
}

typedef struct dry_run {
    kiln_program program;
    kiln_compiled compiled;
    kiln_program_facts facts;
    kiln_text *schedule;
} dry_run;

static void report(void *context) {
    dry_run *r = context;
    r->facts = kiln_plan_facts(&r->compiled.plan, r->program.spec.shard.plate);
    if (r->schedule) kiln_plan_describe(&r->compiled.plan, r->schedule);
}

bool kiln_program_compiled_facts(const kiln_program *program, kiln_program_facts *facts) {
    if (!program || !program->plan) return false;
    *facts = kiln_plan_facts(program->plan, program->spec.shard.plate);
    return true;
}

kiln_status kiln_program_plan(const kiln_program_spec *spec, kiln_program_facts *facts,
                              kiln_text *schedule, kiln_text *source) {
    dry_run r = {.program.spec = *spec, .schedule = schedule};
    kiln_machine machine =
        spec->device.backend == KILN_CUDA
            ? kiln_gpu_machine(KILN_USUAL_MULTIPROCESSORS, KILN_HOPPER, spec->tf32)
            : kiln_host_machine(spec);
    bool ok = kiln_step_guard(&r.program.graph, lower_and_shard, &r.program) == KILN_OK &&
              kiln_compiled_plan(&r.compiled, &r.program, machine) == KILN_OK &&
              kiln_step_guard(&r.program.graph, report, &r) == KILN_OK;
    if (facts) *facts = r.facts;
    if (ok && source) kiln_compiled_source(&r.compiled, source);
    kiln_text_free(&r.compiled.prelude);
    kiln_arena_free(&r.program.graph.terms.arena);
    return ok && !kiln_failed() ? KILN_OK : KILN_FAILED;
}
