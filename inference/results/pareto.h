/* Pareto smoothing of importance ratios (Vehtari, Simpson, Gelman, Yao and Gabry, 2024). */
#ifndef KILN_INFERENCE_RESULTS_PARETO_H
#define KILN_INFERENCE_RESULTS_PARETO_H

#include <kiln/diagnostics.h>

/* Fewer draws leave a tail too short to fit. */
enum { KILN_FEWEST_RATIOS = 25 };

/* How many of the largest ratios smoothing needs: the tail, and the one below it. */
int64_t kiln_pareto_needs(int64_t draws);

/* `largest` holds that many log ratios in ascending order, the last being finite. `smoothed` gets
 * their replacements. Returns the tail's shape k. Nothing is changed if the ratios are as good as
 * equal, and k is then 0; nor if a few stand far above ties, and k is then infinite. */
double kiln_pareto_smooth(const double *largest, int64_t count, double *smoothed);

/* Replaces log ratios by their smoothed weights, which add up to 1. */
kiln_status kiln_pareto_weights(double *ratios, int64_t count, double *k);

#endif
