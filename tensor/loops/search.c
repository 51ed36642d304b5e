/* Choosing a kernel's spread. A few dozen are tried: each set of rows that its sums allow, each
 * axis for the lanes, and each size of team. */
#include "tensor/loops/kernel.h"

#include <math.h>

enum {
    NARROWEST_LANED = 4,
    MOST_ROW_AXES = 6, /* that are tried; any more are loops within a row */
    MOST_DROPPED = 2,  /* axes fewer than the largest set of rows has */
    TILE_FROM = 256,
    MOST_TILES = 65535
};

typedef struct search {
    kiln_compiler *compiler;
    kiln_terms *terms;
    const kiln_body *body;
    const kiln_term *scan;
    kiln_segments *segments;
    kiln_axes widest;   /* the largest domain, or a scan's series */
    kiln_axes *domains; /* each distinct one */
    int domain_count;
    bool *is_used; /* by place in the body: whether the body itself needs it */
    bool may_be_one_block;
    kiln_spread best;
    double least;
} search;

static kiln_kernel *form(kiln_compiler *compiler, const kiln_body *body, kiln_spread spread) {
    kiln_kernel *k = KILN_NEW(&compiler->terms->arena, kiln_kernel, 1);
    k->body = *body;
    k->spread = spread;
    k->on_gpu = compiler->machine.gpu;
    k->row = spread.rows.count ? spread.rows.axes[spread.rows.count - 1] : KILN_NO_AXIS;
    for (int i = 0; i < spread.rows.count; i++)
        k->rows = kiln_axes_union(compiler->terms, k->rows, kiln_axes_of(spread.rows.axes[i]));
    for (int i = 0; i < body->stores.count && !k->segments; i++)
        k->segments = kiln_segments_of(compiler, body->stores.items[i]);
    k->threads = spread.lanes > KILN_WARP ? spread.lanes : KILN_BLOCK;
    if (spread.tile_width) k->threads = 2 * spread.tile_width;
    k->chunk_teams = 1;
    if (!kiln_make_statements(compiler, k)) return NULL;
    kiln_arrange_loops(compiler, k);
    kiln_place_values(compiler, k);
    if (compiler->machine.gpu) kiln_place_barriers(k);
    kiln_tally_work(compiler, k);
    kiln_size_grid(compiler, k);
    kiln_estimate_time(compiler, k);
    return k;
}

kiln_kernel *kiln_build_kernel(kiln_compiler *compiler, const kiln_body *body, kiln_spread spread) {
    enum { MOST_WAVES = 3, FEWEST_TURNS = 8 };
    kiln_kernel *k = form(compiler, body, spread);
    /* Tiles seldom divide a GPU evenly, so the backend may want several waves of blocks. */
    if (spread.tiles > 1 && !k->scratch_bytes &&
        k->block_turns >= FEWEST_TURNS * MOST_WAVES * k->blocks)
        k->blocks = MOST_WAVES * (k->blocks + 1) - 1;
    for (int i = 0; i < k->sum_count; i++)
        if (k->sums[i]->copies)
            k->sums[i]->partials =
                kiln_add_buffer(compiler, k->sums[i]->type, kiln_partial_count(k->sums[i]));
    int64_t teams = compiler->machine.gpu ? (int64_t)k->threads / spread.lanes * spread.tiles : 1;
    if (k->scratch_bytes)
        k->scratch =
            kiln_add_buffer(compiler, KILN_TYPE_F64, k->scratch_bytes / 8 * teams * k->blocks);
    return k;
}

static void try_spread(search *s, kiln_spread spread) {
    kiln_arena before = s->terms->arena;
    const kiln_kernel *k = form(s->compiler, s->body, spread);
    if (k && k->time < s->least) {
        s->least = k->time;
        s->best = spread;
    }
    kiln_arena_rewind(&s->terms->arena, before);
}

/* ---- Lanes ---- */

static int64_t size_of(const search *s, int axis) { return s->terms->axes[axis].nominal; }

static bool meets(const search *s, kiln_axes laned, int axis) {
    for (int i = 0; i < s->domain_count; i++)
        if (kiln_axes_has(s->domains[i], axis) && kiln_axes_common(s->domains[i], laned).count)
            return true;
    return false;
}

/* Adds the longest axes within a row: all that are wide, or only those that no term has beside a
 * laned one. */
