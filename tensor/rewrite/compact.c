/* Keeping narrow and sparse arrays small: each is stored once, and nothing of a large one's size is
 * stored merely to save time. */
#include "tensor/rewrite/rewrite.h"

#include <math.h>

static bool is_minibatch(const kiln_terms *terms, const kiln_term *term) {
    for (int i = 0; i < term->axes.count; i++)
        if (terms->axes[term->axes.ids[i]].is_batch) return true;
    return false;
}

bool kiln_is_vast(const kiln_compiler *compiler, const kiln_term *term) {
    return kiln_axes_volume(compiler->terms, term->axes) >= compiler->vast && !term->open.count &&
           !is_minibatch(compiler->terms, term);
}

/* One that is streamed holds only a few minibatches. */
static bool is_large_and_compact(const kiln_terms *terms, const kiln_term *term) {
    return kiln_term_is_compact(term) &&
           kiln_axes_volume(terms, term->axes) > KILN_FREELY_EXPANDED && !is_minibatch(terms, term);
}

/* Half of the least compact array that outnumbers every other kind, so that its slices count too.
 */
static double vast_volume(const kiln_terms *terms, kiln_term_list list) {
    double ordinary = 0, least = INFINITY;
    for (int k = 0; k < list.count; k++)
        if (list.items[k]->op == KILN_OP_ARRAY && !kiln_term_is_compact(list.items[k]))
            ordinary = fmax(ordinary, kiln_axes_volume(terms, list.items[k]->axes));
    for (int k = 0; k < list.count; k++) {
        double volume = kiln_axes_volume(terms, list.items[k]->axes);
        if (is_large_and_compact(terms, list.items[k]) && volume > ordinary)
            least = fmin(least, volume);
    }
    return least / 2;
}

/* A use of an array that has other names for its axes is a view of the first use. */
static kiln_term *view_of(kiln_terms *terms, kiln_term *first, const kiln_term *twin) {
    if (first->node != twin->node || first->type != twin->type) return NULL;
    kiln_indices at = {0};
    for (int dim = 0; dim < twin->dims.rank; dim++) {
        int from = first->dims.axes[dim], to = twin->dims.axes[dim];
        if (from != to && (terms->axes[from].sharded || terms->axes[to].sharded)) return NULL;
        kiln_indices_set(terms, &at, from, kiln_term_iota(terms, to));
    }
    return kiln_term_gather(terms, first, at, NULL);
}

static kiln_term *twin_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)in;
    kiln_term_list *firsts = context;
    if (!is_large_and_compact(terms, old)) return NULL;
    kiln_term *view = NULL;
    for (int i = 0; !view && i < firsts->count; i++) view = view_of(terms, firsts->items[i], old);
    if (!view) kiln_term_list_add(terms, firsts, old);
    return view;
}

/* Sorting vast rows into groups would store them, and no tile can do it; so a mask adds them up. */
static kiln_term *scatter_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *compiler) {
    enum { MOST_GROUPS = 128 };
    if (old->op != KILN_OP_SCATTER || !kiln_is_vast(compiler, in[0])) return NULL;
    kiln_indices at = kiln_indices_with(old, in);
    kiln_axes groups = kiln_indices_targets(&at);
    bool by_rows = groups.count == 1 && at.axes.count > 1 &&
                   !kiln_index_along(old, groups.ids[0])->is_positional;
    return by_rows && kiln_axes_volume(terms, groups) <= MOST_GROUPS
               ? kiln_term_scatter_densely(terms, in[0], at)
               : NULL;
}

void kiln_keep_compact(kiln_compiler *compiler) {
    compiler->vast = vast_volume(compiler->terms, kiln_step_terms(compiler->graph));
    if (compiler->vast == INFINITY) return;
    kiln_step_rewrite(compiler->graph, twin_rule, &(kiln_term_list){0});
    kiln_step_rewrite(compiler->graph, scatter_rule, compiler);
}
