/* Choosing how each scatter, the gradient of a gather, adds up in a fixed order without atomics:
 *   - a slice's gradient is a gather, and one with few targets is a masked sum;
 *   - for one column of data, the rows are sorted at binding and summed by segments;
 *   - on a CPU any other adds to its table row by row;
 *   - on a GPU another column of data gets a second, permuted pass, and keys that change at each
 *     step are scanned by warps that each own some of them. */
#include "tensor/backends/reference/interpret.h"
#include "tensor/schedule/plan.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

enum { FEW_TARGETS = 8, FEW_PAIRS = 8192 };
/* Short segments waste a CPU's lanes, which is worse than adding to a table that stays in cache. */
enum { SHORTEST_CPU_SEGMENT = 8, CACHED_GROUPS = 32768 };

/* One within a scan is that scan's to add up. */
static bool is_own_scatter(const kiln_term *term) {
    return term->op == KILN_OP_SCATTER && !term->open.count;
}

/* ---- Without a scatter at all ---- */

static kiln_term *slice_gradient(kiln_terms *terms, kiln_term *x, kiln_indices at) {
    kiln_axes targets = kiln_indices_targets(&at);
    if (targets.count != 1) return NULL;
    kiln_term *index = at.at[kiln_axes_find(at.axes, targets.ids[0])];
    kiln_term *iota = index, *start = kiln_term_constant(terms, 0, index->type);
    if (index->op == KILN_OP_ADD) {
        iota = index->in[index->in[0]->op == KILN_OP_CONSTANT];
        start = index->in[index->in[0]->op != KILN_OP_CONSTANT];
    }
    if (iota->op != KILN_OP_IOTA || start->op != KILN_OP_CONSTANT ||
        terms->axes[iota->axis].sharded || kiln_axes_has(at.axes, iota->axis))
        return NULL;
    kiln_term *back = F(SUB, kiln_term_iota(terms, targets.ids[0]), start);
    kiln_term *first = kiln_term_constant(terms, 0, back->type);
    kiln_term *inside =
        F(AND, F(LE, first, back), F(LT, back, kiln_term_size(terms, iota->axis, back->type)));
    kiln_indices from = {0};
    kiln_indices_set(terms, &from, iota->axis, F(WHERE, inside, back, first));
    return F(WHERE, inside, kiln_term_gather(terms, x, from, "kiln_slice"),
             kiln_term_constant(terms, 0, x->type));
}

static kiln_indices new_indices(const kiln_term *old, kiln_term *const *in) {
    kiln_indices at = kiln_indices_of(old);
    for (int i = 0; i < at.axes.count; i++) at.at[i] = in[1 + i];
    return at;
}

static kiln_term *avoid_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)context;
    if (old->op != KILN_OP_SCATTER) return NULL;
    kiln_indices at = new_indices(old, in);
    kiln_axes targets = kiln_indices_targets(&at);
    for (int i = 0; i < targets.count; i++)
        if (terms->axes[targets.ids[i]].sharded) return NULL;
    kiln_term *gather = slice_gradient(terms, in[0], at);
    if (gather) return gather;
    double count = kiln_axes_volume(terms, targets);
    bool few = count * kiln_axes_volume(terms, old->over) <= FEW_PAIRS ||
               (count <= FEW_TARGETS && kiln_axes_volume(terms, old->axes) <= 4 * FEW_TARGETS);
    return few ? kiln_term_scatter_densely(terms, in[0], at) : NULL;
}

/* ---- Sorting ---- */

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

static int64_t *column_values(kiln_plan *plan, kiln_term *key, int target) {
    kiln_terms *terms = plan->terms;
    kiln_layout layout = kiln_layout_dense(terms, key->axes, KILN_TYPE_I64);
    int64_t *values = KILN_NEW(&terms->arena, int64_t, layout.count);
    if (key->op == KILN_OP_ARRAY) {
        kiln_pack(terms, key->dims, key->node->source, &layout, values);
    } else {
        const double *computed = kiln_interpret_static(terms, key, plan->target.seed_key);
        for (int64_t i = 0; i < layout.count; i++) values[i] = (int64_t)computed[i];
    }
    for (int64_t i = 0, size = terms->axes[target].size; i < layout.count; i++) {
        if (values[i] >= 0 && values[i] < size) continue;
        kiln_fail(
            "an index column holds %lld, outside 0 to %lld; was it changed after it was added?",
            (long long)values[i], (long long)size - 1);
        kiln_arena_escape(&terms->arena);
    }
    return values;
}

