/* Forming the passes: the roots are grouped, the groups merged and put in order, and each becomes a
 * kernel or a call. A stepwise scan's body goes the same way, at a level of its own. */
#include "tensor/schedule/fusion.h"
#include "tensor/schedule/plan.h"

#include <math.h>
#include <stdlib.h>

/* A small value that takes this many instructions is stored for a later pass. */
enum { WORTH_KEEPING = 16 };

/* What a stepwise scan stores before its first step, and at each. */
typedef struct stepwise {
    const kiln_term *scan;
    kiln_term_list starts, ends;
} stepwise;

typedef struct pass_builder {
    kiln_fusion f;
    kiln_plan *plan;
    stepwise *scans;
    int scan_count;
} pass_builder;

static kiln_term_list alone(kiln_terms *terms, kiln_term *term) {
    kiln_term_list list = {0};
    kiln_term_list_add(terms, &list, term);
    return list;
}

/* ---- Stepwise scans ---- */

static void add_copy(pass_builder *p, kiln_term_list *list, kiln_op op, kiln_term *x,
                     kiln_axes axes, kiln_term *into) {
    kiln_terms *terms = p->f.terms;
    kiln_term *copy = kiln_term_spread(terms, op, x, axes, INT32_MIN + terms->count);
    copy->buffer = kiln_buffer_for(&p->plan->compiler, into);
    kiln_term_list_add(terms, list, copy);
}

/* A carry is kept as a variable is, and its histories are copies. */
static void add_stepwise(pass_builder *p, const kiln_term *scan, kiln_term_list list) {
    stepwise s = {.scan = scan};
    for (int k = 0; k < scan->parts->count; k++) {
        const kiln_carry *c = &scan->parts->carries[k];
        add_copy(p, &s.starts, KILN_OP_COPY, c->initial,
                 kiln_axes_without(c->carry->axes, scan->axis), c->carry);
        add_copy(p, &s.ends, KILN_OP_NEXT, c->next, c->carry->axes, c->carry);
    }
    for (int i = 0; i < list.count; i++) {
        kiln_term *history = list.items[i];
        if (history->op != KILN_OP_HISTORY || history->in[0] != scan) continue;
        const kiln_carry *c = &scan->parts->carries[kiln_history_carry(history)];
        add_copy(p, &s.ends, KILN_OP_COPY, kiln_history_is_after(history) ? c->next : c->carry,
                 history->axes, history);
    }
    KILN_PUSH(&p->f.terms->arena, p->scans, p->scan_count, s);
}

/* ---- Grouping ---- */

static kiln_phase phase_of(const kiln_term *term) {
    return term->is_static ? KILN_ONCE : term->op == KILN_OP_PUT ? KILN_AT_COMMIT : KILN_EACH_STEP;
}

static int by_place(const void *a, const void *b) {
    return (*(kiln_term *const *)a)->axis - (*(kiln_term *const *)b)->axis;
}

/* All-reduces of one level and kind travel together, a scan makes all its histories, and a factor
 * its status or inverse. */
static bool come_together(const kiln_term *a, const kiln_term *b, const int *levels) {
    if (a->op == KILN_OP_FACTOR) return kiln_op_comes_with_factor(b->op) && b->in[0] == a;
    if (a->op != b->op) return false;
    if (a->op == KILN_OP_HISTORY) return a->in[0] == b->in[0];
    return a->is_static == b->is_static && levels[a->id] == levels[b->id] && a->value == b->value;
}

/* Every worker must come to the exchanges in one order, so each waits for the one before it. */
static void chain_exchanges(kiln_fusion *f, kiln_group_list groups, const int *levels) {
    for (int i = 0; i < groups.count; i++)
        for (int j = 0;
             groups.items[i]->roots.items[0]->op == KILN_OP_ALL_REDUCE && j < groups.count; j++) {
            kiln_term *a = groups.items[j]->roots.items[0], *b = groups.items[i]->roots.items[0];
            if (a->op == KILN_OP_ALL_REDUCE &&
                (levels[a->id] != levels[b->id] ? levels[a->id] < levels[b->id]
                                                : a->value < b->value))
                kiln_term_list_add(f->terms, &groups.items[i]->inputs, a);
        }
}

