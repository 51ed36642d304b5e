/* What the distributions and constraints over categories, vectors and matrices share. Vectors lie
 * along the last axis. */
#ifndef KILN_DISTRIBUTIONS_COMMON_VECTORS_H
#define KILN_DISTRIBUTIONS_COMMON_VECTORS_H

#include "distributions/common/common.h"
#include "tensor/special.h"

#include <kiln/functions.h>
#include <kiln/linear_algebra.h>
#include <kiln/multivariate.h>

/* A set of vectors or matrices; `call` is blamed for a size below 1. */
kiln_constraint kiln_sized_set(const char *call, const kiln_constraint_type *type, int64_t size);
/* The size of the last axis of an argument that must be a vector or a matrix, and not empty. */
int64_t kiln_event_size(const kiln_family *family, const kiln_tensor *arguments, int index);
/* An argument that is one number, or has a last axis of size 1, as vectors of that size. */
kiln_tensor kiln_spread_to_vector(kiln_tensor t, int64_t size);

kiln_tensor kiln_row_sum(kiln_tensor t);     /* keeps the axis, with size 1 */
kiln_tensor kiln_shift_right(kiln_tensor t); /* 0, and then all but the last element */
/* Logarithms, of which that of 0 passes on no gradient: a table's unused entries would give 0/0. */
kiln_tensor kiln_log_of_weights(kiln_tensor weights);
/* A softmax that stays above 0, and whose logarithm is exact even where it would underflow. */
kiln_tensor kiln_positive_shares(kiln_tensor logits);
/* Zero, with the gradient of t. */
kiln_tensor kiln_slope_only(kiln_tensor t);

/* A user's `probs`, divided by their sum as in Pyro, unless that is known to be 1. */
kiln_tensor kiln_rescaled(kiln_tensor probs);

/* The first place at which the running sum of the weights reaches that share of their total. */
kiln_tensor kiln_place_of_share(kiln_tensor weights, kiln_tensor share);
/* Those of the places 0, 1, ... under the probabilities. */
kiln_tensor kiln_mean_place(kiln_tensor probs);
kiln_tensor kiln_variance_of_place(kiln_tensor probs);

/* For the formulas that twin families share: an argument that is KILN_PROBS in one of them and
 * KILN_LOGITS in the other, as probabilities or as their logarithms. */
#define KILN_PROBS                                                                                 \
    { "probs", KILN_RULE_SIMPLEX, .event_rank = 1 }
#define KILN_LOGITS                                                                                \
    { "logits", KILN_RULE_LOGARITHM, .self_checking = true, .event_rank = 1 }
bool kiln_is_logits(const kiln_tensor *arguments, int index);
kiln_tensor kiln_probs_in(const kiln_tensor *arguments, int index);
kiln_tensor kiln_log_probs_in(const kiln_tensor *arguments, int index);

#endif
