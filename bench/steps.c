/* Times Kiln's SVI step on the workloads, and prints one line of JSON for each case. */
#include "bench/workloads/workloads.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: steps [OPTION]... [WORKLOAD[:SETTING]...]...\n\n"
    "Workloads (default: all):\n"
    "  logistic minibatch multilevel multilevel_few mixture local counts schools vae\n\n"
    "Settings, for one case as logistic:columns=37:tf32, or for all as --columns 37 --tf32:\n"
    "  scale=X  workers=N  precision=32|64  particles=N  tf32\n"
    "  rows=N  columns=N  groups=N  components=N  batch=N\n"
    "  skewed (one group holds half the rows)  crossed (a second grouping column)\n"
    "  enumerated (Kiln sums out the mixture's assignments)\n"
    "  likelihood=bernoulli|poisson|negative_binomial|normal|student_t\n\n"
    "Options:\n"
    "  --device D    auto (default), cpu, cuda, cuda:0,2 or reference\n"
    "  --seconds S   how long to time each case (default: 0.5)\n"
    "  --describe    print each case's sites and kernels, and run nothing\n"
    "  --no-check    skip the comparison with the reference backend, as when profiling\n";

typedef struct run_options {
    bench_settings defaults;
    double seconds;
    bool describe, unchecked;
} run_options;

static bool describe(const char *name, const bench_case *c) {
    bench_instance instance;
    if (!bench_instance_create(c, &instance)) return false;
    kiln_svi_options options = bench_instance_options(&instance);
    bool done = bench_fit_describe(name, &options);
    bench_instance_destroy(&instance);
    return done;
}

static void print_result(const char *name, const bench_settings *s, const bench_timing *t,
                         const bench_check *check) {
    const kiln_svi_facts *facts = &t->facts;
    printf("{\"system\": \"kiln\", \"case\": \"%s\", \"step_us\": %.3f, \"first_step_s\": %.3f, ",
           name, 1e6 * t->step_seconds, t->first_step_seconds);
    if (check) {
        printf("\"start_s\": %.3f, \"loss_error\": %.2g, \"gradient_error\": %.2g, ",
               check->start_seconds, check->loss_error, check->gradient_error);
    }
    printf("\"passes\": %d, \"plate_passes\": %d, \"products\": %d, \"launches\": %d, "
           "\"exchanges\": %d, \"exchange_bytes\": %" PRId64 ", ",
           facts->passes, facts->plate_passes, facts->products, facts->launches, facts->exchanges,
           facts->exchange_bytes);
    /* Workers hold about equal shares, and the facts give the first one's. */
    double memory = (double)facts->memory_bytes * facts->workers * facts->processes;
    printf("\"memory_bytes\": %.0f, \"data_bytes\": %" PRId64 ", \"state_bytes\": %" PRId64
           ", \"memory_ratio\": %.3f, ",
           memory, t->data_bytes, t->state_bytes,
           memory / (double)(t->data_bytes + t->state_bytes));
    printf("\"device\": \"%s\", \"workers\": %d, \"precision\": %d, \"rows\": %" PRId64
           ", \"columns\": %" PRId64 ", \"groups\": %" PRId64 ", \"components\": %" PRId64
           ", \"loss\": %.6g, \"version\": \"%s\"}\n",
           t->device, facts->workers, facts->precision, s->rows, s->columns, s->groups,
           s->components, t->loss, kiln_version());
    fflush(stdout);
}

static bool run_case(const char *name, const run_options *options) {
    bench_case c;
    if (!bench_case_parse(name, &options->defaults, &c)) return false;
    if (options->describe) return describe(name, &c);
    bench_check check;
    bench_timing timing;
    if ((!options->unchecked && !bench_case_check(&c, &check)) ||
        !bench_case_time(&c, options->seconds, &timing)) {
        fprintf(stderr, "error: %s was not timed\n", name);
        return false;
    }
    print_result(name, &c.settings, &timing, options->unchecked ? NULL : &check);
    return true;
}

/* Returns how many words it used, or 0 for an error. `value` is the next word, or "". */
static int read_option(const char *name, const char *value, run_options *options) {
    if (strcmp(name, "describe") == 0) return options->describe = true;
    if (strcmp(name, "no-check") == 0) return options->unchecked = true;
    if (strcmp(name, "device") == 0 && *value) {
        options->defaults.device = value;
        return 2;
    }
    if (strcmp(name, "seconds") == 0 && strtod(value, NULL) > 0) {
        options->seconds = strtod(value, NULL);
        return 2;
    }
    if (strchr(name, '=') || !strcmp(name, "tf32") || !strcmp(name, "skewed") ||
        !strcmp(name, "crossed")) {
        return bench_settings_apply(&options->defaults, name);
    }
    char setting[128];
    snprintf(setting, sizeof setting, "%s=%s", name, value);
    return bench_settings_apply(&options->defaults, setting) ? 2 : 0;
}

int main(int argc, char **argv) {
    run_options options = {.seconds = 0.5};
    int cases = 0; /* their names gather at the front of argv */
    for (int i = 1, used = 1; i < argc; i += used) {
        used = 1;
        if (strcmp(argv[i], "--help") == 0) return fputs(usage, stdout) < 0;
        if (strncmp(argv[i], "--", 2) != 0) {
            argv[cases++] = argv[i];
        } else if (!(used = read_option(argv[i] + 2, i + 1 < argc ? argv[i + 1] : "", &options))) {
            return 2;
        }
    }
    bool all_ran = true;
    for (int i = 0; cases ? i < cases : bench_workload_at(i) != NULL; i++) {
        all_ran &= run_case(cases ? argv[i] : bench_workload_at(i)->name, &options);
    }
    return all_ran ? EXIT_SUCCESS : EXIT_FAILURE;
}
