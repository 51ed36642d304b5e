/* The calls of outcomes.h. */
#include "ppl/core/outcomes.h"

#include "ppl/core/levels.h"

#include <math.h>

static bool shows(kiln_tensor t, const kiln_column_read *read) {
    while (kiln_valid(t) && !kiln_same(t, read->tensor)) t = kiln_shown_by(t);
    return kiln_valid(t);
}

static bool uses(kiln_tensor t, const kiln_column_read *read) {
    bool used = false;
    if (kiln_given(t)) kiln_find_uses(t, 1, &read->tensor, &used);
    return used;
}

/* ---- Labels ---- */

/* An observed site whose codes stand for numbers. */
typedef struct kiln_numbered_outcome {
    const struct kiln_numbered_outcome *next;
    const kiln_site *site;
    kiln_tensor numbers;
} kiln_numbered_outcome;

static void note_numbers(kiln_tracer *tracer, const kiln_site *site, kiln_label_list levels) {
    KILN_SCOPED double *numbers =
        kiln_labels_are_numbers(levels) ? kiln_labels_numbers(levels.labels, levels.count) : NULL;
    kiln_numbered_outcome *noted = numbers ? kiln_graph_alloc(sizeof *noted) : NULL;
    if (!noted) return;
    *noted = (kiln_numbered_outcome){tracer->numbered, site,
                                     kiln_cast(kiln_vector_of(levels.count, numbers), KILN_WIDE)};
    tracer->numbered = noted;
}

void kiln_note_outcome(kiln_tracer *tracer, const kiln_site *site) {
    for (kiln_column_read *read = tracer->reads; read; read = read->next) {
        if (read->blank && site->skip_missing && shows(site->value, read))
            read->skipped = true;
        else if (read->blank && uses(site->value, read))
            read->scored = true;
        if (read->use != KILN_AS_CODES || !shows(site->value, read)) continue;
        if (tracer->spec.predict) read->predicted_by = site;
        const kiln_coded_column *column = kiln_tracer_find_coded(tracer, read->name);
        if (column && column->is_response) note_numbers(tracer, site, column->levels);
    }
}

/* Codes may also be observed as counts or measurements, whose draws need be no code. */
kiln_tensor kiln_site_numbers(const kiln_tracer *tracer, const kiln_site *site) {
    const kiln_numbered_outcome *noted = tracer->numbered;
    while (noted && noted->site != site) noted = noted->next;
    return noted && site->support.type && site->support.type->count ? noted->numbers
                                                                    : (kiln_tensor){0};
}

kiln_tensor kiln_site_shown(const kiln_tracer *tracer, const kiln_site *site) {
    kiln_tensor numbers = kiln_site_numbers(tracer, site), value = site->value;
    if (!kiln_given(numbers)) return value;
    kiln_tensor last = kiln_integer(kiln_size(numbers, 0) - 1);
    kiln_tensor is_code = kiln_and(kiln_ge(value, 0), kiln_le(value, last));
    kiln_tensor code = kiln_cast(kiln_where(is_code, value, kiln_integer(0)), KILN_INT);
    return kiln_where(is_code, kiln_at(numbers, kiln_clamp(code, kiln_integer(0), last)), NAN);
}

/* ---- Blanks ---- */

kiln_status kiln_refuse_blank_index(const kiln_tracer *tracer, kiln_tensor index) {
    for (const kiln_column_read *read = tracer->reads; read; read = read->next)
        if (read->blank && shows(index, read)) return kiln_fail("%s", read->blank);
    return KILN_OK;
}

/* A comparison would take a blank for one more label. */
static bool computes_with(const kiln_site *site, const kiln_column_read *read) {
    bool used = uses(site->mask, read) || uses(site->scale, read) ||
                (!site->observed && uses(site->value, read));
    if (site->kind != KILN_SITE_SAMPLE) return used;
    for (const kiln_dist_input *in = kiln_dist_inputs(site->distribution.density); in && !used;
         in = in->next)
        used = uses(in->tensor, read);
    return used;
}

void kiln_check_blanks(const kiln_trace *trace, const kiln_column_read *earlier) {
    for (const kiln_column_read *read = trace->tracer->reads; read != earlier && !kiln_failed();
         read = read->next) {
        if (!read->blank) continue;
        bool misused = read->scored || !read->skipped;
        for (int i = 0; i < trace->count; i++) misused |= computes_with(trace->sites[i], read);
        if (misused)
            kiln_fail(
                "%s. Only an outcome that is observed as it is, with KILN_SKIP, may have blanks",
                read->blank);
    }
}
