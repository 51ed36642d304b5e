/* Calls that work through an axis in order. Matrices are the last two axes, and any axes before
 * them are a batch, which broadcasts. All have gradients. */
#ifndef KILN_LINEAR_ALGEBRA_H
#define KILN_LINEAR_ALGEBRA_H

#include <kiln/keywords.h>

/* The running sums along an axis. */
KILN_API kiln_tensor kiln_cumsum(kiln_tensor t, int axis);

/* The lower triangular L with L L' = (a + a') / 2. It has NaN if that is not positive definite. */
KILN_API kiln_tensor kiln_cholesky(kiln_tensor a);

typedef struct kiln_solve_options {
    size_t struct_size;
    bool transposed; /* solve with the transpose of `lower` */
} kiln_solve_options;

/* kiln_solve_triangular(lower, b, .transposed = ) is the x with lower x = b. Only the lower
 * triangle is read. `b` is one vector, or has a column for each right-hand side. */
KILN_API kiln_tensor kiln_solve_triangular_with(kiln_tensor lower, kiln_tensor b,
                                                const kiln_solve_options *options);

/* clang-format off */
#define kiln_solve_triangular(lower, ...) KILN_CALL_(kiln_solve_triangular_with, \
    kiln_solve_options, (lower, KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
/* clang-format on */

#endif
