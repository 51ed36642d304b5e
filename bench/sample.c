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
    "  --device D         default: cpu\n"
    "  --threads N        chains at once\n"
    "  --target-accept P  default: 0.8\n"
    "  --metric M         default: auto\n"
    "  --stream DIR       write the draws there as they are made, within the time\n";

static bool run(const posterior *of, kiln_nuts_options options) {
    kiln_data *data = posterior_data(of);
    if (!data) return false;
    options.model = of->model;
    options.data = data;
    kiln_nuts *sampler = kiln_nuts_create_with(&options);
    kiln_draws *draws = kiln_nuts_run(sampler) != KILN_FAILED ? kiln_nuts_draws(sampler) : NULL;
    if (!draws) fprintf(stderr, "error: %s: %s\n", of->name, kiln_error());
    accuracy found = {0};
    if (draws && accuracy_measure(of, draws, &found)) {
        const kiln_nuts_facts *facts = kiln_nuts_facts_of(sampler);
        printf("{\"system\": \"kiln\", \"posterior\": \"%s\", \"seed\": %" PRIu64
               ", \"seconds\": %.5f, \"ess\": %.1f, \"r_hat\": %.4f, \"mean_error\": %.2f, "
               "\"sd_error\": %.3f, \"divergences\": %" PRId64 ", \"leapfrogs\": %" PRId64
               ", \"threads\": %d, \"passes\": %s}\n",
               of->name, options.seed, facts->progress->seconds, found.ess, found.r_hat,
               found.mean_error, found.sd_error, found.divergences, facts->progress->leapfrogs,
               facts->threads, found.passes ? "true" : "false");
        fflush(stdout);
    }
    kiln_draws_destroy(draws);
    kiln_nuts_destroy(sampler);
    kiln_data_destroy(data);
    return found.passes;
}

static bool read_option(const char *name, const char *value, kiln_nuts_options *options,
                        long *runs) {
    if (strcmp(name, "--seed") == 0) return options->seed = strtoull(value, NULL, 10), true;
    if (strcmp(name, "--runs") == 0) return (*runs = strtol(value, NULL, 10)) > 0;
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
    kiln_nuts_options options = {.struct_size = sizeof options, .device = "cpu"};
    long runs = 1;
    int names = 0; /* they gather at the front of argv */
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] != '-' && posterior_find(argv[i]))
            argv[names++] = argv[i];
        else if (++i == argc || !read_option(argv[i - 1], argv[i], &options, &runs))
            return fputs(usage, stderr), 2;
    }
    bool all_pass = true;
    for (int i = 0; names ? i < names : posterior_at(i) != NULL; i++) {
        kiln_nuts_options each = options;
        for (long n = 0; n < runs; n++, each.seed++)
            all_pass &= run(names ? posterior_find(argv[i]) : posterior_at(i), each);
    }
    return !all_pass;
}
