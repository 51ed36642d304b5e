/* Writing out an ordered pass: the loop over its units, and within one the steps of its scans. */
#include "tensor/codegen/locals.h"

#include <inttypes.h>
#include <math.h>

static const kiln_dims any_order = {0};

/* ---- The terms of a step ---- */

static kiln_local emit_reduction(kiln_emitter *e, const kiln_term *term) {
    kiln_local result = kiln_declare_local(e, term->axes, term->type, any_order);
    const kiln_term *x = term->in[0];
    kiln_begin_each(e, term->axes);
    kiln_local sum = kiln_declare_local(e, kiln_axes_common(term->axes, e->locals->fixed),
                                        term->type, any_order);
    /* Adding to minus zero changes nothing, so the C compiler may leave it out. */
    const char *start = kiln_literal(e, term->op == KILN_OP_MAX ? -INFINITY : -0.0, term->type);
    kiln_assign(e, &sum, (kiln_value){start, false});
    kiln_begin_serial(e, term->over);
    kiln_value item = kiln_ordered_operand(e, x), so_far = kiln_local_value(e, &sum);
    item.text = kiln_convert(e, item, x->type, term->type);
    KILN_LINE(e, "%s = %s;", so_far.text, kiln_combine(e, term->op, term->type, so_far, item));
    kiln_end_serial(e, term->over);
    kiln_assign(e, &result, so_far);
    kiln_end_each(e, term->axes);
    return result;
}

static kiln_local emit_scatter(kiln_emitter *e, const kiln_term *term) {
    kiln_local result = kiln_declare_local(e, term->axes, term->type, any_order);
    kiln_begin_each(e, term->axes);
    kiln_assign(e, &result, (kiln_value){kiln_literal(e, 0, term->type), false});
    kiln_end_each(e, term->axes);
    KILN_LINE(e, "if (%s) {", e->pass->cooperative ? "threadIdx.x == 0" : "1");
    kiln_begin_serial(e, term->over);
    kiln_value x = kiln_ordered_operand(e, term->in[0]);
    bool by_lane;
    const char *element = kiln_indexed_element(e, &result, term, &by_lane);
    KILN_LINE(e, "%s%s += %s;", by_lane ? "K_FOR_LANES(0, K_LANES) " : "", element,
              by_lane ? kiln_lane_of(e, x) : x.text);
    kiln_end_serial(e, term->over);
    kiln_line(e, "}");
    kiln_wait(e);
    return result;
}

/* Whether the term's one user needs each of its elements once. */
static bool is_inlined(const kiln_scan_parts *parts, const kiln_term *term) {
    if (!kiln_op_is_elementwise(term->op) && term->op != KILN_OP_GATHER) return false;
    const kiln_term *user = NULL;
    for (int k = 0; k < parts->inside.count; k++)
        for (int i = 0; i < parts->inside.items[k]->arity; i++) {
            if (parts->inside.items[k]->in[i] != term) continue;
            if (user) return false;
            user = parts->inside.items[k];
        }
    return user && kiln_axes_equal(user->open, term->open) &&
           (kiln_op_is_reduction(user->op) ||
            (kiln_op_is_elementwise(user->op) && kiln_axes_equal(user->axes, term->axes)));
}

static void emit_scan(kiln_emitter *e, const kiln_term *scan, kiln_term_list wanted);

static void emit_term(kiln_emitter *e, const kiln_scan_parts *parts, const kiln_term *term) {
    kiln_local *own = &e->locals->of[term->id];
    if (term->op == KILN_OP_HISTORY) return;
    own->name = NULL; /* another scan's body may have had it too */
    if (term->op == KILN_OP_SCAN) {
        emit_scan(e, term, parts->body);
    } else if (kiln_op_is_triangular(term->op)) {
        *own = kiln_emit_triangular(e, term);
    } else if (kiln_op_is_reduction(term->op)) {
        *own = emit_reduction(e, term);
    } else if (term->op == KILN_OP_SCATTER) {
        *own = emit_scatter(e, term);
    } else if (kiln_axes_within(term->axes, e->locals->fixed) || !is_inlined(parts, term)) {
        kiln_local local = kiln_declare_local(e, term->axes, term->type, any_order);
        kiln_fill_local(e, &local, term->axes, term);
        *own = local;
    }
}

