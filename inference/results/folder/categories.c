/* For each element of a predicted category, the labels that were drawn, the most frequent first. */
#include "inference/results/folder/categories.h"

#include "base/number.h"
#include "io/labels/labels.h"
#include "io/write/writers.h"

#include <math.h>

/* Codes may also be observed as a measurement, whose draws lie between them. A NaN is no draw. */
static bool is_category(const kiln_drawn *drawn) {
    const kiln_drawn_site *site = &drawn->site;
    if (drawn->as_labels) return true;
    for (int64_t i = 0; drawn->categories && i < site->draw_count * site->element_count; i++) {
        double code = site->draws[i];
        if (code < 0 || code >= (double)drawn->category_count || code > floor(code)) return false;
    }
    return drawn->categories != NULL;
}

bool kiln_draws_have_categories(const kiln_draws *draws) {
    for (int i = 0; i < draws->site_count; i++)
        if (is_category(&draws->sites[i])) return true;
    return false;
}

static int64_t code_of(const kiln_drawn *drawn, const double *numbers, double value) {
    if (!numbers) return (int64_t)value;
    int64_t code = 0;
    for (int64_t i = 1; i < drawn->category_count; i++)
        if (fabs(numbers[i] - value) < fabs(numbers[code] - value)) code = i;
    return code;
}

/* `counts` comes and goes as zeros. `numbers` are the labels', if the draws are those. */
static kiln_status write_element(FILE *stream, const kiln_drawn *drawn, int64_t element,
                                 const double *numbers, double *counts) {
    const kiln_drawn_site *site = &drawn->site;
    size_t capacity = kiln_drawn_name(site, element, NULL, 0) + 1;
    KILN_SCOPED char *name = kiln_calloc(1, capacity);
    if (!name) return KILN_FAILED;
    kiln_drawn_name(site, element, name, capacity);
    for (int64_t i = 0; i < site->draw_count; i++) {
        double value = site->draws[i * site->element_count + element];
        if (!isnan(value)) counts[code_of(drawn, numbers, value)]++;
    }
    for (;;) {
        int64_t most = 0;
        for (int64_t i = 1; i < drawn->category_count; i++)
            if (counts[i] > counts[most]) most = i;
        if (counts[most] == 0) break;
        kiln_csv_write_cell(stream, name, "");
        fputc(',', stream);
        kiln_csv_write_cell(stream, drawn->categories[most], "");
        fprintf(stream, ",%s\n", kiln_number_exact(counts[most] / (double)site->draw_count).chars);
        counts[most] = 0;
    }
    return KILN_OK;
}

kiln_status kiln_categories_write(FILE *stream, const void *draws) {
    const kiln_draws *all = draws;
    kiln_status status = KILN_OK;
    fputs(KILN_CATEGORIES_HEADER, stream);
    for (int i = 0; i < all->site_count && status == KILN_OK; i++) {
        const kiln_drawn *drawn = &all->sites[i];
        if (!is_category(drawn)) continue;
        KILN_SCOPED double *counts = kiln_doubles(drawn->category_count + 1);
        const char *const *labels = (const char *const *)drawn->categories;
        KILN_SCOPED double *numbers =
            drawn->as_labels ? kiln_labels_numbers(labels, drawn->category_count) : NULL;
        if (!counts || (drawn->as_labels && !numbers)) return KILN_FAILED;
        for (int64_t at = 0; at < drawn->site.element_count && status == KILN_OK && !ferror(stream);
             at++)
            status = write_element(stream, drawn, at, numbers, counts);
    }
    return status;
}
