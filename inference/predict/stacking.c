/* Newton's method with a shrinking logarithmic barrier. With p the densities, it minimises
 *     rows * sum(w) - sum over the rows of log(p . w) - barrier * sum(log w)
 * whose first term makes the weights add up to 1 without a constraint. */
#include "inference/predict/stacking.h"

#include "inference/results/results.h"

#include <gsl/gsl_linalg.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BARRIERS = 10, MOST_STEPS = 100 }; /* each barrier is a tenth of the last */

typedef struct problem {
    size_t models;
    int64_t rows;
    double *densities; /* row by row, each over its largest */
    double *weights, *shares, *step, *hessian;
    gsl_permutation order;
} problem;

/* A row that no model allows says nothing of the weights. */
static void take_densities(problem *p, const double *const *log_densities, int64_t rows) {
    for (int64_t i = 0; i < rows; i++) {
        double top = -INFINITY, *row = p->densities + p->rows * (int64_t)p->models;
        for (size_t m = 0; m < p->models; m++) top = fmax(top, log_densities[m][i]);
        for (size_t m = 0; m < p->models; m++) row[m] = exp(log_densities[m][i] - top);
        p->rows += isfinite(top) != 0;
    }
}

/* Sets `step` to Newton's, as a share of each weight. */
static void find_step(problem *p, double barrier) {
    size_t n = p->models;
    memset(p->hessian, 0, n * n * sizeof *p->hessian);
    for (size_t m = 0; m < n; m++) {
        p->step[m] = barrier - (double)p->rows * p->weights[m];
        p->hessian[m * n + m] = barrier;
    }
    for (const double *row = p->densities; row < p->densities + (size_t)p->rows * n; row += n) {
        double mixed = 0;
        for (size_t m = 0; m < n; m++) mixed += p->shares[m] = row[m] * p->weights[m];
        for (size_t m = 0; m < n; m++) {
            p->step[m] += p->shares[m] /= mixed;
            for (size_t k = 0; k <= m; k++) p->hessian[m * n + k] += p->shares[m] * p->shares[k];
        }
    }
    gsl_matrix_view hessian = gsl_matrix_view_array(p->hessian, n, n);
    gsl_vector_view step = gsl_vector_view_array(p->step, n);
    gsl_linalg_pcholesky_decomp(&hessian.matrix, &p->order);
    gsl_linalg_pcholesky_svx(&hessian.matrix, &p->order, &step.vector);
}

/* A step that changes no weight by more than half of itself always descends. */
static void minimise(problem *p, double barrier, double tolerance) {
    double longest = INFINITY;
    for (int turn = 0; turn < MOST_STEPS && longest > tolerance; turn++) {
        find_step(p, barrier);
        longest = 0;
        for (size_t m = 0; m < p->models; m++) longest = fmax(longest, fabs(p->step[m]));
        for (size_t m = 0; m < p->models; m++)
            p->weights[m] *= 1 + p->step[m] * fmin(1, 0.5 / longest);
    }
}

static void solve(problem *p) {
    for (size_t m = 0; m < p->models; m++) p->weights[m] = 1;
    for (int i = 0; p->rows > 0 && i < BARRIERS; i++)
        minimise(p, (double)p->rows * pow(0.1, i), i + 1 < BARRIERS ? 0.2 : 0.01);
    double sum = 0;
    for (size_t m = 0; m < p->models; m++) sum += p->weights[m];
    for (size_t m = 0; m < p->models; m++) p->weights[m] /= sum;
}

kiln_status kiln_stacking_weights(const double *const *log_densities, int models, int64_t rows,
                                  double *weights) {
    problem p = {.models = (size_t)models,
                 .densities = kiln_doubles((rows + models + 2) * models),
                 .order = {(size_t)models, calloc((size_t)models, sizeof(size_t))}};
    bool has_room = p.densities && p.order.data;
    if (has_room) {
        p.weights = weights;
        p.shares = p.densities + rows * models;
        p.step = p.shares + models;
        p.hessian = p.step + models;
        take_densities(&p, log_densities, rows);
        solve(&p);
    }
    free(p.densities);
    free(p.order.data);
    return has_room ? KILN_OK : kiln_fail_memory();
}
