/* Scatters, the gradients of gathers, that need no scattering. If the indices follow from positions
 * alone, as those of slices, flips, lags, reshapes and windows do, each target gathers its few
 * sources. If there are few targets, each is a masked sum. */
#include "tensor/interpreter/interpret.h"
#include "tensor/rewrite/rewrite.h"
#include "tensor/terms/affine.h"

#include <stdlib.h>

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

typedef struct scatter {
    kiln_term *x;
    kiln_indices at;
    kiln_axes targets, sources; /* the second: the axes of the targets' indices */
} scatter;

static kiln_term *index_for(const scatter *s, int target) {
    return s->at.at[kiln_axes_find(s->at.axes, s->targets.ids[target])];
}

static kiln_term *integer(kiln_terms *terms, int64_t value, const kiln_term *like) {
    return kiln_term_constant(terms, (double)value, like->type);
}

static kiln_term *masked(kiln_terms *terms, kiln_term *mask, kiln_term *x) {
    return F(WHERE, mask, x, kiln_term_constant(terms, 0, x->type));
}

/* ---- By arithmetic ---- */

/* For indices that are each a constant, or a constant plus or minus an axis of their own. */
static kiln_term *shifted_back(kiln_terms *terms, const scatter *s) {
    kiln_indices from = {0};
    kiln_term *inside = kiln_term_constant(terms, 1, KILN_TYPE_BOOL);
    for (int i = 0; i < s->targets.count; i++) {
        kiln_term *position = kiln_term_iota(terms, s->targets.ids[i]);
        kiln_affine form;
        if (!kiln_affine_of(index_for(s, i), &form) || form.axes.count > 1) return NULL;
        kiln_term *start = integer(terms, form.constant, position);
        if (!form.axes.count) {
            inside = F(AND, inside, F(EQ, position, start));
            continue;
        }
        int source = form.axes.ids[0];
        int64_t size = terms->axes[source].size, length = terms->axes[s->targets.ids[i]].size;
        if (llabs(form.factors[0]) != 1 || kiln_axes_has(from.axes, source)) return NULL;
        kiln_term *back = form.factors[0] > 0 ? F(SUB, position, start) : F(SUB, start, position);
        if (size != length || form.constant != (form.factors[0] > 0 ? 0 : size - 1)) {
            kiln_term *within = F(AND, F(LE, integer(terms, 0, back), back),
                                  F(LT, back, kiln_term_size(terms, source, back->type)));
            inside = F(AND, inside, within);
            back = masked(terms, within, back);
        }
        kiln_indices_set(terms, &from, source, back);
    }
    return masked(terms, inside, kiln_term_gather(terms, s->x, from, "kiln_slice"));
}

/* For one index that counts through all of its axes in some order, as a reshape's does. */
static kiln_term *split_back(kiln_terms *terms, const scatter *s) {
    kiln_affine form;
    if (s->targets.count != 1 || !kiln_affine_of(index_for(s, 0), &form) || form.constant)
        return NULL;
    kiln_term *position = kiln_term_iota(terms, s->targets.ids[0]);
    kiln_indices from = {0};
    int64_t stride = 1;
    for (int taken = 0; taken < form.axes.count; taken++) {
        int i = 0;
        while (i < form.axes.count && form.factors[i] != stride) i++;
        if (i == form.axes.count) return NULL;
        int64_t size = terms->axes[form.axes.ids[i]].size;
        kiln_term *digit = F(FLOOR_DIV, position, integer(terms, stride, position));
        if (taken + 1 < form.axes.count) digit = F(MOD, digit, integer(terms, size, digit));
        kiln_indices_set(terms, &from, form.axes.ids[i], digit);
        stride *= size;
    }
    bool is_onto =
        stride == terms->axes[s->targets.ids[0]].size && from.axes.count == form.axes.count;
    return is_onto ? kiln_term_gather(terms, s->x, from, "kiln_reshape") : NULL;
}

/* ---- By a table ---- */

static kiln_term *flat_position(kiln_terms *terms, kiln_axes axes) {
    kiln_term *flat = kiln_term_constant(terms, 0, KILN_TYPE_I32);
    for (int i = 0; i < axes.count; i++)
        flat = F(ADD, F(MUL, flat, integer(terms, terms->axes[axes.ids[i]].size, flat)),
                 kiln_term_iota(terms, axes.ids[i]));
    return flat;
}

/* The part of a mask that follows from the sources' positions, such as a window's padding. */
static kiln_term *positional_part(kiln_terms *terms, kiln_term *mask, kiln_axes sources,
                                  int depth) {
    if (mask->is_positional && kiln_axes_within(mask->axes, sources)) return mask;
    if (mask->op != KILN_OP_AND || depth > 8) return kiln_term_constant(terms, 1, KILN_TYPE_BOOL);
    return F(AND, positional_part(terms, mask->in[0], sources, depth + 1),
             positional_part(terms, mask->in[1], sources, depth + 1));
}

