/* Arranging a pass's terms into loops. */
#include "tensor/codegen/nest.h"

typedef struct builder {
    kiln_plan *plan;
    const kiln_pass *pass;
    kiln_nest nest;
    bool rows_innermost;
    int *chosen, choice; /* by statement: the latest trial that would put it into a loop */
} builder;

int kiln_laned_axis(const kiln_pass *pass, kiln_axes axes) {
    kiln_axes laned = kiln_axes_common(axes, pass->laned);
    return laned.count ? laned.ids[0] : KILN_NO_AXIS;
}

static void add_need(kiln_statement *s, kiln_statement *need) {
    if (need) s->needs[s->need_count++] = need;
}

/* On a CPU, only a statement with a laned axis takes its rows one by one. */
static kiln_statement *add(builder *b, kiln_statement_kind kind, const kiln_term *term,
                           kiln_axes axes) {
    const kiln_pass *pass = b->pass;
    bool gpu = b->plan->target.gpu;
    int laned = kiln_laned_axis(pass, axes);
    bool one_by_one = gpu || laned != KILN_NO_AXIS ||
                      (kind == KILN_CONCLUDE && kiln_laned_axis(pass, term->over) != KILN_NO_AXIS);
    kiln_statement *s = KILN_NEW(&b->plan->terms->arena, kiln_statement, 1);
    *s = (kiln_statement){
        .kind = kind,
        .term = term,
        .number = b->nest.statement_count,
        .loops = one_by_one && pass->rows_at_once > 1 ? axes : kiln_axes_without(axes, pass->row),
        .vector_axis = KILN_NO_AXIS};
    if (!gpu && pass->lanes > 1 && kiln_axes_has(axes, pass->row))
        s->vector_axis = laned != KILN_NO_AXIS ? laned : pass->row;
    s->is_vector = s->vector_axis != KILN_NO_AXIS;
    KILN_PUSH(&b->plan->terms->arena, b->nest.statements, b->nest.statement_count, s);
    return s;
}

/* A chunk's key is the same for all its rows, and so is all that follows from the key alone. */
static bool varies_along(const builder *b, const kiln_term *term, int axis) {
    if (!kiln_axes_has(term->axes, axis) || (b->pass->segments && term == b->pass->segments->key))
        return false;
    return !b->nest.value_of[term->id] || b->nest.value_of[term->id]->is_vector;
}

static void add_statements(builder *b, const kiln_term *term) {
    bool spreads = term->over.count || term->op == KILN_OP_PUT;
    kiln_statement *s = add(b, spreads ? KILN_ACCUMULATE : KILN_COMPUTE, term,
                            kiln_term_domain(b->plan->terms, term));
    bool varies = spreads || !term->arity;
    for (int i = term->op == KILN_OP_GATHER; i < term->arity; i++) {
        add_need(s, b->nest.value_of[term->in[i]->id]);
        varies |= varies_along(b, term->in[i], s->vector_axis);
    }
    s->is_vector &= varies;
    if (spreads) b->nest.sum_of[term->id] = s;
    if (term->op == KILN_OP_PUT || kiln_accumulates(b->pass, term)) return;
    if (spreads) {
        kiln_statement *sum = s;
        s = add(b, KILN_CONCLUDE, term, term->axes);
        add_need(s, sum);
    }
    b->nest.value_of[term->id] = s;
    for (int i = 0; i < b->pass->roots.count; i++)
        if (b->pass->roots.items[i] == term) add_need(add(b, KILN_STORE, term, term->axes), s);
}

static bool is_ready(const builder *b, const kiln_statement *s, int choice) {
    for (int i = 0; i < s->need_count; i++)
        if (!s->needs[i]->scope && b->chosen[s->needs[i]->number] != choice) return false;
    return !s->scope;
}

/* The statements that a loop over the axis could hold now. A conclusion lacks the axes that it
 * sums, so it and its users stay out of their loops. */
static int try_loop(builder *b, kiln_statement **list, int count, int axis,
                    kiln_statement **inside) {
    int taken = 0;
    b->choice++;
    for (int i = 0; i < count; i++) {
        if (!kiln_axes_has(list[i]->loops, axis) || !is_ready(b, list[i], b->choice)) continue;
        b->chosen[list[i]->number] = b->choice;
        if (inside) inside[taken] = list[i];
        taken++;
    }
    return taken;
}

/* An axis that is loaded or stored in packs belongs innermost. */
static int preference(const builder *b, int axis) {
    if (axis == b->pass->row) return b->rows_innermost ? 0 : 2;
    return kiln_axes_has(b->pass->packed, axis) ? 0 : 1;
}

