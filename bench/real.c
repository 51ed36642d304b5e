/* Times Kiln's SVI step on the real models, and prints a line for each case. */
#include "bench/real/real.h"
#include "io/binary/safetensors.h"
#include "tensor/toolchain/files.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: real [OPTION]... [MODEL[:SETTING]...]...\n\n"
    "Settings, for one case as scvi:batch=257:tf32, or for all as --size batch=257 --tf32:\n"
    "  SIZE=N  scale=X (multiplies the sizes marked *)  tiny  tf32  workers=N  precision=32|64\n"
    "  and, for one case only, sparse (updates) and auto (Kiln's own guide and optimizer)\n\n"
    "Options:\n"
    "  --device D    auto (default), cpu, cuda, cuda:0,2 or reference\n"
    "  --seconds S   how long to time each case (default: 0.5, or 0.05 in a sweep)\n"
    "  --cached      use the usual kernel cache, where by default each case has an empty one\n"
    "  --json        print JSON and not a table\n"
    "  --sweep       also time each size moved up by one, doubled and halved, and mark cliffs\n"
    "  --write F     only write a case's sizes and data, for a peer, to a safetensors file\n"
    "  --snapshot F  the same, with one float64 step's parameters, draws and loss\n"
    "  --check       only compare with the reference backend, which needs small sizes\n"
    "  --describe    only print each case's sites and kernels\n\n"
    "Models (default: all):\n";

enum { CASE_CAPACITY = 512 };

typedef struct run_options run_options;
struct run_options {
    bool (*action)(const char *name, bench_real *c, const run_options *options);
    char settings[CASE_CAPACITY]; /* for all cases, each after a colon */
    const char *device, *path;
    double seconds;
    bool cached, json;
};

static void print_usage(void) {
    fputs(usage, stdout);
    for (int i = 0; bench_real_model_at(i); i++) {
        printf("  %-12s", bench_real_model_at(i)->name);
        for (const bench_size *size = bench_real_model_at(i)->sizes; size->name; size++) {
            printf(" %s=%" PRId64 "%s", size->name, size->full, size->least ? "*" : "");
        }
        printf("\n");
    }
}

/* ---- Actions ---- */

static bool describe(const char *name, bench_real *c, const run_options *options) {
    if (!bench_real_generate(c)) return false;
    kiln_svi_options fit = bench_real_options(c, options->device);
    return bench_fit_describe(name, &fit);
}

static bool check(const char *name, bench_real *c, const run_options *options) {
    if (!bench_real_generate(c)) return false;
    kiln_svi_options fit = bench_real_options(c, options->device);
    bench_check found;
    if (!bench_fit_check(name, &fit, &found)) return false;
    printf("%-28s loss error %-10.2g gradient error %.2g\n", name, found.loss_error,
           found.gradient_error);
    return true;
}

static void print_timing(const char *name, const bench_timing *t, const run_options *options) {
    const kiln_svi_facts *facts = &t->facts;
    double memory = (double)facts->memory_bytes * facts->workers;
    if (options->json) {
        printf("{\"system\": \"kiln\", \"case\": \"%s\", \"step_us\": %.3f, \"start_s\": %.3f, "
               "\"memory_bytes\": %.0f, \"launches\": %d, \"products\": %d, \"loss\": %.8g}\n",
               name, 1e6 * t->step_seconds, t->first_step_seconds, memory, facts->launches,
               facts->products, t->loss);
    } else {
        if (facts->streamed_steps)
            printf("streamed by %" PRId64 " steps:\n", facts->streamed_steps);
        printf("%-28s %10.1f us  %s %5.2f s  %8.1f MB  %4d launches  %3d products  loss %.8g\n",
               name, 1e6 * t->step_seconds, options->cached ? "start" : "cold",
               t->first_step_seconds, 1e-6 * memory, facts->launches, facts->products, t->loss);
    }
}

