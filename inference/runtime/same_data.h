/* Checking that the processes which share a job were given the same data. */
#ifndef KILN_INFERENCE_RUNTIME_SAME_DATA_H
#define KILN_INFERENCE_RUNTIME_SAME_DATA_H

#include "parallel/team/team.h"

/* A collective, which fails unless every element that a worker would read is as process 0 has it.
 * `readers` is the number of workers in this process.
 *
 * A file that all have mapped is not read at all. Of any other array, a worker reads only its own
 * rows, and the workers of process 0 read all rows between them. */
kiln_status kiln_data_compare(kiln_worker *worker, int readers, const kiln_program_spec *spec);

#endif
