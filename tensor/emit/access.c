/* Loads and stores. A load along a contiguous axis may run a little past its end, into memory that
 * exists, and what it finds there is masked; every other position, and every index, is clamped. */
#include "tensor/emit/emitter.h"

#include <inttypes.h>

static const kiln_loop *open_loop(const kiln_emitter *e, int axis) {
    return kiln_loop_along(e->kernel, e->open, axis);
}

const char *kiln_time(kiln_emitter *e) {
    return kiln_argument_name(e, (kiln_kernel_argument){.name = "time", .is_time = true});
}

const char *kiln_position(kiln_emitter *e, int axis) {
    if (kiln_axes_has(e->kernel->body.fixed, axis)) return KILN_FORMAT(e, "(ix)%s", kiln_time(e));
    return axis == e->kernel->row && !open_loop(e, axis) ? "r" : KILN_FORMAT(e, "at%d", axis);
}

/* A CPU's loop over rows goes only over those that exist. */
static bool has_spare_lanes(const kiln_emitter *e, const kiln_statement *s, int axis) {
    const kiln_loop *loop = open_loop(e, axis);
    if (!e->gpu && axis != s->vector_axis) return false;
    return loop ? loop->has_spare : !e->gpu;
}

const char *kiln_guard(kiln_emitter *e, const kiln_statement *s, kiln_axes axes) {
    const char *guard = NULL;
    for (int i = 0; i < axes.count; i++)
        if (has_spare_lanes(e, s, axes.ids[i]))
            guard = kiln_both_hold(e, guard, KILN_FORMAT(e, "ok%d", axes.ids[i]));
    return guard;
}

/* ---- Addresses ---- */

const char *kiln_stride(kiln_emitter *e, const kiln_buffer *buffer, int axis) {
    int64_t stride = kiln_layout_stride(&buffer->layout, axis);
    if (buffer->region == KILN_TEAM || !kiln_axes_has(buffer->varying, axis))
        return KILN_FORMAT(e, "%" PRId64, stride);
    return kiln_number(e, KILN_FORMAT(e, "d%d_%d", kiln_buffer_number(e, buffer), axis), stride);
}

const char *kiln_pointer_at_step(kiln_emitter *e, const kiln_buffer *buffer, bool next) {
    const char *pointer = kiln_pointer(e, buffer, next);
    const kiln_term *scan = e->launch->scan;
    if (!scan || !kiln_axes_has(buffer->layout.axes, scan->axis)) return pointer;
    return KILN_FORMAT(e, "(%s + %s * %s)", pointer, kiln_time(e),
                       kiln_stride(e, buffer, scan->axis));
}

/* A team's array holds only its own rows, and a block's only its own tile. */
static const char *position_in(kiln_emitter *e, const kiln_buffer *buffer, int axis) {
    if (!e->kernel) return KILN_FORMAT(e, "(ix)at%d", axis); /* within a product */
    const kiln_loop *loop = open_loop(e, axis);
    const char *position = kiln_position(e, axis);
    if (buffer->region < KILN_TILE) return position;
    if (axis == e->kernel->row && buffer->region == KILN_TILE) return "(r - top)";
    if (axis == e->kernel->row)
        return loop ? KILN_FORMAT(e, "s%d", (int)(loop - e->kernel->loops)) : "0";
    if (!loop || !loop->is_tiled) return position;
    return KILN_FORMAT(e, "(%s - (ix)blockIdx.y * %" PRId64 ")", position,
                       kiln_loop_extent(loop) * loop->lanes);
}

static const char *add_scaled(kiln_emitter *e, const char *sum, const kiln_buffer *buffer, int axis,
                              const char *position) {
    position = KILN_FORMAT(e, "%s * %s", position, kiln_stride(e, buffer, axis));
    return sum ? KILN_FORMAT(e, "%s + %s", sum, position) : position;
}

