/* Gathering a fit's state from its workers, and writing it as a checkpoint. */
#include "inference/svi/checkpoint/checkpoint.h"

#include "base/float_environment.h"
#include "inference/results/fingerprint.h"
#include "inference/results/folder/manifest.h"
#include "inference/svi/drift.h"
#include "inference/svi/objectives/elbo.h"
#include "ppl/data/levels.h"

#include <stdlib.h>
#include <string.h>

void kiln_checkpoint_name(const kiln_job *job, int variable, kiln_text *name) {
    kiln_text_add(name, "%s/%s", variable < job->first.parameter_count ? "param" : "optimizer",
                  kiln_computation_variable(&job->first, variable).name);
}

kiln_status kiln_checkpoint_labels(const kiln_svi *fit, const char *column, kiln_text *labels) {
    kiln_text_add_labels(labels, kiln_tracer_labels(fit->job.first.tracer, column));
    return kiln_status_now();
}

/* ---- Frozen values ---- */

static kiln_status build_frozen(kiln_computation *plan, const kiln_job *job) {
    plan->labelled = kiln_elbo_loss(plan, job, (kiln_elbo_spec){.particles = 1});
    if (kiln_failed()) return KILN_FAILED;
    for (const kiln_frozen_value *each = plan->tracer->frozen; each; each = each->next)
        kiln_computation_add_output(plan, (kiln_output){.name = each->name}, each->value);
    return kiln_status_now();
}

/* The workers compute them, so that each reads only its own rows. */
static kiln_status find_frozen(kiln_svi *fit) {
    if (fit->frozen || !fit->job.first.tracer->frozen) return KILN_OK;
    kiln_job job = kiln_svi_child_job(fit, build_frozen);
    int64_t taken = 0;
    if (kiln_job_start(&job) == KILN_OK && kiln_job_run(&job, 1, NULL, &taken) == KILN_OK)
        fit->frozen = kiln_job_outputs(&job);
    kiln_job_finish(&job);
    return kiln_status_now();
}

kiln_status kiln_svi_survey_data(kiln_svi *fit) {
    return find_frozen(fit) == KILN_OK ? kiln_svi_find_fingerprints(fit) : KILN_FAILED;
}

/* ---- The contents ---- */

/* It owns the arrays' names and values. */
typedef struct contents {
    json_object *metadata;
    kiln_stored *arrays;
    int count;
} contents;

static void free_contents(contents *all) {
    for (int i = 0; i < all->count; i++) {
        free((void *)all->arrays[i].name);
        free((void *)all->arrays[i].values);
    }
    free(all->arrays);
    json_object_put(all->metadata);
}

/* Takes over the name and the values, even on failure. */
static void adopt(contents *all, kiln_text name, kiln_dtype dtype, kiln_shape shape, void *values) {
    kiln_stored *arrays = realloc(all->arrays, (all->count + 1) * sizeof *arrays);
    if (!arrays) {
        kiln_fail_memory();
        kiln_text_free(&name);
        free(values);
        return;
    }
    all->arrays = arrays;
    arrays[all->count++] =
        (kiln_stored){.name = name.chars, .dtype = dtype, .shape = shape, .values = values};
}

static void add_copy(contents *all, const char *kind, const char *name, kiln_shape shape,
                     const double *values) {
    kiln_text whole = {0};
    kiln_text_add(&whole, "%s%s", kind, name);
    int64_t count = kiln_shape_count(shape);
    double *copy = kiln_doubles(count);
    if (copy && count > 0) memcpy(copy, values, count * sizeof *copy);
    adopt(all, whole, KILN_F64, shape, copy);
}

/* Every process takes part, but only the one that writes keeps what it gets. */
static kiln_status gather_variables(kiln_svi *fit, contents *all) {
    kiln_job *job = &fit->job;
    for (int i = 0; i < kiln_computation_variable_count(&job->first) && !kiln_failed(); i++) {
        kiln_shape shape = kiln_job_shape(job, kiln_computation_variable(&job->first, i).variable);
        double *values = kiln_doubles(kiln_shape_count(shape));
        if (!values || kiln_job_read_variable(job, i, values) != KILN_OK ||
            kiln_process_rank() != 0) {
            free(values);
            continue;
        }
        kiln_text name = {0};
        kiln_checkpoint_name(job, i, &name);
        adopt(all, name, KILN_F64, shape, values);
    }
    return kiln_status_now();
}

static void add_schedule(contents *all, const kiln_schedule *schedule) {
    double numbers[KILN_SCHEDULE_NUMBERS];
    kiln_schedule_store(schedule, numbers);
    for (int i = 0; i < KILN_SCHEDULE_NUMBERS; i++)
        add_copy(all, "schedule/", kiln_schedule_names[i], (kiln_shape){0}, &numbers[i]);
}

/* The labels come last, since bytes would leave numbers after them out of alignment. */
static void add_host_state(const kiln_svi *fit, contents *all) {
    add_schedule(all, &fit->schedule);
    if (fit->schedule.pace.averages)
        add_copy(all, "schedule/", "marks", (kiln_shape){1, {kiln_drift_mark_count(&fit->job)}},
                 fit->marks);
    add_copy(all, "losses", "", (kiln_shape){1, {fit->steps}}, fit->losses);
    for (int i = 0; i < kiln_values_count(fit->frozen); i++) {
        const kiln_value *value = kiln_values_at(fit->frozen, i);
        add_copy(all, "frozen/", value->name, kiln_value_shape(value), value->elements);
    }
    for (const kiln_coded_column *each = fit->job.first.tracer->coded; each; each = each->next) {
        kiln_text name = {0}, labels = {0};
        kiln_text_add(&name, "levels/%s", each->name);
        kiln_checkpoint_labels(fit, each->name, &labels);
        adopt(all, name, KILN_U8, (kiln_shape){1, {(int64_t)labels.length}}, labels.chars);
    }
    all->metadata = kiln_checkpoint_metadata(fit);
}

/* ---- Writing ---- */

static kiln_status put_contents(FILE *stream, const void *context) {
    const contents *all = context;
    return kiln_safetensors_put(stream, all->metadata, all->arrays, all->count, true);
}

/* `gathered` tells whether the workers did their part, so that a failure is the first process's. */
static kiln_status save(kiln_svi *fit, const char *path, bool *gathered) {
    contents all = {0};
    *gathered = kiln_svi_survey_data(fit) == KILN_OK && gather_variables(fit, &all) == KILN_OK;
    if (*gathered && kiln_process_rank() == 0) {
        add_host_state(fit, &all);
        if (!kiln_failed())
            kiln_result_file_replace((kiln_folder_file){path, put_contents, &all},
                                     KILN_CHECKPOINT_FILE);
    }
    free_contents(&all);
    return kiln_status_now();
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

kiln_status kiln_svi_save_in_passing(kiln_svi *fit) {
    bool gathered = false;
    if (save(fit, fit->options.checkpoint, &gathered) == KILN_OK || !gathered)
        return kiln_status_now();
    char cause[KILN_ERROR_BYTES];
    snprintf(cause, sizeof cause, "%s", kiln_error());
    kiln_error_clear();
    return kiln_warn(&fit->warnings, "%s; the fit goes on, and any earlier checkpoint is kept",
                     cause);
}
