/* Small Cholesky factors and triangular solves, in place, by a team of `lanes` that `wait` brings
 * together. An element is a T, which on a CPU may be a vector, and a matrix is a pointer with the
 * strides down its rows and across its columns. */
#ifndef KILN_KERNELS_TRIANGULAR_H
#define KILN_KERNELS_TRIANGULAR_H

/* clang-format off */
/* It takes the mean of the two triangles. `root` is the square root of `pivot`. */
#define K_CHOLESKY(T, size, lane, lanes, wait, a, down, across, root) \
    for (int j = 0; j < size; j++) { \
        for (int i = j + lane; i < size; i += lanes) { \
            T rest = (a[i * down + j * across] + a[j * down + i * across]) / 2; \
            for (int k = 0; k < j; k++) rest -= a[i * down + k * across] * a[j * down + k * across]; \
            const T zero = {0}; \
            a[j * down + i * across] = zero; \
            a[i * down + j * across] = rest; \
        } \
        wait; \
        const T pivot = a[j * down + j * across], scale = 1 / (root); \
        wait; \
        for (int i = j + lane; i < size; i += lanes) a[i * down + j * across] *= scale; \
        wait; \
    }

/* The pivot runs along the matrix's columns, or back along its rows if it is transposed. */
#define K_SOLVE(T, size, lane, lanes, wait, x, step, unused, a, down, across, transposed) \
    for (int turn = 0; turn < size; turn++) { \
        const int j = transposed ? size - 1 - turn : turn; \
        const T found = x[j * step] * (1 / a[j * down + j * across]); \
        wait; \
        if (lane == 0) x[j * step] = found; \
        for (int i = (transposed ? 0 : j + 1) + lane; i < (transposed ? j : size); i += lanes) \
            x[i * step] -= a[transposed ? j * down + i * across : i * down + j * across] * found; \
        wait; \
    }
/* clang-format on */

#endif
