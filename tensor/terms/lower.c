/* Lowering: "this node at these indices" as a term. It works from uses to operands, so an input
 * gets one view for each plate that uses it, and views and reshapes become index arithmetic. */
#include "tensor/terms/lower.h"

#include "base/headroom.h"
#include "tensor/terms/accuracy.h"
#include "tensor/terms/products.h"

#include <assert.h>
#include <math.h>

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

/* A row's own vector is indexed by comparing, within the row's pass, if the row has one index or
 * the vector has up to this length and is not stored anyway. */
enum { LONGEST_COMPARED = 16 };

typedef struct kiln_place {
    const kiln_node *node;
    kiln_term *at[KILN_MAX_RANK];
    const char *origin; /* the call that made an index more than an axis */
    kiln_term *term;
} place;

struct kiln_sweep {
    kiln_term *scalar;
    kiln_gradients *gradients;
};

static kiln_term *lower(kiln_lowering *lowering, place p);

static kiln_type type_of(const kiln_terms *terms, const kiln_node *node) {
    switch (node->kind) {
    case KILN_BOOL: return KILN_TYPE_BOOL;
    case KILN_INT: return fmax(-node->low, node->high) <= INT32_MAX ? KILN_TYPE_I32 : KILN_TYPE_I64;
    case KILN_REAL: return terms->real;
    default: return KILN_TYPE_F64;
    }
}

/* Within a scan, its plate's axis is the step, and so cannot also run along a dimension. */
static bool is_taken_by_time(const kiln_terms *terms, const kiln_node *node, int dim, int label) {
    bool within = node->open.count || (node->op == KILN_OP_STACK && dim > 0);
    return within && label >= 0 && terms->graph->plates[label].is_scanned;
}

static int label_of(const kiln_lowering *lowering, const kiln_node *node, int dim) {
    int label = lowering->labels.of[node->id][dim];
    return is_taken_by_time(lowering->terms, node, dim, label) ? KILN_NO_PLATE : label;
}

static int choose(kiln_lowering *lowering, const kiln_node *node, int dim, kiln_axes taken) {
    return kiln_axis_choose(lowering->terms, label_of(lowering, node, dim), node->shape.sizes[dim],
                            taken);
}

kiln_dims kiln_own_dims(kiln_lowering *lowering, const kiln_node *node) {
    kiln_dims dims = {0};
    for (int dim = 0; dim < node->shape.rank; dim++) {
        int axis = choose(lowering, node, dim, kiln_axes_of_dims(lowering->terms, dims));
        dims.axes[dims.rank++] = axis;
    }
    return dims;
}

kiln_term *kiln_lower(kiln_lowering *lowering, const kiln_node *node, kiln_dims dims) {
    place p = {.node = node, .origin = "pairing the rows with each other"};
    for (int dim = 0; dim < dims.rank; dim++)
        p.at[dim] = kiln_term_iota(lowering->terms, dims.axes[dim]);
    return lower(lowering, p);
}

static kiln_axes axes_in(kiln_terms *terms, const place *p) {
    kiln_axes axes = {0};
    for (int dim = 0; dim < p->node->shape.rank; dim++)
        if (p->at[dim]) axes = kiln_axes_union(terms, axes, p->at[dim]->axes);
    return axes;
}

/* An operand at the indices that its user's imply. Dimensions that the op consumes stay NULL. */
static place operand_place(kiln_terms *terms, const place *p, int operand) {
    place in = {.node = p->node->in[operand], .origin = p->origin};
    for (int dim = 0; dim < in.node->shape.rank; dim++) {
        int own = kiln_node_axis_from(p->node, operand, dim);
        if (in.node->shape.sizes[dim] == 1)
            in.at[dim] = kiln_term_iota(terms, KILN_NO_AXIS);
        else if (own >= 0)
            in.at[dim] = p->at[own];
    }
    return in;
}

static kiln_term *lower_operand(kiln_lowering *lowering, const place *p, int operand) {
    return lower(lowering, operand_place(lowering->terms, p, operand));
}

static kiln_term *gather_from(kiln_terms *terms, kiln_term *x, kiln_dims dims, const place *p) {
    kiln_indices at = {0};
    for (int dim = 0; dim < dims.rank; dim++)
        kiln_indices_set(terms, &at, dims.axes[dim], p->at[dim]);
    return kiln_term_gather(terms, x, at, p->origin);
}

/* ---- Indices that are more than an axis ---- */

