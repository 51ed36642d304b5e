/* The svi command. */
#include "cli/svi.h"

#include "base/clock.h"
#include "base/number.h"
#include "base/path.h"
#include "cli/chains.h"
#include "cli/signals.h"

#include <inttypes.h>
#include <kiln/diagnostics.h>
#include <kiln/hmc.h>
#include <stdio.h>
#include <string.h>

typedef struct settings {
    kiln_svi_options options; /* those that flags set as they are */
    int64_t steps;            /* -1 to run until converged */
    int64_t particles, rank, importance_samples, check_draws;
    const char *refine;
    bool resume, sparse_updates, dense_updates;
} settings;

#define OWN(field) .offset = offsetof(settings, field)
#define OPTION(field) OWN(options.field)

/* clang-format off */
static const kiln_flag flags[] = {
    KILN_OUT_FLAG,
    KILN_DRAWS_FLAG("how many draws (default: 4000)"),
    KILN_SITES_FLAG("all"),
    {"--refine", "auto|never|always", "go on with hmc (default: auto, if the guide fails its check)",
     KILN_FLAG_CHOICE, OWN(refine)},
    {"--guide", "GUIDE", "auto (default), multilevel, unstructured, normal, full-rank, low-rank, "
     "flow, laplace or map; or a list, as in normal,beta=full-rank", KILN_FLAG_TEXT, OPTION(auto_guide), .lent = true},
    {"--rank", "N", "of a low-rank guide (default: up to 16)",
     KILN_FLAG_COUNT, OWN(rank), .lent = true, .least = 1, .most = 512},
    {"--steps", "N", "take exactly N steps in all (default: until converged)",
     KILN_FLAG_COUNT, OWN(steps)},
    {"--max-steps", "N", "give up converging after N steps (default: 200000)",
     KILN_FLAG_COUNT, OPTION(max_steps), .least = 1},
    {"--rate", "R", "Adam at this learning rate (default: one that decays)",
     KILN_FLAG_POSITIVE, OPTION(rate), .lent = true},
    {"--optimizer", "NAME", "adam, adamw, clipped-adam, sgd, rmsprop or adagrad",
     KILN_FLAG_TEXT, OPTION(optimizer), .lent = true},
    {"--rates", "LIST", "learning rates by name, as in 'w=0.1,encoder.*=0.001'",
     KILN_FLAG_TEXT, OPTION(rates), .lent = true},
    {"--momentum", "M", "decay of the mean gradient (default: 0.9; rmsprop 0)",
     KILN_FLAG_AMOUNT, OPTION(momentum), .lent = true},
    {"--square-decay", "D", "decay of its mean square (default: 0.999; rmsprop 0.99)",
     KILN_FLAG_AMOUNT, OPTION(square_decay), .lent = true},
    {"--weight-decay", "W", "pull parameters towards 0 (default: 0; adamw 0.01)",
     KILN_FLAG_AMOUNT, OPTION(weight_decay), .lent = true},
    {"--clip", "C", "limit each gradient element (default: none; clipped-adam 10)",
     KILN_FLAG_AMOUNT, OPTION(clip), .lent = true},
    {"--schedule", "NAME", "constant (default), plateau, linear, cosine or exponential",
     KILN_FLAG_TEXT, OPTION(schedule), .lent = true},
    {"--warmup-steps", "N", "steps over which the learning rate first rises",
     KILN_FLAG_COUNT, OPTION(warmup_steps), .lent = true},
    {"--decay-steps", "N", "steps over which it then falls (default: the rest of --steps)",
     KILN_FLAG_COUNT, OPTION(decay_steps), .lent = true, .least = 1},
    {"--final-rate", "R", "the learning rate after those (default: --rate / 100)",
     KILN_FLAG_AMOUNT, OPTION(final_rate), .lent = true},
    {"--sparse-updates", NULL, "update only the rows of a table that a minibatch names",
     KILN_FLAG_SWITCH, OWN(sparse_updates), .lent = true},
    {"--dense-updates", NULL, "update all rows, even where the default optimizer would not",
     KILN_FLAG_SWITCH, OWN(dense_updates), .lent = true},
    {"--particles", "N", "draws averaged in each step",
     KILN_FLAG_COUNT, OWN(particles), .lent = true, .least = 1, .most = INT32_MAX},
    {"--objective", "elbo|sampled-elbo|importance-weighted", "what to maximise (default: elbo)",
     KILN_FLAG_CHOICE, OPTION(objective), .lent = true},
    {"--importance-samples", "K", "draws in each importance-weighted bound (default: 8)",
     KILN_FLAG_COUNT, OWN(importance_samples), .lent = true, .least = 2, .most = 1024},
    {"--init", "FILE", "starting values by name, as JSON", KILN_FLAG_TEXT, KILN_COMMON(point)},
    {"--warm-start", "DIR", "start from the parameters of the fit in DIR",
     KILN_FLAG_TEXT, OPTION(warm_start)},
    {"--plain-start", NULL, "skip the search for a good start",
     KILN_FLAG_SWITCH, OPTION(plain_start)},
    {"--resume", NULL, "go on from the checkpoint in --out", KILN_FLAG_SWITCH, OWN(resume)},
    {"--checkpoint-every", "SECONDS", "how often to save the fit in --out (default: 60)",
     KILN_FLAG_POSITIVE, OPTION(checkpoint_seconds)},
    {"--check-draws", "N", "check the guide by Pareto k, from N draws (default: by its size)",
     KILN_FLAG_COUNT, OWN(check_draws), .least = 25, .most = INT32_MAX},
    {"--tf32", NULL, "let matrix products on a GPU round to TF32",
     KILN_FLAG_SWITCH, OPTION(tf32), .lent = true},
    {0},
};
/* clang-format on */

