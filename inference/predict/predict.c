/* Prediction and log likelihoods: draws whose latents come from the prior or from a posterior. */
#include "inference/predict/posterior.h"

#include "base/float_environment.h"
#include "inference/predict/simulate.h"
#include "inference/results/log_sum.h"

#include <inttypes.h>
#include <math.h>

static kiln_status build_prior(kiln_computation *plan, const kiln_job *job, const void *context) {
    (void)context;
    if (kiln_computation_begin(plan, &job->options, false, true) == KILN_OK)
        plan->model = kiln_tracer_run(plan->tracer, (kiln_run_spec){.model = job->options.model});
    return kiln_add_drawn_sites(plan, job);
}

int64_t kiln_posterior_draw_count(kiln_posterior *posterior, int64_t asked) {
    int64_t held = posterior->draws ? kiln_posterior_count(posterior) : KILN_PREDICTED_DRAWS;
    int64_t count = asked                                            ? asked
                    : posterior->question == KILN_PREDICT_LIKELIHOOD ? held
                                                                     : KILN_PREDICTED_DRAWS;
    if (held < count && held < KILN_PREDICTED_DRAWS && posterior->question != KILN_PREDICT_GUIDE)
        kiln_warn(&posterior->warnings,
                  "%s holds only %" PRId64 " draws of its latents, which are used repeatedly",
                  posterior->name, held);
    kiln_check_draw_count(count);
    return count;
}

kiln_draws *kiln_posterior_result(kiln_posterior *posterior) {
    kiln_draws *draws = kiln_draws_create();
    if (!draws) return NULL;
    draws->source = !posterior->draws                                ? KILN_FROM_PRIOR
                    : posterior->question == KILN_PREDICT_LIKELIHOOD ? KILN_FROM_LIKELIHOOD
                                                                     : KILN_FROM_PREDICTION;
    if (posterior->draws) draws->basis = kiln_training_share(posterior->draws->training);
    draws->warnings = posterior->warnings;
    posterior->warnings = (kiln_warnings){0};
    return draws;
}

kiln_draws *kiln_posterior_draws(kiln_posterior *posterior, int64_t count, int64_t budget) {
    /* A prediction's noise must not repeat that behind the guide's draws, which it is given. */
    const kiln_draw_source prior = {.build = build_prior, .purpose = "draws"},
                           fitted = {
                               posterior,        kiln_replay_build,       kiln_replay_start,
                               kiln_replay_feed, KILN_PREDICTION_PURPOSE, .exact_moments = true};
    kiln_draws *draws = kiln_posterior_result(posterior);
    if (!draws) return NULL;
    kiln_simulate(draws, (kiln_job){.options = posterior->options, .warnings = &draws->warnings},
                  posterior->draws ? &fitted : &prior, count, budget);
    if (posterior->draws && !kiln_failed()) kiln_posterior_note_draws(posterior, count, draws);
    return kiln_draws_unless_failed(draws);
}

static kiln_draws *answer(const kiln_predict_options *options, kiln_prediction_kind question) {
    kiln_posterior posterior;
    kiln_draws *draws = NULL;
    int64_t count = 0;
    if (kiln_posterior_open(&posterior, options, question, &count) == KILN_OK)
        count = kiln_posterior_draw_count(&posterior, count);
    if (!kiln_failed()) draws = kiln_posterior_draws(&posterior, count, KILN_DRAW_BUDGET);
    kiln_posterior_close(&posterior);
    return draws;
}

kiln_draws *kiln_predict_with(const kiln_predict_options *options) {
    KILN_DEFAULT_FENV;
    return answer(options, KILN_PREDICT_SITES);
}

kiln_draws *kiln_log_likelihood_with(const kiln_predict_options *options) {
    KILN_DEFAULT_FENV;
    return answer(options, KILN_PREDICT_LIKELIHOOD);
}

double kiln_drawn_lppd(const kiln_drawn_site *site) {
    KILN_DEFAULT_FENV;
    enum { RUN = 256 };
    if (!site) return NAN;
    const kiln_log_sum *means = ((const kiln_drawn *)site)->likelihoods;
    double total = 0;
    for (int64_t i = 0; means && i < site->element_count; i++)
        total += kiln_log_sum_total(means[i]);
    for (int64_t first = 0; !means && first < site->element_count; first += RUN) {
        int64_t count = site->element_count - first < RUN ? site->element_count - first : RUN;
        kiln_log_sum sums[RUN] = {{0}};
        for (int64_t draw = 0; draw < site->draw_count; draw++)
            kiln_log_sums_add(sums, site->draws + draw * site->element_count + first, count);
        for (int64_t i = 0; i < count; i++)
            total += kiln_log_sum_total(sums[i]) - log((double)site->draw_count);
    }
    return total;
}