const char *kiln_offset(kiln_emitter *e, const kiln_buffer *buffer, kiln_axes axes) {
    const char *sum = NULL;
    for (int i = 0; i < axes.count; i++)
        sum = add_scaled(e, sum, buffer, axes.ids[i], position_in(e, buffer, axes.ids[i]));
    return sum ? sum : "0";
}

/* For each of the buffer's axes, the index that a fetch or scatter has there, if any. */
static void find_indices(kiln_emitter *e, const kiln_statement *s, kiln_expression *indices,
                         kiln_type *types) {
    if (s->kind != KILN_FETCH && s->kind != KILN_SCATTER) return;
    kiln_indices at = kiln_indices_of(s->term);
    kiln_axes targets = kiln_indices_targets(&at);
    for (int i = 0; i < targets.count; i++) {
        const kiln_statement *index = s->in[i + (s->kind == KILN_SCATTER)];
        int place = kiln_axes_find(s->buffer->layout.axes, targets.ids[i]);
        indices[place] = kiln_operand(e, index);
        types[place] = index->type;
    }
}

typedef struct address {
    const char *offset; /* in terms of lane `l`, if it is by lane; of the pack's start, if packed */
    const char *offsets; /* of all a CPU's lanes as one vector, if they fit in 32 bits */
    bool by_lane;
} address;

static bool may_overrun(const kiln_emitter *e, const kiln_statement *s, int axis) {
    const kiln_loop *loop = open_loop(e, axis);
    kiln_region region = kiln_base_of(s->buffer)->region;
    if (region == KILN_TILE || (region == KILN_TEAM && axis == e->kernel->row)) return true;
    if (e->gpu && (region >= KILN_ONE_BLOCK || loop->lanes > KILN_WARP ||
                   (loop->is_tiled && loop->trips > 1)))
        return false;
    return kiln_is_contiguous(s->buffer, axis);
}

static const char *clamped(kiln_emitter *e, const char *position, int axis) {
    return KILN_FORMAT(e, "k_clamp((ix)(%s), (ix)%s)", position, kiln_extent(e, axis));
}

static const char *lanes_along(kiln_emitter *e, const kiln_statement *s, int axis,
                               kiln_expression index, kiln_type type) {
    const char *position =
        index.text ? NULL : KILN_FORMAT(e, "(i32)%s", position_in(e, s->buffer, axis));
    if (index.text) {
        index.text = kiln_convert(e, index, type, KILN_TYPE_I32);
        position = KILN_FORMAT(e, "%s - (i32)%s", kiln_as_vector(e, index, KILN_TYPE_I32),
                               kiln_first_row(e, axis));
    } else if (axis == s->vector_axis) {
        position = KILN_FORMAT(e, "(%s + K_IOTA(vi32))", position);
    }
    bool clamps = index.text || (axis == s->vector_axis && !(s->local && axis == e->kernel->row));
    return clamps ? KILN_FORMAT(e, "k_clamp_v(%s, %s)", position, kiln_extent(e, axis)) : position;
}

