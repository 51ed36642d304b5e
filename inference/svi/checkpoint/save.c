/* Gathering a fit's state from its workers, and writing it as a checkpoint. */
#include "inference/svi/checkpoint/checkpoint.h"

#include "base/float_environment.h"
#include "inference/results/fit_record.h"
#include "inference/results/folder/manifest.h"

#include <stdlib.h>

const char *kiln_checkpoint_kind(const kiln_job *job, int variable) {
    return variable < job->first.parameter_count ? "param" : "optimizer";
}

typedef struct contents {
    kiln_training *record; /* of the arrays and labels; NULL in the processes that do not write */
    json_object *metadata;
} contents;

static kiln_status gather_variables(kiln_job *job, kiln_training *record) {
    for (int i = 0; i < kiln_computation_variable_count(&job->first) && !kiln_failed(); i++) {
        kiln_named_variable each = kiln_computation_variable(&job->first, i);
        kiln_shape shape = kiln_job_shape(job, each.variable);
        double *values = record ? kiln_values_add_in(record->arrays, kiln_checkpoint_kind(job, i),
                                                     each.name, shape)
                                : kiln_doubles(kiln_shape_count(shape));
        if (values) kiln_job_read_variable(job, i, values);
        if (!record) free(values);
    }
    return kiln_status_now();
}

static void add_host_state(const kiln_svi *fit, kiln_training *record) {
    kiln_values *arrays = record->arrays;
    double numbers[KILN_STOPPING_NUMBERS];
    kiln_stopping_store(&fit->stopping, numbers);
    for (int i = 0; i < KILN_STOPPING_NUMBERS; i++)
        kiln_values_put(arrays, "schedule", kiln_stopping_names[i], (kiln_shape){0}, &numbers[i]);
    if (fit->stopping.config.averages)
        kiln_values_put(arrays, "schedule", "marks",
                        (kiln_shape){1, {kiln_drift_snapshot_size(&fit->job)}}, fit->midpoint);
    kiln_values_put(arrays, NULL, "losses", (kiln_shape){1, {fit->steps}}, fit->losses);
    for (int i = 0; i < kiln_values_count(fit->frozen); i++) {
        const kiln_value *value = kiln_values_at(fit->frozen, i);
        kiln_values_put(arrays, "frozen", value->name, kiln_value_shape(value), value->elements);
    }
    const kiln_tracer *tracer = fit->job.first.tracer;
    for (const kiln_coded_column *each = tracer->coded; each; each = each->next) {
        kiln_text *labels = kiln_training_add_levels(record, each->name);
        if (labels) kiln_text_add_labels(labels, kiln_tracer_labels(tracer, each->name));
    }
}

static kiln_status put_contents(FILE *stream, const void *context) {
    const contents *all = context;
    return kiln_training_put(stream, all->record, all->metadata);
}

static void free_contents(contents *all) {
    json_object_put(all->metadata);
    kiln_training_destroy(all->record);
}

/* Returns whether the workers did their part. The metadata is set if all went well. */
static bool gather(kiln_svi *fit, contents *all) {
    if (kiln_svi_survey_data(fit) != KILN_OK || gather_variables(&fit->job, all->record) != KILN_OK)
        return false;
    if (!all->record) return true;
    add_host_state(fit, all->record);
    all->metadata = kiln_checkpoint_metadata(fit);
    return true;
}

/* If the state was `gathered`, a failure is the first process's. */
static kiln_status save(kiln_svi *fit, const char *path, bool *gathered) {
    KILN_SCOPED_BY(free_contents)
    contents all = {.record = kiln_process_rank() == 0 ? kiln_training_create() : NULL};
    *gathered = gather(fit, &all);
    if (all.metadata)
        kiln_result_file_replace((kiln_folder_file){path, put_contents, &all},
                                 KILN_CHECKPOINT_FILE);
    return kiln_status_now();
}

char *kiln_checkpoint_bytes(kiln_svi *fit, size_t *size) {
    KILN_SCOPED_BY(free_contents) contents all = {.record = kiln_training_create()};
    if (!gather(fit, &all) || !all.metadata) return NULL;
    char *bytes = NULL;
    FILE *stream = open_memstream(&bytes, size);
    if (stream) put_contents(stream, &all);
    if (!stream || fclose(stream) != 0) kiln_fail_memory();
    if (!kiln_failed()) return bytes;
    free(bytes);
    return NULL;
}

kiln_status kiln_svi_save(kiln_svi *fit, const char *path) {
    KILN_DEFAULT_FENV;
    if (kiln_svi_begin_call(fit) != KILN_OK) return KILN_FAILED;
    if (!path) return kiln_fail("kiln_svi_save needs a path, not NULL");
    bool gathered = false;
    kiln_status status = save(fit, path, &gathered);
    if (!gathered || kiln_job_processes(&fit->job) == 1) return status;
    return kiln_processes_agree(status, 0, "checkpoints");
}

kiln_status kiln_svi_autosave(kiln_svi *fit) {
    bool gathered = false;
    if (save(fit, fit->options.checkpoint, &gathered) == KILN_OK || !gathered)
        return kiln_status_now();
    char cause[KILN_ERROR_BYTES];
    snprintf(cause, sizeof cause, "%s", kiln_error());
    kiln_error_clear();
    return kiln_warn(&fit->warnings, "%s; the fit goes on, and any earlier checkpoint is kept",
                     cause);
}
