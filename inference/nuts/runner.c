/* Giving a worker its part of the space, and its chain. */
#include "inference/nuts/sampler.h"

#include <stdlib.h>
#include <string.h>

/* Lists the latents that all workers have before those that are split. */
static void order_latents(const kiln_computation *plan, int *order) {
    for (int split = 0, count = 0; split < 2; split++)
        for (int i = 0; i < plan->input_count; i++)
            if (kiln_program_is_split(plan->program, plan->inputs[i].variable) == split)
                order[count++] = i;
}

static kiln_status open_port(kiln_space *space, const kiln_computation *plan, const int *order) {
    int count = plan->input_count;
    kiln_tensor *variables = calloc(2 * (size_t)count + 1, sizeof *variables);
    if (!variables) return kiln_fail_memory();
    kiln_tensor *outputs = variables + count;
    outputs[0] = plan->output_tensors[0];
    for (int i = 0; i < count; i++) {
        variables[i] = plan->inputs[order[i]].variable;
        outputs[i + 1] = plan->output_tensors[order[i] + 1];
        if (!kiln_program_holds(plan->program, variables[i]))
            kiln_fail("nothing in the model depends on site '%s', so its posterior is improper; "
                      "give it a proper prior",
                      plan->inputs[order[i]].name);
    }
    if (!kiln_failed())
        space->port = kiln_port_create(plan->program, count, variables, count + 1, outputs);
    free(variables);
    return kiln_status_now();
}

static kiln_status place_coordinates(kiln_space *space, const kiln_computation *plan,
                                     const int *order, const int64_t *offsets) {
    for (int i = 0; i < plan->input_count; i++)
        space->size += kiln_port_input(space->port, i).count;
    space->places = calloc((size_t)space->size + 1, sizeof *space->places);
    if (!space->places) return kiln_fail_memory();
    int64_t *next = space->places;
    for (int i = 0; i < plan->input_count; i++) {
        kiln_share share = kiln_port_input(space->port, i);
        kiln_share gradient = kiln_port_output(space->port, i + 1);
        if (gradient.count != share.count ||
            memcmp(gradient.places, share.places, (size_t)share.count * sizeof *share.places) != 0)
            return kiln_fail("site '%s' and its gradient are stored differently, which is a fault "
                             "in Kiln",
                             plan->inputs[order[i]].name);
        for (int64_t k = 0; k < share.count; k++) *next++ = offsets[order[i]] + share.places[k];
        if (!share.split) space->shared += share.count;
    }
    return KILN_OK;
}

static kiln_status open_space(kiln_nuts *sampler, kiln_worker *worker, kiln_space *space) {
    const kiln_computation *plan = kiln_job_plan_of(&sampler->density, worker);
    int *order = calloc((size_t)plan->input_count + 1, sizeof *order);
    if (!order) return kiln_fail_memory();
    order_latents(plan, order);
    if (open_port(space, plan, order) == KILN_OK)
        place_coordinates(space, plan, order, sampler->offsets);
    free(order);
    space->dimension = sampler->facts.dimension;
    if (sampler->facts.sharded_plate) space->worker = worker;
    if (space->worker && worker->rank > 0) space->counted = space->shared;
    return kiln_status_now();
}

kiln_status kiln_runner_open(kiln_worker *worker, void *context) {
    kiln_nuts *sampler = context;
    if (!kiln_job_plan_of(&sampler->density, worker)->program) return KILN_OK;
    kiln_runner *runner = sampler->runners[worker->index] = calloc(1, sizeof *runner);
    if (!runner) return kiln_fail_memory();
    runner->number = KILN_NO_CHAIN;
    if (open_space(sampler, worker, &runner->space) != KILN_OK) return KILN_FAILED;
    runner->chain =
        kiln_chain_create(&runner->space, &sampler->region, sampler->settings, sampler->metric);
    return runner->chain ? kiln_recorder_open(sampler, worker, runner) : KILN_FAILED;
}

kiln_status kiln_runner_close(kiln_worker *worker, void *context) {
    kiln_runner *runner = ((kiln_nuts *)context)->runners[worker->index];
    if (!runner) return KILN_OK;
    kiln_chain_destroy(runner->chain);
    kiln_recorder_close(&runner->recorder);
    kiln_port_destroy(runner->space.port);
    free(runner->space.places);
    free(runner);
    return KILN_OK;
}
