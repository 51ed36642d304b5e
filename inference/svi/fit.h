/* A fit, as the files of this folder share it. */
#ifndef KILN_INFERENCE_SVI_FIT_H
#define KILN_INFERENCE_SVI_FIT_H

#include "inference/runtime/job.h"
#include "inference/svi/atlas.h"
#include "inference/svi/step.h"
#include "inference/svi/stopping.h"

enum { KILN_KEPT_STRINGS = 5 };

struct kiln_svi {
    kiln_svi_options options; /* validated */
    kiln_warnings warnings;
    kiln_job job;
    kiln_svi_facts facts;
    kiln_stopping stopping;
    double *midpoint;             /* a snapshot of the average when it was half done; see drift.c */
    struct kiln_surface *surface; /* of a Laplace guide, or NULL */
    bool off_mode;                /* its curvature is not positive */
    bool has_rivals;              /* the search for its start found other modes that matter */
    kiln_atlas atlas;             /* of those; a checkpoint does not hold it */
    double *losses;
    int64_t steps, capacity;
    int64_t chunk;             /* how many steps to take between two looks at the clock */
    bool broken;               /* a device or a worker failed in a run, so the state is unknown */
    kiln_values *frozen;       /* once a checkpoint has needed them */
    kiln_values *fingerprints; /* likewise */
    struct kiln_data *view;    /* of the caller's data, if the options point to one; or NULL */
    bool gave_up;              /* kiln_svi_converge has reached its last step */
    char *strings[KILN_KEPT_STRINGS]; /* copies that the options point to */
    double next_save;                 /* by the clock */
};

/* Refuses bad values and fills in the defaults. */
kiln_status kiln_svi_options_validate(kiln_svi_options *options);
kiln_run_options kiln_svi_run_options(const kiln_svi_options *options);
/* Unstarted jobs: one that trains, and borrows the options; and one on a fit's workers. */
kiln_job kiln_svi_job(const kiln_svi_options *options, kiln_warnings *warnings);
kiln_job kiln_svi_child_job(kiln_svi *fit,
                            kiln_status (*build)(kiln_computation *, const kiln_job *));

/* A fit whose parameters are at their initial values, for a checkpoint to replace.
 * `declared_supports` is as in kiln_svi_step. */
kiln_svi *kiln_svi_create_unstarted(const kiln_svi_options *options, bool declared_supports);
/* Sets the time of the next periodic save, after one that took so long. */
void kiln_svi_plan_next_save(kiln_svi *fit, double seconds_taken);
/* Gives the workers the learning rate, and the step from which they average. */
kiln_status kiln_svi_set_scalars(kiln_svi *fit);

/* Traces into the plan, and returns what a step minimises. */
kiln_tensor kiln_svi_step_loss(kiln_computation *plan, const kiln_job *job, bool whitened);
/* The `build` of a job that trains. */
kiln_status kiln_svi_build(kiln_computation *plan, const kiln_job *job);
/* Of a planned job. The strings last as long as it does. `schedule` may be NULL. */
kiln_status kiln_svi_gather_facts(const kiln_job *job, kiln_svi_facts *facts, kiln_text *schedule);

/* As kiln_svi_draws, but huge sites hold at most `budget` numbers. */
kiln_draws *kiln_svi_draws_within(kiln_svi *fit, int64_t count, int64_t budget);

/* Clears the thread's error, and fails unless the fit can be used. */
kiln_status kiln_svi_begin_call(const kiln_svi *fit);

/* The fit's variables as a point for the reference interpreter; free `bindings` afterwards. */
kiln_status kiln_svi_bind(const kiln_svi *fit, const kiln_values *variables, kiln_point *point);

/* Records as an error why the fit's next step is not finite, and tells if float64 would cure it. */
typedef enum kiln_fault { KILN_FAULT_OF_MODEL, KILN_FAULT_OF_FLOAT32 } kiln_fault;
kiln_fault kiln_svi_explain_failure(kiln_svi *fit);
/* From to_float64.c: moves the fit, with all its state, to new float64 programs. Whatever pointed
 * into its plans is then invalid. */
kiln_status kiln_svi_to_float64(kiln_svi *fit);

#endif
