/* Constraints: the sets in which latents and parameters lie. A fit works on unconstrained numbers
 * and maps them into the set. */
#ifndef KILN_CONSTRAINTS_H
#define KILN_CONSTRAINTS_H

#include <kiln/tensor.h>

/* Made by the calls below, inside a model; its fields are private. {0} means none was given. */
typedef struct kiln_constraint {
    const struct kiln_constraint_type *type;
    kiln_tensor low, high;
    int64_t size;
} kiln_constraint;

KILN_API kiln_constraint kiln_real(void);
KILN_API kiln_constraint kiln_positive(void);
KILN_API kiln_constraint kiln_unit_interval(void);
/* Bounds broadcast against the value, and may be latent. */
KILN_API kiln_constraint kiln_greater_than(kiln_tensor low);
KILN_API kiln_constraint kiln_less_than(kiln_tensor high);
KILN_API kiln_constraint kiln_interval(kiln_tensor low, kiln_tensor high);

/* Vectors of `size` numbers, along the last axis. */
KILN_API kiln_constraint kiln_simplex(int64_t size); /* not negative, and adding up to 1 */
KILN_API kiln_constraint kiln_ordered(int64_t size); /* increasing */
KILN_API kiln_constraint kiln_positive_ordered(int64_t size);
KILN_API kiln_constraint kiln_zero_sum(int64_t size);

/* Matrices of `size` rows and columns, along the last two axes. The first two are the Cholesky
 * factors of correlation and of covariance matrices. */
KILN_API kiln_constraint kiln_corr_cholesky(int64_t size);
KILN_API kiln_constraint kiln_lower_cholesky(int64_t size);
KILN_API kiln_constraint kiln_positive_definite(int64_t size);

/* Whole numbers: the supports of discrete families. They have no unconstrained form. */
KILN_API kiln_constraint kiln_binary(void); /* 0 or 1 */
KILN_API kiln_constraint kiln_counts(void); /* 0, 1, 2, ... */
/* From `low` to `high`, both included; either may be infinite. */
KILN_API kiln_constraint kiln_integer_interval(kiln_tensor low, kiln_tensor high);

#define kiln_greater_than(low) kiln_greater_than(KILN_TENSOR(low))
#define kiln_less_than(high) kiln_less_than(KILN_TENSOR(high))
#define kiln_interval(low, high) kiln_interval(KILN_TENSOR(low), KILN_TENSOR(high))
#define kiln_integer_interval(low, high) kiln_integer_interval(KILN_TENSOR(low), KILN_TENSOR(high))

#endif
