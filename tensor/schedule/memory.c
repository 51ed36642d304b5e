/* Placing the buffers, and from that, which launches must wait for which. Large temporaries that
 * are never needed at once share their memory, and so do copies of one array. */
#include "tensor/schedule/plan.h"

#include <stdlib.h>

enum { SLACK = 2048 }; /* bytes that loads may run past a buffer's end; their lanes are masked */

/* By a buffer's number. */
typedef struct use {
    kiln_buffer *buffer;
    int first, last;          /* launches */
    kiln_condition condition; /* without which nothing writes it */
    bool is_temporary;        /* nothing needs it before or after those */
    bool is_placed, is_shared;
    int64_t room; /* the bytes that it takes */
    int writer, *readers, reader_count;
} use;

typedef struct placer {
    kiln_plan *plan;
    kiln_arena *arena;
    use *uses;
    int launch;
    const kiln_pass *pass;
} placer;

typedef void buffer_visitor(void *context, kiln_buffer *buffer, bool writes);

/* A CPU's runtime adds up the threads' sums within the same launch. */
static bool is_finished_later(const kiln_kernel *k, const kiln_term *term) {
    for (int i = 0; k && k->on_gpu && i < k->sum_count; i++)
        if (k->sums[i]->term == term) return k->sums[i]->partials != NULL;
    return false;
}

static void visit_buffers(const kiln_pass *pass, buffer_visitor *visit, void *context) {
    const kiln_kernel *k = pass->kernel;
    for (int i = 0; i < pass->body.reads.count; i++)
        visit(context, pass->body.reads.items[i]->buffer, false);
    if (pass->from) visit(context, pass->from, false);
    for (int i = 0; i < pass->sum_count; i++) {
        visit(context, pass->sums[i]->partials, false);
        visit(context, pass->sums[i]->term->buffer, true);
        if (pass->sums[i]->term->op == KILN_OP_SCATTER)
            visit(context, pass->sums[i]->kernel->segments->first_buffer, false);
    }
    kiln_term_list stores = kiln_pass_stores(pass);
    for (int i = 0; i < stores.count; i++)
        if (!is_finished_later(k, stores.items[i])) visit(context, stores.items[i]->buffer, true);
    if (pass->to) visit(context, pass->to, true);
    for (int i = 0; k && i < k->sum_count; i++)
        if (k->sums[i]->partials) visit(context, k->sums[i]->partials, true);
    if (k && k->scratch) visit(context, k->scratch, true);
    if (!k || !k->segments) return;
    visit(context, k->segments->start_buffer, false);
    visit(context, k->segments->key_buffer, false);
}

static void visit_launch(placer *p, int l, buffer_visitor *visit) {
    p->launch = l;
    for (int i = 0; i < p->plan->launches[l].pass_count; i++) {
        p->pass = p->plan->launches[l].passes[i];
        visit_buffers(p->pass, visit, p);
    }
}

/* ---- Lifetimes ---- */

/* Whatever a stepwise scan touches is needed throughout it. */
static void note_use(void *context, kiln_buffer *buffer, bool writes) {
    const placer *p = context;
    const kiln_launch *launches = p->plan->launches, *launch = &launches[p->launch];
    use *own = &p->uses[buffer->number];
    int first = p->launch, last = p->launch;
    while (launch->scan && first > 0 && launches[first - 1].scan == launch->scan) first--;
    while (launch->scan && last + 1 < p->plan->launch_count &&
           launches[last + 1].scan == launch->scan)
        last++;
    if (!buffer->is_used)
        *own = (use){.first = first, .condition = p->pass->body.condition, .is_temporary = writes};
    if (writes && !kiln_conditions_equal(own->condition, p->pass->body.condition))
        own->condition = (kiln_condition){0};
    own->last = last;
    own->is_temporary &= launches[own->first].once == launch->once;
    buffer->is_used = true;
    if (!launch->once) buffer->region = KILN_KEPT;
}