static address address_of(kiln_emitter *e, const kiln_statement *s, int packed) {
    const kiln_buffer *buffer = s->buffer;
    kiln_axes axes = buffer->layout.axes;
    kiln_expression indices[KILN_MAX_AXES] = {0};
    kiln_type types[KILN_MAX_AXES] = {0};
    find_indices(e, s, indices, types);
    int along = kiln_axes_find(axes, s->vector_axis);
    bool keeps_lanes_apart = along >= 0 && !indices[along].text && kiln_type_is_real(s->type);
    address a = {.by_lane = s->kind == KILN_SCATTER && s->vector_axis != KILN_NO_AXIS &&
                            !keeps_lanes_apart};
    for (int i = 0; i < axes.count; i++)
        a.by_lane |= indices[i].text ? indices[i].is_vector
                                     : axes.ids[i] == s->vector_axis &&
                                           !kiln_is_contiguous(buffer, axes.ids[i]);
    if (a.by_lane && buffer->layout.count <= INT32_MAX) a.offsets = "(vi32){0}";
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.ids[i];
        const char *position =
            indices[i].text
                ? KILN_FORMAT(e, "%s - %s", kiln_lane_of(e, indices[i]), kiln_first_row(e, axis))
                : position_in(e, buffer, axis);
        bool lanes = !indices[i].text && axis == s->vector_axis && a.by_lane;
        if (lanes) position = KILN_FORMAT(e, "(%s + l)", position);
        if (axis == packed)
            position = KILN_FORMAT(e, "(%s - e%d)", position,
                                   (int)(open_loop(e, axis) - e->kernel->loops));
        if (indices[i].text ||
            (s->kind < KILN_STORE && has_spare_lanes(e, s, axis) &&
             (lanes || !may_overrun(e, s, axis)) && !(s->local && axis == e->kernel->row)))
            position = clamped(e, position, axis);
        a.offset = add_scaled(e, a.offset, buffer, axis, position);
        if (a.offsets)
            a.offsets = KILN_FORMAT(e, "%s + %s * (i32)%s", a.offsets,
                                    lanes_along(e, s, axis, indices[i], types[i]),
                                    kiln_stride(e, buffer, axis));
    }
    if (!a.offset) a.offset = "0";
    return a;
}

/* ---- Loads ---- */

/* Wide rows are read in bursts, between which the hardware's own prefetcher falls idle. */
static void prefetch(kiln_emitter *e, const kiln_statement *s, const char *element) {
    enum { SINGLE_ROWS_AHEAD = 4 };
    int row = e->kernel->row, at_once = e->kernel->spread.rows_at_once;
    if (s->kind != KILN_LOAD || s->local || s->vector_axis == row ||
        (at_once == 1 && kiln_buffer_bytes(s->buffer) < KILN_PREFETCHED_BYTES) ||
        !kiln_axes_has(s->buffer->layout.axes, row) || kiln_axes_has(s->buffer->varying, row))
        return;
    KILN_LINE(e, "__builtin_prefetch(%s + %" PRId64 ");", element,
              kiln_layout_stride(&s->buffer->layout, row) *
                  (at_once > 1 ? at_once : SINGLE_ROWS_AHEAD));
}

/* Whether it takes a short run of a large buffer, at indices that were stored before the loop. */
static bool is_foreseen(const kiln_emitter *e, const kiln_statement *s, const kiln_scope *rows) {
    enum { LONGEST_RUN = 16 }; /* vectors; the hardware follows a longer one by itself */
    if (s->kind != KILN_FETCH || s->local || !s->is_vector || s->scope->parent != rows ||
        s->buffer->layout.dtype || e->kernel->loops[s->scope->loop].axis != s->vector_axis ||
        e->kernel->loops[s->scope->loop].trips > LONGEST_RUN ||
        !kiln_is_contiguous(s->buffer, s->vector_axis) ||
        kiln_buffer_bytes(s->buffer) < KILN_PREFETCHED_TABLE)
        return false;
    for (int i = 0; i < s->in_count; i++) {
        const kiln_statement *index = s->in[i];
        if (index->kind != KILN_LOAD || index->is_vector || !index->is_inlined || !index->local)
            return false;
        for (int j = 0; j < e->kernel->statement_count; j++) {
            const kiln_statement *writer = e->kernel->statements[j];
            if (writer->kind != KILN_LOAD && writer->local == index->local && writer->scope &&
                writer->scope->open >> rows->loop & 1)
                return false;
        }
    }
    return s->in_count > 0;
}

