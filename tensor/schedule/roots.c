/* Choosing the roots, and finding what lies between them. */
#include "tensor/schedule/fusion.h"

#include <math.h>

/* Whether a scan's kernel computes it at each step, so that no pass can store it. */
static bool is_inside_kernel(const kiln_terms *terms, const kiln_term *term) {
    return term->open.count && !kiln_is_stepwise(terms, term);
}

/* How many of its first operands the term reads from storage, whatever they are. */
static int whole_operands(const kiln_terms *terms, const kiln_term *term) {
    if (term->op == KILN_OP_GATHER) return !is_inside_kernel(terms, term->in[0]);
    bool calls = term->op == KILN_OP_ALL_REDUCE ||
                 (term->op >= KILN_OP_CONTRACT && !kiln_op_comes_with_factor(term->op));
    return calls ? term->arity : 0;
}

int kiln_weight_of(const kiln_fusion *fusion, const kiln_term *term, int cap) {
    int weight = kiln_ops[term->op].cost ? kiln_ops[term->op].cost : 1;
    for (int i = term->op == KILN_OP_GATHER; i < term->arity && weight < cap; i++) {
        const kiln_term *in = term->in[i];
        if (in->arity && !fusion->notes[in->id].is_root && !kiln_term_is_view(in))
            weight += kiln_weight_of(fusion, in, cap - weight);
    }
    return weight < cap ? weight : cap;
}

/* ---- Roots ---- */

static double largest_history(const kiln_terms *terms, const kiln_term *scan) {
    double largest = 0;
    for (int k = 0; k < scan->parts->count; k++)
        largest = fmax(largest, kiln_axes_volume(terms, scan->parts->carries[k].carry->axes));
    return largest;
}

/* Whether it only says at which steps a value counts, as the adjoint of a final state does. */
static bool is_masked_by_time(const kiln_term *term, int time) {
    return term->op == KILN_OP_WHERE && kiln_axes_equal(term->in[0]->axes, kiln_axes_of(time)) &&
           !kiln_axes_has(term->in[1]->axes, time) && !kiln_axes_has(term->in[2]->axes, time);
}

/* What a scan reads is computed ahead for all its steps, unless that would outgrow its histories.
 */
static void mark_captured(kiln_fusion *f, kiln_term *term, int time, double most, int depth) {
    if (!term->arity || kiln_term_is_view(term) || f->notes[term->id].is_root) return;
    double volume = kiln_axes_volume(f->terms, term->axes);
    bool is_cheap = volume == most && volume > KILN_SMALL_TENSOR && is_masked_by_time(term, time);
    if ((volume <= most && !is_cheap) || !kiln_term_is_local(term) || depth > 16)
        f->notes[term->id].is_root = true;
    else
        for (int i = 0; i < term->arity; i++) mark_captured(f, term->in[i], time, most, depth + 1);
}

static void mark_necessary(kiln_fusion *f, kiln_term *term) {
    if (term->op == KILN_OP_SCAN && !term->open.count)
        for (int i = 0; i < term->parts->captured.count; i++)
            mark_captured(f, term->parts->captured.items[i], term->axis,
                          largest_history(f->terms, term), 0);
    for (int i = 0; i < whole_operands(f->terms, term); i++)
        f->notes[kiln_behind_views(term->in[i])->id].is_root |=
            kiln_behind_views(term->in[i])->arity > 0;
    bool lists = term->op == KILN_OP_SCAN || term->op == KILN_OP_RECUR;
    f->notes[term->id].is_root |=
        term->arity && !kiln_term_is_local(term) && !lists && !is_inside_kernel(f->terms, term);
}

/* Besides what must be, a root is anything costly that a user would compute for each element of a
 * larger domain, and enough else that no root has very much behind it. */
