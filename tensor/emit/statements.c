/* Writing out a kernel's scopes: their loops, declarations and statements. */
#include "tensor/emit/emitter.h"

#include <inttypes.h>

/* ---- Values ---- */

static const char *variable_text(kiln_emitter *e, const kiln_statement *s) {
    const char *index = NULL;
    KILN_EACH_LOOP(n, s->slots)
    index = index ? KILN_FORMAT(e, "(%s) * %" PRId64 " + s%d", index,
                                kiln_slot_count(e->kernel, (kiln_loops)1 << n), n)
                  : KILN_FORMAT(e, "s%d", n);
    return index ? KILN_FORMAT(e, "t%d[%s]", s->number, index) : KILN_FORMAT(e, "t%d", s->number);
}

static bool has_variable(const kiln_statement *s) {
    return !s->is_inlined && (s->kind <= KILN_COLLECT || s->kind == KILN_STATE) && !s->sum;
}

static bool is_declared_in_place(const kiln_statement *s) {
    return s->kind != KILN_ACCUMULATE && s->home == s->scope;
}

const char *kiln_scratch(kiln_emitter *e, int64_t at) {
    const kiln_kernel *k = e->kernel;
    const char *team =
        e->gpu ? KILN_FORMAT(e, "(((i64)blockIdx.y * gridDim.x + blockIdx.x) * %d + team)",
                             k->threads / k->spread.lanes)
               : "thread";
    return KILN_FORMAT(e, "(%s + %s * %" PRId64 " + %" PRId64 ")",
                       kiln_pointer(e, k->scratch, false), team, k->scratch_bytes / 8, at / 8);
}

void kiln_declare(kiln_emitter *e, const kiln_statement *s) {
    const char *type = kiln_c_type(s->type, s->is_vector),
               *start = kiln_identity(e, s->term->op, s->type);
    if (s->is_vector) start = kiln_as_vector(e, (kiln_expression){start, false}, s->type);
    if (!s->slots) return KILN_LINE(e, "%s t%d = %s;", type, s->number, start);
    int64_t count = kiln_slot_count(e->kernel, s->slots);
    if (s->scratch_at < 0)
        KILN_LINE(e, "%s t%d[%" PRId64 "];", type, s->number, count);
    else
        KILN_LINE(e, "%s *restrict t%d = (%s *)%s;", type, s->number, type,
                  kiln_scratch(e, s->scratch_at));
    if (s->kind != KILN_ACCUMULATE) return;
    if (count <= (e->gpu ? KILN_MOST_SLOTS : 8))
        kiln_line(e, e->gpu ? "#pragma unroll" : "#pragma GCC unroll 8");
    KILN_LINE(e, "for (ix k = 0; k < %" PRId64 "; k++) t%d[k] = %s;", count, s->number, start);
}

static kiln_expression leaf_value(kiln_emitter *e, const kiln_statement *s) {
    const kiln_term *term = s->term;
    const char *type = kiln_c_type(term->type, false), *text;
    switch (term->op) {
    case KILN_OP_CONSTANT:
        return (kiln_expression){kiln_literal(e, term->value, term->type), false};
    case KILN_OP_STEP: text = "step"; break;
    case KILN_OP_TABLE: text = "key"; break; /* the chunk's */
    case KILN_OP_SEED:
        text = kiln_argument_name(
            e, (kiln_kernel_argument){.name = "seed", .value = e->plan->compiler.seed_key});
        break;
    case KILN_OP_SIZE:
        text =
            kiln_argument_name(e, (kiln_kernel_argument){.name = KILN_FORMAT(e, "z%d", term->axis),
                                                         .value = e->terms->axes[term->axis].size});
        break;
    default:
        text = KILN_FORMAT(e, "(%s + %s)", kiln_position(e, term->axis),
                           kiln_first_row(e, term->axis));
    }
    text = s->is_vector
               ? KILN_FORMAT(e, "((%s)%s + K_IOTA(%s))", type, text, kiln_c_type(term->type, true))
               : KILN_FORMAT(e, "((%s)%s)", type, text);
    return (kiln_expression){text, s->is_vector};
}

/* What is inlined gets a name, since a spelling may repeat its operands. */
kiln_expression kiln_operand(kiln_emitter *e, const kiln_statement *s) {
    if (!s->is_inlined) return (kiln_expression){variable_text(e, s), s->is_vector};
    if (!s->buffer) return leaf_value(e, s);
    const char *text = kiln_load(e, s).text, *name = KILN_FORMAT(e, "x%d", e->line_count);
    KILN_LINE(e, "const %s %s = %s;", kiln_c_type(s->type, s->is_vector), name, text);
    return (kiln_expression){name, s->is_vector};
}

/* ---- Loops ---- */

