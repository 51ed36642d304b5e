/* Choosing where chains start. A random start may lie in the basin of a mode that has next to no
 * mass, and never leave it: two in three do, for some differential equations. So a warm-up that can
 * afford it begins with several short runs from different starts, for each chain. */
#include "inference/nuts/sampler.h"

#include <math.h>

enum { SCOUT_LENGTH = 30, MOST_SCOUTS = 8 };
static const double scouting_share = 0.2; /* of the warm-up, at most */

int64_t kiln_scouting_length(const kiln_nuts *sampler) {
    bool by_chance = false;
    for (int64_t i = 0; i < sampler->facts.dimension; i++)
        by_chance |= isnan(sampler->starts[i]) != 0;
    double scouts = floor(scouting_share * (double)sampler->settings.warmup / SCOUT_LENGTH);
    return by_chance ? SCOUT_LENGTH * (int64_t)fmin(scouts, MOST_SCOUTS) : 0;
}

/* One score beats another only by far more than their noise. So chains still end up in different
 * modes wherever several matter, for R-hat to find. */
static bool beats(const kiln_nuts *sampler, double score, double other) {
    return score > other + 10 + 2 * sqrt((double)sampler->facts.dimension);
}

/* The score is the log of the density times the metric's volume: roughly that of the mode's mass.
 */
static void end_scout(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner) {
    kiln_space *space = &runner->space;
    const kiln_chain *chain = runner->chain;
    double score =
        kiln_log_density(space, chain->point) + kiln_metric_log_volume(&chain->metric, space);
    if (chain->transitions > SCOUT_LENGTH && !beats(sampler, score, runner->best_score)) return;
    runner->best_score = score;
    bool leads = kiln_runner_leads(runner, worker);
    if (leads) sampler->chains[runner->number].score = score;
    double *found = sampler->scouted + runner->number * space->dimension;
    for (int64_t i = leads ? 0 : space->shared; i < space->size; i++)
        found[space->places[i]] = chain->point[i];
}

void kiln_scout_on(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner) {
    kiln_chain *chain = runner->chain;
    if (chain->transitions % SCOUT_LENGTH) return;
    end_scout(sampler, worker, runner);
    if (chain->transitions < sampler->scouting && !kiln_chain_restart(chain, sampler->starts))
        chain->transitions = sampler->scouting; /* starts are so hard to find that one will do */
}

void kiln_scouts_report(kiln_nuts *sampler) {
    kiln_chain_record *chains = sampler->chains;
    int count = sampler->settings.count;
    double best = -INFINITY;
    for (int c = 0; c < count; c++) best = fmax(best, chains[c].score);
    /* Chains that found nothing good borrow from the others in turn. */
    for (int c = 0, lender = 0; c < count; c++) {
        int from = c;
        while (beats(sampler, best, chains[from].score)) from = lender++ % count;
        chains[c].start = sampler->scouted + from * sampler->facts.dimension;
    }
}
