/* Mapping a pass onto the machine: which axes get lanes, and how many rows go at once. */
#include "tensor/schedule/plan.h"

#include <math.h>

enum {
    CPU_MOST_ROW_ACCUMULATORS = 512, /* a vector each: 32 KB, the first-level cache */
    CPU_SHARED_WORK = 200000,        /* about ten microseconds */
    ONE_BLOCK_WORK = 200000,         /* about a microsecond, which is what a launch costs */
    ONE_BLOCK_ELEMENTS = 8192,
    REGISTER_BUDGET = 170, /* of 255; the rest is for temporaries */
    LANE_ELEMENTS = 16,    /* four 16-byte loads in flight hide a row's latency */
    TILE_FROM = 256,
    MOST_UNROLLED = 8000,
    MOST_STAGED = 512,
    RESIDENT_THREADS = 512 /* of a multiprocessor, from which more add no speed */
};

static int64_t ceiling(int64_t a, int64_t b) { return (a + b - 1) / b; }

int64_t kiln_local_extent(const kiln_plan *plan, const kiln_pass *pass, int axis) {
    if (axis == pass->row) return pass->rows_at_once;
    int64_t size = plan->terms->axes[axis].local;
    if (!kiln_axes_has(pass->laned, axis)) return size;
    int64_t pack = kiln_axes_has(pass->packed, axis) ? kiln_pack_size(plan) : 1;
    return ceiling(size, pack * pass->lanes * pass->tiles) * pack;
}

static double local_volume(const kiln_plan *plan, const kiln_pass *pass, kiln_axes axes) {
    double volume = 1;
    for (int i = 0; i < axes.count; i++)
        if (axes.ids[i] != pass->row) volume *= (double)kiln_local_extent(plan, pass, axes.ids[i]);
    return volume;
}

static kiln_axes inner_axes(kiln_plan *plan, const kiln_pass *pass, const kiln_term *term) {
    return kiln_axes_without(kiln_term_domain(plan->terms, term), pass->row);
}

/* Whether some array that the pass streams through has the axis contiguous within its rows. */
static bool is_contiguous(const kiln_plan *plan, const kiln_pass *pass, int axis) {
    for (int i = 0; i < pass->reads.count + pass->body.count; i++) {
        const kiln_term *term =
            i < pass->reads.count ? pass->reads.items[i] : pass->body.items[i - pass->reads.count];
        const kiln_buffer *buffer =
            plan->buffer_of
                [(term->op == KILN_OP_GATHER && i >= pass->reads.count ? term->in[0] : term)->id];
        if (buffer && kiln_axes_has(term->axes, pass->row) &&
            kiln_layout_stride(&buffer->layout, axis) == 1)
            return plan->terms->axes[axis].nominal >= KILN_WIDE_AXIS;
    }
    return false;
}

static bool meets_laned(kiln_plan *plan, const kiln_pass *pass, int axis) {
    for (int i = 0; i < pass->body.count; i++) {
        kiln_axes inner = inner_axes(plan, pass, pass->body.items[i]);
        if (kiln_axes_has(inner, axis) && kiln_axes_common(inner, pass->laned).count) return true;
    }
    return false;
}

/* Lanes the longest inner axes that never meet in a term, contiguous ones first. */
static void choose_laned(kiln_plan *plan, kiln_pass *pass, bool contiguous, int64_t shortest) {
    while (pass->laned.count < KILN_MAX_AXES - 1) {
        int best = KILN_NO_AXIS;
        for (int i = 0; i < pass->body.count; i++) {
            kiln_axes inner = inner_axes(plan, pass, pass->body.items[i]);
            for (int j = 0; j < inner.count; j++) {
                int64_t size = plan->terms->axes[inner.ids[j]].nominal;
                if (size < shortest ||
                    (best != KILN_NO_AXIS && size <= plan->terms->axes[best].nominal))
                    continue;
                if (meets_laned(plan, pass, inner.ids[j])) continue;
                if (!contiguous || is_contiguous(plan, pass, inner.ids[j])) best = inner.ids[j];
            }
        }
        if (best == KILN_NO_AXIS) return;
        pass->laned = kiln_axes_union(plan->terms, pass->laned, kiln_axes_of(best));
    }
}

static double accumulator_volume(const kiln_plan *plan, const kiln_pass *pass) {
    double volume = 0;
    for (int i = 0; i < pass->accumulator_count; i++) {
        const kiln_term *term = pass->accumulators[i]->term;
        volume += local_volume(plan, pass, term->op == KILN_OP_SCATTER ? term->over : term->axes);
    }
    return volume;
}