static void unroll(kiln_emitter *e, int times) {
    if (e->gpu)
        kiln_line(e, times ? KILN_FORMAT(e, "#pragma unroll %d", times) : "#pragma unroll");
    else if (!times)
        kiln_line(e, "#pragma GCC unroll 8");
}

static void open_gpu_loop(kiln_emitter *e, int n) {
    const kiln_loop *loop = &e->kernel->loops[n];
    int axis = loop->axis;
    KILN_LINE(e, "for (ix q%d = 0; q%d < %" PRId64 "; q%d++) {", n, n, loop->trips, n);
    kiln_line(e, "#pragma unroll");
    KILN_LINE(e, "for (int e%d = 0; e%d < %d; e%d++) {", n, n, loop->pack, n);
    KILN_LINE(e, "const ix s%d = q%d * %d + e%d;", n, n, loop->pack, n);
    if (loop->is_row) {
        KILN_LINE(e, "const ix at%d = r + e%d;", axis, n);
        return KILN_LINE(e, "const bool ok%d = e%d >= lo && e%d < hi;", axis, n, n);
    }
    const char *turn = loop->is_tiled
                           ? KILN_FORMAT(e, "((ix)blockIdx.y * %" PRId64 " + q%d)", loop->trips, n)
                           : KILN_FORMAT(e, "q%d", n);
    KILN_LINE(e, "const ix at%d = (%s * %d + (ix)(lane / %d %% %d)) * %d + e%d;", axis, turn,
              loop->lanes, loop->lane_stride, loop->lanes, loop->pack, n);
    int64_t size = e->terms->axes[axis].local,
            whole = loop->is_tiled ? 0 : size / ((int64_t)loop->lanes * loop->pack);
    if (loop->has_spare)
        KILN_LINE(e, "const bool ok%d = q%d < %" PRId64 " || at%d < %" PRId64 ";", axis, n, whole,
                  axis, size);
}

static void open_cpu_loop(kiln_emitter *e, int n) {
    const kiln_loop *loop = &e->kernel->loops[n];
    int axis = loop->axis;
    if (loop->is_row) {
        KILN_LINE(e, "for (int s%d = lo; s%d < hi; s%d++) {", n, n, n);
        return KILN_LINE(e, "const ix at%d = r + s%d;", axis, n);
    }
    KILN_LINE(e, "for (ix s%d = 0; s%d < %" PRId64 "; s%d++) {", n, n, loop->trips, n);
    KILN_LINE(e, "const ix at%d = s%d * %d;", axis, n, loop->lanes);
    if (loop->has_spare)
        KILN_LINE(e, "const vbool ok%d = k_lanes_between(0, %" PRId64 " - at%d);", axis,
                  e->terms->axes[axis].local, axis);
}

void kiln_open_loop(kiln_emitter *e, int loop, int times) {
    unroll(e, times);
    (e->gpu ? open_gpu_loop : open_cpu_loop)(e, loop);
    e->open |= (kiln_loops)1 << loop;
}

void kiln_close_loop(kiln_emitter *e, int loop) {
    for (int braces = 1 + e->gpu; braces > 0; braces--) kiln_line(e, "}");
    e->open &= ~((kiln_loops)1 << loop);
}

static void emit_scan(kiln_emitter *e, const kiln_statement *s) {
    int time = s->term->axis;
    const char *length = kiln_extent(e, time);
    unroll(e, s->inner->unroll);
    if (s->term->value)
        KILN_LINE(e, "for (ix at%d = %s - 1; at%d >= 0; at%d--) {", time, length, time, time);
    else
        KILN_LINE(e, "for (ix at%d = 0; at%d < %s; at%d++) {", time, time, length, time);
    kiln_emit_scope(e, s->inner);
    kiln_line(e, "}");
}

/* ---- Statements ---- */

static const char *barrier(kiln_emitter *e) {
    int lanes = e->gpu ? e->kernel->spread.lanes : 1;
    if (lanes == 1) return "(void)0";
    return lanes > KILN_WARP ? "__syncthreads()"
                             : KILN_FORMAT(e, "__syncwarp(k_team_mask<%d>())", lanes);
}

static const char *computed(kiln_emitter *e, const kiln_statement *s) {
    kiln_expression x[KILN_MAX_OPERANDS] = {0};
    kiln_type types[KILN_MAX_OPERANDS] = {0};
    for (int i = 0; i < s->in_count; i++) {
        x[i] = kiln_operand(e, s->in[i]);
        types[i] = s->in[i]->type;
    }
    if (s->term->op == KILN_OP_CARRY) return x[0].text;
    return kiln_spell(e, s->term->op, s->type, types, x, kiln_has_vector_form(e->terms, s));
}

