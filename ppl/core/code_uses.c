/* Keeping codes from meaning more than their labels do. Two columns that index one tensor name
 * members of one group, and labels that merely sort by their bytes have no order. */
#include "io/text/cells.h"
#include "ppl/core/levels.h"
#include "ppl/core/outcomes.h"
#include "ppl/core/run.h"

#include <string.h>

typedef struct kiln_indexed_axis {
    struct kiln_indexed_axis *next;
    kiln_tensor table;
    int axis;
} kiln_indexed_axis;

/* ---- One group in several columns ---- */

/* How the labels of one column lie among the levels of another. */
typedef struct overlap {
    const char *lacking, *moved; /* the first that the other lacks, or has under another code */
    bool any;
} overlap;

static overlap overlap_of(const kiln_tracer *tracer, const kiln_coded_column *column,
                          const kiln_coded_column *host) {
    kiln_label_list own = {column->levels.labels, kiln_level_count(tracer, column)};
    kiln_label_list known = {host->levels.labels, kiln_level_count(tracer, host)};
    if (kiln_labels_equal(own, known)) return (overlap){.any = true};
    overlap found = {0};
    const int32_t *codes = kiln_recoding(known, own);
    for (int64_t i = own.count; codes && i-- > 0;) {
        if (codes[i] < 0) found.lacking = own.labels[i];
        if (codes[i] >= 0 && codes[i] != i) found.moved = own.labels[i];
        found.any |= codes[i] >= 0;
    }
    return found;
}

static kiln_coded_column *column_shown(const kiln_tracer *tracer, kiln_tensor index) {
    for (; kiln_valid(index); index = kiln_shown_by(index))
        for (kiln_coded_column *each = tracer->coded; each; each = each->next)
            if (kiln_same(each->codes, index)) return each;
    return NULL;
}

static bool has_axis(const kiln_coded_column *column, kiln_tensor table, int axis) {
    for (const kiln_indexed_axis *each = column->axes; each; each = each->next)
        if (kiln_same(each->table, table) && each->axis == axis) return true;
    return false;
}

/* The column that the axis's plate is named after, or else the first that indexed it; or NULL. */
static kiln_coded_column *known_owner(const kiln_tracer *tracer, kiln_tensor table, int axis,
                                      int64_t size) {
    if (!kiln_valid(table)) return NULL;
    int plate = kiln_label_of(table, axis);
    kiln_coded_column *owner =
        plate < 0 ? NULL
                  : kiln_tracer_find_coded(tracer, kiln_graph_plate_name(tracer->graph, plate));
    if (owner && kiln_level_count(tracer, owner) == size) return owner;
    for (owner = tracer->coded; owner && !has_axis(owner, table, axis);) owner = owner->next;
    return owner;
}

/* The column whose count of levels made the axis, if it has all the labels, or some of too
 * many; or else `column`. */
static kiln_coded_column *likely_owner(const kiln_tracer *tracer, kiln_coded_column *column,
                                       int64_t size) {
    int64_t count = kiln_level_count(tracer, column);
    for (kiln_coded_column *each = tracer->coded; each && count != size; each = each->next) {
        if (!each->counted || kiln_level_count(tracer, each) != size) continue;
        overlap found = overlap_of(tracer, column, each);
        if (count > size ? found.any : !found.lacking) return each;
    }
    return column;
}

static void advise_sharing(const kiln_coded_column *a, const kiln_coded_column *b) {
    kiln_error_append("; give them one set of levels, with kiln_share_levels(\"%s\", \"%s\") "
                      "before either is used",
                      a->name, b->name);
}