static bool is_masked(const kiln_term *x) {
    return x->op == KILN_OP_WHERE && (kiln_term_is(x->in[1], 0) || kiln_term_is(x->in[2], 0));
}

static kiln_term *unmasked(const kiln_term *x) { return x->in[1 + kiln_term_is(x->in[1], 0)]; }

/* For each source in row-major order, its target's place in that order, or -1 if it is masked. */
static const double *targets_of_sources(kiln_terms *terms, const scatter *s) {
    kiln_term *flat = kiln_term_constant(terms, 0, KILN_TYPE_I64), *x = s->x;
    for (int i = 0; i < s->targets.count; i++)
        flat = F(ADD, F(MUL, flat, integer(terms, terms->axes[s->targets.ids[i]].size, flat)),
                 index_for(s, i));
    for (; is_masked(x); x = unmasked(x)) {
        kiln_term *kept = kiln_term_is(x->in[1], 0) ? F(NOT, x->in[0]) : x->in[0];
        flat =
            F(WHERE, positional_part(terms, kept, s->sources, 0), flat, integer(terms, -1, flat));
    }
    return kiln_interpret_static(terms, kiln_term_spread(terms, KILN_OP_COPY, flat, s->sources, 0),
                                 0);
}

static int add_axis(kiln_terms *terms, int64_t size) {
    kiln_axis axis = {
        .size = size, .local = size, .nominal = size, .label = KILN_NO_PLATE, .ordinal = -1};
    return size == 1 ? KILN_NO_AXIS : kiln_axis_add(terms, axis);
}

/* The table of one source for each target as a formula of the targets' positions, if it is affine.
 */
static kiln_term *as_strides(kiln_terms *terms, kiln_axes targets, const int64_t *table) {
    kiln_term *source = kiln_term_constant(terms, (double)table[0], KILN_TYPE_I32);
    int64_t done = 1;
    for (int i = targets.count; i-- > 0;) {
        int64_t size = terms->axes[targets.ids[i]].size,
                stride = size > 1 ? table[done] - table[0] : 0;
        for (int64_t at = done; at < done * size; at++)
            if (table[at] != table[at - done] + stride) return NULL;
        source = F(ADD, source,
                   F(MUL, kiln_term_iota(terms, targets.ids[i]), integer(terms, stride, source)));
        done *= size;
    }
    return source;
}

static kiln_term *entry_of(kiln_terms *terms, kiln_axes targets, int each, const int64_t *table,
                           int64_t most) {
    int64_t count = (int64_t)kiln_axes_volume(terms, targets);
    int entries = add_axis(terms, most * count);
    kiln_term *turn = kiln_term_iota(terms, each);
    kiln_indices entry = {0};
    kiln_indices_set(
        terms, &entry, entries,
        F(ADD, F(MUL, turn, integer(terms, count, turn)), flat_position(terms, targets)));
    return kiln_term_gather(terms, kiln_term_table(terms, entries, table, KILN_TYPE_I32), entry,
                            "kiln_take");
}

/* A table lists each target's sources along a new axis, and -1 after the last. */
static kiln_term *looked_up(kiln_terms *terms, const scatter *s) {
    int64_t sources = (int64_t)kiln_axes_volume(terms, s->sources), most = 1;
    int64_t targets = (int64_t)kiln_axes_volume(terms, s->targets);
    if (sources > KILN_LARGEST_INVERTED || targets > KILN_LARGEST_INVERTED || targets < 2)
        return NULL;
    const double *target_of = targets_of_sources(terms, s);
    int64_t *counts = KILN_NEW(&terms->arena, int64_t, targets);
    for (int64_t i = 0; i < sources; i++)
        if (target_of[i] >= 0 && target_of[i] < (double)targets &&
            ++counts[(int64_t)target_of[i]] > most)
            most++;
    if (most > 1 && most * targets > 4 * sources) return NULL;
    int64_t *table = KILN_NEW(&terms->arena, int64_t, most * targets);
    for (int64_t i = 0; i < most * targets; i++) table[i] = -1;
    int64_t vacant = most * targets;
    for (int64_t i = sources; i-- > 0;) {
        if (target_of[i] < 0 || target_of[i] >= (double)targets) continue;
        table[--counts[(int64_t)target_of[i]] * targets + (int64_t)target_of[i]] = i;
        vacant--;
    }

    int each = add_axis(terms, most);
    kiln_term *source = most == 1 && !vacant ? as_strides(terms, s->targets, table) : NULL;
    if (!source) source = entry_of(terms, s->targets, each, table, most);
    kiln_term *exists = F(LE, integer(terms, 0, source), source);
    kiln_term *rest = vacant ? masked(terms, exists, source) : source;
    kiln_indices from = {0};
    for (int i = s->sources.count; i-- > 0;) {
        kiln_term *size = integer(terms, terms->axes[s->sources.ids[i]].size, rest);
        kiln_indices_set(terms, &from, s->sources.ids[i], i ? F(MOD, rest, size) : rest);
        rest = F(FLOOR_DIV, rest, size);
    }
    kiln_term *x = s->x; /* the table lists no source that such a mask hides */
    while (is_masked(x) && x->in[0]->is_positional &&
           kiln_axes_within(x->in[0]->axes, s->sources) &&
           kiln_axes_equal(unmasked(x)->axes, x->axes))
        x = unmasked(x);
    x = kiln_term_gather(terms, x, from, "kiln_take");
    if (vacant) x = masked(terms, exists, x);
    return kiln_term_sum(terms, x, kiln_axes_of(each), x->type);
}

