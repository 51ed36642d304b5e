/* How far an automatic guide's averaged means and scales still move, in its own standard
 * deviations. Under minibatches the losses are too noisy to show that. */
#ifndef KILN_INFERENCE_SVI_DRIFT_H
#define KILN_INFERENCE_SVI_DRIFT_H

#include "inference/runtime/job.h"
#include "inference/svi/step.h"

/* A mean and a log standard deviation for each watched element; the count may be 0. */
int64_t kiln_drift_snapshot_size(const kiln_job *job);
kiln_status kiln_drift_snapshot(kiln_job *job, double *values);
/* Whether the second half of the average agrees with the first, at whose end `midpoint` was taken.
 */
kiln_status kiln_drift_test(kiln_job *job, const double *midpoint, bool *steady);

#endif
