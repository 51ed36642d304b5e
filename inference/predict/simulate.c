/* Posterior and prior draws. Draw i is particle i % chunk of step i / chunk, and the chunk depends
 * on the model alone, so the values depend neither on the workers nor on how many are asked for. */
#include "inference/predict/simulate.h"

#include "inference/predict/posterior.h"
#include "inference/svi/fit.h"
#include "inference/svi/objectives/elbo.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HUGE_SHARE = 16 };
static const int64_t most_draws = INT32_MAX;

typedef struct request {
    int64_t count, budget;
    bool skip_huge;
    const kiln_posterior *posterior; /* to replay, or NULL */
} request;

/* ---- The program ---- */

bool kiln_site_is_drawn(const kiln_site *site) {
    return site->kind == KILN_SITE_DETERMINISTIC ||
           (site->kind == KILN_SITE_SAMPLE && !site->observed);
}

static int64_t element_count(const kiln_site *site) {
    return kiln_shape_count(kiln_site_shape(site));
}

/* A large site is spared if it and all smaller ones fit in half the budget: prediction needs the
 * draws of a thousand groups, whatever is recorded for each of their millions of rows. */
static bool is_huge(const kiln_trace *model, int64_t elements, const request *asked) {
    if (elements <= asked->budget / HUGE_SHARE / asked->count) return false;
    int64_t with_smaller = elements;
    for (int i = 0; i < model->count; i++)
        if (kiln_site_is_drawn(model->sites[i]) && element_count(model->sites[i]) <= elements)
            with_smaller += element_count(model->sites[i]);
    return with_smaller > asked->budget / 2 / asked->count;
}

int kiln_site_output_count(const kiln_computation *plan) {
    int count = plan->output_count;
    while (count > 0 && !plan->outputs[count - 1].site) count--;
    return count;
}

kiln_shape kiln_output_shape(const kiln_job *job, int output) {
    kiln_shape chunk = kiln_job_shape(job, job->first.output_tensors[output]);
    kiln_shape shape = {.rank = chunk.rank - 1};
    memcpy(shape.sizes, chunk.sizes + 1, (size_t)shape.rank * sizeof *shape.sizes);
    return shape;
}

static kiln_status build_draws(kiln_computation *plan, const kiln_job *job) {
    const request *asked = job->request;
    if (asked->posterior) return kiln_replay_build(plan, asked->posterior);
    if (job->parent)
        plan->labelled = kiln_elbo_loss(plan, job, (kiln_elbo_spec){.particles = 1});
    else if (kiln_computation_begin(plan, &job->options, false, true) == KILN_OK)
        plan->model = kiln_tracer_run(plan->tracer, (kiln_run_spec){.model = job->options.model});
    if (kiln_failed()) return KILN_FAILED;
    int64_t chunk = kiln_chunk_of(plan->model);
    for (int i = 0; i < plan->model->count; i++) {
        const kiln_site *site = plan->model->sites[i];
        if (!kiln_site_is_drawn(site) ||
            (asked->skip_huge && is_huge(plan->model, element_count(site), asked)))
            continue;
        kiln_computation_add_output(plan, (kiln_output){site->name, site},
                                    kiln_particles(kiln_stop_clock(plan, site->value), chunk));
    }
    return kiln_status_now();
}

/* ---- Room for the draws ---- */

/* Means are what a prediction is for, so there the draws that are not kept are made all the same.
 */
static void keep_fewer(kiln_draws *draws, kiln_drawn *drawn, const request *asked) {
    const kiln_drawn_site *site = &drawn->site;
    if (asked->posterior) drawn->moments = kiln_doubles(2 * site->element_count);
    kiln_warn(&draws->warnings,
              "site '%s' has %" PRId64 " elements, so only %" PRId64 " of its %" PRId64
              " draws are kept%s",
              site->name, site->element_count, site->draw_count, asked->count,
              asked->posterior ? "; its quantiles come from those, its means and sds from all"
                               : " and summarised");
}

