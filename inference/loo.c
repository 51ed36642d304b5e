/* PSIS-LOO (Vehtari, Gelman and Gabry, 2017). The draws stream past: an observation keeps only its
 * largest importance ratios and two sums, so the table of log likelihoods is never held whole. */
#include "inference/forward.h"
#include "inference/pareto.h"
#include "inference/posterior.h"
#include "tensor/float_environment.h"

#include <gsl/gsl_sort_double.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- One observation ---- */

/* The logarithm of a sum of exponentials; {0} is empty. */
typedef struct log_sum {
    double top, scaled;
} log_sum;

static void add_to(log_sum *sum, double x) {
    if (x == -INFINITY) return;
    if (sum->scaled > 0 && x <= sum->top) {
        sum->scaled += exp(x - sum->top);
        return;
    }
    sum->scaled = sum->scaled > 0 ? sum->scaled * exp(sum->top - x) + 1 : 1;
    sum->top = x;
}

static double log_of(log_sum sum) { return sum.top + log(sum.scaled); }

typedef struct tally {
    double least; /* of the largest ratios; a copy, so that most draws do not touch those */
    log_sum likelihoods, other_ratios;
    bool scored; /* a masked or skipped one has the log likelihood 0 at every draw */
} tally;

/* Puts x in place of the least of a binary heap. */
static void replace_least(double *heap, int64_t size, double x) {
    int64_t at = 0;
    for (int64_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && heap[child + 1] < heap[child];
        if (heap[child] >= x) break;
        heap[at] = heap[child];
    }
    heap[at] = x;
}

static void count_draw(tally *own, double *heap, int64_t size, double log_likelihood) {
    double ratio = -log_likelihood;
    own->scored |= log_likelihood != 0;
    add_to(&own->likelihoods, log_likelihood);
    add_to(&own->other_ratios, ratio > own->least ? own->least : ratio);
    if (!(ratio > own->least)) return;
    replace_least(heap, size, ratio);
    own->least = heap[0];
}

typedef struct estimate {
    double elpd, p, k;
} estimate;

/* A weight times its likelihood is 1, except where smoothing has changed the weight. */
static estimate conclude(const tally *own, double *largest, int64_t size, int64_t draws,
                         double *smoothed) {
    if (!own->scored) return (estimate){0, 0, NAN};
    if (isnan(log_of(own->likelihoods))) return (estimate){NAN, NAN, NAN};
    gsl_sort(largest, 1, (size_t)size);
    if (isinf(largest[size - 1])) return (estimate){-INFINITY, INFINITY, INFINITY};
    estimate found = {.k = kiln_pareto_smooth(largest, size, smoothed)};
    log_sum weights = own->other_ratios, products = {0, (double)(draws - size)};
    for (int64_t i = 0; i < size; i++) {
        add_to(&weights, smoothed[i]);
        add_to(&products, smoothed[i] - largest[i]);
    }
    found.elpd = log_of(products) - log_of(weights);
    found.p = log_of(own->likelihoods) - log((double)draws) - found.elpd;
    return found;
}

/* ---- A block of one site's observations, shared out among the workers ---- */

typedef struct block {
    int64_t first, count, elements; /* the last of the whole site */
    int64_t draws, size;            /* in all, and in each heap */
    int workers;
    tally *tallies;
    double *heaps;
    const double *chunk; /* `arrived` draws of the whole site */
    int64_t arrived;
    double *elpd, *p, *k;
} block;

static int64_t share_start(const block *work, int worker) {
    return work->count * worker / work->workers;
}

static kiln_status count_task(kiln_worker *worker, void *context) {
    const block *work = context;
    for (int64_t i = share_start(work, worker->index); i < share_start(work, worker->index + 1);
         i++)
        for (int64_t draw = 0; draw < work->arrived; draw++)
            count_draw(&work->tallies[i], work->heaps + i * work->size, work->size,
                       work->chunk[draw * work->elements + work->first + i]);
    return KILN_OK;
}

static kiln_status conclude_task(kiln_worker *worker, void *context) {
    const block *work = context;
    double *smoothed = kiln_doubles(work->size);
    if (!smoothed) return KILN_FAILED;
    for (int64_t i = share_start(work, worker->index); i < share_start(work, worker->index + 1);
         i++) {
        estimate found = conclude(&work->tallies[i], work->heaps + i * work->size, work->size,
                                  work->draws, smoothed);
        work->elpd[work->first + i] = found.elpd;
        work->p[work->first + i] = found.p;
        work->k[work->first + i] = found.k;
    }
    free(smoothed);
    return KILN_OK;
}

static kiln_status stream(kiln_job *job, int output, block *work, double *chunk) {
    for (int64_t i = 0; i < work->count; i++) work->tallies[i] = (tally){.least = -INFINITY};
    for (int64_t i = 0; i < work->count * work->size; i++) work->heaps[i] = -INFINITY;
    int64_t step = kiln_chunk_of(job->first.model), taken = 0;
    kiln_job_set_step(job, 0);
    for (int64_t at = 0; at < work->draws && !kiln_failed(); at += step) {
        work->arrived = work->draws - at < step ? work->draws - at : step;
        if (kiln_replay_feed(job, job->request, at, work->draws) == KILN_OK &&
            kiln_job_run(job, 1, NULL, &taken) == KILN_OK &&
            kiln_job_read_output(job, output, chunk) == KILN_OK)
            kiln_team_run(job->team, count_task, work);
    }
    return kiln_failed() ? KILN_FAILED : kiln_team_run(job->team, conclude_task, work);
}

