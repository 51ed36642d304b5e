/* Comparing a sampler's draws with one of posteriordb's reference posteriors. */
#ifndef KILN_BENCH_SAMPLING_ACCURACY_H
#define KILN_BENCH_SAMPLING_ACCURACY_H

#include "bench/posteriors/posteriors.h"

/* The worst over the reference's quantities. */
typedef struct accuracy {
    double mean_error; /* in combined Monte Carlo standard errors */
    double sd_error;   /* relative */
    double r_hat;
    double ess; /* bulk or tail, whichever is less */
    int64_t divergences;
    bool passes; /* the errors are within 4 and 10%, and R-hat is under 1.01 */
} accuracy;

/* False, after printing why, if a quantity is not among the draws. */
bool accuracy_measure(const posterior *of, const kiln_draws *draws, accuracy *found);

#endif