static void keep(placer *p, kiln_buffer *buffer) {
    buffer->is_used = true;
    buffer->region = KILN_KEPT;
    p->uses[buffer->number].is_temporary = false;
}

/* The loss and the check are of no use once the step's one kernel has ended. */
static void find_lifetimes(placer *p) {
    kiln_plan *plan = p->plan;
    const kiln_step_graph *graph = plan->compiler.graph;
    for (int l = 0; l < plan->launch_count; l++) visit_launch(p, l, note_use);
    for (int i = 0; i < graph->roots.count; i++)
        if (!plan->launches[plan->launch_count - 1].repeats ||
            (i != graph->loss && i != graph->check) || graph->roots.items[i]->is_static)
            keep(p, graph->roots.items[i]->buffer);
    if (plan->control) keep(p, plan->control);
}

/* ---- Places ---- */

/* The odd cache line keeps arrays of equal size from mapping to the same cache sets. */
static int64_t room_for(int64_t bytes) {
    return kiln_round_up(bytes, KILN_ALIGNMENT) + (bytes > 4096 ? KILN_ALIGNMENT : 0);
}

static int64_t claim(kiln_plan *plan, kiln_region region, int64_t bytes) {
    int64_t offset = plan->region_bytes[region];
    plan->region_bytes[region] += room_for(bytes);
    return offset;
}

/* An exchange's members lie side by side, so that it needs no packing. */
static void place_exchange(placer *p, const kiln_pass *pass, kiln_buffer *whole, kiln_type type) {
    *whole = (kiln_buffer){.layout.type = type, .offset = p->plan->region_bytes[KILN_KEPT]};
    for (int i = 0; i < pass->body.stores.count; i++) {
        kiln_buffer *member = pass->body.stores.items[i]->buffer;
        if (member->layout.type != type) continue;
        if (member->layout.axes.count)
            whole->layout.count =
                kiln_round_up(whole->layout.count, KILN_PACK_BYTES / kiln_type_bytes(type));
        keep(p, member);
        p->uses[member->number].is_placed = true;
        member->offset = whole->offset + kiln_buffer_bytes(whole);
        whole->layout.count += member->layout.count;
    }
    claim(p->plan, KILN_KEPT, kiln_buffer_bytes(whole));
}

/* Small values that never leave one block are kept in its shared memory. */
static void keep_on_chip(placer *p) {
    int64_t *taken = KILN_NEW(p->arena, int64_t, p->plan->launch_count);
    for (int i = 0; i < p->plan->compiler.buffer_count; i++) {
        kiln_buffer *buffer = p->plan->compiler.buffers[i];
        use *own = &p->uses[i];
        const kiln_launch *launch = &p->plan->launches[own->first];
        int64_t bytes = kiln_round_up(kiln_buffer_bytes(buffer) + 8, KILN_PACK_BYTES);
        if (!own->is_temporary || own->first != own->last || !launch->one_block || launch->scan ||
            !buffer->term || taken[own->first] + bytes > KILN_ONE_BLOCK_SHARED)
            continue;
        taken[own->first] += bytes;
        buffer->region = KILN_ONE_BLOCK;
        own->is_placed = true;
    }
}

/* An array has a term for each naming of its axes. Those that hold the same bytes are twins. */
static bool are_twins(const kiln_terms *terms, const kiln_buffer *a, const kiln_buffer *b) {
    if (!b->term || b->term->op != KILN_OP_ARRAY || a->term->node != b->term->node ||
        a->region != b->region || a->layout.type != b->layout.type ||
        kiln_buffer_bytes(a) != kiln_buffer_bytes(b))
        return false;
    for (int d = 0; d < a->term->dims.rank; d++) {
        int i = a->term->dims.axes[d], j = b->term->dims.axes[d];
        if (i == KILN_NO_AXIS && j == KILN_NO_AXIS) continue;
        if (i == KILN_NO_AXIS || j == KILN_NO_AXIS) return false;
        const kiln_axis *x = &terms->axes[i], *y = &terms->axes[j];
        if (x->local != y->local || x->offset != y->offset || x->order != y->order ||
            kiln_layout_stride(&a->layout, i) != kiln_layout_stride(&b->layout, j))
            return false;
    }
    return true;
}

