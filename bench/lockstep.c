/* Runs hmc twice on one case of compare_hmc.py: lockstep FOLDER DEVICE WARMUP DRAWS. It prints a
 * line of JSON, and writes the watched draws to FOLDER/kiln.f64, by site, chain, draw and element.
 */
#include "base/clock.h"
#include "inference/hmc/sampler.h"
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

static bool report(const char *folder, kiln_hmc *sampler, const double seconds[2]) {
    kiln_draws *draws = kiln_hmc_draws(sampler);
    double began = kiln_clock_seconds();
    bool ok = draws && kiln_ensemble_advance(&sampler->ensemble, TIMED_LEAPFROGS,
                                             (kiln_control){0}) == KILN_OK;
    if (ok)
        printf("{\"cold\": %.3f, \"seconds\": %.3f, \"leapfrog_us\": %.1f, \"leapfrogs\": %lld, "
               "\"precision\": %d, ",
               seconds[0], seconds[1], 1e6 * (kiln_clock_seconds() - began) / TIMED_LEAPFROGS,
               (long long)sampler->progress.leapfrogs / CHAINS, sampler->facts.precision);
    ok = ok && write_watched(folder, draws);
    kiln_draws_destroy(draws);
    return ok;
}

/* Shows where the time goes, also in a run that is cut off. */
static bool watch(const kiln_hmc_progress *progress, void *began) {
    static int shown = -1;
    int stage = (progress->total > 0) + (progress->draws > 0);
    const char *const stages[] = {"fitting the guide", "warming up", "drawing"};
    if (stage != shown)
        fprintf(stderr, "%.2f s, %lld leapfrogs: %s\n", kiln_clock_seconds() - *(double *)began,
                (long long)progress->leapfrogs / CHAINS, stages[shown = stage]);
    return true;
}

int main(int argc, char **argv) {
    if (argc != 5) return fputs("usage: lockstep FOLDER DEVICE WARMUP DRAWS\n", stderr), 2;
    kiln_data *data = read_case(argv[1]);
    kiln_hmc *sampler = NULL;
    double seconds[2];
    bool ok = data != NULL;
    for (int run = 0; ok && run < 2; run++) {
        kiln_hmc_destroy(sampler);
        double began = kiln_clock_seconds();
        sampler =
            kiln_hmc_create(.model = kiln_data_has(data, "a") ? crossed : logistic, .context = data,
                            .data = data, .device = argv[2], .chains = CHAINS,
                            .warmup = strtol(argv[3], NULL, 10), .draws = strtol(argv[4], NULL, 10),
                            .progress = watch, .progress_context = &began);
        ok = kiln_hmc_run(sampler) != KILN_FAILED;
        seconds[run] = kiln_clock_seconds() - began;
    }
    ok = ok && report(argv[1], sampler, seconds);
    if (!ok) fprintf(stderr, "error: %s\n", kiln_error());
    kiln_hmc_destroy(sampler);
    kiln_data_destroy(data);
    return !ok;
}
