/* L-BFGS in a scaling's coordinates, with a bracketing line search. */
#include "inference/svi/init/lbfgs.h"

#include <math.h>
#include <string.h>

enum { PAIRS = 10, MOST_TRIALS = 30 };
static const double least_decrease = 1e-4, most_slope_left = 0.9;

/* The gradients, the direction and the pairs are in the scaling's coordinates. */
typedef struct descent {
    kiln_surface *surface;
    const kiln_scaling *scaling;
    int64_t size;
    double value, *point, *gradient;
    double *direction, *motion; /* the same direction, in the scaling's and in the surface's */
    double *trial, *trial_gradient, *raw_gradient;
    double *steps, *changes; /* rings of PAIRS vectors */
    int64_t pairs;           /* how many have been made */
} descent;

static double dot(const descent *d, const double *a, const double *b) {
    double sum = 0;
    for (int64_t i = 0; i < d->size; i++) sum += a[i] * b[i];
    return sum;
}

static void add_multiple(const descent *d, double *to, double factor, const double *v) {
    for (int64_t i = 0; i < d->size; i++) to[i] += factor * v[i];
}

static double evaluate(descent *d, const double *point, double *gradient) {
    double value = kiln_surface_at(d->surface, point, d->raw_gradient);
    kiln_scaling_apply_transposed(d->scaling, d->raw_gradient, gradient);
    return value;
}

static void choose_direction(descent *d) {
    int64_t first = d->pairs > PAIRS ? d->pairs - PAIRS : 0;
    double weights[PAIRS] = {0}, curvatures[PAIRS] = {0}, scale = 1;
    for (int64_t i = 0; i < d->size; i++) d->direction[i] = -d->gradient[i];
    for (int64_t pair = d->pairs - 1; pair >= first; pair--) {
        int64_t at = pair % PAIRS;
        const double *step = d->steps + at * d->size, *change = d->changes + at * d->size;
        curvatures[at] = dot(d, step, change);
        if (pair == d->pairs - 1) scale = curvatures[at] / dot(d, change, change);
        weights[at] = dot(d, step, d->direction) / curvatures[at];
        add_multiple(d, d->direction, -weights[at], change);
    }
    for (int64_t i = 0; i < d->size; i++) d->direction[i] *= scale;
    for (int64_t pair = first; pair < d->pairs; pair++) {
        int64_t at = pair % PAIRS;
        double back = dot(d, d->changes + at * d->size, d->direction) / curvatures[at];
        add_multiple(d, d->direction, weights[at] - back, d->steps + at * d->size);
    }
    kiln_scaling_apply(d->scaling, d->direction, d->motion);
}

static double try_length(descent *d, double length) {
    for (int64_t i = 0; i < d->size; i++) d->trial[i] = d->point[i] + length * d->motion[i];
    return evaluate(d, d->trial, d->trial_gradient);
}

/* Leaves the trial at a length that meets Wolfe's conditions, or at least gains, and returns that
 * length; else 0. Where rounding hides the gain, the slope decides (Hager and Zhang, 2005). */
static double search_line(descent *d, double slope, double *value) {
    double noise = d->surface->probe->rounding * fabs(d->value);
    double low = 0, high = INFINITY, length = 1;
    for (int trial = 0; trial < MOST_TRIALS && !kiln_failed(); trial++) {
        *value = try_length(d, length);
        double left = isfinite(*value) ? dot(d, d->trial_gradient, d->direction) / slope : NAN;
        bool gains = *value <= d->value + least_decrease * length * slope ||
                     (*value <= d->value + noise && left > -most_slope_left);
        if (gains && left <= most_slope_left) return length;
        *(gains && !isnan(left) ? &low : &high) = length;
        length = isinf(high) ? 4 * length : low > 0 ? (low + high) / 2 : length / 4;
    }
    if (low > 0) *value = try_length(d, low);
    return isfinite(*value) ? low : 0;
}

static bool take_step(descent *d) {
    choose_direction(d);
    double slope = dot(d, d->gradient, d->direction), value = 0;
    /* The slope is twice the gain that remains, or the squared distance in deviations. */
    if (!(-slope > 1e3 * d->surface->probe->rounding)) return false;
    double length = search_line(d, slope, &value);
    if (length == 0) return false;
    if (dot(d, d->trial_gradient, d->direction) > slope) {
        int64_t at = d->pairs++ % PAIRS * d->size;
        for (int64_t i = 0; i < d->size; i++) {
            d->steps[at + i] = length * d->direction[i];
            d->changes[at + i] = d->trial_gradient[i] - d->gradient[i];
        }
    }
    d->value = value;
    memcpy(d->point, d->trial, (size_t)d->size * sizeof *d->point);
    memcpy(d->gradient, d->trial_gradient, (size_t)d->size * sizeof *d->gradient);
    return true;
}

double kiln_descend(kiln_surface *surface, const kiln_scaling *scaling, double *point,
                    int64_t last_evaluation) {
    int64_t size = surface->size;
    KILN_SCOPED double *all = kiln_doubles((6 + 2 * PAIRS) * size);
    if (!all) return INFINITY;
    descent d = {.surface = surface,
                 .scaling = scaling,
                 .size = size,
                 .point = point,
                 .gradient = all,
                 .direction = all + size,
                 .motion = all + 2 * size,
                 .trial = all + 3 * size,
                 .trial_gradient = all + 4 * size,
                 .raw_gradient = all + 5 * size,
                 .steps = all + 6 * size,
                 .changes = all + (6 + PAIRS) * size};
    d.value = evaluate(&d, point, d.gradient);
    while (isfinite(d.value) && surface->probe->evaluations < last_evaluation && take_step(&d)) {
    }
    return d.value;
}
