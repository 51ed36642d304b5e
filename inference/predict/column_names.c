/* The calls of column_names.h. */
#include "inference/predict/column_names.h"

#include "base/unicode.h"

#include <inttypes.h>
#include <string.h>

#define KEPT_AS "columns/%s"

/* For the caller to free. NULL if it has none, or if they are damaged, since no model uses them. */
static const char **names_of(const kiln_data_array *array) {
    const kiln_data_array *names = kiln_failed() ? NULL : kiln_data_column_names(array);
    kiln_coding coding;
    if (!names) return NULL;
    if (kiln_data_labels(names, true, &coding) != KILN_OK) {
        if (kiln_last_error_kind() != KILN_ERROR_MEMORY) kiln_error_clear();
        return NULL;
    }
    int64_t count = kiln_data_shape(array).sizes[1];
    const char **each = (const char **)kiln_calloc((size_t)count + 1, sizeof *each);
    for (int64_t i = 0; each && i < count; i++)
        each[i] = coding.gaps.values && kiln_source_at(coding.gaps, i) != 0
                      ? ""
                      : coding.labels[(int64_t)kiln_source_at(coding.codes, i)];
    return each;
}

void kiln_record_column_names(kiln_training *training, const char *name,
                              const kiln_data_array *array) {
    KILN_SCOPED const char **names = names_of(array);
    KILN_SCOPED_TEXT key = {0};
    kiln_text_add(&key, KEPT_AS, name);
    if (!names || kiln_training_levels(training, kiln_text_string(&key))) return;
    kiln_text *kept = kiln_training_add_levels(training, kiln_text_string(&key));
    if (kept) kiln_text_add_labels(kept, (kiln_label_list){names, kiln_data_shape(array).sizes[1]});
}

/* A name that occurs twice, and that only one side has made unique, has not moved. */
static void compare(const char *place, kiln_label_list fitted, const char *const *given,
                    kiln_warnings *warnings) {
    int64_t first = 0;
    while (first < fitted.count && strcmp(given[first], fitted.labels[first]) == 0) first++;
    if (first == fitted.count) return;
    KILN_SCOPED int32_t *places = kiln_calloc((size_t)fitted.count, sizeof *places);
    if (!places ||
        kiln_labels_match(fitted, (kiln_label_list){given, fitted.count}, places) != KILN_OK)
        return;
    for (int64_t i = first; i < fitted.count; i++)
        if (places[i] >= 0 && strcmp(given[i], fitted.labels[i]) != 0 &&
            strcmp(given[places[i]], fitted.labels[places[i]]) != 0)
            return (void)kiln_fail("%s has '%s' as column %" PRId64
                                   ", but the fit had it as column "
                                   "%d; give the fit's columns in its order, as "
                                   "new[:, fitted.var_names] does in anndata",
                                   place, kiln_string_excerpt(given[i]).chars, i, places[i]);
    kiln_warn(warnings,
              "%s has '%s' as column %" PRId64 ", where the fit had '%s'; columns are taken by "
              "position",
              place, kiln_string_excerpt(given[first]).chars, first,
              kiln_string_excerpt(fitted.labels[first]).chars);
}

kiln_status kiln_check_column_names(const kiln_training *training, const char *name,
                                    const kiln_data_array *array, kiln_warnings *warnings) {
    KILN_SCOPED const char **given = names_of(array);
    if (!given) return kiln_status_now();
    KILN_SCOPED_TEXT key = {0};
    kiln_text_add(&key, KEPT_AS, name);
    const kiln_kept_levels *kept = kiln_training_levels(training, kiln_text_string(&key));
    int64_t count = 0;
    KILN_SCOPED const char **fitted = kept ? kiln_kept_labels(kept, &count) : NULL;
    if (fitted && count == kiln_data_shape(array).sizes[1])
        compare(kiln_data_locate(array, -1).chars, (kiln_label_list){fitted, count}, given,
                warnings);
    return kiln_status_now();
}
