/* The reference backend: it interprets the step's terms as they are, with no scheduling. */
#include "tensor/backends/backend.h"
#include "tensor/interpreter/interpret.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A larger value is freed after its last use, so that a long plate needs few arrays at once. */
enum { KEPT_ELEMENTS = 1 << 16 };

typedef struct reference {
    kiln_interpreter interpreter;
    kiln_term_list list; /* in the order of evaluation */
    int *levels;
    int *last_use;      /* by id: a position in the list, or its length for what must be kept */
    const bool *needed; /* by id: whether it has storage */
} reference;

static size_t count_of(const reference *r, const kiln_term *term) {
    return (size_t)kiln_value_count(r->interpreter.terms, term);
}

/* Static terms first; then each level's all-reduces, side by side, before all else of that level.
 */
static int rank_of(const reference *r, const kiln_term *term) {
    int place = term->op == KILN_OP_ALL_REDUCE ? (int)term->value : 2;
    return (term->is_static ? 0 : 1 << 24) + 3 * r->levels[term->id] + place;
}

static int by_rank(const void *left, const void *right, void *r) {
    const kiln_term *a = *(kiln_term *const *)left, *b = *(kiln_term *const *)right;
    return rank_of(r, a) != rank_of(r, b) ? rank_of(r, a) - rank_of(r, b) : a->id - b->id;
}

static void note_use(reference *r, const kiln_term *user, const kiln_term *operand, int position) {
    bool kept = operand->is_static != user->is_static || user->op == KILN_OP_PUT ||
                user->open.count || operand->open.count || operand->op == KILN_OP_VARIABLE;
    if (kept) position = r->list.count;
    if (position > r->last_use[operand->id]) r->last_use[operand->id] = position;
}

static void prepare(void *context) {
    kiln_program *program = context;
    kiln_step_graph *graph = &program->graph;
    kiln_terms *terms = &graph->terms;
    kiln_step_partition(graph);
    reference *r = KILN_NEW(&terms->arena, reference, 1);
    r->interpreter = (kiln_interpreter){terms, KILN_NEW(&terms->arena, double *, terms->count), 0,
                                        kiln_seed_key(program->spec.seed), NULL};
    r->list = kiln_step_terms(graph);
    r->levels = kiln_exchange_levels(terms, r->list);
    r->last_use = KILN_NEW(&terms->arena, int, terms->count);
    r->needed = kiln_terms_stored(terms, r->list);
    qsort_r(r->list.items, (size_t)r->list.count, sizeof(kiln_term *), by_rank, r);
    for (int k = 0; k < r->list.count; k++) {
        const kiln_term *term = r->list.items[k];
        for (int i = 0; i < term->arity; i++) {
            const kiln_term *in = term->in[i];
            note_use(r, term, in, k);
            for (int j = 0; term->op == KILN_OP_SUM && in->op == KILN_OP_MUL && j < 2; j++)
                note_use(r, term, in->in[j], k);
        }
    }
    program->state = r;
}

static double *storage(reference *r, const kiln_term *term) {
    double **values = &r->interpreter.values[term->id];
    if (!*values) *values = malloc((count_of(r, term) + 1) * sizeof **values);
    if (!*values) kiln_fail_memory();
    return *values;
}

static void release(reference *r, const kiln_term *term, int position) {
    if (r->last_use[term->id] != position || count_of(r, term) <= KEPT_ELEMENTS) return;
    free(r->interpreter.values[term->id]);
    r->interpreter.values[term->id] = NULL;
}

/* All-reduces the terms list[first..last), which hold this worker's parts, as one array. */
static kiln_status exchange(kiln_program *program, int first, int last) {
    reference *r = program->state;
    size_t total = 0;
    for (int k = first; k < last; k++) total += count_of(r, r->list.items[k]);
    KILN_SCOPED double *packed = kiln_calloc(1, (total + 1) * sizeof *packed);
    if (!packed) return KILN_FAILED;
    kiln_status status = KILN_OK;
    for (int back = 0; back < 2 && status == KILN_OK; back++) {
        double *at = packed;
        for (int k = first; k < last; k++) {
            double *own = r->interpreter.values[r->list.items[k]->id];
            size_t count = count_of(r, r->list.items[k]);
            memcpy(back ? own : at, back ? at : own, count * sizeof *at);
            at += count;
        }
        kiln_exchange all = {.wide = packed,
                             .wide_count = (int64_t)total,
                             .maximum = r->list.items[first]->value != 0};
        kiln_reducer *reducer = program->spec.shard.reducer;
        if (!back) status = reducer->all_reduce(reducer, &all);
    }
    return status;
}

