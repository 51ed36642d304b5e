/* Recording all that one step's loss depends on, so that a peer can compute the same number.
 * A fit does not show a step's draws, but it does show the step's gradient. So for each draw the
 * model gains a parameter, and a term that adds nothing to the loss and has the draw as its slope.
 */
#include "bench/real/real.h"

#include <stdio.h>

static void reveal(const char *site, kiln_tensor value) {
    char name[128];
    int64_t sizes[KILN_MAX_RANK];
    for (int i = 0; i < kiln_rank(value); i++) sizes[i] = kiln_size(value, i);
    snprintf(name, sizeof name, BENCH_DRAWN "%s", site);
    kiln_tensor probe = kiln_param(name, kiln_full_of(kiln_scalar(0), kiln_rank(value), sizes));
    kiln_tensor terms = kiln_mul(kiln_sub(kiln_detach(probe), probe), kiln_detach(value));
    snprintf(name, sizeof name, "probe of %s", site);
    kiln_factor(name, kiln_sum(kiln_reshape(terms, -1), 0));
}

static void note_rows(kiln_site *site, void *rows) {
    if ((site->observed || site->kind == KILN_SITE_FACTOR) && site->plate_count) {
        *(kiln_tensor *)rows = kiln_plate_index(site->plates[0]->name);
    }
}

static void revealing_model(void *context) {
    const bench_real *c = context;
    kiln_tensor rows = kiln_arange(1); /* of a model with no plate */
    kiln_trace *trace = NULL;
    KILN_TRACE(&trace) {
        KILN_HANDLER(&(kiln_handler){.after = note_rows, .context = &rows}) {
            c->of->model(context);
        }
    }
    reveal("rows", rows);
    for (int i = 0; trace && i < kiln_trace_count(trace); i++) {
        const kiln_site *site = kiln_trace_site(trace, i);
        if (site->kind == KILN_SITE_SAMPLE && !site->observed) reveal(site->name, site->value);
    }
}

bool bench_real_snapshot(bench_real *c, const char *device, bench_snapshot *snapshot) {
    *snapshot = (bench_snapshot){.step = 5};
    c->no_dropout = true;
    kiln_svi_options options = bench_real_options(c, device);
    options.model = revealing_model;
    options.precision = 64;
    options.workers = 1;
    options.rate = 0.05; /* so that no parameter is left at a 0 or 1 that would hide a term */
    kiln_svi *fit = kiln_svi_create_with(&options);
    bool done = (fit && kiln_svi_run(fit, snapshot->step) == KILN_OK &&
                 (snapshot->parameters = kiln_svi_parameters(fit)) &&
                 (snapshot->gradient = kiln_svi_gradient(fit, &snapshot->loss))) ||
                bench_report_error();
    kiln_svi_destroy(fit);
    return done;
}

void bench_snapshot_destroy(bench_snapshot *snapshot) {
    kiln_values_destroy(snapshot->parameters);
    kiln_values_destroy(snapshot->gradient);
}
