/* Times a prepared predictor on a multilevel regression with 3,000 latents:
 *
 *     serve one CALLS [DEVICE]                    a row at a time, in known and in unseen groups
 *     serve many ROWS DRAWS [DEVICE [WORKERS]]    all in one call; compare_predict.py runs this
 *     serve write FOLDER                          instead, times writing a fit of 100,000 latents
 *
 * Every call gets a new data set, so its labels are coded within the time. */
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { GROUPS = 2996, WRITTEN_GROUPS = 99996, REPEATS = 5 };

static void model(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 1)), level = {0};
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1));
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1));
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(1));
    KILN_PLATE("group", kiln_levels("group")) {
        level = kiln_sample("level", kiln_normal(mu, tau));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor mean =
            kiln_add(kiln_at(level, kiln_codes("group")), kiln_mul(slope, kiln_input("x")));
        kiln_observe("y", kiln_normal(mean, sigma), kiln_input("y"));
    }
}

static void require(bool ok) {
    if (ok) return;
    fprintf(stderr, "error: %s\n", kiln_error());
    exit(EXIT_FAILURE);
}

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static long peak_megabytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

static kiln_data *table(int64_t rows, int64_t groups) {
    int32_t *group = malloc((size_t)rows * sizeof *group);
    float *x = malloc(2 * (size_t)rows * sizeof *x), *y = x + rows;
    kiln_data *data = kiln_data_create();
    require(group && x && data);
    for (int64_t i = 0; i < rows; i++) {
        group[i] = (int32_t)(i * 1009 % groups);
        x[i] = sinf((float)i);
        y[i] = cosf((float)group[i]) + x[i] + sinf(7.3F * (float)i);
    }
    require(kiln_data_add(data, "group", KILN_I32, group, rows) == KILN_OK &&
            kiln_data_add(data, "x", KILN_F32, x, rows) == KILN_OK &&
            kiln_data_add(data, "y", KILN_F32, y, rows) == KILN_OK);
    free(group);
    free(x);
    return data;
}

static kiln_svi *fit_of(const kiln_data *data) {
    kiln_svi *fit = kiln_svi_create(.model = model, .data = data, .device = "cpu", .workers = 1,
                                    .auto_guide = "normal", .rate = 0.02);
    require(fit && kiln_svi_run(fit, 300) == KILN_OK);
    return fit;
}

static kiln_predictive *prepare(int64_t draws, const char *device, int workers) {
    kiln_data *data = table(INT64_C(4) * GROUPS, GROUPS);
    kiln_svi *fit = fit_of(data);
    kiln_draws *posterior = kiln_svi_draws(fit, draws);
    require(posterior);
    double start = seconds_on(CLOCK_MONOTONIC);
    kiln_predictive *predictive =
        kiln_predictive_create(.model = model, .posterior = posterior, .draws = draws,
                               .device = device, .workers = workers);
    require(predictive);
    fprintf(stderr, "prepared in %.2f s\n", seconds_on(CLOCK_MONOTONIC) - start);
    kiln_draws_destroy(posterior);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return predictive;
}

static void predict_row(kiln_predictive *predictive, int64_t group) {
    char label[24];
    snprintf(label, sizeof label, "%lld", (long long)group);
    kiln_data *row = kiln_data_create();
    require(row && kiln_data_add_text(row, "group", (const char *[]){label}, 1) == KILN_OK &&
            kiln_data_add(row, "x", KILN_F64, &(double){0.3}, 1) == KILN_OK);
    kiln_draws *draws = kiln_predictive_draws(predictive, row, .seed = (uint64_t)group);
    require(draws);
    kiln_draws_destroy(draws);
    kiln_data_destroy(row);
}

static void time_rows(kiln_predictive *predictive, int64_t calls) {
    for (int unseen = 0; unseen < 2; unseen++) {
        predict_row(predictive, unseen ? GROUPS : 0);
        long before = peak_megabytes();
        double start = seconds_on(CLOCK_MONOTONIC), busy = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        for (int64_t i = 0; i < calls; i++)
            predict_row(predictive, unseen ? GROUPS + i : i * 1009 % GROUPS);
        printf(
            "%s group: %.1f us a call, %.1f us of processor time; peak memory %ld MB, then %ld\n",
            unseen ? "unseen" : "known",
            1e6 * (seconds_on(CLOCK_MONOTONIC) - start) / (double)calls,
            1e6 * (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - busy) / (double)calls, before,
            peak_megabytes());
    }
}

static void print_since(double start, double busy) {
    printf("%.4f %.4f\n", seconds_on(CLOCK_MONOTONIC) - start,
           seconds_on(CLOCK_PROCESS_CPUTIME_ID) - busy);
}

/* Prints each repeat's seconds, by the clock and on the processors. */
static void time_table(kiln_predictive *predictive, int64_t rows) {
    for (int i = 0; i < REPEATS; i++) {
        kiln_data *data = table(rows, GROUPS);
        double start = seconds_on(CLOCK_MONOTONIC), busy = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        kiln_draws *draws = kiln_predictive_draws(predictive, data);
        require(draws);
        print_since(start, busy);
        kiln_draws_destroy(draws);
        kiln_data_destroy(data);
    }
}

/* The same for writing as many draws as svi keeps by default. */
static void time_writing(const char *folder) {
    kiln_data *data = table(INT64_C(4) * WRITTEN_GROUPS, WRITTEN_GROUPS);
    kiln_svi *fit = fit_of(data);
    kiln_draws *draws = kiln_svi_draws(fit, 0);
    for (int i = 0; i < REPEATS; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d", folder, i);
        double start = seconds_on(CLOCK_MONOTONIC), busy = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        require(draws && kiln_output_write(path, .draws = draws, .fit = fit) == KILN_OK);
        print_since(start, busy);
    }
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "write") == 0) return time_writing(argv[2]), 0;
    bool one = argc > 2 && strcmp(argv[1], "one") == 0,
         many = argc > 3 && strcmp(argv[1], "many") == 0;
    int64_t count = one || many ? strtoll(argv[2], NULL, 10) : 0;
    if (count < 1)
        return fprintf(stderr,
                       "usage: %s one CALLS [DEVICE] | many ROWS DRAWS [DEVICE [WORKERS]] | "
                       "write FOLDER\n",
                       argv[0]),
               2;
    kiln_predictive *predictive =
        prepare(one ? 1000 : strtoll(argv[3], NULL, 10), argv[one ? 3 : 4],
                argc > 5 ? (int)strtol(argv[5], NULL, 10) : 0);
    (one ? time_rows : time_table)(predictive, count);
    kiln_predictive_destroy(predictive);
    return 0;
}
