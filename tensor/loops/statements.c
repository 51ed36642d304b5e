/* A body's terms as statements. Each gets its loops from the spread, working back from the stores,
 * and a value that a user wants in other loops is sent through an array. */
#include "tensor/loops/kernel.h"

/* A sum along the contiguous axis gives it just the lanes that cover a cache line. */
enum { LANES_ON_A_LINE = KILN_LINE_BYTES / KILN_PACK_BYTES };

typedef struct place {
    kiln_statement *owner;
    kiln_loops loops;
    int vector_axis;
} place;

/* One of a term's values. It is in an array if `stored` is set, and may be so alone. */
typedef struct version {
    struct version *next;
    place at;
    kiln_statement *value, *stored;
    kiln_local *local;
} version;

typedef struct builder {
    kiln_compiler *compiler;
    kiln_terms *terms;
    kiln_kernel *kernel;
    const kiln_spread *spread;
    bool gpu, failed;
    version **versions; /* by place in the body */
    struct load {
        const kiln_term *term;
        version *versions;
    } * loads;
    size_t load_capacity;
} builder;

static kiln_statement *value_at(builder *b, const kiln_term *term, place user);

/* ---- Loops ---- */

static kiln_loops loop_for(builder *b, kiln_loop loop) {
    kiln_kernel *k = b->kernel;
    int n = 0;
    for (; n < k->loop_count; n++) {
        const kiln_loop *old = &k->loops[n];
        if (old->axis == loop.axis && old->lanes == loop.lanes && old->pack == loop.pack &&
            old->lane_stride == loop.lane_stride)
            return (kiln_loops)1 << n;
    }
    b->failed |= n == KILN_MOST_LOOPS;
    if (b->failed) return 0;
    k->loops[k->loop_count++] = loop;
    return (kiln_loops)1 << n;
}

/* Packs are used unless they would leave many lanes idle. */
static int pack_for(const builder *b, int axis, int lanes) {
    int64_t size = b->terms->axes[axis].nominal, pack = kiln_pack_size(b->terms);
    bool tiled = axis == b->spread->tiled, contiguous = false;
    const kiln_body *body = &b->kernel->body;
    if (!b->gpu || b->spread->one_block || size < KILN_WIDE_AXIS ||
        (!tiled && 3 * kiln_divide_up(size, lanes * pack) * pack > 4 * kiln_divide_up(size, lanes)))
        return 1;
    for (int i = 0; i < body->reads.count && !contiguous; i++)
        contiguous = kiln_is_contiguous(body->reads.items[i]->buffer, axis);
    for (int i = 0; i < body->stores.count && !contiguous; i++)
        contiguous = kiln_is_contiguous(body->stores.items[i]->buffer, axis);
    return contiguous ? (int)pack : 1;
}

static kiln_loops shared_loop(builder *b, int axis, int lanes, int lane_stride) {
    kiln_loop loop = {.axis = axis, .lanes = lanes, .lane_stride = lane_stride, .pack = 1};
    if (lanes == 1) loop.lane_stride = 1;
    if (lanes > 1 && lane_stride == 1) loop.pack = pack_for(b, axis, lanes);
    loop.is_tiled = axis == b->spread->tiled;
    int64_t size = b->terms->axes[axis].local;
    int64_t each = (int64_t)lanes * loop.pack * (loop.is_tiled ? b->spread->tiles : 1);
    loop.trips = kiln_divide_up(size, each);
    loop.has_spare = loop.trips * each != size;
    return loop_for(b, loop);
}

static kiln_loops row_loop(builder *b) {
    return loop_for(b, (kiln_loop){.axis = b->kernel->row,
                                   .lanes = 1,
                                   .lane_stride = 1,
                                   .pack = b->spread->rows_at_once,
                                   .trips = 1,
                                   .is_row = true,
                                   .has_spare = true});
}

/* ---- Places ---- */

