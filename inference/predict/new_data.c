/* Comparing the data at hand with the training data: what has changed, and which levels are the
 * same. */
#include "inference/predict/posterior.h"

#include "inference/predict/column_names.h"
#include "inference/results/fingerprint.h"
#include "io/text/cells.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Levels ---- */

/* Gives each wanted label its code, and makes further levels of those that are not there yet. */
static kiln_status extend(kiln_fitted_column *column, kiln_label_list wanted, int32_t *codes) {
    size_t most = (size_t)(column->levels + wanted.count) + 1;
    const char **labels = (const char **)realloc((void *)column->labels, most * sizeof *labels);
    if (!labels) return kiln_fail_memory();
    column->labels = labels;
    if (kiln_labels_match((kiln_label_list){labels, column->levels}, wanted, codes) != KILN_OK)
        return KILN_FAILED;
    for (int64_t i = 0; i < wanted.count; i++) {
        if (codes[i] >= 0) continue;
        codes[i] = (int32_t)column->levels;
        labels[column->levels++] = wanted.labels[i];
    }
    return KILN_OK;
}

/* Labels are told apart as they were in training, whatever their neighbours are now: 250.1 and
 * 250.10 are two levels if V10 was a third, and 7.0 is the level 7 if all were numbers. */
static kiln_status recode(kiln_fitted_column *column, const kiln_data_array *array) {
    kiln_reading *reading = &column->reading;
    reading->as_text = !kiln_labels_are_numbers((kiln_label_list){column->labels, column->seen});
    kiln_coding own;
    if (kiln_data_labels(array, reading->as_text, &own) != KILN_OK)
        return kiln_error_clear(), KILN_OK; /* the model meets the fault again */
    reading->recoding = calloc((size_t)own.levels + 1, sizeof *reading->recoding);
    if (!reading->recoding) return kiln_fail_memory();
    if (extend(column, (kiln_label_list){own.labels, own.levels}, reading->recoding) != KILN_OK)
        return KILN_FAILED;
    bool same = own.levels == column->seen;
    for (int32_t i = 0; same && i < own.levels; i++) same = reading->recoding[i] == i;
    if (same) {
        free(reading->recoding);
        reading->recoding = NULL;
    }
    return KILN_OK;
}

static kiln_status match_levels(const kiln_training *training, const kiln_data_array *array,
                                kiln_fitted_column *column) {
    const kiln_kept_levels *kept = kiln_training_levels(training, column->name);
    if (!kept) return kiln_fail("the fit has no levels of '%s'", column->name);
    if (!(column->labels = kiln_kept_labels(kept, &column->seen))) return KILN_FAILED;
    column->levels = column->seen;
    if (array && recode(column, array) != KILN_OK) return KILN_FAILED;
    /* A placeholder such as "unknown" must not become a further class to predict. */
    if (column->levels > column->seen && column->is_outcome) {
        column->unseen_outcome = column->labels[column->seen];
        column->levels = column->seen;
    }
    return KILN_OK;
}

kiln_status kiln_warn_of_unseen(kiln_warnings *warnings, const char *column,
                                kiln_label_list labels) {
    enum { NAMED = 3 };
    int64_t unseen = labels.count;
    if (unseen == 0) return KILN_OK;
    KILN_SCOPED_TEXT some = {0};
    for (int64_t i = 0; i < unseen && i < NAMED; i++)
        kiln_text_add(&some, "%s'%s'", i ? ", " : "", kiln_string_excerpt(labels.labels[i]).chars);
    kiln_warn(warnings,
              "'%s' has %" PRId64
              " unseen level%s (%s%s), whose effects are drawn from their prior",
              column, unseen, unseen == 1 ? "" : "s", kiln_text_string(&some),
              unseen > NAMED ? ", ..." : "");
    return kiln_status_now();
}

static kiln_label_list unseen_of(const kiln_fitted_column *column) {
    if (column->levels == column->seen) return (kiln_label_list){0};
    return (kiln_label_list){column->labels + column->seen, column->levels - column->seen};
}

/* ---- Columns ---- */

/* An axis of unknown length gets 1, which broadcasts. */
static kiln_shape stand_in_for(const kiln_posterior *posterior, kiln_shape trained) {
    bool had_rows = (double)trained.sizes[0] == kiln_training_fact(posterior->training, "rows");
    if (trained.rank > 0) trained.sizes[0] = had_rows && posterior->rows ? posterior->rows : 1;
    return trained;
}

