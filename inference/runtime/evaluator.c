/* Opening each worker's port, and moving numbers between the ports and whole vectors. */
#include "inference/runtime/evaluator.h"

#include <stdlib.h>
#include <string.h>

/* ---- Opening ---- */

/* The tensors on one side of a port, in its order. */
typedef struct side {
    int count;
    kiln_tensor *tensors;
    int *indices; /* in the computation */
} side;

/* The program has no place for a variable that nothing reads, so that is left out. */
static side list_side(const kiln_computation *plan, bool inputs, kiln_tensor *tensors,
                      int *indices) {
    int count = 0;
    for (int split = 0; split < 2; split++)
        for (int i = 0; i < (inputs ? plan->input_count : plan->output_count); i++) {
            kiln_tensor t = inputs ? plan->inputs[i].variable : plan->output_tensors[i];
            if ((inputs && !kiln_program_holds(plan->program, t)) ||
                kiln_program_is_split(plan->program, t) != split)
                continue;
            tensors[count] = t;
            indices[count++] = i;
        }
    return (side){count, tensors, indices};
}

static kiln_status lay_out(kiln_local_vector *vector, const kiln_port *port,
                           kiln_share (*share_of)(const kiln_port *, int), side listed,
                           const int64_t *offsets) {
    for (int i = 0; i < listed.count; i++) vector->size += share_of(port, i).count;
    vector->places = calloc((size_t)vector->size + 1, sizeof *vector->places);
    vector->values = kiln_doubles(vector->size);
    if (!vector->places || !vector->values) return kiln_fail_memory();
    int64_t *next = vector->places;
    for (int i = 0; i < listed.count; i++) {
        kiln_share share = share_of(port, i);
        for (int64_t k = 0; k < share.count; k++)
            *next++ = offsets[listed.indices[i]] + share.places[k];
        if (!share.split) vector->shared += share.count;
    }
    return KILN_OK;
}

static kiln_status open_port(const kiln_evaluator *evaluator, kiln_local_evaluator *local,
                             kiln_program *program, side in, side out) {
    kiln_port *port = local->port =
        kiln_port_create(program, in.count, in.tensors, out.count, out.tensors);
    if (!port ||
        lay_out(&local->in, port, kiln_port_input, in, evaluator->input_offsets) != KILN_OK ||
        lay_out(&local->out, port, kiln_port_output, out, evaluator->output_offsets) != KILN_OK)
        return KILN_FAILED;
    const double *values = local->out.values;
    for (int i = 0; i < out.count; i++) {
        kiln_share share = kiln_port_output(port, i);
        local->outputs[out.indices[i]] = (kiln_local_output){share, values};
        values += share.count;
    }
    return KILN_OK;
}

static kiln_status open_task(kiln_worker *worker, void *context) {
    const kiln_evaluator *evaluator = context;
    const kiln_computation *plan = kiln_job_plan_of(evaluator->job, worker);
    if (!plan->program) return KILN_OK;
    size_t count = (size_t)plan->input_count + (size_t)plan->output_count + 1;
    KILN_SCOPED kiln_tensor *tensors = kiln_calloc(count, sizeof *tensors);
    KILN_SCOPED int *indices = kiln_calloc(count, sizeof *indices);
    kiln_local_evaluator *local = evaluator->locals[worker->index] =
        kiln_calloc(1, sizeof *local + (size_t)plan->output_count * sizeof *local->outputs);
    if (!tensors || !indices || !local) return KILN_FAILED;
    side in = list_side(plan, true, tensors, indices);
    return open_port(evaluator, local, plan->program, in,
                     list_side(plan, false, tensors + in.count, indices + in.count));
}