/* The innermost scan or walk, around `within`, in which the term varies. */
static kiln_statement *owner_of(const builder *b, const kiln_term *term, kiln_statement *within) {
    kiln_axes open = kiln_axes_minus(term->open, b->kernel->body.fixed);
    kiln_axes times = open.count ? open : term->axes;
    while (within && within->kind == KILN_SCAN && !kiln_axes_has(times, within->term->axis))
        within = within->owner;
    if (!within || within->kind != KILN_ROWS) return within;
    bool spreads = term->over.count && kiln_body_find(&b->kernel->body, term) >= 0;
    kiln_axes axes = spreads ? kiln_term_domain(b->terms, term) : term->axes;
    return kiln_axes_common(axes, b->kernel->rows).count ? within : NULL;
}

/* Those of the axes that a statement with this owner loops over, or takes at once. */
static kiln_axes free_axes(const builder *b, kiln_axes axes, const kiln_statement *owner) {
    const kiln_kernel *k = b->kernel;
    kiln_axes free = {0};
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.ids[i];
        bool held =
            kiln_axes_has(k->body.fixed, axis) ||
            (kiln_axes_has(k->rows, axis) && (axis != k->row || k->spread.rows_at_once == 1));
        for (const kiln_statement *o = owner; o && o->kind == KILN_SCAN; o = o->owner)
            held |= o->term->axis == axis;
        if (!held) free.ids[free.count++] = axis;
    }
    return free;
}

/* The lanes go along `first`, and along `second` too if there are more than `lanes`. */
static place place_along(builder *b, kiln_axes free, kiln_statement *owner, int first, int lanes,
                         int second) {
    place p = {.owner = owner, .vector_axis = b->gpu ? KILN_NO_AXIS : first};
    for (int i = 0; i < free.count; i++) {
        int axis = free.ids[i];
        if (axis == b->kernel->row && !b->gpu && first == KILN_NO_AXIS)
            p.vector_axis = axis;
        else if (axis == b->kernel->row)
            p.loops |= row_loop(b);
        else if (axis == second)
            p.loops |= shared_loop(b, axis, b->spread->lanes / lanes, lanes);
        else
            p.loops |= shared_loop(b, axis, axis == first ? lanes : 1, 1);
    }
    return p;
}

/* The largest buffer behind x that has two of the laned axes. */
static const kiln_buffer *largest_read(const builder *b, const kiln_term *x, kiln_axes laned,
                                       int depth) {
    if (kiln_axes_common(x->axes, laned).count < 2 || depth > 6) return NULL;
    if (kiln_body_find(&b->kernel->body, x) < 0) return x->buffer;
    const kiln_buffer *best = NULL;
    for (int i = 0; kiln_op_is_elementwise(x->op) && i < x->arity; i++) {
        const kiln_buffer *found = largest_read(b, x->in[i], laned, depth + 1);
        if (found && (!best || found->layout.count > best->layout.count)) best = found;
    }
    return best;
}

/* With several laned axes, neighbouring lanes go along the one that is contiguous in memory. The
 * rest go along a second, so that one of the two is summed and the other kept. */
static place place_on_several(builder *b, const kiln_term *term, kiln_axes free, kiln_axes laned,
                              kiln_statement *owner) {
    kiln_axes kept = kiln_axes_common(laned, term->axes);
    int first = kiln_axes_longest(b->terms, kept.count ? kept : laned), lanes = b->spread->lanes;
    const kiln_buffer *read =
        term->over.count ? largest_read(b, term->in[0], laned, 0) : term->buffer;
    for (int i = 0; read && !b->spread->by_kept && i < laned.count; i++)
        if (kiln_is_contiguous(read, laned.ids[i])) first = laned.ids[i];
    bool sums_first = !kiln_axes_has(kept, first);
    if (!b->gpu || (b->spread->by_kept && lanes <= KILN_WARP) ||
        kiln_axes_common(term->over, b->kernel->rows).count)
        return place_along(b, free, owner, first, lanes, KILN_NO_AXIS);
    kiln_axes others = kiln_axes_without(laned, first);
    kiln_axes unlike = sums_first ? kept : kiln_axes_minus(others, kept);
    int most = sums_first && kept.count ? LANES_ON_A_LINE : KILN_WARP;
    while (most > 1 && (most > lanes ||
                        most * pack_for(b, first, most / 2) >= 2 * b->terms->axes[first].nominal))
        most /= 2;
    return place_along(b, free, owner, first, most,
                       kiln_axes_longest(b->terms, unlike.count ? unlike : others));
}

