/* Cholesky factors and triangular solves as terms, and their derivatives. */
#include "tensor/terms/ordered.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

kiln_term *kiln_term_cholesky(kiln_terms *terms, kiln_term *a, kiln_dims dims) {
    kiln_axes axes = kiln_axes_union(terms, a->axes, kiln_axes_of_dims(terms, dims));
    return kiln_term_intern(terms, (kiln_term){.op = KILN_OP_CHOLESKY,
                                               .type = a->type,
                                               .axes = axes,
                                               .arity = 1,
                                               .in = {a},
                                               .dims = dims,
                                               .origin = kiln_ops[KILN_OP_CHOLESKY].name});
}

kiln_term *kiln_term_solve(kiln_terms *terms, kiln_term *lower, kiln_term *b, kiln_dims dims,
                           bool transposed) {
    kiln_type type = lower->type > b->type ? lower->type : b->type;
    kiln_axes axes = kiln_axes_union(terms, kiln_axes_without(lower->axes, dims.axes[1]), b->axes);
    return kiln_term_intern(
        terms,
        (kiln_term){.op = KILN_OP_SOLVE,
                    .type = type,
                    .axes = kiln_axes_union(terms, axes, kiln_axes_of(dims.axes[0])),
                    .arity = 2,
                    .in = {kiln_term_cast(terms, lower, type), kiln_term_cast(terms, b, type)},
                    .value = transposed,
                    .dims = dims,
                    .origin = kiln_ops[KILN_OP_SOLVE].name});
}

kiln_term *kiln_term_triangular_call(kiln_terms *terms, kiln_op op, kiln_term *const *in,
                                     kiln_dims dims, bool transposed) {
    int last = op == KILN_OP_SUBSTITUTE;
    kiln_term call = {.op = op,
                      .type = in[0]->type > in[last]->type ? in[0]->type : in[last]->type,
                      .axes = in[last]->axes,
                      .arity = 1 + last,
                      .value = transposed,
                      .dims = dims};
    for (int i = 0; i <= last; i++) call.in[i] = kiln_term_cast(terms, in[i], call.type);
    return kiln_term_intern(terms, call);
}

kiln_term *kiln_term_renamed(kiln_terms *terms, kiln_term *x, kiln_dims from, int rows,
                             int columns) {
    kiln_indices at = {0};
    kiln_indices_set(terms, &at, from.axes[0], kiln_term_iota(terms, rows));
    kiln_indices_set(terms, &at, from.axes[1], kiln_term_iota(terms, columns));
    return kiln_term_gather(terms, x, at, kiln_ops[KILN_OP_SOLVE].name);
}

static kiln_term *lower_part(kiln_terms *terms, kiln_term *x, int rows, int columns) {
    return F(WHERE, F(LE, kiln_term_iota(terms, columns), kiln_term_iota(terms, rows)), x,
             kiln_term_constant(terms, 0, x->type));
}

/* With P the symmetric matrix that has the lower triangle of L' G, the gradient is
 * inv(L') P inv(L) / 2 (Murray, 2016). Each solve takes its right-hand sides along a third axis. */
static kiln_term *cholesky_derivative(kiln_terms *terms, kiln_term *y, kiln_term *g) {
    int i = y->dims.axes[0], j = y->dims.axes[1];
    int k = kiln_axis_choose(terms, KILN_NO_PLATE, terms->axes[i].size, y->axes);
    kiln_term *by_k = kiln_term_renamed(terms, lower_part(terms, g, i, j), y->dims, i, k);
    kiln_term *product = kiln_term_sum(terms, F(MUL, y, by_k), kiln_axes_of(i), y->type);
    kiln_term *row = kiln_term_iota(terms, i), *column = kiln_term_iota(terms, k);
    kiln_term *below = F(LE, column, row);
    kiln_indices mirrored = {0}, swapped = {0};
    kiln_indices_set(terms, &mirrored, j, F(WHERE, below, row, column));
    kiln_indices_set(terms, &mirrored, k, F(WHERE, below, column, row));
    kiln_indices_set(terms, &swapped, i, column);
    kiln_indices_set(terms, &swapped, k, row);
    kiln_term *x = kiln_term_gather(terms, product, mirrored, y->origin);
    x = kiln_term_gather(terms, kiln_term_solve(terms, y, x, y->dims, true), swapped, y->origin);
    kiln_indices back = {0};
    kiln_indices_set(terms, &back, k, kiln_term_iota(terms, j));
    x = kiln_term_gather(terms, kiln_term_solve(terms, y, x, y->dims, true), back, y->origin);
    return F(MUL, x, kiln_term_constant(terms, 0.5, y->type));
}

kiln_term *kiln_triangular_derivative(kiln_terms *terms, kiln_term *y, kiln_term *g,
                                      kiln_term *used, int operand, kiln_axes *axes) {
    *axes = y->axes;
    if (y->op == KILN_OP_CHOLESKY) return cholesky_derivative(terms, y, g);
    int i = y->dims.axes[0], j = y->dims.axes[1];
    bool transposed = y->value != 0;
    kiln_term *solved = kiln_term_solve(terms, y->in[0], g, y->dims, !transposed);
    if (operand == 1) return solved;
    /* The sum comes before the mask, so that it can be a matrix product. */
    kiln_term *zero = kiln_term_constant(terms, 0, y->type);
    kiln_term *factors[] = {F(WHERE, used, solved, zero), F(WHERE, used, y, zero)};
    kiln_term *outer =
        F(MUL, factors[transposed], kiln_term_renamed(terms, factors[!transposed], y->dims, j, j));
    *axes = kiln_axes_union(terms, y->in[0]->axes, kiln_axes_of_dims(terms, y->dims));
    outer = kiln_term_sum(terms, outer, kiln_axes_minus(y->axes, *axes), y->type);
    return lower_part(terms, F(NEG, outer), i, j);
}
