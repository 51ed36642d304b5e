/* Recording draws. A second program computes the sites from a position, once a transition, so that
 * the leapfrogs pay nothing for them. */
#include "inference/nuts/sampler.h"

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

kiln_status kiln_nuts_make_room(kiln_nuts *sampler, double budget) {
    const kiln_computation *plan = &sampler->record.first;
    int64_t all = sampler->settings.count * sampler->settings.length;
    int64_t thinning = thinning_for(plan, &sampler->settings, budget);
    kiln_draws *draws = sampler->draws = kiln_chains_create(sampler->settings);
    if (!draws) return KILN_FAILED;
    sampler->halves = calloc((size_t)plan->output_count + 1, sizeof(kiln_halves *));
    if (!sampler->halves) return kiln_fail_memory();
    for (int i = 0; i < plan->output_count && !kiln_failed(); i++) {
        const kiln_site *site = plan->outputs[i].site;
        int64_t count = is_huge(site, (double)all, budget) ? all / thinning : all;
        kiln_drawn *drawn = kiln_draws_add(draws, site->name, kiln_site_shape(site), count);
        if (drawn && kiln_chains_keep_too_few(draws, &drawn->site))
            sampler->halves[i] = kiln_halves_create(
                sampler->settings.count, sampler->settings.length, drawn->site.element_count);
        if (drawn && kiln_drawn_label_axes(drawn, site, plan->tracer) == KILN_OK && count < all)
            kiln_warn(&draws->warnings,
                      "site '%s' has %" PRId64 " elements, so only one in %" PRId64
                      " of its draws is kept and summarised",
                      site->name, drawn->site.element_count, thinning);
    }
    if (!kiln_failed() && sampler->stream && !kiln_chains_fit_csv(draws))
        kiln_warn(&sampler->warnings,
                  "the draws are too many for CSV files, so the largest sites are written only at "
                  "the end or on an interruption, and a kill would lose them");
    return kiln_status_now();
}

/* ---- A worker's recorder ---- */

static kiln_status connect_inputs(kiln_recorder *recorder, const kiln_computation *plan,
                                  const int64_t *offsets) {
    int64_t output_size = 0;
    for (int i = 0; i < plan->input_count; i++)
        recorder->size += kiln_port_input(recorder->port, i).count;
    for (int i = 0; i < plan->output_count; i++)
        output_size += kiln_port_output(recorder->port, i).count;
    recorder->inputs = kiln_doubles(recorder->size + output_size);
    recorder->places = calloc((size_t)recorder->size + 1, sizeof *recorder->places);
    if (!recorder->inputs || !recorder->places) return kiln_fail_memory();
    recorder->outputs = recorder->inputs + recorder->size;
    int64_t *next = recorder->places;
    for (int i = 0; i < plan->input_count; i++) {
        kiln_share share = kiln_port_input(recorder->port, i);
        for (int64_t k = 0; k < share.count; k++) *next++ = offsets[i] + share.places[k];
    }
    return KILN_OK;
}

static kiln_status open_port(kiln_recorder *recorder, const kiln_computation *plan) {
    kiln_tensor *variables = calloc((size_t)plan->input_count + 1, sizeof *variables);
    if (!variables) return kiln_fail_memory();
    for (int i = 0; i < plan->input_count; i++) variables[i] = plan->inputs[i].variable;
    recorder->port = kiln_port_create(plan->program, plan->input_count, variables,
                                      plan->output_count, plan->output_tensors);
    free(variables);
    return kiln_status_now();
}

/* A deterministic site that pairs different rows keeps the recorder from being split as the
 * density is. Only then do rows' latents leave their worker. */
static bool must_gather(const kiln_recorder *recorder, kiln_space *space) {
    for (int64_t i = 0; i < space->size; i++) recorder->position[space->places[i]] = 1;
    double missing = 0;
    for (int64_t i = 0; i < recorder->size; i++)
        missing += recorder->position[recorder->places[i]] == 0;
    kiln_space_sum(space, &missing, 1);
    return missing > 0;
}

kiln_status kiln_recorder_open(kiln_nuts *sampler, kiln_worker *worker, kiln_runner *runner) {
    kiln_recorder *recorder = &runner->recorder;
    const kiln_computation *plan = kiln_job_plan_of(&sampler->record, worker);
    recorder->position = kiln_doubles(sampler->facts.dimension);
    if (!recorder->position ||
        (plan->program && (open_port(recorder, plan) != KILN_OK ||
                           connect_inputs(recorder, plan, sampler->offsets) != KILN_OK)))
        return KILN_FAILED;
    recorder->gathers = must_gather(recorder, &runner->space);
    return kiln_status_now();
}

void kiln_recorder_close(kiln_recorder *recorder) {
    kiln_port_destroy(recorder->port);
    free(recorder->places);
    free(recorder->position);
    free(recorder->inputs);
}

/* ---- A draw ---- */

static void find_inputs(kiln_recorder *recorder, kiln_space *space, const double *point) {
    if (recorder->gathers) memset(recorder->position, 0, (size_t)space->dimension * sizeof *point);
    for (int64_t i = recorder->gathers ? space->counted : 0; i < space->size; i++)
        recorder->position[space->places[i]] = point[i];
    if (recorder->gathers) kiln_space_sum(space, recorder->position, space->dimension);
    for (int64_t i = 0; i < recorder->size; i++)
        recorder->inputs[i] = recorder->position[recorder->places[i]];
}

