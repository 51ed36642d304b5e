/* Runs hmc twice on one case of compare_hmc.py: lockstep FOLDER DEVICE WARMUP DRAWS. It prints a
 * line of JSON, and writes the watched draws to FOLDER/kiln.f64, by site, chain, draw and element.
 */
#include "base/clock.h"
#include "inference/hmc/sampler.h"
#include "inference/svi/fit.h"
#include "io/data/data.h"

#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHAINS = 64, FACTORS = 3, WATCHED = 50, TIMED_LEAPFROGS = 200 };
static const char *const factors[FACTORS] = {"a", "b", "c"};

static void logistic(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("x");
    kiln_tensor beta = kiln_sample("beta", kiln_iid(kiln_normal(0, 2), kiln_size(x, 1)));
    KILN_PLATE("rows", kiln_size(x, 0)) {
        kiln_observe("obs", kiln_bernoulli_logits(kiln_matmul(x, beta)), kiln_input("y"));
    }
}

/* Centred, as a user would first write it. */
static kiln_tensor effect(const char *factor) {
    kiln_tensor index = kiln_index(factor), u = {0};
    int64_t levels = (int64_t)kiln_item(kiln_max(index, 0)) + 1;
    KILN_SCOPE(factor) {
        kiln_tensor sd = kiln_sample("sd", kiln_half_normal(1));
        KILN_PLATE("levels", levels) {
            u = kiln_sample("u", kiln_normal(0, sd));
        }
        if (levels > WATCHED) kiln_deterministic("first", kiln_slice(u, 0, WATCHED, 0));
    }
    return kiln_take(u, index, 0);
}

static void crossed(void *data) {
    kiln_tensor x = kiln_input("x"), sigma = kiln_sample("sigma", kiln_half_normal(1));
    kiln_tensor beta = kiln_sample("beta", kiln_iid(kiln_normal(0, 2), kiln_size(x, 1)));
    kiln_tensor mean = kiln_add(kiln_sample("alpha", kiln_normal(0, 5)), kiln_matmul(x, beta));
    for (int i = 0; i < FACTORS && kiln_data_has(data, factors[i]); i++)
        mean = kiln_add(mean, effect(factors[i]));
    KILN_PLATE("rows", kiln_size(x, 0)) {
        kiln_observe("obs", kiln_normal(mean, sigma), kiln_input("y"));
    }
}

static kiln_data *read_case(const char *folder) {
    const char *const names[] = {"x", "y", "a", "b", "c"};
    kiln_data *data = kiln_data_create();
    for (int i = 0; data && i < 2 + FACTORS; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s.npy", folder, names[i]);
        if (kiln_data_read_as(data, names[i], path) != KILN_OK && i < 2)
            return kiln_data_destroy(data), NULL;
    }
    return data;
}

static bool write_watched(const char *folder, const kiln_draws *draws) {
    char path[4096];
    snprintf(path, sizeof path, "%s/kiln.f64", folder);
    FILE *file = fopen(path, "wb");
    const char *comma = "";
    printf("\"widths\": [");
    for (int i = 0; file && kiln_draws_at(draws, i); i++) {
        const kiln_drawn_site *site = kiln_draws_at(draws, i);
        if (site->element_count > 2 * WATCHED) continue;
        fwrite(site->draws, sizeof(double), (size_t)(site->draw_count * site->element_count), file);
        printf("%s%d", comma, (int)site->element_count);
        comma = ", ";
    }
    printf("]}\n");
    return file && fclose(file) == 0;
}

/* When each stage of a run ended. */
enum { FIT, START, WARMUP, DRAWS, REVIEW, STAGES };
typedef struct timeline {
    const kiln_hmc *sampler;
    double began, ends[STAGES];
} timeline;

static bool watch(const kiln_hmc_progress *progress, void *context) {
    timeline *t = context;
    double now = kiln_clock_seconds() - t->began;
    if (t->sampler->phase < KILN_WARMING_UP) return t->ends[FIT] = now, true;
    if (!t->ends[START]) t->ends[START] = now;
    if (!progress->draws) t->ends[WARMUP] = now;
    t->ends[t->sampler->phase == KILN_DONE ? REVIEW : DRAWS] = now;
    return true;
}

static kiln_hmc *run(kiln_data *data, char **argv, timeline *t) {
    *t = (timeline){.began = kiln_clock_seconds()};
    kiln_hmc *sampler =
        kiln_hmc_create(.model = kiln_data_has(data, "a") ? crossed : logistic, .context = data,
                        .data = data, .device = argv[2], .chains = CHAINS,
                        .warmup = strtol(argv[3], NULL, 10), .draws = strtol(argv[4], NULL, 10),
                        .progress = watch, .progress_context = t);
    t->sampler = sampler;
    if (sampler && kiln_hmc_run(sampler) != KILN_FAILED) return sampler;
    kiln_hmc_destroy(sampler);
    return NULL;
}

static bool report(const char *folder, kiln_hmc *sampler, double cold, const timeline *warm) {
    const char *const stages[STAGES] = {"fit", "start", "warmup", "draws", "review"};
    kiln_draws *draws = kiln_hmc_draws(sampler);
    double began = kiln_clock_seconds();
    bool ok = draws && kiln_ensemble_advance(&sampler->ensemble, TIMED_LEAPFROGS,
                                             (kiln_control){0}) == KILN_OK;
    if (ok)
        printf("{\"leapfrog_us\": %.1f, \"cold\": %.3f, \"seconds\": %.3f, \"fit_steps\": %lld, "
               "\"leapfrogs\": %lld, \"precision\": %d, ",
               1e6 * (kiln_clock_seconds() - began) / TIMED_LEAPFROGS, cold, warm->ends[DRAWS],
               (long long)sampler->options.fit->steps,
               (long long)sampler->progress.leapfrogs / CHAINS, sampler->facts.precision);
    for (int i = 0; ok && i < STAGES; i++)
        printf("\"%s\": %.3f, ", stages[i], warm->ends[i] - (i ? warm->ends[i - 1] : 0));
    ok = ok && write_watched(folder, draws);
    kiln_draws_destroy(draws);
    return ok;
}

int main(int argc, char **argv) {
    if (argc != 5) return fputs("usage: lockstep FOLDER DEVICE WARMUP DRAWS\n", stderr), 2;
    timeline cold, warm;
    kiln_data *data = read_case(argv[1]);
    kiln_hmc *sampler = data ? run(data, argv, &cold) : NULL;
    if (sampler) {
        kiln_hmc_destroy(sampler);
        fputs("again\n", stderr);
        sampler = run(data, argv, &warm);
    }
    bool ok = sampler && report(argv[1], sampler, cold.ends[DRAWS], &warm);
    if (!ok) fprintf(stderr, "error: %s\n", kiln_error());
    kiln_hmc_destroy(sampler);
    kiln_data_destroy(data);
    return !ok;
}
