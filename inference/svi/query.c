/* Asking a fit for its parameters, gradient, ELBO and draws. None of these changes it. */
#include "inference/svi/fit.h"

#include "base/float_environment.h"
#include "inference/predict/record_fit.h"
#include "inference/predict/simulate.h"
#include "inference/svi/objectives/elbo.h"

#include <gsl/gsl_statistics_double.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { ELBO_DRAWS = 1000, POSTERIOR_DRAWS = 4000 };

/* ---- Parameters ---- */

static void constrain_all(const kiln_computation *plan, kiln_point point,
                          kiln_values *constrained) {
    KILN_IN_GRAPH(plan->graph);
    for (int i = 0; i < plan->parameter_count && !kiln_failed(); i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        double *elements =
            kiln_values_add(constrained, parameter->name, kiln_shape_of(parameter->constrained));
        if (elements) kiln_evaluate(1, &parameter->constrained, &elements, point);
    }
}

kiln_values *kiln_svi_parameters(kiln_svi *fit) {
    KILN_DEFAULT_FENV;
    if (kiln_svi_begin_call(fit) != KILN_OK) return NULL;
    kiln_values *variables = kiln_job_variables(&fit->job), *constrained = kiln_values_create();
    kiln_point point = {0};
    if (variables && constrained && kiln_svi_bind(fit, variables, &point) == KILN_OK)
        constrain_all(&fit->job.first, point, constrained);
    free((void *)point.bindings);
    kiln_values_destroy(variables);
    return kiln_values_unless_failed(constrained);
}

/* ---- The gradient ---- */

static kiln_status build_gradient(kiln_computation *plan, const kiln_job *job) {
    plan->loss = kiln_svi_step_loss(plan, job, false);
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        if (parameter->trained)
            kiln_computation_add_output(plan, (kiln_output){.name = parameter->name},
                                        kiln_grad(plan->loss, parameter->variable));
    }
    return kiln_status_now();
}

kiln_values *kiln_svi_gradient(kiln_svi *fit, double *loss) {
    KILN_DEFAULT_FENV;
    if (kiln_svi_begin_call(fit) != KILN_OK) return NULL;
    kiln_job job = kiln_svi_child_job(fit, build_gradient);
    job.inherits = KILN_INHERIT_ITERATES;
    int64_t taken = 0;
    double own_loss = NAN;
    bool ran = kiln_job_start(&job) == KILN_OK && kiln_job_set_step(&job, fit->steps) == KILN_OK &&
               kiln_job_run(&job, 1, &own_loss, &taken) == KILN_OK;
    kiln_values *gradient = taken == 1 && ran ? kiln_job_outputs(&job) : NULL;
    kiln_job_finish(&job);
    if (ran && taken == 0) kiln_svi_explain_failure(fit);
    if (loss) *loss = own_loss;
    return kiln_values_unless_failed(gradient);
}

/* ---- The ELBO ---- */

static kiln_status build_elbo(kiln_computation *plan, const kiln_job *job) {
    kiln_tensor loss = kiln_elbo_loss(plan, job, (kiln_elbo_spec){.particles = 1});
    plan->loss = kiln_with_host_step(plan, loss);
    return kiln_status_now();
}

static kiln_status draw_losses(kiln_svi *fit, int64_t count, double *losses) {
    kiln_job job = kiln_svi_child_job(fit, build_elbo);
    job.options.seed = kiln_seed_for(job.options.seed, "elbo");
    int64_t taken = 0;
    if (kiln_job_start(&job) == KILN_OK && kiln_job_set_scalar(&job, fit->steps) == KILN_OK &&
        kiln_job_run(&job, count, losses, &taken) == KILN_OK && taken < count)
        kiln_fail("the ELBO is not finite at draw %" PRId64 ", over all rows; the guide may reach "
                  "outside the model's support, or a row may hold a bad value",
                  taken + 1);
    kiln_job_finish(&job);
    return kiln_status_now();
}

kiln_status kiln_svi_elbo(kiln_svi *fit, int64_t count, double *elbo, double *standard_error) {
    KILN_DEFAULT_FENV;
    if (kiln_svi_begin_call(fit) != KILN_OK) return KILN_FAILED;
    if (count == 0) count = ELBO_DRAWS;
    if (count < 2) return kiln_fail("the ELBO needs at least 2 draws, not %" PRId64, count);
    if (!elbo) return kiln_fail("kiln_svi_elbo needs a place for the ELBO, not NULL");
    KILN_SCOPED double *losses = kiln_doubles(count);
    if (losses && draw_losses(fit, count, losses) == KILN_OK) {
        *elbo = -gsl_stats_mean(losses, 1, count);
        if (standard_error) *standard_error = gsl_stats_sd(losses, 1, count) / sqrt(count);
    }
    return kiln_status_now();
}

/* ---- Draws ---- */

/* The first size % batch strata are one row longer, and each step visits one row of each. */
static void warn_of_unvisited_rows(const kiln_svi *fit, kiln_warnings *warnings) {
    const kiln_computation *plan = &fit->job.first;
    for (const kiln_declared_plate *each = plan->tracer->plates; each; each = each->next) {
        const kiln_plate *plate = &each->plate;
        int64_t needed = plate->batch < plate->size ? (plate->size - 1) / plate->batch + 1 : 0;
        if (fit->steps >= needed) continue;
        bool own = false;
        for (int i = 0; i < plan->parameter_count; i++)
            own |= plan->parameters[i]->parameter.batch_plate == plate->id;
        kiln_warn(warnings,
                  "no minibatch has visited %" PRId64 " of the %" PRId64
                  " rows of plate '%s', so %s;"
                  " visiting all takes %" PRId64 " steps",
                  plate->size - fit->steps * plate->batch, plate->size, plate->name,
                  own ? "their latents and parameters are still as they started"
                      : "the fit has not learned from them",
                  needed);
    }
}

static kiln_status build_guided(kiln_computation *plan, const kiln_job *job, const void *context) {
    (void)context;
    plan->labelled = kiln_elbo_loss(plan, job, (kiln_elbo_spec){.particles = 1});
    return kiln_add_drawn_sites(plan, job);
}

kiln_draws *kiln_svi_draws_within(kiln_svi *fit, int64_t count, int64_t budget) {
    const kiln_draw_source guide = {.build = build_guided, .purpose = "draws", .step = fit->steps};
    kiln_draws *draws = kiln_draws_create();
    if (draws &&
        kiln_simulate(draws, kiln_svi_child_job(fit, NULL), &guide, count, budget) == KILN_OK)
        draws->training = kiln_training_record(
            &fit->job.options, &(kiln_optimized){&fit->job, fit->steps, .frozen = fit->frozen},
            NULL);
    return kiln_draws_unless_failed(draws);
}

kiln_draws *kiln_svi_draws(kiln_svi *fit, int64_t count) {
    KILN_DEFAULT_FENV;
    if (kiln_svi_begin_call(fit) != KILN_OK) return NULL;
    kiln_draws *draws =
        kiln_svi_draws_within(fit, count ? count : POSTERIOR_DRAWS, KILN_DRAW_BUDGET);
    if (draws && fit->gave_up && !fit->stopping.converged) draws->ending = KILN_UNCONVERGED;
    if (draws) warn_of_unvisited_rows(fit, &draws->warnings);
    if (draws && fit->off_mode)
        kiln_warn(&draws->warnings,
                  "the laplace guide is not at a mode, since the density does not curve down in "
                  "every direction; its standard deviations mean little, so choose full-rank");
    return kiln_draws_unless_failed(draws);
}
