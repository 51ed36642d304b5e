/* Finding a call's columns, and coding their labels as the fit did. */
#include "inference/predict/prepared/predictive.h"

#include "base/unicode.h"
#include "inference/predict/column_names.h"
#include "inference/results/fingerprint.h"

#include <inttypes.h>

typedef struct reading {
    kiln_read_rows *rows;
    const kiln_predictive *predictive;
    kiln_warnings *warnings;
} reading;

static void pass_on(const reading *in, const kiln_data_array *array,
                    void (*doubt)(const kiln_data_array *, kiln_text *)) {
    kiln_text warning = {0};
    doubt(array, &warning);
    if (warning.length) kiln_warn(in->warnings, "%s", kiln_text_string(&warning));
    kiln_text_free(&warning);
}

static void refuse_label(const kiln_data_array *array, kiln_coding own, int32_t code,
                         const kiln_level_set *set) {
    int64_t position = 0;
    while (((const int32_t *)own.codes.values)[position] != code) position++;
    kiln_fail("%s: the fit never saw the label '%s', and '%s' can gain levels only in "
              "kiln_predict, if at all: %s",
              kiln_data_locate(array, position).chars, kiln_string_excerpt(own.labels[code]).chars,
              set->name, set->refusal);
}

/* Labels that have no code get those after the set's known ones. */
static void code_unseen(const reading *in, int among, kiln_label_list wanted, int32_t *codes) {
    kiln_unseen_levels *unseen = &in->rows->unseen[among];
    int32_t *earlier = KILN_NEW(&in->rows->arena, int32_t, wanted.count);
    int64_t before = unseen->count, known = in->predictive->sets[among].known.count;
    if (!earlier || (before && kiln_labels_match((kiln_label_list){unseen->labels, before}, wanted,
                                                 earlier) != KILN_OK))
        return;
    for (int64_t i = 0; i < wanted.count; i++) {
        if (codes[i] >= 0) continue;
        bool is_new = !before || earlier[i] < 0;
        codes[i] = (int32_t)(known + (is_new ? unseen->count : earlier[i]));
        if (!is_new) continue;
        unseen->labels = (const char **)kiln_arena_grow(&in->rows->arena, (void *)unseen->labels,
                                                        (size_t)unseen->count, sizeof(char *));
        if (!unseen->labels) return;
        unseen->labels[unseen->count++] = wanted.labels[i];
    }
}

static void read_codes(const reading *in, const kiln_row_column *column,
                       const kiln_data_array *array, kiln_read_column *read) {
    const kiln_level_set *set = &in->predictive->sets[column->among];
    kiln_coding own;
    if (kiln_data_labels(array, set->as_text, &own) != KILN_OK) return;
    if (own.first_gap) return (void)kiln_fail("%s", own.first_gap);
    kiln_label_list wanted = {own.labels, own.levels};
    *read = (kiln_read_column){own.codes, KILN_NEW(&in->rows->arena, int32_t, own.levels + 1)};
    if (!read->codes || kiln_label_index_match(set->index, wanted, read->codes) != KILN_OK) return;
    int32_t first = 0;
    while (first < own.levels && read->codes[first] >= 0) first++;
    if (first < own.levels && set->refusal)
        refuse_label(array, own, first, set);
    else if (first < own.levels)
        code_unseen(in, column->among, wanted, read->codes);
}

static void read_column(const reading *in, const kiln_data *data, int at) {
    const kiln_row_column *column = &in->predictive->columns[at];
    kiln_read_column *read = &in->rows->columns[at];
    const kiln_data_array *array = kiln_data_find(data, column->name);
    if (!array) return kiln_error_append("; site '%s' needs it", column->user);
    kiln_shape shape = kiln_data_shape(array), wanted = column->shape;
    if (in->rows->count < 0) in->rows->count = shape.rank ? shape.sizes[0] : 1;
    wanted.sizes[0] = in->rows->count;
    int64_t size = column->size;
    if (!kiln_shape_equal(shape, wanted))
        kiln_fail("%s has shape %s, but the rows need %s", kiln_data_locate(array, -1).chars,
                  kiln_shape_format(shape).chars, kiln_shape_format(wanted).chars);
    else if (column->use == KILN_AS_CODES)
        read_codes(in, column, array, read);
    else if (column->use == KILN_AS_NUMBERS && kiln_data_numbers(array, &read->source) == KILN_OK)
        pass_on(in, array, kiln_data_doubt_numbers);
    else if (column->use == KILN_AS_INDEX &&
             kiln_data_indices(array, column->base, &size, &read->source) == KILN_OK &&
             size > KILN_MOST_POSITIONS)
        kiln_fail("%s holds an index above %d", kiln_data_locate(array, -1).chars,
                  KILN_MOST_POSITIONS);
    pass_on(in, array, kiln_data_doubt_rows);
    kiln_check_column_names(in->predictive->empty->basis, column->name, array, in->warnings);
}

static void check_fixed(const kiln_fixed_array *fixed, const kiln_data *data) {
    const kiln_data_array *array =
        kiln_data_has(data, fixed->name) ? kiln_data_find(data, fixed->name) : NULL;
    double print = 0;
    if (array && kiln_fingerprint(array, KILN_AS_NUMBERS, (kiln_reading){0}, &print) == KILN_OK &&
        print != fixed->fingerprint)
        kiln_fail("'%s' is no column of the fit's rows, so it must stay as kiln_predictive_create "
                  "had it; for other values use kiln_predict",
                  fixed->name);
}

kiln_status kiln_read_rows_from(kiln_read_rows *rows, const kiln_predictive *p,
                                const kiln_data *data, kiln_warnings *warnings) {
    *rows = (kiln_read_rows){.count = -1};
    rows->columns = KILN_NEW(&rows->arena, kiln_read_column, p->column_count + 1);
    rows->unseen = KILN_NEW(&rows->arena, kiln_unseen_levels, p->set_count + 1);
    reading in = {rows, p, warnings};
    /* As in kiln_predict, a set's own column is the first to bring it new levels. */
    for (int guests = 0; guests < 2; guests++)
        for (int i = 0; i < p->column_count && !kiln_failed(); i++)
            if ((p->columns[i].own != p->columns[i].among) == guests) read_column(&in, data, i);
    for (const kiln_fixed_array *each = p->fixed; each && !kiln_failed(); each = each->next)
        check_fixed(each, data);
    if (!kiln_failed() && rows->count < 0) kiln_data_rows(data, &rows->count);
    if (rows->count > KILN_MOST_POSITIONS)
        kiln_fail("there are %" PRId64 " rows, and a call takes at most %d", rows->count,
                  KILN_MOST_POSITIONS);
    for (int i = 0; i < p->set_count && !kiln_failed(); i++) {
        kiln_unseen_levels *unseen = &rows->unseen[i];
        unseen->first = rows->unseen_count;
        rows->unseen_count += unseen->count;
        kiln_warn_of_unseen(warnings, p->sets[i].name,
                            (kiln_label_list){unseen->labels, unseen->count});
    }
    return kiln_status_now();
}
