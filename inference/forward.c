/* Posterior and prior draws. Draw i is particle i % chunk of step i / chunk, and the chunk depends
 * on the model alone, so the values depend neither on the workers nor on how many are asked for. */
#include "inference/forward.h"

#include "inference/elbo.h"
#include "inference/svi.h"
#include "io/data.h"

#include <inttypes.h>
#include <kiln/query.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PARTICLES = 250, CHUNK_ELEMENTS = 1 << 20, HUGE_SHARE = 16, PRIOR_DRAWS = 1000 };
static const int64_t most_draws = INT32_MAX;

typedef struct request {
    int64_t count, budget;
    bool skip_huge;
} request;

uint64_t kiln_seed_for(uint64_t seed, const char *purpose) {
    return kiln_hash_bytes(kiln_hash_string(0, purpose), &seed, sizeof seed);
}

kiln_tensor kiln_stop_clock(kiln_plan *plan, kiln_tensor t) {
    plan->dial = kiln_variable("auto.step", kiln_cast(kiln_scalar(0), KILN_WIDE));
    kiln_tensor step = kiln_step(), stopped = kiln_cast(plan->dial, KILN_INT);
    return kiln_rewrite(t, 1, &step, &stopped);
}

/* ---- The program ---- */

static bool is_drawn(const kiln_site *site) {
    return site->kind == KILN_SITE_DETERMINISTIC ||
           (site->kind == KILN_SITE_SAMPLE && !site->observed);
}

static int64_t element_count(const kiln_site *site) {
    return kiln_shape_count(kiln_site_shape(site));
}

static bool is_huge(const kiln_site *site, const request *asked) {
    return element_count(site) > asked->budget / HUGE_SHARE / asked->count;
}

/* Observed sites count too, as a measure of the values that may lie behind a drawn one. */
int64_t kiln_chunk_of(const kiln_trace *model) {
    int64_t elements = 1;
    for (int i = 0; i < model->count; i++) elements += element_count(model->sites[i]);
    int64_t chunk = CHUNK_ELEMENTS / elements;
    return chunk < 1 ? 1 : chunk > MOST_PARTICLES ? MOST_PARTICLES : chunk;
}

static kiln_status build_draws(kiln_plan *plan, const kiln_job *job) {
    const request *asked = job->request;
    if (job->parent)
        plan->labelled = kiln_elbo_loss(plan, job->options, (kiln_elbo_spec){.particles = 1});
    else if (kiln_plan_begin(plan, job->options, false, true) == KILN_OK)
        plan->model = kiln_tracer_run(plan->tracer, (kiln_run_spec){.model = job->options->model});
    if (kiln_failed()) return KILN_FAILED;
    int64_t chunk = kiln_chunk_of(plan->model);
    for (int i = 0; i < plan->model->count; i++) {
        const kiln_site *site = plan->model->sites[i];
        if (!is_drawn(site) || (asked->skip_huge && is_huge(site, asked))) continue;
        kiln_plan_add_output(plan, (kiln_output){site->name, site},
                             kiln_particles(kiln_stop_clock(plan, site->value), chunk));
    }
    return kiln_status_now();
}

/* ---- Room for the draws ---- */

kiln_status kiln_drawn_label_axes(kiln_drawn *drawn, const kiln_site *site,
                                  const kiln_tracer *tracer) {
    for (int axis = 0; axis < site->rank; axis++) {
        const kiln_plate *plate = site->axes[axis];
        if (!plate || !kiln_tracer_coded(tracer, plate->name)) continue;
        const kiln_data_array *column = kiln_data_find(tracer->spec.data, plate->name);
        kiln_coding coding;
        if (!column || kiln_data_codes(column, &coding) != KILN_OK) return KILN_FAILED;
        if (coding.levels == site->sizes[axis]) kiln_drawn_label(drawn, axis, coding.labels);
    }
    return kiln_status_now();
}

static kiln_status make_room(kiln_draws *draws, const kiln_plan *plan, const request *asked) {
    int64_t huge_elements = 0, kept = asked->count;
    for (int i = 0; i < plan->output_count; i++)
        if (is_huge(plan->outputs[i].site, asked))
            huge_elements += element_count(plan->outputs[i].site);
    if (huge_elements > 0) kept = fmin(kept, fmax(2, (double)asked->budget / huge_elements));

    for (int i = 0; i < plan->output_count && !kiln_failed(); i++) {
        const kiln_site *site = plan->outputs[i].site;
        int64_t count = is_huge(site, asked) ? kept : asked->count;
        kiln_drawn *drawn = kiln_draws_add(draws, site->name, kiln_site_shape(site), count);
        if (drawn && kiln_drawn_label_axes(drawn, site, plan->tracer) == KILN_OK &&
            count < asked->count)
            kiln_warn(&draws->warnings,
                      "site '%s' has %" PRId64 " elements, so only %" PRId64 " of its %" PRId64
                      " draws are kept and summarised",
                      site->name, element_count(site), count, asked->count);
    }
    return kiln_status_now();
}