static bool time_case(const char *name, bench_real *c, const run_options *options) {
    if (!bench_real_generate(c)) return false;
    kiln_svi_options fit_options = bench_real_options(c, options->device);
    bench_timing timing;
    kiln_svi *fit = bench_fit_start(&fit_options, &timing);
    bool done = fit && bench_fit_time(fit, options->seconds, &timing);
    if (done) print_timing(name, &timing, options);
    kiln_svi_destroy(fit);
    return done;
}

static bool sweep(const char *name, bench_real *c, const run_options *options) {
    return bench_real_sweep(name, c, options->device, options->seconds);
}

/* ---- Files for peers ---- */

enum { FILE_CAPACITY = 128 };

typedef struct contents {
    kiln_stored arrays[FILE_CAPACITY];
    char names[FILE_CAPACITY][64];
    int count;
} contents;

static void put(contents *file, const char *kind, const char *name, kiln_dtype dtype,
                const void *values, int rank, const int64_t *sizes) {
    assert(file->count < FILE_CAPACITY);
    char *key = file->names[file->count];
    snprintf(key, sizeof *file->names, "%s/%s", kind, name);
    kiln_stored *array = &file->arrays[file->count++];
    *array = (kiln_stored){.name = key, .dtype = dtype, .shape = {.rank = rank}, .values = values};
    for (int i = 0; i < rank; i++) array->shape.sizes[i] = sizes[i];
}

static bool save(contents *file, const bench_real *c, const char *path) {
    for (int i = 0; c->of->sizes[i].name; i++) {
        put(file, "size", c->of->sizes[i].name, KILN_I64, &c->sizes[i], 0, NULL);
    }
    for (int i = 0; i < c->arrays.count; i++) {
        const bench_array *a = &c->arrays.each[i];
        put(file, "data", a->name, a->dtype, a->values, a->rank, a->sizes);
    }
    FILE *stream = fopen(path, "wb");
    if (!stream) return perror(path), false;
    bool done = kiln_safetensors_put(stream, NULL, file->arrays, file->count, false) == KILN_OK;
    done &= !ferror(stream);
    done &= fclose(stream) == 0;
    if (!done) perror(path);
    return done;
}

static bool write_data(const char *name, bench_real *c, const run_options *options) {
    (void)name;
    return bench_real_generate(c) && save(&(contents){0}, c, options->path);
}

static bool write_snapshot(const char *name, bench_real *c, const run_options *options) {
    (void)name;
    bench_snapshot snapshot = {0};
    contents file = {0};
    bool done = bench_real_generate(c) && bench_real_snapshot(c, options->device, &snapshot);
    for (int i = 0; done && i < kiln_values_count(snapshot.parameters); i++) {
        const kiln_value *v = kiln_values_at(snapshot.parameters, i);
        size_t prefix = strlen(BENCH_DRAWN);
        if (strncmp(v->name, BENCH_DRAWN, prefix) == 0) {
            v = kiln_values_find(snapshot.gradient, v->name);
            put(&file, "drawn", v->name + prefix, KILN_F64, v->elements, v->rank, v->sizes);
        } else if (kiln_values_find(snapshot.gradient, v->name)) { /* not a running statistic */
            put(&file, "parameter", v->name, KILN_F64, v->elements, v->rank, v->sizes);
        }
    }
    put(&file, "step", "number", KILN_I64, &snapshot.step, 0, NULL);
    put(&file, "step", "loss", KILN_F64, &snapshot.loss, 0, NULL);
    done = done && save(&file, c, options->path);
    bench_snapshot_destroy(&snapshot);
    return done;
}

/* ---- Running cases ---- */