/* Where a term's statement over these axes runs, if no user decides. */
static place usual_place(builder *b, const kiln_term *term, kiln_axes axes, kiln_statement *owner) {
    kiln_axes free = free_axes(b, axes, owner), laned = kiln_axes_common(free, b->spread->laned);
    if (laned.count > 1) return place_on_several(b, term, free, laned, owner);
    return place_along(b, free, owner, laned.count ? laned.ids[0] : KILN_NO_AXIS, b->spread->lanes,
                       KILN_NO_AXIS);
}

static place restricted(const builder *b, place p, kiln_axes axes) {
    KILN_EACH_LOOP(n, p.loops)
    if (!kiln_axes_has(axes, b->kernel->loops[n].axis)) p.loops &= ~((kiln_loops)1 << n);
    if (!kiln_axes_has(axes, p.vector_axis)) p.vector_axis = KILN_NO_AXIS;
    return p;
}

static bool same_place(place a, place b) {
    return a.owner == b.owner && a.loops == b.loops && a.vector_axis == b.vector_axis;
}

static place place_of(const kiln_statement *s) {
    return (place){s->owner, s->loops, s->vector_axis};
}

/* ---- Statements ---- */

static kiln_statement *make(builder *b, kiln_statement_kind kind, const kiln_term *term, place p) {
    kiln_statement *s = KILN_NEW(&b->terms->arena, kiln_statement, 1);
    s->kind = kind;
    s->term = term;
    s->type = term ? term->type : KILN_TYPE_BOOL;
    s->loops = p.loops;
    s->vector_axis = p.vector_axis;
    s->is_vector = p.vector_axis != KILN_NO_AXIS;
    s->owner = p.owner;
    s->scratch_at = -1;
    return s;
}

/* What stands outside a scan or a walk must come before the whole of it. */
static void add_need(builder *b, kiln_statement *s, kiln_statement *need) {
    for (int i = 0; need->is_inlined && i < need->need_count; i++) add_need(b, s, need->needs[i]);
    if (need->is_inlined) return;
    need->is_pinned |= need->loops != s->loops || need->owner != s->owner;
    while (!s->is_inlined && s->owner && s->owner != need->owner) s = s->owner;
    KILN_PUSH(&b->terms->arena, s->needs, s->need_count, need);
}

static void add_operand(builder *b, kiln_statement *s, kiln_statement *operand) {
    KILN_PUSH(&b->terms->arena, s->in, s->in_count, operand);
    add_need(b, s, operand);
}

/* Statements are listed after all that they need. */
static kiln_statement *list(builder *b, kiln_statement *s) {
    s->number = KILN_PUSH(&b->terms->arena, b->kernel->statements, b->kernel->statement_count, s);
    return s;
}

/* Of the lanes that all hold one element, the first writes it. */
static void choose_writers(const builder *b, kiln_statement *s, int parts) {
    int lanes = b->gpu ? b->spread->lanes : 1, covered = 1;
    s->writer_period = parts > 1 ? KILN_WARP : lanes;
    s->writers = 1;
    KILN_EACH_LOOP(n, s->loops) {
        const kiln_loop *loop = &b->kernel->loops[n];
        covered *= loop->lanes;
        if (loop->lanes > 1 && loop->lane_stride == 1) s->writers = loop->lanes;
        if (loop->lane_stride > 1) s->writer_period = loop->lane_stride;
    }
    if (!b->gpu || covered == lanes) s->writer_period = s->writers = 1;
}