/* The cost model adds up times, and cannot see that a sort of visits runs beside the minibatch's
 * work only if its keys, and the values that it sums, join no other kernel. */
static void seal_around_visits(kiln_fusion *f, kiln_term_list roots) {
    for (int i = 0; i < roots.count; i++) {
        if (roots.items[i]->op != KILN_OP_RUN_STARTS || !roots.items[i]->value) continue;
        const kiln_term *sorted = roots.items[i]->in[0];
        kiln_group *keys = f->notes[sorted->in[0]->id].group;
        keys->is_sealed = keys->starts_first = true;
        for (int j = 0; j < roots.count; j++)
            if (roots.items[j]->op == KILN_OP_RUN_SUMS && roots.items[j]->in[1] == sorted &&
                !kiln_term_is_view(roots.items[j]->in[0]))
                f->notes[roots.items[j]->in[0]->id].group->is_sealed = true;
    }
}

/* Within a stepwise scan, the phase is the scan's. */
static kiln_group_list group_roots(kiln_fusion *f, kiln_term_list roots, const kiln_group *scan,
                                   kiln_axes fixed, const int *levels) {
    kiln_group_list groups = {0};
    for (int i = 0; i < roots.count; i++) f->notes[roots.items[i]->id].group = NULL;
    for (int i = 0; i < roots.count; i++) {
        kiln_term *first = roots.items[i];
        if (f->notes[first->id].group) continue;
        kiln_term_list members = alone(f->terms, first);
        bool has_company = first->op == KILN_OP_ALL_REDUCE || first->op == KILN_OP_HISTORY ||
                           first->op == KILN_OP_FACTOR;
        for (int j = i + 1; has_company && j < roots.count; j++)
            if (come_together(first, roots.items[j], levels))
                kiln_term_list_add(f->terms, &members, roots.items[j]);
        if (first->op == KILN_OP_ALL_REDUCE)
            qsort(members.items, (size_t)members.count, sizeof(kiln_term *), by_place);
        kiln_add_group(f, &groups, members, scan ? scan->phase : phase_of(first), fixed);
    }
    kiln_connect_groups(f, groups);
    chain_exchanges(f, groups, levels);
    seal_around_visits(f, roots);
    return kiln_merge_groups(f, groups);
}

/* ---- Ordering ---- */

static bool is_small(const kiln_group *group) {
    return group->is_costed && group->spread.one_block;
}

static bool is_ready(const kiln_fusion *f, const kiln_group *group) {
    for (int i = 0; i < group->inputs.count; i++) {
        const kiln_group *producer = kiln_producer(f, group, group->inputs.items[i]);
        if (producer && !producer->is_ordered) return false;
    }
    return true;
}

/* Kernels of one block share a launch with their neighbours, so they go together: when something
 * larger waits for them, or else last. A sort goes early, since it is slow and leaves most of a GPU
 * to other work. */
static int precedence(const kiln_group *group, bool after_small) {
    enum { SMALL_IN_A_ROW, SORTING, LARGE, SMALL_AWAITED, SMALL, RANKS } rank = SMALL;
    if (!is_small(group))
        rank = group->feeds[KILN_A_SORT] || group->roots.items[0]->op == KILN_OP_SORT ? SORTING
                                                                                      : LARGE;
    else if (group->feeds[KILN_A_LARGE_PASS])
        rank = after_small ? SMALL_IN_A_ROW : SMALL_AWAITED;
    return RANKS * (int)group->phase + (int)rank;
}

