/* The public calls on a density. */
#include "inference/model/density.h"

#include "base/float_environment.h"
#include "inference/runtime/particles.h"
#include "io/data/data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Creating ---- */

static kiln_status check_parameters(const kiln_trace *model, const kiln_data *values) {
    for (int64_t i = 0; i < kiln_data_count(values); i++) {
        const char *name = kiln_data_name(kiln_data_at(values, i));
        const kiln_site *site = kiln_trace_find(model, name);
        if (!site || site->kind != KILN_SITE_PARAM)
            return kiln_fail(
                ".parameters has a value for '%s', which is no kiln_param of the model", name);
    }
    return KILN_OK;
}

static kiln_status name_coordinates(kiln_density *density) {
    const kiln_computation *plan = &density->job.first;
    density->names = kiln_draws_create();
    for (int i = 0; i < plan->input_count && !kiln_failed(); i++) {
        kiln_shape shape = kiln_job_shape(&density->job, plan->inputs[i].variable);
        kiln_drawn *named = kiln_draws_add(density->names, plan->inputs[i].name, shape, 0);
        if (named) kiln_drawn_label_axes(named, plan->outputs[i + 1].site, plan->tracer);
    }
    return kiln_status_now();
}

static kiln_status set_up(kiln_density *density, const kiln_density_options *options,
                          bool jacobian) {
    kiln_density_options given;
    if (kiln_options_copy(&given, sizeof given, options) != KILN_OK) return KILN_FAILED;
    kiln_density_spec spec = {KILN_RUN_OPTIONS_OF(&given), given.parameters, &density->warnings,
                              .chains = given.workers ? 0 : 1};
    if (!jacobian) spec.build = kiln_density_build_without_jacobian;
    spec.options.seed = given.seed;
    spec.options.device = density->device = strdup(given.device ? given.device : "auto");
    if (!density->device) return kiln_fail_memory();
    if (kiln_run_options_validate(&spec.options, 64) != KILN_OK ||
        kiln_density_start(density, &spec) != KILN_OK ||
        check_parameters(density->job.first.model, given.parameters) != KILN_OK)
        return KILN_FAILED;
    return name_coordinates(density);
}

kiln_density *kiln_density_open(const kiln_density_options *options, bool jacobian) {
    KILN_DEFAULT_FENV;
    if (kiln_begin_call() != KILN_OK) return NULL;
    kiln_density *density = calloc(1, sizeof *density);
    if (!density) return kiln_fail_memory(), NULL;
    if (set_up(density, options, jacobian) == KILN_OK) return density;
    kiln_density_destroy(density);
    return NULL;
}

kiln_density *kiln_density_create_with(const kiln_density_options *options) {
    return kiln_density_open(options, true);
}

void kiln_density_destroy(kiln_density *density) {
    if (!density) return;
    kiln_density_finish(density);
    kiln_warnings_free(&density->warnings);
    kiln_draws_destroy(density->names);
    free(density->device);
    free(density);
}

/* ---- Describing ---- */

int64_t kiln_density_dimension(const kiln_density *density) {
    return density ? density->dimension : 0;
}

size_t kiln_density_name(const kiln_density *density, int64_t coordinate, char *name,
                         size_t capacity) {
    if (coordinate < 0 || coordinate >= kiln_density_dimension(density))
        return kiln_drawn_name(NULL, 0, name, capacity);
    const int64_t *offsets = density->gradient.input_offsets;
    int latent = 0;
    while (offsets[latent + 1] <= coordinate) latent++;
    return kiln_drawn_name(kiln_draws_at(density->names, latent), coordinate - offsets[latent],
                           name, capacity);
}

const char *kiln_density_warning(const kiln_density *density, int index) {
    return density ? kiln_warnings_at(&density->warnings, index) : NULL;
}

/* ---- Evaluating ---- */

kiln_status kiln_density_begin_call(const kiln_density *density, const double *position) {
    /* The reason why kiln_density_create gave NULL is the more useful message. */
    if (!density) return kiln_fail("there is no density: it is NULL"), KILN_FAILED;
    if (kiln_begin_call() != KILN_OK) return KILN_FAILED;
    if (position || density->dimension == 0) return KILN_OK;
    return kiln_fail("there is no position: it is NULL"), KILN_FAILED;
}

static kiln_status evaluate(kiln_evaluator *evaluator, int64_t step, const double *position) {
    if (kiln_evaluator_call(evaluator, step, position) != KILN_OK) return KILN_FAILED;
    if (!evaluator->inputs_differed) return KILN_OK;
    return kiln_fail(
        "the processes gave different positions, but they share one density; seed their "
        "random numbers alike, or set KILN_INDEPENDENT=1 for separate runs");
}

kiln_status kiln_density_gradient(kiln_density *density, const double *position, double *log_prob,
                                  double *gradient) {
    KILN_DEFAULT_FENV;
    if (kiln_density_begin_call(density, position) != KILN_OK ||
        evaluate(&density->gradient, 0, position) != KILN_OK)
        return KILN_FAILED;
    const double *outputs = density->gradient.outputs;
    if (log_prob) *log_prob = outputs[0];
    if (gradient) memcpy(gradient, outputs + 1, (size_t)density->dimension * sizeof *gradient);
    return KILN_OK;
}

/* Names the first that is not finite, if there is one. */
static bool find_bad_coordinate(const kiln_density *density, const double *position,
                                char name[static 128]) {
    for (int64_t i = 0; i < density->dimension; i++)
        if (!isfinite(position[i])) return kiln_density_name(density, i, name, 128), true;
    return false;
}

kiln_status kiln_density_check(kiln_density *density, const double *position) {
    KILN_DEFAULT_FENV;
    if (kiln_density_gradient(density, position, NULL, NULL) != KILN_OK) return KILN_FAILED;
    char name[128];
    if (find_bad_coordinate(density, position, name))
        return kiln_fail("coordinate %s of the position is not finite", name);
    for (int64_t i = 0; i <= density->dimension; i++)
        if (!isfinite(density->gradient.outputs[i])) return kiln_density_explain(density, position);
    return KILN_OK;
}

/* ---- Constrained values ---- */

kiln_values *kiln_density_constrain(kiln_density *density, const double *position) {
    KILN_DEFAULT_FENV;
    if (kiln_density_begin_call(density, position) != KILN_OK ||
        kiln_density_start_sites(density) != KILN_OK ||
        evaluate(&density->sites, density->constrained++ % INT32_MAX, position) != KILN_OK)
        return NULL;
    return kiln_evaluator_values(&density->sites, 0);
}

kiln_status kiln_density_unconstrain(kiln_density *density, const kiln_data *values,
                                     double *position) {
    KILN_DEFAULT_FENV;
    if (kiln_density_begin_call(density, position) != KILN_OK) return KILN_FAILED;
    const kiln_computation *plan = &density->job.first;
    for (int i = 0; i < plan->input_count; i++)
        if (!kiln_data_has(values, plan->inputs[i].name))
            return kiln_fail("there is no value for the latent site '%s'", plan->inputs[i].name);
    if (density->dimension == 0) return KILN_OK;
    KILN_SCOPED double *found = kiln_doubles(density->dimension);
    char name[128];
    if (found && kiln_density_locate(density, values, true, found) == KILN_OK) {
        if (find_bad_coordinate(density, found, name))
            kiln_fail("the value of %s lies outside what its support and the data allow", name);
        else
            memcpy(position, found, (size_t)density->dimension * sizeof *found);
    }
    return kiln_status_now();
}
