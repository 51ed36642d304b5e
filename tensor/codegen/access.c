/* Loads and stores. A load along a contiguous axis may run past its end, into memory that exists,
 * and what it finds there is masked; every other position, and every index, is clamped. */
#include "tensor/codegen/emitter.h"

#include <inttypes.h>

const char *kiln_position(kiln_emitter *e, int axis) {
    bool first_row = axis == e->pass->row && !kiln_axes_has(e->scope->open, axis);
    return first_row ? "r" : KILN_FORMAT(e, "i%d", axis);
}

static bool has_spare_lanes(const kiln_emitter *e, int axis) {
    if (axis == e->pass->row) return e->pass->rows_at_once > 1;
    return kiln_axes_has(e->pass->laned, axis) &&
           kiln_local_extent(e->plan, e->pass, axis) * e->pass->lanes * e->pass->tiles !=
               e->terms->axes[axis].local;
}

const char *kiln_guard(kiln_emitter *e, kiln_axes axes) {
    const char *guard = NULL;
    for (int i = 0; i < axes.count; i++) {
        if (!has_spare_lanes(e, axes.ids[i]) || (!e->gpu && axes.ids[i] != e->vector_axis))
            continue;
        guard = guard ? KILN_FORMAT(e, "%s && ok%d", guard, axes.ids[i])
                      : KILN_FORMAT(e, "ok%d", axes.ids[i]);
    }
    return guard;
}

static const char *stride_of(kiln_emitter *e, const kiln_buffer *buffer, int axis) {
    int64_t stride = kiln_layout_stride(&buffer->layout, axis);
    if (!kiln_axes_has(buffer->varying, axis)) return KILN_FORMAT(e, "%" PRId64, stride);
    return kiln_number(e, KILN_FORMAT(e, "d%d_%d", buffer->number, axis), stride);
}

static const char *add_scaled(kiln_emitter *e, const char *sum, const kiln_buffer *buffer, int axis,
                              const char *position) {
    position = KILN_FORMAT(e, "%s * %s", position, stride_of(e, buffer, axis));
    return sum ? KILN_FORMAT(e, "%s + %s", sum, position) : position;
}

const char *kiln_offset(kiln_emitter *e, const kiln_buffer *buffer, kiln_axes axes) {
    const char *sum = NULL;
    for (int i = 0; i < axes.count; i++)
        sum = add_scaled(e, sum, buffer, axes.ids[i], kiln_position(e, axes.ids[i]));
    return sum ? sum : "0";
}

static bool is_unit(const kiln_buffer *buffer, int axis) {
    return kiln_layout_stride(&buffer->layout, axis) == 1 && !kiln_axes_has(buffer->varying, axis);
}

typedef struct address {
    const char *offset; /* in terms of lane `l`, if it is by lane */
    bool by_lane;
    kiln_axes direct; /* the axes that are at their current positions */
} address;

static const char *clamped(kiln_emitter *e, const char *position, int axis) {
    return KILN_FORMAT(e, "k_clamp((ix)(%s), (ix)%s)", position, kiln_extent(e, axis));
}

/* `indexed` is the gather, scatter or put that gives the indices, or NULL. */
static address address_of(kiln_emitter *e, const kiln_buffer *buffer, const kiln_term *indexed,
                          bool by_lane) {
    kiln_axes axes = buffer->layout.axes, targets = {0};
    kiln_value values[KILN_MAX_AXES] = {0};
    if (indexed) {
        kiln_indices at = kiln_indices_of(indexed);
        targets = kiln_indices_targets(&at);
    }
    address a = {.by_lane = by_lane, .direct = kiln_axes_minus(axes, targets)};
    for (int i = 0; i < axes.count; i++) {
        if (indexed && kiln_axes_has(targets, axes.ids[i]))
            values[i] = kiln_operand(e, indexed->in[1 + i]);
        a.by_lane |= values[i].text
                         ? values[i].is_vector
                         : axes.ids[i] == e->vector_axis && !is_unit(buffer, axes.ids[i]);
    }
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.ids[i];
        const char *position = values[i].text ? kiln_lane_of(e, values[i]) : kiln_position(e, axis);
        if (values[i].text) position = KILN_FORMAT(e, "%s - %s", position, kiln_first_row(e, axis));
        bool lanes = !values[i].text && axis == e->vector_axis && a.by_lane;
        if (lanes) position = KILN_FORMAT(e, "(%s + l)", position);
        bool may_overrun = is_unit(buffer, axis) && buffer->region != KILN_ON_CHIP;
        if (values[i].text || (!may_overrun && has_spare_lanes(e, axis) && (e->gpu || lanes)))
            position = clamped(e, position, axis);
        a.offset = add_scaled(e, a.offset, buffer, axis, position);
    }
    if (!a.offset) a.offset = "0";
    return a;
}

