/* Scatters by a column of data. The worker sorts its rows by one such column when it binds them,
 * and adds up by segments. A GPU gives each further column a permuted pass of its own. */
#include "tensor/interpreter/interpret.h"
#include "tensor/rewrite/rewrite.h"
#include "tensor/terms/sorting.h"

/* ---- Segments ---- */

/* Chunks are short enough to add up in float32, and on a GPU many enough to fill it. */
static int64_t chunk_limit(const kiln_compiler *compiler, int64_t rows) {
    int64_t limit = 1024;
    while (compiler->machine.gpu && limit > 128 && rows / limit < 4096) limit /= 2;
    return limit;
}

/* An empty group gets an empty chunk, which writes its zero. */
static void cut_chunks(kiln_compiler *compiler, kiln_segments *segments, const int64_t *ends) {
    kiln_arena *arena = &compiler->terms->arena;
    int64_t rows = compiler->terms->axes[segments->axis].local;
    int64_t groups = compiler->terms->axes[segments->target].local,
            limit = chunk_limit(compiler, rows);
    int64_t *starts = KILN_NEW(arena, int64_t, 2 * groups + rows / limit + 1);
    int64_t *keys = KILN_NEW(arena, int64_t, 2 * groups + rows / limit + 1);
    int64_t *firsts = KILN_NEW(arena, int64_t, groups + 1), count = 0;
    for (int64_t group = 0, at = 0; group < groups; group++) {
        do {
            starts[count] = at;
            keys[count++] = group;
            at = ends[group] - at <= limit ? ends[group] : (at / limit + 1) * limit;
        } while (at < ends[group]);
        firsts[group + 1] = count;
        if (count - firsts[group] > segments->most_chunks)
            segments->most_chunks = count - firsts[group];
    }
    starts[count] = rows;
    segments->chunks = count;
    segments->starts = starts;
    segments->keys = keys;
    segments->firsts = firsts;
}

kiln_segments *kiln_segments_of(const kiln_compiler *compiler, const kiln_term *scatter) {
    if (scatter->op != KILN_OP_SCATTER) return NULL;
    kiln_indices at = kiln_indices_of(scatter);
    kiln_axes targets = kiln_indices_targets(&at);
    for (int i = 0; targets.count == 1 && i < compiler->segments_count; i++) {
        kiln_segments *segments = compiler->segments[i];
        if (segments->target == targets.ids[0] && !kiln_axes_has(at.axes, segments->axis) &&
            segments->key == at.at[kiln_axes_find(at.axes, segments->target)])
            return segments;
    }
    return NULL;
}

/* ---- Sorting ---- */

/* One within a scan is that scan's to add up. */
static bool is_own_scatter(const kiln_term *term) {
    return term->op == KILN_OP_SCATTER && !term->open.count;
}

/* The scatter's one index, if it is a column that a worker can compute alone at binding. */
static kiln_term *column_of(kiln_terms *terms, const kiln_indices *at, int *target) {
    kiln_axes targets = kiln_indices_targets(at);
    if (targets.count != 1 || !terms->axes[targets.ids[0]].size) return NULL;
    *target = targets.ids[0];
    kiln_term *key = at->at[kiln_axes_find(at->axes, *target)];
    if (!key->is_static || key->axes.count != 1 || kiln_axes_has(at->axes, key->axes.ids[0]))
        return NULL;
    kiln_term_list parts = kiln_terms_reachable(terms, &key, 1);
    for (int i = 0; i < parts.count; i++)
        if (parts.items[i]->over.count || parts.items[i]->open.count) return NULL;
    return key;
}

/* Adds the segments of `axis`, and gives the sorting that it must have for them. */
static const kiln_sorting *add_segments(kiln_compiler *compiler, int axis, int target,
                                        kiln_term *key) {
    kiln_terms *terms = compiler->terms;
    const double *computed =
        key->op == KILN_OP_ARRAY ? NULL : kiln_interpret_static(terms, key, compiler->seed_key);
    const kiln_sorting *sorting = kiln_sort_rows(terms, key, computed, terms->axes[target].local);
    kiln_segments *segments = KILN_NEW(&terms->arena, kiln_segments, 1);
    *segments = (kiln_segments){
        .axis = axis, .target = target, .key = kiln_sorted_keys(terms, axis, sorting, key->type)};
    KILN_PUSH(&terms->arena, compiler->segments, compiler->segments_count, segments);
    cut_chunks(compiler, segments, sorting->ends);
    return sorting;
}

