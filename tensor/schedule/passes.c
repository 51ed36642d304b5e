/* Cutting a step into passes. A pass loops over one axis, its rows, and computes all that it can
 * for each row; every other axis is a loop within the row. A term is stored only if something
 * needs it under other rows, or needs a sum over all rows first. Passes go up from the shortest
 * axis, doing only what a longer one waits for, and then down again with all that is left; so each
 * axis's work gathers in as few passes as it can. */
#include "tensor/schedule/plan.h"
#include "tensor/terms/ordered.h"

#include <stdlib.h>

enum {
    LONGEST_INNER_SUM = 4096, /* a longer one is stored, in place of keeping its row's values */
    MOST_ACCUMULATORS = 4096,
    FEW_ROWS = 1024,    /* a pass this short computes its own scalars */
    WORTH_KEEPING = 16, /* the weight from which a later pass loads in place of repeating */
    LARGEST_KEPT = 1 << 20
};

typedef struct root {
    kiln_term *term;
    kiln_pass_kind kind;
    int row;
    int64_t length;                /* of its rows; a library call counts as the longest */
    bool urgent;                   /* something longer waits for it */
    kiln_term_list before, beside; /* stored terms from earlier passes, and perhaps its own */
} root;

typedef struct former {
    kiln_plan *plan;
    kiln_terms *terms;
    kiln_term_list list;
    /* By term id: */
    bool *stored;
    kiln_pass **home;     /* the pass that stores it */
    kiln_pass **computed; /* the first pass that computes it */
    int *visited, *levels;
    int visit;
    root *roots;
    int root_count;
} former;

static kiln_pass_kind kind_of(const kiln_terms *terms, const kiln_term *term) {
    if (term->op == KILN_OP_ALL_REDUCE) return KILN_PASS_EXCHANGE;
    if (term->op == KILN_OP_SCATTER_KEYS) return KILN_PASS_KEYED;
    if (term->op == KILN_OP_HISTORY || kiln_op_is_triangular(term->op)) return KILN_PASS_ORDERED;
    return kiln_term_as_product(terms, term, NULL) ? KILN_PASS_PRODUCT : KILN_PASS_LOOP;
}

static int row_of(const former *f, const kiln_term *term) {
    const kiln_segments *segments = kiln_segments_of(f->plan, term);
    if (segments) return segments->axis;
    bool too_many = kiln_op_is_reduction(term->op) && term->axes.count > 1 &&
                    kiln_axes_volume(f->terms, term->axes) > MOST_ACCUMULATORS;
    return kiln_axes_longest(f->terms, too_many ? term->axes : kiln_term_domain(f->terms, term));
}

bool kiln_accumulates(const kiln_pass *pass, const kiln_term *term) {
    return term->op == KILN_OP_SCATTER ||
           (kiln_op_is_reduction(term->op) && !kiln_axes_has(term->axes, pass->row));
}

/* Whether a pass over these rows can compute the term as it goes. */
static bool fuses(const former *f, const kiln_term *term, int row) {
    if (kiln_op_is_reduction(term->op)) {
        kiln_axes inner = kiln_axes_without(kiln_term_domain(f->terms, term), row);
        return kiln_axes_has(term->axes, row) && row_of(f, term) == row &&
               kind_of(f->terms, term) == KILN_PASS_LOOP &&
               kiln_axes_volume(f->terms, inner) <= LONGEST_INNER_SUM;
    }
    if (!kiln_op_is_elementwise(term->op) && term->op != KILN_OP_GATHER) return false;
    if (term->axes.count) return kiln_axes_has(term->axes, row);
    return row == KILN_NO_AXIS || f->terms->axes[row].nominal <= FEW_ROWS;
}

/* The operands that a pass reads from storage whatever they are; a product's are its factors. */
static int whole_operands(const kiln_terms *terms, const kiln_term *term,
                          kiln_term *const **first) {
    kiln_pass_kind kind = kind_of(terms, term);
    if (term->op == KILN_OP_HISTORY) {
        *first = term->in[0]->parts->captured.items;
        return term->in[0]->parts->captured.count;
    }
    *first = kind == KILN_PASS_PRODUCT ? term->in[0]->in : term->in;
    if (kind == KILN_PASS_LOOP) return term->op == KILN_OP_GATHER;
    return kind == KILN_PASS_PRODUCT ? 2 : term->arity;
}

/* An index that passes its axis through is not computed, but is harmless to visit. */
static int first_fused_operand(const kiln_terms *terms, const kiln_term *term) {
    return kind_of(terms, term) != KILN_PASS_LOOP ? term->arity : term->op == KILN_OP_GATHER;
}

