/* Counting what a lane does, and choosing from that which loops to unroll. */
#include "tensor/loops/kernel.h"

#include <math.h>

enum { PARTLY_UNROLLED = 8, CPU_UNROLLED = 8, CPU_UNROLLED_CODE = 32 };
/* A load from the nearest cache, as a share of one from memory. */
static const double near_stall = 0.1;

typedef struct counter {
    const kiln_compiler *compiler;
    const kiln_machine *machine;
    const kiln_terms *terms;
    kiln_kernel *kernel;
    double weight_bytes; /* of all the matrices that a GPU's scan loads again at each step */
} counter;

static void add(kiln_tally *total, kiln_tally part, double times) {
    total->instructions += times * part.instructions;
    total->lines += times * part.lines;
    total->stalls += times * part.stalls;
    total->barriers += times * part.barriers;
}

/* ---- Memory ---- */

/* The axis, among those that an access goes along, on which its buffer is contiguous. */
static int contiguous_axis(const kiln_statement *s) {
    const kiln_layout *layout = &s->buffer->layout;
    bool indexed = s->kind == KILN_FETCH || s->kind == KILN_SCATTER;
    kiln_indices at = indexed ? kiln_indices_of(s->term) : (kiln_indices){0};
    for (int i = 0; i < layout->axes.count; i++) {
        if (layout->strides[i] != 1) continue;
        const kiln_term *index =
            indexed ? at.at[kiln_axes_find(at.axes, layout->axes.ids[i])] : NULL;
        if (!index) return layout->axes.ids[i];
        if (index->op == KILN_OP_IOTA) return index->axis;
    }
    return KILN_NO_AXIS;
}

/* Indices that follow from positions mostly name neighbours. */
static double scatteredness(const kiln_statement *s) {
    for (int i = 0; s->kind == KILN_FETCH && i < s->in_count; i++) {
        const kiln_term *index = s->in[i]->term;
        if (!index->is_positional && index->op != KILN_OP_TABLE) return 1;
    }
    return s->kind == KILN_FETCH ? 0.25 : 1;
}

static double lines_of(const counter *c, const kiln_statement *s, int contiguous) {
    const kiln_kernel *k = c->kernel;
    double lines = 1, run = 1,
           pack =
               kiln_packed_axis(c->compiler, k, s) == KILN_NO_AXIS ? 1 : kiln_pack_size(c->terms);
    KILN_EACH_LOOP(n, s->loops) {
        const kiln_loop *loop = &k->loops[n];
        double lanes = fmin(loop->lanes, fmax(1, (double)KILN_WARP / loop->lane_stride));
        lanes = fmin(lanes, ceil((double)c->terms->axes[loop->axis].nominal / loop->pack));
        *(loop->axis == contiguous ? &run : &lines) *= lanes;
        if (loop->axis == contiguous) run *= loop->pack;
    }
    if (kiln_axes_has(kiln_term_domain(c->compiler->terms, s->term), k->row))
        *(k->row == contiguous ? &run : &lines) *= fmax(1, (double)KILN_WARP / k->spread.lanes);
    const kiln_loop *along = kiln_loop_along(k, s->loops, contiguous);
    /* A thread may load the rest of a sector next, or a short row's neighbour does. */
    bool comes_back = along && !along->is_row && along->lanes == 1 &&
                      (kiln_loop_extent(along) * kiln_type_bytes(s->type) > c->machine->sector_bytes
                           ? s->kind == KILN_LOAD
                           : k->spread.lanes == 1);
    bool wastes_sectors = (s->kind == KILN_LOAD || s->kind == KILN_STORE) && lines > 1 &&
                          !comes_back && run * kiln_type_bytes(s->type) < c->machine->sector_bytes;
    return fmax(1, lines * scatteredness(s)) * (wastes_sectors ? 2 : 1) *
           ceil(run * kiln_type_bytes(s->type) / KILN_LINE_BYTES) / pack;
}

/* What a team moves in one run of the access's scan or walk, in whole sectors. */
static double bytes_of(const counter *c, const kiln_statement *s, int contiguous) {
    const kiln_kernel *k = c->kernel;
    double bytes = kiln_type_bytes(s->type), run = bytes;
    KILN_EACH_LOOP(n, s->loops) {
        const kiln_loop *loop = &k->loops[n];
        double length = (double)kiln_loop_extent(loop) * loop->lanes;
        bytes *= length;
        if (loop->axis == contiguous) run *= length;
    }
    if (s->vector_axis == k->row && s->is_vector) bytes *= k->spread.rows_at_once;
    /* Neighbouring teams, or a CPU's next turns, share a sector while it is still near. */
    if (contiguous != KILN_NO_AXIS &&
        (contiguous == k->row || !kiln_loop_along(k, s->loops, contiguous))) {
        bool is_last = contiguous == k->row || !kiln_axes_has(k->rows, contiguous);
        run = kiln_type_bytes(s->type) * (is_last ? k->spread.rows_at_once : 1);
        if (is_last && c->machine->gpu) run *= fmax(1, (double)k->threads / k->spread.lanes);
        if (is_last && !c->machine->gpu && bytes / run * c->machine->sector_bytes < 16384)
            run = c->machine->sector_bytes;
    }
    return bytes * fmax(1, scatteredness(s) * c->machine->sector_bytes / run);
}

