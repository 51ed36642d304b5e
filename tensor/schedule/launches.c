/* Grouping passes into launches. On a GPU, small passes in a row share one block of one kernel, and
 * partial sums are finished in such a kernel where one comes before they are needed. */
#include "tensor/kernels/key_sizes.h"
#include "tensor/kernels/prefix_sizes.h"
#include "tensor/schedule/paired.h"
#include "tensor/terms/ordered.h"

#include <math.h>

enum { BLOCKS_ON_A_CORE = KILN_RESIDENT_THREADS / KILN_BLOCK };

typedef struct grouper {
    kiln_plan *plan;
    kiln_arena *arena;
    kiln_split_sum **pending;
    int pending_count;
    const kiln_pass *pending_from;
    int64_t shared_bytes; /* these two: of the last launch */
    int terms;
} grouper;

static kiln_launch *last_launch(const kiln_plan *plan) {
    return plan->launch_count ? &plan->launches[plan->launch_count - 1] : NULL;
}

static bool stores(const kiln_pass *pass, const kiln_term *term) {
    for (int i = 0; i < pass->sum_count; i++)
        if (pass->sums[i]->term == term) return true;
    return kiln_term_list_has(pass->body.stores, term);
}

/* Passes that need nothing of each other keep different warps busy at once. */
static bool needs_barrier(const kiln_launch *launch, const kiln_pass *next) {
    if (!next->kernel || next->puts || next->kernel->scratch) return true;
    for (int p = launch->pass_count; p-- > 0;) {
        for (int i = 0; i < next->body.reads.count; i++)
            if (stores(launch->passes[p], next->body.reads.items[i])) return true;
        if (launch->passes[p]->after_barrier) break;
    }
    return false;
}

/* `pass` is NULL for the commit alone. */
static kiln_launch *add_launch(grouper *g, kiln_pass *pass, bool one_block) {
    kiln_plan *plan = g->plan;
    kiln_launch *last = last_launch(plan);
    kiln_launch fresh = {.once = pass && pass->body.once,
                         .scan = pass ? pass->scan : NULL,
                         .one_block = one_block,
                         .generated = true,
                         .tiles = 1,
                         .threads = KILN_BLOCK};
    int64_t bytes = pass && pass->kernel ? pass->kernel->shared_bytes : 0;
    int terms = pass ? pass->body.terms.count : 0;
    if (!last || !last->one_block || !one_block || last->once != fresh.once ||
        last->scan != fresh.scan ||
        g->shared_bytes + bytes > KILN_BLOCK_SHARED - KILN_ONE_BLOCK_SHARED ||
        (terms && g->terms + terms > KILN_LARGEST_KERNEL)) {
        fresh.blocks = KILN_NEW(g->arena, int, 1);
        *fresh.blocks = 1;
        KILN_PUSH(g->arena, plan->launches, plan->launch_count, fresh);
        g->shared_bytes = g->terms = 0;
    }
    g->shared_bytes += bytes;
    g->terms += terms;
    last = last_launch(plan);
    if (!pass) return last;
    pass->after_barrier = last->pass_count && needs_barrier(last, pass);
    KILN_PUSH(g->arena, last->passes, last->pass_count, pass);
    return last;
}

/* A pass whose threads stride over that many items. */
static void add_strided(grouper *g, kiln_pass *pass, double items) {
    double most = (double)BLOCKS_ON_A_CORE * g->plan->compiler.machine.cores;
    *add_launch(g, pass, false)->blocks = (int)fmax(1, fmin(most, ceil(items / KILN_BLOCK)));
}

/* ---- Partial sums ---- */

/* Copies that lie apart are read a sector at a time, by neighbouring elements' threads. */
int kiln_finish_lanes(const kiln_plan *plan, const kiln_split_sum *sum, bool one_block) {
    enum { LONGEST_CHAIN = 32 };
    int64_t elements = sum->term->buffer->layout.count;
    bool chunks = sum->term->op == KILN_OP_SCATTER;
    int64_t each = chunks ? sum->kernel->segments->most_chunks : kiln_partial_count(sum) / elements;
    int64_t threads =
        (int64_t)KILN_BLOCK * (one_block ? 1 : BLOCKS_ON_A_CORE * plan->compiler.machine.cores);
    int lanes = 1, most = sum->by_element || chunks || each > 16 * LONGEST_CHAIN ? KILN_WARP : 8;
    while (lanes < most && 2 * lanes < each &&
           (2 * lanes * elements <= threads || 2 * LONGEST_CHAIN * lanes < each))
        lanes *= 2;
    return lanes;
}

