/* The hmc command. */
#include "cli/chains.h"
#include "cli/signals.h"

#include <inttypes.h>
#include <kiln/hmc.h>

typedef struct settings {
    int64_t chains, thin;
    int64_t warmup; /* -1 for the default */
    double target_accept;
} settings;

#define OWN(field) .offset = offsetof(settings, field)

/* clang-format off */
static const kiln_flag flags[] = {
    KILN_OUT_FLAG,
    {"--chains", "N", "how many chains (default: 64 on a GPU, 8 on the CPU)",
     KILN_FLAG_COUNT, OWN(chains), .least = 2, .most = 1024},
    {"--warmup", "N", "transitions that tune the chains (default: 150 to 300)",
     KILN_FLAG_COUNT, OWN(warmup)},
    KILN_DRAWS_FLAG("draws from each chain (default: 250 to 500, run until they agree)"),
    KILN_SITES_FLAG("all"),
    {"--thin", "N", "transitions from one draw to the next",
     KILN_FLAG_COUNT, OWN(thin), .least = 1, .most = 100000},
    {"--target-accept", "P", "higher gives fewer divergences (default: 0.8)",
     KILN_FLAG_PROBABILITY, OWN(target_accept)},
    {"--init", "FILE", "the guide's starting values by name, as JSON",
     KILN_FLAG_TEXT, KILN_COMMON(point)},
    {"--fit", "DIR", "use the guide that svi wrote there", KILN_FLAG_TEXT, KILN_COMMON(fit)},
    {0},
};
/* clang-format on */

static kiln_status check(const kiln_arguments *arguments) {
    return arguments->fit && arguments->point ? kiln_fail("--fit and --init cannot both be given")
                                              : KILN_OK;
}

/* The device, and so the default, is not known yet. */
static void direct(const kiln_arguments *arguments, kiln_destination_options *to) {
    const settings *own = arguments->settings;
    to->chains = own->chains ? (int)own->chains : 64;
}

typedef struct sampling {
    const kiln_invocation *call;
    kiln_hmc *sampler;
    kiln_meter meter;
    int warnings; /* how many of the sampler's have been printed */
    bool announced;
} sampling;

static void print_new_warnings(sampling *work) {
    if (kiln_hmc_warning(work->sampler, work->warnings)) kiln_meter_finish(&work->meter);
    while (kiln_print_warning(work->call, kiln_hmc_warning(work->sampler, work->warnings)))
        work->warnings++;
}

static void announce(const kiln_hmc_facts *facts) {
    const kiln_svi_facts *guide = kiln_svi_facts_of(facts->fit);
    int workers = guide->sharded_plate ? guide->total_workers : 1;
    fprintf(stderr,
            "Sampling %d chains on %s, with %d worker%s, in float%d, in the %" PRId64
            " coordinate%s of a %s guide\n",
            facts->chains, guide->device, workers, workers == 1 ? "" : "s", facts->precision,
            facts->dimension, facts->dimension == 1 ? "" : "s", guide->guide);
}

static bool watch(const kiln_hmc_progress *progress, void *context) {
    sampling *work = context;
    print_new_warnings(work);
    if (progress->total && !work->announced && kiln_reports_progress(work->call)) {
        kiln_meter_finish(&work->meter);
        announce(kiln_hmc_facts_of(work->sampler));
        work->announced = true;
    }
    return kiln_show_chains(work->call, &work->meter, progress);
}

static kiln_status sample(sampling *work) {
    const kiln_invocation *call = work->call;
    print_new_warnings(work);
    kiln_status status = kiln_hmc_run(work->sampler);
    kiln_meter_finish(&work->meter);
    print_new_warnings(work);
    if (status == KILN_CANCELLED) kiln_wait_for_files();
    if (status == KILN_CANCELLED || status == KILN_FAILED) return KILN_FAILED;
    kiln_print_chains_taken(call, kiln_hmc_facts_of(work->sampler)->progress);
    kiln_draws *draws = kiln_hmc_draws(work->sampler);
    kiln_output_options results = {.draws = draws, .hmc = work->sampler};
    if (kiln_deliver(call, results, call->arguments->out) != KILN_OK) status = KILN_FAILED;
    kiln_draws_destroy(draws);
    return status;
}

static kiln_status run_hmc(const kiln_invocation *call) {
    const kiln_arguments *arguments = call->arguments;
    const settings *own = arguments->settings;
    kiln_svi *fit = arguments->fit ? kiln_load_given_fit(call) : NULL;
    if (arguments->fit && !fit) return KILN_FAILED;
    for (int i = 0; kiln_print_warning(call, kiln_svi_warning(fit, i));) i++;
    sampling work = {.call = call, .meter = kiln_meter_start(kiln_reports_progress(call))};
    work.sampler = kiln_hmc_create(KILN_COMMON_OPTIONS(call), .init = call->point, .fit = fit,
                                   .sites = fit ? NULL : arguments->sites, .seed = arguments->seed,
                                   .chains = own->chains, .warmup = kiln_warmup_of(own->warmup),
                                   .draws = arguments->draws, .thin = own->thin,
                                   .target_accept = own->target_accept, .stream = arguments->out,
                                   .progress = watch, .progress_context = &work);
    /* With files to keep whole, a signal waits for the end of a transition, or for the results. */
    kiln_signals signals = {0};
    if (arguments->out) signals = kiln_signals_catch();
    kiln_status status = work.sampler ? sample(&work) : KILN_FAILED;
    if (arguments->out) kiln_signals_release(&signals);
    kiln_hmc_destroy(work.sampler);
    kiln_svi_destroy(fit);
    return status;
}

const kiln_command kiln_hmc_command = {
    .name = "hmc",
    .help = "sample the exact posterior with many chains at once",
    .flags = flags,
    .settings_size = sizeof(settings),
    .defaults = &(const settings){.warmup = -1},
    .writes = KILN_OF_FIT,
    .direct = direct,
    .check = check,
    .run = run_hmc,
};
