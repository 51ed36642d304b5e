/* PSIS-LOO (Vehtari, Gelman and Gabry, 2017). The draws stream past: an observation keeps only its
 * largest importance ratios and two sums, so the table of log likelihoods is never held whole.
 * A ratio undoes what the observation did to the posterior, so it includes the site's scale. */
#include "base/float_environment.h"
#include "base/selection.h"
#include "base/waiting.h"
#include "inference/model/observations.h"
#include "inference/predict/posterior.h"
#include "inference/predict/simulate.h"
#include "inference/results/log_sum.h"
#include "inference/results/pareto.h"

#include <gsl/gsl_sort_double.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Draws that wait to be counted together, so that an observation's state is fetched once for all.
 */
enum { MOST_AT_ONCE = 64 };

/* ---- One observation ---- */

/* All that most draws touch. Without a scale a ratio is its likelihood's reciprocal, so about a
 * fixed origin one exponential serves both sums. */
typedef struct accumulator {
    double least;  /* a ratio that is no larger cannot be in the tail */
    double origin; /* the first log likelihood */
    double likelihoods, other_ratios;
    int32_t held; /* candidates for the tail */
    bool scored;  /* a masked or skipped one has the log likelihood 0 at every draw */
} accumulator;

/* The sums of the draws that are scaled, or lie far from the origin, or were candidates. */
typedef struct log_sums {
    kiln_log_sum likelihoods, other_ratios;
    kiln_log_sum other_products; /* of a ratio and its likelihood, which is 1 without a scale */
} log_sums;

/* The candidates for the `size` largest ratios, in no order, and if the site has a scale, their log
 * likelihoods. A heap would miss the cache several times for each. */
typedef struct tail {
    accumulator *own;
    log_sums *sums;
    double *ratios, *likelihoods;
    double *scratch; /* as long as those */
    int64_t size;
} tail;

static int64_t capacity_for(int64_t size) { return size + size / 2; }

static void add_other(const tail *t, double ratio, double log_likelihood) {
    kiln_log_sum_add(&t->sums->other_ratios, ratio);
    if (t->likelihoods) kiln_log_sum_add(&t->sums->other_products, ratio + log_likelihood);
}

/* Leaves `size` candidates. The others pass to the back, where they are summed. */
static void keep_largest(const tail *t) {
    int64_t held = t->own->held, surplus = held - t->size, ties = 0, kept = 0;
    memcpy(t->scratch, t->ratios, (size_t)held * sizeof *t->ratios);
    double least = t->own->least = kiln_select_rank(t->scratch, held, surplus);
    for (int64_t i = surplus; i < held; i++) ties += t->scratch[i] == least;
    for (int64_t i = 0; i < held; i++) {
        double ratio = t->ratios[i];
        t->ratios[i] = t->ratios[kept];
        t->ratios[kept] = ratio;
        if (t->likelihoods) {
            double log_likelihood = t->likelihoods[i];
            t->likelihoods[i] = t->likelihoods[kept];
            t->likelihoods[kept] = log_likelihood;
        }
        kept += ratio == least ? ties-- > 0 : ratio > least;
    }
    kiln_log_sum_add_all(&t->sums->other_ratios, t->ratios + kept, held - kept);
    for (int64_t i = kept; t->likelihoods && i < held; i++)
        kiln_log_sum_add(&t->sums->other_products, t->ratios[i] + t->likelihoods[i]);
    t->own->held = (int32_t)kept;
}

static void add_candidate(const tail *t, double ratio, double log_likelihood) {
    if (t->likelihoods) t->likelihoods[t->own->held] = log_likelihood;
    t->ratios[t->own->held++] = ratio;
    if (t->own->held == capacity_for(t->size)) keep_largest(t);
}

static void count_draw(const tail *t, double log_likelihood, double scale) {
    if (scale == 0 && isnan(log_likelihood)) log_likelihood = -INFINITY;
    double ratio = scale == 0 ? 0 : -scale * log_likelihood;
    t->own->scored |= log_likelihood != 0 && (scale != 0 || log_likelihood > -INFINITY);
    kiln_log_sum_add(&t->sums->likelihoods, log_likelihood);
    if (ratio > t->own->least)
        add_candidate(t, ratio, log_likelihood);
    else
        add_other(t, ratio, log_likelihood);
}

