/* Cholesky factors and solves of many small matrices, written out element by element. They are
 * then plain arithmetic, which fuses into the pass over a plate that has a matrix for each row. */
#include "tensor/graph/small_matrices.h"

#include <math.h>

/* The code grows with the cube of the size, and a few matrices gain nothing from it. */
enum { LARGEST = 5, FEWEST = 64 };

bool kiln_matrices_are_small(kiln_shape shape) {
    int64_t size = shape.sizes[shape.rank - 1];
    return size <= LARGEST && kiln_shape_count(shape) >= FEWEST * size * size;
}

static kiln_tensor element(kiln_tensor matrix, int row, int column) {
    return kiln_take(kiln_take(matrix, row, -2), column, -1);
}

kiln_tensor kiln_small_cholesky(kiln_tensor a) {
    int size = (int)kiln_size(a, -1);
    kiln_tensor lower[LARGEST][LARGEST] = {0}, rows[LARGEST] = {0};
    for (int i = 0; i < size; i++) {
        for (int j = 0; j <= i; j++) {
            kiln_tensor rest = element(a, i, j);
            if (j < i) rest = kiln_mul(0.5, kiln_add(rest, element(a, j, i)));
            for (int k = 0; k < j; k++) rest = kiln_sub(rest, kiln_mul(lower[i][k], lower[j][k]));
            lower[i][j] = j < i ? kiln_div(rest, lower[j][j])
                                : kiln_sqrt(kiln_where(kiln_gt(rest, 0), rest, NAN));
        }
        for (int j = i + 1; j < size; j++) lower[i][j] = kiln_scalar(0);
        rows[i] = kiln_stack_of(size, lower[i], -1);
    }
    return kiln_stack_of(size, rows, -2);
}

kiln_tensor kiln_small_solve(kiln_tensor lower, kiln_tensor b, bool transposed) {
    int size = (int)kiln_size(lower, -1), step = transposed ? -1 : 1,
        first = transposed ? size - 1 : 0;
    kiln_tensor x[LARGEST] = {0};
    for (int i = first; i >= 0 && i < size; i += step) {
        kiln_tensor rest = kiln_take(b, i, -2);
        for (int k = first; k != i; k += step) {
            kiln_tensor weight = transposed ? element(lower, k, i) : element(lower, i, k);
            rest = kiln_sub(rest, kiln_mul(kiln_unsqueeze(weight, -1), x[k]));
        }
        x[i] = kiln_div(rest, kiln_unsqueeze(element(lower, i, i), -1));
    }
    return kiln_stack_of(size, x, -2);
}