static void put_in_order(kiln_fusion *f, kiln_group_list groups) {
    for (int i = 0; i < groups.count; i++)
        if (groups.items[i]->roots.items[0]->op == KILN_OP_SORT)
            kiln_mark_feeders(f, groups.items[i], KILN_A_SORT);
    for (int i = 0; i < groups.count; i++)
        if (!is_small(groups.items[i])) kiln_mark_feeders(f, groups.items[i], KILN_A_LARGE_PASS);
    for (int at = 0; at < groups.count; at++) {
        bool after_small = at && is_small(groups.items[at - 1]);
        int best = -1;
        for (int i = at; i < groups.count; i++) {
            const kiln_group *a = groups.items[i], *b = best < 0 ? NULL : groups.items[best];
            int later = b ? precedence(a, after_small) - precedence(b, after_small) : -1;
            if ((later < 0 || (!later && a->roots.items[0]->id < b->roots.items[0]->id)) &&
                is_ready(f, a))
                best = i;
        }
        kiln_group *next = groups.items[best];
        groups.items[best] = groups.items[at];
        groups.items[at] = next;
        next->is_ordered = true;
    }
}

/* ---- Storing, or computing again ---- */

static bool is_worth_keeping(const kiln_fusion *f, const kiln_term *term) {
    const kiln_machine *m = &f->compiler->machine;
    double bytes = kiln_type_bytes(term->type),
           all = bytes * kiln_axes_volume(f->terms, term->axes);
    int enough = all <= m->near_cache_bytes * m->cores / 4
                     ? WORTH_KEEPING
                     : (int)fmax(WORTH_KEEPING, kiln_bytes_as_instructions(m, 2 * bytes));
    return !kiln_is_vast(f->compiler, term) && kiln_weight_of(f, term, enough) >= enough;
}

/* Going back from the group's roots, a costly value that an earlier kernel computes is stored
 * there, unless that kernel may be skipped when any other needs the value. */
static void share_values(kiln_fusion *f, kiln_group *group) {
    kiln_body body = kiln_body_of(f, group->roots, group, NULL);
    bool *is_needed = KILN_NEW(&f->terms->arena, bool, body.terms.count);
    for (int i = body.terms.count; i-- > 0;) {
        kiln_term *term = body.terms.items[i];
        kiln_term_notes *own = &f->notes[term->id];
        kiln_group *earlier = own->computed_by;
        if (!is_needed[i] && own->group != group) continue;
        if (!own->is_root && earlier && earlier->phase == group->phase &&
            (!earlier->condition.test ||
             kiln_conditions_equal(earlier->condition, own->condition)) &&
            is_worth_keeping(f, term)) {
            kiln_buffer_for(f->compiler, term);
            kiln_term_list_add(f->terms, &earlier->roots, term);
            *own = (kiln_term_notes){.is_root = true, .is_wanted = true, .group = earlier};
            earlier->is_costed = group->is_costed = false;
            continue;
        }
        if (!earlier || earlier->phase != group->phase) own->computed_by = group;
        for (int j = 0, at; j < term->arity; j++)
            if ((at = kiln_body_find(&body, term->in[j])) >= 0) is_needed[at] = true;
    }
}

/* ---- Passes ---- */

static kiln_pass_kind kind_of(const kiln_term *term) {
    switch (term->op) {
    case KILN_OP_ALL_REDUCE: return KILN_PASS_EXCHANGE;
    case KILN_OP_CONTRACT: return KILN_PASS_PRODUCT;
    case KILN_OP_FACTOR: return KILN_PASS_FACTOR;
    case KILN_OP_SUBSTITUTE: return KILN_PASS_SOLVE;
    case KILN_OP_FIRST: return KILN_PASS_FIRST;
    case KILN_OP_SORT: return KILN_PASS_SORT;
    case KILN_OP_RUN_STARTS: return KILN_PASS_RUN_STARTS;
    case KILN_OP_PREFIX: return KILN_PASS_PREFIX;
    case KILN_OP_RUN_SUMS: return KILN_PASS_RUN_SUMS;
    default: return KILN_PASS_KERNEL;
    }
}

static const stepwise *stepwise_of(const pass_builder *p, const kiln_group *group) {
    for (int i = 0; i < p->scan_count; i++)
        if (group->roots.items[0]->op == KILN_OP_HISTORY &&
            group->roots.items[0]->in[0] == p->scans[i].scan)
            return &p->scans[i];
    return NULL;
}