static bool are_near(const double *log_likelihoods, int64_t count, double origin) {
    bool near = true;
    for (int64_t i = 0; i < count; i++)
        near &= fabs(log_likelihoods[i] - origin) < KILN_NEAR_ORIGIN;
    return near;
}

/* A fifth or so are candidates, which a branch would guess badly. */
static void count_near_draws(const tail *t, const double *log_likelihoods, int64_t count) {
    accumulator *own = t->own;
    double likelihoods[MOST_AT_ONCE], sum = 0, other_ratios = 0, least = own->least;
    kiln_exponentials(log_likelihoods, count, own->origin, likelihoods);
    int64_t held = own->held, capacity = capacity_for(t->size);
    for (int64_t i = 0; i < count; i++) {
        bool is_other = -log_likelihoods[i] <= least;
        sum += likelihoods[i];
        other_ratios += is_other / likelihoods[i];
        t->ratios[held] = -log_likelihoods[i];
        if ((held += !is_other) < capacity) continue;
        own->held = (int32_t)held;
        keep_largest(t);
        held = own->held, least = own->least;
    }
    own->held = (int32_t)held;
    own->likelihoods += sum;
    own->other_ratios += other_ratios;
    for (int64_t i = 0; i < count && !own->scored; i++) own->scored = log_likelihoods[i] != 0;
}

typedef struct estimate {
    double elpd, p, k;
} estimate;

static estimate conclude(const tail *t, int64_t draws) {
    accumulator *own = t->own;
    log_sums *sums = t->sums;
    double *largest = t->ratios, *smoothed = t->scratch;
    int64_t size = t->size;
    if (!own->scored) return (estimate){0, 0, NAN};
    if (own->likelihoods > 0)
        kiln_log_sum_add(&sums->likelihoods, log(own->likelihoods) + own->origin);
    if (own->other_ratios > 0)
        kiln_log_sum_add(&sums->other_ratios, log(own->other_ratios) - own->origin);
    if (isnan(kiln_log_sum_total(sums->likelihoods))) return (estimate){NAN, NAN, NAN};
    while (own->held < size) add_candidate(t, -INFINITY, 0);
    keep_largest(t);
    if (t->likelihoods)
        gsl_sort2(largest, 1, t->likelihoods, 1, (size_t)size);
    else
        kiln_sort_numbers(largest, size);
    if (isinf(largest[size - 1])) return (estimate){-INFINITY, INFINITY, INFINITY};
    estimate found = {.k = kiln_pareto_smooth(largest, size, smoothed)};
    kiln_log_sum weights = sums->other_ratios, products = {0, (double)(draws - size)};
    if (t->likelihoods) products = sums->other_products;
    kiln_log_sum_add_all(&weights, smoothed, size);
    for (int64_t i = 0; i < size; i++)
        smoothed[i] += t->likelihoods ? t->likelihoods[i] : -largest[i];
    kiln_log_sum_add_all(&products, smoothed, size);
    found.elpd = kiln_log_sum_total(products) - kiln_log_sum_total(weights);
    found.p = kiln_log_sum_total(sums->likelihoods) - log((double)draws) - found.elpd;
    return found;
}

/* ---- A block of one site's observations, shared out among the workers ---- */

typedef struct block {
    int64_t first, count, elements; /* the last of the whole site */
    int64_t draws, size;            /* in all, and in each tail */
    int workers;
    accumulator *accumulators;
    log_sums *sums;
    bool scaled;
    double *ratios, *likelihoods; /* of the tails; the latter only if it is scaled */
    double *scratch;              /* for each worker */
    double *chunk, *scales;       /* `arrived` draws of the whole site */
    const kiln_posterior *posterior;
    kiln_progress *progress; /* over all blocks */
    double began;
    int64_t counted, arrived, room; /* draws; the last is a whole number of steps' */
    double *elpd, *p, *k;
} block;

static int64_t share_start(const block *work, int worker) {
    return work->count * worker / work->workers;
}

static tail tail_of(const block *work, int64_t observation, int worker) {
    int64_t capacity = capacity_for(work->size);
    return (tail){.own = &work->accumulators[observation],
                  .sums = &work->sums[observation],
                  .ratios = work->ratios + observation * capacity,
                  .likelihoods = work->scaled ? work->likelihoods + observation * capacity : NULL,
                  .scratch = work->scratch + worker * capacity,
                  .size = work->size};
}

