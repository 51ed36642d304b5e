/* Estimating a metric from positions and their gradients.
 *
 * The covariance S that brings the posterior closest to a standard normal in Fisher divergence
 * solves S cov(gradient) S = cov(position). For a normal posterior that is exact with any points
 * that span the space, even those of a chain that is still far away or has hardly moved, so short
 * windows serve. It is solved first for each coordinate alone, and then within a subspace.
 *
 * Matrices are row-major, and each row of a set of vectors is one of them. */
#include "inference/nuts/metric.h"

#include "inference/nuts/matrices.h"
#include "inference/results/results.h"
#include "tensor/blas.h"

#include <gsl/gsl_cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { POSITIONS, GRADIENTS };
enum { LEAST_POINTS = 3, MOST_REFITS = 8, MOST_FINDERS = 2 * KILN_MOST_LOW_RANK };

/* Where the log density is almost linear, the gradients alone would ask for any width. */
static const double most_growth = 1e4;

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

static void centre(kiln_points *points, int64_t size) {
    for (int side = 0; side < 2; side++)
        for (int64_t k = 0; k < points->kept; k++)
            for (int64_t i = 0; i < size; i++)
                points->samples[side][k * size + i] -= points->means[side][i];
}

static void rescale(kiln_points *points, int64_t size, const double *scales) {
    for (int64_t k = 0; k < points->kept; k++)
        for (int64_t i = 0; i < size; i++) {
            points->samples[POSITIONS][k * size + i] /= scales[i];
            points->samples[GRADIENTS][k * size + i] *= scales[i];
        }
}

/* ---- The subspace ---- */

