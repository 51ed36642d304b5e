/* The storage of a plan: each stored term's layout, and its place in memory. */
#include "tensor/schedule/plan.h"

/* Loads may run this far past a buffer's end; the lanes that do are masked. */
enum { ALIGNMENT = 256, SLACK = 1024 };

typedef struct order {
    int count, axes[KILN_MAX_AXES]; /* the last varies fastest */
} order;

int kiln_pack_size(const kiln_plan *plan) { return 16 / kiln_type_bytes(plan->terms->real); }

static int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

static order append(order o, kiln_axes axes) {
    for (int i = 0; i < axes.count; i++) o.axes[o.count++] = axes.ids[i];
    return o;
}

/* Lanes run along a row if it is wide, else across the rows: that axis is made contiguous. */
static order usual_order(const kiln_terms *terms, kiln_axes axes, kiln_axes indexed) {
    indexed = kiln_axes_common(indexed, axes);
    kiln_axes rest = kiln_axes_minus(axes, indexed);
    int rows = kiln_axes_longest(terms, rest);
    int columns = kiln_axes_longest(terms, kiln_axes_without(rest, rows));
    if (columns == KILN_NO_AXIS || terms->axes[columns].nominal < KILN_WIDE_AXIS) {
        columns = rows;
        rows = KILN_NO_AXIS;
    }
    order o = append(append((order){0}, indexed), kiln_axes_of(rows));
    o = append(o, kiln_axes_without(kiln_axes_without(rest, rows), columns));
    return append(o, kiln_axes_of(columns));
}

/* A scan takes many series side by side, so they are contiguous, and its steps lie apart. */
static order series_order(const kiln_terms *terms, kiln_axes axes, order otherwise) {
    kiln_axes steps = {0};
    for (int i = 0; i < axes.count; i++) {
        int label = terms->axes[axes.ids[i]].label;
        if (label >= 0 && terms->graph->plates[label].is_scanned)
            steps.ids[steps.count++] = axes.ids[i];
    }
    kiln_axes rest = kiln_axes_minus(axes, steps);
    int series = kiln_axes_longest(terms, rest);
    if (!steps.count || series == KILN_NO_AXIS || terms->axes[series].nominal < KILN_WIDE_AXIS)
        return otherwise;
    return append(append(append((order){0}, steps), kiln_axes_without(rest, series)),
                  kiln_axes_of(series));
}

static void lay_out(const kiln_plan *plan, kiln_buffer *buffer, order o, bool padded) {
    kiln_layout *layout = &buffer->layout;
    bool varies = false;
    layout->count = 1;
    for (int i = o.count; i-- > 0;) {
        const kiln_axis *axis = &plan->terms->axes[o.axes[i]];
        layout->strides[kiln_axes_find(layout->axes, o.axes[i])] = layout->count;
        if (varies)
            buffer->varying =
                kiln_axes_union(plan->terms, buffer->varying, kiln_axes_of(o.axes[i]));
        varies |= axis->label >= 0;
        layout->count *= axis->local ? axis->local : 1;
        if (!padded || i == 0 || i + 1 < o.count || axis->nominal < KILN_WIDE_AXIS) continue;
        layout->count = round_up(layout->count, kiln_pack_size(plan));
        /* Long rows at a power of two apart would share a CPU's cache sets. */
        if (!plan->target.gpu && layout->count % 1024 == 0) layout->count += 16;
    }
}

kiln_buffer *kiln_add_buffer(kiln_plan *plan, kiln_type type, int64_t count, bool once) {
    kiln_buffer *buffer = KILN_NEW(&plan->terms->arena, kiln_buffer, 1);
    *buffer = (kiln_buffer){.number = plan->buffer_count,
                            .layout = {.type = type, .count = count},
                            .region = once ? KILN_BINDING : KILN_KEPT};
    KILN_PUSH(&plan->terms->arena, plan->buffers, plan->buffer_count, buffer);
    return buffer;
}

/* What the users of a stored term ask of its layout. */
typedef struct demands {
    kiln_axes leading; /* outermost: those that a gather or scatter indexes */
    bool in_key_order; /* dense, the leading axes and then the rest each in increasing order */
    bool dense, multiplied;
} demands;

