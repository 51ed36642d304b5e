/* Measuring a surface's curvature. */
#include "inference/svi/init/curvature.h"

#include "base/gsl_objects.h"

#include <gsl/gsl_eigen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SIGN_VECTORS = 3, MOST_PASSES = 8, MOST_RETREATS = 12, MOST_RANGES = 64 };

/* A coordinate that the loss does not depend on keeps this. */
static const double first_unit = 0.1;
static const double retreat = 0.1, most_change = 100, converged_change = 2.5, most_unit = 1e15;

kiln_status kiln_scaling_init(kiln_scaling *scaling, int64_t size) {
    *scaling = (kiln_scaling){.size = size, .units = kiln_doubles(size)};
    for (int64_t i = 0; scaling->units && i < size; i++) scaling->units[i] = first_unit;
    return kiln_status_now();
}

static void drop_block(kiln_scaling *scaling) {
    free(scaling->dense);
    free(scaling->factor);
    *scaling = (kiln_scaling){.size = scaling->size, .units = scaling->units};
}

void kiln_scaling_free(kiln_scaling *scaling) {
    drop_block(scaling);
    free(scaling->units);
    *scaling = (kiln_scaling){0};
}

kiln_status kiln_scaling_join(kiln_scaling *scaling, const int64_t *coordinates, int64_t count) {
    drop_block(scaling);
    scaling->dense = calloc((size_t)count + 1, sizeof *scaling->dense);
    scaling->factor = kiln_doubles(count * count);
    if (!scaling->dense || !scaling->factor) return kiln_fail_memory();
    scaling->dense_count = count;
    for (int64_t i = 0; i < count; i++) {
        scaling->dense[i] = coordinates[i];
        scaling->factor[i * count + i] = scaling->units[coordinates[i]];
    }
    return KILN_OK;
}

kiln_status kiln_scaling_copy(kiln_scaling *copy, const kiln_scaling *scaling) {
    int64_t n = scaling->dense_count;
    if (kiln_scaling_init(copy, scaling->size) != KILN_OK ||
        kiln_scaling_join(copy, scaling->dense, n) != KILN_OK)
        return KILN_FAILED;
    memcpy(copy->units, scaling->units, (size_t)scaling->size * sizeof *copy->units);
    if (n) memcpy(copy->factor, scaling->factor, (size_t)(n * n) * sizeof *copy->factor);
    return KILN_OK;
}

/* ---- Differences ---- */

typedef struct hessian {
    kiln_surface *surface;
    const double *point;
    double reach;
    double *direction, *product, *moved, *gradient;
} hessian;

static hessian hessian_at(kiln_surface *surface, const double *point, double reach) {
    int64_t size = surface->size;
    double *all = kiln_doubles(4 * size);
    if (!all) return (hessian){0};
    return (hessian){surface, point, reach, all, all + size, all + 2 * size, all + 3 * size};
}

/* Sets the product of the Hessian and the direction. False where the surface is not finite. */
static bool multiply(hessian *g) {
    int64_t size = g->surface->size;
    for (int sign = 1; sign >= -1; sign -= 2) {
        for (int64_t i = 0; i < size; i++)
            g->moved[i] = g->point[i] + sign * g->reach * g->direction[i];
        if (!isfinite(kiln_surface_at(g->surface, g->moved, sign > 0 ? g->product : g->gradient)))
            return false;
    }
    for (int64_t i = 0; i < size; i++)
        g->product[i] = (g->product[i] - g->gradient[i]) / (2 * g->reach);
    return true;
}

/* ---- The diagonal ---- */

/* The squared norms of the rows of a range's own square of A' H A, from products with random signs.
 */
static bool measure_rows(const kiln_scaling *scaling, hessian *g, int64_t first, int64_t end,
                         double *squares) {
    bool single = end - first == 1 || !g->surface->global[first];
    int vectors = single ? 1 : SIGN_VECTORS;
    memset(g->direction, 0, (size_t)g->surface->size * sizeof *g->direction);
    for (int64_t i = first; i < end; i++) squares[i] = 0;
    for (int vector = 0; vector < vectors; vector++) {
        for (int64_t i = first; i < end; i++)
            g->direction[i] = (gsl_rng_get(g->surface->random) % 2 ? 1 : -1) * scaling->units[i];
        if (!multiply(g)) return false;
        for (int64_t i = first; i < end; i++) {
            squares[i] += pow(scaling->units[i] * g->product[i], 2) / vectors;
            if (!isfinite(squares[i])) return false;
        }
    }
    return true;
}

/* Ruiz's scaling brings every row's norm to 1. Unlike the Hessian's diagonal, those norms are
 * positive at a saddle, and a few products give them all. */
