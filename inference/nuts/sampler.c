/* Creating and destroying a sampler. */
#include "inference/nuts/sampler.h"

#include "base/float_environment.h"
#include "inference/predict/record_fit.h"
#include "inference/results/folder/stan_csv.h"
#include "inference/runtime/particles.h"

#include <stdlib.h>
#include <string.h>

static kiln_status gather_facts(kiln_nuts *sampler) {
    const kiln_job *job = &sampler->density.job;
    const kiln_chain_settings *settings = &sampler->settings;
    int workers = job->placement.workers;
    bool sharded = job->plate != KILN_NO_PLATE && workers * kiln_job_processes(job) > 1;
    sampler->facts = (kiln_nuts_facts){
        .device = kiln_backend_name(job->placement.backend),
        .sharded_plate = sharded ? kiln_graph_plate_name(job->first.graph, job->plate) : NULL,
        .precision = job->placement.backend == KILN_REFERENCE ? 64 : job->options.precision,
        .workers = sharded ? workers : 1,
        .processes = kiln_job_processes(job),
        .threads = job->copies ? workers : 1,
        .chains = settings->count,
        .dimension = sampler->density.dimension,
        .progress = &sampler->progress,
        .total_workers = sharded ? kiln_team_size(job->team) : 1,
        .stream = sampler->stream.folder};
    sampler->progress.total = settings->count * (settings->warmup + settings->length);
    return kiln_nuts_choose_metric(sampler);
}

static bool has_latent(const kiln_trace *model) {
    for (int i = 0; i < model->count; i++)
        if (kiln_site_is_latent(model->sites[i])) return true;
    return false;
}

/* What can fail in one process alone, after the programs exist. */
static kiln_status prepare(kiln_nuts *sampler) {
    if (!has_latent(sampler->density.job.first.model))
        return kiln_fail("there is nothing to sample: the model has no latent site");
    sampler->chains = calloc((size_t)sampler->settings.count, sizeof *sampler->chains);
    sampler->runners =
        calloc((size_t)sampler->density.job.placement.workers, sizeof(kiln_runner *));
    if (!sampler->chains || !sampler->runners) return kiln_fail_memory();
    if (kiln_growing_open(&sampler->stream, sampler->options.stream, &sampler->warnings) !=
            KILN_OK ||
        gather_facts(sampler) != KILN_OK)
        return KILN_FAILED;
    return kiln_nuts_find_starts(sampler);
}

static kiln_status agree(const kiln_nuts *sampler, kiln_status status) {
    const kiln_chain_settings *s = &sampler->settings;
    double numbers[] = {s->count,          s->max_depth,     (double)s->length,
                        (double)s->warmup, s->target_accept, sampler->metric};
    return kiln_processes_agree(status, kiln_hash_bytes(0, numbers, sizeof numbers),
                                "settings of the sampler");
}

static kiln_status start(kiln_nuts *sampler, const kiln_nuts_options *options, int64_t budget) {
    kiln_density_spec spec = {.warnings = &sampler->warnings};
    if (kiln_nuts_validate(sampler, options, &spec.options) != KILN_OK ||
        kiln_nuts_take_parameters(sampler) != KILN_OK)
        return KILN_FAILED;
    spec.values = sampler->fitted ? sampler->fitted : sampler->options.init;
    spec.chains = sampler->settings.count;
    spec.threads = sampler->options.threads;
    kiln_density *density = &sampler->density;
    if (kiln_density_start(density, &spec) != KILN_OK ||
        agree(sampler, prepare(sampler)) != KILN_OK ||
        kiln_density_start_sites(density) != KILN_OK ||
        agree(sampler, kiln_recording_of_density(&sampler->recording, density, sampler->settings,
                                                 (double)budget)) != KILN_OK)
        return KILN_FAILED;
    if (sampler->stream.folder && !kiln_chains_fit_csv(sampler->recording.draws))
        kiln_warn(&sampler->warnings,
                  "the draws are too many for CSV files, so the largest sites are written only at "
                  "the end or on an interruption, and a kill would lose them");
    spec.options.sites = sampler->options.sites;
    if (kiln_recording_keep(&sampler->recording, density->job.first.model, spec.options.sites) !=
        KILN_OK)
        return KILN_FAILED;
    sampler->options.sites = sampler->recording.kept;
    sampler->recording.draws->training = kiln_training_record(&spec.options, NULL, spec.values);
    if (agree(sampler, kiln_status_now()) != KILN_OK) return KILN_FAILED;
    /* The caller's strings and fit need not last. */
    sampler->options.device = sampler->options.stream = density->job.options.device = NULL;
    sampler->options.fit = NULL;
    if (kiln_team_run(sampler->density.job.team, kiln_runner_open, sampler) != KILN_OK)
        return KILN_FAILED;
    return kiln_nuts_find_centre(sampler);
}

kiln_nuts *kiln_nuts_create_within(const kiln_nuts_options *options, int64_t budget) {
    if (kiln_begin_call() != KILN_OK) return NULL;
    kiln_nuts *sampler = kiln_calloc(1, sizeof *sampler);
    if (sampler && start(sampler, options, budget) == KILN_OK) return sampler;
    kiln_nuts_destroy(sampler);
    return NULL;
}

kiln_nuts *kiln_nuts_create_with(const kiln_nuts_options *options) {
    KILN_DEFAULT_FENV;
    return kiln_nuts_create_within(options, KILN_DRAW_BUDGET);
}

void kiln_nuts_destroy(kiln_nuts *sampler) {
    if (!sampler) return;
    if (sampler->density.sites.job)
        kiln_team_run(sampler->density.job.team, kiln_runner_close, sampler);
    kiln_density_finish(&sampler->density);
    kiln_recording_free(&sampler->recording);
    kiln_draws_destroy(sampler->reviewed);
    kiln_data_destroy(sampler->fitted);
    kiln_warnings_free(&sampler->warnings);
    free(sampler->runners);
    free(sampler->chains);
    free(sampler->starts);
    free(sampler->pilot_ends);
    free(sampler->proposals);
    free(sampler->region.centre);
    free(sampler->region.movable);
    kiln_growing_close(&sampler->stream);
    free(sampler);
}

const char *kiln_nuts_warning(const kiln_nuts *sampler, int index) {
    return sampler ? kiln_warnings_at(&sampler->warnings, index) : NULL;
}

const kiln_nuts_facts *kiln_nuts_facts_of(const kiln_nuts *sampler) {
    return sampler ? &sampler->facts : NULL;
}

const kiln_nuts_options *kiln_nuts_options_of(const kiln_nuts *sampler) {
    return sampler ? &sampler->options : NULL;
}
