/* Checking a fit against the reference backend, and timing its steps. */
#include "bench/workloads/measure.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CHECKED_STEPS = 3, TIMED_RUNS = 5 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

bool bench_report_error(void) {
    fprintf(stderr, "error: %s\n", kiln_error());
    return false;
}

/* ---- Checking ---- */

typedef struct probe {
    kiln_values *gradient;            /* at the start */
    double losses[1 + CHECKED_STEPS]; /* the one beside that gradient, then those of the steps */
    double start_seconds;
} probe;

static bool take_probe(const kiln_svi_options *options, probe *p) {
    double start = now();
    kiln_svi *fit = kiln_svi_create_with(options);
    p->start_seconds = now() - start;
    p->gradient = fit ? kiln_svi_gradient(fit, &p->losses[0]) : NULL;
    start = now();
    bool done = p->gradient && kiln_svi_run(fit, 1) == KILN_OK;
    p->start_seconds += now() - start;
    done = (done && kiln_svi_run(fit, CHECKED_STEPS - 1) == KILN_OK) || bench_report_error();
    for (int i = 0; done && i < CHECKED_STEPS; i++) p->losses[1 + i] = kiln_svi_losses(fit)[i];
    kiln_svi_destroy(fit);
    return done;
}

/* The largest difference, relative to the largest expected value; infinite if any is NaN. */
static double error_of(const double *actual, const double *expected, int64_t count) {
    double difference = 0, size = 1;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(actual[i] - expected[i])) return INFINITY;
        difference = fmax(difference, fabs(actual[i] - expected[i]));
        size = fmax(size, fabs(expected[i]));
    }
    return difference / size;
}

static double gradient_error(const kiln_values *actual, const kiln_values *expected) {
    double error = kiln_values_count(expected) > 0 ? 0 : INFINITY;
    for (int i = 0; i < kiln_values_count(expected); i++) {
        const kiln_value *want = kiln_values_at(expected, i);
        const kiln_value *got = kiln_values_find(actual, want->name);
        if (!got || got->element_count != want->element_count) return INFINITY;
        error = fmax(error, error_of(got->elements, want->elements, want->element_count));
    }
    return error;
}

static bool judge(const char *name, const kiln_svi_options *options, const bench_check *check) {
    /* A gradient's terms cancel, so it gets ten times the room of a loss. TF32 keeps 11 bits. */
    double tolerance = options->precision == 64 ? 1e-9 : options->tf32 ? 2e-3 : 1e-4;
    if (check->loss_error <= tolerance && check->gradient_error <= 10 * tolerance) return true;
    fprintf(stderr,
            "error: %s differs from the reference backend by %.2g in its losses and %.2g in its "
            "gradient, where %g and %g are allowed\n",
            name, check->loss_error, check->gradient_error, tolerance, 10 * tolerance);
    return false;
}

bool bench_fit_check(const char *name, const kiln_svi_options *options, bench_check *check) {
    kiln_svi_options reference = *options;
    reference.device = "reference";
    reference.workers = 1;
    probe actual = {0}, expected = {0};
    bool done = take_probe(options, &actual) && take_probe(&reference, &expected);
    if (done) {
        *check = (bench_check){
            .loss_error = error_of(actual.losses, expected.losses, 1 + CHECKED_STEPS),
            .gradient_error = gradient_error(actual.gradient, expected.gradient),
            .start_seconds = actual.start_seconds,
        };
    }
    kiln_values_destroy(actual.gradient);
    kiln_values_destroy(expected.gradient);
    return done && judge(name, options, check);
}

/* ---- Timing ---- */

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Finding how many steps fill a run also warms the device up. */
static bool time_steps(kiln_svi *fit, double seconds, double *step_seconds) {
    double run_seconds = seconds / TIMED_RUNS, times[TIMED_RUNS];
    int64_t steps = 1;
    for (double took = 0; took < run_seconds / 4;) {
        steps *= 2;
        double start = now();
        if (kiln_svi_run(fit, steps) != KILN_OK) return false;
        took = now() - start;
        *step_seconds = took / (double)steps;
    }
    steps = (int64_t)ceil(run_seconds / *step_seconds);
    for (int i = 0; i < TIMED_RUNS; i++) {
        double start = now();
        if (kiln_svi_run(fit, steps) != KILN_OK) return false;
        times[i] = (now() - start) / (double)steps;
    }
    qsort(times, TIMED_RUNS, sizeof *times, ascending);
    *step_seconds = times[TIMED_RUNS / 2];
    return true;
}

static bool gather_facts(kiln_svi *fit, bench_timing *timing) {
    kiln_values *parameters = kiln_svi_parameters(fit);
    if (!parameters) return false;
    kiln_svi_facts *facts = &timing->facts;
    *facts = *kiln_svi_facts_of(fit);
    snprintf(timing->device, sizeof timing->device, "%s", facts->device);
    facts->device = facts->guide = facts->sharded_plate = facts->sharded_table = NULL;
    for (int i = 0; i < kiln_values_count(parameters); i++) {
        int64_t bytes = kiln_values_at(parameters, i)->element_count * (facts->precision / 8);
        timing->state_bytes += 2 * 3 * bytes;
    }
    timing->loss = kiln_svi_losses(fit)[kiln_svi_steps(fit) - 1];
    kiln_values_destroy(parameters);
    return true;
}

kiln_svi *bench_fit_start(const kiln_svi_options *options, bench_timing *timing) {
    double start = now();
    kiln_svi *fit = kiln_svi_create_with(options);
    bool done = fit && kiln_svi_run(fit, 1) == KILN_OK;
    *timing = (bench_timing){.first_step_seconds = now() - start};
    if (done) return fit;
    bench_report_error();
    kiln_svi_destroy(fit);
    return NULL;
}

bool bench_fit_time(kiln_svi *fit, double seconds, bench_timing *timing) {
    return (time_steps(fit, seconds, &timing->step_seconds) && gather_facts(fit, timing)) ||
           bench_report_error();
}

/* ---- Describing ---- */

bool bench_fit_describe(const char *name, const kiln_svi_options *options) {
    kiln_description *description = kiln_describe_with(options);
    bool done = description || bench_report_error();
    if (description) printf("==== %s\n%s\n", name, description->text);
    kiln_description_destroy(description);
    return done;
}
