/* Moving a step's work from a table's rows to its visits: one for each element of each key. Visits
 * may name a row more than once. The first of them then gets the row's gradient, counts in sums,
 * and writes the row. */
#include "tensor/tables/sparse.h"

#include "tensor/terms/local_rewrite.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

typedef struct visits {
    kiln_table_use use;
    int axis;
    kiln_term **places;     /* for each of the keys, its elements' visits */
    kiln_term *row, *first; /* of each visit: the table's row, and the first visit to that */
    kiln_term *chance;      /* of that row's being visited, or 1 if nothing is weighted */
    bool recomputes; /* the rows that a key reads, in place of reading them from its visits */
} visits;

static kiln_indices along(kiln_terms *terms, int axis, kiln_term *index) {
    kiln_indices at = {0};
    kiln_indices_set(terms, &at, axis, index);
    return at;
}

/* ---- The visits ---- */

static kiln_term *place_of(kiln_terms *terms, kiln_axes axes, int64_t start) {
    kiln_term *place = kiln_term_integer(terms, 0);
    for (int i = 0; i < axes.count; i++)
        place = F(ADD, F(MUL, place, kiln_term_integer(terms, terms->axes[axes.ids[i]].size)),
                  kiln_term_iota(terms, axes.ids[i]));
    return F(ADD, place, kiln_term_integer(terms, start));
}

/* The rows of this step's turn, at the visits from `start` on. */
static kiln_term *unnamed_rows(kiln_terms *terms, const visits *v, const kiln_lookup *lookup) {
    int64_t count = lookup->turns * lookup->unnamed_at_once;
    kiln_axis listed = {
        .size = count, .local = count, .nominal = count, .label = KILN_NO_PLATE, .ordinal = -1};
    int axis = kiln_axis_add(terms, listed);
    kiln_term *own =
        F(SUB, kiln_term_iota(terms, v->axis), kiln_term_integer(terms, v->use.key_count));
    kiln_term *zero = kiln_term_integer(terms, 0), *is_key = F(LT, own, zero);
    kiln_term *turn = F(MOD, kiln_term_step(terms), kiln_term_integer(terms, lookup->turns));
    kiln_term *at = F(ADD, F(WHERE, is_key, zero, own),
                      F(MUL, turn, kiln_term_integer(terms, lookup->unnamed_at_once)));
    kiln_term *lists =
        kiln_term_table(terms, axis, lookup->unnamed, kiln_term_iota(terms, v->use.axis)->type);
    return F(WHERE, is_key, zero,
             kiln_term_gather(terms, lists, along(terms, axis, at), "kiln_take"));
}

/* Keys are placed by scatters, so that workers which share a minibatch learn of each other's. */
static void list_visits(kiln_terms *terms, visits *v, const kiln_lookup *lookup) {
    v->axis = kiln_axis_choose(terms, lookup->plate, lookup->visits, (kiln_axes){0});
    v->places = KILN_NEW(&terms->arena, kiln_term *, v->use.keys.count);
    kiln_term *rows =
        lookup->unnamed ? unnamed_rows(terms, v, lookup) : kiln_term_integer(terms, 0);
    for (int64_t i = 0, start = 0; i < v->use.keys.count; i++) {
        kiln_term *key = v->use.keys.items[i];
        v->places[i] = place_of(terms, key->axes, start);
        rows = F(ADD, rows,
                 kiln_term_scatter(terms, kiln_term_cast(terms, key, KILN_TYPE_F64),
                                   along(terms, v->axis, v->places[i]), "kiln_take"));
        start += (int64_t)kiln_axes_volume(terms, key->axes);
    }
    rows = kiln_term_spread(terms, KILN_OP_COPY, kiln_term_cast(terms, rows, KILN_TYPE_I64),
                            kiln_axes_of(v->axis), 0);
    v->row = kiln_term_cast(terms, rows, kiln_term_iota(terms, v->use.axis)->type);
    v->first = kiln_term_intern(terms, (kiln_term){.op = KILN_OP_FIRST,
                                                   .type = kiln_term_iota(terms, v->axis)->type,
                                                   .axes = rows->axes,
                                                   .arity = 1,
                                                   .in = {rows}});
}

