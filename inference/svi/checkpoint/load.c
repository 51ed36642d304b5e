/* Creating a fit from a checkpoint. */
#include "inference/svi/checkpoint/checkpoint.h"

#include "base/float_environment.h"
#include "inference/results/settings.h"
#include "inference/svi/guides/autoguide.h"
#include "inference/svi/objectives/elbo.h"
#include "inference/svi/optimizers/optimizer.h"
#include "io/text/cells.h"
#include "ppl/core/levels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Settings ---- */

/* The objective decides which variables there are, and what the losses so far mean. */
static kiln_status fill_in_objective(const kiln_sealed_file *saved, kiln_svi_options *options) {
    const char *objective = kiln_metadata_get(saved->file.metadata, "objective");
    uint64_t samples = 0;
    if (objective && kiln_sealed_whole(saved, "importance_samples", INT32_MAX, &samples) != KILN_OK)
        return KILN_FAILED;
    if (!objective) objective = KILN_SAMPLED_ELBO;
    if (options->objective && strcmp(options->objective, objective) != 0)
        return kiln_fail("cannot resume from %s: the objective is \"%.40s\" there, but \"%s\" here",
                         saved->path, objective, options->objective);
    options->objective = objective;
    if (!options->importance_samples) options->importance_samples = (int)samples;
    return KILN_OK;
}

static kiln_status adopt_settings(const kiln_sealed_file *saved, kiln_svi_options *options) {
    json_object *metadata = saved->file.metadata;
    const char *optimizer = kiln_metadata_get(metadata, "optimizer");
    if (!options->optimizer && optimizer && strcmp(optimizer, KILN_DEFAULT_OPTIMIZER) != 0)
        options->optimizer = optimizer;
    const kiln_svi_options given = *options;
    for (int i = 0; kiln_setting_name(i); i++) {
        const char *text = kiln_metadata_get(metadata, kiln_setting_name(i));
        if (text && !kiln_setting_adopt(i, options, text))
            return kiln_fail("%s is damaged: it has no valid %s", saved->path,
                             kiln_setting_name(i));
    }
    const char *schedule = kiln_metadata_get(metadata, "schedule");
    if (given.schedule && schedule && strcmp(given.schedule, schedule) != 0) {
        options->decay_steps = given.decay_steps;
        options->final_rate = given.final_rate;
    }
    return KILN_OK;
}

/* An option that is left out takes the checkpoint's value. */
static kiln_status fill_in_options(const kiln_sealed_file *saved, kiln_svi_options *options) {
    uint64_t seed = 0, precision = 0;
    if (kiln_sealed_whole(saved, "seed", UINT64_MAX, &seed) != KILN_OK ||
        kiln_sealed_whole(saved, "precision", INT32_MAX, &precision) != KILN_OK ||
        adopt_settings(saved, options) != KILN_OK)
        return KILN_FAILED;
    if (options->seed && options->seed != seed)
        return kiln_fail("cannot resume from %s: its seed is %" PRIu64 ", not %" PRIu64
                         "; leave the seed out",
                         saved->path, seed, options->seed);
    options->seed = seed;
    if (fill_in_objective(saved, options) != KILN_OK) return KILN_FAILED;
    if (!options->precision && !kiln_metadata_get(saved->file.metadata, "may_widen"))
        options->precision = (int)precision;
    options->warm_start = NULL;
    options->warm_fit = NULL;
    if (!options->auto_guide && !options->guide)
        options->auto_guide = kiln_metadata_get(saved->file.metadata, "auto_guide");
    bool automatic =
        !options->guide && (!options->auto_guide || !strcmp(options->auto_guide, "auto"));
    if (automatic && !kiln_metadata_get(saved->file.metadata, KILN_MULTILEVEL_KEY))
        options->auto_guide = KILN_UNSTRUCTURED;
    return KILN_OK;
}

/* ---- Arrays ---- */

