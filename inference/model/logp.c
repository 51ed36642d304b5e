/* A model's log joint density and its gradient, at a point given by name. It is a density whose
 * coordinates are the constrained latents, so it has no Jacobian. */
#include "inference/model/density.h"

#include "base/float_environment.h"
#include "inference/model/enumerate.h"
#include "io/data/data.h"

#include <kiln/query.h>
#include <math.h>

static kiln_tensor variable_for(const kiln_site *site, const kiln_data *at) {
    kiln_tensor given = kiln_given_array(at, "value", site->name, kiln_site_shape(site));
    return kiln_variable(kiln_graph_format("auto.%s.at", site->name), kiln_site_label(site, given));
}

static void supply(kiln_site *site, void *at) {
    if (!kiln_site_is_latent(site) || (kiln_given(site->value) && !site->enumerated)) return;
    if (kiln_data_has(at, site->name))
        site->value = variable_for(site, at);
    else if (!site->enumerated)
        kiln_fail("the point has no value for the latent site '%s'", site->name);
}

static kiln_status build_logp(kiln_computation *plan, const kiln_job *job) {
    const kiln_data *at = job->request;
    if (kiln_computation_begin(plan, &job->options, false, false) != KILN_OK) return KILN_FAILED;
    kiln_handler handler = {.before = supply, .context = (void *)at};
    plan->model = kiln_run_enumerating(
        plan->tracer, (kiln_run_spec){.model = job->options.model, .handler = &handler});
    if (!plan->model) return KILN_FAILED;
    for (int64_t i = 0; i < kiln_data_count(at); i++) {
        const char *name = kiln_data_name(kiln_data_at(at, i));
        const kiln_site *site = kiln_trace_find(plan->model, name);
        if (!site || !kiln_site_is_latent(site))
            return kiln_fail("the point has a value for '%s', which is not a latent site", name);
        if (!kiln_constraint_is_discrete(site->support))
            kiln_computation_list_input(plan, site->name, variable_for(site, at));
    }
    kiln_density_add_outputs(plan, kiln_trace_log_joint(plan->model));
    return kiln_status_now();
}

/* The variables' initial values are the point's. */
static kiln_status evaluate(kiln_density *density, double *position) {
    const kiln_computation *plan = &density->job.first;
    kiln_graph *outer = kiln_graph_enter(plan->graph);
    for (int i = 0; i < plan->input_count && !kiln_failed(); i++) {
        double *into = position + density->gradient.input_offsets[i];
        kiln_evaluate(1, &plan->inputs[i].variable, &into, (kiln_point){0});
    }
    kiln_graph_enter(outer);
    return kiln_failed() ? KILN_FAILED : kiln_evaluator_call(&density->gradient, 0, position);
}

static kiln_values *answer(kiln_density *density, double *log_prob) {
    KILN_SCOPED double *position = kiln_doubles(density->dimension);
    if (position && evaluate(density, position) == KILN_OK) {
        *log_prob = density->gradient.outputs[0];
        if (!isfinite(*log_prob)) kiln_density_explain(density, position);
        kiln_error_prepend("the log density is not finite: ");
    }
    return kiln_failed() ? NULL : kiln_evaluator_values(&density->gradient, 1);
}

kiln_values *kiln_logp_with(double *log_prob, const kiln_logp_options *options) {
    KILN_DEFAULT_FENV;
    kiln_logp_options given;
    if (kiln_begin_call() != KILN_OK || kiln_options_copy(&given, sizeof given, options) != KILN_OK)
        return NULL;
    kiln_warnings warnings = {0};
    kiln_density_spec spec = {KILN_RUN_OPTIONS_OF(&given), given.at, &warnings,
                              .build = build_logp};
    if (kiln_run_options_validate(&spec.options, 64) != KILN_OK) return NULL;
    kiln_density density = {0};
    double value = NAN;
    kiln_values *gradient =
        kiln_density_start(&density, &spec) == KILN_OK ? answer(&density, &value) : NULL;
    kiln_density_finish(&density);
    if (log_prob) *log_prob = value;
    if (gradient)
        gradient->warnings = warnings;
    else
        kiln_warnings_free(&warnings);
    return gradient;
}