static kiln_statement *store(builder *b, const kiln_term *term, place p, kiln_statement *x,
                             kiln_local *local) {
    kiln_statement *s = make(b, KILN_STORE, term, p);
    s->type = x->type;
    s->local = local;
    s->buffer = local ? &local->buffer : term->buffer;
    choose_writers(b, s, local ? local->parts : 1);
    add_operand(b, s, x);
    return list(b, s);
}

static kiln_local *local_for(builder *b, const kiln_term *term, kiln_type type, place p) {
    kiln_local *local =
        kiln_add_local(b->compiler, b->kernel, free_axes(b, term->axes, p.owner), type);
    local->innermost = p.vector_axis;
    KILN_EACH_LOOP(n, p.loops)
    if (b->kernel->loops[n].lanes > 1 && b->kernel->loops[n].lane_stride == 1)
        local->innermost = b->kernel->loops[n].axis;
    return local;
}

/* The reader may stay within those of the writer's loops that no lanes share, unless it indexes. */
static void read_array(builder *b, kiln_statement *reader, const version *v, kiln_axes indexed) {
    place common = {v->stored->owner, v->stored->loops & reader->loops, KILN_NO_AXIS};
    KILN_EACH_LOOP(n, common.loops) {
        const kiln_loop *loop = &b->kernel->loops[n];
        if (loop->lanes > 1 || (b->gpu && loop->is_row) || kiln_axes_has(indexed, loop->axis))
            common.loops &= ~((kiln_loops)1 << n);
    }
    kiln_statement *settle = make(b, KILN_SETTLE, NULL, common);
    add_need(b, settle, v->stored);
    add_need(b, reader, list(b, settle));
    reader->local = v->local;
    reader->buffer = &v->local->buffer;
}

static void put_in_array(builder *b, const kiln_term *term, version *v) {
    if (v->stored) return;
    v->local = local_for(b, term, term->type, v->at);
    v->stored = store(b, term, v->at, v->value, v->local);
}

static version *add_version(builder *b, version **list, place at) {
    version *v = KILN_NEW(&b->terms->arena, version, 1);
    *v = (version){.next = *list, .at = at};
    return *list = v;
}

static version **versions_of(builder *b, const kiln_term *term) {
    return &b->versions[kiln_body_find(&b->kernel->body, term)];
}

/* ---- One function for each kind of term ---- */

static bool is_segment_key(const builder *b, const kiln_term *term) {
    return b->kernel->segments && term == b->kernel->segments->key;
}

/* A chunk's key is the same for all its rows, and so is all that follows from the key alone. */
static kiln_statement *load(builder *b, const kiln_term *term, place p, bool is_repeated) {
    bool is_free = term->op == KILN_OP_CONSTANT || is_segment_key(b, term) || !term->buffer;
    bool is_inlined = is_free || is_repeated;
    struct load *slot = NULL;
    for (size_t at = (size_t)term->id; !is_inlined && (!slot || (slot->term && slot->term != term));
         at++)
        slot = &b->loads[at % b->load_capacity];
    for (version *v = slot ? slot->versions : NULL; v; v = v->next)
        if (same_place(v->at, p)) return v->value;
    kiln_statement *s = make(b, KILN_LOAD, term, p);
    s->is_vector &= !is_segment_key(b, term);
    s->is_inlined = is_inlined;
    s->buffer = is_free ? NULL : term->buffer;
    if (is_inlined) return s;
    slot->term = term;
    return add_version(b, &slot->versions, p)->value = list(b, s);
}

static version *version_of(builder *b, const kiln_term *term, place user);

