/* Creating and destroying a sampler, and what it chooses where its options are silent. */
#include "inference/hmc/sampler.h"

#include "base/float_environment.h"
#include "inference/results/fit_record.h"
#include "inference/runtime/particles.h"
#include "inference/svi/fit.h"
#include "inference/svi/guides/autoguide.h"

#include <stdlib.h>

enum { GPU_CHAINS = 64, CPU_CHAINS = 8, LEAST_DRAWS = 250, MOST_THIN = 100000 };
enum { GUIDE_STEPS = 20000 }; /* beyond these, chains repay the work better */

static kiln_status check_fit(const kiln_svi *fit) {
    const kiln_computation *plan = &fit->job.first;
    if (!plan->svi->automatic || kiln_autoguide_has_points(plan->svi->automatic))
        return kiln_fail("hmc runs in the coordinates of an automatic guide, but this fit's is %s; "
                         "let hmc fit its own, or start nuts from this one",
                         plan->svi->automatic ? "a point for some latents" : "handwritten");
    for (int i = 0; i < plan->model->count; i++)
        if (kiln_site_is_latent(plan->model->sites[i])) return KILN_OK;
    return kiln_fail("there is nothing to sample: the model has no latent site");
}

/* The sampler's callback serves the fit too. */
static bool watch_fit(const kiln_progress *progress, void *context) {
    kiln_hmc *sampler = context;
    const kiln_hmc_options *o = &sampler->options;
    sampler->progress.seconds = progress->seconds;
    return !o->progress || o->progress(&sampler->progress, o->progress_context);
}

static kiln_status find_fit(kiln_hmc *sampler) {
    kiln_hmc_options *o = &sampler->options;
    if (o->fit && o->init)
        return kiln_fail("both a fit and starting values were given; leave one out");
    if (o->fit && o->sites) return kiln_fail("with a fit, give .sites to that one instead");
    if (o->fit) return kiln_svi_begin_call(o->fit);
    kiln_svi *fit = o->fit =
        kiln_svi_create(.model = o->model, .context = o->context, .data = o->data,
                        .device = o->device, .workers = o->workers, .precision = o->precision,
                        .seed = o->seed, .init = o->init, .sites = o->sites, .progress = watch_fit,
                        .progress_context = sampler);
    if (!fit) return KILN_FAILED;
    if (kiln_computation_epoch(&fit->job.first) == 1 && !fit->stopping.config.newton)
        fit->options.max_steps = GUIDE_STEPS;
    for (int i = 0; kiln_svi_warning(fit, i); i++)
        kiln_warn(&sampler->warnings, "%s", kiln_svi_warning(fit, i));
    return kiln_status_now();
}

/* As near to a square as can be, with more superchains than chains in each; 0 for a prime. */
static int superchains_of(int chains) {
    int size = (int)sqrt(chains);
    while (size > 1 && chains % size) size--;
    return size > 1 ? chains / size : 0;
}

/* More chains learn more from each transition. */
static kiln_status choose_settings(kiln_hmc *sampler) {
    const kiln_hmc_options *o = &sampler->options;
    bool on_gpu = o->fit->job.placement.backend == KILN_CUDA;
    int chains = o->chains ? (int)o->chains : on_gpu ? GPU_CHAINS : CPU_CHAINS;
    int64_t warmup = chains < GPU_CHAINS / 2 ? 300 : 150;
    int64_t length = (KILN_USUAL_HMC_DRAWS + chains - 1) / chains;
    sampler->settings =
        (kiln_chain_settings){.sampler = KILN_BY_HMC,
                              .count = chains,
                              .superchains = superchains_of(chains),
                              .max_depth = KILN_HMC_DEPTH,
                              .length = o->draws               ? o->draws
                                        : length > LEAST_DRAWS ? length
                                                               : LEAST_DRAWS,
                              .warmup = o->warmup == KILN_ZERO ? 0
                                        : o->warmup            ? o->warmup
                                                               : warmup,
                              .skipped = o->thin ? o->thin - 1 : 0,
                              .target_accept = o->target_accept != 0 ? o->target_accept : 0.8,
                              .seed = o->seed};
    return kiln_chain_settings_check(&sampler->settings);
}

