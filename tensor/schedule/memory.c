/* Placing the buffers, and from that, which launches must wait for which. A large temporary takes
 * the memory of one that is no longer needed. */
#include "tensor/schedule/plan.h"

enum { SLACK = 2048 }; /* bytes that loads may run past a buffer's end; their lanes are masked */

/* By a buffer's number. */
typedef struct use {
    int first, last;   /* launches */
    bool is_temporary; /* nothing needs it before or after those */
    bool is_placed;
    int64_t room;       /* the bytes that it was given */
    struct use *tenant; /* the first buffer in its memory, which keeps what follows */
    int free_from, writer, *readers, reader_count;
} use;

typedef struct placer {
    kiln_plan *plan;
    kiln_arena *arena;
    use *uses;
    int launch;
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
    for (int i = 0; i < pass->body.stores.count; i++)
        if (!is_finished_later(k, pass->body.stores.items[i]))
            visit(context, pass->body.stores.items[i]->buffer, true);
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
    for (int i = 0; i < p->plan->launches[l].pass_count; i++)
        visit_buffers(p->plan->launches[l].passes[i], visit, p);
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
    if (!buffer->is_used) *own = (use){.first = first, .is_temporary = writes};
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
static int64_t claim(kiln_plan *plan, kiln_region region, int64_t bytes) {
    int64_t offset = plan->region_bytes[region];
    plan->region_bytes[region] +=
        kiln_round_up(bytes, KILN_ALIGNMENT) + (bytes > 4096 ? KILN_ALIGNMENT : 0);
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

/* The smallest room that is free and large enough; of equal ones, the longest free. */
static kiln_buffer *vacancy(const placer *p, const kiln_buffer *buffer, int64_t bytes) {
    kiln_buffer *best = NULL;
    for (int i = 0; i < p->plan->compiler.buffer_count; i++) {
        const use *other = &p->uses[i], *least = best ? &p->uses[best->number] : NULL;
        if (other->room < bytes || other->room > 4 * bytes || other->free_from > p->launch ||
            p->plan->compiler.buffers[i]->region != buffer->region)
            continue;
        if (!least || other->room < least->room ||
            (other->room == least->room && other->free_from < least->free_from))
            best = p->plan->compiler.buffers[i];
    }
    return best;
}

static void place(void *context, kiln_buffer *buffer, bool writes) {
    (void)writes;
    placer *p = context;
    use *own = &p->uses[buffer->number];
    if (own->is_placed) return;
    own->is_placed = true;
    int64_t bytes = buffer->half + kiln_buffer_bytes(buffer);
    bool shares = own->is_temporary &&
                  bytes >= (p->plan->compiler.machine.gpu ? KILN_GPU_REUSED : KILN_CPU_REUSED);
    p->launch = own->first;
    const kiln_buffer *former = shares ? vacancy(p, buffer, bytes) : NULL;
    buffer->offset = former ? former->offset : claim(p->plan, buffer->region, bytes);
    if (former) own->tenant = &p->uses[former->number];
    if (shares && !former) own->room = bytes;
    (former ? own->tenant : own)->free_from = own->last + 1;
}

/* ---- Waiting ---- */

static void wait_for(const placer *p, int earlier) {
    kiln_launch *launch = &p->plan->launches[p->launch];
    for (int i = 0; i < launch->after_count; i++)
        if (launch->after[i] == earlier) return;
    if (earlier != p->launch) KILN_PUSH(p->arena, launch->after, launch->after_count, earlier);
}

/* A step reads one half of a variable and writes the other. */
static void note_waits(void *context, kiln_buffer *buffer, bool writes) {
    const placer *p = context;
    use *own = &p->uses[buffer->number];
    if (buffer->half && !buffer->by_turn) return;
    if (own->tenant) own = own->tenant;
    if (own->writer) wait_for(p, own->writer - 1);
    for (int i = 0; writes && i < own->reader_count; i++) wait_for(p, own->readers[i]);
    if (!writes) {
        KILN_PUSH(p->arena, own->readers, own->reader_count, p->launch);
        return;
    }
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
    placer p = {plan, &compiler->terms->arena,
                KILN_NEW(&compiler->terms->arena, use, compiler->buffer_count), 0};
    find_lifetimes(&p);
    for (int i = 0; i < plan->pass_count; i++) {
        kiln_pass *pass = plan->passes[i];
        if (pass->kind != KILN_PASS_EXCHANGE) continue;
        place_exchange(&p, pass, &pass->wide, KILN_TYPE_F64);
        place_exchange(&p, pass, &pass->narrow, KILN_TYPE_F32);
    }
    keep_on_chip(&p);
    for (int i = 0; i < compiler->buffer_count; i++)
        if (compiler->buffers[i]->is_used && !p.uses[i].is_temporary)
            place(&p, compiler->buffers[i], false);
    for (int l = 0; l < plan->launch_count; l++) visit_launch(&p, l, place);
    for (int l = 0; l < plan->launch_count; l++)
        if (!plan->launches[l].once) visit_launch(&p, l, note_waits);
    claim(plan, KILN_KEPT, SLACK);
    claim(plan, KILN_BINDING, SLACK);
}
