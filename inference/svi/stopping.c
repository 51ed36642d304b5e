/* Finding plateaus in the losses. */
#include "inference/svi/stopping.h"

#include "inference/results/results.h"
#include "inference/runtime/particles.h"
#include "inference/svi/guides/block.h"
#include "inference/svi/optimizers/optimizer.h"
#include "tensor/annealing.h"

#include <float.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Adam leaves a jitter of about sqrt(rate / 2) posterior deviations: 0.04 at the last rate. An
 * average of n steps has an error of about 1 / sqrt(n), or less near an exact fit. */
enum { DROPS = 3, DROP_FACTOR = 3, AVERAGED_WINDOW = 1000, LEAST_AVERAGED_PATIENCE = 2 };
enum { LEAST_WINDOW = 200, MOST_WINDOW = 20000, MOST_NOISE_PATIENCE = 16, SURE_ERRORS = 5 };
enum { MOST_ROUNDING = 8 }; /* the factor by which a window may grow to be an epoch */

/* A gain of this many nats is a shift of 0.045 deviations. */
static const double negligible_gain = 1e-3;

static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

/* Not from the loss, in which a baseline counts its visits by the step. */
static int64_t annealing_end(const kiln_computation *plan) {
    kiln_graph *outer = kiln_graph_enter(plan->graph);
    kiln_tensor densities = kiln_trace_log_joint(plan->model);
    if (plan->svi->guide) densities = kiln_add(densities, kiln_trace_log_joint(plan->svi->guide));
    int64_t end = kiln_annealing_end(densities, KILN_LATE_STEP);
    kiln_graph_enter(outer);
    return end;
}

kiln_stopping_config kiln_pace_of(const kiln_computation *plan, const kiln_svi_options *options) {
    bool plain = kiln_optimizer_kind_of(options) == KILN_STANDARD_OPTIMIZER;
    double epoch = kiln_computation_epoch(plan), patience = fmin(sqrt(epoch), MOST_NOISE_PATIENCE);
    for (int i = 0; !plain && plan->svi->automatic && i < plan->svi->automatic->block_count; i++)
        if (plan->svi->automatic->blocks[i].family->slow)
            patience = fmax(patience, 1 / KILN_DECLARED_SHARE);
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_trained *trained = plan->parameters[i];
        const kiln_parameter *parameter = &trained->parameter;
        if (!plain && trained->role == KILN_DECLARED)
            patience = fmax(patience, 1 / KILN_DECLARED_SHARE);
        if (parameter->batch_plate == KILN_NO_PLATE) continue;
        /* Then a stage visits every row at least 50 times. */
        const kiln_plate *plate = parameter->axes[parameter->batch_axis];
        patience = fmax(patience, (double)plate->size / (double)plate->batch / 8);
    }
    int64_t annealed = annealing_end(plan);
    return (kiln_stopping_config){
        .first_rate = plain ? options->rate : KILN_FIRST_RATE,
        .drops = kiln_optimizer_drops(options),
        .averages = !plain,
        .patience = patience,
        .epoch = (int64_t)epoch,
        .annealed = annealed,
        .earliest = larger(annealed, options->warmup_steps + options->decay_steps)};
}

int64_t kiln_default_max_steps(const kiln_stopping_config *pace) {
    enum { USUAL = 200000, PATIENT = 1000000 };
    return (pace->patience > 1 ? PATIENT : USUAL) + pace->earliest;
}

/* An error decays over about 1 / rate steps. A long stage has long windows, to see slow gains. */
static int64_t window(const kiln_schedule *schedule, int64_t step) {
    double least = fmin(fmax(LEAST_WINDOW, 2 / schedule->rate), MOST_WINDOW);
    int64_t start = larger(schedule->stage_start, schedule->pace.annealed);
    return llround(fmax(least * schedule->pace.patience, (step - start) / 4.0));
}

static int64_t rounded_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

/* Over whole epochs the noise of the minibatches cancels. */
static void begin_average(kiln_schedule *schedule, int64_t step) {
    const kiln_stopping_config *pace = &schedule->pace;
    int64_t half = llround(fmax(AVERAGED_WINDOW * fmax(pace->patience, LEAST_AVERAGED_PATIENCE),
                                (step - schedule->stage_start) / 2.0));
    int64_t unit = pace->epoch <= MOST_ROUNDING * half ? pace->epoch : 1;
    int64_t from = rounded_up(step, unit);
    schedule->average_from = (double)from;
    schedule->next_review = from + 2 * rounded_up(half, unit);
}

static bool is_averaged_stage(const kiln_schedule *schedule) {
    return schedule->pace.averages && schedule->drops_left == 0;
}

static void begin_stage(kiln_schedule *schedule, int64_t step) {
    schedule->stage_start = step;
    schedule->next_review = larger(step, schedule->pace.earliest) + 2 * window(schedule, step);
    if (is_averaged_stage(schedule)) begin_average(schedule, step);
}

kiln_schedule kiln_schedule_make(kiln_stopping_config pace) {
    kiln_schedule schedule = {.pace = pace,
                              .rate = pace.first_rate,
                              .drops_left = pace.drops ? DROPS : 0,
                              .best = INFINITY,
                              .average_from = INFINITY};
    begin_stage(&schedule, 0);
    return schedule;
}

int64_t kiln_schedule_midpoint(const kiln_schedule *schedule) {
    if (schedule->converged || isinf(schedule->average_from)) return -1;
    return ((int64_t)schedule->average_from + schedule->next_review) / 2;
}

