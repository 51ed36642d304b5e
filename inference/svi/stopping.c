/* Finding plateaus in the losses. */
#include "inference/svi/stopping.h"

#include "inference/results/results.h"
#include "inference/runtime/particles.h"
#include "inference/svi/guides/multilevel/multilevel.h"
#include "inference/svi/optimizers/optimizer.h"
#include "tensor/annealing.h"
#include "tensor/lookups.h"

#include <float.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <string.h>

/* Adam leaves a jitter of about sqrt(rate / 2) posterior standard deviations: 0.04 at the last
 * rate. An average of n steps has an error of about 1 / sqrt(n), or less near an exact fit. */
enum { DROPS = 3, DROP_FACTOR = 3, AVERAGED_WINDOW = 1000, LEAST_AVERAGED_PATIENCE = 2 };
enum { LEAST_WINDOW = 200, MOST_WINDOW = 20000, MOST_NOISE_PATIENCE = 16, SURE_ERRORS = 5 };
/* In epochs. A Newton step halves an error, so after many of them what is left is their jitter. */
enum { NEWTON_LEAD = 4, NEWTON_WINDOW = 6, NEWTON_SLOWING = 16, MOST_NEWTON_EPOCHS = 5000 };
enum { WARM_WINDOW = 4 };
enum { MOST_ROUNDING = 8 }; /* the factor by which a window may grow to be an epoch */

/* A gain of this many nats is a shift of 0.045 standard deviations. */
static const double negligible_gain = 1e-3;

static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

/* Not from the loss, in which a baseline counts its visits by the step. */
static int64_t annealing_end(const kiln_computation *plan) {
    KILN_IN_GRAPH(plan->graph);
    kiln_tensor densities = kiln_trace_log_joint(plan->model);
    if (plan->svi->guide) densities = kiln_add(densities, kiln_trace_log_joint(plan->svi->guide));
    return kiln_annealing_end(densities, KILN_LATE_STEP);
}

kiln_stopping_config kiln_stopping_config_of(const kiln_computation *plan,
                                             const kiln_svi_options *options) {
    bool standard = kiln_optimizer_kind_of(options) == KILN_STANDARD_OPTIMIZER;
    double epoch = kiln_computation_epoch(plan), patience = fmin(sqrt(epoch), MOST_NOISE_PATIENCE);
    for (int i = 0; !standard && plan->svi->automatic && i < plan->svi->automatic->block_count; i++)
        if (plan->svi->automatic->blocks[i].family->slow)
            patience = fmax(patience, 1 / KILN_DECLARED_SHARE);
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_trained *trained = plan->parameters[i];
        const kiln_parameter *parameter = &trained->parameter;
        if (!standard && trained->role == KILN_DECLARED)
            patience = fmax(patience, 1 / KILN_DECLARED_SHARE);
        if (parameter->batch_plate == KILN_NO_PLATE) continue;
        /* Then a stage visits every row at least 50 times. */
        const kiln_plate *plate = parameter->axes[parameter->batch_axis];
        patience = fmax(patience, (double)plate->size / (double)plate->batch / 8);
    }
    for (const kiln_lookup *each = plan->lookups; each; each = each->next)
        patience = fmax(patience, each->interval / 8);
    int64_t annealed = annealing_end(plan);
    return (kiln_stopping_config){
        .first_rate = kiln_first_rate(plan, options),
        .drops = kiln_optimizer_drops(options),
        .averages = !standard,
        .newton = kiln_multilevel_of(plan) != NULL,
        .patience = patience,
        .epoch = (int64_t)epoch,
        .annealed = annealed,
        .earliest = larger(annealed, options->warmup_steps + options->decay_steps)};
}

int64_t kiln_default_max_steps(const kiln_stopping_config *config) {
    enum { USUAL = 200000, PATIENT = 1000000 };
    if (config->newton) return MOST_NEWTON_EPOCHS * config->epoch + config->earliest;
    return (config->patience > 1 ? PATIENT : USUAL) + config->earliest;
}

