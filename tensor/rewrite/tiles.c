/* Products over all the rows of a large narrow or sparse array, a tile of rows at a time. A library
 * needs its operands and its result in memory, where they would be many times the array's size.
 *
 * Such vast terms end in *exits*: the sums, maxima and products that are small again. A stepwise
 * scan over the tiles computes all the exits that can go together. One that keeps the rows is read
 * from its history, and one that adds them up is a carry. */
#include "tensor/rewrite/rewrite.h"

#include <limits.h>
#include <math.h>

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

/* A tile is a small part of the whole, but repays its launches; in elements. */
enum { USUAL_TILES = 32, SMALLEST_TILE = 1 << 21, LARGEST_TILE = 1 << 26 };

/* What a term needs of the exits that it follows from. */
typedef enum need { NOTHING, SAME_TILE, ALL_TILES } need;

typedef struct notes {
    bool has_product; /* it is vast, and a product or follows from such a one */
    bool is_ready;    /* an exit that waits for no other scan */
    need need;
    kiln_term *tile, *result;
} notes;

typedef struct tiler {
    kiln_compiler *compiler;
    kiln_terms *terms;
    int rows, time, within; /* the axes: all rows, the tiles, and one tile's rows */
    notes *notes;
    double widest; /* of the vast terms' rows */
    kiln_term *row, *exists;
} tiler;

/* ---- Finding the exits ---- */

static bool is_vast(const tiler *t, const kiln_term *x) {
    return kiln_axes_has(x->axes, t->rows) && kiln_is_vast(t->compiler, x);
}

/* Whether a tile of x follows from that tile of the operand. */
static bool is_rowwise(const tiler *t, const kiln_term *x, int operand) {
    if (x->open.count || !kiln_axes_has(x->in[operand]->axes, t->rows)) return false;
    if (x->op == KILN_OP_GATHER) {
        kiln_indices at = kiln_indices_of(x);
        return operand || !kiln_axes_has(kiln_indices_targets(&at), t->rows);
    }
    return kiln_op_is_reduction(x->op) || x->op == KILN_OP_CONTRACT ||
           (kiln_op_is_elementwise(x->op) && x->op != KILN_OP_COPY && x->op != KILN_OP_NEXT);
}

static bool can_be_tiled(const tiler *t, const kiln_term *x) {
    for (int i = 0; i < x->arity; i++)
        if (is_rowwise(t, x, i)) return true;
    return false;
}

static void survey(tiler *t, const kiln_term *x) {
    notes *own = &t->notes[x->id];
    bool after_product = false;
    for (int i = 0; i < x->arity; i++) {
        const notes *in = &t->notes[x->in[i]->id];
        bool rowwise = is_rowwise(t, x, i);
        need wanted = in->need && !rowwise ? ALL_TILES : in->need;
        if (wanted > own->need) own->need = wanted;
        after_product |=
            rowwise && (in->has_product || (x->op == KILN_OP_CONTRACT && is_vast(t, x->in[i])));
    }
    if (is_vast(t, x)) {
        own->has_product = after_product || x->op == KILN_OP_CONTRACT;
        t->widest =
            fmax(t->widest, kiln_axes_volume(t->terms, kiln_axes_without(x->axes, t->rows)));
    } else if (own->need == SAME_TILE ? after_product || kiln_axes_has(x->over, t->rows)
                                      : after_product && !own->need) {
        own->is_ready = true;
        own->need = SAME_TILE;
    }
}

/* The first that are ready of those done once, and then of each level of exchange, since joining
 * those would change the all-reduces that travel together. */
static kiln_term_list find_exits(tiler *t) {
    kiln_term_list list = kiln_step_terms(t->compiler->graph), exits = {0};
    const int *levels = kiln_exchange_levels(t->terms, list);
    t->notes = KILN_NEW(&t->terms->arena, notes, t->terms->count);
    int first = INT_MAX;
    for (int k = 0; k < list.count; k++) {
        kiln_term *x = list.items[k];
        survey(t, x);
        int stage = (x->is_static ? 0 : list.count) + levels[x->id];
        if (!t->notes[x->id].is_ready || stage > first) continue;
        if (stage < first) exits = (kiln_term_list){0};
        first = stage;
        kiln_term_list_add(t->terms, &exits, x);
    }
    return exits;
}