/* ---- Results ---- */

/* A unit runs even where a worker has no rows, for the results that lack them. Those are written by
 * the first unit alone. */
static const char *store_guard(kiln_emitter *e, const kiln_term *root) {
    const char *guard = "1";
    for (int i = 0; i < e->pass->units.count; i++) {
        int axis = e->pass->units.ids[i];
        guard = KILN_FORMAT(e, "%s && i%d < %s", guard, axis,
                            kiln_axes_has(root->axes, axis) ? kiln_extent(e, axis) : "1");
    }
    return guard;
}

static void keep(kiln_emitter *e, const kiln_term *term, const kiln_local *from) {
    const kiln_buffer *buffer = term->open.count ? NULL : e->plan->buffer_of[term->id];
    kiln_begin_each(e, term->axes);
    kiln_value x = kiln_local_value(e, from);
    if (!buffer) {
        kiln_assign(e, &e->locals->of[term->id], x);
    } else if (x.is_vector) {
        KILN_LINE(e, "if (%s) {", store_guard(e, term));
        kiln_store(e, &(kiln_statement){.term = term}, x);
        kiln_line(e, "}");
    } else {
        KILN_LINE(e, "if (%s) %s[%s] = %s;", store_guard(e, term), kiln_pointer(e, buffer, false),
                  kiln_offset(e, buffer, term->axes), x.text);
    }
    kiln_end_each(e, term->axes);
}

/* ---- Scans ---- */

static bool is_history_of(const kiln_term *term, const kiln_term *scan) {
    return term->op == KILN_OP_HISTORY && term->in[0] == scan;
}

/* The next values are all set aside before any carry changes, since one may be another. */
static void emit_step(kiln_emitter *e, const kiln_term *scan, kiln_term_list wanted,
                      const kiln_local *carries) {
    const kiln_scan_parts *parts = scan->parts;
    kiln_local *nexts = KILN_NEW(&e->terms->arena, kiln_local, parts->count);
    for (int i = 0; i < parts->body.count; i++) emit_term(e, parts, parts->body.items[i]);
    for (int k = 0; k < parts->count; k++) {
        const kiln_carry *c = &parts->carries[k];
        nexts[k] = kiln_declare_local(e, c->carry->axes, c->carry->type, any_order);
        kiln_fill_local(e, &nexts[k], c->carry->axes, c->next);
    }
    for (int i = 0; i < wanted.count; i++) {
        const kiln_term *history = wanted.items[i];
        if (!is_history_of(history, scan)) continue;
        const kiln_local *values = kiln_history_is_after(history) ? nexts : carries;
        keep(e, history, &values[kiln_history_carry(history)]);
    }
    kiln_wait(e);
    for (int k = 0; k < parts->count; k++) {
        kiln_begin_each(e, parts->carries[k].carry->axes);
        kiln_assign(e, &carries[k], kiln_local_value(e, &nexts[k]));
        kiln_end_each(e, parts->carries[k].carry->axes);
    }
}

/* `wanted` holds the histories to keep, among other terms. */
static void emit_scan(kiln_emitter *e, const kiln_term *scan, kiln_term_list wanted) {
    const kiln_scan_parts *parts = scan->parts;
    kiln_locals *locals = e->locals;
    for (int i = 0; scan->open.count && i < wanted.count; i++) {
        const kiln_term *history = wanted.items[i];
        if (is_history_of(history, scan))
            locals->of[history->id] =
                kiln_declare_local(e, history->axes, history->type, any_order);
    }
    int time = scan->axis;
    kiln_axes outside = locals->fixed;
    locals->fixed = kiln_axes_union(e->terms, outside, kiln_axes_of(time));
    kiln_local *carries = KILN_NEW(&e->terms->arena, kiln_local, parts->count);
    for (int k = 0; k < parts->count; k++) {
        const kiln_carry *c = &parts->carries[k];
        carries[k] = kiln_declare_local(e, c->carry->axes, c->carry->type, any_order);
        kiln_fill_local(e, &carries[k], c->carry->axes, c->initial);
        locals->of[c->carry->id] = carries[k];
    }
    const char *length = kiln_extent(e, time);
    if (e->gpu) kiln_line(e, parts->body.count < 16 ? "#pragma unroll 4" : "#pragma unroll 1");
    if (scan->value)
        KILN_LINE(e, "for (ix i%d = %s - 1; i%d >= 0; i%d--) {", time, length, time, time);
    else
        KILN_LINE(e, "for (ix i%d = 0; i%d < %s; i%d++) {", time, time, length, time);
    emit_step(e, scan, wanted, carries);
    kiln_line(e, "}");
    kiln_wait(e);
    locals->fixed = outside;
}