/* Whether the index is a whole axis that no earlier dimension has. */
static bool is_plain(const kiln_terms *terms, const place *p, int dim) {
    const kiln_term *index = p->at[dim];
    if (p->node->shape.sizes[dim] == 1) return true;
    for (int earlier = 0; earlier < dim; earlier++)
        if (p->at[earlier] == index) return false;
    return index->op == KILN_OP_IOTA &&
           terms->axes[index->axis].size == p->node->shape.sizes[dim] &&
           !is_taken_by_time(terms, p->node, dim, terms->axes[index->axis].label);
}

static bool has_plate(const kiln_terms *terms, kiln_axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (terms->axes[axes.ids[i]].label >= 0) return true;
    return false;
}

/* Computing the node at just these indices beats computing all of it and gathering, if they are a
 * minibatch's rows, or pick a fixed column of a value that each row has. */
static bool computes_in_place(kiln_terms *terms, const place *p) {
    bool rows = false, fixed = true;
    for (int dim = 0; dim < p->node->shape.rank; dim++) {
        if (is_plain(terms, p, dim)) continue;
        rows |= p->at[dim]->op == KILN_OP_LOCAL_ROW;
        fixed &= p->at[dim]->axes.count == 0 && p->at[dim]->is_static;
    }
    return rows || (fixed && has_plate(terms, axes_in(terms, p)));
}

/* The axes under which a node is computed whole, to be gathered from. Data that is indexed
 * across its rows gets an unlabelled view, which every worker holds in full. */
static kiln_dims source_dims(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    const kiln_node *node = p->node;
    kiln_dims dims = {.rank = node->shape.rank};
    for (int dim = 0; dim < dims.rank; dim++) {
        bool kept = node->shape.sizes[dim] != 1 && is_plain(terms, p, dim);
        dims.axes[dim] = kept ? p->at[dim]->axis : KILN_NO_AXIS;
    }
    for (int dim = 0; dim < dims.rank; dim++) {
        if (is_plain(terms, p, dim)) continue;
        kiln_axes taken = kiln_axes_of_dims(terms, dims);
        int label = node->is_data ? KILN_NO_PLATE : label_of(lowering, node, dim);
        if (p->at[dim]->op == KILN_OP_LOCAL_ROW &&
            terms->axes[p->at[dim]->axis].size == node->shape.sizes[dim])
            label = terms->axes[p->at[dim]->axis].label;
        dims.axes[dim] = kiln_axis_choose(terms, label, node->shape.sizes[dim], taken);
    }
    return dims;
}

static bool follows_product(const kiln_terms *terms, const kiln_term *x, int depth) {
    for (int i = 0; depth && kiln_op_is_elementwise(x->op) && i < x->arity; i++)
        if (kiln_axes_equal(x->in[i]->axes, x->axes) && follows_product(terms, x->in[i], depth - 1))
            return true;
    return kiln_sum_is_product(terms, x);
}

static kiln_term *lower_then_gather(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    kiln_dims dims = source_dims(lowering, p);
    kiln_term *x = kiln_lower(lowering, p->node, dims), *gather = gather_from(terms, x, dims, p);
    if (gather->op != KILN_OP_GATHER || gather == x || !x->arity || !kiln_type_is_real(x->type))
        return gather;
    kiln_indices at = kiln_indices_of(gather);
    kiln_axes targets = kiln_indices_targets(&at);
    if (targets.count != 1 || kiln_axes_has(gather->axes, targets.ids[0]) ||
        !has_plate(terms, kiln_axes_minus(x->axes, targets)))
        return gather;
    if (!kiln_axes_within(gather->axes, x->axes) &&
        (terms->axes[targets.ids[0]].size > LONGEST_COMPARED || follows_product(terms, x, 4)))
        return gather;
    kiln_term *index = at.at[kiln_axes_find(at.axes, targets.ids[0])];
    kiln_term *hit = F(EQ, index, kiln_term_iota(terms, targets.ids[0]));
    return kiln_term_sum(terms, F(WHERE, hit, x, kiln_term_constant(terms, 0, x->type)), targets,
                         x->type);
}

/* ---- One function for each kind of node ---- */

static kiln_term *leaf(kiln_terms *terms, const kiln_node *node, kiln_dims dims) {
    return kiln_term_intern(terms, (kiln_term){.op = node->op,
                                               .type = type_of(terms, node),
                                               .axes = kiln_axes_of_dims(terms, dims),
                                               .node = node,
                                               .dims = dims});
}

