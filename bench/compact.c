/* Times steps on sparse and narrow data beside the same steps on float32, with the memory of each.
 *
 *     compact [DEVICE [SCALE [CASE]]]
 *
 * SCALE multiplies the rows. The sparse case takes 8 GB of the host at full scale, and 9 of a GPU.
 */
#include "bench/real/models.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELLS = 1300000, GENES = 20000, GAP = 20, ROW_ENTRIES = GENES / GAP, DENSE_CELLS = 20000 };
enum { IMAGES = 400000, PIXELS = 500, HIDDEN = 64 };

static const char *device = "auto";
static double scale = 1;

static bool report(const char *name, kiln_svi_options options, double *seconds) {
    bench_timing t;
    kiln_svi *fit = bench_fit_start(&options, &t);
    bool done = fit && bench_fit_time(fit, 0.3, &t);
    kiln_svi_destroy(fit);
    if (!done) return false;
    printf("%-34s %10.1f us  %8.1f MB  start %5.1f s", name, 1e6 * t.step_seconds,
           1e-6 * (double)t.facts.memory_bytes * t.facts.workers, t.first_step_seconds);
    if (*seconds > 0) printf("  %.0f%% of float32's speed", 100 * *seconds / t.step_seconds);
    printf("\n");
    fflush(stdout);
    *seconds = t.step_seconds;
    return true;
}

/* ---- scVI on counts, of which one in each run of GAP genes is not 0 ---- */

typedef struct counts {
    int64_t *starts;
    int32_t *indices, *samples;
    uint16_t *values;
    float *dense;
} counts;

static void draw_cell(void *context, int64_t cell) {
    const counts *c = context;
    uint64_t state = stream(0, cell);
    c->starts[cell + 1] = (cell + 1) * ROW_ENTRIES;
    c->samples[cell] = (int32_t)(next(&state) % 8);
    for (int64_t i = 0, at = cell * ROW_ENTRIES; i < ROW_ENTRIES; i++, at++) {
        uint64_t bits = next(&state);
        c->indices[at] = (int32_t)(i * GAP + (int64_t)((bits >> 32) % GAP));
        c->values[at] = (uint16_t)(1 + __builtin_ctzll(bits | 1024));
        if (cell < DENSE_CELLS) c->dense[cell * GENES + c->indices[at]] = c->values[at];
    }
}

static bool time_scvi(const counts *c, int64_t cells, bool sparse, double *seconds) {
    char name[96];
    snprintf(name, sizeof name, "scvi:cells=%lld:genes=%d", (long long)cells, GENES);
    bench_real scvi;
    if (!bench_real_parse(name, &scvi)) return false;
    kiln_data *data = scvi.arrays.data = kiln_data_create();
    kiln_csr matrix = {cells, GENES, c->starts, c->indices, c->values, KILN_U16};
    bool added =
        kiln_data_borrow(data, "sample", KILN_I32, c->samples, cells) == KILN_OK &&
        (sparse ? kiln_data_borrow_csr(data, "counts", &matrix)
                : kiln_data_borrow(data, "counts", KILN_F32, c->dense, cells, GENES)) == KILN_OK;
    snprintf(name, sizeof name, "scvi, %lld cells, %s", (long long)cells,
             sparse ? "sparse" : "float32");
    bool done =
        added ? report(name, bench_real_options(&scvi, device), seconds) : bench_report_error();
    bench_real_destroy(&scvi);
    return done;
}

