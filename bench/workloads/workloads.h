/* The benchmark's workloads: ordinary models on the public interface, with synthetic data.
 * A case is a workload with settings, written logistic or logistic:columns=37:precision=64. */
#ifndef KILN_BENCH_WORKLOADS_H
#define KILN_BENCH_WORKLOADS_H

#include "bench/workloads/arrays.h"
#include "bench/workloads/measure.h"

typedef enum bench_likelihood {
    BENCH_BERNOULLI = 1,
    BENCH_POISSON,
    BENCH_NEGATIVE_BINOMIAL,
    BENCH_NORMAL,
    BENCH_STUDENT_T
} bench_likelihood;

/* 0 means the workload's own value, or the library's default. */
typedef struct bench_settings {
    double scale; /* multiplies the rows, and the groups where they grow with the rows */
    int64_t rows, columns, groups, components, batch;
    bench_likelihood likelihood;
    bool skewed;     /* one group holds half the rows */
    bool crossed;    /* a second grouping column */
    bool enumerated; /* a mixture's assignments are sites, and not summed by hand */
    int64_t workers, precision, particles;
    bool tf32;
    const char *device;
} bench_settings;

typedef struct bench_instance bench_instance;

typedef struct bench_workload {
    const char *name;
    kiln_model model, guide; /* their context is a bench_settings */
    bool (*generate)(bench_instance *instance);
    bench_settings sizes; /* at scale 1; a setting that is 0 here does not apply */
    int64_t small_rows;   /* few enough for the reference backend */
    bool fixed_rows, fixed_groups;
} bench_workload;

typedef struct bench_case {
    const bench_workload *workload;
    bench_settings settings; /* with every size filled in and scaled */
} bench_case;

const bench_workload *bench_workload_at(int index); /* NULL past the last */

/* Each call that returns false has printed the reason to standard error. */

/* Applies "columns=37" or "tf32". */
bool bench_settings_apply(bench_settings *settings, const char *setting);
/* The case's own settings override `defaults`. */
bool bench_case_parse(const char *text, const bench_settings *defaults, bench_case *parsed);
/* The same model on few rows. */
bench_case bench_case_small(const bench_case *full);

/* A case with its data. It must not move while a fit uses it. */
enum { BENCH_CROSSED_GROUPS = 1000 };
struct bench_instance {
    bench_case of;
    bench_arrays arrays;
};

bool bench_instance_create(const bench_case *of, bench_instance *instance);
void bench_instance_destroy(bench_instance *instance);
/* A mean-field guide unless the workload has its own, and plain Adam at a rate of 0.001. */
kiln_svi_options bench_instance_options(bench_instance *instance);

/* ---- Checking and timing ---- */

/* Compares the case's device with the reference backend on few rows, and fails if they differ. */
bool bench_case_check(const bench_case *full, bench_check *check);
bool bench_case_time(const bench_case *full, double seconds, bench_timing *timing);

#endif