static kiln_term *lower_gradient(kiln_lowering *lowering, const kiln_node *node, kiln_dims dims) {
    kiln_terms *terms = lowering->terms;
    kiln_term *scalar = kiln_lower(lowering, node->in[0], (kiln_dims){0});
    kiln_term *point = kiln_lower(lowering, node->in[1], dims);
    int at = 0;
    while (at < lowering->sweep_count && lowering->sweeps[at].scalar != scalar) at++;
    if (at == lowering->sweep_count) {
        struct kiln_sweep sweep = {scalar, kiln_differentiate(terms, scalar)};
        KILN_PUSH(&terms->arena, lowering->sweeps, lowering->sweep_count, sweep);
    }
    return kiln_gradient_of(terms, lowering->sweeps[at].gradients, point);
}

/* Variables, held tensors and gradients exist under one set of axes only. */
static kiln_term *lower_point(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    const kiln_node *node = p->node;
    kiln_dims dims = kiln_own_dims(lowering, node->op == KILN_OP_GRAD ? node->in[1] : node);
    kiln_term *whole;
    if (node->op == KILN_OP_GRAD)
        whole = lower_gradient(lowering, node, dims);
    else if (node->op == KILN_OP_HOLD)
        whole = kiln_term_spread(terms, KILN_OP_HOLD, kiln_lower(lowering, node->in[0], dims),
                                 kiln_axes_of_dims(terms, dims), 0);
    else
        whole = leaf(terms, node, dims);
    return gather_from(terms, whole, dims, p);
}

static kiln_term *lower_ordered(kiln_lowering *lowering, const place *p) {
    kiln_dims dims = source_dims(lowering, p);
    kiln_term *whole = kiln_lower_ordered(lowering, p->node, &dims);
    return gather_from(lowering->terms, whole, dims, p);
}

static kiln_term *lower_particles(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    int axis = kiln_axis_choose(terms, p->node->labels[0], p->node->shape.sizes[0], (kiln_axes){0});
    kiln_term *batched = kiln_term_batch(terms, lower_operand(lowering, p, 0), axis);
    return gather_from(terms, batched, (kiln_dims){1, {axis}}, p);
}

static kiln_term *lower_reduction(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    place in = operand_place(terms, p, 0);
    kiln_axes over = {0};
    int axis = KILN_NO_AXIS;
    for (int dim = 0; dim < in.node->shape.rank; dim++) {
        if (in.at[dim]) continue;
        axis = choose(lowering, in.node, dim, axes_in(terms, &in));
        over = kiln_axes_union(terms, over, kiln_axes_of(axis));
        in.at[dim] = kiln_term_iota(terms, axis);
    }
    kiln_term *x = lower(lowering, in);
    if (p->node->op == KILN_OP_MAX) return kiln_term_max(terms, x, over);
    kiln_term *sum = kiln_term_sum_apart(terms, x, over, type_of(terms, p->node));
    sum = kiln_keep_infinite_sums(terms, sum);
    return p->node->mean ? F(DIV, sum, kiln_term_size(terms, axis, sum->type)) : sum;
}

static bool is_product(const kiln_terms *terms, const kiln_term *x) {
    for (int i = 0; (x->op == KILN_OP_MUL || x->op == KILN_OP_NEG) && i < x->arity; i++)
        if (kiln_sum_is_product(terms, x->in[i])) return true;
    return kiln_sum_is_product(terms, x);
}

/* A large product is stored anyway, so a user that has other names for its axes reads it again. */
static kiln_term *lower_sum(kiln_lowering *lowering, const place *p, bool plain) {
    kiln_terms *terms = lowering->terms;
    if (!plain) return lower_reduction(lowering, p);
    const place *first = lowering->products[p->node->id];
    kiln_dims dims = {.rank = p->node->shape.rank};
    for (int dim = 0; first && dim < dims.rank; dim++) {
        dims.axes[dim] = p->node->shape.sizes[dim] == 1 ? KILN_NO_AXIS : first->at[dim]->axis;
        if (dims.axes[dim] != KILN_NO_AXIS && first->at[dim] != p->at[dim] &&
            (terms->axes[dims.axes[dim]].label != KILN_NO_PLATE ||
             terms->axes[p->at[dim]->axis].label != KILN_NO_PLATE))
            first = NULL;
    }
    if (first) return gather_from(terms, first->term, dims, p);
    kiln_term *sum = lower_reduction(lowering, p);
    if (!lowering->products[p->node->id] && is_product(terms, sum))
        lowering->products[p->node->id] = p;
    return sum;
}

static int hidden_axis(kiln_terms *terms, const kiln_node *choice) {
    return kiln_axis_choose(terms, KILN_CHOICE_LABEL - (int)choice->id, (int64_t)choice->value,
                            (kiln_axes){0});
}

