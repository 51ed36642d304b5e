/* What the combinators share: access to their base, its checks, and its quantiles. */
#ifndef KILN_DISTRIBUTIONS_COMBINATORS_BASE_H
#define KILN_DISTRIBUTIONS_COMBINATORS_BASE_H

#include "distributions/common/common.h"

#include <kiln/combinators.h>

/* The base of the combinator whose formula got these arguments. */
static inline kiln_distribution kiln_base_of(const kiln_tensor *arguments) {
    return kiln_dist_holding(arguments)->children[0];
}

static inline bool kiln_is_discrete(kiln_distribution distribution) {
    return kiln_constraint_is_discrete(distribution.density->support);
}

/* What a combinator asks of its base. */
enum { KILN_NEEDS_NUMBERS = 1, KILN_NEEDS_CDF = 2, KILN_NEEDS_NO_ATOMS = 4 };
/* NULL, with an error that names `call`, if the base is invalid or lacks any of `needs`. */
const kiln_dist *kiln_base_check(const char *call, kiln_distribution base, int needs);

kiln_shape kiln_event_shape(const kiln_dist *density);
/* The same distribution, marked as having point masses unless it is discrete. */
kiln_distribution kiln_with_atoms(kiln_distribution distribution);

/* A support's bound as a tensor, infinite if there is none. */
kiln_tensor kiln_low_of(kiln_constraint support);
kiln_tensor kiln_high_of(kiln_constraint support);
/* The least set of numbers, whole or real as both are, that holds the two. */
kiln_constraint kiln_hull(kiln_constraint a, kiln_constraint b);
kiln_constraint kiln_overlap(kiln_constraint a, kiln_constraint b); /* the largest in both */

/* A log probability, with no gradient where it is minus infinity: there it might be NaN. */
kiln_tensor kiln_without_impossible(kiln_tensor log_prob);

/* The least x with log P(X <= x) >= `log_below`, which is that with log P(X > x) <= `log_above`.
 * Each keeps its own tail accurate; one may be {0}. x is known to lie `within` those bounds. A
 * continuous one has a pathwise gradient. */
kiln_tensor kiln_quantile(kiln_distribution of, kiln_tensor log_below, kiln_tensor log_above,
                          kiln_constraint within);
/* kiln_icdf, or that search if the distribution has no inverse. */
kiln_tensor kiln_quantile_at(kiln_distribution of, kiln_tensor probability);

#endif