/* Up to MOST_AT_ONCE of the draws that have arrived, from the `first`. */
static void count_draws(const block *work, int64_t observation, const tail *t, int64_t first) {
    enum { LINE = 8 }; /* of the cache; each observation fetches some of its next neighbours' */
    int64_t count = work->arrived - first < MOST_AT_ONCE ? work->arrived - first : MOST_AT_ONCE;
    int64_t at = first * work->elements + work->first + observation;
    double column[MOST_AT_ONCE];
    for (int64_t i = 0; i < count; i++) column[i] = work->chunk[at + i * work->elements];
    for (int64_t i = observation % LINE; i < count && observation + LINE < work->count; i += LINE)
        __builtin_prefetch(&work->chunk[at + i * work->elements + LINE]);
    if (work->counted + first == 0) t->own->origin = work->scaled ? NAN : work->chunk[at];
    if (are_near(column, count, t->own->origin)) return count_near_draws(t, column, count);
    for (int64_t i = 0; i < count; i++)
        count_draw(t, column[i], work->scaled ? work->scales[at + i * work->elements] : 1);
}

static kiln_status count_task(kiln_worker *worker, void *context) {
    const block *work = context;
    for (int64_t i = share_start(work, worker->index), end = share_start(work, worker->index + 1);
         i < end; i++) {
        tail t = tail_of(work, i, worker->index);
        if (i + 1 < end) __builtin_prefetch(t.ratios + capacity_for(t.size) + t.own[1].held, 1);
        for (int64_t first = 0; first < work->arrived; first += MOST_AT_ONCE)
            count_draws(work, i, &t, first);
    }
    return KILN_OK;
}

static kiln_status conclude_task(kiln_worker *worker, void *context) {
    const block *work = context;
    for (int64_t i = share_start(work, worker->index); i < share_start(work, worker->index + 1);
         i++) {
        tail t = tail_of(work, i, worker->index);
        estimate found = conclude(&t, work->draws);
        work->elpd[work->first + i] = found.elpd;
        work->p[work->first + i] = found.p;
        work->k[work->first + i] = found.k;
    }
    return KILN_OK;
}

static void report_progress(const block *work) {
    work->progress->step += work->arrived;
    work->progress->seconds = kiln_clock_seconds() - work->began;
    if (work->posterior->progress)
        work->posterior->progress(work->progress, work->posterior->progress_context);
}

/* Adds a step's draws to those that have arrived. */
static void receive(kiln_job *job, int output, block *work) {
    int64_t first = work->counted + work->arrived, at = work->arrived * work->elements, taken = 0;
    int64_t count =
        (int64_t)fmin((double)kiln_chunk_of(job->first.model), (double)(work->draws - first));
    if (kiln_replay_feed(job, job->request, first, work->draws) == KILN_OK &&
        kiln_job_run(job, 1, NULL, &taken) == KILN_OK &&
        kiln_judge_indices(job, count) == KILN_OK &&
        kiln_job_read_output(job, output, work->chunk + at) == KILN_OK && work->scaled)
        kiln_job_read_output(job, output + 1, work->scales + at);
    work->arrived += count;
}

static kiln_status stream(kiln_job *job, int output, block *work) {
    for (int64_t i = 0; i < work->count; i++)
        work->accumulators[i] = (accumulator){.least = -INFINITY};
    memset(work->sums, 0, (size_t)work->count * sizeof *work->sums);
    kiln_job_set_step(job, 0);
    for (work->counted = 0; work->counted < work->draws && !kiln_failed();
         work->counted += work->arrived) {
        work->arrived = 0;
        while (work->arrived < work->room && work->counted + work->arrived < work->draws &&
               !kiln_failed())
            receive(job, output, work);
        if (!kiln_failed()) kiln_team_run(job->team, count_task, work);
        report_progress(work);
    }
    return kiln_failed() ? KILN_FAILED : kiln_team_run(job->team, conclude_task, work);
}

/* ---- Totals ---- */

typedef struct totals {
    double count, mean, squares, p; /* of the observations' elpd, by Welford's updates */
    double elpd, worst;
    int64_t unreliable;
    kiln_text worst_name;
} totals;