static const settings *settings_of(const kiln_invocation *call) {
    return call->arguments->settings;
}

static kiln_svi_options options_of(const settings *own) {
    kiln_svi_options options = own->options;
    options.struct_size = sizeof options;
    options.particles = (int)own->particles;
    options.rank = (int)own->rank;
    options.importance_samples = (int)own->importance_samples;
    options.sparse_updates = own->dense_updates ? KILN_NEVER : own->sparse_updates;
    bool decays = options.schedule && strcmp(options.schedule, "constant") != 0 &&
                  strcmp(options.schedule, "plateau") != 0;
    if (decays && !options.decay_steps && !own->resume && own->steps > options.warmup_steps) {
        options.decay_steps = own->steps - options.warmup_steps;
    }
    return options;
}

static kiln_status check(const kiln_arguments *arguments) {
    const settings *own = arguments->settings;
    kiln_svi_options options = options_of(own);
    if (own->steps >= 0 && options.max_steps) {
        return kiln_fail("--steps and --max-steps cannot both be given");
    }
    if (!arguments->out && (own->resume || options.checkpoint_seconds)) {
        return kiln_fail("%s needs the checkpoint's folder: --out DIR",
                         own->resume ? "--resume" : "--checkpoint-every");
    }
    if (own->sparse_updates && own->dense_updates) {
        return kiln_fail("--sparse-updates and --dense-updates cannot both be given");
    }
    if (own->resume && options.warm_start) {
        return kiln_fail("--resume goes on with a fit and --warm-start begins one; give only one");
    }
    /* A resumed fit takes the rest of its optimizer's options from the checkpoint. */
    if (own->resume) options = KILN_SVI_OPTIONS_(.auto_guide = options.auto_guide);
    return kiln_svi_options_check(&options);
}

static void direct(const kiln_arguments *arguments, kiln_destination_options *to) {
    const settings *own = arguments->settings;
    to->saves = true;
    to->resumes = own->resume;
    to->last_step = own->steps;
}

