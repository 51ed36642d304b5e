/* Collecting a computation's parameters, outputs and updates. */
#include "inference/runtime/computation.h"

#include "io/data/data.h"

#include <math.h>
#include <string.h>

kiln_status kiln_computation_begin(kiln_computation *plan, const kiln_run_options *options,
                                   bool subsample, bool predict) {
    plan->tracer = kiln_tracer_create((kiln_tracer_spec){.data = options->data,
                                                         .context = options->context,
                                                         .subsample = subsample,
                                                         .least_batch = plan->least_batch,
                                                         .predict = predict,
                                                         .training = subsample});
    return plan->tracer ? KILN_OK : KILN_FAILED;
}

kiln_trained *kiln_computation_add_parameter(kiln_computation *plan,
                                             const kiln_parameter *parameter) {
    kiln_trained **list = kiln_graph_grow(plan->parameters, plan->parameter_count, sizeof *list);
    kiln_trained *trained = kiln_graph_alloc(sizeof *trained);
    if (!list || !trained) return NULL;
    trained->parameter = *parameter;
    trained->index = plan->parameter_count;
    plan->parameters = list;
    list[plan->parameter_count++] = trained;
    return trained;
}

void kiln_computation_list_input(kiln_computation *plan, const char *name, kiln_tensor variable) {
    if (plan->tracer && kiln_tracer_parameter(plan->tracer, name))
        kiln_fail("parameter '%s' needs another name: the optimizer uses that one", name);
    kiln_named_variable *list = kiln_graph_grow(plan->inputs, plan->input_count, sizeof *list);
    if (!list) return;
    plan->inputs = list;
    list[plan->input_count++] = (kiln_named_variable){name, variable};
}

kiln_tensor kiln_computation_add_input(kiln_computation *plan, const char *name,
                                       kiln_tensor initial) {
    kiln_tensor variable = kiln_variable(name, initial);
    kiln_computation_list_input(plan, name, variable);
    return variable;
}

int kiln_computation_variable_count(const kiln_computation *plan) {
    return plan->parameter_count + plan->input_count;
}

kiln_named_variable kiln_computation_variable(const kiln_computation *plan, int index) {
    if (index >= plan->parameter_count) return plan->inputs[index - plan->parameter_count];
    const kiln_trained *own = plan->parameters[index];
    return (kiln_named_variable){own->parameter.name,
                                 kiln_given(own->average) ? own->average : own->parameter.variable};
}

int kiln_computation_iterate(const kiln_computation *plan, const kiln_trained *trained) {
    for (int i = 0; i < plan->input_count; i++)
        if (kiln_same(plan->inputs[i].variable, trained->parameter.variable))
            return plan->parameter_count + i;
    return trained->index;
}

int kiln_computation_find_input(const kiln_computation *plan, const char *kind, const char *name) {
    size_t length = strlen(kind);
    for (int i = 0; i < plan->input_count; i++) {
        const char *own = plan->inputs[i].name;
        if (strncmp(own, kind, length) == 0 && strcmp(own + length, name) == 0)
            return plan->parameter_count + i;
    }
    return -1;
}

double kiln_computation_epoch(const kiln_computation *plan) {
    double epoch = 1;
    for (const kiln_declared_plate *each = plan->tracer->plates; each; each = each->next)
        if (each->plate.batch < each->plate.size)
            epoch = fmax(epoch, (double)each->plate.size / (double)each->plate.batch);
    return epoch;
}

void kiln_computation_add_output(kiln_computation *plan, kiln_output output, kiln_tensor tensor) {
    kiln_output *outputs = kiln_graph_grow(plan->outputs, plan->output_count, sizeof *outputs);
    kiln_tensor *tensors =
        kiln_graph_grow(plan->output_tensors, plan->output_count, sizeof *tensors);
    if (!outputs || !tensors) return;
    plan->outputs = outputs;
    plan->output_tensors = tensors;
    outputs[plan->output_count] = output;
    tensors[plan->output_count++] = tensor;
}

void kiln_computation_add_update(kiln_computation *plan, const kiln_parameter *like,
                                 kiln_tensor variable, kiln_tensor value) {
    kiln_update *updates = kiln_graph_grow(plan->updates, plan->update_count, sizeof *updates);
    if (!updates) return;
    plan->updates = updates;
    updates[plan->update_count++] = (kiln_update){.variable = variable,
                                                  .value = value,
                                                  .rows_only = like->batch_plate != KILN_NO_PLATE,
                                                  .plate = like->batch_plate,
                                                  .axis = like->batch_axis};
}

static uint64_t hash_tensor(uint64_t hash, kiln_tensor t) {
    uint64_t own = kiln_given(t) ? kiln_tensor_hash(t) : 0;
    return kiln_hash_bytes(hash, &own, sizeof own);
}

uint64_t kiln_computation_hash(const kiln_computation *plan) {
    uint64_t hash = hash_tensor(hash_tensor(0, plan->loss), plan->check);
    for (int i = 0; i < plan->output_count; i++) hash = hash_tensor(hash, plan->output_tensors[i]);
    for (int i = 0; i < plan->update_count; i++) hash = hash_tensor(hash, plan->updates[i].value);
    return hash;
}

kiln_tensor kiln_given_array(const kiln_data *data, const char *what, const char *name,
                             kiln_shape shape) {
    const kiln_data_array *array = kiln_data_find(data, name);
    kiln_source source;
    if (!array || kiln_data_numbers(array, &source) != KILN_OK) return (kiln_tensor){0};
    kiln_shape given = kiln_data_shape(array);
    bool single = kiln_shape_count(given) == 1 && kiln_shape_count(shape) == 1;
    if (!single && !kiln_shape_equal(given, shape))
        kiln_fail("the %s of '%s' has shape %s, but must have shape %s", what, name,
                  kiln_shape_format(given).chars, kiln_shape_format(shape).chars);
    int64_t missing = kiln_data_first_missing(array);
    if (missing >= 0)
        kiln_fail("the %s of '%s' is missing at %s", what, name,
                  kiln_data_locate(array, missing).chars);
    if (kiln_failed()) return (kiln_tensor){0};
    return kiln_cast(kiln_array(kiln_graph_format("%s:%s", what, name), source, shape), KILN_REAL);
}