static kiln_statement *fetch(builder *b, const kiln_term *term, place p, bool inlined) {
    kiln_statement *s = make(b, KILN_FETCH, term, p);
    kiln_indices at = kiln_indices_of(term);
    kiln_axes targets = kiln_indices_targets(&at);
    s->is_inlined = inlined;
    s->is_vector &= kiln_axes_has(kiln_axes_minus(at.axes, targets), p.vector_axis);
    for (int i = 0; i < at.axes.count; i++) {
        if (!kiln_axes_has(targets, at.axes.ids[i])) continue;
        add_operand(b, s, value_at(b, at.at[i], p));
        s->is_vector |= s->in[s->in_count - 1]->is_vector;
    }
    s->buffer = term->in[0]->buffer;
    if (kiln_body_find(&b->kernel->body, term->in[0]) >= 0) {
        version *source =
            version_of(b, term->in[0], usual_place(b, term->in[0], term->in[0]->axes, p.owner));
        put_in_array(b, term->in[0], source);
        read_array(b, s, source, targets);
    }
    return inlined ? s : list(b, s);
}

static kiln_statement *compute(builder *b, const kiln_term *term, place p) {
    kiln_statement *s = make(b, KILN_COMPUTE, term, p);
    s->is_vector = false;
    for (int i = 0; i < term->arity; i++) {
        add_operand(b, s, value_at(b, term->in[i], p));
        s->is_vector |= s->in[i]->is_vector;
    }
    return list(b, s);
}

static kiln_statement *accumulate(builder *b, const kiln_term *term, kiln_statement *owner) {
    place p = usual_place(b, term, kiln_term_domain(b->terms, term), owner);
    kiln_statement *s = make(b, KILN_ACCUMULATE, term, p);
    double additions =
        (double)kiln_slot_count(b->kernel, p.loops & ~restricted(b, p, term->axes).loops);
    bool wide = term->op != KILN_OP_MAX && (additions > KILN_MOST_ADDITIONS ||
                                            (term->open.count && term->type == KILN_TYPE_F64));
    s->type = wide && kiln_type_is_real(term->type) ? KILN_TYPE_F64 : term->in[0]->type;
    add_operand(b, s, value_at(b, term->in[0], p));
    return list(b, s);
}

/* A warp's lanes meet through shuffles, and a block's warps through an array. */
static void reduce(builder *b, const kiln_term *term, version *v) {
    kiln_statement *sum = accumulate(b, term, v->at.owner);
    place kept = restricted(b, place_of(sum), term->axes), usual = v->at;
    kiln_statement *fold = make(b, KILN_FOLD, term, kept);
    fold->lanes_from = b->spread->lanes;
    fold->lanes_to = 1;
    KILN_EACH_LOOP(n, sum->loops & ~kept.loops) {
        const kiln_loop *loop = &b->kernel->loops[n];
        if (loop->lanes == 1) continue;
        if (loop->lane_stride < fold->lanes_from) fold->lanes_from = loop->lane_stride;
        if (loop->lane_stride * loop->lanes > fold->lanes_to)
            fold->lanes_to = loop->lane_stride * loop->lanes;
    }
    add_operand(b, fold, sum);
    v->value = list(b, fold);
    v->at = kept;
    if (!b->gpu || fold->lanes_to <= KILN_WARP) return;
    version parts = {.local = local_for(b, term, fold->type = sum->type, kept)};
    parts.local->parts = fold->lanes_to / KILN_WARP;
    parts.stored = store(b, term, kept, fold, parts.local);
    fold->lanes_to = KILN_WARP;
    kiln_statement *collect = make(b, KILN_COLLECT, term, v->at = usual);
    read_array(b, collect, &parts, (kiln_axes){0});
    v->value = list(b, collect);
}

