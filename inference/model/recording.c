/* Making room for chains' draws, storing them and reviewing them. */
#include "inference/model/recording.h"

#include "inference/results/chain_warnings.h"
#include "inference/runtime/particles.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HUGE_SHARE = 16 };

/* ---- Room ---- */

static double element_count(const kiln_site *site) {
    return (double)kiln_shape_count(kiln_site_shape(site));
}

static bool is_huge(const kiln_site *site, double draws, double budget) {
    return element_count(site) * draws > budget / HUGE_SHARE;
}

/* The least that divides a chain's length and keeps the huge sites within the budget. */
static int64_t thinning_for(const kiln_computation *plan, const kiln_chain_settings *settings,
                            double budget) {
    double draws = (double)settings->count * (double)settings->length, numbers = 0;
    for (int i = 0; i < plan->output_count; i++)
        if (is_huge(plan->outputs[i].site, draws, budget))
            numbers += element_count(plan->outputs[i].site) * draws;
    int64_t kept = (int64_t)((double)settings->length / fmax(numbers / budget, 1));
    while (kept > 1 && settings->length % kept) kept--;
    return kept > 1 ? settings->length / kept : settings->length;
}

kiln_status kiln_recording_init(kiln_recording *recording, kiln_density *density,
                                kiln_chain_settings settings, double budget) {
    const kiln_computation *plan = &density->sites_job.first;
    int64_t all = settings.count * settings.length,
            thinning = thinning_for(plan, &settings, budget);
    kiln_draws *draws = kiln_chains_create(settings);
    *recording =
        (kiln_recording){.density = density,
                         .draws = draws,
                         .halves = calloc((size_t)plan->output_count + 1, sizeof(kiln_halves *)),
                         .lengths = calloc((size_t)settings.count, sizeof(int64_t))};
    if (!draws || !recording->halves || !recording->lengths) return kiln_fail_memory();
    recording->site_count = plan->output_count;
    for (int i = 0; i < plan->output_count && !kiln_failed(); i++) {
        const kiln_site *site = plan->outputs[i].site;
        int64_t count = is_huge(site, (double)all, budget) ? all / thinning : all;
        kiln_drawn *drawn = kiln_draws_add(draws, site->name, kiln_site_shape(site), count);
        if (drawn && kiln_chains_keep_too_few(draws, &drawn->site))
            recording->halves[i] =
                kiln_halves_create(settings.count, settings.length, drawn->site.element_count);
        if (drawn && kiln_drawn_label_axes(drawn, site, plan->tracer) == KILN_OK && count < all)
            kiln_warn(&draws->warnings,
                      "site '%s' has %" PRId64 " elements, so only one in %" PRId64
                      " of its draws is kept and summarised",
                      site->name, drawn->site.element_count, thinning);
    }
    return kiln_status_now();
}

void kiln_recording_free(kiln_recording *recording) {
    for (int i = 0; i < recording->site_count; i++) kiln_halves_destroy(recording->halves[i]);
    free((void *)recording->halves);
    free(recording->lengths);
    kiln_draws_destroy(recording->draws);
}

/* ---- A draw ---- */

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
        if (recording->halves[i])
            kiln_halves_add(recording->halves[i], chain, draw, share.count, share.places, values);
    }
    return KILN_OK;
}

static bool spans_processes(const kiln_density *density, int site) {
    return kiln_job_processes(&density->job) > 1 &&
           density->sites.locals[0]->outputs[site].share.split;
}

kiln_status kiln_recording_assemble(kiln_recording *recording, int chain, int64_t end) {
    int64_t first = recording->lengths[chain];
    recording->lengths[chain] = end;
    const kiln_draws *draws = recording->draws;
    for (int i = 0; i < draws->site_count; i++) {
        const kiln_drawn *drawn = &draws->sites[i];
        int64_t thinning = kiln_chains_thinning(draws, &drawn->site);
        int64_t from = (first + thinning - 1) / thinning, to = (end + thinning - 1) / thinning;
        if (from < to && spans_processes(recording->density, i) &&
            kiln_team_sum_processes(recording->density->job.team,
                                    kiln_chains_row(draws, drawn, chain, from * thinning),
                                    (to - from) * drawn->site.element_count) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

/* ---- The review ---- */

/* Each process has the moments of its own rows. */
static double *r_hats_of(const kiln_recording *recording, int site) {
    int64_t count = recording->draws->sites[site].site.element_count;
    double *r_hats = kiln_doubles(count);
    if (!r_hats) return NULL;
    kiln_halves_r_hats(recording->halves[site], recording->lengths, r_hats);
    if (spans_processes(recording->density, site))
        kiln_team_sum_processes(recording->density->job.team, r_hats, count);
    return r_hats;
}

/* The sites and the sampled latents are both in order of name. */
kiln_status kiln_recording_review(kiln_recording *recording, kiln_draws *draws) {
    const kiln_computation *density = &recording->density->job.first;
    int count = draws->site_count;
    kiln_site_evidence *evidence = calloc((size_t)count + 1, sizeof *evidence);
    if (!evidence) return kiln_fail_memory();
    for (int i = 0, latent = 0; i < count && !kiln_failed(); i++) {
        const kiln_site *site = recording->density->sites_job.first.outputs[i].site;
        bool sampled =
            latent < density->input_count && strcmp(density->inputs[latent].name, site->name) == 0;
        if (sampled)
            evidence[i].motion =
                kiln_constraint_event_rank(site->support) ? KILN_SOME_MOVE : KILN_ALL_MOVE;
        latent += sampled;
        if (recording->halves[i]) evidence[i].r_hats = r_hats_of(recording, i);
    }
    kiln_status status = kiln_failed() ? KILN_FAILED : kiln_chains_review(draws, evidence);
    for (int i = 0; i < count; i++) free(evidence[i].r_hats);
    free(evidence);
    return status;
}