static bool run_case(const char *name, const run_options *options) {
    char text[2 * CASE_CAPACITY], cache[PATH_MAX];
    int model = (int)strcspn(name, ":");
    snprintf(text, sizeof text, "%.*s%s%s", model, name, options->settings, name + model);
    bench_real c;
    if (!bench_real_parse(text, &c)) return false;
    if (!options->cached) {
        if (!kiln_scratch_create(cache)) return perror("error: no folder for a cache"), false;
        setenv("KILN_CACHE_DIR", cache, 1);
        setenv("CUDA_CACHE_DISABLE", "1", 1); /* NVRTC has a cache of its own */
    }
    bool done = options->action(name, &c, options);
    if (!done) fprintf(stderr, "error: %s failed\n", name);
    bench_real_destroy(&c);
    if (!options->cached) kiln_scratch_remove(cache);
    return done;
}

/* In a process of its own a case pays for starting the device, as a user's program would. */
static bool run_case_apart(const char *name, const run_options *options) {
    pid_t child = fork();
    if (child == 0) exit(run_case(name, options) ? EXIT_SUCCESS : EXIT_FAILURE);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) return perror("error: no process"), false;
    if (WIFSIGNALED(status)) fprintf(stderr, "error: %s: %s\n", name, strsignal(WTERMSIG(status)));
    return status == 0;
}

static void add_setting(run_options *options, const char *prefix, const char *value) {
    size_t used = strlen(options->settings);
    snprintf(options->settings + used, CASE_CAPACITY - used, ":%s%s", prefix, value);
}

static bool read_options(int argc, char **argv, run_options *options) {
    static const struct option known[] = {{"size", 1, NULL, 'n'},
                                          {"scale", 1, NULL, 'x'},
                                          {"tiny", 0, NULL, 't'},
                                          {"tf32", 0, NULL, 'f'},
                                          {"workers", 1, NULL, 'w'},
                                          {"precision", 1, NULL, 'p'},
                                          {"device", 1, NULL, 'd'},
                                          {"seconds", 1, NULL, 's'},
                                          {"cached", 0, NULL, 'c'},
                                          {"json", 0, NULL, 'j'},
                                          {"check", 0, NULL, 'C'},
                                          {"describe", 0, NULL, 'D'},
                                          {"sweep", 0, NULL, 'S'},
                                          {"write", 1, NULL, 'W'},
                                          {"snapshot", 1, NULL, 'P'},
                                          {"help", 0, NULL, 'h'},
                                          {0}};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (option) {
        case 'n': add_setting(options, "", optarg); break;
        case 'x': add_setting(options, "scale=", optarg); break;
        case 't': add_setting(options, "tiny", ""); break;
        case 'f': add_setting(options, "tf32", ""); break;
        case 'w': add_setting(options, "workers=", optarg); break;
        case 'p': add_setting(options, "precision=", optarg); break;
        case 'd': options->device = optarg; break;
        case 's': options->seconds = strtod(optarg, NULL); break;
        case 'c': options->cached = true; break;
        case 'j': options->json = true; break;
        case 'C': options->action = check; break;
        case 'D': options->action = describe; break;
        case 'S': options->action = sweep; break;
        case 'W':
        case 'P':
            options->action = option == 'W' ? write_data : write_snapshot;
            options->path = optarg;
            break;
        case 'h': print_usage(); exit(EXIT_SUCCESS);
        default: return false;
        }
    }
    if (isnan(options->seconds)) options->seconds = options->action == sweep ? 0.05 : 0.5;
    const char *fault = options->seconds <= 0                 ? "--seconds takes a positive number"
                        : options->path && argc - optind != 1 ? "a file holds one case"
                                                              : NULL;
    if (fault) fprintf(stderr, "error: %s\n", fault);
    return !fault;
}

int main(int argc, char **argv) {
    run_options options = {.action = time_case, .seconds = NAN};
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!read_options(argc, argv, &options)) return 2;
    int named = argc - optind;
    bool all_ran = true;
    for (int i = 0; named ? i < named : bench_real_model_at(i) != NULL; i++) {
        const char *name = named ? argv[optind + i] : bench_real_model_at(i)->name;
        bool apart = named != 1 && !options.cached;
        all_ran &= apart ? run_case_apart(name, &options) : run_case(name, &options);
    }
    return all_ran ? EXIT_SUCCESS : EXIT_FAILURE;
}
