/* Creating a fit from a checkpoint. */
#include "inference/checkpoint.h"

#include "inference/elbo.h"
#include "inference/drift.h"
#include "inference/optimizer.h"
#include "inference/settings.h"
#include "io/cells.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct checkpoint {
    const char *path;
    kiln_mapping mapping;
    kiln_safetensors file;
    uint32_t checksum;
} checkpoint;

/* ---- The file and its settings ---- */

static kiln_status read_whole(const checkpoint *saved, const char *key, uint64_t most,
                              uint64_t *value) {
    const char *text = kiln_metadata_get(saved->file.metadata, key);
    bool digits = text && *text && !text[strspn(text, "0123456789")];
    errno = 0;
    *value = digits ? strtoull(text, NULL, 10) : 0;
    if (digits && errno == 0 && *value <= most) return KILN_OK;
    return kiln_fail("%s is damaged: it has no valid %s", saved->path, key);
}

static kiln_status open_checkpoint(checkpoint *saved) {
    const char *path = saved->path;
    if (!path) return kiln_fail("kiln_svi_load needs a path, not NULL");
    if (kiln_mapping_open(path, &saved->mapping) != KILN_OK ||
        kiln_safetensors_parse(path, saved->mapping, &saved->file) != KILN_OK)
        return KILN_FAILED;
    const char *format = kiln_metadata_get(saved->file.metadata, "format");
    if (!format || strcmp(format, KILN_CHECKPOINT_FORMAT) != 0)
        return kiln_fail("%s is not the checkpoint of a Kiln fit", path);
    uint64_t version = 0;
    if (read_whole(saved, "format_version", INT32_MAX, &version) != KILN_OK) return KILN_FAILED;
    if (version > KILN_CHECKPOINT_VERSION)
        return kiln_fail("%s has format version %" PRIu64 ", but Kiln %s reads up to version %d; "
                         "use a newer Kiln",
                         path, version, KILN_VERSION, KILN_CHECKPOINT_VERSION);
    if (!kiln_safetensors_is_intact(saved->mapping, &saved->checksum))
        return kiln_fail("%s is damaged: its contents do not match its checksum", path);
    return KILN_OK;
}

/* The objective decides which variables there are, and what the losses so far mean. */
static kiln_status fill_in_objective(const checkpoint *saved, kiln_svi_options *options) {
    const char *objective = kiln_metadata_get(saved->file.metadata, "objective");
    uint64_t samples = 0;
    if (objective && read_whole(saved, "importance_samples", INT32_MAX, &samples) != KILN_OK)
        return KILN_FAILED;
    if (!objective) objective = KILN_SAMPLED_ELBO;
    if (options->objective && strcmp(options->objective, objective) != 0)
        return kiln_fail("cannot resume from %s: the objective is \"%.40s\" there, but \"%s\" here",
                         saved->path, objective, options->objective);
    options->objective = objective;
    if (!options->importance_samples) options->importance_samples = (int)samples;
    return KILN_OK;
}

