/* How far an automatic guide's averaged means and spreads still move, in its own deviations. Under
 * minibatches the losses are too noisy to show that. */
#ifndef KILN_INFERENCE_SVI_DRIFT_H
#define KILN_INFERENCE_SVI_DRIFT_H

#include "inference/runtime/job.h"
#include "inference/svi/step.h"

/* A mean and a log deviation for each watched element; the count may be 0. */
int64_t kiln_drift_mark_count(const kiln_job *job);
kiln_status kiln_drift_mark(kiln_job *job, double *marks);
/* Whether the second half of the average agrees with the first, at whose end `marks` were made. */
kiln_status kiln_drift_judge(kiln_job *job, const double *marks, bool *steady);

#endif
