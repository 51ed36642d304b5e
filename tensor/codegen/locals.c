/* The local arrays of an ordered pass, the loops over them, and the values in them. */
#include "tensor/codegen/locals.h"

#include <inttypes.h>

enum { LARGEST_ON_STACK = 16384, MOST_UNROLLED = 64 };

static int64_t extent(const kiln_emitter *e, int axis) { return e->terms->axes[axis].local; }

static int64_t count_of(const kiln_emitter *e, kiln_axes axes) {
    return kiln_layout_dense(e->terms, axes, KILN_TYPE_F64).count;
}

static const char *block_scratch(kiln_emitter *e, int64_t count) {
    kiln_locals *locals = e->locals;
    if (!locals->scratch)
        locals->scratch = kiln_add_buffer(e->plan, KILN_TYPE_F64, 0, e->pass->once);
    int64_t at = locals->scratch_count;
    locals->scratch_count += count;
    locals->scratch->layout.count = locals->scratch_count * e->pass->blocks;
    return KILN_FORMAT(e, "(%s + (i64)gridDim.x * %" PRId64 " + (i64)blockIdx.x * %" PRId64 ")",
                       kiln_pointer(e, locals->scratch, false), at, count);
}

kiln_local kiln_declare_local(kiln_emitter *e, kiln_axes axes, kiln_type type,
                              kiln_dims innermost) {
    kiln_local local = {.name = KILN_FORMAT(e, "a%d", e->temporaries++),
                        .type = type,
                        .is_vector = kiln_axes_has(axes, e->vector_axis)};
    axes = kiln_axes_minus(axes, e->locals->fixed);
    kiln_axes outer = kiln_axes_minus(axes, kiln_axes_of_dims(e->terms, innermost));
    for (int i = 0; i < outer.count; i++) local.axes[local.rank++] = outer.ids[i];
    for (int i = 0; i < innermost.rank; i++) local.axes[local.rank++] = innermost.axes[i];
    const char *c_type = kiln_c_type(type, local.is_vector);
    int64_t count = count_of(e, axes) ? count_of(e, axes) : 1;
    int64_t bytes = count * 8 * (local.is_vector ? e->pass->lanes : 1);
    if (!local.rank)
        KILN_LINE(e, "%s %s;", c_type, local.name);
    else if (e->pass->cooperative)
        KILN_LINE(e, "%s *%s = (%s *)%s;", c_type, local.name, c_type, block_scratch(e, count));
    else if (e->gpu || bytes <= LARGEST_ON_STACK)
        KILN_LINE(e, "%s %s[%" PRId64 "];", c_type, local.name, count);
    else
        KILN_LINE(e, "%s *restrict %s = (%s *)%s;", c_type, local.name, c_type,
                  kiln_scratch(e, bytes));
    return local;
}

static const char *element_at(kiln_emitter *e, const kiln_local *local, const char **positions) {
    if (!local->rank) return local->name;
    const char *index = positions[0];
    for (int i = 1; i < local->rank; i++)
        index = KILN_FORMAT(e, "(%s) * %" PRId64 " + %s", index, extent(e, local->axes[i]),
                            positions[i]);
    return KILN_FORMAT(e, "%s[%s]", local->name, index);
}

const char *kiln_element(kiln_emitter *e, const kiln_local *local, int axis, const char *position) {
    const char *positions[KILN_MAX_AXES] = {0};
    for (int i = 0; i < local->rank; i++)
        positions[i] = local->axes[i] == axis ? position : kiln_position(e, local->axes[i]);
    return element_at(e, local, positions);
}

kiln_value kiln_local_value(kiln_emitter *e, const kiln_local *local) {
    return (kiln_value){kiln_element(e, local, KILN_NO_AXIS, NULL), local->is_vector};
}

const char *kiln_indexed_element(kiln_emitter *e, const kiln_local *local, const kiln_term *term,
                                 bool *by_lane) {
    kiln_indices at = kiln_indices_of(term);
    kiln_axes targets = kiln_indices_targets(&at);
    const char *positions[KILN_MAX_AXES] = {0};
    *by_lane = false;
    for (int i = 0; i < local->rank; i++) {
        int axis = local->axes[i];
        positions[i] = kiln_position(e, axis);
        if (!kiln_axes_has(targets, axis)) continue;
        kiln_value index = kiln_ordered_operand(e, at.at[kiln_axes_find(at.axes, axis)]);
        *by_lane |= index.is_vector;
        positions[i] = KILN_FORMAT(e, "k_clamp((ix)%s, (ix)%" PRId64 ")", kiln_lane_of(e, index),
                                   extent(e, axis));
    }
    kiln_value element = {element_at(e, local, positions), local->is_vector};
    return *by_lane ? kiln_lane_of(e, element) : element.text;
}

