/* Recording a chain's draws. The density's second program computes the sites from a position, once
 * a transition, so that the leapfrogs pay nothing for them. */
#include "inference/nuts/sampler.h"

#include <string.h>

/* A deterministic site that pairs different rows keeps the sites from being split as the density
 * is. Only then do rows' latents leave their worker. */
kiln_status kiln_runner_open_record(kiln_nuts *sampler, const kiln_worker *worker,
                                    kiln_runner *runner) {
    const kiln_local_evaluator *sites = sampler->density.sites.locals[worker->index];
    kiln_space *space = &runner->space;
    runner->position = kiln_doubles(space->dimension);
    if (!runner->position) return KILN_FAILED;
    for (int64_t i = 0; i < space->size; i++) runner->position[space->places[i]] = 1;
    double missing = 0;
    for (int64_t i = 0; sites && i < sites->in.size; i++)
        missing += runner->position[sites->in.places[i]] == 0;
    kiln_space_sum(space, &missing, 1);
    runner->gathers = missing > 0;
    return kiln_status_now();
}

static void update_position(kiln_runner *runner) {
    kiln_space *space = &runner->space;
    double *position = runner->position;
    if (runner->gathers) memset(position, 0, (size_t)space->dimension * sizeof *position);
    for (int64_t i = runner->gathers ? space->counted : 0; i < space->size; i++)
        position[space->places[i]] = runner->chain->point[i];
    if (runner->gathers) kiln_space_sum(space, position, space->dimension);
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
    int64_t draw = runner->chain->transitions - sampler->settings.warmup - 1;
    bool leads = kiln_runner_leads(runner, worker);
    if (leads)
        store_transition(sampler->recording.draws, runner->number * sampler->settings.length + draw,
                         runner->chain, made);
    update_position(runner);
    if (runner->space.failed) return KILN_FAILED;
    return kiln_recording_add(&sampler->recording, worker, leads, runner->number, draw,
                              runner->position);
}