typedef struct subspace {
    kiln_space *space;
    kiln_points *points;
    /* Points that chose a subspace would exaggerate what they saw there. So the first few find it,
     * and the others measure it. None are needed to find the whole space. */
    int finders;
    int size, most;
    double *basis;
    double *vectors;  /* scratch, as many as the finders */
    double *products; /* of points with the basis */
    double *matrices[3];
    kiln_eigensystem eigen;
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

/* Another processor's OpenBLAS may turn an eigenvector round, or mix those of like eigenvalues, and
 * then the workers' parts of a direction would not belong together. So all take the first's. */
static bool share_eigensystem(subspace *s, bool found) {
    kiln_eigensystem *e = &s->eigen;
    double first_found = kiln_space_once(s->space, found);
    kiln_space_sum(s->space, &first_found, 1);
    if (first_found != 1) return false;
    kiln_space_broadcast(s->space, e->values, e->size, e->vectors, (int64_t)e->size * e->size);
    return true;
}

static void span_everything(subspace *s) {
    s->size = (int)s->space->dimension;
    for (int64_t i = 0; i < s->space->size; i++)
        s->basis[s->space->places[i] * s->space->size + i] = 1;
}

/* Position plus gradient is zero for a standard normal. So its principal components are the
 * directions that the scales leave too wide or too narrow, with no noise from all the others. */
static void span_misfits(subspace *s) {
    int size = (int)s->space->size, finders = s->finders;
    double *misfits = s->vectors;
    s->size = 0;
    for (int64_t i = 0; i < (int64_t)finders * size; i++)
        misfits[i] = s->points->samples[POSITIONS][i] + s->points->samples[GRADIENTS][i];
    dot_all(s->space, finders, misfits, finders, misfits, s->matrices[0]);
    kiln_eigensystem *e = &s->eigen;
    e->size = finders;
    if (!share_eigensystem(s, kiln_eigensystem_of(e, s->matrices[0]))) return;
    /* The limit keeps the basis orthonormal to six digits. */
    for (; s->size < s->most && e->values[s->size] > 1e-10 * e->values[0]; s->size++)
        for (int k = 0; k < finders; k++)
            e->scratch[s->size * finders + k] =
                e->vectors[k * finders + s->size] / sqrt(e->values[s->size]);
    kiln_matrix_multiply(s->size, size, finders, e->scratch, false, misfits, false, s->basis);
}

/* The sum over some measuring points of the squares of what lies outside the subspace. */
static void sum_outside(subspace *s, int side, double *squares) {
    int64_t size = s->space->size;
    const double *samples = s->points->samples[side] + s->finders * size;
    dot_all(s->space, s->finders, samples, s->size, s->basis, s->products);
    kiln_matrix_multiply(s->finders, (int)size, s->size, s->products, false, s->basis, false,
                         s->vectors);
    memset(squares, 0, (size_t)size * sizeof *squares);
    for (int64_t k = 0; k < s->finders; k++)
        for (int64_t i = 0; i < size; i++) {
            double outside = samples[k * size + i] - s->vectors[k * size + i];
            squares[i] += outside * outside;
        }
}

/* One narrow direction, as when an intercept trades off against all the groups' effects, shrinks
 * the scales of all its coordinates, and then they are all too wide for a few directions to mend.
 * This fits the scales again to what lies outside the subspace, if many would change twofold in
 * variance, and returns whether it did. */
static bool refit_scales(kiln_metric *metric, subspace *s) {
    kiln_space *space = s->space;
    double *factors = s->points->squares[POSITIONS], *steepness = s->points->squares[GRADIENTS];
    sum_outside(s, POSITIONS, factors);
    sum_outside(s, GRADIENTS, steepness);
    double changed = 0;
    for (int64_t i = 0; i < space->size; i++) {
        double outside = 1; /* a coordinate that lies within the subspace is left alone */
        for (int k = 0; k < s->size; k++)
            outside -= s->basis[k * space->size + i] * s->basis[k * space->size + i];
        double ratio = pow(factors[i] / steepness[i], outside);
        factors[i] = ratio > 0 && isfinite(ratio) ? sqrt(sqrt(ratio)) : 1;
        changed += i >= space->counted && (ratio > 4 || ratio < 0.25);
    }
    kiln_space_sum(space, &changed, 1);
    if (!(2 * changed > s->most)) return false;
    rescale(s->points, space->size, factors);
    for (int64_t i = 0; i < space->size; i++) metric->scales[i] *= factors[i];
    return true;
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
    kiln_matrix_multiply(n, n, count, s->products, true, s->products, false, result);
    double trace = 0;
    for (int j = 0; j < n; j++) trace += result[j * n + j];
    for (int j = 0; j < n; j++) result[j * n + j] += 10 * KILN_EIGEN_RESOLUTION * trace;
}

/* A direction costs time in every leapfrog, so it is kept only if its variance is further from 1
 * than noise would put it, or twofold. */
static void keep_directions(kiln_metric *metric, subspace *s, int count) {
    kiln_eigensystem *e = &s->eigen;
    int n = s->size;
    double least = fmin(2 * sqrt((double)n / count), M_LN2);
    for (int j = 0; j < n; j++) {
        if (fabs(log(e->values[j])) < least) continue;
        for (int i = 0; i < n; i++) e->scratch[metric->rank * n + i] = e->vectors[i * n + j];
        metric->stretches[metric->rank++] = sqrt(e->values[j]) - 1;
    }
    kiln_matrix_multiply(metric->rank, (int)s->space->size, n, e->scratch, false, s->basis, false,
                         metric->directions);
}

static void estimate_directions(kiln_metric *metric, subspace *s) {
    if (s->finders)
        span_misfits(s);
    else
        span_everything(s);
    for (int i = 0; s->finders && s->size && i < MOST_REFITS && refit_scales(metric, s); i++)
        span_misfits(s);
    if (!s->size) return;
    int count = s->points->kept - s->finders;
    for (int side = 0; side < 2; side++)
        covariance_within(s, s->points->samples[side] + s->finders * s->space->size, count,
                          s->matrices[side]);
    s->eigen.size = s->size;
    bool found = kiln_eigensystem_between(&s->eigen, s->matrices[POSITIONS], s->matrices[GRADIENTS],
                                          s->matrices[2]);
    if (share_eigensystem(s, found)) keep_directions(metric, s, count);
}

/* All in one block, which begins with the basis. */
static kiln_status make_room(subspace *s) {
    int64_t size = s->space->size, side = s->finders ? s->finders : s->most, square = side * side;
    int64_t products = (int64_t)s->most * s->points->kept;
    s->basis = kiln_doubles((s->most + s->finders) * size + products + 5 * square + side);
    if (!s->basis) return KILN_FAILED;
    s->vectors = s->basis + s->most * size;
    s->products = s->vectors + s->finders * size;
    double *next = s->products + products;
    for (int i = 0; i < 3; i++, next += square) s->matrices[i] = next;
    s->eigen =
        (kiln_eigensystem){.vectors = next, .scratch = next + square, .values = next + 2 * square};
    return KILN_OK;
}

kiln_status kiln_metric_estimate(kiln_metric *metric, kiln_space *space, kiln_points *points) {
    if (points->count < LEAST_POINTS) return KILN_OK;
    estimate_scales(metric, space, points);
    metric->rank = 0;
    if (points->kept < LEAST_POINTS || space->dimension < 2) return KILN_OK;
    centre(points, space->size);
    rescale(points, space->size, metric->scales);

    subspace s = {.space = space, .points = points, .most = (int)space->dimension};
    /* Until a window has enough points for a dense metric, it gets a low-rank one. */
    if (metric->kind != KILN_DENSE || 2 * points->kept < 3 * s.most + 4) {
        s.finders = points->kept < 2 * MOST_FINDERS ? points->kept / 2 : MOST_FINDERS;
        if (s.most > s.finders / 2) s.most = s.finders / 2;
    }
    if (make_room(&s) != KILN_OK) return KILN_FAILED;
    kiln_blas_keep_serial();
    estimate_directions(metric, &s);
    free(s.basis);
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}