/* Users come first, so each term knows all the rows under which it is wanted. */
static void mark_stored(former *f) {
    struct wanted {
        int *rows, count;
    } *wanted = KILN_NEW(&f->terms->arena, struct wanted, f->terms->count);
    for (int i = 0; i < f->plan->graph->roots.count; i++)
        f->stored[f->plan->graph->roots.items[i]->id] = true;
    for (int k = f->list.count; k-- > 0;) {
        kiln_term *term = f->list.items[k], *const * whole;
        struct wanted under = wanted[term->id];
        if (kiln_term_is_loaded(term) || (!under.count && !f->stored[term->id])) continue;
        for (int i = 0; term->arity && i < under.count; i++)
            f->stored[term->id] |= term->op == KILN_OP_COPY || !fuses(f, term, under.rows[i]);
        int own = row_of(f, term);
        if (f->stored[term->id]) under = (struct wanted){&own, 1};
        for (int i = whole_operands(f->terms, term, &whole); i-- > 0;)
            f->stored[whole[i]->id] |= !kiln_term_is_loaded(whole[i]);
        for (int i = first_fused_operand(f->terms, term); i < term->arity; i++) {
            struct wanted *next = &wanted[term->in[i]->id];
            for (int j = 0, at; j < under.count; j++) {
                for (at = 0; at < next->count && next->rows[at] != under.rows[j];) at++;
                if (at == next->count)
                    KILN_PUSH(&f->terms->arena, next->rows, next->count, under.rows[j]);
            }
        }
    }
}

static bool first_visit(former *f, const kiln_term *term) {
    if (f->visited[term->id] == f->visit) return false;
    f->visited[term->id] = f->visit;
    return true;
}

static void find_needs(former *f, root *r, const kiln_term *term) {
    kiln_term *const *whole;
    for (int i = whole_operands(f->terms, term, &whole); i-- > 0;)
        if (f->stored[whole[i]->id]) kiln_term_list_add(f->terms, &r->before, whole[i]);
    for (int i = first_fused_operand(f->terms, term); i < term->arity; i++) {
        kiln_term *in = term->in[i];
        if (!first_visit(f, in)) continue;
        if (!f->stored[in->id]) {
            find_needs(f, r, in);
            continue;
        }
        bool beside = row_of(f, in) == r->row && fuses(f, in, r->row);
        kiln_term_list_add(f->terms, beside ? &r->beside : &r->before, in);
    }
}

static bool belongs(const former *f, const root *r, const kiln_pass *pass) {
    return !f->home[r->term->id] && r->kind == pass->kind && r->term->is_static == pass->once &&
           (r->term->op == KILN_OP_PUT) == pass->puts;
}

static bool is_ready(const former *f, const root *r, const kiln_pass *pass) {
    for (int i = 0; i < r->before.count; i++)
        if (!f->home[r->before.items[i]->id] || f->home[r->before.items[i]->id] == pass)
            return false;
    for (int i = 0; i < r->beside.count; i++)
        if (!f->home[r->beside.items[i]->id]) return false;
    return belongs(f, r, pass);
}

static void take(former *f, const root *r, kiln_pass *pass) {
    f->home[r->term->id] = pass;
    kiln_term_list_add(f->terms, &pass->roots, r->term);
    if (kiln_segments_of(f->plan, r->term)) pass->segments = kiln_segments_of(f->plan, r->term);
    for (int i = 0; i < r->before.count; i++) {
        const kiln_term *need = r->before.items[i];
        if (need->is_static == pass->once && (!pass->waits_for || need->id > pass->waits_for->id))
            pass->waits_for = need;
    }
}

static int by_place(const void *a, const void *b) {
    return (*(kiln_term *const *)a)->axis - (*(kiln_term *const *)b)->axis;
}

/* All-reduces of one level and kind travel together, so the exchange waits for the last. */
static bool fill_exchange(former *f, kiln_pass *pass) {
    const kiln_term *first = NULL;
    for (int i = 0; i < f->root_count; i++) {
        const kiln_term *term = f->roots[i].term;
        if (!belongs(f, &f->roots[i], pass)) continue;
        int later = first ? f->levels[term->id] - f->levels[first->id] : -1;
        if (later < 0 || (later == 0 && term->axis < first->axis)) first = term;
    }
    for (int taking = 0; first && taking < 2; taking++)
        for (int i = 0; i < f->root_count; i++) {
            const root *r = &f->roots[i];
            if (!belongs(f, r, pass) || f->levels[r->term->id] != f->levels[first->id] ||
                r->term->value != first->value)
                continue;
            if (!is_ready(f, r, pass)) return false;
            if (taking) take(f, r, pass);
        }
    if (first) qsort(pass->roots.items, (size_t)pass->roots.count, sizeof(kiln_term *), by_place);
    return first != NULL;
}

static bool goes_before(const root *a, const root *b) {
    if (a->urgent != b->urgent) return a->urgent;
    return a->urgent ? a->length < b->length : a->length > b->length;
}

