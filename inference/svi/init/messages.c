/* Starting a multilevel guide's messages from the locations and scales that a start has set. */
#include "inference/svi/init/init.h"

#include "inference/svi/guides/multilevel/multilevel.h"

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