static const char *folded(kiln_emitter *e, const kiln_statement *s) {
    const kiln_statement *sum = s->in[0];
    kiln_expression x = kiln_operand(e, sum);
    int lanes = e->kernel->spread.lanes;
    if (s->lanes_to > s->lanes_from && e->gpu)
        x.text = KILN_FORMAT(e, "k_across<%d, %d, %d>(%s, k_team_mask<%d>())",
                             s->term->op == KILN_OP_MAX, s->lanes_from, s->lanes_to, x.text,
                             lanes < KILN_WARP ? lanes : KILN_WARP);
    else if (s->lanes_to > s->lanes_from)
        x = (kiln_expression){kiln_fold_vector(e, s->term->op, sum->type, x.text), false};
    return kiln_convert(e, x, sum->type, s->type);
}

static const char *collected(kiln_emitter *e, const kiln_statement *s) {
    const char *guard = kiln_guard(e, s, kiln_axes_without(s->term->axes, e->kernel->row));
    return KILN_FORMAT(e, "(%s)k_collect<%d, %d, %" PRId64 ">(%s + (%s ? %s : 0))",
                       kiln_c_type(s->type, false), s->term->op == KILN_OP_MAX, s->local->parts,
                       s->local->part_stride, kiln_pointer(e, s->buffer, false),
                       guard ? guard : "true", kiln_offset(e, s->buffer, s->buffer->layout.axes));
}

static const char *like(kiln_emitter *e, const kiln_statement *s, const kiln_statement *operand) {
    kiln_expression x = kiln_operand(e, operand);
    return s->is_vector ? kiln_as_vector(e, x, s->type) : x.text;
}

static void define(kiln_emitter *e, const kiln_statement *s, const char *text) {
    const char *type = is_declared_in_place(s)
                           ? KILN_FORMAT(e, "%s%s ", s->kind == KILN_STATE ? "" : "const ",
                                         kiln_c_type(s->type, s->is_vector))
                           : "";
    KILN_LINE(e, "%s%s = %s;", type, variable_text(e, s), text);
}

/* Spare lanes are masked where their axis is summed; elsewhere they are never written out. */
static void emit_accumulate(kiln_emitter *e, const kiln_statement *s) {
    const kiln_term *term = s->term;
    kiln_expression x = kiln_operand(e, s->in[0]), sum = {variable_text(e, s), s->is_vector};
    x.text = kiln_convert(e, x, s->in[0]->type, s->type);
    const char *guard = kiln_guard(e, s, kiln_axes_minus(term->over, term->axes)), *exists = NULL;
    for (int i = 0; s->sum && i < e->kernel->rows.count; i++)
        if (kiln_may_be_empty(e, e->kernel->rows.ids[i]))
            exists = kiln_both_hold(
                e, exists, KILN_FORMAT(e, "%s > 0", kiln_extent(e, e->kernel->rows.ids[i])));
    /* Short vectors have no masked addition, and a select would lengthen the sum's chain. */
    if (guard && !e->gpu && term->op != KILN_OP_MAX &&
        e->plan->compiler.machine.lanes * kiln_type_bytes(e->terms->real) < 64) {
        const char *zero = KILN_FORMAT(e, "(%s){0}", kiln_c_type(s->type, true));
        x = (kiln_expression){kiln_select(e, guard, kiln_as_vector(e, x, s->type), zero, s->type),
                              true};
        guard = NULL;
    }
    const char *next = kiln_combine(e, term->op, s->type, sum, x);
    if (guard && !e->gpu)
        next = s->type == e->terms->real
                   ? KILN_FORMAT(e, "k_masked_v(%s, %s, %s)", guard, next, sum.text)
                   : kiln_select(e, guard, next, sum.text, s->type);
    kiln_guarded_line(e, kiln_both_hold(e, e->gpu ? guard : NULL, exists),
                      KILN_FORMAT(e, "%s = %s;", sum.text, next));
}

/* A matrix's pointer and its two strides, in elements that on a CPU may be vectors. */
static const char *matrix_text(kiln_emitter *e, const kiln_statement *s, const kiln_local *local) {
    const kiln_layout *layout = &local->buffer.layout;
    bool vectors = s->is_vector && kiln_axes_has(layout->axes, s->vector_axis);
    int lanes = vectors ? e->kernel->spread.rows_at_once : 1;
    kiln_dims dims = s->term->dims;
    return KILN_FORMAT(
        e, "((%s *)(%s + %s)), %" PRId64 ", %" PRId64, kiln_c_type(s->type, vectors),
        kiln_pointer(e, &local->buffer, false),
        kiln_offset(e, &local->buffer,
                    kiln_axes_minus(layout->axes, kiln_axes_of_dims(e->terms, dims))),
        kiln_layout_stride(layout, dims.axes[0]) / lanes,
        kiln_layout_stride(layout, dims.axes[1]) / lanes);
}

