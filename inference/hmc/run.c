/* Running a sampler: the guide's fit, and then its stages, a transition at a time. */
#include "inference/hmc/sampler.h"

#include "base/clock.h"
#include "base/float_environment.h"
#include "inference/hmc/budget.h"
#include "inference/predict/record_fit.h"
#include "inference/runtime/particles.h"
#include "inference/svi/init/init.h"
#include "inference/svi/init/modes.h"

#include <inttypes.h>

static const double report_seconds = 0.1;
static const double float32_from = 3e5; /* operations in one chain's leapfrog */
/* The least that is worth a refinement: its draws a chain, and the leapfrogs in a transition. */
enum { SHORTEST_LENGTH = 100, FEWEST_LEAPFROGS = 3 };
enum { MOST_REFINED_ELEMENTS = 1 << 21 }; /* the chains hold a kilobyte or more for each */
enum { MOST_SKIPPED = 31, USUAL_TRANSITIONS = 1000 };

/* ---- The budget ---- */

static bool is_fixed(const kiln_hmc *sampler) {
    return !sampler->refines && (sampler->options.draws || sampler->options.thin);
}

/* Of each chain, at the present length of trajectories. */
static double affordable_transitions(const kiln_hmc *sampler) {
    double leapfrogs = sampler->budget - (double)sampler->ensemble.leapfrogs;
    return leapfrogs / (fmax(kiln_mean_leapfrogs(&sampler->tuning), 1) +
                        kiln_jumps_cost(&sampler->ensemble.jumps));
}

/* Process 0 decides, since another's maths library might round the other way. */
static kiln_status share(kiln_hmc *sampler, void *decision, int64_t bytes) {
    return kiln_team_broadcast_processes(sampler->ensemble.job.team, decision, bytes);
}

/* ---- Starting ---- */

static void begin_stage(kiln_hmc *sampler, int64_t warmup) {
    const kiln_chain_settings *s = &sampler->settings;
    kiln_tuning_begin(&sampler->tuning, warmup);
    sampler->phase = KILN_WARMING_UP;
    sampler->progress.total =
        sampler->progress.transitions + s->count * (warmup + s->length * (s->skipped + 1));
}

/* Any guide gives exact draws, so one whose fit has failed or has not converged serves too. */
static kiln_status fit_guide(kiln_hmc *sampler) {
    kiln_svi *fit = sampler->options.fit;
    kiln_status status = sampler->borrows_fit ? KILN_OK : kiln_svi_converge(fit);
    if (status == KILN_CANCELLED) return status;
    if (status == KILN_FAILED && (fit->broken || kiln_last_error_kind() == KILN_ERROR_MEMORY))
        return status;
    kiln_error_clear();
    sampler->phase = KILN_STARTING;
    return KILN_OK;
}

static kiln_status find_modes(kiln_hmc *sampler) {
    kiln_svi *fit = sampler->options.fit;
    if (kiln_recover_atlas(fit) != KILN_OK || !fit->has_rivals ||
        (fit->atlas.count && fit->atlas.left_out < KILN_NOTICED_VARIANCE))
        return kiln_status_now();
    return kiln_warn(&sampler->warnings,
                     "the chains cannot jump to all of the posterior's modes, so means and sds may "
                     "be wrong; order a mixture's components with kiln_ordered, or let the priors "
                     "rule some modes out");
}

