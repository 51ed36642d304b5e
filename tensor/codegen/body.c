/* Writing out a nest: its loops, declarations and statements. */
#include "tensor/codegen/locals.h"

#include <inttypes.h>
#include <math.h>

enum { CPU_UNROLLED = 8, CPU_UNROLLED_TERMS = 24, LARGEST_ON_STACK = 16384 };

static kiln_type type_of(const kiln_statement *s) {
    return s->kind == KILN_ACCUMULATE ? s->term->in[0]->type : s->term->type;
}

static int64_t slot_count(const kiln_emitter *e, int axis) {
    int64_t extent = kiln_local_extent(e->plan, e->pass, axis);
    return extent ? extent : 1;
}

const char *kiln_variable_text(kiln_emitter *e, const kiln_statement *s) {
    const char *index = NULL;
    for (int i = 0; i < s->slots.count; i++) {
        int axis = s->slots.ids[i];
        index = index ? KILN_FORMAT(e, "(%s) * %" PRId64 " + s%d", index, slot_count(e, axis), axis)
                      : KILN_FORMAT(e, "s%d", axis);
    }
    return index ? KILN_FORMAT(e, "t%d[%s]", s->number, index) : KILN_FORMAT(e, "t%d", s->number);
}

static bool is_declared_in_place(const kiln_statement *s) {
    return s->kind == KILN_COMPUTE && s->home == s->scope;
}

void kiln_declare(kiln_emitter *e, const kiln_statement *s) {
    const char *type = kiln_c_type(type_of(s), s->is_vector);
    const char *start = kiln_literal(e, s->term->op == KILN_OP_MAX ? -INFINITY : 0, type_of(s));
    if (s->is_vector) start = kiln_as_vector(e, (kiln_value){start, false}, type_of(s));
    if (!s->slots.count) return KILN_LINE(e, "%s t%d = %s;", type, s->number, start);
    int64_t count = 1;
    for (int i = 0; i < s->slots.count; i++) count *= slot_count(e, s->slots.ids[i]);
    int64_t bytes = count * 8 * (s->is_vector ? e->pass->lanes : 1);
    if (e->gpu || bytes <= LARGEST_ON_STACK) {
        KILN_LINE(e, "%s t%d[%" PRId64 "];", type, s->number, count);
    } else {
        KILN_LINE(e, "%s *restrict t%d = (%s *)%s;", type, s->number, type, kiln_scratch(e, bytes));
    }
    if (s->kind != KILN_ACCUMULATE) return;
    if (e->gpu ? e->pass->unrolled : count <= CPU_UNROLLED)
        kiln_line(e, e->gpu ? "#pragma unroll" : "#pragma GCC unroll 8");
    KILN_LINE(e, "for (int k = 0; k < %" PRId64 "; k++) t%d[k] = %s;", count, s->number, start);
}

/* ---- Loops ---- */

static void open_gpu_loop(kiln_emitter *e, int axis, int64_t extent) {
    const kiln_pass *pass = e->pass;
    int pack = kiln_axes_has(pass->packed, axis) ? kiln_pack_size(e->plan) : 1;
    kiln_line(e, pass->unrolled ? "#pragma unroll" : "#pragma unroll 1");
    if (!kiln_axes_has(pass->laned, axis)) {
        KILN_LINE(e, "for (int s%d = 0; s%d < %" PRId64 "; s%d++) {", axis, axis, extent, axis);
        if (axis != pass->row) return KILN_LINE(e, "const ix i%d = s%d;", axis, axis);
        KILN_LINE(e, "const ix i%d = r + s%d;", axis, axis);
        return KILN_LINE(e, "const bool ok%d = s%d >= lo && s%d < hi;", axis, axis, axis);
    }
    KILN_LINE(e, "for (int q%d = 0; q%d < %" PRId64 "; q%d++) {", axis, axis, extent / pack, axis);
    kiln_line(e, "#pragma unroll");
    KILN_LINE(e, "for (int e%d = 0; e%d < %d; e%d++) {", axis, axis, pack, axis);
    KILN_LINE(e, "const int s%d = q%d * %d + e%d;", axis, axis, pack, axis);
    const char *turn = pass->tiles > 1 ? KILN_FORMAT(e, "((ix)blockIdx.y * %" PRId64 " + q%d)",
                                                     extent / pack, axis)
                                       : KILN_FORMAT(e, "(ix)q%d", axis);
    KILN_LINE(e, "const ix i%d = (%s * %d + lane) * %d + e%d;", axis, turn, pass->lanes, pack,
              axis);
    int64_t size = e->terms->axes[axis].local,
            whole = pass->tiles > 1 ? 0 : size / ((int64_t)pass->lanes * pack);
    KILN_LINE(e, "const bool ok%d = q%d < %" PRId64 " || i%d < %" PRId64 ";", axis, axis, whole,
              axis, size);
}