static void place_alone(placer *p, kiln_buffer *buffer) {
    const kiln_compiler *compiler = &p->plan->compiler;
    bool is_large_array = buffer->term && buffer->term->op == KILN_OP_ARRAY &&
                          buffer->layout.count > KILN_SMALL_TENSOR;
    for (int i = 0; is_large_array && i < buffer->number; i++) {
        if (!compiler->buffers[i]->is_used ||
            !are_twins(compiler->terms, buffer, compiler->buffers[i]))
            continue;
        buffer->offset = compiler->buffers[i]->offset;
        return;
    }
    buffer->offset = claim(p->plan, buffer->region, buffer->half + kiln_buffer_bytes(buffer));
}

/* ---- Sharing ---- */

typedef struct use_list {
    use **items;
    int count;
} use_list;

/* Whatever reads the one that was not written throws the values away. */
static bool are_exclusive(const use *a, const use *b) {
    return a->condition.test && a->condition.test == b->condition.test &&
           a->condition.value != b->condition.value;
}

static bool overlap(const use *a, const use *b) {
    return a->buffer->offset < b->buffer->offset + b->room &&
           b->buffer->offset < a->buffer->offset + a->room;
}

static int by_room(const void *left, const void *right) {
    const use *a = *(use *const *)left, *b = *(use *const *)right;
    if (a->room != b->room) return a->room < b->room ? 1 : -1;
    return a->first != b->first ? a->first - b->first : a->buffer->number - b->buffer->number;
}

/* Each in turn takes the lowest place from `start` that has been free for `rest` launches. Returns
 * the end of them all. */
static int64_t pack(use_list list, int64_t start, int rest) {
    int64_t end = start;
    for (int i = 0; i < list.count; i++) {
        use *own = list.items[i];
        own->buffer->offset = start;
        for (int j = 0; j < i; j++) {
            const use *other = list.items[j];
            if (own->first > other->last + rest || other->first > own->last + rest ||
                are_exclusive(own, other) || !overlap(own, other))
                continue;
            own->buffer->offset = other->buffer->offset + other->room;
            j = -1;
        }
        if (own->buffer->offset + own->room > end) end = own->buffer->offset + own->room;
    }
    return end;
}

/* On a GPU, memory that is used again soon orders launches that could overlap. So it rests for as
 * long as costs little. */
static void place_shared(placer *p, kiln_region region) {
    enum { LONGEST_REST = 16, SPARE_PARTS = 32 };
    use_list list = {0};
    for (int i = 0; i < p->plan->compiler.buffer_count; i++)
        if (p->uses[i].is_shared && p->uses[i].buffer->region == region)
            KILN_PUSH(p->arena, list.items, list.count, &p->uses[i]);
    if (!list.count) return;
    qsort(list.items, (size_t)list.count, sizeof(use *), by_room);
    int64_t start = p->plan->region_bytes[region], least = pack(list, start, 0), end = least;
    for (int rest = LONGEST_REST; p->plan->compiler.machine.gpu; rest /= 2)
        if ((end = pack(list, start, rest)) <= least + least / SPARE_PARTS) break;
    p->plan->region_bytes[region] = end;
}

/* ---- Waiting ---- */

static void wait_for(const placer *p, int earlier) {
    kiln_launch *launch = &p->plan->launches[p->launch];
    for (int i = 0; i < launch->after_count; i++)
        if (launch->after[i] == earlier) return;
    if (earlier != p->launch) KILN_PUSH(p->arena, launch->after, launch->after_count, earlier);
}