static void note_demands(kiln_plan *plan, const kiln_pass *pass, const kiln_term *term,
                         demands *of) {
    kiln_product product;
    if (term->op == KILN_OP_GATHER) {
        kiln_indices at = kiln_indices_of(term);
        demands *source = &of[term->in[0]->id];
        if (!source->leading.count) source->leading = kiln_indices_targets(&at);
    } else if (term->op == KILN_OP_SCATTER) {
        kiln_indices at = kiln_indices_of(term);
        of[term->id] = (demands){.leading = kiln_indices_targets(&at), .in_key_order = true};
    } else if (term->op == KILN_OP_SCATTER_KEYS) {
        kiln_axes width = kiln_axes_minus(term->in[0]->axes, term->in[1]->axes);
        const kiln_term *parts[] = {term, term->in[0], term->in[1]};
        for (int i = 0; i < 3; i++)
            of[parts[i]->id] =
                (demands){.leading = kiln_axes_minus(parts[i]->axes, width), .in_key_order = true};
    } else if (term->op == KILN_OP_ALL_REDUCE) {
        of[term->in[0]->id].dense = true;
    } else if (kiln_term_as_product(plan->terms, term, &product)) {
        of[product.a->id].multiplied = of[product.b->id].multiplied = of[term->id].multiplied =
            true;
    } else {
        of[term->id].dense |= kiln_accumulates(pass, term);
    }
}

static kiln_buffer *buffer_for(kiln_plan *plan, const kiln_term *term, const demands *of) {
    if (plan->buffer_of[term->id]) return plan->buffer_of[term->id];
    if (term->op == KILN_OP_ALL_REDUCE) {
        plan->buffer_of[term->id] = buffer_for(plan, term->in[0], of);
        plan->buffer_of[term->id]->exchanged = true;
        return plan->buffer_of[term->id];
    }
    kiln_buffer *buffer = plan->buffer_of[term->id] = kiln_add_buffer(plan, term->type, 0, true);
    buffer->term = term;
    buffer->table = term->table;
    buffer->layout.axes = term->axes;
    demands asked = of[term->id];
    if (asked.multiplied && !asked.in_key_order && term->axes.count > 2)
        asked.leading = (kiln_axes){0};
    order o = asked.in_key_order ? append(append((order){0}, asked.leading),
                                          kiln_axes_minus(term->axes, asked.leading))
                                 : usual_order(plan->terms, term->axes, asked.leading);
    if (!asked.in_key_order && !asked.multiplied) o = series_order(plan->terms, term->axes, o);
    lay_out(plan, buffer, o, !asked.dense && !asked.in_key_order);
    return buffer;
}

int64_t kiln_leading_dimension(const kiln_plan *plan, const kiln_term *matrix, int rows,
                               int columns, bool *transposed) {
    const kiln_layout *layout = &plan->buffer_of[matrix->id]->layout;
    int64_t down = kiln_layout_stride(layout, rows), across = kiln_layout_stride(layout, columns);
    *transposed = across != 1 || (down == 1 && plan->terms->axes[columns].local > 1);
    return *transposed ? across : down;
}

kiln_product kiln_oriented_product(const kiln_plan *plan, const kiln_pass *pass) {
    kiln_product p = {0};
    bool transposed;
    kiln_term_as_product(plan->terms, pass->roots.items[0], &p);
    kiln_leading_dimension(plan, pass->roots.items[0], p.m, p.n, &transposed);
    return transposed ? (kiln_product){p.b, p.a, p.n, p.m, p.k} : p;
}

static int64_t bytes_of(const kiln_buffer *buffer) {
    return buffer->layout.count * kiln_type_bytes(buffer->layout.type);
}

static void add_segment_tables(kiln_plan *plan, kiln_segments *segments) {
    int64_t groups = plan->terms->axes[segments->target].size;
    int64_t most = plan->terms->axes[segments->axis].nominal + 2 * groups;
    kiln_type type = most < INT32_MAX / 2 ? KILN_TYPE_I32 : KILN_TYPE_I64;
    segments->start_buffer = kiln_add_buffer(plan, type, segments->chunks + 1, false);
    segments->start_buffer->table = segments->starts;
    segments->key_buffer = kiln_add_buffer(plan, type, segments->chunks, false);
    segments->key_buffer->table = segments->keys;
    segments->first_buffer = kiln_add_buffer(plan, type, groups + 1, false);
    segments->first_buffer->table = segments->firsts;
}

