/* The nuts command. */
#include "cli/chains.h"
#include "cli/signals.h"

#include <inttypes.h>
#include <kiln/nuts.h>
#include <stdio.h>

typedef struct settings {
    const char *metric;
    int64_t chains, threads, max_depth;
    int64_t warmup; /* -1 for the default */
    double target_accept;
} settings;

#define OWN(field) .offset = offsetof(settings, field)

/* clang-format off */
static const kiln_flag flags[] = {
    KILN_OUT_FLAG,
    {"--chains", "N", "how many chains (default: 4)",
     KILN_FLAG_COUNT, OWN(chains), .least = 1, .most = 1024},
    {"--warmup", "N", "transitions that tune each chain (default: 1000)",
     KILN_FLAG_COUNT, OWN(warmup)},
    KILN_DRAWS_FLAG("draws from each chain (default: 1000)"),
    KILN_SITES_FLAG("all"),
    {"--target-accept", "P", "higher gives fewer divergences (default: 0.8)",
     KILN_FLAG_PROBABILITY, OWN(target_accept)},
    {"--max-depth", "N", "at most 2^N leapfrogs a draw (default: 10)",
     KILN_FLAG_COUNT, OWN(max_depth), .least = 1, .most = 20},
    {"--metric", "auto|diagonal|dense|low-rank", "the mass matrix (default: auto)",
     KILN_FLAG_CHOICE, OWN(metric)},
    {"--threads", "N", "run N chains at once, in place of --workers",
     KILN_FLAG_COUNT, OWN(threads), .least = 1, .most = 1024},
    {"--init", "FILE", "starting values by name, as JSON", KILN_FLAG_TEXT, KILN_COMMON(point)},
    {"--fit", "DIR", "start from the fit that svi wrote there", KILN_FLAG_TEXT, KILN_COMMON(fit)},
    {0},
};
/* clang-format on */

static kiln_status check(const kiln_arguments *arguments) {
    const settings *own = arguments->settings;
    if (arguments->fit && arguments->point)
        return kiln_fail("--fit and --init cannot both be given");
    if (own->threads > 1 && arguments->workers)
        return kiln_fail("--threads and --workers cannot both be given");
    return KILN_OK;
}

static void direct(const kiln_arguments *arguments, kiln_destination_options *to) {
    const settings *own = arguments->settings;
    to->chains = (int)own->chains;
}

typedef struct sampling {
    const kiln_invocation *call;
    kiln_nuts *sampler;
    kiln_meter meter;
    int warnings; /* how many of the sampler's have been printed */
} sampling;

static void print_new_warnings(sampling *work) {
    if (kiln_nuts_warning(work->sampler, work->warnings)) kiln_meter_finish(&work->meter);
    while (kiln_print_warning(work->call, kiln_nuts_warning(work->sampler, work->warnings)))
        work->warnings++;
}

static bool watch(const kiln_nuts_progress *progress, void *context) {
    sampling *work = context;
    print_new_warnings(work);
    return kiln_show_chains(work->call, &work->meter, progress);
}

static kiln_nuts *create(sampling *work) {
    const kiln_invocation *call = work->call;
    const settings *own = call->arguments->settings;
    kiln_svi *fit = call->arguments->fit ? kiln_load_given_fit(call) : NULL;
    if (call->arguments->fit && !fit) return NULL;
    kiln_nuts *sampler = kiln_nuts_create(
        KILN_COMMON_OPTIONS(call), .threads = (int)own->threads, .seed = call->arguments->seed,
        .chains = (int)own->chains, .warmup = kiln_warmup_of(own->warmup),
        .draws = call->arguments->draws, .target_accept = own->target_accept,
        .max_depth = (int)own->max_depth, .metric = own->metric, .init = call->point, .fit = fit,
        .sites = call->arguments->sites, .stream = call->arguments->out, .progress = watch,
        .progress_context = work);
    kiln_svi_destroy(fit);
    return sampler;
}

static const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

static void announce(const kiln_nuts *sampler) {
    const kiln_nuts_facts *facts = kiln_nuts_facts_of(sampler);
    int count = facts->sharded_plate ? facts->total_workers : facts->threads;
    fprintf(stderr,
            "Sampling %d chain%s on %s, with %d %s%s, in float%d, with a %s metric of %" PRId64
            " dimension%s\n",
            facts->chains, plural(facts->chains), facts->device, count,
            facts->sharded_plate ? "worker" : "thread", plural(count), facts->precision,
            facts->metric, facts->dimension, plural(facts->dimension));
}

static kiln_status run_chains(sampling *work) {
    const kiln_invocation *call = work->call;
    const kiln_nuts_facts *facts = kiln_nuts_facts_of(work->sampler);
    const kiln_nuts_progress *progress = facts->progress;
    print_new_warnings(work);
    if (kiln_reports_progress(call)) announce(work->sampler);
    kiln_status status = kiln_nuts_run(work->sampler);
    kiln_meter_finish(&work->meter);
    if (status != KILN_FAILED) kiln_print_chains_taken(call, progress);
    if (status != KILN_CANCELLED) return status;
    print_new_warnings(work);
    kiln_error_clear();
    kiln_wait_for_files();
    if (!progress->draws) return kiln_fail("interrupted in the warm-up, so nothing was written");
    if (!facts->stream) return kiln_fail("interrupted, and the draws could not be written");
    return kiln_fail("interrupted after %" PRId64 " draws, which are in %s", progress->draws,
                     facts->stream);
}

static kiln_status run_nuts(const kiln_invocation *call) {
    sampling work = {.call = call, .meter = kiln_meter_start(kiln_reports_progress(call))};
    work.sampler = create(&work);
    if (!work.sampler) return KILN_FAILED;
    /* With files to keep whole, a signal waits for the end of a round, or for the results. */
    kiln_signals signals = {0};
    if (call->arguments->out) signals = kiln_signals_catch();
    kiln_status status = run_chains(&work);
    kiln_draws *draws = status == KILN_FAILED ? NULL : kiln_nuts_draws(work.sampler);
    kiln_output_options results = {.draws = draws, .sampler = work.sampler};
    if (kiln_deliver(call, results, call->arguments->out) != KILN_OK) status = KILN_FAILED;
    if (call->arguments->out) kiln_signals_release(&signals);
    kiln_nuts_destroy(work.sampler);
    kiln_draws_destroy(draws);
    return status;
}

const kiln_command kiln_nuts_command = {
    .name = "nuts",
    .help = "sample the exact posterior with the No-U-Turn sampler",
    .flags = flags,
    .settings_size = sizeof(settings),
    .defaults = &(const settings){.chains = 4, .warmup = -1},
    .writes = KILN_OF_FIT,
    .direct = direct,
    .check = check,
    .run = run_nuts,
};
