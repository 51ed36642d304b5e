/* Finding out whether a fit's data is that of its checkpoint. */
#include "inference/svi/checkpoint/checkpoint.h"

#include "inference/predict/record_fit.h"
#include "inference/results/fingerprint.h"
#include "inference/results/fit_record.h"
#include "inference/svi/objectives/elbo.h"

#include <limits.h>
#include <math.h>
#include <string.h>

static const uint64_t modulus = UINT64_C(1) << 40; /* so that doubles add those of processes */

static kiln_text key_of(const kiln_column_read *read) {
    kiln_text key = {0};
    kiln_text_add(&key, "data/%s/%s", kiln_column_kinds[read->use], read->name);
    return key;
}

static void add_print(kiln_values *prints, const kiln_svi *fit, const kiln_column_read *read) {
    KILN_SCOPED_TEXT key = key_of(read);
    const kiln_data_array *array = kiln_data_find(fit->options.data, read->name);
    kiln_coding coding = {0};
    double *print = NULL;
    if (array && (read->use == KILN_AS_CODES ? kiln_data_labels(array, false, &coding)
                                             : kiln_data_numbers(array, &coding.codes)) == KILN_OK)
        print = kiln_values_add(prints, kiln_text_string(&key), (kiln_shape){0});
    if (!print) return;
    /* Each process reads only its part of a mapped file. */
    int64_t parts = kiln_job_processes(&fit->job), part = parts > 1 ? kiln_process_rank() : 0;
    int64_t count = kiln_shape_count(kiln_data_shape(array)), first = count * part / parts;
    int64_t length = count * (part + 1) / parts - first;
    uint64_t own = kiln_fingerprint_elements(coding.codes, first, length);
    if (coding.first_gap) own += 3 * kiln_fingerprint_elements(coding.gaps, first, length);
    *print = (double)(own % modulus);
    if (parts > 1) kiln_team_sum_processes(fit->job.team, print, 1);
    *print = fmod(*print, (double)modulus);
}

static kiln_status find_fingerprints(kiln_svi *fit) {
    if (fit->fingerprints) return KILN_OK;
    kiln_values *prints = kiln_values_create();
    KILN_SCOPED const kiln_column_read **reads = kiln_tracer_columns(fit->job.first.tracer);
    for (int i = 0; reads && reads[i] && !kiln_failed(); i++) add_print(prints, fit, reads[i]);
    fit->fingerprints = kiln_values_unless_failed(prints);
    return kiln_status_now();
}

static kiln_status build_frozen(kiln_computation *plan, const kiln_job *job) {
    plan->labelled = kiln_elbo_loss(plan, job, (kiln_elbo_spec){.particles = 1});
    return kiln_add_frozen_outputs(plan);
}

kiln_status kiln_svi_survey_data(kiln_svi *fit) {
    if (!fit->frozen && fit->job.first.tracer->frozen &&
        !(fit->frozen = kiln_compute_frozen(kiln_svi_child_job(fit, build_frozen))))
        return KILN_FAILED;
    return find_fingerprints(fit);
}

/* ---- Comparing ---- */

/* Kiln 0.1.0 kept fingerprints only in the record of the training. NULL if there is none. */
static kiln_training *training_beside(const char *checkpoint) {
    const char *slash = strrchr(checkpoint, '/');
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%.*s" KILN_TRAINING_FILE,
             slash ? (int)(slash + 1 - checkpoint) : 0, checkpoint);
    kiln_training *training = kiln_training_read(path);
    kiln_error_clear();
    return training;
}

static bool differs_from_training(const kiln_training *training, const kiln_svi *fit,
                                  const kiln_column_read *read) {
    const kiln_value *entry =
        training ? kiln_training_find(training, kiln_column_kinds[read->use], read->name) : NULL;
    const kiln_data_array *array = entry ? kiln_data_find(fit->options.data, read->name) : NULL;
    double print = 0;
    const kiln_tracer *tracer = fit->job.first.tracer;
    KILN_IN_GRAPH(tracer->graph);
    kiln_reading reading = kiln_reading_of(
        tracer, read->use == KILN_AS_CODES ? kiln_tracer_find_coded(tracer, read->name) : NULL);
    return array && kiln_fingerprint(array, read->use, reading, &print) == KILN_OK &&
           print != entry->elements[0];
}

/* Another precision rounds the data, and other workers the sums. */
static bool is_about(double a, double b) {
    return a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= 1e-6 + 1e-4 * fabs(b);
}

static const char *changed_frozen(const kiln_sealed_file *saved, const kiln_svi *fit) {
    for (int i = 0; i < kiln_values_count(fit->frozen); i++) {
        const kiln_value *value = kiln_values_at(fit->frozen, i);
        const kiln_stored *array = kiln_sealed_find(saved, "frozen/", value->name);
        if (!kiln_stored_has_reals(array, kiln_value_shape(value))) return value->name;
        for (int64_t at = 0; at < value->element_count; at++)
            if (!is_about(kiln_stored_real(array, at), value->elements[at])) return value->name;
    }
    return NULL;
}

const char *kiln_checkpoint_changed_data(const kiln_sealed_file *saved, const kiln_svi *fit,
                                         json_object *own) {
    const char *changed = changed_frozen(saved, fit);
    kiln_training *training = NULL;
    bool sought = false;
    for (const kiln_column_read *read = fit->job.first.tracer->reads;
         read && !changed && !kiln_failed(); read = read->next) {
        KILN_SCOPED_TEXT key = key_of(read);
        json_object *before = json_object_object_get(saved->file.metadata, kiln_text_string(&key));
        if (!before && !sought && !kiln_failed()) {
            training = training_beside(saved->path);
            sought = true;
        }
        if (before ? !json_object_equal(before, json_object_object_get(own, kiln_text_string(&key)))
                   : differs_from_training(training, fit, read))
            changed = read->name;
    }
    kiln_training_destroy(training);
    return changed;
}
