/* Lowering the nodes that are computed whole and in order: scans and triangular matrices. */
#include "tensor/terms/lower.h"
#include "tensor/terms/ordered.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

/* A scan's carries, each with its value before and after every step. */
struct kiln_closed_scan {
    const kiln_node *list;
    int count;
    kiln_replacement *before, *after; /* from the carry, and from its next value */
};

int kiln_time_axis(kiln_terms *terms, int plate) {
    return kiln_axis_choose(terms, plate, terms->graph->plates[plate].size, (kiln_axes){0});
}

void kiln_refuse_open(kiln_terms *terms, int plate) {
    kiln_fail("a tensor that was made inside scan '%s' is used outside it; read it through "
              "kiln_history, or carry it",
              terms->graph->plates[plate].name);
    kiln_arena_escape(&terms->arena);
}

static kiln_term *shifted(kiln_terms *terms, const kiln_carry *c) {
    int time = c->carry->axis;
    kiln_term *step = kiln_term_iota(terms, time), *zero = kiln_term_constant(terms, 0, step->type);
    kiln_term *first = F(EQ, step, zero);
    kiln_indices at = {0};
    kiln_indices_set(terms, &at, time,
                     F(WHERE, first, zero, F(SUB, step, kiln_term_constant(terms, 1, step->type))));
    return F(WHERE, first, c->initial, kiln_term_gather(terms, c->next, at, "a scan"));
}

/* A carry whose next value follows from no carry is only that value, a step late: a lagged
 * observation, or a latent that a guide supplies. Returns whether it found one. */
static bool resolve_lag(kiln_terms *terms, struct kiln_closed_scan *closed, kiln_carry *carries) {
    int time = carries->carry->axis;
    for (int k = 0; k < closed->count; k++) {
        if (closed->before[k].to || kiln_axes_has(carries[k].next->open, time)) continue;
        closed->before[k].to = shifted(terms, &carries[k]);
        closed->after[k].to = carries[k].next;
        for (int other = 0; other < closed->count; other++)
            kiln_terms_replace(terms, &carries[other].next, 1, time, &closed->before[k], 1);
        return true;
    }
    return false;
}

/* A carry that is left once the scan's own are taken out has leaked from an earlier scan. */
static void refuse_strangers(kiln_terms *terms, const struct kiln_closed_scan *closed,
                             kiln_term *x) {
    const kiln_term *first = closed->before->from;
    kiln_replacement *out = KILN_NEW(&terms->arena, kiln_replacement, closed->count);
    for (int k = 0; k < closed->count; k++) {
        kiln_term *carry = closed->before[k].from;
        out[k] = (kiln_replacement){carry, kiln_term_constant(terms, 1, carry->type)};
    }
    kiln_terms_replace(terms, &x, 1, first->axis, out, closed->count);
    if (kiln_axes_has(x->open, first->axis)) kiln_refuse_open(terms, first->node->plate);
}

static struct kiln_closed_scan close_scan(kiln_lowering *lowering, const kiln_node *list) {
    kiln_terms *terms = lowering->terms;
    for (int i = 0; i < lowering->closed_count; i++)
        if (lowering->closed[i].list == list) return lowering->closed[i];
    int count = 0, left = 0;
    for (const kiln_node *item = list; item; item = item->in[2]) count++;
    kiln_replacement *both = KILN_NEW(&terms->arena, kiln_replacement, 2 * count);
    struct kiln_closed_scan closed = {list, count, both, both + count};
    kiln_carry *carries = KILN_NEW(&terms->arena, kiln_carry, count);
    for (const kiln_node *item = list; item; item = item->in[2]) {
        int k = (int)item->in[0]->value;
        kiln_dims dims = kiln_own_dims(lowering, item->in[0]);
        carries[k].carry = closed.before[k].from = kiln_lower(lowering, item->in[0], dims);
        carries[k].initial = kiln_lower(lowering, item->in[0]->in[0], dims);
        carries[k].next = kiln_lower(lowering, item->in[1], dims);
        /* A value that was broadcast into its carry must not come back with the carry's axes. */
        bool alike = kiln_axes_equal(carries[k].next->axes, carries[k].carry->axes);
        closed.after[k].from = alike ? carries[k].next : carries[k].carry;
    }
    while (resolve_lag(terms, &closed, carries)) continue;
    for (int k = 0; k < count; k++)
        if (!closed.before[k].to) carries[left++] = carries[k];
    for (int k = 0; k < left; k++) refuse_strangers(terms, &closed, carries[k].next);
    kiln_term *scan = left ? kiln_term_scan(terms, carries, left, false) : NULL;
    for (int k = 0, own = 0; k < count; k++) {
        if (closed.before[k].to) continue;
        closed.before[k].to = kiln_term_history(terms, scan, own, false);
        closed.after[k].to = kiln_term_history(terms, scan, own++, true);
    }
    KILN_PUSH(&terms->arena, lowering->closed, lowering->closed_count, closed);
    return closed;
}

