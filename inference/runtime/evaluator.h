/* A started job without updates, as a function from one vector to another. The input vector is the
 * computation's inputs, row-major and one after another, and the output vector likewise. A call
 * allocates nothing. */
#ifndef KILN_INFERENCE_RUNTIME_EVALUATOR_H
#define KILN_INFERENCE_RUNTIME_EVALUATOR_H

#include "inference/runtime/job.h"
#include "tensor/port.h"

/* A worker's part of a vector: first what all workers have, then the elements of its own rows. */
typedef struct kiln_local_vector {
    int64_t size, shared;
    int64_t *places; /* of each element, in the whole vector */
    double *values;
} kiln_local_vector;

typedef struct kiln_local_output {
    kiln_share share;
    const double *values;
} kiln_local_output;

typedef struct kiln_local_evaluator {
    kiln_port *port; /* from in.values to out.values */
    kiln_local_vector in, out;
    kiln_local_output outputs[]; /* `out` again, by output */
} kiln_local_evaluator;

typedef struct kiln_evaluator {
    kiln_job *job;
    /* Where each tensor begins in its vector, and then that vector's size. */
    int64_t *input_offsets, *output_offsets;
    int64_t input_size, output_size;
    kiln_local_evaluator **locals; /* by worker; NULL for one that has no program */
    double *outputs;               /* of the latest call */
    double *first_inputs;          /* process 0's, if processes share the job */
    bool inputs_differed;          /* between the processes, in the latest call */
} kiln_evaluator;

/* Close it even on failure, and before the job is finished. Closing leaves it zeroed. */
kiln_status kiln_evaluator_open(kiln_evaluator *evaluator, kiln_job *job);
void kiln_evaluator_close(kiln_evaluator *evaluator);

/* Sets `outputs`, finite or not, from process 0's inputs. All processes get the same bits. */
kiln_status kiln_evaluator_call(kiln_evaluator *evaluator, int64_t step, const double *inputs);
/* The latest outputs by name, from that one on; NULL on failure. */
kiln_values *kiln_evaluator_values(const kiln_evaluator *evaluator, int first);
/* In a task: sets `out` from this worker's elements of the whole input vector. */
kiln_status kiln_local_evaluator_call(kiln_local_evaluator *local, int64_t step,
                                      const double *inputs);

#endif