kiln_svi_options kiln_svi_command_options(const kiln_invocation *call) {
    kiln_svi_options options = options_of(settings_of(call));
    const kiln_svi_options common = {KILN_COMMON_OPTIONS(call)};
    options.model = common.model;
    options.context = common.context;
    options.data = common.data;
    options.device = common.device;
    options.workers = common.workers;
    options.precision = common.precision;
    options.seed = call->arguments->seed;
    options.sites = call->arguments->sites;
    options.init = call->point;
    options.guide = call->program->guide;
    if (options.guide && options.auto_guide) {
        kiln_print_warning(call, "--guide is ignored, because this program has a guide of its own");
        options.auto_guide = NULL;
    }
    return options;
}

typedef struct fitting {
    const kiln_invocation *call;
    kiln_svi *fit;
    kiln_meter meter;
    const char *checkpoint;   /* NULL without --out */
    int warnings;             /* how many of the fit's have been printed */
    kiln_hmc_progress chains; /* of a refinement */
} fitting;

static void print_new_warnings(fitting *work) {
    while (kiln_print_warning(work->call, kiln_svi_warning(work->fit, work->warnings)))
        work->warnings++;
}

static bool watch(const kiln_progress *progress, void *context) {
    fitting *work = context;
    if (kiln_svi_warning(work->fit, work->warnings)) kiln_meter_finish(&work->meter);
    print_new_warnings(work);
    char news[48];
    snprintf(news, sizeof news, "loss %s", kiln_number_rounded(progress->loss, 7).chars);
    kiln_meter_show(&work->meter, progress, news);
    return !(work->checkpoint && kiln_signal_caught());
}

static kiln_status take_steps(fitting *work) {
    const kiln_invocation *call = work->call;
    kiln_svi *fit = work->fit;
    const kiln_svi_facts *facts = kiln_svi_facts_of(fit);
    int workers = facts->sharded_plate ? facts->total_workers : 1;
    int64_t steps = settings_of(call)->steps, first = work->meter.first_step = kiln_svi_steps(fit);
    work->meter.most_steps = kiln_svi_options_of(fit)->max_steps;
    if (steps >= 0 && steps < first) {
        return kiln_fail("%s is already at step %" PRId64 ", and --steps counts those too",
                         work->checkpoint, first);
    }
    if (kiln_reports_progress(call)) {
        fprintf(stderr, "Fitting a %s guide on %s, with %d worker%s, in float%d\n", facts->guide,
                facts->device, workers, workers == 1 ? "" : "s", facts->precision);
        if (facts->sparse_tables)
            fprintf(stderr, "Updating only the rows that each minibatch names, in %d table%s\n",
                    facts->sparse_tables, facts->sparse_tables == 1 ? "" : "s");
        if (facts->streamed_steps)
            fprintf(stderr, "Streaming the rows, since the device cannot hold them all\n");
        if (first) fprintf(stderr, "Resuming after step %" PRId64 "\n", first);
    }
    int precision = facts->precision;
    double start = kiln_clock_seconds();
    kiln_status status = steps < 0 ? kiln_svi_converge(fit) : kiln_svi_run(fit, steps - first);
    kiln_meter_finish(&work->meter);
    if (kiln_reports_progress(call) && facts->precision != precision) {
        fprintf(stderr, "Changed to float64, since float32 could not compute a step\n");
    }
    if (kiln_reports_progress(call) && status != KILN_FAILED) {
        fprintf(stderr, "%s %" PRId64 " %ssteps in %s s\n",
                steps < 0 && status == KILN_OK ? "Converged after" : "Took",
                kiln_svi_steps(fit) - first, first ? "more " : "",
                kiln_number_rounded(kiln_clock_seconds() - start, 3).chars);
    }
    print_new_warnings(work);
    return status;
}

/* Saves a fit that a signal has stopped, and fails. A process that ended before the first had
 * written the file would make mpirun kill that one. */
