/* Computing terms one element at a time, in float64. */
#ifndef KILN_TENSOR_INTERPRETER_INTERPRET_H
#define KILN_TENSOR_INTERPRETER_INTERPRET_H

#include "tensor/terms/transfer.h"

/* A scan that is running. */
typedef struct kiln_running_scan {
    const struct kiln_running_scan *outer;
    int axis;
    int64_t step;
} kiln_running_scan;

typedef struct kiln_interpreter {
    kiln_terms *terms;
    double **values; /* by term id, each laid out by kiln_layout_dense */
    int64_t step, seed_key;
    const kiln_running_scan *pins;
} kiln_interpreter;

/* Fills `result`, given the values of the operands. A sum of a product that has no value reads
 * the two factors; a put overwrites its rows of `result`; an all-reduce is this worker's part.
 * A scan computes the open terms, which need room for their values. */
void kiln_interpret(const kiln_interpreter *interpreter, const kiln_term *term, double *result);
void kiln_interpret_ordered(const kiln_interpreter *interpreter, const kiln_term *term,
                            double *result);
int64_t kiln_value_count(const kiln_terms *terms, const kiln_term *term); /* of that room */

/* By id, whether a term of the list needs a value of its own. A product that only sums read does
 * not, nor does a large array from which a few elements are gathered: they are read where it lies.
 */
const bool *kiln_terms_stored(kiln_terms *terms, kiln_term_list list);

/* This worker's elements of a static term with no all-reduce in it, in the terms' arena. */
double *kiln_interpret_static(kiln_terms *terms, kiln_term *term, int64_t seed_key);

#endif
