/* Making room for chains' draws, storing them and reviewing them. */
#include "inference/model/recording.h"

#include "inference/runtime/particles.h"
#include "inference/runtime/site_lists.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HUGE_SHARE = 16, ENOUGH_DRAWS = 1000, LONGEST_KEPT_WHOLE = 256 };

/* ---- Room ---- */

static double element_count(const kiln_site *site) {
    return (double)kiln_shape_count(kiln_site_shape(site));
}

/* Chains in lockstep make many draws within a small budget, and still keep all of a short vector.
 */
static bool is_huge(const kiln_site *site, const kiln_chain_settings *settings, double budget) {
    double draws = (double)settings->count * (double)settings->length;
    if (settings->sampler == KILN_BY_HMC && element_count(site) <= LONGEST_KEPT_WHOLE) return false;
    return element_count(site) * draws > budget / HUGE_SHARE;
}

/* The least that divides a chain's length and keeps the huge sites within the budget. */
int64_t kiln_site_thinning(const kiln_trace *model, const kiln_site *site,
                           const kiln_chain_settings *settings, double budget) {
    double draws = (double)settings->count * (double)settings->length, numbers = 0;
    if (!is_huge(site, settings, budget)) return 1;
    for (int i = 0; i < model->count; i++)
        if (kiln_site_is_recorded(model->sites[i]) && is_huge(model->sites[i], settings, budget))
            numbers += element_count(model->sites[i]) * draws;
    int64_t kept = (int64_t)((double)settings->length / fmax(numbers / budget, 1));
    while (kept > 1 && settings->length % kept) kept--;
    return kept > 1 ? settings->length / kept : settings->length;
}

/* Chains in lockstep make many more draws than a summary needs, and keep the moments of all. */
static void warn_of_thinning(kiln_draws *draws, const kiln_drawn_site *site, int64_t thinning) {
    bool has_moments = draws->chains->settings.sampler == KILN_BY_HMC;
    if (thinning == 1 || (has_moments && site->draw_count >= ENOUGH_DRAWS)) return;
    kiln_warn(&draws->warnings,
              "site '%s' has %" PRId64 " elements, so only one in %" PRId64
              " of its draws is kept%s",
              site->name, site->element_count, thinning,
              has_moments ? "; its quantiles come from those, its means and sds from all"
                          : " and summarised");
}

kiln_status kiln_recording_init(kiln_recording *recording, const kiln_trace *model,
                                kiln_chain_settings settings, double budget) {
    kiln_draws *draws = kiln_chains_create(settings);
    *recording =
        (kiln_recording){.draws = draws,
                         .sites = calloc((size_t)model->count + 1, sizeof *recording->sites),
                         .lengths = calloc((size_t)settings.count, sizeof(int64_t))};
    if (!draws || !recording->sites || !recording->lengths) return kiln_fail_memory();
    for (int i = 0; i < model->count && !kiln_failed(); i++) {
        const kiln_site *site = model->sites[i];
        if (!kiln_site_is_recorded(site)) continue;
        int64_t thinning = kiln_site_thinning(model, site, &settings, budget);
        kiln_recorded_site *own = &recording->sites[recording->site_count++];
        kiln_drawn *drawn = kiln_draws_add(draws, site->name, kiln_site_shape(site),
                                           settings.count * settings.length / thinning);
        if (drawn && kiln_chains_keep_too_few(draws, &drawn->site))
            own->halves =
                kiln_halves_create(settings.count, settings.length, drawn->site.element_count);
        if (drawn && kiln_drawn_label_axes(drawn, site, model->tracer) == KILN_OK)
            warn_of_thinning(draws, &drawn->site, thinning);
    }
    return kiln_status_now();
}

kiln_status kiln_recording_keep(kiln_recording *recording, const kiln_trace *model,
                                const char *list) {
    if (list && !(recording->kept = strdup(list))) return kiln_fail_memory();
    return kiln_site_list_check_drawn(list, model);
}

void kiln_recording_free(kiln_recording *recording) {
    free(recording->kept);
    for (int i = 0; i < recording->site_count; i++) kiln_halves_destroy(recording->sites[i].halves);
    free(recording->sites);
    free(recording->lengths);
    kiln_draws_destroy(recording->draws);
    *recording = (kiln_recording){0};
}

/* ---- From the positions of a density ---- */

/* The sites and the sampled latents are both in order of name. */
kiln_status kiln_recording_of_density(kiln_recording *recording, kiln_density *density,
                                      kiln_chain_settings settings, double budget) {
    const kiln_computation *plan = &density->sites_job.first, *sampled = &density->job.first;
    if (kiln_recording_init(recording, plan->model, settings, budget) != KILN_OK)
        return KILN_FAILED;
    recording->density = density;
    for (int i = 0, latent = 0; i < recording->site_count; i++) {
        const kiln_site *site = plan->outputs[i].site;
        recording->sites[i].spans_processes = kiln_job_processes(&density->job) > 1 &&
                                              density->sites.locals[0]->outputs[i].share.split;
        if (latent == sampled->input_count || strcmp(sampled->inputs[latent].name, site->name) != 0)
            continue;
        recording->sites[i].motion =
            kiln_constraint_event_rank(site->support) ? KILN_SOME_MOVE : KILN_ALL_MOVE;
        latent++;
    }
    return KILN_OK;
}

