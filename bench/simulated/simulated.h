/* Models with data simulated from known values, to see whether a fit recovers those. */
#ifndef KILN_BENCH_SIMULATED_H
#define KILN_BENCH_SIMULATED_H

#include <gsl/gsl_randist.h>
#include <kiln/kiln.h>

enum { SIMULATED_ARRAYS = 8 };

/* Owns what the calls below return. The data borrows its columns. */
typedef struct simulation {
    gsl_rng *random;
    kiln_data *data;
    int truth_count, column_count;
    struct truth {
        const char *site;
        double *values;
        int64_t count;
    } truths[SIMULATED_ARRAYS];
    void *columns[SIMULATED_ARRAYS];
} simulation;

/* Zeroed arrays to fill in. Both exit if memory runs out. A width of 0 makes a vector. */
float *simulated_column(simulation *s, const char *name, int64_t rows, int64_t width);
double *simulated_truth(simulation *s, const char *site, int64_t count);

typedef struct simulated_case {
    const char *name, *about;
    kiln_model model;
    void (*simulate)(simulation *s);
} simulated_case;

extern const simulated_case simulated_cases[]; /* ends with one that has no name */

#endif
