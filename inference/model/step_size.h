/* Tuning a sampler's step size by Nesterov's dual averaging of its logarithm. */
#ifndef KILN_INFERENCE_MODEL_STEP_SIZE_H
#define KILN_INFERENCE_MODEL_STEP_SIZE_H

#include <math.h>
#include <stdint.h>

typedef struct kiln_averaging {
    double centre, shortfall, mean;
    int64_t count;
} kiln_averaging;

/* Hoffman and Gelman (2014) centre on ten times the first step, which in windows as short as ours
 * would waste most of the transitions. */
static inline kiln_averaging kiln_averaging_from(double step) {
    return (kiln_averaging){.centre = log(step), .mean = log(step)};
}

/* The step to try next, after one whose acceptance fell short of the target by so much. The
 * constants are those of Hoffman and Gelman. */
static inline double kiln_averaging_next(kiln_averaging *a, double shortfall) {
    const double shrinkage = 0.05, delay = 10, forgetting = 0.75;
    double count = (double)++a->count;
    a->shortfall += (shortfall - a->shortfall) / (count + delay);
    double log_step = a->centre - sqrt(count) / shrinkage * a->shortfall;
    a->mean += pow(count, -forgetting) * (log_step - a->mean);
    return exp(log_step);
}

/* The step to keep. */
static inline double kiln_averaged_step(const kiln_averaging *a) { return exp(a->mean); }

#endif
