/* Choosing how to judge a fitted guide, and how much work to spend on it. */
#include "inference/svi/check/check.h"

#include "base/float_environment.h"
#include "inference/results/pareto.h"
#include "inference/svi/guides/multilevel/multilevel.h"
#include "inference/svi/optimizers/optimizer.h"

#include <inttypes.h>
#include <kiln/diagnostics.h>
#include <math.h>
#include <string.h>

enum {
    MOST_DRAWS = 4000,
    FEWEST_DRAWS = 200,
    FREE_ELEMENTS = 20000000, /* scored in a few hundredths of a second */
    MOST_GRADIENTS = 20000,
    MOST_CHAINED_LATENTS = 1 << 23, /* of which the chains hold several dozen copies */
    MOST_CHAINED_SITES = 200        /* each has sums of its own to compile */
};

typedef struct model_size {
    double step, whole; /* elements scored in a step, and over all rows */
    int64_t latents, latent_sites;
} model_size;

static model_size size_of(const kiln_trace *model) {
    model_size found = {.step = 1, .whole = 1};
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        if (site->kind != KILN_SITE_SAMPLE && site->kind != KILN_SITE_FACTOR) continue;
        int64_t whole = kiln_shape_count(kiln_site_whole_shape(site));
        found.step += (double)kiln_shape_count(kiln_site_shape(site));
        found.whole += (double)whole;
        if (!kiln_is_continuous_latent(site)) continue;
        found.latents += whole;
        found.latent_sites++;
    }
    return found;
}

/* Passes over all rows that cost a tenth of the fit's work, if a step's gradient counts as three.
 */
static double affordable_passes(const kiln_svi *fit, model_size size) {
    const kiln_multilevel *multilevel = kiln_multilevel_of(&fit->job.first);
    double particles = multilevel ? 2 * (double)multilevel->pairs : fit->options.particles;
    return fmax(0.3 * size.step * (double)fit->steps * particles, FREE_ELEMENTS) / size.whole;
}

bool kiln_svi_made_own_choices(const kiln_svi_options *o) {
    return !o->guide && (!o->auto_guide || strcmp(o->auto_guide, "auto") == 0) &&
           kiln_optimizer_kind_of(o) == KILN_WHITENED_ADAM;
}

/* A small k says that the weights can be trusted, and not that they are near equal. One sd that is
 * a quarter short moves 0.14 of the mass, but so do many harmless errors together. */
static bool needs_second_opinion(const kiln_svi *fit, const kiln_values *result) {
    const kiln_value *moved = kiln_values_find(result, "moved");
    return moved && moved->elements[0] > 0.12 && result->warnings.count == 0 &&
           fit->stopping.converged && kiln_svi_made_own_choices(&fit->options);
}

/* The least that tells anything may take several times what is affordable. A minibatch's noise
 * would swamp either check, so there is no cheaper one. */
static kiln_status check(kiln_svi *fit, int64_t count, kiln_values *result) {
    const kiln_autoguide *guide = fit->job.first.svi->automatic;
    model_size size = size_of(fit->job.first.model);
    if (size.latents == 0 || (guide && kiln_autoguide_has_points(guide))) return KILN_OK;
    double passes = affordable_passes(fit, size);
    bool may_chain =
        size.latents <= MOST_CHAINED_LATENTS && size.latent_sites <= MOST_CHAINED_SITES;
    if (count)
        kiln_check_by_ratios(fit, count, size.latents, result);
    else if (5 * passes < FEWEST_DRAWS)
        return kiln_warn(&result->warnings,
                         "the guide is unchecked: that needs hundreds of passes over all rows, "
                         "which is much beside this fit's work; --check-draws %d computes Pareto k",
                         FEWEST_DRAWS);
    else if (guide && (guide->multilevel || size.latents > KILN_MANY_LATENTS) && may_chain)
        kiln_check_by_chains(fit, (int64_t)fmin(passes, MOST_GRADIENTS), result);
    else
        kiln_check_by_ratios(fit, (int64_t)fmin(fmax(passes, FEWEST_DRAWS), MOST_DRAWS),
                             size.latents, result);
    if (!count && may_chain && needs_second_opinion(fit, result))
        kiln_check_by_chains(fit, (int64_t)fmin(passes, MOST_GRADIENTS), result);
    kiln_values_put(result, NULL, "passed", (kiln_shape){0},
                    &(double){result->warnings.count == 0});
    return kiln_status_now();
}

kiln_values *kiln_svi_check(kiln_svi *fit, int64_t count) {
    KILN_DEFAULT_FENV;
    if (kiln_svi_begin_call(fit) != KILN_OK) return NULL;
    if (count != 0 && (count < KILN_FEWEST_RATIOS || count > INT32_MAX)) {
        kiln_fail("Pareto k needs from %d to %d draws, not %" PRId64, KILN_FEWEST_RATIOS, INT32_MAX,
                  count);
        return NULL;
    }
    kiln_values *result = kiln_values_create();
    if (result) check(fit, count, result);
    return kiln_values_unless_failed(result);
}
