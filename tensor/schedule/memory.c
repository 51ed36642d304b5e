/* Placing the buffers: when each is needed, which may share their memory, and which are copies of
 * one array. */
#include "tensor/schedule/memory.h"
#include "tensor/terms/ordered.h"
#include "tensor/terms/sorting.h"

enum { SLACK = 2048 }; /* bytes that loads may run past a buffer's end; their lanes are masked */

/* A CPU's runtime adds up the threads' sums within the same launch. */
static bool is_finished_later(const kiln_kernel *k, const kiln_term *term) {
    for (int i = 0; k && k->on_gpu && i < k->sum_count; i++)
        if (k->sums[i]->term == term) return k->sums[i]->partials != NULL;
    return false;
}

static void visit_buffers(const kiln_pass *pass, kiln_buffer_visitor *visit, void *context) {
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

void kiln_visit_launch(kiln_placer *p, int l, kiln_buffer_visitor *visit) {
    p->launch = l;
    for (int i = 0; i < p->plan->launches[l].pass_count; i++) {
        p->pass = p->plan->launches[l].passes[i];
        visit_buffers(p->pass, visit, p);
    }
}

/* ---- Lifetimes ---- */

/* Whatever a stepwise scan touches is needed throughout it. */
static void note_use(void *context, kiln_buffer *buffer, bool writes) {
    const kiln_placer *p = context;
    const kiln_launch *launches = p->plan->launches, *launch = &launches[p->launch];
    kiln_buffer_use *own = &p->uses[buffer->number];
    int first = p->launch, last = p->launch;
    while (launch->scan && first > 0 && launches[first - 1].scan == launch->scan) first--;
    while (launch->scan && last + 1 < p->plan->launch_count &&
           launches[last + 1].scan == launch->scan)
        last++;
    if (!buffer->is_used)
        *own = (kiln_buffer_use){
            .first = first, .condition = p->pass->body.condition, .is_temporary = writes};
    if (writes && !kiln_conditions_equal(own->condition, p->pass->body.condition))
        own->condition = (kiln_condition){0};
    own->last = last;
    own->is_temporary &= launches[own->first].once == launch->once;
    buffer->is_used = true;
    if (!launch->once) buffer->region = KILN_KEPT;
}

static void keep(kiln_placer *p, kiln_buffer *buffer) {
    buffer->is_used = true;
    buffer->region = KILN_KEPT;
    p->uses[buffer->number].is_temporary = false;
}

/* The loss and the check are of no use once the step's one kernel has ended. */
static void find_lifetimes(kiln_placer *p) {
    kiln_plan *plan = p->plan;
    const kiln_step_graph *graph = plan->compiler.graph;
    for (int l = 0; l < plan->launch_count; l++) kiln_visit_launch(p, l, note_use);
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
static void place_exchange(kiln_placer *p, const kiln_pass *pass, kiln_buffer *whole,
                           kiln_type type) {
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
static void keep_on_chip(kiln_placer *p) {
    int64_t *taken = KILN_NEW(p->arena, int64_t, p->plan->launch_count);
    for (int i = 0; i < p->plan->compiler.buffer_count; i++) {
        kiln_buffer *buffer = p->plan->compiler.buffers[i];
        kiln_buffer_use *own = &p->uses[i];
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
        a->region != b->region || a->is_streamed != b->is_streamed ||
        a->layout.type != b->layout.type || kiln_buffer_bytes(a) != kiln_buffer_bytes(b))
        return false;
    for (int d = 0; d < a->term->dims.rank; d++) {
        int i = a->term->dims.axes[d], j = b->term->dims.axes[d];
        if (i == KILN_NO_AXIS && j == KILN_NO_AXIS) continue;
        if (i == KILN_NO_AXIS || j == KILN_NO_AXIS) return false;
        const kiln_axis *x = &terms->axes[i], *y = &terms->axes[j];
        if (x->local != y->local || x->offset != y->offset || x->order != y->order ||
            kiln_positions_of(x) != kiln_positions_of(y) ||
            kiln_layout_stride(&a->layout, i) != kiln_layout_stride(&b->layout, j))
            return false;
    }
    return true;
}

static void place_alone(kiln_placer *p, kiln_buffer *buffer) {
    const kiln_compiler *compiler = &p->plan->compiler;
    bool is_large_array = buffer->term && buffer->term->op == KILN_OP_ARRAY &&
                          buffer->layout.count > KILN_SMALL_TENSOR;
    for (int i = 0; is_large_array && i < buffer->number; i++) {
        if (!compiler->buffers[i]->is_used ||
            !are_twins(compiler->terms, buffer, compiler->buffers[i]))
            continue;
        buffer->offset = compiler->buffers[i]->offset;
        buffer->is_twin = true;
        return;
    }
    buffer->offset = claim(p->plan, buffer->region, buffer->half + kiln_buffer_bytes(buffer));
}

/* What a carry holds before a step is what it held after the one before. So if the steps lie one
 * after another, the two histories are one array, a step apart, and the scan writes it twice. */
static bool lies_a_step_before(const kiln_placer *p, const kiln_buffer_use *a,
                               const kiln_buffer_use *b) {
    const kiln_term *x = a->buffer->term, *y = b->buffer->term;
    if (!y || y->op != KILN_OP_HISTORY || y->in[0] != x->in[0] ||
        kiln_history_carry(y) != kiln_history_carry(x))
        return false;
    const kiln_term *scan = x->in[0];
    const kiln_layout *layout = &a->buffer->layout;
    int64_t step = kiln_layout_stride(layout, scan->axis);
    return kiln_history_is_after(x) == (scan->value != 0) && a != b && b->is_temporary &&
           !b->is_placed && a->buffer->region == b->buffer->region &&
           kiln_conditions_equal(a->condition, b->condition) &&
           kiln_same_strides(a->buffer, b->buffer) &&
           step * p->plan->compiler.terms->axes[scan->axis].local == layout->count &&
           step * kiln_element_bytes(layout) % KILN_PACK_BYTES == 0;
}

static void join_histories(kiln_placer *p) {
    for (kiln_buffer_use *a = p->uses; a < p->uses + p->count; a++) {
        const kiln_term *history = a->buffer->term;
        if (!history || history->op != KILN_OP_HISTORY || history->open.count || !a->is_temporary ||
            a->is_placed || kiln_buffer_bytes(a->buffer) < KILN_REUSED)
            continue;
        for (kiln_buffer_use *b = p->uses; b < p->uses + p->count; b++) {
            if (!lies_a_step_before(p, a, b)) continue;
            a->lead = kiln_layout_stride(&a->buffer->layout, history->in[0]->axis) *
                      kiln_element_bytes(&a->buffer->layout);
            if (b->first < a->first) a->first = b->first;
            if (b->last > a->last) a->last = b->last;
            b->earlier = a;
            b->is_placed = true;
        }
    }
}

static void place_workspaces(kiln_plan *plan) {
    int64_t bytes[KILN_STREAMS] = {0};
    for (int l = 0; l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        if (launch->generated || !kiln_pass_calls_library(launch->passes[0])) continue;
        const kiln_term *term = launch->passes[0]->body.stores.items[0];
        int64_t needed = KILN_CUBLAS_WORKSPACE;
        if (launch->passes[0]->kind == KILN_PASS_PRODUCT) {
            kiln_product p = kiln_product_of(plan->compiler.terms, term);
            int64_t slice = kiln_slice_depth(p, term->type);
            if (slice < p.a.columns)
                needed += kiln_divide_up(p.a.columns, slice) * p.c.rows * p.c.leading *
                          kiln_type_bytes(term->type);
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
    kiln_placer p = {.plan = plan,
                     .arena = &compiler->terms->arena,
                     .uses =
                         KILN_NEW(&compiler->terms->arena, kiln_buffer_use, compiler->buffer_count),
                     .count = compiler->buffer_count};
    find_lifetimes(&p);
    for (int i = 0; i < p.count; i++) p.uses[i].buffer = compiler->buffers[i];
    for (int i = 0; i < plan->pass_count; i++) {
        kiln_pass *pass = plan->passes[i];
        if (pass->kind != KILN_PASS_EXCHANGE) continue;
        place_exchange(&p, pass, &pass->wide, KILN_TYPE_F64);
        place_exchange(&p, pass, &pass->narrow, KILN_TYPE_F32);
    }
    keep_on_chip(&p);
    join_histories(&p);
    for (int i = 0; i < p.count; i++) {
        kiln_buffer_use *own = &p.uses[i];
        if (!own->buffer->is_used || own->is_placed) continue;
        own->room = room_for(own->buffer->half + kiln_buffer_bytes(own->buffer) + own->lead);
        own->is_shared = own->is_temporary && own->room >= KILN_REUSED;
        if (!own->is_shared) place_alone(&p, own->buffer);
    }
    for (kiln_region region = KILN_KEPT; region <= KILN_BINDING; region++) {
        kiln_share_memory(&p, region);
        claim(plan, region, SLACK);
    }
    for (int i = 0; i < p.count; i++)
        if (p.uses[i].earlier)
            p.uses[i].buffer->offset = p.uses[i].earlier->buffer->offset + p.uses[i].earlier->lead;
    if (compiler->machine.gpu) place_workspaces(plan);
}
