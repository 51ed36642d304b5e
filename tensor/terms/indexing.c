/* Building gathers and scatters. */
#include "tensor/terms/term.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

kiln_indices kiln_indices_of(const kiln_term *term) { return kiln_indices_with(term, term->in); }

kiln_indices kiln_indices_with(const kiln_term *term, kiln_term *const *in) {
    kiln_indices at = {.axes = term->op == KILN_OP_GATHER ? term->in[0]->axes : term->axes};
    for (int i = 0; i < at.axes.count; i++) at.at[i] = in[1 + i];
    return at;
}

kiln_axes kiln_indices_targets(const kiln_indices *at) {
    kiln_axes targets = {0};
    for (int i = 0; i < at->axes.count; i++)
        if (at->at[i]->op != KILN_OP_IOTA || at->at[i]->axis != at->axes.ids[i])
            targets.ids[targets.count++] = at->axes.ids[i];
    return targets;
}

kiln_axes kiln_indices_domain(kiln_terms *terms, const kiln_indices *at) {
    kiln_axes domain = {0};
    for (int i = 0; i < at->axes.count; i++)
        domain = kiln_axes_union(terms, domain, at->at[i]->axes);
    return domain;
}

/* The indices for exactly these axes; one that had none passes through. */
static kiln_indices restrict_to(kiln_terms *terms, const kiln_indices *at, kiln_axes axes) {
    kiln_indices result = {.axes = axes};
    for (int i = 0; i < axes.count; i++) {
        int known = kiln_axes_find(at->axes, axes.ids[i]);
        result.at[i] = known >= 0 ? at->at[known] : kiln_term_iota(terms, axes.ids[i]);
    }
    return result;
}

void kiln_indices_set(kiln_terms *terms, kiln_indices *at, int axis, kiln_term *index) {
    if (axis == KILN_NO_AXIS) return;
    *at = restrict_to(terms, at, kiln_axes_union(terms, at->axes, kiln_axes_of(axis)));
    at->at[kiln_axes_find(at->axes, axis)] = index;
}

static kiln_term indexed(kiln_op op, kiln_term *x, const kiln_indices *at, const char *origin) {
    kiln_term term = {
        .op = op, .type = x->type, .arity = 1 + at->axes.count, .in = {x}, .origin = origin};
    for (int i = 0; i < at->axes.count; i++) term.in[1 + i] = at->at[i];
    return term;
}

kiln_term *kiln_term_gather(kiln_terms *terms, kiln_term *x, kiln_indices at, const char *origin) {
    at = restrict_to(terms, &at, x->axes);
    if (!kiln_indices_targets(&at).count) return x;
    if (x->op == KILN_OP_IOTA) return kiln_term_cast(terms, at.at[0], x->type);
    kiln_term term = indexed(KILN_OP_GATHER, x, &at, origin);
    term.axes = kiln_indices_domain(terms, &at);
    return kiln_term_intern(terms, term);
}

kiln_term *kiln_term_scatter_densely(kiln_terms *terms, kiln_term *x, kiln_indices at) {
    kiln_axes targets = kiln_indices_targets(&at), domain = kiln_indices_domain(terms, &at);
    if (kiln_axes_common(targets, domain).count) return NULL;
    kiln_term *hit = kiln_term_constant(terms, 1, KILN_TYPE_BOOL);
    for (int i = 0; i < at.axes.count; i++)
        if (kiln_axes_has(targets, at.axes.ids[i]))
            hit = F(AND, hit, F(EQ, at.at[i], kiln_term_iota(terms, at.axes.ids[i])));
    kiln_term *spread = F(WHERE, hit, x, kiln_term_constant(terms, 0, x->type));
    return kiln_term_sum(terms, spread, kiln_axes_minus(domain, at.axes), x->type);
}

/* If the indices only rename axes that no worker splits, the gather that undoes them. */
static bool invert_renaming(kiln_terms *terms, const kiln_indices *at, kiln_indices *inverse) {
    for (int i = 0; i < at->axes.count; i++) {
        if (at->at[i]->op != KILN_OP_IOTA) return false;
        int from = at->at[i]->axis, to = at->axes.ids[i];
        const kiln_axis *a = &terms->axes[from], *b = &terms->axes[to];
        if (kiln_axes_has(inverse->axes, from) || a->size != b->size) return false;
        if (from != to && (a->label >= 0 || b->label >= 0)) return false;
        kiln_indices_set(terms, inverse, from, kiln_term_iota(terms, to));
    }
    return true;
}

kiln_term *kiln_term_scatter(kiln_terms *terms, kiln_term *x, kiln_indices at, const char *origin) {
    kiln_axes unindexed = kiln_axes_minus(x->axes, kiln_indices_domain(terms, &at));
    at = restrict_to(terms, &at, kiln_axes_union(terms, at.axes, unindexed));
    kiln_indices inverse = {0};
    if (invert_renaming(terms, &at, &inverse)) return kiln_term_gather(terms, x, inverse, origin);
    kiln_term term = indexed(KILN_OP_SCATTER, x, &at, origin);
    term.axes = at.axes;
    term.over = kiln_indices_domain(terms, &at);
    /* With nothing to add up, comparing costs no more than writing the result. */
    kiln_term *dense =
        kiln_axes_within(term.over, at.axes) ? kiln_term_scatter_densely(terms, x, at) : NULL;
    return dense ? dense : kiln_term_intern(terms, term);
}

kiln_term *kiln_term_put(kiln_terms *terms, const kiln_term *variable, kiln_term *value, int axis,
                         kiln_term *row) {
    kiln_indices at = {0};
    if (row) kiln_indices_set(terms, &at, axis, row);
    at = restrict_to(terms, &at, variable->axes);
    kiln_term put = indexed(KILN_OP_PUT, value, &at, NULL);
    put.axes = variable->axes;
    put.over = value->axes;
    put.node = variable->node;
    return kiln_term_intern(terms, put);
}

kiln_term *kiln_index_along(const kiln_term *term, int axis) {
    if (term->op != KILN_OP_GATHER && term->op != KILN_OP_SCATTER && term->op != KILN_OP_PUT)
        return NULL;
    kiln_indices at = kiln_indices_of(term);
    kiln_term *index = kiln_axes_has(at.axes, axis) ? at.at[kiln_axes_find(at.axes, axis)] : NULL;
    return index && (index->op != KILN_OP_IOTA || index->axis != axis) ? index : NULL;
}

int64_t kiln_checked_index(kiln_terms *terms, int64_t index, int64_t size) {
    if (index >= 0 && index < size) return index;
    kiln_fail("an index column holds %lld, outside 0 to %lld; was it changed after it was added?",
              (long long)index, (long long)size - 1);
    kiln_arena_escape(&terms->arena);
}