static void add_up(totals *all, const char *site, kiln_shape shape, const block *work) {
    for (int64_t i = 0; i < work->elements && !kiln_failed(); i++) {
        double elpd = work->elpd[i], k = work->k[i], off = elpd - all->mean;
        if (isnan(elpd) || k > all->worst) {
            all->worst = k;
            all->worst_name.length = 0;
            kiln_text_add(&all->worst_name, "%s", site);
            kiln_text_add_position(&all->worst_name, shape, i);
        }
        if (isnan(elpd))
            kiln_fail("the log likelihood of %s is NaN; the observation is missing, or an argument "
                      "of its distribution is invalid",
                      kiln_text_string(&all->worst_name));
        if (isnan(k)) continue;
        all->mean += off / ++all->count;
        all->squares += off * (elpd - all->mean);
        all->elpd += elpd;
        all->p += work->p[i];
        all->unreliable += k > kiln_pareto_limit(work->draws);
    }
}

static block block_for(const kiln_job *job, int output, block work) {
    const kiln_computation *plan = &job->first;
    work.elements = kiln_shape_count(kiln_output_shape(job, output));
    work.scaled = output + 1 < plan->output_count &&
                  plan->outputs[output + 1].site == plan->outputs[output].site;
    return work;
}

/* More observations than the budget holds take several passes over the draws. */
static int64_t most_in_pass(const block *work, int64_t budget) {
    int64_t fitting = budget / (capacity_for(work->size) * (1 + work->scaled));
    return (int64_t)fmax(fmin((double)work->elements, (double)fitting), 1);
}

/* A number for each observation, by which kiln_compare tells data apart: itself, or for a vector
 * the sum of its elements times 1, 2 and so on. */
static void note_observed(const kiln_job *job, int output, int64_t count, double *observed) {
    enum { MOST_ELEMENTS = 1 << 24 };
    const kiln_site *site = job->first.outputs[output].site;
    int64_t elements = kiln_shape_count(kiln_site_shape(site));
    bool pointwise = kiln_shape_count(kiln_site_batch_shape(site)) == count;
    kiln_graph *outer = kiln_graph_enter(job->first.graph);
    double *numbers =
        pointwise ? kiln_site_observed_numbers(job->first.tracer, site, count + MOST_ELEMENTS)
                  : NULL;
    kiln_graph_enter(outer);
    for (int64_t i = 0; i < count; i++) {
        observed[i] = numbers ? 0 : NAN;
        for (int64_t k = 0, width = elements / count; numbers && k < width; k++)
            observed[i] += (double)(k + 1) * numbers[i * width + k];
    }
    free(numbers);
}

static void score_site(kiln_job *job, int output, block work, int64_t budget, totals *all,
                       kiln_values *result) {
    const char *site = job->first.outputs[output].name;
    kiln_shape shape = kiln_output_shape(job, output);
    work.elpd = kiln_values_add_in(result, "elpd_loo", site, shape);
    work.p = kiln_values_add_in(result, "p_loo", site, shape);
    work.k = kiln_values_add_in(result, "pareto_k", site, shape);
    double *observed = kiln_values_add_in(result, "observed", site, shape);
    if (observed) note_observed(job, output, work.elements, observed);
    int64_t most = most_in_pass(&work, budget);
    int64_t chunk = kiln_chunk_of(job->first.model), capacity = capacity_for(work.size);
    double waiting = fmin(MOST_AT_ONCE, (double)budget / 4 / (double)work.elements);
    work.room = chunk * (int64_t)fmax(waiting / (double)chunk, 1);
    work.chunk = kiln_doubles(work.room * work.elements);
    work.scales = work.scaled ? kiln_doubles(work.room * work.elements) : NULL;
    work.ratios = kiln_doubles(most * capacity);
    work.likelihoods = work.scaled ? kiln_doubles(most * capacity) : NULL;
    work.scratch = kiln_doubles(work.workers * capacity);
    work.sums = kiln_calloc((size_t)most, sizeof *work.sums);
    work.accumulators = kiln_calloc((size_t)most + 1, sizeof *work.accumulators);
    for (; work.accumulators && work.sums && work.first < work.elements && !kiln_failed();
         work.first += most) {
        work.count = work.elements - work.first < most ? work.elements - work.first : most;
        stream(job, output, &work);
    }
    add_up(all, site, shape, &work);
    free(work.accumulators);
    free(work.sums);
    free(work.scratch);
    free(work.ratios);
    free(work.likelihoods);
    free(work.scales);
    free(work.chunk);
}

