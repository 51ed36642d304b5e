/* Computing terms one element at a time, in float64. */
#ifndef KILN_TENSOR_BACKENDS_REFERENCE_INTERPRET_H
#define KILN_TENSOR_BACKENDS_REFERENCE_INTERPRET_H

#include "tensor/backends/transfer.h"

typedef struct kiln_interpreter {
    kiln_terms *terms;
    double **values; /* by term id, each laid out by kiln_layout_dense */
    int64_t step, seed_key;
} kiln_interpreter;

/* Fills `result`, given the values of the operands. A sum of a product that has no value reads
 * the two factors; a put overwrites its rows of `result`; an all-reduce is this worker's part. */
void kiln_interpret(const kiln_interpreter *interpreter, const kiln_term *term, double *result);

/* This worker's elements of a static term with no all-reduce in it, in the terms' arena. */
double *kiln_interpret_static(kiln_terms *terms, kiln_term *term, int64_t seed_key);

#endif
