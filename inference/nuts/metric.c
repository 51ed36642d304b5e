/* Applying a metric. */
#include "inference/nuts/metric.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

kiln_status kiln_metric_init(kiln_metric *metric, kiln_metric_kind kind, const kiln_space *space) {
    int64_t most = kind == KILN_DENSE      ? space->dimension
                   : kind == KILN_LOW_RANK ? KILN_MOST_LOW_RANK
                                           : 0;
    *metric =
        (kiln_metric){.kind = kind, .scales = kiln_doubles((most + 1) * space->size + 2 * most)};
    if (!metric->scales) return KILN_FAILED;
    metric->directions = metric->scales + space->size;
    metric->stretches = metric->directions + most * space->size;
    metric->weights = metric->stretches + most;
    return KILN_OK;
}

void kiln_metric_free(kiln_metric *metric) { free(metric->scales); }

/* One unit from the mean of a normal, the gradient is one over the variance. */
void kiln_metric_guess(kiln_metric *metric, const kiln_space *space, const double *point) {
    const double *gradient = kiln_gradient(space, point);
    metric->rank = 0;
    for (int64_t i = 0; i < space->size; i++)
        metric->scales[i] = 1 / sqrt(fmax(fabs(gradient[i]), 1));
}

double kiln_metric_log_volume(const kiln_metric *metric, kiln_space *space) {
    double sum = 0;
    for (int64_t i = space->counted; i < space->size; i++) sum += log(metric->scales[i]);
    for (int k = 0; k < metric->rank; k++)
        sum += kiln_space_once(space, log1p(metric->stretches[k]));
    kiln_space_sum(space, &sum, 1);
    return sum;
}

/* Multiplies by the symmetric factor of A, in place. */
static void stretch(const kiln_metric *metric, kiln_space *space, double *vector) {
    int64_t size = space->size;
    for (int k = 0; k < metric->rank; k++)
        metric->weights[k] = kiln_space_dot(space, metric->directions + k * size, vector);
    kiln_space_sum(space, metric->weights, metric->rank);
    for (int k = 0; k < metric->rank; k++) {
        const double weight = metric->weights[k] * metric->stretches[k];
        const double *direction = metric->directions + k * size;
#pragma omp simd
        for (int64_t i = 0; i < size; i++) vector[i] += weight * direction[i];
    }
}

void kiln_metric_move(const kiln_metric *metric, kiln_space *space, double step,
                      const double *momentum, double *position, double *scratch) {
    if (metric->rank) {
        momentum = memcpy(scratch, momentum, (size_t)space->size * sizeof *scratch);
        stretch(metric, space, scratch);
    }
#pragma omp simd
    for (int64_t i = 0; i < space->size; i++) position[i] += step * metric->scales[i] * momentum[i];
}

void kiln_metric_force(const kiln_metric *metric, kiln_space *space, const double *gradient,
                       double *force) {
#pragma omp simd
    for (int64_t i = 0; i < space->size; i++) force[i] = metric->scales[i] * gradient[i];
    if (metric->rank) stretch(metric, space, force);
}