void kiln_prefetch_rows(kiln_emitter *e, const kiln_scope *rows) {
    for (int i = 0; i < e->kernel->statement_count; i++) {
        const kiln_statement *s = e->kernel->statements[i];
        if (s->is_inlined || !is_foreseen(e, s, rows)) continue;
        kiln_open_loop(e, rows->loop, 1);
        kiln_open_loop(e, s->scope->loop, s->scope->unroll);
        const char *offset = address_of(e, s, KILN_NO_AXIS).offset;
        KILN_LINE(e, "__builtin_prefetch(%s + (%s));", kiln_pointer(e, s->buffer, false), offset);
        kiln_close_loop(e, s->scope->loop);
        kiln_close_loop(e, rows->loop);
    }
}

static void prefetch_turn(kiln_emitter *e, const kiln_statement *s, const char *element,
                          const char *in_pack) {
    kiln_prefetch ahead = kiln_prefetch_for(&e->plan->compiler, e->kernel, s);
    if (ahead.axis == KILN_NO_AXIS) return;
    kiln_guarded_line(e, in_pack ? KILN_FORMAT(e, "%s == 0", in_pack) : NULL,
                      KILN_FORMAT(e, "k_prefetch(%s + (i64)%d * %s * %s);", element,
                                  ahead.positions, ahead.axis == e->kernel->row ? "units" : "1",
                                  kiln_stride(e, s->buffer, ahead.axis)));
}

kiln_expression kiln_load(kiln_emitter *e, const kiln_statement *s) {
    bool truth = s->buffer->layout.type == KILN_TYPE_BOOL, in_tile = s->buffer->region == KILN_TILE;
    const char *type = kiln_c_type(truth ? KILN_TYPE_I32 : s->buffer->layout.type, true);
    int packed = kiln_packed_axis(&e->plan->compiler, e->kernel, s);
    address a = address_of(e, s, packed);
    const char *pointer = kiln_pointer(e, s->buffer, false), *text;
    const char *element = KILN_FORMAT(e, "%s + (%s)", pointer, a.offset);
    const char *in_pack =
        packed == KILN_NO_AXIS
            ? NULL
            : KILN_FORMAT(e, "e%d", (int)(open_loop(e, packed) - e->kernel->loops));
    prefetch_turn(e, s, element, in_pack);
    if (s->buffer->layout.dtype) {
        text = kiln_load_compact(e, s->buffer,
                                 (kiln_access){a.offset, in_pack, s->is_vector && !a.by_lane});
        if (s->is_vector && a.by_lane) text = KILN_FORMAT(e, "K_EACH(%s, %s)", type, text);
    } else if (in_pack) {
        text = KILN_FORMAT(e, "k_load%s_pack(%s).at[%s]", in_tile ? "_tile" : "", element, in_pack);
    } else if (e->gpu && !e->kernel->spread.one_block && !s->local && !in_tile) {
        text = KILN_FORMAT(e, "k_load(%s)", element);
    } else if (!s->is_vector) {
        text = KILN_FORMAT(e, "(*(%s))", element);
    } else if (a.by_lane) {
        text = a.offsets ? KILN_FORMAT(e, "K_GATHER(%s, %s, %s)", type, pointer, a.offsets)
                         : KILN_FORMAT(e, "K_EACH(%s, *(%s))", type, element);
    } else {
        prefetch(e, s, element);
        text = KILN_FORMAT(e, "K_LOAD(%s, %s)", type, element);
    }
    if (truth && s->is_vector) text = KILN_FORMAT(e, "__builtin_convertvector(-%s, vbool)", text);
    return (kiln_expression){text, s->is_vector};
}

/* ---- Stores ---- */

/* Which lanes of the current vector or pack exist, as two arguments. A team's array has room for
 * all of a vector's. */
static const char *lane_range(kiln_emitter *e, const kiln_statement *s, int axis) {
    if (s->local && s->kind == KILN_STORE &&
        (axis == e->kernel->row || axis == s->local->innermost))
        return "0, 64";
    if (axis == e->kernel->row) return "lo, hi";
    const kiln_loop *loop = open_loop(e, axis);
    if (!loop->has_spare) return "0, 64";
    const char *first = e->gpu
                            ? KILN_FORMAT(e, "(at%d - e%d)", axis, (int)(loop - e->kernel->loops))
                            : KILN_FORMAT(e, "at%d", axis);
    return KILN_FORMAT(e, "0, %" PRId64 " - %s", e->terms->axes[axis].local, first);
}

