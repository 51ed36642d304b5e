/* Times prediction and LOO for a multilevel regression: predict ROWS DRAWS [DEVICE [WORKERS]]. */
#include <kiln/kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum { GROUPS = 1000 };

static void model(void *context) {
    (void)context;
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1)), level = {0};
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(1));
    KILN_PLATE("group", kiln_levels("group")) {
        level = kiln_sample("level", kiln_normal(0, 1));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor mean =
            kiln_add(kiln_take(level, kiln_codes("group"), 0), kiln_mul(slope, kiln_input("x")));
        kiln_observe("y", kiln_normal(mean, sigma), kiln_input("y"));
    }
}

static bool add_columns(kiln_data *data, int64_t rows) {
    static const char *const names[] = {"group", "x", "y"};
    double *column = malloc((size_t)rows * sizeof *column);
    bool added = column != NULL;
    for (int k = 0; k < 3 && added; k++) {
        for (int64_t i = 0; i < rows; i++) {
            double group = (double)(i % GROUPS), x = sin((double)i);
            column[i] = k == 0 ? group : k == 1 ? x : cos(group) + x + sin(7.3 * (double)i);
        }
        added = kiln_data_add(data, names[k], KILN_F64, column, rows) == KILN_OK;
    }
    free(column);
    return added;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void report(const char *what, double start, clock_t processor_start) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%-8s %8.2f s, %8.2f s of processor time, peak memory %ld MB\n", what, now() - start,
           (double)(clock() - processor_start) / CLOCKS_PER_SEC, usage.ru_maxrss / 1024);
}

static bool measure(kiln_predict_options options) {
    double start = now();
    clock_t processor_start = clock();
    kiln_draws *predictions = kiln_predict_with(&options);
    if (!predictions) return false;
    report("predict", start, processor_start);
    kiln_draws_destroy(predictions);
    start = now();
    processor_start = clock();
    kiln_values *loo = kiln_loo_with(&options);
    if (!loo) return false;
    report("loo", start, processor_start);
    kiln_values_destroy(loo);
    return true;
}

int main(int argc, char **argv) {
    int64_t rows = argc > 2 ? strtoll(argv[1], NULL, 10) : 0;
    if (rows < 1) return fprintf(stderr, "usage: %s ROWS DRAWS [DEVICE [WORKERS]]\n", argv[0]), 2;
    int64_t draws = strtoll(argv[2], NULL, 10);
    const char *device = argc > 3 ? argv[3] : NULL;
    int workers = argc > 4 ? (int)strtol(argv[4], NULL, 10) : 0;
    kiln_data *data = kiln_data_create();
    kiln_svi *fit = NULL;
    if (data && add_columns(data, rows))
        fit = kiln_svi_create(.model = model, .data = data, .device = device,
                              .auto_guide = "normal", .rate = 0.02);
    kiln_draws *posterior =
        fit && kiln_svi_run(fit, 500) == KILN_OK ? kiln_svi_draws(fit, draws) : NULL;
    bool done =
        posterior && measure((kiln_predict_options){.struct_size = sizeof(kiln_predict_options),
                                                    .model = model,
                                                    .data = data,
                                                    .device = device,
                                                    .workers = workers,
                                                    .draws = draws,
                                                    .posterior = posterior});
    if (!done) fprintf(stderr, "error: %s\n", kiln_error());
    kiln_draws_destroy(posterior);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return !done;
}
