/* Finding plateaus in the losses. */
#include "inference/schedule.h"

#include "inference/adam.h"
#include "inference/results.h"

#include <float.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Adam leaves a jitter of about sqrt(rate / 2) posterior deviations: 0.025 at the last rate. */
enum { DROPS = 4, DROP_FACTOR = 3 };
enum { LEAST_WINDOW = 200, MOST_WINDOW = 20000, MOST_NOISE_PATIENCE = 16, SURE_ERRORS = 5 };

/* A gain of this many nats is a shift of 0.045 deviations. */
static const double negligible_gain = 1e-3;

/* An error decays over about 1 / rate steps. A long stage has long windows, to see slow gains. */
static int64_t window(const kiln_schedule *schedule, int64_t step) {
    double least = fmin(fmax(LEAST_WINDOW, 2 / schedule->rate), MOST_WINDOW) * schedule->patience;
    return llround(fmax(least, (step - schedule->stage_start) / 4.0));
}

static void begin_stage(kiln_schedule *schedule, int64_t step) {
    schedule->stage_start = step;
    schedule->next_review = step + 2 * window(schedule, step);
}

kiln_schedule kiln_schedule_make(double constant_rate, double patience) {
    kiln_schedule schedule = {.rate = constant_rate ? constant_rate : KILN_FIRST_RATE,
                              .drops_left = constant_rate ? 0 : DROPS,
                              .patience = patience,
                              .best = INFINITY};
    begin_stage(&schedule, 0);
    return schedule;
}

double kiln_schedule_patience(const kiln_plan *plan, double constant_rate) {
    double patience = 1;
    for (int i = 0; !constant_rate && i < plan->parameter_count; i++)
        if (plan->parameters[i]->role == KILN_DECLARED) patience = 1 / KILN_DECLARED_SHARE;
    for (const kiln_declared_plate *each = plan->tracer->plates; each; each = each->next) {
        if (each->plate.batch == each->plate.size) continue;
        double epoch = (double)each->plate.size / each->plate.batch;
        patience = fmax(patience, fmin(sqrt(epoch), MOST_NOISE_PATIENCE));
        /* Then a stage visits every row at least 50 times. */
        for (int i = 0; i < plan->parameter_count; i++)
            if (plan->parameters[i]->parameter.batch_plate == each->plate.id)
                patience = fmax(patience, epoch / 8);
    }
    return patience;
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
    return gain < M_SQRT2 * error + negligible_gain;
}

kiln_status kiln_schedule_review(kiln_schedule *schedule, const double *losses, int64_t steps) {
    while (!schedule->converged && schedule->next_review <= steps) {
        int64_t step = schedule->next_review, count = window(schedule, step);
        if (2 * count > step) count = step / 2; /* a checkpoint may come from other windows */
        double *scratch = kiln_doubles(count);
        if (!scratch) return KILN_FAILED;
        bool plateau = is_plateau(schedule, losses + step - 2 * count, count, scratch);
        free(scratch);
        if (!plateau) {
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

void kiln_schedule_reopen(kiln_schedule *schedule, double constant_rate, int64_t step) {
    if (constant_rate) schedule->rate = constant_rate;
    schedule->converged = false;
    schedule->best = INFINITY;
    schedule->setback = 0;
    begin_stage(schedule, step);
}

enum { RATE, DROPS_LEFT, STAGE_START, NEXT_REVIEW, CONVERGED, BEST, SETBACK };
const char *const kiln_schedule_names[KILN_SCHEDULE_NUMBERS] = {
    "rate", "drops_left", "stage_start", "next_review", "converged", "best", "setback"};

void kiln_schedule_store(const kiln_schedule *schedule, double numbers[KILN_SCHEDULE_NUMBERS]) {
    numbers[RATE] = schedule->rate;
    numbers[DROPS_LEFT] = schedule->drops_left;
    numbers[STAGE_START] = schedule->stage_start;
    numbers[NEXT_REVIEW] = schedule->next_review;
    numbers[CONVERGED] = schedule->converged;
    numbers[BEST] = schedule->best;
    numbers[SETBACK] = schedule->setback;
}

static bool is_within(double value, double low, double high) {
    return value >= low && value <= high;
}

bool kiln_schedule_restore(kiln_schedule *schedule, const double numbers[KILN_SCHEDULE_NUMBERS],
                           int64_t steps) {
    if (!is_within(numbers[RATE], DBL_TRUE_MIN, DBL_MAX) ||
        !is_within(numbers[DROPS_LEFT], 0, INT32_MAX) ||
        !is_within(numbers[STAGE_START], 0, steps) || !is_within(numbers[NEXT_REVIEW], 2, 0x1p53) ||
        !is_within(numbers[CONVERGED], 0, 1))
        return false;
    *schedule = (kiln_schedule){.rate = numbers[RATE],
                                .drops_left = (int)numbers[DROPS_LEFT],
                                .patience = schedule->patience,
                                .stage_start = (int64_t)numbers[STAGE_START],
                                .next_review = (int64_t)numbers[NEXT_REVIEW],
                                .converged = numbers[CONVERGED] > 0,
                                .best = numbers[BEST],
                                .setback = numbers[SETBACK]};
    return true;
}