static kiln_value gathered(kiln_emitter *e, const kiln_term *term) {
    const kiln_local *source = &e->locals->of[term->in[0]->id];
    bool vector = kiln_axes_has(term->axes, e->vector_axis), by_lane;
    if (!source->name) return kiln_load(e, e->plan->buffer_of[term->in[0]->id], term, vector);
    const char *element = kiln_indexed_element(e, source, term, &by_lane);
    if (!by_lane) return (kiln_value){element, source->is_vector};
    if (term->type == KILN_TYPE_BOOL) element = KILN_FORMAT(e, "-(%s != 0)", element);
    return (kiln_value){KILN_FORMAT(e, "K_EACH(%s, %s)", kiln_c_type(term->type, true), element),
                        true};
}

static kiln_value computed(kiln_emitter *e, const kiln_term *term) {
    if (!term->open.count) return kiln_leaf_value(e, term);
    if (term->op == KILN_OP_GATHER) return gathered(e, term);
    kiln_value x[KILN_MAX_OPERANDS];
    kiln_type types[KILN_MAX_OPERANDS];
    bool vector = false;
    for (int i = 0; i < term->arity; i++) {
        x[i] = kiln_ordered_operand(e, term->in[i]);
        types[i] = term->in[i]->type;
        vector |= x[i].is_vector;
    }
    return (kiln_value){kiln_spell(e, term->op, term->type, types, x), vector};
}

kiln_value kiln_ordered_operand(kiln_emitter *e, const kiln_term *term) {
    const kiln_local *local = &e->locals->of[term->id];
    if (local->name) return kiln_local_value(e, local);
    kiln_value x = computed(e, term);
    if (term->op == KILN_OP_CONSTANT) return x;
    const char *name = KILN_FORMAT(e, "x%d", e->temporaries++);
    KILN_LINE(e, "const %s %s = %s;", kiln_c_type(term->type, x.is_vector), name, x.text);
    return (kiln_value){name, x.is_vector};
}

void kiln_assign(kiln_emitter *e, const kiln_local *local, kiln_value x) {
    KILN_LINE(e, "%s = %s;", kiln_local_value(e, local).text,
              local->is_vector ? kiln_as_vector(e, x, local->type) : x.text);
}

/* ---- Loops ---- */

void kiln_wait(kiln_emitter *e) {
    if (e->pass->cooperative) kiln_line(e, "__syncthreads();");
}

void kiln_begin_serial(kiln_emitter *e, kiln_axes axes) {
    axes = kiln_axes_minus(axes, e->locals->fixed);
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.ids[i];
        if (count_of(e, axes) <= MOST_UNROLLED && extent(e, axis) <= 8)
            kiln_line(e, e->gpu ? "#pragma unroll" : "#pragma GCC unroll 8");
        KILN_LINE(e, "for (ix i%d = 0; i%d < %" PRId64 "; i%d++) {", axis, axis, extent(e, axis),
                  axis);
    }
}

void kiln_end_serial(kiln_emitter *e, kiln_axes axes) {
    for (int i = kiln_axes_minus(axes, e->locals->fixed).count; i > 0; i--) kiln_line(e, "}");
}

void kiln_begin_each(kiln_emitter *e, kiln_axes axes) {
    axes = kiln_axes_minus(axes, e->locals->fixed);
    if (!e->pass->cooperative || !axes.count) return kiln_begin_serial(e, axes);
    kiln_layout flat = kiln_layout_dense(e->terms, axes, KILN_TYPE_F64);
    KILN_LINE(e, "for (ix k = threadIdx.x; k < %" PRId64 "; k += %d) {", flat.count, KILN_BLOCK);
    for (int i = 0; i < axes.count; i++)
        KILN_LINE(e, "const ix i%d = k / %" PRId64 " %% %" PRId64 ";", axes.ids[i],
                  flat.count ? flat.strides[i] : 1, flat.count ? extent(e, axes.ids[i]) : 1);
}

void kiln_end_each(kiln_emitter *e, kiln_axes axes) {
    if (!e->pass->cooperative || kiln_axes_within(axes, e->locals->fixed))
        return kiln_end_serial(e, axes);
    kiln_line(e, "}");
    kiln_wait(e);
}

void kiln_fill_local(kiln_emitter *e, const kiln_local *local, kiln_axes axes, const kiln_term *x) {
    kiln_begin_each(e, axes);
    kiln_assign(e, local, kiln_ordered_operand(e, x));
    kiln_end_each(e, axes);
}