/* How many of the pending sums `next` has to wait for: up to the end of the last kernel it needs.
 */
static int count_needed(const grouper *g, const kiln_pass *next) {
    int count = next ? 0 : g->pending_count;
    for (int i = count; i < g->pending_count; i++)
        if (kiln_term_list_has(next->body.reads, g->pending[i]->term) ||
            (i && count == i && g->pending[i]->kernel == g->pending[i - 1]->kernel))
            count = i + 1;
    return count;
}

static int64_t count_partials(const grouper *g, int sums) {
    int64_t partials = 0;
    for (int i = 0; i < sums; i++) partials += g->pending[i]->partials->layout.count;
    return partials;
}

/* Finishes the pending sums that `next` needs; or all, if that is NULL or they can join its one
 * block. */
static void finish(grouper *g, const kiln_pass *next) {
    int count = count_needed(g, next);
    if (next && next->kernel && next->kernel->spread.one_block &&
        (count || count_partials(g, g->pending_count) <= KILN_ONE_BLOCK_PARTIALS))
        count = g->pending_count;
    if (!count) return;
    kiln_pass *pass = KILN_NEW(g->arena, kiln_pass, 1);
    *pass = (kiln_pass){.kind = KILN_PASS_FINISH,
                        .body.once = g->pending_from->body.once,
                        .scan = g->pending_from->scan,
                        .sums = g->pending,
                        .sum_count = count};
    int64_t threads = 0;
    for (int i = 0; i < count; i++)
        threads += pass->sums[i]->term->buffer->layout.count *
                   kiln_finish_lanes(g->plan, pass->sums[i], false);
    if (count_partials(g, count) <= KILN_ONE_BLOCK_PARTIALS)
        add_launch(g, pass, true);
    else
        add_strided(g, pass, (double)threads);
    int left = g->pending_count - count;
    g->pending = NULL;
    g->pending_count = 0;
    for (int i = 0; i < left; i++)
        KILN_PUSH(g->arena, g->pending, g->pending_count, pass->sums[count + i]);
}

/* ---- One function for each kind of pass ---- */

/* Near a limit on registers, the compiler is held to it. But it keeps the values of repeated loads,
 * and would spill many of those. */
static int blocks_to_fit(const kiln_kernel *k) {
    enum { FEW_BLOCKS = 3, MANY_REGISTERS = KILN_AMPLE_REGISTERS * 3 / 4 };
    if (k->spread.tiles > 1 && kiln_resident_blocks(k) == FEW_BLOCKS) return FEW_BLOCKS;
    int blocks = KILN_REGISTER_FILE / KILN_AMPLE_REGISTERS / k->threads;
    bool is_tight = k->registers > MANY_REGISTERS && k->repeated_registers <= MANY_REGISTERS;
    return is_tight && blocks > 1 && blocks <= kiln_resident_blocks(k) ? blocks : 0;
}

static bool is_plain_put(const kiln_pass *pass) {
    const kiln_kernel *k = pass->kernel;
    return pass->puts && k->on_gpu && !k->spread.one_block && k->threads == KILN_BLOCK &&
           k->spread.tiles == 1 && !k->sum_count && !k->local_count && !k->scratch;
}

/* Puts wait for everything, and any grid can take one. So those to different tables share a launch.
 */
static bool joins_puts(grouper *g, kiln_pass *pass) {
    kiln_launch *last = last_launch(g->plan);
    if (!last || last->one_block || !is_plain_put(pass) || !is_plain_put(last->passes[0]))
        return false;
    for (int p = 0; p < last->pass_count; p++)
        for (int i = 0; i < pass->body.stores.count; i++)
            for (int j = 0; j < last->passes[p]->body.stores.count; j++)
                if (pass->body.stores.items[i]->buffer ==
                    last->passes[p]->body.stores.items[j]->buffer)
                    return false;
    KILN_PUSH(g->arena, last->passes, last->pass_count, pass);
    if (pass->kernel->blocks > *last->blocks) last->blocks = &pass->kernel->blocks;
    return true;
}