/* ---- Filling it ---- */

static kiln_status store(kiln_job *job, int output, kiln_draws *draws, int64_t first,
                         int64_t chunk) {
    kiln_drawn *drawn = (kiln_drawn *)kiln_draws_find(draws, job->first.outputs[output].name);
    int64_t elements = element_count(job->first.outputs[output].site);
    if (!drawn || drawn->site.element_count != elements)
        return kiln_fail("site '%s' differs between two runs of the model, which must be alike",
                         job->first.outputs[output].name);
    int64_t room = drawn->site.draw_count - first;
    if (room <= 0) return KILN_OK;
    double *place = drawn->draws + first * elements;
    if (room >= chunk) return kiln_job_read_output(job, output, place);

    double *whole = kiln_doubles(chunk * elements);
    if (whole && kiln_job_read_output(job, output, whole) == KILN_OK)
        memcpy(place, whole, room * elements * sizeof *whole);
    free(whole);
    return kiln_status_now();
}

/* Fills in at least the draws from `first` to before `end`. */
static kiln_status fill(kiln_job *job, const kiln_svi *fit, kiln_draws *draws, int64_t first,
                        int64_t end) {
    if (job->first.output_count == 0) return KILN_OK;
    int64_t chunk = kiln_chunk_of(job->first.model), taken = 0;
    if (kiln_job_set_dial(job, kiln_svi_steps(fit)) != KILN_OK ||
        kiln_job_set_step(job, first / chunk) != KILN_OK)
        return KILN_FAILED;
    for (int64_t at = first - first % chunk; at < end; at += chunk) {
        if (kiln_job_run(job, 1, NULL, &taken) != KILN_OK) return KILN_FAILED;
        for (int i = 0; i < job->first.output_count; i++)
            if (store(job, i, draws, at, chunk) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}

static void warn_of_nans(kiln_draws *draws) {
    for (int i = 0; i < draws->site_count; i++) {
        const kiln_drawn_site *site = &draws->sites[i].site;
        int64_t count = site->draw_count * site->element_count, nans = 0;
        for (int64_t at = 0; at < count; at++) nans += isnan(site->draws[at]) != 0;
        if (nans > 0)
            kiln_warn(&draws->warnings,
                      "%" PRId64 " of the %" PRId64 " numbers drawn for site '%s' are NaN; what it "
                      "is made from is missing, out of range or overflows",
                      nans, count, site->name);
    }
}

/* Huge sites stop early, and a second program that lacks them carries the others on. */
static kiln_status draw_all(kiln_job job, kiln_svi *fit, request asked, kiln_draws *draws) {
    job.request = &asked;
    kiln_job rest = job;
    if (kiln_job_start(&job) == KILN_OK && make_room(draws, &job.first, &asked) == KILN_OK)
        fill(&job, fit, draws, 0, kiln_draws_count(draws));
    kiln_job_finish(&job);
    bool unfinished = false;
    for (int i = 0; i < draws->site_count; i++)
        unfinished |= draws->sites[i].site.draw_count > kiln_draws_count(draws);
    if (kiln_failed() || !unfinished) return kiln_status_now();

    asked.skip_huge = true;
    if (kiln_job_start(&rest) == KILN_OK)
        fill(&rest, fit, draws, kiln_draws_count(draws), asked.count);
    kiln_job_finish(&rest);
    return kiln_status_now();
}

kiln_draws *kiln_forward_draws(const kiln_svi_options *options, kiln_svi *fit, int64_t count,
                               int64_t budget) {
    if (count < 1 || count > most_draws) {
        kiln_fail("the number of draws is %" PRId64 ", but must be from 1 to %" PRId64, count,
                  most_draws);
        return NULL;
    }
    kiln_draws *draws = kiln_draws_create();
    if (!draws) return NULL;
    kiln_svi_options own = *options;
    own.seed = kiln_seed_for(options->seed, "draws");
    kiln_job job = {.options = &own,
                    .build = build_draws,
                    .warnings = fit ? &fit->warnings : &draws->warnings,
                    .parent = fit ? &fit->job : NULL};
    if (draw_all(job, fit, (request){count, budget, false}, draws) == KILN_OK) warn_of_nans(draws);
    if (!kiln_failed()) return draws;
    kiln_draws_destroy(draws);
    return NULL;
}

kiln_draws *kiln_predict_with(const kiln_predict_options *options) {
    kiln_predict_options given;
    if (kiln_begin_call() != KILN_OK || kiln_options_copy(&given, sizeof given, options) != KILN_OK)
        return NULL;
    kiln_svi_options settled = {.model = given.model,
                                .context = given.context,
                                .data = given.data,
                                .device = given.device,
                                .workers = given.workers,
                                .precision = given.precision,
                                .seed = given.seed};
    if (kiln_options_settle(&settled) != KILN_OK) return NULL;
    return kiln_forward_draws(&settled, NULL, given.draws ? given.draws : PRIOR_DRAWS,
                              KILN_DRAW_BUDGET);
}