/* The dense step takes the same batch from fewer cells, since all of them would be 104 GB. */
static bool compare_scvi(void) {
    size_t cells = (size_t)fmax(2048, scale * CELLS),
           dense = cells < DENSE_CELLS ? cells : DENSE_CELLS;
    counts c = {calloc(cells + 1, sizeof *c.starts), calloc(cells * ROW_ENTRIES, sizeof *c.indices),
                calloc(cells, sizeof *c.samples), calloc(cells * ROW_ENTRIES, sizeof *c.values),
                calloc(dense * GENES, sizeof *c.dense)};
    double seconds = 0;
    bool done = c.starts && c.indices && c.samples && c.values && c.dense;
    if (done) bench_parallel_for((int64_t)cells, draw_cell, &c);
    done = done && time_scvi(&c, (int64_t)dense, false, &seconds) &&
           time_scvi(&c, (int64_t)cells, true, &seconds);
    free(c.starts), free(c.indices), free(c.samples), free(c.values), free(c.dense);
    return done;
}

/* ---- Classifiers of 200 MB of pixels ---- */

typedef struct classifier {
    const char *name;
    int64_t batch;
    bool is_deep;
} classifier;

static void classify(void *context) {
    const classifier *c = context;
    kiln_tensor weights =
        kiln_sample("weights", kiln_iid(kiln_normal(0, 0.1), c->is_deep ? HIDDEN : PIXELS));
    KILN_PLATE("images", kiln_rows(), .batch = c->batch) {
        kiln_tensor x = kiln_div(kiln_subsample(kiln_input("pixels"), 0), 255);
        if (c->is_deep) x = kiln_tanh(kiln_linear("hidden", x, HIDDEN));
        kiln_observe("label", kiln_bernoulli_logits(kiln_matmul(x, weights)),
                     kiln_subsample(kiln_input("label"), 0));
    }
}

static bool time_classifier(const classifier *c, int64_t images, const void *pixels,
                            kiln_dtype dtype, double *seconds) {
    char name[96];
    snprintf(name, sizeof name, "%s, %s", c->name, dtype == KILN_U8 ? "bytes" : "float32");
    kiln_data *data = kiln_data_create();
    uint8_t *labels = malloc((size_t)images);
    for (int64_t i = 0; labels && i < images; i++) labels[i] = i % 3 == 0;
    bool done = kiln_data_borrow(data, "label", KILN_U8, labels, images) == KILN_OK &&
                        kiln_data_borrow(data, "pixels", dtype, pixels, images, PIXELS) == KILN_OK
                    ? report(name,
                             KILN_SVI_OPTIONS_(.model = classify, .context = (void *)c,
                                               .data = data, .device = device, .rate = 1e-3,
                                               .particles = 1, .auto_guide = "normal"),
                             seconds)
                    : bench_report_error();
    kiln_data_destroy(data);
    free(labels);
    return done;
}

static bool compare_classifiers(void) {
    static const classifier all[] = {
        {"logistic", 0, false}, {"network, batch 1024", 1024, true}, {"network", 0, true}};
    int64_t images = (int64_t)fmax(2048, scale * IMAGES);
    uint8_t *bytes = malloc((size_t)images * PIXELS);
    float *floats = malloc((size_t)images * PIXELS * sizeof *floats);
    bool done = bytes && floats;
    uint64_t state = 1;
    for (int64_t at = 0; done && at < images * PIXELS; at++)
        floats[at] = bytes[at] = (uint8_t)next(&state);
    for (size_t i = 0; done && i < sizeof all / sizeof *all; i++) {
        double seconds = 0;
        done = time_classifier(&all[i], images, floats, KILN_F32, &seconds) &&
               time_classifier(&all[i], images, bytes, KILN_U8, &seconds);
    }
    free(bytes), free(floats);
    return done;
}

int main(int argc, char **argv) {
    if (argc > 1) device = argv[1];
    if (argc > 2) scale = strtod(argv[2], NULL);
    bool sparse = argc < 4 || strcmp(argv[3], "sparse") == 0,
         bytes = argc < 4 || strcmp(argv[3], "bytes") == 0;
    if (argc > 4 || !(scale > 0 && scale <= 10) || !(sparse || bytes))
        return fputs("usage: compact [DEVICE [SCALE [sparse|bytes]]]\n", stderr), 2;
    return (!bytes || compare_classifiers()) && (!sparse || compare_scvi()) ? 0 : 1;
}