static double pass_work(kiln_plan *plan, const kiln_pass *pass) {
    double work = 0;
    for (int i = 0; i < pass->body.count; i++)
        work += kiln_ops[pass->body.items[i]->op].cost *
                kiln_axes_volume(plan->terms, kiln_term_domain(plan->terms, pass->body.items[i]));
    return work;
}

/* Threads would collide in a scatter's table. */
static void share_among_threads(kiln_plan *plan, kiln_pass *pass) {
    for (int i = 0; i < pass->roots.count; i++)
        if (pass->roots.items[i]->op == KILN_OP_SCATTER) return;
    if (plan->target.threads < 2 || pass_work(plan, pass) < CPU_SHARED_WORK) return;
    pass->blocks = plan->target.threads;
    for (int i = 0; i < pass->accumulator_count; i++) {
        kiln_accumulator *a = pass->accumulators[i];
        a->partials = kiln_add_buffer(
            plan, KILN_TYPE_F64, plan->buffer_of[a->term->id]->layout.count * pass->blocks, false);
    }
}

/* What runs once, in float64, stays scalar: it compiles faster than it would run shorter. */
static void map_to_cpu(kiln_plan *plan, kiln_pass *pass) {
    if (pass->once || pass->row == KILN_NO_AXIS) return;
    pass->lanes = pass->rows_at_once = plan->target.lanes;
    share_among_threads(plan, pass);
    choose_laned(plan, pass, true, KILN_WIDE_AXIS);
    if (accumulator_volume(plan, pass) > CPU_MOST_ROW_ACCUMULATORS)
        choose_laned(plan, pass, false, KILN_WIDE_AXIS);
}

/* ---- GPU ---- */

static bool sums_across_lanes(const kiln_pass *pass, const kiln_term *term) {
    return kiln_op_is_reduction(term->op) && !kiln_accumulates(pass, term) &&
           kiln_axes_common(term->over, pass->laned).count;
}

/* The instructions that one thread spends on a row. */
static double row_cost(kiln_plan *plan, const kiln_pass *pass) {
    double cost = 4;
    for (int i = 0; i < pass->body.count; i++) {
        const kiln_term *term = pass->body.items[i];
        bool fused = term->op == KILN_OP_MUL; /* with the addition that follows */
        cost += (fused ? 0.5 : kiln_ops[term->op].cost) *
                local_volume(plan, pass, inner_axes(plan, pass, term));
        if (sums_across_lanes(pass, term))
            cost += 4 * log2(pass->lanes) * local_volume(plan, pass, term->axes);
    }
    return cost;
}

/* Accumulators, what all rows share, and a row's own data. */
static double registers(const kiln_plan *plan, const kiln_pass *pass) {
    double count = accumulator_volume(plan, pass);
    for (int i = 0; i < pass->reads.count; i++) {
        const kiln_term *term = pass->reads.items[i];
        bool indexed = false;
        for (int j = 0; j < pass->body.count; j++)
            indexed |=
                pass->body.items[j]->op == KILN_OP_GATHER && pass->body.items[j]->in[0] == term;
        if (!indexed) count += local_volume(plan, pass, term->axes);
    }
    return count * kiln_type_bytes(plan->terms->real) / 4;
}

static double estimate_time(kiln_plan *plan, const kiln_pass *pass, double rows) {
    double threads = pass->one_block ? KILN_BLOCK : plan->target.multiprocessors * RESIDENT_THREADS;
    double time = row_cost(plan, pass) * ceil(rows * pass->lanes / threads) +
                  10 * accumulator_volume(plan, pass);
    return time * (1 + fmax(0, registers(plan, pass) - REGISTER_BUDGET) / 20);
}

static bool keeps_loads_short(const kiln_plan *plan, const kiln_pass *pass) {
    for (int i = 0; i < pass->packed.count; i++)
        if (pass->lanes == 1 || kiln_local_extent(plan, pass, pass->packed.ids[i]) *
                                        kiln_type_bytes(plan->terms->real) >
                                    LANE_ELEMENTS * 4)
            return pass->lanes == KILN_WARP;
    return true;
}