static kiln_status match_column(kiln_posterior *posterior, const kiln_value *entry,
                                kiln_column_use use) {
    kiln_fitted_column *column = calloc(1, sizeof *column);
    if (!column) return kiln_fail_memory();
    *column = (kiln_fitted_column){.next = posterior->columns,
                                   .name = kiln_value_name_in(entry, kiln_column_kinds[use]),
                                   .use = use,
                                   .stand_in = stand_in_for(posterior, kiln_training_shape(entry))};
    posterior->columns = column;
    column->is_outcome = kiln_training_find(posterior->training, "outcome", column->name) != NULL;
    const kiln_data *data = posterior->options.data;
    column->absent = !kiln_data_has(data, column->name);
    const kiln_data_array *array = column->absent ? NULL : kiln_data_find(data, column->name);
    kiln_error_clear(); /* the model meets the fault again, if it needs the array */
    if (use == KILN_AS_CODES && match_levels(posterior->training, array, column) != KILN_OK)
        return KILN_FAILED;
    if (array && kiln_check_column_names(posterior->training, column->name, array,
                                         &posterior->warnings) != KILN_OK)
        return KILN_FAILED;
    double print = 0;
    if (array && kiln_fingerprint(array, use, column->reading, &print) != KILN_OK) array = NULL;
    kiln_error_clear();
    bool is_known = entry->elements[0] != 0; /* see add_guide in read_posterior.c */
    column->changed = is_known && !column->absent && (!array || print != entry->elements[0]);
    column->continued = column->changed && array && !kiln_failed() &&
                        kiln_begins_alike(array, use, column->reading, entry);
    if (column->changed && !posterior->changed) posterior->changed = column->name;
    return kiln_status_now();
}

/* A label that is new in a column is a new level of the one by whose levels it indexes. Returns
 * whether the column's own levels matter too. */
static bool tell_hosts(kiln_posterior *posterior, const kiln_fitted_column *column) {
    kiln_label_list unseen = unseen_of(column);
    bool matter = true;
    for (kiln_fitted_column *host = posterior->columns; host && unseen.count; host = host->next) {
        if (host->use != KILN_AS_CODES || host->is_outcome) continue;
        KILN_SCOPED_TEXT pair = {0};
        kiln_text_add(&pair, "%s/%s", host->name, column->name);
        const kiln_value *entry =
            kiln_training_find(posterior->training, "within", kiln_text_string(&pair));
        if (!entry) continue;
        KILN_SCOPED int32_t *codes = kiln_calloc((size_t)unseen.count, sizeof *codes);
        if (codes) extend(host, unseen, codes);
        matter &= entry->elements[0] != 0;
    }
    return matter;
}

/* The record's arrays are sorted by name, and each column went to the front of the list. */
static kiln_status index_columns(kiln_fitted_column *first) {
    if (!first) return KILN_OK;
    size_t count = 0;
    for (const kiln_fitted_column *each = first; each; each = each->next) count++;
    first->sorted = (const kiln_fitted_column **)calloc(count, sizeof(void *));
    if (!first->sorted) return kiln_fail_memory();
    first->count = count;
    for (const kiln_fitted_column *each = first; each; each = each->next)
        first->sorted[--count] = each;
    return KILN_OK;
}

kiln_status kiln_posterior_match(kiln_posterior *posterior) {
    const kiln_values *arrays = posterior->training->arrays;
    for (int i = 0; i < arrays->count; i++)
        for (kiln_column_use use = 0; use <= KILN_AS_CODES; use++)
            if (kiln_value_name_in(&arrays->items[i], kiln_column_kinds[use]) &&
                match_column(posterior, &arrays->items[i], use) != KILN_OK)
                return KILN_FAILED;
    for (kiln_fitted_column *each = posterior->columns; each; each = each->next)
        each->is_guest = each->use == KILN_AS_CODES && !tell_hosts(posterior, each);
    for (const kiln_fitted_column *each = posterior->columns; each; each = each->next)
        if (!each->is_guest) kiln_warn_of_unseen(&posterior->warnings, each->name, unseen_of(each));
    return kiln_failed() ? KILN_FAILED : index_columns(posterior->columns);
}

void kiln_posterior_check_order(const kiln_posterior *posterior, kiln_tracer *tracer) {
    for (const kiln_fitted_column *column = posterior->columns; column; column = column->next) {
        if (column->is_guest || column->levels == column->seen || column->levels == posterior->rows)
            continue;
        for (const kiln_column_read *read = tracer->reads; read; read = read->next) {
            kiln_shape shape = kiln_shape_of(read->tensor);
            if (read->use == KILN_AS_CODES || shape.rank == 0 || shape.sizes[0] != column->levels)
                continue;
            kiln_tracer_warn(
                tracer,
                "if '%s' has an element for each level of '%s', it must list the fit's "
                "levels first, and then the unseen ones, each part in sorted order",
                read->name, column->name);
        }
    }
}
