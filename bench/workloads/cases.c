/* The table of workloads, and the settings that make a case of one. bench/peers/cases.py gives the
 * peers the same sizes, and bench/compare.py checks that it does. */
#include "bench/workloads/parts.h"
#include "bench/workloads/settings.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
static const bench_workload workloads[] = {
    {"logistic", bench_regression, NULL, bench_regression_data, .small_rows = 2003,
     .sizes = {.rows = 8000000, .columns = 64, .likelihood = BENCH_BERNOULLI}},
    {"minibatch", bench_regression, NULL, bench_regression_data, .small_rows = 5003,
     .sizes = {.rows = 8000000, .columns = 64, .batch = 1024, .likelihood = BENCH_BERNOULLI}},
    {"multilevel", bench_multilevel, NULL, bench_multilevel_data, .small_rows = 20011,
     .sizes = {.rows = 20000000, .groups = 100000, .likelihood = BENCH_POISSON}},
    {"multilevel_few", bench_multilevel, NULL, bench_multilevel_data, .small_rows = 20011,
     .sizes = {.rows = 20000000, .groups = 100, .likelihood = BENCH_POISSON}, .fixed_groups = true},
    {"mixture", bench_mixture, NULL, bench_mixture_data, .small_rows = 2003,
     .sizes = {.rows = 10000000, .columns = 4, .components = 8}},
    {"local", bench_local, NULL, bench_local_data, .small_rows = 5003,
     .sizes = {.rows = 20000000, .likelihood = BENCH_POISSON}},
    {"counts", bench_counts, NULL, bench_counts_data, .small_rows = 37,
     .sizes = {.rows = 50000, .columns = 2000, .components = 16}},
    {"schools", bench_schools, NULL, bench_schools_data, .small_rows = 8,
     .sizes = {.rows = 8}, .fixed_rows = true},
    {"vae", bench_vae, bench_vae_guide, bench_vae_data, .small_rows = 19,
     .sizes = {.rows = 256, .columns = 784}, .fixed_rows = true},
};
/* clang-format on */

enum { WORKLOAD_COUNT = sizeof workloads / sizeof *workloads };

const bench_workload *bench_workload_at(int index) {
    return index >= 0 && index < WORKLOAD_COUNT ? &workloads[index] : NULL;
}

/* ---- Settings ---- */

static bool apply_likelihood(bench_settings *settings, const char *value) {
    static const char *const names[] = {"bernoulli", "poisson", "negative_binomial", "normal",
                                        "student_t"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (!bench_setting_is(value, names[i])) continue;
        settings->likelihood = (bench_likelihood)(BENCH_BERNOULLI + i);
        return true;
    }
    return false;
}

static bool apply_number(bench_settings *s, const char *setting) {
    double number = bench_setting_number(setting);
    if (number == 0) return false;
    if (bench_setting_is(setting, "scale")) {
        s->scale = number;
        return true;
    }
    const struct {
        const char *name;
        int64_t *field;
    } counts[] = {{"rows", &s->rows},           {"columns", &s->columns},
                  {"groups", &s->groups},       {"components", &s->components},
                  {"batch", &s->batch},         {"workers", &s->workers},
                  {"precision", &s->precision}, {"particles", &s->particles}};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        if (!bench_setting_is(setting, counts[i].name)) continue;
        *counts[i].field = (int64_t)number;
        return number == floor(number);
    }
    return false;
}

bool bench_settings_apply(bench_settings *settings, const char *setting) {
    const char *value = setting + strcspn(setting, "=:");
    bool known = false;
    if (*value != '=') {
        bool *field = bench_setting_is(setting, "skewed")       ? &settings->skewed
                      : bench_setting_is(setting, "crossed")    ? &settings->crossed
                      : bench_setting_is(setting, "enumerated") ? &settings->enumerated
                      : bench_setting_is(setting, "tf32")       ? &settings->tf32
                                                                : NULL;
        if (field) known = *field = true;
    } else if (bench_setting_is(setting, "likelihood")) {
        known = apply_likelihood(settings, value + 1);
    } else {
        known = apply_number(settings, setting);
    }
    if (!known) {
        fprintf(stderr, "error: bad setting '%.*s'; see --help\n", (int)strcspn(setting, ":"),
                setting);
    }
    return known;
}

/* ---- Cases ---- */

static const char *stray_setting(const bench_settings *given, const bench_settings *own) {
    if (given->columns && !own->columns) return "columns";
    if ((given->components || given->enumerated) && !own->components) return "components";
    if (given->batch && !own->batch) return "batch";
    if (given->likelihood && !own->likelihood) return "likelihood";
    if ((given->groups || given->skewed || given->crossed) && !own->groups) return "groups";
    return NULL;
}