static void wait_for_all(const placer *p, const use *of) {
    if (of->writer) wait_for(p, of->writer - 1);
    for (int i = 0; i < of->reader_count; i++) wait_for(p, of->readers[i]);
}

/* A step reads one half of a variable and writes the other. */
static void note_waits(void *context, kiln_buffer *buffer, bool writes) {
    const placer *p = context;
    use *own = &p->uses[buffer->number];
    if (buffer->half && !buffer->by_turn) return;
    if (!writes) {
        if (own->writer) wait_for(p, own->writer - 1);
        KILN_PUSH(p->arena, own->readers, own->reader_count, p->launch);
        return;
    }
    wait_for_all(p, own);
    for (int i = 0; own->is_shared && i < p->plan->compiler.buffer_count; i++)
        if (p->uses[i].is_shared && p->uses[i].buffer->region == buffer->region &&
            overlap(own, &p->uses[i]) && !are_exclusive(own, &p->uses[i]))
            wait_for_all(p, &p->uses[i]);
    own->writer = p->launch + 1;
    own->readers = NULL;
    own->reader_count = 0;
}

void kiln_place_workspaces(kiln_plan *plan) {
    int64_t bytes[KILN_STREAMS] = {0};
    for (int l = 0; l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        if (launch->generated || !kiln_pass_calls_library(launch->passes[0])) continue;
        const kiln_term *term = launch->passes[0]->body.stores.items[0];
        int64_t needed = KILN_CUBLAS_WORKSPACE;
        if (launch->passes[0]->kind == KILN_PASS_PRODUCT) {
            kiln_product p = kiln_product_of(plan->compiler.terms, term);
            if (kiln_slice_depth(p, term->type) < p.a.columns) needed += KILN_SLICES_BYTES;
        }
        if (needed > bytes[launch->stream]) bytes[launch->stream] = needed;
    }
    for (int s = 0; s < KILN_STREAMS; s++) {
        if (!bytes[s]) continue;
        kiln_buffer *own = plan->workspaces[s] =
            kiln_add_buffer(&plan->compiler, KILN_TYPE_I32, bytes[s] / 4);
        own->region = KILN_KEPT;
        own->offset = claim(plan, KILN_KEPT, bytes[s]);
    }
}

void kiln_place_buffers(kiln_plan *plan) {
    kiln_compiler *compiler = &plan->compiler;
    placer p = {.plan = plan,
                .arena = &compiler->terms->arena,
                .uses = KILN_NEW(&compiler->terms->arena, use, compiler->buffer_count)};
    find_lifetimes(&p);
    for (int i = 0; i < plan->pass_count; i++) {
        kiln_pass *pass = plan->passes[i];
        if (pass->kind != KILN_PASS_EXCHANGE) continue;
        place_exchange(&p, pass, &pass->wide, KILN_TYPE_F64);
        place_exchange(&p, pass, &pass->narrow, KILN_TYPE_F32);
    }
    keep_on_chip(&p);
    for (int i = 0; i < compiler->buffer_count; i++) {
        use *own = &p.uses[i];
        own->buffer = compiler->buffers[i];
        if (!own->buffer->is_used || own->is_placed) continue;
        own->room = room_for(own->buffer->half + kiln_buffer_bytes(own->buffer));
        own->is_shared = own->is_temporary &&
                         own->room >= (compiler->machine.gpu ? KILN_GPU_REUSED : KILN_CPU_REUSED);
        if (!own->is_shared) place_alone(&p, own->buffer);
    }
    place_shared(&p, KILN_KEPT);
    place_shared(&p, KILN_BINDING);
    for (int l = 0; l < plan->launch_count; l++)
        if (!plan->launches[l].once) visit_launch(&p, l, note_waits);
    claim(plan, KILN_KEPT, SLACK);
    claim(plan, KILN_BINDING, SLACK);
}
