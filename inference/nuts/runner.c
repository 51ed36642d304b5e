/* Giving a worker its part of the space, and its chain. */
#include "inference/nuts/sampler.h"

#include <stdlib.h>

kiln_status kiln_runner_open(kiln_worker *worker, void *context) {
    kiln_nuts *sampler = context;
    if (!sampler->density.gradient.locals[worker->index]) return KILN_OK;
    kiln_runner *runner = sampler->runners[worker->index] = calloc(1, sizeof *runner);
    if (!runner) return kiln_fail_memory();
    runner->number = KILN_NO_CHAIN;
    if (kiln_space_open(&runner->space, &sampler->density, worker) != KILN_OK) return KILN_FAILED;
    runner->chain =
        kiln_chain_create(&runner->space, &sampler->region, sampler->settings, sampler->metric);
    return runner->chain ? kiln_runner_open_record(sampler, worker, runner) : KILN_FAILED;
}

kiln_status kiln_runner_close(kiln_worker *worker, void *context) {
    kiln_runner *runner = ((kiln_nuts *)context)->runners[worker->index];
    if (!runner) return KILN_OK;
    kiln_chain_destroy(runner->chain);
    free(runner->position);
    free(runner);
    return KILN_OK;
}