static kiln_axes more_laned(const search *s, kiln_axes laned, kiln_axes outer, bool all) {
    while (laned.count < KILN_MAX_AXES) {
        int best = KILN_NO_AXIS;
        for (int i = 0; i < s->domain_count; i++) {
            kiln_axes inner = kiln_axes_minus(kiln_axes_minus(s->domains[i], outer), laned);
            for (int j = 0; j < inner.count; j++) {
                int64_t size = size_of(s, inner.ids[j]);
                if (size >= NARROWEST_LANED && (best == KILN_NO_AXIS || size > size_of(s, best)) &&
                    ((all && size >= KILN_WIDE_AXIS) || !meets(s, laned, inner.ids[j])))
                    best = inner.ids[j];
            }
        }
        if (best == KILN_NO_AXIS) break;
        laned = kiln_axes_union(s->terms, laned, kiln_axes_of(best));
    }
    return laned;
}

/* Rows go at once if they fill a vector or a pack, or in a scan to share the weights' loads. */
static void try_rows_at_once(search *s, kiln_spread spread) {
    const kiln_machine *m = &s->compiler->machine;
    int64_t rows = spread.rows.count ? size_of(s, spread.rows.axes[spread.rows.count - 1]) : 1;
    spread.rows_at_once = 1;
    try_spread(s, spread);
    if (s->body->once || rows < 2 || spread.one_block || spread.tiles > 1) return;
    spread.rows_at_once = m->gpu ? kiln_pack_size(s->terms) : m->lanes;
    bool strided = false;
    for (int i = 0; m->gpu && spread.lanes > KILN_WARP && i < s->body->reads.count; i++)
        strided |= kiln_is_contiguous(s->body->reads.items[i]->buffer,
                                      spread.rows.axes[spread.rows.count - 1]);
    bool shares = s->scan && spread.lanes >= KILN_WARP;
    if (!m->gpu || (rows >= KILN_WIDE_AXIS && (spread.lanes == 1 || shares || strided)))
        try_spread(s, spread);
    if (!m->gpu || !shares || spread.rows_at_once == 2) return;
    spread.rows_at_once = 2;
    try_spread(s, spread);
}

static void try_team(search *s, kiln_spread spread, int64_t lanes) {
    spread.lanes = (int)lanes;
    try_rows_at_once(s, spread);
    spread.one_block = true;
    if (s->may_be_one_block && spread.tiles == 1 && (lanes <= KILN_WARP || lanes == KILN_BLOCK))
        try_rows_at_once(s, spread);
}

/* Blocks can share an axis if nothing in the kernel needs a sum along it. */
static bool can_tile(const search *s, int axis) {
    for (int i = 0; i < s->body->terms.count; i++)
        if (s->is_used[i] &&
            kiln_axes_has(kiln_mixed_axes(s->terms, s->body->terms.items[i]), axis))
            return false;
    for (int i = 0; i < s->body->terms.count; i++)
        if (kiln_op_is_triangular(s->body->terms.items[i]->op)) return false;
    return !s->scan && s->terms->axes[axis].local > 1;
}

static void try_teams(search *s, kiln_spread spread, int axis, bool may_tile) {
    if (!s->compiler->machine.gpu) return try_team(s, spread, s->compiler->machine.lanes);
    int64_t size = size_of(s, axis), pack = kiln_pack_size(s->terms), tried = 0;
    for (int64_t lanes = 2; lanes <= KILN_WARP && lanes < 2 * size; lanes *= 2)
        if (size <= lanes * KILN_MOST_SLOTS || lanes == KILN_WARP) try_team(s, spread, lanes);
    for (int64_t each = 1; !s->segments && each <= 4 * pack; each += each < pack ? each : pack) {
        int64_t lanes = kiln_round_up(kiln_divide_up(size, each), KILN_WARP);
        if (lanes > KILN_LARGEST_BLOCK) lanes = KILN_LARGEST_BLOCK;
        if (lanes > KILN_WARP && lanes != tried && lanes != KILN_BLOCK) try_team(s, spread, lanes);
        tried = lanes;
    }
    for (int64_t lanes = KILN_BLOCK;
         !s->segments && size > KILN_WARP && lanes <= KILN_LARGEST_BLOCK; lanes *= 2)
        if (lanes == KILN_BLOCK || !may_tile) try_team(s, spread, lanes);
    if (!may_tile || spread.tiles > 1 || size <= TILE_FROM || !can_tile(s, axis)) return;
    spread.tiled = axis;
    spread.tiles = (int)fmin((double)kiln_divide_up(size, KILN_WARP * pack), MOST_TILES);
    try_team(s, spread, KILN_WARP);
}

/* ---- Rows ---- */

/* A sum either belongs to one row, or runs over all of them and is needed only afterwards. */
static bool allows(const search *s, kiln_axes rows) {
    for (int i = 0; i < s->body->terms.count; i++) {
        const kiln_term *term = s->body->terms.items[i];
        if (!kiln_op_is_reduction(term->op) && !kiln_op_is_triangular(term->op)) continue;
        if (kiln_axes_common(kiln_mixed_axes(s->terms, term), rows).count &&
            (s->is_used[i] || !kiln_axes_within(rows, term->over)))
            return false;
    }
    return true;
}

