/* What the distributions and constraints that involve square matrices share. */
#ifndef KILN_DISTRIBUTIONS_COMMON_MATRICES_H
#define KILN_DISTRIBUTIONS_COMMON_MATRICES_H

#include "distributions/common/vectors.h"

kiln_tensor kiln_times_transpose(kiln_tensor matrix); /* A A' */
kiln_tensor kiln_log_det_of_triangle(kiln_tensor lower);
/* The vector on the diagonal, what `below` has beneath it, and 0 above. */
kiln_tensor kiln_triangle_of(kiln_tensor diagonal, kiln_tensor below);

/* For the formulas that twin families share: an argument that is KILN_COVARIANCE in one of them
 * and KILN_SCALE_TRIL in the other, as either. */
#define KILN_COVARIANCE                                                                            \
    { "covariance", KILN_RULE_POSITIVE_DEFINITE, .event_rank = 2 }
#define KILN_SCALE_TRIL                                                                            \
    { "scale_tril", KILN_RULE_LOWER_CHOLESKY, .event_rank = 2 }
kiln_tensor kiln_covariance_in(const kiln_tensor *arguments, int index);
kiln_tensor kiln_scale_tril_in(const kiln_tensor *arguments, int index);

#endif