/* ---- One tile ---- */

static kiln_term *tile_of(tiler *t, kiln_term *x);

static kiln_term *tile_gather(tiler *t, const kiln_term *x) {
    kiln_term *source = x->in[0];
    bool is_computed =
        is_rowwise(t, x, 0) && (is_vast(t, source) || t->notes[source->id].need) && source->arity;
    kiln_indices old = kiln_indices_of(x), at = {0};
    for (int i = 0; i < old.axes.count; i++)
        if (!is_computed || old.axes.ids[i] != t->rows)
            kiln_indices_set(t->terms, &at, old.axes.ids[i], tile_of(t, old.at[i]));
    return kiln_term_gather(t->terms, is_computed ? tile_of(t, source) : source, at, x->origin);
}

/* The last tile repeats the last row, which a sum over the rows leaves out. */
static kiln_term *compute_tile(tiler *t, kiln_term *x) {
    kiln_terms *terms = t->terms;
    if (x->op == KILN_OP_GATHER) return tile_gather(t, x);
    kiln_term *in[1 + KILN_MAX_AXES] = {tile_of(t, x->in[0])}, like = *x;
    for (int i = 1; i < x->arity; i++) in[i] = tile_of(t, x->in[i]);
    if (kiln_axes_has(x->over, t->rows))
        like.over =
            kiln_axes_union(terms, kiln_axes_without(x->over, t->rows), kiln_axes_of(t->within));
    if (kiln_axes_has(x->over, t->rows) && x->op != KILN_OP_MAX) {
        int i =
            in[1] && kiln_axes_volume(terms, in[1]->axes) < kiln_axes_volume(terms, in[0]->axes);
        in[i] = F(WHERE, t->exists, in[i], kiln_term_constant(terms, 0, in[i]->type));
    }
    return kiln_term_rebuild(terms, &like, in);
}

static kiln_term *tile_of(tiler *t, kiln_term *x) {
    notes *own = &t->notes[x->id];
    if (own->tile) return own->tile;
    if (own->need || (is_vast(t, x) && can_be_tiled(t, x))) return own->tile = compute_tile(t, x);
    kiln_indices at = {0};
    kiln_indices_set(t->terms, &at, t->rows, t->row);
    return own->tile = kiln_term_gather(t->terms, x, at, NULL);
}

/* ---- The scan ---- */

static int add_axis(kiln_terms *terms, int64_t size, int label) {
    return kiln_axis_add(
        terms,
        (kiln_axis){.size = size, .local = size, .nominal = size, .label = label, .ordinal = -1});
}

static void add_axes(tiler *t) {
    kiln_axis rows = t->terms->axes[t->rows];
    double all = t->widest * (double)rows.nominal;
    double tiles = ceil(all / fmin(fmax(all / USUAL_TILES, SMALLEST_TILE), LARGEST_TILE));
    t->within = add_axis(t->terms, (int64_t)ceil((double)rows.nominal / tiles), rows.label);
    t->time =
        add_axis(t->terms, (rows.local - 1) / t->terms->axes[t->within].size + 1, KILN_NO_PLATE);
    t->terms->axes[t->time].is_stepwise = true;
}

static kiln_term *whole(kiln_terms *terms, int64_t value) {
    return kiln_term_constant(terms, (double)value,
                              value <= INT32_MAX / 2 ? KILN_TYPE_I32 : KILN_TYPE_I64);
}

