/* The windows of a convolution are many times the size of its input, and its weights' gradient
 * needs them long after its value did. Where keeping them would raise the step's peak of memory,
 * they are gathered again. */
#include "tensor/schedule/plan.h"

enum { LEAST_OVERLAP = 2 };

static bool is_temporary(const kiln_term *term) { return term->arity && !term->is_static; }

/* Whether it names each element of a row several times. */
static bool overlaps(kiln_terms *terms, const kiln_term *term) {
    if (term->op != KILN_OP_GATHER) return false;
    kiln_indices at = kiln_indices_of(term);
    kiln_axes targets = kiln_indices_targets(&at), from = {0}, to = {0};
    for (int i = 0; i < targets.count; i++) {
        const kiln_term *index = kiln_index_along(term, targets.ids[i]);
        if (!index->is_static) continue;
        from = kiln_axes_union(terms, from, kiln_axes_of(targets.ids[i]));
        to = kiln_axes_union(terms, to, index->axes);
    }
    return kiln_axes_volume(terms, to) >= LEAST_OVERLAP * kiln_axes_volume(terms, from);
}

/* Whether the body does no more than gather windows, with light work on their elements. */
static bool gathers_windows(kiln_terms *terms, const kiln_body *body) {
    int64_t needed = 0;
    for (int i = 0; i < body->reads.count; i++)
        if (is_temporary(body->reads.items[i]))
            needed += kiln_buffer_bytes(body->reads.items[i]->buffer);
    bool found = false;
    for (int i = 0; i < body->terms.count; i++) {
        const kiln_term *term = body->terms.items[i];
        if (!kiln_term_is_local(term) && term->op != KILN_OP_COPY) return false;
        if (!kiln_axes_equal(term->axes, body->stores.items[0]->axes)) continue;
        found |= overlaps(terms, term);
        for (int j = 0; j < term->arity; j++) /* a view is no term of a body */
            found |= kiln_axes_equal(term->in[j]->axes, term->axes) && overlaps(terms, term->in[j]);
    }
    return found && LEAST_OVERLAP * needed <= kiln_buffer_bytes(body->stores.items[0]->buffer);
}

/* The pass during which the most bytes are waiting to be read. */
static int fullest_pass(const kiln_plan *plan) {
    kiln_arena *arena = &plan->compiler.terms->arena;
    bool *is_live = KILN_NEW(arena, bool, plan->compiler.terms->count);
    int64_t live = 0, most = 0;
    int fullest = 0;
    for (int p = plan->pass_count; p-- > 0 && !plan->passes[p]->body.once;) {
        kiln_term_list reads = plan->passes[p]->body.reads,
                       stores = kiln_pass_stores(plan->passes[p]);
        for (int i = 0; i < reads.count; i++) {
            const kiln_term *read = reads.items[i];
            if (!is_live[read->id] && is_temporary(read)) live += kiln_buffer_bytes(read->buffer);
            is_live[read->id] = true;
        }
        if (live > most) most = live, fullest = p;
        for (int i = 0; i < stores.count; i++)
            if (is_live[stores.items[i]->id]) live -= kiln_buffer_bytes(stores.items[i]->buffer);
    }
    return fullest;
}

/* The one pass from `first` on that reads the term, if that is a product of it; else -1. */
static int later_product(const kiln_plan *plan, const kiln_term *term, int first) {
    int found = -1;
    for (int p = first; p < plan->pass_count; p++) {
        const kiln_pass *pass = plan->passes[p];
        if (!kiln_term_list_has(pass->body.reads, term)) continue;
        kiln_term *const *in = pass->body.stores.items[0]->in;
        if (found >= 0 || p == first || pass->kind != KILN_PASS_PRODUCT || pass->scan ||
            (in[0] != term && in[1] != term) ||
            kiln_behind_views(in[0]) == kiln_behind_views(in[1]) ||
            kiln_term_list_has(pass->epilogue.reads, term))
            return -1;
        found = p;
    }
    return found;
}

/* The product gets a copy of its own, which a new pass makes just before it. */
static void gather_again(kiln_plan *plan, kiln_body body, int place) {
    kiln_compiler *compiler = &plan->compiler;
    kiln_terms *terms = compiler->terms;
    kiln_term *windows = body.stores.items[0];
    kiln_term *copy =
        kiln_term_spread(terms, KILN_OP_COPY, windows, windows->axes, INT32_MIN + terms->count);
    copy->buffer = kiln_add_buffer(compiler, copy->type, 0);
    copy->buffer->term = copy;
    copy->buffer->layout = windows->buffer->layout;
    copy->buffer->varying = windows->buffer->varying;
    kiln_term_list_add(terms, &body.terms, copy);
    body.stores.items[0] = copy;

    kiln_body *reader = &plan->passes[place]->body;
    kiln_term *product = reader->stores.items[0];
    product->in[product->in[1] == windows] = copy;
    reader->reads = kiln_term_list_without(terms, reader->reads, windows);
    kiln_term_list_add(terms, &reader->reads, copy);

    kiln_spread spread;
    kiln_choose_spread(compiler, &body, &spread);
    kiln_pass *pass = KILN_NEW(&terms->arena, kiln_pass, 1);
    *pass = (kiln_pass){.body = body, .kernel = kiln_build_kernel(compiler, &body, spread)};
    KILN_PUSH(&terms->arena, plan->passes, plan->pass_count, pass);
    for (int p = plan->pass_count - 1; p > place; p--) plan->passes[p] = plan->passes[p - 1];
    plan->passes[place] = pass;
}

/* Frees the first windows that lie idle through the fullest pass; returns whether there were any.
 */
static bool free_windows(kiln_plan *plan) {
    kiln_terms *terms = plan->compiler.terms;
    for (int p = 0, fullest = fullest_pass(plan); p < fullest; p++) {
        const kiln_pass *pass = plan->passes[p];
        if (pass->body.once || !kiln_can_part_pass(pass, NULL)) continue;
        for (int i = 0; i < pass->body.stores.count; i++) {
            kiln_term *stored = pass->body.stores.items[i];
            if (kiln_buffer_bytes(stored->buffer) < KILN_GPU_REUSED ||
                stored->buffer->term != stored)
                continue;
            int place = later_product(plan, stored, fullest);
            if (place < 0 || kiln_only_reader(plan, stored) == place) continue;
            kiln_term_list alone = {0};
            kiln_term_list_add(terms, &alone, stored);
            kiln_body body =
                kiln_part_of_body(terms, &pass->body, alone, (kiln_term_list){0}, NULL);
            if (!gathers_windows(terms, &body)) continue;
            gather_again(plan, body, place);
            return true;
        }
    }
    return false;
}

void kiln_gather_windows_again(kiln_plan *plan) {
    while (free_windows(plan)) continue;
}
