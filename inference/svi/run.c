/* Taking a fit's steps: reviewing the stopping rule, reporting progress and saving on the way. */
#include "base/clock.h"
#include "base/float_environment.h"
#include "base/number.h"
#include "inference/svi/checkpoint/checkpoint.h"
#include "inference/svi/guides/block.h"
#include "inference/svi/init/init.h"
#include "inference/svi/optimizers/optimizer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_CHUNK = 1 << 20, CHUNK_GROWTH = 8 };
static const double report_seconds = 0.2;
static const double notable_setback = 5; /* nats */

/* By default, saving takes at most a twentieth of the time. */
enum { SAVE_SECONDS = 60, SAVE_SHARE = 20 };

void kiln_svi_plan_next_save(kiln_svi *fit, double seconds_taken) {
    double asked = fit->options.checkpoint_seconds;
    fit->next_save =
        kiln_clock_seconds() + (asked ? asked : fmax(SAVE_SECONDS, SAVE_SHARE * seconds_taken));
}

typedef struct run {
    kiln_svi *fit;
    int64_t last_step;
    bool until_converged;
    int64_t late_step; /* at which `late` gets a snapshot, to show what still moves; or 0 */
    double *late;
    double began, reported; /* by the clock */
    int64_t reported_step;
    bool has_reported;
} run;

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static bool is_over(const run *going) {
    const kiln_svi *fit = going->fit;
    return fit->steps >= going->last_step || (going->until_converged && fit->stopping.converged);
}

static kiln_status reserve_losses(kiln_svi *fit, int64_t count) {
    if (count <= fit->capacity) return KILN_OK;
    double *losses = realloc(fit->losses, 2 * count * sizeof *losses);
    if (!losses) return kiln_fail_memory();
    fit->losses = losses;
    fit->capacity = 2 * count;
    return KILN_OK;
}

static kiln_status take_steps(kiln_svi *fit, int64_t count) {
    int64_t taken = 0;
    if (reserve_losses(fit, fit->steps + count) != KILN_OK) return KILN_FAILED;
    fit->broken = kiln_job_run(&fit->job, count, fit->losses + fit->steps, &taken) != KILN_OK;
    if (fit->broken) return KILN_FAILED;
    fit->steps += taken;
    if (taken == count) return KILN_OK;
    if (kiln_svi_explain_failure(fit) != KILN_FAULT_OF_FLOAT32 || !fit->facts.may_widen)
        return KILN_FAILED;
    kiln_error_clear();
    return kiln_svi_to_float64(fit);
}

kiln_status kiln_svi_set_scalars(kiln_svi *fit) {
    int from = kiln_computation_find_input(&fit->job.first, KILN_AVERAGE_FROM, "");
    fit->broken = kiln_job_set_scalar(&fit->job, fit->stopping.rate) != KILN_OK ||
                  (from >= 0 && kiln_job_write_variable(&fit->job, from,
                                                        &fit->stopping.average_from) != KILN_OK);
    return kiln_status_now();
}

static kiln_status review_stopping(kiln_svi *fit) {
    const kiln_stopping before = fit->stopping;
    int64_t midpoint = kiln_stopping_midpoint(&before);
    bool steady = false;
    if (fit->steps == midpoint) kiln_drift_snapshot(&fit->job, fit->midpoint);
    if (midpoint >= 0 && fit->steps == before.next_review)
        kiln_drift_test(&fit->job, fit->midpoint, &steady);
    if (kiln_failed() ||
        kiln_stopping_review(&fit->stopping, fit->losses, fit->steps, steady) != KILN_OK)
        return KILN_FAILED;
    /* Process 0 decides, since another's maths library might tip a review the other way. */
    if (fit->steps >= before.next_review &&
        kiln_team_broadcast_processes(fit->job.team, &fit->stopping, sizeof before) != KILN_OK)
        return KILN_FAILED;
    /* Without a search, this is the first sight of how narrow the posterior is. */
    bool settled = fit->stopping.converged > before.converged || fit->stopping.rate < before.rate;
    if (settled && before.config.newton && fit->facts.may_widen &&
        kiln_drift_is_unresolved(&fit->job, fit->midpoint)) {
        fit->stopping = kiln_stopping_make(before.config);
        kiln_stopping_reopen(&fit->stopping, fit->steps);
        return kiln_svi_to_float64(fit);
    }
    bool same =
        fit->stopping.rate == before.rate && fit->stopping.average_from == before.average_from;
    return same ? KILN_OK : kiln_svi_set_scalars(fit);
}

