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

#endif
