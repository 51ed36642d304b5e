/* Giving large products, Cholesky factors and triangular solves to the machine's libraries, or to
 * the kernels that a GPU has in their place. */
#include "tensor/rewrite/rewrite.h"
#include "tensor/terms/products.h"

#include <math.h>

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

static bool can_call(const kiln_terms *terms, const kiln_term *term) {
    return !term->open.count || kiln_is_stepwise(terms, term);
}

/* ---- Triangular matrices ---- */

static kiln_term *with_axes(kiln_terms *terms, kiln_term *x, kiln_axes axes) {
    return kiln_axes_within(axes, x->axes) ? x : kiln_term_spread(terms, KILN_OP_COPY, x, axes, 0);
}

/* A library leaves the upper triangle as it was, and reports a failure only by its status. */
static kiln_term *factor(kiln_terms *terms, kiln_term *a, kiln_dims dims) {
    int i = dims.axes[0], j = dims.axes[1];
    kiln_axes matrix = kiln_axes_of_dims(terms, dims);
    kiln_term *mean = F(MUL, F(ADD, a, kiln_term_renamed(terms, a, dims, j, i)),
                        kiln_term_constant(terms, 0.5, a->type));
    kiln_term *lower = kiln_term_triangular_call(
        terms, KILN_OP_FACTOR, (kiln_term *[2]){with_axes(terms, mean, matrix)}, dims, false);
    kiln_term *status =
        kiln_term_intern(terms, (kiln_term){.op = KILN_OP_FACTOR_STATUS,
                                            .type = KILN_TYPE_I32,
                                            .axes = kiln_axes_minus(lower->axes, matrix),
                                            .arity = 1,
                                            .in = {lower}});
    lower = F(WHERE, F(EQ, status, kiln_term_constant(terms, 0, status->type)), lower,
              kiln_term_constant(terms, NAN, a->type));
    return F(WHERE, F(LE, kiln_term_iota(terms, j), kiln_term_iota(terms, i)), lower,
             kiln_term_constant(terms, 0, a->type));
}

static kiln_term *substitute(kiln_terms *terms, kiln_term *lower, kiln_term *b, kiln_dims dims,
                             bool transposed) {
    lower = with_axes(terms, lower, kiln_axes_of_dims(terms, dims));
    b = with_axes(terms, b, kiln_axes_without(lower->axes, dims.axes[1]));
    return kiln_term_triangular_call(terms, KILN_OP_SUBSTITUTE, (kiln_term *[2]){lower, b}, dims,
                                     transposed);
}

/* If b is the identity matrix with these rows, the axis of its columns; else KILN_NO_AXIS. */
static int identity_along(const kiln_terms *terms, const kiln_term *b, int rows) {
    const kiln_term *same = b->op == KILN_OP_CAST ? b->in[0] : b;
    if (same->op != KILN_OP_EQ || same->in[0]->op != KILN_OP_IOTA ||
        same->in[1]->op != KILN_OP_IOTA || same->axes.count != 2 || !kiln_axes_has(b->axes, rows))
        return KILN_NO_AXIS;
    int columns = kiln_axes_without(b->axes, rows).ids[0];
    const kiln_axis *axis = &terms->axes[columns];
    return axis->size == terms->axes[rows].size && axis->label == KILN_NO_PLATE ? columns
                                                                                : KILN_NO_AXIS;
}

static bool has_inverse(const kiln_term *lower, kiln_dims dims) {
    return kiln_factor_is_tiled(lower) && lower->dims.axes[0] == dims.axes[0] &&
           lower->dims.axes[1] == dims.axes[1];
}

/* The inverse, and the axes of its rows and columns. */
static kiln_term *inverse_of(kiln_terms *terms, const kiln_term *solve, kiln_term *lower,
                             kiln_dims *dims) {
    int i = solve->dims.axes[0], j = solve->dims.axes[1];
    *dims = (kiln_dims){2, {j, i}};
    if (has_inverse(lower, solve->dims))
        return kiln_term_intern(terms, (kiln_term){.op = KILN_OP_FACTOR_INVERSE,
                                                   .type = lower->type,
                                                   .axes = lower->axes,
                                                   .arity = 1,
                                                   .in = {lower}});
    int k = kiln_axis_choose(
        terms, KILN_NO_PLATE, terms->axes[i].size,
        kiln_axes_union(terms, lower->axes, kiln_axes_of_dims(terms, solve->dims)));
    kiln_term *identity = kiln_term_cast(
        terms, F(EQ, kiln_term_iota(terms, i), kiln_term_iota(terms, k)), solve->type);
    *dims = (kiln_dims){2, {i, k}};
    return substitute(terms, lower, identity, solve->dims, false);
}