static void open_cpu_loop(kiln_emitter *e, int axis, int64_t extent) {
    if (axis == e->pass->row) {
        KILN_LINE(e, "for (int s%d = lo; s%d < hi; s%d++) {", axis, axis, axis);
        return KILN_LINE(e, "const ix i%d = r + s%d;", axis, axis);
    }
    KILN_LINE(e, "for (ix s%d = 0; s%d < %" PRId64 "; s%d++) {", axis, axis, extent, axis);
    bool laned = kiln_axes_has(e->pass->laned, axis);
    KILN_LINE(e, "const ix i%d = s%d%s;", axis, axis, laned ? " * K_LANES" : "");
    if (laned)
        KILN_LINE(e, "const vbool ok%d = k_lanes_between(0, %" PRId64 " - i%d);", axis,
                  e->terms->axes[axis].local, axis);
}

void kiln_open_loop(kiln_emitter *e, int axis) {
    (e->gpu ? open_gpu_loop : open_cpu_loop)(e, axis, kiln_local_extent(e->plan, e->pass, axis));
}

void kiln_close_loop(kiln_emitter *e, int axis) {
    if (e->gpu && kiln_axes_has(e->pass->laned, axis)) kiln_line(e, "}");
    kiln_line(e, "}");
}

/* A CPU unrolls short innermost loops, which keeps their arrays in registers. */
static bool unrolls_on_cpu(const kiln_emitter *e, const kiln_scope *loop) {
    for (int i = 0; i < loop->item_count; i++)
        if (loop->items[i].loop || kiln_ops[loop->items[i].statement->term->op].cost > CPU_UNROLLED)
            return false;
    return !e->gpu && e->pass->lanes > 1 && loop->axis != e->pass->row &&
           loop->item_count <= CPU_UNROLLED_TERMS &&
           kiln_local_extent(e->plan, e->pass, loop->axis) <= CPU_UNROLLED;
}

/* ---- Operands ---- */

static kiln_value iota_value(kiln_emitter *e, const kiln_term *term) {
    const char *position = KILN_FORMAT(e, "(%s)(%s + %s)", kiln_c_type(term->type, false),
                                       kiln_position(e, term->axis), kiln_first_row(e, term->axis));
    if (term->axis != e->vector_axis) return (kiln_value){position, false};
    return (kiln_value){KILN_FORMAT(e, "%s + K_IOTA(%s)", position, kiln_c_type(term->type, true)),
                        true};
}

kiln_value kiln_leaf_value(kiln_emitter *e, const kiln_term *term) {
    kiln_argument given = {.name = "seed", .value = e->plan->target.seed_key};
    switch (term->op) {
    case KILN_OP_CONSTANT: return (kiln_value){kiln_literal(e, term->value, term->type), false};
    case KILN_OP_STEP: return (kiln_value){"step", false};
    case KILN_OP_IOTA: return iota_value(e, term);
    case KILN_OP_SIZE:
        given = (kiln_argument){.name = KILN_FORMAT(e, "z%d", term->axis),
                                .value = e->terms->axes[term->axis].size};
        /* fall through */
    case KILN_OP_SEED: return (kiln_value){kiln_argument_name(e, given), false};
    default:
        return kiln_load(e, e->plan->buffer_of[term->id], NULL,
                         kiln_axes_has(term->axes, e->vector_axis));
    }
}