static kiln_status save_and_stop(const fitting *work) {
    kiln_status saved = kiln_svi_save(work->fit, work->checkpoint);
    if (kiln_share_status(saved) != KILN_OK) return KILN_FAILED;
    return kiln_fail("interrupted after step %" PRId64
                     ", which is saved in %s; go on with --resume",
                     kiln_svi_steps(work->fit), work->checkpoint);
}

/* The checkpoint comes before the draws, which may be slow or fail. If it cannot be written, then
 * `failure` gets the cause, and the results are still worth having. */
static kiln_status fit_and_save(fitting *work, kiln_saved_error *failure) {
    kiln_signals signals = kiln_signals_catch();
    kiln_status status = take_steps(work);
    if (status == KILN_CANCELLED) {
        status = save_and_stop(work);
    } else if (status != KILN_FAILED && kiln_svi_save(work->fit, work->checkpoint) != KILN_OK) {
        kiln_error_save(failure);
    }
    kiln_signals_release(&signals);
    if (status != KILN_FAILED && kiln_signal_caught()) raise(kiln_signal_caught());
    return status;
}

/* NULL if it cannot be made, which kiln_svi_refine then reports. */
static kiln_values *check_guide(const fitting *work) {
    const kiln_invocation *call = work->call;
    kiln_values *checked = kiln_svi_check(work->fit, settings_of(call)->check_draws);
    const kiln_value *k = kiln_values_find(checked, "pareto_k");
    const kiln_value *moved = kiln_values_find(checked, "moved");
    if (k && moved && !kiln_values_warning(checked, 0) && kiln_reports_progress(call)) {
        fprintf(stderr,
                "The guide passed its check: importance weights move %.0f%% of its mass, and "
                "Pareto k is %.2f\n",
                100 * moved->elements[0], k->elements[0]);
    }
    if (!k && kiln_values_find(checked, "shift") && !kiln_values_warning(checked, 0) &&
        kiln_reports_progress(call))
        fputs("The guide passed its check: short chains from it keep its means and sds\n", stderr);
    return checked;
}

static bool always_refines(const settings *own) {
    return own->refine && strcmp(own->refine, "always") == 0;
}

static bool watch_chains(const kiln_hmc_progress *progress, void *context) {
    fitting *work = context;
    if (progress->total && !work->chains.total && kiln_reports_progress(work->call))
        fprintf(stderr, "%s with hmc, whose draws are the ones reported\n",
                always_refines(settings_of(work->call))
                    ? "Going on"
                    : "The guide is not good enough, so going on");
    work->chains = *progress;
    return kiln_show_chains(work->call, &work->meter, progress);
}

/* Whoever has bounded the steps does not want more work than those. */
static kiln_draws *refine(fitting *work, const kiln_values *checked, const char *out,
                          bool converged) {
    const kiln_invocation *call = work->call;
    const settings *own = settings_of(call);
    bool bounded = own->steps >= 0 || (own->options.max_steps && !converged);
    work->meter = kiln_meter_start(kiln_reports_progress(call));
    kiln_signals signals = {0};
    if (call->arguments->out) signals = kiln_signals_catch();
    kiln_draws *draws =
        kiln_svi_refine(work->fit, .when = bounded && !always_refines(own) ? "never" : own->refine,
                        .draws = call->arguments->draws, .check = checked, .stream = out,
                        .progress = watch_chains, .progress_context = work);
    kiln_meter_finish(&work->meter);
    if (!draws && work->chains.total) kiln_wait_for_files();
    if (call->arguments->out) kiln_signals_release(&signals);
    if (draws && call->arguments->out && kiln_signal_caught()) raise(kiln_signal_caught());
    if (kiln_draws_chain_count(draws)) kiln_print_chains_taken(call, &work->chains);
    return draws;
}