static bool allows_segments(const search *s) {
    for (int i = 0; i < s->body->stores.count; i++) {
        const kiln_segments *own = kiln_segments_of(s->compiler, s->body->stores.items[i]);
        if (own && own != s->segments) return false;
    }
    return allows(s, kiln_axes_of(s->segments->axis));
}

/* Rows follow the order of the largest buffer that has them. */
static kiln_order order_of(const search *s, kiln_axes rows) {
    const kiln_term *largest = NULL;
    for (int i = 0; i < s->body->reads.count + s->body->stores.count; i++) {
        const kiln_term *term = i < s->body->stores.count
                                    ? s->body->stores.items[i]
                                    : s->body->reads.items[i - s->body->stores.count];
        if (kiln_axes_within(rows, term->buffer->layout.axes) &&
            (!largest || term->buffer->layout.count > largest->buffer->layout.count))
            largest = term;
    }
    kiln_order order = kiln_usual_order(s->terms, rows, (kiln_axes){0});
    for (int i = 1; largest && i < order.count; i++)
        for (int j = i; j > 0 && kiln_layout_stride(&largest->buffer->layout, order.axes[j - 1]) <
                                     kiln_layout_stride(&largest->buffer->layout, order.axes[j]);
             j--) {
            int outer = order.axes[j];
            order.axes[j] = order.axes[j - 1];
            order.axes[j - 1] = outer;
        }
    return order;
}

/* `stack` is an axis of which each column of blocks takes one position, or KILN_NO_AXIS. */
static void try_lanes(search *s, kiln_axes rows, int stack) {
    kiln_spread spread = {.rows = order_of(s, rows),
                          .tiled = stack,
                          .tiles = stack == KILN_NO_AXIS ? 1 : (int)size_of(s, stack)};
    try_team(s, spread, 1);
    if (s->body->once && !s->compiler->machine.gpu) return; /* scalar code compiles sooner */
    kiln_axes outer = kiln_axes_union(s->terms, rows, s->body->fixed), tried = {0};
    outer = kiln_axes_union(s->terms, outer, kiln_axes_of(s->scan ? s->scan->axis : stack));
    kiln_axes inner = s->scan ? (kiln_axes){0} : kiln_axes_minus(s->widest, outer);
    if (!inner.count)
        inner = kiln_axes_of(kiln_axes_longest(s->terms, more_laned(s, inner, outer, true)));
    for (int i = 0; i < inner.count; i++) {
        if (size_of(s, inner.ids[i]) < 2) continue;
        spread.laned = tried = more_laned(s, kiln_axes_of(inner.ids[i]), outer, false);
        try_teams(s, spread, inner.ids[i], true);
    }
    int longest = kiln_axes_longest(s->terms, inner);
    spread.laned = more_laned(s, kiln_axes_of(longest), outer, true);
    if (!s->scan || kiln_axes_within(spread.laned, tried)) return;
    try_teams(s, spread, longest, false);
    spread.by_kept = true;
    try_teams(s, spread, longest, false);
}

/* The axes of the stacks of matrices that all rows share, as weights or as sums. */
static kiln_axes stacked_axes(const search *s, kiln_axes rows, kiln_term_list list,
                              kiln_axes found) {
    for (int i = 0; i < list.count; i++) {
        kiln_axes own = list.items[i]->axes;
        if (own.count > 2 && kiln_axes_within(own, kiln_axes_minus(s->widest, rows)) &&
            kiln_axes_volume(s->terms, own) > KILN_FUSED_WEIGHTS)
            found = kiln_axes_union(s->terms, found, own);
    }
    return found;
}

/* A whole stack, such as a mixture's covariances, outgrows a team's registers. One matrix may not.
 */
static void try_rows(search *s, kiln_axes rows) {
    try_lanes(s, rows, KILN_NO_AXIS);
    if (!s->compiler->machine.gpu || s->body->once || s->segments ||
        kiln_axes_volume(s->terms, rows) <= KILN_ONE_BLOCK_ELEMENTS)
        return;
    kiln_axes stacked = stacked_axes(s, rows, s->body->stores,
                                     stacked_axes(s, rows, s->body->reads, (kiln_axes){0}));
    for (int i = 0; i < stacked.count; i++)
        if (size_of(s, stacked.ids[i]) <= TILE_FROM && !s->terms->axes[stacked.ids[i]].sharded &&
            can_tile(s, stacked.ids[i]))
            try_lanes(s, rows, stacked.ids[i]);
}

static kiln_axes subset(kiln_axes all, unsigned members) {
    kiln_axes some = {0};
    for (int i = 0; i < all.count; i++)
        if (members >> i & 1) some.ids[some.count++] = all.ids[i];
    return some;
}

