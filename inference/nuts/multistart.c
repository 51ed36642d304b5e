/* Choosing where chains start. A random start may lie in the basin of a mode that has next to no
 * mass, and never leave it: two in three do, for some differential equations. So a warm-up that can
 * afford it begins each chain with several short pilot runs from different starts. */
#include "inference/nuts/sampler.h"

#include <math.h>

enum { PILOT_LENGTH = 30, MOST_PILOTS = 8, BUMP_PILOT = 5 };
static const double pilot_share = 0.2; /* of the warm-up, at most */

/* Each chain has a proposal of each kind. A pilot without one starts about the region's centre. */
static const kiln_proposal kinds[] = {KILN_NEAR_ONE, KILN_TOP_PRIOR_DRAW, KILN_NEAR_ZERO};
enum { KINDS = sizeof kinds / sizeof *kinds, MOST_PROPOSED = 1 << 20 };

static const double *start_of(const kiln_nuts *sampler, int chain, int64_t pilot) {
    if (!sampler->proposals || pilot == 0 || pilot > KINDS) return sampler->starts;
    int64_t number = (pilot - 1) * sampler->settings.count + chain;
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

/* In a warm-up that has no room for a second pilot, every other chain takes that one's start. */
kiln_status kiln_multistart_prepare(kiln_nuts *sampler) {
    int chains = sampler->settings.count;
    double pilots = floor(pilot_share * (double)sampler->settings.warmup / PILOT_LENGTH);
    sampler->region.pilot_transitions = PILOT_LENGTH * (int64_t)fmin(pilots, MOST_PILOTS);
    sampler->piloting = pilots > 0;
    if (sampler->piloting) sampler->pilot_ends = kiln_doubles(chains * sampler->facts.dimension);
    propose(sampler);
    for (int c = 0; pilots < 2 && c < chains; c++)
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
static void end_pilot(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner) {
    kiln_space *space = &runner->space;
    const kiln_chain *chain = runner->chain;
    double score =
        kiln_log_density(space, chain->point) + kiln_metric_log_volume(&chain->metric, space);
    /* Odd chains take any gain, so that a mode that only later pilots find is not hidden. */
    bool better =
        runner->number % 2 ? score > runner->best_score : beats(sampler, score, runner->best_score);
    if (chain->transitions > PILOT_LENGTH && !better) return;
    runner->best_score = score;
    bool leads = kiln_runner_leads(runner, worker);
    if (leads) sampler->chains[runner->number].score = score;
    double *found = sampler->pilot_ends + runner->number * space->dimension;
    for (int64_t i = leads ? 0 : space->shared; i < space->size; i++)
        found[space->places[i]] = chain->point[i];
}

void kiln_multistart_advance(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner) {
    kiln_chain *chain = runner->chain;
    if (chain->transitions % PILOT_LENGTH) return;
    end_pilot(sampler, worker, runner);
    int64_t end = sampler->region.pilot_transitions, next = chain->transitions / PILOT_LENGTH;
    if (next == BUMP_PILOT && chain->transitions < end && kiln_chain_leap_to_bump(chain)) return;
    if (chain->transitions < end &&
        !kiln_chain_restart(chain, start_of(sampler, runner->number, next)))
        chain->transitions = end; /* starts are so hard to find that one will do */
}

void kiln_multistart_choose(kiln_nuts *sampler) {
    kiln_chain_record *chains = sampler->chains;
    int count = sampler->settings.count;
    double best = -INFINITY;
    for (int c = 0; c < count; c++) best = fmax(best, chains[c].score);
    /* Chains that found nothing good borrow from the others in turn. */
    for (int c = 0, lender = 0; c < count; c++) {
        int from = c;
        while (beats(sampler, best, chains[from].score)) from = lender++ % count;
        chains[c].start = sampler->pilot_ends + from * sampler->facts.dimension;
    }
}
