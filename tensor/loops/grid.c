/* How many blocks or threads run a kernel, and the way that their sums take to the result. */
#include "tensor/loops/kernel.h"

#include <assert.h>
#include <math.h>

enum {
    FOR_A_FLUSH = 10,     /* instructions, for each slot of an accumulator */
    FEW_ELEMENTS = 512,   /* up to which a sum's partial results are float64, side by side */
    LONGEST_BLOCK = 4096, /* of a CPU's rows */
    LONG_PLATE = 1000000
};

double kiln_flush_instructions(const kiln_kernel *k) {
    double slots = 0;
    for (int i = 0; i < k->sum_count; i++)
        if (k->sums[i]->accumulator)
            slots += (double)kiln_slot_count(k, k->sums[i]->accumulator->slots);
    return FOR_A_FLUSH * slots;
}

/* ---- CPU ---- */

/* Few enough that no lane of an accumulator takes more additions than float32 can bear. */
static int64_t block_rows(const kiln_kernel *k) {
    int64_t each_row = 1, rows = LONGEST_BLOCK;
    for (int i = 0; i < k->sum_count; i++) {
        const kiln_statement *s = k->sums[i]->accumulator;
        int64_t additions = kiln_slot_count(k, s->loops & ~s->slots);
        if (additions > each_row) each_row = additions;
    }
    while (rows > k->spread.rows_at_once &&
           rows / k->spread.rows_at_once * each_row > KILN_MOST_ADDITIONS)
        rows /= 2;
    return rows;
}

/* Threads would collide in a scatter's table. */
static void size_for_cpu(const kiln_compiler *compiler, kiln_kernel *k) {
    const kiln_machine *m = &compiler->machine;
    double rows = kiln_row_count(compiler->terms, k);
    double time = fmax(rows * k->row_work.instructions / m->instruction_rate,
                       k->memory_bytes / m->cache_rate);
    bool shared = !k->body.once && rows > 1 && time > 2.5 * m->fork_time;
    for (int i = 0; i < k->body.stores.count; i++)
        shared &= k->body.stores.items[i]->op != KILN_OP_SCATTER;
    k->blocks = shared ? m->cores : 1;
    k->block_rows = block_rows(k);
    k->is_barely_optimised = !k->walk && !k->loop_count && !kiln_is_scan(k) &&
                             k->body.terms.count > KILN_LARGEST_KERNEL * 3 / 4;
    for (int i = 0; i < k->sum_count; i++) {
        k->sums[i]->type = KILN_TYPE_F64;
        k->sums[i]->copies = k->blocks > 1;
    }
}

/* ---- GPU ---- */

static void share_chunks(const kiln_terms *terms, kiln_kernel *k) {
    double rows = (double)terms->axes[k->row].local;
    double length = rows / fmax(1, (double)k->segments->chunks);
    /* With rows to spare, a thread takes several turns, so that less of the last is wasted. */
    double turns = rows > LONG_PLATE ? 4 : 1;
    while (2 * k->chunk_teams * k->spread.lanes <= KILN_WARP &&
           2 * k->chunk_teams * k->spread.rows_at_once * turns <= length)
        k->chunk_teams *= 2;
}

double kiln_team_count(const kiln_terms *terms, const kiln_kernel *k) {
    return k->segments ? (double)k->segments->chunks * k->chunk_teams : kiln_row_count(terms, k);
}

/* Like the result, but only as long as a tile. */
static void lay_out_stage(const kiln_terms *terms, const kiln_kernel *k, kiln_local *stage,
                          const kiln_split_sum *sum) {
    kiln_layout *layout = &stage->buffer.layout, whole = sum->term->buffer->layout;
    const kiln_loop *tiled = kiln_loop_along(k, sum->accumulator->slots, k->spread.tiled);
    whole.type = layout->type;
    *layout = whole;
    if (tiled) {
        int64_t size = terms->axes[tiled->axis].local,
                tile = kiln_loop_extent(tiled) * tiled->lanes;
        for (int i = 0; i < whole.axes.count; i++)
            if (whole.strides[i] > kiln_layout_stride(&whole, tiled->axis))
                layout->strides[i] = whole.strides[i] / size * tile;
        layout->count = whole.count / size * tile;
    }
    stage->part_stride = layout->count;
    layout->count *= stage->parts;
}

