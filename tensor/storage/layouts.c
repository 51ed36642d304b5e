/* The layouts that users ask for: libraries first, then scatters and gathers. */
#include "tensor/storage/buffer.h"

static kiln_order in_key_order(kiln_axes leading, kiln_axes all) {
    kiln_order order = {0};
    kiln_axes rest = kiln_axes_minus(all, leading);
    for (int i = 0; i < leading.count; i++) order.axes[order.count++] = leading.ids[i];
    for (int i = 0; i < rest.count; i++) order.axes[order.count++] = rest.ids[i];
    return order;
}

/* Dense, with a row for each key. */
static void lay_out_by_keys(kiln_compiler *compiler, kiln_term *term, kiln_axes keys) {
    if (!term->buffer) kiln_give_buffer(compiler, term, in_key_order(keys, term->axes), false);
}

static void lay_out_scatter(kiln_compiler *compiler, kiln_term *term) {
    if (term->op == KILN_OP_SCATTER && !term->open.count) {
        kiln_indices at = kiln_indices_of(term);
        lay_out_by_keys(compiler, term, kiln_indices_targets(&at));
    } else if (term->op == KILN_OP_SORT) {
        lay_out_by_keys(compiler, term->in[0], term->in[0]->axes);
    } else if (term->op == KILN_OP_RUN_STARTS) {
        lay_out_by_keys(compiler, term, term->axes);
    } else if (term->op == KILN_OP_RUN_SUMS) {
        lay_out_by_keys(compiler, term->in[0], term->in[1]->in[0]->axes);
        lay_out_by_keys(compiler, term, term->in[1]->axes);
    }
}

/* Addends need no copy if they are a view that has a row for each key already. */
static kiln_term *uncopied(kiln_compiler *compiler, kiln_term *copy, kiln_axes keys) {
    kiln_term *x = copy->in[0];
    if (copy->op != KILN_OP_COPY || !kiln_becomes_view(compiler->terms, x)) return copy;
    kiln_buffer wanted = {0};
    kiln_lay_out(compiler, &wanted, in_key_order(keys, copy->axes), false);
    const kiln_buffer *view = kiln_buffer_for(compiler, x);
    return !view->layout.dtype && kiln_same_strides(view, &wanted) ? x : copy;
}

static kiln_term *layout_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *compiler) {
    if (old->op == KILN_OP_RUN_SUMS) in[0] = uncopied(compiler, in[0], in[1]->in[0]->axes);
    kiln_term *made = kiln_lay_out_call(terms, old, in, compiler);
    if (!made) made = kiln_term_rebuild(terms, old, in);
    lay_out_scatter(compiler, made);
    if (made->op == KILN_OP_ALL_REDUCE && !made->in[0]->buffer)
        kiln_give_buffer(compiler, made->in[0], kiln_usual_order(terms, made->axes, (kiln_axes){0}),
                         false);
    return made;
}

/* Many rows that each pick among their own few elements, as in a lag, find those side by side. */
static bool picks_within_rows(const kiln_compiler *compiler, const kiln_term *gather,
                              kiln_axes targets) {
    kiln_axes passing = kiln_axes_minus(gather->in[0]->axes, targets);
    kiln_order order = kiln_usual_order(compiler->terms, gather->axes, (kiln_axes){0});
    return kiln_axes_volume(compiler->terms, passing) >
               kiln_axes_volume(compiler->terms, targets) &&
           order.count && !kiln_axes_has(passing, order.axes[order.count - 1]) &&
           kiln_axes_volume(compiler->terms, passing) >
               kiln_axes_volume(compiler->terms, kiln_axes_minus(gather->axes, passing));
}

/* What is fetched at random is fetched a whole row at a time. */
static void lay_out_source(kiln_compiler *compiler, const kiln_term *gather) {
    kiln_term *source = gather->in[0];
    kiln_indices at = kiln_indices_of(gather);
    kiln_axes leading = {0};
    for (int i = 0; i < at.axes.count; i++)
        if (!at.at[i]->is_positional) leading.ids[leading.count++] = at.axes.ids[i];
    if (leading.count && !source->buffer && !source->open.count &&
        source->op != KILN_OP_ALL_REDUCE && !kiln_becomes_view(compiler->terms, source) &&
        !picks_within_rows(compiler, gather, leading))
        kiln_give_buffer(compiler, source, kiln_usual_order(compiler->terms, source->axes, leading),
                         !kiln_op_is_reduction(source->op));
}

static kiln_buffer *add_table(kiln_compiler *compiler, kiln_type type, const int64_t *values,
                              int64_t count) {
    kiln_buffer *buffer = kiln_add_buffer(compiler, type, count);
    buffer->table = values;
    return buffer;
}

static void add_segment_tables(kiln_compiler *compiler, kiln_segments *segments) {
    int64_t groups = compiler->terms->axes[segments->target].local;
    int64_t most = compiler->terms->axes[segments->axis].nominal + 2 * groups;
    kiln_type type = most < INT32_MAX / 2 ? KILN_TYPE_I32 : KILN_TYPE_I64;
    segments->start_buffer = add_table(compiler, type, segments->starts, segments->chunks + 1);
    segments->key_buffer = add_table(compiler, type, segments->keys, segments->chunks);
    segments->first_buffer = add_table(compiler, type, segments->firsts, groups + 1);
}

/* A variable's initial and next values are stored in the variable itself. */
static void lay_out_slot(kiln_compiler *compiler, const kiln_slot *slot) {
    kiln_term **roots = compiler->graph->roots.items;
    kiln_buffer *buffer = kiln_buffer_for(compiler, slot->variable);
    roots[slot->initial]->buffer = buffer;
    if (slot->next == KILN_NO_ROOT) return;
    roots[slot->next]->buffer = buffer;
    if (roots[slot->next]->op == KILN_OP_NEXT)
        buffer->half = kiln_round_up(kiln_buffer_bytes(buffer), KILN_ALIGNMENT);
}

void kiln_choose_layouts(kiln_compiler *compiler) {
    kiln_step_rewrite(compiler->graph, layout_rule, compiler);
    kiln_term_list list = kiln_step_terms(compiler->graph);
    for (int k = 0; k < list.count; k++)
        if (list.items[k]->op == KILN_OP_GATHER) lay_out_source(compiler, list.items[k]);
    for (int i = 0; i < compiler->graph->slot_count; i++)
        lay_out_slot(compiler, &compiler->graph->slots[i]);
    for (int k = 0; k < list.count; k++)
        if (kiln_term_is_loaded(list.items[k]) || kiln_becomes_view(compiler->terms, list.items[k]))
            kiln_buffer_for(compiler, list.items[k]);
    for (int i = 0; i < compiler->segments_count; i++)
        add_segment_tables(compiler, compiler->segments[i]);
    kiln_narrow_arrays(compiler, list);
}