/* Of the lanes, teams and tiles that all hold one element, the first writes it. */
static const char *writer(kiln_emitter *e, const kiln_statement *s, kiln_axes axes) {
    const kiln_kernel *k = e->kernel;
    const char *guard = s->writer_period > s->writers
                            ? KILN_FORMAT(e, "lane %% %d < %d", s->writer_period, s->writers)
                            : NULL;
    if (s->local) return guard;
    if (!s->owner || !k->walk)
        guard = kiln_both_hold(e, guard, e->gpu ? "blockIdx.x == 0 && team == 0" : "thread == 0");
    for (int i = 0; s->owner && i < k->rows.count; i++) {
        int axis = k->rows.ids[i];
        if (!kiln_axes_has(axes, axis))
            guard = kiln_both_hold(e, guard, KILN_FORMAT(e, "%s == 0", kiln_position(e, axis)));
        else if (kiln_may_be_empty(e, axis))
            guard = kiln_both_hold(e, guard, KILN_FORMAT(e, "%s > 0", kiln_extent(e, axis)));
    }
    bool in_every_tile = k->spread.tiles > 1 && !kiln_axes_has(axes, k->spread.tiled) && !s->sum;
    return kiln_both_hold(e, guard, in_every_tile ? "blockIdx.y == 0" : NULL);
}

bool kiln_stores_packs(const kiln_emitter *e, const kiln_statement *s) {
    return (s->kind == KILN_STORE || s->kind == KILN_SCATTER) && s->scope->loop >= 0 &&
           kiln_packed_axis(&e->plan->compiler, e->kernel, s) ==
               e->kernel->loops[s->scope->loop].axis;
}

static void store_pack(kiln_emitter *e, const kiln_statement *s, const char *pointer, const char *x,
                       const char *wanted) {
    kiln_axes axes = s->kind == KILN_SCATTER ? s->term->over : s->term->axes;
    int loop = s->scope->loop, axis = e->kernel->loops[loop].axis;
    const char *guard =
        kiln_both_hold(e, KILN_FORMAT(e, "e%d == %d", loop, e->kernel->loops[loop].pack - 1),
                       kiln_both_hold(e, wanted, kiln_guard(e, s, kiln_axes_without(axes, axis))));
    KILN_LINE(e, "p%d.at[e%d] = %s;", s->number, loop, x);
    kiln_guarded_line(e, kiln_both_hold(e, guard, writer(e, s, axes)),
                      KILN_FORMAT(e, "k_store_pack(%s + (%s), p%d, %s);", pointer,
                                  address_of(e, s, axis).offset, s->number,
                                  lane_range(e, s, axis)));
}

/* Where a warp or a tile puts its part of a sum. */
static const char *destination(kiln_emitter *e, const kiln_statement *s) {
    if (s->local && s->local->parts > 1)
        return KILN_FORMAT(e, "(%s + lane / 32 * %" PRId64 ")", kiln_pointer(e, s->buffer, false),
                           s->local->part_stride);
    if (!s->sum) return kiln_pointer(e, s->buffer, s->term->op == KILN_OP_NEXT && !s->local);
    const char *count = kiln_argument_name(
        e, (kiln_kernel_argument){.name = KILN_FORMAT(e, "m%d", kiln_buffer_number(e, s->buffer)),
                                  .value = s->buffer->layout.count});
    return KILN_FORMAT(e, "(%s + blockIdx.y * %s)", kiln_pointer(e, s->sum->partials, false),
                       count);
}