/* The place within this worker's rows at which a tile starts. */
static kiln_carry count_rows(tiler *t) {
    kiln_terms *terms = t->terms;
    kiln_axis rows = terms->axes[t->rows];
    kiln_term *start =
        kiln_term_carry(terms, NULL, 0, t->time, (kiln_axes){0}, whole(terms, rows.size)->type);
    kiln_term *place = F(ADD, start, kiln_term_iota(terms, t->within));
    t->exists = F(LT, place, whole(terms, rows.local));
    t->row =
        F(ADD, F(WHERE, t->exists, place, whole(terms, rows.local - 1)), whole(terms, rows.offset));
    return (kiln_carry){start, whole(terms, 0),
                        F(ADD, start, whole(terms, terms->axes[t->within].size))};
}

static kiln_carry carry_for(tiler *t, kiln_term *exit, int tag) {
    kiln_terms *terms = t->terms;
    kiln_term *tile = tile_of(t, exit);
    bool greatest = exit->op == KILN_OP_MAX;
    kiln_carry c = {kiln_term_carry(terms, NULL, tag, t->time, tile->axes, exit->type),
                    kiln_term_constant(terms, greatest ? -INFINITY : 0, exit->type), tile};
    if (!kiln_axes_has(exit->axes, t->rows))
        c.next = KILN_APPLY(terms, greatest ? KILN_OP_MAXIMUM : KILN_OP_ADD, c.carry, tile);
    return c;
}

static kiln_term *result_of(const tiler *t, kiln_term *scan, int carry, const kiln_term *exit) {
    kiln_terms *terms = t->terms;
    if (!kiln_axes_has(exit->axes, t->rows)) return kiln_term_last(terms, scan, carry);
    kiln_term *place =
        F(SUB, kiln_term_iota(terms, t->rows), whole(terms, terms->axes[t->rows].offset));
    kiln_term *length = whole(terms, terms->axes[t->within].size);
    kiln_indices at = {0};
    kiln_indices_set(terms, &at, t->time, F(FLOOR_DIV, place, length));
    kiln_indices_set(terms, &at, t->within, F(MOD, place, length));
    return kiln_term_gather(terms, kiln_term_history(terms, scan, carry, true), at, NULL);
}

static kiln_term *result_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)terms, (void)in;
    return ((const tiler *)context)->notes[old->id].result;
}

static void scan_exits(tiler *t, kiln_term_list exits) {
    add_axes(t);
    kiln_carry *carries = KILN_NEW(&t->terms->arena, kiln_carry, exits.count + 1);
    carries[0] = count_rows(t);
    for (int i = 0; i < exits.count; i++) carries[i + 1] = carry_for(t, exits.items[i], i + 1);
    kiln_term *scan = kiln_term_scan(t->terms, carries, exits.count + 1, false);
    for (int i = 0; i < exits.count; i++)
        t->notes[exits.items[i]->id].result = result_of(t, scan, i + 1, exits.items[i]);
    kiln_step_rewrite(t->compiler->graph, result_rule, t);
}

/* The longest plate, since a model's sums mostly keep to its rows; else the longest axis. */
static int rows_of(const kiln_terms *terms, kiln_axes axes) {
    kiln_axes plates = {0};
    for (int i = 0; i < axes.count; i++)
        if (terms->axes[axes.ids[i]].label >= 0 && terms->axes[axes.ids[i]].nominal >= USUAL_TILES)
            plates.ids[plates.count++] = axes.ids[i];
    return kiln_axes_longest(terms, plates.count ? plates : axes);
}

void kiln_tile_products(kiln_compiler *compiler) {
    if (compiler->vast == INFINITY) return;
    kiln_terms *terms = compiler->terms;
    kiln_term_list list = kiln_step_terms(compiler->graph);
    for (int k = 0; k < list.count; k++) {
        if (!kiln_is_vast(compiler, list.items[k]) || !kiln_term_is_compact(list.items[k]))
            continue;
        tiler t = {
            .compiler = compiler, .terms = terms, .rows = rows_of(terms, list.items[k]->axes)};
        if (!terms->axes[t.rows].local) continue;
        for (kiln_term_list exits; (exits = find_exits(&t)).count;) scan_exits(&t, exits);
    }
}
