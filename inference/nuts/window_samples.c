/* Collecting the points of a warm-up window. */
#include "inference/nuts/metric.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The whole points that a low-rank metric keeps take at most 128 MB, unless that is too few. */
enum { LOW_RANK_NUMBERS = 1 << 23, LEAST_KEPT = 64, USUAL_KEPT = 512 };

static int64_t capacity_for(kiln_metric_kind kind, double dimension) {
    if (kind == KILN_DIAGONAL) return 0;
    if (kind == KILN_DENSE) return (int64_t)fmax(USUAL_KEPT, 4 * dimension);
    return (int64_t)fmax(LEAST_KEPT, fmin(USUAL_KEPT, LOW_RANK_NUMBERS / dimension));
}

kiln_status kiln_points_init(kiln_points *points, kiln_metric_kind kind, const kiln_space *space,
                             int64_t longest) {
    int64_t capacity = capacity_for(kind, (double)space->dimension), size = space->size;
    *points = (kiln_points){.capacity = (int)(capacity < longest ? capacity : longest)};
    for (int side = 0; side < 2; side++) {
        points->means[side] = kiln_doubles((points->capacity + 2) * size);
        if (!points->means[side]) return KILN_FAILED;
        points->squares[side] = points->means[side] + size;
        points->samples[side] = points->squares[side] + size;
    }
    return KILN_OK;
}

void kiln_points_free(kiln_points *points) {
    for (int side = 0; side < 2; side++) free(points->means[side]);
}

void kiln_points_restart(kiln_points *points, const kiln_space *space, int64_t length) {
    points->count = points->kept = 0;
    points->spacing = points->capacity ? (length - 1) / points->capacity + 1 : 1;
    for (int side = 0; side < 2; side++)
        memset(points->means[side], 0, 2 * (size_t)space->size * sizeof(double));
}

void kiln_points_add(kiln_points *points, const kiln_space *space, const double *point) {
    bool keep = points->count++ % points->spacing == 0 && points->kept < points->capacity;
    double share = 1 / (double)points->count;
    for (int side = 0; side < 2; side++) {
        const double *x = side ? kiln_gradient(space, point) : point;
        double *mean = points->means[side], *squares = points->squares[side];
#pragma omp simd
        for (int64_t i = 0; i < space->size; i++) { /* Welford's recurrence */
            double step = x[i] - mean[i];
            mean[i] += share * step;
            squares[i] += step * (x[i] - mean[i]);
        }
        if (keep)
            memcpy(points->samples[side] + points->kept * space->size, x,
                   (size_t)space->size * sizeof *x);
    }
    points->kept += keep;
}
