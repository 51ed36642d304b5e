/* The Cholesky factor, and solving with a triangular matrix. */
#include "tensor/graph/node.h"
#include "tensor/graph/small_matrices.h"

#include <kiln/linear_algebra.h>

/* With more right-hand sides than this, and than its rows, a matrix is inverted once: the product
 * that is left fuses into a plate's pass, or goes to a library. */
enum { MOST_SOLVED = 16 };

static const kiln_node *square_matrix(const char *call, kiln_tensor t) {
    const kiln_node *node = kiln_node_of(kiln_kind_of(t) <= KILN_INT ? kiln_cast(t, KILN_REAL) : t);
    if (!node) return NULL;
    kiln_shape shape = node->shape;
    if (shape.rank >= 2 && shape.sizes[shape.rank - 1] == shape.sizes[shape.rank - 2]) return node;
    kiln_fail("%s: the shape %s is not that of a square matrix", call,
              kiln_shape_format(shape).chars);
    return NULL;
}

kiln_tensor kiln_cholesky(kiln_tensor a) {
    const kiln_node *in = square_matrix("kiln_cholesky", a);
    if (!in) return KILN_INVALID;
    if (in->shape.sizes[in->shape.rank - 1] < 2) return kiln_sqrt(a);
    if (kiln_matrices_are_small(in->shape)) return kiln_small_cholesky(kiln_handle(in));
    return kiln_intern((kiln_node){
        .op = KILN_OP_CHOLESKY, .kind = in->kind, .shape = in->shape, .arity = 1, .in = {in}});
}

static kiln_tensor solve(const kiln_node *lower, kiln_tensor b, kiln_shape shape, bool transposed) {
    if (kiln_matrices_are_small(lower->shape))
        return kiln_expand(kiln_small_solve(kiln_handle(lower), b, transposed), shape);
    kiln_kind kind = kiln_kind_of(b) > lower->kind ? kiln_kind_of(b) : lower->kind;
    const kiln_node *right = kiln_node_of(kiln_cast(b, kind));
    if (!right) return KILN_INVALID;
    return kiln_intern((kiln_node){.op = KILN_OP_SOLVE,
                                   .kind = kind,
                                   .shape = shape,
                                   .arity = 2,
                                   .in = {lower, right},
                                   .value = transposed});
}

static kiln_tensor solve_columns(const kiln_node *lower, kiln_tensor b, kiln_shape given,
                                 bool transposed) {
    kiln_shape rows = lower->shape, right = kiln_shape_of(b), shape;
    int64_t size = rows.sizes[rows.rank - 1];
    rows.sizes[rows.rank - 1] = 1;
    if (right.rank < 2 || right.sizes[right.rank - 2] != size ||
        !kiln_shape_broadcast(rows, right, &shape))
        return kiln_fail_tensor(
            "kiln_solve_triangular: the shapes %s and %s do not fit; the second must have as "
            "many rows as the first",
            kiln_shape_format(lower->shape).chars, kiln_shape_format(given).chars);
    if (size < 2) return kiln_div(b, size ? kiln_handle(lower) : kiln_scalar(1));
    int64_t sides = kiln_shape_count(rows) ? kiln_shape_count(shape) / kiln_shape_count(rows) : 0;
    if (sides <= MOST_SOLVED || sides <= size || shape.rank == KILN_MAX_RANK)
        return solve(lower, b, shape, transposed);
    kiln_tensor at = kiln_arange(size), identity = kiln_eq(at, kiln_unsqueeze(at, 1));
    return kiln_matmul(solve(lower, identity, lower->shape, transposed), b);
}

kiln_tensor kiln_solve_triangular_with(kiln_tensor lower, kiln_tensor b,
                                       const kiln_solve_options *options) {
    const kiln_node *matrix = square_matrix("kiln_solve_triangular", lower);
    if (!matrix || !kiln_node_of(b)) return KILN_INVALID;
    bool transposed = options && options->transposed;
    kiln_shape given = kiln_shape_of(b);
    if (given.rank != 1) return solve_columns(matrix, b, given, transposed);
    return kiln_take(solve_columns(matrix, kiln_unsqueeze(b, 1), given, transposed), 0, -1);
}