static kiln_statement *scatter(builder *b, const kiln_term *term, place p) {
    kiln_statement *s = make(b, KILN_SCATTER, term, p);
    kiln_indices at = kiln_indices_of(term);
    kiln_axes targets = kiln_indices_targets(&at);
    s->buffer = term->buffer;
    choose_writers(b, s, 1);
    add_operand(b, s, value_at(b, term->in[0], p));
    for (int i = 0; i < at.axes.count; i++)
        if (kiln_axes_has(targets, at.axes.ids[i])) add_operand(b, s, value_at(b, at.at[i], p));
    return s;
}

/* x, spread over the term's axes, in a new array. */
static version filled(builder *b, const kiln_term *term, const kiln_term *x, place p) {
    version v = {.local = local_for(b, term, term->type, p)};
    v.stored = store(b, term, p, value_at(b, x, p), v.local);
    return v;
}

/* Within a scan, one lane adds every element in turn. */
static void scatter_in_array(builder *b, const kiln_term *term, version *v) {
    kiln_term *zero = KILN_NEW(&b->terms->arena, kiln_term, 1);
    *zero = (kiln_term){.op = KILN_OP_CONSTANT, .type = term->type, .id = -1};
    version cleared = filled(b, term, zero, v->at);
    kiln_axes free = free_axes(b, term->over, v->at.owner);
    kiln_statement *s =
        scatter(b, term, place_along(b, free, v->at.owner, KILN_NO_AXIS, 1, KILN_NO_AXIS));
    read_array(b, s, &cleared, term->axes);
    v->local = cleared.local;
    v->stored = list(b, s);
}

/* The team works on one matrix at a time, in place; a CPU's vectors hold one for each row. */
static void triangular(builder *b, const kiln_term *term, version *v) {
    kiln_statement *owner = v->at.owner;
    kiln_axes matrix = kiln_axes_of_dims(b->terms, term->dims);
    kiln_axes stack = free_axes(b, kiln_axes_minus(term->axes, matrix), owner);
    kiln_statement *s =
        make(b, KILN_MATRIX, term, place_along(b, stack, owner, KILN_NO_AXIS, 1, KILN_NO_AXIS));
    if (term->op == KILN_OP_SOLVE) {
        kiln_term *whole = KILN_NEW(&b->terms->arena, kiln_term, 1);
        *whole = *term->in[0];
        whole->axes = kiln_axes_union(b->terms, whole->axes, matrix);
        whole->over = (kiln_axes){0};
        version lower = filled(b, whole, term->in[0],
                               usual_place(b, whole, whole->axes, owner_of(b, whole, owner)));
        read_array(b, s, &lower, whole->axes);
        s->matrix = lower.local;
    }
    version result = filled(b, term, term->in[term->arity - 1], v->at);
    read_array(b, s, &result, term->axes);
    int innermost = s->is_vector ? s->vector_axis : term->dims.axes[0];
    s->local->innermost = innermost;
    if (s->matrix)
        s->matrix->innermost =
            kiln_axes_has(s->matrix->axes, innermost) ? innermost : term->dims.axes[0];
    v->local = result.local;
    v->stored = list(b, s);
}

static void keep_history(builder *b, const kiln_term *history, kiln_statement *scan) {
    const kiln_carry *c = &scan->term->parts->carries[kiln_history_carry(history)];
    place p = usual_place(b, history, history->axes, scan);
    kiln_statement *x = value_at(b, kiln_history_is_after(history) ? c->next : c->carry, p);
    version *v = add_version(b, versions_of(b, history), (place){scan->owner, 0, KILN_NO_AXIS});
    if (history->open.count) {
        v->local =
            local_for(b, history, history->type, (place){scan->owner, p.loops, p.vector_axis});
        v->stored = scan;
    }
    store(b, history, p, x, v->local);
}