static void sort_axis(kiln_compiler *compiler, int axis) {
    kiln_terms *terms = compiler->terms;
    const kiln_axis *rows = &terms->axes[axis];
    if (rows->label >= 0 &&
        terms->graph->plates[rows->label].batch != terms->graph->plates[rows->label].size)
        return;
    kiln_term_list list = kiln_step_terms(compiler->graph);
    kiln_term *best = NULL;
    int best_target = KILN_NO_AXIS, target;
    for (int k = 0; k < list.count; k++) {
        if (!is_own_scatter(list.items[k]) || !kiln_axes_has(list.items[k]->over, axis)) continue;
        kiln_indices at = kiln_indices_of(list.items[k]);
        kiln_term *key = column_of(terms, &at, &target);
        if (!key || key->axes.ids[0] != axis || key->op == KILN_OP_IOTA) continue;
        int64_t groups = terms->axes[target].nominal;
        if (!compiler->machine.gpu && rows->nominal < KILN_SHORTEST_CPU_SEGMENT * groups &&
            groups <= KILN_CACHED_GROUPS)
            continue;
        if (best && terms->axes[target].size <= terms->axes[best_target].size) continue;
        best = key;
        best_target = target;
    }
    if (!best || !kiln_step_may_reorder(compiler->graph, axis) ||
        kiln_step_crossing(compiler->graph, axis))
        return;
    const kiln_sorting *sorting = add_segments(compiler, axis, best_target, best);
    kiln_step_sort(compiler->graph, axis, sorting, best,
                   compiler->segments[compiler->segments_count - 1]->key);
}

typedef struct permutation {
    kiln_term *key, *rows;
    kiln_segments *segments;
} permutation;

typedef struct permuting {
    kiln_compiler *compiler;
    permutation *made;
    int count;
} permuting;

/* A new axis that holds the worker's rows once more, in the key's order. */
static permutation permutation_for(permuting *p, kiln_term *key, int target) {
    kiln_terms *terms = p->compiler->terms;
    for (int i = 0; i < p->count; i++)
        if (p->made[i].key == key && p->made[i].segments->target == target) return p->made[i];
    kiln_axis twin = terms->axes[key->axes.ids[0]];
    twin.ordinal = -1;
    twin.order = NULL;
    int axis = kiln_axis_add(terms, twin);
    const kiln_sorting *sorting = add_segments(p->compiler, axis, target, key);
    terms->axes[axis].sorting = sorting;
    kiln_term *rows = kiln_sorted_rows(terms, axis, kiln_term_iota(terms, key->axes.ids[0])->type);
    permutation made = {key, kiln_term_rows(terms, rows, key->axes.ids[0]),
                        p->compiler->segments[p->compiler->segments_count - 1]};
    KILN_PUSH(&terms->arena, p->made, p->count, made);
    return made;
}

static kiln_term *permute_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    permuting *p = context;
    if (!is_own_scatter(old) || kiln_segments_of(p->compiler, old)) return NULL;
    kiln_indices at = kiln_indices_with(old, in), from = {0};
    int target;
    kiln_term *key = column_of(terms, &at, &target);
    if (!key) return NULL;
    permutation by = permutation_for(p, key, target);
    kiln_indices_set(terms, &from, key->axes.ids[0], by.rows);
    kiln_indices_set(terms, &at, target, by.segments->key);
    kiln_term *x =
        kiln_permuted(p->compiler, in[0], from, (kiln_replacement){key, by.segments->key});
    return kiln_term_scatter(terms, x, at, old->origin);
}

void kiln_sort_scatters(kiln_compiler *compiler) {
    for (int axis = 0; axis < compiler->terms->axis_count; axis++) sort_axis(compiler, axis);
    permuting p = {.compiler = compiler};
    if (compiler->machine.gpu) kiln_step_rewrite(compiler->graph, permute_rule, &p);
}