static void store_transition(const kiln_draws *draws, int64_t row, const kiln_chain *chain,
                             const kiln_transition *made) {
    const double columns[KILN_SAMPLER_COLUMNS] = {[KILN_LP] =
                                                      kiln_log_density(chain->space, chain->point),
                                                  [KILN_ACCEPT_STAT] = made->accept,
                                                  [KILN_STEP_SIZE] = made->step,
                                                  [KILN_TREE_DEPTH] = made->depth,
                                                  [KILN_LEAPFROGS] = (double)made->leapfrogs,
                                                  [KILN_DIVERGENT] = made->divergent,
                                                  [KILN_ENERGY] = made->energy};
    for (int i = 0; i < KILN_SAMPLER_COLUMNS; i++)
        draws->chains->sampler->sites[i].draws[row] = columns[i];
}

kiln_status kiln_nuts_record(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner,
                             const kiln_transition *made) {
    kiln_recorder *recorder = &runner->recorder;
    const kiln_draws *draws = sampler->draws;
    int64_t draw = runner->chain->transitions - sampler->settings.warmup - 1;
    int64_t row = runner->number * sampler->settings.length + draw;
    bool leads = kiln_runner_leads(runner, worker);
    if (leads) store_transition(draws, row, runner->chain, made);
    find_inputs(recorder, &runner->space, runner->chain->point);
    if (runner->space.failed) return KILN_FAILED;
    if (!recorder->port) return KILN_OK;
    /* The step addresses the draws of the discrete latents. */
    if (kiln_port_call(recorder->port, row, recorder->inputs, recorder->outputs) != KILN_OK)
        return KILN_FAILED;
    const double *values = recorder->outputs;
    for (int i = 0; i < draws->site_count; i++) {
        kiln_share share = kiln_port_output(recorder->port, i);
        double *to = kiln_chains_row(draws, &draws->sites[i], runner->number, draw);
        for (int64_t k = 0; to && (leads || share.split) && k < share.count; k++)
            to[share.places[k]] = values[k];
        if (sampler->halves[i] && (leads || share.split))
            kiln_halves_add(sampler->halves[i], runner->number, draw, share.count, share.places,
                            values);
        values += share.count;
    }
    return KILN_OK;
}

kiln_status kiln_nuts_assemble(kiln_nuts *sampler, int chain, int64_t first, int64_t end) {
    if (kiln_job_processes(&sampler->density) == 1) return KILN_OK;
    const kiln_draws *draws = sampler->draws;
    for (int i = 0; i < draws->site_count; i++) {
        const kiln_drawn *drawn = &draws->sites[i];
        int64_t thinning = kiln_chains_thinning(draws, &drawn->site);
        int64_t from = (first + thinning - 1) / thinning, to = (end + thinning - 1) / thinning;
        if (from < to && kiln_port_output(sampler->runners[0]->recorder.port, i).split &&
            kiln_team_sum_processes(sampler->density.team,
                                    kiln_chains_row(draws, drawn, chain, from * thinning),
                                    (to - from) * drawn->site.element_count) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

/* ---- The review ---- */

/* Each process has the moments of its own rows. */
static double *r_hats_of(kiln_nuts *sampler, int site, const int64_t *drawn) {
    int64_t count = sampler->draws->sites[site].site.element_count;
    double *r_hats = kiln_doubles(count);
    if (!r_hats) return NULL;
    kiln_halves_r_hats(sampler->halves[site], drawn, r_hats);
    if (kiln_job_processes(&sampler->density) > 1 &&
        kiln_port_output(sampler->runners[0]->recorder.port, site).split)
        kiln_team_sum_processes(sampler->density.team, r_hats, count);
    return r_hats;
}

/* The sites and the sampled latents are both in order of name. */
kiln_status kiln_nuts_review(kiln_nuts *sampler, kiln_draws *draws) {
    const kiln_computation *density = &sampler->density.first;
    int count = draws->site_count;
    kiln_site_evidence *evidence = calloc((size_t)count + 1, sizeof *evidence);
    int64_t *drawn = calloc((size_t)sampler->settings.count, sizeof *drawn);
    if (!evidence || !drawn) return free(evidence), free(drawn), kiln_fail_memory();
    for (int c = 0; c < sampler->settings.count; c++) drawn[c] = sampler->chains[c].published;
    for (int i = 0, latent = 0; i < count && !kiln_failed(); i++) {
        const kiln_site *site = sampler->record.first.outputs[i].site;
        bool sampled =
            latent < density->input_count && strcmp(density->inputs[latent].name, site->name) == 0;
        if (sampled)
            evidence[i].motion =
                kiln_constraint_event_rank(site->support) ? KILN_SOME_MOVE : KILN_ALL_MOVE;
        latent += sampled;
        if (sampler->halves[i]) evidence[i].r_hats = r_hats_of(sampler, i, drawn);
    }
    kiln_status status = kiln_failed() ? KILN_FAILED : kiln_chains_review(draws, evidence);
    for (int i = 0; i < count; i++) free(evidence[i].r_hats);
    free(evidence);
    free(drawn);
    return status;
}