static bool begins(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* NULL, with an error, unless the checkpoint has the job's variable in its shape. The first
 * checkpoints had no averages: their parameters are the iterates, and they lack the state that came
 * with those, which is no error. */
static const kiln_stored *find_variable(const kiln_sealed_file *saved, const kiln_job *job,
                                        int index) {
    const char *own = kiln_computation_variable(&job->first, index).name;
    bool early = index >= job->first.parameter_count &&
                 !kiln_sealed_find(saved, "optimizer/", KILN_AVERAGE_FROM);
    if (early && (begins(own, KILN_UNIT) || begins(own, KILN_AVERAGE_FROM))) return NULL;
    KILN_SCOPED_TEXT name = {0};
    if (early && begins(own, KILN_ITERATE))
        kiln_text_add(&name, "param/%s", own + strlen(KILN_ITERATE));
    else
        kiln_text_add(&name, "%s/%s", kiln_checkpoint_kind(job, index), own);
    const kiln_stored *array = kiln_safetensors_find(&saved->file, kiln_text_string(&name));
    kiln_shape shape = kiln_job_shape(job, kiln_computation_variable(&job->first, index).variable);
    if (!kiln_stored_has_reals(array, shape))
        kiln_fail("it is of another model or guide: it has no real array '%s' of shape %s",
                  kiln_text_string(&name), kiln_shape_format(shape).chars);
    return kiln_failed() ? NULL : array;
}

/* ---- Checking ---- */

/* Both lists end each label in a NUL. Returns the position of the first label that differs. */
static size_t first_other_label(const char *a, const char *b, size_t length) {
    size_t start = 0;
    for (size_t at = 0; at < length && a[at] == b[at]; at++)
        if (!a[at]) start = at + 1;
    return start;
}

static kiln_excerpt label_at(const char *labels, size_t length, size_t at) {
    if (at >= length) return kiln_string_excerpt("");
    return kiln_excerpt_of(labels + at, strnlen(labels + at, length - at));
}

/* A group's parameters would silently go to another group if its code changed. */
static void check_levels(const kiln_sealed_file *saved, const kiln_svi *fit, const char *column) {
    const kiln_stored *array = kiln_sealed_find(saved, "levels/", column);
    KILN_SCOPED_TEXT own = {0};
    kiln_text_add_labels(&own, kiln_tracer_labels(fit->job.first.tracer, column));
    if (!array || array->dtype != KILN_U8) {
        kiln_fail("it is of another model: it has no levels of '%s'", column);
    } else if (!own.failed) {
        size_t length = (size_t)kiln_shape_count(array->shape);
        size_t at =
            first_other_label(array->values, own.chars, length < own.length ? length : own.length);
        if (at < length || at < own.length)
            kiln_fail("it is of other data: the levels of '%s' have '%s' there, where they have "
                      "'%s' here",
                      column, label_at(array->values, length, at).chars,
                      label_at(own.chars, own.length, at).chars);
    }
}

static kiln_status check_belongs(const kiln_sealed_file *saved, const kiln_svi *fit,
                                 json_object *own) {
    const kiln_computation *plan = &fit->job.first;
    kiln_checkpoint_compare(saved->file.metadata, own);
    for (const kiln_coded_column *each = plan->tracer->coded; each; each = each->next)
        check_levels(saved, fit, each->name);
    for (int i = 0; i < kiln_computation_variable_count(plan); i++)
        find_variable(saved, &fit->job, i);
    if (!kiln_failed()) return KILN_OK;
    kiln_error_prepend("cannot resume from %s: ", saved->path);
    return KILN_FAILED;
}

static bool differ(const kiln_sealed_file *saved, json_object *own, const char *key) {
    return !json_object_equal(json_object_object_get(saved->file.metadata, key),
                              json_object_object_get(own, key));
}

/* Changes that leave the parameters their meaning, but after which the old losses show nothing
 * about convergence. The hash of the formulas cannot refuse a file: it changes with Kiln too. */
static kiln_status heed_changes(const kiln_sealed_file *saved, kiln_svi *fit, json_object *own) {
    const char *datum = kiln_checkpoint_changed_data(saved, fit, own);
    fit->facts.data_changed = datum != NULL;
    bool formulas = differ(saved, own, "formulas");
    if (datum)
        kiln_warn(&fit->warnings,
                  "the data has changed since %s was written: '%s' is not as it was", saved->path,
                  datum);
    if (formulas)
        kiln_warn(&fit->warnings,
                  "%s has this model's sites, but came from other formulas or another version of "
                  "Kiln; the fit goes on from its parameters",
                  saved->path);
    bool changed = datum || formulas;
    /* The optimum may now be far away, and a learning rate that has decayed would never get there.
     */
    if (changed) fit->stopping = kiln_stopping_make(fit->stopping.config);
    for (int i = 0; kiln_setting_name(i); i++) changed |= differ(saved, own, kiln_setting_name(i));
    if (changed) kiln_stopping_reopen(&fit->stopping, fit->steps);
    return kiln_status_now();
}

/* ---- Restoring ---- */

/* Whether the checkpoint has a column of dates whose levels are not in order of time. */
static bool has_dates_as_text(const kiln_sealed_file *saved, const kiln_data *data) {
    bool found = false;
    for (int i = 0; i < saved->file.count && !found; i++) {
        const kiln_stored *kept = &saved->file.arrays[i];
        if (!begins(kept->name, "levels/") || kept->dtype != KILN_U8) continue;
        const kiln_data_array *array = kiln_data_find(data, kept->name + strlen("levels/"));
        kiln_coding own;
        KILN_SCOPED_TEXT labels = {0};
        if (array && kiln_data_codes(array, &own) == KILN_OK && own.by_time)
            kiln_text_add_labels(&labels, (kiln_label_list){own.labels, own.levels});
        found = labels.length > 0 && (int64_t)labels.length == kiln_shape_count(kept->shape) &&
                memcmp(labels.chars, kept->values, labels.length) != 0;
        kiln_error_clear(); /* the model meets the fault again, if it needs the array */
    }
    return found;
}

static kiln_status restore_host_state(const kiln_sealed_file *saved, kiln_svi *fit) {
    uint64_t step = 0;
    if (kiln_sealed_whole(saved, "step", INT64_MAX, &step) != KILN_OK) return KILN_FAILED;
    const kiln_stored *losses = kiln_sealed_find(saved, "losses", "");
    if (!kiln_stored_has_reals(losses, (kiln_shape){1, {(int64_t)step}}))
        return kiln_fail("%s is damaged: it lacks a loss for each step", saved->path);
    double numbers[KILN_STOPPING_NUMBERS];
    for (int i = 0; i < KILN_STOPPING_NUMBERS; i++) {
        const kiln_stored *number = kiln_sealed_find(saved, "schedule/", kiln_stopping_names[i]);
        numbers[i] =
            kiln_stored_has_reals(number, (kiln_shape){0}) ? kiln_stored_real(number, 0) : NAN;
    }
    if (!kiln_stopping_restore(&fit->stopping, numbers, (int64_t)step))
        return kiln_fail("%s is damaged: it has no valid schedule", saved->path);
    const kiln_stored *midpoint = kiln_sealed_find(saved, "schedule/", "marks");
    int64_t count = fit->stopping.config.averages ? kiln_drift_snapshot_size(&fit->job) : 0;
    if (kiln_stored_has_reals(midpoint, (kiln_shape){1, {count}}))
        for (int64_t i = 0; i < count; i++) fit->midpoint[i] = kiln_stored_real(midpoint, i);
    fit->losses = kiln_stored_reals(losses);
    fit->steps = fit->capacity = (int64_t)step;
    return kiln_status_now();
}

static kiln_status restore_workers(const kiln_sealed_file *saved, kiln_svi *fit) {
    kiln_job *job = &fit->job;
    kiln_job_set_step(job, fit->steps);
    for (int i = 0; i < kiln_computation_variable_count(&job->first) && !kiln_failed(); i++) {
        const kiln_stored *array = find_variable(saved, job, i);
        KILN_SCOPED double *values = array ? kiln_stored_reals(array) : NULL;
        if (values) kiln_job_write_variable(job, i, values);
    }
    return kiln_failed() ? KILN_FAILED : kiln_svi_set_scalars(fit);
}

static kiln_status restore(const kiln_sealed_file *saved, kiln_svi *fit) {
    json_object *own = kiln_svi_survey_data(fit) == KILN_OK ? kiln_checkpoint_metadata(fit) : NULL;
    if (own && check_belongs(saved, fit, own) == KILN_OK &&
        restore_host_state(saved, fit) == KILN_OK)
        heed_changes(saved, fit, own);
    json_object_put(own);
    if (kiln_processes_agree(kiln_status_now(), 0, "checkpoints") != KILN_OK) return KILN_FAILED;
    return restore_workers(saved, fit);
}

kiln_svi *kiln_svi_load_with(const char *path, const kiln_svi_options *options) {
    KILN_DEFAULT_FENV;
    /* Processes that fit alone do not wait in kiln_svi_save, so the first may still be writing. */
    if (kiln_begin_call() != KILN_OK || kiln_processes_agree(KILN_OK, 0, "checkpoints") != KILN_OK)
        return NULL;
    KILN_SCOPED_BY(kiln_sealed_close) kiln_sealed_file saved = {.path = path};
    kiln_svi_options given;
    if (kiln_options_copy(&given, sizeof given, options) == KILN_OK &&
        kiln_sealed_open(&saved, KILN_CHECKPOINT_FORMAT) == KILN_OK)
        fill_in_options(&saved, &given);
    given.struct_size = sizeof given;
    kiln_svi *fit = NULL;
    kiln_data *view = NULL;
    if (!kiln_failed() && has_dates_as_text(&saved, given.data))
        given.data = view = kiln_data_view_dates_as_text(given.data);
    if (kiln_processes_agree(kiln_status_now(), saved.checksum, "checkpoints") == KILN_OK)
        fit = kiln_svi_create_unstarted(&given,
                                        !kiln_metadata_get(saved.file.metadata, "implied_bounds"));
    if (fit) fit->view = view;
    if (fit) fit->has_rivals = kiln_metadata_get(saved.file.metadata, "several_modes") != NULL;
    if (!fit) free(view);
    if (fit && restore(&saved, fit) != KILN_OK) {
        kiln_svi_destroy(fit);
        fit = NULL;
    }
    return fit;
}
