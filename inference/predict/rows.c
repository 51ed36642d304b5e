/* Telling the plates of the observed rows from those of groups. */
#include "inference/predict/record_fit.h"

typedef struct survey {
    const kiln_trace *model;
    int64_t rows;
    bool table_is_plate; /* a plate of the table's rows holds an observation */
} survey;

static bool is_likelihood(const kiln_site *site) {
    return site->kind == KILN_SITE_FACTOR || site->observed || site->predicted;
}

static bool holds_table(const survey *known, const kiln_plate *plate) {
    return plate->size == known->rows && !kiln_tracer_coded(known->model->tracer, plate->name);
}

/* Whether the model has codes or an index with as many values as the plate has elements. */
static bool is_indexed(const kiln_tracer *tracer, const kiln_plate *plate) {
    for (const kiln_column_read *read = tracer->reads; read; read = read->next) {
        double low = 0, high = 0;
        kiln_bounds(read->tensor, &low, &high);
        if (read->use != KILN_AS_NUMBERS && high + 1 == (double)plate->size) return true;
    }
    return false;
}

/* The rows are the table's, or for want of those an observation's first axis that is no group. */
static bool is_of_rows(const survey *known, const kiln_plate *plate) {
    for (int i = 0; i < known->model->count; i++) {
        const kiln_site *site = known->model->sites[i];
        for (int axis = 0; is_likelihood(site) && axis < site->rank; axis++) {
            if (site->axes[axis] != plate) continue;
            if (holds_table(known, plate)) return true;
            if (axis == 0 && !known->table_is_plate && !is_indexed(known->model->tracer, plate))
                return true;
        }
    }
    return false;
}

static survey survey_of(const kiln_trace *model) {
    survey known = {.model = model, .rows = kiln_rows_or_zero(model->tracer->spec.data)};
    for (int i = 0; i < model->count; i++)
        for (int axis = 0; is_likelihood(model->sites[i]) && axis < model->sites[i]->rank; axis++) {
            const kiln_plate *plate = model->sites[i]->axes[axis];
            known.table_is_plate |= plate && holds_table(&known, plate);
        }
    return known;
}

bool kiln_site_has_rows(const kiln_trace *model, const kiln_site *site, bool or_scan) {
    survey known = survey_of(model);
    for (int axis = 0; axis < site->rank; axis++) {
        const kiln_plate *plate = site->axes[axis];
        if (!plate || !is_of_rows(&known, plate)) continue;
        if (or_scan || !kiln_tracer_plate(model->tracer, plate->name)->is_scan) return true;
    }
    return false;
}