/* An error decays over about 1 / rate steps. A long stage has long windows, to see slow gains. */
static int64_t window(const kiln_stopping *stopping, int64_t step) {
    double least = fmin(fmax(LEAST_WINDOW, 2 / stopping->rate), MOST_WINDOW);
    int64_t start = larger(stopping->stage_start, stopping->config.annealed);
    return llround(fmax(least * stopping->config.patience, (step - start) / 4.0));
}

static int64_t rounded_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

/* Over whole epochs the noise of the minibatches cancels. */
static void begin_average(kiln_stopping *stopping, int64_t step) {
    const kiln_stopping_config *config = &stopping->config;
    int64_t half = llround(fmax(AVERAGED_WINDOW * fmax(config->patience, LEAST_AVERAGED_PATIENCE),
                                (step - stopping->stage_start) / 2.0));
    if (config->newton) {
        step = larger(step, config->earliest + NEWTON_LEAD * config->epoch);
        int64_t taken = step - larger(stopping->stage_start, config->earliest);
        double epochs = NEWTON_WINDOW * config->first_rate / stopping->rate;
        half = larger(llround(epochs) * config->epoch, taken / 6);
    }
    int64_t unit = config->epoch <= MOST_ROUNDING * half ? config->epoch : 1;
    int64_t from = rounded_up(step, unit);
    stopping->average_from = (double)from;
    stopping->next_review = from + 2 * rounded_up(half, unit);
}

static bool is_averaged_stage(const kiln_stopping *stopping) {
    return stopping->config.newton || (stopping->config.averages && stopping->drops_left == 0);
}

static void begin_stage(kiln_stopping *stopping, int64_t step) {
    stopping->stage_start = step;
    stopping->next_review = larger(step, stopping->config.earliest) + 2 * window(stopping, step);
    if (is_averaged_stage(stopping)) begin_average(stopping, step);
}

kiln_stopping kiln_stopping_make(kiln_stopping_config config) {
    /* Only minibatches leave Newton steps with enough jitter to bias their average. */
    int drops = config.newton ? config.epoch > 1 : DROPS;
    kiln_stopping stopping = {.config = config,
                              .rate = config.first_rate,
                              .drops_left = config.drops ? drops : 0,
                              .best = INFINITY,
                              .average_from = INFINITY};
    begin_stage(&stopping, 0);
    return stopping;
}

void kiln_stopping_expect_soon(kiln_stopping *stopping) {
    if (!stopping->config.newton || stopping->config.epoch > 1) return;
    stopping->average_from++; /* for the step in which the globals wait */
    stopping->next_review = (int64_t)stopping->average_from + WARM_WINDOW + WARM_WINDOW;
}

int64_t kiln_stopping_midpoint(const kiln_stopping *stopping) {
    if (stopping->converged || isinf(stopping->average_from)) return -1;
    return ((int64_t)stopping->average_from + stopping->next_review) / 2;
}

static double median(const double *values, int64_t count, double *scratch) {
    memcpy(scratch, values, count * sizeof *scratch);
    return gsl_stats_median(scratch, 1, count);
}

/* Whether the later of two adjacent windows is no better, within one standard error. Medians
 * ignore the losses' heavy tail, and successive differences ignore their trend. */
static bool is_plateau(kiln_stopping *stopping, const double *earlier, int64_t count,
                       double *scratch) {
    const double *later = earlier + count;
    double level = median(later, count, scratch), gain = median(earlier, count, scratch) - level;
    for (int64_t i = 0; i < count; i++) scratch[i] = fabs(later[i] - later[i - 1]);
    /* For normal noise the median difference is 0.954 standard deviations, and a median's standard
     * error is 1.253 times the mean's. */
    double error = 1.253 * gsl_stats_median(scratch, 1, count) / 0.954 / sqrt(count);
    stopping->best = fmin(stopping->best, level + SURE_ERRORS * error);
    stopping->setback = level - SURE_ERRORS * error - stopping->best;
    if (stopping->config.annealed) stopping->setback -= 2 * KILN_ANNEALING_TOLERANCE * fabs(level);
    /* A false alarm costs a whole new average, whose first half still has the last stage's jitter.
     */
    double leniency = is_averaged_stage(stopping) ? 2.5 : 1;
    return gain < leniency * (M_SQRT2 * error + negligible_gain);
}

