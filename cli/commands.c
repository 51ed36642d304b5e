/* svi, predict, logp and describe. */
#include "cli/commands.h"

#include "cli/display.h"
#include "cli/signals.h"
#include "inference/job.h"
#include "io/number.h"
#include "io/writers.h"

#include <inttypes.h>
#include <kiln/output.h>
#include <kiln/query.h>
#include <string.h>
#include <time.h>

static bool reports_progress(const kiln_invocation *call) {
    return call->speaks && !call->arguments->quiet;
}

/* Returns whether there was a warning, so that it can drive a loop over a list of them. */
static bool warn(const kiln_invocation *call, const char *warning) {
    if (warning && call->speaks) fprintf(stderr, "warning: %s\n", warning);
    return warning != NULL;
}

static kiln_svi_options svi_options(const kiln_invocation *call) {
    const kiln_arguments *arguments = call->arguments;
    if (call->program->guide && arguments->guide) {
        warn(call, "--guide is ignored, because this program has a guide of its own");
    }
    return KILN_SVI_OPTIONS_(.model = call->program->model, .guide = call->program->guide,
                             .context = call->program->context, .data = call->data,
                             .device = arguments->device, .workers = (int)arguments->workers,
                             .precision = (int)arguments->precision, .seed = arguments->seed,
                             .auto_guide = call->program->guide ? NULL : arguments->guide,
                             .rate = arguments->rate, .particles = (int)arguments->particles,
                             .tf32 = arguments->tf32, .init = call->point,
                             .max_steps = arguments->max_steps);
}

/* Takes over the draws; `out` may be NULL. The files come first, since a closed pipe would end the
 * process; the table is printed even if they fail, so that the run is not lost. */