void kiln_lay_out_buffers(kiln_plan *plan) {
    const kiln_step_graph *graph = plan->graph;
    demands *of = KILN_NEW(&plan->terms->arena, demands, plan->terms->count);
    plan->buffer_of = KILN_NEW(&plan->terms->arena, kiln_buffer *, plan->terms->count);
    for (int p = 0; p < plan->pass_count; p++)
        for (int i = 0; i < plan->passes[p]->body.count; i++)
            note_demands(plan, plan->passes[p], plan->passes[p]->body.items[i], of);
    for (int i = 0; i < graph->slot_count; i++) {
        const kiln_slot *slot = &graph->slots[i];
        kiln_buffer *buffer = buffer_for(plan, slot->variable, of);
        plan->buffer_of[graph->roots.items[slot->initial]->id] = buffer;
        if (slot->next == KILN_NO_ROOT) continue;
        const kiln_term *next = graph->roots.items[slot->next];
        plan->buffer_of[next->id] = buffer;
        if (next->op == KILN_OP_NEXT) buffer->half = round_up(bytes_of(buffer), ALIGNMENT);
    }
    for (int i = 0; i < graph->roots.count; i++)
        buffer_for(plan, graph->roots.items[i], of)->region = KILN_KEPT;
    for (int p = 0; p < plan->pass_count; p++) {
        const kiln_pass *pass = plan->passes[p];
        for (int i = 0; i < pass->reads.count + pass->roots.count; i++) {
            const kiln_term *term = i < pass->reads.count
                                        ? pass->reads.items[i]
                                        : pass->roots.items[i - pass->reads.count];
            kiln_buffer *buffer = buffer_for(plan, term, of);
            if (!pass->once) buffer->region = KILN_KEPT;
        }
    }
    for (int i = 0; i < plan->segments_count; i++) add_segment_tables(plan, plan->segments[i]);
}

/* The odd cache line keeps arrays of equal size from mapping to the same cache sets. */
static int64_t claim(kiln_plan *plan, kiln_region region, int64_t bytes) {
    int64_t offset = plan->region_bytes[region];
    plan->region_bytes[region] += round_up(bytes, ALIGNMENT) + (bytes > 4096 ? ALIGNMENT : 0);
    return offset;
}

/* An exchange's members lie side by side, so that it needs no packing. */
static void place_exchange(kiln_plan *plan, const kiln_pass *pass, kiln_buffer *whole,
                           kiln_type type) {
    *whole = (kiln_buffer){.layout.type = type, .offset = plan->region_bytes[KILN_KEPT]};
    for (int i = 0; i < pass->roots.count; i++) {
        kiln_buffer *member = plan->buffer_of[pass->roots.items[i]->id];
        if (member->layout.type != type) continue;
        if (member->layout.axes.count)
            whole->layout.count = round_up(whole->layout.count, 16 / kiln_type_bytes(type));
        member->region = KILN_KEPT;
        member->offset = whole->offset + bytes_of(whole);
        whole->layout.count += member->layout.count;
    }
    claim(plan, KILN_KEPT, bytes_of(whole));
}

void kiln_place_buffers(kiln_plan *plan) {
    for (int p = 0; p < plan->pass_count; p++) {
        kiln_pass *pass = plan->passes[p];
        if (pass->kind != KILN_PASS_EXCHANGE) continue;
        place_exchange(plan, pass, &pass->wide, KILN_TYPE_F64);
        place_exchange(plan, pass, &pass->narrow, KILN_TYPE_F32);
    }
    for (int i = 0; i < plan->buffer_count; i++) {
        kiln_buffer *buffer = plan->buffers[i];
        if (!buffer->exchanged && buffer->region != KILN_ON_CHIP)
            buffer->offset = claim(plan, buffer->region, buffer->half + bytes_of(buffer));
    }
    claim(plan, KILN_KEPT, SLACK);
    claim(plan, KILN_BINDING, SLACK);
}
