/* A fit, as the files of inference/ share it. */
#ifndef KILN_INFERENCE_SVI_H
#define KILN_INFERENCE_SVI_H

#include "inference/job.h"
#include "inference/schedule.h"

enum { KILN_KEPT_STRINGS = 3 };

struct kiln_svi {
    kiln_svi_options options; /* settled */
    kiln_warnings warnings;
    kiln_job job;
    kiln_svi_facts facts;
    kiln_schedule schedule;
    double *marks; /* of the average at its midpoint; see drift.h */
    double *losses;
    int64_t steps, capacity;
    int64_t chunk;       /* how many steps to take between two looks at the clock */
    bool broken;         /* a device or a worker failed in a run, so the state is unknown */
    kiln_values *frozen; /* once a checkpoint has needed them */
    char *strings[KILN_KEPT_STRINGS]; /* copies that the options point to */
    double next_save;                 /* by the clock */
};

/* A fit whose parameters are at their initial values, for a checkpoint to replace. */
kiln_svi *kiln_svi_create_unstarted(const kiln_svi_options *options);
/* Gives the workers the schedule's rate, and the step from which they average. */
kiln_status kiln_svi_set_dials(kiln_svi *fit);

/* Traces into the plan, and returns what a step minimises. */
kiln_tensor kiln_svi_step_loss(kiln_plan *plan, const kiln_svi_options *options, bool whitened);
/* The `build` of a job that trains. */
kiln_status kiln_svi_build(kiln_plan *plan, const kiln_job *job);
/* Of a planned job. The strings last as long as it does. `schedule` may be NULL. */
kiln_status kiln_svi_gather_facts(const kiln_job *job, kiln_svi_facts *facts, kiln_text *schedule);

/* Clears the thread's error, and fails unless the fit can be used. */
kiln_status kiln_svi_begin_call(const kiln_svi *fit);

/* The fit's variables as a point for the reference interpreter; free `bindings` afterwards. */
kiln_status kiln_svi_bind(const kiln_svi *fit, const kiln_values *variables, kiln_point *point);

/* Records why the fit's next step is not finite, and returns KILN_FAILED. */
kiln_status kiln_svi_diagnose(kiln_svi *fit);

#endif