static kiln_status evaluate(kiln_program *program, bool statics) {
    reference *r = program->state;
    r->interpreter.step = program->step;
    for (int k = 0, first = 0; k < r->list.count; k++) {
        const kiln_term *term = r->list.items[k];
        if (k && rank_of(r, term) != rank_of(r, r->list.items[k - 1])) first = k;
        if (term->is_static != statics || !r->needed[term->id] || term->op == KILN_OP_VARIABLE ||
            term->op == KILN_OP_PUT)
            continue;
        if (!storage(r, term)) return KILN_FAILED;
        if (term->open.count) continue;
        kiln_interpret(&r->interpreter, term, r->interpreter.values[term->id]);
        for (int i = 0; i < term->arity; i++) {
            release(r, term->in[i], k);
            for (int j = 0; j < term->in[i]->arity; j++) release(r, term->in[i]->in[j], k);
        }
        bool last = k + 1 == r->list.count || rank_of(r, r->list.items[k + 1]) != rank_of(r, term);
        if (term->op == KILN_OP_ALL_REDUCE && last && exchange(program, first, k + 1) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

static void assign(reference *r, const kiln_term *variable, const kiln_term *value) {
    double **values = r->interpreter.values;
    if (value->op == KILN_OP_PUT)
        kiln_interpret(&r->interpreter, value, values[variable->id]);
    else
        memcpy(values[variable->id], values[value->id], count_of(r, variable) * sizeof **values);
}

static kiln_status create(kiln_program *program) {
    kiln_step_graph *graph = &program->graph;
    if (kiln_step_guard(graph, prepare, program) != KILN_OK || evaluate(program, true) != KILN_OK)
        return KILN_FAILED;
    for (int i = 0; i < graph->slot_count; i++) {
        if (!storage(program->state, graph->slots[i].variable)) return KILN_FAILED;
        assign(program->state, graph->slots[i].variable,
               graph->roots.items[graph->slots[i].initial]);
    }
    return KILN_OK;
}

static void destroy(kiln_program *program) {
    reference *r = program->state;
    for (int id = 0; r && id < program->graph.terms.count; id++) free(r->interpreter.values[id]);
}

static kiln_status run(kiln_program *program, int64_t steps, double *losses) {
    reference *r = program->state;
    kiln_step_graph *graph = &program->graph;
    kiln_term **roots = graph->roots.items;
    for (int64_t taken = 0; taken < steps; taken++, program->step++) {
        if (evaluate(program, false) != KILN_OK) return KILN_FAILED;
        if (!isfinite(*r->interpreter.values[roots[graph->check]->id])) break;
        if (losses) losses[taken] = *r->interpreter.values[roots[graph->loss]->id];
        for (int i = 0; i < graph->slot_count; i++)
            if (graph->slots[i].next != KILN_NO_ROOT)
                assign(r, graph->slots[i].variable, roots[graph->slots[i].next]);
    }
    return KILN_OK;
}

static kiln_status set_step(kiln_program *program, int64_t step) {
    program->step = step;
    return KILN_OK;
}

static kiln_status write_variable(kiln_program *program, const kiln_term *variable,
                                  const double *values) {
    reference *r = program->state;
    kiln_layout layout = kiln_layout_dense(r->interpreter.terms, variable->axes, KILN_TYPE_F64);
    kiln_pack(r->interpreter.terms, variable->dims, (kiln_source){values, KILN_F64, NULL}, &layout,
              r->interpreter.values[variable->id]);
    return KILN_OK;
}

static kiln_status read_term(kiln_program *program, const kiln_term *term, kiln_dims dims,
                             double *values) {
    reference *r = program->state;
    if (!r->interpreter.values[term->id]) return kiln_fail("an output was read before any step");
    kiln_layout layout = kiln_layout_dense(r->interpreter.terms, term->axes, KILN_TYPE_F64);
    kiln_unpack(r->interpreter.terms, dims, &layout, r->interpreter.values[term->id], values);
    return KILN_OK;
}

static kiln_status open_port(kiln_port *port) {
    reference *r = port->program->state;
    for (kiln_port_buffer *each = port->windows; each < port->windows + port->window_count;
         each++) {
        each->layout = kiln_layout_dense(r->interpreter.terms, each->term->axes, KILN_TYPE_F64);
        each->memory = storage(r, each->term);
        if (!each->memory) return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status call_port(kiln_port *port) { return evaluate(port->program, false); }

const kiln_backend kiln_reference_backend = {
    create, destroy, run, set_step, write_variable, read_term, open_port, call_port, NULL, NULL};