void kiln_choose_roots(kiln_fusion *f, kiln_term_list list) {
    const int *users = kiln_count_users(f->terms, list);
    bool *is_repeated = KILN_NEW(&f->terms->arena, bool, f->terms->count);
    for (int k = 0; k < list.count; k++) {
        kiln_term *term = list.items[k];
        mark_necessary(f, term);
        for (int i = 0, axes = kiln_term_domain(f->terms, term).count; i < term->arity; i++)
            is_repeated[term->in[i]->id] |=
                term->in[i]->axes.count < axes && term->in[i]->is_static == term->is_static;
    }
    for (int k = 0; k < list.count; k++) {
        kiln_term *term = list.items[k];
        kiln_term_notes *own = &f->notes[term->id];
        own->size = term->arity > 0;
        for (int i = 0; i < term->arity; i++)
            if (!f->notes[term->in[i]->id].is_root)
                own->size += f->notes[term->in[i]->id].size / users[term->in[i]->id];
        if (kiln_term_is_local(term) && !kiln_term_is_view(term) &&
            !is_inside_kernel(f->terms, term))
            own->is_root |= own->size > KILN_LARGEST_CONE ||
                            (is_repeated[term->id] &&
                             kiln_weight_of(f, term, KILN_WORTH_STORING) >= KILN_WORTH_STORING);
        if (own->is_root) kiln_buffer_for(f->compiler, term);
        if (term->op == KILN_OP_CARRY && kiln_is_stepwise(f->terms, term))
            kiln_buffer_for(f->compiler, term);
    }
}

/* ---- Bodies ---- */

typedef struct walk {
    kiln_fusion *fusion;
    kiln_body body;
    kiln_term_list *whole;
    int member, seen; /* values of a note's `visit` */
    bool repeats_scalars;
} walk;

static void take(walk *w, kiln_term *term, bool whole);

static void compute(walk *w, kiln_term *term) {
    kiln_terms *terms = w->fusion->terms;
    for (int i = 0; i < term->arity; i++) take(w, term->in[i], i < whole_operands(terms, term));
    if (term->op != KILN_OP_RECUR) kiln_term_list_add(terms, &w->body.terms, term);
}

/* From outside a stepwise scan, its whole body counts as one kernel's. */
static void take(walk *w, kiln_term *term, bool whole) {
    kiln_terms *terms = w->fusion->terms;
    whole |= kiln_term_is_view(term) || term->op == KILN_OP_SCATTER;
    term = kiln_behind_views(term);
    kiln_term_notes *own = &w->fusion->notes[term->id];
    bool is_inner = !kiln_axes_within(term->open, w->body.fixed);
    if (whole && !is_inner && own->is_root && w->whole) kiln_term_list_add(terms, w->whole, term);
    if (own->visit == w->seen || own->visit == w->member) return;
    own->visit = w->seen;
    bool repeats = w->repeats_scalars && !whole && term->arity && !term->axes.count &&
                   !term->is_static && kiln_term_is_local(term);
    if (term->buffer && !is_inner && (own->is_root || !term->arity) && !repeats)
        kiln_term_list_add(terms, &w->body.reads, term);
    else if (term->arity || term->op == KILN_OP_CARRY)
        compute(w, term);
}

kiln_body kiln_body_of(kiln_fusion *f, kiln_term_list roots, const kiln_group *like,
                       kiln_term_list *whole) {
    walk w = {
        f,
        {.fixed = like->fixed, .condition = like->condition, .once = like->phase == KILN_ONCE},
        whole,
        f->visit + 1,
        f->visit + 2,
        like->starts_first};
    f->visit += 2;
    for (int i = 0; i < roots.count; i++) f->notes[roots.items[i]->id].visit = w.member;
    for (int i = 0; i < roots.count; i++) {
        const kiln_term_notes *own = &f->notes[roots.items[i]->id];
        bool stored = own->is_wanted || like->is_sealed;
        for (int j = 0; j < own->users.count && !stored; j++)
            stored = f->notes[own->users.items[j]->id].visit != w.member;
        if (stored) kiln_term_list_add(f->terms, &w.body.stores, roots.items[i]);
        compute(&w, roots.items[i]);
    }
    if (like->condition.test) take(&w, like->condition.test, true);
    kiln_terms_sort(w.body.terms);
    kiln_terms_sort(w.body.stores);
    return w.body;
}
