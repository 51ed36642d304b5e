/* Choosing where chains start. A random start may lie in the basin of a mode that has next to no
 * mass, and never leave it: two in three do, for some differential equations. So a warm-up that can
 * afford it begins with several short runs from different starts, for each chain. */
#include "inference/nuts/sampler.h"

#include <math.h>

enum { SCOUT_LENGTH = 30, MOST_SCOUTS = 8, BUMP_SCOUT = 5 };
static const double scouting_share = 0.2; /* of the warm-up, at most */

/* Each chain has a proposal of each kind. A scout without one starts about the region's centre. */
static const kiln_proposal kinds[] = {KILN_NEAR_ONE, KILN_TOP_PRIOR_DRAW, KILN_NEAR_ZERO};
enum { KINDS = sizeof kinds / sizeof *kinds, MOST_PROPOSED = 1 << 20 };

static const double *start_of(const kiln_nuts *sampler, int chain, int64_t scout) {
    if (!sampler->proposals || scout == 0 || scout > KINDS) return sampler->starts;
    int64_t number = (scout - 1) * sampler->settings.count + chain;
    return sampler->proposals + number * sampler->facts.dimension;
}

static void propose(kiln_nuts *sampler) {
    int64_t size = sampler->facts.dimension, each = sampler->settings.count * size;
    sampler->proposals = each <= MOST_PROPOSED ? kiln_doubles(KINDS * each) : NULL;
    if (!sampler->proposals) return;
    for (int64_t i = 0; i < KINDS * each; i++) sampler->proposals[i] = NAN;
    for (int k = 0; k < KINDS; k++)
        kiln_propose(&sampler->region.layout, kinds[k], k, sampler->settings.count,
                     sampler->proposals + k * each);
    for (int64_t i = 0; i < KINDS * each; i++)
        if (!sampler->region.movable[i % size]) sampler->proposals[i] = NAN;
}

/* In a warm-up that has no room for a second scout, every other chain takes that one's start. */
kiln_status kiln_multistart_prepare(kiln_nuts *sampler) {
    int chains = sampler->settings.count;
    double scouts = floor(scouting_share * (double)sampler->settings.warmup / SCOUT_LENGTH);
    sampler->region.scouting = SCOUT_LENGTH * (int64_t)fmin(scouts, MOST_SCOUTS);
    sampler->scouts_out = scouts > 0;
    if (sampler->scouts_out) sampler->scouted = kiln_doubles(chains * sampler->facts.dimension);
    propose(sampler);
    for (int c = 0; scouts < 2 && c < chains; c++)
        sampler->chains[c].start = start_of(sampler, c, c % 2);
    return kiln_status_now();
}

/* One score beats another only by more than their noise. So chains still end up in different
 * modes wherever several matter, for R-hat to find. */
static bool beats(const kiln_nuts *sampler, double score, double other) {
    return score > other + 3 + 2 * sqrt((double)sampler->facts.dimension);
}

/* The score is the log of the density times the metric's volume: roughly that of the mode's mass.
 */
static void end_scout(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner) {
    kiln_space *space = &runner->space;
    const kiln_chain *chain = runner->chain;
    double score =
        kiln_log_density(space, chain->point) + kiln_metric_log_volume(&chain->metric, space);
    /* Every other chain takes any gain, so that a mode that only later scouts find is not hidden.
     */
    bool better =
        runner->number % 2 ? score > runner->best_score : beats(sampler, score, runner->best_score);
    if (chain->transitions > SCOUT_LENGTH && !better) return;
    runner->best_score = score;
    bool leads = kiln_runner_leads(runner, worker);
    if (leads) sampler->chains[runner->number].score = score;
    double *found = sampler->scouted + runner->number * space->dimension;
    for (int64_t i = leads ? 0 : space->shared; i < space->size; i++)
        found[space->places[i]] = chain->point[i];
}

void kiln_multistart_on(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner) {
    kiln_chain *chain = runner->chain;
    if (chain->transitions % SCOUT_LENGTH) return;
    end_scout(sampler, worker, runner);
    int64_t end = sampler->region.scouting, next = chain->transitions / SCOUT_LENGTH;
    if (next == BUMP_SCOUT && chain->transitions < end && kiln_chain_leap_to_bump(chain)) return;
    if (chain->transitions < end &&
        !kiln_chain_restart(chain, start_of(sampler, runner->number, next)))
        chain->transitions = end; /* starts are so hard to find that one will do */
}

void kiln_multistart_report(kiln_nuts *sampler) {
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