/* The offsets of all a CPU's lanes as one vector, or NULL if they may not fit in 32 bits. */
static const char *lane_offsets(kiln_emitter *e, const kiln_buffer *buffer,
                                const kiln_term *indexed) {
    kiln_indices at = {.axes = buffer->layout.axes};
    if (indexed) at = kiln_indices_of(indexed);
    kiln_axes targets = indexed ? kiln_indices_targets(&at) : (kiln_axes){0};
    if (buffer->layout.count > INT32_MAX) return NULL;
    const char *sum = "(vi32){0}";
    for (int i = 0; i < at.axes.count; i++) {
        int axis = at.axes.ids[i];
        const char *position = KILN_FORMAT(e, "(i32)%s", kiln_position(e, axis));
        if (indexed && kiln_axes_has(targets, axis)) {
            kiln_value index = kiln_operand(e, at.at[i]);
            index.text = kiln_convert(e, index, at.at[i]->type, KILN_TYPE_I32);
            position = KILN_FORMAT(e, "%s - (i32)%s", kiln_as_vector(e, index, KILN_TYPE_I32),
                                   kiln_first_row(e, axis));
        } else if (axis == e->vector_axis) {
            position = KILN_FORMAT(e, "%s + K_IOTA(vi32)", position);
        }
        if (kiln_axes_has(targets, axis) || axis == e->vector_axis)
            position = KILN_FORMAT(e, "k_clamp_v(%s, %s)", position, kiln_extent(e, axis));
        sum = KILN_FORMAT(e, "%s + %s * (i32)%s", sum, position, stride_of(e, buffer, axis));
    }
    return sum;
}

/* The axis along which a GPU thread can move 16 bytes of this buffer at once, or KILN_NO_AXIS. */
static int packed_axis(const kiln_emitter *e, const kiln_buffer *buffer, kiln_axes direct) {
    int pack = kiln_pack_size(e->plan), found = KILN_NO_AXIS;
    if (!e->gpu || e->pass->one_block || kiln_type_bytes(buffer->layout.type) * pack != 16)
        return found;
    for (int i = 0; i < buffer->layout.axes.count; i++) {
        int axis = buffer->layout.axes.ids[i];
        bool in_packs = kiln_axes_has(e->pass->packed, axis) ||
                        (axis == e->pass->row && e->pass->rows_at_once > 1);
        if (in_packs && is_unit(buffer, axis) && kiln_axes_has(direct, axis) &&
            found == KILN_NO_AXIS)
            found = axis;
        else if (buffer->layout.strides[i] % pack)
            return KILN_NO_AXIS;
    }
    return found;
}

static const char *place_in_pack(kiln_emitter *e, int axis) {
    return KILN_FORMAT(e, "%c%d", axis == e->pass->row ? 's' : 'e', axis);
}

/* Wide rows are read in bursts, between which the hardware's own prefetcher falls idle. */
static void prefetch(kiln_emitter *e, const kiln_buffer *buffer, const char *element) {
    int row = e->pass->row;
    if (e->vector_axis == row || !kiln_axes_has(buffer->layout.axes, row) ||
        kiln_axes_has(buffer->varying, row))
        return;
    KILN_LINE(e, "__builtin_prefetch(%s + %" PRId64 ");", element,
              kiln_layout_stride(&buffer->layout, row) * e->pass->rows_at_once);
}

kiln_value kiln_load(kiln_emitter *e, const kiln_buffer *buffer, const kiln_term *gather,
                     bool vector) {
    bool truth = buffer->layout.type == KILN_TYPE_BOOL;
    const char *type = kiln_c_type(truth ? KILN_TYPE_I32 : buffer->layout.type, true);
    address a = address_of(e, buffer, gather, false);
    const char *element = KILN_FORMAT(e, "%s + (%s)", kiln_pointer(e, buffer, false), a.offset),
               *text;
    int packed = packed_axis(e, buffer, a.direct);
    if (packed != KILN_NO_AXIS) {
        const char *within = place_in_pack(e, packed);
        text = KILN_FORMAT(e, "k_load_pack(%s + (%s - %s)).at[%s]", kiln_pointer(e, buffer, false),
                           a.offset, within, within);
    } else if (e->gpu && !e->pass->one_block) {
        text = KILN_FORMAT(e, "k_load(%s)", element);
    } else if (!vector) {
        text = KILN_FORMAT(e, "*(%s)", element);
    } else if (a.by_lane) {
        const char *offsets = lane_offsets(e, buffer, gather);
        text = offsets ? KILN_FORMAT(e, "K_GATHER(%s, %s, %s)", type,
                                     kiln_pointer(e, buffer, false), offsets)
                       : KILN_FORMAT(e, "K_EACH(%s, *(%s))", type, element);
    } else {
        if (!gather) prefetch(e, buffer, element);
        text = KILN_FORMAT(e, "K_LOAD(%s, %s)", type, element);
    }
    if (truth && vector) text = KILN_FORMAT(e, "__builtin_convertvector(-%s, vbool)", text);
    return (kiln_value){text, vector};
}

