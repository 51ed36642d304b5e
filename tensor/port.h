/* A port: a prepared way to write some variables of a program, compute its outputs and read them,
 * for callers that do so a million times a second. A call allocates, locks and looks up nothing; on
 * a GPU that is not sharded it is one graph launch and one wait.
 *
 * A port deals in this worker's share alone. A call's arrays hold the shares of the tensors one
 * after another, in the order in which the program stores their rows. */
#ifndef KILN_TENSOR_PORT_H
#define KILN_TENSOR_PORT_H

#include "tensor/program.h"

typedef struct kiln_port kiln_port;

typedef struct kiln_share {
    int64_t count;
    const int64_t *places; /* of each element, in the whole row-major tensor */
    bool split;            /* else every worker has all of it */
} kiln_share;

/* The program has no updates, holds all the tensors, and outlives the port. On a GPU this pins
 * memory, so no other worker may be running a program meanwhile. NULL on failure. */
kiln_port *kiln_port_create(kiln_program *program, int input_count, const kiln_tensor *variables,
                            int output_count, const kiln_tensor *outputs);
void kiln_port_destroy(kiln_port *port);

kiln_share kiln_port_input(const kiln_port *port, int index);
kiln_share kiln_port_output(const kiln_port *port, int index);

/* Computes the outputs at that step, finite or not. Set the step before running the program in
 * any other way. */
kiln_status kiln_port_call(kiln_port *port, int64_t step, const double *inputs, double *outputs);

#endif