static kiln_term *table_of(kiln_terms *terms, int axis, const int64_t *values, kiln_type type) {
    return kiln_term_intern(
        terms, (kiln_term){
                   .op = KILN_OP_TABLE, .type = type, .axes = kiln_axes_of(axis), .table = values});
}

/* The global rows of `from` that a table over `axis` lists by their place in the shard. */
static kiln_term *global_rows(kiln_terms *terms, int axis, const int64_t *order, int from) {
    kiln_type type = kiln_term_iota(terms, from)->type;
    return F(ADD, table_of(terms, axis, order, type),
             kiln_term_constant(terms, (double)terms->axes[from].offset, type));
}

static const int64_t *add_segments(kiln_plan *plan, int axis, int target, kiln_term *key) {
    kiln_segments *segments = KILN_NEW(&plan->terms->arena, kiln_segments, 1);
    int64_t *values = column_values(plan, key, target);
    *segments = (kiln_segments){
        .axis = axis, .target = target, .key = table_of(plan->terms, axis, values, key->type)};
    KILN_PUSH(&plan->terms->arena, plan->segments, plan->segments_count, segments);
    return kiln_sort_rows(plan, segments, values);
}

typedef struct sorting {
    kiln_term *old_key, *key, *iota, *rows;
} sorting;

/* An iota that passes an axis through means a position; any other means the row that was there. */
static kiln_term *sort_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)terms;
    const sorting *s = context;
    if (old->op == KILN_OP_GATHER || old->op == KILN_OP_SCATTER || old->op == KILN_OP_PUT) {
        int at = kiln_axes_find(kiln_indices_of(old).axes, s->iota->axis);
        if (at >= 0) in[1 + at] = s->iota;
    }
    return old == s->old_key ? s->key : old == s->iota ? s->rows : NULL;
}

static void sort_axis(kiln_plan *plan, int axis) {
    kiln_terms *terms = plan->terms;
    const kiln_axis *rows = &terms->axes[axis];
    if (rows->label >= 0 &&
        terms->graph->plates[rows->label].batch != terms->graph->plates[rows->label].size)
        return;
    kiln_term_list list = kiln_step_terms(plan->graph);
    kiln_term *best = NULL;
    int best_target = KILN_NO_AXIS, target;
    for (int k = 0; k < list.count; k++) {
        if (!is_own_scatter(list.items[k]) || !kiln_axes_has(list.items[k]->over, axis)) continue;
        kiln_indices at = kiln_indices_of(list.items[k]);
        kiln_term *key = column_of(terms, &at, &target);
        if (!key || key->axes.ids[0] != axis || key->op == KILN_OP_IOTA) continue;
        int64_t groups = terms->axes[target].size;
        if (!plan->target.gpu && rows->nominal < SHORTEST_CPU_SEGMENT * groups &&
            groups <= CACHED_GROUPS)
            continue;
        if (best && terms->axes[target].size <= terms->axes[best_target].size) continue;
        best = key;
        best_target = target;
    }
    if (!best || kiln_step_crossing(plan->graph, axis)) return;
    const int64_t *order = add_segments(plan, axis, best_target, best);
    terms->axes[axis].order = order;
    sorting s = {best, plan->segments[plan->segments_count - 1]->key, kiln_term_iota(terms, axis),
                 global_rows(terms, axis, order, axis)};
    kiln_step_rewrite(plan->graph, sort_rule, &s);
}

typedef struct permutation {
    kiln_term *key, *rows;
    kiln_segments *segments;
} permutation;

typedef struct permuting {
    kiln_plan *plan;
    permutation *made;
    int count;
} permuting;