static kiln_tensor align(void *context, kiln_tensor index, kiln_tensor table, int axis,
                         int64_t size) {
    kiln_tracer *tracer = context;
    if (kiln_refuse_blank_index(tracer, index) != KILN_OK) return (kiln_tensor){0};
    kiln_coded_column *column =
        tracer->coded && tracer->coded->next ? column_shown(tracer, index) : NULL;
    if (!column) return index;
    kiln_coded_column *owner = known_owner(tracer, table, axis, size);
    if (!owner) {
        owner = likely_owner(tracer, column, size);
        kiln_indexed_axis *noted = kiln_valid(table) ? kiln_graph_alloc(sizeof *noted) : NULL;
        if (noted) *noted = (kiln_indexed_axis){owner->axes, table, axis}, owner->axes = noted;
    }
    if (owner->first == column->first) return index;
    overlap found = overlap_of(tracer, column, owner);
    /* Unrelated columns may well look up one table of numbers, such as a contrast. */
    if (!found.any && kiln_is_data(table)) return index;
    if (found.lacking) {
        kiln_fail("'%s' indexes a tensor that has an element for each level of '%s', but '%s' has "
                  "no label '%s'",
                  column->name, owner->name, owner->name, kiln_string_excerpt(found.lacking).chars);
        return advise_sharing(owner, column), (kiln_tensor){0};
    }
    column->host = owner;
    if (!found.moved) return index;
    kiln_coded_column guest = {.name = column->name, .levels = owner->levels, .shared = true};
    kiln_code_array(tracer, &guest, owner->name, true);
    return kiln_rewrite(index, 1, &column->array, &guest.array);
}

kiln_index_hook kiln_level_alignment(kiln_tracer *tracer) {
    const kiln_fitted_column *made_up = tracer->fitted;
    while (made_up && !made_up->made_up) made_up = made_up->next;
    return (kiln_index_hook){align, tracer, made_up != NULL};
}

static void check_alike(const kiln_tracer *tracer, const char *site,
                        const kiln_coded_column *column, const kiln_coded_column *other) {
    const char *label = site && !kiln_failed() ? overlap_of(tracer, column, other).moved : NULL;
    if (!label) return;
    kiln_fail("site '%s' takes the codes of '%s' and '%s' for the same, but they differ for the "
              "label '%s'",
              site, other->name, column->name, kiln_string_excerpt(label).chars);
    advise_sharing(other, column);
}

static void check_mixing(const kiln_tracer *tracer, kiln_survey *survey,
                         kiln_coded_column *column) {
    for (const kiln_coded_column *other = column->next; other; other = other->next)
        if (other->first != column->first && kiln_given(other->codes))
            check_alike(tracer, kiln_survey_mixes(survey, column->codes, other->codes), column,
                        other);
    for (kiln_selection at = {0}; kiln_survey_next_selection(survey, column->codes, &at);) {
        const kiln_coded_column *owner = known_owner(tracer, at.table, at.axis, at.size);
        /* An ordered outcome picks among its cutpoints, which are one fewer than its levels. */
        if (!owner && kiln_valid(at.table) && at.size + 1 == kiln_level_count(tracer, column))
            continue;
        if (!owner) owner = likely_owner(tracer, column, at.size);
        if (owner->first != column->first) check_alike(tracer, at.result, column, owner);
    }
}

/* ---- Order ---- */

static kiln_date_order date_order_of(const kiln_tracer *tracer, const kiln_coded_column *column) {
    const kiln_data *data = tracer->spec.data;
    return kiln_data_date_order(
        kiln_data_has(data, column->name) ? kiln_data_find(data, column->name) : NULL);
}

static bool has_order(const kiln_tracer *tracer, const kiln_coded_column *column) {
    kiln_label_list levels = column->levels;
    if (column->order == KILN_AS_STATED ||
        kiln_labels_in_order(levels, date_order_of(tracer, column)))
        return true;
    int64_t i = 1;
    while (i < levels.count && strcmp(levels.labels[i - 1], levels.labels[i]) < 0) i++;
    return column->order == KILN_AS_SORTED && i == levels.count;
}