static bool is_open(const kiln_emitter *e, const kiln_scope *scope) {
    for (const kiln_scope *open = e->scope; open; open = open->parent)
        if (open == scope) return true;
    return scope == e->nest.preamble;
}

kiln_value kiln_operand(kiln_emitter *e, const kiln_term *term) {
    if (e->locals) return kiln_ordered_operand(e, term);
    const kiln_statement *s = e->nest.value_of[term->id];
    if (s && s->is_vector && s->vector_axis != e->vector_axis)
        return (kiln_value){KILN_FORMAT(e, "%s[s%d]", kiln_variable_text(e, s), e->pass->row),
                            false};
    if (s) return (kiln_value){kiln_variable_text(e, s), s->is_vector};
    if (e->pass->segments && term == e->pass->segments->key)
        return (kiln_value){KILN_FORMAT(e, "((%s)key)", kiln_c_type(term->type, false)), false};
    if (term->op == KILN_OP_CONSTANT) return kiln_leaf_value(e, term);
    struct kiln_loaded *known =
        &e->loaded[2 * term->id + kiln_axes_has(term->axes, e->vector_axis)];
    if (known->scope && is_open(e, known->scope)) return known->value;
    kiln_value x = kiln_leaf_value(e, term);
    *known = (struct kiln_loaded){e->scope, {KILN_FORMAT(e, "x%d", e->temporaries++), x.is_vector}};
    KILN_LINE(e, "const %s %s = %s;", kiln_c_type(term->type, x.is_vector), known->value.text,
              x.text);
    return known->value;
}

/* ---- Statements ---- */

const char *kiln_combine(kiln_emitter *e, kiln_op op, kiln_type type, kiln_value a, kiln_value b) {
    return kiln_spell(e, op == KILN_OP_MAX ? KILN_OP_MAXIMUM : KILN_OP_ADD, type,
                      (kiln_type[]){type, type}, (kiln_value[]){a, b});
}

const char *kiln_fold_vector(kiln_emitter *e, kiln_op op, kiln_type type, const char *vector) {
    if (type == e->terms->real)
        return KILN_FORMAT(e, "k_%s_lanes_v(%s)", op == KILN_OP_MAX ? "max" : "sum", vector);
    return KILN_FORMAT(
        e, "K_FOLD(%s, %s, %s)", kiln_c_type(type, false), vector,
        kiln_combine(e, op, type, (kiln_value){"folded", false}, (kiln_value){"item", false}));
}

static void emit_compute(kiln_emitter *e, const kiln_statement *s) {
    const kiln_term *term = s->term;
    const char *text;
    if (term->op == KILN_OP_GATHER) {
        text = kiln_load(e, e->plan->buffer_of[term->in[0]->id], term, s->is_vector).text;
    } else if (!term->arity) {
        text = kiln_leaf_value(e, term).text;
    } else {
        kiln_value x[KILN_MAX_OPERANDS];
        kiln_type types[KILN_MAX_OPERANDS];
        for (int i = 0; i < term->arity; i++) {
            x[i] = kiln_operand(e, term->in[i]);
            types[i] = term->in[i]->type;
        }
        text = kiln_spell(e, term->op, term->type, types, x);
    }
    const char *declaration =
        is_declared_in_place(s) ? KILN_FORMAT(e, "const %s ", kiln_c_type(term->type, s->is_vector))
                                : "";
    KILN_LINE(e, "%s%s = %s;", declaration, kiln_variable_text(e, s), text);
}