static kiln_status make_room(kiln_draws *draws, const kiln_job *job, const request *asked) {
    const kiln_computation *plan = &job->first;
    int64_t huge_elements = 0, kept = asked->count;
    for (int i = 0; i < kiln_site_output_count(plan); i++) {
        int64_t elements = kiln_shape_count(kiln_output_shape(job, i));
        if (is_huge(plan->model, elements, asked)) huge_elements += elements;
    }
    if (huge_elements > 0) kept = fmin(kept, fmax(2, (double)asked->budget / huge_elements));

    for (int i = 0; i < kiln_site_output_count(plan) && !kiln_failed(); i++) {
        const kiln_site *site = plan->outputs[i].site;
        kiln_shape shape = kiln_output_shape(job, i);
        int64_t count = is_huge(plan->model, kiln_shape_count(shape), asked) ? kept : asked->count;
        kiln_drawn *drawn = kiln_draws_add(draws, site->name, shape, count);
        if (drawn) drawn->predicted = site->predicted;
        if (drawn && kiln_drawn_label_axes(drawn, site, plan->tracer) == KILN_OK &&
            count < asked->count)
            keep_fewer(draws, drawn, asked);
    }
    return kiln_status_now();
}

/* ---- Filling it ---- */

/* Sums are taken about the first draw, so that a large mean does not cancel the variance. */
static double origin_of(const kiln_drawn *drawn, int64_t element) {
    return isfinite(drawn->draws[element]) ? drawn->draws[element] : 0;
}

static void add_moments(kiln_drawn *drawn, const double *values, int64_t count) {
    for (int64_t draw = 0; draw < count; draw++)
        for (int64_t i = 0; i < drawn->site.element_count; i++) {
            double off = *values++ - origin_of(drawn, i);
            drawn->moments[2 * i] += off;
            drawn->moments[2 * i + 1] += off * off;
        }
}

static void finish_moments(kiln_drawn *drawn, double count) {
    for (int64_t i = 0; drawn->moments && i < drawn->site.element_count; i++) {
        double *pair = drawn->moments + 2 * i, mean = pair[0] / count;
        double variance = (pair[1] - count * mean * mean) / (count - 1);
        pair[0] = origin_of(drawn, i) + mean;
        pair[1] = variance < 0 ? 0 : sqrt(variance);
    }
}

/* `scratch` has room for a chunk of any output. */
static kiln_status store(kiln_job *job, int output, kiln_draws *draws, int64_t first, int64_t chunk,
                         double *scratch) {
    const request *asked = job->request;
    kiln_drawn *drawn = (kiln_drawn *)kiln_draws_find(draws, job->first.outputs[output].name);
    int64_t elements = kiln_shape_count(kiln_output_shape(job, output));
    if (!drawn || drawn->site.element_count != elements)
        return kiln_fail("site '%s' differs between two runs of the model, which must be alike",
                         job->first.outputs[output].name);
    int64_t room = drawn->site.draw_count - first;
    if (room <= 0 && !drawn->moments) return KILN_OK;
    double *values = room >= chunk ? drawn->draws + first * elements : scratch;
    if (kiln_job_read_output(job, output, values) != KILN_OK) return KILN_FAILED;
    if (room > 0 && room < chunk)
        memcpy(drawn->draws + first * elements, values, room * elements * sizeof *values);
    if (drawn->moments) add_moments(drawn, values, fmin(chunk, asked->count - first));
    return KILN_OK;
}

/* Fills in at least the draws from `first` to before `end`. */
static kiln_status fill(kiln_job *job, const kiln_svi *fit, kiln_draws *draws, int64_t first,
                        int64_t end) {
    if (job->first.output_count == 0) return KILN_OK;
    const kiln_posterior *posterior = ((const request *)job->request)->posterior;
    int64_t chunk = kiln_chunk_of(job->first.model), taken = 0, largest = 0;
    for (int i = 0; i < kiln_site_output_count(&job->first); i++)
        largest = fmax(largest, kiln_shape_count(kiln_output_shape(job, i)));
    if ((posterior ? kiln_replay_start(job, posterior)
                   : kiln_job_set_scalar(job, kiln_svi_steps(fit))) != KILN_OK ||
        kiln_job_set_step(job, first / chunk) != KILN_OK)
        return KILN_FAILED;
    double *scratch = kiln_doubles(chunk * largest);
    for (int64_t at = first - first % chunk; scratch && at < end && !kiln_failed(); at += chunk) {
        if (!posterior || kiln_replay_feed(job, posterior, at, end) == KILN_OK)
            kiln_job_run(job, 1, NULL, &taken);
        for (int i = 0; i < kiln_site_output_count(&job->first) && !kiln_failed(); i++)
            store(job, i, draws, at, chunk, scratch);
    }
    free(scratch);
    return kiln_status_now();
}