/* The next step at which the stopping rule needs a review. */
static int64_t next_stop(const kiln_svi *fit) {
    int64_t midpoint = kiln_stopping_midpoint(&fit->stopping);
    return fit->steps < midpoint ? midpoint : fit->stopping.next_review;
}

/* Returns whether the callback wants to go on. */
static bool report(run *going, double time) {
    const kiln_svi *fit = going->fit;
    bool due = !going->has_reported || time - going->reported > report_seconds / 2;
    if (!fit->options.progress || fit->steps == going->reported_step || !(due || is_over(going)))
        return true;
    double sum = 0;
    for (int64_t step = going->reported_step; step < fit->steps; step++) sum += fit->losses[step];
    kiln_progress progress = {.step = fit->steps,
                              .last_step = going->until_converged ? 0 : going->last_step,
                              .loss = sum / (fit->steps - going->reported_step),
                              .seconds = time - going->began};
    going->has_reported = true;
    going->reported = time;
    going->reported_step = fit->steps;
    bool go_on = fit->options.progress(&progress, fit->options.progress_context);
    kiln_error_clear(); /* of calls that the callback made */
    return go_on;
}

static kiln_status save_now(kiln_svi *fit) {
    double started = kiln_clock_seconds();
    kiln_status status = kiln_svi_autosave(fit);
    kiln_svi_plan_next_save(fit, kiln_clock_seconds() - started);
    return status;
}

/* Reports, sizes the next chunk by the time that this one took, and saves if that is due. Any
 * process may cancel, and all must take equal chunks and save together, so they share what they
 * decide. */
static kiln_status end_chunk(run *going, int64_t count, double started) {
    enum { CANCEL, CHUNK, SAVE, DECISIONS };
    kiln_svi *fit = going->fit;
    double time = kiln_clock_seconds(), seconds = report_seconds;
    if (fit->options.checkpoint_seconds) seconds = fmin(seconds, fit->options.checkpoint_seconds);
    double fitting = count * seconds / fmax(time - started, 1e-9);
    bool shared = kiln_job_processes(&fit->job) > 1;
    double decided[DECISIONS] = {[CANCEL] = !report(going, time)};
    if (!shared || kiln_process_rank() == 0) {
        decided[CHUNK] = fmax(1, fmin(fitting, fmin(CHUNK_GROWTH * fit->chunk, MOST_CHUNK)));
        decided[SAVE] = fit->options.checkpoint && time >= fit->next_save;
    }
    if (shared && kiln_team_sum_processes(fit->job.team, decided, DECISIONS) != KILN_OK)
        return KILN_FAILED;
    fit->chunk = (int64_t)decided[CHUNK];
    if (decided[CANCEL] > 0 && !is_over(going)) return KILN_CANCELLED;
    return decided[SAVE] > 0 ? save_now(fit) : KILN_OK;
}