/* A refinement that cannot afford to begin is done at once, with no draws. */
static kiln_status start_chains(kiln_hmc *sampler) {
    kiln_svi *fit = sampler->options.fit;
    kiln_ensemble *ensemble = &sampler->ensemble;
    kiln_leapfrog_spec spec = {sampler->settings, .room = sampler->room};
    if (find_modes(sampler) != KILN_OK) return KILN_FAILED;
    double operations = kiln_leapfrog_operations(fit, spec);
    if (kiln_processes_agree(kiln_status_now(), 0, "chains") != KILN_OK) return KILN_FAILED;
    sampler->budget = (sampler->refines ? 1 : 10) * kiln_refinement_budget(fit) /
                      kiln_cost_on(&fit->job.placement, operations);
    double most_leapfrogs =
        sampler->refines ? sampler->budget / (double)(spec.settings.warmup + 2 * SHORTEST_LENGTH)
                         : INFINITY;
    if (most_leapfrogs < FEWEST_LEAPFROGS ||
        (sampler->refines && sampler->elements > MOST_REFINED_ELEMENTS)) {
        sampler->phase = KILN_DONE;
        return KILN_OK;
    }

    int precision = sampler->options.precision;
    if (!precision && (fit->facts.precision == 64 || fit->atlas.count ||
                       operations < float32_from * spec.settings.count))
        precision = 64;
    if (kiln_ensemble_start(ensemble, fit, spec, precision) != KILN_OK) return KILN_FAILED;
    sampler->facts.precision =
        fit->job.placement.backend == KILN_REFERENCE ? 64 : ensemble->job.options.precision;
    kiln_frame_init(&sampler->frame, ensemble);
    sampler->facts.dimension = ensemble->dimension;
    sampler->training = kiln_training_record(
        &fit->job.options, &(kiln_optimized){&fit->job, KILN_LATE_STEP, fit->frozen, true}, NULL);
    sampler->spare = kiln_spare_steps(operations);
    double planned =
        fmax(USUAL_TRANSITIONS, (double)(spec.settings.length * (spec.settings.skipped + 1)));
    sampler->tuning = kiln_tuning_make(
        ensemble, sampler->options.target_accept ? 0 : sampler->spare / planned, most_leapfrogs);
    begin_stage(sampler, sampler->settings.warmup);
    return kiln_processes_agree(kiln_status_now(), 0, "chains");
}

static kiln_status take_warmup_transition(kiln_hmc *sampler) {
    kiln_tuning *tuning = &sampler->tuning;
    if (kiln_tuned_transition(tuning, &sampler->ensemble, sampler->rejections, 0) != KILN_OK)
        return KILN_FAILED;
    return kiln_tune_frame(tuning, &sampler->ensemble, &sampler->frame);
}

/* ---- Drawing ---- */

/* A light mode that lies far off needs more draws, which no thinning gives. */
static void make_room_for_modes(kiln_hmc *sampler, double affordable) {
    const double most_draws = 8 * KILN_USUAL_HMC_DRAWS, in_each = 100;
    kiln_chain_settings *s = &sampler->settings;
    double wanted = fmin(in_each / kiln_lightest_mode(&sampler->ensemble.jumps), most_draws);
    int64_t times = (int64_t)(fmin(wanted / s->count, affordable / 2) / (double)s->length);
    if (times <= 1) return;
    s->length *= times;
    s->skipped /= times;
}

/* Few chains need about as many transitions as those of NUTS to show that they agree. If
 * transitions are cheap, more of them reach into the tails that the guide lacks. */
static void size_first_stage(kiln_hmc *sampler) {
    kiln_chain_settings *s = &sampler->settings;
    double affordable = affordable_transitions(sampler);
    if (s->length < USUAL_TRANSITIONS && 2 * s->length >= USUAL_TRANSITIONS &&
        affordable > 4 * USUAL_TRANSITIONS)
        s->skipped =
            sampler->spare > 2 * USUAL_TRANSITIONS * fmax(kiln_mean_leapfrogs(&sampler->tuning), 1)
                ? 3
                : 1;
    make_room_for_modes(sampler, affordable);
    if (sampler->refines && affordable < (double)s->length)
        s->length = SHORTEST_LENGTH * (int64_t)fmax(1, affordable / SHORTEST_LENGTH);
}