static void add_kernel(grouper *g, kiln_pass *pass) {
    kiln_kernel *k = pass->kernel;
    if (joins_puts(g, pass)) return;
    kiln_launch *launch = add_launch(g, pass, k->spread.one_block);
    if (!launch->one_block) {
        launch->blocks = &k->blocks;
        launch->tiles = k->spread.tiles;
        launch->threads = k->threads;
        launch->resident = pass->pairing ? pass->pairing->resident : blocks_to_fit(k);
        launch->shared_bytes = pass->pairing ? pass->pairing->shared_bytes : 0;
    }
    for (int i = 0; g->plan->compiler.machine.gpu && i < k->sum_count; i++) {
        if (!k->sums[i]->partials) continue;
        KILN_PUSH(g->arena, g->pending, g->pending_count, k->sums[i]);
        g->pending_from = pass;
    }
}

static kiln_pass *sequel(grouper *g, const kiln_pass *pass, kiln_pass_kind kind, int64_t span) {
    kiln_pass *next = KILN_NEW(g->arena, kiln_pass, 1);
    *next = *pass;
    next->kind = kind;
    next->span = span;
    return next;
}

int kiln_join_lanes(const kiln_pass *pass) { return pass->tiling.slices > 16 ? 8 : 1; }

static void add_product(grouper *g, kiln_pass *pass) {
    const kiln_term *term = pass->body.stores.items[0];
    kiln_tiling t = pass->tiling;
    kiln_launch *launch = add_launch(g, pass, false);
    launch->generated = t.method != KILN_BY_LIBRARY;
    if (!launch->generated && g->plan->compiler.machine.gpu)
        pass->body.condition = (kiln_condition){0}; /* cuBLAS cannot test one */
    if (!launch->generated) return;
    *launch->blocks = t.blocks;
    launch->tiles = t.tiles;
    launch->threads = t.threads;
    launch->resident = t.resident;
    launch->shared_bytes = t.shared_bytes;
    if (t.slices < 2) return;
    int64_t packs = kiln_divide_up(kiln_buffer_bytes(term->buffer), KILN_PACK_BYTES);
    kiln_pass *join = sequel(g, pass, KILN_PASS_JOIN_SLICES, 0);
    join->body.reads = pass->epilogue.reads;
    join->body.condition = (kiln_condition){0};
    join->from = pass->to = kiln_add_buffer(&g->plan->compiler, term->type, 4 * packs * t.slices);
    *add_launch(g, join, false)->blocks =
        (int)kiln_divide_up(packs * kiln_join_lanes(join), KILN_BLOCK);
}

/* A tiled factor has a block for each tile, and keeps a word for each from launch to launch. */
static void add_factor(grouper *g, kiln_pass *pass) {
    const kiln_term *term = pass->body.stores.items[0];
    kiln_launch *launch = add_launch(g, pass, false);
    launch->generated = kiln_factor_is_tiled(term);
    if (!launch->generated) return;
    kiln_matrices l = kiln_matrices_of(g->plan->compiler.terms, term, KILN_RESULT);
    int64_t tiles = kiln_divide_up(l.rows, KILN_FACTOR_TILE);
    *launch->blocks = (int)(tiles * tiles * (l.count ? l.count : 1));
    pass->from = kiln_add_buffer(&g->plan->compiler, KILN_TYPE_I64, 1 + *launch->blocks);
}

/* Merges go to and fro between two buffers, and end in the result's. */
static void add_sort(grouper *g, kiln_pass *pass) {
    kiln_buffer *result = pass->body.stores.items[0]->buffer;
    int64_t count = result->layout.count;
    int rounds = 0;
    for (int64_t span = K_SORTED_TILE; span < count; span *= K_MERGED_RUNS) rounds++;
    kiln_buffer *buffers[] = {
        result, rounds ? kiln_add_buffer(&g->plan->compiler, KILN_TYPE_I64, count) : NULL};
    pass->to = buffers[rounds % 2];
    kiln_launch *launch = add_launch(g, pass, false);
    *launch->blocks = (int)kiln_divide_up(count, K_SORTED_TILE);
    launch->threads = K_SORTED_TILE / 2;
    for (int64_t span = K_SORTED_TILE; rounds-- > 0; span *= K_MERGED_RUNS) {
        kiln_pass *merge = sequel(g, pass, KILN_PASS_MERGE, span);
        merge->from = buffers[(rounds + 1) % 2];
        merge->to = buffers[rounds % 2];
        add_strided(g, merge, (double)count * K_MERGE_LANES);
    }
}

