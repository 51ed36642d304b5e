/* When the rate drops and when a fit has converged. Both follow from the losses alone, so they are
 * the same for any workers, and however the steps were divided between calls. */
#ifndef KILN_INFERENCE_SCHEDULE_H
#define KILN_INFERENCE_SCHEDULE_H

#include "inference/plan.h"

typedef struct kiln_schedule {
    double rate;
    int drops_left;
    double patience;     /* stretches every window */
    int64_t stage_start; /* the step at which the rate last dropped */
    int64_t next_review; /* the next step at which anything can change */
    bool converged;
    double best;    /* the lowest loss that any window has surely had */
    double setback; /* how far above that the latest window surely is */
} kiln_schedule;

/* The default's rate at the start. */
#define KILN_FIRST_RATE 0.1

/* A `constant_rate` of 0 asks for the default. */
kiln_schedule kiln_schedule_make(double constant_rate, double patience);
/* More than 1 for declared parameters, which move slowly, and for minibatches, which make the
 * losses noisy and the visits to a row rare. */
double kiln_schedule_patience(const kiln_plan *plan, double constant_rate);

/* Holds every review that is due once `steps` losses are known. */
kiln_status kiln_schedule_review(kiln_schedule *schedule, const double *losses, int64_t steps);

/* Begins a new stage at `step`, unconverged, since the losses before it are of another fit. */
void kiln_schedule_reopen(kiln_schedule *schedule, double constant_rate, int64_t step);

/* The state that a checkpoint holds, under these names. */
enum { KILN_SCHEDULE_NUMBERS = 7 };
extern const char *const kiln_schedule_names[KILN_SCHEDULE_NUMBERS];
void kiln_schedule_store(const kiln_schedule *schedule, double numbers[KILN_SCHEDULE_NUMBERS]);
/* False if no schedule could be in that state after `steps` steps. */
bool kiln_schedule_restore(kiln_schedule *schedule, const double numbers[KILN_SCHEDULE_NUMBERS],
                           int64_t steps);

#endif
