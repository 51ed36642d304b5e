/* Linear algebra on small matrices of tensors. */
#include "inference/svi/guides/multilevel/matrices.h"

#include "ppl/distribution/constraint.h"

/* Of a squared pivot: as a share of its entry, and in all. Float32 can invert the second. */
static const double rounding = 1e-6, tiny = 1e-30;

static bool is_number(kiln_tensor t, double number) { return kiln_same(t, kiln_scalar(number)); }

static kiln_tensor product(kiln_tensor a, kiln_tensor b) {
    if (is_number(a, 0) || is_number(b, 1)) return a;
    return is_number(b, 0) || is_number(a, 1) ? b : kiln_mul(a, b);
}

static kiln_tensor sum(kiln_tensor a, kiln_tensor b) {
    return is_number(a, 0) ? b : is_number(b, 0) ? a : kiln_add(a, b);
}

static kiln_tensor less_product(kiln_tensor from, kiln_tensor a, kiln_tensor b) {
    return sum(from, product(kiln_scalar(-1), product(a, b)));
}

kiln_matrix kiln_matrix_zeros(int rows, int columns) {
    kiln_matrix zeros = {.rows = rows, .columns = columns};
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) zeros.at[i][j] = kiln_scalar(0);
    return zeros;
}

kiln_matrix kiln_matrix_identity(int size) {
    kiln_matrix identity = kiln_matrix_zeros(size, size);
    for (int i = 0; i < size; i++) identity.at[i][i] = kiln_scalar(1);
    return identity;
}

kiln_matrix kiln_matrix_transposed(kiln_matrix a) {
    kiln_matrix turned = {.rows = a.columns, .columns = a.rows};
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < a.columns; j++) turned.at[j][i] = a.at[i][j];
    return turned;
}

kiln_matrix kiln_matrix_times(kiln_matrix a, kiln_matrix b) {
    kiln_matrix c = kiln_matrix_zeros(a.rows, b.columns);
    for (int i = 0; i < c.rows; i++)
        for (int j = 0; j < c.columns; j++)
            for (int k = 0; k < a.columns; k++)
                c.at[i][j] = sum(c.at[i][j], product(a.at[i][k], b.at[k][j]));
    return c;
}

kiln_matrix kiln_matrix_plus(kiln_matrix a, kiln_tensor factor, kiln_matrix b) {
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < a.columns; j++)
            a.at[i][j] = sum(a.at[i][j], product(factor, b.at[i][j]));
    return a;
}

kiln_matrix kiln_matrix_sandwich(kiln_matrix b, kiln_matrix a) {
    kiln_matrix c = kiln_matrix_times(kiln_matrix_times(b, a), kiln_matrix_transposed(b));
    for (int i = 0; i < c.rows; i++)
        for (int j = 0; j < i; j++) c.at[j][i] = c.at[i][j];
    return c;
}

kiln_matrix kiln_matrix_cholesky(kiln_matrix a, kiln_matrix least) {
    kiln_matrix lower = kiln_matrix_zeros(a.rows, a.rows);
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j <= i; j++) {
            kiln_tensor rest = a.at[i][j];
            for (int k = 0; k < j; k++) rest = less_product(rest, lower.at[i][k], lower.at[j][k]);
            if (j < i) {
                lower.at[i][j] = product(rest, kiln_div(1.0, lower.at[j][j]));
                continue;
            }
            kiln_tensor floor = sum(least.at[i][i], kiln_scalar(tiny));
            if (!kiln_same(rest, a.at[i][i]))
                floor = kiln_maximum(floor, kiln_mul(rounding, a.at[i][i]));
            lower.at[i][i] = kiln_sqrt(kiln_maximum(rest, kiln_detach(floor)));
        }
    return lower;
}

kiln_matrix kiln_matrix_inverse_of_lower(kiln_matrix lower) {
    kiln_matrix inverse = kiln_matrix_identity(lower.rows);
    for (int i = 0; i < lower.rows; i++)
        for (int j = 0; j <= i; j++) {
            for (int k = j; k < i; k++)
                inverse.at[i][j] = less_product(inverse.at[i][j], lower.at[i][k], inverse.at[k][j]);
            inverse.at[i][j] = product(inverse.at[i][j], kiln_div(1.0, lower.at[i][i]));
        }
    return inverse;
}
