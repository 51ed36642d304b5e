/* Samples posteriordb's models with the default settings, checks the draws against the references,
 * and prints one line of JSON for each run. */
#include "bench/sampling/accuracy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: KILN_POSTERIORDB=FOLDER sample [OPTION]... [NAME]...\n\n"
    "A NAME is a posterior's, or a part that no other has (default: all).\n"
    "  --seed S           the first seed (default: 0)\n"
    "  --runs N           of each posterior, with seeds from S up (default: 1)\n"
    "  --sampler S        nuts (default) or hmc, whose time includes its guide's fit\n"
    "  --device D         default: cpu\n"
    "  --threads N        chains at once\n"
    "  --target-accept P  default: 0.8\n"
    "  --metric M         default: auto\n"
    "  --stream DIR       write the draws there as they are made, within the time\n";

typedef struct request {
    kiln_nuts_options options;
    long runs;
    bool lockstep;
} request;

static bool report(const posterior *of, uint64_t seed, kiln_draws *draws,
                   const kiln_nuts_progress *progress, int threads) {
    if (!draws) fprintf(stderr, "error: %s: %s\n", of->name, kiln_error());
    accuracy found = {0};
    if (draws && accuracy_measure(of, draws, &found)) {
        printf("{\"system\": \"kiln\", \"posterior\": \"%s\", \"seed\": %" PRIu64
               ", \"seconds\": %.5f, \"ess\": %.1f, \"r_hat\": %.4f, \"mean_error\": %.2f, "
               "\"sd_error\": %.3f, \"divergences\": %" PRId64 ", \"leapfrogs\": %" PRId64
               ", \"threads\": %d, \"passes\": %s}\n",
               of->name, seed, progress->seconds, found.ess, found.r_hat, found.mean_error,
               found.sd_error, found.divergences, progress->leapfrogs, threads,
               found.passes ? "true" : "false");
        fflush(stdout);
    }
    kiln_draws_destroy(draws);
    return found.passes;
}

static bool run_nuts(const posterior *of, const kiln_nuts_options *o) {
    kiln_nuts *sampler = kiln_nuts_create_with(o);
    kiln_draws *draws = kiln_nuts_run(sampler) != KILN_FAILED ? kiln_nuts_draws(sampler) : NULL;
    const kiln_nuts_facts *facts = kiln_nuts_facts_of(sampler);
    bool passes =
        report(of, o->seed, draws, draws ? facts->progress : NULL, draws ? facts->threads : 0);
    kiln_nuts_destroy(sampler);
    return passes;
}

static bool run_hmc(const posterior *of, const kiln_nuts_options *o) {
    kiln_hmc *sampler =
        kiln_hmc_create(.model = o->model, .data = o->data, .device = o->device, .seed = o->seed,
                        .target_accept = o->target_accept, .stream = o->stream);
    kiln_draws *draws = kiln_hmc_run(sampler) != KILN_FAILED ? kiln_hmc_draws(sampler) : NULL;
    bool passes =
        report(of, o->seed, draws, draws ? kiln_hmc_facts_of(sampler)->progress : NULL, 1);
    kiln_hmc_destroy(sampler);
    return passes;
}

static bool run(const posterior *of, request asked) {
    kiln_data *data = posterior_data(of);
    asked.options.model = of->model;
    asked.options.data = data;
    bool all_pass = data != NULL;
    for (long n = 0; data && n < asked.runs; n++, asked.options.seed++)
        all_pass &= (asked.lockstep ? run_hmc : run_nuts)(of, &asked.options);
    kiln_data_destroy(data);
    return all_pass;
}

static bool read_option(const char *name, const char *value, request *asked) {
    kiln_nuts_options *options = &asked->options;
    if (strcmp(name, "--sampler") == 0)
        return (asked->lockstep = strcmp(value, "hmc") == 0) || strcmp(value, "nuts") == 0;
    if (strcmp(name, "--seed") == 0) return options->seed = strtoull(value, NULL, 10), true;
    if (strcmp(name, "--runs") == 0) return (asked->runs = strtol(value, NULL, 10)) > 0;
    if (strcmp(name, "--device") == 0) return options->device = value, true;
    if (strcmp(name, "--threads") == 0)
        return (options->threads = (int)strtol(value, NULL, 10)) > 0;
    if (strcmp(name, "--target-accept") == 0)
        return (options->target_accept = strtod(value, NULL)) > 0;
    if (strcmp(name, "--metric") == 0) return options->metric = value, true;
    if (strcmp(name, "--stream") == 0) return options->stream = value, true;
    return false;
}

int main(int argc, char **argv) {
    request asked = {{.struct_size = sizeof asked.options, .device = "cpu"}, .runs = 1};
    int names = 0; /* they gather at the front of argv */
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] != '-' && posterior_find(argv[i]))
            argv[names++] = argv[i];
        else if (++i == argc || !read_option(argv[i - 1], argv[i], &asked))
            return fputs(usage, stderr), 2;
    }
    bool all_pass = true;
    for (int i = 0; names ? i < names : posterior_at(i) != NULL; i++)
        all_pass &= run(names ? posterior_find(argv[i]) : posterior_at(i), asked);
    return !all_pass;
}