/* Chains without a warning make up for a fit that has not converged. */
static kiln_status deliver(fitting *work, const char *out, kiln_status fitted) {
    kiln_values *checked = check_guide(work);
    kiln_draws *draws = refine(work, checked, out, fitted == KILN_OK);
    bool refined = kiln_draws_chain_count(draws) > 0;
    kiln_output_options results = {
        .draws = draws, .fit = work->fit, .check = refined ? NULL : checked};
    kiln_status status = refined && !kiln_draws_warning(draws, 0) ? KILN_OK : fitted;
    if (kiln_deliver(work->call, results, out) != KILN_OK) status = KILN_FAILED;
    kiln_values_destroy(checked);
    kiln_draws_destroy(draws);
    return status;
}

/* Before the steps, which may take long. */
static kiln_status check_refinable(const fitting *work) {
    if (!always_refines(settings_of(work->call))) return KILN_OK;
    kiln_hmc_destroy(kiln_hmc_create(.fit = work->fit));
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}

/* Steps on other data count for nothing, so this is another run, with the saved settings. */
static kiln_svi *start_again(const kiln_invocation *call, kiln_svi *saved) {
    kiln_destination *to = call->destination;
    kiln_path earlier = kiln_path_in(kiln_destination_checkpoint(to), "");
    for (int i = 0; kiln_print_warning(call, kiln_svi_warning(saved, i));) i++;
    kiln_print_warning(call, "so the fit starts again at step 0, from the saved parameters");
    /* There may be room for only one fit, and the saved one owns its strings. */
    kiln_svi_options options = *kiln_svi_options_of(saved);
    KILN_SCOPED_TEXT guide = {0}, rates = {0};
    kiln_text_add(&guide, "%s", options.auto_guide);
    if (options.rates) kiln_text_add(&rates, "%s", options.rates);
    options.auto_guide = guide.chars;
    options.rates = rates.chars;
    options.data = call->data;
    options.device = call->arguments->device;
    options.max_steps = settings_of(call)->options.max_steps;
    options.warm_start = earlier.chars;
    options.checkpoint = kiln_destination_checkpoint(to);
    if (kiln_svi_facts_of(saved)->may_widen) options.precision = 0;
    kiln_svi_destroy(saved);
    kiln_status status = kiln_failed() ? KILN_FAILED : kiln_destination_restart(to);
    return kiln_share_status(status) == KILN_OK ? kiln_svi_create_with(&options) : NULL;
}

static kiln_status run_svi(const kiln_invocation *call) {
    const char *checkpoint = kiln_destination_checkpoint(call->destination);
    fitting work = {.call = call,
                    .meter = kiln_meter_start(kiln_reports_progress(call)),
                    .checkpoint = checkpoint};
    kiln_svi_options options = kiln_svi_command_options(call);
    options.progress = watch;
    options.progress_context = &work;
    options.checkpoint = checkpoint;
    work.fit = settings_of(call)->resume ? kiln_svi_load_with(checkpoint, &options)
                                         : kiln_svi_create_with(&options);
    if (work.fit && kiln_svi_facts_of(work.fit)->data_changed)
        work.fit = start_again(call, work.fit);
    if (!work.fit) return KILN_FAILED;
    print_new_warnings(&work);
    kiln_saved_error failure = {0};
    kiln_status status = check_refinable(&work);
    if (status == KILN_OK) status = checkpoint ? fit_and_save(&work, &failure) : take_steps(&work);
    if (status != KILN_FAILED)
        status = deliver(&work, failure.message[0] ? NULL : call->arguments->out, status);
    kiln_svi_destroy(work.fit);
    return kiln_error_restore(&failure) == KILN_OK ? status : KILN_FAILED;
}

const kiln_command kiln_svi_command = {
    .name = "svi",
    .help = "fit the posterior by stochastic variational inference",
    .flags = flags,
    .settings_size = sizeof(settings),
    .defaults = &(const settings){.steps = -1},
    .writes = KILN_OF_FIT,
    .direct = direct,
    .check = check,
    .run = run_svi,
};