static kiln_term *at_visits(kiln_terms *terms, const visits *v, kiln_term *x) {
    return kiln_term_gather(terms, x, along(terms, v->use.axis, v->row), "kiln_take");
}

static kiln_axes moved_axes(kiln_terms *terms, const visits *v, kiln_axes axes) {
    if (!kiln_axes_has(axes, v->use.axis)) return axes;
    return kiln_axes_union(terms, kiln_axes_without(axes, v->use.axis), kiln_axes_of(v->axis));
}

static kiln_term *is_first(kiln_terms *terms, const visits *v) {
    return F(EQ, v->first, kiln_term_iota(terms, v->axis));
}

/* x, weighted so that its sum over the visits estimates that over the table. */
static kiln_term *weighted(kiln_terms *terms, const visits *v, kiln_term *x) {
    kiln_term *weight = kiln_term_cast(terms, F(RECIPROCAL, v->chance), x->type);
    return F(MUL, x, F(WHERE, is_first(terms, v), weight, kiln_term_constant(terms, 0, x->type)));
}

/* ---- The terms ---- */

/* The term's indices, with the visits in the table's place. */
static kiln_indices moved_indices(kiln_terms *terms, const visits *v, const kiln_term *old,
                                  kiln_term **in) {
    kiln_indices given = kiln_indices_with(old, in), at = {0};
    const kiln_term *key = kiln_index_along(old, v->use.axis);
    kiln_term *visit = kiln_term_iota(terms, v->axis);
    for (int i = 0; i < v->use.keys.count; i++)
        if (v->use.keys.items[i] == key) visit = v->places[i];
    for (int i = 0; i < given.axes.count; i++) {
        bool moves = given.axes.ids[i] == v->use.axis;
        kiln_indices_set(terms, &at, moves ? v->axis : given.axes.ids[i],
                         moves ? visit : given.at[i]);
    }
    return at;
}

static kiln_term *moved_scatter(kiln_terms *terms, const visits *v, const kiln_term *old,
                                kiln_term **in) {
    kiln_term *x = kiln_term_reduces(old, v->use.axis) ? weighted(terms, v, in[0]) : in[0];
    if (v->recomputes && kiln_index_along(old, v->use.axis))
        x = kiln_term_spread(terms, KILN_OP_COPY, x, x->axes, 0); /* by the minibatch's kernel */
    x = kiln_term_scatter(terms, x, moved_indices(terms, v, old, in), old->origin);
    if (!kiln_index_along(old, v->use.axis)) return x;
    x = kiln_term_scatter(terms, x, along(terms, v->axis, v->first), old->origin);
    return F(MUL, x, kiln_term_cast(terms, v->chance, x->type));
}

static kiln_rule visit_rule;

/* On a GPU, the minibatch then need not wait until the visits are sorted. */
static kiln_term *recomputed(kiln_terms *terms, const visits *v, const kiln_term *old,
                             kiln_term **in) {
    kiln_term *key = kiln_index_along(old, v->use.axis);
    if (!v->recomputes || !key || key->axes.count != 1 || !terms->axes[key->axes.ids[0]].is_batch ||
        !kiln_is_by_row(&v->use, old->in[0]))
        return NULL;
    visits own = {.use = {.axis = v->use.axis}, .axis = key->axes.ids[0], .row = key};
    return kiln_term_gather(terms, kiln_term_rewrite(terms, old->in[0], visit_rule, &own),
                            moved_indices(terms, &own, old, in), old->origin);
}