kiln_status kiln_evaluator_open(kiln_evaluator *evaluator, kiln_job *job) {
    const kiln_computation *plan = &job->first;
    int64_t *in = calloc((size_t)plan->input_count + (size_t)plan->output_count + 2, sizeof *in);
    *evaluator = (kiln_evaluator){.job = job, .input_offsets = in};
    if (!in) return kiln_fail_memory();
    int64_t *out = evaluator->output_offsets = in + plan->input_count + 1;
    for (int i = 0; i < plan->input_count; i++)
        in[i + 1] = in[i] + kiln_shape_count(kiln_job_shape(job, plan->inputs[i].variable));
    for (int i = 0; i < plan->output_count; i++)
        out[i + 1] = out[i] + kiln_shape_count(kiln_job_shape(job, plan->output_tensors[i]));
    evaluator->input_size = in[plan->input_count];
    evaluator->output_size = out[plan->output_count];
    evaluator->locals = calloc((size_t)job->placement.workers, sizeof(kiln_local_evaluator *));
    evaluator->outputs = kiln_doubles(evaluator->output_size + 1);
    if (kiln_job_processes(job) > 1) evaluator->first_inputs = kiln_doubles(evaluator->input_size);
    if (!evaluator->locals || kiln_failed()) return kiln_fail_memory();
    return kiln_team_run(job->team, open_task, evaluator);
}

static kiln_status close_task(kiln_worker *worker, void *context) {
    kiln_local_evaluator *local = ((kiln_evaluator *)context)->locals[worker->index];
    if (!local) return KILN_OK;
    kiln_port_destroy(local->port);
    free(local->in.places);
    free(local->in.values);
    free(local->out.places);
    free(local->out.values);
    free(local);
    return KILN_OK;
}

void kiln_evaluator_close(kiln_evaluator *evaluator) {
    if (evaluator->locals) kiln_team_run(evaluator->job->team, close_task, evaluator);
    free((void *)evaluator->locals);
    free(evaluator->input_offsets);
    free(evaluator->outputs);
    free(evaluator->first_inputs);
    *evaluator = (kiln_evaluator){0};
}

/* ---- Calling ---- */

kiln_status kiln_local_evaluator_call(kiln_local_evaluator *local, int64_t step,
                                      const double *inputs) {
    for (int64_t i = 0; i < local->in.size; i++) local->in.values[i] = inputs[local->in.places[i]];
    return kiln_port_call(local->port, step, local->in.values, local->out.values);
}

typedef struct call {
    const kiln_evaluator *evaluator;
    int64_t step;
    const double *inputs;
} call;

static kiln_status call_task(kiln_worker *worker, void *context) {
    const call *asked = context;
    kiln_local_evaluator *local = asked->evaluator->locals[worker->index];
    if (!local) return KILN_OK;
    if (kiln_local_evaluator_call(local, asked->step, asked->inputs) != KILN_OK) return KILN_FAILED;
    const kiln_local_vector *out = &local->out;
    for (int64_t i = worker->rank == 0 ? 0 : out->shared; i < out->size; i++)
        asked->evaluator->outputs[out->places[i]] = out->values[i];
    return KILN_OK;
}

/* One process writes each output, so a sum with the others' zeros assembles them. */
kiln_status kiln_evaluator_call(kiln_evaluator *evaluator, int64_t step, const double *inputs) {
    kiln_team *team = evaluator->job->team;
    double *first = evaluator->first_inputs, *outputs = evaluator->outputs;
    if (!first) return kiln_team_run(team, call_task, &(call){evaluator, step, inputs});
    size_t bytes = (size_t)evaluator->input_size * sizeof *first;
    int64_t size = evaluator->output_size;
    if (bytes) memcpy(first, inputs, bytes);
    memset(outputs, 0, (size_t)size * sizeof *outputs);
    if (kiln_team_broadcast_processes(team, first, (int64_t)bytes) != KILN_OK) return KILN_FAILED;
    outputs[size] = bytes && memcmp((const void *)first, (const void *)inputs, bytes) != 0;
    if (kiln_team_run(team, call_task, &(call){evaluator, step, first}) != KILN_OK ||
        kiln_team_sum_processes(team, outputs, size + 1) != KILN_OK)
        return KILN_FAILED;
    evaluator->inputs_differed = outputs[size] != 0;
    return KILN_OK;
}

kiln_values *kiln_evaluator_values(const kiln_evaluator *evaluator, int first) {
    const kiln_computation *plan = &evaluator->job->first;
    kiln_values *values = kiln_values_create();
    for (int i = first; values && i < plan->output_count; i++) {
        kiln_shape shape = kiln_job_shape(evaluator->job, plan->output_tensors[i]);
        double *to = kiln_values_add(values, plan->outputs[i].name, shape);
        if (!to) return kiln_values_destroy(values), NULL;
        memcpy(to, evaluator->outputs + evaluator->output_offsets[i],
               (size_t)kiln_shape_count(shape) * sizeof *to);
    }
    return values;
}