static bool is_kernel(const pass_builder *p, const kiln_group *group) {
    return kind_of(group->roots.items[0]) == KILN_PASS_KERNEL && !stepwise_of(p, group);
}

/* A kernel that goes by segments has each chunk's key, and so needs no table of every row's. */
static void drop_unread_keys(kiln_terms *terms, kiln_pass *pass) {
    const kiln_kernel *k = pass->kernel;
    const kiln_term *keys = k->segments->key;
    for (int i = 0; i < k->statement_count; i++)
        if (k->statements[i]->buffer && kiln_base_of(k->statements[i]->buffer) == keys->buffer)
            return;
    pass->body.reads = kiln_term_list_without(terms, pass->body.reads, keys);
}

static void add_pass(pass_builder *p, kiln_group *group, const kiln_term *scan) {
    kiln_pass *pass = KILN_NEW(&p->f.terms->arena, kiln_pass, 1);
    *pass = (kiln_pass){.kind = kind_of(group->roots.items[0]),
                        .body = kiln_body_of(&p->f, group->roots, group, NULL),
                        .puts = group->phase == KILN_AT_COMMIT,
                        .scan = scan};
    if (pass->kind == KILN_PASS_EXCHANGE) pass->body.stores = group->roots; /* in their places */
    if (pass->kind == KILN_PASS_PRODUCT)
        pass->tiling = kiln_choose_tiling(&p->plan->compiler, group->roots.items[0]);
    if (pass->kind == KILN_PASS_FIRST)
        pass->to = kiln_add_buffer(&p->plan->compiler, KILN_TYPE_I64,
                                   4 * group->roots.items[0]->buffer->layout.count);
    if (pass->kind == KILN_PASS_KERNEL) {
        kiln_cost_group(&p->f, group);
        if (group->time == INFINITY) {
            kiln_fail("a scan's body has tensors of more than %d different sizes", KILN_MOST_LOOPS);
            kiln_arena_escape(&p->f.terms->arena);
        }
        pass->kernel = kiln_build_kernel(&p->plan->compiler, &pass->body, group->spread);
        if (pass->kernel->segments) drop_unread_keys(p->f.terms, pass);
    }
    KILN_PUSH(&p->f.terms->arena, p->plan->passes, p->plan->pass_count, pass);
}

static void add_level(pass_builder *p, kiln_term_list roots, const kiln_group *around,
                      const kiln_term *scan, const int *levels);

static void add_steps(pass_builder *p, const stepwise *s, const kiln_group *group,
                      const int *levels) {
    kiln_term_list roots = {0}, inside = kiln_body_of(&p->f, group->roots, group, NULL).terms;
    for (int i = 0; i < inside.count; i++)
        if (inside.items[i]->open.count && p->f.notes[inside.items[i]->id].is_root)
            kiln_term_list_add(p->f.terms, &roots, inside.items[i]);
    for (int i = 0; i < s->ends.count; i++)
        kiln_term_list_add(p->f.terms, &roots, s->ends.items[i]);
    add_level(p, s->starts, group, NULL, levels);
    add_level(p, roots, group, s->scan, levels);
}

static void add_level(pass_builder *p, kiln_term_list roots, const kiln_group *around,
                      const kiln_term *scan, const int *levels) {
    kiln_axes fixed = kiln_axes_of(scan ? scan->axis : KILN_NO_AXIS);
    kiln_group_list groups = group_roots(&p->f, roots, around, fixed, levels);
    for (int i = 0; i < groups.count; i++)
        if (is_kernel(p, groups.items[i])) kiln_cost_group(&p->f, groups.items[i]);
    put_in_order(&p->f, groups);
    for (int i = 0; !around && i < groups.count; i++)
        if (!groups.items[i]->is_sealed) share_values(&p->f, groups.items[i]);
    for (int i = 0; i < groups.count; i++) {
        const stepwise *s = stepwise_of(p, groups.items[i]);
        if (s)
            add_steps(p, s, groups.items[i], levels);
        else
            add_pass(p, groups.items[i], scan);
    }
}

