/* A scaling: a matrix A such that a surface is about as curved as a standard normal's in the
 * coordinates A^-1 x. It is diagonal, but for one lower triangular block. It is measured from
 * differences of gradients, over a stated `reach` in those coordinates. */
#ifndef KILN_INFERENCE_SVI_INIT_CURVATURE_H
#define KILN_INFERENCE_SVI_INIT_CURVATURE_H

#include "inference/svi/init/smoothed.h"

/* Over half a deviation, the differences see past kinks and float32's rounding. */
#define KILN_USUAL_REACH 0.5

typedef struct kiln_scaling {
    int64_t size;
    double *units; /* the diagonal; in the block, what it would be without the block */
    int64_t dense_count;
    int64_t *dense; /* the block's coordinates */
    double *factor; /* the block, row-major */
    bool definite;  /* the block's curvature was positive in every direction */
} kiln_scaling;

/* Without a block. Free it even after a failure. */
kiln_status kiln_scaling_init(kiln_scaling *scaling, int64_t size);
void kiln_scaling_free(kiln_scaling *scaling);
/* Free the copy even after a failure. */
kiln_status kiln_scaling_copy(kiln_scaling *copy, const kiln_scaling *scaling);
/* Makes the block, from the units. The coordinates are copied. */
kiln_status kiln_scaling_join(kiln_scaling *scaling, const int64_t *coordinates, int64_t count);

/* Improves the units, and drops the block. */
kiln_status kiln_scaling_equilibrate(kiln_scaling *scaling, kiln_surface *surface,
                                     const double *point);
/* Improves the block, in at most `passes` passes of two evaluations for each of its coordinates. */
kiln_status kiln_scaling_measure(kiln_scaling *scaling, kiln_surface *surface, const double *point,
                                 int passes, double reach);

/* A v and A' v; `out` is not v. */
void kiln_scaling_apply(const kiln_scaling *scaling, const double *v, double *out);
void kiln_scaling_apply_transposed(const kiln_scaling *scaling, const double *v, double *out);
/* Of the first `count` coordinates, among which are the block's. */
double kiln_scaling_log_det(const kiln_scaling *scaling, int64_t count);
/* Each coordinate's deviation under the covariance A A'. */
void kiln_scaling_deviations(const kiln_scaling *scaling, double *deviations);

#endif
