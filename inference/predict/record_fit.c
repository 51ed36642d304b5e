/* Recording a fit's data, latents, parameters and frozen values. */
#include "inference/predict/record_fit.h"

#include "inference/predict/column_names.h"
#include "inference/results/fingerprint.h"
#include "inference/runtime/particles.h"
#include "inference/runtime/site_lists.h"

#include <stdlib.h>

static void add_copy(kiln_training *training, const char *kind, const kiln_value *value) {
    kiln_values_put(training->arrays, kind, value->name, kiln_value_shape(value), value->elements);
}

static void add_scalar(kiln_training *training, const char *kind, const char *name, double value) {
    kiln_values_put(training->arrays, kind, name, (kiln_shape){0}, &value);
}

static void add_column(kiln_training *training, const kiln_tracer *tracer, const char *name,
                       kiln_column_use use, kiln_reading reading) {
    const kiln_data_array *array = kiln_failed() ? NULL : kiln_data_find(tracer->spec.data, name);
    double print = 0;
    if (array && kiln_fingerprint(array, use, reading, &print) == KILN_OK)
        kiln_training_add_entry(training, kiln_column_kinds[use], name, print,
                                kiln_data_shape(array));
    if (array) kiln_record_column_names(training, name, array);
}

static void add_within(kiln_training *training, const kiln_coded_column *host,
                       const kiln_coded_column *column) {
    if (host && host != column)
        add_scalar(training, "within", kiln_graph_format("%s/%s", host->name, column->name),
                   column->counted && column->first != host->first);
}

static void add_columns(kiln_training *training, const kiln_tracer *tracer) {
    for (const kiln_coded_column *each = tracer->coded; each; each = each->next) {
        add_column(training, tracer, each->name, KILN_AS_CODES, kiln_reading_of(tracer, each));
        kiln_text *labels = kiln_failed() ? NULL : kiln_training_add_levels(training, each->name);
        if (labels) kiln_text_add_labels(labels, each->levels);
        add_within(training, each->first, each);
        add_within(training, each->host ? each->host->first : NULL, each);
    }
    KILN_SCOPED const kiln_column_read **reads = kiln_tracer_columns(tracer);
    for (int i = 0; reads && reads[i]; i++)
        if (reads[i]->use != KILN_AS_CODES)
            add_column(training, tracer, reads[i]->name, reads[i]->use, (kiln_reading){0});
}

static void note_outcome(kiln_training *training, const kiln_trace *model,
                         const kiln_column_read *read) {
    if (read->use == KILN_AS_NUMBERS || kiln_training_find(training, "outcome", read->name)) return;
    bool used = false;
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        if (site->observed && (read->blank || kiln_kind_of(site->value) <= KILN_INT))
            kiln_find_uses(site->value, 1, &read->tensor, &used);
    }
    if (used) add_scalar(training, "outcome", read->name, 1);
}

static void add_parameters(kiln_training *training, const kiln_job *job,
                           const kiln_optimized *fit) {
    const kiln_parameter *each = job->first.tracer->parameters;
    kiln_values *trained = fit && each ? kiln_job_variables(fit->job) : NULL;
    for (; each && !kiln_failed(); each = each->next) {
        const kiln_value *value = kiln_values_find(trained, each->name);
        if (value) {
            add_copy(training, "param", value);
            continue;
        }
        kiln_tensor free = each->variable;
        if (kiln_data_has(job->request, each->name)) {
            kiln_shape shape = kiln_shape_of(each->constrained);
            free = kiln_unconstrain(each->constraint,
                                    kiln_given_array(job->request, "value", each->name, shape));
        }
        double *held =
            kiln_values_add_in(training->arrays, "param", each->name, kiln_shape_of(free));
        if (held) kiln_evaluate(1, &free, &held, (kiln_point){.seed = job->options.seed});
    }
    kiln_values_destroy(trained);
}

