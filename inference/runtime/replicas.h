/* Keeping the workers' copies of a job's global variables together.
 *
 * Each worker updates its own copy. Like workers get the same bits, but other compilers, processors
 * or GPUs round differently, and the prior and the entropy, which each works out from its own copy,
 * can magnify that at every step. So the workers compare their losses often, and take worker 0's
 * copy when those differ by more than rounding, and now and then in any case. Both happen at fixed
 * steps, so that no clock and no division of a run into calls changes a result. */
#ifndef KILN_INFERENCE_RUNTIME_REPLICAS_H
#define KILN_INFERENCE_RUNTIME_REPLICAS_H

#include "inference/runtime/computation.h"
#include "parallel/team/team.h"

typedef struct kiln_replicas kiln_replicas;

/* From any one worker's plan, once it has its program, for all workers' use. Release it with free.
 * NULL on failure. */
kiln_replicas *kiln_replicas_create(const kiln_computation *plan, int precision);

/* As kiln_program_run, but a collective: all workers get the losses of worker 0. */
kiln_status kiln_replicas_run(const kiln_replicas *replicas, kiln_worker *worker,
                              const kiln_computation *plan, int64_t steps, double *losses,
                              int64_t *taken);

#endif
