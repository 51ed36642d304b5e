/* Judging a fitted guide by its importance ratios (Yao, Vehtari, Simpson and Gelman, 2018). */
#include "inference/svi/check/check.h"

#include "inference/predict/simulate.h"
#include "inference/results/pareto.h"
#include "inference/svi/objectives/elbo.h"

#include <gsl/gsl_statistics_double.h>
#include <inttypes.h>
#include <kiln/diagnostics.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WATCHED_ELEMENTS = 512 }; /* of latents whose means are checked */

/* ---- Drawing ---- */

/* The first output is the log ratio, as a site with no name. The others are the smaller latents. */
static kiln_status build_ratios(kiln_computation *plan, const kiln_job *job, const void *context) {
    (void)context;
    static const kiln_site ratio = {.name = ""};
    kiln_tensor loss = kiln_elbo_loss(plan, job, (kiln_elbo_spec){.particles = 1});
    if (kiln_failed()) return KILN_FAILED;
    int64_t chunk = kiln_chunk_of(plan->model), room = WATCHED_ELEMENTS;
    kiln_add_drawn_output(plan, (kiln_output){ratio.name, &ratio}, kiln_neg(loss), chunk);
    for (int i = 0; i < plan->model->count; i++) {
        const kiln_site *site = plan->model->sites[i];
        int64_t elements = kiln_shape_count(kiln_site_shape(site));
        if (!kiln_is_continuous_latent(site) || 2 * elements > room) continue;
        room -= elements;
        kiln_add_drawn_output(plan, (kiln_output){site->name, site}, site->value, chunk);
    }
    return kiln_status_now();
}

/* ---- Judging ---- */

typedef struct evidence {
    int64_t count, latents;
    const kiln_draws *drawn;
    const double *weights;
    double k, effective; /* how many draws the weights are worth */
    double moved;        /* the share of the guide's mass that they shift: a total variation */
} evidence;

static const char *advice_for(const kiln_svi *fit) {
    return strcmp(fit->facts.guide, "normal") == 0 || strcmp(fit->facts.guide, "low-rank") == 0
               ? "try --guide full-rank, or sample with hmc"
               : "sample with hmc, or take more steps, or write hierarchical latents non-centred";
}

/* A guide that is merely shifted has a light tail, so k alone would pass it. */
static void warn_of_shift(const evidence *seen, const char *advice, kiln_warnings *warnings) {
    double largest = 0.5 + 3 / sqrt(seen->effective);
    char name[200] = "";
    for (int i = 1; i < seen->drawn->site_count; i++) {
        const kiln_drawn_site *site = &seen->drawn->sites[i].site;
        size_t stride = (size_t)site->element_count, count = (size_t)seen->count;
        for (int64_t element = 0; element < site->element_count; element++) {
            const double *x = site->draws + element;
            double mean = gsl_stats_mean(x, stride, count), shift = 0;
            for (size_t at = 0; at < count; at++)
                shift += seen->weights[at] * (x[at * stride] - mean);
            double sd = gsl_stats_sd_m(x, stride, count, mean);
            if (!(sd > 0 && fabs(shift) > largest * sd)) continue;
            largest = fabs(shift) / sd;
            kiln_drawn_name(site, element, name, sizeof name);
        }
    }
    if (name[0])
        kiln_warn(warnings,
                  "the guide is off centre: importance weights move the mean of %s by %.1f sd "
                  "(Pareto k is %.2f); %s",
                  name, largest, seen->k, advice);
}

static void judge(const evidence *seen, const char *advice, kiln_warnings *warnings) {
    double limit = kiln_pareto_limit(seen->count);
    /* k ignores scale. A normal guide to a slightly skewed posterior has nearly equal weights, a
     * few outliers among which make k large; such fits move 0.05 to 0.1, and sds 30% short move
     * 0.25. */
    if (seen->k <= limit || seen->moved < 0.15)
        warn_of_shift(seen, advice, warnings);
    else if (seen->latents <= KILN_MANY_LATENTS)
        kiln_warn(warnings,
                  "Pareto k is %.2f, above %.2g: the guide misses part of the posterior, so its "
                  "means may be off and its intervals too narrow; %s",
                  seen->k, limit, advice);
    else
        kiln_warn(warnings,
                  "Pareto k is %.2f, above %.2g, so the fit is unconfirmed. Over %" PRId64
                  " latents even small errors add up to that, and it may still predict well; "
                  "before relying on its intervals or on group-level scales, compare with hmc, on "
                  "part of the data if need be",
                  seen->k, limit, seen->latents);
}

static kiln_status weigh(const kiln_svi *fit, evidence seen, kiln_values *result) {
    const double *ratios = seen.drawn->sites[0].draws;
    double *kept = kiln_values_add(result, "log_ratios", (kiln_shape){1, {seen.count}});
    double *k = kiln_values_add(result, "pareto_k", (kiln_shape){0});
    double *moved = kiln_values_add(result, "moved", (kiln_shape){0});
    if (!kept || !k || !moved) return KILN_FAILED;
    memcpy(kept, ratios, (size_t)seen.count * sizeof *kept);
    int64_t faults = 0;
    for (int64_t i = 0; i < seen.count; i++) faults += !isfinite(ratios[i]);
    if (faults > 0) {
        *k = INFINITY;
        *moved = NAN;
        return kiln_warn(&result->warnings,
                         "the log density over all rows is not finite at %" PRId64 " of %" PRId64
                         " draws from the guide; it may reach outside the model's support, or a "
                         "row that no minibatch visited may hold a bad value",
                         faults, seen.count);
    }
    double *weights = seen.drawn->sites[0].draws, squares = 0;
    if (kiln_pareto_weights(weights, seen.count, k) != KILN_OK) return KILN_FAILED;
    for (int64_t i = 0; i < seen.count; i++) {
        squares += weights[i] * weights[i];
        *moved += fabs(weights[i] - 1 / (double)seen.count) / 2;
    }
    seen.moved = *moved;
    seen.weights = weights;
    seen.k = *k;
    seen.effective = 1 / squares;
    judge(&seen, advice_for(fit), &result->warnings);
    return kiln_status_now();
}

kiln_status kiln_check_by_ratios(kiln_svi *fit, int64_t count, int64_t latents,
                                 kiln_values *result) {
    kiln_draws *drawn = kiln_draws_create();
    const kiln_draw_source ratios = {.build = build_ratios, .purpose = "check", .step = fit->steps};
    if (drawn &&
        kiln_simulate(drawn, kiln_svi_child_job(fit, NULL), &ratios, count, INT64_MAX) == KILN_OK)
        weigh(fit, (evidence){.count = count, .latents = latents, .drawn = drawn}, result);
    kiln_draws_destroy(drawn);
    return kiln_status_now();
}
