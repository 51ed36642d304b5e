/* Posterior and prior draws. Draw i is particle i % chunk of step i / chunk, and the chunk depends
 * on the model alone, so the values depend neither on the workers nor on how many are asked for. */
#include "inference/predict/simulate.h"

#include "base/number.h"
#include "base/unicode.h"
#include "inference/results/log_sum.h"
#include "io/labels/labels.h"
#include "ppl/core/index_faults.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HUGE_SHARE = 16 };
static const int64_t most_draws = INT32_MAX;

typedef struct request {
    int64_t count, budget;
    bool skip_huge;
    const kiln_draw_source *source;
} request;

/* ---- The program ---- */

static int64_t element_count(const kiln_site *site) {
    return kiln_shape_count(kiln_site_shape(site));
}

/* A large site keeps all its draws if it and all smaller ones fit in half the budget: prediction
 * needs the draws of a thousand groups, whatever is recorded for each of their millions of rows. */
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
    return asked->source->build(plan, job, asked->source->context);
}

void kiln_add_drawn_output(kiln_computation *plan, kiln_output output, kiln_tensor t,
                           int64_t chunk) {
    kiln_computation_add_output(plan, output, kiln_particles(kiln_with_host_step(plan, t), chunk));
}

kiln_status kiln_add_drawn_sites(kiln_computation *plan, const kiln_job *job) {
    const request *asked = job->request;
    const char *list = job->options.sites;
    if (kiln_failed() || kiln_site_list_check_drawn(list, plan->model) != KILN_OK)
        return KILN_FAILED;
    int64_t chunk = kiln_chunk_of(plan->model);
    for (int i = 0; i < plan->model->count; i++) {
        const kiln_site *site = plan->model->sites[i];
        if (!kiln_site_is_drawn(site) || !kiln_site_list_has(list, site->name) ||
            (asked->skip_huge && is_huge(plan->model, element_count(site), asked)))
            continue;
        kiln_add_drawn_output(plan, (kiln_output){site->name, site},
                              kiln_site_recorded_value(plan->tracer, site), chunk);
    }
    for (int i = 0, sites = plan->tracer->spec.predict ? plan->output_count : 0; i < sites; i++) {
        const kiln_site *site = plan->outputs[i].site;
        for (const kiln_index_check *each = kiln_site_index_checks(1, &site, &site->value); each;
             each = each->next, plan->check_count++)
            kiln_add_drawn_output(plan, (kiln_output){.name = each->rule}, each->fault, chunk);
    }
    return kiln_status_now();
}

/* ---- Room for the draws ---- */

void kiln_keep_fewer(kiln_draws *draws, kiln_drawn *drawn, int64_t count, bool exact) {
    const kiln_drawn_site *site = &drawn->site;
    if (exact) drawn->moments = kiln_doubles(2 * site->element_count);
    if (draws->source == KILN_FROM_LIKELIHOOD)
        drawn->likelihoods = kiln_calloc((size_t)site->element_count, sizeof *drawn->likelihoods);
    kiln_warn(&draws->warnings,
              "site '%s' has %" PRId64 " elements, so only %" PRId64 " of its %" PRId64
              " draws are kept%s",
              site->name, site->element_count, site->draw_count, count,
              exact ? "; its quantiles come from those, its means and sds from all"
                    : " and summarised");
}

/* Ratings from 1 to 5 are drawn as 0 to 4, which a summary would pass off as ratings. */
static void warn_of_codes(kiln_draws *draws, const kiln_drawn *drawn) {
    const char *const *labels = (const char *const *)drawn->categories;
    int64_t count = drawn->category_count, same = 0;
    KILN_SCOPED double *numbers = drawn->as_labels ? NULL : kiln_labels_numbers(labels, count);
    if (!numbers) return;
    while (same < count && numbers[same] == (double)same) same++;
    if (same < count)
        kiln_warn(&draws->warnings,
                  "'%s' is drawn as the codes 0 to %" PRId64
                  ", which stand for the labels '%s' to '%s'; "
                  "predicted-labels.csv has those",
                  drawn->site.name, count - 1, kiln_string_excerpt(labels[0]).chars,
                  kiln_string_excerpt(labels[count - 1]).chars);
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
            kiln_keep_fewer(draws, drawn, asked->count, asked->source->exact_moments);
        if (drawn && !kiln_failed()) warn_of_codes(draws, drawn);
    }
    return kiln_status_now();
}

/* ---- Filling it ---- */

/* Sums are taken about the first draw, so that a large mean does not cancel the variance. */
static double origin_of(const kiln_drawn *drawn, int64_t element) {
    return isfinite(drawn->draws[element]) ? drawn->draws[element] : 0;
}

void kiln_moments_add(kiln_drawn *drawn, int64_t first, int64_t count, const double *values,
                      int64_t draws, int64_t stride) {
    enum { RUN = 256 }; /* of elements, whose sums stay in the cache for all the draws */
    for (int64_t at = 0; at < count; at += RUN) {
        int64_t length = count - at < RUN ? count - at : RUN;
        double origins[RUN], *restrict pairs = drawn->moments + 2 * (first + at);
        for (int64_t i = 0; i < length; i++) origins[i] = origin_of(drawn, first + at + i);
        for (int64_t draw = 0; draw < draws; draw++) {
            const double *row = values + draw * stride + at;
#pragma omp simd
            for (int64_t i = 0; i < length; i++) {
                double off = row[i] - origins[i];
                pairs[2 * i] += off;
                pairs[2 * i + 1] += off * off;
            }
            if (drawn->likelihoods) kiln_log_sums_add(drawn->likelihoods + first + at, row, length);
        }
    }
}