static kiln_term *lower_choice_reduction(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    kiln_axes over = kiln_axes_of(hidden_axis(terms, p->node->in[1]));
    kiln_term *x = lower_operand(lowering, p, 0);
    return p->node->op == KILN_OP_CHOICE_MAX ? kiln_term_max(terms, x, over)
                                             : kiln_term_sum(terms, x, over, x->type);
}

static kiln_term *lower_segment_sum(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    int dim = p->node->axis;
    place in = operand_place(terms, p, 0), index = {.node = p->node->in[1], .origin = p->origin};
    in.at[dim] = index.at[0] =
        kiln_term_iota(terms, choose(lowering, in.node, dim, axes_in(terms, p)));
    kiln_indices at = {0};
    kiln_indices_set(terms, &at, p->at[dim]->axis, lower(lowering, index));
    return kiln_term_scatter(terms, lower(lowering, in), at, "kiln_take");
}

static kiln_term *lower_reshape(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    place in = operand_place(terms, p, 0);
    kiln_shape from = in.node->shape, to = p->node->shape;
    kiln_type type = kiln_shape_count(to) <= INT32_MAX ? KILN_TYPE_I32 : KILN_TYPE_I64;
    bool carried[KILN_MAX_RANK] = {0};
    int64_t left = 1;
    for (int dim = 0; dim < from.rank; dim++) {
        int own = kiln_node_axis_from(p->node, 0, dim);
        if (own >= 0) carried[own] = true;
        if (!in.at[dim]) left *= from.sizes[dim];
    }
    /* The position among the dimensions that are regrouped, taken apart again. */
    kiln_term *flat = kiln_term_constant(terms, 0, type);
    for (int dim = 0; dim < to.rank; dim++)
        if (!carried[dim])
            flat = F(ADD, F(MUL, flat, kiln_term_constant(terms, (double)to.sizes[dim], type)),
                     p->at[dim]);
    for (int dim = 0; dim < from.rank; dim++) {
        if (in.at[dim]) continue;
        left = from.sizes[dim] ? left / from.sizes[dim] : 1;
        kiln_term *stride = kiln_term_constant(terms, (double)left, type);
        in.at[dim] = F(FLOOR_DIV, flat, stride);
        flat = F(MOD, flat, stride);
        in.origin = kiln_ops[KILN_OP_RESHAPE].name;
    }
    return lower(lowering, in);
}

/* The same memory in another shape, which spares a gathered copy of it. */
static kiln_term *lower_reshaped_array(kiln_lowering *lowering, const place *p) {
    kiln_node *array = KILN_NEW(&lowering->terms->arena, kiln_node, 1);
    *array = *p->node->in[0];
    array->id = p->node->id;
    array->shape = p->node->shape;
    return leaf(lowering->terms, array, source_dims(lowering, p));
}

static kiln_term *lower_take(kiln_lowering *lowering, const place *p) {
    place in = operand_place(lowering->terms, p, 0);
    if (!in.at[p->node->axis]) in.at[p->node->axis] = lower_operand(lowering, p, 1);
    in.origin = p->node->name;
    return lower(lowering, in);
}

static kiln_term *lower_elementwise(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    const kiln_node *node = p->node;
    kiln_type type = type_of(terms, node);
    kiln_term *in[KILN_MAX_OPERANDS] = {0};
    for (int i = 0; i < node->arity; i++) in[i] = lower_operand(lowering, p, i);
    if (kiln_op_is_draw(node->op)) return kiln_term_plain(terms, node->op, type, in);
    if (node->op == KILN_OP_CAST) {
        /* Float32 cannot hold every index. */
        if (node->kind == KILN_INT && node->is_data && in[0]->arity) kiln_terms_widen(terms, in, 1);
        return kiln_term_cast(terms, in[0], type);
    }
    if (node->op == KILN_OP_LOCAL_ROW) {
        int axis = kiln_axis_choose(terms, node->plate, (int64_t)node->value, (kiln_axes){0});
        kiln_term *row = kiln_term_cast(terms, in[0], type);
        return kiln_term_intern(terms, (kiln_term){.op = node->op,
                                                   .type = type,
                                                   .axes = row->axes,
                                                   .arity = 1,
                                                   .in = {row},
                                                   .axis = axis});
    }
    if (node->op == KILN_OP_LOG || node->op == KILN_OP_LOG1P)
        return kiln_term_logarithm(terms, node->op, in[0]);
    if (type == KILN_TYPE_I64)
        for (int i = node->op == KILN_OP_WHERE; i < node->arity; i++)
            in[i] = kiln_term_cast(terms, in[i], type);
    return kiln_term_cast(terms, kiln_term_apply(terms, node->op, in), type);
}