static void score_sites(kiln_job *job, block work, int64_t budget, totals *all,
                        kiln_values *result) {
    for (int i = 0; i < kiln_site_output_count(&job->first); i += 1 + work.scaled) {
        work = block_for(job, i, work);
        int64_t most = most_in_pass(&work, budget);
        work.progress->last_step += (work.elements + most - 1) / most * work.draws;
    }
    work.began = kiln_clock_seconds();
    for (int i = 0; i < kiln_site_output_count(&job->first) && !kiln_failed();
         i += 1 + work.scaled) {
        work = block_for(job, i, work);
        score_site(job, i, work, budget, all, result);
    }
}

static void report(const totals *all, int64_t draws, kiln_values *result) {
    static const char *const names[] = {"elpd_loo", "se", "p_loo", "observations", "draws"};
    const double scalars[] = {all->elpd, sqrt(all->squares), all->p, all->count, (double)draws};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        kiln_values_put(result, NULL, names[i], (kiln_shape){0}, &scalars[i]);
    if (all->unreliable > 0)
        kiln_warn(
            &result->warnings,
            "Pareto k is above %.2g for %" PRId64 " of %.0f observations, and %.2f for %s, so "
            "elpd_loo is unreliable and likely too high; they sway the fit too much, being "
            "outliers or having latents of their own. Score held-out rows with loglik instead",
            kiln_pareto_limit(draws), all->unreliable, all->count, all->worst,
            kiln_text_string(&all->worst_name));
}

static kiln_status build_likelihood(kiln_computation *plan, const kiln_job *job) {
    return kiln_replay_build(plan, job, job->request);
}

static kiln_status estimate_all(kiln_posterior *posterior, int64_t draws, int64_t budget,
                                kiln_values *result) {
    int64_t held = kiln_posterior_count(posterior);
    if (draws == 0) draws = held;
    if (posterior->changed)
        return kiln_fail(
            "LOO needs the training data, but '%s' has changed; score new data with loglik",
            posterior->changed);
    if (draws < KILN_FEWEST_RATIOS)
        return kiln_fail("LOO needs at least %d distinct draws, not %" PRId64, KILN_FEWEST_RATIOS,
                         draws);
    if (draws > held)
        return kiln_fail("LOO needs distinct draws, but %" PRId64
                         " are asked for and %s holds %" PRId64,
                         draws, posterior->name, held);
    posterior->with_scales = true;
    result->warnings = posterior->warnings;
    posterior->warnings = (kiln_warnings){0};
    posterior->options.seed = kiln_seed_for(posterior->options.seed, KILN_PREDICTION_PURPOSE);
    kiln_job job = {.options = posterior->options,
                    .build = build_likelihood,
                    .request = posterior,
                    .warnings = &result->warnings};
    totals all = {.worst = -INFINITY};
    if (kiln_job_start(&job) == KILN_OK) kiln_replay_start(&job, posterior);

    block work = {.draws = draws,
                  .size = kiln_pareto_needs(draws),
                  .workers = job.placement.workers,
                  .posterior = posterior,
                  .progress = &(kiln_progress){0}};
    if (!kiln_failed()) score_sites(&job, work, budget, &all, result);
    kiln_job_finish(&job);
    if (!kiln_failed()) report(&all, draws, result);
    kiln_text_free(&all.worst_name);
    return kiln_status_now();
}

kiln_values *kiln_loo_within(const kiln_predict_options *options, int64_t budget) {
    kiln_posterior posterior;
    kiln_values *result = NULL;
    int64_t draws = 0;
    if (kiln_posterior_open(&posterior, options, KILN_PREDICT_LIKELIHOOD, &draws) == KILN_OK)
        result = kiln_values_create();
    if (result) estimate_all(&posterior, draws, budget, result);
    kiln_posterior_close(&posterior);
    return kiln_values_unless_failed(result);
}

kiln_values *kiln_loo_with(const kiln_predict_options *options) {
    KILN_DEFAULT_FENV;
    return kiln_loo_within(options, KILN_DRAW_BUDGET);
}
