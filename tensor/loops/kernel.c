/* Questions about a kernel that its stages, and the emitter, share. */
#include "tensor/loops/kernel.h"

#include <math.h>

int kiln_body_find(const kiln_body *body, const kiln_term *term) {
    for (int low = 0, high = body->terms.count; low < high;) {
        int middle = (low + high) / 2;
        if (body->terms.items[middle]->id == term->id) return middle;
        if (body->terms.items[middle]->id < term->id)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

int64_t kiln_slot_count(const kiln_kernel *kernel, kiln_loops loops) {
    double count = 1;
    KILN_EACH_LOOP(n, loops) count *= fmax(1, (double)kiln_loop_extent(&kernel->loops[n]));
    return (int64_t)fmin(count, 0x1p50);
}

/* A scan's weights repay their registers at every step, so they may have more. */
bool kiln_is_in_registers(const kiln_kernel *kernel, const kiln_statement *s) {
    bool is_weight = s->kind == KILN_LOAD && kiln_is_scan(kernel);
    return kiln_slot_count(kernel, s->slots) <=
           (is_weight ? KILN_MOST_WEIGHT_SLOTS : KILN_MOST_SLOTS);
}

const kiln_loop *kiln_loop_along(const kiln_kernel *kernel, kiln_loops loops, int axis) {
    KILN_EACH_LOOP(n, loops)
    if (kernel->loops[n].axis == axis) return &kernel->loops[n];
    return NULL;
}

const kiln_loop *kiln_laned_loop(const kiln_kernel *kernel, kiln_loops loops) {
    KILN_EACH_LOOP(n, loops)
    if (kernel->loops[n].lanes > 1) return &kernel->loops[n];
    return NULL;
}

double kiln_row_count(const kiln_terms *terms, const kiln_kernel *kernel) {
    if (kernel->row == KILN_NO_AXIS) return 1;
    return kiln_axes_volume(terms, kiln_axes_without(kernel->rows, kernel->row)) *
           ceil((double)terms->axes[kernel->row].nominal / kernel->spread.rows_at_once);
}

int kiln_register_limit(const kiln_kernel *kernel) {
    int share = KILN_REGISTER_FILE / kernel->threads / 8 * 8;
    return share < KILN_THREAD_REGISTERS ? share : KILN_THREAD_REGISTERS;
}

int64_t kiln_shared_limit(const kiln_kernel *kernel) {
    return KILN_BLOCK_SHARED - (kernel->spread.one_block ? KILN_ONE_BLOCK_SHARED : 0);
}

int kiln_resident_blocks(const kiln_kernel *kernel) {
    double registers = fmin(kernel->registers, kiln_register_limit(kernel));
    double threads = fmin(KILN_RESIDENT_THREADS, KILN_REGISTER_FILE / registers);
    double blocks = fmin(threads / kernel->threads, KILN_RESIDENT_BLOCKS);
    return (int)fmax(1, fmin(blocks, KILN_SHARED_MEMORY / (double)(kernel->shared_bytes + 1)));
}

int kiln_packed_axis(const kiln_compiler *compiler, const kiln_kernel *kernel,
                     const kiln_statement *s) {
    const kiln_layout *layout = &s->buffer->layout;
    int pack = kiln_pack_size(compiler->terms), found = KILN_NO_AXIS;
    bool puts = s->kind == KILN_SCATTER && s->term->op == KILN_OP_PUT;
    bool is_indexed = puts || s->kind == KILN_FETCH;
    if (!compiler->machine.gpu || kernel->spread.one_block || s->local ||
        (s->kind == KILN_SCATTER && !puts) || s->sum ||
        kiln_type_bytes(layout->type) * pack != KILN_PACK_BYTES || s->buffer->start % pack)
        return found;
    kiln_axes direct = layout->axes;
    if (is_indexed) {
        kiln_indices at = kiln_indices_of(s->term);
        direct = kiln_axes_minus(direct, kiln_indices_targets(&at));
    }
    for (int i = 0; i < layout->axes.count; i++) {
        int axis = layout->axes.ids[i];
        const kiln_loop *loop = kiln_loop_along(kernel, s->loops, axis);
        if (loop && loop->pack == pack && kiln_is_contiguous(s->buffer, axis) &&
            kiln_axes_has(direct, axis) && found == KILN_NO_AXIS)
            found = axis;
        else if (layout->strides[i] % pack)
            return KILN_NO_AXIS;
    }
    for (int i = puts; is_indexed && i < s->in_count; i++)
        if (kiln_axes_has(s->in[i]->term->axes, found)) return KILN_NO_AXIS;
    return found;
}

kiln_prefetch kiln_prefetch_for(const kiln_compiler *compiler, const kiln_kernel *kernel,
                                const kiln_statement *s) {
    enum { STEPS_AHEAD = 4 };
    const kiln_tally *row = &kernel->row_work;
    kiln_prefetch ahead = {KILN_NO_AXIS, 1};
    if (!compiler->machine.gpu || kernel->spread.tile_width || s->kind != KILN_LOAD || s->local ||
        !s->owner || s->buffer->bitmaps.levels ||
        kiln_buffer_bytes(s->buffer) < KILN_PREFETCHED_BYTES)
        return ahead;
    if (s->owner->kind == KILN_SCAN)
        ahead = (kiln_prefetch){s->owner->term->axis,
                                s->owner->term->value ? -STEPS_AHEAD : STEPS_AHEAD};
    KILN_EACH_LOOP(n, s->loops & ~kernel->indexed)
    if (ahead.axis == KILN_NO_AXIS && row->barriers > 0 && kernel->loops[n].lanes == 1 &&
        !kernel->loops[n].is_row)
        ahead.axis = kernel->loops[n].axis;
    if (ahead.axis != KILN_NO_AXIS && kiln_is_contiguous(s->buffer, ahead.axis))
        ahead.axis = KILN_NO_AXIS;
    else if (ahead.axis == KILN_NO_AXIS && kernel->rows.count == 1 && !kernel->segments &&
             row->instructions * kernel->spread.lanes >
                 1.25 * kiln_bytes_as_instructions(&compiler->machine, row->bytes))
        ahead = (kiln_prefetch){kernel->row, kernel->spread.rows_at_once};
    if (!kiln_axes_has(s->buffer->layout.axes, ahead.axis)) ahead.axis = KILN_NO_AXIS;
    return ahead;
}

bool kiln_has_vector_form(const kiln_terms *terms, const kiln_statement *s) {
    const kiln_op_row *row = &kiln_ops[s->term->op];
    if (!row->vector || (!row->spelling && s->type != terms->real)) return false;
    return !kiln_op_is_draw(s->term->op) ||
           (s->in[1]->type == KILN_TYPE_I32 && !s->in[2]->is_vector && !s->in[3]->is_vector);
}
