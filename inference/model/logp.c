/* A model's log joint density and its gradient, at a point given by name. */
#include "inference/runtime/job.h"

#include "base/float_environment.h"
#include "inference/model/enumerate.h"
#include "inference/runtime/particles.h"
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
    plan->loss = kiln_trace_log_joint(plan->model);
    for (int64_t i = 0; i < kiln_data_count(at); i++) {
        const char *name = kiln_data_name(kiln_data_at(at, i));
        const kiln_site *site = kiln_trace_find(plan->model, name);
        if (!site || !kiln_site_is_latent(site))
            return kiln_fail("the point has a value for '%s', which is not a latent site", name);
        if (!kiln_constraint_is_discrete(site->support))
            kiln_computation_add_output(plan, (kiln_output){site->name, site},
                                        kiln_grad(plan->loss, variable_for(site, at)));
    }
    return kiln_status_now();
}

static void explain(const kiln_job *job) {
    kiln_text why = {0};
    if (!kiln_trace_diagnose(job->first.model, (kiln_point){.step = KILN_LATE_STEP}, 1, &why))
        kiln_text_add(&why, "it overflows float%d", job->options.precision);
    kiln_fail("the log density is not finite: %s", kiln_text_string(&why));
    kiln_text_free(&why);
}

kiln_values *kiln_logp_with(double *log_prob, const kiln_logp_options *options) {
    KILN_DEFAULT_FENV;
    kiln_logp_options given;
    if (kiln_begin_call() != KILN_OK || kiln_options_copy(&given, sizeof given, options) != KILN_OK)
        return NULL;
    kiln_warnings warnings = {0};
    kiln_job job = {.options = KILN_RUN_OPTIONS_OF(&given),
                    .build = build_logp,
                    .request = given.at,
                    .warnings = &warnings};
    if (kiln_run_options_validate(&job.options, 64) != KILN_OK) return NULL;
    kiln_values *gradient = NULL;
    double value = NAN;
    int64_t taken = 0;
    if (kiln_job_start(&job) == KILN_OK && kiln_job_set_step(&job, KILN_LATE_STEP) == KILN_OK &&
        kiln_job_run(&job, 1, &value, &taken) == KILN_OK) {
        if (taken == 1)
            gradient = kiln_job_outputs(&job);
        else
            explain(&job);
    }
    kiln_job_finish(&job);
    if (log_prob) *log_prob = value;
    if (gradient)
        gradient->warnings = warnings;
    else
        kiln_warnings_free(&warnings);
    return gradient;
}