/* A step reads its state once, first of all, so that setting it again disturbs no other reader. */
static void run_scan(builder *b, const kiln_term *term, kiln_statement *owner) {
    const kiln_scan_parts *parts = term->parts;
    kiln_statement *scan = make(b, KILN_SCAN, term, (place){owner, 0, KILN_NO_AXIS});
    kiln_statement **found = KILN_NEW(&b->terms->arena, kiln_statement *, parts->count);
    for (int k = 0; k < parts->count; k++) {
        const kiln_carry *c = &parts->carries[k];
        place inside = usual_place(b, c->carry, c->carry->axes, scan), outside = inside;
        outside.owner = owner;
        kiln_statement *state = make(b, KILN_STATE, c->carry, outside);
        add_operand(b, state, value_at(b, c->initial, outside));
        found[k] = make(b, KILN_COMPUTE, c->carry, inside);
        add_operand(b, found[k], list(b, state));
        add_version(b, versions_of(b, c->carry), inside)->value = list(b, found[k]);
    }
    for (int k = 0; k < parts->count; k++) {
        kiln_statement *advance = make(b, KILN_ADVANCE, found[k]->term, place_of(found[k]));
        add_operand(b, advance, found[k]->in[0]);
        add_operand(b, advance, value_at(b, parts->carries[k].next, place_of(found[k])));
        add_need(b, advance, found[k]);
        list(b, advance);
    }
    const kiln_term_list *all = &b->kernel->body.terms;
    for (int i = kiln_body_find(&b->kernel->body, term); i < all->count; i++)
        if (all->items[i]->op == KILN_OP_HISTORY && all->items[i]->in[0] == term)
            keep_history(b, all->items[i], scan);
    list(b, scan);
}

/* ---- Values ---- */

/* A term with several laned axes is computed in its user's loops. */
static version *version_of(builder *b, const kiln_term *term, place user) {
    kiln_statement *owner = owner_of(b, term, user.owner);
    bool is_local = term->op == KILN_OP_GATHER || kiln_op_is_elementwise(term->op);
    kiln_axes free = free_axes(b, term->axes, owner);
    bool follows = is_local && kiln_axes_common(free, b->spread->laned).count > 1 &&
                   kiln_axes_equal(free, free_axes(b, term->axes, user.owner));
    place p = follows ? restricted(b, user, term->axes) : (place){0};
    p.owner = owner;
    version **versions = versions_of(b, term);
    for (version *v = *versions; v; v = v->next)
        if (v->at.owner == owner && (!follows || same_place(v->at, p))) return v;
    if (term->op == KILN_OP_HISTORY) {
        run_scan(b, term->in[0], owner);
        return *versions;
    }
    kiln_term result = *term;
    result.over = (kiln_axes){0};
    version *v = add_version(b, versions, follows ? p : usual_place(b, &result, term->axes, owner));
    if (term->op == KILN_OP_GATHER)
        v->value = fetch(b, term, v->at, false);
    else if (kiln_op_is_reduction(term->op))
        reduce(b, term, v);
    else if (term->op == KILN_OP_SCATTER)
        scatter_in_array(b, term, v);
    else if (kiln_op_is_triangular(term->op))
        triangular(b, term, v);
    else
        v->value = compute(b, term, v->at);
    return v;
}

static bool only_renames(const kiln_term *term) {
    for (int i = 1; term->op == KILN_OP_GATHER && i < term->arity; i++)
        if (term->in[i]->arity || term->in[i]->buffer) return false;
    return term->op == KILN_OP_GATHER;
}

/* A CPU's value that is alike for the rows that go at once serves any loop over them. */
static bool serves(const builder *b, const kiln_statement *s, place wanted) {
    const kiln_loop *rows = kiln_loop_along(b->kernel, wanted.loops, b->kernel->row);
    if (!s->is_vector && s->vector_axis == b->kernel->row && s->vector_axis != KILN_NO_AXIS && rows)
        return s->loops == (wanted.loops & ~((kiln_loops)1 << (rows - b->kernel->loops))) &&
               wanted.vector_axis == KILN_NO_AXIS;
    return s->loops == wanted.loops && s->vector_axis == wanted.vector_axis;
}

