/* Fitting a generalised Pareto distribution to the largest importance ratios, and smoothing them.
 */
#include "inference/results/pareto.h"

#include "base/float_environment.h"
#include "inference/results/log_sum.h"
#include "inference/results/results.h"

#include <float.h>
#include <gsl/gsl_sort_double.h>
#include <inttypes.h>
#include <kiln/diagnostics.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SHORTEST_TAIL = 5, LEAST_GRID = 30, PRIOR_COUNT = 10 };

/* Ratios are harmless, whatever shape their tail seems to have, if their logarithms lie this close.
 * Fewer than a tail's worth may stand further above the rest, which are then tied. */
static const double flat_tail = 0.01, flat_outliers = 1, finite_variance = 0.5;

int64_t kiln_pareto_needs(int64_t draws) {
    return (int64_t)ceil(fmin((double)draws / 5, 3 * sqrt((double)draws))) + 1;
}

double kiln_pareto_limit(int64_t draws) { return fmin(1 - 1 / log10((double)draws), 0.7); }

/* The likeliest shape for a given theta = -shape / scale: the mean of log(1 - theta x). Factors are
 * multiplied up between logarithms, since LOO asks for thousands of these for each observation. */
static double shape_for(double theta, const double *excess, int64_t count) {
    enum { SIDE_BY_SIDE = 4, SAFE_EXPONENT = 1000 };
    /* The last factor lies furthest from 1. */
    double furthest = 1 - theta * excess[count - 1], sum = 0;
    if (!(furthest > 0 && furthest < INFINITY)) return log(furthest);
    int bits = abs(ilogb(furthest)) + 1, run = bits < SAFE_EXPONENT ? SAFE_EXPONENT / bits : 1;
    for (int64_t i = 0; i < count;) {
        int64_t end = count - i < run ? count : i + run;
        double parts[SIDE_BY_SIDE] = {1, 1, 1, 1}, product = 1;
        for (; i + SIDE_BY_SIDE <= end; i += SIDE_BY_SIDE)
            for (int k = 0; k < SIDE_BY_SIDE; k++) parts[k] *= 1 - theta * excess[i + k];
        for (; i < end; i++) product *= 1 - theta * excess[i];
        sum += log(product * (parts[0] * parts[1]) * (parts[2] * parts[3]));
    }
    return sum / (double)count;
}

/* Zhang and Stephens (2009): the mean of theta over a grid of its prior's quantiles, weighted by
 * the profile likelihood. */
static double fit_theta(const double *excess, int64_t count) {
    int points = LEAST_GRID + (int)sqrt((double)count);
    double quartile = excess[(count + 2) / 4 - 1], best = -INFINITY, mass = 0, moment = 0;
    for (int i = 0; i < points; i++) {
        double theta = 1 / excess[count - 1] + (1 - sqrt(points / (i + 0.5))) / (3 * quartile);
        double shape = shape_for(theta, excess, count);
        double profile = (double)count * (log(-theta / shape) - shape - 1);
        if (!isfinite(profile)) continue;
        double lesser = exp(-fabs(profile - best));
        double faded = profile > best ? lesser : 1, weight = profile > best ? 1 : lesser;
        mass = mass * faded + weight;
        moment = moment * faded + weight * theta;
        best = fmax(best, profile);
    }
    return moment / mass;
}

double kiln_pareto_smooth(const double *largest, int64_t count, double *smoothed) {
    double top = largest[count - 1], cutoff = fmax(largest[0] - top, log(DBL_MIN));
    double threshold = 0; /* rounded as the tail is, so that none of that lies below it */
    kiln_exponentials(&cutoff, 1, 0, &threshold);
    int64_t first = 1;
    while (first < count && largest[first] - top <= cutoff) first++;
    int64_t length = count - first;
    double *tail = smoothed + first, theta = NAN, k = NAN;
    if (length >= SHORTEST_TAIL) {
        kiln_exponentials(largest + first, length, top, tail);
        for (int64_t i = 0; i < length; i++) tail[i] -= threshold;
        theta = fit_theta(tail, length);
        k = shape_for(theta, tail, length);
    }
    memcpy(smoothed, largest, (size_t)count * sizeof *largest);
    double scale = -k / theta;
    double range = top - largest[0];
    if (!isfinite(k) || !(scale > 0)) return range < flat_outliers ? 0 : INFINITY;

    k = ((double)length * k + PRIOR_COUNT * 0.5) / (double)(length + PRIOR_COUNT);
    if (k > finite_variance && range < flat_tail) return 0;
    for (int64_t i = 0; i < length; i++) {
        double hazard = -log1p(-((double)i + 0.5) / (double)length);
        double quantile = scale * (k == 0 ? hazard : expm1(k * hazard) / k);
        tail[i] = top + fmin(log(threshold + quantile), 0);
    }
    return k;
}

static void normalise(double *ratios, int64_t count) {
    double top = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++) top = fmax(top, ratios[i]);
    for (int64_t i = 0; i < count; i++) total += ratios[i] = exp(ratios[i] - top);
    for (int64_t i = 0; i < count; i++) ratios[i] /= total;
}

kiln_status kiln_pareto_weights(double *ratios, int64_t count, double *k) {
    int64_t needed = kiln_pareto_needs(count);
    KILN_SCOPED size_t *order = kiln_calloc((size_t)count, sizeof *order);
    KILN_SCOPED double *largest = kiln_doubles(2 * needed);
    kiln_status status = order && largest ? KILN_OK : kiln_fail_memory();
    if (order && largest) {
        gsl_sort_index(order, ratios, 1, (size_t)count);
        const size_t *places = order + count - needed;
        double *smoothed = largest + needed;
        for (int64_t i = 0; i < needed; i++) largest[i] = ratios[places[i]];
        *k = kiln_pareto_smooth(largest, needed, smoothed);
        for (int64_t i = 0; i < needed; i++) ratios[places[i]] = smoothed[i];
        normalise(ratios, count);
    }
    return status;
}

kiln_status kiln_pareto_k(const double *log_ratios, int64_t count, double *k) {
    KILN_DEFAULT_FENV;
    kiln_error_clear();
    if (!log_ratios || !k) return kiln_fail("kiln_pareto_k needs log ratios, and a place for k");
    if (count < KILN_FEWEST_RATIOS)
        return kiln_fail("Pareto k needs at least %d draws, not %" PRId64, KILN_FEWEST_RATIOS,
                         count);
    bool any = false;
    for (int64_t i = 0; i < count; i++) {
        if (!(log_ratios[i] < INFINITY))
            return kiln_fail("kiln_pareto_k: log ratio %" PRId64 " is %g", i, log_ratios[i]);
        any |= isfinite(log_ratios[i]) != 0;
    }
    if (!any) return kiln_fail("kiln_pareto_k: every ratio is zero");
    KILN_SCOPED double *copy = kiln_doubles(count);
    if (!copy) return KILN_FAILED;
    memcpy(copy, log_ratios, (size_t)count * sizeof *copy);
    return kiln_pareto_weights(copy, count, k);
}
