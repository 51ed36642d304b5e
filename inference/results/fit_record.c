/* A training record in memory, and looking things up in it. */
#include "inference/results/fit_record.h"

#include <stdlib.h>
#include <string.h>

const char *const kiln_column_kinds[3] = {
    [KILN_AS_NUMBERS] = "numbers", [KILN_AS_INDEX] = "index", [KILN_AS_CODES] = "codes"};

kiln_training *kiln_training_create(void) {
    kiln_training *training = calloc(1, sizeof *training);
    if (training && (training->arrays = kiln_values_create())) return training;
    free(training);
    return kiln_fail_memory(), NULL;
}

kiln_training *kiln_training_share(kiln_training *training) {
    if (training) atomic_fetch_add(&training->sharers, 1);
    return training;
}

void kiln_training_destroy(kiln_training *training) {
    if (!training || atomic_fetch_sub(&training->sharers, 1) > 0) return;
    for (kiln_kept_levels *each = training->levels, *next; each; each = next) {
        next = each->next;
        free(each->column);
        kiln_text_free(&each->labels);
        free(each);
    }
    kiln_values_destroy(training->arrays);
    free(training);
}

kiln_text *kiln_training_add_levels(kiln_training *training, const char *column) {
    kiln_kept_levels *levels = calloc(1, sizeof *levels);
    if (!levels) return kiln_fail_memory(), NULL;
    *levels = (kiln_kept_levels){.next = training->levels, .column = strdup(column)};
    training->levels = levels;
    return levels->column ? &levels->labels : (kiln_fail_memory(), NULL);
}

/* ---- Looking up ---- */

const kiln_value *kiln_training_find(const kiln_training *training, const char *kind,
                                     const char *name) {
    return kiln_values_find_in(training->arrays, kind, name);
}

void kiln_training_add_entry(kiln_training *training, const char *kind, const char *name,
                             double first, kiln_shape shape) {
    double entry[KILN_MAX_RANK + 1] = {first};
    for (int axis = 0; axis < shape.rank; axis++) entry[axis + 1] = (double)shape.sizes[axis];
    kiln_values_put(training->arrays, kind, name, (kiln_shape){1, {shape.rank + 1}}, entry);
}

const kiln_kept_levels *kiln_training_levels(const kiln_training *training, const char *column) {
    const kiln_kept_levels *kept = training->levels;
    while (kept && strcmp(kept->column, column) != 0) kept = kept->next;
    return kept;
}

const char **kiln_kept_labels(const kiln_kept_levels *kept, int64_t *count) {
    const char *first = kiln_text_string(&kept->labels), *end = first + kept->labels.length;
    *count = 0;
    for (const char *at = first; at < end; at += strlen(at) + 1) ++*count;
    const char **labels = (const char **)kiln_calloc((size_t)*count + 1, sizeof *labels);
    for (int64_t i = 0; labels && i < *count; first += strlen(first) + 1) labels[i++] = first;
    return labels;
}

double kiln_training_fact(const kiln_training *training, const char *name) {
    const kiln_value *fact = kiln_training_find(training, "fit", name);
    return fact ? fact->elements[0] : 0;
}

kiln_shape kiln_training_shape(const kiln_value *entry) {
    kiln_shape shape = {.rank = (int)entry->element_count - 1};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = (int64_t)entry->elements[axis + 1];
    return shape;
}

int64_t kiln_rows_or_zero(const kiln_data *data) {
    int64_t rows = 0;
    if (kiln_failed() || kiln_data_rows(data, &rows) == KILN_OK) return rows;
    kiln_error_clear();
    return 0;
}