/* A block's warps meet in shared memory if there is room, and else each leaves a partial sum. */
static void route_sum(kiln_compiler *compiler, kiln_kernel *k, kiln_split_sum *sum) {
    const kiln_statement *s = sum->accumulator;
    int64_t count = sum->term->buffer->layout.count;
    sum->by_element = s && count <= FEW_ELEMENTS;
    sum->type = sum->by_element ? KILN_TYPE_F64 : s ? s->type : sum->term->type;
    sum->copies = kiln_axes_has(sum->term->over, k->spread.tiled) &&
                          !kiln_axes_has(sum->term->axes, k->spread.tiled)
                      ? k->spread.tiles
                      : 1;
    if (!s) return;
    if (sum->term->op == KILN_OP_SCATTER) {
        sum->type = s->type;
        assert(k->segments);
        sum->copies = k->segments->most_chunks > 1;
        return;
    }
    int warps =
        kiln_laned_loop(k, s->slots) && k->spread.lanes > KILN_WARP ? 1 : k->threads / KILN_WARP;
    if (warps > 1) {
        kiln_local *stage = kiln_add_local(compiler, k, sum->term->buffer->layout.axes, s->type);
        stage->parts = warps;
        lay_out_stage(compiler->terms, k, stage, sum);
        int64_t bytes = kiln_round_up(kiln_buffer_bytes(&stage->buffer), KILN_PACK_BYTES);
        if (k->shared_bytes + bytes <= kiln_shared_limit(k)) {
            sum->stage = stage;
            k->shared_bytes += bytes;
        } else {
            k->local_count--;
            sum->by_warp = true;
            sum->copies *= warps;
        }
    }
    if (k->spread.one_block && sum->copies == 1) sum->copies = 0;
}

static void size_for_gpu(kiln_compiler *compiler, kiln_kernel *k) {
    const kiln_machine *m = &compiler->machine;
    int lanes = k->spread.lanes, tiles = k->spread.tiles;
    if (k->segments) share_chunks(compiler->terms, k);
    double teams = kiln_team_count(compiler->terms, k);
    if (k->spread.one_block && teams * lanes <= KILN_WARP) k->threads = KILN_WARP;
    for (int i = 0; i < k->sum_count; i++) route_sum(compiler, k, k->sums[i]);
    /* A thread with much to do before and after its rows takes several, to repay that. */
    double fixed = kiln_flush_instructions(k) + k->setup.instructions;
    double turns = fmin(ceil(fixed / fmax(1, k->row_work.instructions)),
                        floor(teams * lanes * tiles / (m->cores * KILN_BUSY_THREADS)));
    double resident = kiln_resident_blocks(k);
    if (kiln_flush_instructions(k) > KILN_WARP * FOR_A_FLUSH)
        resident = fmin(resident, ceil(2.0 * KILN_BUSY_THREADS / k->threads));
    if (k->spread.tile_width) resident = (double)KILN_BUSY_THREADS / k->threads, turns = 1;
    k->block_turns =
        ceil(k->spread.tile_width ? teams / KILN_TILE_ROWS : teams * lanes / k->threads);
    double blocks = fmin(ceil(k->block_turns / fmax(1, turns)), floor(m->cores * resident / tiles));
    if (k->scratch_bytes)
        blocks = fmin(blocks, floor(KILN_MOST_SCRATCH /
                                    ((double)k->scratch_bytes * tiles * k->threads / lanes)));
    k->blocks = k->spread.one_block ? 1 : (int)fmax(1, blocks);
}

void kiln_size_grid(kiln_compiler *compiler, kiln_kernel *k) {
    if (compiler->machine.gpu)
        size_for_gpu(compiler, k);
    else
        size_for_cpu(compiler, k);
}

int64_t kiln_partial_count(const kiln_split_sum *sum) {
    const kiln_kernel *k = sum->kernel;
    const kiln_layout *layout = &sum->term->buffer->layout;
    if (sum->term->op == KILN_OP_SCATTER)
        return sum->copies * k->segments->chunks * kiln_layout_stride(layout, k->segments->target);
    return layout->count * sum->copies * (sum->accumulator ? k->blocks : 1);
}
