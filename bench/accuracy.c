/* Fits each reference posterior with no options, as `svi` does, and prints a table of the errors.
 *
 *     KILN_POSTERIORDB=FOLDER accuracy [--guide GUIDE] [--seeds N] [--each] [POSTERIOR]...
 *
 * A fit is right if every mean is within 0.25 reference deviations and every deviation within 25%.
 * The exit status is 1 if a fit fails, or is off by over one deviation without a warning. */
#include "bench/posteriors/posteriors.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_SEEDS = 100, MOST_POSTERIORS = 64 };

typedef struct request {
    const char *guide;
    int seeds;
    bool each; /* print every fit too */
} request;

typedef struct outcome {
    double shift, stretch; /* the worst errors of a mean, in deviations, and of a deviation */
    double k, steps, seconds;
    bool warned;
} outcome;

typedef struct tally {
    int fits, right, silent, failed;
    double seconds[MOST_POSTERIORS * MOST_SEEDS];
} tally;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, by_size);
    return count ? (values[count / 2] + values[(count - 1) / 2]) / 2 : NAN;
}

static bool compare(const kiln_draws *draws, const posterior_reference *reference, outcome *found) {
    for (int i = 0; i < reference->count; i++) {
        const posterior_quantity *wanted = &reference->quantities[i];
        kiln_summary got;
        if (kiln_drawn_summary(kiln_draws_find(draws, wanted->site), wanted->element, &got) !=
                KILN_OK ||
            !isfinite(got.sd))
            return false;
        found->shift = fmax(found->shift, fabs(got.mean - wanted->mean) / wanted->sd);
        found->stretch = fmax(found->stretch, fabs(got.sd / wanted->sd - 1));
    }
    return true;
}

/* The time covers the start, the steps, the guide's check, 4,000 draws and their summaries. */
static bool fit_once(const posterior *of, const kiln_data *data,
                     const posterior_reference *reference, const request *asked, int seed,
                     outcome *found) {
    double began = now();
    kiln_svi *fit = kiln_svi_create(.model = of->model, .data = data, .seed = (uint64_t)seed,
                                    .auto_guide = asked->guide);
    kiln_values *check = kiln_svi_converge(fit) == KILN_FAILED ? NULL : kiln_svi_check(fit, 0);
    kiln_draws *draws = check ? kiln_svi_draws(fit, 0) : NULL;
    const kiln_value *k = kiln_values_find(check, "pareto_k");
    const char *warning = kiln_svi_warning(fit, 0);
    if (!warning) warning = kiln_values_warning(check, 0);
    *found = (outcome){.k = k ? k->elements[0] : NAN,
                       .steps = (double)kiln_svi_steps(fit),
                       .warned = warning != NULL};
    bool done = draws && compare(draws, reference, found);
    found->seconds = now() - began;
    if (!done) fprintf(stderr, "%s, seed %d: %s\n", of->name, seed, kiln_error());
    if (done && asked->each)
        fprintf(stderr, "%s, seed %d: mean %.2f, sd %.0f%%, k %.2f, %.0f steps, %.2f s %.70s\n",
                of->name, seed, found->shift, 100 * found->stretch, found->k, found->steps,
                found->seconds, warning ? warning : "");
    kiln_draws_destroy(draws);
    kiln_values_destroy(check);
    kiln_svi_destroy(fit);
    return done;
}

static bool print_row(const posterior *of, const request *asked, tally *all) {
    posterior_reference reference;
    kiln_data *data = posterior_read_reference(of, &reference) ? posterior_data(of) : NULL;
    if (!data) return false;
    double shift = 0, stretch = 0, ks[MOST_SEEDS], steps[MOST_SEEDS], seconds[MOST_SEEDS];
    int done = 0, right = 0, warned = 0;
    for (int seed = 1; seed <= asked->seeds; seed++) {
        outcome found;
        if (!fit_once(of, data, &reference, asked, seed, &found)) continue;
        shift = fmax(shift, found.shift);
        stretch = fmax(stretch, found.stretch);
        right += found.shift <= 0.25 && found.stretch <= 0.25;
        warned += found.warned;
        all->silent += found.shift > 1 && !found.warned;
        ks[done] = found.k;
        steps[done] = found.steps;
        seconds[done++] = all->seconds[all->fits++] = found.seconds;
    }
    all->right += right;
    all->failed += asked->seeds - done;
    printf("| %s | %d | %d | %.2f | %.0f%% | %.2f | %.0f | %.2f |\n", of->name, right, warned,
           shift, 100 * stretch, median(ks, done), median(steps, done), median(seconds, done));
    fflush(stdout);
    kiln_data_destroy(data);
    return true;
}

int main(int argc, char **argv) {
    request asked = {.seeds = 5};
    const posterior *chosen[MOST_POSTERIORS];
    int count = 0;
    bool usable = posterior_folder() != NULL;
    for (int i = 1; i < argc && usable; i++) {
        if (strcmp(argv[i], "--each") == 0)
            asked.each = true;
        else if (strcmp(argv[i], "--guide") == 0 && i + 1 < argc)
            asked.guide = argv[++i];
        else if (strcmp(argv[i], "--seeds") == 0 && i + 1 < argc)
            asked.seeds = (int)strtol(argv[++i], NULL, 10);
        else
            usable = count < MOST_POSTERIORS && (chosen[count++] = posterior_find(argv[i]));
    }
    if (!usable || asked.seeds < 1 || asked.seeds > MOST_SEEDS) {
        fprintf(stderr,
                "usage: KILN_POSTERIORDB=FOLDER %s [--guide GUIDE] [--seeds N] [--each] "
                "[POSTERIOR]...\n",
                argv[0]);
        return 2;
    }
    if (count == 0)
        for (; count < MOST_POSTERIORS && posterior_at(count); count++)
            chosen[count] = posterior_at(count);

    static tally all;
    printf(
        "| posterior | right | warned | worst mean (sd) | worst sd | Pareto k | steps | seconds |\n"
        "| --- | --- | --- | --- | --- | --- | --- | --- |\n");
    for (int i = 0; i < count; i++)
        if (!print_row(chosen[i], &asked, &all)) return 1;
    printf("\n%d of %d fits are right, %d failed, and %d are off by over 1 sd without a warning. "
           "The median fit took %.2f s.\n",
           all.right, all.fits + all.failed, all.failed, all.silent, median(all.seconds, all.fits));
    return all.failed || all.silent;
}
