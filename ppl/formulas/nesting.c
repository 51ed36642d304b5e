/* Finding that one column's groups lie within another's, as classes do within schools. */
#include "ppl/formulas/variables.h"

#include <math.h>

typedef struct coded_rows {
    const int32_t *codes, *recoding;
    int64_t count;
} coded_rows;

static coded_rows rows_of(const kiln_tracer *tracer, const kiln_coded_column *column) {
    const kiln_data_array *array = kiln_data_find(tracer->spec.data, column->name);
    kiln_reading reading = kiln_reading_of(tracer, column);
    kiln_coding own;
    if (!array || kiln_data_labels(array, reading.as_text, &own) != KILN_OK || own.first_gap)
        return (coded_rows){0};
    return (coded_rows){own.codes.values, reading.recoding,
                        kiln_shape_count(kiln_data_shape(array))};
}

static int32_t code_at(coded_rows rows, int64_t row) {
    return rows.recoding ? rows.recoding[rows.codes[row]] : rows.codes[row];
}

static kiln_tensor find_parents(const kiln_tracer *tracer, const kiln_coded_column *inner,
                                const kiln_coded_column *outer) {
    coded_rows children = rows_of(tracer, inner), parents = rows_of(tracer, outer);
    double *parent_of = kiln_graph_alloc((size_t)inner->seen * sizeof *parent_of);
    bool nested = parent_of && !kiln_failed() && children.count && children.count == parents.count;
    for (int64_t row = 0; nested && row < children.count; row++) {
        int32_t child = code_at(children, row), parent = code_at(parents, row) + 1; /* 0 is none */
        nested = child >= 0 && (parent_of[child] == 0 || parent_of[child] == parent);
        if (nested) parent_of[child] = parent;
    }
    if (!nested) return (kiln_tensor){0};
    for (int64_t i = 0; i < inner->seen; i++) parent_of[i] = fmax(parent_of[i] - 1, 0);
    return kiln_cast(kiln_vector_of(inner->seen, parent_of), KILN_WIDE);
}

kiln_tensor kiln_parent_levels(kiln_run *run, const kiln_coded_column *inner,
                               const kiln_coded_column *outer) {
    const char *name = kiln_graph_format("%s.within.%s", inner->name, outer->name);
    kiln_tensor parents = kiln_frozen_before(run, name);
    if (!kiln_given(parents) && !run->tracer->fitted) {
        parents = find_parents(run->tracer, inner, outer);
        if (kiln_given(parents)) kiln_frozen(name, parents);
    }
    if (!kiln_given(parents)) return parents;
    int64_t unseen = kiln_level_count(run->tracer, inner) - kiln_size(parents, 0);
    if (unseen > 0) parents = kiln_concatenate(parents, kiln_full(0.0, unseen), 0);
    return kiln_cast(parents, KILN_INT);
}
