/* Fits simulated data with no options, and prints how far the true values lie from the posterior
 * means, in posterior deviations. For a right fit those are standard normal.
 *
 *     recovery [--seed S] [--guide GUIDE] [CASE]...
 *
 * The exit status is 1 if a fit fails or does not converge. */
#include "bench/simulated/simulated.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DRAWS = 1000, LISTED = 6 };

static void *allocate(int64_t count, size_t bytes) {
    void *memory = calloc((size_t)count, bytes);
    if (memory) return memory;
    fprintf(stderr, "error: out of memory\n");
    exit(1);
}

float *simulated_column(simulation *s, const char *name, int64_t rows, int64_t width) {
    float *values = s->columns[s->column_count++] =
        allocate(rows * (width ? width : 1), sizeof(float));
    kiln_data_borrow_of(s->data, name, KILN_F32, values, width ? 2 : 1, (int64_t[]){rows, width});
    return values;
}

double *simulated_truth(simulation *s, const char *site, int64_t count) {
    s->truths[s->truth_count] = (struct truth){site, allocate(count, sizeof(double)), count};
    return s->truths[s->truth_count++].values;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void print_errors(const kiln_draws *draws, const struct truth *truth) {
    const kiln_drawn_site *site = kiln_draws_find(draws, truth->site);
    double squares = 0;
    for (int64_t i = 0; site && i < truth->count; i++) {
        kiln_summary got = {.mean = NAN};
        kiln_drawn_summary(site, i, &got);
        double error = (got.mean - truth->values[i]) / got.sd;
        squares += error * error;
        char name[64];
        kiln_drawn_name(site, i, name, sizeof name);
        if (truth->count <= LISTED)
            printf("  %-10s true %-11.6g mean %-11.6g sd %-9.3g error %5.2f\n", name,
                   truth->values[i], got.mean, got.sd, error);
    }
    if (site && truth->count > LISTED)
        printf("  %-10s root mean square error %.2f, of %lld\n", truth->site,
               sqrt(squares / (double)truth->count), (long long)truth->count);
}

static bool recover(const simulated_case *of, kiln_svi_options options) {
    simulation s = {.random = gsl_rng_alloc(gsl_rng_mt19937), .data = kiln_data_create()};
    if (!s.random || !s.data) return false;
    gsl_rng_set(s.random, options.seed + 1);
    of->simulate(&s);
    options.model = of->model;
    options.data = s.data;
    double began = now();
    kiln_svi *fit = kiln_svi_create_with(&options);
    double started = now();
    kiln_status status = kiln_svi_converge(fit);
    printf("%s: %s\n  %s guide; %.2f s to start, then %lld steps in %.2f s\n", of->name, of->about,
           fit ? kiln_svi_facts_of(fit)->guide : "no", started - began,
           (long long)kiln_svi_steps(fit), now() - started);
    kiln_draws *draws = status == KILN_FAILED ? NULL : kiln_svi_draws(fit, DRAWS);
    if (!draws) printf("  error: %s\n", kiln_error());
    for (int i = 0; kiln_svi_warning(fit, i); i++)
        printf("  warning: %s\n", kiln_svi_warning(fit, i));
    for (int i = 0; draws && i < s.truth_count; i++) print_errors(draws, &s.truths[i]);
    fflush(stdout);
    bool done = draws && status == KILN_OK;
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(s.data);
    for (int i = 0; i < s.column_count; i++) free(s.columns[i]);
    for (int i = 0; i < s.truth_count; i++) free(s.truths[i].values);
    gsl_rng_free(s.random);
    return done;
}

static int print_usage(const char *program) {
    fprintf(stderr, "usage: %s [--seed S] [--guide GUIDE] [CASE]...\n", program);
    for (const simulated_case *each = simulated_cases; each->name; each++)
        fprintf(stderr, "  %-12s %s\n", each->name, each->about);
    return 2;
}

int main(int argc, char **argv) {
    kiln_svi_options options = {.struct_size = sizeof options};
    int first = 1, failures = 0;
    for (; first + 1 < argc && argv[first][0] == '-'; first += 2) {
        if (strcmp(argv[first], "--seed") == 0)
            options.seed = strtoull(argv[first + 1], NULL, 10);
        else if (strcmp(argv[first], "--guide") == 0)
            options.auto_guide = argv[first + 1];
        else
            return print_usage(argv[0]);
    }
    for (const simulated_case *each = simulated_cases; first == argc && each->name; each++)
        failures += !recover(each, options);
    for (int i = first; i < argc; i++) {
        const simulated_case *each = simulated_cases;
        while (each->name && strcmp(each->name, argv[i]) != 0) each++;
        if (!each->name) return print_usage(argv[0]);
        failures += !recover(each, options);
    }
    return failures > 0;
}
