/* What the files of distributions share: their construction, and pieces of formulas. */
#ifndef KILN_DISTRIBUTIONS_COMMON_COMMON_H
#define KILN_DISTRIBUTIONS_COMMON_COMMON_H

#include "ppl/distribution/distribution.h"

#include <math.h>

#define KILN_LOG_PI 1.14472988584940017414
#define KILN_LOG_SQRT_2PI 0.91893853320467274178

/* A distribution of a family with a fixed support. */
#define KILN_DISTRIBUTION(family, ...)                                                             \
    kiln_distribution_make(family, (const kiln_tensor[]){__VA_ARGS__}, (kiln_constraint){0})

/* Parts of a kiln_family, whose file has named each formula after its field. */
#define KILN_DENSITY_AND_MOMENTS .log_prob = log_prob, .mean = mean, .variance = variance
#define KILN_LOG_TAILS .log_cdf = log_cdf, .log_survival = log_survival
/* A family on the real line whose only arguments are `loc` and `scale`. */
#define KILN_LOCATION_SCALE                                                                        \
    .arguments = {{"loc", KILN_RULE_FINITE, .self_checking = true},                                \
                  {"scale", KILN_RULE_POSITIVE, .self_checking = true}},                           \
    .reparameterized = true, .location_scale = true, .support = kiln_real

/* The value, with elements outside the closed range replaced by one inside it. The check of the
 * support then gives minus infinity there, where the formula would have made it NaN. */
kiln_tensor kiln_kept_within(kiln_tensor value, double low, double high);

/* weight * logarithm, where 0 times the logarithm of 0 is 0. */
kiln_tensor kiln_weighted_log(kiln_tensor weight, kiln_tensor logarithm);

/* A family's `icdf`, by a search of its distribution function. */
kiln_tensor kiln_searched_icdf(const kiln_tensor *arguments, kiln_tensor probability);

#endif