/* Spare lanes are masked where their axis is summed; elsewhere they are never written out. */
static void emit_accumulate(kiln_emitter *e, const kiln_statement *s) {
    const kiln_term *term = s->term;
    kiln_value x = kiln_operand(e, term->in[0]), sum = {kiln_variable_text(e, s), s->is_vector};
    if (term->op == KILN_OP_PUT ||
        (term->op == KILN_OP_SCATTER && !kiln_segments_of(e->plan, term)))
        return kiln_store_indexed(e, term, x);
    const char *guard = kiln_guard(e, kiln_axes_minus(term->over, term->axes));
    /* Short vectors have no masked addition, and a select would lengthen the sum's chain. */
    if (guard && !e->gpu && term->op != KILN_OP_MAX &&
        e->pass->lanes * kiln_type_bytes(e->terms->real) < 64) {
        const char *zero = KILN_FORMAT(e, "(%s){0}", kiln_c_type(type_of(s), true));
        x = (kiln_value){kiln_select(e, guard, kiln_as_vector(e, x, type_of(s)), zero, type_of(s)),
                         true};
        guard = NULL;
    }
    const char *next = kiln_combine(e, term->op, type_of(s), sum, x);
    if (guard && e->gpu)
        KILN_LINE(e, "if (%s) %s = %s;", guard, sum.text, next);
    else
        KILN_LINE(e, "%s = %s;", sum.text,
                  guard ? kiln_select(e, guard, next, sum.text, type_of(s)) : next);
}

static void emit_conclude(kiln_emitter *e, const kiln_statement *s) {
    const kiln_statement *sum = s->needs[0];
    const char *result = kiln_variable_text(e, s);
    kiln_value x = {kiln_variable_text(e, sum), sum->is_vector};
    if (kiln_laned_axis(e->pass, s->term->over) != KILN_NO_AXIS) {
        if (!e->gpu) result = KILN_FORMAT(e, "%s[s%d]", result, e->pass->row);
        x.text =
            e->gpu ? KILN_FORMAT(e, "k_across<%d, 1, %d>(%s, k_team_mask<%d>())",
                                 s->term->op == KILN_OP_MAX, e->pass->lanes, x.text, e->pass->lanes)
                   : kiln_fold_vector(e, s->term->op, type_of(sum), x.text);
        x.is_vector = false;
    }
    KILN_LINE(e, "%s = %s;", result, kiln_convert(e, x, type_of(sum), s->term->type));
}

static void declare_values(kiln_emitter *e, const kiln_scope *scope) {
    for (int i = 0; i < e->nest.statement_count; i++) {
        const kiln_statement *s = e->nest.statements[i];
        if (s->kind != KILN_STORE && s->home == scope && !is_declared_in_place(s))
            kiln_declare(e, s);
        if (s->kind == KILN_STORE && e->gpu && !e->pass->one_block && s->scope->parent == scope)
            KILN_LINE(e, "k_pack<%s> p%d;", kiln_c_type(s->term->type, false), s->number);
    }
}

void kiln_emit_scope(kiln_emitter *e, const kiln_scope *scope) {
    declare_values(e, scope);
    for (int i = 0; i < scope->item_count; i++) {
        const kiln_statement *s = scope->items[i].statement;
        const kiln_scope *loop = scope->items[i].loop;
        e->scope = scope;
        e->vector_axis = s ? s->vector_axis : KILN_NO_AXIS;
        if (!s) {
            if (unrolls_on_cpu(e, loop)) kiln_line(e, "#pragma GCC unroll 8");
            kiln_open_loop(e, loop->axis);
            kiln_emit_scope(e, loop);
            kiln_close_loop(e, loop->axis);
        } else if (s->kind == KILN_COMPUTE) {
            emit_compute(e, s);
        } else if (s->kind == KILN_ACCUMULATE) {
            emit_accumulate(e, s);
        } else if (s->kind == KILN_CONCLUDE) {
            emit_conclude(e, s);
        } else {
            kiln_store(e, s, kiln_operand(e, s->term));
        }
    }
    e->scope = scope;
    e->vector_axis = KILN_NO_AXIS;
}
