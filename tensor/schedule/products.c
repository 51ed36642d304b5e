/* How a GPU takes a matrix product: by cuBLAS, or by one of Kiln's two kernels, with which tiles.
 */
#include "tensor/schedule/plan.h"

#include <math.h>

enum {
    GROUP_THREADS = 128, /* these two: of tensor/kernels/cuda_split_product.h */
    RUN_DEPTH = 16,
    LONGEST_STRIDE = INT32_MAX / 256, /* so that a tile's offsets are 32-bit numbers */
    MOST_SLICES = 1024
};

static bool is_aligned(const kiln_matrices *m, const kiln_term *contraction) {
    int64_t stride = m->count > 1 ? m->stride : 0;
    for (int i = 0; i < contraction->open.count; i++)
        stride |= kiln_layout_stride(&m->buffer->layout, contraction->open.ids[i]);
    return (m->leading | m->buffer->start | stride) % (KILN_PACK_BYTES / 4) == 0;
}

/* Only for a product that does not fill the GPU for longer than a launch takes. */
static kiln_tiling small_tiling(const kiln_machine *m, kiln_product p) {
    int64_t across = kiln_divide_up(p.c.columns, KILN_TF32_TILE),
            down = kiln_divide_up(p.c.rows, KILN_TF32_TILE);
    if (p.c.count > 1 || p.a.columns > KILN_TF32_DEEPEST ||
        across * down > (int64_t)KILN_TF32_WAVES * m->cores)
        return (kiln_tiling){0};
    return (kiln_tiling){
        .method = KILN_BY_TF32, .blocks = (int)across, .tiles = (int)down, .threads = KILN_BLOCK};
}

/* ---- Split products ---- */

/* A thread has two sums for every other column, and a stage as it was fetched and as it is split.
 */
static int registers_of(kiln_tiling t) {
    enum { FOR_ADDRESSES = 35, FOR_A_RUN_OF_ROWS = 24, FOR_A_PACK = 5 };
    int packs = 4 * t.runs * t.columns / t.threads;
    return (int)kiln_round_up(
        FOR_ADDRESSES + t.columns + FOR_A_RUN_OF_ROWS * t.runs + FOR_A_PACK * packs, 8);
}

static double pieces_of(kiln_product p, kiln_tiling t) {
    return (double)p.c.count * t.slices * (double)kiln_divide_up(p.c.rows, t.threads / 2) *
           (double)kiln_divide_up(p.c.columns, t.columns);
}

/* A stage waits for the tensor cores, which the blocks of a multiprocessor share, or for memory. */
static double split_time(const kiln_machine *m, kiln_product p, kiln_tiling t) {
    double rows = t.threads / 2.0, deep = RUN_DEPTH * t.runs;
    double pieces = pieces_of(p, t), stages = ceil((double)t.slice / deep);
    double each = ceil(pieces / m->cores), together = fmin(each, t.resident);
    double multiplying =
        rows * fmax(t.columns, 32) * deep / m->split_product_rate / (m->tf32 ? 3 : 1);
    double loading = 4 * (rows + t.columns) * deep / m->cache_rate;
    double stage =
        fmax(together * (multiplying + 0.4 * loading), m->memory_time + 0.5 * multiplying);
    double storing = 4 * rows * t.columns / m->cache_rate;
    double working = m->memory_time + each / together * (stages * stage + together * storing);
    double result = 4.0 * (double)(p.c.count * p.c.rows * p.c.columns);
    double bytes = result + 4.0 * (double)(p.c.count * p.a.columns * (p.c.rows + p.c.columns));
    double joining = m->one_block_launch_time + t.slices * result / (m->cache_rate * m->cores);
    /* Where memory sets the time, the least work wins. */
    return fmax(working, bytes / (m->memory_rate * m->cores)) + 1e-3 * working +
           (t.slices > 1 ? joining : 0);
}

typedef struct search {
    const kiln_machine *machine;
    kiln_tiling best;
    double least;
} search;

/* Too few tiles leave most of a GPU idle, so blocks share the depth too, in whole waves. */
static void try_slices(search *s, kiln_product p, kiln_tiling t) {
    int64_t depth = p.a.columns, bytes = kiln_buffer_bytes(p.c.buffer);
    t.slices = 1;
    double tiles = pieces_of(p, t);
    for (int halves = 0; halves <= 12; halves += halves < 2 ? 1 : 2) {
        double wanted = fmin(floor(halves * s->machine->cores / (2 * tiles)), MOST_SLICES);
        t.slice = kiln_round_up(kiln_divide_up(depth, (int64_t)fmax(1, wanted)),
                                (int64_t)RUN_DEPTH * t.runs);
        t.slices = (int)kiln_divide_up(depth, t.slice);
        if (t.slices > 1 && t.slices * bytes > 2 * KILN_SLICES_BYTES) return;
        double time = split_time(s->machine, p, t);
        if (time >= s->least || pieces_of(p, t) > INT32_MAX / 2) continue;
        t.blocks = (int)fmin(pieces_of(p, t), t.resident * s->machine->cores);
        s->best = t;
        s->least = time;
    }
}

static void try_tiles(search *s, kiln_product p, bool turned) {
    kiln_tiling t = {.method = KILN_BY_SPLITTING, .turned = turned, .tiles = 1};
    for (t.threads = 2 * GROUP_THREADS; t.threads >= GROUP_THREADS; t.threads /= 2)
        for (t.columns = 128; t.columns > 0; t.columns -= 16)
            for (t.runs = 4; t.runs > 0; t.runs--) {
                t.resident = KILN_REGISTER_FILE / t.threads / registers_of(t);
                t.shared_bytes = 2 * kiln_tf32_parts(s->machine) * RUN_DEPTH * t.runs * t.columns *
                                 (int)sizeof(float); /* two stages' halves */
                if (registers_of(t) <= KILN_THREAD_REGISTERS - 8) try_slices(s, p, t);
            }
}

kiln_tiling kiln_choose_tiling(const kiln_compiler *compiler, const kiln_term *contraction) {
    const kiln_machine *m = &compiler->machine;
    kiln_product p = kiln_product_of(compiler->terms, contraction);
    if (!m->gpu || contraction->type != KILN_TYPE_F32 || !p.c.count || !p.c.rows || !p.c.columns ||
        !p.a.columns || !is_aligned(&p.a, contraction) || !is_aligned(&p.b, contraction))
        return (kiln_tiling){0};
    kiln_tiling small = small_tiling(m, p);
    if (m->tf32 && small.method != KILN_BY_LIBRARY) return small;
    search s = {.machine = m, .least = INFINITY};
    if (m->split_product_rate == 0 || (p.a.leading | p.b.leading) > LONGEST_STRIDE) return s.best;
    try_tiles(&s, p, false);
    try_tiles(&s, kiln_transposed_product(p), true);
    return m->tf32 && s.least > KILN_TF32_LONGEST ? (kiln_tiling){0} : s.best;
}
