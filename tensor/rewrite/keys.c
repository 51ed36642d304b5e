/* The scatters that are left, such as those by a minibatch's keys. A CPU adds each row to a table.
 * A GPU sorts the keys at each step and adds up their runs; whoever wants a target's sum looks up
 * its run, so no table is ever cleared or written. Neither needs atomics, and the order is fixed.
 */
#include "tensor/rewrite/keys.h"

#include "tensor/terms/layout.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

/* The place, in this worker's row-major table over `keyed`, that the indices name. */
static kiln_term *flat_key(kiln_terms *terms, const kiln_indices *at, kiln_axes keyed) {
    kiln_term *key = kiln_term_constant(terms, 0, KILN_TYPE_I64);
    for (int i = 0; i < at->axes.count; i++) {
        const kiln_axis *axis = &terms->axes[at->axes.ids[i]];
        if (!kiln_axes_has(keyed, at->axes.ids[i])) continue;
        kiln_term *position =
            F(SUB, at->at[i], kiln_term_constant(terms, (double)axis->offset, key->type));
        key = F(ADD, F(MUL, key, kiln_term_constant(terms, (double)axis->local, key->type)),
                position);
    }
    return key;
}

/* One position for each of this worker's keys. */
static int entries_axis(kiln_terms *terms, kiln_axes sources) {
    int64_t count = kiln_layout_dense(terms, sources, KILN_TYPE_I64).count;
    return kiln_axis_add(terms, (kiln_axis){.size = count,
                                            .local = count,
                                            .nominal = (int64_t)kiln_axes_volume(terms, sources),
                                            .label = KILN_NO_PLATE,
                                            .ordinal = -1});
}

/* Terms that have the same keys share one sort. */
static kiln_term *sort_of(kiln_terms *terms, kiln_term *keys) {
    for (int id = keys->id; id < terms->count; id++)
        if (terms->all[id]->op == KILN_OP_SORT && terms->all[id]->in[0] == keys)
            return terms->all[id];
    return kiln_term_intern(terms,
                            (kiln_term){.op = KILN_OP_SORT,
                                        .type = KILN_TYPE_I64,
                                        .axes = kiln_axes_of(entries_axis(terms, keys->axes)),
                                        .arity = 1,
                                        .in = {keys}});
}

/* For each key along `axes`, or for each of the sorted keys' own positions. */
static kiln_term *run_starts(kiln_terms *terms, kiln_term *sorted, kiln_axes axes, bool own) {
    return kiln_term_intern(terms,
                            (kiln_term){.op = KILN_OP_RUN_STARTS,
                                        .type = kiln_term_iota(terms, sorted->axes.ids[0])->type,
                                        .axes = axes,
                                        .arity = 1,
                                        .in = {sorted},
                                        .value = own});
}

static kiln_term *at_starts(kiln_terms *terms, kiln_term *x, kiln_term *starts) {
    kiln_indices run = {0};
    kiln_indices_set(terms, &run, starts->in[0]->axes.ids[0], starts);
    return kiln_term_gather(terms, x, run, "kiln_take");
}

/* What the scatter adds up in the runs that start there. */
static kiln_term *run_sums(kiln_terms *terms, const kiln_term *old, kiln_term *x,
                           kiln_term *starts) {
    kiln_term *sorted = starts->in[0];
    kiln_term *values = kiln_term_spread(terms, KILN_OP_COPY, x, old->over, -2 - old->id);
    kiln_axes axes = kiln_axes_union(terms, kiln_axes_minus(old->axes, starts->axes), sorted->axes);
    kiln_term sums = {.op = KILN_OP_RUN_SUMS,
                      .type = old->type,
                      .axes = axes,
                      .arity = 2,
                      .in = {values, sorted}};
    return at_starts(terms, kiln_term_intern(terms, sums), starts);
}