kiln_status kiln_recording_add(kiln_recording *recording, const kiln_worker *worker, bool leads,
                               int chain, int64_t draw, const double *position) {
    kiln_local_evaluator *sites = recording->density->sites.locals[worker->index];
    const kiln_draws *draws = recording->draws;
    if (!sites) return KILN_OK;
    /* The step addresses the draws of the discrete latents. */
    int64_t step = chain * draws->chains->settings.length + draw;
    if (kiln_local_evaluator_call(sites, step, position) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < draws->site_count; i++) {
        kiln_share share = sites->outputs[i].share;
        const double *values = sites->outputs[i].values;
        if (!leads && !share.split) continue;
        double *to = kiln_chains_row(draws, &draws->sites[i], chain, draw);
        for (int64_t k = 0; to && k < share.count; k++) to[share.places[k]] = values[k];
        if (recording->sites[i].halves)
            kiln_halves_add(recording->sites[i].halves, chain, draw, share.count, share.places,
                            values);
    }
    return KILN_OK;
}

kiln_status kiln_recording_assemble(kiln_recording *recording, int chain, int64_t end) {
    int64_t first = recording->lengths[chain];
    recording->lengths[chain] = end;
    const kiln_draws *draws = recording->draws;
    for (int i = 0; i < draws->site_count; i++) {
        const kiln_drawn *drawn = &draws->sites[i];
        int64_t thinning = kiln_chains_thinning(draws, &drawn->site);
        int64_t from = (first + thinning - 1) / thinning, to = (end + thinning - 1) / thinning;
        if (from < to && recording->sites[i].spans_processes &&
            kiln_team_sum_processes(recording->density->job.team,
                                    kiln_chains_row(draws, drawn, chain, from * thinning),
                                    (to - from) * drawn->site.element_count) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

/* ---- The review ---- */

static void weigh_halves(const kiln_recording *recording, int index, kiln_drawn *drawn,
                         kiln_site_evidence *evidence) {
    const kiln_recorded_site *own = &recording->sites[index];
    int64_t count = drawn->site.element_count;
    if (!(evidence->r_hats = kiln_doubles(count))) return;
    kiln_halves_r_hats(own->halves, recording->lengths, evidence->r_hats);
    if (own->spans_processes)
        kiln_team_sum_processes(recording->density->job.team, evidence->r_hats, count);
    int superchains = recording->draws->chains->settings.superchains;
    if (superchains && (evidence->nested_r_hats = kiln_doubles(count)) &&
        (drawn->moments = kiln_doubles(2 * count)))
        kiln_halves_summarise(own->halves, recording->lengths[0], superchains, drawn->moments,
                              evidence->nested_r_hats);
}

kiln_status kiln_recording_review(kiln_recording *recording, kiln_draws *draws) {
    int count = draws->site_count;
    KILN_SCOPED kiln_site_evidence *evidence = kiln_calloc((size_t)count + 1, sizeof *evidence);
    if (!evidence) return KILN_FAILED;
    for (int i = 0; i < count && !kiln_failed(); i++) {
        evidence[i].motion = recording->sites[i].motion;
        if (recording->sites[i].halves) weigh_halves(recording, i, &draws->sites[i], &evidence[i]);
    }
    kiln_status status = kiln_failed() ? KILN_FAILED : kiln_chains_review(draws, evidence);
    for (int i = 0; i < count; i++) {
        free(evidence[i].r_hats);
        free(evidence[i].nested_r_hats);
    }
    return status;
}

/* Lists the chains of the result, and finds their common length. */
static int choose_chains(const kiln_recording *recording, int *chosen, int64_t *length) {
    const kiln_chain_settings *settings = &recording->draws->chains->settings;
    int64_t thinning = kiln_chains_largest_thinning(recording->draws), least = 0;
    *length = settings->length;
    for (int c = 0; c < settings->count; c++)
        if (recording->lengths[c] == *length) least = *length;
    int count = 0;
    for (int c = 0; c < settings->count; c++) {
        int64_t whole = recording->lengths[c] / thinning * thinning;
        if (whole == 0 || whole < least) continue;
        chosen[count++] = c;
        if (whole < *length) *length = whole;
    }
    return count;
}

static void drop_unlisted(kiln_draws *draws, const char *list) {
    int kept = 0;
    for (int i = 0; i < draws->site_count; i++)
        if (kiln_site_list_has(list, draws->sites[i].site.name))
            draws->sites[kept++] = draws->sites[i];
        else
            kiln_drawn_free(&draws->sites[i]);
    draws->site_count = kept;
}

kiln_status kiln_recording_result(kiln_recording *recording, kiln_draws **result) {
    const kiln_chain_settings *settings = &recording->draws->chains->settings;
    *result = NULL;
    int *chosen = calloc((size_t)settings->count, sizeof *chosen);
    if (!chosen) return kiln_fail_memory();
    int64_t length = 0;
    int count = choose_chains(recording, chosen, &length);
    kiln_draws *draws = count ? kiln_chains_select(recording->draws, chosen, count, length) : NULL;
    free(chosen);
    if (!count) return kiln_fail("there are no draws yet: no chain has finished its warm-up");
    kiln_status status = draws ? kiln_recording_review(recording, draws) : KILN_FAILED;
    if (status == KILN_FAILED) return kiln_draws_destroy(draws), KILN_FAILED;
    if (status == KILN_NOT_CONVERGED) draws->ending = KILN_UNCONVERGED;
    if (count < settings->count || length < settings->length) draws->ending = KILN_INTERRUPTED;
    drop_unlisted(draws, recording->kept);
    *result = draws;
    return status;
}