static bool is_reloaded_weight(const kiln_kernel *k, const kiln_statement *s) {
    return k->on_gpu && kiln_is_scan(k) && s->kind == KILN_LOAD && s->is_inlined && s->slots &&
           s->buffer && !s->local && s->term->axes.count > 1 && !s->owner;
}

static void count_access(const counter *c, kiln_statement *s, kiln_tally *t) {
    const kiln_machine *m = c->machine;
    int contiguous = contiguous_axis(s);
    bool indexed = s->kind == KILN_FETCH || s->kind == KILN_SCATTER;
    double cached =
        is_reloaded_weight(c->kernel, s) ? c->weight_bytes : (double)kiln_buffer_bytes(s->buffer);
    bool far = s->local ? s->local->scratch_at >= 0 : cached > m->near_cache_bytes / 2;
    double instructions = 1;
    if (m->gpu) {
        bool packed = kiln_packed_axis(c->compiler, c->kernel, s) != KILN_NO_AXIS;
        instructions = packed ? 0.5 : s->local ? 1 : 2 + (indexed ? s->in_count : 0);
        t->lines += s->local && !far ? 0.5 : lines_of(c, s, contiguous);
    } else if (s->is_vector && s->vector_axis != contiguous) {
        instructions =
            m->gather_instructions * (s->kind == KILN_LOAD || s->kind == KILN_FETCH ? 1 : 2);
    } else if (s->is_vector && s->kind == KILN_SCATTER) {
        instructions = 8; /* in float64, it is loaded, added to and stored as two vectors */
    }
    t->instructions += instructions;
    if (s->kind != KILN_STORE && (far || !s->local))
        t->depth =
            fmax(t->depth, (far || s->owner == c->kernel->walk ? 1 : near_stall) * (1 + indexed));
    if (s->mark < 0) return; /* a load that is repeated finds its bytes near */
    s->mark = -1;
    if (far) t->bytes += bytes_of(c, s, contiguous);
    kiln_axes axes = kiln_axes_minus(s->term->axes, c->kernel->body.fixed);
    if (!s->local)
        c->kernel->memory_bytes +=
            fmin((double)kiln_buffer_bytes(s->buffer),
                 kiln_axes_volume(c->terms, axes) * kiln_type_bytes(s->type));
}

/* ---- Statements ---- */

static double op_instructions(const counter *c, const kiln_statement *s) {
    kiln_op op = s->term->op;
    double count = op == KILN_OP_MUL ? 0.5 : kiln_ops[op].cost; /* it fuses with an addition */
    if (kiln_type_bytes(s->type) == 8)
        count *= count > 4 ? 3 : c->machine->gpu || s->is_vector ? 2 : 1;
    return s->is_vector && !kiln_has_vector_form(c->terms, s) && op != KILN_OP_CARRY
               ? count * c->machine->lanes
               : count;
}

static void count_matrix(const counter *c, const kiln_statement *s, kiln_tally *t) {
    double size = (double)c->terms->axes[s->term->dims.axes[0]].size;
    double lanes = c->machine->gpu ? c->kernel->spread.lanes : 1;
    double each = 4 * size * (s->matrix ? 1 : size / 2) * ceil(size / lanes) / (lanes > 1 ? 1 : 2);
    t->instructions += each + 20 * size;
    t->lines += each / 2;
    if (lanes > 1) t->barriers += 3 * size;
    if (s->local->scratch_at >= 0) t->stalls += each / 16;
}

static void count_statement(const counter *c, kiln_statement *s, kiln_tally *t) {
    for (int i = 0; i < s->in_count; i++)
        if (s->in[i]->is_inlined) count_statement(c, s->in[i], t);
    double steps = s->kind == KILN_FOLD ? fmax(0, log2((double)s->lanes_to / s->lanes_from)) : 0;
    switch (s->kind) {
    case KILN_COMPUTE: t->instructions += op_instructions(c, s); break;
    /* A CPU's chain of additions waits for itself, unless it has several slots. */
    case KILN_ACCUMULATE: t->instructions += c->machine->gpu || s->slots ? 1 : 3; break;
    case KILN_FOLD:
        t->instructions += 4 * steps;
        t->lines += steps;
        break;
    case KILN_COLLECT:
        t->instructions += 1.5 * s->local->parts;
        t->lines += 0.5 * s->local->parts;
        break;
    case KILN_MATRIX: count_matrix(c, s, t); break;
    default:
        if (s->buffer) count_access(c, s, t);
    }
    /* An array that fits in no registers is written, and read again. */
    bool in_memory =
        c->machine->gpu ? !kiln_is_in_registers(c->kernel, s) : s->slots && s->kind != KILN_LOAD;
    if (!in_memory || s->is_inlined) return;
    t->instructions += s->scratch_at >= 0 ? 4 : 1.5;
    t->lines += 2;
    t->depth = fmax(t->depth, c->machine->gpu);
}

