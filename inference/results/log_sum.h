/* Sums of exponentials, which neither overflow nor underflow, for likelihoods and their ratios. */
#ifndef KILN_INFERENCE_RESULTS_LOG_SUM_H
#define KILN_INFERENCE_RESULTS_LOG_SUM_H

#include <stdint.h>

/* How far the logarithms of a sum's terms may lie from its origin, with no risk of overflow. */
enum { KILN_NEAR_ORIGIN = 300 };

/* `scaled` times exp(`origin`); {0} is empty. A NaN stays. */
typedef struct kiln_log_sum {
    double origin, scaled;
} kiln_log_sum;

/* These take and give logarithms. */
void kiln_log_sum_add(kiln_log_sum *sum, double term);
void kiln_log_sum_add_all(kiln_log_sum *sum, const double *terms, int64_t count);
void kiln_log_sums_add(kiln_log_sum *sums, const double *terms, int64_t count); /* one to each */
double kiln_log_sum_total(kiln_log_sum sum);

/* exp(value - origin) of each, in vectors. */
void kiln_exponentials(const double *values, int64_t count, double origin, double *to);

#endif
