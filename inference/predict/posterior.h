/* A posterior as prediction sees it: draws of the latents from any method, the record of their
 * training, and how the data at hand differs from that. */
#ifndef KILN_INFERENCE_PREDICT_POSTERIOR_H
#define KILN_INFERENCE_PREDICT_POSTERIOR_H

#include "inference/predict/record_fit.h"
#include "io/binary/mapping.h"

#include <kiln/query.h>

enum { KILN_PREDICTED_DRAWS = 1000 };         /* by default */
#define KILN_PREDICTION_PURPOSE "predictions" /* for kiln_seed_for */

typedef enum kiln_prediction_kind {
    KILN_PREDICT_SITES,      /* draws of every site, observed ones too */
    KILN_PREDICT_LIKELIHOOD, /* each observation's log probability */
    KILN_PREDICT_GUIDE /* draws of the guide's sites; it stands in the options' place of the model
                        */
} kiln_prediction_kind;

typedef struct kiln_posterior {
    kiln_prediction_kind question;
    kiln_run_options options; /* validated */
    const char *name;         /* for messages */
    const kiln_draws *draws;
    kiln_draws *read;    /* the same, if they came from a folder */
    kiln_mapping mapped; /* the file in which those may lie */
    const kiln_training *training;
    kiln_fitted_column *columns;
    const char *changed; /* the first array that is not as it was in training, or NULL */
    bool keep_latents, keep_observed;
    bool proposes;    /* the guide draws the latents of the rows; see importance.c */
    bool with_scales; /* the likelihood of a site with a scale is followed by that scale */
    bool *series; /* for each array of the record: a latent of the rows that is kept all the same */
    int64_t rows;
    kiln_warnings warnings;
    void (*progress)(const kiln_progress *progress, void *progress_context); /* or NULL */
    void *progress_context;
} kiln_posterior;

/* ---- posterior.c ---- */

/* Begins a public call. With neither .fit nor .posterior only `options` is set, and the draws are
 * NULL; that is an error for a likelihood. `count` gets .draws. Close the result either way. */
kiln_status kiln_posterior_open(kiln_posterior *posterior, const kiln_predict_options *options,
                                kiln_prediction_kind question, int64_t *count);
/* The same, but it needs a posterior, and does not look at the data. */
kiln_status kiln_posterior_load(kiln_posterior *posterior, const kiln_predict_options *options,
                                kiln_prediction_kind question, int64_t *count);
void kiln_posterior_close(kiln_posterior *posterior);
/* Whether the latent with that entry in the record is among `series`. */
bool kiln_posterior_has_series(const kiln_posterior *posterior, const kiln_value *entry);
/* How many joint draws there are of the latents that are not redrawn. */
int64_t kiln_posterior_count(const kiln_posterior *posterior);
/* Which of the `held` ones the draw `at` of `count` takes: they are spread evenly, or reused. */
static inline int64_t kiln_joint_draw(int64_t held, int64_t at, int64_t count) {
    return (count <= held ? at * held / count : at) % held;
}
/* How many of the latent's own draws lie from one joint draw to the next. */
int64_t kiln_posterior_stride(const kiln_posterior *posterior, const kiln_drawn_site *site);
/* Copies a latent's values at the first `taken` of `count` draws. */
void kiln_posterior_copy(const kiln_posterior *posterior, const kiln_drawn_site *site,
                         int64_t taken, int64_t count, double *to);

/* ---- read_posterior.c ---- */

/* Sets `read` and `draws` from a folder of results. If `wanted` is not 0, it may read
 * only the draws that kiln_replay_feed would take to make that many. */
kiln_status kiln_posterior_read(kiln_posterior *posterior, const char *folder, int64_t wanted);

/* ---- new_data.c ---- */

/* Sets `columns` and `changed`, and warns of unseen levels. */
kiln_status kiln_posterior_match(kiln_posterior *posterior);
kiln_status kiln_warn_of_unseen(kiln_warnings *warnings, const char *column,
                                kiln_label_list labels);
/* Warns of arrays that the traced model may index by codes, which unseen levels leave unsorted. */
void kiln_posterior_check_order(const kiln_posterior *posterior, kiln_tracer *tracer);

/* ---- substitute.c and substitute_program.c ---- */

/* Sets `series`, and fails if the model cannot be carried over to the data at hand. */
kiln_status kiln_replay_survey(kiln_posterior *posterior);

/* Traces into the current graph, and gives the prediction of one site, in which step s reads the
 * posterior's draw s, modulo their count, from where it lies. The draws outlive the graph. */
kiln_tensor kiln_replay_in_place(const kiln_posterior *posterior, const char *name);
void kiln_restore_frozen(const kiln_training *training, kiln_tracer *tracer); /* before a run */
/* A posterior's calls as a kiln_draw_source, whose context it is. The draws that are fed are spread
 * evenly over those that there are. */
kiln_status kiln_replay_build(kiln_computation *plan, const kiln_job *job, const void *context);
kiln_status kiln_replay_start(kiln_job *job, const void *context);
kiln_status kiln_replay_feed(kiln_job *job, const void *context, int64_t first, int64_t count);

/* ---- scored_draws.c ---- */

/* Sets `basis_chains` and `scored_at` in a result of that many draws. */
void kiln_posterior_note_draws(const kiln_posterior *posterior, int64_t count, kiln_draws *result);

/* ---- predict.c ---- */

/* The default for 0. It warns if the posterior has too few. */
int64_t kiln_posterior_draw_count(kiln_posterior *posterior, int64_t asked);
/* A result with no sites yet, which takes over the warnings. */
kiln_draws *kiln_posterior_result(kiln_posterior *posterior);
/* Answers the question, from the prior if there are no draws. */
kiln_draws *kiln_posterior_draws(kiln_posterior *posterior, int64_t count, int64_t budget);

/* ---- loo.c ---- */

/* kiln_loo, holding about `budget` numbers at a time. */
kiln_values *kiln_loo_within(const kiln_predict_options *options, int64_t budget);

#endif
