/* The metric, as the linear map A that makes a standard normal look like the posterior:
 *
 *     A = diag(scales) (I + sum over k of stretches[k] u[k] u[k]')
 *
 * for orthonormal directions u. The sampler's momenta are standard normal, and A A' is what others
 * call the inverse mass matrix. The three kinds differ only in how many directions they have and
 * where they look for them, so all are split among workers as the coordinates are. */
#ifndef KILN_INFERENCE_NUTS_METRIC_H
#define KILN_INFERENCE_NUTS_METRIC_H

#include "inference/model/space.h"

typedef enum kiln_metric_kind { KILN_DIAGONAL, KILN_LOW_RANK, KILN_DENSE } kiln_metric_kind;

enum { KILN_MOST_LOW_RANK = 48 };

typedef struct kiln_metric {
    kiln_metric_kind kind;
    int rank;
    double *scales, *stretches;
    double *directions; /* `rank` vectors */
    double *weights;    /* scratch, one for each direction */
} kiln_metric;

/* ---- metric.c ---- */

/* Free it even on failure. */
kiln_status kiln_metric_init(kiln_metric *metric, kiln_metric_kind kind, const kiln_space *space);
void kiln_metric_free(kiln_metric *metric);
/* A first guess, from the gradient at one point. */
void kiln_metric_guess(kiln_metric *metric, const kiln_space *space, const double *point);

/* The log of the determinant of A. */
double kiln_metric_log_volume(const kiln_metric *metric, kiln_space *space);

/* position += step A momentum. `scratch` is a vector. */
void kiln_metric_move(const kiln_metric *metric, kiln_space *space, double step,
                      const double *momentum, double *position, double *scratch);
/* force = A' gradient. */
void kiln_metric_force(const kiln_metric *metric, kiln_space *space, const double *gradient,
                       double *force);

/* ---- window_samples.c ---- */

/* Points that a metric is estimated from. Each of its pairs is of positions and of gradients. */
typedef struct kiln_points {
    int64_t count;
    double *means[2], *squares[2]; /* the latter: sums of squared deviations */
    int kept, capacity;
    int64_t spacing;    /* every so many is kept whole */
    double *samples[2]; /* `kept` vectors */
} kiln_points;

/* Free it even on failure. */
kiln_status kiln_points_init(kiln_points *points, kiln_metric_kind kind, const kiln_space *space,
                             int64_t longest);
void kiln_points_free(kiln_points *points);
/* Forgets all, and expects at most `length` more. */
void kiln_points_restart(kiln_points *points, const kiln_space *space, int64_t length);
void kiln_points_add(kiln_points *points, const kiln_space *space, const double *point);

/* ---- estimate.c ---- */

/* Fits the metric to the points, which it overwrites. */
kiln_status kiln_metric_estimate(kiln_metric *metric, kiln_space *space, kiln_points *points);

#endif