/* ---- Units ---- */

static const char *at_least_one(kiln_emitter *e, int axis) {
    const char *extent = kiln_extent(e, axis);
    return KILN_FORMAT(e, "(%s > 1 ? %s : 1)", extent, extent);
}

/* Returns how many braces it opens. Neighbouring threads take neighbouring rows. */
static int begin_gpu_units(kiln_emitter *e) {
    const kiln_pass *pass = e->pass;
    kiln_axes others = kiln_axes_without(pass->units, pass->row);
    const char *count = "1";
    for (int i = 0; i < pass->units.count; i++)
        count = KILN_FORMAT(e, "%s * %s", count, at_least_one(e, pass->units.ids[i]));
    kiln_line(e, "typedef i64 ix;");
    KILN_LINE(e, "for (ix unit = %s; unit < %s; unit += %s) {",
              pass->cooperative ? "blockIdx.x" : "blockIdx.x * 256 + threadIdx.x", count,
              pass->cooperative ? "gridDim.x" : "gridDim.x * 256");
    const char *rest = "unit";
    for (int i = 0; i < pass->units.count; i++) {
        int axis = i ? others.ids[i - 1] : pass->row;
        KILN_LINE(e, "const ix i%d = %s %% %s;", axis, rest, at_least_one(e, axis));
        rest = KILN_FORMAT(e, "%s / %s", rest, at_least_one(e, axis));
    }
    return 1;
}

static int begin_cpu_units(kiln_emitter *e) {
    const kiln_pass *pass = e->pass;
    for (int i = 0; i < pass->units.count; i++) {
        int axis = pass->units.ids[i];
        if (axis != e->vector_axis)
            KILN_LINE(e, "for (ix i%d = 0; i%d < %s; i%d++) {", axis, axis, at_least_one(e, axis),
                      axis);
    }
    if (e->vector_axis == KILN_NO_AXIS) return pass->units.count;
    int row = pass->row;
    const char *rows = at_least_one(e, row), *threads = kiln_number(e, "threads", pass->blocks);
    KILN_LINE(e, "const ix end = k_share(%s, thread + 1, %s);", rows, threads);
    KILN_LINE(e, "for (ix i%d = k_share(%s, thread, %s); i%d < end; i%d += K_LANES) {", row, rows,
              threads, row, row);
    KILN_LINE(e, "const int lo = 0, hi = end - i%d < K_LANES ? end - i%d : K_LANES;", row, row);
    return pass->units.count;
}

void kiln_emit_ordered(kiln_emitter *e, const kiln_pass *pass) {
    kiln_locals locals = {.of = KILN_NEW(&e->terms->arena, kiln_local, e->terms->count),
                          .fixed = pass->units};
    kiln_scope scope = {.axis = KILN_NO_AXIS, .open = pass->units};
    const kiln_term *term = kiln_ordered_term(pass);
    e->pass = pass;
    e->scope = &scope;
    e->locals = &locals;
    e->vector_axis = pass->lanes > 1 ? pass->row : KILN_NO_AXIS;
    e->temporaries = 0;
    int braces = e->gpu ? begin_gpu_units(e) : begin_cpu_units(e);
    if (term->op == KILN_OP_SCAN) {
        emit_scan(e, term, pass->roots);
    } else {
        kiln_local result = kiln_emit_triangular(e, term);
        keep(e, term, &result);
    }
    while (braces-- > 0) kiln_line(e, "}");
    e->scope = NULL;
    e->locals = NULL;
}