static void choose_lanes(kiln_plan *plan, kiln_pass *pass, double rows) {
    choose_laned(plan, pass, true, KILN_WIDE_AXIS);
    if (!pass->one_block) pass->packed = pass->laned;
    choose_laned(plan, pass, false, pass->laned.count && !pass->one_block ? 8 : 2);
    int best = 1;
    double least = INFINITY;
    for (pass->lanes = 1; pass->laned.count && pass->lanes <= KILN_WARP; pass->lanes *= 2) {
        double time = estimate_time(plan, pass, rows);
        if (!keeps_loads_short(plan, pass) || time >= least) continue;
        least = time;
        best = pass->lanes;
    }
    pass->lanes = best;
    if (best == 1) pass->laned = (kiln_axes){0};
}

/* Blocks can share a very wide row if nothing needs a sum along it. */
static void choose_tiles(kiln_plan *plan, kiln_pass *pass) {
    if (pass->laned.count != 1 || pass->one_block || pass->segments) return;
    int64_t size = plan->terms->axes[pass->laned.ids[0]].local;
    for (int i = 0; i < pass->body.count; i++)
        if (sums_across_lanes(pass, pass->body.items[i])) return;
    if (size <= TILE_FROM) return;
    pass->lanes = KILN_WARP;
    pass->tiles =
        (int)fmin((double)ceiling(size, (int64_t)KILN_WARP * kiln_pack_size(plan)), 65535);
}

static void choose_team(const kiln_plan *plan, kiln_pass *pass, double rows) {
    const kiln_segments *segments = pass->segments;
    double length = (double)plan->terms->axes[pass->row].local / fmax(1, (double)segments->chunks);
    /* With rows to spare, a thread takes several turns, so that less of the last is wasted. */
    double turns = rows > 1e6 ? 4 : 1;
    while (2 * pass->team * pass->lanes <= KILN_WARP &&
           2 * pass->team * pass->rows_at_once * turns <= length)
        pass->team *= 2;
}

static bool fits_one_block(kiln_plan *plan, const kiln_pass *pass) {
    for (int i = 0; i < pass->body.count; i++)
        if (kiln_axes_volume(plan->terms, kiln_term_domain(plan->terms, pass->body.items[i])) >
            ONE_BLOCK_ELEMENTS)
            return false;
    return pass_work(plan, pass) <= ONE_BLOCK_WORK;
}

static void place_accumulators(kiln_plan *plan, kiln_pass *pass) {
    for (int i = 0; i < pass->accumulator_count; i++) {
        kiln_accumulator *a = pass->accumulators[i];
        const kiln_layout *layout = &plan->buffer_of[a->term->id]->layout;
        if (pass->segments && a->term->op == KILN_OP_SCATTER) {
            int64_t width = kiln_layout_stride(layout, pass->segments->target);
            if (pass->segments->most_chunks > 1)
                a->partials = kiln_add_buffer(plan, a->term->in[0]->type,
                                              pass->segments->chunks * width, pass->once);
            continue;
        }
        if (pass->one_warp) continue;
        bool tiled = pass->tiles > 1 && kiln_axes_common(layout->axes, pass->laned).count;
        if (!tiled && pass->stage_count + layout->count <= MOST_STAGED) {
            a->stage_at = pass->stage_count;
            pass->stage_count += (int)layout->count;
        }
        a->copies = (a->stage_at < 0 ? KILN_WARPS : 1) *
                    (kiln_axes_common(a->term->over, pass->laned).count ? pass->tiles : 1);
        if (!pass->one_block || a->stage_at < 0)
            a->partials = kiln_add_buffer(plan, KILN_TYPE_F64,
                                          layout->count * a->copies * pass->blocks, pass->once);
    }
}

static void map_to_gpu(kiln_plan *plan, kiln_pass *pass) {
    double rows = pass->row == KILN_NO_AXIS ? 1 : (double)plan->terms->axes[pass->row].nominal;
    double resident = (double)plan->target.multiprocessors * RESIDENT_THREADS;
    pass->one_block = fits_one_block(plan, pass);
    choose_lanes(plan, pass, rows);
    choose_tiles(plan, pass);
    double cost = row_cost(plan, pass);
    if (pass->lanes == 1 && !pass->once && rows >= 4 * resident &&
        cost * kiln_pack_size(plan) <= 0.5 * MOST_UNROLLED)
        pass->rows_at_once = kiln_pack_size(plan);
    pass->unrolled = cost * pass->rows_at_once <= (pass->once ? MOST_UNROLLED / 16 : MOST_UNROLLED);
    if (pass->segments) choose_team(plan, pass, rows);
    double units =
        pass->segments ? (double)pass->segments->chunks * pass->team : rows / pass->rows_at_once;
    pass->one_warp = pass->one_block && units * pass->lanes <= KILN_WARP;
    /* A thread with many accumulators takes several rows, to repay their final sums. */
    double turns = fmin(ceil(10 * accumulator_volume(plan, pass) / cost),
                        floor(units * pass->lanes * pass->tiles / resident));
    double most = plan->target.multiprocessors *
                  (accumulator_volume(plan, pass) > LANE_ELEMENTS * 2 ? 4.0 : 8.0);
    double blocks =
        fmin(ceil(units * pass->lanes / KILN_BLOCK / fmax(1, turns)), floor(most / pass->tiles));
    pass->blocks = pass->one_block ? 1 : (int)fmax(1, blocks);
    place_accumulators(plan, pass);
}

