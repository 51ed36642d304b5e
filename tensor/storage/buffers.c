/* Making buffers and views, and the order of their axes. */
#include "tensor/storage/buffer.h"

#include "tensor/terms/affine.h"

enum { LONGEST_COLUMNS = 16384 }; /* an axis that is no plate's holds rows if it is longer */

int kiln_pack_size(const kiln_terms *terms) {
    return KILN_PACK_BYTES / kiln_type_bytes(terms->real);
}

bool kiln_is_contiguous(const kiln_buffer *buffer, int axis) {
    return kiln_layout_stride(&buffer->layout, axis) == 1 && !kiln_axes_has(buffer->varying, axis);
}

bool kiln_same_strides(const kiln_buffer *a, const kiln_buffer *b) {
    bool same = kiln_axes_equal(a->layout.axes, b->layout.axes);
    for (int i = 0; same && i < a->layout.axes.count; i++)
        same = a->layout.strides[i] == b->layout.strides[i];
    return same;
}

/* ---- Orders ---- */

typedef enum role { TIME, PLATE, EVENT } role;

static role role_of(const kiln_terms *terms, int axis) {
    if (terms->axes[axis].laid_out_as) axis = terms->axes[axis].laid_out_as - 1;
    int label = terms->axes[axis].label;
    if (terms->axes[axis].is_stepwise) return TIME;
    return label < 0 ? EVENT : terms->graph->plates[label].is_scanned ? TIME : PLATE;
}

static kiln_axes having_role(const kiln_terms *terms, kiln_axes axes, role wanted) {
    kiln_axes found = {0};
    for (int i = 0; i < axes.count; i++)
        if (role_of(terms, axes.ids[i]) == wanted) found.ids[found.count++] = axes.ids[i];
    return found;
}

static bool lies_outside(const kiln_terms *terms, int a, int b) {
    if (role_of(terms, a) != role_of(terms, b)) return role_of(terms, a) < role_of(terms, b);
    int64_t longer = terms->axes[a].nominal - terms->axes[b].nominal;
    return role_of(terms, a) == EVENT ? longer <= 0 : longer > 0;
}

kiln_order kiln_merging_order(const kiln_terms *terms, kiln_axes axes) {
    kiln_order order = {0};
    for (int i = 0; i < axes.count; i++) {
        int at = order.count++;
        for (; at > 0 && lies_outside(terms, axes.ids[i], order.axes[at - 1]); at--)
            order.axes[at] = order.axes[at - 1];
        order.axes[at] = axes.ids[i];
    }
    return order;
}

kiln_order kiln_order_join(kiln_order outer, kiln_order inner) {
    for (int i = 0; i < inner.count; i++) outer.axes[outer.count++] = inner.axes[i];
    return outer;
}

static bool is_wide(const kiln_terms *terms, int axis) {
    return axis != KILN_NO_AXIS && terms->axes[axis].nominal >= KILN_WIDE_AXIS;
}

/* Lanes run along a row if it is wide, else across the rows: that axis is made contiguous. A scan
 * takes its steps one at a time, so those lie apart if anything else is wide. */
static int contiguous_axis(const kiln_terms *terms, kiln_axes axes) {
    kiln_axes step = kiln_axes_minus(axes, having_role(terms, axes, TIME));
    if (is_wide(terms, kiln_axes_longest(terms, step))) axes = step;
    kiln_axes events = having_role(terms, axes, EVENT);
    int longest = kiln_axes_longest(terms, axes), event = kiln_axes_longest(terms, events);
    if (is_wide(terms, event) &&
        (events.count < axes.count || terms->axes[event].nominal <= LONGEST_COLUMNS))
        return event;
    int second = kiln_axes_longest(terms, kiln_axes_without(axes, longest));
    return is_wide(terms, second) ? second : longest;
}

kiln_order kiln_usual_order(const kiln_terms *terms, kiln_axes axes, kiln_axes leading) {
    kiln_axes rest = kiln_axes_minus(axes, leading),
              last = kiln_axes_of(contiguous_axis(terms, rest));
    kiln_order outer = kiln_order_join(kiln_merging_order(terms, kiln_axes_common(axes, leading)),
                                       kiln_merging_order(terms, kiln_axes_minus(rest, last)));
    return kiln_order_join(outer, kiln_merging_order(terms, last));
}

kiln_order kiln_habitual_order(const kiln_compiler *compiler, const kiln_term *term) {
    kiln_axes axes = kiln_axes_minus(term->axes, term->open);
    bool exchanged = false;
    for (int i = 0; i < term->over.count; i++)
        exchanged |= compiler->terms->axes[term->over.ids[i]].sharded;
    for (int i = 0; !exchanged && i < compiler->habit_count; i++)
        if (kiln_axes_equal(compiler->habits[i].axes, axes)) return *compiler->habits[i].order;
    return kiln_usual_order(compiler->terms, axes, (kiln_axes){0});
}

/* ---- Buffers ---- */