/* ---- Choosing ---- */

static bool is_whole(const kiln_terms *terms, kiln_axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (terms->axes[axes.ids[i]].sharded || !terms->axes[axes.ids[i]].size) return false;
    return true;
}

/* An index that only renames an axis, as one of two of equal size needs, is no key: that axis
 * passes through the scatter, and takes its new name afterwards. */
static kiln_term *renamed_after(kiln_terms *terms, const scatter *s, const char *origin) {
    kiln_indices at = {0}, renaming = {0};
    for (int i = 0; i < s->at.axes.count; i++) {
        int to = s->at.axes.ids[i], from = s->at.at[i]->axis, users = 0;
        for (int j = 0; s->at.at[i]->op == KILN_OP_IOTA && j < s->at.axes.count; j++)
            users += kiln_axes_has(s->at.at[j]->axes, from);
        bool renames = users == 1 && !kiln_axes_has(s->at.axes, from) &&
                       terms->axes[from].size == terms->axes[to].size &&
                       terms->axes[from].label < 0 && terms->axes[to].label < 0;
        kiln_indices_set(terms, &at, renames ? from : to, s->at.at[i]);
        if (renames) kiln_indices_set(terms, &renaming, from, kiln_term_iota(terms, to));
    }
    if (!renaming.axes.count) return NULL;
    return kiln_term_gather(terms, kiln_term_scatter(terms, s->x, at, origin), renaming, origin);
}

static kiln_term *rename_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)context;
    if (old->op != KILN_OP_SCATTER || old->open.count) return NULL;
    scatter s = {.x = in[0], .at = kiln_indices_with(old, in)};
    bool keyed = false;
    for (int i = 0; i < s.at.axes.count; i++) keyed |= !s.at.at[i]->is_positional;
    return keyed ? renamed_after(terms, &s, old->origin) : NULL;
}

static kiln_term *invert_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)context;
    if (old->op != KILN_OP_SCATTER) return NULL;
    scatter s = {.x = in[0], .at = kiln_indices_with(old, in)};
    s.targets = kiln_indices_targets(&s.at);
    if (!is_whole(terms, s.targets)) return NULL;
    bool positional = true;
    for (int i = 0; i < s.targets.count; i++) {
        positional &= index_for(&s, i)->is_positional;
        s.sources = kiln_axes_union(terms, s.sources, index_for(&s, i)->axes);
    }
    kiln_axes passing = kiln_axes_minus(s.at.axes, s.targets);
    positional &= is_whole(terms, s.sources) && !kiln_axes_common(s.sources, passing).count &&
                  !kiln_axes_common(s.sources, old->open).count;
    kiln_term *gather = positional ? shifted_back(terms, &s) : NULL;
    if (!gather && positional) gather = split_back(terms, &s);
    if (!gather && positional) gather = looked_up(terms, &s);
    if (gather) return gather;
    double count = kiln_axes_volume(terms, s.targets);
    bool few =
        count * kiln_axes_volume(terms, old->over) <= KILN_FEW_PAIRS ||
        (count <= KILN_FEW_TARGETS && kiln_axes_volume(terms, old->axes) <= 4 * KILN_FEW_TARGETS);
    return few ? kiln_term_scatter_densely(terms, in[0], s.at) : NULL;
}

void kiln_invert_scatters(kiln_compiler *compiler) {
    kiln_step_rewrite(compiler->graph, rename_rule, NULL);
    kiln_step_rewrite(compiler->graph, invert_rule, NULL);
}