static void add_model(kiln_training *training, const kiln_job *job, const kiln_optimized *fit) {
    const kiln_trace *model = job->first.model;
    const kiln_data *data = job->options.data;
    add_columns(training, model->tracer);
    for (const kiln_column_read *read = model->tracer->reads; read; read = read->next)
        note_outcome(training, model, read);
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        if (kiln_site_is_latent(site))
            kiln_training_add_entry(training, "latent", site->name,
                                    kiln_site_has_rows(model, site, false), kiln_site_shape(site));
        if (site->kind == KILN_SITE_DETERMINISTIC &&
            kiln_site_list_has(job->options.sites, site->name))
            add_scalar(training, "deterministic", site->name, 1);
    }
    for (const kiln_declared_plate *each = model->tracer->plates; each; each = each->next)
        if (each->is_scan) add_scalar(training, "scan", each->plate.name, (double)each->plate.size);
    add_parameters(training, job, fit);
    add_scalar(training, "fit", "rows", (double)kiln_rows_or_zero(data));
    add_scalar(training, "fit", "step", fit ? (double)fit->step : KILN_LATE_STEP);
    add_scalar(training, "fit", "thinned", !fit || fit->by_chains);
    add_scalar(training, "fit", "precision", job->options.precision);
}

static kiln_status build_frozen(kiln_computation *plan, const kiln_job *job) {
    if (kiln_computation_begin(plan, &job->options, false, false) != KILN_OK) return KILN_FAILED;
    if (job->options.guide)
        kiln_tracer_run(plan->tracer, (kiln_run_spec){.model = job->options.guide});
    plan->model = kiln_tracer_run(plan->tracer, (kiln_run_spec){.model = job->options.model});
    if (!plan->model) return KILN_FAILED;
    plan->labelled = kiln_trace_log_joint(plan->model);
    return kiln_add_frozen_outputs(plan);
}

kiln_status kiln_add_frozen_outputs(kiln_computation *plan) {
    if (kiln_failed()) return KILN_FAILED;
    for (const kiln_frozen_value *each = plan->tracer->frozen; each; each = each->next)
        kiln_computation_add_output(plan, (kiln_output){.name = each->name}, each->value);
    return kiln_status_now();
}

kiln_values *kiln_compute_frozen(kiln_job job) {
    kiln_values *frozen = NULL;
    int64_t taken = 0;
    if (kiln_job_start(&job) == KILN_OK && kiln_job_run(&job, 1, NULL, &taken) == KILN_OK)
        frozen = kiln_job_outputs(&job);
    kiln_job_finish(&job);
    return frozen;
}

static void add_frozen(kiln_training *training, kiln_job unstarted, const kiln_optimized *fit) {
    kiln_values *computed = fit && fit->frozen ? NULL : kiln_compute_frozen(unstarted);
    const kiln_values *frozen = fit && fit->frozen ? fit->frozen : computed;
    for (int i = 0; i < kiln_values_count(frozen); i++)
        add_copy(training, "frozen", kiln_values_at(frozen, i));
    kiln_values_destroy(computed);
}

kiln_training *kiln_training_record(const kiln_run_options *options, const kiln_optimized *fit,
                                    const kiln_data *held) {
    kiln_warnings repeated = {0}; /* the fit has given them all */
    const kiln_job unstarted = {.options = *options,
                                .build = build_frozen,
                                .request = held,
                                .warnings = &repeated,
                                .parent = fit ? fit->job : NULL};
    kiln_job traced = unstarted;
    kiln_training *training = kiln_training_create();
    kiln_graph *graph = traced.first.graph = kiln_graph_create();
    KILN_IN_GRAPH(graph);
    if (training && graph && build_frozen(&traced.first, &traced) == KILN_OK) {
        add_model(training, &traced, fit);
        if (traced.first.output_count > 0 && !kiln_failed()) add_frozen(training, unstarted, fit);
    }
    kiln_graph_destroy(graph);
    kiln_warnings_free(&repeated);
    if (!kiln_failed()) return training;
    kiln_training_destroy(training);
    return NULL;
}