void kiln_lay_out(const kiln_compiler *compiler, kiln_buffer *buffer, kiln_order order,
                  bool padded) {
    kiln_terms *terms = compiler->terms;
    kiln_layout *layout = &buffer->layout;
    layout->axes = buffer->varying = (kiln_axes){0};
    for (int i = 0; i < order.count; i++)
        layout->axes = kiln_axes_union(terms, layout->axes, kiln_axes_of(order.axes[i]));
    bool varies = false;
    layout->count = 1;
    for (int i = order.count; i-- > 0;) {
        const kiln_axis *axis = &terms->axes[order.axes[i]];
        layout->strides[kiln_axes_find(layout->axes, order.axes[i])] = layout->count;
        if (varies)
            buffer->varying = kiln_axes_union(terms, buffer->varying, kiln_axes_of(order.axes[i]));
        varies |= axis->label >= 0;
        layout->count *= axis->local ? axis->local : 1;
        if (!padded || i == 0 || i + 1 < order.count || !is_wide(terms, order.axes[i])) continue;
        layout->count = kiln_round_up(layout->count, kiln_pack_size(terms));
        /* Long rows at a power of two apart would share a CPU's cache sets. */
        if (!compiler->machine.gpu && layout->count % 1024 == 0) layout->count += 16;
    }
}

kiln_buffer *kiln_add_buffer(kiln_compiler *compiler, kiln_type type, int64_t count) {
    kiln_buffer *buffer = KILN_NEW(&compiler->terms->arena, kiln_buffer, 1);
    *buffer = (kiln_buffer){.number = compiler->buffer_count,
                            .layout = {.type = type, .count = count},
                            .region = KILN_BINDING};
    KILN_PUSH(&compiler->terms->arena, compiler->buffers, compiler->buffer_count, buffer);
    return buffer;
}

kiln_buffer *kiln_give_buffer(kiln_compiler *compiler, kiln_term *term, kiln_order order,
                              bool padded) {
    kiln_buffer *buffer = term->buffer = kiln_add_buffer(compiler, term->type, 0);
    buffer->term = term;
    buffer->table = term->table;
    const kiln_streamed_batch *stream = &compiler->graph->stream;
    buffer->is_streamed = stream->steps && kiln_axes_has(term->axes, stream->windows);
    if (buffer->is_streamed)
        order = kiln_usual_order(compiler->terms, term->axes, kiln_axes_of(stream->windows));
    kiln_lay_out(compiler, buffer, order, padded);
    if (kiln_term_is_compact(term)) {
        const kiln_sparse *sparse = kiln_sparse_of(term->node->source);
        buffer->layout.dtype = sparse ? sparse->entries.dtype : term->node->source.dtype;
        if (sparse && !buffer->is_streamed) kiln_size_bitmaps(compiler->terms, buffer);
    }
    buffer->by_turn = term->op == KILN_OP_CARRY;
    if (buffer->by_turn) buffer->half = kiln_round_up(kiln_buffer_bytes(buffer), KILN_ALIGNMENT);
    return buffer;
}

bool kiln_becomes_view(const kiln_terms *terms, const kiln_term *term) {
    return term->op == KILN_OP_GATHER && (!term->open.count || kiln_is_stepwise(terms, term)) &&
           kiln_gather_is_affine(terms, term);
}

static kiln_buffer *give_view(kiln_compiler *compiler, kiln_term *gather) {
    kiln_terms *terms = compiler->terms;
    kiln_buffer *source = kiln_buffer_for(compiler, gather->in[0]);
    kiln_buffer *view = gather->buffer =
        kiln_add_buffer(compiler, gather->type, source->layout.count);
    view->base = kiln_base_of(source);
    view->start = source->start;
    view->bitmaps = source->bitmaps;
    view->layout.dtype = source->layout.dtype;
    view->layout.axes = gather->axes;
    kiln_indices at = kiln_indices_of(gather);
    for (int i = 0; i < at.axes.count; i++) {
        int64_t stride = kiln_layout_stride(&source->layout, at.axes.ids[i]);
        kiln_affine form;
        kiln_affine_of(at.at[i], &form);
        view->start += stride * (form.constant - terms->axes[at.axes.ids[i]].offset);
        for (int j = 0; j < form.axes.count; j++) {
            view->layout.strides[kiln_axes_find(gather->axes, form.axes.ids[j])] +=
                stride * form.factors[j];
            view->start += stride * form.factors[j] * terms->axes[form.axes.ids[j]].offset;
        }
        if (kiln_axes_has(source->varying, at.axes.ids[i]))
            view->varying = kiln_axes_union(terms, view->varying, form.axes);
    }
    return view;
}

/* Blocks add up a sum element by element, with no regard for padding, so it has none. */
kiln_buffer *kiln_buffer_for(kiln_compiler *compiler, kiln_term *term) {
    if (term->buffer) return term->buffer;
    if (kiln_becomes_view(compiler->terms, term)) return give_view(compiler, term);
    if (term->op == KILN_OP_ALL_REDUCE)
        return term->buffer = kiln_buffer_for(compiler, term->in[0]);
    return kiln_give_buffer(compiler, term, kiln_habitual_order(compiler, term),
                            !kiln_op_is_reduction(term->op));
}