static kiln_status begin_draws(kiln_hmc *sampler) {
    kiln_chain_settings *s = &sampler->settings;
    const kiln_computation *plan = &sampler->ensemble.job.first;
    kiln_recording *recording = &sampler->recording;
    if (sampler->stage == 0 && !is_fixed(sampler)) size_first_stage(sampler);
    s->warmup = sampler->tuning.transitions;
    s->target_accept = round(1000 * sampler->tuning.target) / 1000;
    if (share(sampler, s, sizeof *s) != KILN_OK) return KILN_FAILED;
    kiln_recording_free(recording);
    if (kiln_recording_init(recording, plan->model, *s, sampler->ensemble.spec.room) == KILN_OK &&
        kiln_recording_keep(recording, plan->model, sampler->options.fit->options.sites) == KILN_OK)
        recording->draws->training = kiln_training_share(sampler->training);
    for (int i = 0; i < recording->site_count && !kiln_failed(); i++) {
        const kiln_site *site = kiln_trace_find(plan->model, recording->draws->sites[i].site.name);
        if (kiln_leapfrog_moves(plan, site)) recording->sites[i].motion = KILN_SOME_MOVE;
    }
    sampler->phase = KILN_SAMPLING;
    sampler->made = 0;
    sampler->progress.draws = sampler->progress.divergences = 0;
    sampler->progress.total =
        sampler->progress.transitions + s->count * s->length * (s->skipped + 1);
    return kiln_processes_agree(kiln_status_now(), 0, "chains");
}

/* A draw's row covers the transitions that were skipped before it too. */
static void store_transition(kiln_hmc *sampler, int64_t draw) {
    const kiln_chain_settings *s = &sampler->settings;
    kiln_drawn *columns = sampler->recording.draws->chains->sampler->sites;
    for (int c = 0; c < s->count; c++) {
        const kiln_move *made = &sampler->ensemble.moves[c];
        int64_t row = c * s->length + draw;
        columns[KILN_LP].draws[row] = made->log_density;
        columns[KILN_ENERGY].draws[row] = made->energy;
        columns[KILN_STEP_SIZE].draws[row] = sampler->tuning.step;
        columns[KILN_TREE_DEPTH].draws[row] = floor(log2((double)sampler->tuning.leapfrogs));
        columns[KILN_LEAPFROGS].draws[row] += (double)sampler->tuning.leapfrogs;
        columns[KILN_ACCEPT_STAT].draws[row] +=
            kiln_accept_probability(made) / (double)(s->skipped + 1);
        if (!kiln_is_divergent(made)) continue;
        columns[KILN_DIVERGENT].draws[row] = 1;
        sampler->progress.divergences++;
    }
}

static kiln_status take_draw_transition(kiln_hmc *sampler) {
    const kiln_chain_settings *s = &sampler->settings;
    kiln_ensemble *ensemble = &sampler->ensemble;
    int64_t draw = sampler->made / (s->skipped + 1), middle = s->length / 2;
    bool kept = ++sampler->made % (s->skipped + 1) == 0;
    double share = kept ? 1 / (double)(draw + 1 - (draw < middle ? 0 : middle)) : 0;
    if (kiln_tuned_transition(&sampler->tuning, ensemble, sampler->rejections, share) != KILN_OK)
        return KILN_FAILED;
    store_transition(sampler, draw);
    if (!kept) return KILN_OK;
    sampler->progress.draws += s->count;
    if (kiln_ensemble_record(ensemble, &sampler->recording, draw) != KILN_OK ||
        kiln_count_visits(ensemble, draw == 0) != KILN_OK)
        return KILN_FAILED;
    return draw + 1 == middle || draw + 1 == s->length
               ? kiln_ensemble_record_moments(ensemble, &sampler->recording, draw)
               : KILN_OK;
}

/* The files grow in the first stage. A later one replaces them only once it is whole. */
static kiln_status stream_draws(kiln_hmc *sampler) {
    int64_t first = sampler->streamed, end = sampler->progress.draws / sampler->settings.count;
    if (sampler->stage > 0 || first >= end) return KILN_OK;
    sampler->streamed = end;
    for (int c = 0; c < sampler->settings.count && !kiln_failed(); c++)
        kiln_growing_append(&sampler->stream, sampler->recording.draws, c, first, end);
    return kiln_status_now();
}

/* ---- Between stages ---- */

/* A tail may be too heavy for any run to settle its sd, so a cheap run gets just one more try.
 * So does any run that has seldom been to a mode. */
static bool deserves_retry(const kiln_hmc *sampler) {
    const double most_spares = 3;
    return sampler->stage == 0 &&
           (kiln_lacks_visits(&sampler->ensemble.jumps) ||
            ((double)sampler->ensemble.leapfrogs < most_spares * sampler->spare &&
             kiln_chains_made_excursions(sampler->reviewed)));
}