static kiln_dims with_time(int time, kiln_dims step) {
    kiln_dims dims = {step.rank + 1, {time}};
    for (int dim = 0; dim < step.rank; dim++) dims.axes[dim + 1] = step.axes[dim];
    return dims;
}

static kiln_term *lower_history(kiln_lowering *lowering, const kiln_node *node, kiln_dims *dims) {
    const kiln_node *carry = node->in[0], *item = node->in[1];
    int time = kiln_time_axis(lowering->terms, node->plate);
    kiln_dims own = kiln_own_dims(lowering, carry);
    *dims = with_time(time, own);
    if (time != KILN_NO_AXIS) return close_scan(lowering, item).after[(int)carry->value].to;
    while (item->in[0] != carry) item = item->in[2];
    return kiln_lower(lowering, item->in[1], own);
}

static kiln_term *lower_stack(kiln_lowering *lowering, const kiln_node *node, kiln_dims *dims) {
    kiln_terms *terms = lowering->terms;
    int time = dims->axes[0] = kiln_time_axis(terms, node->plate);
    kiln_dims step = {.rank = dims->rank - 1};
    for (int dim = 0; dim < step.rank; dim++) step.axes[dim] = dims->axes[dim + 1];
    kiln_term *x = kiln_lower(lowering, node->in[0], step);
    if (kiln_axes_has(x->open, time) && node->arity > 1) {
        struct kiln_closed_scan closed = close_scan(lowering, node->in[1]);
        kiln_terms_replace(terms, &x, 1, time, closed.before, 2 * closed.count);
    }
    if (kiln_axes_has(x->open, time)) kiln_refuse_open(terms, node->plate);
    return x;
}

/* A scan of one step has no time axis, and its carries are their initial values. */
static kiln_term *lower_carry(kiln_lowering *lowering, const kiln_node *node, kiln_dims *dims) {
    kiln_terms *terms = lowering->terms;
    int time = kiln_time_axis(terms, node->plate);
    *dims = kiln_own_dims(lowering, node);
    if (time == KILN_NO_AXIS) return kiln_lower(lowering, node->in[0], *dims);
    return kiln_term_carry(terms, node, 0, time, kiln_axes_of_dims(terms, *dims),
                           node->kind == KILN_WIDE ? KILN_TYPE_F64 : terms->real);
}

/* An operand whose last dimensions are these two, and whose others broadcast to `dims`. */
static kiln_term *lower_matrix(kiln_lowering *lowering, const kiln_node *node, kiln_dims dims,
                               int rows, int columns) {
    kiln_dims own = {.rank = node->shape.rank};
    dims.axes[dims.rank - 2] = rows;
    dims.axes[dims.rank - 1] = columns;
    for (int dim = 0; dim < own.rank; dim++)
        own.axes[dim] =
            node->shape.sizes[dim] == 1 ? KILN_NO_AXIS : dims.axes[dim + dims.rank - own.rank];
    return kiln_lower(lowering, node, own);
}

/* The matrix's axes do not depend on the user's, so that all users share one factor. */
static kiln_term *lower_triangular(kiln_lowering *lowering, const kiln_node *node,
                                   kiln_dims *dims) {
    kiln_terms *terms = lowering->terms;
    int last = dims->rank - 1, sides = dims->axes[last];
    int64_t size = node->shape.sizes[last - 1];
    kiln_dims batch = *dims, matrix = {.rank = 2};
    batch.rank -= 2;
    kiln_axes taken = kiln_axes_of_dims(terms, batch);
    for (int i = 0; i < 2; i++) {
        matrix.axes[i] = kiln_axis_choose(terms, KILN_NO_PLATE, size, taken);
        taken = kiln_axes_union(terms, taken, kiln_axes_of(matrix.axes[i]));
    }
    if (kiln_axes_has(taken, sides))
        sides = kiln_axis_choose(terms, KILN_NO_PLATE, node->shape.sizes[last], taken);
    kiln_term *a = lower_matrix(lowering, node->in[0], *dims, matrix.axes[0], matrix.axes[1]);
    dims->axes[last - 1] = matrix.axes[0];
    dims->axes[last] = node->op == KILN_OP_CHOLESKY ? matrix.axes[1] : sides;
    if (node->op == KILN_OP_CHOLESKY) return kiln_term_cholesky(terms, a, matrix);
    kiln_term *b = lower_matrix(lowering, node->in[1], *dims, matrix.axes[0], sides);
    return kiln_term_solve(terms, a, b, matrix, node->value != 0);
}

kiln_term *kiln_lower_ordered(kiln_lowering *lowering, const kiln_node *node, kiln_dims *dims) {
    switch (node->op) {
    case KILN_OP_CARRY: return lower_carry(lowering, node, dims);
    case KILN_OP_HISTORY: return lower_history(lowering, node, dims);
    case KILN_OP_STACK: return lower_stack(lowering, node, dims);
    default: return lower_triangular(lowering, node, dims);
    }
}
