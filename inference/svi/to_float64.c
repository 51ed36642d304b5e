/* Going on in float64 with a fit that float32 cannot compute. */
#include "inference/svi/init/init.h"

#include <stdlib.h>

static kiln_status restart(kiln_svi *fit, double *const *state, int count) {
    kiln_job *job = &fit->job;
    kiln_laplace_finish(fit);
    kiln_job_finish(job);
    fit->options.precision = 64;
    fit->facts.may_widen = false;
    kiln_status (*build)(kiln_computation *, const kiln_job *) = job->build;
    *job = kiln_svi_job(&fit->options, &fit->warnings);
    job->build = build;
    if (kiln_job_start(job) != KILN_OK || kiln_job_set_step(job, fit->steps) != KILN_OK)
        return KILN_FAILED;
    if (kiln_computation_variable_count(&job->first) != count)
        return kiln_fail("the model has changed since the fit was created");
    for (int i = 0; i < count; i++)
        if (kiln_job_write_variable(job, i, state[i]) != KILN_OK) return KILN_FAILED;
    if (kiln_svi_set_scalars(fit) != KILN_OK) return KILN_FAILED;
    return kiln_svi_gather_facts(job, &fit->facts, NULL);
}

kiln_status kiln_svi_to_float64(kiln_svi *fit) {
    kiln_job *job = &fit->job;
    int count = kiln_computation_variable_count(&job->first);
    double **state = calloc((size_t)count + 1, sizeof *state);
    if (!state) return kiln_fail_memory();
    for (int i = 0; i < count && !kiln_failed(); i++) {
        kiln_tensor variable = kiln_computation_variable(&job->first, i).variable;
        state[i] = kiln_doubles(kiln_shape_count(kiln_job_shape(job, variable)));
        if (state[i]) kiln_job_read_variable(job, i, state[i]);
    }
    if (!kiln_failed() && restart(fit, state, count) != KILN_OK) {
        fit->broken = true;
        fit->facts.sharded_plate = fit->facts.sharded_table = NULL; /* they were the old plan's */
    }
    for (int i = 0; i < count; i++) free(state[i]);
    free(state);
    kiln_error_prepend("float32 cannot compute this model, and the change to float64 failed: ");
    return kiln_status_now();
}