static void equilibrate_range(kiln_scaling *scaling, hessian *g, int64_t first, int64_t end,
                              double *squares) {
    bool converged = first == end;
    for (int pass = 0; pass < MOST_PASSES && !converged && !kiln_failed(); pass++) {
        bool finite = measure_rows(scaling, g, first, end, squares);
        converged = finite;
        for (int64_t i = first; i < end; i++) {
            if (finite && squares[i] == 0) continue;
            double change = finite ? pow(squares[i], -0.25) : retreat * retreat;
            /* Far from quadratic, full changes would swing between too long and too short. */
            double limit = pass < MOST_PASSES / 2 ? 10 : 2;
            change = fmin(fmax(change, 1 / most_change), limit);
            scaling->units[i] = fmin(scaling->units[i] * change, most_unit);
            converged &= change > 1 / converged_change && change < converged_change;
        }
    }
}

/* Site by site, since the curvature that one site's moves find in another need not shrink with that
 * one's units; but in groups if they are very many. A single typical point stands for the
 * smoothing, at a quarter of its cost. */
kiln_status kiln_scaling_equilibrate(kiln_scaling *scaling, kiln_surface *surface,
                                     const double *point) {
    const kiln_probe *probe = surface->probe;
    kiln_surface bare = *surface;
    bare.size = probe->size;
    bare.smoothed_count = 0;
    drop_block(scaling);
    KILN_SCOPED double *typical = kiln_doubles(2 * probe->size);
    hessian g = hessian_at(&bare, typical, KILN_USUAL_REACH);
    if (!kiln_failed()) kiln_surface_spread(surface, point, 0, typical);
    int count = probe->job.first.parameter_count, joined = (count + MOST_RANGES - 1) / MOST_RANGES;
    for (int i = 0; i < count && !kiln_failed(); i += joined)
        equilibrate_range(scaling, &g, probe->offsets[i],
                          probe->offsets[i + joined < count ? i + joined : count],
                          typical + probe->size);
    /* At its optimum, the surface's curvature in the logarithm of a spread is 2. */
    for (int64_t i = probe->size; i < scaling->size; i++) scaling->units[i] = M_SQRT1_2;
    free(g.direction);
    return kiln_status_now();
}

/* ---- The block ---- */

/* Adds column j of the block of A' H A to `curvature`, symmetrically. */
static bool measure_column(kiln_scaling *scaling, hessian *g, int64_t j, double *curvature) {
    int64_t n = scaling->dense_count;
    double reach = g->reach;
    for (int64_t i = 0; i < n; i++) g->direction[scaling->dense[i]] = scaling->factor[i * n + j];
    bool finite = multiply(g);
    for (int retreats = 0; !finite && retreats < MOST_RETREATS && !kiln_failed(); retreats++) {
        g->reach *= retreat;
        finite = multiply(g);
    }
    g->reach = reach;
    if (!finite) return false;
    kiln_scaling_apply_transposed(scaling, g->product, g->gradient);
    for (int64_t i = 0; i < n; i++) {
        curvature[i * n + j] += g->gradient[scaling->dense[i]] / 2;
        curvature[j * n + i] += g->gradient[scaling->dense[i]] / 2;
    }
    return true;
}

/* H = U U' for an upper triangular U. GSL's factorisation is the other way round, and reports a
 * matrix that is not definite to the process's error handler. */
static bool factorise(const double *curvature, int64_t n, double *upper) {
    for (int64_t j = n - 1; j >= 0; j--)
        for (int64_t i = j; i >= 0; i--) {
            double rest = curvature[i * n + j];
            for (int64_t k = j + 1; k < n; k++) rest -= upper[i * n + k] * upper[j * n + k];
            if (i == j && !(rest > 1e-13 * fabs(curvature[j * n + j]) && isfinite(rest)))
                return false;
            upper[i * n + j] = i == j ? sqrt(rest) : rest / upper[j * n + j];
        }
    return true;
}