/* Which lanes of the current vector or pack exist, as two arguments. */
static const char *lane_range(kiln_emitter *e, int axis) {
    if (axis == e->pass->row) return "lo, hi";
    if (!has_spare_lanes(e, axis)) return "0, 64";
    const char *first =
        e->gpu ? KILN_FORMAT(e, "(i%d - e%d)", axis, axis) : KILN_FORMAT(e, "i%d", axis);
    return KILN_FORMAT(e, "0, %" PRId64 " - %s", e->terms->axes[axis].local, first);
}

static const char *both(kiln_emitter *e, const char *a, const char *b) {
    return a && b ? KILN_FORMAT(e, "%s && %s", a, b) : a ? a : b;
}

/* Of the threads that all hold one element, the first writes it. */
static const char *owner(kiln_emitter *e, kiln_axes axes) {
    if (!e->gpu || kiln_laned_axis(e->pass, axes) != KILN_NO_AXIS) return NULL;
    const char *first = !kiln_axes_has(axes, e->pass->row) ? "thread == 0"
                        : e->pass->lanes > 1               ? "lane == 0"
                                                           : NULL;
    return both(e, first, e->pass->tiles > 1 ? "blockIdx.y == 0" : NULL);
}

static void guarded_line(kiln_emitter *e, const char *guard, const char *line) {
    if (guard)
        KILN_LINE(e, "if (%s) %s", guard, line);
    else
        kiln_line(e, line);
}

void kiln_store(kiln_emitter *e, const kiln_statement *s, kiln_value x) {
    const kiln_term *term = s->term;
    const kiln_buffer *buffer = e->plan->buffer_of[term->id];
    const char *pointer = kiln_pointer(e, buffer, term->op == KILN_OP_NEXT);
    kiln_type type = term->type == KILN_TYPE_BOOL ? KILN_TYPE_I32 : term->type;
    x.text = kiln_convert(e, x, term->type, type);
    address a = address_of(e, buffer, NULL, false);
    int packed = packed_axis(e, buffer, a.direct);
    if (e->vector_axis != KILN_NO_AXIS && a.by_lane) {
        KILN_LINE(e, "K_FOR_LANES(%s) %s[%s] = %s;", lane_range(e, e->vector_axis), pointer,
                  a.offset, kiln_lane_of(e, x));
    } else if (e->vector_axis != KILN_NO_AXIS) {
        KILN_LINE(e, "K_STORE(%s + (%s), %s, %s);", pointer, a.offset, kiln_as_vector(e, x, type),
                  lane_range(e, e->vector_axis));
    } else if (packed != KILN_NO_AXIS && packed == e->scope->axis) {
        const char *within = place_in_pack(e, packed);
        KILN_LINE(e, "p%d.at[%s] = %s;", s->number, within, x.text);
        guarded_line(e,
                     both(e, KILN_FORMAT(e, "%s == %d", within, kiln_pack_size(e->plan) - 1),
                          owner(e, term->axes)),
                     KILN_FORMAT(e, "k_store_pack(%s + (%s - %s), p%d, %s);", pointer, a.offset,
                                 within, s->number, lane_range(e, packed)));
    } else {
        guarded_line(e, both(e, kiln_guard(e, term->axes), owner(e, term->axes)),
                     KILN_FORMAT(e, "%s[%s] = %s;", pointer, a.offset, x.text));
    }
}

void kiln_store_indexed(kiln_emitter *e, const kiln_term *term, kiln_value x) {
    const kiln_buffer *buffer = e->plan->buffer_of[term->id];
    const char *offsets = e->vector_axis != KILN_NO_AXIS && term->op == KILN_OP_SCATTER
                              ? lane_offsets(e, buffer, term)
                              : NULL;
    if (offsets)
        return KILN_LINE(e, "K_SCATTER(%s, %s, %s, %s);", kiln_pointer(e, buffer, false), offsets,
                         kiln_as_vector(e, x, term->in[0]->type), lane_range(e, e->vector_axis));
    address a = address_of(e, buffer, term, e->vector_axis != KILN_NO_AXIS);
    const char *line = KILN_FORMAT(e, "%s[%s] %s %s;", kiln_pointer(e, buffer, false), a.offset,
                                   term->op == KILN_OP_PUT ? "=" : "+=", kiln_lane_of(e, x));
    if (a.by_lane)
        KILN_LINE(e, "K_FOR_LANES(%s) %s", lane_range(e, e->vector_axis), line);
    else
        guarded_line(e, both(e, kiln_guard(e, term->over), owner(e, term->over)), line);
}