void kiln_moments_finish(kiln_drawn *drawn, int64_t draws) {
    double count = (double)draws;
    for (int64_t i = 0; drawn->moments && i < drawn->site.element_count; i++) {
        double *pair = drawn->moments + 2 * i, mean = pair[0] / count;
        double variance = (pair[1] - count * mean * mean) / (count - 1);
        pair[0] = origin_of(drawn, i) + mean;
        pair[1] = variance < 0 ? 0 : sqrt(variance);
        if (drawn->likelihoods) drawn->likelihoods[i].scaled /= count;
    }
}

typedef struct arrival {
    kiln_drawn *drawn;
    const double *values;
    int64_t draws;
    int workers;
} arrival;

static kiln_status add_share(kiln_worker *worker, void *context) {
    const arrival *fresh = context;
    int64_t elements = fresh->drawn->site.element_count;
    int64_t first = elements * worker->index / fresh->workers,
            end = elements * (worker->index + 1) / fresh->workers;
    kiln_moments_add(fresh->drawn, first, end - first, fresh->values + first, fresh->draws,
                     elements);
    return KILN_OK;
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
    arrival fresh = {drawn, values, (int64_t)fmin(chunk, asked->count - first),
                     job->placement.workers};
    return drawn->moments ? kiln_team_run(job->team, add_share, &fresh) : KILN_OK;
}

kiln_status kiln_judge_indices(kiln_job *job, int64_t draws) {
    const kiln_computation *plan = &job->first;
    if (plan->check_count == 0) return kiln_status_now();
    KILN_SCOPED double *faults = kiln_doubles(kiln_chunk_of(plan->model));
    for (int i = plan->output_count - plan->check_count; i < plan->output_count && !kiln_failed();
         i++)
        if (kiln_job_read_output(job, i, faults) == KILN_OK)
            kiln_index_check_judge(plan->outputs[i].name, faults, draws);
    return kiln_status_now();
}

/* Fills in at least the draws from `first` to before `end`. */
static kiln_status fill(kiln_job *job, kiln_draws *draws, int64_t first, int64_t end) {
    if (job->first.output_count == 0) return KILN_OK;
    const kiln_draw_source *source = ((const request *)job->request)->source;
    int64_t chunk = kiln_chunk_of(job->first.model), taken = 0, largest = 1;
    for (int i = 0; i < kiln_site_output_count(&job->first); i++)
        largest = fmax(largest, kiln_shape_count(kiln_output_shape(job, i)));
    if (kiln_job_set_scalar(job, (double)source->step) != KILN_OK ||
        (source->start && source->start(job, source->context) != KILN_OK) ||
        kiln_job_set_step(job, first / chunk) != KILN_OK)
        return KILN_FAILED;
    double *scratch = kiln_doubles(chunk * largest);
    for (int64_t at = first - first % chunk; scratch && at < end && !kiln_failed(); at += chunk) {
        if (!source->feed || source->feed(job, source->context, at, end) == KILN_OK)
            kiln_job_run(job, 1, NULL, &taken);
        for (int i = 0; i < kiln_site_output_count(&job->first) && !kiln_failed(); i++)
            store(job, i, draws, at, chunk, scratch);
        kiln_judge_indices(job, fmin(chunk, end - at));
    }
    free(scratch);
    return kiln_status_now();
}

/* Huge sites stop early, and a second program that lacks them carries the others on. */
static kiln_status draw_all(kiln_job job, request asked, kiln_draws *draws) {
    job.request = &asked;
    kiln_job rest = job;
    if (kiln_job_start(&job) == KILN_OK && make_room(draws, &job, &asked) == KILN_OK)
        fill(&job, draws, 0, asked.source->exact_moments ? asked.count : kiln_draws_count(draws));
    kiln_job_finish(&job);
    for (int i = 0; i < draws->site_count && !kiln_failed(); i++)
        kiln_moments_finish(&draws->sites[i], asked.count);
    bool unfinished = false;
    for (int i = 0; i < draws->site_count; i++)
        unfinished |= draws->sites[i].site.draw_count > kiln_draws_count(draws);
    if (kiln_failed() || !unfinished || asked.source->exact_moments) return kiln_status_now();

    asked.skip_huge = true;
    if (kiln_job_start(&rest) == KILN_OK) fill(&rest, draws, kiln_draws_count(draws), asked.count);
    kiln_job_finish(&rest);
    return kiln_status_now();
}

kiln_status kiln_check_draw_count(int64_t count) {
    if (count >= 1 && count <= most_draws) return KILN_OK;
    return kiln_fail("the number of draws is %" PRId64 ", but must be from 1 to %" PRId64, count,
                     most_draws);
}

kiln_status kiln_simulate(kiln_draws *draws, kiln_job job, const kiln_draw_source *source,
                          int64_t count, int64_t budget) {
    if (kiln_check_draw_count(count) != KILN_OK) return KILN_FAILED;
    draws->seed = job.options.seed;
    job.options.seed = kiln_seed_for(draws->seed, source->purpose);
    job.build = build_draws;
    if (draw_all(job, (request){count, budget, .source = source}, draws) == KILN_OK)
        kiln_draws_warn_of_nans(draws);
    return kiln_status_now();
}
