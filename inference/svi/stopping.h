/* When the learning rate drops, when iterates are averaged, and when a fit has converged. These
 * depend on the steps and never on the time, so they are the same for any workers, and however the
 * steps were divided between calls. */
#ifndef KILN_INFERENCE_SVI_STOPPING_H
#define KILN_INFERENCE_SVI_STOPPING_H

#include "inference/runtime/job.h"
#include "inference/svi/step.h"

/* What follows from the model and the options. */
typedef struct kiln_stopping_config {
    double first_rate;
    bool drops, averages;
    bool newton; /* the steps are a multilevel guide's, which need few of them */
    /* Stretches every window: more than 1 for declared parameters, which move slowly, and for
     * minibatches, which make the losses noisy and the visits to a row rare. */
    double patience;
    int64_t epoch;    /* steps in which minibatches cover the data */
    int64_t annealed; /* the step from which kiln_step() no longer changes the model or guide */
    int64_t earliest; /* that, or the end of the optimizer's schedule if it is later */
} kiln_stopping_config;

typedef struct kiln_stopping {
    kiln_stopping_config config;
    double rate;
    int drops_left;
    int64_t stage_start; /* the step at which the rate last dropped */
    int64_t next_review; /* the next step at which anything can change */
    bool converged;
    double best;         /* the lowest loss that any window has surely had */
    double setback;      /* how far above that the latest window surely is */
    double average_from; /* the step from which iterates are averaged, or infinity */
} kiln_stopping;

kiln_stopping_config kiln_stopping_config_of(const kiln_computation *plan,
                                             const kiln_svi_options *options);
int64_t kiln_default_max_steps(const kiln_stopping_config *config);
kiln_stopping kiln_stopping_make(kiln_stopping_config config);
/* Brings a new rule's first review forward, for a fit that starts beside its optimum. */
void kiln_stopping_expect_soon(kiln_stopping *stopping);

/* The step at which the average that is on trial is half done, or -1. */
int64_t kiln_stopping_midpoint(const kiln_stopping *stopping);
/* Holds every review that is due once `steps` losses are known. An average is accepted only if it
 * is `steady`: if its halves agree. */
kiln_status kiln_stopping_review(kiln_stopping *stopping, const double *losses, int64_t steps,
                                 bool steady);

/* Begins a new stage at `step`, unconverged, since the losses before it are of another fit. */
void kiln_stopping_reopen(kiln_stopping *stopping, int64_t step);

/* The state that a checkpoint holds, under these names. */
enum { KILN_STOPPING_NUMBERS = 8 };
extern const char *const kiln_stopping_names[KILN_STOPPING_NUMBERS];
void kiln_stopping_store(const kiln_stopping *stopping, double numbers[KILN_STOPPING_NUMBERS]);
/* False if no fit could be in that state after `steps` steps. */
bool kiln_stopping_restore(kiln_stopping *stopping, const double numbers[KILN_STOPPING_NUMBERS],
                           int64_t steps);

/* ---- drift.c: how far an automatic guide's averaged means and scales still move, in its own
 * standard deviations. Under minibatches the losses are too noisy to show that. ---- */

/* In units of float32's last place, the standard deviation below which its rounding does harm. */
enum { KILN_LEAST_PLACES = 32 };

/* A mean and a log standard deviation for each watched element; the count may be 0. */
int64_t kiln_drift_snapshot_size(const kiln_job *job);
kiln_status kiln_drift_snapshot(kiln_job *job, double *values);
/* Whether the second half of the average agrees with the first, at whose end `midpoint` was taken.
 */
kiln_status kiln_drift_test(kiln_job *job, const double *midpoint, bool *steady);
/* Adds the names of the few latents that have moved most since a snapshot, if any has moved far. */
kiln_status kiln_drift_name(kiln_job *job, const double *earlier, kiln_text *names);
/* Whether float32 could not resolve some element of a snapshot. */
bool kiln_drift_is_unresolved(const kiln_job *job, const double *snapshot);

#endif