static double median(const double *values, int64_t count, double *scratch) {
    memcpy(scratch, values, count * sizeof *scratch);
    return gsl_stats_median(scratch, 1, count);
}

/* Whether the later of two adjacent windows is no better, within one standard error. Medians
 * ignore the losses' heavy tail, and successive differences ignore their trend. */
static bool is_plateau(kiln_schedule *schedule, const double *earlier, int64_t count,
                       double *scratch) {
    const double *later = earlier + count;
    double level = median(later, count, scratch), gain = median(earlier, count, scratch) - level;
    for (int64_t i = 0; i < count; i++) scratch[i] = fabs(later[i] - later[i - 1]);
    /* For normal noise the median difference is 0.954 deviations, and a median's standard error
     * is 1.253 times the mean's. */
    double error = 1.253 * gsl_stats_median(scratch, 1, count) / 0.954 / sqrt(count);
    schedule->best = fmin(schedule->best, level + SURE_ERRORS * error);
    schedule->setback = level - SURE_ERRORS * error - schedule->best;
    if (schedule->pace.annealed) schedule->setback -= 2 * KILN_ANNEALING_TOLERANCE * fabs(level);
    /* A false alarm costs a whole new average, whose first half still has the last stage's jitter.
     */
    double leniency = is_averaged_stage(schedule) ? 2.5 : 1;
    return gain < leniency * (M_SQRT2 * error + negligible_gain);
}

kiln_status kiln_schedule_review(kiln_schedule *schedule, const double *losses, int64_t steps,
                                 bool steady) {
    while (!schedule->converged && schedule->next_review <= steps) {
        int64_t step = schedule->next_review, midpoint = kiln_schedule_midpoint(schedule);
        int64_t count = midpoint >= 0 ? step - midpoint : window(schedule, step);
        if (2 * count > step) count = step / 2; /* a checkpoint may come from other windows */
        double *scratch = kiln_doubles(count);
        if (!scratch) return KILN_FAILED;
        bool plateau = is_plateau(schedule, losses + step - 2 * count, count, scratch);
        free(scratch);
        if (is_averaged_stage(schedule) && !(plateau && steady && midpoint >= 0)) {
            begin_average(schedule, step);
        } else if (!plateau) {
            schedule->next_review += count;
        } else if (schedule->drops_left > 0) {
            schedule->drops_left--;
            schedule->rate /= DROP_FACTOR;
            begin_stage(schedule, step);
        } else {
            schedule->converged = true;
        }
    }
    return KILN_OK;
}

/* ---- Checkpoints ---- */

void kiln_schedule_reopen(kiln_schedule *schedule, int64_t step) {
    if (!schedule->pace.averages) *schedule = kiln_schedule_make(schedule->pace);
    schedule->converged = false;
    schedule->best = INFINITY;
    schedule->setback = 0;
    begin_stage(schedule, step);
}

enum { RATE, DROPS_LEFT, STAGE_START, NEXT_REVIEW, CONVERGED, BEST, SETBACK, AVERAGE_FROM };
const char *const kiln_schedule_names[KILN_SCHEDULE_NUMBERS] = {
    "rate",      "drops_left", "stage_start", "next_review",
    "converged", "best",       "setback",     "average_from"};

void kiln_schedule_store(const kiln_schedule *schedule, double numbers[KILN_SCHEDULE_NUMBERS]) {
    numbers[RATE] = schedule->rate;
    numbers[DROPS_LEFT] = schedule->drops_left;
    numbers[STAGE_START] = schedule->stage_start;
    numbers[NEXT_REVIEW] = schedule->next_review;
    numbers[CONVERGED] = schedule->converged;
    numbers[BEST] = schedule->best;
    numbers[SETBACK] = schedule->setback;
    numbers[AVERAGE_FROM] = schedule->average_from;
}

static bool is_within(double value, double low, double high) {
    return value >= low && value <= high;
}

bool kiln_schedule_restore(kiln_schedule *schedule, const double numbers[KILN_SCHEDULE_NUMBERS],
                           int64_t steps) {
    /* The first checkpoints had no averages. */
    double from = isnan(numbers[AVERAGE_FROM]) ? INFINITY : numbers[AVERAGE_FROM];
    if ((from != INFINITY && !is_within(from, 0, numbers[NEXT_REVIEW] - 2)) ||
        !is_within(numbers[RATE], DBL_TRUE_MIN, DBL_MAX) ||
        !is_within(numbers[DROPS_LEFT], 0, INT32_MAX) ||
        !is_within(numbers[STAGE_START], 0, steps) || !is_within(numbers[NEXT_REVIEW], 2, 0x1p53) ||
        !is_within(numbers[CONVERGED], 0, 1))
        return false;
    *schedule = (kiln_schedule){.rate = numbers[RATE],
                                .drops_left = (int)numbers[DROPS_LEFT],
                                .pace = schedule->pace,
                                .stage_start = (int64_t)numbers[STAGE_START],
                                .next_review = (int64_t)numbers[NEXT_REVIEW],
                                .converged = numbers[CONVERGED] > 0,
                                .best = numbers[BEST],
                                .setback = numbers[SETBACK],
                                .average_from = from};
    /* Stages that were judged while the model still changed count for nothing. */
    if (schedule->next_review <= schedule->pace.annealed)
        *schedule = kiln_schedule_make(schedule->pace);
    return true;
}
