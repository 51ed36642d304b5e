/* Finding out, on the reference interpreter, why a step was refused. */
#include "inference/svi/fit.h"

#include "base/number.h"
#include "inference/svi/guides/multilevel/multilevel.h"
#include "ppl/core/state.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

kiln_status kiln_svi_bind(const kiln_svi *fit, const kiln_values *variables, kiln_point *point) {
    const kiln_computation *plan = &fit->job.first;
    kiln_binding *bindings = calloc(plan->parameter_count, sizeof *bindings);
    if (!bindings) return kiln_fail_memory();
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        bindings[i] = (kiln_binding){parameter->variable,
                                     kiln_values_find(variables, parameter->name)->elements};
    }
    *point = (kiln_point){fit->options.seed, fit->steps, bindings, plan->parameter_count};
    return KILN_OK;
}

/* Whether an element is NaN or not below `limit` in size; if so, `why` gets the first. */
static bool find_excess(const char *what, const char *name, kiln_tensor t, double limit,
                        kiln_point point, kiln_text *why) {
    kiln_shape shape = kiln_shape_of(t);
    int64_t count = kiln_shape_count(shape), at = 0;
    KILN_SCOPED double *values = kiln_elements_of(t, point);
    while (values && at < count && fabs(values[at]) < limit) at++;
    bool found = values && at < count;
    if (found) {
        kiln_text_add(why, "%s parameter '%s'", what, name);
        kiln_text_add_position(why, shape, at);
        kiln_text_add(why, " is %s", kiln_number_rounded(values[at], 6).chars);
    }
    return found;
}

static bool find_bad_parameter(const kiln_computation *plan, kiln_point point, kiln_text *why) {
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        if (!find_excess("the unconstrained value of", parameter->name, parameter->variable,
                         INFINITY, point, why))
            continue;
        kiln_text_add(why, "; give it a finite start inside its support");
        return true;
    }
    return false;
}

static bool find_bad_gradient(const kiln_computation *plan, kiln_point point, double limit,
                              kiln_text *why) {
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        /* A multilevel guide's locations show any fault, and its many tables are slow to compute.
         */
        bool shown = kiln_multilevel_of(plan) && plan->parameters[i]->role == KILN_GUIDE_SPREAD;
        if (parameter->trained && !shown &&
            find_excess("the gradient of", parameter->name,
                        kiln_grad(plan->loss, parameter->variable), limit, point, why))
            return true;
    }
    return false;
}

static bool find_bad_state(const kiln_computation *plan, kiln_point point, kiln_text *why) {
    for (const kiln_parameter *each = plan->tracer->parameters; each; each = each->next) {
        kiln_tensor next = kiln_state_after(plan->model, each);
        if (!kiln_given(next) ||
            !find_excess("the next value of", each->name, next, INFINITY, point, why))
            continue;
        kiln_text_add(why, "; what it is made from is missing or out of range");
        return true;
    }
    return false;
}

static bool find_fault(const kiln_svi *fit, kiln_point point, kiln_text *why) {
    const kiln_computation *plan = &fit->job.first;
    const kiln_multilevel *multilevel = kiln_multilevel_of(plan);
    int64_t particles = multilevel ? 2 * multilevel->pairs : fit->options.particles;
    if (find_bad_parameter(plan, point, why)) return true;
    if (plan->svi->guide && !kiln_failed() &&
        kiln_trace_diagnose(plan->svi->guide, point, particles, why)) {
        kiln_text_add(why, " (in the guide)");
        return true;
    }
    if (kiln_failed() || kiln_trace_diagnose(plan->model, point, particles, why)) return true;
    if (find_bad_state(plan, point, why)) return true;
    if (find_bad_gradient(plan, point, INFINITY, why)) {
        kiln_text_add(why, ", though the loss is finite; start it elsewhere, or constrain it away "
                           "from that point");
        return true;
    }
    return false;
}

static void explain_overflow(const kiln_svi *fit, kiln_point point, kiln_text *why) {
    const kiln_computation *plan = &fit->job.first;
    /* Adam squares the gradient. */
    bool narrow = fit->facts.precision == 32;
    if (!find_bad_gradient(plan, point, sqrt(narrow ? FLT_MAX : DBL_MAX), why))
        kiln_text_add(why, "the loss or the update is not finite");
    kiln_text_add(why,
                  ", which overflows float%d; check that the posterior is proper, standardise the "
                  "data, give starting values%s",
                  fit->facts.precision,
                  narrow ? ", or use precision 64" : ", or lower the learning rate");
}

kiln_fault kiln_svi_explain_failure(kiln_svi *fit) {
    kiln_fault fault = KILN_FAULT_OF_MODEL;
    kiln_values *variables = kiln_job_iterates(&fit->job);
    kiln_point point = {0};
    KILN_SCOPED_TEXT why = {0};
    if (variables && kiln_svi_bind(fit, variables, &point) == KILN_OK) {
        KILN_IN_GRAPH(fit->job.first.graph);
        if (!find_fault(fit, point, &why)) {
            explain_overflow(fit, point, &why);
            if (fit->facts.precision == 32 && !kiln_failed()) fault = KILN_FAULT_OF_FLOAT32;
        }
    }
    kiln_error_prepend("the loss or the update is not finite, and the search for why failed: ");
    kiln_fail("%s", kiln_text_string(&why));
    kiln_error_prepend("step %" PRId64 " was refused: ", fit->steps + 1);
    free((void *)point.bindings);
    kiln_values_destroy(variables);
    return fault;
}
