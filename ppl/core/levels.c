/* Which levels a coded column has: its own, a fit's, a stated list, or those of several columns. */
#include "ppl/core/levels.h"

#include "base/unicode.h"
#include "ppl/core/run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

kiln_coded_column *kiln_tracer_find_coded(const kiln_tracer *tracer, const char *name) {
    return KILN_FIND_NAMED(tracer->coded, name);
}

const kiln_labelled_plate *kiln_tracer_labelled_plate(const kiln_tracer *tracer, const char *name) {
    return KILN_FIND_NAMED(tracer->labelled_plates, name);
}

bool kiln_tracer_coded(const kiln_tracer *tracer, const char *name) {
    return kiln_tracer_find_coded(tracer, name) || kiln_tracer_labelled_plate(tracer, name);
}

static kiln_coded_column *add(kiln_tracer *tracer, const char *name, kiln_label_list levels,
                              int64_t seen) {
    kiln_coded_column *column = kiln_failed() ? NULL : kiln_graph_alloc(sizeof *column);
    if (!column) return NULL;
    *column = (kiln_coded_column){tracer->coded, kiln_graph_string(name), levels, .seen = seen};
    column->first = column;
    return column->name ? tracer->coded = column : NULL;
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static kiln_label_list copy_of(kiln_label_list list) {
    const char **labels =
        (const char **)kiln_graph_alloc(((size_t)list.count + 1) * sizeof *labels);
    for (int64_t i = 0; labels && i < list.count; i++)
        labels[i] = kiln_graph_string(list.labels[i]);
    return kiln_failed() ? (kiln_label_list){0} : (kiln_label_list){labels, list.count};
}

/* See `ignores_blanks`. An outcome may be absent or all blank, and its distribution needs levels.
 */
static kiln_coded_column *add_despite_blanks(kiln_tracer *tracer, const char *name) {
    static const char *const some[] = {"0", "1"};
    const kiln_data *data = tracer->spec.data;
    const kiln_data_array *array = kiln_data_has(data, name) ? kiln_data_find(data, name) : NULL;
    kiln_coding own = {0};
    if (array) kiln_data_labels(array, false, &own);
    kiln_label_list levels =
        own.levels ? (kiln_label_list){own.labels, own.levels} : (kiln_label_list){some, 2};
    return add(tracer, name, levels, levels.count);
}

kiln_coded_column *kiln_tracer_add_coded(kiln_tracer *tracer, const char *name) {
    kiln_coded_column *column = kiln_tracer_find_coded(tracer, name);
    if (column) return column;
    if (tracer->ignores_blanks) return add_despite_blanks(tracer, name);
    const kiln_fitted_column *fitted = kiln_tracer_fitted(tracer, name, KILN_AS_CODES);
    if (fitted)
        return add(tracer, name, (kiln_label_list){fitted->labels, fitted->levels}, fitted->seen);
    const kiln_data_array *array = kiln_data_find(tracer->spec.data, name);
    kiln_coding own;
    if (!array || kiln_data_labels(array, false, &own) != KILN_OK) return NULL;
    if (own.first_gap && own.levels == 0) return kiln_fail("%s", own.first_gap), NULL;
    kiln_label_list levels = {own.labels, own.levels};
    if (own.by_time && kiln_data_sorts_dates_as_text(tracer->spec.data)) {
        levels = copy_of(levels);
        if (levels.labels)
            qsort((void *)levels.labels, (size_t)levels.count, sizeof(char *), by_bytes);
    }
    return add(tracer, name, levels, own.levels);
}

int64_t kiln_level_count(const kiln_tracer *tracer, const kiln_coded_column *column) {
    return tracer->pretended_rows ? column->seen : column->levels.count;
}

kiln_label_list kiln_tracer_labels(const kiln_tracer *tracer, const char *name) {
    const kiln_coded_column *column = kiln_tracer_find_coded(tracer, name);
    const kiln_labelled_plate *plate = kiln_tracer_labelled_plate(tracer, name);
    return column ? column->levels : plate ? plate->labels : (kiln_label_list){0};
}

int64_t kiln_levels(const char *name) {
    kiln_run *run = kiln_run_naming("kiln_levels", name);
    kiln_coded_column *column = run ? kiln_tracer_add_coded(run->tracer, name) : NULL;
    if (!column) return 0;
    column->counted = true;
    return kiln_level_count(run->tracer, column);
}

/* ---- Codes ---- */

static kiln_tensor named_codes(const char *name, const char *what, kiln_source codes,
                               kiln_shape shape, int64_t levels) {
    return kiln_index_array(kiln_graph_format("%s (%s)", name, what), codes, shape, levels);
}

int32_t *kiln_recoding(kiln_label_list known, kiln_label_list wanted) {
    int32_t *codes = kiln_graph_alloc(((size_t)wanted.count + 1) * sizeof *codes);
    return codes && kiln_labels_match(known, wanted, codes) == KILN_OK ? codes : NULL;
}

static void fail_unlisted(const kiln_data_array *array, kiln_coding own, int32_t code,
                          const kiln_coded_column *column) {
    int64_t position = 0;
    while (((const int32_t *)own.codes.values)[position] != code) position++;
    kiln_fail("%s: the label '%s' is not among %s", kiln_data_locate(array, position).chars,
              kiln_string_excerpt(own.labels[code]).chars,
              column->order == KILN_AS_STATED ? "those of kiln_order_levels; correct it, or add it"
                                              : "the levels that the fit knows");
}

kiln_reading kiln_reading_of(const kiln_tracer *tracer, const kiln_coded_column *column) {
    if (!column) return (kiln_reading){0};
    const kiln_fitted_column *fitted = kiln_tracer_fitted(tracer, column->name, KILN_AS_CODES);
    if (fitted && column->levels.labels == fitted->labels) return fitted->reading;
    bool given = column->order == KILN_AS_STATED || column->shared;
    kiln_reading reading = {.as_text = given && !kiln_labels_are_numbers(column->levels)};
    const kiln_data_array *array = kiln_data_find(tracer->spec.data, column->name);
    kiln_coding own;
    if (!array || kiln_data_labels(array, reading.as_text, &own) != KILN_OK) return reading;
    kiln_label_list present = {own.labels, own.levels};
    if (!kiln_labels_equal(column->levels, present))
        reading.recoding = kiln_recoding(column->levels, present);
    return reading;
}

kiln_tensor kiln_code_array(kiln_tracer *tracer, kiln_coded_column *column, const char *what,
                            bool gaps) {
    const char *name = column->name;
    const kiln_data_array *array = kiln_data_find(tracer->spec.data, name);
    kiln_reading reading = kiln_reading_of(tracer, column);
    kiln_coding own;
    if (!array || kiln_data_labels(array, reading.as_text, &own) != KILN_OK)
        return (kiln_tensor){0};
    if (own.first_gap && !gaps) return kiln_fail_tensor("%s", own.first_gap);
    column->blank = own.first_gap;
    if (own.doubt && !tracer->fitted && column->order != KILN_AS_STATED)
        kiln_tracer_warn(tracer, "%s", own.doubt);
    for (int32_t code = 0; reading.recoding && code < own.levels && !kiln_failed(); code++)
        if (reading.recoding[code] < 0) fail_unlisted(array, own, code, column);
    if (own.first_gap && own.levels == 0) own.levels = 1; /* that of the blanks */
    kiln_shape shape = kiln_data_shape(array);
    if (kiln_failed() ||
        (reading.recoding && kiln_data_recode(array, reading.recoding, &own) != KILN_OK))
        return (kiln_tensor){0};
    kiln_tensor codes = column->array = named_codes(
        name, what, own.codes, shape, reading.recoding ? column->levels.count : own.levels);
    if (!own.first_gap) return codes;
    return kiln_where(named_codes(name, "blanks", own.gaps, shape, 2), NAN, codes);
}

void kiln_text_add_labels(kiln_text *text, kiln_label_list list) {
    for (int64_t i = 0; i < list.count; i++) kiln_text_add(text, "%s%c", list.labels[i], '\0');
}

/* ---- Declarations ---- */

/* Gives these levels to the column, and to all that share its own. */
static void set_levels(kiln_tracer *tracer, const char *call, const kiln_coded_column *column,
                       kiln_coded_column model) {
    const kiln_coded_column *first = column->first;
    for (kiln_coded_column *each = tracer->coded; each && !kiln_failed(); each = each->next) {
        if (each->first != first) continue;
        if ((each->counted || kiln_given(each->codes)) &&
            !kiln_labels_equal(each->levels, model.levels))
            kiln_fail("%s must come before the first use of '%s', and so in a handwritten guide "
                      "as well as in the model",
                      call, each->name);
        each->levels = model.levels;
        each->seen = model.seen;
        each->order = model.order;
        each->first = model.first;
        each->shared |= model.shared;
    }
}

static bool check_stated(const char *name, kiln_label_list stated) {
    for (int64_t i = 0; i < stated.count; i++) {
        const char *label = stated.labels ? stated.labels[i] : NULL;
        if (label && *label && kiln_utf8_is_valid(label, strlen(label))) continue;
        kiln_fail("kiln_order_levels: each label of '%s' must be UTF-8 text that is not empty",
                  name);
        return false;
    }
    const int32_t *places = kiln_recoding(stated, stated);
    for (int32_t i = 0; places && i < stated.count; i++)
        if (places[i] != i)
            kiln_fail("kiln_order_levels: '%s' has the label '%s' twice", name,
                      kiln_string_excerpt(stated.labels[i]).chars);
    return !kiln_failed();
}

void kiln_order_levels_of(const char *name, int count, const char *const *labels) {
    const char *call = "kiln_order_levels";
    kiln_run *run = kiln_run_naming(call, name);
    kiln_label_list stated = {labels, count};
    if (!run || !check_stated(name, stated)) return;
    kiln_tracer *tracer = run->tracer;
    /* With its labels stated, prediction can do without the column. */
    bool absent = tracer->spec.predict && count > 0 && !kiln_tracer_coded(tracer, name) &&
                  !kiln_tracer_fitted(tracer, name, KILN_AS_CODES);
    kiln_coded_column *column =
        absent ? add(tracer, name, (kiln_label_list){0}, 0) : kiln_tracer_add_coded(tracer, name);
    if (!column) return;
    kiln_coded_column model = *column;
    if (count > 0) model.levels = copy_of(stated), model.seen = count;
    if (model.order != KILN_AS_STATED) model.order = count > 0 ? KILN_AS_STATED : KILN_AS_SORTED;
    if (kiln_tracer_fitted(tracer, name, KILN_AS_CODES) && count > 0 &&
        !kiln_labels_equal((kiln_label_list){column->levels.labels, column->seen}, stated))
        kiln_fail("%s: the fit has other levels of '%s', or another order; fit again", call, name);
    set_levels(tracer, call, column, model);
}

/* The labels of the columns are coded as if they stood in one, and so sort and merge as those do.
 */
static kiln_label_list all_labels(const kiln_tracer *tracer, const kiln_coded_column *first) {
    kiln_data *joined = kiln_data_create();
    int64_t count = 0;
    const char **labels = NULL;
    for (const kiln_coded_column *each = tracer->coded; each && !kiln_failed(); each = each->next) {
        const kiln_data_array *array =
            each->first == first ? kiln_data_find(tracer->spec.data, each->name) : NULL;
        kiln_coding own;
        if (!array || kiln_data_labels(array, true, &own) != KILN_OK) continue;
        const char **more =
            (const char **)realloc((void *)labels, (size_t)(count + own.levels + 1) * sizeof *more);
        if (!more) kiln_fail_memory();
        for (int64_t i = 0; more && i < own.levels; i++) more[count++] = own.labels[i];
        if (more) labels = more;
    }
    kiln_coding all = {0};
    if (!kiln_failed() && kiln_data_add_text(joined, first->name, labels, count) == KILN_OK &&
        kiln_data_codes(kiln_data_at(joined, 0), &all) != KILN_OK)
        kiln_error_prepend("among the labels that kiln_share_levels joins, ");
    kiln_label_list copy = copy_of((kiln_label_list){all.labels, all.levels});
    free((void *)labels);
    kiln_data_destroy(joined);
    return copy;
}

static void join(kiln_tracer *tracer, const kiln_coded_column *first,
                 const kiln_coded_column *other) {
    const char *call = "kiln_share_levels";
    kiln_coded_column model = other->order > first->order ? *other : *first;
    bool predicts = kiln_tracer_fitted(tracer, first->name, KILN_AS_CODES) != NULL;
    bool alike = kiln_labels_equal((kiln_label_list){first->levels.labels, first->seen},
                                   (kiln_label_list){other->levels.labels, other->seen});
    if (!alike && (predicts || (first->order == KILN_AS_STATED && other->order == KILN_AS_STATED)))
        kiln_fail("%s: '%s' and '%s' have different levels in %s", call, first->name, other->name,
                  predicts ? "the fit; fit again" : "kiln_order_levels; state them once");
    if (model.order != KILN_AS_STATED) model.levels = first->levels;
    model.first = first->first;
    model.shared = true;
    const kiln_coded_column *joined = other->first;
    for (kiln_coded_column *each = tracer->coded; each; each = each->next)
        if (each->first == joined) each->first = model.first;
    if (!predicts && !alike && model.order != KILN_AS_STATED && !kiln_failed()) {
        model.levels = all_labels(tracer, model.first);
        model.seen = model.levels.count;
    }
    set_levels(tracer, call, first, model);
}

void kiln_share_levels_of(int count, const char *const *names) {
    const char *call = "kiln_share_levels";
    if (count < 2 || !names)
        return (void)kiln_fail("%s needs the names of at least two columns", call);
    const kiln_coded_column *first = NULL;
    for (int i = 0; i < count && !kiln_failed(); i++) {
        kiln_run *run = kiln_run_naming(call, names[i]);
        const kiln_coded_column *column = run ? kiln_tracer_add_coded(run->tracer, names[i]) : NULL;
        if (!first) first = column;
        if (column && column->first != first->first) join(run->tracer, first, column);
    }
}
