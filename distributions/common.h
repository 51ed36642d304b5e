/* What the files of distributions share: discrete supports, noise, and pieces of formulas. */
#ifndef KILN_DISTRIBUTIONS_COMMON_H
#define KILN_DISTRIBUTIONS_COMMON_H

#include "ppl/distribution.h"

#include <math.h>

#define KILN_LOG_PI 1.14472988584940017414
#define KILN_LOG_SQRT_2PI 0.91893853320467274178

kiln_constraint kiln_binary(void); /* 0 or 1 */
kiln_constraint kiln_counts(void); /* 0, 1, 2, ... */

/* kiln_interval, which leaves it to its caller to refuse bounds in the wrong order. */
kiln_constraint kiln_between(kiln_tensor low, kiln_tensor high);

/* A distribution of a family with a fixed support. */
#define KILN_DISTRIBUTION(family, ...)                                                             \
    kiln_distribution_make(family, (const kiln_tensor[]){__VA_ARGS__}, (kiln_constraint){0})

/* Noise in the address's shape. A sampler that needs several numbers them by `part`. */
kiln_tensor kiln_uniform_noise(const kiln_noise_address *at, int part);
kiln_tensor kiln_normal_noise(const kiln_noise_address *at, int part);
kiln_tensor kiln_log_gamma_noise(const kiln_noise_address *at, int part, kiln_tensor concentration);
kiln_tensor kiln_poisson_noise(const kiln_noise_address *at, int part, kiln_tensor rate);

/* The value, with elements outside the closed range replaced by one inside it. The check of the
 * support then gives minus infinity there, where the formula would have made it NaN. */
kiln_tensor kiln_kept_within(kiln_tensor value, double low, double high);

/* weight * logarithm, where 0 times the logarithm of 0 is 0. */
kiln_tensor kiln_weighted_log(kiln_tensor weight, kiln_tensor logarithm);

#endif