/* What is the same at every step stays whole, since it is computed only once. */
static kiln_term *visit_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    const visits *v = context;
    int table = v->use.axis;
    if (old->is_static) return old;
    bool looks_up_data =
        old->op == KILN_OP_GATHER && old->in[0]->is_static && kiln_index_along(old, table);
    for (int i = looks_up_data; i < old->arity; i++)
        if (old->in[i]->is_static) in[i] = at_visits(terms, v, in[i]);
    switch (old->op) {
    case KILN_OP_VARIABLE: return at_visits(terms, v, old);
    case KILN_OP_COPY:
    case KILN_OP_NEXT:
        return kiln_term_spread(terms, old->op, in[0], moved_axes(terms, v, old->axes),
                                (int)old->value);
    case KILN_OP_SUM:
        if (!kiln_term_reduces(old, table)) return NULL;
        return kiln_term_sum(terms, weighted(terms, v, in[0]), moved_axes(terms, v, old->over),
                             old->type);
    case KILN_OP_GATHER: {
        kiln_term *direct = looks_up_data ? NULL : recomputed(terms, v, old, in);
        if (direct || looks_up_data) return direct;
        return kiln_term_gather(terms, in[0], moved_indices(terms, v, old, in), old->origin);
    }
    case KILN_OP_SCATTER: return moved_scatter(terms, v, old, in);
    default: return NULL;
    }
}

/* A variable takes its visited rows, and an output, such as a gradient, becomes an estimate. */
static void return_to_table(kiln_step_graph *step, const visits *v) {
    kiln_terms *terms = &step->terms;
    kiln_term *written = F(WHERE, is_first(terms, v), v->row, kiln_term_integer(terms, -1));
    written = kiln_term_spread(terms, KILN_OP_COPY, written, written->axes, 0);
    for (const kiln_slot *slot = step->slots; slot < step->slots + step->slot_count; slot++) {
        if (slot->next == KILN_NO_ROOT || !kiln_axes_has(slot->variable->axes, v->use.axis))
            continue;
        kiln_term **next = &step->roots.items[slot->next];
        kiln_term *staged = kiln_term_spread(terms, KILN_OP_COPY, (*next)->in[0], (*next)->axes, 0);
        *next = kiln_term_put(terms, slot->variable, staged, v->use.axis, written);
    }
    for (int i = 0; i < step->output_count; i++) {
        kiln_term **output = &step->roots.items[step->outputs[i].root];
        if (!kiln_axes_has((*output)->axes, v->axis)) continue;
        kiln_term *whole = kiln_term_scatter(terms, weighted(terms, v, (*output)->in[0]),
                                             along(terms, v->use.axis, v->row), "kiln_take");
        *output = kiln_term_spread(terms, KILN_OP_COPY, whole, whole->axes, (int)(*output)->value);
    }
}

static kiln_term *certain_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *chances) {
    (void)in;
    return old->op == KILN_OP_ARRAY && old->node == chances
               ? kiln_term_constant(terms, 1, old->type)
               : NULL;
}

/* The lookup was found in the loss, and the updates may yet need all of the table. */
static void visit(kiln_step_graph *step, const kiln_lookup *lookup, bool on_gpu) {
    kiln_terms *terms = &step->terms;
    const kiln_node *chances =
        lookup->chances.generation ? kiln_node_in(terms->graph, lookup->chances) : NULL;
    const kiln_slot *slot =
        kiln_step_slot(step, kiln_node_in(terms->graph, lookup->variables->variable));
    int table = slot->variable->dims.axes[lookup->variables->axis];
    visits v = {.use = kiln_table_use_of(step, table), .recomputes = on_gpu};
    if (v.use.key_count + lookup->unnamed_at_once != lookup->visits)
        return kiln_step_rewrite(step, certain_rule, (void *)chances);
    list_visits(terms, &v, lookup);
    kiln_term all = {.op = KILN_OP_ARRAY,
                     .type = terms->real,
                     .axes = kiln_axes_of(table),
                     .node = chances,
                     .dims = {1, {table}}};
    v.chance = v.use.is_summed ? at_visits(terms, &v, kiln_term_intern(terms, all))
                               : kiln_term_constant(terms, 1, terms->real);
    kiln_step_rewrite(step, visit_rule, &v);
    return_to_table(step, &v);
    step->visited_tables++;
}

void kiln_visit_lookups(kiln_step_graph *step, const kiln_lookup *lookups, bool on_gpu) {
    for (; lookups; lookups = lookups->next) visit(step, lookups, on_gpu);
}
