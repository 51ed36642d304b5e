/* Products and functions of small symmetric matrices, by OpenBLAS and GSL. */
#include "inference/nuts/matrices.h"

#include "base/error.h"
#include "base/gsl_objects.h"

#include <gsl/gsl_cblas.h>
#include <gsl/gsl_eigen.h>
#include <math.h>

void kiln_matrix_multiply(int m, int n, int k, const double *a, bool a_turned, const double *b,
                          bool b_turned, double *c) {
    if (m && n)
        cblas_dgemm(CblasRowMajor, a_turned ? CblasTrans : CblasNoTrans,
                    b_turned ? CblasTrans : CblasNoTrans, m, n, k, 1, a, a_turned ? m : k, b,
                    b_turned ? k : n, 0, c, n);
}

bool kiln_eigensystem_of(kiln_eigensystem *e, double *matrix) {
    size_t n = (size_t)e->size;
    for (size_t i = 0; i < n * n; i++)
        if (!(fabs(matrix[i]) < 1e150)) return false;
    gsl_eigen_symmv_workspace *workspace = kiln_gsl_eigen_workspace(n);
    if (!workspace) return kiln_fail_memory(), false;
    gsl_matrix_view given = gsl_matrix_view_array(matrix, n, n);
    gsl_matrix_view vectors = gsl_matrix_view_array(e->vectors, n, n);
    gsl_vector_view values = gsl_vector_view_array(e->values, n);
    gsl_eigen_symmv(&given.matrix, &values.vector, &vectors.matrix, workspace);
    gsl_eigen_symmv_sort(&values.vector, &vectors.matrix, GSL_EIGEN_SORT_VAL_DESC);
    gsl_eigen_symmv_free(workspace);
    for (size_t i = 0; i < n; i++)
        e->values[i] = fmax(e->values[i], KILN_EIGEN_RESOLUTION * e->values[0]);
    return e->values[0] > 0;
}

static void power(const kiln_eigensystem *e, double exponent, double *result) {
    int n = e->size;
    for (int j = 0; j < n; j++) {
        double factor = pow(e->values[j], exponent);
        for (int i = 0; i < n; i++) e->scratch[i * n + j] = factor * e->vectors[i * n + j];
    }
    kiln_matrix_multiply(n, n, n, e->scratch, false, e->vectors, true, result);
}

/* inner = outer inner outer. */
static void sandwich(const kiln_eigensystem *e, const double *outer, double *inner) {
    kiln_matrix_multiply(e->size, e->size, e->size, outer, false, inner, false, e->scratch);
    kiln_matrix_multiply(e->size, e->size, e->size, e->scratch, false, outer, false, inner);
}

/* S is g^-1/2 (g^1/2 x g^1/2)^1/2 g^-1/2. */
bool kiln_eigensystem_between(kiln_eigensystem *e, double *x, double *g, double *spare) {
    if (!kiln_eigensystem_of(e, g)) return false;
    power(e, -0.5, spare);
    power(e, 0.5, g);
    sandwich(e, g, x);
    if (!kiln_eigensystem_of(e, x)) return false;
    power(e, 0.5, x);
    sandwich(e, spare, x);
    return kiln_eigensystem_of(e, x);
}