static kiln_status adopt_settings(const checkpoint *saved, kiln_svi_options *options) {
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
static kiln_status fill_in_options(const checkpoint *saved, kiln_svi_options *options) {
    uint64_t seed = 0, precision = 0;
    if (read_whole(saved, "seed", UINT64_MAX, &seed) != KILN_OK ||
        read_whole(saved, "precision", INT32_MAX, &precision) != KILN_OK ||
        adopt_settings(saved, options) != KILN_OK)
        return KILN_FAILED;
    if (options->seed && options->seed != seed)
        return kiln_fail("cannot resume from %s: its seed is %" PRIu64 ", not %" PRIu64
                         "; leave the seed out",
                         saved->path, seed, options->seed);
    options->seed = seed;
    if (fill_in_objective(saved, options) != KILN_OK) return KILN_FAILED;
    if (!options->precision) options->precision = (int)precision;
    options->warm_start = NULL;
    if (!options->auto_guide && !options->guide)
        options->auto_guide = kiln_metadata_get(saved->file.metadata, "auto_guide");
    return KILN_OK;
}

/* ---- Arrays ---- */

/* NULL, and no error unless memory ran out, if there is none. */
static const kiln_stored *find(const checkpoint *saved, const char *kind, const char *name) {
    kiln_text whole = {0};
    kiln_text_add(&whole, "%s%s", kind, name);
    const kiln_stored *array = kiln_safetensors_find(&saved->file, kiln_text_string(&whole));
    kiln_text_free(&whole);
    return array;
}

static bool holds_reals(const kiln_stored *array, kiln_shape shape) {
    return array && (array->dtype == KILN_F64 || array->dtype == KILN_F32) &&
           kiln_shape_equal(array->shape, shape);
}

static double real_at(const kiln_stored *array, int64_t position) {
    const char *at = (const char *)array->values + position * kiln_dtype_bytes(array->dtype);
    double wide = 0;
    float narrow = 0;
    if (array->dtype == KILN_F64) return memcpy(&wide, at, sizeof wide), wide;
    return memcpy(&narrow, at, sizeof narrow), narrow;
}

/* The caller frees them; NULL on failure. */
static double *reals_of(const kiln_stored *array) {
    int64_t count = kiln_shape_count(array->shape);
    double *reals = kiln_doubles(count);
    for (int64_t i = 0; reals && i < count; i++) reals[i] = real_at(array, i);
    return reals;
}

static bool begins(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* NULL, with an error, unless the checkpoint has the job's variable in its shape. The first
 * checkpoints had no averages: their parameters are the iterates, and they lack the other memories
 * that came with those, which is no error. */
static const kiln_stored *find_variable(const checkpoint *saved, const kiln_job *job, int index) {
    const char *own = kiln_plan_variable(&job->first, index).name;
    bool early =
        index >= job->first.parameter_count && !find(saved, "optimizer/", KILN_AVERAGE_FROM);
    if (early && (begins(own, KILN_UNIT) || begins(own, KILN_AVERAGE_FROM))) return NULL;
    kiln_text name = {0};
    if (early && begins(own, KILN_ITERATE))
        kiln_text_add(&name, "param/%s", own + strlen(KILN_ITERATE));
    else
        kiln_checkpoint_name(job, index, &name);
    const kiln_stored *array = kiln_safetensors_find(&saved->file, kiln_text_string(&name));
    kiln_shape shape = kiln_job_shape(job, kiln_plan_variable(&job->first, index).variable);
    if (!holds_reals(array, shape))
        kiln_fail("it is of another model or guide: it has no real array '%s' of shape %s",
                  kiln_text_string(&name), kiln_shape_format(shape).chars);
    kiln_text_free(&name);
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
    return kiln_cell_excerpt(
        (kiln_cell){.chars = labels + at, .length = strnlen(labels + at, length - at)});
}

/* A group's parameters would silently go to another group if its code changed. */
static void check_levels(const checkpoint *saved, const kiln_svi *fit, const char *column) {
    const kiln_stored *array = find(saved, "levels/", column);
    kiln_text own = {0};
    if (!array || array->dtype != KILN_U8) {
        kiln_fail("it is of another model: it has no levels of '%s'", column);
    } else if (kiln_checkpoint_labels(fit, column, &own) == KILN_OK) {
        size_t length = (size_t)kiln_shape_count(array->shape);
        size_t at =
            first_other_label(array->values, own.chars, length < own.length ? length : own.length);
        if (at < length || at < own.length)
            kiln_fail("it is of other data: the levels of '%s' have '%s' there, where they have "
                      "'%s' here",
                      column, label_at(array->values, length, at).chars,
                      label_at(own.chars, own.length, at).chars);
    }
    kiln_text_free(&own);
}

static kiln_status check_belongs(const checkpoint *saved, const kiln_svi *fit, json_object *own) {
    const kiln_plan *plan = &fit->job.first;
    kiln_checkpoint_compare(saved->file.metadata, own);
    for (const kiln_coded_column *each = plan->tracer->coded; each; each = each->next)
        check_levels(saved, fit, each->name);
    for (int i = 0; i < kiln_plan_variable_count(plan); i++) find_variable(saved, &fit->job, i);
    if (!kiln_failed()) return KILN_OK;
    kiln_error_prepend("cannot resume from %s: ", saved->path);
    return KILN_FAILED;
}

/* Another precision rounds the data, and other workers the sums. */
static bool is_about(double a, double b) {
    return a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= 1e-6 + 1e-4 * fabs(b);
}

/* The first of the fit's frozen values that is not as it was, or NULL. */
static const char *changed_frozen(const checkpoint *saved, const kiln_svi *fit) {
    for (int i = 0; i < kiln_values_count(fit->frozen); i++) {
        const kiln_value *value = kiln_values_at(fit->frozen, i);
        const kiln_stored *array = find(saved, "frozen/", value->name);
        if (!holds_reals(array, kiln_value_shape(value))) return value->name;
        for (int64_t at = 0; at < value->element_count; at++)
            if (!is_about(real_at(array, at), value->elements[at])) return value->name;
    }
    return NULL;
}

static bool differ(const checkpoint *saved, json_object *own, const char *key) {
    return !json_object_equal(json_object_object_get(saved->file.metadata, key),
                              json_object_object_get(own, key));
}

/* Changes that leave the parameters their meaning, but after which the old losses show nothing
 * about convergence. The hash of the formulas cannot refuse a file: it changes with Kiln too. */
static kiln_status heed_changes(const checkpoint *saved, kiln_svi *fit, json_object *own) {
    const char *frozen = changed_frozen(saved, fit);
    bool formulas = differ(saved, own, "formulas");
    if (frozen)
        kiln_warn(&fit->warnings,
                  "the data has changed since %s was written: '%s' is not as it was", saved->path,
                  frozen);
    if (formulas)
        kiln_warn(&fit->warnings,
                  "%s has this model's sites, but came from other formulas or another version of "
                  "Kiln; the fit goes on from its parameters",
                  saved->path);
    bool changed = frozen || formulas;
    for (int i = 0; kiln_setting_name(i); i++) changed |= differ(saved, own, kiln_setting_name(i));
    if (changed) kiln_schedule_reopen(&fit->schedule, fit->steps);
    return kiln_status_now();
}

/* ---- Restoring ---- */

static kiln_status restore_host_state(const checkpoint *saved, kiln_svi *fit) {
    uint64_t step = 0;
    if (read_whole(saved, "step", INT64_MAX, &step) != KILN_OK) return KILN_FAILED;
    const kiln_stored *losses = find(saved, "losses", "");
    if (!holds_reals(losses, (kiln_shape){1, {(int64_t)step}}))
        return kiln_fail("%s is damaged: it lacks a loss for each step", saved->path);
    double numbers[KILN_SCHEDULE_NUMBERS];
    for (int i = 0; i < KILN_SCHEDULE_NUMBERS; i++) {
        const kiln_stored *number = find(saved, "schedule/", kiln_schedule_names[i]);
        numbers[i] = holds_reals(number, (kiln_shape){0}) ? real_at(number, 0) : NAN;
    }
    if (!kiln_schedule_restore(&fit->schedule, numbers, (int64_t)step))
        return kiln_fail("%s is damaged: it has no valid schedule", saved->path);
    const kiln_stored *marks = find(saved, "schedule/", "marks");
    int64_t count = fit->schedule.pace.averages ? kiln_drift_mark_count(&fit->job) : 0;
    if (holds_reals(marks, (kiln_shape){1, {count}}))
        for (int64_t i = 0; i < count; i++) fit->marks[i] = real_at(marks, i);
    fit->losses = reals_of(losses);
    fit->steps = fit->capacity = (int64_t)step;
    return kiln_status_now();
}

static kiln_status restore_workers(const checkpoint *saved, kiln_svi *fit) {
    kiln_job *job = &fit->job;
    kiln_job_set_step(job, fit->steps);
    for (int i = 0; i < kiln_plan_variable_count(&job->first) && !kiln_failed(); i++) {
        const kiln_stored *array = find_variable(saved, job, i);
        double *values = array ? reals_of(array) : NULL;
        if (values) kiln_job_write_variable(job, i, values);
        free(values);
    }
    return kiln_failed() ? KILN_FAILED : kiln_svi_set_dials(fit);
}

static kiln_status restore(const checkpoint *saved, kiln_svi *fit) {
    json_object *own = kiln_svi_find_frozen(fit) == KILN_OK ? kiln_checkpoint_metadata(fit) : NULL;
    if (own && check_belongs(saved, fit, own) == KILN_OK &&
        restore_host_state(saved, fit) == KILN_OK)
        heed_changes(saved, fit, own);
    json_object_put(own);
    if (kiln_processes_agree(kiln_status_now(), 0, "checkpoints") != KILN_OK) return KILN_FAILED;
    return restore_workers(saved, fit);
}

kiln_svi *kiln_svi_load_with(const char *path, const kiln_svi_options *options) {
    /* Processes that fit alone do not wait in kiln_svi_save, so the first may still be writing. */
    if (kiln_begin_call() != KILN_OK || kiln_processes_agree(KILN_OK, 0, "checkpoints") != KILN_OK)
        return NULL;
    checkpoint saved = {.path = path};
    kiln_svi_options given;
    if (kiln_options_copy(&given, sizeof given, options) == KILN_OK &&
        open_checkpoint(&saved) == KILN_OK)
        fill_in_options(&saved, &given);
    given.size = sizeof given;
    kiln_svi *fit = NULL;
    if (kiln_processes_agree(kiln_status_now(), saved.checksum, "checkpoints") == KILN_OK)
        fit = kiln_svi_create_unstarted(&given);
    if (fit && restore(&saved, fit) != KILN_OK) {
        kiln_svi_destroy(fit);
        fit = NULL;
    }
    kiln_safetensors_free(&saved.file);
    kiln_mapping_close(&saved.mapping);
    return fit;
}