/* How many transitions from draw to draw the next stage is to have, or 0 if there is to be none. */
static int64_t next_thinning(kiln_hmc *sampler) {
    const kiln_chain_settings *s = &sampler->settings;
    double shortfall = kiln_chains_shortfall(sampler->reviewed), thin = (double)s->skipped + 1;
    if (sampler->verdict == KILN_NOT_CONVERGED) shortfall = fmax(shortfall, 2);
    bool mixed = shortfall <= 1;
    if (is_fixed(sampler) || (mixed && !deserves_retry(sampler))) return 0;
    if (mixed) shortfall = 2;
    double growth = kiln_tuning_lengthen(&sampler->tuning);
    double wanted = ceil(thin * fmin(fmax(1.5 * shortfall, 2), 6) / growth);
    double affordable = floor(affordable_transitions(sampler) / (1.25 * (double)s->length));
    double next = fmin(fmin(wanted, affordable), MOST_SKIPPED + 1);
    bool gains = next * growth >= 1.5 * thin;
    sampler->cut_short = !gains && !mixed;
    return !gains ? 0 : (int64_t)next;
}

/* Asking only for more draws would give a shorter run. */
static kiln_status warn_of_limit(kiln_hmc *sampler) {
    const kiln_chain_settings *s = &sampler->settings;
    return kiln_warn(&sampler->warnings,
                     "the chains reached their limit of work before they had mixed; for a run four "
                     "times as long, give --warmup %" PRId64 " --thin %" PRId64,
                     s->warmup, 4 * (s->skipped + 1));
}

/* R-hat cannot see a mode that all chains have left. */
static kiln_status warn_of_rare_jumps(kiln_hmc *sampler) {
    if (!kiln_lacks_visits(&sampler->ensemble.jumps)) return KILN_OK;
    return kiln_warn(&sampler->warnings,
                     "the chains entered one of the posterior's modes too seldom, so its share "
                     "of the draws, and the means and sds, may be wrong; run them longer, or let "
                     "the priors rule it out");
}

static kiln_status end_stage(kiln_hmc *sampler) {
    kiln_chain_settings *s = &sampler->settings;
    kiln_draws_destroy(sampler->reviewed);
    sampler->verdict = kiln_recording_result(&sampler->recording, &sampler->reviewed);
    int64_t thin = kiln_failed() ? 0 : next_thinning(sampler);
    if (thin && stream_draws(sampler) == KILN_OK && sampler->stage > 0)
        kiln_growing_replace(&sampler->stream, sampler->reviewed);
    if (kiln_processes_agree(kiln_status_now(), 0, "chains") != KILN_OK ||
        share(sampler, &thin, sizeof thin) != KILN_OK)
        return KILN_FAILED;
    sampler->phase = KILN_DONE;
    if (!thin && warn_of_rare_jumps(sampler) != KILN_OK) return KILN_FAILED;
    if (!thin) return sampler->cut_short && !sampler->refines ? warn_of_limit(sampler) : KILN_OK;
    sampler->stage++;
    s->skipped = thin - 1;
    begin_stage(sampler, s->length * thin / 4);
    return KILN_OK;
}

static kiln_status advance(kiln_hmc *sampler) {
    const kiln_chain_settings *s = &sampler->settings;
    if (sampler->phase == KILN_FITTING) return fit_guide(sampler);
    if (sampler->phase == KILN_STARTING) return start_chains(sampler);
    if (sampler->phase == KILN_WARMING_UP && !kiln_is_warming_up(&sampler->tuning))
        return begin_draws(sampler);
    if (sampler->phase == KILN_SAMPLING && sampler->made == s->length * (s->skipped + 1))
        return end_stage(sampler);
    kiln_status status = sampler->phase == KILN_SAMPLING ? take_draw_transition(sampler)
                                                         : take_warmup_transition(sampler);
    sampler->progress.transitions += s->count;
    sampler->progress.leapfrogs = s->count * sampler->ensemble.leapfrogs;
    return status;
}

/* ---- The calls ---- */