/* A new axis that holds the worker's rows once more, in the key's order. */
static permutation permutation_for(permuting *p, kiln_term *key, int target) {
    kiln_terms *terms = p->plan->terms;
    for (int i = 0; i < p->count; i++)
        if (p->made[i].key == key && p->made[i].segments->target == target) return p->made[i];
    kiln_axis twin = terms->axes[key->axes.ids[0]];
    twin.ordinal = -1;
    twin.order = NULL;
    int axis = kiln_axis_add(terms, twin);
    const int64_t *order = add_segments(p->plan, axis, target, key);
    permutation made = {key, global_rows(terms, axis, order, key->axes.ids[0]),
                        p->plan->segments[p->plan->segments_count - 1]};
    KILN_PUSH(&terms->arena, p->made, p->count, made);
    return made;
}

static kiln_term *permute_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    permuting *p = context;
    if (!is_own_scatter(old) || kiln_segments_of(p->plan, old)) return NULL;
    kiln_indices at = new_indices(old, in), from = {0};
    int target;
    kiln_term *key = column_of(terms, &at, &target);
    if (!key) return NULL;
    permutation by = permutation_for(p, key, target);
    kiln_indices_set(terms, &from, key->axes.ids[0], by.rows);
    kiln_indices_set(terms, &at, target, by.segments->key);
    return kiln_term_scatter(terms, kiln_term_gather(terms, in[0], from, old->origin), at,
                             old->origin);
}

void kiln_choose_scatters(kiln_plan *plan) {
    kiln_step_rewrite(plan->graph, avoid_rule, NULL);
    for (int axis = 0; axis < plan->terms->axis_count; axis++) sort_axis(plan, axis);
    permuting p = {.plan = plan};
    if (plan->target.gpu) kiln_step_rewrite(plan->graph, permute_rule, &p);
}

/* ---- What is left ---- */

static kiln_term *by_keys(kiln_terms *terms, const kiln_term *old, kiln_term **in) {
    kiln_indices at = new_indices(old, in);
    kiln_axes targets = kiln_indices_targets(&at), keyed = {0};
    for (int i = 0; i < at.axes.count; i++)
        if (kiln_axes_has(targets, at.axes.ids[i]))
            keyed = kiln_axes_union(terms, keyed, at.at[i]->axes);
    kiln_term *key = kiln_term_constant(terms, 0, KILN_TYPE_I64);
    for (int i = 0; i < at.axes.count; i++) {
        const kiln_axis *axis = &terms->axes[at.axes.ids[i]];
        if (!kiln_axes_has(targets, at.axes.ids[i]) && !kiln_axes_has(keyed, at.axes.ids[i]))
            continue;
        kiln_term *position =
            F(SUB, at.at[i], kiln_term_constant(terms, (double)axis->offset, key->type));
        key = F(ADD, F(MUL, key, kiln_term_constant(terms, (double)axis->local, key->type)),
                position);
    }
    int tag = -2 - old->id;
    return kiln_term_intern(
        terms, (kiln_term){.op = KILN_OP_SCATTER_KEYS,
                           .type = old->type,
                           .axes = old->axes,
                           .over = old->over,
                           .arity = 2,
                           .in = {kiln_term_spread(terms, KILN_OP_COPY, in[0], old->over, tag),
                                  kiln_term_spread(terms, KILN_OP_COPY, key, keyed, tag)}});
}

static kiln_term *lower_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    const kiln_plan *plan = context;
    /* An all-reduce works in place, on a result that nothing else reads. */
    if (old->op == KILN_OP_ALL_REDUCE &&
        (!in[0]->over.count || !kiln_axes_equal(in[0]->axes, old->axes)))
        in[0] = kiln_term_spread(terms, KILN_OP_COPY, in[0], old->axes, -2 - old->id);
    if (!is_own_scatter(old) || kiln_segments_of(plan, old)) return NULL;
    if (plan->target.gpu) return by_keys(terms, old, in);
    kiln_term wide = *old; /* one entry may take millions of additions */
    for (int i = 0; i < wide.arity; i++) wide.in[i] = in[i];
    wide.type = KILN_TYPE_F64;
    return kiln_term_cast(terms, kiln_term_intern(terms, wide), old->type);
}

void kiln_lower_scatters(kiln_plan *plan) { kiln_step_rewrite(plan->graph, lower_rule, plan); }
