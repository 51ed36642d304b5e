/* Times the creation of a fit whose kernels are cached, beside one copy of its data into fresh
 * memory, and prints a line of JSON: binding ROWS GROUPS [DEVICE [WORKERS]]. The rows are in random
 * order, and each has a group and two reals. */
#include "base/arena.h"
#include "base/clock.h"
#include "bench/workloads/arrays.h"
#include "bench/workloads/draws.h"
#include "bench/workloads/measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RUNS = 3 };

static void model(void *groups) {
    kiln_tensor level = {0}, slope = kiln_sample("slope", kiln_normal(0, 1));
    KILN_PLATE("groups", *(int64_t *)groups) {
        level = kiln_sample("level", kiln_normal(0, 1));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor own = kiln_at(level, kiln_index("group", .size = *(int64_t *)groups));
        kiln_tensor mean = kiln_add(own, kiln_mul(slope, kiln_input("x")));
        kiln_observe("y", kiln_normal(mean, 1), kiln_input("y"));
    }
}

static bool generate(bench_arrays *arrays, int64_t rows, int64_t groups) {
    int32_t *group = bench_arrays_add(arrays, "group", KILN_I32, rows);
    float *x = bench_arrays_add(arrays, "x", KILN_F32, rows);
    float *y = bench_arrays_add(arrays, "y", KILN_F32, rows);
    uint64_t state = 0;
    for (int64_t i = 0; group && x && y && i < rows; i++) {
        group[i] = skewed_index(&state, groups, 1);
        x[i] = normal(&state);
        y[i] = x[i] + normal(&state);
    }
    return group && x && y;
}

typedef struct times {
    double clock, cpu;
} times;

static times now(void) { return (times){kiln_clock_seconds(), (double)clock() / CLOCKS_PER_SEC}; }

static void keep_least(times *least, times start) {
    times end = now();
    *least =
        (times){fmin(least->clock, end.clock - start.clock), fmin(least->cpu, end.cpu - start.cpu)};
}

static bool time_copy(const bench_arrays *arrays, times *least) {
    times start = now();
    size_t each = (size_t)(arrays->bytes / arrays->count);
    char *volatile copy = malloc((size_t)arrays->bytes); /* or the compiler drops it */
    if (!copy) return perror("error"), false;
    kiln_prefer_huge_pages(copy, (size_t)arrays->bytes);
    for (int i = 0; i < arrays->count; i++) memcpy(copy + i * each, arrays->each[i].values, each);
    keep_least(least, start);
    free(copy);
    return true;
}

/* A new data set remembers nothing of the arrays. */
static bool time_fit(const bench_arrays *arrays, kiln_svi_options options, times *least) {
    times start = now();
    kiln_data *data = kiln_data_create();
    bool ok = data != NULL;
    for (const bench_array *a = arrays->each; ok && a < arrays->each + arrays->count; a++)
        ok = kiln_data_borrow(data, a->name, a->dtype, a->values, a->sizes[0]) == KILN_OK;
    options.data = data;
    kiln_svi *fit = ok ? kiln_svi_create_with(&options) : NULL;
    keep_least(least, start);
    ok = fit || bench_report_error();
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return ok;
}

int main(int argc, char **argv) {
    int64_t rows = argc > 2 ? strtoll(argv[1], NULL, 10) : 0;
    int64_t groups = argc > 2 ? strtoll(argv[2], NULL, 10) : 0;
    if (rows < 1 || groups < 1 || groups > INT32_MAX)
        return fputs("usage: binding ROWS GROUPS [DEVICE [WORKERS]]\n", stderr), 2;
    kiln_svi_options options =
        KILN_SVI_OPTIONS_(.model = model, .context = &groups, .device = argc > 3 ? argv[3] : "cpu",
                          .workers = argc > 4 ? (int)strtol(argv[4], NULL, 10) : 1,
                          .auto_guide = "normal", .rate = 1e-3, .plain_start = true);
    bench_arrays arrays = {0};
    times copy = {INFINITY, INFINITY}, fit = copy;
    bool ok = generate(&arrays, rows, groups);
    for (int run = 0; ok && run < RUNS; run++)
        ok = time_copy(&arrays, &copy) && time_fit(&arrays, options, &fit);
    if (ok)
        printf("{\"create_s\": %.4f, \"create_cpu_s\": %.4f, \"copy_s\": %.4f, \"copy_cpu_s\": "
               "%.4f}\n",
               fit.clock, fit.cpu, copy.clock, copy.cpu);
    bench_arrays_destroy(&arrays);
    return !ok;
}