static kiln_term *lower_anew(kiln_lowering *lowering, const place *p) {
    kiln_terms *terms = lowering->terms;
    const kiln_node *node = p->node;
    kiln_type type = type_of(terms, node);
    bool plain = true;
    for (int dim = 0; dim < node->shape.rank; dim++) plain &= is_plain(terms, p, dim);
    switch (node->op) {
    case KILN_OP_CONSTANT: return kiln_term_constant(terms, node->value, type);
    case KILN_OP_STEP:
    case KILN_OP_SEED:
    case KILN_OP_PARTICLE:
        return kiln_term_intern(terms, (kiln_term){.op = node->op, .type = type});
    case KILN_OP_SIZE:
        return kiln_term_size(
            terms, kiln_axis_choose(terms, node->plate, (int64_t)node->value, (kiln_axes){0}),
            type);
    case KILN_OP_IOTA: return kiln_term_cast(terms, p->at[0], type);
    case KILN_OP_ARRAY:
        return plain ? leaf(terms, node, source_dims(lowering, p)) : lower_then_gather(lowering, p);
    case KILN_OP_VARIABLE:
    case KILN_OP_HOLD:
    case KILN_OP_GRAD: return lower_point(lowering, p);
    case KILN_OP_TIME: return kiln_term_iota(terms, kiln_time_axis(terms, node->plate));
    case KILN_OP_CARRY:
    case KILN_OP_HISTORY:
    case KILN_OP_STACK:
    case KILN_OP_CHOLESKY:
    case KILN_OP_SOLVE: return lower_ordered(lowering, p);
    case KILN_OP_VIEW:
    case KILN_OP_LABEL: return lower_operand(lowering, p, 0);
    case KILN_OP_RESHAPE:
        if (node->in[0]->op != KILN_OP_ARRAY || node->in[0]->source.columns ||
            kiln_sparse_of(node->in[0]->source))
            return lower_reshape(lowering, p);
        return plain ? lower_reshaped_array(lowering, p) : lower_then_gather(lowering, p);
    case KILN_OP_PICK:
    case KILN_OP_TAKE: return lower_take(lowering, p);
    case KILN_OP_SEGMENT_SUM:
        return plain ? lower_segment_sum(lowering, p) : lower_then_gather(lowering, p);
    case KILN_OP_CHOICE: return kiln_term_iota(terms, hidden_axis(terms, node));
    default: break;
    }
    bool cheap = node->is_constant && node->kind <= KILN_INT && kiln_op_is_elementwise(node->op);
    if (!plain && !cheap && !computes_in_place(terms, p)) return lower_then_gather(lowering, p);
    if (node->op == KILN_OP_CHOICE_SUM || node->op == KILN_OP_CHOICE_MAX)
        return lower_choice_reduction(lowering, p);
    if (node->op == KILN_OP_PARTICLES) return lower_particles(lowering, p);
    return kiln_op_is_reduction(node->op) ? lower_sum(lowering, p, plain)
                                          : lower_elementwise(lowering, p);
}

static bool same_place(const void *item, const void *wanted) {
    const place *a = item, *b = wanted;
    for (int dim = 0; a->node == b->node && dim < a->node->shape.rank; dim++)
        if (a->at[dim] != b->at[dim]) return false;
    return a->node == b->node;
}

static void check_headroom(kiln_terms *terms) {
    enum { RESERVE = 128 << 10 }; /* for building terms, and for reporting */
    if (kiln_stack_headroom() > RESERVE) return;
    kiln_fail("the model chains more operations than this thread's stack can hold; write the loop "
              "with KILN_SCAN, or as operations on whole tensors");
    kiln_arena_escape(&terms->arena);
}

static kiln_term *lower(kiln_lowering *lowering, place p) {
    uint64_t hash = kiln_hash_word(0, p.node->id);
    for (int dim = 0; dim < p.node->shape.rank; dim++) {
        assert(p.at[dim]);
        hash = kiln_hash_word(hash, (uint64_t)p.at[dim]->id);
    }
    place *known = kiln_table_find(&lowering->lowered, hash, same_place, &p);
    if (known) return known->term;
    check_headroom(lowering->terms);
    known = KILN_NEW(&lowering->terms->arena, place, 1);
    *known = p;
    known->term = lower_anew(lowering, known);
    kiln_table_add(&lowering->lowered, &lowering->terms->arena, hash, known);
    return known->term;
}
