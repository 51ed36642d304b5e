/* The walk of a pass between products, as the functions that kernels/cuda_paired.h takes. */
#include "tensor/emit/emitter.h"
#include "tensor/schedule/paired.h"

#include <inttypes.h>

static const char *address_in(kiln_emitter *e, const char *start, const kiln_buffer *buffer,
                              int axis, int depth) {
    return KILN_FORMAT(e, "%s + (i64)at * %s + (i64)k * %s", start, kiln_stride(e, buffer, axis),
                       kiln_stride(e, buffer, depth));
}

static void emit_operand(kiln_emitter *e, const char *name, const kiln_buffer *buffer, int axis,
                         int depth) {
    KILN_LINE(e, "auto %s = [&](int at, int k) { return %s; };", name,
              address_in(e, kiln_pointer(e, buffer, false), buffer, axis, depth));
}

static void emit_keep(kiln_emitter *e, const char *name, const kiln_split_sum *sum, int axis,
                      int depth) {
    KILN_LINE(e, "auto %s = [&](int at, int k, f32 value) {", name);
    if (sum) {
        const kiln_buffer *buffer = sum->term->buffer;
        const char *start =
            sum->partials
                ? KILN_FORMAT(e, "%s + blockIdx.%c * %s", kiln_pointer(e, sum->partials, false),
                              sum->accumulator ? 'x' : 'y',
                              kiln_given(e, "m", buffer, buffer->layout.count))
                : kiln_pointer(e, buffer, false);
        KILN_LINE(e, "*(%s) = value;", address_in(e, start, buffer, axis, depth));
    }
    kiln_line(e, "};");
}

/* A lane stands for a pack of columns. Only a near prefetch needs an address that exists. */
static void emit_expect(kiln_emitter *e, const kiln_pairing *pair) {
    const kiln_kernel *k = e->kernel;
    KILN_LINE(e, "auto expect = [&](ix r, bool near) {");
    kiln_line(e, "u32 touched = 0;");
    KILN_LINE(e, "const ix at%d = k_clamp((ix)(blockIdx.y * %d + 4 * lane), (ix)%" PRId64 ");",
              pair->columns, k->spread.tile_width, e->terms->axes[pair->columns].local);
    for (int i = 0; i < k->body.reads.count; i++) {
        const kiln_buffer *buffer = k->body.reads.items[i]->buffer;
        kiln_axes axes = buffer->layout.axes;
        if (buffer == pair->product->buffer || buffer->bitmaps.levels ||
            !kiln_axes_has(axes, pair->rows) || !kiln_axes_within(axes, pair->product->axes))
            continue;
        KILN_LINE(e, "touched |= k_expect(%s + (%s), near);", kiln_pointer(e, buffer, false),
                  kiln_offset(e, buffer, axes));
    }
    kiln_line(e, "return touched;");
    kiln_line(e, "};");
}

/* Whether so many neighbours along the axis can be loaded at once. */
static bool loads_together(const kiln_buffer *buffer, int axis, int other, int count) {
    return kiln_is_contiguous(buffer, axis) &&
           (kiln_layout_stride(&buffer->layout, other) | buffer->start) % count == 0;
}

void kiln_emit_paired_walk(kiln_emitter *e) {
    const kiln_pairing *pair = e->launch->passes[0]->pairing;
    const kiln_kernel *k = e->kernel;
    const kiln_buffer *x = pair->x->buffer;
    bool packed = loads_together(x, pair->depth, pair->rows, kiln_pack_size(e->terms));
    bool in_pairs = loads_together(pair->w->buffer, pair->columns, pair->depth, 2) &&
                    e->terms->axes[pair->columns].local % 2 == 0;
    emit_operand(e, "x", x, pair->rows, pair->depth);
    emit_operand(e, "w", pair->w->buffer, pair->columns, pair->depth);
    emit_keep(e, "keep_row", pair->by_rows, pair->rows, pair->depth);
    emit_keep(e, "keep_column", pair->by_columns, pair->columns, pair->depth);
    emit_expect(e, pair);
    kiln_line(e, "auto pass = [&](ix at, int top, f32 *tile) {");
    kiln_emit_turn(e);
    kiln_line(e, "};");
    KILN_LINE(e,
              "k_paired_products<%d, %d, %s, %d, %" PRId64 ", %d, %d, %d, %d, %d>::run(%s, %" PRId64
              ", x, w, keep_row, keep_column, expect, pass);",
              kiln_tf32_parts(&e->plan->compiler.machine), k->spread.tile_width,
              kiln_stride(e, &pair->tile, pair->rows), k->threads / k->spread.lanes,
              e->terms->axes[pair->depth].size, packed, in_pairs,
              k->row_work.instructions < KILN_SHORT_LOOP, pair->by_rows != NULL,
              pair->by_columns != NULL, kiln_extent(e, pair->rows),
              e->terms->axes[pair->columns].local);
}