/* Brings the recording's moments up to its latest draw. */
static kiln_status catch_up(kiln_hmc *sampler) {
    int64_t drawn = sampler->progress.draws / sampler->settings.count;
    return sampler->phase == KILN_SAMPLING && drawn > 0
               ? kiln_ensemble_record_moments(&sampler->ensemble, &sampler->recording, drawn - 1)
               : KILN_OK;
}

static kiln_status cancel(kiln_hmc *sampler) {
    const kiln_draws *draws = sampler->stage > 0 ? sampler->reviewed : sampler->recording.draws;
    int chains = sampler->settings.count;
    int64_t length = sampler->stage > 0 ? sampler->settings.length : sampler->streamed;
    KILN_SCOPED int64_t *lengths = kiln_calloc(chains, sizeof *lengths);
    if (!lengths) return KILN_FAILED;
    for (int c = 0; c < chains; c++) lengths[c] = length;
    if (length == 0)
        kiln_fail("interrupted before the first draw");
    else if (sampler->stream.folder)
        kiln_fail("interrupted after %" PRId64 " draws, which are in %s", chains * length,
                  sampler->stream.folder);
    else
        kiln_fail("interrupted after %" PRId64 " draws", chains * length);
    if (draws) kiln_growing_rescue(&sampler->stream, draws, lengths);
    return KILN_CANCELLED;
}

/* Any process may cancel. */
static kiln_status report(kiln_hmc *sampler, bool due) {
    const kiln_hmc_options *o = &sampler->options;
    if (due && stream_draws(sampler) != KILN_OK) return KILN_FAILED;
    double cancels = due && o->progress && !o->progress(&sampler->progress, o->progress_context);
    kiln_error_clear(); /* of calls that the callback made */
    if (kiln_team_sum_processes(sampler->options.fit->job.team, &cancels, 1) != KILN_OK)
        return KILN_FAILED;
    if (cancels == 0 || sampler->phase == KILN_DONE) return KILN_OK;
    return stream_draws(sampler) == KILN_OK ? cancel(sampler) : KILN_FAILED;
}

static kiln_status begin_call(const kiln_hmc *sampler) {
    /* The reason why kiln_hmc_create gave NULL is the more useful message. */
    if (!sampler) return kiln_fail("there is no sampler: it is NULL");
    if (kiln_begin_call() != KILN_OK) return KILN_FAILED;
    return sampler->phase == KILN_BROKEN
               ? kiln_fail("an earlier run of this sampler failed; create another")
               : KILN_OK;
}

kiln_status kiln_hmc_run(kiln_hmc *sampler) {
    KILN_DEFAULT_FENV;
    if (begin_call(sampler) != KILN_OK) return KILN_FAILED;
    kiln_status status = KILN_OK;
    double began = kiln_clock_seconds() - sampler->progress.seconds, reported = -INFINITY;
    while (status == KILN_OK && sampler->phase != KILN_DONE) {
        unsigned phase = sampler->phase;
        status = advance(sampler);
        double now = sampler->progress.seconds = kiln_clock_seconds() - began;
        bool due = now > reported + report_seconds || sampler->phase != phase ||
                   sampler->progress.transitions == sampler->progress.total;
        if (due) reported = now;
        if (status == KILN_OK) status = report(sampler, due);
    }
    if (status == KILN_FAILED) sampler->phase = KILN_BROKEN;
    if (status != KILN_OK) return status;
    if (sampler->verdict == KILN_NOT_CONVERGED)
        kiln_fail("the chains have not converged, so their draws cannot be trusted");
    return sampler->verdict;
}

kiln_draws *kiln_hmc_draws(kiln_hmc *sampler) {
    KILN_DEFAULT_FENV;
    if (begin_call(sampler) != KILN_OK) return NULL;
    kiln_draws *draws = sampler->reviewed;
    sampler->reviewed = NULL;
    if (draws) return draws;
    if (!sampler->recording.draws)
        kiln_fail("there are no draws yet: the chains have not finished their warm-up");
    else if (catch_up(sampler) == KILN_OK)
        kiln_recording_result(&sampler->recording, &draws);
    return draws;
}
