/* Estimating a metric from positions and their gradients.
 *
 * The covariance S that brings the posterior closest to a standard normal in Fisher divergence
 * solves S cov(gradient) S = cov(position). For a normal posterior that is exact with any points
 * that span the space, even those of a chain that is still far away or has hardly moved, so short
 * windows serve. It is solved first for each coordinate alone, and then within a subspace.
 *
 * Matrices are row-major, and each row of a set of vectors is one of them. */
#include "inference/nuts/metric.h"

#include "inference/results.h"
#include "tensor/blas.h"

#include <gsl/gsl_cblas.h>
#include <gsl/gsl_eigen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { POSITIONS, GRADIENTS };
enum { LEAST_POINTS = 3, MOST_FINDERS = 2 * KILN_MOST_LOW_RANK };

/* Where the log density is almost linear, the gradients alone would ask for any width. */
static const double most_growth = 1e4;
/* Relative to the largest eigenvalue, smaller ones are rounding. */
static const double resolution = 1e-14;

static void estimate_scales(kiln_metric *metric, const kiln_space *space,
                            const kiln_points *points) {
    for (int64_t i = 0; i < space->size; i++) {
        double spread = points->squares[POSITIONS][i], steepness = points->squares[GRADIENTS][i];
        double scale = steepness > 0 ? sqrt(sqrt(spread / steepness))
                                     : sqrt(spread / (double)(points->count - 1));
        if (scale > 0 && isfinite(scale))
            metric->scales[i] = fmin(scale, most_growth * metric->scales[i]);
    }
}

static void standardise(kiln_points *points, const kiln_space *space, const double *scales) {
    for (int k = 0; k < points->kept; k++) {
        double *x = points->samples[POSITIONS] + k * space->size;
        double *g = points->samples[GRADIENTS] + k * space->size;
        for (int64_t i = 0; i < space->size; i++) {
            x[i] = (x[i] - points->means[POSITIONS][i]) / scales[i];
            g[i] = (g[i] - points->means[GRADIENTS][i]) * scales[i];
        }
    }
}

/* ---- Small matrices, which all workers have alike ---- */

/* c, of m by n, is a b. An operand that is `turned` is stored as its transpose. */
static void multiply(int m, int n, int k, const double *a, bool a_turned, const double *b,
                     bool b_turned, double *c) {
    if (m && n)
        cblas_dgemm(CblasRowMajor, a_turned ? CblasTrans : CblasNoTrans,
                    b_turned ? CblasTrans : CblasNoTrans, m, n, k, 1, a, a_turned ? m : k, b,
                    b_turned ? k : n, 0, c, n);
}

typedef struct eigensystem {
    int size;
    double *values;  /* the largest first */
    double *vectors; /* as columns */
    double *scratch; /* a matrix */
} eigensystem;

/* Overwrites the matrix. False if that is not finite or is zero, or with an error. */
static bool decompose(eigensystem *e, double *matrix) {
    size_t n = (size_t)e->size;
    for (size_t i = 0; i < n * n; i++)
        if (!(fabs(matrix[i]) < 1e150)) return false;
    gsl_eigen_symmv_workspace *workspace = gsl_eigen_symmv_alloc(n);
    if (!workspace) return kiln_fail_memory(), false;
    gsl_matrix_view given = gsl_matrix_view_array(matrix, n, n);
    gsl_matrix_view vectors = gsl_matrix_view_array(e->vectors, n, n);
    gsl_vector_view values = gsl_vector_view_array(e->values, n);
    gsl_eigen_symmv(&given.matrix, &values.vector, &vectors.matrix, workspace);
    gsl_eigen_symmv_sort(&values.vector, &vectors.matrix, GSL_EIGEN_SORT_VAL_DESC);
    gsl_eigen_symmv_free(workspace);
    for (size_t i = 0; i < n; i++) e->values[i] = fmax(e->values[i], resolution * e->values[0]);
    return e->values[0] > 0;
}

static void power(const eigensystem *e, double exponent, double *result) {
    int n = e->size;
    for (int j = 0; j < n; j++) {
        double factor = pow(e->values[j], exponent);
        for (int i = 0; i < n; i++) e->scratch[i * n + j] = factor * e->vectors[i * n + j];
    }
    multiply(n, n, n, e->scratch, false, e->vectors, true, result);
}

/* inner = outer inner outer. */
static void sandwich(const eigensystem *e, const double *outer, double *inner) {
    multiply(e->size, e->size, e->size, outer, false, inner, false, e->scratch);
    multiply(e->size, e->size, e->size, e->scratch, false, outer, false, inner);
}

/* Decomposes the S that solves S g S = x, which is g^-1/2 (g^1/2 x g^1/2)^1/2 g^-1/2. */
static bool solve(eigensystem *e, double *x, double *g, double *inverse_root) {
    if (!decompose(e, g)) return false;
    power(e, -0.5, inverse_root);
    power(e, 0.5, g);
    sandwich(e, g, x);
    if (!decompose(e, x)) return false;
    power(e, 0.5, x);
    sandwich(e, inverse_root, x);
    return decompose(e, x);
}

/* ---- The subspace ---- */

typedef struct subspace {
    kiln_space *space;
    int size;
    double *basis;
    double *products; /* of points with the basis */
    double *matrices[3];
    eigensystem eigen;
} subspace;