static kiln_statement *value_at(builder *b, const kiln_term *term, place user) {
    place wanted = restricted(b, user, term->axes);
    if (kiln_body_find(&b->kernel->body, term) < 0) {
        wanted.owner = owner_of(b, term, user.owner);
        /* A CPU loads again within a user's further loops, which may then go outside the load's. */
        bool is_repeated = !b->gpu && term->buffer && wanted.loops && wanted.loops != user.loops &&
                           (wanted.vector_axis == KILN_NO_AXIS ||
                            kiln_is_contiguous(term->buffer, wanted.vector_axis));
        return load(b, term, wanted, is_repeated);
    }
    if (only_renames(term)) return fetch(b, term, wanted, true);
    version *v = version_of(b, term, user);
    if (v->value && serves(b, v->value, wanted)) return v->value;
    put_in_array(b, term, v);
    kiln_statement *s = make(b, KILN_LOAD, term, wanted);
    s->is_inlined = true;
    read_array(b, s, v, (kiln_axes){0});
    return s;
}

/* ---- Stores ---- */

static kiln_split_sum *add_sum(builder *b, const kiln_term *term, kiln_statement *s) {
    kiln_split_sum *sum = s->sum = KILN_NEW(&b->terms->arena, kiln_split_sum, 1);
    *sum = (kiln_split_sum){.term = term,
                            .accumulator = s->kind == KILN_ACCUMULATE ? s : NULL,
                            .kernel = b->kernel,
                            .scratch_at = -1};
    KILN_PUSH(&b->terms->arena, b->kernel->sums, b->kernel->sum_count, sum);
    return sum;
}

static void add_store(builder *b, const kiln_term *term) {
    kiln_kernel *k = b->kernel;
    kiln_statement *owner = term->op == KILN_OP_HISTORY ? k->walk : owner_of(b, term, k->walk);
    kiln_axes domain = kiln_term_domain(b->terms, term);
    bool is_segment = k->segments && kiln_segments_of(b->compiler, term);
    k->has_empty_rows |= owner && !kiln_axes_within(k->rows, domain);
    if (term->op == KILN_OP_HISTORY) {
        if (!*versions_of(b, term)) run_scan(b, term->in[0], owner);
    } else if (term->op == KILN_OP_PUT || (term->op == KILN_OP_SCATTER && !is_segment)) {
        list(b, scatter(b, term, usual_place(b, term, domain, owner)));
    } else if (is_segment || kiln_axes_common(term->over, k->rows).count) {
        add_sum(b, term, accumulate(b, term, owner));
    } else {
        version *v = version_of(b, term, usual_place(b, term, term->axes, owner));
        kiln_statement *x = v->value ? v->value : value_at(b, term, v->at);
        kiln_statement *s = store(b, term, v->at, x, NULL);
        if (kiln_axes_has(term->over, b->spread->tiled)) add_sum(b, term, s);
    }
}

bool kiln_make_statements(kiln_compiler *compiler, kiln_kernel *kernel) {
    kiln_arena *arena = &compiler->terms->arena;
    const kiln_body *body = &kernel->body;
    builder b = {.compiler = compiler,
                 .terms = compiler->terms,
                 .kernel = kernel,
                 .spread = &kernel->spread,
                 .gpu = compiler->machine.gpu,
                 .versions = KILN_NEW(arena, version *, body->terms.count),
                 .load_capacity = 1};
    for (int i = 0; i < body->terms.count; i++)
        b.load_capacity += (size_t)body->terms.items[i]->arity + 2;
    b.loads = KILN_NEW(arena, struct load, b.load_capacity);
    if (kernel->rows.count)
        kernel->walk = make(&b, KILN_ROWS, NULL, (place){NULL, 0, KILN_NO_AXIS});
    for (int i = 0; i < body->stores.count; i++) add_store(&b, body->stores.items[i]);
    if (kernel->walk) list(&b, kernel->walk);
    return !b.failed;
}