/* Replaces the eigenvalues by their sizes, so that a step leaves a saddle downhill. */
static kiln_status make_definite(double *curvature, int64_t n, double *scratch) {
    gsl_eigen_symmv_workspace *workspace = kiln_gsl_eigen_workspace((size_t)n);
    KILN_SCOPED double *values = kiln_doubles(n);
    double largest = 0;
    if (workspace && values) {
        gsl_matrix_view matrix = gsl_matrix_view_array(curvature, (size_t)n, (size_t)n);
        gsl_matrix_view vectors = gsl_matrix_view_array(scratch, (size_t)n, (size_t)n);
        gsl_vector_view eigenvalues = gsl_vector_view_array(values, (size_t)n);
        gsl_eigen_symmv(&matrix.matrix, &eigenvalues.vector, &vectors.matrix, workspace);
        for (int64_t k = 0; k < n; k++) largest = fmax(largest, fabs(values[k]));
        for (int64_t k = 0; k < n; k++) values[k] = fmax(fabs(values[k]), 1e-9 * largest);
        for (int64_t at = 0; at < n * n; at++) {
            const double *row = scratch + at / n * n, *column = scratch + at % n * n;
            curvature[at] = 0;
            for (int64_t k = 0; k < n; k++) curvature[at] += row[k] * values[k] * column[k];
        }
    }
    if (workspace) gsl_eigen_symmv_free(workspace);
    return kiln_status_now();
}

/* A becomes A U'^-1, which is lower triangular too. */
static void divide(kiln_scaling *scaling, const double *upper) {
    int64_t n = scaling->dense_count;
    for (int64_t i = 0; i < n; i++) {
        double *row = scaling->factor + i * n;
        for (int64_t j = i; j >= 0; j--) {
            for (int64_t k = j + 1; k <= i; k++) row[j] -= row[k] * upper[j * n + k];
            row[j] /= upper[j * n + j];
        }
    }
}

/* Returns whether another pass would help. */
static bool improve_block(kiln_scaling *scaling, hessian *g, double *curvature, double *upper) {
    int64_t n = scaling->dense_count;
    memset(curvature, 0, (size_t)(n * n) * sizeof *curvature);
    scaling->definite = false;
    for (int64_t j = 0; j < n; j++)
        if (!measure_column(scaling, g, j, curvature)) return false;
    double error = 0;
    bool flat = false;
    for (int64_t at = 0; at < n * n; at++) {
        bool diagonal = at % (n + 1) == 0;
        if (!(fabs(curvature[at]) < 1e100)) return false;
        if (diagonal && curvature[at] == 0) curvature[at] = 1, flat = true;
        error = fmax(error, fabs(curvature[at] - diagonal));
    }
    bool definite = factorise(curvature, n, upper);
    if (!definite &&
        (make_definite(curvature, n, upper) != KILN_OK || !factorise(curvature, n, upper)))
        return false;
    scaling->definite = definite && !flat;
    divide(scaling, upper);
    return error > 0.1;
}

kiln_status kiln_scaling_measure(kiln_scaling *scaling, kiln_surface *surface, const double *point,
                                 int passes, double reach) {
    int64_t n = scaling->dense_count;
    hessian g = hessian_at(surface, point, reach);
    KILN_SCOPED double *matrices = kiln_doubles(2 * n * n);
    while (matrices && g.direction && n > 0 && passes-- > 0 && !kiln_failed())
        if (!improve_block(scaling, &g, matrices, matrices + n * n)) break;
    free(g.direction);
    return kiln_status_now();
}

/* ---- Using it ---- */

void kiln_scaling_apply(const kiln_scaling *scaling, const double *v, double *out) {
    int64_t n = scaling->dense_count;
    for (int64_t i = 0; i < scaling->size; i++) out[i] = scaling->units[i] * v[i];
    for (int64_t i = 0; i < n; i++) {
        double sum = 0;
        for (int64_t j = 0; j <= i; j++) sum += scaling->factor[i * n + j] * v[scaling->dense[j]];
        out[scaling->dense[i]] = sum;
    }
}

void kiln_scaling_apply_transposed(const kiln_scaling *scaling, const double *v, double *out) {
    int64_t n = scaling->dense_count;
    for (int64_t i = 0; i < scaling->size; i++) out[i] = scaling->units[i] * v[i];
    for (int64_t i = 0; i < n; i++) {
        out[scaling->dense[i]] = 0;
        for (int64_t j = 0; j <= i; j++)
            out[scaling->dense[j]] += scaling->factor[i * n + j] * v[scaling->dense[i]];
    }
}

double kiln_scaling_log_det(const kiln_scaling *scaling, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i++) total += log(scaling->units[i]);
    for (int64_t i = 0, n = scaling->dense_count; i < n; i++)
        total += log(scaling->factor[i * n + i] / scaling->units[scaling->dense[i]]);
    return total;
}

void kiln_scaling_deviations(const kiln_scaling *scaling, double *deviations) {
    memcpy(deviations, scaling->units, (size_t)scaling->size * sizeof *deviations);
    for (int64_t i = 0, n = scaling->dense_count; i < n; i++) {
        double squares = 0;
        for (int64_t j = 0; j <= i; j++) squares += pow(scaling->factor[i * n + j], 2);
        deviations[scaling->dense[i]] = sqrt(squares);
    }
}
