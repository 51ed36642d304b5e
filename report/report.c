/* Putting the page together, and the public calls that write it. */
#include "report/report.h"

#include "base/float_environment.h"
#include "base/options.h"
#include "inference/predict/posterior.h"
#include "inference/results/folder/write.h"
#include "parallel/team/call.h"

#include <string.h>

/* ---- Tracing the model ---- */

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

const kiln_drawn_site *kiln_subject_next_site(const kiln_subject *subject, int *at) {
    const kiln_draws *draws = subject->given.draws;
    const kiln_trace *trace = subject->trace;
    while (*at < (trace ? trace->count : kiln_draws_site_count(draws))) {
        int i = (*at)++;
        const kiln_drawn_site *site =
            trace ? kiln_draws_find(draws, trace->sequence[i]->name) : kiln_draws_at(draws, i);
        if (site && site->element_count > 0 && site->draw_count > 0) return site;
    }
    return NULL;
}

/* ---- The page ---- */

static void print_sections(FILE *out, const kiln_subject *subject) {
    static void (*const sections[])(FILE *, const kiln_subject *) = {
        kiln_report_overview, kiln_report_warnings, kiln_report_marginals,
        kiln_report_effects,  kiln_report_check,    kiln_report_loss,
        kiln_report_chains,   kiln_report_model,    kiln_report_settings};
    kiln_page_open(out, subject->given.title ? subject->given.title : "Kiln report");
    for (size_t i = 0; i < sizeof sections / sizeof *sections && !kiln_failed(); i++)
        sections[i](out, subject);
    kiln_page_close(out);
}

static kiln_output_options with_model(kiln_output_options given) {
    const kiln_svi_options *fit = kiln_svi_options_of(given.fit);
    const kiln_nuts_options *sampler = kiln_nuts_options_of(given.sampler);
    if (!given.model && (fit || sampler)) {
        given.model = fit ? fit->model : sampler->model;
        given.context = fit ? fit->context : sampler->context;
        given.data = fit ? fit->data : sampler->data;
    }
    return given;
}

kiln_status kiln_report_print(FILE *out, const void *options) {
    kiln_subject subject = {.given = with_model(*(const kiln_output_options *)options)};
    kiln_graph *graph = kiln_graph_create();
    if (!graph) return kiln_fail_memory();
    kiln_graph *outer = kiln_graph_enter(graph);
    kiln_posterior basis = {0};
    find_trace(&subject, &basis);
    print_sections(out, &subject);
    kiln_graph_enter(outer);
    kiln_graph_destroy(graph);
    kiln_posterior_close(&basis);
    return kiln_status_now();
}

/* ---- Public calls ---- */

static kiln_status begin(const char *call, kiln_output_options *given,
                         const kiln_output_options *options) {
    if (kiln_begin_call() != KILN_OK || kiln_options_copy(given, sizeof *given, options) != KILN_OK)
        return KILN_FAILED;
    if (given->draws || given->fit) return KILN_OK;
    return kiln_fail("%s has nothing to write; give it .draws or .fit", call);
}

kiln_status kiln_output_write_with(const char *folder, const kiln_output_options *options) {
    KILN_DEFAULT_FENV;
    kiln_output_options given;
    if (begin("kiln_output_write", &given, options) != KILN_OK) return KILN_FAILED;
    if (kiln_process_rank() != 0) return KILN_OK;
    kiln_destination to = {.folder = folder,
                           .kind = kiln_output_kind(&given),
                           .chains = kiln_draws_chain_count(given.draws),
                           .data = with_model(given).data};
    if (kiln_destination_open(&to) == KILN_OK) kiln_output_replace(&to, &given, kiln_report_print);
    kiln_destination_close(&to);
    return kiln_status_now();
}

kiln_status kiln_report_write_with(const char *path, const kiln_output_options *options) {
    KILN_DEFAULT_FENV;
    kiln_output_options given;
    if (begin("kiln_report_write", &given, options) != KILN_OK) return KILN_FAILED;
    if (!path) return kiln_fail("kiln_report_write needs a path, not NULL");
    if (kiln_process_rank() != 0) return KILN_OK;
    return kiln_result_file_replace((kiln_folder_file){path, kiln_report_print, &given},
                                    KILN_REPORT_FILE);
}