static kiln_status advance(run going) {
    kiln_svi *fit = going.fit;
    going.began = kiln_clock_seconds();
    going.reported_step = fit->steps;
    bool scheduled = going.until_converged || fit->stopping.config.drops;
    bool chunked =
        fit->options.progress || fit->options.checkpoint || kiln_job_processes(&fit->job) > 1;
    kiln_status status = scheduled ? review_stopping(fit) : KILN_OK;
    while (status == KILN_OK && !is_over(&going)) {
        int64_t count = smaller(going.last_step - fit->steps, chunked ? fit->chunk : MOST_CHUNK);
        if (fit->steps < going.late_step) count = smaller(count, going.late_step - fit->steps);
        if (scheduled && !fit->stopping.converged)
            count = smaller(count, next_stop(fit) - fit->steps);
        double started = kiln_clock_seconds();
        status = take_steps(fit, count);
        if (status == KILN_OK && going.late && fit->steps == going.late_step)
            status = kiln_drift_snapshot(&fit->job, going.late);
        if (status == KILN_OK && scheduled) status = review_stopping(fit);
        if (status == KILN_OK && chunked) status = end_chunk(&going, count, started);
    }
    if (status != KILN_FAILED && kiln_laplace_refresh(fit) != KILN_OK) return KILN_FAILED;
    if (status == KILN_CANCELLED) kiln_fail("cancelled after step %" PRId64, fit->steps);
    return status;
}

kiln_status kiln_svi_run(kiln_svi *fit, int64_t steps) {
    KILN_DEFAULT_FENV;
    if (kiln_svi_begin_call(fit) != KILN_OK) return KILN_FAILED;
    if (steps < 0)
        return kiln_fail("the number of steps is %" PRId64 ", but cannot be negative", steps);
    return advance((run){fit, .last_step = fit->steps + smaller(steps, INT64_MAX - fit->steps)});
}

/* A fit that diverges also ends on a plateau. */
static kiln_status warn_of_setback(kiln_svi *fit) {
    if (fit->stopping.setback < notable_setback) return KILN_OK;
    return kiln_warn(&fit->warnings,
                     "the loss ended %s above its earlier best, so the fit may have diverged; "
                     "try a lower learning rate, more particles or another seed",
                     kiln_number_rounded(fit->stopping.setback, 3).chars);
}

/* Their noise hides a slow gain, such as an intercept's against the mean of many effects. */
static bool could_drop_minibatches(const kiln_svi *fit) {
    const kiln_autoguide *guide = fit->job.first.svi->automatic;
    return fit->stopping.config.epoch > 1 && !fit->facts.streamed_steps && guide &&
           guide->count > 0;
}

kiln_status kiln_svi_converge(kiln_svi *fit) {
    KILN_DEFAULT_FENV;
    if (kiln_svi_begin_call(fit) != KILN_OK) return KILN_FAILED;

    int64_t last = fit->options.max_steps, late_step = last - (last - fit->steps + 3) / 4;
    bool watched = late_step > fit->steps;
    KILN_SCOPED double *late = watched ? kiln_doubles(kiln_drift_snapshot_size(&fit->job)) : NULL;
    if (kiln_failed()) return KILN_FAILED;
    kiln_status status = advance((run){fit, last, true, .late_step = late_step, .late = late});
    if (status != KILN_OK) return status;
    if (fit->stopping.converged) return warn_of_setback(fit);
    fit->gave_up = true;
    KILN_SCOPED_TEXT moving = {0};
    if ((late && kiln_drift_name(&fit->job, late, &moving) != KILN_OK) ||
        kiln_warn(&fit->warnings,
                  "the fit has not converged after %" PRId64 " steps; %s%s%stake more, standardise "
                  "the data, or check that the posterior is proper%s",
                  fit->steps, moving.length ? "still moving are " : "", kiln_text_string(&moving),
                  moving.length ? "; " : "",
                  could_drop_minibatches(fit)
                      ? ". Minibatches can make a fit creep: if all the rows fit in memory, first "
                        "leave out .batch or --batch"
                      : "") != KILN_OK)
        return KILN_FAILED;
    kiln_fail("the fit has not converged after %" PRId64 " steps", fit->steps);
    return KILN_NOT_CONVERGED;
}