static int choose_axis(builder *b, kiln_statement **list, int count, kiln_axes open) {
    int best = KILN_NO_AXIS, best_score = 0;
    for (int i = 0; i < count; i++) {
        if (!is_ready(b, list[i], -1)) continue;
        kiln_axes closed = kiln_axes_minus(list[i]->loops, open);
        for (int j = 0; j < closed.count; j++) {
            if (closed.ids[j] == best) continue;
            int score = preference(b, closed.ids[j]) * (count + 1) +
                        try_loop(b, list, count, closed.ids[j], NULL);
            if (score <= best_score) continue;
            best = closed.ids[j];
            best_score = score;
        }
    }
    return best;
}

static void arrange(builder *b, kiln_scope *scope, kiln_statement **list, int count) {
    kiln_terms *terms = b->plan->terms;
    for (;;) {
        for (int i = 0; i < count; i++) {
            if (!kiln_axes_within(list[i]->loops, scope->open) || !is_ready(b, list[i], -1))
                continue;
            list[i]->scope = list[i]->home = scope;
            KILN_PUSH(&terms->arena, scope->items, scope->item_count,
                      (struct kiln_item){.statement = list[i]});
        }
        int axis = choose_axis(b, list, count, scope->open);
        if (axis == KILN_NO_AXIS) return;
        kiln_scope *loop = KILN_NEW(&terms->arena, kiln_scope, 1);
        *loop = (kiln_scope){.parent = scope,
                             .axis = axis,
                             .open = kiln_axes_union(terms, scope->open, kiln_axes_of(axis))};
        KILN_PUSH(&terms->arena, scope->items, scope->item_count, (struct kiln_item){.loop = loop});
        kiln_statement **inside = KILN_NEW(&terms->arena, kiln_statement *, count);
        int taken = try_loop(b, list, count, axis, inside);
        arrange(b, loop, inside, taken);
    }
}

static kiln_scope *common_scope(kiln_scope *a, kiln_scope *b) {
    for (; a->parent; a = a->parent)
        for (const kiln_scope *around = b; around; around = around->parent)
            if (around == a) return a;
    return a;
}

static void place_values(builder *b) {
    kiln_nest *nest = &b->nest;
    for (int i = 0; i < nest->statement_count; i++)
        for (int j = 0; j < nest->statements[i]->need_count; j++) {
            kiln_statement *need = nest->statements[i]->needs[j];
            need->home = common_scope(need->home, nest->statements[i]->scope);
        }
    for (int i = 0; i < nest->statement_count; i++) {
        kiln_statement *s = nest->statements[i];
        kiln_axes kept = s->loops;
        if (s->kind == KILN_ACCUMULATE) kept = kiln_axes_common(kept, s->term->axes);
        if (s->kind == KILN_ACCUMULATE && !nest->value_of[s->term->id]) s->home = NULL;
        if (s->vector_axis == b->pass->row || !s->home)
            kept = kiln_axes_without(kept, b->pass->row);
        s->slots = s->home ? kiln_axes_minus(kept, s->home->open) : kept;
    }
}

kiln_nest kiln_build_nest(kiln_plan *plan, const kiln_pass *pass) {
    kiln_arena *arena = &plan->terms->arena;
    builder b = {.plan = plan, .pass = pass};
    b.nest.value_of = KILN_NEW(arena, kiln_statement *, plan->terms->count);
    b.nest.sum_of = KILN_NEW(arena, kiln_statement *, plan->terms->count);
    for (int i = 0; i < pass->body.count; i++) add_statements(&b, pass->body.items[i]);
    int count = b.nest.statement_count, early = 0, late = 0;
    kiln_statement **scalars = KILN_NEW(arena, kiln_statement *, count);
    kiln_statement **rest = KILN_NEW(arena, kiln_statement *, count);
    for (int i = 0; i < count; i++) {
        kiln_statement *s = b.nest.statements[i];
        if (kiln_term_domain(plan->terms, s->term).count)
            rest[late++] = s;
        else
            scalars[early++] = s;
        b.rows_innermost |= plan->target.gpu && s->kind == KILN_STORE && s->term->axes.count > 1;
    }
    b.chosen = KILN_NEW(arena, int, count);
    b.nest.preamble = KILN_NEW(arena, kiln_scope, 1);
    b.nest.row = KILN_NEW(arena, kiln_scope, 1);
    b.nest.preamble->axis = b.nest.row->axis = KILN_NO_AXIS;
    arrange(&b, b.nest.preamble, scalars, early);
    arrange(&b, b.nest.row, rest, late);
    place_values(&b);
    return b.nest;
}
