/* Running the chains, in short rounds. Between two rounds the calling thread writes the new draws
 * and reports. Where a round ends changes no draw. */
#include "inference/nuts/sampler.h"

#include "base/float_environment.h"
#include "base/waiting.h"

#include <inttypes.h>

static const double round_seconds = 0.1;

/* The transition at which a worker lets go of a chain. */
static int64_t chain_length(const kiln_nuts *sampler) {
    return sampler->piloting ? sampler->region.pilot_transitions
                             : sampler->settings.warmup + sampler->settings.length;
}

static int64_t draws_of(const kiln_nuts *sampler, int chain) {
    int64_t draws = sampler->chains[chain].transitions - sampler->settings.warmup;
    return draws > 0 ? draws : 0;
}

/* ---- A worker's round ---- */

/* False if none is left, or it cannot begin. */
static bool begin_chain(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner) {
    int number = runner->space.worker ? runner->begun++ : atomic_fetch_add(&sampler->next_chain, 1);
    if (number >= sampler->settings.count) return false;
    int64_t done = sampler->piloting ? 0 : sampler->region.pilot_transitions;
    if (kiln_chain_begin(runner->chain, number, done, sampler->chains[number].start))
        runner->number = number;
    else if (kiln_runner_leads(runner, worker))
        sampler->chains[number].unstartable = true;
    return runner->number != KILN_NO_CHAIN;
}

static bool is_late(const kiln_nuts *sampler, kiln_space *space) {
    double late = kiln_space_once(space, kiln_clock_seconds() > sampler->deadline);
    kiln_space_sum(space, &late, 1);
    return late != 0;
}

/* Until the chain or the round ends. The counts are posted last, as they share cache lines. */
static kiln_status advance(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner) {
    kiln_chain *chain = runner->chain;
    int64_t divergences = 0;
    do {
        kiln_transition made;
        if (kiln_chain_advance(chain, &made) != KILN_OK) return KILN_FAILED;
        if (sampler->piloting) kiln_multistart_advance(sampler, worker, runner);
        if (chain->transitions <= sampler->settings.warmup) continue;
        if (kiln_nuts_record(sampler, worker, runner, &made) != KILN_OK) return KILN_FAILED;
        divergences += made.divergent;
    } while (chain->transitions < chain_length(sampler) && !is_late(sampler, &runner->space));
    if (kiln_runner_leads(runner, worker)) {
        sampler->chains[runner->number].transitions = chain->transitions;
        sampler->chains[runner->number].divergences += divergences;
    }
    if (chain->transitions == chain_length(sampler)) runner->number = KILN_NO_CHAIN;
    return KILN_OK;
}

static kiln_status round_task(kiln_worker *worker, void *context) {
    kiln_nuts *sampler = context;
    kiln_runner *runner = sampler->runners[worker->index];
    if (!runner) return KILN_OK;
    while (runner->number != KILN_NO_CHAIN || begin_chain(sampler, worker, runner)) {
        if (advance(sampler, worker, runner) != KILN_OK) return KILN_FAILED;
        if (is_late(sampler, &runner->space)) break;
    }
    return runner->space.failed ? KILN_FAILED : KILN_OK;
}

/* ---- Between rounds ---- */

static kiln_status publish(kiln_nuts *sampler) {
    kiln_nuts_progress *progress = &sampler->progress;
    *progress = (kiln_nuts_progress){.total = progress->total, .seconds = progress->seconds};
    for (int i = 0; i < sampler->facts.threads; i++)
        progress->leapfrogs += sampler->runners[i]->space.evaluations;
    for (int c = 0; c < sampler->settings.count; c++) {
        kiln_chain_record *chain = &sampler->chains[c];
        if (chain->unstartable) return kiln_nuts_refuse_start(sampler, c);
        int64_t first = sampler->recording.lengths[c], end = draws_of(sampler, c);
        if (first < end && (kiln_recording_assemble(&sampler->recording, c, end) != KILN_OK ||
                            kiln_growing_append(&sampler->stream, sampler->recording.draws, c,
                                                first, end) != KILN_OK))
            return KILN_FAILED;
        progress->transitions += chain->transitions;
        progress->draws += end;
        progress->divergences += chain->divergences;
    }
    sampler->facts.stream = sampler->stream.folder;
    return KILN_OK;
}

static bool is_finished(const kiln_nuts *sampler) {
    return sampler->progress.transitions == sampler->progress.total;
}

/* Any process may cancel. */
static kiln_status report(kiln_nuts *sampler) {
    const kiln_nuts_options *o = &sampler->options;
    double cancels = o->progress && !o->progress(&sampler->progress, o->progress_context);
    kiln_error_clear(); /* of calls that the callback made */
    if (kiln_team_sum_processes(sampler->density.job.team, &cancels, 1) != KILN_OK)
        return KILN_FAILED;
    if (cancels == 0 || is_finished(sampler)) return KILN_OK;
    kiln_fail("cancelled after %" PRId64 " of %" PRId64 " transitions",
              sampler->progress.transitions, sampler->progress.total);
    return KILN_CANCELLED;
}

static void end_pilots_if_done(kiln_nuts *sampler) {
    if (!sampler->piloting ||
        sampler->progress.transitions < sampler->settings.count * sampler->region.pilot_transitions)
        return;
    kiln_multistart_choose(sampler);
    sampler->piloting = false;
    sampler->next_chain = 0;
    for (int i = 0; i < sampler->density.job.placement.workers; i++)
        if (sampler->runners[i]) sampler->runners[i]->begun = 0;
}

static kiln_status run_round(kiln_nuts *sampler) {
    double began = kiln_clock_seconds();
    sampler->deadline = began + round_seconds;
    if (kiln_team_run(sampler->density.job.team, round_task, sampler) != KILN_OK ||
        publish(sampler) != KILN_OK)
        return KILN_FAILED;
    end_pilots_if_done(sampler);
    sampler->progress.seconds += kiln_clock_seconds() - began;
    return report(sampler);
}

/* ---- Results ---- */

static kiln_status review(kiln_nuts *sampler) {
    kiln_draws_destroy(sampler->reviewed);
    return kiln_recording_result(&sampler->recording, &sampler->reviewed);
}

static kiln_status begin_call(const kiln_nuts *sampler) {
    /* The reason why kiln_nuts_create gave NULL is the more useful message. */
    return sampler ? kiln_begin_call() : kiln_fail("there is no sampler: it is NULL");
}

kiln_status kiln_nuts_run(kiln_nuts *sampler) {
    KILN_DEFAULT_FENV;
    if (begin_call(sampler) != KILN_OK) return KILN_FAILED;
    if (sampler->broken) return kiln_fail("an earlier run of this sampler failed; create another");
    kiln_status status = KILN_OK;
    while (status == KILN_OK && !is_finished(sampler)) status = run_round(sampler);
    sampler->broken = status == KILN_FAILED;
    if (status == KILN_CANCELLED)
        kiln_growing_rescue(&sampler->stream, sampler->recording.draws, sampler->recording.lengths);
    if (status == KILN_OK) status = review(sampler);
    if (status == KILN_NOT_CONVERGED)
        kiln_fail("the chains have not converged, so their draws cannot be trusted");
    return status;
}

kiln_draws *kiln_nuts_draws(kiln_nuts *sampler) {
    KILN_DEFAULT_FENV;
    if (begin_call(sampler) != KILN_OK) return NULL;
    if (!sampler->reviewed) review(sampler);
    kiln_draws *draws = sampler->reviewed;
    sampler->reviewed = NULL;
    return draws;
}