kiln_status kiln_stopping_review(kiln_stopping *stopping, const double *losses, int64_t steps,
                                 bool steady) {
    while (!stopping->converged && stopping->next_review <= steps) {
        int64_t step = stopping->next_review, midpoint = kiln_stopping_midpoint(stopping);
        int64_t count = midpoint >= 0 ? step - midpoint : window(stopping, step);
        if (2 * count > step) count = step / 2; /* a checkpoint may come from other windows */
        KILN_SCOPED double *scratch = kiln_doubles(count);
        if (!scratch) return KILN_FAILED;
        bool plateau = is_plateau(stopping, losses + step - 2 * count, count, scratch);
        if (is_averaged_stage(stopping) && !(plateau && steady && midpoint >= 0)) {
            const kiln_stopping_config *config = &stopping->config;
            if (config->newton && plateau && NEWTON_SLOWING * stopping->rate > config->first_rate)
                stopping->rate /= M_SQRT2;
            begin_average(stopping, step);
        } else if (!plateau) {
            stopping->next_review += count;
        } else if (stopping->drops_left > 0) {
            stopping->drops_left--;
            stopping->rate /= DROP_FACTOR;
            begin_stage(stopping, step);
        } else {
            stopping->converged = true;
        }
    }
    return KILN_OK;
}

/* ---- Checkpoints ---- */

void kiln_stopping_reopen(kiln_stopping *stopping, int64_t step) {
    if (!stopping->config.averages) *stopping = kiln_stopping_make(stopping->config);
    stopping->converged = false;
    stopping->best = INFINITY;
    stopping->setback = 0;
    begin_stage(stopping, step);
}

enum { RATE, DROPS_LEFT, STAGE_START, NEXT_REVIEW, CONVERGED, BEST, SETBACK, AVERAGE_FROM };
const char *const kiln_stopping_names[KILN_STOPPING_NUMBERS] = {
    "rate",      "drops_left", "stage_start", "next_review",
    "converged", "best",       "setback",     "average_from"};

void kiln_stopping_store(const kiln_stopping *stopping, double numbers[KILN_STOPPING_NUMBERS]) {
    numbers[RATE] = stopping->rate;
    numbers[DROPS_LEFT] = stopping->drops_left;
    numbers[STAGE_START] = stopping->stage_start;
    numbers[NEXT_REVIEW] = stopping->next_review;
    numbers[CONVERGED] = stopping->converged;
    numbers[BEST] = stopping->best;
    numbers[SETBACK] = stopping->setback;
    numbers[AVERAGE_FROM] = stopping->average_from;
}

static bool is_within(double value, double low, double high) {
    return value >= low && value <= high;
}

bool kiln_stopping_restore(kiln_stopping *stopping, const double numbers[KILN_STOPPING_NUMBERS],
                           int64_t steps) {
    /* The first checkpoints had no averages. */
    double from = isnan(numbers[AVERAGE_FROM]) ? INFINITY : numbers[AVERAGE_FROM];
    if ((from != INFINITY && !is_within(from, 0, numbers[NEXT_REVIEW] - 2)) ||
        !is_within(numbers[RATE], DBL_TRUE_MIN, DBL_MAX) ||
        !is_within(numbers[DROPS_LEFT], 0, INT32_MAX) ||
        !is_within(numbers[STAGE_START], 0, steps) || !is_within(numbers[NEXT_REVIEW], 2, 0x1p53) ||
        !is_within(numbers[CONVERGED], 0, 1))
        return false;
    *stopping = (kiln_stopping){.rate = numbers[RATE],
                                .drops_left = (int)numbers[DROPS_LEFT],
                                .config = stopping->config,
                                .stage_start = (int64_t)numbers[STAGE_START],
                                .next_review = (int64_t)numbers[NEXT_REVIEW],
                                .converged = numbers[CONVERGED] > 0,
                                .best = numbers[BEST],
                                .setback = numbers[SETBACK],
                                .average_from = from};
    /* Stages that were judged while the model still changed count for nothing. */
    if (stopping->next_review <= stopping->config.annealed)
        *stopping = kiln_stopping_make(stopping->config);
    return true;
}