/* A GPU substitutes several times slower than it multiplies, so a matrix with many right-hand
 * sides is inverted, once for all its solves; and an inverse that comes with a factor serves any.
 */
static kiln_term *by_inverse(kiln_terms *terms, const kiln_term *solve, kiln_term *lower,
                             kiln_term *b) {
    int i = solve->dims.axes[0], j = solve->dims.axes[1];
    int64_t size = terms->axes[i].size;
    kiln_dims dims;
    kiln_term *inverse = inverse_of(terms, solve, lower, &dims);
    int other = identity_along(terms, b, i);
    int summed =
        other != KILN_NO_AXIS ? other : kiln_axis_choose(terms, KILN_NO_PLATE, size, solve->axes);
    inverse = kiln_term_renamed(terms, inverse, dims, solve->value ? summed : i,
                                solve->value ? i : summed);
    if (other != KILN_NO_AXIS) return inverse;
    b = kiln_term_renamed(terms, with_axes(terms, b, kiln_axes_of(i)),
                          (kiln_dims){2, {i, KILN_NO_AXIS}}, summed, j);
    kiln_term *sum = kiln_term_sum(terms, F(MUL, inverse, b), kiln_axes_of(summed), solve->type);
    return kiln_sum_is_product(terms, sum) ? kiln_sum_as_contraction(terms, sum, true) : sum;
}

static kiln_term *triangular_call(const kiln_compiler *compiler, const kiln_term *old,
                                  kiln_term **in) {
    kiln_terms *terms = compiler->terms;
    kiln_axes batch = kiln_axes_minus(kiln_axes_minus(in[0]->axes, old->open),
                                      kiln_axes_of_dims(terms, old->dims));
    double rows = (double)terms->axes[old->dims.axes[0]].size;
    double matrices = kiln_axes_volume(terms, batch);
    bool gpu = compiler->machine.gpu;
    if (gpu && old->op == KILN_OP_CHOLESKY && !old->open.count && rows > KILN_FACTOR_TILE &&
        rows <= KILN_MOST_TILED_ROWS)
        return kiln_term_triangular_call(terms, KILN_OP_FACTOR,
                                         (kiln_term *[2]){with_axes(terms, in[0], old->axes)},
                                         old->dims, true);
    bool may_invert =
        !kiln_axes_has(batch, identity_along(terms, in[old->arity - 1], old->dims.axes[0]));
    if (old->op == KILN_OP_SOLVE && may_invert && has_inverse(in[0], old->dims))
        return by_inverse(terms, old, in[0], in[1]);
    if (gpu ? rows < fmax(KILN_GPU_LIBRARY_ROWS, KILN_GPU_BATCHED_ROWS * matrices)
            : rows < KILN_CPU_LIBRARY_ROWS)
        return NULL;
    if (old->op == KILN_OP_CHOLESKY) return factor(terms, in[0], old->dims);
    double sides = kiln_axes_volume(terms, kiln_axes_minus(old->axes, old->open)) / rows;
    if (gpu && may_invert && sides >= rows * matrices) return by_inverse(terms, old, in[0], in[1]);
    return substitute(terms, in[0], in[1], old->dims, old->value != 0);
}

/* ---- Choosing ---- */

/* A product that stays within a scan's kernel still has its masks moved to its operands. */
static kiln_term *library_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *compiler) {
    if (kiln_op_is_triangular(old->op) && can_call(terms, old))
        return triangular_call(compiler, old, in);
    if (old->op != KILN_OP_SUM) return NULL;
    kiln_term sum = *old;
    sum.in[0] = in[0];
    bool whole = kiln_axes_equal(in[0]->axes, old->in[0]->axes);
    const kiln_machine *machine = &((const kiln_compiler *)compiler)->machine;
    return whole && kiln_library_takes(machine, terms, &sum)
               ? kiln_sum_as_contraction(terms, &sum, can_call(terms, old))
               : NULL;
}

/* Sums along one axis after another are one product, if nothing else needs the first. */
static kiln_term *merge_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    const kiln_users *m = context;
    if (old->op != KILN_OP_SUM || in[0]->op != KILN_OP_SUM || in[0]->type != old->type ||
        m->counts[old->in[0]->id] > 1)
        return NULL;
    kiln_term whole = *old;
    whole.in[0] = in[0]->in[0];
    whole.over = kiln_axes_union(terms, old->over, in[0]->over);
    return kiln_library_takes(m->machine, terms, &whole) ? kiln_term_intern(terms, whole) : NULL;
}

void kiln_call_libraries(kiln_compiler *compiler) {
    kiln_rewrite_by_users(compiler, merge_rule);
    kiln_step_rewrite(compiler->graph, library_rule, compiler);
}