static bool fill(former *f, kiln_pass *pass) {
    if (pass->kind == KILN_PASS_EXCHANGE) return fill_exchange(f, pass);
    const root *first = NULL;
    for (int i = 0; i < f->root_count; i++)
        if (is_ready(f, &f->roots[i], pass) && (!first || goes_before(&f->roots[i], first)))
            first = &f->roots[i];
    if (!first) return false;
    pass->row = first->row;
    if (pass->kind != KILN_PASS_LOOP) take(f, first, pass);
    for (int i = 0; first->term->op == KILN_OP_HISTORY && i < f->root_count; i++)
        if (f->roots[i].term->in[0] == first->term->in[0] && belongs(f, &f->roots[i], pass))
            take(f, &f->roots[i], pass);
    for (int i = 0; pass->kind == KILN_PASS_LOOP && i < f->root_count; i++)
        if (f->roots[i].row == pass->row && is_ready(f, &f->roots[i], pass))
            take(f, &f->roots[i], pass);
    return true;
}

/* Small, costly values of an earlier pass are stored there; the rest is computed again. */
static bool loads(former *f, const kiln_pass *pass, kiln_term *term) {
    if (kiln_term_is_loaded(term)) return true;
    if (f->stored[term->id]) return f->home[term->id] != pass;
    kiln_pass *earlier = f->computed[term->id];
    if (!earlier || earlier == pass || earlier->once != pass->once ||
        kiln_axes_volume(f->terms, term->axes) > LARGEST_KEPT ||
        kiln_term_weight(term, f->stored, WORTH_KEEPING) < WORTH_KEEPING)
        return false;
    f->stored[term->id] = true;
    f->home[term->id] = earlier;
    kiln_term_list_add(f->terms, &earlier->roots, term);
    return true;
}

static void add_to_body(former *f, kiln_pass *pass, kiln_term *term) {
    if (!first_visit(f, term)) return;
    if (loads(f, pass, term)) return kiln_term_list_add(f->terms, &pass->reads, term);
    kiln_term *const *whole;
    for (int i = 0, count = whole_operands(f->terms, term, &whole); i < count; i++)
        if (first_visit(f, whole[i])) kiln_term_list_add(f->terms, &pass->reads, whole[i]);
    for (int i = first_fused_operand(f->terms, term); i < term->arity; i++)
        if (!pass->segments || term->in[i] != pass->segments->key)
            add_to_body(f, pass, term->in[i]);
    if (!term->arity && !f->stored[term->id]) return;
    kiln_term_list_add(f->terms, &pass->body, term);
    if (!f->computed[term->id]) f->computed[term->id] = pass;
}

static bool add_pass(former *f, bool once, bool puts) {
    static const kiln_pass_kind kinds[] = {KILN_PASS_EXCHANGE, KILN_PASS_PRODUCT, KILN_PASS_KEYED,
                                           KILN_PASS_ORDERED, KILN_PASS_LOOP};
    kiln_pass *pass = KILN_NEW(&f->terms->arena, kiln_pass, 1);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        *pass = (kiln_pass){.kind = kinds[i], .once = once, .puts = puts, .row = KILN_NO_AXIS};
        if (!fill(f, pass)) continue;
        f->visit++;
        for (int j = 0; j < pass->roots.count; j++) add_to_body(f, pass, pass->roots.items[j]);
        KILN_PUSH(&f->terms->arena, f->plan->passes, f->plan->pass_count, pass);
        return true;
    }
    return false;
}

static void find_urgent(former *f) {
    int64_t *awaited = KILN_NEW(&f->terms->arena, int64_t, f->terms->count); /* by the longest */
    for (int i = f->root_count; i-- > 0;) {
        root *r = &f->roots[i];
        r->length = r->row == KILN_NO_AXIS ? 0 : f->terms->axes[r->row].nominal;
        if (r->kind != KILN_PASS_LOOP) r->length = INT64_MAX;
        r->urgent = awaited[r->term->id] > r->length;
        int64_t longest = r->urgent ? awaited[r->term->id] : r->length;
        for (int j = 0; j < r->before.count + r->beside.count; j++) {
            const kiln_term *need =
                j < r->before.count ? r->before.items[j] : r->beside.items[j - r->before.count];
            if (need->is_static == r->term->is_static && awaited[need->id] < longest)
                awaited[need->id] = longest;
        }
    }
}

void kiln_form_passes(kiln_plan *plan) {
    kiln_terms *terms = plan->terms;
    kiln_arena *arena = &terms->arena;
    former f = {.plan = plan,
                .terms = terms,
                .list = kiln_step_terms(plan->graph),
                .stored = KILN_NEW(arena, bool, terms->count),
                .home = KILN_NEW(arena, kiln_pass *, terms->count),
                .computed = KILN_NEW(arena, kiln_pass *, terms->count),
                .visited = KILN_NEW(arena, int, terms->count)};
    f.levels = kiln_exchange_levels(terms, f.list);
    mark_stored(&f);
    for (int k = 0; k < f.list.count; k++) {
        kiln_term *term = f.list.items[k];
        if (!f.stored[term->id]) continue;
        root r = {.term = term, .kind = kind_of(terms, term), .row = row_of(&f, term)};
        f.visit++;
        find_needs(&f, &r, term);
        KILN_PUSH(arena, f.roots, f.root_count, r);
    }
    find_urgent(&f);
    while (add_pass(&f, true, false)) continue;
    while (add_pass(&f, false, false)) continue;
    while (add_pass(&f, false, true)) continue;
}