static void add_run_sums(grouper *g, kiln_pass *pass) {
    const kiln_term *term = pass->body.stores.items[0];
    double elements = (double)term->buffer->layout.count;
    add_strided(g, pass, elements / K_RUN_CHUNK + KILN_BLOCK);
    for (int64_t span = K_RUN_CHUNK; span < term->in[1]->buffer->layout.count;
         span *= K_CARRIED_PIECES)
        add_strided(g, sequel(g, pass, KILN_PASS_RUN_CARRY, span),
                    elements / (double)span + KILN_BLOCK);
}

/* Enough to fill a sector where the series lie side by side, or a block where they are short. */
int kiln_prefix_width(const kiln_terms *terms, const kiln_term *prefix) {
    enum { IN_A_SECTOR = 8 };
    int width = kiln_is_contiguous(prefix->buffer, prefix->axis) ? 1 : IN_A_SECTOR;
    while (2 * terms->axes[prefix->axis].size * width <= K_PREFIX_THREADS * K_PREFIX_RUN)
        width *= 2;
    return width;
}

/* Where the series leave most of a GPU idle, and are long, blocks share their time too. */
static void add_prefix(grouper *g, kiln_pass *pass) {
    enum { FEWEST_SPANS = 6 };
    kiln_compiler *compiler = &g->plan->compiler;
    const kiln_term *term = pass->body.stores.items[0];
    int width = kiln_prefix_width(compiler->terms, term), runs = K_PREFIX_THREADS / width;
    int64_t steps = compiler->terms->axes[term->axis].size, at_once = (int64_t)runs * K_PREFIX_RUN;
    int64_t series =
        (int64_t)kiln_axes_volume(compiler->terms, kiln_axes_without(term->axes, term->axis));
    int blocks = (int)fmax(1, (double)kiln_divide_up(series, width));
    double most =
        fmin(fmin(runs, 2.0 * compiler->machine.cores / blocks), (double)steps / (double)at_once);
    pass->span =
        kiln_round_up(kiln_divide_up(steps, most < FEWEST_SPANS ? 1 : (int64_t)most), at_once);
    int spans = (int)kiln_divide_up(steps, pass->span);
    kiln_pass *composing = spans > 1 ? sequel(g, pass, KILN_PASS_PREFIX_SPANS, pass->span) : NULL;
    if (composing)
        pass->from = composing->to = kiln_add_buffer(compiler, KILN_TYPE_F64, 2 * series * spans);
    for (int i = !composing; i < 2; i++) {
        kiln_launch *launch = add_launch(g, i ? pass : composing, false);
        *launch->blocks = blocks;
        launch->tiles = spans;
        launch->threads = K_PREFIX_THREADS;
    }
}

static void add_pass(grouper *g, kiln_pass *pass) {
    switch (pass->kind) {
    case KILN_PASS_KERNEL: add_kernel(g, pass); break;
    case KILN_PASS_PRODUCT: add_product(g, pass); break;
    case KILN_PASS_FACTOR: add_factor(g, pass); break;
    case KILN_PASS_SORT: add_sort(g, pass); break;
    case KILN_PASS_RUN_STARTS:
        add_strided(g, pass, (double)pass->body.stores.items[0]->buffer->layout.count);
        break;
    case KILN_PASS_PREFIX: add_prefix(g, pass); break;
    case KILN_PASS_RUN_SUMS: add_run_sums(g, pass); break;
    default: add_launch(g, pass, false)->generated = false;
    }
}

void kiln_form_launches(kiln_plan *plan) {
    grouper g = {.plan = plan, .arena = &plan->compiler.terms->arena};
    for (int p = 0; p < plan->pass_count; p++) {
        kiln_pass *pass = plan->passes[p];
        const kiln_pass *before = plan->passes[p ? p - 1 : 0];
        bool anew =
            pass->body.once != before->body.once || pass->scan != before->scan || pass->puts;
        finish(&g, anew ? NULL : pass);
        add_pass(&g, pass);
    }
    if (!plan->compiler.machine.gpu) return;
    finish(&g, NULL);
    kiln_launch *last = add_launch(&g, NULL, true);
    last->commits = true;
    last->repeats = plan->launch_count == 1 || last[-1].once;
    plan->control = kiln_add_buffer(&plan->compiler, KILN_TYPE_I64, 1 + KILN_HISTORY);
}
