/* Checking a fit against the reference backend, and timing its steps. Each call that fails has
 * printed the reason to standard error. */
#ifndef KILN_BENCH_MEASURE_H
#define KILN_BENCH_MEASURE_H

#include <kiln/kiln.h>

typedef struct bench_check {
    double loss_error, gradient_error; /* relative to the reference backend */
    double start_seconds; /* from creating the small fit to the end of its first step */
} bench_check;

/* Compares the options' device with the reference backend, and fails if they differ. */
bool bench_fit_check(const char *name, const kiln_svi_options *options, bench_check *check);

typedef struct bench_timing {
    double step_seconds;       /* the median over several runs */
    double first_step_seconds; /* from creating the fit; binding the data is part of it */
    double loss;               /* of the last step */
    int64_t data_bytes;
    int64_t state_bytes;  /* the parameters and Adam's two moments, double-buffered */
    kiln_svi_facts facts; /* without its strings */
    char device[16];
} bench_timing;

/* Creates a fit and takes its first step, which begins `timing`. NULL on failure. */
kiln_svi *bench_fit_start(const kiln_svi_options *options, bench_timing *timing);
/* Steps for about that long, and fills in all else but the data's bytes. */
bool bench_fit_time(kiln_svi *fit, double seconds, bench_timing *timing);

/* Prints the sites and kernels, and compiles nothing. */
bool bench_fit_describe(const char *name, const kiln_svi_options *options);

/* Prints kiln_error(), and returns false. */
bool bench_report_error(void);

#endif