void kiln_store(kiln_emitter *e, const kiln_statement *s) {
    kiln_type type = s->type == KILN_TYPE_BOOL ? KILN_TYPE_I32 : s->type;
    kiln_expression x = kiln_operand(e, s->in[0]);
    x.text = kiln_convert(e, x, s->type, type);
    const char *pointer = destination(e, s), *guard = writer(e, s, s->term->axes), *line;
    if (kiln_stores_packs(e, s)) return store_pack(e, s, pointer, x.text, NULL);
    address a = address_of(e, s, KILN_NO_AXIS);
    if (s->vector_axis == KILN_NO_AXIS) {
        guard = kiln_both_hold(
            e,
            kiln_guard(e, s,
                       s->local ? kiln_axes_without(s->term->axes, e->kernel->row) : s->term->axes),
            guard);
        line = KILN_FORMAT(e, "%s[%s] = %s;", pointer, a.offset, x.text);
    } else if (a.by_lane) {
        line = KILN_FORMAT(e, "K_FOR_LANES(%s) %s[%s] = %s;", lane_range(e, s, s->vector_axis),
                           pointer, a.offset, kiln_lane_of(e, x));
    } else {
        line = KILN_FORMAT(e, "K_STORE(%s + (%s), %s, %s);", pointer, a.offset,
                           kiln_as_vector(e, x, type), lane_range(e, s, s->vector_axis));
    }
    kiln_guarded_line(e, guard, line);
}

/* A CPU's vector that goes to neighbours within one row of the table. */
static const char *to_row(kiln_emitter *e, const kiln_statement *s, kiln_expression x,
                          const char *first) {
    kiln_type type = s->buffer->layout.type;
    x.text = kiln_convert(e, x, s->in[0]->type, type);
    const char *vector = kiln_as_vector(e, x, type);
    if (s->term->op == KILN_OP_SCATTER)
        vector = KILN_FORMAT(e, "K_LOAD(%s, %s) + %s", kiln_c_type(type, true), first, vector);
    return KILN_FORMAT(e, "K_STORE(%s, %s, %s);", first, vector, lane_range(e, s, s->vector_axis));
}

void kiln_scatter(kiln_emitter *e, const kiln_statement *s) {
    kiln_expression x = kiln_operand(e, s->in[0]);
    const char *pointer = kiln_pointer(e, s->buffer, false), *guard = writer(e, s, s->term->over);
    const char *wanted = s->term->op == KILN_OP_PUT && s->in_count > 1
                             ? KILN_FORMAT(e, "%s >= 0", kiln_lane_of(e, kiln_operand(e, s->in[1])))
                             : NULL;
    if (kiln_stores_packs(e, s)) return store_pack(e, s, pointer, x.text, wanted);
    address a = address_of(e, s, KILN_NO_AXIS);
    const char *line = KILN_FORMAT(e, "%s[%s] %s %s;", pointer, a.offset,
                                   s->term->op == KILN_OP_PUT ? "=" : "+=", kiln_lane_of(e, x));
    bool in_row = !a.by_lane && s->vector_axis != KILN_NO_AXIS;
    if (in_row) line = to_row(e, s, x, KILN_FORMAT(e, "%s + (%s)", pointer, a.offset));
    if (wanted) line = KILN_FORMAT(e, "if (%s) %s", wanted, line);
    if (!a.by_lane)
        guard = kiln_both_hold(e, in_row ? NULL : kiln_guard(e, s, s->term->over), guard);
    else if (a.offsets && s->term->op == KILN_OP_SCATTER)
        line = KILN_FORMAT(e, "K_SCATTER(%s, %s, %s, %s);", pointer, a.offsets,
                           kiln_as_vector(e, x, s->in[0]->type), lane_range(e, s, s->vector_axis));
    else
        line = KILN_FORMAT(e, "K_FOR_LANES(%s) %s", lane_range(e, s, s->vector_axis), line);
    kiln_guarded_line(e, guard, line);
}