int kiln_only_reader(const kiln_plan *plan, const kiln_term *term) {
    int found = -1;
    for (int p = 0; p < plan->pass_count; p++) {
        if (!kiln_term_list_has(plan->passes[p]->body.reads, term)) continue;
        if (found >= 0) return -1;
        found = p;
    }
    return kiln_term_list_has(plan->compiler.graph->roots, term) ? -1 : found;
}

void kiln_remove_pass(kiln_plan *plan, int place) {
    plan->pass_count--;
    for (int p = place; p < plan->pass_count; p++) plan->passes[p] = plan->passes[p + 1];
}

/* A kernel that goes by segments does not list its keys among its reads. */
bool kiln_can_part_pass(const kiln_pass *pass, const kiln_term *scan) {
    bool plain = pass->kernel && !pass->pairing && pass->scan == scan && !pass->puts &&
                 !pass->body.condition.test && !pass->kernel->segments;
    for (int i = 0; plain && i < pass->body.terms.count; i++)
        plain = kiln_axes_within(pass->body.terms.items[i]->open, pass->body.fixed);
    return plain;
}

kiln_body kiln_part_of_body(kiln_terms *terms, const kiln_body *body, kiln_term_list stores,
                            kiln_term_list made, const kiln_term *known) {
    kiln_body part = {.stores = stores, .fixed = body->fixed};
    bool *is_needed = KILN_NEW(&terms->arena, bool, body->terms.count);
    for (int i = body->terms.count; i-- > 0;) {
        kiln_term *term = body->terms.items[i];
        if (!is_needed[i] && !kiln_term_list_has(stores, term)) continue;
        kiln_term_list_add(terms, &part.terms, term);
        for (int j = 0; j < term->arity; j++) {
            kiln_term *in = kiln_behind_views(term->in[j]);
            int at = kiln_body_find(body, in);
            if (at >= 0 && !kiln_term_list_has(made, in))
                is_needed[at] = true;
            else if ((at >= 0 || kiln_term_list_has(body->reads, in)) && in != known &&
                     !kiln_term_list_has(part.reads, in))
                kiln_term_list_add(terms, &part.reads, in);
        }
    }
    kiln_terms_sort(part.terms);
    return part;
}

void kiln_form_passes(kiln_plan *plan) {
    kiln_terms *terms = plan->compiler.terms;
    pass_builder p = {.f = {.compiler = &plan->compiler, .terms = terms}, .plan = plan};
    kiln_term_list list = kiln_step_terms(plan->compiler.graph), wanted = {0}, roots = {0};
    for (int k = 0; k < list.count; k++)
        if (list.items[k]->op == KILN_OP_SCAN && terms->axes[list.items[k]->axis].is_stepwise)
            add_stepwise(&p, list.items[k], list);
    for (int i = -1; i < 2 * p.scan_count; i++) {
        kiln_term_list some = i < 0   ? plan->compiler.graph->roots
                              : i % 2 ? p.scans[i / 2].ends
                                      : p.scans[i / 2].starts;
        for (int j = 0; j < some.count; j++) kiln_term_list_add(terms, &wanted, some.items[j]);
    }
    p.f.notes = KILN_NEW(&terms->arena, kiln_term_notes, terms->count);
    for (int i = 0; i < wanted.count; i++) p.f.notes[wanted.items[i]->id].is_wanted = true;
    kiln_term_list reached = kiln_terms_reachable(terms, wanted.items, wanted.count);
    kiln_find_conditions(&p.f, reached);
    kiln_choose_roots(&p.f, reached);
    for (int k = 0; k < list.count; k++)
        if (p.f.notes[list.items[k]->id].is_root && !list.items[k]->open.count)
            kiln_term_list_add(terms, &roots, list.items[k]);
    add_level(&p, roots, NULL, NULL, kiln_exchange_levels(terms, list));
}