/* ---- Scopes ---- */

static int choose_unroll(const counter *c, const kiln_scope *scope, kiln_tally inner) {
    const kiln_kernel *k = c->kernel;
    const kiln_loop *loop = &k->loops[scope->loop];
    double each = inner.code * loop->pack, all = each * (double)loop->trips;
    if (!c->machine->gpu) {
        bool innermost = inner.code == inner.instructions,
             vectors = k->spread.lanes * k->spread.rows_at_once > 1;
        return vectors && innermost && !loop->is_row && loop->trips <= CPU_UNROLLED &&
                       each <= CPU_UNROLLED_CODE
                   ? 0
                   : 1;
    }
    if (k->indexed >> scope->loop & 1 || loop->trips == 1) return 0;
    if (k->body.once) return 1;
    if (all <= KILN_SHORT_LOOP) return 0;
    int unroll = PARTLY_UNROLLED;
    while (unroll > 1 && (unroll * each > KILN_SHORT_LOOP || inner.barriers > 0)) unroll /= 2;
    return unroll;
}

static kiln_tally count_scope(const counter *c, kiln_scope *scope);

static void count_loop(const counter *c, kiln_scope *scope, kiln_tally *t) {
    const kiln_loop *loop = &c->kernel->loops[scope->loop];
    kiln_tally inner = count_scope(c, scope);
    double extent = (double)kiln_loop_extent(loop);
    scope->unroll = choose_unroll(c, scope, inner);
    if (loop->has_spare && !loop->is_row) inner.instructions += 1;
    add(t, inner, extent);
    t->bytes += inner.bytes;
    t->code += inner.code * (scope->unroll ? scope->unroll * loop->pack : extent);
    if (!scope->unroll) {
        t->depth = fmax(t->depth, inner.depth);
        return;
    }
    double turns = loop->is_row ? extent : ceil((double)loop->trips / scope->unroll);
    t->instructions += 3 * turns;
    t->stalls += inner.depth * turns;
}

static void count_scan(const counter *c, const kiln_statement *scan, kiln_tally *t) {
    enum { UNROLLED_STEPS = 4, SHORT_STEP = 64 };
    kiln_tally inner = count_scope(c, scan->inner);
    double steps = (double)c->terms->axes[scan->term->axis].nominal;
    scan->inner->unroll = c->machine->gpu && inner.code <= SHORT_STEP ? UNROLLED_STEPS : 1;
    inner.stalls += inner.depth / scan->inner->unroll;
    add(t, inner, steps);
    t->bytes += steps * inner.bytes;
    t->code += inner.code * scan->inner->unroll;
}

static kiln_tally count_scope(const counter *c, kiln_scope *scope) {
    kiln_tally t = {0};
    for (int i = 0; i < scope->item_count; i++) {
        kiln_statement *s = scope->items[i].statement;
        double before = t.instructions;
        t.barriers += scope->items[i].after_barrier;
        if (!s) {
            count_loop(c, scope->items[i].loop, &t);
        } else if (s->kind == KILN_SCAN) {
            count_scan(c, s, &t);
        } else if (s->kind == KILN_ROWS) {
            c->kernel->row_work = count_scope(c, s->inner);
        } else {
            count_statement(c, s, &t);
            t.code += fmin(t.instructions - before, KILN_SHORT_LOOP);
        }
    }
    return t;
}

void kiln_tally_work(kiln_compiler *compiler, kiln_kernel *k) {
    enum { FOR_A_TURN = 4, FOR_A_DIVISION = 20 };
    counter c = {compiler, &compiler->machine, compiler->terms, k, 0};
    for (int i = 0; i < k->statement_count; i++)
        if (is_reloaded_weight(k, k->statements[i]))
            c.weight_bytes += (double)kiln_buffer_bytes(k->statements[i]->buffer);
    k->setup = count_scope(&c, k->top);
    k->setup.stalls += k->setup.depth;
    k->row_work.stalls += k->row_work.depth;
    if (k->walk) k->row_work.instructions += FOR_A_TURN + FOR_A_DIVISION * (k->rows.count - 1);
}