static double recorded_elements(const kiln_svi *fit) {
    const kiln_trace *model = fit->job.first.model;
    double elements = 0;
    for (int i = 0; i < model->count; i++)
        if (kiln_site_is_recorded(model->sites[i]))
            elements += (double)kiln_shape_count(kiln_site_shape(model->sites[i]));
    return elements;
}

/* Room for well over a thousand draws of every site. Sorting more, for their diagnostics, would
 * take longer than making them. */
static double room_for(const kiln_svi *fit) {
    double elements = recorded_elements(fit) * kiln_computation_epoch(&fit->job.first);
    return fmin(fmax(1600 * elements, KILN_DRAW_BUDGET >> 4), KILN_DRAW_BUDGET);
}

static kiln_status set_up(kiln_hmc *sampler, const kiln_hmc_options *options) {
    kiln_hmc_options *o = &sampler->options;
    if (kiln_options_copy(o, sizeof *o, options) != KILN_OK) return KILN_FAILED;
    sampler->borrows_fit = o->fit != NULL;
    if (o->chains) kiln_check_range("the number of chains", o->chains, 2, 1024);
    if (o->thin) kiln_check_range("the thinning", o->thin, 1, MOST_THIN);
    if (o->precision && o->precision != 32 && o->precision != 64)
        kiln_fail("the precision is %d, but must be 32 or 64", o->precision);
    if (kiln_failed() || find_fit(sampler) != KILN_OK || check_fit(o->fit) != KILN_OK)
        return KILN_FAILED;
    if (choose_settings(sampler) == KILN_OK &&
        !(sampler->rejections = calloc((size_t)sampler->settings.count, sizeof(int))))
        kiln_fail_memory();
    if (!kiln_failed()) kiln_growing_open(&sampler->stream, o->stream, &sampler->warnings);
    sampler->elements = recorded_elements(o->fit);
    sampler->room = room_for(o->fit);
    const kiln_chain_settings *s = &sampler->settings;
    sampler->facts = (kiln_hmc_facts){o->fit, &sampler->progress, .chains = s->count};
    double numbers[] = {s->count,          (double)o->draws, (double)o->thin,
                        (double)s->warmup, s->target_accept, o->precision};
    return kiln_processes_agree(kiln_status_now(), kiln_hash_bytes(0, numbers, sizeof numbers),
                                "settings of the sampler");
}

kiln_hmc *kiln_hmc_create_with(const kiln_hmc_options *options) {
    KILN_DEFAULT_FENV;
    if (kiln_begin_call() != KILN_OK) return NULL;
    kiln_hmc *sampler = calloc(1, sizeof *sampler);
    if (!sampler) kiln_fail_memory();
    if (sampler && set_up(sampler, options) == KILN_OK) return sampler;
    kiln_hmc_destroy(sampler);
    return NULL;
}

void kiln_hmc_destroy(kiln_hmc *sampler) {
    if (!sampler) return;
    kiln_frame_free(&sampler->frame);
    kiln_ensemble_finish(&sampler->ensemble);
    if (!sampler->borrows_fit) kiln_svi_destroy(sampler->options.fit);
    kiln_recording_free(&sampler->recording);
    kiln_draws_destroy(sampler->reviewed);
    kiln_training_destroy(sampler->training);
    kiln_growing_close(&sampler->stream);
    kiln_warnings_free(&sampler->warnings);
    free(sampler->rejections);
    free(sampler);
}

const char *kiln_hmc_warning(const kiln_hmc *sampler, int index) {
    return sampler ? kiln_warnings_at(&sampler->warnings, index) : NULL;
}

const kiln_hmc_facts *kiln_hmc_facts_of(const kiln_hmc *sampler) {
    return sampler ? &sampler->facts : NULL;
}
