/* Setting the data at hand beside the training data: what has changed, and which levels are the
 * same. */
#include "inference/posterior.h"

#include "io/cells.h"
#include "io/number.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Levels ---- */

typedef struct level {
    const char *label;
    double value;
    bool is_number;
    int32_t code;
} level;

static level level_of(const char *label, int32_t code) {
    assert(label);
    level made = {.label = label, .code = code};
    made.is_number = kiln_number_read(label, strlen(label), '.', &made.value);
    return made;
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(((const level *)a)->label, ((const level *)b)->label);
}

static int by_value(const void *left, const void *right) {
    const level *a = left, *b = right;
    if (a->value != b->value) return a->value < b->value ? -1 : 1;
    return kiln_number_compare(a->label, b->label);
}

/* Numbers are matched by value, as they were told apart in training: 7.0 is the level 7. */
static kiln_status recode(kiln_fitted_column *column, const kiln_coding *own) {
    level *known = calloc((size_t)column->seen + 1, sizeof *known);
    if (!known) return kiln_fail_memory();
    bool numeric = true, same = own->levels == column->seen;
    for (int32_t i = 0; i < column->seen; i++) {
        known[i] = level_of(column->labels[i], i);
        numeric &= known[i].is_number;
    }
    int (*order)(const void *, const void *) = numeric ? by_value : by_bytes;
    qsort(known, (size_t)column->seen, sizeof *known, order);
    for (int32_t i = 0; i < own->levels; i++) {
        level wanted = level_of(own->labels[i], (int32_t)column->levels);
        const level *found =
            numeric && !wanted.is_number
                ? NULL
                : bsearch(&wanted, known, (size_t)column->seen, sizeof *known, order);
        if (!found) column->labels[column->levels++] = own->labels[i];
        column->recoding[i] = found ? found->code : wanted.code;
        same &= column->recoding[i] == i;
    }
    free(known);
    column->changed |= !same;
    if (same) {
        free(column->recoding);
        column->recoding = NULL;
    }
    return KILN_OK;
}

static kiln_status match_levels(const kiln_training *training, const kiln_data_array *array,
                                kiln_fitted_column *column) {
    const kiln_kept_levels *kept = training->levels;
    while (kept && strcmp(kept->column, column->name) != 0) kept = kept->next;
    if (!kept) return kiln_fail("the fit has no levels of '%s'", column->name);
    const char *first = kiln_text_string(&kept->labels), *end = first + kept->labels.length;
    for (const char *at = first; at < end; at += strlen(at) + 1) column->seen++;
    kiln_coding own = {0};
    if (array && kiln_data_labels(array, false, &own) != KILN_OK) return KILN_FAILED;
    column->labels = (const char **)calloc((size_t)(column->seen + own.levels) + 1, sizeof(char *));
    column->recoding = array ? calloc((size_t)own.levels + 1, sizeof *column->recoding) : NULL;
    if (!column->labels || (array && !column->recoding)) return kiln_fail_memory();
    for (const char *at = first; at < end; at += strlen(at) + 1)
        column->labels[column->levels++] = at;
    if (array && recode(column, &own) != KILN_OK) return KILN_FAILED;
    /* A placeholder such as "unknown" must not become a further class to predict. */
    if (column->levels > column->seen && column->is_outcome) {
        column->stranger = column->labels[column->seen];
        column->levels = column->seen;
    }
    return KILN_OK;
}

static kiln_status warn_of_unseen(kiln_warnings *warnings, const kiln_fitted_column *column) {
    enum { NAMED = 3 };
    int64_t unseen = column->levels - column->seen;
    if (unseen == 0) return KILN_OK;
    kiln_text some = {0};
    for (int64_t i = 0; i < unseen && i < NAMED; i++)
        kiln_text_add(&some, "%s'%s'", i ? ", " : "",
                      kiln_string_excerpt(column->labels[column->seen + i]).chars);
    kiln_warn(warnings,
              "'%s' has %" PRId64
              " unseen level%s (%s%s), whose effects are drawn from their prior",
              column->name, unseen, unseen == 1 ? "" : "s", kiln_text_string(&some),
              unseen > NAMED ? ", ..." : "");
    kiln_text_free(&some);
    return kiln_status_now();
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
                                   .name = kiln_training_name(entry, kiln_column_kinds[use]),
                                   .use = use,
                                   .stand_in = stand_in_for(posterior, kiln_training_shape(entry))};
    posterior->columns = column;
    column->is_outcome = kiln_training_find(posterior->training, "outcome", column->name) != NULL;
    const kiln_data *data = posterior->options.data;
    column->absent = !kiln_data_has(data, column->name);
    const kiln_data_array *array = column->absent ? NULL : kiln_data_find(data, column->name);
    double print = 0;
    if (array && kiln_fingerprint(array, use, &print) != KILN_OK) array = NULL;
    kiln_error_clear(); /* the model meets the fault again, if it needs the array */
    column->changed = !column->absent && (!array || print != entry->elements[0]);
    if (use == KILN_AS_CODES && match_levels(posterior->training, array, column) == KILN_OK)
        warn_of_unseen(&posterior->warnings, column);
    column->continued = column->changed && array && !kiln_failed() &&
                        kiln_begins_alike(array, use, column->recoding, entry);
    if (column->changed && !posterior->changed) posterior->changed = column->name;
    return kiln_status_now();
}

kiln_status kiln_posterior_match(kiln_posterior *posterior) {
    const kiln_values *arrays = posterior->training->arrays;
    for (int i = 0; i < arrays->count; i++)
        for (kiln_column_use use = 0; use <= KILN_AS_CODES; use++)
            if (kiln_training_name(&arrays->items[i], kiln_column_kinds[use]) &&
                match_column(posterior, &arrays->items[i], use) != KILN_OK)
                return KILN_FAILED;
    return KILN_OK;
}

void kiln_posterior_check_order(const kiln_posterior *posterior, kiln_tracer *tracer) {
    for (const kiln_fitted_column *column = posterior->columns; column; column = column->next) {
        if (column->levels == column->seen || column->levels == posterior->rows) continue;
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