static void fail_order(const kiln_coded_column *column, const char *site, bool computes) {
    kiln_label_list levels = column->levels;
    kiln_fail("site '%s' %s the codes of '%s', but ", site,
              computes ? "computes with" : "indexes a sequence by", column->name);
    if (column->seen < levels.count && !*levels.labels[column->seen])
        return kiln_error_append("the code of an unseen label depends on which others there are");
    if (column->seen < levels.count &&
        (column->seen <= 2 ||
         kiln_labels_in_order((kiln_label_list){levels.labels, column->seen}, KILN_ANY_FIRST))) {
        kiln_error_append("its unseen labels, such as '%s', have no place after the fit's; remove "
                          "their rows, or fit again with all labels in kiln_order_levels",
                          kiln_string_excerpt(levels.labels[column->seen]).chars);
        return;
    }
    kiln_error_append("its labels ('%s', '%s', '%s'%s) show no order. State it before they are "
                      "used, with kiln_order_levels(\"%s\", FIRST, SECOND, ...), or in a formula "
                      "with factor(%s, levels = c(...))%s",
                      kiln_string_excerpt(levels.labels[0]).chars,
                      kiln_string_excerpt(levels.labels[1]).chars,
                      kiln_string_excerpt(levels.labels[2]).chars, levels.count > 3 ? ", ..." : "",
                      column->name, column->name,
                      computes ? "; or, if they have none, use the codes only as an index"
                               : "; or write dates as 2024-01-31, or give --dates dmy or mdy");
}

/* A column that indexes by another's levels has their order there. */
static void check_codes(const kiln_tracer *tracer, kiln_survey *survey,
                        const kiln_coded_column *column) {
    int64_t count = kiln_level_count(tracer, column);
    const char *site = count > 2 ? kiln_survey_computes_with(survey, column->codes, count) : NULL;
    if (site && !has_order(tracer, column)) return fail_order(column, site, true);
    const kiln_coded_column *owner = column->host ? column->host : column;
    site = owner->levels.count > 2 ? kiln_survey_indexes_sequence(survey, column->codes) : NULL;
    if (site && !has_order(tracer, owner)) fail_order(owner, site, false);
}

static const kiln_data_array *array_with_gap(const kiln_tracer *tracer,
                                             const kiln_column_read *read) {
    const kiln_data *data = tracer->spec.data;
    if (!kiln_data_has(data, read->name) || kiln_absent_in(tracer, read->tensor)) return NULL;
    const kiln_data_array *array = kiln_data_find(data, read->name);
    return array && kiln_data_has_gap(array) ? array : NULL;
}

static void check_rows(const kiln_tracer *tracer, kiln_survey *survey) {
    int count = 0, which = 0;
    for (const kiln_column_read *read = tracer->reads; read; read = read->next) count++;
    kiln_tensor *tensors = kiln_graph_alloc(((size_t)count + 1) * sizeof *tensors);
    const kiln_data_array **arrays =
        (const kiln_data_array **)kiln_graph_alloc(((size_t)count + 1) * sizeof(void *));
    count = 0;
    for (const kiln_column_read *read = tracer->reads; read && !kiln_failed(); read = read->next)
        if ((arrays[count] = array_with_gap(tracer, read))) tensors[count++] = read->tensor;
    if (!kiln_failed() && kiln_survey_uses_row_order(survey, tensors, count, &which))
        kiln_data_fail_gap(arrays[which]);
}

/* The ops that keep a latent or a parameter within its support say nothing about the model. */
static kiln_survey *survey_of(const kiln_trace *trace) {
    kiln_survey *survey = kiln_survey_create();
    if (!survey) return NULL;
    for (const kiln_parameter *each = trace->tracer->parameters; each; each = each->next)
        kiln_survey_add_opaque(survey, each->value);
    for (int i = 0; i < trace->count; i++) {
        const kiln_site *site = trace->sites[i];
        if (site->kind == KILN_SITE_SAMPLE && !site->observed)
            kiln_survey_add_opaque(survey, site->value);
        if (site->kind == KILN_SITE_DETERMINISTIC)
            kiln_survey_add_result(survey, site->value, site->name, false);
        kiln_survey_add_result(survey, site->log_prob, site->name, true);
    }
    return survey;
}

void kiln_check_order(const kiln_trace *trace) {
    const kiln_tracer *tracer = trace->tracer;
    if (tracer->pretended_rows || tracer->ignores_blanks) return; /* the real run is checked */
    bool gaps = kiln_data_any_gap(tracer->spec.data);
    kiln_survey *survey = !kiln_failed() && (tracer->coded || gaps) ? survey_of(trace) : NULL;
    if (survey && gaps) check_rows(tracer, survey);
    for (kiln_coded_column *each = tracer->coded; each && !kiln_failed(); each = each->next) {
        if (kiln_given(each->codes)) check_codes(tracer, survey, each);
        if (kiln_given(each->codes)) check_mixing(tracer, survey, each);
    }
}
