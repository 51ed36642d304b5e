/* Opening a posterior, from memory or a folder. */
#include "inference/predict/posterior.h"

#include "inference/predict/substitute.h"
#include "inference/results/sealed_file.h"

#include <stdlib.h>
#include <string.h>

static kiln_status check_source(const kiln_predict_options *given, bool needs_fit) {
    if (given->fit && given->posterior) return kiln_fail("give .fit or .posterior, not both");
    if (given->posterior && !given->posterior->training)
        return kiln_fail(".posterior must be the draws of a fit, not those of a prediction");
    if (given->fit || given->posterior) return KILN_OK;
    if (needs_fit || given->keep_latents || given->keep_observed)
        return kiln_fail("there is no posterior; give a folder as .fit, or draws as .posterior");
    return KILN_OK;
}

/* Kiln 0.1.0 kept it only in a checkpoint, and its NUTS took 64 bits by default. */
static void adopt_precision(kiln_posterior *posterior, const char *folder) {
    double precision = kiln_training_fact(posterior->training, "precision");
    if (precision == 0 && kiln_training_fact(posterior->training, "thinned") != 0) precision = 64;
    if (precision == 0 && folder) precision = kiln_checkpoint_precision(folder);
    if (precision == 64) posterior->options.precision = 64;
}

static void warn_of_ending(kiln_posterior *posterior) {
    kiln_ending ending = posterior->draws->ending;
    if (ending != KILN_FINISHED)
        kiln_warn(&posterior->warnings,
                  "%s holds the draws of a run that %s, so these results "
                  "may be wrong",
                  posterior->name,
                  ending == KILN_INTERRUPTED ? "was interrupted" : "did not converge");
}

static kiln_status load(kiln_posterior *posterior, const kiln_predict_options *given) {
    posterior->name = given->fit ? given->fit : "the fit";
    posterior->draws = given->posterior;
    int64_t wanted = given->keep_observed ? 0 : given->draws;
    if (given->fit && kiln_posterior_read(posterior, given->fit, wanted) != KILN_OK)
        return KILN_FAILED;
    posterior->training = posterior->draws->training;
    if (!given->precision) adopt_precision(posterior, given->fit);
    warn_of_ending(posterior);
    return kiln_status_now();
}

static kiln_status meet_data(kiln_posterior *posterior, const kiln_predict_options *given) {
    posterior->rows = kiln_rows_or_zero(given->data);
    if (kiln_posterior_match(posterior) != KILN_OK) return KILN_FAILED;
    if (given->keep_latents && posterior->changed)
        return kiln_fail("the fitted latents of rows can be kept only on the training data, but "
                         "'%s' has changed",
                         posterior->changed);
    bool scores = posterior->question == KILN_PREDICT_LIKELIHOOD;
    posterior->keep_latents =
        given->keep_latents || ((scores || given->keep_observed) && !posterior->changed);
    posterior->keep_observed = given->keep_observed;
    if (kiln_replay_survey(posterior) != KILN_OK) return KILN_FAILED;
    return scores ? kiln_choose_proposal(posterior) : KILN_OK;
}

/* Two runs differ in every draw, so the last of each site tells them apart, without reading all. */
static uint64_t hash_folder(const kiln_posterior *posterior) {
    uint64_t hash = 0;
    for (int i = 0; posterior->read && kiln_process_count() > 1 && i < posterior->read->site_count;
         i++) {
        const kiln_drawn_site *site = &posterior->read->sites[i].site;
        if (site->draw_count == 0) continue;
        hash = kiln_hash_bytes(hash, site->draws + (site->draw_count - 1) * site->element_count,
                               (size_t)site->element_count * sizeof *site->draws);
    }
    return hash;
}