static bool has_one_root(const search *s) {
    for (int i = 0; i < s->body->terms.count; i++)
        if (s->is_used[i] && kiln_mixed_axes(s->terms, s->body->terms.items[i]).count) return false;
    return s->body->stores.count == 1;
}

static void try_all_rows(search *s) {
    kiln_axes all = s->widest;
    while (all.count > MOST_ROW_AXES)
        all = kiln_axes_without(all, kiln_merging_order(s->terms, all).axes[all.count - 1]);
    int most = -1;
    for (int count = all.count; count >= 0 && (most < 0 || count >= most - MOST_DROPPED); count--)
        for (unsigned members = 0; members < 1u << all.count; members++) {
            kiln_axes rows = subset(all, members);
            if (rows.count != count || !allows(s, rows)) continue;
            /* One team alone takes only what is small, or what cannot be cut into passes. */
            if (!count && kiln_axes_volume(s->terms, all) > KILN_ONE_BLOCK_ELEMENTS &&
                (most >= 0 || (!s->scan && !has_one_root(s))))
                return;
            if (most < 0) most = count;
            try_rows(s, rows);
        }
}

static void survey(search *s) {
    const kiln_term_list *terms = &s->body->terms;
    s->is_used = KILN_NEW(&s->terms->arena, bool, terms->count);
    double largest = -1;
    for (int i = 0; i < terms->count; i++) {
        const kiln_term *term = terms->items[i];
        s->is_used[i] |= kiln_axes_minus(term->open, s->body->fixed).count > 0;
        for (int j = 0, at; j < term->arity; j++)
            if ((at = kiln_body_find(s->body, term->in[j])) >= 0) s->is_used[at] = true;
        if (term->op == KILN_OP_SCAN && !term->open.count) s->scan = term;
        if (!s->segments) s->segments = kiln_segments_of(s->compiler, term);
        kiln_axes domain = kiln_axes_minus(kiln_term_domain(s->terms, term), s->body->fixed);
        int seen = 0;
        while (seen < s->domain_count && !kiln_axes_equal(s->domains[seen], domain)) seen++;
        if (seen < s->domain_count) continue;
        KILN_PUSH(&s->terms->arena, s->domains, s->domain_count, domain);
        if (kiln_axes_volume(s->terms, domain) <= largest) continue;
        largest = kiln_axes_volume(s->terms, domain);
        s->widest = domain;
    }
    if (s->scan) s->widest = kiln_series_axes(s->terms, s->scan);
    s->may_be_one_block = s->compiler->machine.gpu &&
                          (largest <= KILN_ONE_BLOCK_ELEMENTS ||
                           (s->scan && kiln_axes_volume(s->terms, s->widest) <= KILN_BLOCK));
}

double kiln_choose_spread(kiln_compiler *compiler, const kiln_body *body, kiln_spread *best) {
    kiln_arena before = compiler->terms->arena;
    search s = {.compiler = compiler, .terms = compiler->terms, .body = body, .least = INFINITY};
    survey(&s);
    if (!s.segments)
        try_all_rows(&s);
    else if (allows_segments(&s))
        try_rows(&s, kiln_axes_of(s.segments->axis));
    kiln_arena_rewind(&compiler->terms->arena, before);
    *best = s.best;
    return s.least;
}

bool kiln_spread_over_tiles(kiln_compiler *compiler, const kiln_body *body, int rows, int columns,
                            kiln_spread *spread) {
    search s = {.compiler = compiler, .terms = compiler->terms, .body = body, .least = INFINITY};
    survey(&s);
    int64_t size = size_of(&s, columns), pack = kiln_pack_size(s.terms);
    *spread = (kiln_spread){
        .rows = {1, {rows}}, .laned = kiln_axes_of(columns), .lanes = 2, .rows_at_once = 1};
    while (spread->lanes < KILN_WARP && spread->lanes * pack < size) spread->lanes *= 2;
    spread->tile_width = spread->lanes < KILN_WARP ? KILN_TILE_ROWS : 2 * KILN_TILE_ROWS;
    spread->tiles = (int)fmin((double)kiln_divide_up(size, spread->tile_width), MOST_TILES);
    spread->tiled = spread->tiles > 1 ? columns : KILN_NO_AXIS;
    bool fits = !s.scan && !s.segments && spread->tiles < MOST_TILES &&
                allows(&s, kiln_axes_of(rows)) && (spread->tiles == 1 || can_tile(&s, columns));
    for (int i = 0; i < s.domain_count; i++)
        fits &= !kiln_axes_without(kiln_axes_without(s.domains[i], rows), columns).count;
    if (fits) try_spread(&s, *spread);
    return isfinite(s.least);
}
