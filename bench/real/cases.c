/* The table of real models, and the settings that make a case of one. */
#include "bench/real/models.h"
#include "bench/workloads/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const bench_real_model *const models[] = {
    &bench_scvi, &bench_cell2loc,   &bench_bpmf, &bench_pyrocov, &bench_svgp,
    &bench_dmm,  &bench_cnn,        &bench_gp,   &bench_hmm,     &bench_transformer,
    &bench_irt,  &bench_deep_gamma, &bench_mmm,  &bench_flow,    &bench_crossed};

const bench_real_model *bench_real_model_at(int index) {
    return index >= 0 && index < (int)(sizeof models / sizeof *models) ? models[index] : NULL;
}

/* ---- Settings ---- */

static bool apply(bench_real *c, const char *setting, double *scale, bool *tiny) {
    if (bench_setting_is(setting, "tiny")) return *tiny = true;
    if (bench_setting_is(setting, "tf32")) return c->tf32 = true;
    if (bench_setting_is(setting, "sparse")) return c->sparse_updates = true;
    if (bench_setting_is(setting, "auto")) return c->automatic = true;
    double number = bench_setting_number(setting);
    if (bench_setting_is(setting, "scale")) return (*scale = number) > 0 && number <= 100;
    if (number == 0 || number != floor(number)) return false;
    if (bench_setting_is(setting, "workers")) return (c->workers = (int)number);
    if (bench_setting_is(setting, "precision")) return (c->precision = (int)number);
    for (int i = 0; c->of->sizes[i].name; i++) {
        if (bench_setting_is(setting, c->of->sizes[i].name)) return (c->sizes[i] = (int64_t)number);
    }
    return false;
}

bool bench_real_parse(const char *text, bench_real *c) {
    *c = (bench_real){.precision = 32};
    for (int i = 0; bench_real_model_at(i); i++) {
        if (bench_setting_is(text, models[i]->name)) c->of = models[i];
    }
    if (!c->of) {
        fprintf(stderr, "error: no model is named '%.*s'; see --help\n", (int)strcspn(text, ":"),
                text);
        return false;
    }
    double scale = 1;
    bool tiny = false;
    for (const char *at = strchr(text, ':'); at; at = strchr(at + 1, ':')) {
        if (apply(c, at + 1, &scale, &tiny)) continue;
        fprintf(stderr, "error: bad setting '%.*s' for %s; see --help\n", (int)strcspn(at + 1, ":"),
                at + 1, c->of->name);
        return false;
    }
    for (int i = 0; c->of->sizes[i].name; i++) {
        const bench_size *size = &c->of->sizes[i];
        if (c->sizes[i]) continue;
        int64_t scaled = (int64_t)fmax((double)size->least, round(scale * (double)size->full));
        c->sizes[i] = tiny ? size->tiny : size->least ? scaled : size->full;
    }
    return true;
}

/* ---- Data ---- */

bool bench_real_blank(bench_real *c) { return c->of->allocate(c); }

bool bench_real_generate(bench_real *c) {
    if (!c->of->allocate(c)) return false;
    c->of->generate(c);
    return true;
}

void bench_real_destroy(bench_real *c) { bench_arrays_destroy(&c->arrays); }

typedef struct repetition {
    float *values;
    int64_t distinct, width;
} repetition;

static void repeat_row(void *context, int64_t index) {
    const repetition *r = context;
    memcpy(r->values + (r->distinct + index) * r->width, r->values + index % r->distinct * r->width,
           (size_t)r->width * sizeof(float));
}

void bench_draw_and_repeat(bench_real *c, int64_t distinct, void (*draw)(void *c, int64_t row)) {
    const bench_array *array = &c->arrays.each[0];
    int64_t rows = array->sizes[0];
    repetition r = {array->values, distinct < rows ? distinct : rows, 1};
    for (int i = 1; i < array->rank; i++) r.width *= array->sizes[i];
    bench_parallel_for(r.distinct, draw, c);
    bench_parallel_for(rows - r.distinct, repeat_row, &r);
}

/* ---- Fits ---- */

kiln_svi_options bench_real_options(bench_real *c, const char *device) {
    return KILN_SVI_OPTIONS_(.model = c->of->model, .guide = c->of->guide, .context = c,
                             .data = c->arrays.data, .device = device, .workers = c->workers,
                             .precision = c->precision, .tf32 = c->tf32,
                             .rate = c->automatic ? 0 : 1e-3, .particles = 1,
                             .sparse_updates = c->sparse_updates,
                             .auto_guide = c->of->guide || c->automatic ? NULL : "normal");
}

double bench_real_work(const bench_real *c) {
    /* A GPU does about ten float32 multiply-adds in the time that it moves a byte. A product's cost
     * triples with its gradient, and an element's value and gradient move some 20 bytes. */
    enum { ELEMENT_COST = 64 };
    bench_work work = c->of->work(c->sizes);
    return work.products + ELEMENT_COST * work.elements;
}
