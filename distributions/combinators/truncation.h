/* A distribution between two bounds, as its quantiles and moments need it. */
#ifndef KILN_DISTRIBUTIONS_COMBINATORS_TRUNCATION_H
#define KILN_DISTRIBUTIONS_COMBINATORS_TRUNCATION_H

#include "distributions/combinators/base.h"
#include "tensor/special.h"

typedef struct kiln_truncation {
    kiln_distribution base;
    kiln_constraint support; /* what the bounds leave of the base's */
    int rank;                /* of the batch */
    /* The base's log probabilities before it, in it and after it; {0} where there is no bound. */
    kiln_tensor log_before, log_kept, log_after;
} kiln_truncation;

/* The point with these log shares of the kept probability on its two sides. */
kiln_tensor kiln_truncation_quantile(const kiln_truncation *truncation, kiln_tensor log_below,
                                     kiln_tensor log_above);
/* Between the bounds: the mean if `centre` is {0}, and else the mean square distance from it. */
kiln_tensor kiln_truncation_moment(const kiln_truncation *truncation, kiln_tensor centre);

#endif