static kiln_status begin(kiln_posterior *posterior, kiln_predict_options *given,
                         const kiln_predict_options *options, bool needs_fit) {
    if (kiln_begin_call() != KILN_OK ||
        kiln_options_copy(given, sizeof *given, options) != KILN_OK ||
        check_source(given, needs_fit) != KILN_OK)
        return KILN_FAILED;
    if (posterior->question == KILN_PREDICT_GUIDE && !(given->model = given->guide))
        return kiln_fail("only a handwritten guide can encode rows; give the fit's as .guide");
    posterior->progress = given->progress;
    posterior->progress_context = given->progress_context;
    posterior->options = KILN_RUN_OPTIONS_OF(given);
    posterior->options.seed = given->seed;
    posterior->options.guide = given->guide;
    posterior->options.sites = given->sites;
    return kiln_run_options_validate(&posterior->options, 32);
}

kiln_status kiln_posterior_open(kiln_posterior *posterior, const kiln_predict_options *options,
                                kiln_prediction_kind question, int64_t *count) {
    *posterior = (kiln_posterior){.question = question};
    kiln_predict_options given = {0};
    if (begin(posterior, &given, options, question != KILN_PREDICT_SITES) != KILN_OK)
        return KILN_FAILED;
    *count = given.draws;
    if (!given.fit && !given.posterior) return KILN_OK;
    kiln_status status =
        load(posterior, &given) == KILN_OK ? meet_data(posterior, &given) : KILN_FAILED;
    return kiln_processes_agree(status, status == KILN_OK ? hash_folder(posterior) : 0, "fits");
}

kiln_status kiln_posterior_load(kiln_posterior *posterior, const kiln_predict_options *options,
                                kiln_prediction_kind question, int64_t *count) {
    *posterior = (kiln_posterior){.question = question};
    kiln_predict_options given = {0};
    if (begin(posterior, &given, options, true) != KILN_OK) return KILN_FAILED;
    if (given.keep_latents || given.keep_observed)
        return kiln_fail("only kiln_predict takes .keep_latents and .keep_observed");
    *count = given.draws;
    return load(posterior, &given);
}

void kiln_posterior_close(kiln_posterior *posterior) {
    for (kiln_fitted_column *each = posterior->columns, *next; each; each = next) {
        next = each->next;
        free((void *)each->labels);
        free(each->reading.recoding);
        free((void *)each->sorted);
        free(each);
    }
    free(posterior->series);
    kiln_draws_destroy(posterior->read);
    kiln_mapping_close(&posterior->mapped);
    kiln_warnings_free(&posterior->warnings);
}

bool kiln_posterior_has_series(const kiln_posterior *posterior, const kiln_value *entry) {
    return posterior->series && posterior->series[entry - posterior->training->arrays->items];
}

static bool is_redrawn(const kiln_posterior *posterior, const kiln_value *entry) {
    return entry->elements[0] != 0 && !posterior->keep_latents &&
           !kiln_posterior_has_series(posterior, entry);
}

int64_t kiln_posterior_count(const kiln_posterior *posterior) {
    int64_t least = 0;
    for (int i = 0; i < kiln_draws_site_count(posterior->draws); i++) {
        const kiln_drawn_site *site = kiln_draws_at(posterior->draws, i);
        const kiln_value *entry = kiln_training_find(posterior->training, "latent", site->name);
        if (!entry || is_redrawn(posterior, entry)) continue;
        if (least == 0 || site->draw_count < least) least = site->draw_count;
    }
    return least ? least : KILN_PREDICTED_DRAWS;
}

int64_t kiln_posterior_stride(const kiln_posterior *posterior, const kiln_drawn_site *site) {
    bool thinned = kiln_training_fact(posterior->training, "thinned") != 0;
    return thinned ? site->draw_count / kiln_posterior_count(posterior) : 1;
}

void kiln_posterior_copy(const kiln_posterior *posterior, const kiln_drawn_site *site,
                         int64_t taken, int64_t count, double *to) {
    int64_t held = kiln_posterior_count(posterior), elements = site->element_count;
    int64_t stride = kiln_posterior_stride(posterior, site);
    for (int64_t at = 0; at < taken; at++)
        memcpy(to + at * elements,
               site->draws + kiln_joint_draw(held, at, count) * stride * elements,
               (size_t)elements * sizeof *to);
}