static kiln_status deliver(const kiln_invocation *call, kiln_draws *draws, const kiln_svi *fit,
                           const char *out) {
    if (!draws) return KILN_FAILED;
    for (int i = 0; warn(call, kiln_draws_warning(draws, i));) i++;
    char failure[KILN_ERROR_BYTES] = "";
    if (out && kiln_output_write(out, .draws = draws, .fit = fit) != KILN_OK) {
        snprintf(failure, sizeof failure, "%s", kiln_error());
    } else if (out && reports_progress(call)) {
        fprintf(stderr, "Wrote the results to %s\n", out);
    }
    kiln_status status = call->speaks ? kiln_print_summary(draws) : KILN_OK;
    kiln_draws_destroy(draws);
    return failure[0] ? kiln_fail("%s", failure) : status;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

typedef struct fitting {
    const kiln_invocation *call;
    kiln_svi *fit;
    kiln_meter meter;
    const char *checkpoint; /* NULL without --out */
    int warnings;           /* how many of the fit's have been printed */
} fitting;

static void print_new_warnings(fitting *work) {
    while (warn(work->call, kiln_svi_warning(work->fit, work->warnings))) work->warnings++;
}

static bool watch(const kiln_progress *progress, void *context) {
    fitting *work = context;
    if (kiln_svi_warning(work->fit, work->warnings) && !work->meter.silent) {
        kiln_meter_finish(&work->meter);
    }
    print_new_warnings(work);
    kiln_meter_report(progress, &work->meter);
    return !(work->checkpoint && kiln_signal_caught());
}

static kiln_status take_steps(fitting *work) {
    const kiln_invocation *call = work->call;
    kiln_svi *fit = work->fit;
    const kiln_svi_facts *facts = kiln_svi_facts_of(fit);
    int workers = facts->sharded_plate ? facts->workers * facts->processes : 1;
    int64_t steps = call->arguments->steps, first = work->meter.first_step = kiln_svi_steps(fit);
    if (steps >= 0 && steps < first) {
        return kiln_fail("%s is already at step %" PRId64 ", and --steps counts those too",
                         work->checkpoint, first);
    }
    if (reports_progress(call)) {
        fprintf(stderr, "Fitting a %s guide on %s, with %d worker%s, in float%d\n", facts->guide,
                facts->device, workers, workers == 1 ? "" : "s", facts->precision);
        if (call->arguments->resume) fprintf(stderr, "Resuming after step %" PRId64 "\n", first);
    }
    double start = now();
    kiln_status status = steps < 0 ? kiln_svi_converge(fit) : kiln_svi_run(fit, steps - first);
    if (reports_progress(call)) kiln_meter_finish(&work->meter);
    if (reports_progress(call) && status != KILN_FAILED) {
        fprintf(stderr, "%s %" PRId64 " %ssteps in %s s\n",
                steps < 0 && status == KILN_OK ? "Converged after" : "Took",
                kiln_svi_steps(fit) - first, first ? "more " : "",
                kiln_number_rounded(now() - start, 3).chars);
    }
    print_new_warnings(work);
    return status;
}

/* Saves a fit that a signal has stopped, and fails. A process that ended before the first had
 * written the file would make mpirun kill that one. */
static kiln_status save_and_stop(const fitting *work) {
    kiln_status saved = kiln_svi_save(work->fit, work->checkpoint);
    if (kiln_processes_agree(saved, 0, "checkpoints") != KILN_OK) return KILN_FAILED;
    return kiln_fail("interrupted after step %" PRId64
                     ", which is saved in %s; go on with --resume",
                     kiln_svi_steps(work->fit), work->checkpoint);
}

/* The checkpoint comes before the draws, which may be slow or fail. If it cannot be written, then
 * `failure` gets the cause, and the results are still worth having. */
static kiln_status fit_and_save(fitting *work, char failure[KILN_ERROR_BYTES]) {
    kiln_signals signals = kiln_signals_catch();
    kiln_status status = take_steps(work);
    if (status == KILN_CANCELLED) {
        status = save_and_stop(work);
    } else if (status != KILN_FAILED && kiln_svi_save(work->fit, work->checkpoint) != KILN_OK) {
        snprintf(failure, KILN_ERROR_BYTES, "%s", kiln_error());
    }
    kiln_signals_release(&signals);
    if (status != KILN_FAILED && kiln_signal_caught()) raise(kiln_signal_caught());
    return status;
}

static kiln_status fit_and_deliver(const kiln_invocation *call, const char *checkpoint) {
    fitting work = {.call = call, .meter = kiln_meter_start(), .checkpoint = checkpoint};
    work.meter.silent = !reports_progress(call);
    kiln_svi_options options = svi_options(call);
    options.progress = watch;
    options.progress_context = &work;
    options.checkpoint = checkpoint;
    options.checkpoint_seconds = call->arguments->checkpoint_every;
    work.fit = call->arguments->resume ? kiln_svi_load_with(checkpoint, &options)
                                       : kiln_svi_create_with(&options);
    if (!work.fit) return KILN_FAILED;
    print_new_warnings(&work);
    char failure[KILN_ERROR_BYTES] = "";
    kiln_status status = checkpoint ? fit_and_save(&work, failure) : take_steps(&work);
    if (status != KILN_FAILED &&
        deliver(call, kiln_svi_draws(work.fit, call->arguments->draws), work.fit,
                failure[0] ? NULL : call->arguments->out) != KILN_OK) {
        status = KILN_FAILED;
    }
    kiln_svi_destroy(work.fit);
    return failure[0] ? kiln_fail("%s", failure) : status;
}

static kiln_status run_svi(const kiln_invocation *call) {
    kiln_text path = {0};
    if (call->arguments->out) kiln_text_add(&path, "%s/fit.safetensors", call->arguments->out);
    kiln_status status = path.failed ? KILN_FAILED : fit_and_deliver(call, path.chars);
    kiln_text_free(&path);
    return status;
}

static kiln_status run_predict(const kiln_invocation *call) {
    const kiln_arguments *arguments = call->arguments;
    kiln_draws *draws =
        kiln_predict(.model = call->program->model, .context = call->program->context,
                     .data = call->data, .device = arguments->device,
                     .workers = (int)arguments->workers, .precision = (int)arguments->precision,
                     .seed = arguments->seed, .draws = arguments->draws);
    return deliver(call, draws, NULL, arguments->out);
}

static kiln_status print_logp(double log_prob, const kiln_values *gradient) {
    kiln_text text = {0};
    kiln_text_add(&text, "{\"log_prob\": ");
    kiln_json_add_array(&text, (kiln_shape){0}, &log_prob);
    kiln_text_add(&text, ", \"gradient\": {");
    for (int i = 0; i < kiln_values_count(gradient); i++) {
        const kiln_value *value = kiln_values_at(gradient, i);
        if (i > 0) kiln_text_add(&text, ", ");
        kiln_json_add_string(&text, value->name);
        kiln_text_add(&text, ": ");
        kiln_json_add_array(&text, kiln_value_shape(value), value->elements);
    }
    kiln_status status = text.failed ? KILN_FAILED : KILN_OK;
    if (status == KILN_OK) printf("%s}}\n", kiln_text_string(&text));
    kiln_text_free(&text);
    return status;
}

static kiln_status run_logp(const kiln_invocation *call) {
    const kiln_arguments *arguments = call->arguments;
    double log_prob = 0;
    kiln_values *gradient = kiln_logp(
        &log_prob, .model = call->program->model, .context = call->program->context,
        .data = call->data, .device = arguments->device, .workers = (int)arguments->workers,
        .precision = (int)arguments->precision, .at = call->point);
    if (!gradient) return KILN_FAILED;
    for (int i = 0; warn(call, kiln_values_warning(gradient, i));) i++;
    kiln_status status = call->speaks ? print_logp(log_prob, gradient) : KILN_OK;
    kiln_values_destroy(gradient);
    return status;
}

static kiln_status run_describe(const kiln_invocation *call) {
    kiln_svi_options options = svi_options(call);
    kiln_description *description = kiln_describe_with(&options);
    if (!description) return KILN_FAILED;
    for (int i = 0; warn(call, description->warnings[i]);) i++;
    if (call->speaks) fputs(call->arguments->dot ? description->dot : description->text, stdout);
    kiln_description_destroy(description);
    return KILN_OK;
}

kiln_status kiln_command_run(const kiln_invocation *call) {
    switch (call->arguments->command) {
    case KILN_COMMAND_SVI: return run_svi(call);
    case KILN_COMMAND_PREDICT: return run_predict(call);
    case KILN_COMMAND_LOGP: return run_logp(call);
    case KILN_COMMAND_DESCRIBE: return run_describe(call);
    case KILN_COMMAND_NONE: break;
    }
    return kiln_fail("no command");
}