/* Huge sites stop early, and a second program that lacks them carries the others on. */
static kiln_status draw_all(kiln_job job, kiln_svi *fit, request asked, kiln_draws *draws) {
    job.request = &asked;
    kiln_job rest = job;
    if (kiln_job_start(&job) == KILN_OK && make_room(draws, &job, &asked) == KILN_OK)
        fill(&job, fit, draws, 0, asked.posterior ? asked.count : kiln_draws_count(draws));
    kiln_job_finish(&job);
    for (int i = 0; i < draws->site_count && !kiln_failed(); i++)
        finish_moments(&draws->sites[i], (double)asked.count);
    bool unfinished = false;
    for (int i = 0; i < draws->site_count; i++)
        unfinished |= draws->sites[i].site.draw_count > kiln_draws_count(draws);
    if (kiln_failed() || !unfinished || asked.posterior) return kiln_status_now();

    asked.skip_huge = true;
    if (kiln_job_start(&rest) == KILN_OK)
        fill(&rest, fit, draws, kiln_draws_count(draws), asked.count);
    kiln_job_finish(&rest);
    return kiln_status_now();
}

static void note_source(kiln_draws *draws, const kiln_svi *fit, const kiln_posterior *replayed) {
    draws->source = fit ? KILN_FROM_POSTERIOR : KILN_FROM_PRIOR;
    if (!replayed) return;
    draws->source =
        replayed->question == KILN_ASK_SITES ? KILN_FROM_PREDICTION : KILN_FROM_LIKELIHOOD;
    draws->basis = kiln_training_share(replayed->draws->training);
}

/* `earlier` warnings become the result's first. */
static kiln_draws *make_draws(const kiln_run_options *options, kiln_svi *fit, request asked,
                              kiln_warnings *earlier) {
    if (asked.count < 1 || asked.count > most_draws) {
        kiln_fail("the number of draws is %" PRId64 ", but must be from 1 to %" PRId64, asked.count,
                  most_draws);
        return NULL;
    }
    kiln_draws *draws = kiln_draws_create();
    if (!draws) return NULL;
    draws->warnings = *earlier;
    *earlier = (kiln_warnings){0};
    draws->seed = options->seed;
    note_source(draws, fit, asked.posterior);
    kiln_job job = {.options = *options,
                    .build = build_draws,
                    .warnings = fit ? &fit->warnings : &draws->warnings,
                    .parent = fit ? &fit->job : NULL};
    /* A prediction's noise must not repeat that behind the guide's draws, which it is given. */
    job.options.seed = kiln_seed_for(options->seed, asked.posterior ? "predictions" : "draws");
    if (draw_all(job, fit, asked, draws) == KILN_OK) kiln_draws_warn_of_nans(draws);
    if (fit && !kiln_failed()) draws->training = kiln_training_record(options, fit, NULL);
    if (!kiln_failed()) return draws;
    kiln_draws_destroy(draws);
    return NULL;
}

kiln_draws *kiln_forward_draws(const kiln_run_options *options, kiln_svi *fit, int64_t count,
                               int64_t budget) {
    return make_draws(options, fit, (request){.count = count, .budget = budget},
                      &(kiln_warnings){0});
}

kiln_draws *kiln_replayed_draws(kiln_posterior *posterior, int64_t count, int64_t budget) {
    request asked = {.count = count, .budget = budget, .posterior = posterior};
    return make_draws(&posterior->options, NULL, asked, &posterior->warnings);
}
