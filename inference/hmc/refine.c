/* Going on from a fit whose guide fails its check with a short run of chains. */
#include "inference/hmc/sampler.h"

#include "base/float_environment.h"
#include "inference/svi/check/check.h"
#include "inference/svi/guides/block.h"

#include <kiln/diagnostics.h>
#include <string.h>

static void copy_warnings(kiln_draws *to, const kiln_warnings *from) {
    for (int i = 0; to && i < from->count; i++) kiln_warn(&to->warnings, "%s", from->texts[i]);
}

static void warn_of_budget(kiln_draws *draws, const kiln_refine_options *o, const char *outcome) {
    kiln_warn(&draws->warnings, "%s; the command hmc%s%s goes further", outcome,
              o->stream ? " with --fit " : "", o->stream ? o->stream : "");
}

/* Chains need latents, and all the rows on the device. */
static bool is_worth_refining(const kiln_svi *fit, const kiln_values *check) {
    const kiln_value *passed = kiln_values_find(check, "passed");
    const kiln_autoguide *guide = fit->job.first.svi->automatic;
    return kiln_svi_made_own_choices(&fit->options) && guide && guide->count > 0 &&
           !fit->facts.streamed_steps &&
           (fit->has_rivals || (fit->gave_up && !fit->stopping.converged) ||
            (passed && passed->elements[0] == 0));
}

/* Gives no draws, and yet succeeds, if the budget is too small to begin with. */
static kiln_status run_chains(kiln_svi *fit, const kiln_refine_options *o, kiln_draws **result) {
    kiln_hmc *sampler =
        kiln_hmc_create(.fit = fit, .seed = fit->options.seed, .stream = o->stream,
                        .progress = o->progress, .progress_context = o->progress_context);
    if (!sampler) return KILN_FAILED;
    kiln_chain_settings *settings = &sampler->settings;
    if (o->draws > settings->count * settings->length)
        settings->length = (o->draws + settings->count - 1) / settings->count;
    sampler->refines = true;
    kiln_status status = kiln_chain_settings_check(settings);
    if (status == KILN_OK) status = kiln_hmc_run(sampler);
    bool drew = (status == KILN_OK || status == KILN_NOT_CONVERGED) && sampler->reviewed;
    kiln_draws *draws = drew ? kiln_hmc_draws(sampler) : NULL;
    copy_warnings(draws, &sampler->warnings);
    if (draws && sampler->cut_short)
        warn_of_budget(draws, o,
                       "refining the fit stopped at its budget, before the chains had mixed");
    kiln_hmc_destroy(sampler);
    *result = kiln_draws_unless_failed(draws);
    return status == KILN_CANCELLED ? status : kiln_status_now();
}

/* Chains that nobody asked for must not cost the fit's results. */
static kiln_draws *refine(kiln_svi *fit, const kiln_refine_options *o, const kiln_values *check) {
    bool asked = strcmp(o->when, "always") == 0;
    bool wanted = asked || (strcmp(o->when, "auto") == 0 && is_worth_refining(fit, check));
    kiln_draws *draws = NULL;
    kiln_status status = wanted ? run_chains(fit, o, &draws) : KILN_OK;
    if (draws || status == KILN_CANCELLED || (asked && status != KILN_OK)) return draws;
    kiln_saved_error cause;
    kiln_error_save(&cause);
    kiln_error_clear();
    draws = kiln_svi_draws(fit, o->draws);
    copy_warnings(draws, &check->warnings);
    if (draws && status != KILN_OK)
        kiln_warn(&draws->warnings, "these draws are the guide's, since the chains failed: %s",
                  cause.message);
    else if (draws && wanted)
        warn_of_budget(
            draws, o,
            "these draws are the guide's, since chains would cost far more than the fit did");
    return kiln_draws_unless_failed(draws);
}

/* A check that cannot be made must not cost the results. */
static kiln_values *check_of(kiln_svi *fit) {
    kiln_values *check = kiln_svi_check(fit, 0);
    if (check) return check;
    kiln_saved_error cause;
    kiln_error_save(&cause);
    kiln_error_clear();
    if ((check = kiln_values_create()))
        kiln_warn(&check->warnings, "the guide is unchecked: %s", cause.message);
    return kiln_values_unless_failed(check);
}

kiln_draws *kiln_svi_refine_with(kiln_svi *fit, const kiln_refine_options *options) {
    KILN_DEFAULT_FENV;
    kiln_refine_options o;
    if (kiln_svi_begin_call(fit) != KILN_OK || !KILN_READ_KEYWORDS("kiln_svi_refine", o, options))
        return NULL;
    if (!o.when) o.when = "auto";
    if (strcmp(o.when, "always") != 0 && strcmp(o.when, "auto") != 0 &&
        strcmp(o.when, "never") != 0)
        return kiln_fail(".when must be auto, never or always, not '%.80s'", o.when), NULL;
    bool unfitted = fit->steps == 0 && strcmp(o.when, "auto") == 0;
    kiln_status fitted = unfitted ? kiln_svi_converge(fit) : KILN_OK;
    if (fitted != KILN_OK && fitted != KILN_NOT_CONVERGED) return NULL;
    kiln_values *own = o.check ? NULL : check_of(fit);
    kiln_draws *draws = o.check || own ? refine(fit, &o, o.check ? o.check : own) : NULL;
    kiln_values_destroy(own);
    return draws;
}
