/* Gathering what the report shows of the model: its trace, its arrows and its replicates. */
#include "output/output.h"

#include "inference/model/dependencies.h"
#include "inference/predict/posterior.h"
#include "inference/results/chains.h"
#include "output/replicates.h"

#include <stdlib.h>
#include <string.h>

/* Elements that the interpreter may compute for all the sites: a few tenths of a second. */
static const double most_work = 3e7;

/* A prediction saw the data through its fit's levels and frozen values, and so must the report. */
static kiln_trace *trace_model(const kiln_posterior *basis, bool predict) {
    kiln_tracer *tracer = kiln_tracer_create((kiln_tracer_spec){
        .data = basis->options.data, .context = basis->options.context, .predict = predict});
    if (!tracer) return NULL;
    tracer->fitted = basis->columns;
    if (basis->training) kiln_restore_frozen(basis->training, tracer);
    return kiln_tracer_run(tracer, (kiln_run_spec){.model = basis->options.model});
}

static void find_trace(kiln_subject *subject, kiln_posterior *basis) {
    const kiln_output_options *given = &subject->given;
    const kiln_draws *draws = given->draws;
    if (!given->model) {
        strcpy(subject->reason, "the report was given no .model, .fit or .sampler");
        return;
    }
    basis->options =
        (kiln_run_options){.model = given->model, .context = given->context, .data = given->data};
    basis->rows = kiln_rows_or_zero(given->data);
    if (draws) basis->training = draws->training ? draws->training : draws->basis;
    bool matched = !draws || !draws->basis || kiln_posterior_match(basis) == KILN_OK;
    if (matched) subject->trace = trace_model(basis, false);
    snprintf(subject->reason, sizeof subject->reason, "%s", kiln_error());
    kiln_error_clear();
    if (subject->trace || !matched || !draws || draws->source == KILN_FROM_POSTERIOR) return;
    subject->trace = trace_model(basis, true);
    subject->lacks_outcomes = true;
    kiln_error_clear();
}

static void add_arrow(int from, int to, void *context) {
    kiln_site_graph *model = context;
    kiln_site_arrow *arrow = kiln_graph_alloc(sizeof *arrow);
    if (!arrow) return;
    *arrow = (kiln_site_arrow){from, to, model->arrows};
    model->arrows = arrow;
}

kiln_site_graph kiln_site_graph_of(const kiln_trace *trace) {
    kiln_site_graph model = {.sites = trace->sequence, .count = trace->count};
    kiln_trace_arrows(trace, add_arrow, &model);
    return model;
}

static void make_checks(kiln_subject *subject) {
    const kiln_draws *draws = subject->given.draws;
    if (!draws || draws->source == KILN_FROM_LIKELIHOOD) return;
    subject->check_title =
        draws->source == KILN_FROM_PRIOR ? "Prior predictive check" : "Posterior predictive check";
    if (!subject->trace || subject->lacks_outcomes) return;
    double budget = most_work;
    for (int i = 0; i < subject->model.count && !kiln_failed(); i++) {
        const kiln_site *site = subject->model.sites[i];
        if (site->kind != KILN_SITE_SAMPLE || !site->observed ||
            subject->observed_sites++ >= KILN_MOST_CHECKS)
            continue;
        kiln_site_check *check = &subject->checks[subject->observed_sites - 1];
        check->site = site->name;
        if (kiln_replicates_make(&subject->given, subject->trace->tracer, site, &budget,
                                 &check->replicates) == KILN_OK)
            continue;
        kiln_saved_error refusal;
        kiln_error_save(&refusal);
        kiln_error_clear();
        check->refusal = kiln_graph_string(refusal.message);
    }
}

kiln_status kiln_write_traced(FILE *stream, const kiln_output_options *given,
                              void (*write)(FILE *stream, kiln_subject *subject)) {
    kiln_subject subject = {.given = *given};
    kiln_graph *graph = kiln_graph_create();
    if (!graph) return kiln_fail_memory();
    kiln_graph *outer = kiln_graph_enter(graph);
    kiln_posterior basis = {0};
    find_trace(&subject, &basis);
    write(stream, &subject);
    kiln_graph_enter(outer);
    kiln_graph_destroy(graph);
    kiln_posterior_close(&basis);
    return kiln_status_now();
}

static void write_report(FILE *stream, kiln_subject *subject) {
    const kiln_output_options *given = &subject->given;
    const kiln_chains *chains = given->draws ? given->draws->chains : NULL;
    subject->method = kiln_method_of(given);
    subject->external_chains = chains && chains->settings.sampler == KILN_BY_USER;
    if (subject->trace) subject->model = kiln_site_graph_of(subject->trace);
    make_checks(subject);
    subject->settings = kiln_settings_of(given);
    if (!kiln_failed()) kiln_report_print(stream, subject);
    for (int i = 0; i < KILN_MOST_CHECKS; i++) free(subject->checks[i].replicates.observed);
}

kiln_status kiln_subject_write(FILE *stream, const void *options) {
    return kiln_write_traced(stream, options, write_report);
}