static double *add_array(kiln_values *result, const char *kind, const char *site,
                         kiln_shape shape) {
    kiln_text name = {0};
    kiln_text_add(&name, "%s/%s", kind, site);
    double *elements = kiln_values_add(result, kiln_text_string(&name), shape);
    kiln_text_free(&name);
    return elements;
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

/* More observations than the budget holds take several passes over the draws. */
static void score_site(kiln_job *job, int output, block work, int64_t budget, totals *all,
                       kiln_values *result) {
    const char *site = job->first.outputs[output].name;
    kiln_shape shape = kiln_output_shape(job, output);
    work.elements = kiln_shape_count(shape);
    work.elpd = add_array(result, "elpd_loo", site, shape);
    work.p = add_array(result, "p_loo", site, shape);
    work.k = add_array(result, "pareto_k", site, shape);
    int64_t most =
        (int64_t)fmin((double)work.elements, fmax((double)budget / (double)work.size, 1));
    double *chunk = kiln_doubles(kiln_chunk_of(job->first.model) * work.elements);
    work.chunk = chunk;
    work.heaps = kiln_doubles(most * work.size);
    work.tallies = calloc((size_t)most + 1, sizeof *work.tallies);
    if (!work.tallies) kiln_fail_memory();
    for (; work.tallies && work.first < work.elements && !kiln_failed(); work.first += most) {
        work.count = work.elements - work.first < most ? work.elements - work.first : most;
        stream(job, output, &work, chunk);
    }
    add_up(all, site, shape, &work);
    free(work.tallies);
    free(work.heaps);
    free(chunk);
}

static void report(const totals *all, int64_t draws, kiln_values *result) {
    const struct {
        const char *name;
        double value;
    } scalars[] = {{"elpd_loo", all->elpd},
                   {"se", sqrt(all->squares)},
                   {"p_loo", all->p},
                   {"observations", all->count},
                   {"draws", (double)draws}};
    for (size_t i = 0; i < sizeof scalars / sizeof *scalars; i++) {
        double *value = kiln_values_add(result, scalars[i].name, (kiln_shape){0});
        if (value) *value = scalars[i].value;
    }
    if (all->unreliable > 0)
        kiln_warn(
            &result->warnings,
            "Pareto k is above %.2g for %" PRId64 " of %.0f observations, and %.2f for %s, so "
            "elpd_loo is unreliable and likely too high; they sway the fit too much, being "
            "outliers or having latents of their own. Score held-out rows with loglik instead",
            kiln_pareto_limit(draws), all->unreliable, all->count, all->worst,
            kiln_text_string(&all->worst_name));
}

static kiln_status build_likelihood(kiln_plan *plan, const kiln_job *job) {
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
    if (draws < KILN_FEWEST_RATIOS || draws > held)
        return kiln_fail("LOO needs at least %d distinct draws, but %" PRId64
                         " are asked for and %s "
                         "holds %" PRId64,
                         KILN_FEWEST_RATIOS, draws, posterior->name, held);
    result->warnings = posterior->warnings;
    posterior->warnings = (kiln_warnings){0};
    posterior->options.seed = kiln_seed_for(posterior->options.seed, "predictions");
    kiln_job job = {.options = &posterior->options,
                    .build = build_likelihood,
                    .request = posterior,
                    .warnings = &result->warnings};
    totals all = {.worst = -INFINITY};
    if (kiln_job_start(&job) == KILN_OK) kiln_replay_start(&job, posterior);
    block work = {
        .draws = draws, .size = kiln_pareto_needs(draws), .workers = job.placement.workers};
    for (int i = 0; i < job.first.output_count && !kiln_failed(); i++)
        score_site(&job, i, work, budget, &all, result);
    kiln_job_finish(&job);
    if (!kiln_failed()) report(&all, draws, result);
    kiln_text_free(&all.worst_name);
    return kiln_status_now();
}

kiln_values *kiln_loo_within(const kiln_predict_options *options, int64_t budget) {
    kiln_posterior posterior;
    kiln_values *result = NULL;
    int64_t draws = 0;
    if (kiln_posterior_open(&posterior, options, KILN_ASK_LIKELIHOOD, &draws) == KILN_OK)
        result = kiln_values_create();
    if (result && estimate_all(&posterior, draws, budget, result) != KILN_OK) {
        kiln_values_destroy(result);
        result = NULL;
    }
    kiln_posterior_close(&posterior);
    return result;
}

kiln_values *kiln_loo_with(const kiln_predict_options *options) {
    KILN_DEFAULT_FENV;
    return kiln_loo_within(options, KILN_DRAW_BUDGET);
}
