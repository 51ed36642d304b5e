/* Times one worker's share of a real model's step, alone on its device and with the all-reduces
 * left out:  shares DEVICE MODEL[:SETTING]... WORKERS... */
#include "base/clock.h"
#include "bench/real/real.h"
#include "inference/svi/fit.h"
#include "parallel/transport/gpu.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUNS = 5 };
static const double run_seconds = 0.02;

static kiln_status skip_sum(kiln_reducer *self, const kiln_exchange *exchange) {
    (void)self, (void)exchange;
    return KILN_OK;
}

static kiln_status pass_on(kiln_reducer *self, kiln_status status) {
    (void)self;
    return status;
}

/* A program asks the reducer to wait for its GPU, and here no peer can fail. */
static kiln_status wait_for_gpu(kiln_reducer *self, void *stream) {
    (void)self;
    bool idle = false;
    while (!idle)
        if (kiln_gpu_driver()->query(stream, &idle) != KILN_OK) return KILN_FAILED;
    return KILN_OK;
}

/* The best of some runs; 0, with an error, on failure. The rate is 0, since steps that lack the
 * other workers' sums could diverge. */
static double step_seconds(const kiln_program_spec *spec, kiln_tensor rate) {
    kiln_program *program = kiln_program_create(spec);
    if (program) kiln_program_write(program, rate, &(double){0});
    double best = INFINITY;
    for (int64_t steps = 16, taken = 0, runs = 0; program && runs < RUNS && !kiln_failed();) {
        double start = kiln_clock_seconds();
        if (kiln_program_run(program, steps, NULL, &taken) == KILN_OK && taken < steps)
            kiln_fail("a step was not finite");
        double took = kiln_clock_seconds() - start;
        best = fmin(best, took / (double)steps);
        if (took < run_seconds) steps *= 2;
        runs += took >= run_seconds;
    }
    kiln_program_destroy(program);
    return kiln_failed() ? 0 : best;
}

/* Worker 0 is dealt the most popular level, and so is never the least loaded. */
static void time_shares(const kiln_job *job, char **counts) {
    kiln_reducer alone = {skip_sum, wait_for_gpu, pass_on};
    for (; *counts; counts++) {
        int workers = (int)strtol(*counts, NULL, 10);
        kiln_program_spec spec = kiln_job_spec(job, workers);
        spec.shard.reducer = &alone;
        kiln_program_facts facts;
        double seconds = step_seconds(&spec, job->first.host_scalar);
        if (kiln_failed() || kiln_program_plan(&spec, &facts, NULL, NULL) != KILN_OK) return;
        printf("1/%d of the step: %9.1f us  %8.1f MB  all-reduces of %" PRId64 " bytes\n", workers,
               1e6 * seconds, 1e-6 * (double)facts.memory_bytes, facts.exchange_bytes);
    }
}

int main(int argc, char **argv) {
    bench_real c = {0};
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc < 4) return fputs("usage: shares DEVICE MODEL[:SETTING]... WORKERS...\n", stderr), 2;
    bool ready = bench_real_parse(argv[2], &c) && bench_real_generate(&c);
    if (ready) {
        kiln_svi_options options = bench_real_options(&c, argv[1]);
        options.workers = 1;
        kiln_warnings warnings = {0};
        if (kiln_svi_options_validate(&options) == KILN_OK) {
            kiln_job job = kiln_svi_job(&options, &warnings);
            if (kiln_job_plan(&job) == KILN_OK) time_shares(&job, argv + 3);
            kiln_job_finish(&job);
        }
        kiln_warnings_free(&warnings);
    }
    bench_real_destroy(&c);
    return ready && (!kiln_failed() || bench_report_error()) ? EXIT_SUCCESS : EXIT_FAILURE;
}
