/* A training record as a sealed safetensors file. */
#include "inference/results/fit_record.h"

#include "inference/results/sealed_file.h"

#include <math.h>
#include <string.h>

static const char levels_prefix[] = "levels/";

/* ---- Writing ---- */

/* The labels come last, since bytes would leave numbers after them out of alignment. */
static void list_arrays(const kiln_training *training, kiln_stored *arrays, kiln_text *names) {
    for (int i = 0; i < training->arrays->count; i++) {
        const kiln_value *value = &training->arrays->items[i];
        *arrays++ = (kiln_stored){.name = value->name,
                                  .dtype = KILN_F64,
                                  .shape = kiln_value_shape(value),
                                  .values = value->elements};
    }
    for (const kiln_kept_levels *each = training->levels; each; each = each->next, names++) {
        kiln_text_add(names, "%s%s", levels_prefix, each->column);
        *arrays++ = (kiln_stored){.name = kiln_text_string(names),
                                  .dtype = KILN_U8,
                                  .shape = {1, {(int64_t)each->labels.length}},
                                  .values = kiln_text_string(&each->labels)};
    }
}

kiln_status kiln_training_put(FILE *stream, const kiln_training *training, json_object *metadata) {
    int columns = 0;
    for (const kiln_kept_levels *each = training->levels; each; each = each->next) columns++;
    int count = training->arrays->count + columns;
    KILN_SCOPED kiln_stored *arrays = kiln_calloc((size_t)count + 1, sizeof *arrays);
    KILN_SCOPED kiln_text *names = kiln_calloc((size_t)columns + 1, sizeof *names);
    if (arrays && names) list_arrays(training, arrays, names);
    if (!kiln_failed()) kiln_safetensors_put(stream, metadata, arrays, count, true);
    for (int i = 0; names && i < columns; i++) kiln_text_free(&names[i]);
    return kiln_status_now();
}

kiln_status kiln_training_write(FILE *stream, const void *context) {
    json_object *metadata = json_object_new_object();
    if (kiln_metadata_put(metadata, "format", KILN_TRAINING_FORMAT) == KILN_OK &&
        kiln_metadata_put(metadata, "format_version", KILN_FORMAT_VERSION) == KILN_OK)
        kiln_training_put(stream, context, metadata);
    json_object_put(metadata);
    return kiln_status_now();
}

/* ---- Reading ---- */

static bool take_levels(kiln_training *training, const kiln_stored *array) {
    const char *bytes = array->values, *end = bytes + kiln_shape_count(array->shape);
    if (array->dtype != KILN_U8 || (end > bytes && end[-1])) return false;
    kiln_text *labels = kiln_training_add_levels(training, array->name + strlen(levels_prefix));
    for (; labels && bytes < end; bytes += strlen(bytes) + 1)
        kiln_text_add(labels, "%s%c", bytes, '\0');
    return true;
}

static bool is_count(double x) { return x >= 0 && x <= 0x1p53 && x == floor(x); }

static bool is_valid(const kiln_value *array) {
    if (kiln_value_name_in(array, "fit") || kiln_value_name_in(array, "scan"))
        return array->rank == 0 && is_count(array->elements[0]);
    bool entry = kiln_value_name_in(array, "latent") != NULL;
    for (int use = 0; use <= KILN_AS_CODES; use++)
        entry |= kiln_value_name_in(array, kiln_column_kinds[use]) != NULL;
    if (!entry) return true;
    if (array->element_count < 1 || array->element_count > KILN_MAX_RANK + 1) return false;
    for (int64_t i = 0; i < array->element_count; i++)
        if (!is_count(array->elements[i])) return false;
    return kiln_shape_fits(kiln_training_shape(array));
}

static bool take_array(kiln_training *training, const kiln_stored *array) {
    if (strncmp(array->name, levels_prefix, strlen(levels_prefix)) == 0)
        return take_levels(training, array);
    if (array->dtype != KILN_F64) return true;
    kiln_values_put(training->arrays, NULL, array->name, array->shape, array->values);
    return kiln_failed() || is_valid(kiln_values_find(training->arrays, array->name));
}

static void take(kiln_training *training, const kiln_sealed_file *saved, int array) {
    if (!take_array(training, &saved->file.arrays[array]))
        kiln_fail("%s is damaged: '%.100s' is not valid", saved->path,
                  saved->file.arrays[array].name);
}

kiln_training *kiln_training_read(const char *path) {
    KILN_SCOPED_BY(kiln_sealed_close) kiln_sealed_file saved = {.path = path};
    kiln_training *training = kiln_training_create();
    if (training) kiln_sealed_open(&saved, KILN_TRAINING_FORMAT);
    for (int i = 0; training && i < saved.file.count && !kiln_failed(); i++)
        take(training, &saved, i);
    if (!kiln_failed()) return training;
    kiln_training_destroy(training);
    return NULL;
}

/* ---- Records of Kiln 0.1.0 ---- */

static bool lacks(const kiln_training *training, const char *name) {
    if (strncmp(name, levels_prefix, strlen(levels_prefix)) == 0)
        return !kiln_training_levels(training, name + strlen(levels_prefix));
    return (strncmp(name, "param/", strlen("param/")) == 0 ||
            strncmp(name, "frozen/", strlen("frozen/")) == 0) &&
           !kiln_values_find(training->arrays, name);
}

kiln_status kiln_training_add_guide(kiln_training *training, const char *checkpoint) {
    KILN_SCOPED_BY(kiln_sealed_close) kiln_sealed_file saved = {.path = checkpoint};
    uint64_t step = 0;
    if (kiln_sealed_open(&saved, KILN_CHECKPOINT_FORMAT) != KILN_OK ||
        kiln_sealed_whole(&saved, "step", INT64_MAX, &step) != KILN_OK)
        return KILN_FAILED;
    if ((double)step != kiln_training_fact(training, "step"))
        return kiln_fail("%s is not of the step at which the fit's draws were made", checkpoint);
    for (int i = 0; i < saved.file.count && !kiln_failed(); i++)
        if (lacks(training, saved.file.arrays[i].name)) take(training, &saved, i);
    return kiln_status_now();
}