static void emit_matrix(kiln_emitter *e, const kiln_statement *s) {
    const char *team =
        KILN_FORMAT(e, "%s, %" PRId64 ", %s, %d, %s", kiln_c_type(s->type, s->is_vector),
                    e->terms->axes[s->term->dims.axes[0]].local, e->gpu ? "lane" : "0",
                    e->gpu ? e->kernel->spread.lanes : 1, barrier(e));
    kiln_expression pivot = {"pivot", s->is_vector};
    if (s->matrix)
        KILN_LINE(e, "K_SOLVE(%s, %s, %s, %d);", team, matrix_text(e, s, s->local),
                  matrix_text(e, s, s->matrix), s->term->value != 0);
    else
        KILN_LINE(
            e, "K_CHOLESKY(%s, %s, %s);", team, matrix_text(e, s, s->local),
            kiln_spell(e, KILN_OP_SQRT, s->type, &s->type, &pivot, s->type == e->terms->real));
}

static void emit_statement(kiln_emitter *e, const kiln_statement *s) {
    switch (s->kind) {
    case KILN_LOAD:
    case KILN_FETCH: define(e, s, kiln_load(e, s).text); break;
    case KILN_COMPUTE: define(e, s, computed(e, s)); break;
    case KILN_FOLD: define(e, s, folded(e, s)); break;
    case KILN_COLLECT: define(e, s, collected(e, s)); break;
    case KILN_STATE: define(e, s, like(e, s, s->in[0])); break;
    case KILN_ADVANCE: {
        const char *next = like(e, s, s->in[1]);
        KILN_LINE(e, "%s = %s;", variable_text(e, s->in[0]), next);
        break;
    }
    case KILN_ACCUMULATE: emit_accumulate(e, s); break;
    case KILN_STORE: kiln_store(e, s); break;
    case KILN_SCATTER: kiln_scatter(e, s); break;
    case KILN_MATRIX: emit_matrix(e, s); break;
    case KILN_SCAN: emit_scan(e, s); break;
    case KILN_ROWS: (e->gpu ? kiln_emit_cuda_walk : kiln_emit_cpu_walk)(e); break;
    case KILN_SETTLE: break;
    }
}

/* ---- Scopes ---- */

static void declare_local(kiln_emitter *e, const kiln_local *local) {
    const kiln_kernel *k = e->kernel;
    kiln_type stored =
        local->buffer.layout.type == KILN_TYPE_BOOL ? KILN_TYPE_I32 : local->buffer.layout.type;
    const char *type = kiln_c_type(stored, false), *name = kiln_pointer(e, &local->buffer, false);
    int64_t count = local->buffer.layout.count;
    if (local->scratch_at >= 0) {
        KILN_LINE(e, "%s *%s = (%s *)%s;", type, name, type, kiln_scratch(e, local->scratch_at));
    } else if (!e->gpu || k->spread.lanes == 1) {
        KILN_LINE(e, "%s %s[%" PRId64 "]%s;", type, name, count,
                  e->gpu ? "" : " __attribute__((aligned(128)))");
    } else {
        KILN_LINE(e, "__shared__ k_pack<%s> all_%s[%" PRId64 "];", type, name,
                  kiln_divide_up(kiln_buffer_bytes(&local->buffer) * (k->threads / k->spread.lanes),
                                 KILN_PACK_BYTES));
        KILN_LINE(e, "%s *%s = (%s *)all_%s + team * %" PRId64 ";", type, name, type, name, count);
    }
}

static void declare_values(kiln_emitter *e, const kiln_scope *scope) {
    const kiln_kernel *k = e->kernel;
    for (int i = 0; i < k->local_count; i++)
        if (k->locals[i]->home == scope) declare_local(e, k->locals[i]);
    for (int i = 0; i < k->statement_count; i++) {
        const kiln_statement *s = k->statements[i];
        if (has_variable(s) && s->home == scope && !is_declared_in_place(s)) kiln_declare(e, s);
        if (s->scope->parent == scope && kiln_stores_packs(e, s))
            KILN_LINE(e, "k_pack<%s> p%d;", kiln_c_type(s->type, false), s->number);
    }
}

void kiln_emit_scope(kiln_emitter *e, const kiln_scope *scope) {
    declare_values(e, scope);
    for (const kiln_scope_item *item = scope->items; item < scope->items + scope->item_count;
         item++) {
        if (item->after_barrier) KILN_LINE(e, "%s;", barrier(e));
        if (item->statement) {
            emit_statement(e, item->statement);
            continue;
        }
        if (!e->gpu && e->kernel->loops[item->loop->loop].is_row) kiln_prefetch_rows(e, item->loop);
        kiln_open_loop(e, item->loop->loop, item->loop->unroll);
        kiln_emit_scope(e, item->loop);
        kiln_close_loop(e, item->loop->loop);
    }
}
