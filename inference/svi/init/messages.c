/* Starting a multilevel guide's messages: from the locations and scales that a start has set, or
 * from an earlier fit's. */
#include "inference/svi/init/init.h"

#include "inference/svi/guides/multilevel/multilevel.h"
#include "inference/svi/init/matching.h"
#include "inference/svi/optimizers/optimizer.h"
#include "io/data/data.h"

#include <math.h>

static void write_value(kiln_svi *fit, const kiln_trained *trained, kiln_tensor value,
                        kiln_point point) {
    kiln_graph *outer = kiln_graph_enter(fit->job.first.graph);
    KILN_SCOPED double *values = kiln_doubles(kiln_shape_count(kiln_shape_of(value)));
    if (values) kiln_evaluate(1, &value, &values, point);
    kiln_graph_enter(outer);
    if (!kiln_failed()) kiln_job_write_parameter(&fit->job, trained, values);
}

kiln_status kiln_start_messages(kiln_svi *fit) {
    const kiln_multilevel *model = kiln_multilevel_of(&fit->job.first);
    if (!model || kiln_failed()) return kiln_status_now();
    kiln_values *variables = kiln_job_variables(&fit->job);
    kiln_point point = {0};
    if (variables) kiln_svi_bind(fit, variables, &point);
    for (const kiln_grouping *g = model->groupings; g < model->groupings + model->count; g++)
        for (int k = 0; k < g->size && !kiln_failed(); k++) {
            write_value(fit, g->precision[k][k], g->first_precision.at[k][k], point);
            write_value(fit, g->shift[k], g->first_shift.at[k][0], point);
        }
    free((void *)point.bindings);
    kiln_values_destroy(variables);
    return kiln_status_now();
}

/* ---- From an earlier fit ---- */

static kiln_matching match_levels(kiln_warming w, const kiln_grouping *g) {
    return kiln_match(w, (kiln_shape){1, {g->levels}}, &g->plate);
}

/* Appends a part to the matching of x, which has room for it. */
static void append(kiln_matching *x, const kiln_matching *part) {
    for (int64_t i = 0; x->positions[0] && i < part->shape.sizes[0]; i++) {
        int64_t source = kiln_earlier_position(part, i);
        x->positions[0][x->shape.sizes[0]++] = source < 0 ? -1 : x->earlier.sizes[0] + source;
    }
    x->earlier.sizes[0] += part->earlier.sizes[0];
}

/* A message means nothing without its slopes, so all its parts carry over or none does. */
static bool has_message(kiln_warming w, const kiln_grouping *g, const kiln_matching *table) {
    bool found = true;
    for (int m = 0; m < g->member_count; m++)
        found &= !kiln_data_has(w.fit->options.init, g->members[m]->surveyed->name);
    for (int k = 0; k < g->size; k++) {
        found &= kiln_stored_has_reals(kiln_earlier_array(w, g->slopes[k]), table->earlier);
        for (const kiln_parent *p = g->parents; p < g->parents + g->parent_count; p++)
            found &= kiln_earlier_array(w, p->slopes[k][0]) != NULL;
    }
    return found;
}

/* A new level starts at its prior, if that is normal. */
static void copy_message(kiln_warming w, const kiln_grouping *g, const kiln_matching *levels,
                         const kiln_matching *x) {
    const kiln_matching table = {{2, {g->levels, g->width}},
                                 {2, {levels->earlier.sizes[0], x->earlier.sizes[0]}},
                                 {levels->positions[0], x->positions[0]}};
    const kiln_matching scalar = {0};
    bool found = has_message(w, g, &table);
    for (int k = 0; found && k < g->size; k++) {
        double fresh = g->has_prior[k] ? 0 : NAN;
        for (int l = 0; l <= k; l++) kiln_copy_matched(w, g->precision[k][l], levels, fresh);
        kiln_copy_matched(w, g->shift[k], levels, fresh);
        kiln_copy_matched(w, g->slopes[k], &table, NAN);
        for (const kiln_parent *p = g->parents; p < g->parents + g->parent_count; p++)
            for (int l = 0; l < p->grouping->size; l++)
                kiln_copy_matched(w, p->slopes[k][l], levels, NAN);
        if (g->common_share[k]) kiln_copy_matched(w, g->common_share[k], &scalar, NAN);
        kiln_copy_matched(w, g->misfit[k], levels, NAN);
    }
}

void kiln_copy_messages(kiln_warming w, const kiln_matching *globals) {
    const kiln_multilevel *model = kiln_multilevel_of(&w.fit->job.first);
    int64_t now = globals->shape.sizes[0], then = globals->earlier.sizes[0];
    const kiln_matching square = {
        {2, {now, now}}, {2, {then, then}}, {globals->positions[0], globals->positions[0]}};
    int trust = kiln_computation_find_input(&w.fit->job.first, KILN_TRUST, "");
    if (trust >= 0 && kiln_earlier_array(w, model->skew))
        kiln_job_write_variable(&w.fit->job, trust, &(double){1});
    if (kiln_earlier_array(w, model->skew)) kiln_stopping_expect_soon(&w.fit->stopping);
    kiln_copy_matched(w, model->skew, globals, NAN);
    kiln_copy_matched(w, model->stretch, &square, NAN);
    KILN_SCOPED_MATCHING x = {
        {.rank = 1}, {.rank = 1}, {kiln_calloc(model->width, sizeof(int64_t))}};
    append(&x, globals);
    for (const kiln_grouping *g = model->groupings; g < model->groupings + model->count; g++) {
        KILN_SCOPED_MATCHING levels = match_levels(w, g);
        if (kiln_failed()) return;
        kiln_copy_matched(w, g->weight, globals, NAN);
        copy_message(w, g, &levels, &x);
        const kiln_matching mean = {{1, {1}}, {1, {1}}, {NULL}};
        for (int k = 0; g->regressors && k < g->size; k++)
            append(&x, g->regressors == KILN_MEANS ? &mean : &levels);
    }
}