/* The dot product of each of m vectors with each of n. */
static void dot_all(kiln_space *space, int m, const double *a, int n, const double *b, double *c) {
    int size = (int)space->size, first = (int)space->counted;
    if (size > first)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, m, n, size - first, 1, a + first, size,
                    b + first, size, 0, c, n);
    else
        memset(c, 0, (size_t)m * (size_t)n * sizeof *c);
    kiln_space_sum(space, c, (int64_t)m * n);
}

static void span_everything(subspace *s) {
    s->size = (int)s->space->dimension;
    for (int64_t i = 0; i < s->space->size; i++)
        s->basis[s->space->places[i] * s->space->size + i] = 1;
}

/* Position plus gradient is zero for a standard normal. So its principal components are the
 * directions that the scales leave too wide or too narrow, with no noise from all the others. */
static void span_misfits(subspace *s, kiln_points *points, int finders, int most) {
    int size = (int)s->space->size;
    double *misfits = points->samples[POSITIONS];
    for (int64_t i = 0; i < (int64_t)finders * size; i++)
        misfits[i] += points->samples[GRADIENTS][i];
    dot_all(s->space, finders, misfits, finders, misfits, s->matrices[0]);
    eigensystem *e = &s->eigen;
    e->size = finders;
    if (!decompose(e, s->matrices[0])) return;
    /* The second limit keeps the basis orthonormal to six digits, and the first keeps out rounding
     * where the scales fit exactly. */
    for (; s->size < most && e->values[s->size] > fmax(1e-6, 1e-10 * e->values[0]); s->size++)
        for (int k = 0; k < finders; k++)
            e->scratch[s->size * finders + k] =
                e->vectors[k * finders + s->size] / sqrt(e->values[s->size]);
    multiply(s->size, size, finders, e->scratch, false, misfits, false, s->basis);
}

/* The small ridge makes the answer 1 in a direction that the points do not span. */
static void covariance_within(subspace *s, const double *samples, int count, double *result) {
    int n = s->size;
    dot_all(s->space, count, samples, n, s->basis, s->products);
    for (int j = 0; j < n; j++) {
        double mean = 0;
        for (int k = 0; k < count; k++) mean += s->products[k * n + j] / count;
        for (int k = 0; k < count; k++) s->products[k * n + j] -= mean;
    }
    multiply(n, n, count, s->products, true, s->products, false, result);
    double trace = 0;
    for (int j = 0; j < n; j++) trace += result[j * n + j];
    for (int j = 0; j < n; j++) result[j * n + j] += 10 * resolution * trace;
}

/* A direction costs time in every leapfrog, so it is kept only if its variance is further from 1
 * than noise would put it, or twofold. */
static void keep_directions(kiln_metric *metric, subspace *s, int count) {
    eigensystem *e = &s->eigen;
    int n = s->size;
    double least = fmin(2 * sqrt((double)n / count), M_LN2);
    for (int j = 0; j < n; j++) {
        if (fabs(log(e->values[j])) < least) continue;
        for (int i = 0; i < n; i++) e->scratch[metric->rank * n + i] = e->vectors[i * n + j];
        metric->stretches[metric->rank++] = sqrt(e->values[j]) - 1;
    }
    multiply(metric->rank, (int)s->space->size, n, e->scratch, false, s->basis, false,
             metric->directions);
}

/* Points that chose a subspace would exaggerate what they saw there, so others measure it. */
static void estimate_directions(kiln_metric *metric, subspace *s, kiln_points *points, int finders,
                                int most) {
    int count = points->kept - finders;
    if (finders)
        span_misfits(s, points, finders, most);
    else
        span_everything(s);
    if (!s->size) return;
    for (int side = 0; side < 2; side++)
        covariance_within(s, points->samples[side] + finders * s->space->size, count,
                          s->matrices[side]);
    s->eigen.size = s->size;
    if (solve(&s->eigen, s->matrices[POSITIONS], s->matrices[GRADIENTS], s->matrices[2]))
        keep_directions(metric, s, count);
}

static int smaller(int a, int b) { return a < b ? a : b; }

kiln_status kiln_metric_estimate(kiln_metric *metric, kiln_space *space, kiln_points *points) {
    kiln_blas_keep_serial();
    if (points->count < LEAST_POINTS) return KILN_OK;
    estimate_scales(metric, space, points);
    metric->rank = 0;
    if (points->kept < LEAST_POINTS || space->dimension < 2) return KILN_OK;
    standardise(points, space, metric->scales);

    /* Until a window has enough points for a dense metric, it gets a low-rank one. */
    bool dense = metric->kind == KILN_DENSE && 2 * points->kept >= 3 * space->dimension + 4;
    int finders = dense ? 0 : smaller(points->kept / 2, MOST_FINDERS);
    int most = dense ? (int)space->dimension : (int)fmin(finders / 2, (double)space->dimension);
    int64_t side = dense ? most : finders, square = side * side;
    subspace s = {.space = space};
    s.basis = kiln_doubles(most * (space->size + points->kept) + 5 * square + side);
    if (!s.basis) return KILN_FAILED;
    s.products = s.basis + most * space->size;
    double *next = s.products + (int64_t)most * points->kept;
    for (int i = 0; i < 3; i++, next += square) s.matrices[i] = next;
    s.eigen = (eigensystem){.vectors = next, .scratch = next + square, .values = next + 2 * square};
    estimate_directions(metric, &s, points, finders, most);
    free(s.basis);
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}
