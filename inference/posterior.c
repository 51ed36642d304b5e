/* Opening a posterior, from memory or a folder, and the public calls that draw from one. */
#include "inference/posterior.h"

#include "inference/forward.h"
#include "tensor/float_environment.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { USUAL_DRAWS = 1000 };

static bool has_parameters(const kiln_training *training) {
    for (int i = 0; i < training->arrays->count; i++)
        if (kiln_training_name(&training->arrays->items[i], "param")) return true;
    return false;
}

/* Draws by another program come without a record, so the data at hand must stand for its own. */
static kiln_training *assume_training(kiln_posterior *posterior, const char *folder) {
    kiln_training *training = kiln_training_record(&posterior->options, NULL, NULL);
    if (training && has_parameters(training)) kiln_fail("the model's parameters are unknown");
    kiln_error_prepend("%s has no " KILN_TRAINING_FILE ", which svi and nuts write: ", folder);
    kiln_warn(&posterior->warnings,
              "%s has no " KILN_TRAINING_FILE
              ", so its draws are taken to come from this very data",
              folder);
    return training;
}

static kiln_status read_folder(kiln_posterior *posterior, const char *folder) {
    struct stat about;
    if (stat(folder, &about) != 0)
        return kiln_fail("cannot open the fit %s: %s", folder, strerror(errno));
    if (!S_ISDIR(about.st_mode))
        return kiln_fail("the fit %s is a file; give the folder that --out named", folder);
    if (kiln_folder_has_draws(folder) != KILN_OK) return KILN_FAILED;
    kiln_draws *draws = posterior->read = kiln_draws_create();
    kiln_text path = {0};
    kiln_text_add(&path, "%s/" KILN_TRAINING_FILE, folder);
    if (draws && !kiln_failed())
        draws->training = access(path.chars, F_OK) == 0 ? kiln_training_read(path.chars)
                                                        : assume_training(posterior, folder);
    kiln_text_free(&path);
    posterior->draws = draws;
    return kiln_failed() || !draws ? KILN_FAILED
                                   : kiln_read_latents(folder, draws->training, draws);
}

static kiln_status check_source(const kiln_predict_options *given, kiln_question question) {
    if (given->fit && given->posterior) return kiln_fail("give .fit or .posterior, not both");
    if (given->posterior && !given->posterior->training)
        return kiln_fail(".posterior must be the draws of a fit, not those of a prediction");
    if (given->fit || given->posterior) return KILN_OK;
    if (question == KILN_ASK_LIKELIHOOD || given->keep_latents || given->keep_observed)
        return kiln_fail("there is no posterior; give a folder as .fit, or draws as .posterior");
    return KILN_OK;
}

static kiln_status prepare(kiln_posterior *posterior, const kiln_predict_options *given) {
    posterior->name = given->fit ? given->fit : "the fit";
    posterior->draws = given->posterior;
    if (given->fit && read_folder(posterior, given->fit) != KILN_OK) return KILN_FAILED;
    posterior->training = posterior->draws->training;
    posterior->rows = kiln_rows_or_zero(given->data);
    if (kiln_posterior_match(posterior) != KILN_OK) return KILN_FAILED;
    if (given->keep_latents && posterior->changed)
        return kiln_fail("the fitted latents of rows can be kept only on the training data, but "
                         "'%s' has changed",
                         posterior->changed);
    bool scores = posterior->question == KILN_ASK_LIKELIHOOD;
    posterior->keep_latents = given->keep_latents || (scores && !posterior->changed);
    posterior->keep_observed = given->keep_observed;
    return KILN_OK;
}

kiln_status kiln_posterior_open(kiln_posterior *posterior, const kiln_predict_options *options,
                                kiln_question question, int64_t *count) {
    *posterior = (kiln_posterior){.question = question};
    kiln_predict_options given;
    if (kiln_begin_call() != KILN_OK ||
        kiln_options_copy(&given, sizeof given, options) != KILN_OK ||
        check_source(&given, question) != KILN_OK)
        return KILN_FAILED;
    *count = given.draws;
    posterior->options = (kiln_svi_options){.model = given.model,
                                            .context = given.context,
                                            .data = given.data,
                                            .device = given.device,
                                            .workers = given.workers,
                                            .precision = given.precision,
                                            .seed = given.seed};
    if (kiln_options_settle(&posterior->options) != KILN_OK) return KILN_FAILED;
    if (!given.fit && !given.posterior) return KILN_OK;
    return kiln_processes_agree(prepare(posterior, &given), 0, "fits");
}

void kiln_posterior_close(kiln_posterior *posterior) {
    for (kiln_fitted_column *each = posterior->columns, *next; each; each = next) {
        next = each->next;
        free((void *)each->labels);
        free(each->recoding);
        free(each);
    }
    kiln_draws_destroy(posterior->read);
    kiln_warnings_free(&posterior->warnings);
}

int64_t kiln_posterior_count(const kiln_posterior *posterior) {
    int64_t least = 0;
    for (int i = 0; i < kiln_draws_site_count(posterior->draws); i++) {
        const kiln_drawn_site *site = kiln_draws_at(posterior->draws, i);
        const kiln_value *entry = kiln_training_find(posterior->training, "latent", site->name);
        if (!entry || (entry->elements[0] != 0 && !posterior->keep_latents)) continue;
        if (least == 0 || site->draw_count < least) least = site->draw_count;
    }
    return least ? least : USUAL_DRAWS;
}

static kiln_draws *answer(const kiln_predict_options *options, kiln_question question) {
    kiln_posterior posterior;
    kiln_draws *draws = NULL;
    int64_t count = 0;
    if (kiln_posterior_open(&posterior, options, question, &count) == KILN_OK) {
        int64_t held = posterior.draws ? kiln_posterior_count(&posterior) : USUAL_DRAWS;
        if (count == 0) count = question == KILN_ASK_SITES ? USUAL_DRAWS : held;
        if (held < count && held < USUAL_DRAWS)
            kiln_warn(&posterior.warnings,
                      "%s holds only %" PRId64 " draws of its latents, which are used repeatedly",
                      posterior.name, held);
        draws = posterior.draws
                    ? kiln_replayed_draws(&posterior, count, KILN_DRAW_BUDGET)
                    : kiln_forward_draws(&posterior.options, NULL, count, KILN_DRAW_BUDGET);
    }
    kiln_posterior_close(&posterior);
    return draws;
}

kiln_draws *kiln_predict_with(const kiln_predict_options *options) {
    KILN_DEFAULT_FENV;
    return answer(options, KILN_ASK_SITES);
}

kiln_draws *kiln_log_likelihood_with(const kiln_predict_options *options) {
    KILN_DEFAULT_FENV;
    return answer(options, KILN_ASK_LIKELIHOOD);
}