static kiln_term *by_sorted_keys(kiln_terms *terms, const kiln_term *old, kiln_term **in) {
    kiln_indices at = kiln_indices_with(old, in);
    kiln_axes targets = kiln_indices_targets(&at), sources = {0};
    for (int i = 0; i < at.axes.count; i++)
        if (kiln_axes_has(targets, at.axes.ids[i]))
            sources = kiln_axes_union(terms, sources, at.at[i]->axes);
    kiln_axes keyed = kiln_axes_union(terms, targets, kiln_axes_common(at.axes, sources));
    kiln_term *keys =
        kiln_term_spread(terms, KILN_OP_COPY, flat_key(terms, &at, keyed), sources, 0);
    kiln_term *starts = run_starts(terms, sort_of(terms, keys), keyed, false);
    return F(WHERE, F(LE, kiln_term_constant(terms, 0, starts->type), starts),
             run_sums(terms, old, in[0], starts), kiln_term_constant(terms, 0, old->type));
}

typedef struct lowering {
    const kiln_compiler *compiler;
    kiln_term **starts; /* by the id of a term that finds first positions: its keys' runs */
} lowering;

/* A run's first entry has the lowest position in its low bits. */
static kiln_term *first_by_sorting(kiln_terms *terms, const kiln_term *old, kiln_term *keys,
                                   const lowering *l) {
    kiln_term *sorted = sort_of(terms, keys);
    kiln_term *starts = l->starts[old->id] = run_starts(terms, sorted, old->axes, true);
    int bits = kiln_position_bits(terms->axes[old->axes.ids[0]].local);
    return kiln_term_cast(
        terms,
        F(MOD, at_starts(terms, sorted, starts), kiln_term_integer(terms, INT64_C(1) << bits)),
        old->type);
}

/* A scatter to first positions has the runs of the keys themselves, and needs no second sort. */
static kiln_term *to_first_positions(kiln_terms *terms, const kiln_term *old, kiln_term **in,
                                     const lowering *l) {
    kiln_indices at = kiln_indices_of(old);
    kiln_axes targets = kiln_indices_targets(&at);
    int place = 1 + kiln_axes_find(at.axes, targets.ids[0]);
    kiln_term *starts = targets.count == 1 ? l->starts[old->in[place]->id] : NULL;
    if (!starts || !kiln_axes_equal(starts->axes, targets)) return NULL;
    return F(WHERE, F(EQ, in[place], kiln_term_iota(terms, targets.ids[0])),
             run_sums(terms, old, in[0], starts), kiln_term_constant(terms, 0, old->type));
}

static kiln_term *lower_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    const lowering *l = context;
    const kiln_compiler *compiler = l->compiler;
    if (old->op == KILN_OP_FIRST && compiler->machine.gpu)
        return first_by_sorting(terms, old, in[0], l);
    /* An all-reduce works in place, on a result that nothing else reads. */
    if (old->op == KILN_OP_ALL_REDUCE &&
        (!in[0]->over.count || !kiln_axes_equal(in[0]->axes, old->axes)))
        in[0] = kiln_term_spread(terms, KILN_OP_COPY, in[0], old->axes, -2 - old->id);
    if (old->op != KILN_OP_SCATTER || old->open.count || kiln_segments_of(compiler, old))
        return NULL;
    if (compiler->machine.gpu) {
        kiln_term *sums = to_first_positions(terms, old, in, l);
        return sums ? sums : by_sorted_keys(terms, old, in);
    }
    kiln_term wide = *old; /* one entry may take millions of additions */
    for (int i = 0; i < wide.arity; i++) wide.in[i] = in[i];
    wide.type = KILN_TYPE_F64;
    return kiln_term_cast(terms, kiln_term_intern(terms, wide), old->type);
}

void kiln_lower_scatters(kiln_compiler *compiler) {
    lowering l = {compiler, KILN_NEW(&compiler->terms->arena, kiln_term *, compiler->terms->count)};
    kiln_step_rewrite(compiler->graph, lower_rule, &l);
}