static void add_accumulator(kiln_plan *plan, kiln_pass *pass, kiln_term *term) {
    kiln_accumulator *a = KILN_NEW(&plan->terms->arena, kiln_accumulator, 1);
    *a = (kiln_accumulator){.term = term, .pass = pass, .copies = 1, .stage_at = -1};
    KILN_PUSH(&plan->terms->arena, pass->accumulators, pass->accumulator_count, a);
}

/* Each slice of the keys gets a table of its own, and each warp owns some keys of one slice. */
static void map_keyed(kiln_plan *plan, kiln_pass *pass) {
    kiln_term *term = pass->roots.items[0];
    int64_t elements = plan->buffer_of[term->id]->layout.count;
    double keys = (double)plan->buffer_of[term->in[1]->id]->layout.count;
    int slices = 1, warps = KILN_WARPS;
    while (slices < 1024 && 256.0 * slices <= keys && 2 * slices * elements <= 1 << 20) slices *= 2;
    while (warps < 4096 && warps < slices * elements) warps *= 2;
    pass->tiles = warps / KILN_WARPS;
    add_accumulator(plan, pass, term);
    pass->accumulators[0]->copies = slices;
    pass->accumulators[0]->partials =
        kiln_add_buffer(plan, KILN_TYPE_F64, elements * slices, pass->once);
}

/* cuBLAS has the faster kernel once a product fills the GPU for longer than a launch takes. */
static void map_product(const kiln_plan *plan, kiln_pass *pass) {
    enum { TILE = 32, DEEPEST = 2048, MOST_WAVES = 4 };
    const kiln_term *term = pass->roots.items[0];
    const kiln_axis *axes = plan->terms->axes;
    kiln_product p = kiln_oriented_product(plan, pass);
    int64_t across = ceiling(axes[p.n].local, TILE), down = ceiling(axes[p.m].local, TILE);
    if (!plan->target.tf32 || term->type != KILN_TYPE_F32 || term->in[0]->axes.count > 3 ||
        !across || !down || axes[p.k].local > DEEPEST ||
        across * down > (int64_t)MOST_WAVES * plan->target.multiprocessors ||
        kiln_leading_dimension(plan, p.a, p.m, p.k, &(bool){0}) % kiln_pack_size(plan) ||
        kiln_leading_dimension(plan, p.b, p.k, p.n, &(bool){0}) % kiln_pack_size(plan))
        return;
    pass->generated = true;
    pass->blocks = (int)across;
    pass->tiles = (int)down;
}

void kiln_map_pass(kiln_plan *plan, kiln_pass *pass) {
    pass->lanes = pass->rows_at_once = pass->team = pass->tiles = pass->blocks = 1;
    pass->generated = pass->kind == KILN_PASS_LOOP || pass->kind == KILN_PASS_KEYED;
    if (pass->kind == KILN_PASS_PRODUCT) map_product(plan, pass);
    if (pass->kind == KILN_PASS_KEYED) map_keyed(plan, pass);
    if (pass->kind == KILN_PASS_ORDERED) kiln_map_ordered(plan, pass);
    if (pass->kind != KILN_PASS_LOOP) return;
    for (int i = 0; i < pass->roots.count; i++) {
        kiln_term *term = pass->roots.items[i];
        bool direct = term->op == KILN_OP_SCATTER && !kiln_segments_of(plan, term);
        if (kiln_accumulates(pass, term) && !direct) add_accumulator(plan, pass, term);
    }
    if (plan->target.gpu)
        map_to_gpu(plan, pass);
    else
        map_to_cpu(plan, pass);
}
