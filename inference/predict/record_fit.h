/* Making the training record of a fit, by any algorithm. */
#ifndef KILN_INFERENCE_PREDICT_RECORD_FIT_H
#define KILN_INFERENCE_PREDICT_RECORD_FIT_H

#include "inference/results/fit_record.h"
#include "inference/runtime/job.h"

/* What an optimizer has made of the model. */
typedef struct kiln_optimized {
    kiln_job *job; /* started; it holds the parameters */
    int64_t step;
    const kiln_values *frozen; /* NULL unless they are known already */
    bool by_chains;            /* the draws are not its guide's, but those of MCMC from there */
} kiln_optimized;

/* `fit` is NULL for MCMC without one, in which parameters have their constrained values in
 * `held`, or else their initial ones. MCMC thins a huge site's draws. All processes call it. NULL
 * on failure. */
kiln_training *kiln_training_record(const kiln_run_options *options, const kiln_optimized *fit,
                                    const kiln_data *held);

/* Ends a `build` whose outputs are the traced kiln_frozen values. */
kiln_status kiln_add_frozen_outputs(kiln_computation *plan);
/* Starts such a job and runs it once, so that each worker reads only its own rows. NULL on failure.
 */
kiln_values *kiln_compute_frozen(kiln_job job);

/* From rows.c: whether the site lies in a plate of the rows that the model observes. */
bool kiln_site_has_rows(const kiln_trace *model, const kiln_site *site, bool or_scan);

#endif