static int64_t scaled(int64_t count, double scale, int64_t least) {
    return (int64_t)fmax((double)least, floor((double)count * scale + 0.5));
}

static void fill_in(const bench_workload *workload, bench_settings *s) {
    const bench_settings *own = &workload->sizes;
    double scale = s->scale > 0 ? s->scale : 1;
    if (!s->columns) s->columns = own->columns;
    if (!s->components) s->components = own->components;
    if (!s->batch) s->batch = own->batch;
    if (!s->likelihood) s->likelihood = own->likelihood;
    if (!s->groups && own->groups) {
        s->groups = workload->fixed_groups ? own->groups : scaled(own->groups, scale, 2);
    }
    /* Wider rows are fewer, so that the data keeps its size. */
    if (s->columns > own->columns) scale = scale * (double)own->columns / (double)s->columns;
    if (!s->rows) s->rows = workload->fixed_rows ? own->rows : scaled(own->rows, scale, 2);
    if (s->batch > s->rows) s->batch = s->rows;
}

bool bench_case_parse(const char *text, const bench_settings *defaults, bench_case *parsed) {
    *parsed = (bench_case){.settings = *defaults};
    for (int i = 0; i < WORKLOAD_COUNT; i++) {
        if (bench_setting_is(text, workloads[i].name) && text[strlen(workloads[i].name)] != '=') {
            parsed->workload = &workloads[i];
        }
    }
    if (!parsed->workload) {
        fprintf(stderr, "error: no workload is named '%.*s'; see --help\n", (int)strcspn(text, ":"),
                text);
        return false;
    }
    for (const char *at = strchr(text, ':'); at; at = strchr(at + 1, ':')) {
        if (!bench_settings_apply(&parsed->settings, at + 1)) return false;
    }
    const char *stray = stray_setting(&parsed->settings, &parsed->workload->sizes);
    if (stray) fprintf(stderr, "error: %s has no %s to set\n", parsed->workload->name, stray);
    fill_in(parsed->workload, &parsed->settings);
    return !stray;
}

bench_case bench_case_small(const bench_case *full) {
    bench_case small = *full;
    bench_settings *s = &small.settings;
    double scale = (double)full->workload->small_rows / (double)s->rows;
    if (scale >= 1) return small;
    s->rows = full->workload->small_rows;
    if (s->batch > s->rows / 2) s->batch = s->rows / 2;
    if (s->groups && !full->workload->fixed_groups) s->groups = scaled(s->groups, scale, 2);
    return small;
}

/* ---- Instances ---- */

bool bench_instance_create(const bench_case *of, bench_instance *instance) {
    *instance = (bench_instance){.of = *of};
    if (of->workload->generate(instance)) return true;
    bench_instance_destroy(instance);
    return false;
}

void bench_instance_destroy(bench_instance *instance) { bench_arrays_destroy(&instance->arrays); }

kiln_svi_options bench_instance_options(bench_instance *instance) {
    const bench_workload *workload = instance->of.workload;
    bench_settings *s = &instance->of.settings;
    /* The peers sample the KL term, so this does too. */
    return KILN_SVI_OPTIONS_(.model = workload->model, .guide = workload->guide, .context = s,
                             .data = instance->arrays.data, .device = s->device,
                             .workers = (int)s->workers, .precision = (int)s->precision,
                             .auto_guide = workload->guide ? NULL : "normal", .rate = 1e-3,
                             .objective = "sampled-elbo", .particles = (int)s->particles,
                             .tf32 = s->tf32);
}

/* ---- Checking and timing ---- */

bool bench_case_check(const bench_case *full, bench_check *check) {
    bench_case small = bench_case_small(full);
    bench_instance instance;
    if (!bench_instance_create(&small, &instance)) return false;
    kiln_svi_options options = bench_instance_options(&instance);
    bool done = bench_fit_check(full->workload->name, &options, check);
    bench_instance_destroy(&instance);
    return done;
}

bool bench_case_time(const bench_case *full, double seconds, bench_timing *timing) {
    bench_instance instance;
    if (!bench_instance_create(full, &instance)) return false;
    kiln_svi_options options = bench_instance_options(&instance);
    kiln_svi *fit = bench_fit_start(&options, timing);
    bool done = fit && bench_fit_time(fit, seconds, timing);
    timing->data_bytes = instance.arrays.bytes;
    kiln_svi_destroy(fit);
    bench_instance_destroy(&instance);
    return done;
}
