/* One trace of a model on a posterior's draws, as the files that make and examine it share it. All
 * that it points to lives in its graph. */
#ifndef KILN_INFERENCE_PREDICT_SUBSTITUTE_H
#define KILN_INFERENCE_PREDICT_SUBSTITUTE_H

#include "inference/predict/posterior.h"
#include "tensor/graph/statistics.h"

typedef struct kiln_replayed_latent {
    const kiln_site *site;
    const kiln_value *entry; /* in the record of the training */
    kiln_tensor fitted;      /* stands for a stored draw; {0} if the site is redrawn whole */
    /* With kept outcomes, if any of it is drawn: stands for values that replace the draws. */
    kiln_tensor chosen;
    const kiln_site *proposal; /* the guide's site, if that draws it */
    int axis;       /* that of its rows or steps, or else one whose size has changed; or -1 */
    bool is_series; /* those are steps, or rows that reach one another */
} kiln_replayed_latent;

typedef struct kiln_replay {
    const kiln_posterior *posterior;
    int64_t pretended_rows; /* as in kiln_tracer */
    kiln_tracer *tracer;
    const kiln_trace *model;
    const kiln_trace *proposal;      /* the guide's, if the posterior proposes */
    const kiln_plate *proposed_rows; /* the plate of the latents that it draws, or NULL */
    int64_t chunk;                   /* of a program: its particles */
    int count;
    kiln_replayed_latent *latents;
    /* Reductions over an axis that has grown, and the same over the part that the fit had. */
    int restricted_count;
    kiln_tensor *reductions, *restricted;
} kiln_replay;

/* The distributions' arguments at some of the sites, each with its site's name. */
typedef struct kiln_site_inputs {
    kiln_tensor_list tensors;
    const char **names;
} kiln_site_inputs;

typedef enum kiln_site_choice {
    KILN_EVERY_SAMPLE,
    KILN_OUTCOMES,
    KILN_OUTCOME_ARRAYS /* those that are not a single number */
} kiln_site_choice;

/* ---- substitute.c ---- */

/* Traces into the plan's graph, which is current. The caller sets the first two fields. */
kiln_status kiln_replay_trace(kiln_replay *run, kiln_computation *plan);
/* The same in a graph of its own, which lasts while `examine` runs; false if the trace fails. */
bool kiln_replay_examine(kiln_replay run, bool (*examine)(const kiln_replay *run, void *context),
                         void *context);
/* A factor that the question scores counts as an outcome, with its value as the input. */
kiln_site_inputs kiln_replay_inputs(const kiln_replay *run, kiln_site_choice which);
kiln_tensor kiln_fitted_placeholder(const kiln_site *site, kiln_shape shape);
/* How many positions the fit had along the latent's `axis`. */
int64_t kiln_fitted_length(const kiln_replayed_latent *latent);

/* ---- answers.c ---- */

/* The sites that are asked for, in order of name, each with its draw or its log likelihood. */
typedef struct kiln_answers {
    int count;
    const kiln_site **sites;
    kiln_tensor *values;
} kiln_answers;

kiln_answers kiln_replay_answers(const kiln_replay *run);
/* An observation, or a factor among the rows, which is a likelihood by hand. */
bool kiln_site_is_scored(const kiln_trace *model, const kiln_site *site);

/* ---- importance.c ---- */

/* Sets `proposes`, after the survey. */
kiln_status kiln_choose_proposal(kiln_posterior *posterior);
kiln_status kiln_trace_proposal(kiln_replay *run); /* before the model */
/* Gives a latent that is to be redrawn the guide's value, if that has one. */
void kiln_draw_from_proposal(kiln_replay *run, kiln_site *site, kiln_replayed_latent *latent);
/* Whether the site lies in `proposed_rows`. */
bool kiln_is_importance_sampled(const kiln_replay *run, const kiln_site *site);
/* A factor that stands for all such outcomes, with each row's log weight; NULL on failure. */
const kiln_site *kiln_importance_site(const kiln_replay *run);

/* ---- substitute_program.c ---- */

/* The fitted latents at `count` draws, which serve every trace of the model; NULL on failure. */
double *kiln_replay_copy_draws(const kiln_replay *run, int64_t count);
/* Makes each tensor `count` draws of itself. The graph borrows that `copy`, and the record. */
void kiln_replay_on_draws(const kiln_replay *run, const double *copy, int64_t count,
                          int tensor_count, kiln_tensor *tensors);
/* A variable that the host fills with a chunk of values; returns the particle's own. */
kiln_tensor kiln_replay_variable(kiln_computation *plan, const kiln_replay *run, const char *name,
                                 kiln_shape shape);
/* Loads the posterior's draws of those numbers, one for each particle. */
kiln_status kiln_replay_load(kiln_job *job, const kiln_posterior *posterior, const int64_t *joint);

/* ---- series.c ---- */

/* Marks in `series` the redrawn latents whose rows reach one another; returns whether any do. */
bool kiln_find_series(const kiln_replay *run, bool *series);
/* Fails unless the data goes on from that to which a series was fitted. */
kiln_status kiln_check_series(const kiln_replay *run, kiln_warnings *warnings);
/* Fills in `reductions` and `restricted`, so that new levels or steps change no fitted one. */
kiln_status kiln_restrict_reductions(kiln_replay *run);
kiln_tensor kiln_replay_restricted(const kiln_replay *run, kiln_tensor t); /* with those in it */

/* ---- row_statistics.c ---- */

/* Fails if a row's prediction depends on a statistic that new data has changed. */
kiln_status kiln_check_statistics(const kiln_replay *run, kiln_warnings *warnings);

/* ---- resampling.c ---- */

typedef struct kiln_resampling kiln_resampling;

/* NULL, and no error, if the kept outcomes tell nothing of the latents that are drawn. */
kiln_resampling *kiln_resampling_plan(const kiln_replay *run);
/* What replaces a latent's `chosen`, which is all gaps unless it is resampled. */
kiln_tensor kiln_resampling_choice(const kiln_resampling *resampling, kiln_computation *plan,
                                   const kiln_replay *run, int latent);
/* The tensors that resampling reads, which come after the sites among the plan's outputs. */
int kiln_resampling_outputs(const kiln_resampling *resampling, const char *const **names,
                            const kiln_tensor **tensors);
/* Chooses the chunk's latents, if the plan resamples any. `joint` has each particle's draw of the
 * posterior, which this may change. The caller loads those. */
kiln_status kiln_resample(kiln_job *job, const kiln_posterior *posterior, int64_t first,
                          int64_t *joint);

#endif
