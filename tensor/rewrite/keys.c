/* The scatters that are left, such as those by a minibatch's keys. A CPU adds each row to a table.
 * A GPU sorts the keys at each step and adds up their runs; whoever wants a target's sum looks up
 * its run, so no table is ever cleared or written. Neither needs atomics, and the order is fixed.
 */
#include "tensor/rewrite/rewrite.h"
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

static kiln_term *by_sorted_keys(kiln_terms *terms, const kiln_term *old, kiln_term **in) {
    kiln_indices at = kiln_indices_with(old, in), run = {0};
    kiln_axes targets = kiln_indices_targets(&at), sources = {0};
    for (int i = 0; i < at.axes.count; i++)
        if (kiln_axes_has(targets, at.axes.ids[i]))
            sources = kiln_axes_union(terms, sources, at.at[i]->axes);
    kiln_axes keyed = kiln_axes_union(terms, targets, kiln_axes_common(at.axes, sources));
    kiln_term *keys =
        kiln_term_spread(terms, KILN_OP_COPY, flat_key(terms, &at, keyed), sources, 0);
    kiln_term *sorted = NULL; /* scatters by the same keys share one sort */
    for (int id = keys->id; id < terms->count && !sorted; id++)
        if (terms->all[id]->op == KILN_OP_SORT && terms->all[id]->in[0] == keys)
            sorted = terms->all[id];
    if (!sorted)
        sorted =
            kiln_term_intern(terms, (kiln_term){.op = KILN_OP_SORT,
                                                .type = KILN_TYPE_I64,
                                                .axes = kiln_axes_of(entries_axis(terms, sources)),
                                                .arity = 1,
                                                .in = {keys}});
    int entries = sorted->axes.ids[0];
    kiln_term *starts =
        kiln_term_intern(terms, (kiln_term){.op = KILN_OP_RUN_STARTS,
                                            .type = kiln_term_iota(terms, entries)->type,
                                            .axes = keyed,
                                            .arity = 1,
                                            .in = {sorted}});
    kiln_term *values = kiln_term_spread(terms, KILN_OP_COPY, in[0], old->over, -2 - old->id);
    kiln_term *sums = kiln_term_intern(
        terms,
        (kiln_term){.op = KILN_OP_RUN_SUMS,
                    .type = old->type,
                    .axes = kiln_axes_union(terms, kiln_axes_minus(at.axes, keyed), sorted->axes),
                    .arity = 2,
                    .in = {values, sorted}});
    kiln_indices_set(terms, &run, entries, starts);
    return F(WHERE, F(LE, kiln_term_constant(terms, 0, starts->type), starts),
             kiln_term_gather(terms, sums, run, old->origin),
             kiln_term_constant(terms, 0, old->type));
}

static kiln_term *lower_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    const kiln_compiler *compiler = context;
    /* An all-reduce works in place, on a result that nothing else reads. */
    if (old->op == KILN_OP_ALL_REDUCE &&
        (!in[0]->over.count || !kiln_axes_equal(in[0]->axes, old->axes)))
        in[0] = kiln_term_spread(terms, KILN_OP_COPY, in[0], old->axes, -2 - old->id);
    if (old->op != KILN_OP_SCATTER || old->open.count || kiln_segments_of(compiler, old))
        return NULL;
    if (compiler->machine.gpu) return by_sorted_keys(terms, old, in);
    kiln_term wide = *old; /* one entry may take millions of additions */
    for (int i = 0; i < wide.arity; i++) wide.in[i] = in[i];
    wide.type = KILN_TYPE_F64;
    return kiln_term_cast(terms, kiln_term_intern(terms, wide), old->type);
}

void kiln_lower_scatters(kiln_compiler *compiler) {
    kiln_step_rewrite(compiler->graph, lower_rule, compiler);
}
